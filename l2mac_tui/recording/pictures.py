"""Adds pictures to the messages that a model will read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from l2mac_tui import pictures
from l2mac_tui.config.credentials import redact
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal, blob_name
from l2mac_tui.journal.records import Picture
from l2mac_tui.text import sendable

_CAPTION_TOKENS = 20
_PARTS_OF_A_WINDOW = 8  # a picture takes at most one of these
_Message = TypeVar("_Message", ev.ControlMessage, ev.CallEnded)


class Loaded(NamedTuple):
    """This is a picture with the data that the journal is to store for it."""

    picture: Picture
    base64: str


def most_tokens(window: int) -> int:
    return min(pictures.MOST_TOKENS, window // _PARTS_OF_A_WINDOW)


def load(name: str, data: bytes, tokens: int = pictures.MOST_TOKENS, remark: str = "") -> Loaded:
    """Scale a picture to at most so many tokens, or raise BadPicture. This takes a while, so call it in a thread."""
    encoded = pictures.encode(data, tokens)
    picture = Picture(
        name=sendable(redact(name)),
        data=blob_name(encoded.base64),
        media_type=encoded.media_type,
        width=encoded.width,
        height=encoded.height,
        tokens=pictures.tokens_of(encoded.width, encoded.height) + _CAPTION_TOKENS,
        size=len(encoded.base64),
        remark=sendable(redact(", ".join(part for part in (remark, encoded.remark) if part))),
    )
    return Loaded(picture, encoded.base64)


def tokens_for(added: Sequence[Picture], most: int | None) -> list[int]:
    """Return what each picture takes of the window, where only the first `most` are sent."""
    sent = [picture.tokens for picture in added[:most]]
    return sent + [_CAPTION_TOKENS] * (len(added) - len(sent))


def with_pictures(journal: Journal, message: _Message, loaded: Sequence[Loaded], most: int | None) -> _Message:
    """Store the pictures, and return the message with them added. The journal keeps one copy of each."""
    if not loaded:
        return message
    added = put_pictures(journal, loaded)
    return replace(message, pictures=added, tokens=message.tokens + sum(tokens_for(added, most)))


def put_pictures(journal: Journal, loaded: Sequence[Loaded]) -> tuple[Picture, ...]:
    for each in loaded:
        journal.put(each.base64)
    return tuple(each.picture for each in loaded)
