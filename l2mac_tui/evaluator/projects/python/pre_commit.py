"""The options that a project's pre-commit hooks give to its type checker and its linters."""

import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from l2mac_tui.evaluator.projects.manifests import items, string
from l2mac_tui.evaluator.tree import Tree, upward, within

_FILE = ".pre-commit-config.yaml"
_HOOK_IDS = {"mypy": ("mypy",), "flake8": ("flake8",), "ruff": ("ruff", "ruff-check")}
# The hook that pre-commit publishes for mypy has these, unless the project gives its own.
_MYPY_DEFAULTS = ["--ignore-missing-imports", "--scripts-are-modules"]
# A check must not change or install anything, and its output must keep its form. The settings file is found already.
_LEFT_OUT = re.compile(
    r"--(fix|unsafe-fixes|show-fixes|exit-|diff|add-noqa|install-types|non-interactive|pretty|(output-)?format|config)"
)


def hook_arguments(tree: Tree, folder: str, tool: str) -> list[str]:
    """Return the options of the nearest hook for the tool. Words that name what to check are left out."""
    for above in upward(folder):
        for repository, hook in _hooks_in(tree.text(posixpath.join(above, _FILE))):
            if string(hook, "id") not in _HOOK_IDS[tool]:
                continue
            words = [str(word) for word in items(hook, "args") if isinstance(word, str | int | float)]
            if "args" not in hook and "mirrors-mypy" in repository:
                words = _MYPY_DEFAULTS
            options = _options_among(words, tree, above)
            if tool == "mypy" and above == folder and (excluded := string(hook, "exclude")):
                options.append(f"--exclude={excluded}")
            return options
    return []


@lru_cache(maxsize=8)  # projects are found again for every round of checks
def _hooks_in(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Return each hook with the address of its repository."""
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        repositories = items(yaml.safe_load(text), "repos")
        return [(string(each, "repo"), hook) for each in repositories for hook in items(each, "hooks")]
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
