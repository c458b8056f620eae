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

from l2mac_tui.environment.bubblewrap import installation_of
from l2mac_tui.environment.resources import Resources, write_script
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.hooks import UNITTEST_HOOK
from l2mac_tui.evaluator.projects.python.interpreters import Interpreter, UsersEnvironment
from l2mac_tui.evaluator.projects.python.needs import parsed

INSTALLING = "L2MAC_INSTALLING"  # hides what is lent, which a package manager would try to replace
LENT = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
_NO_PIP_INSTALL = "This environment is read-only. List packages in requirements.txt or pyproject.toml to get them."
uv_program = cache(find_uv_bin)
ruff_program = cache(find_ruff_bin)


@cache
def _lent_packages() -> tuple[Path, ...]:
    places = set()
    for name in LENT:
        package = metadata.distribution(name)
        tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        places |= {Path(str(package.locate_file(top))) for top in tops}
    return tuple(sorted(places))


@dataclass(frozen=True)
class Venv:
    folder: Path
    interpreter: Interpreter
    users: UsersEnvironment | None
    first: tuple[Path, ...]  # the project's own code, where the user's environment has another copy of it
    last: tuple[Path, ...]
    hidden: tuple[str, ...]  # modules of the user's that the project no longer depends on

    @property
    def python(self) -> str:
        return str(self.folder / "bin/python")

    @property
    def can_borrow_pytest(self) -> bool:
        return self.interpreter.version.release >= (3, 11)

    def lends(self, line: str) -> bool:
        """Whether our own copy meets a requirement, with no download."""
        wanted = parsed(line)
        if wanted is None or wanted.name.lower() not in (("pytest", "ruff") if self.can_borrow_pytest else ("ruff",)):
            return False
        return metadata.version(wanted.name) in wanted.specifier

    @property
    def _users_programs(self) -> list[Path]:
        return sorted(self.users.folder.glob("bin/*")) if self.users else []

    @property
    def inputs(self) -> object:
        return self, _lent_packages(), ruff_program(), self._users_programs, UNITTEST_HOOK.read_bytes()

    @property
    def resources(self) -> Resources:
        theirs = (self.users.folder,) if self.users else ()
        ours = map(Path, (sys.base_prefix, sys.prefix, uv_program(), ruff_program()))
        variables = dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(self.folder))
        return Resources(
            path=tuple(place / "bin" for place in (self.folder, *theirs)),
            variables=variables | {"UV_NO_SYNC": "1", "RUFF_OUTPUT_FORMAT": "concise"},
            readable=(self.folder, *theirs, *installation_of(self.interpreter.path), *ours, *_lent_packages()),
        )

    async def create(self, runner: Runner) -> None:
        """From scratch, so that a requirement that was dropped is really gone."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        command = [uv_program(), "venv", "--quiet", "--no-config", "--no-project", "--offline"]
        command += ["--python", str(self.interpreter.path), str(self.folder)]
        if self.users and self.users.sees_system:
            command.append("--system-site-packages")
        finished = await runner.shell(shlex.join(command), Resources(writable=(self.folder,)).over(self.resources))
        if not finished.ok:
            raise Halt("checks", f"uv cannot make a Python environment: {excerpt(finished.output, 300)}")
        self._add_packages()
        self._add_programs()

    def _add_packages(self) -> None:
        """What the project installs comes first, then the user's, then our own pytest."""
        (shared := self.folder / "lent").mkdir()
        (shared / UNITTEST_HOOK.name).write_bytes(UNITTEST_HOOK.read_bytes())
        for package in _lent_packages() if self.can_borrow_pytest else ():
            (shared / package.name).symlink_to(package)
        steps = ["import os, site, sys", f"sys.path += {list(map(str, self.first))!a}"]
        if self.users:
            steps.append(f"site.addsitedir({str(self.users.site_packages)!a})")
        steps.append(f"sys.path += [] if {INSTALLING!a} in os.environ else {list(map(str, (shared, *self.last)))!a}")
        steps.append(f"'L2MAC_REPORTS' in os.environ and __import__({UNITTEST_HOOK.stem!a})")
        (site_packages,) = self.folder.glob("lib/*/site-packages")
        (site_packages / "l2mac.pth").write_text("; ".join(steps) + "\n")
        for module in self.hidden:
            why = f"No module named {module!r}: it was taken out of the project's dependencies"
            (site_packages / f"{module}.py").write_text(f"raise ModuleNotFoundError({why!a}, name=__name__)\n")

    def _add_programs(self) -> None:
        python = shlex.quote(self.python)
        uv = shlex.quote(uv_program())
        scripts = {"ruff": f'exec {shlex.quote(ruff_program())} "$@"'}
        if self.can_borrow_pytest:
            scripts["pytest"] = f'exec {python} -P -m pytest "$@"'
        for program in self._users_programs:
            scripts.pop(program.name, None)
            if _is_python_script(program):  # its own first line would start the user's Python, without our additions
                scripts[program.name] = f'exec {python} {shlex.quote(str(program))} "$@"'
        listed = f"UV_PYTHON={shlex.quote(str(self.users.folder))} " if self.users else ""
        scripts["pip"] = f'[ "$1" != install ] || {{ echo {_NO_PIP_INSTALL}; exit 1; }}\n{listed}exec {uv} pip "$@"'
        for name, body in scripts.items():
            if not (self.folder / "bin" / name).exists():
                write_script(self.folder / "bin" / name, body)


def _is_python_script(program: Path) -> bool:
    if not program.is_file():
        return False
    with program.open("rb") as file:
        first = file.readline(500)
        second = file.readline(20)
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))


def by_working_folder(root: Path, cache: Path, environments: dict[str, Resources]) -> Resources:
    """For a store with several: programs that each run in the environment of the project that they are started in."""
    folder = cache / "python-by-folder"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    cases = []
    for project in [*sorted(environments, reverse=True), None]:  # inner folders first; elsewhere, the outermost's
        resources = environments[min(environments) if project is None else project]
        pattern = "*" if project is None else shlex.quote(f"{root / project}/") + "*"
        path = shlex.quote(os.pathsep.join(map(str, resources.path)))
        cases.append(f"{pattern}) places={path} own={shlex.quote(resources.variables['VIRTUAL_ENV'])};;")
    body = [
        f'case "$(pwd -P)/" in {" ".join(cases)} esac',
        'export VIRTUAL_ENV="$own" UV_PROJECT_ENVIRONMENT="$own"',
        f'export PATH="$places:"{shlex.quote(os.environ.get("PATH", os.defpath))}',
        'exec "${0##*/}" "$@"',
    ]
    write_script(folder / ".choose", "\n".join(body))
    for name in {program.name for each in environments.values() for place in each.path for program in place.glob("*")}:
        (folder / name).symlink_to(".choose")
    return Resources(path=(folder,), readable=(folder,))
