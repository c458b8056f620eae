"""Gives a run a message or a comment from another process, exactly once, whoever owns the run."""

import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from l2mac_tui.config.credentials import redact
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import decode
from l2mac_tui.session.ownership import client, wire
from l2mac_tui.session.ownership.locking import Owned
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.text import one_line

if TYPE_CHECKING:  # a message for a run that has an owner needs none of the machine
    from l2mac_tui.session.attachments import Attachments
    from l2mac_tui.session.session import Session


async def send(run: StoredRun, text: str, job: str | None = None, *, answers: bool = True) -> str:
    """Return once the message is in the journal, with what to tell the user."""
    # The owner redacts it too, but its keys may not be ours.
    message = wire.Send(redact(text), uuid.uuid4().hex, str(Path.cwd()), job, answers)
    return await _deliver(run, message)


async def annotate(run: StoredRun, request: wire.Annotate) -> None:
    await _deliver(run, request)


async def _deliver(run: StoredRun, request: wire.Send | wire.Annotate) -> str:
    while True:
        answer = await client.ask_whoever_owns(run, request)
        if answer:
            return answer.news
        try:
            return await _store(run, request)
        except Owned:
            if not run.owner():  # the process works on another run
                raise


async def _store(run: StoredRun, request: wire.Send | wire.Annotate) -> str:
    """Own the run for a moment, since nobody else does."""
    from l2mac_tui.session.launch import reopen

    session = await reopen(run.repository.root, Consent(), {}, run.number)
    try:
        if isinstance(request, wire.Annotate):
            await record_annotation(session, request)
            return ""
        attachments = await session.attachments_of(request.text)
        question = record(session, request, attachments)
        return news(session, question, attachments)
    finally:
        await session.close()


async def record_annotation(session: "Session", request: wire.Annotate) -> None:
    event = decode(request.kind, request.data)
    if isinstance(event, ev.Commented | ev.MarkedSeen):
        await session.annotate(event)


def record(session: "Session", message: wire.Send, attachments: "Attachments") -> str | None:
    """Record the message, unless an owner did so and died before it could say. Return the question that it answers."""
    for note in session.state.notes:
        if note.key == message.key:
            return note.question
    if session.state.done:
        raise run_is_done(session.stored, message.text)
    session.message(message.text, message.job, answers=message.answers, attachments=attachments, key=message.key)
    return session.state.notes[-1].question


def run_is_done(run: StoredRun, text: str) -> Refusal:
    follow_up = run.command("replan", " ".join(text.split()))
    return Refusal(f"The run is done, so no agent would read the message. To plan it as a follow-up: {follow_up}")


def news(session: "Session", question: str | None, attachments: "Attachments") -> str:
    lines = list(attachments.notices)
    if question:
        lines.append(f"Sent, as the answer to: {one_line(question)}")
    else:
        lines.append("Sent. The agent reads it before its next turn.")
    if not session.busy and not session.state.done:
        lines.append(f"The run is not going on. To have it go on: {session.command('resume')}")
    return "\n".join(lines)
