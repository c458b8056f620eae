"""What the control unit reads for a new agent, so that it need not begin by reading."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.suites.file_kinds import is_code, is_for_tests
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import companions, mentions, relevance
from l2mac_tui.prompting.pages import fitted, share_of
from l2mac_tui.prompting.signatures import (
    FILES_AT_ONCE,
    code_of,
    definitions_in,
    outline,
    signatures,
    text_of,
)
from l2mac_tui.prompting.situation import recently_changed
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import searching
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.store.records import blob_hash
from l2mac_tui.store.worktree.name_rules import is_secret
from l2mac_tui.team.rule_files import RULE_FILES
from l2mac_tui.text import brief_list, count, lines_within, sendable

_WHOLE_FILES_BYTES = 80_000
_PLANNERS_BYTES = 160_000
_READMES = ("README.md", "README.rst", "README.txt", "README")
_MANIFESTS = ("requirements.txt", "pyproject.toml", "package.json", "go.mod", "Cargo.toml")
_MOST_WANTED_FILES = 40
_MOST_UNRELATED_FILES = 4
_MOST_LATEST_FILES = 4
_SMALL_STORE_FILES = 60
_SIGNATURES_BYTES = 12_000
_LEAST_SIGNATURES_BYTES = 1000
_UNRELATED_BYTES = 1200  # in a large store, where unrelated files are unlikely to be the ones needed
_LEAST_OUTLINE_BYTES = 200
_LEAST_PART_BYTES = 300  # of a file that does not fit whole
_HEADING_BYTES = 10  # besides the path
_SAMPLE_BYTES = 900  # the start of a test file or a sibling, which shows its imports and its style
_AMPLE_BYTES = 12_000  # with this much room for guesses, they are worth making
_RELATED_PERCENT = 4  # of the window, for a builder's whole files that nobody has named
_MOST_RELATED_FILES = 12
_MOST_FILES_BEHIND = 20


class Room(NamedTuple):
    """These are the bytes that a first message's files may take."""

    needs: int  # if the agent is sure to need them all
    guesses: int  # if any is only likely to be of use


class _File(NamedTuple):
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


class Sources:
    """Quotes files for one first message. Each public method returns sections of the message, by heading."""

    def __init__(self, store: FileStore, state: State, subject: str, note: str) -> None:
        """`subject` is the text that says which files matter. `note` is from an agent that began the same job."""
        self._store = store
        self._state = state
        self._window = state.window
        self._subject = subject
        self._wanted = self._wanted_paths(note)
        self._given: dict[str, str] = {}  # the text of the files that are quoted, whole or in part
        self.seen: dict[str, FileSeen] = {}  # the files that are quoted whole

    def _wanted_paths(self, note: str) -> list[str]:
        """Return the files that the note names, that the instruction has changed or lists, and that it names."""
        named = self._named_in(self._subject)
        # A note says first what is done, and then what is left.
        left_to_do = self._named_in(" ".join(reversed(note.split())))
        changed: list[str] = []
        listed: list[str] = []
        instruction = self._state.current
        if instruction:
            changed += reversed(self._state.history.files_of(instruction.id))
            for name in instruction.reads:
                listed += self._paths_meant_by(name)
        to_change = mentions.files_to_change(self._subject, named)
        paths = [*left_to_do, *changed, *to_change, *listed, *named]
        existing = [path for path in dict.fromkeys(paths) if path in self._store.files]
        return existing[:_MOST_WANTED_FILES]

    def _named_in(self, text: str) -> list[str]:
        named = mentions.named_files(text, self._store.files)
        return [path for path in named if path.rpartition("/")[2] not in RULE_FILES]

    def _paths_meant_by(self, name: str) -> list[str]:
        if name in self._store.files:
            return [name]
        try:
            return searching.select(self._store, name).paths
        except CallError:
            return []

    def paths_concerned(self) -> list[str]:
        """Return the files that the agent is likely to work on. Those that the subject names need not exist yet."""
        folders = mentions.folders_concerned(self._subject, self._wanted)
        named = [word for word in mentions.possible_paths(self._subject) if "." in word or "/" in word]
        return [*self._wanted, *named, *(f"{folder}/" for folder in folders)]

    def standing_files(self) -> dict[str, str]:
        """Quote the files that the domain and the planner want every agent to have."""
        paths = dict.fromkeys((*self._state.start.domain.standing_files, *self._state.registry.standing_files))
        files = self._read_all(path for path in paths if path in self._store.files)
        # The short ones come first, and leave their room to the long.
        files.sort(key=lambda file: len(file.text))
        bytes_left = share_of(self._window, 12, most=32_000)
        quoted: dict[str, str] = {}
        for index, file in enumerate(files):
            limit = bytes_left // (len(files) - index)
            if file.size <= limit:
                quoted |= self._quote_whole(file)
            elif file.path not in self._wanted:
                quoted |= self._quote_part(file, limit * 3 // 4)
            bytes_left -= min(file.size, limit)
        return quoted

    def manifests(self, *, shared: bool) -> dict[str, str]:
        """Quote the nearest project's manifests, if short. Agents look there first, to see what they may import.

        Those at the top are `shared` by the agents of most instructions.
        """
        bytes_left = share_of(self._window, 2, most=4000)
        quoted: dict[str, str] = {}
        paths = [path for path in self._nearest_manifests() if ("/" not in path) == shared]
        for file in self._read_all(paths):
            if file.size <= bytes_left:
                quoted |= self._quote_whole(file)
                bytes_left -= file.size
        return quoted

    def _nearest_manifests(self) -> list[str]:
        folders = mentions.folders_concerned(self._subject, self._wanted)
        for folder in (*reversed(folders), "."):
            candidates = [os.path.normpath(f"{folder}/{name}") for name in _MANIFESTS]
            found = [path for path in candidates if path in self._store.files]
            if found:
                return [path for path in found if path not in self.seen]
        return []

    def for_builder(self, room: Room) -> dict[str, str]:
        """Quote the wanted files and those that go with them. Then guess, in the room that is left for guesses."""
        quoted = self.wanted_files(room.needs)
        definers = self._definers()
        quoted |= self._files_behind_requirements(room.needs - _size(quoted))
        quoted |= self._code_of_identifiers(definers, min(room.needs - _size(quoted), _SIGNATURES_BYTES) * 2 // 3)
        quoted |= self._companions(room.needs - _size(quoted))

        related, others = self._ranked(definers)
        left = room.guesses - _size(quoted)
        if left >= _AMPLE_BYTES:
            limit = min(left - _AMPLE_BYTES, share_of(self._window, _RELATED_PERCENT))
            quoted |= self._whole_where_they_fit(related[:_MOST_RELATED_FILES], limit)
        elif related or self._given:
            others = []
        # What the given files import is hardly a guess.
        left = max(room.guesses - _size(quoted), min(room.needs - _size(quoted), _LEAST_SIGNATURES_BYTES))
        return quoted | self._signatures(related, others, left, whole_store=False)

    def for_planner(self, room: Room) -> dict[str, str]:
        """Quote the README and, where there is room, the code itself, since a plan is made for what is really there."""
        self._wanted += [path for path in _READMES if path in self._store.files and path not in self._wanted][:1]
        limit = min(room.guesses, _PLANNERS_BYTES)
        quoted = self.wanted_files(limit * 2 // 3)
        definers = self._definers()
        related, others = self._ranked(definers)
        if limit - _size(quoted) >= _AMPLE_BYTES:
            code = related[:_MOST_WANTED_FILES]
            if len(related) + len(others) <= _SMALL_STORE_FILES:
                code = related + others
            tests = companions.tests_of([*self._wanted, *related], self._store.files, partial(text_of, self._store))
            quoted |= self._whole_where_they_fit([*code, *tests], limit - _size(quoted) - _AMPLE_BYTES)
        quoted |= self._code_of_identifiers(definers, min(limit - _size(quoted), _SIGNATURES_BYTES) // 2)
        return quoted | self._signatures(related, others, limit - _size(quoted), whole_store=True)

    def for_reviewer(self, room: Room) -> dict[str, str]:
        """Quote what says how to use the result. Its code is no evidence, so only a store with no README gets any."""
        readmes = [path for path in _READMES if path in self._store.files][:1]
        self._wanted = list(dict.fromkeys([*readmes, *self._wanted]))
        quoted = self.wanted_files(room.guesses)
        if readmes:
            return quoted
        related, others = self._ranked({})
        return quoted | self._signatures(related, others, room.guesses - _size(quoted), whole_store=False)

    def _files_behind_requirements(self, limit: int) -> dict[str, str]:
        """Quote the earlier work on the instruction's requirements, if it names no code. A fix names none."""
        instruction = self._state.current
        if not instruction or any(map(is_code, self._wanted)):
            return {}
        behind = dict.fromkeys(path for name in instruction.covers for path in self._state.files_behind(name))
        paths = [path for path in behind if is_code(path) and path in self._store.files and path not in self._given]
        files = self._read_all(paths[:_MOST_FILES_BEHIND])
        order = relevance.by_shared_words(self._subject, [f"{file.path}\n{file.text}" for file in files])
        best = [files[index].path for index in order]
        quoted = self._whole_where_they_fit(best[:1], min(limit, _WHOLE_FILES_BYTES))
        # The others may have the same fault, but they must leave room for the first one's tests.
        quoted |= self._whole_where_they_fit(best[1:], min(limit - _size(quoted), _WHOLE_FILES_BYTES) // 2)
        self._wanted += [path for path in best if path in self.seen]
        return quoted

    def _companions(self, limit: int) -> dict[str, str]:
        """Quote the fixtures, the wanted files' tests, and a sibling of each new file. The start of one may do."""
        files = self._store.files
        new = companions.to_be_made(self._subject, files, self._wanted)
        tests = companions.tests_of(self._wanted, files, partial(text_of, self._store))
        recent = [path for path in recently_changed(self._state) if path in files]
        samples = [*tests, *companions.siblings_of(new, files, [*self._given, *tests], recent)]
        fixtures = companions.fixtures_for([*self._wanted, *new, *tests], files)
        limit = min(limit, _WHOLE_FILES_BYTES // 2)
        quoted = self._whole_where_they_fit(fixtures, limit)
        waiting = self._read_all(path for path in dict.fromkeys(samples) if path not in self._given)
        for index, file in enumerate(waiting):
            left = limit - _size(quoted)
            if file.size + _SAMPLE_BYTES * (len(waiting) - index - 1) <= left * 2 // 3:
                quoted |= self._quote_whole(file)
            elif left >= _SAMPLE_BYTES:
                start = "\n".join(
                    lines_within(file.text.split("\n"), max(_SAMPLE_BYTES, left // 8) - _LEAST_OUTLINE_BYTES)
                )
                quoted[f"Start of {file.path} ({file.length})"] = start
        return quoted

    def _whole_where_they_fit(self, paths: Iterable[str], limit: int) -> dict[str, str]:
        quoted: dict[str, str] = {}
        for path in paths:
            if limit < _LEAST_OUTLINE_BYTES:
                break
            file = None if path in self.seen else self._read(path)
            if file and file.size_in_message <= limit:
                quoted |= self._quote_whole(file)
                limit -= file.size_in_message
        return quoted

    def wanted_files(self, limit: int) -> dict[str, str]:
        """Quote the wanted files whole as far as they fit, and the rest in part."""
        files = self._read_all(path for path in self._wanted if path not in self.seen)
        bytes_left = min(limit, _WHOLE_FILES_BYTES)
        quoted: dict[str, str] = {}
        too_long = []
        for file in files:
            size = file.size_in_message
            # What does not fit whole still needs room for an outline.
            other_unquoted_files = len(files) - len(quoted) - 1
            reserved = min(limit // 8, _LEAST_OUTLINE_BYTES * other_unquoted_files)
            if size <= bytes_left - reserved:
                quoted |= self._quote_whole(file)
                bytes_left -= size
            else:
                too_long.append(file)

        room = min(limit - _size(quoted), _SIGNATURES_BYTES) * 3 // 4
        in_part = too_long[: room // _LEAST_PART_BYTES]
        for file in in_part:
            quoted |= self._quote_part(file, room // len(in_part))
        left_out = too_long[len(in_part) :]
        quoted["Not shown, for lack of room"] = brief_list([file.path for file in left_out])
        return quoted

    def _definers(self) -> dict[str, set[str]]:
        """Return the files that define each identifier of the subject. A test's helper of that name does not count."""
        found = searching.defining(self._store, mentions.identifiers(self._subject))
        return {name: {path for path in paths if not is_for_tests(path)} or paths for name, paths in found.items()}

    def _defined_once(self, definers: Mapping[str, set[str]]) -> dict[str, str]:
        """Return the path for each identifier that just one file defines, unless that file is quoted whole."""
        defined_in = {}
        for name, paths in definers.items():
            if len(paths) == 1:
                (path,) = paths
                if path not in self.seen:
                    defined_in[name] = path
        return defined_in

    def _code_of_identifiers(self, definers: Mapping[str, set[str]], limit: int) -> dict[str, str]:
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

    def _ranked(self, definers: Mapping[str, set[str]]) -> tuple[list[str], list[str]]:
        store = self._store
        recent = [path for path in recently_changed(self._state) if path in store.files]
        recent_sources = [path for path in recent if path.endswith(SOURCE_SUFFIXES)]
        latest_code = [text_of(store, path) for path in recent_sources[:_MOST_LATEST_FILES]]
        return relevance.ranked(store.files, self._subject, self._given, definers, recent, latest_code)

    def _signatures(self, related: list[str], others: list[str], limit: int, *, whole_store: bool) -> dict[str, str]:
        limit = min(limit, _SIGNATURES_BYTES)
        if limit < _LEAST_OUTLINE_BYTES:
            return {}
        related = [path for path in related if path not in self.seen]
        others = [path for path in others if path not in self.seen]
        if whole_store or len(related) + len(others) <= _SMALL_STORE_FILES:
            outlines = signatures(self._store, related + others, limit)
        else:
            # These are outlined together, since starting ast-grep takes longer than its work.
            definitions_in(self._store, [*related[:FILES_AT_ONCE], *others[:_MOST_UNRELATED_FILES]])
            outlines = signatures(self._store, related, limit)
            room = min(limit - _size(outlines), _UNRELATED_BYTES)
            if room > _LEAST_OUTLINE_BYTES:
                outlines |= signatures(self._store, others[:_MOST_UNRELATED_FILES], room)
        return {"Signatures in other files": "\n\n".join(outlines.values())}

    def _read_all(self, paths: Iterable[str]) -> list[_File]:
        return [file for file in map(self._read, paths) if file]

    def _read(self, path: str) -> _File | None:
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
        return _File(path, text or "[The file is empty.]", blob_hash(data))

    def _quote_whole(self, file: _File) -> dict[str, str]:
        self._given[file.path] = file.text
        self.seen[file.path] = FileSeen(file.blob)
        return {f"File {file.path}": file.text}

    def _quote_part(self, file: _File, limit: int) -> dict[str, str]:
        """Quote the file's outline if it is code, or else its start and its end."""
        self._given[file.path] = file.text
        length = file.length
        if not file.path.endswith(".md"):
            definitions = self._store.outlines.of({file.path: file.text})[file.path]
            if definitions:
                return {f"Outline of {file.path} ({length})": outline(definitions, limit)}
        return {f"Part of {file.path} ({length})": fitted(file.text, limit, file.path)}


def _size(parts: dict[str, str]) -> int:
    """Return about how many bytes these take as sections of a message."""
    return sum(len(f"# {heading}\n\n\n") + len(sendable(text).encode()) for heading, text in parts.items())
