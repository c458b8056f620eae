"""Reading the changes like a pull request, and commenting on them."""

from collections.abc import Callable
from dataclasses import replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.comments import place_of
from l2mac_tui.reports import report
from l2mac_tui.text import clip
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Editor, InstructionEdit, Note
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.diff_sheet import DiffSheet


class Reading(Actions):
    async def _open(self, title: str, span: Callable[[State], Span | None]) -> None:
        def now() -> Span:
            return span(self.view.state) or self.view.state.whole_span._replace(paths=[])

        await self.session.history.catch_up()
        await self.screen.open_side(ChangesPane(self.view, title, now), focus_viewer=True)

    async def whole_diff(self) -> None:
        await self._open("All changes of the run", lambda state: state.whole_span)
        if remark := report.unlanded_work(self.view.state):
            self.screen.say(f"{remark} {self.screen.key_of('diff')} on an instruction shows its own.")

    async def diff(self) -> None:
        screen = self.screen
        item = self.view.instruction
        if screen.source is screen.files and (path := screen.files.path):
            job = self.view.job
            await self._open(
                f"All changes to {path}", lambda state: state.in_lane(job).whole_span._replace(paths=[path])
            )
        elif item is None or (screen.history.whole_run and screen.source is screen.history):
            await self.whole_diff()
        elif self.view.as_selected.history.span_of(item.id):
            await self._open(
                f"All changes of “{item.title}”", lambda state: state.in_lane(item.id).history.span_of(item.id)
            )
        else:
            raise Refusal(
                f"The selected instruction has changed no file. {screen.key_of('whole_diff')} shows the whole run's."
            )

    @property
    def _sheet(self) -> DiffSheet:
        sheet = self.screen.viewer.sheet
        if not (isinstance(sheet, DiffSheet) and sheet.files and self.screen.has_class("viewing")):
            raise Refusal(
                f"Open a diff first, with {self.screen.key_of('diff')} or {self.screen.key_of('whole_diff')}."
            )
        return sheet

    def _jump(self, starts: list[int], step: int, what: str) -> None:
        viewer = self.screen.viewer
        beyond = [row for row in starts[::step] if (row - viewer.cursor) * step > 0]
        if not beyond:
            raise Refusal(f"That is the {'last' if step > 0 else 'first'} {what}.")
        viewer.jump(beyond[0], 0 if what == "file" else 5)
        self.screen.follow_viewer()

    def next_file(self) -> None:
        self._jump(self._sheet.file_starts, 1, "file")

    def previous_file(self) -> None:
        self._jump(self._sheet.file_starts, -1, "file")

    def next_hunk(self) -> None:
        self._jump(self._sheet.hunk_starts, 1, "hunk")

    def previous_hunk(self) -> None:
        self._jump(self._sheet.hunk_starts, -1, "hunk")

    def seen(self) -> None:
        sheet = self._sheet
        changes = self.screen.side
        if not isinstance(changes, ChangesPane):
            raise Refusal(f"Open the changes first, with {self.screen.key_of('whole_diff')}.")
        if changes.files is not sheet.files:
            raise Refusal("The changes are being read again.")
        files = changes.files
        here = changes.cursor
        is_seen = not changes.is_seen(files[here])
        self.session.history.mark_seen(files[here].path, files[here].version, on=is_seen)
        unseen = [at for at in (*range(here, len(files)), *range(here)) if not changes.is_seen(files[at])]
        if not unseen:
            self.screen.say("You have seen every file.")
        elif not is_seen:
            self.screen.say(f"{files[here].path} is no longer marked as seen.")
        else:
            self.screen.viewer.jump(sheet.file_starts[unseen[0]], 0)
            self.screen.follow_viewer()

    def select_lines(self) -> None:
        viewer = self.screen.viewer
        if self.screen.pane is not viewer:
            raise Refusal("Open a file or a diff first.")
        viewer.anchor_row = viewer.cursor if viewer.anchor_row is None else None
        viewer.refresh()

    async def comment(self) -> None:
        sheet = self._sheet
        viewer = self.screen.viewer
        key = sheet.comment_at(viewer.cursor) if viewer.anchor_row is None else None
        earlier = self.session.state.reading.comments.get(key or 0)
        comment = earlier or sheet.quotation(*viewer.selection_rows)
        heading = f"Comment on {place_of(comment).replace('`', '')}"
        text = await self.ask(Note(heading, clip(comment.code, 1500), comment.text, does="Save"))
        if text is not None:
            self.session.program.comment(replace(comment, text=text), key if earlier else None)
            await viewer.show_again()

    async def comments(self) -> None:
        program = self.session.program
        if not self.session.state.reading.comments:
            raise Refusal(f"There are no comments. In a diff, {self.screen.key_of('comment')} writes one on a line.")
        program.check_can_add()
        draft = program.comments_as_instruction()
        is_next = self.session.state.done
        dialog = Editor(
            "An instruction from your comments",
            InstructionEdit(draft.title, draft.text),
            program.check_model,
            "" if is_next else "It goes at the end of the program, and runs after the others.",
            does="Run it" if is_next else "Add it",
        )
        if new := await self.ask(dialog):
            self.view.past = None
            self.view.picked = program.add_for_comments(new.title, new.text, new.model)
            self.screen.go_to(self.screen.instructions)
            if is_next:
                self.session.go("instruction")
