"""Browsing the past, and going back to it."""

from dataclasses import replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import REVIEWING, SETTING_UP
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview
from l2mac_tui.text import brief_list, count
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import RUN_IT, Editor, Fields, InstructionEdit, Rollback
from l2mac_tui.ui.panes.attempts import AttemptsPane
from l2mac_tui.ui.panes.viewer import markdown_page
from l2mac_tui.ui.view import SUMMARY, Past

_NAMES_LISTED = 3


class TimeTravel(Actions):
    async def browse(self) -> None:
        record = self.screen.history.record
        if record is None:
            return
        point = self.view.session.history.point_of_commit(record.commit.hash)
        state, files = await self.view.session.history.state_and_files_at(point)
        self.view.past = Past(point, state, files)
        self.view.picked = record.commit.label.instruction

    async def rollback(self) -> None:
        """Roll back to what is selected: an attempt, a commit, a file's last version or the start of a job."""
        screen = self.screen
        if isinstance(screen.side, AttemptsPane):
            await self._keep_attempt(screen.side)
        elif screen.source is screen.history:
            await self._confirm_rollback(self._point_of_selected_commit())
        elif screen.source is screen.files:
            path = screen.files.path
            if not path:
                raise Refusal("Select a file to roll back just that file.")
            await self._confirm_rollback(self._point_for_file(path), only_path=path)
        else:
            await self._confirm_rollback(self._point_for_selected_job())

    def _point_of_selected_commit(self) -> Point:
        record = self.screen.history.record
        if record is None:
            raise Refusal("There is no commit here to go back to.")
        return self.session.history.point_of_commit(record.commit.hash)

    def _point_for_file(self, path: str) -> Point:
        """Return the point that is being browsed, or else the one before the file's last change."""
        history = self.session.history
        state = self.session.state
        if self.view.past:
            return self.view.past.point
        if self.view.is_unlanded(path):
            raise Refusal("This version has not landed. Roll back to one of its commits in History instead.")
        if path in self.view.unsaved:
            return history.point_of_commit(state.position.head)
        for record in reversed(state.history.commits):
            if any(change.path == path for change in record.commit.changes):
                return history.point_of_commit(record.parent)
        raise Refusal("This run has not changed that file.")

    def _point_for_selected_job(self) -> Point:
        """Return the point that is being browsed, or else the one before the instruction, review or plan."""
        history = self.session.history
        if self.view.past:
            return self.view.past.point
        instruction = self.view.instruction
        if instruction:
            return history.start_of(instruction)
        if self.view.job == REVIEWING:
            return history.before_last_review()
        if self.view.job == SETTING_UP:
            raise Refusal("The set-up has changed no file. “setup” in the palette has it done again.")
        if self.view.job == SUMMARY:
            raise Refusal("Select the first instruction that should go back.")
        return history.before_last_replan()

    async def undo(self) -> None:
        point = self.session.history.before_last_rollback()
        dialog = Rollback(await self._preview(point), None, "Undo the last rollback", button="Undo it")
        await self._roll_back_if_agreed(dialog, point, "The rollback is undone.")

    async def _confirm_rollback(self, point: Point, only_path: str | None = None) -> None:
        """Show what a rollback would do, and carry it out if the user agrees."""
        preview = await self._preview(point, only_path)
        if only_path and not preview.changes:
            raise Refusal(f"{only_path} is the same at {point.name}.")
        news = f"Rolled back to {point.name}. {self.screen.key_of('undo')} offers to undo it."
        await self._roll_back_if_agreed(Rollback(preview, only_path), point, news)

    async def _roll_back_if_agreed(self, dialog: Rollback, point: Point, news: str) -> None:
        scope = await self.ask(dialog)
        if not scope:
            return

        await self.session.history.roll_back(point, scope)
        self.view.past = None
        self.view.picked = None
        if self.screen.side:
            self.screen.go_to(self.screen.instructions)
        self.screen.say(news)

    async def _preview(self, point: Point, only_path: str | None = None) -> Preview:
        # A preview would wait for the checks, so its dialog would open minutes later.
        if self.session.checking:
            raise Refusal(f"The checks are running. {self.screen.key_of('interrupt')} stops them.")
        return await self.session.history.preview(point, only_path)

    async def try_again(self) -> None:
        instruction = self.selected_instruction()
        preview = await self._preview(self.session.history.start_of(instruction))
        edited = await self.ask(self._try_again_dialog(instruction, preview))
        if not edited:
            return

        await self.session.program.try_again(
            instruction.id, edited.title, edited.text, edited.model, keep_mine=not edited.drop_writes
        )
        self.screen.go_to(self.screen.instructions)
        self.view.picked = instruction.id
        if self._can_run_now(instruction):
            self.session.go("instruction", instruction.id)
        else:
            self.screen.say(f"Another instruction comes first now. {self.screen.key_of('run')} runs both.")

    def _try_again_dialog(self, instruction: Instruction, preview: Preview) -> Editor:
        note = f"It starts from the files as they were before it. {self.screen.key_of('attempts')} compares attempts."
        later_titles = [other.title for other in preview.undone if other.id != instruction.id]
        if later_titles:
            listed = brief_list(later_titles, _NAMES_LISTED)
            note += f" Later work is undone, and returns if you keep the old attempt: {listed}."

        offer_drop = ""
        if preview.mine:
            listed = brief_list(preview.mine, _NAMES_LISTED)
            note += f" Files that you edited stay whole, with what agents wrote in them: {listed}."
            offer_drop = "Take those back too (the history keeps them)"

        heading = f"Try instruction {self.session.state.registry.number_of(instruction.id)} again"
        wording = InstructionEdit(
            instruction.title, instruction.text, model=instruction.model or "", cursor_at_end=True
        )
        return Editor(heading, wording, self.session.program.check_model, note, offer_drop=offer_drop, button=RUN_IT)

    def _can_run_now(self, instruction: Instruction) -> bool:
        state = self.session.state
        if state.is_parallel:
            return any(ready.id == instruction.id for ready in state.registry.ready())
        return state.current is not None and state.current.id == instruction.id

    async def attempts(self) -> None:
        instruction = self.selected_instruction()
        attempts = await self.view.session.history.attempts_at(instruction.id)
        if not attempts:
            raise Refusal("This instruction has not run yet.")
        await self.screen.open_side(AttemptsPane(self.view, instruction.id, attempts))
        if len(attempts) == 1:
            self.screen.say(f"There is only one attempt. {self.screen.key_of('try_again')} makes another.")

    async def _keep_attempt(self, pane: AttemptsPane) -> None:
        if pane.selected.is_current:
            raise Refusal("That attempt is in use. Select another to keep it instead.")
        name = f"attempt {pane.cursor + 1}"
        point = replace(pane.selected.point, name=name)
        attempt = replace(pane.selected, point=point)

        preview = await self._preview(point)
        scope = await self.ask(Rollback(preview, None, f"Keep {name}", button="Keep it"))
        if not scope:
            return
        await self.session.program.keep_attempt(pane.instruction, attempt, scope)
        self.screen.go_to(self.screen.instructions)
        self.screen.say(f"Kept {name}. The other is not lost: {self.screen.key_of('attempts')} shows both.")

    def whole_history(self) -> None:
        pane = self.screen.history
        pane.whole_run = not pane.whole_run
        pane.redraw()
        self.screen.follow_selection()

    async def finish(self) -> None:
        if self.view.session.busy:
            raise Refusal("Pause the run first.")
        state = self.session.state
        note = f"It gets one commit for each instruction. With no name, it is called {state.start.branch}-final."
        if state.reading.comments:
            comments = count(len(state.reading.comments), "comment")
            note += f" No agent has been sent your {comments}. {self.screen.key_of('comments')} does that."
        name = await self.ask(Fields("Make a branch", {"Name": ""}, lambda typed: typed[0].strip(), note))
        if name is None:
            return
        finished = await self.session.history.finish(name or None)
        page = markdown_page(
            title=f"Pull request for {finished.branch}",
            text=finished.description,
            note=f"{self.screen.key_of('copy')} copies its source",
            dark=self.screen.app.current_theme.dark,
        )
        await self.screen.show_page(page)
        self.screen.say(finished.news)
