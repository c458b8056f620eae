"""Runs the user's --notify command. It has their rights, so nothing that an agent wrote may become a part of it."""

import asyncio
import json
import os
import re
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from l2mac_tui.config.credentials import redact, without_secrets
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.recording.signals import Notice
from l2mac_tui.reports import report
from l2mac_tui.session.session import Session
from l2mac_tui.text import one_line

TIMEOUT_SECONDS = 20
_OUTPUT_SHOWN = 1000  # bytes
_BETWEEN_WORDS = re.compile(r"""[\s;&|<>()=`]+""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


class Notifier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._commands: set[asyncio.Task[None]] = set()

    def notify(self, awaited: str = "") -> None:
        """Start the command, if there is one. `awaited` says what the run waits for, where its state does not."""
        session = self._session
        command = session.state.settings.notify
        if not command:
            return
        written = self._agents_file_in(command)
        if written:
            session.signal(Notice(f"--notify was not run, since the run has changed {written}. Name a copy elsewhere."))
            return
        status = report.status(session.state, session.root, os.getpid())
        if awaited:
            status["waiting"] = {"reason": awaited, "until": None}
        task = asyncio.create_task(self._run(command, status))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)

    async def finish(self) -> None:
        """Wait for the commands that are still running."""
        if self._commands:
            await asyncio.wait(self._commands)

    def _agents_file_in(self, command: str) -> str | None:
        """Return a file that the command names, and that an agent or one of its commands has written."""
        session = self._session
        history = session.state.history
        written = set()
        for record in history.commits:
            if record.commit.label.origin in ("agent", "command"):
                written.update(record.commit.paths)
        for data in history.data:
            written.update(data.event.changes, data.event.made)

        quoted = [double or single for double, single in _QUOTED.findall(command)]
        for word in [*_BETWEEN_WORDS.split(command), *quoted]:
            path = os.path.realpath(Path.home() / os.path.expanduser(os.path.expandvars(word)))  # noqa: PTH111
            name = os.path.relpath(path, session.root)
            if name in written:
                return name
        return None

    async def _run(self, command: str, status: Json) -> None:
        try:
            problem = await _problem_with(command, json.dumps(status) + "\n")
        except (OSError, ValueError) as error:
            problem = f"could not start: {error}"
        if problem:
            self._session.signal(Notice(f"The --notify command {problem}".rstrip(": ")))


async def _problem_with(command: str, given: str) -> str:
    """Run the command, and say how it has failed. Files stand in for pipes, which a child of it could keep open."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write(given.encode())
        source.seek(0)
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=source,
            stdout=output,
            stderr=output,
            cwd=Path.home(),  # in the store, `python` or `make` would load what agents wrote
            env=without_secrets(),
            start_new_session=True,
        )
        try:
            status = await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS)
        except TimeoutError:
            return f"was stopped after {TIMEOUT_SECONDS:g} seconds."
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if not status:
            return ""
        output.seek(0)
        printed = redact(output.read(_OUTPUT_SHOWN).decode(errors="replace"))
        return f"ended with status {status}: {one_line(printed)}"
