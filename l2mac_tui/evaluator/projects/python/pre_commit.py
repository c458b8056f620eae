"""Reads how a project's pre-commit hooks run its type checker, linters and formatters: in which version, and how."""

import posixpath
import re
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from packaging.version import Version

from l2mac_tui.evaluator.projects.manifests import items, string, strings, table
from l2mac_tui.evaluator.projects.python.pip_requirements import parse_requirement
from l2mac_tui.evaluator.tree import Tree, upward

_CONFIG_FILE = ".pre-commit-config.yaml"
_VERSION = re.compile(r"v?(\d+\.\d+(?:\.\d+)?)")
_OLDEST_RUFF = Version("0.1")  # earlier ones lack options that the check uses
_OTHER_HOOK_IDS = {"ruff": "ruff-check", "black": "black-jupyter"}
# The hook that pre-commit publishes for mypy has these, unless the project gives its own.
_MYPY_DEFAULTS = ["--ignore-missing-imports", "--scripts-are-modules"]
# A check must not change or install anything, and its output must keep its form. The settings file is found already.
_UNWANTED_OPTION = re.compile(
    r"--(fix|unsafe-fixes|show-fixes|exit-|diff|add-noqa|install-types|non-interactive|pretty|(output-)?format|config)"
)


class _Hook(NamedTuple):
    folder: str  # of the configuration file that has the hook
    repository: dict[str, Any]
    settings: dict[str, Any]
    config: dict[str, Any]  # the whole file


class HookCommand(NamedTuple):
    folder: str  # in which it runs
    words: list[str]  # its arguments
    only: list[str]  # a file must match each of these regular expressions
    never: list[str]  # and none of these


def hook_arguments(tree: Tree, folder: str, tool: str) -> list[str]:
    """Return the hook's options for the tool. Words that name what to check are left out."""
    hook = _nearest_hook(tree, folder, tool)
    if not hook:
        return []
    words = _words_of(hook)
    if "args" not in hook.settings and "mirrors-mypy" in string(hook.repository, "repo"):
        words = _MYPY_DEFAULTS
    options = _options_among(words, tree, hook.folder)
    excluded = string(hook.settings, "exclude")
    if excluded and tool == "mypy" and hook.folder == folder:
        options.append(f"--exclude={excluded}")
    return options


def hook_command(tree: Tree, folder: str, tool: str) -> HookCommand | None:
    hook = _nearest_hook(tree, folder, tool)
    if not hook:
        return None
    only = [string(part, "files") for part in (hook.config, hook.settings) if string(part, "files")]
    never = [string(part, "exclude") for part in (hook.config, hook.settings) if string(part, "exclude")]
    return HookCommand(hook.folder, _words_of(hook), only, never)


def _words_of(hook: _Hook) -> list[str]:
    return [str(word) for word in items(hook.settings, "args") if isinstance(word, str | int | float)]


def hook_packages(tree: Tree, folder: str, tool: str) -> list[str]:
    """Return the tool in the hook's version, with its plugins. A later version would complain of other things."""
    hook = _nearest_hook(tree, folder, tool)
    if not hook:
        return []
    revision = _VERSION.fullmatch(string(hook.repository, "rev"))
    if not revision:
        return []
    version = revision[1]
    plugins = [line for line in strings(hook.settings, "additional_dependencies") if parse_requirement(line)]
    repository_name = posixpath.basename(string(hook.repository, "repo").rstrip("/"))
    if tool not in repository_name.lower():
        return [tool, *plugins]  # a collection of hooks has version numbers of its own
    if tool == "ruff" and Version(version) < _OLDEST_RUFF:
        return []
    return [f"{tool}=={version}", *plugins]


def _nearest_hook(tree: Tree, folder: str, tool: str) -> _Hook | None:
    hook_ids = (tool, _OTHER_HOOK_IDS.get(tool))
    for above in upward(folder):
        config = _config_in(tree.text(posixpath.join(above, _CONFIG_FILE)))
        for repository in items(config, "repos"):
            for settings in items(repository, "hooks"):
                if string(settings, "id") in hook_ids:
                    return _Hook(above, repository, settings, config)
    return None


@lru_cache(maxsize=8)  # projects are found again for every round of checks
def _config_in(text: str) -> dict[str, Any]:
    try:
        return table(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}


def _options_among(words: list[str], tree: Tree, folder: str) -> list[str]:
    """Return the long options that a check may use. A word after one is its value, unless it is a path to check."""
    options: list[str] = []
    may_be_value = False
    for word in words:
        if word.startswith("-"):
            is_kept = word.startswith("--") and word != "--" and not _UNWANTED_OPTION.match(word)
            if is_kept:
                options.append(word)
            may_be_value = is_kept and "=" not in word
        elif may_be_value:
            if "exclude" in options[-1] or not _is_path(word, tree, folder):
                options.append(word)
            may_be_value = False
    return options


def _is_path(word: str, tree: Tree, folder: str) -> bool:
    path = posixpath.normpath(posixpath.join(folder, word))
    return path == "." or tree.has_file_or_folder(path)
