"""A project is a folder of the store with a toolchain."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.tree import Tree

# The files in such a folder are there to be read or tested with, and are not the repository's own work.
_SAMPLE_FOLDERS = {
    "example", "examples", "samples", "fixtures", "__fixtures__", "testdata", "test-data", "templates", "vendor",
    "third_party", "third-party", "node_modules", "doc", "docs", "e2e",
}  # fmt: skip
TEST_FOLDERS = {"test", "tests", "__tests__"}
RECIPE = "recipe"  # the toolchain of the project that stands for a recipe
ANY_LANGUAGE = ("make", RECIPE)  # the toolchains whose commands may run any test or code under their folder
_HASH_LENGTH = 12


def is_sample(folder: str) -> bool:
    """Tell whether the folder holds samples, fixtures, templates or other people's code."""
    return any(name in _SAMPLE_FOLDERS or name.startswith((".", "{{")) for name in folder.split("/"))


def is_sample_or_tests(folder: str) -> bool:
    """Tell whether a manifest here belongs to a sample, or to the tests of the project around it."""
    return is_sample(folder) or not TEST_FOLDERS.isdisjoint(folder.split("/"))


def own_folders(tree: Tree, *manifests: str) -> list[str]:
    """Return the folders that have one of the manifests, and are the repository's own work."""
    return [folder for folder in tree.folders_with(*manifests) if not is_sample_or_tests(folder)]


def cache_folder(tree: Tree, toolchain: str, folder: str) -> Path:
    if not folder:
        return tree.cache / toolchain
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()
    return tree.cache / f"{toolchain}-{digest[:_HASH_LENGTH]}"


@dataclass(frozen=True)
class Problem:
    """Why a project's environment is not ready. The agent cannot fix it if either flag is set."""

    detail: str
    refused: bool = False  # the user did not allow the install
    of_machine: bool = False  # the machine lacks the toolchain


class Installed(NamedTuple):
    """These are the libraries that a project names, as they are installed now."""

    versions: dict[str, str]  # by name
    source: str  # the path at which the file tools read their source


class Installation:
    """Where a project's dependencies come from. The members of a workspace share one."""

    description = ""  # for people to read
    probe = "true"  # a command that shows whether the toolchain starts
    resources: Resources = NO_RESOURCES
    problem: Problem | None = None  # one that is known before anything runs
    downloads = False  # whether it has anything to install
    is_in_store = False  # whether it installs among the user's files, and not into the cache folder

    def library_folders(self, home: Path) -> list[Path]:
        """Return the folders that hold its libraries' source. `home` is what HOME is to its processes."""
        return []

    def installed(self, home: Path) -> Installed:
        return Installed({}, "")

    @property
    def left_out(self) -> str:
        """Return why an optional install has failed, if one has. The checks can start without it."""
        return ""

    def resources_for_installing(self, runner: Runner) -> Resources:
        """Return the resources of a process that may add to this installation."""
        return self.resources

    async def prepare(self, runner: Runner) -> Problem | None:
        """Bring the installation up to date. This costs nothing while its inputs are unchanged."""
        return self.problem

    async def prepare_probe(self, runner: Runner) -> None:
        """Prepare only as much as `probe` needs, with no download."""


class BrokenInstallation(Installation):
    """Takes the place of an installation that cannot even be planned."""

    def __init__(self, description: str, problem: Problem) -> None:
        self.description = description
        self.problem = problem


@dataclass(frozen=True)
class Project:
    folder: str
    toolchain: str
    installation: Installation
    checks: list[Check]
    name: str = ""  # by which other projects may depend on it
    unreachable_tests: list[str] = field(default_factory=list)  # files that none of its checks would run


def detected_installations(projects: Iterable[Project]) -> set[Installation]:
    """Return the projects' installations, without a recipe's own, which may do anything."""
    return {project.installation for project in projects if project.toolchain != RECIPE}
