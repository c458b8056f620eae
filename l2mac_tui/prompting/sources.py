"""What the control unit reads for a new agent, so that it need not begin by reading."""

import os
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.suites.file_kinds import is_code, is_for_tests
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import companions, mentions, relevance
from l2mac_tui.prompting.pages import share_of
from l2mac_tui.prompting.quoting import LEAST_OUTLINE_BYTES, SIGNATURES_BYTES, SMALL_STORE_FILES, Quoter, size_of
from l2mac_tui.prompting.signatures import text_of
from l2mac_tui.prompting.situation import recently_changed
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import searching
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.team.rule_files import RULE_FILES
from l2mac_tui.text import brief_list

_WHOLE_FILES_BYTES = 80_000
_PLANNERS_BYTES = 160_000
_READMES = ("README.md", "README.rst", "README.txt", "README")
_MANIFESTS = ("requirements.txt", "pyproject.toml", "package.json", "go.mod", "Cargo.toml")
_PAGE_SUFFIXES = (".html", ".jinja", ".j2", ".erb", ".ejs", ".hbs", ".vue", ".svelte")
_MOST_WANTED_FILES = 40
_MOST_LATEST_FILES = 4
_LEAST_SIGNATURES_BYTES = 1000
_LEAST_PART_BYTES = 300  # of a file that does not fit whole
_SAMPLE_BYTES = 800  # of a test file or a sibling that does not fit whole
_AMPLE_BYTES = 12_000  # with this much room for guesses, they are worth making
_RELATED_PERCENT = 4  # of the window, for a builder's whole files that nobody has named
_MOST_RELATED_FILES = 12
_MOST_FILES_BEHIND = 20


class Room(NamedTuple):
    """These are the bytes that a first message's files may take."""

    needs: int  # if the agent is sure to need them all
    guesses: int  # if any is only likely to be of use


class Sources:
    """Quotes files for one first message. Each public method returns sections of the message, by heading."""

    def __init__(self, store: FileStore, state: State, subject: str, note: str) -> None:
        """`subject` is the text that says which files matter. `note` is from an agent that began the same job."""
        self._store = store
        self._state = state
        self._window = state.window
        self._subject = subject
        self._wanted = self._wanted_paths(note)
        self._quoter = Quoter(store)
        self.seen = self._quoter.seen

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
        files = self._quoter.read_all(path for path in paths if path in self._store.files)
        # The short ones come first, and leave their room to the long.
        files.sort(key=lambda file: len(file.text))
        bytes_left = share_of(self._window, 12, most=32_000)
        quoted: dict[str, str] = {}
        for index, file in enumerate(files):
            limit = bytes_left // (len(files) - index)
            if file.size <= limit:
                quoted |= self._quoter.whole(file)
            elif file.path not in self._wanted:
                quoted |= self._quoter.part(file, limit * 3 // 4)
            bytes_left -= min(file.size, limit)
        return quoted

    def manifests(self, *, shared: bool) -> dict[str, str]:
        """Quote the nearest project's manifests, if short. Agents look there first, to see what they may import.

        Those at the top are `shared` by the agents of most instructions.
        """
        bytes_left = share_of(self._window, 2, most=4000)
        quoted: dict[str, str] = {}
        paths = [path for path in self._nearest_manifests() if ("/" not in path) == shared]
        for file in self._quoter.read_all(paths):
            if file.size <= bytes_left:
                quoted |= self._quoter.whole(file)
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
        quoted |= self._files_behind_requirements(room.needs - size_of(quoted))
        for_code = min(room.needs - size_of(quoted), SIGNATURES_BYTES) * 2 // 3
        quoted |= self._quoter.code_of_identifiers(definers, for_code)
        quoted |= self._companions(room.needs - size_of(quoted))

        related, others = self._ranked(definers)
        left = room.guesses - size_of(quoted)
        if left >= _AMPLE_BYTES:
            limit = min(left - _AMPLE_BYTES, share_of(self._window, _RELATED_PERCENT))
            quoted |= self._quoter.whole_where_they_fit(related[:_MOST_RELATED_FILES], limit)
        elif related or self._quoter.given:
            others = []
        # What the given files import is hardly a guess.
        left = max(room.guesses - size_of(quoted), min(room.needs - size_of(quoted), _LEAST_SIGNATURES_BYTES))
        return quoted | self._quoter.signatures(related, others, left, whole_store=False)

    def for_planner(self, room: Room) -> dict[str, str]:
        """Quote the README and, where there is room, the code itself, since a plan is made for what is really there."""
        self._wanted += [path for path in _READMES if path in self._store.files and path not in self._wanted][:1]
        limit = min(room.guesses, _PLANNERS_BYTES)
        quoted = self.wanted_files(limit * 2 // 3)
        definers = self._definers()
        related, others = self._ranked(definers)
        if limit - size_of(quoted) >= _AMPLE_BYTES:
            code = related[:_MOST_WANTED_FILES]
            if len(related) + len(others) <= SMALL_STORE_FILES:
                pages = [path for path in self._store.files if path.endswith(_PAGE_SUFFIXES)]
                code = related + others + pages[:_MOST_WANTED_FILES]
            tests = companions.tests_of([*self._wanted, *related], self._store.files, partial(text_of, self._store))
            quoted |= self._quoter.whole_where_they_fit([*code, *tests], limit - size_of(quoted) - _AMPLE_BYTES)
        quoted |= self._quoter.code_of_identifiers(definers, min(limit - size_of(quoted), SIGNATURES_BYTES) // 2)
        return quoted | self._quoter.signatures(related, others, limit - size_of(quoted), whole_store=True)

    def for_reviewer(self, room: Room) -> dict[str, str]:
        """Quote what says how to use the result. Its code is no evidence, so only a store with no README gets any."""
        readmes = [path for path in _READMES if path in self._store.files][:1]
        self._wanted = list(dict.fromkeys([*readmes, *self._wanted]))
        quoted = self.wanted_files(room.guesses)
        if readmes:
            return quoted
        related, others = self._ranked({})
        return quoted | self._quoter.signatures(related, others, room.guesses - size_of(quoted), whole_store=False)

    def _files_behind_requirements(self, limit: int) -> dict[str, str]:
        """Quote the earlier work on the instruction's requirements, if it names no code. A fix names none."""
        instruction = self._state.current
        if not instruction or any(map(is_code, self._wanted)):
            return {}
        behind = dict.fromkeys(path for name in instruction.covers for path in self._state.files_behind(name))
        paths = [path for path in behind if is_code(path) and path in self._store.files and path not in self.seen]
        files = self._quoter.read_all(paths[:_MOST_FILES_BEHIND])
        order = relevance.by_shared_words(self._subject, [f"{file.path}\n{file.text}" for file in files])
        best = [files[index].path for index in order]
        quoted = self._quoter.whole_where_they_fit(best[:1], min(limit, _WHOLE_FILES_BYTES))
        # The others may have the same fault, but they must leave room for the first one's tests.
        quoted |= self._quoter.whole_where_they_fit(best[1:], min(limit - size_of(quoted), _WHOLE_FILES_BYTES) // 2)
        self._wanted += [path for path in best if path in self.seen]
        return quoted

    def _companions(self, limit: int) -> dict[str, str]:
        """Quote the fixtures, the wanted files' tests, and a sibling of each new file. The start of one may do."""
        files = self._store.files
        new = companions.to_be_made(self._subject, files, self._wanted)
        tests = companions.tests_of(self._wanted, files, partial(text_of, self._store))
        recent = [path for path in recently_changed(self._state) if path in files]
        samples = [*tests, *companions.siblings_of(new, files, [*self._quoter.given, *tests], recent)]
        fixtures = companions.fixtures_for([*self._wanted, *new, *tests], files)
        limit = min(limit, _WHOLE_FILES_BYTES // 2)
        quoted = self._quoter.whole_where_they_fit(fixtures, limit)
        waiting = self._quoter.read_all(path for path in dict.fromkeys(samples) if path not in self._quoter.given)
        for index, file in enumerate(waiting):
            left = limit - size_of(quoted)
            if file.size + _SAMPLE_BYTES * (len(waiting) - index - 1) <= left * 2 // 3:
                quoted |= self._quoter.whole(file)
            elif left >= _SAMPLE_BYTES:
                quoted |= self._quoter.start(file, max(_SAMPLE_BYTES, left // 8))
        return quoted

    def wanted_files(self, limit: int) -> dict[str, str]:
        """Quote the wanted files whole as far as they fit, and the rest in part."""
        files = self._quoter.read_all(path for path in self._wanted if path not in self.seen)
        bytes_left = min(limit, _WHOLE_FILES_BYTES)
        quoted: dict[str, str] = {}
        too_long = []
        for file in files:
            size = file.size_in_message
            # What does not fit whole still needs room for an outline.
            other_unquoted_files = len(files) - len(quoted) - 1
            reserved = min(limit // 8, LEAST_OUTLINE_BYTES * other_unquoted_files)
            if size <= bytes_left - reserved:
                quoted |= self._quoter.whole(file)
                bytes_left -= size
            else:
                too_long.append(file)

        room = min(limit - size_of(quoted), SIGNATURES_BYTES) * 3 // 4
        in_part = too_long[: room // _LEAST_PART_BYTES]
        for file in in_part:
            quoted |= self._quoter.part(file, room // len(in_part))
        left_out = too_long[len(in_part) :]
        quoted["Not shown, for lack of room"] = brief_list([file.path for file in left_out])
        return quoted

    def _definers(self) -> dict[str, set[str]]:
        """Return the files that define each identifier of the subject. A test's helper of that name does not count."""
        found = searching.defining(self._store, mentions.identifiers(self._subject))
        return {name: {path for path in paths if not is_for_tests(path)} or paths for name, paths in found.items()}

    def _ranked(self, definers: Mapping[str, set[str]]) -> tuple[list[str], list[str]]:
        store = self._store
        recent = [path for path in recently_changed(self._state) if path in store.files]
        recent_sources = [path for path in recent if path.endswith(SOURCE_SUFFIXES)]
        latest_code = [text_of(store, path) for path in recent_sources[:_MOST_LATEST_FILES]]
        return relevance.ranked(store.files, self._subject, self._quoter.given, definers, recent, latest_code)
