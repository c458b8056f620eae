"""The file that a run's task comes from, which the user may go on editing."""

import os
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import TaskFile
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import task_changes
from l2mac_tui.text import fingerprint, read_input, sendable, unix_lines


class Task(NamedTuple):
    text: str
    file: TaskFile | None = None


def as_stored(task: str) -> str:
    return sendable(redact(unix_lines(task).strip()))


def read(path: Path, root: Path, addition: str = "") -> Task:
    """Read a task for the store at `root`. A pipe cannot be read again, so it is not remembered."""
    text = read_input(path, "task file")
    if not text.strip():
        raise Refusal(f"The task file {path} is empty. Write what to build in it.")
    whole = "\n\n".join([text, addition]).strip()
    real = Path(os.path.realpath(path))
    if not real.is_file():
        return Task(whole)
    if real.is_relative_to(root):
        real = real.relative_to(root)
    return Task(whole, TaskFile(str(real), fingerprint(text), as_stored(addition)))


def read_again(state: State, root: Path) -> Task:
    """Return the task as the run's file has it now."""
    if not state.task_file:
        raise Refusal("This run has no task file. Say what should change, or give a new task with --task-file.")
    path = root / state.task_file.path
    # An agent could have put a link to any file of the user's in its place, or a pipe that never ends.
    if Path(os.path.realpath(path)) != path or not path.is_file():
        raise Refusal(f"The task file {path} is gone, or is no longer a plain file. Give it again with --task-file.")
    return read(path, root, state.task_file.addition)


def changes_on_disk(state: State, root: Path) -> task_changes.Changes:
    """Return how the file differs from the run's task. One that cannot be read has no changes."""
    try:
        return changes_in(state, read_again(state, root))
    except Refusal:
        return task_changes.Changes()


def changes_in(state: State, task: Task | None) -> task_changes.Changes:
    if task is None or (task.file and task.file == state.task_file):
        return task_changes.Changes()
    return task_changes.compare(state, as_stored(task.text))
