"""Which interpreter a Python project gets, and whether an environment of the user's serves."""

import os
import posixpath
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from l2mac_tui.evaluator.projects.python import interpreters
from l2mac_tui.evaluator.projects.python.interpreters import Interpreter, UsersEnvironment
from l2mac_tui.evaluator.projects.python.needs import Needs, parsed
from l2mac_tui.evaluator.tree import Tree, upward


class NoInterpreter(Exception):
    pass


def unmet(lines: Iterable[str], environment: UsersEnvironment, *, any_version: bool = False) -> list[str]:
    """The requirements that the environment does not meet. One that has no name is met only for `any_version`."""
    installed = environment.installed()
    version = environment.interpreter.version
    missing = []
    python = {"python_version": f"{version.major}.{version.minor}", "python_full_version": str(version)}
    for line in lines:
        if (wanted := parsed(line)) is None:
            is_met = any_version
        else:
            have = installed.get(canonicalize_name(wanted.name))
            try:
                applies = not wanted.marker or wanted.marker.evaluate(python)
                fits = have is not None and (
                    any_version or (not wanted.extras and wanted.specifier.contains(have, True))
                )
            except (InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
                applies = True
                fits = any_version
            is_met = fits or not applies
        if not is_met:
            missing.append(line)
    return missing


def _pinned(tree: Tree, folder: str) -> tuple[str, str]:
    """What the nearest .python-version says, and its path."""
    for above in upward(folder):
        path = posixpath.join(above, ".python-version")
        if words := [line.split()[0] for line in tree.text(path).splitlines() if line.strip() and line[0] != "#"]:
            return words[0], path
    return "", ""


def _candidates(tree: Tree, folder: str, before: Needs) -> Iterator[Path]:
    for above in tree.places_above(folder):
        yield from (above / name for name in (".venv", "venv", "env"))
    if (pinned := _pinned(tree, folder)[0]) and "/" not in pinned:
        yield interpreters.pyenv_root() / "versions" / pinned
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if active := os.environ.get(name):
            # l2mac-tui's own, or conda's base, may be active by chance. It counts only by having what is asked for.
            is_general = Path(active) == Path(sys.prefix) or (Path(active) / "condabin").exists()
            if before.main or not is_general:
                yield Path(active)


def choose(
    tree: Tree, folder: str, needs: Needs, before: Needs, asked: str | None
) -> tuple[Interpreter, UsersEnvironment | None]:
    """`before` is what the project needed when the run began, and `asked` the setting."""
    version = interpreters.exactly(asked) if asked else None
    if asked and version is None:
        return _named(tree, asked)
    allowed = version or interpreters.at_least(needs.python)
    for place in _candidates(tree, folder, before):
        environment = interpreters.environment_at(place)
        if (
            environment
            and environment.interpreter.meets(allowed)
            and not unmet(before.main, environment, any_version=True)
        ):
            return environment.interpreter, environment
    pinned, file = _pinned(tree, folder)
    wishes: list[SpecifierSet] = [allowed]
    wanted, source = (asked, "--python") if asked else (needs.python, "The project")
    if not asked and (exact := interpreters.exactly(pinned)):
        series = interpreters.exactly(".".join(pinned.split(".")[:2])) or exact  # another patch release will do
        wishes = [exact, series]
        wanted = pinned
        source = file
    for wish in wishes:
        if found := interpreters.find(wish, tree.top):
            return found, None
    raise NoInterpreter(
        f"{source} asks for Python {wanted}, which is not installed. Install it (as with `uv python install`), "
        "or name another with --python"
    )


def _named(tree: Tree, asked: str) -> tuple[Interpreter, UsersEnvironment | None]:
    """An interpreter or an environment, by its path."""
    path = tree.root / Path(asked).expanduser()
    if environment := interpreters.environment_at(path if path.is_dir() else path.parent.parent):
        return environment.interpreter, environment
    if not path.resolve().is_relative_to(tree.root) and (interpreter := interpreters.at_path(path)):
        return interpreter, None
    raise NoInterpreter(f"--python {asked} is neither a version such as 3.12 nor a Python or an environment")
