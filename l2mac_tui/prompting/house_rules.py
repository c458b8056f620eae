"""The rules that a repository has for agents, in AGENTS.md and CLAUDE.md files."""

import os
import re
from collections.abc import Iterable

from l2mac_tui.prompting.pages import fitted
from l2mac_tui.prompting.signatures import text_of
from l2mac_tui.store.file_store import FileStore

RULE_FILES = ("AGENTS.md", "CLAUDE.md")
_INCLUDE = re.compile(r"^@(\./)?AGENTS\.md[ \t]*$", re.MULTILINE)


def house_rules(store: FileStore, folders: Iterable[str], limit: int) -> dict[str, str]:
    """Return the rules in these folders by path, in about `limit` bytes in all."""
    # Each text is given once, since CLAUDE.md is often a link to AGENTS.md, or includes it.
    path_by_text: dict[str, str] = {}
    for folder in folders:
        for name in RULE_FILES:
            path = os.path.normpath(f"{folder}/{name}")
            text = _rules_in(store, path)
            if text:
                path_by_text.setdefault(text, path)
    return {path: fitted(text, limit // len(path_by_text), path) for text, path in path_by_text.items()}


def _rules_in(store: FileStore, path: str) -> str:
    is_above_store = path.startswith("../") and (store.root / path).is_file()
    if path not in store.files and not is_above_store:
        return ""
    return _INCLUDE.sub("", text_of(store, path)).strip()


def store_and_above(store: FileStore) -> list[str]:
    """Return the folders from the repository's top down to the store."""
    depth = store.repository.prefix.count("/")
    above = ["/".join([".."] * levels) for levels in range(depth, 0, -1)]
    return [*above, "."]
