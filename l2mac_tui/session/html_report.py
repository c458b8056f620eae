"""Gathers what the HTML report shows of a stored run, and saves the page."""

import os
from contextlib import closing
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import html_page, patches
from l2mac_tui.session.stored import StoredRun, diff_of, open_for_reading
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk

_START_BYTES = 300


def save_html_report(run: StoredRun, file: Path) -> None:
    file = Path(os.path.realpath(file.expanduser()))
    try:
        _check_may_replace(file)
        page = _page_of(run)
        disk.put(file.parent, file.name, disk.FILE, page.encode())
    except OSError as error:
        raise Refusal(f"Cannot write {file}: {error.strerror}.") from error


def _check_may_replace(file: Path) -> None:
    if not file.exists():
        return
    if not file.is_file():
        raise Refusal(f"{file} is not a file. Name one, such as report.html.")
    with file.open("rb") as existing:
        start = existing.read(_START_BYTES)
    if start and html_page.SIGNATURE.encode() not in start:
        raise Refusal(f"{file} exists, and is not an earlier report. Name another file.")


def _page_of(run: StoredRun) -> str:
    with open_for_reading(run) as (read, store), closing(Journal(run.path)) as journal:
        state = read.state
        diffs = None
        if run.has_commits(state):
            diffs = _diffs_of(state, store)
        events = journal.read()
        timed = list(zip(journal.times(), events, strict=False))
        return html_page.render(state, journal, timed, diffs)


def _diffs_of(state: State, store: FileStore) -> dict[str, list[patches.FileDiff]]:
    diffs = {}
    for item in state.registry.instructions:
        span = state.history.span_of(item.id)
        if span and span.paths:
            diffs[item.id] = patches.parse(diff_of(store, span, in_full=True))
    return diffs
