"""The application. It opens a session after the first frame, and closes it whatever happens."""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding

from l2mac_tui.config.settings import Config, config_file
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.text import brief_list, one_line, printable
from l2mac_tui.ui import keys
from l2mac_tui.ui.drafts import Drafts
from l2mac_tui.ui.keyboard import Keyboard, Typed, is_ready_for_keys, wait_until_handled
from l2mac_tui.ui.opening import Opening
from l2mac_tui.ui.terminal import AWAY, when_closed
from l2mac_tui.ui.terminal_input import AltKeyDriver, TerminalDriver, may_be_alt
from l2mac_tui.ui.themes import load_themes

if TYPE_CHECKING:  # the machine is imported only once there is something on the screen
    from l2mac_tui.environment.consent import Answer, Permission
    from l2mac_tui.session.launch import Reopening, RunSpec
    from l2mac_tui.session.shown_run import ShownRun
    from l2mac_tui.session.watched import Watched
    from l2mac_tui.ui.main_screen import MainScreen
    from l2mac_tui.ui.pane_screen import PaneScreen

    Target = RunSpec | Reopening | Callable[[], RunSpec | Reopening] | None

_EXIT_OK = 0
_EXIT_FAILED = 1
_EXIT_REFUSED = 2
_EXIT_INTERRUPTED = 130
_WARNING_SECONDS = 15
_NOTICE_SECONDS = 30
_OPENING_POLL_SECONDS = 0.01
_KEYS_THAT_QUIT = ("ctrl+q", "ctrl+c")

log = logging.getLogger(__name__)


def _collect_garbage_in_small_steps() -> None:
    """Keep collections short, since a long one would delay a key once the screen is drawn."""
    gc.freeze()
    gc.set_threshold(2000, 5, 200)


class L2macApp(App[tuple[int, str]], inherit_bindings=False):
    """The app returns an exit status and the reason for it.

    `target` is a run to start, a stored one to open, or a slow function that returns either. With None, the app opens
    the folder's run, or the start form if the folder has no run. Both then use the settings in `flags`.
    """

    CSS_PATH = "app.tcss"
    TITLE = "l2mac-tui"
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so a quick enter runs the wrong action
    BINDINGS = [Binding(",".join(_KEYS_THAT_QUIT), "ask_to_quit")]

    def __init__(
        self,
        root: Path,
        target: "Target",
        config: Config,
        notices: list[str],
        flags: Mapping[str, Any] | None = None,
    ) -> None:
        uses_alt = any("alt+" in key for key in config.keys.values())
        super().__init__(driver_class=AltKeyDriver if uses_alt else TerminalDriver)
        self._root = root
        self._target = target
        self._config = config
        self._flags = flags or {}
        self._notices = list(notices)
        self._main: MainScreen | None = None
        self.shown: ShownRun | None = None
        self.keyboard = Keyboard(self._handle_typed)
        self.drafts = Drafts(root)
        self._set_up_themes()
        self._user_keys = self._read_user_keys()

    @property
    def session(self) -> "Watched | None":
        return self.shown.session if self.shown else None

    def _set_up_themes(self) -> None:
        themes, problems = load_themes()
        self._notices += problems
        for theme in themes.values():
            self.register_theme(theme)

        wanted = self._config.theme
        if wanted in themes:
            self.theme = wanted
            return
        self.theme = "dark"
        is_already_reported = any(f"{wanted}.toml" in problem for problem in problems)
        if not is_already_reported:
            self._notices.append(f"{config_file()}: there is no theme {wanted}. There are: {brief_list(themes)}.")

    def _read_user_keys(self) -> dict[str, str]:
        """Return the valid entries under [keys] in the settings, and add a notice about the others."""
        valid = {}
        invalid = []
        for action, key in self._config.keys.items():
            if action in keys.ALL_KEYS and key.strip(" ,"):
                valid[action] = key
            else:
                invalid.append(action)
        if invalid:
            self._notices.append(f"{config_file()}: under [keys], {brief_list(invalid)} is not an action with a key.")
        return valid

    def compose(self) -> ComposeResult:
        if self._target is not None:  # otherwise the start form may come, and not the panes
            yield Opening()

    def on_mount(self) -> None:
        self.set_keymap(self._user_keys)
        self.set_class(self.no_color, "no-colour")
        if threading.current_thread() is threading.main_thread() and not self.is_headless:
            loop = asyncio.get_running_loop()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                loop.add_signal_handler(number, self._handle_os_signal, number)
            when_closed(partial(self._leave, _EXIT_INTERRUPTED))
        self.run_worker(self.keyboard.read(), group="keyboard")
        self.call_after_refresh(self.run_worker, self._open_first_screen)

    # Keys

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, Typed) and not event.is_forwarded:
            self.keyboard.add(event)
        else:
            await super().on_event(event)

    async def _handle_typed(self, event: Typed) -> None:
        """Handle one key or paste, and return when the next may be read."""
        if self.has_class(AWAY):
            return
        if self._is_between_screens and not await self._hold_until_open(event):
            return
        self.app_focus = True  # a terminal may not report that the focus has come back
        front = self.screen
        main = self._main

        if main and front is main and await main.dispatcher.handle(event):
            if main.dispatcher.is_handing_over_terminal:  # what was typed ahead is meant for the editor or the shell
                self.keyboard.discard()
            return

        may_type_on = may_be_alt(event) and bool(front.query("TextArea"))
        await super().on_event(event)
        await wait_until_handled(self)
        if main and self.screen is not front:
            if may_type_on:  # as after alt+enter, which the user took for a new line
                main.dispatcher.stray_typing.expect(event.time)
            await main.dispatcher.wait_for_action()

    @property
    def _is_between_screens(self) -> bool:
        if self._main and self.screen is self._main:
            return self._main.is_closing
        return len(self.screen_stack) == 1

    async def _hold_until_open(self, event: Typed) -> bool:
        """Keep a key that was typed ahead for the panes or the form. Tell whether it should still be handled."""
        if isinstance(event, events.Key) and event.key in _KEYS_THAT_QUIT:
            return True
        while self._is_between_screens or not is_ready_for_keys(self.screen):
            if self.keyboard.holds_any(_KEYS_THAT_QUIT):  # the user has given up waiting
                return False
            await asyncio.sleep(_OPENING_POLL_SECONDS)
        from l2mac_tui.ui.dialogs import Dialog

        if isinstance(self.screen, Dialog):  # nobody can answer a question before they have seen it
            self.keyboard.discard()
            return False
        return True

    def bell(self) -> None:
        if not self.has_class(AWAY):
            super().bell()

    # Opening a run

    async def _open_first_screen(self) -> None:
        try:
            await self._open_target()
        except (Refusal, Halt) as refusal:
            self.exit((_EXIT_REFUSED, str(refusal)))
        if not self.is_headless:
            self.screen.call_after_refresh(_collect_garbage_in_small_steps)
        for notice in self._notices:
            self._warn(notice)

    async def _open_target(self) -> None:
        target = self._target
        self._target = None  # it may hold a long run
        if target is None:
            await self._open_folder()
            return
        if callable(target):
            target = await asyncio.to_thread(target)
        from l2mac_tui.session.launch import Reopening

        if isinstance(target, Reopening):
            await self._open_run(target)
        else:
            await self._start_run(target)

    def _warn(self, text: str) -> None:
        self.notify(printable(text), severity="warning", timeout=_WARNING_SECONDS, markup=False)

    async def _open_folder(self) -> None:
        """Open the folder's latest run, or show the start form if there is none to open."""
        from l2mac_tui.session.stored import CommitsGone, all_runs

        if await asyncio.to_thread(all_runs, self._root):
            await self.mount(Opening())
            await self.screen.wait_for_refresh()
            from l2mac_tui.session.launch import Reopening, reopen

            with suppress(CommitsGone):
                opener = partial(reopen, self._root, changes=self._flags, config=self._config)
                await self._open_run(Reopening(opener, has_commands=bool(self._flags), changes=self._flags))
                return
        await self._show_start_form(self._root)

    async def _show_start_form(self, root: Path, back: Callable[[], None] | None = None) -> None:
        from l2mac_tui.ui.start_screen import StartScreen

        await self.push_screen(StartScreen(root, self._config, self._start_run, self._flags, back=back))

    async def _start_run(self, spec: "RunSpec") -> None:
        from l2mac_tui.session.shown_run import ShownRun
        from l2mac_tui.ui import questions

        session = await questions.confirm_and_start(self, spec, self._ask_permission)
        screen = await self._show(await ShownRun.owning(session, self._config, self._ask_permission))
        if spec.notices:
            self.notify(printable("\n".join(spec.notices)), timeout=_NOTICE_SECONDS, markup=False)
        if session.state.planning or session.state.setting_up:
            session.go("instruction")
        else:
            screen.look_up_model()

    async def _open_run(self, reopening: "Reopening") -> None:
        """Open an existing run, or follow it. It stays paused unless the user has asked for an agent."""
        from l2mac_tui.session.shown_run import ShownRun

        shown = await ShownRun.open(self._root, reopening, self._config, self._ask_permission)
        screen = await self._show(shown)
        shown.go_as_asked()
        if reopening.has_commands and not shown.owned:
            screen.dispatcher.take_over(reopening)

    async def _show(self, shown: "ShownRun") -> "MainScreen":
        from l2mac_tui.ui.main_screen import MainScreen

        self.shown = shown
        if shown.session.root != self._root:
            self._root = shown.session.root
            self.drafts = Drafts(self._root)
        screen = MainScreen(shown, self._user_keys, self.drafts)
        self._main = screen
        if len(self.screen_stack) > 1:
            await self.switch_screen(screen)
        else:
            await self.push_screen(screen)
        return screen

    async def _ask_permission(self, permission: "Permission", what: str) -> "Answer":
        from l2mac_tui.ui import questions

        assert self._main
        return await questions.ask_permission(self._main, self.keyboard, permission, what)

    # Switching to another run

    def on_pane_screen_run_chosen(self, chosen: "PaneScreen.RunChosen") -> None:
        self.run_worker(self._switch_run(chosen.number))

    async def _switch_run(self, number: int | None) -> None:
        """Open the run with that number or, with None, the form for a new one."""
        previous = self.shown
        if not previous:
            return
        self.shown = None
        root = previous.session.root
        previous_number = previous.session.stored.number
        await self.pop_screen()
        await previous.close()  # only one run can hold the lock

        def back() -> None:
            self.run_worker(self._open_first_of(root, previous_number))

        if number is None:
            await self._show_start_form(root, back)
        else:
            await self._open_first_of(root, number, previous_number)

    async def _open_first_of(self, root: Path, *numbers: int) -> None:
        """Try these runs in turn, and exit if none of them opens."""
        from l2mac_tui.session.launch import Reopening, reopen

        reason = ""
        for number in numbers:
            try:
                opener = partial(reopen, root, changes={}, number=number, config=self._config)
                await self._open_run(Reopening(opener, number))
                return
            except (Refusal, Halt) as refusal:
                reason = str(refusal)
                self._warn(reason)
        self.exit((_EXIT_REFUSED, reason))

    # Leaving

    def _handle_os_signal(self, number: int) -> None:
        if number == signal.SIGINT and self.has_class(AWAY):
            return  # that ctrl+c is meant for the program that has the terminal
        self._leave(_EXIT_INTERRUPTED)

    def _leave(self, status: int) -> None:
        hint = self.session.resume_hint() if self.session else ""
        if self.shown and self.shown.is_leaving:
            hint = f"The run goes on in the background. To watch it: {self.shown.session.command('resume')}"
        self.exit((status, hint))

    async def action_ask_to_quit(self) -> None:
        """Quit as the main screen does, which asks first while the run is at work."""
        if not self._main or not self.shown:
            await self.action_quit()
            return
        if self.screen is not self._main:
            await self.pop_screen()
        self._main.start("quit")

    async def action_quit(self) -> None:
        from l2mac_tui.reports import concerns

        if self.session and self.session.state.done:
            status, reason = concerns.exit_status(self.session.state)
            message = f"{self.session.resume_hint()}\n{reason}".rstrip()
            self.exit((status, message))
        else:
            self._leave(_EXIT_OK)

    async def on_unmount(self) -> None:
        if self.shown:
            await self.shown.close()

    def _print_error_renderables(self) -> None:
        """Report a crash in one line.

        Textual would print a traceback with local variables, which can hold the API key. It has no public hook for
        this, so its private method is overridden.
        """
        if not self._exception:
            return
        log.error("the screen failed", exc_info=self._exception)
        error = one_line(f"{type(self._exception).__name__}: {self._exception}")
        message = f"The screen failed ({error}). The run is saved; --debug-log FILE records more."
        self._return_value = (_EXIT_FAILED, message)
