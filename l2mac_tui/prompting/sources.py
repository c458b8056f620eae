"""What the control unit reads for a new agent, so that it need not begin by reading."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import relevance
from l2mac_tui.prompting.pages import fitted, share
from l2mac_tui.prompting.signatures import (
    FILES_AT_ONCE,
    code_of,
    definitions_in,
    is_secret,
    outline,
    signatures,
    text_of,
)
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import searching
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import brief_list, count, sendable

_RULE_FILES = ("AGENTS.md", "CLAUDE.md")
_MANIFESTS = ("requirements.txt", "pyproject.toml", "package.json", "go.mod", "Cargo.toml")
_INCLUDE = re.compile(r"^@(\./)?AGENTS\.md[ \t]*$", re.MULTILINE)
_MOST_WANTED = 40
WHOLE_FILES_BYTES = 80_000
_SIGNATURES_BYTES = 12_000
_LEAST_SIGNATURES_BYTES = 1000
_UNRELATED_BYTES = 1200  # in a large store, where they are unlikely to be the ones needed
_MOST_UNRELATED = 4
_SMALL_STORE = 60


def house_rules(store: FileStore, folders: Iterable[str], limit: int) -> dict[str, str]:
    """By path, and each text once: CLAUDE.md is often a link to AGENTS.md, or includes it."""
    paths: dict[str, str] = {}
    for path in (os.path.normpath(f"{folder}/{name}") for folder in folders for name in _RULE_FILES):
        if path in store.files or (path.startswith("../") and (store.root / path).is_file()):
            paths.setdefault(_INCLUDE.sub("", text_of(store, path)).strip(), path)
    paths.pop("", None)
    return {path: fitted(text, limit // len(paths), path) for text, path in paths.items()}


def store_and_above(store: FileStore) -> list[str]:
    """The folders from the repository's top down to the store."""
    return [*("/".join([".."] * up) for up in range(store.repository.prefix.count("/"), 0, -1)), "."]


def recently_changed(state: State) -> list[str]:
    records = (record for record in reversed(state.history.commits[-30:]) if not record.abandoned)
    return list(dict.fromkeys(c.path for record in records for c in record.commit.changes[:8] if c.mark != "D"))


class Sources:
    """For one first message. Each method returns sections of it, by heading."""

    def __init__(self, store: FileStore, state: State, subject: str) -> None:
        """`subject` is the text that says which files matter."""
        self._store = store
        self._state = state
        self._subject = subject
        self._given: dict[str, str] = {}
        self.seen: dict[str, FileSeen] = {}  # the files given whole
        instruction = state.current
        begun = state.history.files_of(instruction.id)[::-1] if instruction else []
        listed = [path for name in (instruction.reads if instruction else ()) for path in self._meant_by(name)]
        named = relevance.named_files(subject, store.files)
        wanted = dict.fromkeys([*begun, *listed, *(p for p in named if p.rpartition("/")[2] not in _RULE_FILES)])
        self._wanted = [path for path in wanted if path in store.files][:_MOST_WANTED]

    def _meant_by(self, name: str) -> list[str]:
        if name in self._store.files:
            return [name]
        with suppress(CallError):
            return searching.select(self._store, name).paths
        return []

    def _read(self, path: str) -> tuple[str, str] | None:
        """Its text and its blob, if the agent may read it."""
        with suppress(CallError):
            if (
                not is_secret(path)
                and self._store.locate(path) == path
                and (data := self._store.read(path)) is not None
            ):
                document = Document.of(data, path)
                return document.shown.removesuffix("\n") + document.legend or "[The file is empty.]", blob_hash(data)
        return None

    def folder_rules(self) -> dict[str, str]:
        folders = relevance.folders_concerned(self._subject, self._wanted)
        inside = (folder for folder in folders if not {"", ".", ".."} & set(folder.split("/")))
        return house_rules(self._store, inside, share(self._state, 4))

    def standing(self) -> dict[str, str]:
        names = dict.fromkeys((*self._state.start.domain.standing_files, *self._state.registry.standing_files))
        texts = {path: found for path in names if path in self._store.files and (found := self._read(path))}
        left = share(self._state, 16, 32_000)
        quoted: dict[str, str] = {}
        # The short ones leave their room to the long.
        for number, path in enumerate(sorted(texts, key=lambda path: len(texts[path][0]))):
            limit = left // (len(texts) - number)
            if (size := len(texts[path][0].encode())) <= limit:
                quoted |= self._whole(path, *texts[path])
            elif path not in self._wanted:
                quoted |= self._in_part(path, texts[path][0], limit * 3 // 4)
            left -= min(size, limit)
        return quoted

    def manifests(self) -> dict[str, str]:
        """Short ones, of the nearest project: agents look there first, to see what they may import."""
        folders = [*relevance.folders_concerned(self._subject, self._wanted)[::-1], "."]
        near = ([os.path.normpath(f"{folder}/{name}") for name in _MANIFESTS] for folder in folders)
        paths = next(filter(None, (list(filter(self._store.files.__contains__, each)) for each in near)), [])
        left = share(self._state, 2, 4000)
        quoted: dict[str, str] = {}
        for path in paths:
            if path not in self.seen and (found := self._read(path)) and len(found[0].encode()) <= left:
                quoted |= self._whole(path, *found)
                left -= len(found[0].encode())
        return quoted

    def _whole(self, path: str, text: str, blob: str) -> dict[str, str]:
        self._given[path] = text
        self.seen[path] = FileSeen(blob)
        return {f"File {path}": text}

    def _in_part(self, path: str, text: str, limit: int) -> dict[str, str]:
        self._given[path] = text
        size = count(text.count("\n") + 1, "line")
        if not path.endswith(".md") and (definitions := self._store.outlines.of({path: text})[path]):
            return {f"Outline of {path} ({size})": outline(definitions, limit)}
        return {f"Part of {path} ({size})": fitted(text, limit, path)}

    def files_and_signatures(self, limit: int, spare: int, *, widely: bool) -> dict[str, str]:
        """Only what is `spare` goes on a guess. `widely` is for an agent that needs a picture of the whole store."""
        texts = {path: found for path in self._wanted if path not in self.seen and (found := self._read(path))}
        left = min(limit * 5 // 6, WHOLE_FILES_BYTES)
        quoted: dict[str, str] = {}
        for path, (text, blob) in texts.items():
            # What does not fit whole still needs room for an outline.
            if (size := len(text.encode()) + len(path) + 10) <= left - min(
                limit // 5, 200 * (len(texts) - len(quoted) - 1)
            ):
                quoted |= self._whole(path, text, blob)
                left -= size
        too_long = [path for path in texts if path not in self.seen]
        room = min(limit - _size(quoted), _SIGNATURES_BYTES) * 3 // 4
        shown = too_long[: room // 300]
        for path in shown:
            quoted |= self._in_part(path, texts[path][0], room // len(shown))
        quoted["Not shown, for lack of room"] = brief_list(too_long[len(shown) :])
        definers = searching.defining(self._store, relevance.identifiers(self._subject))
        homes = {
            name: min(paths) for name, paths in definers.items() if len(paths) == 1 and min(paths) not in self.seen
        }
        related, others = self._ranked(definers)
        # Together, since starting ast-grep takes longer than its work.
        outlines = definitions_in(self._store, [*homes.values(), *related[:FILES_AT_ONCE], *others[:_MOST_UNRELATED]])
        left = min(limit - _size(quoted), _SIGNATURES_BYTES) // 2
        most = left // 2
        for name, path in homes.items():
            code = code_of(name, text_of(self._store, path), outlines[path])
            if code and (size := len(code.encode()) + len(path) + len(name)) <= min(most, left):
                quoted[f"From {path}: {name}"] = code
                left -= size
        left = min(limit - _size(quoted), max(spare - _size(quoted), _LEAST_SIGNATURES_BYTES), _SIGNATURES_BYTES)
        quoted["Signatures in other files"] = self._signatures(related, others, left, widely) if left >= 200 else ""
        return quoted

    def _ranked(self, definers: Mapping[str, set[str]]) -> tuple[list[str], list[str]]:
        store = self._store
        recent = [path for path in recently_changed(self._state) if path in store.files]
        lately = [text_of(store, path) for path in [path for path in recent if path.endswith(SOURCE_SUFFIXES)][:4]]
        return relevance.ranked(store.files, self._subject, self._given, definers, recent, lately)

    def _signatures(self, related: list[str], others: list[str], limit: int, widely: bool) -> str:
        store = self._store
        if widely or len(related) + len(others) <= _SMALL_STORE:
            return "\n\n".join(signatures(store, [*related, *others], limit).values())
        shown = signatures(store, related, limit)
        if (left := min(limit - _size(shown), _UNRELATED_BYTES)) > 200:
            shown |= signatures(store, others[:_MOST_UNRELATED], left)
        return "\n\n".join(shown.values())


def _size(parts: dict[str, str]) -> int:
    return sum(len(heading) + len(sendable(text).encode()) + 5 for heading, text in parts.items())
