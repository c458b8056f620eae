"""Questions that the app asks by itself: before a new run starts, and when a run needs a permission."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from textual.app import App
from textual.screen import ModalScreen

from l2mac_tui.config.settings import as_flags
from l2mac_tui.environment.consent import Answer, Consent, Permission
from l2mac_tui.errors import MissingKey
from l2mac_tui.session import launch
from l2mac_tui.session.session import Session
from l2mac_tui.store.opening import UnsavedWork
from l2mac_tui.ui.dialogs import CANCEL, Choice, Option
from l2mac_tui.ui.key_dialog import KeyDialog
from l2mac_tui.ui.keyboard import Keyboard
from l2mac_tui.ui.terminal import AWAY

if TYPE_CHECKING:
    from l2mac_tui.ui.main_screen import MainScreen

# Each permission has a heading and a text.
_PERMISSIONS = {
    "unsandboxed": ("Run without a sandbox?", "There is no sandbox here, so this would run with all your rights:"),
    "install": ("Install dependencies?", "The project needs packages. Installing them uses the network:"),
    "network": ("Allow the network?", "The agent wants network access for this command:"),
    "server": (
        "Use an MCP server outside the sandbox?",
        "It would have your rights, and what it does cannot be undone:",
    ),
}
_PERMISSION_OPTIONS = {
    "once": Option("o", "Once"),
    "always": Option("a", "Always, until I quit"),
    "deny": Option("d", "Deny"),
}
_IDLE_SECONDS = 1.0  # a question opens only after this long without a key
_IGNORE_KEYS_SECONDS = 0.4  # it then ignores keys for this long, since one may already be on its way
_POLL_SECONDS = 0.05
_MAX_FILES_LISTED = 500


async def confirm_and_start(
    app: App[Any], spec: launch.RunSpec, ask: Callable[[Permission, str], Awaitable[Answer]]
) -> Session:
    """Start a run, after asking for missing keys, about the last run's settings and about uncommitted work."""
    spec = await _with_keys(app, spec)
    last_settings = await asyncio.to_thread(launch.settings_to_offer, spec)
    if last_settings and await _wants_last_settings(app, last_settings):
        spec = replace(spec, settings=spec.settings.changed(last_settings))
    try:
        return await launch.start(spec, Consent(ask), at_once=True)
    except UnsavedWork as unsaved:
        if not await _agrees_to_commit(app, unsaved.paths):
            raise
    return await launch.start(replace(spec, allow_dirty=True), Consent(ask), at_once=True)


async def _with_keys(app: App[Any], spec: launch.RunSpec) -> launch.RunSpec:
    """Ask for each key that is missing, and return the run with the providers that the user has chosen meanwhile."""
    while not spec.demo:
        try:
            launch.check_models(spec.choices, spec.settings)
            break
        except MissingKey as missing:
            changes = await app.push_screen_wait(KeyDialog(missing.choice, spec.settings))
            if changes is None:
                raise
            spec = replace(spec, settings=spec.settings.changed(changes))
    return spec


async def _wants_last_settings(app: App[Any], settings: Mapping[str, Any]) -> bool:
    text = f"The last run in this folder had:\n\n{as_flags(settings)}"
    options = {"yes": Option("y", "Use them"), "no": Option("n", "Start without")}
    answer = await app.push_screen_wait(Choice("Use the same checks and variables?", text, options))
    return answer == "yes"


async def _agrees_to_commit(app: App[Any], paths: Sequence[str]) -> bool:
    listing = "\n".join(f"  {path}" for path in paths[:_MAX_FILES_LISTED])
    if len(paths) > _MAX_FILES_LISTED:
        listing += "\n  …"
    text = f"These files become the first commit of the run's own branch. Likely secrets stay out.\n\n{listing}"
    options = {"yes": Option("y", "Commit and start"), "no": CANCEL}
    answer = await app.push_screen_wait(Choice("Uncommitted work", text, options))
    return answer == "yes"


async def ask_permission(screen: "MainScreen", keyboard: Keyboard, permission: Permission, what: str) -> Answer:
    """Ask whether the run may do `what`. Escape denies it."""
    app = screen.app
    heading, text = _PERMISSIONS[permission]
    dialog = Choice(heading, f"{text}\n\n{what}", _PERMISSION_OPTIONS)
    answered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def resolve(answer: str | None) -> None:
        if not answered.done():
            answered.set_result(answer or "deny")

    session = screen.view.session
    awaited = "A permission is needed on the screen that has the run"
    screen.terminal_news.call_the_user(f"{session.root.name}: {heading}")
    screen.view.shown.announce_question(awaited)
    try:
        await _wait_until_idle(screen, keyboard)
        await _open_ignoring_keys(app, keyboard, dialog, resolve)
        answer: Answer = await answered
    except asyncio.CancelledError:
        app.call_later(dialog.close, None)
        raise
    finally:
        screen.view.shown.announce_question("")
    return answer


async def _wait_until_idle(screen: "MainScreen", keyboard: Keyboard) -> None:
    """Wait for a pause in the user's typing. Meanwhile the banner says that a question is waiting."""
    app = screen.app
    try:
        screen.announce_question(is_waiting=True)
        while _is_user_busy(app, keyboard):
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        if screen.is_attached:
            screen.announce_question(is_waiting=False)


def _is_user_busy(app: App[Any], keyboard: Keyboard) -> bool:
    if isinstance(app.screen, ModalScreen) or app.has_class(AWAY) or keyboard.waiting > 0:
        return True
    return time.monotonic() < keyboard.last_used + _IDLE_SECONDS


async def _open_ignoring_keys(
    app: App[Any], keyboard: Keyboard, dialog: Choice, resolve: Callable[[str | None], None]
) -> None:
    """Open the dialog so that it cannot take a key that was meant for something else."""
    keyboard.ignores_keys = True
    try:
        opened_at = time.monotonic()
        dialog.add_class("deaf")  # dims its buttons
        app.call_later(app.push_screen, dialog, resolve)
        while time.monotonic() < max(opened_at, keyboard.last_used) + _IGNORE_KEYS_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
        dialog.remove_class("deaf")
    finally:
        keyboard.ignores_keys = False
