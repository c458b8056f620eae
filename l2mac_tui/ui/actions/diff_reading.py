"""Reading the changes like a pull request, and commenting on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.program.comments import location_of
from l2mac_tui.reports import report
from l2mac_tui.text import clip
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import RUN_IT, Editor, InstructionEdit, Note
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.diff_sheet import DiffSheet

_ROWS_ABOVE_A_HUNK = 5
_LONGEST_QUOTATION = 1500


class Reading(Actions):
    async def whole_diff(self) -> None:
        await self._open_changes("All changes of the run", self._span_of_run)
        remark = report.unlanded_work(self.view.state)
        if remark:
            self.screen.say(f"{remark} {self.screen.key_of('diff')} on an instruction shows its own.")

    async def diff(self) -> None:
        screen = self.screen
        instruction = self.view.instruction
        path = screen.files.path
        is_on_whole_history = screen.source is screen.history and screen.history.whole_run
        if screen.source is screen.files and path:
            get_span = partial(self._span_of_file, self.view.job, path)
            await self._open_changes(f"All changes to {path}", get_span)
        elif instruction is None or is_on_whole_history:
            await self.whole_diff()
        elif self.view.as_selected.history.span_of(instruction.id):
            get_span = partial(self._span_of_instruction, instruction.id)
            await self._open_changes(f"All changes of “{instruction.title}”", get_span)
        else:
            key = screen.key_of("whole_diff")
            raise Refusal(f"The selected instruction has changed no file. {key} shows the whole run's.")

    async def _open_changes(self, title: str, get_span: Callable[[], Span]) -> None:
        if self.view.shown.owned:
            await self.session.history.catch_up()
        await self.screen.open_side(ChangesPane(self.view, title, get_span), focus_viewer=True)

    def _span_of_run(self) -> Span:
        return self.view.state.whole_span

    def _span_of_file(self, job: str, path: str) -> Span:
        return self.view.state.in_lane(job).whole_span._replace(paths=[path])

    def _span_of_instruction(self, instruction: str) -> Span:
        state = self.view.state
        span = state.in_lane(instruction).history.span_of(instruction)
        if span is None:
            return state.whole_span._replace(paths=[])
        return span

    def _shown_diff(self) -> DiffSheet:
        """Return the diff that is on the screen, or refuse if there is none."""
        screen = self.screen
        sheet = screen.viewer.sheet
        if isinstance(sheet, DiffSheet) and sheet.files and screen.has_class("viewing"):
            return sheet
        raise Refusal(f"Open a diff first, with {screen.key_of('diff')} or {screen.key_of('whole_diff')}.")

    def next_file(self) -> None:
        self._jump_forward(self._shown_diff().file_starts, "file", rows_above=0)

    def previous_file(self) -> None:
        self._jump_back(self._shown_diff().file_starts, "file", rows_above=0)

    def next_hunk(self) -> None:
        self._jump_forward(self._shown_diff().hunk_starts, "hunk", rows_above=_ROWS_ABOVE_A_HUNK)

    def previous_hunk(self) -> None:
        self._jump_back(self._shown_diff().hunk_starts, "hunk", rows_above=_ROWS_ABOVE_A_HUNK)

    def _jump_forward(self, starts: list[int], noun: str, *, rows_above: int) -> None:
        cursor = self.screen.viewer.cursor
        later = [row for row in starts if row > cursor]
        if not later:
            raise Refusal(f"That is the last {noun}.")
        self._jump(later[0], rows_above)

    def _jump_back(self, starts: list[int], noun: str, *, rows_above: int) -> None:
        cursor = self.screen.viewer.cursor
        earlier = [row for row in starts if row < cursor]
        if not earlier:
            raise Refusal(f"That is the first {noun}.")
        self._jump(earlier[-1], rows_above)

    def _jump(self, row: int, rows_above: int) -> None:
        self.screen.viewer.jump(row, rows_above)
        self.screen.follow_viewer()

    async def seen(self) -> None:
        """Mark the file as seen and go to the next unseen one, or take the mark off."""
        sheet = self._shown_diff()
        changes = self.screen.side
        if not isinstance(changes, ChangesPane):
            raise Refusal(f"Open the changes first, with {self.screen.key_of('whole_diff')}.")
        if changes.files is not sheet.files:
            raise Refusal("The changes are being read again.")

        file = changes.files[changes.cursor]
        was_seen = changes.is_seen(file)
        await self.view.session.mark_seen(file.path, file.version, on=not was_seen)

        unseen = changes.next_unseen()
        if unseen is None:
            self.screen.say("You have seen every file.")
        elif was_seen:
            self.screen.say(f"{file.path} is no longer marked as seen.")
        else:
            self._jump(sheet.file_starts[unseen], rows_above=0)

    def select_lines(self) -> None:
        viewer = self.screen.viewer
        if self.screen.pane is not viewer:
            raise Refusal("Open a file or a diff first.")
        if viewer.anchor_row is None:
            viewer.anchor_row = viewer.cursor
        else:
            viewer.anchor_row = None
        viewer.refresh()

    async def comment(self) -> None:
        """Edit the comment at the cursor, or write a new one on the selected lines."""
        sheet = self._shown_diff()
        viewer = self.screen.viewer
        comments = self.view.session.state.reading.comments
        key = None
        if viewer.anchor_row is None:
            key = sheet.comment_at(viewer.cursor)
        if key is not None and key in comments:
            comment = comments[key]
        else:
            key = None
            comment = sheet.new_comment(*viewer.selection_rows)

        location = location_of(comment).replace("`", "")
        quotation = clip(comment.code, _LONGEST_QUOTATION)
        text = await self.ask(Note(f"Comment on {location}", quotation, comment.text, button="Save"))
        if text is not None:
            await self.view.session.comment(replace(comment, text=text), key)
            await viewer.show_again()

    async def comments(self) -> None:
        """Turn the comments into an instruction. If the run is done, run that at once."""
        program = self.session.program
        if not self.session.state.reading.comments:
            raise Refusal(f"There are no comments. In a diff, {self.screen.key_of('comment')} writes one on a line.")
        program.check_can_add()

        draft = program.comments_as_instruction()
        runs_at_once = self.session.state.done
        if runs_at_once:
            note = ""
            button = RUN_IT
        else:
            note = "It goes at the end of the program, and runs after the others."
            button = "Add it"
        wording = InstructionEdit(draft.title, draft.text)
        dialog = Editor("An instruction from your comments", wording, program.check_model, note, button=button)
        new = await self.ask(dialog)
        if not new:
            return

        self.view.past = None
        quoted_code = "\n".join(comment.code for comment in self.session.state.reading.comments.values())
        attachments = await program.attachments_of(new.text, earlier=quoted_code)
        self.view.picked = program.add_for_comments(new.title, new.text, new.model, attachments)
        self.screen.go_to(self.screen.instructions)
        if runs_at_once:
            self.session.go("instruction")
