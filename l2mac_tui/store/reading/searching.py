"""Finds files by name and by what they hold, among those that git tracks or in an installed library."""

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.globs import anywhere_if_bare, expand_braces, with_literal_brackets
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.store.worktree.name_rules import is_hidden_in_library
from l2mac_tui.text import one_line

_OUTPUT_BYTES = 2_000_000
_MOST_MATCHES = 5000
_BYTES_AROUND_MATCH = 110
_LONGEST_EXCERPT = 2 * _BYTES_AROUND_MATCH
_GREP = ("grep", "-z", "-I", "--no-color", "--no-textconv", "--full-name")
# Its groups are the path, the line's number, the column of a match, and the line.
_GREP_ROW = re.compile(rb"(?:--\n)?([^\0]++)\0(\d++)\0(?:(\d++)\0)?([^\n]*+)\n?")
_FOLDER_AND_GLOB = re.compile(r"([^*?\[{]+)/([^/]*[*?\[{].*)")
_DEFINING_KEYWORD = r"(?:def|class|function|func|fn|fun|struct|interface|type|enum|trait|record|const)"


class Line(NamedTuple):
    path: str
    number: int
    text: str
    is_match: bool  # otherwise it is context


class Library(NamedTuple):
    """A folder of installed libraries, which git does not track."""

    name: str  # as the agent wrote it
    folder: Path

    def on_disk(self, path: str) -> Path:
        """Return where one of a selection's paths is."""
        return self.folder / path.removeprefix(f"{self.name}/")

    def shows(self, path: str) -> bool:
        return not is_hidden_in_library([*self.name.split("/"), *path.split("/")])


class Selection(NamedTuple):
    """What an agent's file, folder or glob stands for."""

    pathspecs: list[str]
    paths: list[str]
    folder: str | None  # none: it is a glob
    library: Library | None = None  # if it is set, the pathspecs start there


def _path_in_store(store: FileStore, from_top: str) -> str:
    if not store.repository.prefix:
        return from_top
    return os.path.relpath(from_top, store.repository.prefix)


def select(store: FileStore, name: str) -> Selection:
    """Return the files that a name stands for. One such as `app/[id]` is a glob only if nothing has that name."""
    is_glob = bool(re.search(r"[*?\[{]", name)) and not os.path.lexists(store.root / store.spelled(name))
    if is_glob:
        folder = None
        pathspecs = _pathspecs_for_glob(store, name)
    else:
        folder = agent_files.locate(store, name)
        pathspecs = [store.repository.pathspec(folder)]
    listing = store.repository.git("ls-files", "-z", "--", *pathspecs)
    paths = [_path_in_store(store, path) for path in split_paths(listing)]
    return Selection(pathspecs, paths, folder)


def select_in_library(name: str, locate: Callable[[str], Path | None]) -> Selection | None:
    """Return the installed files that a name stands for, or None if it names none. `locate` finds a path on disk."""
    name = name.strip().rstrip("/")
    start = name
    glob = ""
    if not locate(name) and (in_two := _FOLDER_AND_GLOB.fullmatch(name)):
        start, glob = in_two.groups()
    real_path = locate(start)
    if not real_path or ".." in glob.split("/"):
        return None
    if not real_path.is_dir():
        library = Library(posixpath.dirname(start), real_path.parent)
        return Selection([f":(literal){real_path.name}"], [f"{library.name}/{real_path.name}"], start, library)

    library = Library(start, real_path)
    pathspecs = _as_pathspecs(with_literal_brackets(glob)) if glob else ["."]
    # With the index of no repository, every file is one that git does not track.
    with tempfile.TemporaryDirectory() as scratch:
        lister = Repository.borrowed(real_path, Path(scratch))
        listing, _ = lister.first_bytes(_OUTPUT_BYTES, "ls-files", "-z", "--others", "--", *pathspecs)
    paths = [f"{start}/{path}" for path in split_paths(listing) if library.shows(path) and not path.endswith(".pyc")]
    return Selection(pathspecs, paths, start, library)


def _pathspecs_for_glob(store: FileStore, name: str) -> list[str]:
    relative = store.spelled(name).removeprefix(f"{store.root}/")
    if relative.startswith("/") or ".." in relative.split("/") or "\0" in relative:
        raise CallError(f"{name} is not inside the file store. Give a relative glob, such as src/**/*.py.")
    escaped_prefix = re.sub(r"[*?\[\\]", r"\\\g<0>", store.repository.prefix)
    return _as_pathspecs(with_literal_brackets(relative, store.files), escaped_prefix)


def _as_pathspecs(relative: str, escaped_prefix: str = "") -> list[str]:
    """Translate a glob for git. One with no slash matches at any depth, and a folder stands for all that it holds."""
    pathspecs = []
    for glob in expand_braces(relative):
        pathspec = f":(glob){escaped_prefix}{os.path.normpath(anywhere_if_bare(glob))}"
        pathspecs += [pathspec, f"{pathspec}/**"]
    return pathspecs


def search(store: FileStore, pattern: str, among: Selection, context: int, *, literally: bool = False) -> list[Line]:
    """Return the matching lines and their context. Raise ValueError for a pattern that is no regular expression."""
    options = ("-n", "--column", f"-C{context}", *_pattern_options(pattern, literally=literally))
    if among.library:
        return _search_library(store, options, among.pathspecs, among.library)
    found = _grep(store, *_GREP, *options, "--", *among.pathspecs)
    lines = [line._replace(path=_path_in_store(store, line.path)) for line in found]
    off_limits = store.conversions.left_alone(list({line.path for line in lines}))
    return [line for line in lines if line.path not in off_limits and store.may_be_read(line.path)]


def _search_library(store: FileStore, options: Sequence[str], pathspecs: list[str], library: Library) -> list[Line]:
    # Git must not take a .git in that folder for its own, since its settings can name programs to run.
    elsewhere = ("-C", str(library.folder), f"--git-dir={os.devnull}")
    found = _grep(store, *elsewhere, *_GREP, "--no-index", *options, "--", *pathspecs)
    lines = [line._replace(path=f"{library.name}/{line.path}") for line in found if library.shows(line.path)]
    return [line for line in lines if store.may_be_read(line.path)]


def _grep(store: FileStore, *arguments: str) -> list[Line]:
    output, errors = store.repository.first_bytes(_OUTPUT_BYTES, *arguments)
    if errors and not output:
        raise ValueError(one_line(errors))
    whole_rows = output[: output.rfind(b"\n") + 1]  # the limit may have cut the last one
    rows = _GREP_ROW.findall(whole_rows or output)
    lines = []
    for path, number, column, content in rows[:_MOST_MATCHES]:
        text = _excerpt(content, int(column or 0))
        lines.append(Line(os.fsdecode(path), int(number), text, is_match=bool(column)))
    return lines


def _pattern_options(pattern: str, *, literally: bool) -> tuple[str, ...]:
    if literally:
        return "-F", "-e", pattern
    modes = "(*ANYCRLF)"
    if not pattern.isascii():
        modes += "(*UTF)(*UCP)"
    return "-P", "-e", modes + pattern


def _excerpt(line: bytes, column: int) -> str:
    """Return a short line whole, and of a long one the part around the column."""
    start = 0
    if len(line) > _LONGEST_EXCERPT:
        start = max(column - _BYTES_AROUND_MATCH, 0)
    end = start + _LONGEST_EXCERPT
    text = line[start:end].decode(errors="replace").rstrip()
    if start:
        text = "…" + text
    if len(line) > end:
        text += "…"
    return text


def unsearched(store: FileStore, among: Selection) -> list[str]:
    """Return the files that a search skips: those that git takes for binary or filters, and those that are denied."""
    if among.library:
        return []
    listing = store.repository.git(*_GREP, "-l", "-e", "", "--", *among.pathspecs, ok=(0, 1))
    text_files = {_path_in_store(store, path) for path in split_paths(listing)}
    searched = text_files - store.conversions.left_alone(among.paths)
    skipped = []
    for path in among.paths:
        if path in searched and store.may_be_read(path):
            continue
        file = store.root / path
        if os.path.isfile(file) and file.stat().st_size:  # noqa: PTH113
            skipped.append(path)
    return skipped


def defining(store: FileStore, names: Collection[str]) -> dict[str, set[str]]:
    """Return, for each of these identifiers, the source files that seem to define it."""
    if not names:
        return {}
    any_name = "|".join(names)
    pattern = rf"\b{_DEFINING_KEYWORD} (?:\([^)]*\) )?\K(?:{any_name})\b"
    sources = [f":(top){store.repository.prefix}*{suffix}" for suffix in SOURCE_SUFFIXES]
    query = (*_GREP, "-P", "-o", "--no-line-number", "--no-column", "-e", pattern, "--", *sources)
    output, _ = store.repository.first_bytes(_OUTPUT_BYTES, *query)
    files_by_name: dict[str, set[str]] = {}
    for row in os.fsdecode(output).split("\n"):
        path, _, name = row.partition("\0")
        if name:
            files_by_name.setdefault(name, set()).add(_path_in_store(store, path))
    return files_by_name
