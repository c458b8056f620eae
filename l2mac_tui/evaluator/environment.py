"""A project's dependencies: a Python environment outside the work tree, and the installs of other languages."""

import hashlib
import json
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
from l2mac_tui.evaluator.results import excerpt
from l2mac_tui.evaluator.runner import Runner
from l2mac_tui.store import disk
from l2mac_tui.text import some

_LENT = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
_REQUIREMENT_FILES = re.compile(r"((dev|tests?)[-_])?requirements([-_](dev|tests?))?\.txt")
_TEST_GROUPS = ("test", "tests", "testing", "dev")


@dataclass(frozen=True)
class Problem:
    detail: str
    refused: bool = False  # the user's doing, so not the agent's to mend


def text_of(runner: Runner, path: str) -> str:
    """Empty for a link: this runs outside the sandbox, and must not follow one out of the store."""
    found = disk.load(runner.root, path) if path in runner.files else None
    return found[1].decode(json.detect_encoding(found[1]), "replace") if found and found[0] != disk.LINK else ""


def package_json(runner: Runner) -> dict[str, dict[str, str]]:
    """Raises ValueError if it is broken."""
    package = json.loads(text_of(runner, "package.json") or "{}")
    return (
        {key: value for key, value in package.items() if isinstance(value, dict)} if isinstance(package, dict) else {}
    )


async def prepare(runner: Runner) -> Problem | None:
    """Brings the dependencies up to date, and puts the Python environment first on the runner's PATH."""
    try:
        is_python = any(
            p.endswith(".py") or p == "pyproject.toml" or _REQUIREMENT_FILES.fullmatch(p) for p in runner.files
        )
        return (await _prepare_python(runner) if is_python else None) or await _prepare_others(runner)
    except tomllib.TOMLDecodeError as error:
        return Problem(f"pyproject.toml is not valid TOML: {error}")
    except json.JSONDecodeError as error:
        return Problem(f"package.json is not valid JSON: {error}")
    except OSError as error:
        raise Halt("checks", f"Cannot prepare the project's environment: {error}. Mend that, then resume.") from error


def _stamp(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()


def _is_current(stamp_file: Path, stamp: str) -> bool:
    return stamp_file.exists() and stamp_file.read_text() == stamp


async def _install(runner: Runner, what: str, argv: list[str], writable: list[Path]) -> Problem | None:
    if not runner.settings.allow_network and not await runner.consent.given("install", what):
        return Problem(f"Installing {what} needs the network, which is not allowed.", refused=True)
    finished = await runner.run(argv, network=True, writable=writable)
    return (
        None if finished.ok else Problem(f"Installing {what} failed ({finished.ending}):\n{excerpt(finished.output)}")
    )


async def _prepare_python(runner: Runner) -> Problem | None:
    env, uv, ruff = runner.cache / "python", find_uv_bin(), find_ruff_bin()
    python = os.path.realpath(sys.executable)
    lent = _lent_packages()
    runner.readable += [
        env,
        Path(sys.base_prefix),
        Path(python).parent.parent,
        Path(sys.prefix),
        Path(uv),
        Path(ruff),
        *lent,
    ]
    runner.variables |= {
        "VIRTUAL_ENV": str(env),
        "PATH": f"{env / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
    }

    files = [path for path in runner.files if _REQUIREMENT_FILES.fullmatch(path)]
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for path in files for line in text_of(runner, path).splitlines()]
    declared = _declared(tomllib.loads(text_of(runner, "pyproject.toml")))
    wanted = [line for line in (*lines, *declared) if line and not _is_lent(line)]
    included = [text_of(runner, line.split()[-1]) for line in lines if line.startswith(("-r", "-c"))]
    made, installed = _stamp(python, lent, ruff), _stamp(python, lent, ruff, wanted, included)
    stamp_file = runner.cache / "python.stamp"
    if _is_current(stamp_file, installed):
        return None
    if not _is_current(stamp_file, made):  # from scratch, so that a requirement that was dropped is really gone
        stamp_file.unlink(missing_ok=True)
        shutil.rmtree(env, ignore_errors=True)
        env.mkdir(parents=True)
        options = ["--quiet", "--no-config", "--no-project", "--offline", "--python", python]
        if not (finished := await runner.run([uv, "venv", *options, str(env)], writable=[env])).ok:
            raise Halt("checks", f"uv cannot make a Python environment: {excerpt(finished.output, 300)}")
        _lend(env, lent, ruff, runner.root)
        stamp_file.write_text(made)
    if wanted:
        sources = [*(word for path in files for word in ("-r", path)), "--", *declared]
        argv = [uv, "pip", "install", "--no-config", "--link-mode=copy", "--python", str(env), *sources]
        if problem := await _install(runner, some(wanted), argv, [env]):
            return problem
    stamp_file.write_text(installed)
    return None


def _declared(pyproject: dict[str, object]) -> list[str]:
    def at(table: object, key: str) -> object:
        return table.get(key) if isinstance(table, dict) else None

    project = pyproject.get("project")
    tables = (at(project, "optional-dependencies"), pyproject.get("dependency-groups"))
    groups = [at(project, "dependencies"), *(at(table, name) for table in tables for name in _TEST_GROUPS)]
    items = [item for group in groups if isinstance(group, list) for item in group if isinstance(item, str)]
    return [item for item in items if not item.startswith(f"{at(project, 'name')}[")]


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


def _lend(env: Path, packages: list[Path], ruff: str, root: Path) -> None:
    """Our own pytest and ruff, so that nothing is downloaded. What the project installs comes first."""
    (env / "lent").mkdir()
    for package in packages:
        (env / "lent" / package.name).symlink_to(package)
    (site_packages,) = env.glob("lib/python*/site-packages")
    search_path = (env / "lent", root, root / "src")
    (site_packages / "l2mac.pth").write_text(f"import sys; sys.path += {list(map(str, search_path))!a}\n")
    (env / "bin/ruff").symlink_to(ruff)
    (env / "bin/pytest").write_text(f'#!/bin/sh\nexec {shlex.quote(str(env / "bin/python"))} -P -m pytest "$@"\n')
    (env / "bin/pytest").chmod(0o755)


async def _prepare_others(runner: Runner) -> Problem | None:
    package = package_json(runner)
    modules = {**package.get("dependencies", {}), **package.get("devDependencies", {})}
    crates, go_modules = text_of(runner, "Cargo.toml"), text_of(runner, "go.mod")
    installs = (
        (modules, ["npm", "install", "--no-audit", "--no-fund"], runner.root / "node_modules"),
        (crates if re.search(r"dependencies[^\n]*\]\s*\w", crates) else "", ["cargo", "fetch"], runner.home),
        (go_modules if "require" in go_modules else "", ["go", "mod", "download"], runner.home),
    )
    for needs, argv, result in installs:
        stamp_file, stamp = runner.cache / f"{argv[0]}.stamp", _stamp(needs)
        if not needs or not shutil.which(argv[0]) or (result.exists() and _is_current(stamp_file, stamp)):
            continue
        # The user's own node_modules is taken as it is, until the dependencies change.
        users_own = argv[0] == "npm" and result.exists() and not stamp_file.exists()
        if not users_own and (problem := await _install(runner, f"the project's {argv[0]} packages", argv, [])):
            return problem
        runner.cache.mkdir(parents=True, exist_ok=True)
        stamp_file.write_text(stamp)
    return None
