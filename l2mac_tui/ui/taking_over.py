"""What the user sees while the screen takes a run over from another process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from l2mac_tui.errors import Refusal
from l2mac_tui.session.shown_run import Command
from l2mac_tui.ui.dialogs import Choice, Option
from l2mac_tui.ui.pane_screen import PaneScreen


@asynccontextmanager
async def taken_over(screen: PaneScreen, command: Command) -> AsyncIterator[None]:
    """Run the block as the run's owner. A dialog takes the keys meanwhile, since they may be meant for a text field."""
    view = screen.view
    shown = view.shown
    # The command is meant for what is selected now, and the turn may move the run on to the next instruction.
    followed_job = None if view.picked else view.job
    view.picked = view.job
    command_ended = asyncio.Event()
    withdrawn = asyncio.Event()
    dialog = None
    if shown.session.busy and not command.at_once:
        text = (
            "Another process has the run. It hands that over when this turn ends, so that no reply is lost. "
            f"To stop the turn instead, go back and press {screen.key_of('interrupt')}."
        )
        dialog = Choice("Taking the run over", text, {"back": Option("esc", "Back")})
        await screen.app.push_screen(dialog, lambda _: withdrawn.set())
    try:
        try:
            await shown.take_over(command, command_ended, withdrawn)
        finally:
            was_withdrawn = withdrawn.is_set()
            if dialog and dialog.is_active:
                await dialog.dismiss(None)
        if was_withdrawn:
            raise Refusal("It had been handed over already, so this screen has the run now.")
        yield
        if shown.session.busy and not shown.session.pausing:
            screen.say(f"This screen has the run now. {screen.key_of('quit')} can leave it running again.")
    finally:
        command_ended.set()
        if view.picked == followed_job:
            view.picked = None
