"""Seeing and running the checks."""

from l2mac_tui.errors import Refusal
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.panes.checks import ChecksPane


class Checking(Actions):
    async def checks(self) -> None:
        pane = ChecksPane(self.view, run_key=self.screen.key_of("run_checks"))
        await self.screen.open_side(pane)

    async def run_checks(self) -> None:
        if self.view.session.checking:
            raise Refusal("The checks are running.")
        if self.view.session.busy:
            raise Refusal(f"Pause the run first, with {self.screen.key_of('run')}.")

        self.view.past = None
        if isinstance(self.screen.side, ChecksPane):
            self.screen.go_to(self.screen.side)
        else:
            await self.checks()
        await self.session.check(self.view.job)
