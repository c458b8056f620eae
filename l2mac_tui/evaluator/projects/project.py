"""A project: a folder of the store with a toolchain."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.tree import Tree

# What stands in such a folder is there to be read or tested with, and is not the repository's own work.
_SAMPLES = {
    "example", "examples", "samples", "fixtures", "__fixtures__", "testdata", "test-data", "templates", "vendor",
    "third_party", "third-party", "node_modules", "doc", "docs", "e2e",
}  # fmt: skip
TEST_FOLDERS = {"test", "tests", "__tests__"}


def is_sample(folder: str) -> bool:
    return any(name in _SAMPLES or name.startswith((".", "{{")) for name in folder.split("/"))


def is_aside(folder: str) -> bool:
    """Whether a manifest here belongs to a sample, or to the tests of the project around it."""
    return is_sample(folder) or not TEST_FOLDERS.isdisjoint(folder.split("/"))


def own_folders(tree: Tree, *manifests: str) -> list[str]:
    return [folder for folder in tree.folders_with(*manifests) if not is_aside(folder)]


def cache_folder(tree: Tree, toolchain: str, folder: str) -> Path:
    suffix = f"-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}" if folder else ""
    return tree.cache / f"{toolchain}{suffix}"


@dataclass(frozen=True)
class Problem:
    """Why a project's environment is not ready."""

    detail: str
    refused: bool = False  # the user's doing, so not the agent's to mend
    of_machine: bool = False  # nor is a missing toolchain


class Installation:
    """Where a project's dependencies come from. The members of a workspace share one."""

    description = ""  # for people
    probe = "true"  # a command that shows the toolchain to start
    resources: Resources = NO_RESOURCES
    problem: Problem | None = None  # one that is known before anything runs
    downloads = False  # whether it has anything to install
    is_in_store = False  # whether that goes among the user's files, and not into the cache folder

    @property
    def left_out(self) -> str:
        """Why an install that the checks can start without has failed, if one has."""
        return ""

    async def prepare(self, runner: Runner) -> Problem | None:
        """Brings it up to date. That costs nothing while its inputs are unchanged."""
        return self.problem

    async def prepare_probe(self, runner: Runner) -> None:
        """As much as `probe` needs, with no download."""


@dataclass(frozen=True)
class Project:
    folder: str
    toolchain: str
    installation: Installation
    checks: list[Check]
    name: str = ""  # by which others may depend on it
    unreachable_tests: list[str] = field(default_factory=list)  # files that none of its checks would run
