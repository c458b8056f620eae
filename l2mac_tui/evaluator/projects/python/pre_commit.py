"""How a project's pre-commit hooks run its type checker and its linters: which version, and with which options."""

import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from packaging.version import Version

from l2mac_tui.evaluator.projects.manifests import items, string, strings
from l2mac_tui.evaluator.projects.python.needs import parsed
from l2mac_tui.evaluator.tree import Tree, upward, within

_FILE = ".pre-commit-config.yaml"
_VERSION = re.compile(r"v?(\d+\.\d+(?:\.\d+)?)")
_OLDEST_RUFF = Version("0.1")  # earlier ones lack options that the check uses
_HOOK_IDS = {"mypy": ("mypy",), "flake8": ("flake8",), "ruff": ("ruff", "ruff-check")}
# The hook that pre-commit publishes for mypy has these, unless the project gives its own.
_MYPY_DEFAULTS = ["--ignore-missing-imports", "--scripts-are-modules"]
# A check must not change or install anything, and its output must keep its form. The settings file is found already.
_LEFT_OUT = re.compile(
    r"--(fix|unsafe-fixes|show-fixes|exit-|diff|add-noqa|install-types|non-interactive|pretty|(output-)?format|config)"
)


class _Hook(NamedTuple):
    folder: str  # of the file that has it
    repository: dict[str, Any]
    settings: dict[str, Any]


def hook_arguments(tree: Tree, folder: str, tool: str) -> list[str]:
    """Return the hook's options for the tool. Words that name what to check are left out."""
    hook = _nearest_hook(tree, folder, tool)
    if not hook:
        return []
    words = [str(word) for word in items(hook.settings, "args") if isinstance(word, str | int | float)]
    if "args" not in hook.settings and "mirrors-mypy" in string(hook.repository, "repo"):
        words = _MYPY_DEFAULTS
    options = _options_among(words, tree, hook.folder)
    if tool == "mypy" and hook.folder == folder and (excluded := string(hook.settings, "exclude")):
        options.append(f"--exclude={excluded}")
    return options


def hook_packages(tree: Tree, folder: str, tool: str) -> list[str]:
    """Return the tool in the hook's version, with its plugins. A later version would complain of other things."""
    hook = _nearest_hook(tree, folder, tool)
    version = _VERSION.fullmatch(string(hook.repository, "rev")) if hook else None
    if not (hook and version):
        return []
    plugins = [line for line in strings(hook.settings, "additional_dependencies") if parsed(line)]
    if tool not in posixpath.basename(string(hook.repository, "repo").rstrip("/")).lower():
        return [tool, *plugins]  # a collection of hooks has version numbers of its own
    if tool == "ruff" and Version(version[1]) < _OLDEST_RUFF:
        return []
    return [f"{tool}=={version[1]}", *plugins]


def _nearest_hook(tree: Tree, folder: str, tool: str) -> _Hook | None:
    for above in upward(folder):
        for repository in _repositories_in(tree.text(posixpath.join(above, _FILE))):
            for settings in items(repository, "hooks"):
                if string(settings, "id") in _HOOK_IDS.get(tool, ()):
                    return _Hook(above, repository, settings)
    return None


@lru_cache(maxsize=8)  # projects are found again for every round of checks
def _repositories_in(text: str) -> list[Any]:
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        return items(yaml.safe_load(text), "repos")
    return []


def _options_among(words: list[str], tree: Tree, folder: str) -> list[str]:
    """A word that follows an option is its value, unless it is something to check."""
    options: list[str] = []
    may_take_value = False
    for word in words:
        if word.startswith("-"):
            is_kept = word.startswith("--") and word != "--" and not _LEFT_OUT.match(word)
            may_take_value = is_kept and "=" not in word
        else:
            place = posixpath.normpath(posixpath.join(folder, word))
            is_path = place == "." or any(within(path, place) for path in tree.files)
            is_kept = may_take_value and (not is_path or "exclude" in options[-1])
            may_take_value = False
        if is_kept:
            options.append(word)
    return options
