"""Runs a project's processes: in the sandbox or with consent, and always with a scrubbed environment."""

import asyncio
import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import platformdirs

from l2mac_tui.config.settings import APP, Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.hooks import CHECKOUT_HOOKS
from l2mac_tui.evaluator.processes import sandbox
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.evaluator.processes.environment import NOTHING_MORE, Environment, Mount
from l2mac_tui.evaluator.processes.process import Finished, run_process
from l2mac_tui.evaluator.processes.sandbox import StorePaths
from l2mac_tui.store import history
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.ignores import looks_secret
from l2mac_tui.store.lane_store import LaneStore

_ALWAYS = ("PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT")
# These can hold passwords, so only a process that the user let onto the network sees them.
_FOR_THE_NETWORK = (
    *_CERTIFICATES, "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS",
    "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_NO_INDEX",
    "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NPM_CONFIG_REGISTRY", "GOPROXY",
)  # fmt: skip
_MOST_HIDDEN = 300  # each is a mount, and bubblewrap takes only so many
MOST_LENT = 200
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


def cache_of(root: Path) -> Path:
    """Where a store's environments are kept."""
    return platformdirs.user_cache_path(APP) / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def paths_of(store: FileStore, ignored: list[str]) -> StorePaths:
    if isinstance(store, LaneStore):
        return _paths_of_lane(store)
    repository = store.repository
    secrets = sorted(filter(looks_secret, ignored), key=lambda path: (not looks_secret(path, surely=True), len(path)))
    if len(secrets) > _MOST_HIDDEN:
        crowded = Counter(path.rpartition("/")[0] for path in secrets).most_common(_MOST_HIDDEN // 10)
        whole = [folder for folder, _ in crowded if folder and not history.tracked_at(store, folder)]
        secrets = [*whole, *(path for path in secrets if not path.startswith(tuple(f"{name}/" for name in whole)))]
    places = tuple(repository.top / path for path in secrets)
    git_folders = (repository.common_dir, repository.git_dir)
    return StorePaths(store.root, repository.top, git_folders, places[:_MOST_HIDDEN], places[_MOST_HIDDEN:])


def _paths_of_lane(store: LaneStore) -> StorePaths:
    home, own = store.home, store.repository.git_dir
    shown = (home.repository.git_dir / name for name in ("HEAD", "index"))
    return replace(
        paths_of(home, home.ignores.ignored_now() if home.repository.prefix else store.ignored_at_home),
        checkout=store.root,
        lent=tuple(home.root / place for place in store.mounted[:MOST_LENT]),
        checkout_name=store.checkout_name,
        git_files=tuple(Mount(place, own / place.name) for place in shown if place.exists()),
    )


def lendable(
    store: FileStore, ignored: list[str], left_out: Collection[str], settings: Settings, *, with_secrets: bool = False
) -> set[str]:
    """The store's places out of history that a checkout may be given."""
    paths, prefix = paths_of(store, ignored), store.repository.prefix
    places = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)}
    private = (*(() if with_secrets else (*paths.secrets, *paths.exposed)), *settings.env_files(store.root))
    return (places | {place.rstrip("/") for place in left_out}) - {os.path.relpath(p, store.root) for p in private}


class Runner:
    """For one command, or one round of checks."""

    def __init__(
        self,
        store: StorePaths,
        settings: Settings,
        variables: Variables,
        consent: Consent,
        on_output: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.store, self.settings, self.variables, self.consent = store, settings, variables, consent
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
        self.sandboxed = not await self.consent.given("unsandboxed", what)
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
        argv = [shutil.which("bash") or "/bin/sh", "-c", command]
        env = {**self._inherited(network=network), **_UNATTENDED}
        given = {name: value for name, value in self.variables.values.items() if name not in ("PATH", "HOME")}
        given = {name: value for name, value in given.items() if name not in environment.variables}
        if self.store.checkout:
            environment = environment.over(self._for_checkout(given.pop("PYTHONPATH", "")))
        env |= environment.variables
        env["PATH"] = os.pathsep.join([*map(str, environment.path), os.environ.get("PATH", os.defpath)])
        if given:
            # They take effect only inside the sandbox: one such as LD_PRELOAD must not reach bubblewrap itself.
            exports = "".join(f'export {name}="${_HELD}{name}"; unset {_HELD}{name}; ' for name in given)
            argv = ["/bin/sh", "-c", f'{exports}exec "$@"', "sh", *argv]
            env |= {_HELD + name: value for name, value in given.items()}
        try:
            if self.sandboxed:
                self.home.mkdir(parents=True, exist_ok=True)
                certificates = tuple(Path(env[name]) for name in _CERTIFICATES if env.get(name))
                shown = environment.over(Environment(readable=certificates, writable=(self.home,)))
                self._last = shown
                argv = [*sandbox.command_line(self.store, self.root / folder, shown, network=network, tmp=tmp), *argv]
            finished = await run_process(argv, self.root / folder, env, self.settings.command_timeout, self._show)
        except OSError as error:
            raise Halt("checks", f"Cannot start a process: {error}. Mend that, then resume.") from error
        finally:
            self._show("", is_last=True)
            if self.sandboxed and self.root != self.store.top:
                with suppress(OSError):
                    (self.real_root / ".git").rmdir()  # the sandbox's mount point
        return replace(finished, output=self.variables.cut(finished.output))

    def _for_checkout(self, python_path: str) -> Environment:
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, [str(CHECKOUT_HOOKS), python_path]))}
        if not self.sandboxed:
            variables |= {"L2MAC_STORE": str(self.store.root), "L2MAC_CHECKOUT": str(self.root)}
        return Environment(variables=variables, readable=(CHECKOUT_HOOKS,))

    def _show(self, output: str, *, is_last: bool = False) -> None:
        """Where there are values to cut out, whole lines only: one may be split between two reads."""
        text, self._unfinished_line = self._unfinished_line + output, ""
        if self.variables.secrets and not is_last:
            lines, end, self._unfinished_line = text.rpartition("\n")
            text = lines + end
        if text:
            self._on_output(self.variables.cut(text))

    def _inherited(self, *, network: bool) -> dict[str, str]:
        names = _ALWAYS + _FOR_THE_NETWORK if network else _ALWAYS
        env = {name: value for name, value in os.environ.items() if name.upper() in names}
        if self.sandboxed:
            env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
        return {"LANG": "C.UTF-8", **env, "HOME": str(self.home)}
