"""The programs that a recipe needs: the machine's own where it has them, and otherwise from conda-forge."""

import shutil
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from l2mac_tui.config.credentials import without_secrets
from l2mac_tui.config.recipe import Recipe
from l2mac_tui.config.settings import APP
from l2mac_tui.environment.output import Capture, Finished, outcome_of
from l2mac_tui.environment.process import Outputs, Process
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.text import fingerprint

_INSTALLER = Path(__file__).with_name("conda_install.py")
_INSTALL_SECONDS = 3600
_PACKAGES_OF_SERVICES = {"postgres": "postgresql", "redis": "redis-server"}
_PROGRAMS_OF_PACKAGES = {
    "postgresql": "postgres",
    "nodejs": "node",
    "openjdk": "javac",
    "maven": "mvn",
    "rust": "cargo",
}
# Debian, Red Hat and Homebrew keep Postgres off the PATH.
_POSTGRES_FOLDERS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")


@dataclass(frozen=True)
class Programs:
    """These packages share a folder in the user's cache. Every project may use it, so no process can change it."""

    to_install: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return platformdirs.user_cache_path(APP) / "programs" / fingerprint(" ".join(self.to_install))

    @property
    def _marker(self) -> Path:
        return self.folder / ".installed"

    @property
    def are_installed(self) -> bool:
        return not self.to_install or self._marker.exists()

    @property
    def resources(self) -> Resources:
        if not self.to_install:
            return NO_RESOURCES
        return Resources((self.folder / "bin",), {"L2MAC_PACKAGES": str(self.folder)}, readable=(self.folder,))

    def which(self, name: str) -> Path | None:
        """Find a program among these packages, or else on the machine."""
        if self.to_install and (self.folder / "bin" / name).exists():
            return self.folder / "bin" / name
        return _on_this_machine(name)

    async def install(self) -> Finished:
        """Download the packages. The caller must have permission already."""
        argv = [sys.executable, "-P", str(_INSTALLER), str(self._marker), *self.to_install]
        process = Process("conda", is_confined=True)
        with closing(Capture(lambda _: None)) as capture:
            await process.start(argv, Path("/"), without_secrets(), Outputs(capture.for_child, capture.for_child))
            return await outcome_of(process, capture, _INSTALL_SECONDS)


def programs_for(recipe: Recipe) -> Programs:
    """Return the packages that the machine lacks. One that is given with a version is always installed."""
    wanted = list(recipe.packages)
    wanted += [_PACKAGES_OF_SERVICES[service.kind] for service in recipe.services.values() if service.kind]
    lacking = {name for name in wanted if not _on_this_machine(_PROGRAMS_OF_PACKAGES.get(name, name))}
    return Programs(tuple(sorted(lacking)))


def _on_this_machine(name: str) -> Path | None:
    found = shutil.which(name)
    if found:
        return Path(found)
    if name != "postgres":
        return None
    servers: list[Path] = []
    for pattern in _POSTGRES_FOLDERS:
        servers += Path("/").glob(f"{pattern}/postgres")
    return max(servers, default=None)
