"""An ACP agent's process. It has the user's rights, network and login, but cannot see the store."""

import asyncio
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from l2mac_tui.acp_client import habits
from l2mac_tui.config.agent_commands import words_of
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import APP, Settings, config_folder
from l2mac_tui.environment import bubblewrap, leftovers
from l2mac_tui.environment.keeper import Keeper
from l2mac_tui.errors import Refusal
from l2mac_tui.store.opening import repository_of
from l2mac_tui.text import one_line, sendable, without_colour

_ERROR_BYTES_KEPT = 4000
_ERROR_LINES_SHOWN = 5
_QUOTE_LENGTH = 500
_EXIT_SECONDS = 2


def check_can_confine(command: str, root: Path, settings: Settings) -> None:
    why = bubblewrap.why_unavailable()
    if why and settings.sandbox:
        raise Refusal(f"An ACP agent cannot be kept out of the store: {why}. To trust it, pass --no-sandbox.")
    program, *arguments = words_of(command)
    for word in (shutil.which(program) or program, *arguments):
        path = Path(word)
        if path.is_absolute() and (path.is_relative_to(root) or Path(os.path.realpath(path)).is_relative_to(root)):
            raise Refusal(f"An ACP agent cannot see the store, so its command cannot use {word}. Move that elsewhere.")


def _private_folders(root: Path) -> list[Path]:
    """Return the store, its history, the lanes' copies of it, and the settings that say what runs for it."""
    folders = [root, platformdirs.user_cache_path(APP), config_folder()]
    repository = repository_of(root) if root.is_dir() else None
    if repository:
        folders += [repository.common_dir, repository.git_dir]
    return folders


class AgentProcess:
    def __init__(self, command: str, root: Path) -> None:
        self._command = command
        self._root = root
        self._keeper = Keeper(Path(tempfile.gettempdir()))  # a socket's path must be short
        self._process: asyncio.subprocess.Process | None = None
        self._reading_errors: asyncio.Task[None] | None = None
        self._errors = b""
        self.socket = self._keeper.folder / "tools"
        # It is not in /tmp, since agents obey the instructions in the folders above, and anyone can write there.
        self.empty_folder = platformdirs.user_cache_path(APP) / "empty"
        self.is_confined = not bubblewrap.why_unavailable()

    async def start(self) -> tuple[asyncio.StreamWriter, asyncio.StreamReader]:
        """Start the agent, and return its input and its output."""
        self.empty_folder.mkdir(parents=True, exist_ok=True)
        words = words_of(self._command)
        if self.is_confined:
            hidden = await asyncio.to_thread(_private_folders, self._root)
            words = [*bubblewrap.command_line_of_users_program(hidden, self.empty_folder, self.socket.parent), *words]
        self._keeper.start()
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *words,
            cwd=self.empty_folder,
            env=habits.variables(os.environ) | {leftovers.TAG_VARIABLE: self._keeper.tag},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,  # so that ctrl+c reaches only us, and the agent cannot write on the screen
        )
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._reading_errors = asyncio.create_task(self._keep_last_errors(self._process.stderr))
        return self._process.stdin, self._process.stdout

    async def _keep_last_errors(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(_ERROR_BYTES_KEPT):
            self._errors = (self._errors + data)[-_ERROR_BYTES_KEPT:]

    @property
    def last_words(self) -> str:
        """Return a sentence with the end of what it has printed, after a space, or nothing."""
        text = redact(sendable(without_colour(self._errors.decode(errors="replace"))))
        quote = one_line(" ".join(text.strip().splitlines()[-_ERROR_LINES_SHOWN:]), _QUOTE_LENGTH)
        return f" It last printed: “{quote}”" if quote else ""

    async def exit_status(self) -> int | None:
        """Wait a moment for a process that has closed its output."""
        assert self._process
        assert self._reading_errors
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        await asyncio.wait([self._reading_errors], timeout=_EXIT_SECONDS)
        return self._process.returncode

    async def close(self) -> None:
        """Let it end by itself, since it may be saving a new login. Then kill what is left."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
            with suppress(ProcessLookupError):
                self._process.kill()
            await asyncio.to_thread(leftovers.kill_tagged, self._keeper.tag)
            await self.exit_status()
        await self._keeper.close()
