"""The real app under Textual's Pilot."""

from contextlib import asynccontextmanager

from textual import events
from textual.widgets import Static

from l2mac_tui.config.settings import Config
from l2mac_tui.ui.app import L2macApp
from l2mac_tui.ui.main_screen import MainScreen
from tests.support.rig import until


class Seat:
    """A user at the screen."""

    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot

    @property
    def main(self):
        return next(screen for screen in self.app.screen_stack if isinstance(screen, MainScreen))

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def _is_idle(self):
        acting = any(worker.group in ("action", "viewer") and not worker.is_finished for worker in self.app.workers)
        return not self.app.keyboard.waiting and not (acting and isinstance(self.app.screen, MainScreen))

    async def press(self, *keys):
        """Each key waits until its action has ended, or has put a question."""
        for key in keys:
            await self.pilot.press(key)
            await until(self._is_idle)
            await self.pilot.pause()

    async def burst(self, *keys):
        """The keys arrive all at once, as from a fast typist."""
        for key in keys:
            self.app.keyboard.add(events.Key(key, {"space": " "}.get(key)))
        await until(self._is_idle)

    async def drive(self, *keys):
        """Keys that set the machine going; each waits until it has stopped."""
        for key in keys:
            await self.press(key)
            await until(lambda: not self.app.session.busy)

    async def type(self, text):
        self.app.focused.insert_text_at_cursor(text) if hasattr(self.app.focused, "value") else self.app.focused.insert(
            text
        )
        await self.pilot.pause()

    async def sees(self, *texts):
        try:
            await until(lambda: all(text in self.text for text in texts), 20)
        except AssertionError:
            raise AssertionError(f"{texts} never showed:\n{self.text}") from None

    def line_with(self, text):
        return next(line for line in self.text.splitlines() if text in line)

    @property
    def footer(self):
        return self.text.splitlines()[-1]

    async def is_told(self, text):
        await until(lambda: any(text in note.message for note in self.app._notifications), 20)
        self.app.clear_notifications()
        self.main.dispatcher.stray_typing.end()  # the user has stopped to read

    async def sees_problem(self, text):
        await until(lambda: text in str(self.app.screen.query_one(".problem", Static).content), 20)


@asynccontextmanager
async def seated(rig, target, *, size=(160, 45), config=None, notices=(), opens=True):
    app = L2macApp(rig.root, target, config or Config(), list(notices))
    async with app.run_test(size=size, notifications=True) as pilot:
        await until(lambda: len(app.screen_stack) > 1 and app.screen.is_mounted)
        await pilot.pause()
        rig.session = app.session if opens else None
        try:
            yield Seat(app, pilot)
        finally:
            rig.session = None  # the app closes it
    assert not rig.server.faults
