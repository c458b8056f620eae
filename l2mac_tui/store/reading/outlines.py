"""What a source file defines, with signatures and line numbers."""

import ast
import json
import logging
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.text import shorten

SOURCE_SUFFIXES = (
    ".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".go", ".rs", ".java", ".kt", ".cs",
    ".c", ".h", ".cc", ".cpp", ".hpp", ".rb", ".php", ".swift",
)  # fmt: skip
_OUTLINED = (*SOURCE_SUFFIXES, ".md")
_LARGEST_TEXT = 2_000_000
_LONGEST_LINE = 20_000  # ast-grep is quadratic in a minified line, whose outline would say nothing
_LARGEST_PARSED_HERE = 60_000  # Python's parser holds up the event loop
_SIGNATURE_LINES = 20
_REMEMBERED = 2000
_SECONDS = 20
_SOURCE_NAME = "<outline>"
_RULES = Path(__file__).with_name("outline_rules.yml")

log = logging.getLogger(__name__)
warnings.filterwarnings("ignore", module=_SOURCE_NAME)  # a project's syntax warnings must not reach the terminal


class Definition(NamedTuple):
    line: int
    name: str
    signature: str
    is_member: bool
    summary: str  # the first line of a docstring


class _Place(NamedTuple):
    row: int  # from 0
    name: str
    is_member: bool
    last_row: int = 0  # of a constant's value, where that is known


class Outlines:
    def __init__(self) -> None:
        self._known: dict[tuple[str, Hashable], list[Definition]] = {}

    def of(self, texts: Mapping[str, str]) -> dict[str, list[Definition]]:
        """By path. A file in a language that is not known defines nothing."""
        return self.of_versions({path: hash(text) for path, text in texts.items()}, texts.__getitem__)

    def of_versions(self, versions: Mapping[str, Hashable], read: Callable[[str], str]) -> dict[str, list[Definition]]:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        keys = {path: (path, version) for path, version in versions.items()}
        unknown = [path for path, key in keys.items() if key not in self._known and path.endswith(_OUTLINED)]
        new = {path: text for path in unknown if _is_worth_outlining(text := read(path))}
        places = {path: found for path, text in new.items() if (found := _in_python(path, text)) is not None}
        places |= _by_ast_grep({path: text for path, text in new.items() if path not in places})
        self._known.update({keys[path]: [] for path in unknown if path not in new})
        for path, text in new.items():
            lines = text.split("\n")
            first_on_line = {place.row: place for place in reversed(places.get(path, []))}
            self._known[keys[path]] = [_definition(lines, place) for place in sorted(first_on_line.values())]
        return {path: self._known.get(key, []) for path, key in keys.items()}


def _is_worth_outlining(text: str) -> bool:
    return len(text) <= _LARGEST_TEXT and max(map(len, text.split("\n"))) <= _LONGEST_LINE


def _in_python(path: str, text: str) -> list[_Place] | None:
    """A small file is parsed in a fiftieth of the time that ast-grep takes to start."""
    if not path.endswith((".py", ".pyi")) or len(text) > _LARGEST_PARSED_HERE:
        return None
    try:
        return list(_defined_in(ast.parse(text, _SOURCE_NAME).body, is_member=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _defined_in(body: list[ast.stmt], *, is_member: bool) -> Iterator[_Place]:
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield _Place(node.lineno - 1, name, is_member)
            case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield _Place(node.lineno - 1, name, is_member, (node.end_lineno or 1) - 1)
        if isinstance(node, ast.ClassDef) and not is_member:
            yield from _defined_in(node.body, is_member=True)


@cache
def _program() -> str:
    return next((str(file.locate()) for file in metadata.files("ast-grep-cli") or () if file.name == "ast-grep"), "")


def _by_ast_grep(texts: Mapping[str, str]) -> dict[str, list[_Place]]:
    """It sees copies in a folder of ours, since a project's sgconfig.yml can name native code to load."""
    if not texts:
        return {}
    paths = {f"{number}{Path(path).suffix}": path for number, path in enumerate(texts)}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "sgconfig.yml").write_text("ruleDirs: []\n")
            for name, path in paths.items():
                Path(scratch, name).write_text(texts[path], encoding="utf-8")
            command = (_program(), "outline", "--json=stream", "--view=expanded", f"--outline-rules={_RULES}", *paths)
            output = subprocess.run(
                command,
                cwd=scratch,
                env={},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
                check=True,
            ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("no outlines: %s", error)
        return {}
    return {
        paths[os.path.normpath(file["path"])]: [
            _Place(each["range"]["start"]["line"], each["name"], each is not item)
            for item in file["items"]
            for each in (item, *item.get("members", ()))
        ]
        for file in map(json.loads, output.splitlines())
    }


def _definition(lines: list[str], place: _Place) -> Definition:
    """The signature runs from any decorators to the end of the parameters."""
    first = place.row
    last = place.row
    while first > max(place.row - 3, 0) and lines[first - 1].lstrip().startswith("@"):
        first -= 1
    unclosed = 0
    for last in range(place.row, min(place.row + _SIGNATURE_LINES, len(lines))):
        unclosed += lines[last].count("(") - lines[last].count(")")
        if last < place.last_row:
            continue
        if lines[last].lstrip().startswith("#") or (unclosed <= 0 and not re.match(r"\s*+@\S*+\s*+$", lines[last])):
            break
    own = [line[:400] for line in lines[first : last + 1]]
    # On one line, a comment would swallow the parameters after it.
    joined = " ".join(" ".join([*(re.split(r"\s(?:#|//)\s", line)[0] for line in own[:-1]), own[-1]]).split())
    signature = re.sub(r"(?<=\() |,? (?=\))", "", joined).removesuffix(" {").removesuffix(":")
    docstring = re.match(r'\s*+"""([^"]+)', lines[last + 1]) if last + 1 < len(lines) else None
    summary = shorten(docstring[1].strip(), 120) if docstring else ""
    return Definition(place.row + 1, place.name, shorten(signature, 240), place.is_member, summary)
