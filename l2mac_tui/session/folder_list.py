"""The list of this user's folders that have an unfinished run, for `runs --all`. Each entry is a link to a folder."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from l2mac_tui.config.settings import APP
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.stored import StoredRun, all_runs, locate_run_at_work
from l2mac_tui.text import fingerprint


class Unfinished(NamedTuple):
    run: StoredRun
    state: State | None  # None if its journal cannot be read


def _links() -> Path:
    return platformdirs.user_state_path(APP) / "folders"


def add_folder(root: Path) -> None:
    with suppress(OSError):  # it is listed already, or the list cannot be written, which is no reason to stop a run
        _links().mkdir(0o700, parents=True, exist_ok=True)
        (_links() / fingerprint(str(root))).symlink_to(root)


def unfinished_runs() -> list[Unfinished]:
    """Return each folder's run that is at work, or else its latest, unless that is done. Forget the other folders."""
    found = []
    for link in _links().glob("*"):
        with suppress(OSError, Refusal):  # the folder may be readable again later
            unfinished = _unfinished_in(link.readlink())
            if unfinished:
                found.append(unfinished)
            elif not any(run.owner() for run in all_runs(link.readlink())):  # or it could be given more to do
                link.unlink()
    return sorted(found, key=lambda each: each.run.repository.root)


def _unfinished_in(root: Path) -> Unfinished | None:
    if not all_runs(root):
        return None
    run = locate_run_at_work(root)
    try:
        state = run.read().state
    except Refusal:
        return Unfinished(run, None)
    if state.done or not run.has_commits(state):
        return None
    return Unfinished(run, state)
