"""Quotes files in a first message: whole, in part or by their signatures. `sources.py` chooses which."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.prompting.pages import fitted
from l2mac_tui.prompting.signatures import (
    FILES_AT_ONCE,
    code_of,
    definitions_in,
    outline,
    signatures,
    text_of,
)
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import blob_hash
from l2mac_tui.store.worktree.name_rules import is_secret
from l2mac_tui.text import count, lines_within, sendable

_MOST_UNRELATED_FILES = 4
SMALL_STORE_FILES = 60
SIGNATURES_BYTES = 12_000
_UNRELATED_BYTES = 1200  # in a large store, where unrelated files are unlikely to be the ones needed
LEAST_OUTLINE_BYTES = 200
_HEADING_BYTES = 10  # besides the path


class File(NamedTuple):
    path: str
    text: str  # as read_file would show it
    blob: str

    @property
    def size(self) -> int:
        return len(self.text.encode())

    @property
    def size_in_message(self) -> int:
        return self.size + len(self.path) + _HEADING_BYTES

    @property
    def length(self) -> str:
        return count(self.text.count("\n") + 1, "line")


class Quoter:
    """Each method that quotes returns sections of the message, by heading."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self.given: dict[str, str] = {}  # the text of the files that are quoted, whole or in part
        self.seen: dict[str, FileSeen] = {}  # the files that are quoted whole

    def read_all(self, paths: Iterable[str]) -> list[File]:
        return [file for file in map(self._read, paths) if file]

    def _read(self, path: str) -> File | None:
        """Return None if the agent may not read the file, or if it seems secret."""
        try:
            if is_secret(path) or agent_files.locate(self._store, path) != path:
                return None
            data = agent_files.read(self._store, path)
            if data is None:
                return None
            document = Document.of(data, path)
        except CallError:
            return None
        text = document.shown.removesuffix("\n") + document.legend
        return File(path, text or "[The file is empty.]", blob_hash(data))

    def whole(self, file: File) -> dict[str, str]:
        self.given[file.path] = file.text
        self.seen[file.path] = FileSeen(file.blob)
        return {f"File {file.path}": file.text}

    def part(self, file: File, limit: int) -> dict[str, str]:
        """Quote the file's outline if it is code, or else its start and its end."""
        self.given[file.path] = file.text
        length = file.length
        if not file.path.endswith(".md"):
            definitions = self._store.outlines.of({file.path: file.text})[file.path]
            if definitions:
                return {f"Outline of {file.path} ({length})": outline(definitions, limit)}
        return {f"Part of {file.path} ({length})": fitted(file.text, limit, file.path)}

    def start(self, file: File, limit: int) -> dict[str, str]:
        """Quote the file's first lines, as a sample of its imports and its style."""
        heading = f"Start of {file.path} ({file.length})"
        return {heading: "\n".join(lines_within(file.text.split("\n"), limit - len(heading) - _HEADING_BYTES))}

    def whole_where_they_fit(self, paths: Iterable[str], limit: int) -> dict[str, str]:
        quoted: dict[str, str] = {}
        for path in paths:
            if limit < LEAST_OUTLINE_BYTES:
                break
            file = None if path in self.seen else self._read(path)
            if file and file.size_in_message <= limit:
                quoted |= self.whole(file)
                limit -= file.size_in_message
        return quoted

    def code_of_identifiers(self, definers: Mapping[str, set[str]], limit: int) -> dict[str, str]:
        defined_in = self._defined_once(definers)
        definitions = definitions_in(self._store, list(defined_in.values()))
        quoted = {}
        bytes_left = limit
        for name, path in defined_in.items():
            code = code_of(name, text_of(self._store, path), definitions[path])
            size = len(code.encode()) + len(path) + len(name)
            if code and size <= min(limit * 2 // 3, bytes_left):
                quoted[f"From {path}: {name}"] = code
                bytes_left -= size
        return quoted

    def _defined_once(self, definers: Mapping[str, set[str]]) -> dict[str, str]:
        """Return the path for each identifier that just one file defines, unless that file is quoted whole."""
        defined_in = {}
        for name, paths in definers.items():
            if len(paths) == 1:
                (path,) = paths
                if path not in self.seen:
                    defined_in[name] = path
        return defined_in

    def signatures(self, related: list[str], others: list[str], limit: int, *, whole_store: bool) -> dict[str, str]:
        limit = min(limit, SIGNATURES_BYTES)
        if limit < LEAST_OUTLINE_BYTES:
            return {}
        related = [path for path in related if path not in self.seen]
        others = [path for path in others if path not in self.seen]
        if whole_store or len(related) + len(others) <= SMALL_STORE_FILES:
            outlines = signatures(self._store, related + others, limit)
        else:
            # These are outlined together, since starting ast-grep takes longer than its work.
            definitions_in(self._store, [*related[:FILES_AT_ONCE], *others[:_MOST_UNRELATED_FILES]])
            outlines = signatures(self._store, related, limit)
            room = min(limit - size_of(outlines), _UNRELATED_BYTES)
            if room > LEAST_OUTLINE_BYTES:
                outlines |= signatures(self._store, others[:_MOST_UNRELATED_FILES], room)
        return {"Signatures in other files": "\n\n".join(outlines.values())}


def size_of(parts: dict[str, str]) -> int:
    """Return about how many bytes these take as sections of a message."""
    return sum(len(f"# {heading}\n\n\n") + len(sendable(text).encode()) for heading, text in parts.items())
