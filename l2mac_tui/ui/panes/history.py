"""The commits of the selected instruction, or of the whole run, newest first."""

from textual.content import Content

from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, MUTED, PRIMARY, WARN, end_of, row, styled
from l2mac_tui.ui.view import View

_ORIGINS = {"user": ("you", ACCENT), "rollback": ("↺", WARN)}
_HASH_LENGTH = 7
_MEASURED_COMMITS = 100
_ROOM_FOR_ORIGIN = 3
_ROW_MARGINS = 2  # the mark, and the space before the origin


class HistoryPane(Rows):
    def __init__(self, view: View) -> None:
        super().__init__("history")
        self._view = view
        self.whole_run = False
        self._commits: list[CommitRecord] = []  # oldest first
        self._instruction_id: str | None = None  # whose commits these are; None for the whole run

    @property
    def record(self) -> CommitRecord | None:
        if not self._commits:
            return None
        return self._record_at(self.cursor)

    def _record_at(self, index: int) -> CommitRecord:
        return self._commits[-1 - index]

    def _hash_of(self, record: CommitRecord) -> str:
        return self._view.session.state.history.hash_now(record)

    def count(self) -> int:
        return len(self._commits)

    def shows_cursor(self) -> bool:
        return self.has_focus

    def row(self, index: int) -> Content:
        record = self._record_at(index)
        origin = self._origin_of(record)
        short_hash = ""
        if self.room > self.wanted_width + _HASH_LENGTH:
            short_hash = f"{self._hash_of(record)[:_HASH_LENGTH]} "
        subject = _subject_of(record, self.room - len(short_hash) - origin.cell_length - _ROW_MARGINS)
        subject_style = f"strike {MUTED}" if record.abandoned else ""
        left = styled(self._mark_of(record), (short_hash, MUTED), (subject, subject_style))
        return row(left, origin, self.room)

    def _mark_of(self, record: CommitRecord) -> tuple[str, str]:
        past = self._view.past
        if past and past.point.shown == record.commit.hash:
            return "▶", PRIMARY
        if record.abandoned:
            return "✗", MUTED
        return " ", MUTED

    def _origin_of(self, record: CommitRecord) -> Content:
        """Draw what made the commit. An instruction is named only in the list for the whole run."""
        label = record.commit.label
        if label.origin in _ORIGINS:
            return styled(_ORIGINS[label.origin])
        if self._instruction_id:
            return styled()
        number = self._view.session.state.registry.number_of(label.instruction)
        if not number:
            return styled()
        return styled((f"#{number}", MUTED))

    def text_of(self, index: int) -> str:
        record = self._record_at(index)
        return f"{self._hash_of(record)[:_HASH_LENGTH]} {record.commit.label.subject}"

    def selected_text(self) -> str:
        if self.record is None:
            return ""
        return self._hash_of(self.record)

    def redraw(self) -> None:
        state = self._view.session.state
        instruction = self._view.instruction
        if instruction is None or self.whole_run:
            instruction_id = None
            commits = list(state.history.commits)
        else:
            instruction_id = instruction.id
            commits = [*state.history.commits_by.get(instruction.id, ()), *state.unlanded(instruction.id)]

        if instruction_id != self._instruction_id:
            self.cursor = 0
            self.scroll_y = 0
        elif self.cursor:  # stay on the same commit as newer ones arrive
            self.cursor += len(commits) - len(self._commits)
        self._instruction_id = instruction_id
        self._commits = commits
        self.empty = self._text_when_empty()
        # This goes by the whole run, so that the column keeps its width as the selection moves.
        recent = [record.commit.label for record in state.history.commits[-_MEASURED_COMMITS:]]
        longest = max((len(label.subject) for label in recent if label.origin == "agent"), default=0)
        self.wanted_width = longest + _ROW_MARGINS + _ROOM_FOR_ORIGIN
        self._update_titles()
        self.changed()

    def _text_when_empty(self) -> str:
        if self._view.session.state.in_lane(self._instruction_id).conflicts:
            return "A conflict has left out all of its writes so far. Its agent has their text, and makes them again."
        if self._instruction_id:
            return "Each write of this instruction appears here as a commit."
        return "Each write appears here as a commit."

    def _update_titles(self) -> None:
        scope = " whole run"
        unlanded = 0
        if self._instruction_id:
            scope = f" #{self._view.state.registry.number_of(self._instruction_id)}"
            unlanded = len(self._view.session.state.unlanded(self._instruction_id))

        abandoned = sum(record.abandoned for record in self._commits)
        subtitle = ""
        if unlanded:
            subtitle = f"{unlanded} not landed"
        elif abandoned:
            subtitle = f"✗ {abandoned} abandoned"
        self.set_titles(styled("History", (scope, MUTED)), styled(subtitle))

    def on_resize(self) -> None:
        self.move_cursor(self.cursor)


def _subject_of(record: CommitRecord, room: int) -> str:
    """Return the commit's subject. If an agent's is too long, keep its verb and the end of the path."""
    commit = record.commit
    subject = commit.label.subject
    if commit.label.origin != "agent" or not commit.changes or len(subject) <= room:
        return subject
    verb = subject.partition(" ")[0]
    path = end_of(commit.changes[-1].path, room - len(verb) - 1)
    return f"{verb} {path}"
