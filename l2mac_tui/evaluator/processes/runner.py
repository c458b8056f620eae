"""Runs a project's processes: in the sandbox or with consent, and always with a scrubbed environment."""

import asyncio
import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from l2mac_tui.config.settings import APP, Settings
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.processes import sandbox
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.evaluator.processes.process import Finished, run_process
from l2mac_tui.evaluator.processes.sandbox import StorePaths
from l2mac_tui.store import disk
from l2mac_tui.text import decoded

_ALWAYS = ("PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT")
# These can hold passwords, so only a process that the user let onto the network sees them.
_FOR_THE_NETWORK = (
    *_CERTIFICATES, "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS",
    "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_NO_INDEX",
    "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NPM_CONFIG_REGISTRY", "GOPROXY",
)  # fmt: skip
_UNATTENDED = {
    "CI": "1",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # a same-length edit within one second would be hidden by its stale bytecode
    "npm_config_update_notifier": "false",
}


class Runner:
    """For one command, or one round of checks."""

    def __init__(
        self, site: StorePaths, files: list[str], settings: Settings, consent: Consent, on_output: Callable[[str], None]
    ) -> None:
        self.site, self.root, self.files, self.settings, self.consent = site, site.root, files, settings, consent
        self.cache = platformdirs.user_cache_path(APP) / hashlib.sha256(os.fsencode(site.root)).hexdigest()[:16]
        self.home = self.cache / "home"
        self.readable: list[Path] = []
        self.variables: dict[str, str] = {}
        self._on_output = on_output
        self._sandboxed = settings.sandbox

    def text_of(self, path: str) -> str:
        """Empty for a link: this runs outside the sandbox, and must not follow one out of the store."""
        return decoded(disk.bytes_at(self.root, path)) if path in self.files else ""

    async def authorise(self, what: str, *, halting: bool = False) -> bool:
        """Whether `what` may run. Without this having said so, nothing runs outside the sandbox."""
        if not self._sandboxed or not (why := await asyncio.to_thread(sandbox.why_unavailable)):
            return True
        self._sandboxed = not await self.consent.given("unsandboxed", what)
        if self._sandboxed and halting:
            raise Halt("permission", f"Cannot run {what}: {why}. Allow it, or resume with --no-sandbox or --no-checks.")
        return not self._sandboxed

    async def allow_network(self, what: str) -> bool:
        return await self.consent.given("network", what)

    async def shell(
        self, command: str, *, network: bool = False, variables: Mapping[str, str] | None = None
    ) -> Finished:
        return await self.run([shutil.which("bash") or "/bin/sh", "-c", command], network=network, variables=variables)

    async def run(
        self,
        argv: Sequence[str],
        *,
        network: bool = False,
        writable: Sequence[Path] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Finished:
        env = {**self._inherited(network=network), **_UNATTENDED, **self.variables, **(variables or {})}
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            if self._sandboxed:
                readable = [*self.readable, *(Path(env[name]) for name in _CERTIFICATES if env.get(name))]
                argv = [*sandbox.command_line(self.site, readable, [self.home, *writable], network=network), *argv]
            return await run_process(argv, self.root, env, self.settings.command_timeout, self._on_output)
        except OSError as error:
            raise Halt("checks", f"Cannot start a process: {error}. Mend that, then resume.") from error
        finally:
            if self._sandboxed and self.root != self.site.top:
                with suppress(OSError):
                    (self.root / ".git").rmdir()  # the sandbox's mount point

    def _inherited(self, *, network: bool) -> dict[str, str]:
        names = _ALWAYS + _FOR_THE_NETWORK if network else _ALWAYS
        env = {name: value for name, value in os.environ.items() if name.upper() in names}
        if index := env.get("PIP_INDEX_URL"):
            env.setdefault("UV_INDEX_URL", index)
        if self._sandboxed:
            env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
        return {"LANG": "C.UTF-8", **env, "HOME": str(self.home if self._sandboxed else Path.home())}
