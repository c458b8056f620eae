"""Every check and test as they last ran, failures first, with all that they printed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.text import brief_list, count
from l2mac_tui.ui.panes.check_output import output_page
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, file_page, text_page
from l2mac_tui.ui.styling import BAD, GOOD, MUTED, WARN, end_of, one_row, row, styled
from l2mac_tui.ui.view import View

_PASSED = ("✓", GOOD)
_FAILED = ("✗", BAD)
_WARNING = ("!", WARN)
_NOT_RUN = ("–", MUTED)
_TEST_INDENT = 4  # columns, with the sign


class _Entry(NamedTuple):
    """A row of the list: a check, a test, or the heading of a group of tests."""

    sign: tuple[str, str]
    name: str
    remark: str = ""
    output: str = ""
    is_test: bool = False
    check: str = ""  # the name of the check that printed the output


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
        room = self.room - _TEST_INDENT
        if entry.remark:
            room -= len(entry.remark) + 1
        left = styled("  ", entry.sign, f" {end_of(entry.name, room)}")
        return row(left, styled((entry.remark, MUTED)), self.room)

    def text_of(self, index: int) -> str:
        return self._entries[index].name

    def selected_text(self) -> str:
        if not self._entries:
            return ""
        return self._entries[self.cursor].name

    def redraw(self) -> bool:
        state = self._view.as_selected
        has_new_results = state.position.checked is not self._checked
        if has_new_results:
            self._load_results(state)
        self._update_titles(state)
        super().redraw()
        return has_new_results

    def _load_results(self, state: State) -> None:
        selected_name = self.selected_text()
        self._checked = state.position.checked
        self._entries = []
        if self._checked:
            self._entries = _all_entries(self._checked, state, self._view.session.blobs)
        self.changed()
        self.move_cursor(self._index_to_select(selected_name))

    def _index_to_select(self, selected_name: str) -> int:
        """Stay on the selected test if it still fails. Otherwise go to the first that fails, or to the top."""
        failing = [index for index, entry in enumerate(self._entries) if entry.is_test and entry.sign == _FAILED]
        if not failing:
            return 0
        for index in failing:
            if self._entries[index].name == selected_name:
                return index
        return failing[0]

    def _update_titles(self, state: State) -> None:
        title = styled("Checks")
        if self._checked and self._checked.failing:
            title += styled((f" {count(len(self._checked.failing), 'test')} failing", BAD))

        changed_since: list[str] = []
        if self._checked:
            changed_since += state.position.unchecked
        changed_since += self._view.unsaved_here
        subtitle = styled()
        if changed_since:
            subtitle = styled((f"changed since: {brief_list(changed_since, 1)}", WARN))
        self.set_titles(title, subtitle)

    async def page(self) -> Page | None:
        if not self._entries:
            return None
        entry = self._entries[self.cursor]
        if entry.output:
            return output_page(entry.name, entry.output, entry.check, self._view.files, is_test=entry.is_test)
        return await self._source_page(entry.name)

    async def _source_page(self, test: str) -> Page:
        """Return the test's file, opened at the line that first names the test."""
        without_parameters = test.partition("[")[0]
        path, _, qualified_name = without_parameters.partition("::")
        if path not in self._view.files:
            return text_page(test, "Its runner did not say which file it is in.")

        page = await file_page(self._view, path)
        name = re.split("::| > ", qualified_name)[-1]
        found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", page.text)
        line = 1
        if found:
            line += page.text.count("\n", 0, found.start())
        return await file_page(self._view, path, line=line)


def _details_of(checked: ev.Checked, blobs: Blobs) -> Json:
    """Return each check's output and failures. A round that has no details shows its report for every check."""
    if checked.details:
        return dict(blobs.get(checked.details))
    report = blobs.get(checked.report)
    return {result.name: {"output": report, "failures": {}} for result in checked.results}


def _all_entries(checked: ev.Checked, state: State, blobs: Blobs) -> list[_Entry]:
    details = _details_of(checked, blobs)
    worst_first = sorted(
        checked.results, key=lambda result: (not result.blocks, result.status == "passed", result.kind != "tests")
    )
    entries = []
    for result in worst_first:
        entries += _entries_of_check(result, details[result.name], state.tests.known_failures)
    entries += _entries_of_group("Gone or skipped", _WARNING, checked.lost, state.tests.flaky)
    entries += _entries_of_group("Passing", _PASSED, state.passing, state.tests.flaky)
    return entries


def _entries_of_check(result: CheckResult, details: Json, known_failures: Collection[str]) -> list[_Entry]:
    """Return the rows for a check and its failed tests. The known failures come last."""
    heading = result.heading
    remark = result.summary
    if result.blind:
        heading += f"\n{result.blindness}"
        remark = f"blind: {result.blind}"
    output = f"{heading}\n\n{details['output']}".rstrip()
    entries = [_Entry(sign_of(result), result.name, remark, output, check=result.name)]

    failures = details["failures"]
    for test in sorted(failures, key=lambda test: test in known_failures):
        test_output = failures[test] or output
        if test in known_failures:
            entries.append(_Entry(_WARNING, test, "old", test_output, is_test=True, check=result.name))
        else:
            entries.append(_Entry(_FAILED, test, "", test_output, is_test=True, check=result.name))
    return entries


def _entries_of_group(name: str, sign: tuple[str, str], tests: Collection[str], flaky: Collection[str]) -> list[_Entry]:
    if not tests:
        return []
    in_order = sorted(tests)
    entries = [_Entry(sign, name, count(len(tests), "test"), output="\n".join(in_order))]
    for test in in_order:
        remark = "flaky" if test in flaky else ""
        entries.append(_Entry(sign, test, remark, is_test=True))
    return entries


def sign_of(result: CheckResult) -> tuple[str, str]:
    if result.blocks:
        return _FAILED
    if result.blind:
        return _WARNING
    if result.status == "passed":
        return _PASSED
    if result.status == "not_run":
        return _NOT_RUN
    return _WARNING
