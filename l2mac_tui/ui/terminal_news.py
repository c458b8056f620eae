"""Tells a user who is in another window: by the terminal's title, its own notifications and its bell."""

import os
from typing import Any

from textual.app import App

from l2mac_tui.text import one_line
from l2mac_tui.ui.terminal import AWAY

_ESCAPE = "\x1b"
_BELL = "\a"


class TerminalNews:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._title = ""

    def set_title(self, title: str) -> None:
        if self._app.has_class(AWAY):
            self._title = ""  # the other program may set its own
        elif title != self._title:
            self._title = title
            self._write(f"{_ESCAPE}]2;{one_line(title)}{_BELL}")

    def call_the_user(self, news: str) -> None:
        if self._app.has_class(AWAY):
            return
        notification = f"{_ESCAPE}]9;l2mac-tui, {one_line(news)}{_BELL}"
        if os.environ.get("TMUX"):  # it passes on only what is wrapped so
            notification = f"{_ESCAPE}Ptmux;{_ESCAPE}{notification}{_ESCAPE}\\"
        self._write(notification)
        self._app.bell()

    def _write(self, sequence: str) -> None:
        driver = self._app._driver  # noqa: SLF001 (Textual has no public way to write to the terminal)
        if driver and not self._app.is_headless:
            driver.write(sequence)
