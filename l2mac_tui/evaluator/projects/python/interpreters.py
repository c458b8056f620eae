"""The Pythons on this machine, and the environments that the user has made. Nothing in the store is ever run here."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from uv import find_uv_bin

from l2mac_tui.config.credentials import without_secrets
from l2mac_tui.environment.programs import Programs
from l2mac_tui.evaluator.projects.python.pip_requirements import requirement_names
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded

_VERSION = re.compile(r"(?:c?python[-@]?)?(3(?:\.\d+){0,2})")
_VERSION_MANAGERS_FOLDERS = (".asdf/installs/python/*/bin", ".local/share/mise/installs/python/*/bin")
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: Version

    def meets(self, wanted: SpecifierSet) -> bool:
        return wanted.contains(self.version.base_version)


@dataclass(frozen=True)
class UsersEnvironment:
    """A virtual or conda environment."""

    folder: Path
    interpreter: Interpreter
    site_packages: Path
    sees_system: bool

    @property
    def package_folders(self) -> list[Path]:
        folders = [self.site_packages]
        if self.sees_system:
            folders += self.interpreter.path.parent.parent.glob("lib/python3*/*-packages")
        return folders

    def installed(self) -> dict[str, str]:
        return versions_in(self.package_folders)

    def modules_only_for(self, dropped: Collection[str], kept: Collection[str]) -> list[str]:
        """Return the top-level modules of those dropped distributions that no kept one may need."""
        distributions: dict[str, metadata.Distribution] = {}
        for distribution in metadata.distributions(path=[str(self.site_packages)]):
            distributions[canonicalize_name(distribution.metadata["Name"] or "")] = distribution
        unneeded = {canonicalize_name(name) for name in dropped} - _with_dependencies(kept, distributions)

        modules = []
        for name in unneeded & distributions.keys():
            distribution = distributions[name]
            if "pytest11" in distribution.entry_points.groups:
                continue  # pytest would fail to start without a plugin that it finds listed
            for file in distribution.files or ():
                if module := re.fullmatch(r"(\w+)(/__init__)?\.py", str(file)):
                    modules.append(module[1])
        return sorted(modules)


def versions_in(folders: list[Path]) -> dict[str, str]:
    """Return each distribution's version, which is "" if the name of its metadata folder does not say."""
    versions: dict[str, str] = {}
    for folder in reversed(folders):  # the first folder's packages win
        for entry in folder.iterdir():
            if entry.suffix in (".dist-info", ".egg-info", ".egg-link"):
                name, _, rest = entry.stem.partition("-")
                versions[canonicalize_name(name)] = rest.partition("-")[0]
    return versions


def _with_dependencies(names: Collection[str], distributions: dict[str, metadata.Distribution]) -> set[str]:
    """Return the canonical names of these distributions, and of all that they may need."""
    needed: set[str] = set()
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in needed:
            continue
        needed.add(name)
        if name in distributions:
            waiting += requirement_names(distributions[name].requires or ())
    return needed


def pyenv_root() -> Path:
    return Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")


def exactly(text: str) -> SpecifierSet | None:
    """Read a version as people write it, such as 3.12, 3.12.4 or python3.12."""
    found = _VERSION.fullmatch(text.strip())
    if not found:
        return None
    return SpecifierSet(f"=={found[1]}.*")


def at_least(requires: str) -> SpecifierSet:
    """Read `requires-python`, or Poetry's way of writing it. Text that cannot be read allows any Python."""
    requires = re.sub(r"\^(\d[\d.]*)", r">=\1", requires)  # ^3.11
    requires = re.sub(r"~(?!=)(\d+\.\d+)[\d.]*", r"==\1.*", requires)  # ~3.11
    with_commas = re.sub(r"(?<=[\d*])\s+(?=[<>!=])", ",", requires)  # >=3.11 <4
    try:
        return exactly(requires.removesuffix(".*")) or SpecifierSet(with_commas)
    except InvalidSpecifier:
        return SpecifierSet()


def among(programs: Programs) -> Interpreter | None:
    """Return the Python that a recipe has asked conda-forge for. One that another package needs does not count."""
    if not any(re.match(r"python\b(?!-)", package) for package in programs.to_install):
        return None
    environment = environment_at(programs.folder)
    if not environment:
        return None
    return environment.interpreter


def find(wanted: SpecifierSet, top: Path) -> Interpreter | None:
    """Return the Python that runs l2mac-tui if it fits, or else the nearest version that does.

    No program under `top` is tried.
    """
    own = Interpreter(Path(sys.executable).resolve(), Version(platform.python_version()))
    if own.meets(wanted):
        return own
    fitting = [interpreter for interpreter in _installed(top) if interpreter.meets(wanted)]
    if not fitting:
        _installed.cache_clear()  # the user may install it, and resume
        return None
    return min(fitting, key=lambda other: (abs(other.version.minor - own.version.minor), -other.version.micro))


@cache
def _installed(top: Path) -> list[Interpreter]:
    env = {name: value for name, value in without_secrets().items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    env["PATH"] = os.pathsep.join(map(str, _trusted_folders(top)))
    command = [find_uv_bin(), "python", "list", "--only-installed", "--offline", "--no-config", "--output-format=json"]
    try:
        listing = subprocess.run(command, cwd="/", env=env, capture_output=True, timeout=_TIMEOUT_SECONDS)
        entries = json.loads(listing.stdout)
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return []
    return [Interpreter(Path("/", entry["path"]).resolve(), Version(entry["version"])) for entry in entries]


def _trusted_folders(top: Path) -> list[Path]:
    """Return the folders in which to look for Pythons."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    folders += sorted(pyenv_root().glob("versions/*/bin"))
    for pattern in _VERSION_MANAGERS_FOLDERS:
        folders += sorted(Path.home().glob(pattern))
    # A version manager's shims start another Python in each working folder.
    folders = [folder for folder in folders if folder.is_absolute() and folder.name != "shims"]
    return [folder for folder in folders if not folder.resolve().is_relative_to(top)]


@cache
def at_path(path: Path) -> Interpreter | None:
    """Run the program at the path to learn which Python it is. Return None if it is no Python."""
    question = "import platform, sys; print(platform.python_version()); print(sys.executable)"
    try:
        answer = subprocess.run(
            [path, "-I", "-c", question],
            cwd="/",
            env=without_secrets(),
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
        )
        version, executable = answer.stdout.splitlines()
        return Interpreter(Path(executable).resolve(), Version(version))
    except (OSError, subprocess.SubprocessError, ValueError):
        return None


def environment_at(path: Path) -> UsersEnvironment | None:
    """Return the environment at the path, if it is complete and leads to a real installation of Python.

    Its files alone prove nothing, since an agent could have written them.
    """
    folder = Path(os.path.realpath(path))
    sites = [site for site in folder.glob("lib/python3.*/site-packages") if not site.parent.is_symlink()]
    config = _venv_config(folder)
    conda_versions = [entry.name.split("-")[1] for entry in folder.glob("conda-meta/python-3*.json")]
    if not sites or not (config.get("home") or conda_versions):
        return None
    site_packages = max(sites)
    versioned_name = site_packages.parent.name  # such as python3.12
    program = _python_in(Path(config.get("home") or folder / "bin"), versioned_name)
    if program is None or not any(program.parent.parent.glob(f"lib*/{versioned_name}/os.py")):
        return None

    stated = config.get("version") or config.get("version_info")
    if not stated and conda_versions:
        stated = conda_versions[0]
    if not stated:
        stated = versioned_name.removeprefix("python")
    try:
        version = Version(".".join(stated.split(".")[:3]))
    except InvalidVersion:
        return None
    sees_system = config.get("include-system-site-packages") == "true"
    return UsersEnvironment(folder, Interpreter(program, version), site_packages, sees_system)


def _venv_config(folder: Path) -> dict[str, str]:
    config = {}
    for line in decoded(disk.bytes_at(folder, "pyvenv.cfg")).splitlines():
        key, _, value = line.partition("=")
        config[key.strip()] = value.strip()
    return config


def _python_in(folder: Path, versioned_name: str) -> Path | None:
    for name in (versioned_name, "python3", "python"):
        if (folder / name).is_file():
            return (folder / name).resolve()
    return None
