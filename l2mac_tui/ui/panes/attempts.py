"""An instruction's attempts, and two of them side by side."""

from itertools import zip_longest

from textual.content import Content

from l2mac_tui.journal.state.commits import Span
from l2mac_tui.reports import narration, report
from l2mac_tui.session.attempts import Attempt
from l2mac_tui.text import count, one_line
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, diff_page
from l2mac_tui.ui.styling import BAD, GOOD, MUTED, PRIMARY, WARN, row, styled, thousands, wrapped
from l2mac_tui.ui.view import View

_LABELS = 8


def _facts(attempt: Attempt) -> dict[str, tuple[str, str]]:
    checked = attempt.checked
    usage = attempt.usage
    cost = f"{report.money(usage)}, {count(usage.requests, 'request')}, {thousands(usage.prompt + usage.output)} tokens"
    return {
        "Words": (one_line(attempt.draft.text, 400), ""),
        "Model": (attempt.model, ""),
        "Checks": (narration.verdicts(checked), BAD if checked.blocks else GOOD) if checked else ("not run", MUTED),
        "Cost": (cost, ""),
        "Changed": (count(len(attempt.span.paths), "file"), ""),
        "Summary": (one_line(attempt.completion.summary, 400), "") if attempt.completion else ("not finished", WARN),
    }


class AttemptsPane(SideList):
    def __init__(self, view: View, instruction: str, attempts: list[Attempt]) -> None:
        super().__init__(view, "attempts")
        self.instruction = instruction
        self._attempts = attempts
        self._present = next((n for n, attempt in enumerate(attempts) if attempt.is_present), len(attempts) - 1)
        self.cursor = self._other_than(self._present)
        number = view.state.registry.number_of(instruction)
        self.set_titles(styled("Attempts", (f" at #{number}", MUTED)))

    def _other_than(self, index: int) -> int:
        return self._present if index != self._present else index - 1 if index else min(1, len(self._attempts) - 1)

    @property
    def selected(self) -> Attempt:
        return self._attempts[self.cursor]

    def count(self) -> int:
        return len(self._attempts)

    def row(self, index: int) -> Content:
        attempt = self._attempts[index]
        sign = ("✓", GOOD) if attempt.completion else ("·", MUTED)
        left = styled(sign, f" Attempt {index + 1}", (" in use" if attempt.is_present else "", f"bold {PRIMARY}"))
        return row(left, styled((report.money(attempt.usage), MUTED)), self.room)

    def _table(self, numbers: list[int], width: int) -> list[Content]:
        room = max((width - _LABELS) // 2 - 1, 8)
        columns = [{"": (f"Attempt {n + 1}", f"bold {PRIMARY}"), **_facts(self._attempts[n])} for n in numbers]
        lines = []
        for name in columns[0]:
            cells = (wrapped([styled(column[name])], room) for column in columns)
            for label, *pieces in zip_longest([styled((name, MUTED))], *cells, fillvalue=styled()):
                padded = (styled(piece.truncate(room, pad=True), " ") for piece in pieces)
                lines.append(styled(label.truncate(_LABELS, pad=True), *padded).rstrip())
        return lines

    async def page(self) -> Page:
        """The selected one beside the one in use. Where there is only one, its own changes."""
        numbers = sorted({self.cursor, self._other_than(self.cursor)})
        old, new = (self._attempts[number].span for number in (numbers[0], numbers[-1]))
        between = Span(old.new, new.new, sorted({*old.paths, *new.paths}) or [""], old.new_base, new.new_base)
        title = " → ".join(f"Attempt {number + 1}" for number in numbers)
        return await diff_page(
            self._view, title, between if old is not new else old, lambda width: self._table(numbers, width)
        )
