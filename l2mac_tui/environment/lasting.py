"""A process that outlasts the call which started it: a service, a command in the background, or the browser."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.environment.output import as_text
from l2mac_tui.environment.process import Process
from l2mac_tui.environment.protocol import Command

_SHOWN_BYTES = 200_000


class Log:
    """The file with a process's output. We use only its descriptor, since a command could put a link in its place."""

    def __init__(self, file: Path, path_inside: Path) -> None:
        self.path = str(path_inside)
        self.descriptor = os.open(file, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        self._last_text: str | None = None

    @property
    def size(self) -> int:
        if self._last_text is not None:
            return len(self._last_text)
        return os.fstat(self.descriptor).st_size

    @property
    def is_deleted(self) -> bool:
        return self._last_text is None and os.fstat(self.descriptor).st_nlink == 0

    def text(self) -> str:
        """Return the output or, if it is long, its end. Secret values are still in it."""
        if self._last_text is not None:
            return self._last_text
        start = max(self.size - _SHOWN_BYTES, 0)
        data = os.pread(self.descriptor, _SHOWN_BYTES, start)
        if start:
            _, _, whole_lines = data.partition(b"\n")
            data = b"[The start is left out.]\n" + whole_lines
        return as_text(data)

    def close(self) -> None:
        if self._last_text is None:
            self._last_text = self.text()
            os.close(self.descriptor)


@dataclass(eq=False)
class Lasting:
    name: str  # a service's, or the command itself
    is_service: bool
    command: Command
    process: Process
    log: Log
    guards: frozenset[object]  # what the sandbox hid or made read-only when it started
    ports: list[int] = field(default_factory=list)  # on which it listens
    has_ended: bool = False  # and nothing is left of it

    @property
    def is_background_command(self) -> bool:
        return not self.is_service and self.command.kind == "project"

    @property
    def title(self) -> str:
        if self.is_service:
            return f"The service {self.name}"
        if self.command.kind == "browser":
            return "The browser"
        return f"`{self.name}`"
