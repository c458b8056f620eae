"""Finds what a journal's events name outside it. Those names reach git and the disk, so an import checks their form."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, is_dataclass

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Change, Commit, Picture, Upstream, Usage
from l2mac_tui.store.git.packs import HASH

BLOB_NAME = re.compile(r"[0-9a-f]{16,64}")
_INSTRUCTION_ID = re.compile(r"i[0-9]{1,9}")
_MEDIA_TYPE = re.compile(r"image/[a-z]{3,4}")
_BRANCH = re.compile(r"l2mac[/-][\w-]{1,100}")


def _parts_of(value: object) -> Iterator[object]:
    """Yield each event and record within the value, and the value itself if it is one."""
    inner: Iterable[object] = ()
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, tuple | list):
        inner = value
    elif is_dataclass(value):
        yield value
        inner = [getattr(value, name) for name in value.__dataclass_fields__]
    for each in inner:
        if each and not isinstance(each, str | int | float):
            yield from _parts_of(each)


def commits_named(events: Sequence[ev.Event]) -> set[str]:
    commits: set[str] = set()
    for part in _parts_of(events):
        commits.update(_commits_in(part))
    return commits


def _commits_in(part: object) -> list[str]:
    match part:
        case Commit():
            return [part.hash]
        case ev.RunStarted():
            return [part.base]
        case Upstream():
            return [part.base, *part.copies, *part.copies.values()]
        case ev.RollbackBegan():
            return [part.commit, part.base or part.commit]
        case ev.CaughtUp():
            return [part.base, *part.commits]
        case ev.LandingBegan():
            return [part.parent]
        case ev.Completed():
            return list(part.given_up_in)
    return []


def _paths_in(part: object) -> list[str]:
    match part:
        case Change() | ev.Comment():
            return [part.path]
        case ev.WriteBegan():
            return [part.path, part.moved_from or part.path]
        case Upstream():
            return list(part.own)
        case ev.RolledBack():
            return list(part.kept)
        case ev.CaughtUp():
            return [*part.changed, *part.conflicts, *part.lost_data]
        case ev.Checked():
            return list(part.changed_under)
    return []


def _instruction_ids_in(part: object) -> list[str]:
    """Return the ids that the event gives out. The fold lets other events name only those."""
    match part:
        case ev.Planned() | ev.Revised():
            return list(part.instructions)
        case ev.Edited():
            return [part.instruction]
    return []


def is_inside(path: str) -> bool:
    """Tell whether the path stays in its folder, and out of git's own."""
    return "\0" not in path and not {"", ".", "..", ".git"}.intersection(path.lower().split("/"))


def check(events: Sequence[ev.Event]) -> None:
    """Raise ValueError if the events hold anything that this program would not have written, and that could do harm."""
    total = Usage()  # an ACP agent's report can take back estimated tokens, but never more than were counted
    for seq, event in enumerate(events, 1):
        for part in _parts_of(event):
            is_overdrawn = False
            if isinstance(part, Usage):
                total += part
                is_overdrawn = min(astuple(total)) < 0
            if is_overdrawn or not _is_sound(part, seq):
                raise ValueError(f"event {seq} has a value that no run could have")


def _is_sound(part: object, seq: int) -> bool:
    match part:
        case Usage():  # a negative cost would lift the limit
            return part.cost >= 0
        case Picture():
            return bool(BLOB_NAME.fullmatch(part.data) and _MEDIA_TYPE.fullmatch(part.media_type))
        case ev.FileSeen():
            return part.blob is None or bool(HASH.fullmatch(part.blob))
        case ev.RunStarted() if not _BRANCH.fullmatch(part.branch):
            return False
        case ev.RolledBack() if not 1 <= part.to < seq:
            return False
    return (
        all(map(HASH.fullmatch, _commits_in(part)))
        and all(map(is_inside, _paths_in(part)))
        and all(map(_INSTRUCTION_ID.fullmatch, _instruction_ids_in(part)))
    )
