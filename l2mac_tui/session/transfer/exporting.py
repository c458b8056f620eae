"""Writes a run to a file. It takes no lock, so a run that is at work is exported as it stands."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import encode
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.importers.program_files import save_program
from l2mac_tui.session.stored import StoredRun, locate_run
from l2mac_tui.session.transfer import archive, references
from l2mac_tui.session.transfer.portable import flags_left_behind, portable
from l2mac_tui.session.transfer.secrets import Secrets
from l2mac_tui.store import opening
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import packs
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import EXPORT_SUFFIX, is_byproduct, is_disposable
from l2mac_tui.text import brief_list, count


def export(root: Path, number: int | None, file: Path) -> list[str]:
    """Save the run in a new file or, if its name says so, only the program. Return what to tell the user."""
    stored = locate_run(root, number)
    if file.suffix.lower() == EXPORT_SUFFIX:
        return _export_run(stored, file)
    drafts = stored.read().state.registry.drafts()
    save_program(drafts, file)
    return [f"Saved {count(len(drafts), 'instruction')} in {file}."]


def _export_run(stored: StoredRun, file: Path) -> list[str]:
    if file.exists():
        raise Refusal(f"Cannot write {file}: File exists. Choose another name.")
    try:
        with tempfile.TemporaryDirectory() as scratch, closing(stored.repository):
            store = FileStore(stored.repository, Path(scratch, "store"), "", None)
            parts = Path(scratch, "parts")
            parts.mkdir()
            state = _write_parts(stored, store, parts)
            archive.write(parts, file)
    except OSError as error:
        raise Refusal(f"Cannot write {file}: {error.strerror}.") from error
    instructions = count(len(state.registry.instructions), "instruction")
    commits = count(len(state.history.commits), "commit")
    return [
        f"Saved the run in {file}: {state.phase}, with {instructions} and {commits}.",
        *_remarks(stored, state, file),
    ]


def _write_parts(stored: StoredRun, store: FileStore, folder: Path) -> State:
    run = stored.followed(store.objects)
    state = run.state
    if not stored.has_commits(state):
        raise Refusal(f"The commits of run {stored.number} are gone, so only its program can be exported, as .json.")
    secrets = Secrets(store.repository, run.events, state.start.base)
    events = [portable(event) for event in run.events]
    _write_journal(stored, events, secrets, folder)
    cut = _write_history(store, events, state, secrets, folder)
    manifest = archive.Manifest(
        prefix=store.repository.prefix,
        cut=cut,
        left_behind=flags_left_behind(state.settings),
    )
    (folder / archive.MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
    return state


def _write_journal(stored: StoredRun, events: list[ev.Event], secrets: Secrets, folder: Path) -> None:
    with closing(Journal(stored.path)) as journal:
        times = chain(journal.times(), repeat(time.time()))  # the user's latest commits are in no journal yet
        rows = ((at, *encode(event)) for event, at in zip(events, times, strict=False))
        _write_lines(folder / archive.EVENTS, ((at, kind, secrets.cut_from_json(data)) for at, kind, data in rows))
        _write_lines(folder / archive.BLOBS, ((name, secrets.cut_from_json(data)) for name, data in journal.blobs()))


def _write_lines(file: Path, rows: Iterable[object]) -> None:
    with file.open("w", encoding="ascii") as lines:
        lines.writelines(f"{json.dumps(row)}\n" for row in rows)


def _write_history(store: FileStore, events: list[ev.Event], state: State, secrets: Secrets, folder: Path) -> list[str]:
    """Pack the run's commits, and return those whose parents are left out."""
    repository = store.repository
    named = packs.commits_among(repository, references.commits_named(events))
    parents = packs.history_to_carry(repository, named, state.start.base)
    items = packs.objects_of(repository, parents)
    from_processes = {repository.prefix + path for path in _written_by_processes(events)}
    for item, data in packs.contents_of(repository, items):
        what = item.path or f"the commit {item.name[:7]}"
        secrets.refuse_if_in(data, what, is_from_a_process=item.path in from_processes)
    packs.write_pack(repository, items, folder / archive.PACK)

    if store.conversions.lfs.is_installed:  # nobody else has the bytes of the run's own files in LFS
        own_items = packs.objects_of(repository, named, but_not_in={state.start.base, state.history.base})
        for item, data in packs.contents_of(repository, own_items):
            lfs_file = store.conversions.lfs.content(data)
            if lfs_file:
                secrets.refuse_if_in(lfs_file.read_bytes(), item.path, is_from_a_process=item.path in from_processes)
                shutil.copyfile(lfs_file, folder / f"{archive.LFS_PREFIX}{lfs_file.name}")
    return sorted(commit for commit, own in parents.items() if not all(parent in parents for parent in own))


def _written_by_processes(events: list[ev.Event]) -> Iterator[str]:
    for event in map(ev.unwrapped, events):
        if isinstance(event, ev.Committed) and event.commit.label.origin == "command":
            yield from event.commit.paths


def _remarks(stored: StoredRun, state: State, file: Path) -> list[str]:
    root = stored.repository.root
    lines = []
    if disk.is_file_in(stored.repository.top, file):
        lines.append("It is in your work tree. No run commits it, but take care that you do not.")
    if state.running:
        lines.append("The run goes on here. What it does from now on is not in the file.")
    else:
        with opening.open_read_only(root) as store:
            status = store.status()
            unsaved, _left_out = store.differing(status.paths)
        if unsaved and status.branch == state.start.branch:
            lines.append(f"Not in it, since they are not committed: {brief_list(unsaved)}")
    touched: set[str] = set()
    for record in state.history.data:
        touched.update(record.event.changes, record.event.made)
    data = sorted(path for path in touched if not is_byproduct(path) and not is_disposable(root, path))
    if data:
        lines.append(f"Not in it, since they are out of history: {brief_list(data)}")
    return lines
