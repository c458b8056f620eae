"""The commits of the selected instruction, or of the whole run, newest first."""

from textual.content import Content

from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, MUTED, PRIMARY, WARN, end_of, row, styled
from l2mac_tui.ui.view import View

_ORIGINS = {"user": ("you", ACCENT), "rollback": ("↺", WARN)}


class HistoryPane(Rows):
    def __init__(self, view: View) -> None:
        super().__init__("history")
        self._view = view
        self.whole_run = False
        self._commits: list[CommitRecord] = []
        self._owner: str | None = None

    @property
    def record(self) -> CommitRecord | None:
        return self._commits[-1 - self.cursor] if self._commits else None

    def count(self) -> int:
        return len(self._commits)

    def shows_cursor(self) -> bool:
        return self.has_focus

    def row(self, index: int) -> Content:
        record = self._commits[-1 - index]
        past = self._view.past
        commit = record.commit
        label = record.commit.label
        is_browsed = past is not None and past.point.shown == commit.hash
        number = None if self._owner else self._view.session.state.registry.number_of(label.instruction)
        right = styled(_ORIGINS.get(label.origin, (f"#{number}" if number else "", MUTED)))
        name = f"{self._view.session.state.history.hash_now(record)[:7]} " if self.room > 32 else ""
        subject = label.subject
        room = self.room - len(name) - right.cell_length - 2
        if label.origin == "agent" and commit.changes and len(subject) > room:
            verb = subject.partition(" ")[0]
            subject = f"{verb} {end_of(commit.changes[-1].path, room - len(verb) - 1)}"
        mark = ("▶" if is_browsed else "✗" if record.abandoned else " ", PRIMARY if is_browsed else MUTED)
        return row(
            styled(mark, (name, MUTED), (subject, f"strike {MUTED}" if record.abandoned else "")), right, self.room
        )

    def text_of(self, index: int) -> str:
        record = self._commits[-1 - index]
        return f"{self._view.session.state.history.hash_now(record)[:7]} {record.commit.label.subject}"

    def redraw(self) -> None:
        state = self._view.session.state
        instruction = self._view.instruction
        owner = None if self.whole_run or instruction is None else instruction.id
        commits = (
            [*state.history.commits_by.get(owner, ()), *state.unlanded(owner)] if owner else list(state.history.commits)
        )
        if owner != self._owner:
            self.cursor = 0
            self.scroll_y = 0
        elif self.cursor:  # stay on the same commit as newer ones arrive
            self.cursor += len(commits) - len(self._commits)
        self._owner = owner
        self._commits = commits
        self.empty = f"Each write {'of this instruction ' if owner else ''}appears here as a commit."
        if state.in_lane(owner).conflicts:
            self.empty = (
                "A conflict has left out all of its writes so far. Its agent has their text, and makes them again."
            )
        abandoned = sum(record.abandoned for record in commits)
        scope = f" #{self._view.state.registry.number_of(owner)}" if owner else " whole run"
        unlanded = len(state.unlanded(owner or ""))
        remark = f"{unlanded} not landed" if unlanded else f"✗ {abandoned} abandoned" if abandoned else ""
        self.set_titles(styled("History", (scope, MUTED)), styled(remark))
        self.changed()

    def on_resize(self) -> None:
        self.place(self.cursor)

    def selected_text(self) -> str:
        return self._view.session.state.history.hash_now(self.record) if self.record else ""
