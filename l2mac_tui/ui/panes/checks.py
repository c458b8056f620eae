"""Every check and test as they last ran, failures first, with all that they printed."""

import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.text import brief_list, count
from l2mac_tui.ui.panes.sheets import Place, Sheet, TextSheet
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, file_page, text_page
from l2mac_tui.ui.styling import BAD, GOOD, MUTED, PRIMARY, WARN, end_of, one_row, plain_lines, row, styled
from l2mac_tui.ui.view import View

# As a.py:3, a.ts(3,1) or File "a.py", line 3.
_LOCATION = re.compile(r'File "([^"\n]{1,500})", line (\d{1,9})|(?<![\w@.+/-])([\w@.+/-]{1,500}+)[:(]\[?(\d{1,9})')
_ERROR = re.compile(r"E\s|\s*(\w*Error\b|error\b|FAILED\b|not ok\b|[✕✖●])")


class _Entry(NamedTuple):
    sign: tuple[str, str]
    name: str
    remark: str = ""
    text: str = ""
    is_test: bool = False
    check: str = ""


def _sign(result: CheckResult) -> tuple[str, str]:
    if result.blocks:
        return "✗", BAD
    if result.blind:
        return "!", WARN
    return ("✓", GOOD) if result.status == "passed" else ("–", MUTED) if result.status == "not_run" else ("!", WARN)


class ChecksPane(SideList):
    def __init__(self, view: View, run_key: str) -> None:
        super().__init__(view, "checks")
        self.empty = f"No check has run yet. {run_key} runs them."
        self._checked: ev.Checked | None = None
        self._entries: list[_Entry] = []

    def count(self) -> int:
        return len(self._entries)

    def row(self, index: int) -> Content:
        entry = self._entries[index]
        if not entry.is_test:
            return styled(entry.sign, (f" {one_row(entry.name)}", "bold"), (f" {one_row(entry.remark)}", MUTED))
        room = self.room - 4 - (len(entry.remark) + 1 if entry.remark else 0)
        return row(styled("  ", entry.sign, f" {end_of(entry.name, room)}"), styled((entry.remark, MUTED)), self.room)

    def text_of(self, index: int) -> str:
        return self._entries[index].name

    def selected_text(self) -> str:
        return self._entries[self.cursor].name if self._entries else ""

    def redraw(self) -> bool:
        position = self._view.as_selected.position
        is_new = position.checked is not self._checked
        stale = position.unchecked if position.checked else []
        if is_new:
            selected = self.selected_text()
            self._checked = position.checked
            self._entries = self._listed(position.checked) if position.checked else []
            failing = [n for n, entry in enumerate(self._entries) if entry.sign[1] == BAD and entry.is_test]
            self.changed()
            self.place(next((n for n in failing if self._entries[n].name == selected), failing[0] if failing else 0))
        stale += self._view.unsaved_here
        tally = len(self._checked.failing) if self._checked else 0
        title = styled("Checks", (f" {count(tally, 'test')} failing" if tally else "", BAD))
        self.set_titles(title, styled((f"changed since: {brief_list(stale, 1)}" if stale else "", WARN)))
        super().redraw()
        return is_new

    def _listed(self, checked: ev.Checked) -> list[_Entry]:
        state = self._view.as_selected
        blobs = self._view.session.blobs
        details = blobs.get(checked.details) if checked.details else {}
        entries = []
        for result in sorted(checked.results, key=lambda result: (not result.blocks, result.status == "passed")):
            # An earlier release kept only the report.
            own = details.get(result.name) or {"output": blobs.get(checked.report), "failures": {}}
            heading = f"{result.heading}\n{result.blindness}" if result.blind else result.heading
            output = f"{heading}\n\n{own['output']}".rstrip()
            figures = f"blind: {result.blind}" if result.blind else result.summary
            entries.append(_Entry(_sign(result), result.name, figures, output, check=result.name))
            for test in sorted(own["failures"], key=state.tests.known_failures.__contains__):
                sign, remark = (("!", WARN), "old") if test in state.tests.known_failures else (("✗", BAD), "")
                entries.append(_Entry(sign, test, remark, own["failures"][test] or output, True, result.name))
        for name, sign, tests in (
            ("Gone or skipped", ("!", WARN), checked.lost),
            ("Passing", ("✓", GOOD), state.passing),
        ):
            if tests:
                entries.append(_Entry(sign, name, count(len(tests), "test"), "\n".join(sorted(tests))))
            entries += [_Entry(sign, t, "flaky" if t in state.tests.flaky else "", is_test=True) for t in sorted(tests)]
        return entries

    async def page(self) -> Page | None:
        if not self._entries:
            return None
        entry = self._entries[self.cursor]
        if entry.text:
            return self._output_page(entry)
        path, _, name = entry.name.partition("[")[0].partition("::")
        if path not in self._view.files:
            return text_page(entry.name, "Its runner did not say which file it is in.", "")
        source = (await file_page(self._view, path)).text
        name = re.split("::| > ", name)[-1]
        found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", source)
        return await file_page(self._view, path, line=source.count("\n", 0, found.start()) + 1 if found else 1)

    def _output_page(self, entry: _Entry) -> Page:
        files = self._view.files
        lines = entry.text.split("\n")
        # Where a runner gives no text for each test, the test's part of the whole output is shown first.
        is_whole = entry.is_test and entry.text.startswith(f"{entry.check}: ")
        title = entry.name.rpartition("::")[2]
        mentions = [number for number, line in enumerate(lines, 1) if title in line] if is_whole else []
        start = next((n for n in mentions if re.search("panicked|not ok|FAIL|✖", lines[n - 1])), 0) if mentions else 0

        def lay_out(width: int) -> Sheet:
            by_name = defaultdict(list)
            for path in files:
                by_name[path.rpartition("/")[2]].append(path)
            painted = plain_lines(entry.text)
            places = {}
            for number, line in enumerate(painted, 1):
                line = line.stylize(BAD) if _ERROR.match(line.plain) else line
                for found in _LOCATION.finditer(line.plain[:2000]):
                    named = posixpath.normpath(found[1] or found[3])
                    if meant := _file_meant(named, by_name.get(posixpath.basename(named), []), entry.check):
                        places[number] = Place(meant, int(found[2] or found[4]))
                        line = line.stylize(f"underline {PRIMARY}", *found.span())
                        break
                painted[number - 1] = line
            own = entry.name.partition("::")[0]

            def place_of(number: int) -> Place | None:
                """A line that names none leads to the next that does, or else to the last."""
                nearest = next((at for at in places if at >= number), max(places, default=0))
                return places.get(nearest) or (Place(own) if own in files else None)

            return TextSheet(painted, width, 0, place_of)

        return Page(entry.name, entry.text, lay_out, "output", line=start or None)


def _file_meant(named: str, namesakes: list[str], check: str) -> str | None:
    """A tool names a file from its own folder, or from the root of the disk."""
    if "site-packages/" in named or "node_modules/" in named:
        return None
    fitting = [path for path in namesakes if f"/{path}".endswith(f"/{named}") or named.endswith(f"/{path}")]
    return max(
        fitting,
        key=lambda path: (check.endswith(f" {path.removesuffix('/' + named)}"), path == named, len(path)),
        default=None,
    )
