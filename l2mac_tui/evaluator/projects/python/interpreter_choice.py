"""Chooses a Python project's interpreter, and an environment of the user's if one can be used."""

import os
import posixpath
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from l2mac_tui.evaluator.projects.python import interpreters
from l2mac_tui.evaluator.projects.python.interpreters import Interpreter, UsersEnvironment
from l2mac_tui.evaluator.projects.python.needs import Needs
from l2mac_tui.evaluator.projects.python.pip_requirements import parse_requirement
from l2mac_tui.evaluator.tree import Tree, upward


class NoInterpreter(Exception):
    pass


def unmet(lines: Iterable[str], environment: UsersEnvironment, *, any_version: bool = False) -> list[str]:
    """Return the requirements that the environment does not meet.

    A line that cannot be judged, such as one with no name, counts as met only with `any_version`.
    """
    installed = environment.installed()
    python = environment.interpreter.version
    return [line for line in lines if not _is_met(line, installed, python, any_version=any_version)]


def _is_met(line: str, installed: dict[str, str], python: Version, *, any_version: bool) -> bool:
    requirement = parse_requirement(line)
    if requirement is None:
        return any_version
    markers = {"python_version": f"{python.major}.{python.minor}", "python_full_version": str(python)}
    version = installed.get(canonicalize_name(requirement.name))
    try:
        if requirement.marker and not requirement.marker.evaluate(markers):
            return True
        if version is None:
            return False
        if any_version:
            return True
        return not requirement.extras and requirement.specifier.contains(version, prereleases=True)
    except (InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
        return any_version


def choose(
    tree: Tree, folder: str, needs: Needs, before: Needs, asked: str | None
) -> tuple[Interpreter, UsersEnvironment | None]:
    """Return the project's interpreter, and the user's environment if one can be used. Raise NoInterpreter.

    `before` is what the project needed when the run began, and `asked` is the --python setting.
    """
    if asked:
        allowed = interpreters.exactly(asked)
        if allowed is None:
            return _choose_by_path(tree, asked)
    else:
        allowed = interpreters.at_least(needs.python)

    for path in _possible_environments(tree, folder, before):
        environment = interpreters.environment_at(path)
        if not environment or not environment.interpreter.meets(allowed):
            continue
        if not unmet(before.main, environment, any_version=True):
            return environment.interpreter, environment

    if asked:
        return _first_installed(tree, [allowed], "--python", asked), None
    pinned, pin_file = _pinned_version(tree, folder)
    exact = interpreters.exactly(pinned)
    if not exact:
        return _first_installed(tree, [allowed], "The project", needs.python), None
    minor_version = ".".join(pinned.split(".")[:2])
    any_patch_release = interpreters.exactly(minor_version) or exact
    return _first_installed(tree, [exact, any_patch_release], pin_file, pinned), None


def _first_installed(tree: Tree, preferences: list[SpecifierSet], asker: str, wanted: str) -> Interpreter:
    """Return an interpreter for the first preference that has one. `asker` and `wanted` are for the error."""
    from_recipe = interpreters.among(tree.recipe.programs)
    if from_recipe and any(from_recipe.meets(versions) for versions in preferences):
        return from_recipe
    for versions in preferences:
        interpreter = interpreters.find(versions, tree.top)
        if interpreter:
            return interpreter
    raise NoInterpreter(
        f"{asker} asks for Python {wanted}, which is not installed. Install it (as with `uv python install`), "
        "list it under `packages` in l2mac.toml, or name another with --python"
    )


def _pinned_version(tree: Tree, folder: str) -> tuple[str, str]:
    """Return what the nearest .python-version says, and its path."""
    for above in upward(folder):
        path = posixpath.join(above, ".python-version")
        for line in tree.text(path).splitlines():
            if line.strip() and not line.startswith("#"):
                return line.split()[0], path
    return "", ""


def _possible_environments(tree: Tree, folder: str, before: Needs) -> Iterator[Path]:
    for above in tree.disk_folders_upward(folder):
        for name in (".venv", "venv", "env"):
            yield above / name
    pinned, _ = _pinned_version(tree, folder)
    if pinned and "/" not in pinned:
        yield interpreters.pyenv_root() / "versions" / pinned
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if not os.environ.get(variable):
            continue
        active = Path(os.environ[variable])
        # l2mac-tui's own environment, or conda's base, may be active by chance.
        # It counts only if the project has dependencies, which it then must have.
        is_general = active == Path(sys.prefix) or (active / "condabin").exists()
        if before.main or not is_general:
            yield active


def _choose_by_path(tree: Tree, asked: str) -> tuple[Interpreter, UsersEnvironment | None]:
    """Return the interpreter or the environment whose path the user has given."""
    path = tree.root / Path(asked).expanduser()
    folder = path if path.is_dir() else path.parent.parent
    environment = interpreters.environment_at(folder)
    if environment:
        return environment.interpreter, environment
    if not path.resolve().is_relative_to(tree.root):  # a program in the store must not run outside the sandbox
        interpreter = interpreters.at_path(path)
        if interpreter:
            return interpreter, None
    raise NoInterpreter(f"--python {asked} is neither a version such as 3.12 nor a Python or an environment")
