"""The environment that a Python project runs in: made by uv in the cache folder, on top of the user's if there is one.

That way the user's stays unchanged, and what an agent adds goes into ours.
"""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]
from uv import find_uv_bin

from l2mac_tui.environment.resources import Resources, write_script
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.toolchains import installation_of
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.hooks import UNITTEST_HOOK
from l2mac_tui.evaluator.projects.python.interpreters import Interpreter, UsersEnvironment
from l2mac_tui.evaluator.projects.python.pip_requirements import parse_requirement

# This variable hides our shared packages, which a package manager would try to replace.
INSTALLING = "L2MAC_INSTALLING"
MERGING_INDEXES = "L2MAC_MERGING_INDEXES"  # set in an install if pip would take a version from any of several indexes
USE_EVERY_INDEX = 'export UV_INDEX_STRATEGY="${UV_INDEX_STRATEGY:-unsafe-first-match}"'
# Projects may use our own copies of these, so that their tests run with no download.
SHARED_PACKAGES = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
_OLDEST_PYTHON_FOR_SHARING = (3, 11)
_NO_PIP_INSTALL = (
    "This environment is read-only. List packages in requirements.txt, pyproject.toml or a recipe to get them."
)
_LONGEST_ERROR = 300
_LONGEST_SHEBANG = 500
_SHELL_WRAPPER_START = b"'''exec'"  # the second line of a script whose interpreter has too long a path for the first
uv_program = cache(find_uv_bin)
ruff_program = cache(find_ruff_bin)


@cache
def _shared_paths() -> tuple[Path, ...]:
    """Return the top-level files and folders of the shared packages."""
    paths = set()
    for name in SHARED_PACKAGES:
        package = metadata.distribution(name)
        top_level = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        for entry in top_level:
            paths.add(Path(str(package.locate_file(entry))))
    return tuple(sorted(paths))


@dataclass(frozen=True)
class Venv:
    folder: Path
    interpreter: Interpreter
    users: UsersEnvironment | None
    first: tuple[Path, ...]  # on sys.path before the user's packages: the project's code, if they have a copy of it
    last: tuple[Path, ...]  # on sys.path after all packages
    hidden: tuple[str, ...]  # modules of the user's that the project no longer depends on

    @property
    def python(self) -> str:
        return str(self.folder / "bin/python")

    @property
    def _can_share_pytest(self) -> bool:
        return self.interpreter.version.release >= _OLDEST_PYTHON_FOR_SHARING

    def shares(self, line: str) -> bool:
        """Tell whether our own copy of pytest or Ruff meets a requirement, with no download."""
        requirement = parse_requirement(line)
        if requirement is None:
            return False
        name = requirement.name.lower()
        is_shared = name == "ruff" or (name == "pytest" and self._can_share_pytest)
        return is_shared and metadata.version(name) in requirement.specifier

    @property
    def _users_programs(self) -> list[Path]:
        if not self.users:
            return []
        return sorted(self.users.folder.glob("bin/*"))

    @property
    def inputs(self) -> object:
        """Return a value that differs whenever the environment has to be created again."""
        programs = (ruff_program(), self._users_programs, self._pip_script())
        return self, _shared_paths(), programs, UNITTEST_HOOK.read_bytes()

    @property
    def resources(self) -> Resources:
        environments = [self.folder]
        if self.users:
            environments.append(self.users.folder)
        our_installation = map(Path, (sys.base_prefix, sys.prefix, uv_program(), ruff_program()))
        return Resources(
            path=tuple(environment / "bin" for environment in environments),
            variables={
                "VIRTUAL_ENV": str(self.folder),
                "UV_PROJECT_ENVIRONMENT": str(self.folder),
                "UV_NO_SYNC": "1",
                "RUFF_OUTPUT_FORMAT": "concise",
            },
            readable=(*environments, *installation_of(self.interpreter.path), *our_installation, *_shared_paths()),
        )

    async def create(self, runner: Runner) -> None:
        """Create the environment from scratch, so that a requirement that was dropped is really gone."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        command = [uv_program(), "venv", "--quiet", "--no-config", "--no-project", "--offline"]
        command += ["--python", str(self.interpreter.path), str(self.folder)]
        if self.users and self.users.sees_system:
            command.append("--system-site-packages")
        resources = Resources(writable=(self.folder,)).over(self.resources)
        finished = await runner.shell(shlex.join(command), resources)
        if not finished.ok:
            raise Halt("checks", f"uv cannot make a Python environment: {excerpt(finished.output, _LONGEST_ERROR)}")
        self._add_packages()
        self._add_programs()

    def _add_packages(self) -> None:
        shared = self.folder / "lent"
        shared.mkdir()
        (shared / UNITTEST_HOOK.name).write_bytes(UNITTEST_HOOK.read_bytes())
        if self._can_share_pytest:
            for path in _shared_paths():
                (shared / path.name).symlink_to(path)

        (site_packages,) = self.folder.glob("lib/*/site-packages")
        (site_packages / "l2mac.pth").write_text(self._startup_line(shared))
        for module in self.hidden:
            why = f"No module named {module!r}: it was taken out of the project's dependencies"
            (site_packages / f"{module}.py").write_text(f"raise ModuleNotFoundError({why!a}, name=__name__)\n")

    def _startup_line(self, shared: Path) -> str:
        """Return code that orders sys.path: what the project installs, then the user's packages, then our pytest."""
        first = [str(path) for path in self.first]
        last = [str(path) for path in (shared, *self.last)]
        statements = ["import os, site, sys", f"sys.path += {first!a}"]
        if self.users:
            statements.append(f"site.addsitedir({str(self.users.site_packages)!a})")
        statements.append(f"sys.path += [] if {INSTALLING!a} in os.environ else {last!a}")
        statements.append(f"'L2MAC_REPORTS' in os.environ and __import__({UNITTEST_HOOK.stem!a})")
        return "; ".join(statements) + "\n"

    def _add_programs(self) -> None:
        python = shlex.quote(self.python)
        scripts = {"ruff": f'exec {shlex.quote(ruff_program())} "$@"'}
        if self._can_share_pytest:
            scripts["pytest"] = f'exec {python} -P -m pytest "$@"'
        for program in self._users_programs:
            scripts.pop(program.name, None)
            if _is_python_script(program):  # its own first line would start the user's Python, without our additions
                scripts[program.name] = f'exec {python} {shlex.quote(str(program))} "$@"'
        scripts["pip"] = self._pip_script()
        for name, body in scripts.items():
            path = self.folder / "bin" / name
            if not path.exists():
                write_script(path, body)

    def _pip_script(self) -> str:
        """Return a pip that can list packages, and installs one only for a recipe's install."""
        refuse_install = f'[ "$1" != install ] || {{ echo {_NO_PIP_INSTALL}; exit 1; }}'
        run_uv = f'exec {shlex.quote(uv_program())} pip "$@"'
        as_pip_would = f'[ -z "${MERGING_INDEXES}" ] || {USE_EVERY_INDEX}'
        in_an_install = f'[ -z "${INSTALLING}" ] || {run_uv}'
        if self.users:
            run_uv = f"UV_PYTHON={shlex.quote(str(self.users.folder))} {run_uv}"
        return f"{as_pip_would}\n{in_an_install}\n{refuse_install}\n{run_uv}"


def _is_python_script(program: Path) -> bool:
    if not program.is_file():
        return False
    with program.open("rb") as file:
        first_line = file.readline(_LONGEST_SHEBANG)
        second_line = file.readline(len(_SHELL_WRAPPER_START))
    return first_line.startswith(b"#!") and (b"python" in first_line or second_line == _SHELL_WRAPPER_START)


def by_working_folder(root: Path, cache: Path, environments: dict[str, Resources]) -> Resources:
    """Return programs that each run in the environment of the project that they are started in.

    `environments` has the resources of each project, by its folder.
    """
    folder = cache / "python-by-folder"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_script(folder / ".choose", _choosing_script(root, environments))
    names: set[str] = set()
    for environment in environments.values():
        for programs in environment.path:
            names.update(program.name for program in programs.glob("*"))
    for name in names:
        (folder / name).symlink_to(".choose")
    return Resources(path=(folder,), readable=(folder,))


def _choosing_script(root: Path, environments: dict[str, Resources]) -> str:
    cases = []
    for project in sorted(environments, reverse=True):  # inner folders come first
        pattern = shlex.quote(f"{root / project}/") + "*"
        cases.append(_shell_case(pattern, environments[project]))
    outermost = min(environments)
    cases.append(_shell_case("*", environments[outermost]))
    lines = [
        f'case "$(pwd -P)/" in {" ".join(cases)} esac',
        'export VIRTUAL_ENV="$own" UV_PROJECT_ENVIRONMENT="$own"',
        f'export PATH="$search_path:"{shlex.quote(os.environ.get("PATH", os.defpath))}',
        'exec "${0##*/}" "$@"',
    ]
    return "\n".join(lines)


def _shell_case(pattern: str, environment: Resources) -> str:
    search_path = shlex.quote(os.pathsep.join(map(str, environment.path)))
    venv = shlex.quote(environment.variables["VIRTUAL_ENV"])
    return f"{pattern}) search_path={search_path} own={venv};;"
