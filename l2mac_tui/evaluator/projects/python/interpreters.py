"""The Pythons on this machine, and the environments that the user has made. Nothing in the store is ever run here."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from uv import find_uv_bin

from l2mac_tui.config.credentials import without_secrets
from l2mac_tui.evaluator.projects.python.needs import parsed
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded

_VERSION = re.compile(r"(?:c?python[-@]?)?(3(?:\.\d+){0,2})")
_MANAGED = (".asdf/installs/python/*/bin", ".local/share/mise/installs/python/*/bin")
_SECONDS = 60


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

    def installed(self) -> dict[str, str]:
        """Each distribution's version, or "" where its name does not say."""
        places = [self.site_packages]
        if self.sees_system:
            places += self.interpreter.path.parent.parent.glob("lib/python3*/*-packages")
        entries = (entry for place in reversed(places) for entry in place.iterdir())
        stems = (entry.stem for entry in entries if entry.suffix in (".dist-info", ".egg-info", ".egg-link"))
        return {canonicalize_name(name): version for name, version, *_ in (f"{stem}-".split("-") for stem in stems)}

    def modules_only_for(self, dropped: Collection[str], kept: Collection[str]) -> list[str]:
        """The top-level modules of the dropped distributions, where nothing that is kept may need them."""
        found = metadata.distributions(path=[str(self.site_packages)])
        by_name = {canonicalize_name(each.metadata["Name"] or ""): each for each in found}
        needed = set[str]()
        waiting = set(map(canonicalize_name, kept))
        while waiting:
            needed |= waiting
            lines = (line for name in waiting & by_name.keys() for line in by_name[name].requires or ())
            waiting = {canonicalize_name(wanted.name) for line in lines if (wanted := parsed(line))} - needed
        gone = (by_name[name] for name in (set(map(canonicalize_name, dropped)) & by_name.keys()) - needed)
        # pytest would fail to start without a plugin that it finds listed.
        files = (file for each in gone if "pytest11" not in each.entry_points.groups for file in each.files or ())
        return sorted(top[1] for file in files if (top := re.fullmatch(r"(\w+)(/__init__)?\.py", str(file))))


def pyenv_root() -> Path:
    return Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")


def exactly(text: str) -> SpecifierSet | None:
    """For a version as people write it: 3.12, 3.12.4, python3.12."""
    found = _VERSION.fullmatch(text.strip())
    return SpecifierSet(f"=={found[1]}.*") if found else None


def at_least(requires: str) -> SpecifierSet:
    """For `requires-python`, or Poetry's way of writing it. What cannot be read allows any Python."""
    requires = re.sub(r"\^(\d[\d.]*)", r">=\1", requires)
    requires = re.sub(r"~(?!=)(\d+\.\d+)[\d.]*", r"==\1.*", requires)
    with suppress(InvalidSpecifier):
        return exactly(requires.removesuffix(".*")) or SpecifierSet(re.sub(r"(?<=[\d*])\s+(?=[<>!=])", ",", requires))
    return SpecifierSet()


@cache
def _installed(top: Path) -> list[Interpreter]:
    folders = [*map(Path, os.get_exec_path()), *sorted(pyenv_root().glob("versions/*/bin"))]
    folders += [folder for pattern in _MANAGED for folder in sorted(Path.home().glob(pattern))]
    # A version manager's shims answer for another Python in each folder.
    trusted = [f for f in folders if f.is_absolute() and f.name != "shims" and not f.resolve().is_relative_to(top)]
    env = {name: value for name, value in without_secrets().items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    command = [find_uv_bin(), "python", "list", "--only-installed", "--offline", "--no-config", "--output-format=json"]
    try:
        listing = subprocess.run(
            command,
            cwd="/",
            env=env | {"PATH": os.pathsep.join(map(str, trusted))},
            capture_output=True,
            timeout=_SECONDS,
        )
        entries = json.loads(listing.stdout)
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return []
    return [Interpreter(Path("/", entry["path"]).resolve(), Version(entry["version"])) for entry in entries]


def find(wanted: SpecifierSet, top: Path) -> Interpreter | None:
    """The Python that runs l2mac-tui if it will do, or else the one nearest to it. None from under `top` is tried."""
    own = Interpreter(Path(sys.executable).resolve(), Version(platform.python_version()))
    if own.meets(wanted):
        return own
    fitting = [interpreter for interpreter in _installed(top) if interpreter.meets(wanted)]
    if not fitting:
        _installed.cache_clear()  # the user may install it, and resume
    return min(fitting, key=lambda it: (abs(it.version.minor - own.version.minor), -it.version.micro), default=None)


@cache
def at_path(path: Path) -> Interpreter | None:
    question = "import platform, sys; print(platform.python_version()); print(sys.executable)"
    with suppress(OSError, subprocess.SubprocessError, ValueError):
        answer = subprocess.run(
            [path, "-I", "-c", question],
            cwd="/",
            env=without_secrets(),
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
        version, executable = answer.stdout.splitlines()
        return Interpreter(Path(executable).resolve(), Version(version))
    return None


def environment_at(place: Path) -> UsersEnvironment | None:
    """None unless it is whole, and leads to a real installation of Python: an agent could have written its files."""
    folder = Path(os.path.realpath(place))
    sites = [site for site in folder.glob("lib/python3.*/site-packages") if not site.parent.is_symlink()]
    lines = decoded(disk.bytes_at(folder, "pyvenv.cfg")).splitlines()
    config = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    conda = [entry.name.split("-")[1] for entry in folder.glob("conda-meta/python-3*.json")]
    if not sites or not (config.get("home") or conda):
        return None
    name = max(sites).parent.name  # python3.12
    programs = (Path(config.get("home") or folder / "bin", program) for program in (name, "python3", "python"))
    program = next((program.resolve() for program in programs if program.is_file()), None)
    if program is None or not any(program.parent.parent.glob(f"lib*/{name}/os.py")):
        return None
    stated = config.get("version") or config.get("version_info") or "".join(conda[:1]) or name.removeprefix("python")
    try:
        version = Version(".".join(stated.split(".")[:3]))
    except InvalidVersion:
        return None
    sees_system = config.get("include-system-site-packages") == "true"
    return UsersEnvironment(folder, Interpreter(program, version), max(sites), sees_system)
