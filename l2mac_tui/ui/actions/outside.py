"""Leaving the screen for an editor or a shell, and coming back."""

import os

from l2mac_tui.errors import Refusal
from l2mac_tui.text import printable
from l2mac_tui.ui import terminal
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.sheets import Location


class Outside(Actions):
    async def edit_file(self) -> None:
        if self.screen.pane is not self.screen.viewer:
            await self.screen.show_selection()
        path, line = self._selected_location()
        self.refuse_if_browsing_the_past()
        if self.view.is_unlanded(path):
            raise Refusal(f"This version of {path} has not landed. Send its agent a message, or edit it once it has.")
        root = self.view.session.root
        if not (root / path).is_file():
            raise Refusal(f"{path} is no longer in the store.")

        command = terminal.editor_at(root / path, line)
        status = await terminal.hand_over(self.screen.app, command, root)
        await self._reload_changes()
        if status:
            raise Refusal(f"{command[0]} ended with status {status}.")

    def _selected_location(self) -> Location:
        """Return the file that is selected in Files or in the viewer, and the line of the viewer's cursor."""
        screen = self.screen
        in_viewer = screen.viewer.location
        if screen.pane is screen.files and screen.files.path:
            line = in_viewer.line if in_viewer else 1
            return Location(screen.files.path, line)
        if in_viewer is None:
            raise Refusal("Select a file first, or put the cursor on a line of one.")
        return in_viewer

    async def shell(self) -> None:
        owned = self.view.shown.owned
        variables = await owned.shell_variables() if owned else {}
        shell = os.environ.get("SHELL") or "/bin/sh"
        root = self.view.session.root
        greeting = f"A shell in {root}, with the project's environment and no sandbox."
        if not owned:
            greeting = f"A shell in {root}, with no sandbox. Only the run's owner has the project's environment."
        if self.view.session.busy:
            greeting += " The run goes on meanwhile."
        greeting += "\n`exit` returns.\n"
        await terminal.hand_over(self.screen.app, [shell], root, variables, printable(greeting))
        await self._reload_changes()

    def suspend(self) -> None:
        self.screen.app.action_suspend_process()

    async def _reload_changes(self) -> None:
        """If a diff is open, bring the user's edits into it."""
        side = self.screen.side
        if isinstance(side, ChangesPane):
            if self.view.shown.owned:
                await self.session.history.save_edits()  # a diff shows only what is committed
            side.read_again()
            await self.screen.show_selection()
