"""What a source file defines, with signatures and line numbers."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from l2mac_tui.store.reading.parsers import Symbol, symbols_in
from l2mac_tui.text import shorten

SOURCE_SUFFIXES = (
    ".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".go", ".rs", ".java", ".kt", ".cs",
    ".c", ".h", ".cc", ".cpp", ".hpp", ".rb", ".php", ".swift",
)  # fmt: skip
_OUTLINED_SUFFIXES = (*SOURCE_SUFFIXES, ".md")
_LARGEST_TEXT = 2_000_000
_LONGEST_LINE = 20_000  # ast-grep is quadratic in a minified line, whose outline would say nothing
_MOST_CACHED = 2000
_MOST_DECORATORS = 3
_MOST_SIGNATURE_LINES = 20
_LONGEST_SIGNATURE_LINE = 400
_LONGEST_SIGNATURE = 240
_LONGEST_SUMMARY = 120

_BARE_DECORATOR = re.compile(r"\s*+@\S*+\s*+$")
# An apostrophe that touches a word is no quote, and may be a lifetime in Rust.
_STRING = re.compile(r""" "(?>(?:[^"\\]|\\.)*)" | (?<![\w&<])'(?>(?:[^'\\]|\\.)*)'(?!\w) """, re.VERBOSE)
_COMMENT_START = re.compile(r"\s(?:#|//)\s")
_PADDING_IN_PARENTHESES = re.compile(r"(?<=\() |,? (?=\))")
_DOCSTRING_START = re.compile(r'\s*+"""([^"]+)')


class Definition(NamedTuple):
    line: int
    name: str
    signature: str
    is_member: bool
    summary: str  # the first line of a docstring


class Outlines:
    def __init__(self) -> None:
        self._cache: dict[tuple[str, Hashable], list[Definition]] = {}  # by path and version

    def of(self, texts: Mapping[str, str]) -> dict[str, list[Definition]]:
        """Return the definitions by path. A file in a language that is not known defines nothing."""
        versions = {path: hash(text) for path, text in texts.items()}
        return self.of_versions(versions, lambda path: texts[path])

    def of_versions(self, versions: Mapping[str, Hashable], read: Callable[[str], str]) -> dict[str, list[Definition]]:
        """Return the definitions by path. A file is read only if this version of it is not cached."""
        if len(self._cache) > _MOST_CACHED:
            self._cache.clear()
        texts = {}
        for path, version in versions.items():
            if (path, version) in self._cache or not path.endswith(_OUTLINED_SUFFIXES):
                continue
            text = read(path)
            if _is_worth_outlining(text):
                texts[path] = text
            else:
                self._cache[path, version] = []

        symbols = symbols_in(texts)
        for path, text in texts.items():
            self._cache[path, versions[path]] = _definitions(text, symbols.get(path, []))
        return {path: self._cache.get((path, version), []) for path, version in versions.items()}


def _is_worth_outlining(text: str) -> bool:
    if len(text) > _LARGEST_TEXT:
        return False
    return max(map(len, text.split("\n"))) <= _LONGEST_LINE


def _definitions(text: str, symbols: list[Symbol]) -> list[Definition]:
    lines = text.split("\n")
    first_on_row: dict[int, Symbol] = {}
    for symbol in symbols:
        first_on_row.setdefault(symbol.row, symbol)
    return [_definition(lines, symbol) for symbol in sorted(first_on_row.values())]


def _definition(lines: list[str], symbol: Symbol) -> Definition:
    first_row = _first_row_of_signature(lines, symbol)
    last_row = _last_row_of_signature(lines, symbol)
    signature = _on_one_line(lines[first_row : last_row + 1])
    summary = _docstring_summary(lines, last_row + 1)
    return Definition(symbol.row + 1, symbol.name, signature, symbol.is_member, summary)


def _first_row_of_signature(lines: list[str], symbol: Symbol) -> int:
    """Return the row where the decorators begin, or else the symbol's own."""
    earliest = max(symbol.row - _MOST_DECORATORS, 0)
    row = symbol.row
    while row > earliest and lines[row - 1].lstrip().startswith("@"):
        row -= 1
    return row


def _last_row_of_signature(lines: list[str], symbol: Symbol) -> int:
    """Return the row where the parameters end, or a constant's value."""
    open_parentheses = 0
    row = symbol.row
    for row in range(symbol.row, min(symbol.row + _MOST_SIGNATURE_LINES, len(lines))):
        line = lines[row]
        # Strings are sought only in the start of a line, since unclosed quotes make the search quadratic.
        code = _STRING.sub("", line[:_LONGEST_SIGNATURE_LINE]) + line[_LONGEST_SIGNATURE_LINE:]
        open_parentheses += code.count("(") - code.count(")")
        if row < symbol.last_row:
            continue
        if line.lstrip().startswith("#"):
            break
        if open_parentheses <= 0 and not _BARE_DECORATOR.match(line):
            break
    return row


def _on_one_line(lines: list[str]) -> str:
    *earlier_lines, last_line = [line[:_LONGEST_SIGNATURE_LINE] for line in lines]
    # On one line, a comment would swallow the parameters after it.
    without_comments = [_COMMENT_START.split(line)[0] for line in earlier_lines]
    words = " ".join([*without_comments, last_line]).split()
    signature = _PADDING_IN_PARENTHESES.sub("", " ".join(words))
    signature = signature.removesuffix(" {").removesuffix(":")
    return shorten(signature, _LONGEST_SIGNATURE)


def _docstring_summary(lines: list[str], row: int) -> str:
    if row >= len(lines):
        return ""
    docstring = _DOCSTRING_START.match(lines[row])
    if not docstring:
        return ""
    return shorten(docstring[1].strip(), _LONGEST_SUMMARY)
