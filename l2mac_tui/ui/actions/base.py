"""What the groups of actions share."""

import asyncio
from typing import TypeVar

from textual.screen import ModalScreen

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.session.session import Session
from l2mac_tui.ui.dialogs import CANCEL, Choice, Dialog, Option
from l2mac_tui.ui.form import note_outcome
from l2mac_tui.ui.pane_screen import NeedsTheRun, PaneScreen

_Answer = TypeVar("_Answer")
_DIALOG_POLL_SECONDS = 0.05


class Actions:
    def __init__(self, screen: PaneScreen) -> None:
        self.screen = screen
        self.view = screen.view

    @property
    def session(self) -> Session:
        """Return the run, to give it commands. To look at it, use `view.session`, which takes nothing over.

        An action must ask for this before it has the user type anything, since it may be started again.
        """
        session = self.view.shown.owned
        if not session:
            raise NeedsTheRun
        return session

    def own_the_run(self) -> None:
        """Have the run taken over now, before a dialog opens."""
        _ = self.session

    async def ask(self, dialog: Dialog[_Answer]) -> _Answer | None:
        """Show the dialog, and return its answer, or None if the user cancels it."""
        # A slow action must not open its dialog over that of a later action.
        while isinstance(self.screen.app.screen, ModalScreen):
            await asyncio.sleep(_DIALOG_POLL_SECONDS)
        answer = await self.screen.app.push_screen_wait(dialog)
        note_outcome(dialog, is_answered=answer is not None)
        return answer

    async def confirm(self, heading: str, text: str, button: str) -> bool:
        """Ask a yes-or-no question. `button` is the label for yes."""
        options = {"yes": Option("y", button), "no": CANCEL}
        answer = await self.ask(Choice(heading, text, options))
        return answer == "yes"

    def refuse_if_browsing_the_past(self) -> None:
        if self.view.past:
            raise Refusal(f"You are browsing the past. Press {self.screen.key_of('back')} to return first.")

    def selected_instruction(self) -> Instruction:
        """Return the instruction that an action should change, or refuse if there is none."""
        self.refuse_if_browsing_the_past()
        instruction = self.view.instruction
        if instruction is None:
            raise Refusal("Select an instruction first.")
        return instruction

    def instruction_under_cursor(self) -> Instruction:
        """Return the selected instruction, for a key that the user could mean for a file, a commit or a line."""
        screen = self.screen
        if screen.pane not in (screen.instructions, screen.context):
            raise Refusal(f"That key is for an instruction. Press {screen.key_of('instructions')} to go to those.")
        return self.selected_instruction()
