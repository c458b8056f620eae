"""Runs the user's git and gh outside the sandbox, with no shell, and never waits for an answer that cannot come."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from l2mac_tui.environment.output import Finished, as_text

_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
_FOR_GH = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}


async def run_as_user(words: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float) -> Finished:
    """At a terminal, git and ssh may ask for a password, and take their time. Otherwise `seconds` is the limit."""
    is_attended = os.isatty(0) and sys.stderr.isatty()
    environment = {**variables, **_FOR_GH}
    if not is_attended:
        environment |= _NO_PROMPTS

    # A file takes the output, since ssh may leave a process behind that keeps a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=not is_attended,  # with no terminal, ssh fails where it would ask
            )
        except OSError as error:
            return Finished(None, "", f"cannot start: {error.strerror}")
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), None if is_attended else seconds)
            code = process.returncode
        finally:
            await _stop(process, has_own_group=not is_attended)
        output.seek(0)
        text = as_text(output.read()).strip()

    if code is None:
        return Finished(None, text, f"timed out after {seconds:g} s", timed_out=True)
    return Finished(code, text, f"exit {code}")


async def _stop(process: asyncio.subprocess.Process, *, has_own_group: bool) -> None:
    if process.returncode is not None:
        return
    with suppress(ProcessLookupError):
        if has_own_group:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    await process.wait()
