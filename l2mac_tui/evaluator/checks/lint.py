"""Ruff's error rules. It only parses, and reads no settings from the store, so it needs no sandbox."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from l2mac_tui.errors import Halt

_OPTIONS = ("--isolated", "--no-cache", "--quiet", "--select=E9,F63,F7,F82", "--output-format=concise")
_FILES_PER_CALL = 1000
_SECONDS = 60


async def _ruff(arguments: Sequence[str], folder: Path, data: bytes = b"") -> list[str]:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    command = (find_ruff_bin(), "check", *_OPTIONS, *arguments)
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env={}, **pipes)  # type: ignore[arg-type]
    try:
        output, _ = await asyncio.wait_for(process.communicate(data), _SECONDS)
    except TimeoutError as error:
        raise Halt("checks", f"ruff took over {_SECONDS} s. Resume to try again.") from error
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    # E902 is a file that is not UTF-8, which Python allows with a coding line.
    return [line for line in os.fsdecode(output).splitlines() if " E902 " not in line]


async def lint_one(path: str, data: bytes) -> list[str]:
    return await _ruff([f"--stdin-filename={path}", "-"], Path("/"), data) if path.endswith(".py") else []


async def lint_many(root: Path, paths: Sequence[str]) -> list[str]:
    real = [f"./{path}" for path in paths if not (root / path).is_symlink()]
    batches = (real[at : at + _FILES_PER_CALL] for at in range(0, len(real), _FILES_PER_CALL))
    return [problem for batch in batches for problem in await _ruff(batch, root)]
