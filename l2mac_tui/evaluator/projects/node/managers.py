"""npm, pnpm, Yarn and Bun: which one a project uses, and how it installs."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from l2mac_tui.environment.programs import Programs
from l2mac_tui.evaluator.projects.manifests import string
from l2mac_tui.evaluator.tree import Tree

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_PNPM_VERSION_FOR_LOCK_FORMAT = {"5": "7", "6": "8"}
_DEFAULT_PNPM_VERSION = "10"
_YARN_LOCK_HEADER_LENGTH = 500
_PINNED_MANAGER = re.compile(r"(npm|pnpm|yarn|bun)@(\d+\.\d+\.\d+[\w.-]*)")


@dataclass(frozen=True)
class Manager:
    name: str
    package: str  # the npm package that has it, in case the user's own copy cannot be used
    lock: str  # the lock file's path in the store, or "" if there is none
    frozen_install: str  # installs exactly what the lock file says
    updating_install: str  # also brings the lock file up to date
    lockless_install: str  # writes no lock file

    def is_among(self, programs: Programs) -> bool:
        """Tell whether the user's own copy, or the recipe's, can be used."""
        if self.name == "npm":
            return True
        program = programs.which(self.name)
        if not program or "cli-dist" in self.package:
            return False
        # Corepack's shims download the real program into a home folder, which the sandbox does not have.
        return "corepack" not in program.resolve().parts


def manager_of(tree: Tree, folder: str, package: dict[str, Any]) -> Manager:
    pinned = _PINNED_MANAGER.match(string(package, "packageManager"))
    if pinned:
        name, version = pinned.groups()
    else:
        name = _name_from_files(tree, folder)
        version = ""
    lock = _lock_file(tree, folder, name)
    if name == "npm":
        return _npm(lock)
    if name == "pnpm":
        return _pnpm(lock, version or _pnpm_version_for(tree.text(lock)))
    if name == "bun":
        return _bun(lock, version or "1")
    has_modern_lock = "__metadata:" in tree.text(lock)[:_YARN_LOCK_HEADER_LENGTH]
    if has_modern_lock or (version and not version.startswith("1.")):
        return _modern_yarn(lock, version or "4")
    return _classic_yarn(lock)


def _name_from_files(tree: Tree, folder: str) -> str:
    for name, locks in _LOCKS.items():
        if tree.has(folder, *locks):
            return name
    if tree.has(folder, "pnpm-workspace.yaml"):
        return "pnpm"
    return "npm"


def _lock_file(tree: Tree, folder: str, manager: str) -> str:
    for name in _LOCKS[manager]:
        if tree.has(folder, name):
            return posixpath.join(folder, name)
    return ""


def _pnpm_version_for(lock_text: str) -> str:
    lock_format = re.match(r"lockfileVersion: \W?(\d)", lock_text)
    if not lock_format:
        return _DEFAULT_PNPM_VERSION
    return _PNPM_VERSION_FOR_LOCK_FORMAT.get(lock_format[1], _DEFAULT_PNPM_VERSION)


def _npm(lock: str) -> Manager:
    return Manager(
        name="npm",
        package="npm",
        lock=lock,
        frozen_install="npm ci --no-audit --no-fund",
        updating_install="npm install --no-audit --no-fund",
        lockless_install="npm install --no-audit --no-fund --no-save",
    )


def _pnpm(lock: str, version: str) -> Manager:
    return Manager(
        name="pnpm",
        package=f"pnpm@{version}",
        lock=lock,
        frozen_install="pnpm install --frozen-lockfile",
        updating_install="pnpm install --no-frozen-lockfile",
        lockless_install="pnpm install --no-lockfile",
    )


def _bun(lock: str, version: str) -> Manager:
    return Manager(
        name="bun",
        package=f"bun@{version}",
        lock=lock,
        frozen_install="bun install --frozen-lockfile",
        updating_install="bun install",
        lockless_install="bun install --no-save",
    )


def _modern_yarn(lock: str, version: str) -> Manager:
    return Manager(
        name="yarn",
        package=f"@yarnpkg/cli-dist@{version}",
        lock=lock,
        frozen_install="yarn install --immutable",
        updating_install="yarn install --no-immutable",
        lockless_install="yarn install --no-immutable",
    )


def _classic_yarn(lock: str) -> Manager:
    return Manager(
        name="yarn",
        package="yarn@1",
        lock=lock,
        frozen_install="yarn install --frozen-lockfile",
        updating_install="yarn install",
        lockless_install="yarn install --pure-lockfile",
    )
