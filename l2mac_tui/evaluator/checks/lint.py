"""Ruff's error rules, for any Python file that agents change. It only parses, so it needs no sandbox.

Ruff itself is never shown the store's settings. What they allow is read here, as data.
"""

import asyncio
import os
import posixpath
import re
import tempfile
import tomllib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, new_among
from l2mac_tui.evaluator.projects.manifests import fits, ini, strings, table
from l2mac_tui.evaluator.tree import Tree, inside, upward

_OPTIONS = (
    "--isolated", "--no-cache", "--quiet", "--select=E9,F63,F7,F82", "--output-format=concise",
    "--target-version=py314",
)  # fmt: skip
_LINE = re.compile(r"(?P<file>.+?):\d+:\d+: (?P<message>.+)")
_FILES_PER_CALL = 1000
_SECONDS = 60


@dataclass(frozen=True)
class Source:
    """A Python file to lint, with what the project's settings allow in it."""

    path: str
    original: str  # as it was before the run
    builtins: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # rules, or their prefixes

    def allows(self, error: Diagnostic) -> bool:
        code, _, message = error.message.partition(" ")
        return code.startswith(self.ignored) or (code == "F821" and message.split("`")[1] in self.builtins)


def sources_of(tree: Tree, paths: Iterable[str]) -> list[Source]:
    settings_in = cache(partial(_settings_in, tree))  # a long run has many files under the same settings
    return [_source(tree, path, settings_in) for path in paths]


def _source(tree: Tree, path: str, settings_in: Callable[[str], list[dict[str, object]]]) -> Source:
    for folder in upward(posixpath.dirname(path)):
        if settings := settings_in(folder):
            name = inside(path, folder)
            ignored = [rule for each in settings for key in ("ignore", "extend-ignore") for rule in strings(each, key)]
            for per_file in (
                table(each, key) for each in settings for key in ("per-file-ignores", "extend-per-file-ignores")
            ):
                matching = (p for p in per_file if fits(name, p) or fits(posixpath.basename(name), p))
                ignored += [rule for pattern in matching for rule in strings(per_file, pattern)]
            builtins = [word for each in settings for word in strings(each, "builtins")]
            return Source(path, tree.original(path), tuple(builtins), tuple(filter(None, ignored)))
    return Source(path, tree.original(path))


def _settings_in(tree: Tree, folder: str) -> list[dict[str, object]]:
    for name, keys in ((".ruff.toml", ()), ("ruff.toml", ()), ("pyproject.toml", ("tool", "ruff"))):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            if settings := table(tomllib.loads(tree.text(posixpath.join(folder, name))), *keys):
                return [settings, table(settings, "lint")]
    for name in (".flake8", "setup.cfg", "tox.ini"):
        if settings := table(ini(tree.text(posixpath.join(folder, name))), "flake8"):
            return [{key.replace("_", "-"): re.findall(r"\w+", value) for key, value in settings.items()}]
    return []


async def _ruff(arguments: Sequence[str], folder: Path, data: bytes = b"") -> list[Diagnostic]:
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
    lines = (
        found for line in os.fsdecode(output).splitlines() if (found := _LINE.match(line)) and " E902 " not in line
    )
    return [Diagnostic(f"{found['file']}: {found['message']}", found[0]) for found in lines]


async def _errors_in(folder: Path, paths: Sequence[str]) -> list[Diagnostic]:
    real = [f"./{path}" for path in paths if not (folder / path).is_symlink()]
    batches = (real[at : at + _FILES_PER_CALL] for at in range(0, len(real), _FILES_PER_CALL))
    return [error for batch in batches for error in await _ruff(batch, folder)]


async def _new(errors: list[Diagnostic], sources: Sequence[Source]) -> list[str]:
    by_path = {source.path: source for source in sources}
    owned = [(error, by_path.get(error.file)) for error in errors]
    errors = [error for error, source in owned if not (source and source.allows(error))]
    older = {source for _, source in owned if source and source.original} if errors else set()
    with tempfile.TemporaryDirectory() as scratch:
        for source in older:
            Path(scratch, source.path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, source.path).write_text(source.original, encoding="utf-8")
        before = await _errors_in(Path(scratch), [source.path for source in older])
    return [error.line for error in new_among(errors, [error.key for error in before])]


async def lint_one(path: str, data: bytes, look_up: Callable[[], Awaitable[Source]]) -> list[str]:
    """The errors that `data` has, and the file did not have before the run."""
    errors = await _ruff([f"--stdin-filename={path}", "-"], Path("/"), data)
    return await _new(errors, [await look_up()]) if errors else []


async def lint_many(root: Path, sources: Sequence[Source]) -> list[str]:
    errors = await _errors_in(root, [source.path for source in sources])
    return await _new(errors, sources) if errors else []
