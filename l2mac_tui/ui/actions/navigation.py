"""Moving about the screen. None of this changes the run."""

import asyncio
from importlib import import_module

from l2mac_tui.errors import Refusal
from l2mac_tui.text import MARKDOWN_SUFFIXES, count
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Fields
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.viewer import file_page, request_page
from l2mac_tui.ui.pickers import FilePicker, Help, ThemePicker
from l2mac_tui.ui.themes import load_themes, remember_theme


class Navigation(Actions):
    _search_text = ""

    def instructions(self) -> None:
        self.screen.go_to(self.screen.instructions)

    def context(self) -> None:
        self.screen.go_to(self.screen.context)

    def files(self) -> None:
        self.screen.go_to(self.screen.files)

    def history(self) -> None:
        self.screen.go_to(self.screen.history)

    def zoom(self) -> None:
        self.screen.toggle_class("zoomed")

    def back(self) -> None:
        screen = self.screen
        screen.pane.forget_search()
        if screen.pane is screen.viewer and screen.viewer.anchor_row is not None:
            screen.viewer.anchor_row = None
            screen.viewer.refresh()
        elif screen.pane is screen.viewer and screen.side and not isinstance(screen.side, ChangesPane):
            screen.go_to(screen.side)
        elif screen.pane in (screen.viewer, screen.side):
            screen.go_to(screen.before_page or (screen.instructions if screen.side else screen.source))
        elif screen.has_class("zoomed"):
            self.zoom()
        elif self.view.past:
            self.view.past = None
            screen.follow_selection()
        else:
            self.view.picked = None
            self.instructions()

    async def find_file(self) -> None:
        if not self.view.files:
            raise Refusal("The store has no files yet.")
        if path := await self.ask(FilePicker(self.view.files)):
            self.screen.files.select(path)
            self.screen.go_to(self.screen.files)
            await self.screen.show_selection()
            self.screen.go_to(self.screen.viewer)

    async def open_place(self) -> None:
        """From a check's output to the line that it names."""
        viewer = self.screen.viewer
        if viewer.page and not (viewer.page.path or viewer.page.files) and (place := viewer.file_place):
            await viewer.show(await file_page(self.view, place.path, line=place.line))

    async def raw(self) -> None:
        await self.screen.show_page(request_page(self.screen.context.request()))

    def earlier_agent(self) -> None:
        self.screen.context.switch_agent(-1)

    def later_agent(self) -> None:
        self.screen.context.switch_agent(1)

    def preview(self) -> None:
        if self.screen.source is not self.screen.files or not (self.screen.files.path or "").lower().endswith(
            MARKDOWN_SUFFIXES
        ):
            raise Refusal("Select a Markdown file in Files first.")
        self.screen.rendered_markdown = not self.screen.rendered_markdown
        self.screen.follow_selection()

    async def search(self) -> None:
        if text := await self.ask(Fields("Search this pane", {"Text": self._search_text}, lambda typed: typed[0])):
            self._search_text = text
            self.search_on()

    def search_back(self) -> None:
        self.search_on(-1)

    def search_on(self, step: int = 1) -> None:
        if not self._search_text:
            raise Refusal(f"Search first, with {self.screen.key_of('search')}.")
        if not self.screen.pane.find(self._search_text, step):
            raise Refusal(f"“{self._search_text}” is not in this pane.")

    def copy(self) -> None:
        if not (text := self.screen.pane.selected_text()):
            raise Refusal("Nothing is selected.")
        self.screen.app.copy_to_clipboard(text.encode(errors="replace").decode())
        self.screen.say(f"Copied {count(len(text), 'character')}.")

    async def insights(self) -> None:
        module = await asyncio.to_thread(
            import_module, "l2mac_tui.ui.insights"
        )  # the plots need numpy, which is slow to load
        await self.screen.app.push_screen(module.Insights(self.view))

    async def theme(self) -> None:
        app = self.screen.app
        before = self.screen.app.theme
        themes, problems = load_themes()  # again, so that a theme being written can be tried at once
        for theme in themes.values():
            app.register_theme(theme)
        for problem in problems:
            self.screen.say(problem, warning=True)
        names = list(dict.fromkeys([*themes, before]))
        chosen = await self.ask(ThemePicker(names, before))
        app.theme = before if chosen is None else names[chosen]
        if chosen is not None:
            remember_theme(app.theme)

    async def help(self) -> None:
        await self.ask(Help(self.screen.key_of))
