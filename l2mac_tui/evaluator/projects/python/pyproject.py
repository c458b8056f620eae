"""Reads pyproject.toml, and resolves its lists of dependencies."""

import posixpath
import tomllib
from collections.abc import Callable
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name

from l2mac_tui.evaluator.projects.manifests import items, string, strings, table
from l2mac_tui.evaluator.projects.python.pip_requirements import parse_requirement
from l2mac_tui.evaluator.tree import Tree

_GroupEntry = str | dict[str, str]


class BrokenManifest(Exception):
    pass


def load_manifest(text_of: Callable[[str], str], path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BrokenManifest(f"{path} is not valid TOML: {error}") from error


def pyproject_of(tree: Tree, folder: str) -> dict[str, Any]:
    """Return the folder's pyproject.toml, which counts as empty if it is broken."""
    try:
        return load_manifest(tree.text, posixpath.join(folder, "pyproject.toml"))
    except BrokenManifest:
        return {}


def project_name(pyproject: dict[str, Any]) -> str:
    name = string(pyproject, "project", "name") or string(pyproject, "tool", "poetry", "name")
    return canonicalize_name(name)


def dependency_group(pyproject: dict[str, Any], name: str) -> list[str]:
    """Return the requirements of a group in [dependency-groups], with those of the groups that it includes."""
    groups = _valid_groups(table(pyproject, "dependency-groups"))
    try:
        return list(resolve_dependency_groups(groups, name))
    except (ExceptionGroup, RecursionError):  # there is no such group, or its includes go round in a circle
        return []


def _valid_groups(groups: dict[str, Any]) -> dict[str, list[_GroupEntry]]:
    """Leave out the entries that are not valid. For one of them, packaging would refuse the whole group."""
    names = {canonicalize_name(name) for name in groups}
    valid: dict[str, list[_GroupEntry]] = {}
    for name in groups:
        entries = valid.setdefault(canonicalize_name(name), [])
        for entry in items(groups, name):
            included = string(entry, "include-group")
            if included and canonicalize_name(included) in names:
                entries.append({"include-group": included})
            elif isinstance(entry, str) and (requirement := parse_requirement(entry)):
                entries.append(str(requirement))
    return valid


def expand_own_extras(pyproject: dict[str, Any], lines: list[str], expanding: tuple[str, ...] = ()) -> list[str]:
    """Replace each requirement of the project itself, such as `app[test]`, with what those extras require."""
    own_name = project_name(pyproject)
    expanded = []
    for line in lines:
        if line in expanding:
            continue
        requirement = parse_requirement(line)
        if not requirement or canonicalize_name(requirement.name) != own_name:
            expanded.append(line)
            continue
        for extra in sorted(requirement.extras):
            required = strings(pyproject, "project", "optional-dependencies", extra)
            expanded += expand_own_extras(pyproject, required, (*expanding, line))
    return expanded
