"""Seeing what runs, reaching it, allowing hosts, and the setup agent's recipe."""

import asyncio

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import Picture
from l2mac_tui.reports import narration
from l2mac_tui.session.environment_commands import Running, check_can_set_up
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import CANCEL, Choice, Option
from l2mac_tui.ui.panes.processes import ProcessesPane
from l2mac_tui.ui.pictures import open_in_viewer


class EnvironmentActions(Actions):
    async def processes(self) -> None:
        """Open the list, at a refused host if there is one."""
        pane = ProcessesPane(self.view, allow_key=self.screen.key_of("choose"))
        if not self.view.shown.owned:
            pane.empty = "Another process has the run, so its services and background commands are not shown here."
        await self.screen.open_side(pane)
        hosts = self.view.session.refused_hosts
        if hosts:
            pane.select(hosts[0])
            await self.screen.show_selection()

    @property
    def _selected(self) -> Running | str | None:
        side = self.screen.side
        return side.selected if isinstance(side, ProcessesPane) else None

    async def open_selected(self) -> None:
        """Open a picture in the user's viewer, or open or close a server to their browser."""
        picture = self.screen.context.selected_picture
        if picture and self.screen.pane is self.screen.context:
            await self._open_picture(picture)
            return
        running = self._selected
        if not isinstance(running, Running):
            raise Refusal("Select a server first.")
        await self.session.environment.toggle_access(running)
        if running.addresses:
            addresses = " and ".join(running.addresses)
            self.screen.say(f"Open {addresses} in your browser.")
        else:
            self.screen.say("It is closed to you again.")

    async def _open_picture(self, picture: Picture) -> None:
        file = await self.view.session.file_of(picture)
        if await asyncio.to_thread(open_in_viewer, file):
            self.screen.say(f"Opening {file}")
        else:
            self.screen.say(f"There is no desktop here. The picture is saved as {file}")

    async def allow_host(self) -> None:
        host = self._selected
        if not isinstance(host, str):
            return
        self.own_the_run()
        text = "For the rest of this run, any process can send it whatever it can read of the project."
        if await self.confirm(f"Allow {host}?", text, "Allow"):
            self.session.environment.allow_host(host)
            self.screen.say(f"{host} is allowed from the next command on.")

    async def setup(self) -> None:
        self.refuse_if_browsing_the_past()
        if self.view.session.busy:
            raise Refusal(f"Pause the run first, with {self.screen.key_of('run')}.")
        recipe = self.session.state.unsaved_recipe
        if recipe:
            options = {"save": Option("y", "Commit it"), "again": Option("f", "Find another"), "no": CANCEL}
            answer = await self.ask(Choice(f"Save the recipe as {RECIPE_FILE}?", recipe.text, options))
            if answer == "save":
                await self.session.environment.save_recipe()
                self.screen.say(f"The recipe is committed as {RECIPE_FILE}.")
            if answer != "again":
                return
        elif not await self._confirm_setup():
            return
        await self.session.environment.ask_for_setup()
        self.view.picked = None
        self.session.go("instruction")

    async def _confirm_setup(self) -> bool:
        check_can_set_up(self.session.state)
        text = (
            "An agent finds out how the project's tests run, in a copy of the files.\n\n"
            f"It counts towards the limit: {narration.spending(self.session.state)}."
        )
        return await self.confirm("Find a recipe?", text, "Find one")
