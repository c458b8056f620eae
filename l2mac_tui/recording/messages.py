"""Makes the texts and tool results that a model will read, with secrets cut out."""

from l2mac_tui.config.credentials import redact
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import sendable

_WHITE_SPACE_SHOWN = 80  # characters


def put_text(journal: Journal, text: str) -> tuple[ev.Blob, int]:
    """Store a text as a blob, and return its name and its size in tokens."""
    clean = sendable(redact(text))
    return journal.put(clean), estimate_tokens(clean)


def call_result(
    journal: Journal, call: ev.Call, text: str, *, ok: bool, seen: dict[str, ev.FileSeen] | None = None
) -> ev.CallEnded:
    """Store the text, and return the event that ends the call with it."""
    if not text.strip():  # the API refuses blank text
        text = f"[Only white space: {text[:_WHITE_SPACE_SHOWN]!r}]"
    blob, tokens = put_text(journal, text.rstrip("\n"))
    return ev.CallEnded(call, ok, blob, tokens, seen or {})


def not_run(journal: Journal, calls: list[ev.Call], why: str) -> list[ev.CallEnded]:
    """Answer calls that will never run, since the API wants a result for each."""
    return [call_result(journal, call, f"Not run: {why}", ok=False) for call in calls]
