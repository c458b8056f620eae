"""Reads an exported run and checks all of it, away from the user's repository."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from l2mac_tui.errors import StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import TooNew, decode, is_too_new
from l2mac_tui.journal.database import StoredBlob
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.transfer import archive, references
from l2mac_tui.session.transfer.portable import portable
from l2mac_tui.store.git import packs
from l2mac_tui.text import one_line

_EVENT_ROW = TypeAdapter(tuple[float, str, str])
_BLOB_ROW = TypeAdapter(tuple[str, str])
_LATEST_TIME = 1e11  # seconds
# Whatever the fold may raise for events that make no sense.
_DAMAGE = (TooNew, ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError)


@dataclass(frozen=True)
class Export:
    folder: Path  # of its parts
    manifest: archive.Manifest
    times: list[float]
    events: list[ev.Event]
    state: State
    pack: packs.CheckedPack

    def blobs(self) -> Iterator[StoredBlob]:
        return _blobs_in(self.folder)

    @property
    def lfs_files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{archive.LFS_PREFIX}*"))


@contextmanager
def open_export(file: Path) -> Iterator[Export]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        manifest = archive.unpack(file, folder)
        try:
            times, events = _events_in(folder)
            references.check(events)
            state = state_at(events, len(events))
            _check_blobs(folder)
            _check_manifest(manifest)
        except _DAMAGE as error:
            if is_too_new(error):
                raise archive.Unusable(file, archive.NEWER) from error
            raise archive.Unusable(file, f"its journal is damaged ({one_line(str(error))})") from error
        with closing(_checked_pack(file, folder, manifest, state)) as pack:
            yield Export(folder, manifest, times, events, state, pack)


def _events_in(folder: Path) -> tuple[list[float], list[ev.Event]]:
    times = []
    events = []
    with (folder / archive.EVENTS).open("rb") as lines:
        for line in lines:
            at, kind, data = _EVENT_ROW.validate_json(line)
            if not 0 <= at < _LATEST_TIME:
                raise ValueError("an event has no real time")
            times.append(at)
            events.append(portable(decode(kind, data)))
    return times, events


def _blobs_in(folder: Path) -> Iterator[StoredBlob]:
    with (folder / archive.BLOBS).open("rb") as lines:
        yield from map(_BLOB_ROW.validate_json, lines)


def _check_blobs(folder: Path) -> None:
    for name, data in _blobs_in(folder):
        json.loads(data)
        if not references.BLOB_NAME.fullmatch(name):
            raise ValueError("a text has no proper name")


def _check_manifest(manifest: archive.Manifest) -> None:
    prefix = manifest.prefix
    is_prefix_sound = not prefix or (prefix.endswith("/") and references.is_inside(prefix.removesuffix("/")))
    if not is_prefix_sound or not all(map(packs.HASH.fullmatch, manifest.cut)):
        raise ValueError("the manifest has a value that no run could have")


def _checked_pack(file: Path, folder: Path, manifest: archive.Manifest, state: State) -> packs.CheckedPack:
    try:
        pack = packs.CheckedPack(folder / archive.PACK, manifest.cut, folder / "repository")
        needed = {state.start.base, state.history.base, *(position.head for position in state.positions), *manifest.cut}
        if packs.commits_among(pack.repository, needed) != needed:
            raise packs.BadPack("it lacks some of the run's commits")
        pack.check_can_be_checked_out(state.position.head, manifest.prefix)
    except StoreError as error:
        raise archive.Unusable(file, f"git refuses its commits ({error})") from error
    except packs.BadPack as problem:
        raise archive.Unusable(file, str(problem)) from problem
    return pack
