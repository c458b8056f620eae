"""Tells which of a store's projects a change can have affected, so that the checks of the others need not run again."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.tree import Tree, folder_of, name_of, nearest, within
from l2mac_tui.store.worktree.disk import LINK


def fingerprints(tree: Tree, projects: list[Project]) -> dict[str, str]:
    """Return, for each project's folder, a hash of every file that can affect its checks. In doubt, a file counts.

    If no subfolder has checks there is nothing to tell apart, and the result is empty.
    """
    if not any(project.folder and project.checks for project in projects):
        return {}
    names = _names_by_folder(projects)
    hashes, with_links = _hash_files(tree, names.keys())

    uses: dict[str, set[str]] = {"": set()}
    for folder in names:
        if not folder or folder in with_links:
            uses[folder] = set(names)
        else:
            uses[folder] = _used_folders(tree, folder, projects, names)

    result = {}
    for folder in names:
        used = _reachable(folder, uses)
        # A folder above may hold settings and files that the projects under it share.
        relevant = [above for above in hashes if any(within(other, above) for other in used)]
        result[folder] = "".join(hashes[other] for other in sorted(relevant))
    return result


def _names_by_folder(projects: list[Project]) -> dict[str, set[str]]:
    """Return the names by which other code may refer to each project's folder."""
    names: dict[str, set[str]] = defaultdict(set)
    for project in projects:
        names[project.folder] |= {project.name, name_of(project.folder)} - {""}
    return names


def _hash_files(tree: Tree, folders: Collection[str]) -> tuple[dict[str, str], set[str]]:
    """Return a hash of the files that each of the folders owns, and the folders that own a link."""

    @cache
    def owner_of(folder: str) -> str:
        return nearest(folder, folders) or ""

    hashes = {folder: hashlib.sha256() for folder in (*folders, "")}
    with_links = set()
    for path, entry in sorted(tree.files.items()):
        owner = owner_of(folder_of(path))
        hashes[owner].update(ascii((path, entry)).encode())
        if entry.mode == LINK:
            with_links.add(owner)
    return {folder: hashes[folder].hexdigest() for folder in hashes}, with_links


def _used_folders(tree: Tree, folder: str, projects: list[Project], names: dict[str, set[str]]) -> set[str]:
    """Return the folders of the projects that the code in this folder may use directly."""
    other_names: set[str] = set()
    for other in names:
        if other != folder:
            other_names |= names[other]
    mentioned = tree.words_in(folder, other_names)
    # In Python and on the JVM, what is imported need not be named like its folder or its package.
    toolchains = {project.toolchain for project in projects if project.folder == folder} - {"node"}

    used = {other for other in names if within(other, folder)}
    for project in projects:
        if project.folder and (project.toolchain in toolchains or names[project.folder] & mentioned):
            used.add(project.folder)
    return used


def _reachable(start: str, uses: dict[str, set[str]]) -> set[str]:
    reached = {start}
    waiting = [start]
    while waiting:
        new = uses[waiting.pop()] - reached
        reached |= new
        waiting += new
    return reached
