"""Reads the settings at the start of a rule or a skill. They are meant as YAML, but often are not valid as such."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_KEY = re.compile(r"([A-Za-z][\w-]*)[ \t]*:(.*)")
_BLOCK_MARK = re.compile(r"[|>][+-]?\d?")
_COMMENT = re.compile(r"\s#.*")
# An item runs to the next quotation mark, or to a comma that is not between braces.
_ITEM = re.compile(r"""(?>(?:\{[^{}]*+\}|[^,"'])+)""")


@dataclass(frozen=True)
class Page:
    """A Markdown file, in two parts."""

    settings: dict[str, list[str]]  # the lines of each key's value
    body: str

    def text(self, key: str) -> str:
        lines = self.settings.get(key, [])
        if lines and _BLOCK_MARK.fullmatch(lines[0]):
            lines = lines[1:]
        return _unquoted(" ".join(lines))

    def word(self, key: str) -> str:
        return _unquoted(_COMMENT.sub("", " ".join(self.settings.get(key, [])))).lower()

    def items(self, key: str) -> list[str]:
        """Read a list, whether it is in brackets, has a line for each item, or only has commas."""
        lines = [_COMMENT.sub("", line).removeprefix("- ") for line in self.settings.get(key, [])]
        text = ",".join(line for line in lines if not line.startswith("#") and not _BLOCK_MARK.fullmatch(line))
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        items = [item.strip() for item in _ITEM.findall(text)]
        return [item for item in items if item and item != "null"]


@lru_cache(maxsize=512)  # the same files are read for every agent
def parse_page(text: str) -> Page:
    """YAML's own parser would refuse `globs: *.ts` and `description: Use when: …`, which the other tools accept."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return Page({}, text.strip())
    settings: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in (found[1] or "").splitlines():
        key = _KEY.fullmatch(line)
        value = line
        if key:
            lines = settings.setdefault(key[1], [])
            value = key[2]
        if value.strip():
            lines.append(value.strip())
    if found[1] and found[1].strip() and not settings:  # these were only two rules across the page
        return Page({}, text.strip())
    return Page(settings, text[found.end() :].strip())


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] != text[-1]:
        return text
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    if text[0] == '"':
        with suppress(ValueError):
            return str(json.loads(text))
        return text[1:-1]
    return text
