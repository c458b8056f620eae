"""Copies of a run's work, in which it is scored.

Each is a repository of its own, with its own cache and home in the sandbox. Code that runs beside the hidden tests
can therefore leave nothing where a later agent would find it.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.config.recipe import RECIPE_FILE, parse_recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.errors import Refusal
from l2mac_tui.evaluator.projects.installs import halt_if_refused
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.session import inspection
from l2mac_tui.session.environment_commands import recipe_on_disk
from l2mac_tui.store import opening
from l2mac_tui.store.checkouts import checkout
from l2mac_tui.store.worktree import disk


def new_repository(folder: Path) -> None:
    """Make an empty repository, in place of whatever is there. Its cache stays, to spare an install."""
    checkout.clear(folder)
    with closing(opening.ensure_repository(folder, own=True)):
        pass


def copy_commit(store: Path, commit: str, folder: Path, is_wanted: Callable[[str], bool] = lambda _: True) -> None:
    """Fill a new repository with a commit's files."""
    new_repository(folder)
    with opening.open_read_only(store) as source:
        for path, entry in source.objects.files(commit).items():
            if is_wanted(path):
                disk.put(folder, path, entry.mode, source.objects.read(entry.blob))
    set_broken_recipe_aside(folder)


def set_broken_recipe_aside(folder: Path) -> None:
    """An agent may have left a recipe that cannot be read, and no run or check would start with that."""
    try:
        parse_recipe(recipe_on_disk(folder))
    except Refusal:
        (folder / RECIPE_FILE).replace(folder / f"{RECIPE_FILE}.broken")


def discard(folder: Path) -> None:
    """Remove a folder, and the environments that were made for it."""
    discard_cache(folder)
    _remove(folder)


def discard_cache(folder: Path) -> None:
    _remove(cache_of(folder))


def _remove(folder: Path) -> None:
    checkout.clear(folder)
    disk.remove_tree_of_folders(folder)


@dataclass(frozen=True)
class Installed:
    """A folder whose dependencies have been installed, as far as they could be."""

    runner: Runner
    resources: Resources
    complaints: str

    async def shell(self, command: str, seconds: float, more: Resources = NO_RESOURCES) -> Finished:
        self.runner.settings = self.runner.settings.model_copy(update={"command_timeout": seconds})
        return await self.runner.shell(command, self.resources.over(more))


async def installed(folder: Path, settings: Settings) -> Installed:
    inspected = await inspection.inspect(folder, settings)
    prepared = await prepare(inspected.runner, inspected.plan.projects)
    for problem in prepared.problems.values():
        halt_if_refused(problem)
    return Installed(inspected.runner, prepared.resources, prepared.complaints)
