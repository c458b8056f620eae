"""Runs ruff's error rules on any Python file that agents change. Ruff only parses, so it needs no sandbox.

Ruff itself is never shown the store's settings. What they allow is read here, as data.
"""

import asyncio
import os
import posixpath
import re
import tempfile
import tomllib
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, new_among
from l2mac_tui.evaluator.projects.manifests import ini, matches_glob, strings, table
from l2mac_tui.evaluator.tree import Tree, inside, upward

# The tables that hold a linter's settings for one folder.
_Tables = list[dict[str, object]]

_RUFF_OPTIONS = (
    "--isolated", "--no-cache", "--quiet", "--select=E9,F63,F7,F82", "--output-format=concise",
    "--target-version=py314",
)  # fmt: skip
# Each file that may hold ruff's settings, with the keys that lead to them.
_RUFF_SETTINGS_FILES = {".ruff.toml": (), "ruff.toml": (), "pyproject.toml": ("tool", "ruff")}
_FLAKE8_SETTINGS_FILES = (".flake8", "setup.cfg", "tox.ini")
_ERROR_LINE = re.compile(r"(?P<file>.+?):\d+:\d+: (?P<message>.+)")
_UNDEFINED_NAME = "F821"
_NOT_UTF8 = "E902"
_FILES_PER_CALL = 1000
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Source:
    """A Python file to lint, with what the project's settings allow in it."""

    path: str
    original: str  # its text before the run
    builtins: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # rules, or their prefixes

    def allows(self, error: Diagnostic) -> bool:
        rule, _, message = error.message.partition(" ")
        if rule.startswith(self.ignored):
            return True
        if rule != _UNDEFINED_NAME:
            return False
        name = message.split("`")[1]
        return name in self.builtins


def sources_of(tree: Tree, paths: Iterable[str]) -> list[Source]:
    settings_in = cache(partial(_settings_in, tree))  # a long run has many files under the same settings
    return [_source(tree, path, settings_in) for path in paths]


def _source(tree: Tree, path: str, settings_in: Callable[[str], _Tables]) -> Source:
    """Describe a file according to the nearest settings above it."""
    for folder in upward(posixpath.dirname(path)):
        tables = settings_in(folder)
        if not tables:
            continue
        builtins: list[str] = []
        ignored: list[str] = []
        for settings in tables:
            builtins += strings(settings, "builtins")
            ignored += _ignored_rules(settings, inside(path, folder))
        return Source(path, tree.original(path), tuple(builtins), tuple(ignored))
    return Source(path, tree.original(path))


def _ignored_rules(settings: dict[str, object], path: str) -> list[str]:
    """Return the rules that the settings turn off for a file. Its path starts at the settings' folder."""
    rules = [*strings(settings, "ignore"), *strings(settings, "extend-ignore")]
    for key in ("per-file-ignores", "extend-per-file-ignores"):
        per_file = table(settings, key)
        for pattern in per_file:
            if matches_glob(path, pattern) or matches_glob(posixpath.basename(path), pattern):
                rules += strings(per_file, pattern)
    return [rule for rule in rules if rule]  # an empty prefix would match every rule


def _settings_in(tree: Tree, folder: str) -> _Tables:
    """Return the folder's settings for ruff, or else those for flake8 in the same form."""
    for name, keys in _RUFF_SETTINGS_FILES.items():
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            text = tree.text(posixpath.join(folder, name))
            settings = table(tomllib.loads(text), *keys)
            if settings:
                return [settings, table(settings, "lint")]
    for name in _FLAKE8_SETTINGS_FILES:
        text = tree.text(posixpath.join(folder, name))
        settings = table(ini(text), "flake8")
        if settings:
            return [{key.replace("_", "-"): re.findall(r"\w+", value) for key, value in settings.items()}]
    return []


async def lint_one(path: str, data: bytes, look_up: Callable[[], Awaitable[Source]]) -> list[str]:
    """Return the errors that `data` has, and that the file did not have before the run."""
    errors = await _run_ruff([f"--stdin-filename={path}", "-"], Path("/"), data)
    if not errors:
        return []
    source = await look_up()
    return await _new_errors(errors, [source])


async def lint_many(root: Path, sources: Sequence[Source]) -> list[str]:
    """Return the errors that the files on disk have, and did not have before the run."""
    errors = await _errors_in(root, [source.path for source in sources])
    if not errors:
        return []
    return await _new_errors(errors, sources)


async def _new_errors(errors: list[Diagnostic], sources: Sequence[Source]) -> list[str]:
    """Return the lines of the errors that the settings do not allow, and that the original files did not have."""
    by_path = {source.path: source for source in sources}
    not_allowed = []
    existing_files = set()
    for error in errors:
        source = by_path.get(error.file)
        if source is None or not source.allows(error):
            not_allowed.append(error)
        if source and source.original:
            existing_files.add(source)
    if not not_allowed:
        return []
    before = await _errors_before_the_run(existing_files)
    return [error.line for error in new_among(not_allowed, [error.key for error in before])]


async def _errors_before_the_run(sources: Collection[Source]) -> list[Diagnostic]:
    with tempfile.TemporaryDirectory() as scratch:
        for source in sources:
            copy = Path(scratch, source.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(source.original, encoding="utf-8")
        return await _errors_in(Path(scratch), [source.path for source in sources])


async def _errors_in(folder: Path, paths: Sequence[str]) -> list[Diagnostic]:
    files = [f"./{path}" for path in paths if not (folder / path).is_symlink()]
    errors = []
    for start in range(0, len(files), _FILES_PER_CALL):
        errors += await _run_ruff(files[start : start + _FILES_PER_CALL], folder)
    return errors


async def _run_ruff(arguments: Sequence[str], folder: Path, stdin: bytes = b"") -> list[Diagnostic]:
    command = (find_ruff_bin(), "check", *_RUFF_OPTIONS, *arguments)
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env={}, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, _ = await asyncio.wait_for(process.communicate(stdin), _TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise Halt("checks", f"ruff took over {_TIMEOUT_SECONDS} s. Resume to try again.") from error
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()

    errors = []
    for line in os.fsdecode(output).splitlines():
        found = _ERROR_LINE.match(line)
        # Python allows a file that is not UTF-8, if it has a coding line.
        if found and f" {_NOT_UTF8} " not in line:
            errors.append(Diagnostic(f"{found['file']}: {found['message']}", found[0]))
    return errors
