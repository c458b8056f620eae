"""Leaving the screen for an editor or a shell, and coming back."""

import os

from l2mac_tui.errors import Refusal
from l2mac_tui.text import printable
from l2mac_tui.ui import terminal
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.panes.changes import ChangesPane


class Outside(Actions):
    async def edit_file(self) -> None:
        if self.screen.pane is not self.screen.viewer:
            await self.screen.show_selection()
        path = self.screen.files.path if self.screen.pane is self.screen.files else None
        viewer = self.screen.viewer
        place = viewer.file_place
        if not (path := path or (place and place.path)):
            raise Refusal("Select a file first, or put the cursor on a line of one.")
        self.check_present()
        if self.view.is_unlanded(path):
            raise Refusal(f"This version of {path} has not landed. Send its agent a message, or edit it once it has.")
        if not (self.session.root / path).is_file():
            raise Refusal(f"{path} is no longer in the store.")
        command = terminal.editor_at(self.session.root / path, place.line if place else 1)
        status = await terminal.hand_over(self.screen.app, command, self.session.root)
        await self._come_back()
        if status:
            raise Refusal(f"{command[0]} ended with status {status}.")

    async def shell(self) -> None:
        variables = await self.session.shell_variables()
        shell = os.environ.get("SHELL") or "/bin/sh"
        going_on = " The run goes on meanwhile." if self.session.busy else ""
        greeting = f"A shell in {self.session.root}, with the project's environment and no sandbox.{going_on}\n"
        await terminal.hand_over(
            self.screen.app, [shell], self.session.root, variables, printable(f"{greeting}`exit` returns.\n")
        )
        await self._come_back()

    def suspend(self) -> None:
        self.screen.app.action_suspend_process()

    async def _come_back(self) -> None:
        if isinstance(changes := self.screen.side, ChangesPane):  # a diff shows only what is committed
            await self.session.history.save_edits()
            changes.read_again()
            await self.screen.show_selection()
