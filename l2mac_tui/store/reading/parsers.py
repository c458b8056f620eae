"""Finds where a source file defines its names: with Python's own parser, or with ast-grep."""

import ast
import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from l2mac_tui.python_source import parse_python

_LARGEST_PARSED_HERE = 60_000  # Python's parser holds up the event loop
_AST_GREP_SECONDS = 20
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
    paths_by_copy = {f"{number}{Path(path).suffix}": path for number, path in enumerate(texts)}
    try:
        output = _run_ast_grep({name: texts[path] for name, path in paths_by_copy.items()})
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("no outlines: %s", error)
        return {}
    symbols = {}
    for line in output.splitlines():
        file = json.loads(line)
        path = paths_by_copy[os.path.normpath(file["path"])]
        symbols[path] = list(_symbols_from(file["items"]))
    return symbols


def _run_ast_grep(texts_by_name: Mapping[str, str]) -> bytes:
    """Run it on copies in a folder of ours, since a project's sgconfig.yml can name native code to load."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sgconfig.yml").write_text("ruleDirs: []\n")
        for name, text in texts_by_name.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        options = ("--json=stream", "--view=expanded", f"--outline-rules={_RULES}")
        finished = subprocess.run(
            (_ast_grep_program(), "outline", *options, *texts_by_name),
            cwd=scratch,
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_AST_GREP_SECONDS,
            check=True,
        )
    return finished.stdout


@cache
def _ast_grep_program() -> str:
    for file in metadata.files("ast-grep-cli") or ():
        if file.name == "ast-grep":
            return str(file.locate())
    return ""


def _symbols_from(items: list[dict[str, Any]]) -> Iterator[Symbol]:
    for item in items:
        yield Symbol(item["range"]["start"]["line"], item["name"], is_member=False)
        for member in item.get("members", ()):
            yield Symbol(member["range"]["start"]["line"], member["name"], is_member=True)
