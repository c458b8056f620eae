"""Answers a call with a picture."""

import asyncio
import posixpath

from l2mac_tui.journal.events import FileSeen
from l2mac_tui.journal.records import Picture
from l2mac_tui.pictures import BadPicture
from l2mac_tui.prompting.pictures import FAR_PATH_STARTS, OUTSIDE, in_use, scaled_for, stored
from l2mac_tui.recording.pictures import Loaded, load, most_tokens
from l2mac_tui.tools.call_context import CallContext

SCREENSHOT = "screenshot-"  # the start of each one's name


def of_this_job(ctx: CallContext) -> dict[str, Picture]:
    """Return, by name, the pictures that this agent and those before it on the same job were shown."""
    pictures = {}
    for agent in ctx.state.agents[ctx.agent.started.job]:
        pictures.update({picture.name: picture for picture in agent.pictures})
    return pictures


def in_journal(ctx: CallContext, name: str) -> Picture | None:
    """Return the user's picture with this name, or the screenshot."""
    if name.startswith(SCREENSHOT) and (screenshot := of_this_job(ctx).get(name)):
        return screenshot
    attached = in_use(ctx.state)
    if name.startswith(FAR_PATH_STARTS):  # as the user may have written it
        name = posixpath.basename(name)
    return attached.get(name) or attached.get(OUTSIDE + name)


async def show(ctx: CallContext, name: str, data: bytes, seen: dict[str, FileSeen] | None = None) -> None:
    try:
        loaded = await asyncio.to_thread(load, name, data, most_tokens(ctx.agent.started.window))
    except BadPicture as problem:
        ctx.answer(f"{name} {problem}.", ok=False, seen=seen)
    else:
        _answer(ctx, f"{name} is a picture of {len(data):,} bytes.", loaded, seen)


async def show_stored(ctx: CallContext, picture: Picture) -> None:
    [as_stored] = stored(ctx.run.journal, [picture])
    loaded = await asyncio.to_thread(scaled_for, ctx.agent.started.window, as_stored)
    _answer(ctx, f"{picture.name} is not among the store's files, so the project cannot use it.", loaded)


def _answer(ctx: CallContext, text: str, loaded: Loaded, seen: dict[str, FileSeen] | None = None) -> None:
    ctx.run.record(ctx.result(text, seen=seen, pictures=[loaded]))
