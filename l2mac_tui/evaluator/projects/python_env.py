"""A Python project's environment: made by uv outside the work tree, and synced when its requirements change."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]
from uv import find_uv_bin

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.results import excerpt
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects.installs import Problem, Stamp, install
from l2mac_tui.text import brief_list

_LENT = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
_REQUIREMENT_FILES = re.compile(r"((dev|tests?)[-_])?requirements([-_](dev|tests?))?\.txt")
_TEST_GROUPS = ("test", "tests", "testing")
_NO_PIP_INSTALL = "This environment is read-only. List packages in requirements.txt or pyproject.toml to get them."


@dataclass(frozen=True)
class _Needs:
    files: list[str]
    declared: list[str]
    wanted: list[str]  # what has to be downloaded
    lock_options: list[str] | None
    is_package: bool
    sources: list[str]  # the text that all this came from, beyond `wanted`


def applies(files: list[str]) -> bool:
    return any(p.endswith(".py") or p == "pyproject.toml" or _REQUIREMENT_FILES.fullmatch(p) for p in files)


async def prepare(runner: Runner) -> Problem | None:
    env, uv, ruff, lent = runner.cache / "python", find_uv_bin(), find_ruff_bin(), _lent_packages()
    python = Path(sys.executable).resolve()
    runner.readable += [env, python.parent.parent, *map(Path, (sys.base_prefix, sys.prefix, uv, ruff)), *lent]
    search_path = f"{env / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    runner.variables |= {"VIRTUAL_ENV": str(env), "UV_PROJECT_ENVIRONMENT": str(env), "PATH": search_path}
    try:
        needs = _needs(runner)
    except tomllib.TOMLDecodeError as error:
        return Problem(f"pyproject.toml is not valid TOML: {error}")

    made = Stamp(runner.cache / "python.stamp", (python, lent, ruff))
    installed = Stamp(made.file, (python, lent, ruff, needs.wanted, needs.sources))
    if installed.holds():
        return None
    if not made.holds():  # from scratch, so that a requirement that was dropped is really gone
        made.file.unlink(missing_ok=True)
        shutil.rmtree(env, ignore_errors=True)
        env.mkdir(parents=True)
        options = ["--quiet", "--no-config", "--no-project", "--offline", "--python", str(python)]
        if not (finished := await runner.run([uv, "venv", *options, str(env)], writable=[env])).ok:
            raise Halt("checks", f"uv cannot make a Python environment: {excerpt(finished.output, 300)}")
        _furnish(env, lent, runner.root, uv=uv, ruff=ruff)
        made.set()
    if needs.wanted and (problem := await install(runner, brief_list(needs.wanted), _script(needs, uv, env), [env])):
        return problem
    installed.set()
    return None


def _script(needs: _Needs, uv: str, env: Path) -> str:
    """Locked versions first, which the install keeps where they fit. Only the install itself has to succeed."""
    common = ["--link-mode=copy", "--python", str(env / "bin/python")]
    pip = [uv, "pip", "install", "--no-config", *common]
    locked = [uv, "sync", "--quiet", "--frozen", "--inexact", "--no-default-groups", "--no-install-project", *common]
    steps = [
        f"{shlex.join(locked + needs.lock_options)} || true" if needs.lock_options is not None else "",
        shlex.join([*pip, *(word for path in needs.files for word in ("-r", path)), "--", *needs.declared]),
        f"{shlex.join([*pip, '--quiet', '--no-deps', '-e', '.'])} || true" if needs.is_package else "",
    ]
    return "\n".join(["set -e", *steps])


def _at(table: object, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _needs(runner: Runner) -> _Needs:
    pyproject = tomllib.loads(runner.text_of("pyproject.toml"))
    tables = {
        "--extra": _at(pyproject, "project", "optional-dependencies"),
        "--group": pyproject.get("dependency-groups"),
    }
    groups = [(option, name) for option in tables for name in _TEST_GROUPS if _at(tables[option], name)]
    groups = groups or [(option, "dev") for option in tables if _at(tables[option], "dev")]
    lists = [_at(pyproject, "project", "dependencies"), *(_at(tables[option], name) for option, name in groups)]
    items = [item for group in lists if isinstance(group, list) for item in group if isinstance(item, str)]
    declared = [item for item in items if not item.startswith(f"{_at(pyproject, 'project', 'name')}[")]

    files = [path for path in runner.files if _REQUIREMENT_FILES.fullmatch(path)]
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for path in files for line in runner.text_of(path).splitlines()]
    setup = runner.text_of("setup.py") + runner.text_of("setup.cfg")
    poetry = _at(pyproject, "tool", "poetry", "dependencies")
    # Only the project's own build knows these.
    built = poetry or "install_requires" in setup or "dependencies" in str(_at(pyproject, "project", "dynamic"))
    declared += ["."] if built else []
    included = [runner.text_of(line.split()[-1]) for line in lines if line.startswith(("-r", "-c"))]
    return _Needs(
        files=files,
        declared=declared,
        wanted=[line for line in (*lines, *declared) if line and not _is_lent(line)],
        lock_options=[word for group in groups for word in group] if "uv.lock" in runner.files else None,
        is_package="build-system" in pyproject or "setup.py" in runner.files,
        sources=[*included, runner.text_of("uv.lock"), setup, str(poetry)],
    )


def _is_lent(line: str) -> bool:
    try:
        wanted = Requirement(line)
    except InvalidRequirement:
        return False
    return wanted.name.lower() in ("pytest", "ruff") and metadata.version(wanted.name) in wanted.specifier


def _lent_packages() -> list[Path]:
    places = set()
    for name in _LENT:
        package = metadata.distribution(name)
        tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        places |= {Path(str(package.locate_file(top))) for top in tops}
    return sorted(places)


def _furnish(env: Path, lent: list[Path], root: Path, *, uv: str, ruff: str) -> None:
    """Lends our own pytest and ruff, so that nothing is downloaded. What the project installs comes first."""
    (env / "lent").mkdir()
    for package in lent:
        (env / "lent" / package.name).symlink_to(package)
    (site_packages,) = env.glob("lib/python*/site-packages")
    search_path = [str(place) for place in (env / "lent", root, root / "src")]
    (site_packages / "l2mac.pth").write_text(f"import sys; sys.path += {search_path!a}\n")
    scripts = {
        "ruff": f'exec {shlex.quote(ruff)} "$@"',
        "pytest": f'exec {shlex.quote(str(env / "bin/python"))} -P -m pytest "$@"',
        "pip": f'[ "$1" != install ] || {{ echo {_NO_PIP_INSTALL}; exit 1; }}\nexec {shlex.quote(uv)} pip "$@"',
    }
    for name, script in scripts.items():
        (env / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (env / "bin" / name).chmod(0o755)
