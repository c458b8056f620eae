"""npm, pnpm, Yarn and Bun: which one a project uses, and how it installs."""

import posixpath
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l2mac_tui.evaluator.projects.manifests import string
from l2mac_tui.evaluator.tree import Tree

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_PNPM_OF_LOCK = {"5": "7", "6": "8"}


@dataclass(frozen=True)
class Manager:
    name: str
    package: str  # where to get it, if the user's will not do
    lock: str  # its path in the store, or "" for none
    frozen: str  # installs the lock file as it stands
    updating: str  # also brings the lock file up to date
    lockless: str  # writes no lock file

    @property
    def is_at_hand(self) -> bool:
        """Corepack's stand-ins download the real program into a home folder, which the sandbox does not have."""
        found = shutil.which(self.name)
        if self.name == "npm":
            return True
        return bool(found) and "corepack" not in Path(found or "").resolve().parts and "cli-dist" not in self.package


def manager_of(tree: Tree, folder: str, package: dict[str, Any]) -> Manager:
    pinned = re.match(r"(npm|pnpm|yarn|bun)@(\d+\.\d+\.\d+[\w.-]*)", string(package, "packageManager"))
    locked = [name for name, locks in _LOCKS.items() if tree.has(folder, *locks)]
    if pinned:
        name, version = pinned.groups()
    else:
        name = next(iter(locked), "pnpm" if tree.has(folder, "pnpm-workspace.yaml") else "npm")
        version = ""
    lock = next((posixpath.join(folder, lock) for lock in _LOCKS[name] if tree.has(folder, lock)), "")
    if name == "npm":
        install = "npm install --no-audit --no-fund"
        return Manager(name, "npm", lock, "npm ci --no-audit --no-fund", install, f"{install} --no-save")
    if name == "pnpm":
        stated = re.match(r"lockfileVersion: \W?(\d)", tree.text(lock))
        version = version or _PNPM_OF_LOCK.get(stated[1] if stated else "", "10")
        installs = ("--frozen-lockfile", "--no-frozen-lockfile", "--no-lockfile")
        return Manager(name, f"pnpm@{version}", lock, *(f"pnpm install {option}" for option in installs))
    if name == "bun":
        return Manager(
            name, f"bun@{version or 1}", lock, "bun install --frozen-lockfile", "bun install", "bun install --no-save"
        )
    if "__metadata:" in tree.text(lock)[:500] or (version and not version.startswith("1.")):
        updating = "yarn install --no-immutable"
        return Manager(name, f"@yarnpkg/cli-dist@{version or 4}", lock, "yarn install --immutable", updating, updating)
    return Manager(
        name, "yarn@1", lock, "yarn install --frozen-lockfile", "yarn install", "yarn install --pure-lockfile"
    )
