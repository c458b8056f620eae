"""What the write tools share. Each change is one commit, and none overwrites what the agent has not seen."""

import asyncio
import os
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import count
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.formats import format_errors, has_format
from l2mac_tui.tools.missing_paths import no_such_file

TOO_LARGE = f"A file is limited to {limits.FILE_BYTES:,} bytes. Split it."
_SHOWN_ERRORS = 10


class Action(Enum):
    """Each value opens the commit's subject."""

    WRITE = "Write"
    EDIT = "Edit"
    MOVE = "Move"
    DELETE = "Delete"


class CurrentFile(NamedTuple):
    path: str
    data: bytes | None  # none: there is no such file


class NewContent(NamedTuple):
    data: bytes | None  # none: delete the file
    note: str = ""  # for the agent


async def read_for_change(ctx: CallContext, name: str, action: Action) -> CurrentFile:
    """Read the file that is about to change. Whatever the user has saved there is committed first."""

    def load(store: FileStore) -> tuple[CurrentFile, bool]:
        file = _read(store, name, action)
        return file, _is_safe_to_change(store, file)

    file, is_safe = await ctx.workspace.call(load)
    if not is_safe:
        await ctx.workspace.sync()
        file, is_safe = await ctx.workspace.call(load)
    if not is_safe:
        raise CallError(f"{file.path} has changes that git is told to overlook. They would be lost, so leave it alone.")
    return file


def _read(store: FileStore, name: str, action: Action) -> CurrentFile:
    follows_links = action in (Action.WRITE, Action.EDIT)
    path = agent_files.locate(store, name, writing=True, follow=follows_links)
    if action is Action.MOVE and path not in store.files and is_folder(store, path):
        raise CallError(f"{path} is a folder. Move its files one by one, or use mv in a command.")
    data = agent_files.read(store, path)
    if data is None and action is not Action.WRITE:
        raise no_such_file(store, path)
    return CurrentFile(path, data)


def is_folder(store: FileStore, path: str) -> bool:
    return os.path.isdir(store.root / path)  # noqa: PTH112 - Path raises on a long name


def _is_safe_to_change(store: FileStore, file: CurrentFile) -> bool:
    """Tell whether the file is committed as it is, or is kept from that only by a secret in it."""
    if store.holds(file.path, store.files.get(file.path)):
        return True
    return bool(store.new_secret_in(file.path, file.data or b""))


async def change_file(ctx: CallContext, name: str, action: Action, make: Callable[[CurrentFile], NewContent]) -> None:
    """Write, edit or delete a file, and record the result. `make` runs on the store's thread."""
    old = await read_for_change(ctx, name, action)
    path = old.path
    old_blob = _blob_of(old.data)
    seen = ctx.agent.seen.get(path)
    if seen and seen.blob and old.data is None:
        refusal = f"{path} was deleted since you saw it. Write it again only if it is needed."
        ctx.answer(refusal, ok=False, seen={path: FileSeen(None)})
        return
    if seen and seen.blob != old_blob:
        raise CallError(f"{path} has changed since you last saw it. Read it again, and keep those changes.")

    new = await ctx.workspace.call(lambda _: make(old))
    has_read_all = _has_read_all(seen, old)
    now_seen = FileSeen(_blob_of(new.data))
    if action is Action.EDIT and not has_read_all:
        now_seen = FileSeen(now_seen.blob, lines=0)
    if new.data == old.data:
        ctx.answer(f"{path} already has this content. Nothing changed.", seen={path: now_seen})
        return
    if action is Action.WRITE and not has_read_all:
        raise CallError(
            f"{path} exists and you have not read all of it. Read it first, or change a part with edit_file."
        )
    if new.data and len(new.data) > limits.FILE_BYTES:
        raise CallError(TOO_LARGE)

    report = await _report(ctx, old, new)
    result = ctx.result(report, seen={path: now_seen})
    label = ctx.label(f"{action.value} {path}", "agent")
    await ctx.workspace.write(label, path, new.data, old_blob, result)


def _blob_of(data: bytes | None) -> str | None:
    if data is None:
        return None
    return blob_hash(data)


def _has_read_all(seen: FileSeen | None, file: CurrentFile) -> bool:
    if seen:
        return seen.lines is None
    return file.data is None


async def _report(ctx: CallContext, old: CurrentFile, new: NewContent) -> str:
    """Tell the agent the file's size, and any errors that can be seen in it at once."""
    path = old.path
    if new.data is None:
        return f"Deleted {path}."
    size = await _describe_size(ctx, path, new.data)
    errors = await ctx.gate.errors_in(path, new.data)
    if has_format(path):
        errors += await asyncio.to_thread(format_errors, path, old.data, new.data)
    lines = [f"Saved {path} ({size}). {new.note}".strip()]
    if errors:
        lines.append("It has errors to fix:")
        lines += errors[:_SHOWN_ERRORS]
    return "\n".join(lines)


async def _describe_size(ctx: CallContext, path: str, data: bytes) -> str:
    domain = ctx.state.start.domain
    size = _measure(data, in_words=domain.measure == "words")
    evaluator = evaluator_of(domain)
    wanted = await ctx.workspace.call(lambda store: evaluator.wanted_size(path, store.text))
    if wanted:
        size += f"; it needs {wanted}"
    return size


def _measure(data: bytes, *, in_words: bool) -> str:
    if in_words:
        return count(len(data.split()), "word")
    return count(len(data.splitlines()), "line")
