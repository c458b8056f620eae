"""Runs a project's processes: in the sandbox or with consent, and always with a scrubbed environment."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment import sandbox, shims
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.extras import NOTHING_MORE, Environment
from l2mac_tui.environment.process import Finished, run_process
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.registries.logins import Logins
from l2mac_tui.environment.store_paths import StorePaths, cache_of
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list

_ALWAYS = ("PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION")
CHECKOUT_HOOKS = Path(__file__).with_name("checkout_hooks")  # a folder for PYTHONPATH
_HELD = "L2MAC_HELD_"
# NO_COLOR or a dumb terminal would fail a project's tests of its colours. These are taken out of the output instead.
_UNATTENDED = {
    "CI": "1",
    "TERM": "xterm",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # a same-length edit within one second would be hidden by its stale bytecode
    "npm_config_update_notifier": "false",
}


async def _none() -> list[str]:
    return []


class Runner:
    """For one command, or one round of checks."""

    def __init__(
        self,
        store: StorePaths,
        settings: Settings,
        variables: Variables,
        consent: Consent,
        on_output: Callable[[str], None] = lambda _: None,
        too_large_to_copy: Callable[[], Awaitable[list[str]]] = _none,
        addresses: Callable[[], Awaitable[list[str]]] = _none,
    ) -> None:
        """`addresses` finds the registries that the project names, as the user has it."""
        self.store = store
        self.settings = settings
        self.variables = variables
        self.consent = consent
        self._addresses = addresses
        self._too_large_to_copy = too_large_to_copy
        self.cache = cache_of(store.root)
        self.own_cache = self.cache / store.checkout_name  # what no other lane uses
        self.sandboxed = settings.sandbox
        self._on_output = on_output
        self._unfinished_line = ""
        self._last = NOTHING_MORE

    @property
    def root(self) -> Path:
        """Where a process sees the files."""
        return self.store.root if self.sandboxed else self.real_root

    @property
    def real_root(self) -> Path:
        return self.store.checkout or self.store.root

    @property
    def home(self) -> Path:
        """What HOME is to a process."""
        return self.cache / "home" if self.sandboxed else Path.home()

    async def authorise(self, what: str, *, halting: bool = False) -> bool:
        """Whether `what` may run. Without this having said so, nothing runs outside the sandbox."""
        if not self.sandboxed or not (why := await asyncio.to_thread(sandbox.why_unavailable)):
            return True
        question = what
        if not self.consent.is_granted("unsandboxed") and (unprotected := await self._too_large_to_copy()):
            question += (
                f"\n\nThese are too large to copy, so a rollback could not bring them back: {brief_list(unprotected)}"
            )
        self.sandboxed = not await self.consent.given("unsandboxed", question)
        if self.sandboxed and halting:
            raise Halt("permission", f"Cannot run {what}: {why}. Allow it, or resume with --no-sandbox or --no-checks.")
        return not self.sandboxed

    def shows(self, path: Path) -> bool:
        """Whether a path outside the store was there for the last process."""
        return any(map(path.is_relative_to, (self.cache, *sandbox.shown_outside(self.store, self._last))))

    async def allow_network(self, what: str) -> bool:
        return await self.consent.given("network", what)

    def scratch_for(self, agent: str) -> Path | None:
        """A folder to serve as /tmp for as long as one agent works. Those of earlier agents are removed."""
        if not self.sandboxed:
            return None
        scratch = self.own_cache / "tmp" / hashlib.sha256(os.fsencode(agent)).hexdigest()[:16]
        if not scratch.exists():
            shutil.rmtree(scratch.parent, ignore_errors=True)
        return scratch

    async def shell(
        self,
        command: str,
        environment: Environment = NOTHING_MORE,
        *,
        folder: str = "",
        network: bool = False,
        tmp: Path | None = None,
    ) -> Finished:
        given = {name: value for name, value in self.variables.values.items() if name not in ("PATH", "HOME")}
        given = {name: value for name, value in given.items() if name not in environment.variables}
        if self.store.checkout:
            environment = environment.over(self._for_checkout(given.pop("PYTHONPATH", "")))
        environment = environment.over(Environment(variables=self._inherited(network=network)))
        argv = [shutil.which("bash") or "/bin/sh", "-c", command]
        if given:
            # They take effect only inside the sandbox: one such as LD_PRELOAD must not reach bubblewrap itself.
            exports = "".join(f'export {name}="${_HELD}{name}"; unset {_HELD}{name}; ' for name in given)
            argv = ["/bin/sh", "-c", f'{exports}exec "$@"', "sh", *argv]
        try:
            with ExitStack() as until_it_ends:
                if self.sandboxed:
                    environment = self._last = await self._as_shown(environment, until_it_ends, network=network)
                    files = Path(until_it_ends.enter_context(tempfile.TemporaryDirectory(dir=self.cache)))
                    where = self.root / folder
                    argv = [
                        *sandbox.command_line(self.store, where, environment, files, network=network, tmp=tmp),
                        *argv,
                    ]
                else:
                    user_settings.redact_logins()
                env = {**environment.variables, **{_HELD + name: value for name, value in given.items()}}
                env["PATH"] = os.pathsep.join([*map(str, environment.path), os.environ.get("PATH", os.defpath)])
                finished = await run_process(argv, self.root / folder, env, self.settings.command_timeout, self._show)
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or self.cache)) from error
            raise Halt("checks", f"Cannot start a process: {error}. Mend that, then resume.") from error
        finally:
            self._show("", is_last=True)
            if self.sandboxed and self.root != self.store.top:
                with suppress(OSError):
                    (self.real_root / ".git").rmdir()  # the sandbox's mount point
        if not finished.ok:  # or an agent would be paid to look for the cause in the code
            disk.check_room(self.cache, self.real_root)
        return replace(finished, output=self.variables.cut(finished.output))

    async def _as_shown(self, environment: Environment, until_it_ends: ExitStack, *, network: bool) -> Environment:
        """Return what the sandbox is to show. It has placeholders for logins, and a proxy puts the real ones in."""
        self.home.mkdir(parents=True, exist_ok=True)
        real = environment.variables
        certificates = tuple(Path(real[name]) for name in user_settings.CERTIFICATES if real.get(name))
        environment = environment.over(Environment(readable=certificates, writable=(self.home,)))
        environment = environment.over(shims.environment(self.home, self.store.top))
        logins = Logins()
        mounts = user_settings.system_files(sandbox.shown_outside(self.store, environment), logins)
        if not network:
            return environment.over(Environment(mounts=tuple(mounts)))
        mounts += user_settings.users_files(self.home, self.store.secrets, logins)
        environment = Environment(variables=logins.mask_variables(real), mounts=tuple(mounts)).over(environment)
        if not logins:
            return environment
        # These are slow to load, and most users have no login.
        from l2mac_tui.environment.registries.login_proxy import LoginProxy
        from l2mac_tui.environment.registries.route import route_of

        for text in (*user_settings.users_variables(with_logins=True).values(), *await self._addresses()):
            logins.trust(text)
        proxy = await asyncio.to_thread(LoginProxy, logins, route_of(real))
        until_it_ends.callback(proxy.close)
        has_java = bool(shutil.which("java") or os.environ.get("JAVA_HOME"))
        return (await asyncio.to_thread(proxy.environment, for_java=has_java)).over(environment)

    def _for_checkout(self, python_path: str) -> Environment:
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, [str(CHECKOUT_HOOKS), python_path]))}
        if not self.sandboxed:
            variables |= {"L2MAC_STORE": str(self.store.root), "L2MAC_CHECKOUT": str(self.root)}
        return Environment(variables=variables, readable=(CHECKOUT_HOOKS,))

    def _show(self, output: str, *, is_last: bool = False) -> None:
        """Where there are values to cut out, whole lines only: one may be split between two reads."""
        text, self._unfinished_line = self._unfinished_line + output, ""
        if self.variables.candidates and not is_last:
            lines, end, self._unfinished_line = text.rpartition("\n")
            text = lines + end
        if text:
            self._on_output(self.variables.cut(text))

    def _inherited(self, *, network: bool) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name.upper() in _ALWAYS}
        if network or not self.sandboxed:  # without a sandbox, every process has the network
            env |= user_settings.users_variables(with_logins=network)
        if self.sandboxed:
            env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
        elif network:
            env["XDG_CONFIG_HOME"] = str(user_settings.config_home())
        return {"LANG": "C.UTF-8", **env, "HOME": str(self.home), **_UNATTENDED}
