"""Finds where a source file defines its names: with Python's own parser, or with ast-grep."""

import ast
import logging
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from l2mac_tui.python_source import parse_python
from l2mac_tui.store.reading import ast_grep

_LARGEST_PARSED_HERE = 60_000  # Python's parser holds up the event loop
_RULES = Path(__file__).with_name("outline_rules.yml")

log = logging.getLogger(__name__)


class Symbol(NamedTuple):
    row: int  # from 0
    name: str
    is_member: bool
    last_row: int = 0  # of a constant's value, where that is known


def symbols_in(texts: Mapping[str, str]) -> dict[str, list[Symbol]]:
    """Return the symbols of each file, by its path. A file that no parser can read is left out."""
    symbols = {}
    for_ast_grep = {}
    for path, text in texts.items():
        found = _parse_python(path, text)
        if found is None:
            for_ast_grep[path] = text
        else:
            symbols[path] = found
    if for_ast_grep:
        symbols |= _parse_with_ast_grep(for_ast_grep)
    return symbols


def _parse_python(path: str, text: str) -> list[Symbol] | None:
    """Parse a small Python file, which takes a fiftieth of the time that ast-grep takes to start."""
    if not path.endswith((".py", ".pyi")) or len(text) > _LARGEST_PARSED_HERE:
        return None
    try:
        module = parse_python(text)
        return list(_defined_in(module.body, is_member=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _defined_in(body: list[ast.stmt], *, is_member: bool) -> Iterator[Symbol]:
    for node in body:
        row = node.lineno - 1
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield Symbol(row, name, is_member)
            case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
                last_row = (node.end_lineno or 1) - 1
                yield Symbol(row, name, is_member, last_row)
        if isinstance(node, ast.ClassDef) and not is_member:
            yield from _defined_in(node.body, is_member=True)


def _parse_with_ast_grep(texts: Mapping[str, str]) -> dict[str, list[Symbol]]:
    command = ("outline", "--view=expanded", f"--outline-rules={_RULES}")
    try:
        files = ast_grep.run(command, {path: text.encode() for path, text in texts.items()})
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("no outlines: %s", error)
        return {}
    return {path: list(_symbols_from(file["items"])) for path, file in files}


def _symbols_from(items: list[dict[str, Any]]) -> Iterator[Symbol]:
    for item in items:
        yield Symbol(item["range"]["start"]["line"], item["name"], is_member=False)
        for member in item.get("members", ()):
            yield Symbol(member["range"]["start"]["line"], member["name"], is_member=True)
