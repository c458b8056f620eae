"""What the groups of actions share."""

import asyncio
from typing import TypeVar

from textual.screen import ModalScreen

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.ui.dialogs import Dialog
from l2mac_tui.ui.pane_screen import PaneScreen

_Answer = TypeVar("_Answer")


class Actions:
    def __init__(self, screen: PaneScreen) -> None:
        self.screen = screen
        self.view = screen.view
        self.session = screen.view.session

    async def ask(self, dialog: Dialog[_Answer]) -> _Answer | None:
        while isinstance(self.screen.app.screen, ModalScreen):  # a slow action must not open over a later one's dialog
            await asyncio.sleep(0.05)
        return await self.screen.app.push_screen_wait(dialog)

    def check_present(self) -> None:
        if self.view.past:
            raise Refusal(f"You are browsing the past. Press {self.screen.key_of('back')} to return first.")

    def selected(self) -> Instruction:
        self.check_present()
        if (instruction := self.view.instruction) is None:
            raise Refusal("Select an instruction first.")
        return instruction
