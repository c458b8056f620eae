"""Reads the terminal, and tells the escape key from the start of an escape sequence.

Textual takes an escape and any key within 100 ms for alt with that key, and tmux may even deliver the two together.
A fast typist would then cancel a dialog and have it confirmed.
"""

import os
import re
import select
from codecs import getincrementaldecoder
from collections.abc import Iterator
from itertools import pairwise

from textual import events
from textual._xterm_parser import XTermParser  # Textual has no public way to change how input is read
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

_ESCAPE = "\x1b"
_ESCAPE_OR_ALT = "\x1b+"  # the character of an escape that came together with the next key
_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"
_PASTE_MARKS = re.compile(f"({re.escape(_PASTE_START)}|{re.escape(_PASTE_END)})")
_COLOUR_CODES = re.compile(r"\x1b\[[\d;]*m|[\x00\x1b]")  # with any other escape, which a text field would print
# After an escape, [ and O start a sequence. With b, f or backspace, it is alt, and moves or deletes a word.
_ESCAPE_KEY = re.compile(r"(\x1b)(?![\[Obf\x7f])")
_LAST_ESCAPE = re.compile(r"(\x1b)\Z")
_SEQUENCE_GAP_SECONDS = 0.015  # the bytes of one sequence arrive closer together than this
_POLL_SECONDS = 0.1
_READ_SIZE = 4096


def may_be_alt(event: events.Event) -> bool:
    """Tell whether this is an escape that the user may have typed as alt, with the key that follows."""
    return isinstance(event, events.Key) and event.character == _ESCAPE_OR_ALT


class InputParser:
    """Turns what the terminal sends into events. With `uses_alt`, an escape that comes with a key is left as alt."""

    def __init__(self, *, uses_alt: bool = False) -> None:
        self._parser = XTermParser()
        self._escape_key = _LAST_ESCAPE if uses_alt else _ESCAPE_KEY
        self._pasted: list[str] | None = None  # None outside a paste

    def feed(self, text: str) -> Iterator[Message]:
        # A paste is put together here, since Textual would take what follows an escape in it for keys.
        for part in _PASTE_MARKS.split(text):
            if self._pasted is None and part == _PASTE_START:
                self._pasted = []
            elif self._pasted is None:
                yield from self._keys_in(part)
            elif part == _PASTE_END:
                yield events.Paste(_COLOUR_CODES.sub("", "".join(self._pasted)))
                self._pasted = None
            else:
                self._pasted.append(part)
        yield from self._parser.tick()

    def _keys_in(self, text: str) -> Iterator[Message]:
        parts = self._escape_key.split(text)
        for part, following in pairwise([*parts, ""]):
            if part == _ESCAPE:
                yield events.Key("escape", _ESCAPE_OR_ALT if following else _ESCAPE)
            elif part:
                yield from self._parser.feed(part)


class TerminalDriver(LinuxDriver):
    uses_alt = False  # the user has given an action a key with alt
    _is_suspended = False

    @property
    def _has_writer(self) -> bool:
        """Textual's writer ends when the app is suspended or the terminal closes. Its full queue would then block."""
        return self._writer_thread is not None and self._writer_thread.is_alive()

    def write(self, data: str) -> None:
        if self._has_writer:
            super().write(data)

    def close(self) -> None:
        if self._has_writer:
            super().close()

    def suspend_application_mode(self) -> None:
        super().suspend_application_mode()
        self._is_suspended = True

    def resume_application_mode(self) -> None:
        """Resume only what was suspended.

        Textual resumes at every SIGCONT, and a terminal that closes sends one. That would start a second thread to
        read keys, which nothing stops, and the process would never end.
        """
        if not self._is_suspended:
            return
        stopped_reader = self._key_thread
        super().resume_application_mode()
        self._is_suspended = self._key_thread is stopped_reader  # after `bg`, it has to wait for the next SIGCONT

    def run_input_thread(self) -> None:
        parser = InputParser(uses_alt=self.uses_alt)
        decode = getincrementaldecoder("utf-8")(errors="replace").decode
        while not self.exit_event.is_set():
            text = decode(self._read(_POLL_SECONDS))
            while _may_be_cut(text) and (more := self._read(_SEQUENCE_GAP_SECONDS)):
                text += decode(more)
            for event in parser.feed(text):
                self.process_message(event)

    def _read(self, seconds: float) -> bytes:
        readable, _, _ = select.select([self.fileno], [], [], seconds)
        if not readable:
            return b""
        data = os.read(self.fileno, _READ_SIZE)
        if not data:  # the terminal has closed, and stays readable until the app has ended
            self.exit_event.wait(seconds)
        return data


class AltKeyDriver(TerminalDriver):
    uses_alt = True


def _may_be_cut(text: str) -> bool:
    """Tell whether the text ends with an escape, or in the middle of a paste's mark."""
    _, escape, rest = text.rpartition(_ESCAPE)
    ending = escape + rest
    return bool(escape) and any(mark.startswith(ending) and mark != ending for mark in (_PASTE_START, _PASTE_END))
