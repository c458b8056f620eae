"""Finds files by name and by what they hold, among those that git tracks."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import split_paths
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.text import one_line

_OUTPUT_BYTES = 2_000_000
_MOST_MATCHES = 5000
_AROUND_MATCH = 110
_MOST_GLOBS = 50
_GREP = ("grep", "-z", "-I", "--no-color", "--no-textconv", "--full-name")
_DEFINING = r"(?:def|class|function|func|fn|fun|struct|interface|type|enum|trait|record|const)"


class Line(NamedTuple):
    path: str
    number: int
    text: str
    is_match: bool  # otherwise it is context


class Selection(NamedTuple):
    """What an agent's file, folder or glob stands for."""

    pathspecs: list[str]
    paths: list[str]
    folder: str | None  # none: it is a glob


def _in_store(store: FileStore, from_top: str) -> str:
    return os.path.relpath(from_top, store.repository.prefix) if store.repository.prefix else from_top


def _alternatives(glob: str) -> list[str]:
    """Spells out `*.{js,ts}`, which git does not know."""
    globs = [glob]
    while len(globs) <= _MOST_GLOBS and (at := next((n for n, g in enumerate(globs) if "{" in g), None)) is not None:
        if not (found := re.search(r"\{([^{}]*+)\}", globs[at])):
            break
        globs[at : at + 1] = [
            found.string[: found.start()] + part + found.string[found.end() :] for part in found[1].split(",")
        ]
    return globs


def select(store: FileStore, name: str) -> Selection:
    """A glob with no slash matches at any depth. A name such as `app/[id]` is a glob only if nothing has that name."""
    repository = store.repository
    is_glob = bool(re.search(r"[*?\[{]", name)) and not os.path.lexists(store.root / name)
    path = store.spelled(name) if is_glob else store.locate(name)
    pathspecs = [repository.pathspec(path)]
    if is_glob:
        if os.path.isabs(path := path.removeprefix(f"{store.root}/")) or ".." in path.split("/") or "\0" in path:  # noqa: PTH117
            raise CallError(f"{name} is not inside the file store. Give a relative glob, such as src/**/*.py.")
        prefix = re.sub(r"[*?\[\\]", r"\\\g<0>", repository.prefix)
        globs = (os.path.normpath(glob if "/" in glob.rstrip("/") else f"**/{glob}") for glob in _alternatives(path))
        pathspecs = [f":(glob){prefix}{glob}{inside}" for glob in globs for inside in ("", "/**")]
    paths = [_in_store(store, found) for found in split_paths(repository.git("ls-files", "-z", "--", *pathspecs))]
    return Selection(pathspecs, paths, None if is_glob else path)


def search(store: FileStore, pattern: str, among: Selection, context: int, *, literally: bool = False) -> list[Line]:
    """Raises ValueError for a pattern that is no regular expression."""
    options = ("-n", "--column", f"-C{context}", "-F" if literally else "-P")
    modes = "" if literally else "(*ANYCRLF)" if pattern.isascii() else "(*ANYCRLF)(*UTF)(*UCP)"
    output, errors = store.repository.first_bytes(
        _OUTPUT_BYTES, *_GREP, *options, "-e", modes + pattern, "--", *among.pathspecs
    )
    if errors and not output:
        raise ValueError(one_line(errors))
    lines = []
    found = re.findall(
        rb"(?:--\n)?([^\0]++)\0(\d++)\0(?:(\d++)\0)?([^\n]*+)\n?", output[: output.rfind(b"\n") + 1] or output
    )
    for name, number, column, line in found[:_MOST_MATCHES]:
        start = max(int(column or 0) - _AROUND_MATCH, 0) if len(line) > 2 * _AROUND_MATCH else 0
        end = start + 2 * _AROUND_MATCH
        before = "…" if start else ""
        after = "…" if len(line) > end else ""
        text = before + line[start:end].decode(errors="replace").rstrip() + after
        lines.append(Line(_in_store(store, os.fsdecode(name)), int(number), text, bool(column)))
    filtered = store.conversions.left_alone(list({line.path for line in lines}))
    return [line for line in lines if line.path not in filtered]


def unsearched(store: FileStore, among: Selection) -> list[str]:
    """The files that a search passes over: those that git takes for binary, and those that it filters."""
    listed = store.repository.git(*_GREP, "-l", "-e", "", "--", *among.pathspecs, ok=(0, 1))
    searched = {_in_store(store, path) for path in split_paths(listed)} - store.conversions.left_alone(among.paths)
    return [p for p in among.paths if p not in searched and os.path.isfile(f := store.root / p) and f.stat().st_size]  # noqa: PTH113


def defining(store: FileStore, names: Collection[str]) -> dict[str, set[str]]:
    """For each of these identifiers, the source files that seem to define it."""
    pattern = rf"\b{_DEFINING} (?:\([^)]*\) )?\K(?:{'|'.join(names)})\b"
    sources = (f":(top){store.repository.prefix}*{suffix}" for suffix in SOURCE_SUFFIXES)
    query = (*_GREP, "-P", "-o", "--no-line-number", "--no-column", "-e", pattern, "--", *sources)
    output = store.repository.first_bytes(_OUTPUT_BYTES, *query)[0] if names else b""
    files: dict[str, set[str]] = {}
    for line in os.fsdecode(output).split("\n"):
        path, _, name = line.partition("\0")
        if name:
            files.setdefault(name, set()).add(_in_store(store, path))
    return files
