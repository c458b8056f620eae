"""An instruction's attempts, and two of them side by side."""

from functools import partial
from itertools import zip_longest

from textual.content import Content

from l2mac_tui.journal.state.commits import Span
from l2mac_tui.reports import narration, report
from l2mac_tui.session.attempts import Attempt
from l2mac_tui.text import count, one_line
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, diff_page
from l2mac_tui.ui.styling import BAD, GOOD, MUTED, PRIMARY, WARN, row, styled, thousands
from l2mac_tui.ui.view import View
from l2mac_tui.ui.wrapping import wrapped

_LABEL_WIDTH = 8
_NARROWEST_COLUMN = 8
_LONGEST_CELL = 400


class AttemptsPane(SideList):
    def __init__(self, view: View, instruction: str, attempts: list[Attempt]) -> None:
        super().__init__(view, "attempts")
        self.instruction = instruction
        self._attempts = attempts
        self._in_use = _index_in_use(attempts)
        self.cursor = self._compared_with(self._in_use)
        number = view.state.registry.number_of(instruction)
        self.set_titles(styled("Attempts", (f" at #{number}", MUTED)))

    def _compared_with(self, index: int) -> int:
        """Return the attempt to show beside this one. That is the one in use or, for that one, its neighbour."""
        if index != self._in_use:
            return self._in_use
        if index > 0:
            return index - 1
        return min(1, len(self._attempts) - 1)

    @property
    def selected(self) -> Attempt:
        return self._attempts[self.cursor]

    def count(self) -> int:
        return len(self._attempts)

    def row(self, index: int) -> Content:
        attempt = self._attempts[index]
        sign = ("✓", GOOD) if attempt.completion else ("·", MUTED)
        left = styled(sign, f" Attempt {index + 1}")
        if attempt.is_current:
            left += styled((" in use", f"bold {PRIMARY}"))
        cost = styled((report.money(attempt.usage), MUTED))
        return row(left, cost, self.room)

    async def page(self) -> Page:
        """Compare the selected attempt with the one in use. If there is only one, show its own changes."""
        indexes = sorted({self.cursor, self._compared_with(self.cursor)})
        by_name = {f"Attempt {index + 1}": self._attempts[index] for index in indexes}
        spans = [attempt.span for attempt in by_name.values()]
        span = spans[0] if len(spans) == 1 else _span_between(*spans)
        title = " → ".join(by_name)
        return await diff_page(self._view, title, span, preface=partial(_table, by_name))


def _index_in_use(attempts: list[Attempt]) -> int:
    """Return the index of the attempt that is in use or, if none is, of the last."""
    for index, attempt in enumerate(attempts):
        if attempt.is_current:
            return index
    return len(attempts) - 1


def _span_between(earlier: Span, later: Span) -> Span:
    """Return the span from the result of one attempt to the result of another."""
    paths = sorted({*earlier.paths, *later.paths})
    return Span(earlier.new, later.new, paths or [""], earlier.new_base, later.new_base)


def _table(attempts: dict[str, Attempt], width: int) -> list[Content]:
    """Draw a table with a column of labels, and a column for each attempt."""
    column_width = max((width - _LABEL_WIDTH) // 2 - 1, _NARROWEST_COLUMN)
    columns = [_column(name, attempt) for name, attempt in attempts.items()]
    lines = []
    for label in columns[0]:
        label_lines = [styled((label, MUTED))]
        cells = [wrapped([column[label]], column_width) for column in columns]
        for label_piece, *cell_pieces in zip_longest(label_lines, *cells, fillvalue=styled()):
            line = label_piece.truncate(_LABEL_WIDTH, pad=True)
            for piece in cell_pieces:
                line += styled(piece.truncate(column_width, pad=True), " ")
            lines.append(line.rstrip())
    return lines


def _column(name: str, attempt: Attempt) -> dict[str, Content]:
    """Return the cells of an attempt's column, by the label of their row."""
    checks = ("not run", MUTED)
    if attempt.checked:
        colour = BAD if attempt.checked.blocks else GOOD
        checks = (narration.verdicts(attempt.checked), colour)

    summary = ("not finished", WARN)
    if attempt.completion:
        summary = (one_line(attempt.completion.summary, _LONGEST_CELL), "")

    usage = attempt.usage
    requests = count(usage.requests, "request")
    tokens = thousands(usage.prompt + usage.output)
    return {
        "": styled((name, f"bold {PRIMARY}")),
        "Words": styled(one_line(attempt.draft.text, _LONGEST_CELL)),
        "Model": styled(attempt.model),
        "Checks": styled(checks),
        "Cost": styled(f"{report.money(usage)}, {requests}, {tokens} tokens"),
        "Changed": styled(count(len(attempt.span.paths), "file")),
        "Summary": styled(summary),
    }
