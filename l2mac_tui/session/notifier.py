"""Runs the user's --notify command. It has their rights, so nothing that an agent wrote may become a part of it."""

import asyncio
import json
import os
import shlex
import signal
import tempfile
from contextlib import suppress
from itertools import pairwise, product
from pathlib import Path

from l2mac_tui.config.credentials import redact, without_secrets
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.recording.signals import Notice
from l2mac_tui.reports import status
from l2mac_tui.session.session import Session
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import one_line

TIMEOUT_SECONDS = 20
_OUTPUT_SHOWN = 1000  # bytes


class Notifier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._commands: set[asyncio.Task[None]] = set()

    def warn_if_refused(self) -> bool:
        """Tell the user if the command may not run, and return whether that is so."""
        command = self._session.state.settings.notify
        reason = self._why_refused(command or "")
        if reason:
            self._session.signal(Notice(f"The --notify command is not run, since {reason}."))
        return bool(reason)

    def notify(self, summary: str = "") -> None:
        """Start the command, if there is one. `summary` says what is needed, where the run's state does not."""
        session = self._session
        command = session.state.settings.notify
        if not command or self.warn_if_refused():
            return
        given = status.as_json(session.state, session.root, os.getpid())
        if summary:
            given["summary"] = summary
        task = asyncio.create_task(self._run(command, given))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)

    async def finish(self) -> None:
        """Wait for the commands that are still running."""
        if self._commands:
            await asyncio.wait(self._commands)

    def _why_refused(self, command: str) -> str:
        """Say how the command would run what the run has brought or written, or nothing if that does not show."""
        words = _words_of(command)
        folders = [Path.home()]
        for word, following in pairwise(words):
            if word in ("cd", "pushd"):
                folders.append(_resolved(folders[-1], following))
        if any(folder.is_relative_to(self._session.root) for folder in folders[1:]):
            return "it works in the store, where agents write. Have it stay outside"

        for folder, word in product(folders, words):
            path = _resolved(folder, word)
            if self._may_be_the_runs(path):
                return f"the run may have changed {path}. Name a copy outside the repository"
        return ""

    def _may_be_the_runs(self, path: Path) -> bool:
        session = self._session
        if session.state.was_imported:  # its journal's word on who wrote what cannot be trusted
            return disk.is_file_in(session.stored.repository.top, path)
        if not path.is_relative_to(session.root):
            return False
        name = path.relative_to(session.root).as_posix()
        history = session.state.history
        for record in history.commits:
            if record.commit.label.origin in ("agent", "command") and name in record.commit.paths:
                return True
        return any(name in data.event.changes or name in data.event.made for data in history.data)

    async def _run(self, command: str, given: Json) -> None:
        try:
            problem = await _problem_with(command, json.dumps(given) + "\n")
        except (OSError, ValueError) as error:
            problem = f"could not start: {error}"
        if problem:
            self._session.signal(Notice(f"The --notify command {problem}".rstrip(": ")))


def _words_of(command: str) -> list[str]:
    """Split the command as a shell would, and then each quoted part again, since that may be a command too."""
    words = []
    for word in _split(command):
        words.append(word)
        inner = _split(word)
        if len(inner) > 1:
            words += inner
    return [word.rpartition("=")[2] for word in words]


def _split(command: str) -> list[str]:
    splitter = shlex.shlex(command, posix=True, punctuation_chars=True)
    splitter.whitespace_split = True
    try:
        return list(splitter)
    except ValueError:  # a quote is not closed
        return command.split()


def _resolved(folder: Path, word: str) -> Path:
    expanded = os.path.expanduser(os.path.expandvars(word))  # noqa: PTH111 (unlike Path's method, it never raises)
    return Path(os.path.realpath(folder / expanded))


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
            exit_status = await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS)
        except TimeoutError:
            return f"was stopped after {TIMEOUT_SECONDS:g} seconds."
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if not exit_status:
            return ""
        output.seek(0)
        printed = redact(output.read(_OUTPUT_SHOWN).decode(errors="replace"))
        return f"ended with status {exit_status}: {one_line(printed)}"
