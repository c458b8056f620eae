"""Installs a Node project's packages. The user's node_modules is used, unchanged, while it has what is needed."""

import asyncio
import json
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from l2mac_tui.environment.bubblewrap import MODULES_SCRATCH
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.manifests import table
from l2mac_tui.evaluator.projects.node.managers import Manager
from l2mac_tui.evaluator.projects.project import Installation, Installed, Problem, cache_folder
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.worktree import disk

Packages = dict[str, dict[str, Any]]  # each member's package.json, by folder
_DEPENDENCY_KEYS = ("dependencies", "devDependencies")
_KEYS_THAT_DECIDE_AN_INSTALL = (
    *_DEPENDENCY_KEYS,
    "optionalDependencies",
    "peerDependencies",
    "overrides",
    "resolutions",
    "pnpm",
    "packageManager",
)
# We and the package managers each leave one of these files in node_modules after an install.
_OUR_STAMP = ".l2mac-install"
_MANAGERS_STAMPS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_OFFLINE = {
    "CHECKPOINT_DISABLE": "1",  # or Prisma reports each use, and its host would be named as one that is needed
    "COREPACK_ENABLE_NETWORK": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
    "pnpm_config_verify_deps_before_run": "false",
    "YARN_ENABLE_TELEMETRY": "0",
}


def dependencies_of(package: dict[str, Any]) -> list[str]:
    """Return the names of the packages that a package.json needs, to run or for development."""
    names: list[str] = []
    for key in _DEPENDENCY_KEYS:
        names += table(package, key)
    return names


class NodeInstallation(Installation):
    probe = "node --version"

    def __init__(self, tree: Tree, folder: str, manager: Manager, packages: Packages, before: Packages) -> None:
        """`before` has the packages as they were when the run began."""
        self._folder = folder
        self._manager = manager
        self._root = tree.root_on_disk
        self._inputs = _install_inputs(packages)
        self._has_changed = self._inputs != _install_inputs(before)
        self._is_new = not tree.existed(posixpath.join(folder, "package.json"))
        self._is_in_lane = tree.root_on_disk != tree.root
        self._tools = cache_folder(tree, "tools", manager.package)
        self._modules = tree.root_on_disk / folder / "node_modules"
        self._sandbox_modules = self._modules  # what the sandbox shows at that path

        users_modules = _users_modules(tree, folder)
        self._users_modules = users_modules
        made_by_us = is_ours(users_modules)
        self._dependencies = list(dict.fromkeys(chain.from_iterable(map(dependencies_of, packages.values()))))
        has_dependencies = bool(self._dependencies)
        self.downloads = has_dependencies and (
            made_by_us or self._has_changed or not self._user_has_all(tree, packages)
        )

        mounts = []
        if not self.downloads:
            mounts = _read_only_mounts(tree, packages)
        elif self._is_in_lane or (not made_by_us and self._must_leave_alone(users_modules)):
            mounts = _cache_mounts(tree, packages)
            self._sandbox_modules = cache_folder(tree, "node", folder)
        self.is_in_store = self.downloads and not mounts
        self.resources = self._resources_with(mounts)

        if not has_dependencies:
            self.description = "Node.js, with no packages"
        elif self.downloads:
            self.description = f"Node.js, {manager.name} installs its packages"
        else:
            self.description = "Node.js, with your node_modules"

    def library_folders(self, home: Path) -> list[Path]:
        return [mount.source for mount in self.resources.mounts if mount.source]

    def installed(self, home: Path) -> Installed:
        versions = {}
        for name in self._dependencies:
            for modules in dict.fromkeys((self._sandbox_modules, self._modules, self._users_modules)):
                version = _version_in(modules, name)
                if version:
                    versions[name] = version
                    break
        return Installed(versions, posixpath.join(self._folder, "node_modules"))

    def _user_has_all(self, tree: Tree, packages: Packages) -> bool:
        is_plug_and_play = (tree.root / self._folder / ".pnp.cjs").exists()
        if is_plug_and_play and shutil.which(self._manager.name):
            return True
        for member, package in packages.items():
            if not all(_is_installed(tree, member, name) for name in dependencies_of(package)):
                return False
        return True

    def _must_leave_alone(self, users_modules: Path) -> bool:
        if _is_real_folder(users_modules):
            return True
        # The user's pnpm would refuse a node_modules that is linked to our store of packages.
        return self._manager.name == "pnpm" and not users_modules.is_symlink()

    def _resources_with(self, mounts: list[Mount]) -> Resources:
        corepack = Path(os.environ.get("COREPACK_HOME") or Path.home() / ".cache/node/corepack")
        return Resources(
            path=(self._tools / "node_modules/.bin",),
            variables={**_OFFLINE, "COREPACK_HOME": str(corepack)},
            readable=(self._tools, corepack, Path.home() / ".yarn/berry/cache"),
            mounts=tuple(mounts),
        )

    async def prepare_probe(self, runner: Runner) -> None:
        if runner.sandboxed:
            for mount in self.resources.mounts:
                folder = mount.source or mount.target
                folder.mkdir(parents=True, exist_ok=True)

    async def prepare(self, runner: Runner) -> Problem | None:
        if not runner.recipe.programs.which("node"):
            return Problem("node is not on PATH", of_machine=True)
        await self.prepare_probe(runner)
        if not self.downloads:
            return None
        manager = self._manager
        has_manager = (
            manager.is_among(runner.recipe.programs) or (self._tools / "node_modules/.bin" / manager.name).exists()
        )
        stamp = self._stamp(runner)
        if stamp.is_current() and has_manager:
            return None

        if self._is_in_lane and stamp.file.exists():
            # This install may be another instruction's, or have a version that a conflict took out of the manifest.
            await asyncio.to_thread(shutil.rmtree, stamp.file.parent, ignore_errors=True)
            await self.prepare_probe(runner)
        self._tools.mkdir(parents=True, exist_ok=True)
        script = self._install_script()
        if not has_manager:
            script = f"{{ {self._fetch_manager_script()}; }} && {{ {script}; }}"
        what = f"the {manager.name} packages"
        problem = await installs.install(runner, what, script, self._folder, self.resources_for_installing(runner))
        self._save_stamp(runner, problem)
        return problem

    def _install_script(self) -> str:
        manager = self._manager
        if manager.lock and not self._has_changed:
            return f"{manager.frozen_install} || {manager.lockless_install}"  # the lock file may be out of date
        if manager.lock or self._is_new:
            return manager.updating_install
        return manager.lockless_install

    def _fetch_manager_script(self) -> str:
        fetch = shlex.join(["npm", "install", "--no-audit", "--no-fund", "--prefix", str(self._tools)])
        # Not every release of Yarn is published on npm.
        same_minor_version = re.sub(r"(@\d+\.\d+)\..*", r"\1", self._manager.package)
        return f"{fetch} {self._manager.package} || {fetch} {same_minor_version}"

    def resources_for_installing(self, runner: Runner) -> Resources:
        variables = {}
        if self._manager.name == "pnpm" and runner.sandboxed:
            # pnpm would make its store in the project, which is the only folder on the same mount.
            store = str(runner.home / ".pnpm-store")
            variables = {"npm_config_store_dir": store, "pnpm_config_store_dir": store}
        return replace(self.resources, writable=(self._tools,)).over(Resources(variables=variables))

    def _stamp(self, runner: Runner) -> Stamp:
        modules = self._sandbox_modules if runner.sandboxed else self._modules
        lock = disk.bytes_at(self._root, self._manager.lock)
        return Stamp(modules / _OUR_STAMP, (self._inputs, lock, runner.sandboxed))

    def _save_stamp(self, runner: Runner, problem: Problem | None) -> None:
        stamp = self._stamp(runner)  # the install may have changed the lock file
        if stamp.file.parent.is_symlink() or (problem and problem.refused):
            return
        if problem:
            # Save a stamp that is never current, so that a half-finished install is not taken for the user's.
            stamp = replace(stamp, inputs=None)
        stamp.save()


def _install_inputs(packages: Packages) -> list[object]:
    """Return the parts of the manifests that decide what is installed."""
    inputs: list[object] = []
    for folder, package in packages.items():
        inputs += [(folder, key, package[key]) for key in _KEYS_THAT_DECIDE_AN_INSTALL if package.get(key)]
    return inputs


def _users_modules(tree: Tree, member: str) -> Path:
    return tree.root / member / "node_modules"


def _is_real_folder(path: Path) -> bool:
    """Tell whether it is a folder with no link on the way. An agent can make a link, which a mount would follow."""
    return path.is_dir() and path.resolve() == path


def is_ours(modules: Path) -> bool:
    """Tell whether we made this node_modules, and nobody has installed in it since."""
    stamps = [modules / name for name in (_OUR_STAMP, *_MANAGERS_STAMPS)]
    existing = [stamp for stamp in stamps if stamp.exists()]
    latest = max(existing, key=lambda stamp: stamp.stat().st_mtime_ns, default=None)
    return latest == modules / _OUR_STAMP


def _version_in(modules: Path, name: str) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        folder = (modules / name).resolve()
        if folder.is_relative_to(modules):  # a link may lead to anything
            return str(json.loads(disk.bytes_at(folder, "package.json"))["version"])
    return ""


def _is_installed(tree: Tree, member: str, name: str) -> bool:
    return any((above / "node_modules" / name).exists() for above in tree.disk_folders_upward(member))


def _read_only_mounts(tree: Tree, members: Iterable[str]) -> list[Mount]:
    """Return mounts that show the user's node_modules read-only, with scratch folders for the tools' caches."""
    mounts = []
    for member in members:
        modules = _users_modules(tree, member)
        if _is_real_folder(modules):
            mounts.append(Mount(modules, modules))
            mounts += [Mount(modules / name) for name in MODULES_SCRATCH if not (modules / name).is_symlink()]
    return mounts


def _cache_mounts(tree: Tree, members: Iterable[str]) -> list[Mount]:
    """Return mounts that show our own node_modules, from the cache folder, in place of the user's."""
    mounts = []
    for member in members:
        modules = _users_modules(tree, member)
        if not modules.is_symlink():
            mounts.append(Mount(modules, cache_folder(tree, "node", member), writable=True))
    return mounts
