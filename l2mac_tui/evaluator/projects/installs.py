"""The product's own installs of a project's dependencies: only with permission, and only when they have changed."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs.unix import Unix

from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.processes.environment import Environment, Mount
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects.project import Problem
from l2mac_tui.store import disk

# The tools write these, and they belong in the project.
LOCK_FILES = (
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "uv.lock",
    "poetry.lock", "Pipfile.lock", "Cargo.lock", "go.sum",
)  # fmt: skip
# Which indexes the user's package managers use, and how they log in. Only an install sees these.
_AT_HOME = (".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".gradle/gradle.properties")
_IN_CONFIG = ("uv/uv.toml", "pypoetry/config.toml", "pypoetry/auth.toml", "pnpm/rc")
_AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_INDEX_VARIABLES = re.compile(
    r"(UV_INDEX|POETRY_HTTP_BASIC|POETRY_REPOSITORIES|YARN_NPM)_.+|NPM_TOKEN|NODE_AUTH_TOKEN|GOPRIVATE"
    r"|GONOSUMDB|GONOPROXY|UV_INDEX_STRATEGY|UV_INSECURE_HOST"
)


@dataclass(frozen=True)
class Stamp:
    """Remembers what an install was made from."""

    file: Path
    inputs: object

    @property
    def _digest(self) -> bytes:
        return hashlib.sha256(ascii(self.inputs).encode()).hexdigest().encode()

    def holds(self) -> bool:
        return disk.bytes_at(self.file.parent, self.file.name) == self._digest

    def set(self) -> None:
        disk.save(self.file, self._digest)


def config_home() -> Path:
    return Unix().user_config_path  # these tools use ~/.config on macOS too


def _index_settings(runner: Runner) -> Environment:
    files = [Mount(runner.home / name, Path.home() / name) for name in _AT_HOME]
    files += [Mount(runner.home / ".config" / name, config_home() / name) for name in _IN_CONFIG]
    files += [
        Mount(secret, secret) for secret in runner.store.secrets if secret.name == ".npmrc" and not secret.is_symlink()
    ]
    variables = {name: value for name, value in os.environ.items() if _INDEX_VARIABLES.fullmatch(name)}
    if authority := os.environ.get("SSL_CERT_FILE") or os.environ.get("PIP_CERT"):  # each tool has its own name for it
        variables |= {name: os.environ.get(name, authority) for name in _AUTHORITY_VARIABLES}
    if not runner.sandboxed:
        variables["XDG_CONFIG_HOME"] = str(config_home())
    return Environment(variables=variables, mounts=tuple(files))


async def run_install(runner: Runner, what: str, script: str, folder: str, environment: Environment) -> Problem | None:
    """The caller has permission."""
    finished = await runner.shell(script, environment.over(_index_settings(runner)), folder=folder, network=True)
    return (
        None if finished.ok else Problem(f"Installing {what} failed ({finished.ending}):\n{excerpt(finished.output)}")
    )


async def install(runner: Runner, what: str, script: str, folder: str, environment: Environment) -> Problem | None:
    what = f"{what} for {folder}" if folder else what
    if not runner.settings.allow_network and not await runner.consent.given("install", what):
        return Problem(f"Installing {what} needs the network, which is not allowed.", refused=True)
    return await run_install(runner, what, script, folder, environment)
