"""Turns the main screen's keys into actions, and holds back the next key until each is ready for it."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from textual import events
from textual.worker import Worker

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.session.launch import Reopening
from l2mac_tui.session.shown_run import Command
from l2mac_tui.ui import keys
from l2mac_tui.ui.keyboard import Typed, is_ready_for_keys, wait_until_handled
from l2mac_tui.ui.pane_screen import NeedsTheRun, PaneScreen, Work, result_of
from l2mac_tui.ui.panes.processes import ProcessesPane
from l2mac_tui.ui.stray_typing import StrayTyping
from l2mac_tui.ui.terminal import AWAY
from l2mac_tui.ui.terminal_input import may_be_alt

_MAX_ACTION_WAIT_SECONDS = 1.0  # how long later keys wait for an action
_MAX_DIALOG_WAIT_SECONDS = 30.0  # and for one that asks for words, which must not be taken for keys
_POLL_SECONDS = 0.002

_ASK_FOR_WORDS = (
    "message", "replan", "settings", "edit", "add", "try_again", "fix", "export", "comment", "comments", "find_file",
    "search", "palette", "finish",
)  # fmt: skip
_HAND_OVER_TERMINAL = ("shell", "edit_file", "edit_outside")
_START_THE_MODEL = ("run", "step", "next")
_ONLY_MOVE = ("down", "up", "page_down", "page_up", "first", "last")


class _StartedAction(NamedTuple):
    name: str
    worker: Worker[None]


class Dispatcher:
    def __init__(self, screen: PaneScreen, after_action: Callable[[], None]) -> None:
        self._screen = screen
        self._after_action = after_action
        self._last_action: _StartedAction | None = None
        self._follows_alt = False
        self.stray_typing = StrayTyping(screen.drafts)
        self.drawn_at = math.inf  # by the monotonic clock

    # Keys

    async def handle(self, event: Typed) -> bool:
        """Do what a key stands for, and return when the next may be read. Tell whether it stood for anything."""
        action = self._action_of(event)
        follows_alt = self._follows_alt
        self._follows_alt = may_be_alt(event)
        if self._is_stray(event, action):
            return True
        if follows_alt and action in _START_THE_MODEL and not self._screen.view.session.busy:
            self._screen.say("That came with alt or escape. To start the model, press it alone.")
        elif action in keys.ACTIONS:
            self._screen.start(action)
            await self.wait_for_action()
        elif action:
            await self._screen.pane.run_action(action)
            if action == "choose":  # the pane posts a message, which may start an action
                await wait_until_handled(self._screen.app)
                await self.wait_for_action()
        return action is not None

    def _action_of(self, event: Typed) -> str | None:
        if not isinstance(event, events.Key):
            return None
        if event.key == keys.NEXT_MATCH and self._screen.is_searching:
            return "search_on"
        return self._screen.actions_by_key.get(event.key)

    def _is_stray(self, event: Typed, action: str | None) -> bool:
        """Keep words that were meant for a text field as a draft, and tell whether this event belongs to such."""
        stray = self.stray_typing
        is_a_letter = isinstance(event, events.Key) and (event.key == "space" or (event.character or "").isalpha())
        is_unseen = is_a_letter and event.time < self.drawn_at  # the user may have expected the start form
        if is_unseen or isinstance(event, events.Paste):
            stray.expect(event.time)
        if not stray.takes(event):
            return False
        only_moves = action in _ONLY_MOVE
        if stray.has_been_noticed or not only_moves:
            if not stray.has_been_noticed:
                self._screen.say("No dialog is open. Until you pause, what you type is kept as a draft.")
            stray.keep()
        return not only_moves

    async def wait_for_action(self) -> None:
        """Hold back the next key, since one that was typed ahead must reach the dialog that the action opens."""
        since = time.monotonic()
        while self._must_keys_wait(time.monotonic() - since):
            if self._screen.view.shown.is_moving:
                since = time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)

    def _must_keys_wait(self, waited: float) -> bool:
        screen = self._screen
        action = self._action_in_progress
        if not action or screen.app.has_class(AWAY):
            return False
        if waited > (_MAX_DIALOG_WAIT_SECONDS if action in _ASK_FOR_WORDS else _MAX_ACTION_WAIT_SECONDS):
            return False
        if action == "run_checks" and screen.view.session.checking:
            return False
        return screen.app.screen is screen or not is_ready_for_keys(screen.app.screen)

    @property
    def _action_in_progress(self) -> str | None:
        if self._last_action and not self._last_action.worker.is_finished:
            return self._last_action.name
        return None

    @property
    def is_handing_over_terminal(self) -> bool:
        return self._action_in_progress in _HAND_OVER_TERMINAL

    # Actions

    @cached_property
    def _actions(self) -> Mapping[str, Work]:
        from l2mac_tui.ui import actions  # their dialogs would delay the first frame

        return actions.table(self._screen)

    def start(self, name: str) -> None:
        if name in ("edit", "edit_outside") and self._is_on_file():
            name = "edit_file"
        if name == "runs" and self._is_on_server_or_picture():
            name = "open_selected"
        self._start_worker(name, partial(self._act_keeping_words, name))

    def take_over(self, reopening: Reopening) -> None:
        """Take the run over for what the command line has asked."""
        self._start_worker("take_over", partial(self._as_owner, lambda: None, Command(reopening=reopening)))

    def is_in_an_action(self) -> bool:
        return any(worker.group == "action" and not worker.is_finished for worker in self._screen.workers)

    def _start_worker(self, name: str, action: Work) -> None:
        work = self._screen.showing_refusals(action, then=self._after_action)
        self._last_action = _StartedAction(name, self._screen.run_worker(work, group="action"))

    async def _act_keeping_words(self, name: str) -> None:
        from l2mac_tui.ui.form import drafts_until_used  # it would delay the first frame

        with drafts_until_used() as answered:
            try:
                await self._act(name)
            except (Refusal, Halt) as reason:
                if answered:
                    raise Refusal(f"{reason} What you typed is kept as a draft.") from reason
                if name in _ASK_FOR_WORDS:
                    self.stray_typing.expect(time.monotonic())
                raise

    async def _act(self, name: str) -> None:
        action = self._actions[name]
        try:
            await result_of(action)
        except NeedsTheRun as need:
            await self._as_owner(need.then or action, need.command)

    async def _as_owner(self, action: Work, command: Command) -> None:
        from l2mac_tui.ui.taking_over import taken_over  # its dialog would delay the first frame

        async with taken_over(self._screen, command):
            await result_of(action)

    def _is_on_file(self) -> bool:
        screen = self._screen
        if screen.pane is screen.files or screen.side:
            return True
        return screen.pane is screen.viewer and bool(screen.viewer.location)

    def _is_on_server_or_picture(self) -> bool:
        screen = self._screen
        if screen.pane is screen.context:
            return screen.context.selected_picture is not None
        return isinstance(screen.side, ProcessesPane)
