"""The application: opens a session after the first frame, and closes it whatever happens."""

import asyncio
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from l2mac_tui.config.settings import Config, as_flags, config_file
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.text import brief_list, one_line, printable
from l2mac_tui.ui import keys
from l2mac_tui.ui.keyboard import Keyboard, Typed, come_to_rest
from l2mac_tui.ui.terminal import AWAY, when_closed
from l2mac_tui.ui.themes import load_themes

if TYPE_CHECKING:  # the machine is imported once there is something on the screen
    from l2mac_tui.environment.consent import Answer, Permission
    from l2mac_tui.session.launch import Opener, RunSpec
    from l2mac_tui.session.session import Session
    from l2mac_tui.ui.dialogs import Choice
    from l2mac_tui.ui.main_screen import MainScreen
    from l2mac_tui.ui.pane_screen import PaneScreen

_PERMISSIONS = {
    "unsandboxed": ("Run without a sandbox?", "There is no sandbox here, so this would run with all your rights:"),
    "install": ("Install dependencies?", "The project needs packages. Installing them uses the network:"),
    "network": ("Allow the network?", "The agent wants network access for this command:"),
}
QUIET_SECONDS = 1.0  # without a key, before a question opens that the user did not ask for
DEAF_SECONDS = 0.4  # and before it then takes a key, since one may be on its way
log = logging.getLogger(__name__)


def _collect_little_and_often() -> None:
    """Once the screen is drawn, a long collection would hold up a key."""
    gc.freeze()
    gc.set_threshold(2000, 5, 200)


class L2macApp(App[tuple[int, str]]):
    """Exits with a status and its reason.

    `target` is a run to start, or a way to open one. None opens the folder's run or, with none there, the start form,
    either with the settings in `flags`.
    """

    CSS_PATH = "app.tcss"
    TITLE = "l2mac-tui"

    def __init__(
        self,
        root: Path,
        target: "RunSpec | Opener | None",
        config: Config,
        notices: list[str],
        flags: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._root = root
        self._target = target
        self._config = config
        self._flags = flags or {}
        self.session: Session | None = None
        self._main: MainScreen | None = None
        self.keyboard = Keyboard(self._take)
        themes, problems = load_themes()
        self._notices = [*notices, *problems]
        for theme in themes.values():
            self.register_theme(theme)
        if config.theme not in themes and not any(f"{config.theme}.toml" in problem for problem in problems):
            self._notices.append(f"{config_file()}: there is no theme {config.theme}. There are: {brief_list(themes)}.")
        self.theme = config.theme if config.theme in themes else "dark"
        if unknown := [name for name, key in config.keys.items() if name not in keys.ALL_KEYS or not key.strip(" ,")]:
            self._notices.append(f"{config_file()}: under [keys], {brief_list(unknown)} is not an action with a key.")
        self._remapped = {name: key for name, key in config.keys.items() if name not in unknown}

    def compose(self) -> ComposeResult:
        yield Static("Opening…", id="opening")

    def on_mount(self) -> None:
        self.set_keymap(self._remapped)
        self.set_class(self.no_color, "no-colour")
        if threading.current_thread() is threading.main_thread() and not self.is_headless:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, partial(self._on_signal, number))
            when_closed(partial(self._leave, 130))
        self.run_worker(self.keyboard.read(), group="keyboard")
        self.call_after_refresh(self.run_worker, self._open)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, Typed) and not event.is_forwarded:
            self.keyboard.add(event)
        else:
            await super().on_event(event)

    async def _take(self, event: Typed) -> None:
        if self.has_class(AWAY):
            return
        self.app_focus = True  # a terminal may not report that the focus has come back
        front = self.screen
        main = self._main
        if isinstance(event, events.Key) and main and front is main and event.key in main.actions_by_key:
            await main.take_key(main.actions_by_key[event.key])
            if main.is_leaving:  # what was typed ahead is meant for the editor or the shell
                self.keyboard.discard()
            return
        await super().on_event(event)
        await come_to_rest(self)
        if main and self.screen is not front:
            await main.wait_for_action()

    def bell(self) -> None:
        if not self.has_class(AWAY):
            super().bell()

    async def _open(self) -> None:
        try:
            await (self._open_folder() if self._target is None else self._begin(self._target))
        except (Refusal, Halt) as refusal:
            self.exit((2, str(refusal)))
        if not self.is_headless:
            self.screen.call_after_refresh(_collect_little_and_often)
        for notice in self._notices:
            self.notify(printable(notice), severity="warning", timeout=15, markup=False)

    async def _open_folder(self) -> None:
        from l2mac_tui.session.launch import reopen
        from l2mac_tui.session.stored import CommitsGone, all_runs

        if await asyncio.to_thread(all_runs, self._root):
            with suppress(CommitsGone):
                await self._begin(partial(reopen, self._root, changes=self._flags, config=self._config))
                return
        await self._show_form(self._root)

    async def _show_form(self, root: Path, back: Callable[[], None] | None = None) -> None:
        from l2mac_tui.ui.start_screen import StartScreen

        await self.push_screen(StartScreen(root, self._config, self._begin, self._flags, back=back))

    def on_pane_screen_run_chosen(self, chosen: "PaneScreen.RunChosen") -> None:
        self.run_worker(self._change_run(chosen.number))

    async def _change_run(self, number: int | None) -> None:
        """Only one run holds the lock, so the open one closes first."""
        if not (earlier := self.session):
            return
        self.session = None
        root = earlier.root
        left = earlier.stored.number
        await self.pop_screen()
        await earlier.close()

        def back() -> None:
            self.run_worker(self._open_first_of(root, left))

        await (self._show_form(root, back) if number is None else self._open_first_of(root, number, left))

    async def _open_first_of(self, root: Path, *numbers: int) -> None:
        from l2mac_tui.session.launch import reopen

        for number in numbers:
            try:
                await self._begin(partial(reopen, root, changes={}, number=number, config=self._config))
                return
            except (Refusal, Halt) as refusal:
                self.notify(printable(reason := str(refusal)), severity="warning", timeout=15, markup=False)
        self.exit((2, reason))

    async def _begin(self, target: "RunSpec | Opener") -> None:
        from l2mac_tui.environment.consent import Consent
        from l2mac_tui.ui.main_screen import MainScreen

        self.session = await target(Consent(self._ask)) if callable(target) else await self._start(target)
        screen = self._main = MainScreen(self.session, self._remapped)
        await (self.switch_screen(screen) if len(self.screen_stack) > 1 else self.push_screen(screen))
        if not callable(target) and target.notices:
            self.notify(printable("\n".join(target.notices)), timeout=30, markup=False)
        state = self.session.state
        was_asked = self.session.program.has_asked_for_agent
        if state.planning and (was_asked or not callable(target)):
            self.session.go("instruction")
        elif not callable(target):
            screen.look_up_model()
        elif was_asked and state.program_has_ended:
            self.session.go("breakpoint")

    async def _start(self, spec: "RunSpec") -> "Session":
        from l2mac_tui.environment.consent import Consent
        from l2mac_tui.session import launch
        from l2mac_tui.store.opening import UnsavedWork
        from l2mac_tui.ui.dialogs import CANCEL, Choice, Option

        if offered := await asyncio.to_thread(launch.settings_to_offer, spec):
            text = f"The last run in this folder had:\n\n{as_flags(offered)}"
            options = {"yes": Option("y", "Use them"), "no": Option("n", "Start without")}
            if await self.push_screen_wait(Choice("Use the same checks and variables?", text, options)) == "yes":
                spec = replace(spec, settings=spec.settings.changed(offered))
        try:
            return await launch.start(spec, Consent(self._ask), at_once=True)
        except UnsavedWork as unsaved:
            listing = "\n".join(f"  {path}" for path in unsaved.paths[:500])
            if len(unsaved.paths) > 500:
                listing += "\n  …"
            text = f"These files become the first commit of the run's own branch. Likely secrets stay out.\n\n{listing}"
            options = {"yes": Option("y", "Commit and start"), "no": CANCEL}
            if await self.push_screen_wait(Choice("Uncommitted work", text, options)) != "yes":
                raise
        return await launch.start(replace(spec, allow_dirty=True), Consent(self._ask), at_once=True)

    async def _ask(self, permission: "Permission", what: str) -> "Answer":
        from l2mac_tui.ui.dialogs import Choice, Option

        heading, text = _PERMISSIONS[permission]
        dialog = Choice(
            heading,
            f"{text}\n\n{what}",
            {"once": Option("o", "Once"), "always": Option("a", "Always, until I quit"), "deny": Option("d", "Deny")},
        )
        answered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def resolve(answer: str | None) -> None:
            if not answered.done():
                answered.set_result(answer or "deny")

        self.bell()
        try:
            await self._open_unasked(dialog, resolve)
            answer: Answer = await answered
        except asyncio.CancelledError:
            self.call_later(dialog.close, None)
            raise
        return answer

    async def _open_unasked(self, dialog: "Choice", resolve: Callable[[str | None], None]) -> None:
        """It must not take a key that was meant for something else."""
        assert self._main
        try:
            self._main.announce_question(is_waiting=True)
            while self._is_occupied() or time.monotonic() < self.keyboard.last_used + QUIET_SECONDS:
                await asyncio.sleep(0.05)
            self._main.announce_question(is_waiting=False)
            self.keyboard.is_deaf = True
            opened_at = time.monotonic()
            self.call_later(self.push_screen, dialog.add_class("deaf"), resolve)
            while time.monotonic() < max(opened_at, self.keyboard.last_used) + DEAF_SECONDS:
                await asyncio.sleep(0.05)
            dialog.remove_class("deaf")
        finally:
            self.keyboard.is_deaf = False
            if self._main.is_attached:
                self._main.announce_question(is_waiting=False)

    def _is_occupied(self) -> bool:
        return isinstance(self.screen, ModalScreen) or self.has_class(AWAY) or self.keyboard.waiting > 0

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        from l2mac_tui.ui.main_screen import MainScreen

        if not isinstance(screen, MainScreen):
            yield SystemCommand("Quit", "", self.action_quit)
            return
        for key in keys.ACTIONS.values():
            yield SystemCommand(
                key.does, f"key: {screen.key_of(key.id)}".replace("[", "\\["), partial(screen.start, key.id)
            )

    def _on_signal(self, number: int) -> None:
        if number != signal.SIGINT or not self.has_class(AWAY):  # that ctrl+c is for the other program
            self._leave(130)

    def _leave(self, status: int) -> None:
        self.exit((status, self.session.resume_hint() if self.session else ""))

    async def action_quit(self) -> None:
        from l2mac_tui.reports import concerns

        if self.session and self.session.state.done:
            status, reason = concerns.exit_status(self.session.state)
            self.exit((status, f"{self.session.resume_hint()}\n{reason}".rstrip()))
        else:
            self._leave(0)

    async def on_unmount(self) -> None:
        if self.session:
            await self.session.close()

    def _print_error_renderables(self) -> None:
        """Textual would print a traceback with local variables, which can hold the key. It has no public hook."""
        if self._exception:
            log.error("the screen failed", exc_info=self._exception)
            fault = one_line(f"{type(self._exception).__name__}: {self._exception}")
            self._return_value = (1, f"The screen failed ({fault}). The run is saved; --debug-log FILE records more.")
