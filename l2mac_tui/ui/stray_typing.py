"""Catches words that were meant for a dialog which is not open. As keys, they would run, skip and delete."""

from textual import events

from l2mac_tui.ui.drafts import MAIN_FIELD, Draft, Drafts
from l2mac_tui.ui.keyboard import Typed

_PAUSE_SECONDS = 0.6  # after a longer one, the user has seen that there is no dialog
_KEYS_THAT_END_IT = ("escape", "ctrl+c", "ctrl+q")
_TEXT_OF_KEYS = {"enter": "\n"}


class StrayTyping:
    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._last_key_at: float | None = None  # None while no words are expected
        self._text = ""
        self._kept: Draft = {}
        self.has_been_noticed = False  # a key of these words has been held back

    def expect(self, since: float) -> None:
        if self._last_key_at is None or since > self._last_key_at + _PAUSE_SECONDS:
            self._text = ""
            self._kept = {}
            self.has_been_noticed = False
        self._last_key_at = since

    def end(self) -> None:
        self._last_key_at = None

    def takes(self, event: Typed) -> bool:
        """Tell whether the event goes on with such words, and add it to them if so."""
        if self._last_key_at is None:
            return False
        is_deliberate = isinstance(event, events.Key) and event.key in _KEYS_THAT_END_IT
        if is_deliberate or event.time > self._last_key_at + _PAUSE_SECONDS:
            self.end()
            return False
        self._last_key_at = max(self._last_key_at, event.time)
        if isinstance(event, events.Paste):
            self._text += event.text
        elif event.key == "backspace":
            self._text = self._text[:-1]
        elif event.is_printable:
            self._text += event.character or ""
        else:
            self._text += _TEXT_OF_KEYS.get(event.key, "")
        return True

    def keep(self) -> None:
        """Keep the words so far as a draft."""
        self.has_been_noticed = True
        if self._text.strip():
            self._drafts.forget(self._kept)
            self._kept = {MAIN_FIELD: self._text}
            self._drafts.keep(self._kept)
