"""Browsing the past, and going back to it."""

from dataclasses import replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.run_state import REVIEWING
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview
from l2mac_tui.text import brief_list
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Editor, InstructionEdit, Rollback
from l2mac_tui.ui.panes.attempts import AttemptsPane
from l2mac_tui.ui.panes.viewer import markdown_page
from l2mac_tui.ui.view import Past


class TimeTravel(Actions):
    async def browse(self) -> None:
        if record := self.screen.history.record:
            point = self.session.history.point_of_commit(record.commit.hash)
            state, files = await self.session.history.as_it_was(point)
            self.view.past = Past(point, state, files)
            self.view.picked = record.commit.label.instruction

    def _target(self) -> tuple[Point, str | None]:
        screen = self.screen
        history = self.session.history
        state = self.session.state
        only = screen.files.path if screen.source is screen.files else None
        if screen.source is screen.history:
            if not (record := screen.history.record):
                raise Refusal("There is no commit here to go back to.")
            return history.point_of_commit(record.commit.hash), None
        if screen.source is screen.files and not only:
            raise Refusal("Select a file to roll back just that file.")
        if self.view.past:
            return self.view.past.point, only
        if only is None and self.view.instruction is None:
            return history.before_last_review() if self.view.job == REVIEWING else history.before_last_replan(), None
        if only is None:
            return history.start_of(self.selected()), None
        if self.view.is_unlanded(only):
            raise Refusal("This version has not landed. Roll back to one of its commits in History instead.")
        if only in self.view.unsaved:
            return history.point_of_commit(state.position.head), only
        for record in reversed(state.history.commits):
            if any(change.path == only for change in record.commit.changes):
                return history.point_of_commit(record.parent), only
        raise Refusal("This run has not changed that file.")

    async def _preview(self, point: Point, only: str | None = None) -> Preview:
        if self.session.checking:  # or its dialog would open minutes later
            raise Refusal(f"The checks are running. {self.screen.key_of('interrupt')} stops them.")
        return await self.session.history.preview(point, only)

    async def _confirm_and_go(self, point: Point, only: str | None, heading: str = "") -> None:
        preview = await self._preview(point, only)
        if only and not preview.changes:
            raise Refusal(f"{only} is the same at {point.name}.")
        if scope := await self.ask(Rollback(preview, only, heading)):
            await self.session.history.roll_back(point, scope)
            self.view.past = self.view.picked = None
            if self.screen.side:
                self.screen.go_to(self.screen.instructions)
            self.screen.say(f"Rolled back to {point.name}. {self.screen.key_of('undo')} undoes it.")

    async def rollback(self) -> None:
        if isinstance(side := self.screen.side, AttemptsPane):
            await self._keep_attempt(side)
        else:
            await self._confirm_and_go(*self._target())

    async def undo(self) -> None:
        await self._confirm_and_go(self.session.history.before_last_rollback(), None, "Undo the last rollback")

    async def try_again(self) -> None:
        item = self.selected()
        program = self.session.program
        preview = await self._preview(self.session.history.start_of(item))
        later = [other.title for other in preview.undone if other.id != item.id]
        note = f"It starts from the files as they were before it. {self.screen.key_of('attempts')} compares attempts."
        note += (
            f" Later work is undone, and returns if you keep the old attempt: {brief_list(later, 3)}." if later else ""
        )
        mine = brief_list(preview.mine, 3)
        note += f" Files that you edited stay whole, with what agents wrote in them: {mine}." if preview.mine else ""
        drop = "Take those back too (the history keeps them)" if preview.mine else ""
        heading = f"Try instruction {self.session.state.registry.number_of(item.id)} again"
        wording = InstructionEdit(item.title, item.text, model=item.model or "", goes_on=True)
        if new := await self.ask(Editor(heading, wording, program.check_model, note, offer_drop=drop, does="Run it")):
            await program.try_again(item.id, new.title, new.text, new.model, keep_mine=not new.drop_writes)
            self.screen.go_to(self.screen.instructions)
            self.view.picked = item.id
            state = self.session.state
            if item.id not in [
                each.id for each in (state.registry.ready() if state.is_parallel else [state.current]) if each
            ]:
                raise Refusal(f"Another instruction comes first now. {self.screen.key_of('run')} runs both.")
            self.session.go("instruction", item.id)

    async def attempts(self) -> None:
        item = self.selected()
        if not (attempts := await self.session.history.attempts_at(item.id)):
            raise Refusal("This instruction has not run yet.")
        await self.screen.open_side(AttemptsPane(self.view, item.id, attempts))
        if len(attempts) == 1:
            self.screen.say(f"There is only one attempt. {self.screen.key_of('try_again')} makes another.")

    async def _keep_attempt(self, pane: AttemptsPane) -> None:
        attempt = pane.selected
        name = f"attempt {pane.cursor + 1}"
        if attempt.is_present:
            raise Refusal("That attempt is in use. Select another to keep it instead.")
        attempt = replace(attempt, point=replace(attempt.point, name=name))
        preview = await self._preview(attempt.point)
        if scope := await self.ask(Rollback(preview, None, f"Keep {name}", does="Keep it")):
            await self.session.program.keep_attempt(pane.instruction, attempt, scope)
            self.screen.go_to(self.screen.instructions)
            self.screen.say(f"Kept {name}. The other is not lost: {self.screen.key_of('attempts')} shows both.")

    def whole_history(self) -> None:
        self.screen.history.whole_run = not self.screen.history.whole_run
        self.screen.history.redraw()
        self.screen.follow_selection()

    async def blame(self) -> None:
        viewer = self.screen.viewer
        state = self.view.as_selected
        if self.screen.pane is not viewer or not viewer.page or not (path := viewer.page.path) or not viewer.page.text:
            raise Refusal("Open a file's source from Files, and put the cursor on a line.")
        if path in self.view.unsaved_here:
            raise Refusal("You have edited this file since its last commit, so its lines have moved.")
        commit = self.view.past.point.shown if self.view.past else state.position.head
        line = viewer.line_number
        record = await self.session.history.author_of_line(commit, path, line)
        owner = record and state.registry.by_id.get(record.commit.label.instruction or "")
        if record and owner:
            self.view.picked = owner.id
            who = f"instruction {state.registry.number_of(owner.id)}, “{owner.title}”, in {record.commit.hash[:7]}"
        else:
            who = f"you, in {record.commit.hash[:7]}" if record else "someone before this run"
        self.screen.say(f"Line {line} was written by {who}.")

    async def finish(self) -> None:
        if self.session.busy:
            raise Refusal("Pause the run first.")
        finished = await self.session.history.finish()
        title = f"Pull request for {finished.branch}"
        note = f"{self.screen.key_of('copy')} copies its source"
        dark = self.screen.app.current_theme.dark
        await self.screen.show_page(markdown_page(title, finished.description, note, dark=dark))
        self.screen.say(finished.news)
