"""Moving about the screen. None of this changes the run."""

import asyncio
from importlib import import_module

from l2mac_tui.errors import Refusal
from l2mac_tui.text import MARKDOWN_SUFFIXES, count
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Fields
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.viewer import file_page, request_page
from l2mac_tui.ui.pickers import FilePicker, Help, Palette, ThemePicker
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
        """Leave the innermost of these: a search, selected lines, a page, the zoom, the past, the picked job."""
        screen = self.screen
        is_in_viewer = screen.pane is screen.viewer
        if screen.is_searching:
            screen.end_search()
        elif is_in_viewer and screen.viewer.anchor_row is not None:
            screen.viewer.anchor_row = None
            screen.viewer.refresh()
        elif is_in_viewer and screen.side and not isinstance(screen.side, ChangesPane):
            screen.go_to(screen.side)
        elif is_in_viewer or screen.pane is screen.side:
            self._leave_page()
        elif screen.has_class("zoomed"):
            self.zoom()
        elif self.view.past:
            self.view.past = None
            screen.follow_selection()
        else:
            self.view.picked = None
            self.instructions()

    def _leave_page(self) -> None:
        screen = self.screen
        if screen.before_page:
            screen.go_to(screen.before_page)
        elif screen.side:
            screen.go_to(screen.instructions)
        else:
            screen.go_to(screen.source)

    async def find_file(self) -> None:
        if not self.view.files:
            raise Refusal("The store has no files yet.")
        path = await self.ask(FilePicker(self.view.files))
        if not path:
            return
        self.screen.files.select(path)
        self.screen.go_to(self.screen.files)
        await self.screen.show_selection()
        self.screen.go_to(self.screen.viewer)

    async def open_location(self) -> None:
        """Go from a check's output to the line of code that it names."""
        viewer = self.screen.viewer
        page = viewer.page
        if page is None or page.path or page.files:  # a file or a diff shows the code already
            return
        location = viewer.location
        if location:
            source = await file_page(self.view, location.path, line=location.line)
            await viewer.show(source)

    async def raw(self) -> None:
        request = self.screen.context.request()
        await self.screen.show_page(request_page(request))

    def earlier_agent(self) -> None:
        self.screen.context.switch_agent(-1)

    def later_agent(self) -> None:
        self.screen.context.switch_agent(1)

    def preview(self) -> None:
        screen = self.screen
        path = screen.files.path or ""
        is_markdown = path.lower().endswith(MARKDOWN_SUFFIXES)
        if screen.source is not screen.files or not is_markdown:
            raise Refusal("Select a Markdown file in Files first.")
        screen.rendered_markdown = not screen.rendered_markdown
        screen.follow_selection()

    async def search(self) -> None:
        dialog = Fields("Search this pane", {"Text": self._search_text}, lambda typed: typed[0])
        text = await self.ask(dialog)
        if text:
            self._search_text = text
            self._go_to_match(1)

    def search_on(self) -> None:
        self._go_to_match(1)

    def search_back(self) -> None:
        self._go_to_match(-1)

    def _go_to_match(self, step: int) -> None:
        if not self._search_text:
            raise Refusal(f"Search first, with {self.screen.key_of('search')}.")
        self.screen.is_searching = True
        if not self.screen.pane.find(self._search_text, step):
            self.screen.say(f"“{self._search_text}” is not in this pane.", warning=True)

    def copy(self) -> None:
        text = self.screen.pane.selected_text()
        if not text:
            raise Refusal("Nothing is selected.")
        valid_unicode = text.encode(errors="replace").decode()
        self.screen.app.copy_to_clipboard(valid_unicode)
        self.screen.say(f"Copied {count(len(text), 'character')}.")

    async def insights(self) -> None:
        # The plots need numpy, which is slow to load.
        module = await asyncio.to_thread(import_module, "l2mac_tui.ui.insights")
        await self.screen.app.push_screen(module.Insights(self.view))

    async def theme(self) -> None:
        app = self.screen.app
        previous = app.theme
        # The files are read again, so that a theme that is being written can be tried at once.
        themes, problems = load_themes()
        for theme in themes.values():
            app.register_theme(theme)
        for problem in problems:
            self.screen.say(problem, warning=True)

        names = list(themes)
        if previous not in names:
            names.append(previous)
        chosen = await self.ask(ThemePicker(names, previous))
        if chosen is None:
            app.theme = previous
        else:
            app.theme = names[chosen]
            remember_theme(app.theme)

    async def palette(self) -> None:
        screen = self.screen
        own_keys = {action: screen.key_of(action) for action in screen.actions_by_key.values()}
        was_busy = self.view.session.busy
        action = await self.ask(Palette(own_keys, is_running=was_busy))
        if action == "run" and was_busy and not self.view.session.busy:
            screen.say("The run has stopped by itself.")
        elif action:
            screen.start(action)

    async def help(self) -> None:
        await self.ask(Help(self.screen.key_of))
