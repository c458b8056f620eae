"""A Node project's packages: the user's node_modules, unchanged, for as long as that has what is needed."""

import asyncio
import os
import posixpath
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from l2mac_tui.environment.bubblewrap import MODULES_SCRATCH
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.manifests import table
from l2mac_tui.evaluator.projects.node.managers import Manager
from l2mac_tui.evaluator.projects.project import Installation, Problem, cache_folder
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.worktree import disk

Packages = dict[str, dict[str, Any]]  # each member's package.json, by folder
NEEDED = ("dependencies", "devDependencies")
_ALSO_DECIDING = ("optionalDependencies", "peerDependencies", "overrides", "resolutions", "pnpm", "packageManager")
_OUR_MARK = ".l2mac-install"
_MANAGERS_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_OFFLINE = {
    "COREPACK_ENABLE_NETWORK": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
    "pnpm_config_verify_deps_before_run": "false",
    "YARN_ENABLE_TELEMETRY": "0",
}


def _statement(packages: Packages) -> list[object]:
    stated = (
        (folder, key, package.get(key)) for folder, package in packages.items() for key in (*NEEDED, *_ALSO_DECIDING)
    )
    return [entry for entry in stated if entry[2]]


def _is_real_folder(place: Path) -> bool:
    """A link would be followed from outside the sandbox, and an agent can make one."""
    return place.is_dir() and place.resolve() == place


def _is_ours(modules: Path) -> bool:
    """Whether we made it, and nobody has installed in it since."""
    records = (modules / name for name in (_OUR_MARK, *_MANAGERS_RECORDS))
    latest = max(filter(Path.exists, records), key=lambda record: record.stat().st_mtime_ns, default=None)
    return latest == modules / _OUR_MARK


class NodeInstallation(Installation):
    probe = "node --version"

    def __init__(self, tree: Tree, folder: str, manager: Manager, packages: Packages, before: Packages) -> None:
        self._folder = folder
        self._manager = manager
        self._root = tree.real_root
        self._statement = _statement(packages)
        self._changed = self._statement != _statement(before)
        self._is_new = not tree.existed(posixpath.join(folder, "package.json"))
        self._tools = cache_folder(tree, "tools", manager.package)
        modules = {member: tree.root / member / "node_modules" for member in packages}
        needed = [
            (member, name) for member, package in packages.items() for key in NEEDED for name in table(package, key)
        ]
        is_ours = _is_ours(modules[folder])
        is_plug_and_play = (tree.root / folder / ".pnp.cjs").exists()
        has_all = (is_plug_and_play and bool(shutil.which(manager.name))) or all(
            _is_installed(tree, member, name) for member, name in needed
        )
        self.downloads = bool(needed) and (is_ours or self._changed or not has_all)
        self._modules = self._own_modules = tree.real_root / folder / "node_modules"
        mounts: list[Mount] = []
        # The user's pnpm would refuse a node_modules that is linked to our store of packages.
        stays_apart = _is_real_folder(modules[folder]) or (manager.name == "pnpm" and not modules[folder].is_symlink())
        self._is_in_lane = tree.real_root != tree.root
        if self.downloads and (self._is_in_lane or (not is_ours and stays_apart)):
            # The sandbox shows ours in the place of theirs.
            own = {member: cache_folder(tree, "node", member) for member in packages}
            mounts = [Mount(modules[m], own[m], writable=True) for m in packages if not modules[m].is_symlink()]
            self._own_modules = own[folder]
        elif not self.downloads:
            for place in filter(_is_real_folder, modules.values()):
                mounts += [
                    Mount(place, place),
                    *(Mount(place / name) for name in MODULES_SCRATCH if not (place / name).is_symlink()),
                ]
        self.is_in_store = self.downloads and not mounts
        corepack = Path(os.environ.get("COREPACK_HOME") or Path.home() / ".cache/node/corepack")
        self.resources = Resources(
            path=(self._tools / "node_modules/.bin",),
            variables={**_OFFLINE, "COREPACK_HOME": str(corepack)},
            readable=(self._tools, corepack, Path.home() / ".yarn/berry/cache"),
            mounts=tuple(mounts),
        )
        source = f"{manager.name} installs its packages" if self.downloads else "with your node_modules"
        self.description = f"Node.js, {source}" if needed else "Node.js, with no packages"

    async def prepare_probe(self, runner: Runner) -> None:
        for mount in self.resources.mounts if runner.sandboxed else ():
            (mount.source or mount.target).mkdir(parents=True, exist_ok=True)

    def _stamp(self, runner: Runner) -> Stamp:
        place = self._own_modules if runner.sandboxed else self._modules
        return Stamp(
            place / _OUR_MARK, (self._statement, disk.bytes_at(self._root, self._manager.lock), runner.sandboxed)
        )

    async def prepare(self, runner: Runner) -> Problem | None:
        if not shutil.which("node"):
            return Problem("node is not on PATH", of_machine=True)
        await self.prepare_probe(runner)
        manager = self._manager
        has_manager = manager.is_at_hand or (self._tools / "node_modules/.bin" / manager.name).exists()
        if not self.downloads or (self._stamp(runner).holds() and has_manager):
            return None
        if manager.lock and not self._changed:
            script = f"{manager.frozen} || {manager.lockless}"  # it may be out of date
        else:
            script = manager.updating if manager.lock or self._is_new else manager.lockless
        if self._is_in_lane and (mark := self._stamp(runner).file).exists():
            # It may be another instruction's, or have a version that a conflict has taken out of the manifest.
            await asyncio.to_thread(shutil.rmtree, mark.parent, ignore_errors=True)
            await self.prepare_probe(runner)
        self._tools.mkdir(parents=True, exist_ok=True)
        if not has_manager:
            fetch = shlex.join(["npm", "install", "--no-audit", "--no-fund", "--prefix", str(self._tools)])
            # Not every release of Yarn is published there.
            same_minor = re.sub(r"(@\d+\.\d+)\..*", r"\1", manager.package)
            script = f"{{ {fetch} {manager.package} || {fetch} {same_minor}; }} && {{ {script}; }}"
        variables = {}
        if manager.name == "pnpm" and runner.sandboxed:
            # It would make its store in the project, the only mount that it shares.
            variables = dict.fromkeys(
                ("npm_config_store_dir", "pnpm_config_store_dir"), str(runner.home / ".pnpm-store")
            )
        resources = replace(self.resources, writable=(self._tools,)).over(Resources(variables=variables))
        problem = await installs.install(runner, f"the {manager.name} packages", script, self._folder, resources)
        stamp = self._stamp(runner)
        if not stamp.file.parent.is_symlink() and not (problem and problem.refused):
            # After a failure too, so that what is half there is not taken for the user's.
            (replace(stamp, inputs=None) if problem else stamp).set()
        return problem


def _is_installed(tree: Tree, member: str, name: str) -> bool:
    return any((above / "node_modules" / name).exists() for above in tree.places_above(member))
