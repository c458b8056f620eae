"""Chooses the pictures that an agent is shown: those that its own words name, as far as they fit."""

import base64
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.pictures import END_OF_NAME, BadPicture, has_picture_name, tokens_of
from l2mac_tui.prompting import mentions
from l2mac_tui.prompting.pages import all_notes
from l2mac_tui.prompting.roles import Role
from l2mac_tui.recording.pictures import Loaded, load, most_tokens, tokens_for
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import brief_list

OUTSIDE = ":"  # starts the name of a picture that is not from the store, as it starts those of the journal's texts
FAR_PATH_STARTS = ("/", "~", "..")  # a picture at such a path goes by its file name alone
_MOST_SHOWN = 12
_MOST_LISTED = 20


class Chosen(NamedTuple):
    shown: list[Loaded]
    section: str  # for the first message
    tokens: int


def words_of(state: State, role: Role) -> str:
    """Return the text in which a picture's name means that this agent needs the picture."""
    parts = [role.subject(state), all_notes(state.notes_for(role.name))]
    instruction = state.current
    if instruction:
        parts += instruction.reads
        parts += [requirement.text for requirement in state.requirements if requirement.id in instruction.covers]
    elif role.name == "reviewer":
        parts += [asked.words for _, asked in state.registry.replans]
        parts.append(state.task)
    return "\n".join(parts)


def named_in(text: str, attached: Mapping[str, Picture]) -> list[Picture]:
    """Return the pictures that the text names: by path or, where it has no path with that ending, by file name."""
    if not attached:
        return []
    spellings = (text, unquote(text), text.replace("\\", ""))  # a link may have %20, and a dropped file "\ "
    paths = [name.removeprefix(OUTSIDE) for name in attached]
    by_path = [path for path in paths if _is_in(path, spellings)]
    file_names = {posixpath.basename(path) for path in by_path}
    pictures = []
    for path, picture in zip(paths, attached.values(), strict=True):
        file_name = posixpath.basename(path)
        if path in by_path or (file_name not in file_names and _is_in(file_name, spellings)):
            pictures.append(picture)
    return pictures


def in_use(state: State) -> dict[str, Picture]:
    """Return, by name, the attached pictures that the user's words still name. They may have removed a note."""
    if not state.pictures:
        return {}
    parts = [state.task, all_notes(state.notes_for("planner"))]
    parts += [asked.words for _, asked in state.registry.replans]
    for instruction in state.registry.instructions:
        parts += [instruction.text, *instruction.reads]
    return {picture.name: picture for picture in named_in("\n".join(parts), state.pictures)}


def _is_in(name: str, texts: Iterable[str]) -> bool:
    whole_name = re.compile(rf"(?<![A-Za-z0-9_-]){re.escape(name)}(?![A-Za-z0-9])")
    return any(name in text and whole_name.search(text) for text in texts)


def stored(blobs: Blobs, pictures: Iterable[Picture]) -> list[Loaded]:
    return [Loaded(picture, blobs.get(picture.data)) for picture in pictures]


def scaled_for(window: int, loaded: Loaded) -> Loaded:
    """Return a stored picture as it is, unless this window is too small for it."""
    picture = loaded.picture
    if tokens_of(picture.width, picture.height) <= most_tokens(window):
        return loaded
    return load(picture.name, base64.b64decode(loaded.base64), most_tokens(window))


def choose(store: FileStore, state: State, role: Role, attached: list[Loaded], room: int) -> Chosen:
    """Choose for a first message, within `room` tokens. `attached` has the user's pictures that its words name."""
    by_name = {each.picture.name: each for each in attached}
    names = list(dict.fromkeys([*by_name, *_named_in_store(store, words_of(state, role))]))
    shown: list[Loaded] = []
    tokens = 0
    most = state.model.most_pictures
    most_shown = _MOST_SHOWN
    if most:  # some are left for what the agent will want to see
        most_shown = max(most // 2, 1)
    for name in names[:most_shown]:
        loaded = _from_store(store, name, state.window)  # an agent may have changed it since it was attached
        if not loaded and name in by_name:
            loaded = scaled_for(state.window, by_name[name])
        if not loaded:
            continue
        [size] = tokens_for([loaded.picture], most)
        if tokens + size <= room:
            shown.append(loaded)
            tokens += size

    lines = []
    users = in_use(state)
    shown_names = {each.picture.name for each in shown}
    others = [name for name in dict.fromkeys([*names, *users]) if name not in shown_names]
    if others and most != 0:
        lines.append(prompt("more_pictures", names=brief_list(others, _MOST_LISTED)))
    if users and role.name == "planner":
        lines.append(prompt("pictures_in_plan"))
    return Chosen(shown, "\n".join(lines), tokens)


def _named_in_store(store: FileStore, text: str) -> list[str]:
    if not END_OF_NAME.search(text):  # this spares a look at every path
        return []
    return [path for path in mentions.named_files(text, store.files) if has_picture_name(path)]


def _from_store(store: FileStore, path: str, window: int) -> Loaded | None:
    if path not in store.files:
        return None
    try:
        data = agent_files.read(store, agent_files.locate(store, path))
        return load(path, data or b"", most_tokens(window))
    except (CallError, BadPicture):  # read_file says why
        return None
