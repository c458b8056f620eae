"""The plain front end: runs to the end, and prints progress as lines of text or of JSON."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from l2mac_tui.cli.options import ExitStatus
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.recording.signals import Signal, with_lane
from l2mac_tui.reports import account, concerns, narration, report
from l2mac_tui.session.driver import Until
from l2mac_tui.session.session import Session
from l2mac_tui.text import printable

_EXIT_HALTED = 3
_EXIT_INTERRUPTED = 130
_MARGINS = {
    "commit": "  + ",
    "write": "  + ",
    "landing": "  ↓ ",
    "conflict": "  ≠ ",
    "lane_halted": "  ✗ ",
    "tool": "  · ",
    "checks": "  ? ",
    "completed": "  ✓ ",
    "reviewed": "  = ",
    "retry": "  ! ",
    "notice": "  ! ",
}
_FAILED_MARGIN = "  ✗ "
_QUIET_CALLS = ("write", "checks", "complete", "plan", "review")  # when these succeed, another line says so
_OUTPUT_SHOWN = 4000  # characters of one process's output
_TAG_WIDTH = 4


@dataclass
class _Output:
    """The output of a process so far."""

    size: int = 0
    unfinished_line: str = ""


class Printer:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._lanes: set[str] = set()
        self._outputs: dict[str, _Output] = {}  # by tag

    def say(self, line: Json, tag: str = "") -> None:
        """Print a line of progress. The tag says whose line it is, where several instructions run at once."""
        if self._as_json:
            with_instruction = line | {"instruction": line.get("instruction")}
            self._write(json.dumps(with_instruction) + "\n")
        elif line["event"] == "output":
            self._quote_output(printable(line["text"]), tag)
        elif not _is_quiet(line):
            self._end_output(tag)
            self._write(f"{_margin_of(line, tag)}{printable(line['text'])}\n")

    def say_signal(self, state: State, line: Json, lane: str | None) -> None:
        """Print the line for a signal. If its instruction runs in a lane, tag it with the instruction's number."""
        if lane:
            self._lanes.add(lane)
        instruction = line["instruction"]
        if instruction not in self._lanes:
            self.say(line)
            return
        if line["event"] == "completed":
            self._lanes.remove(instruction)
        if line["event"] == "commit" and not self._as_json:  # a lane's commit had its line when it was written
            return
        tag = f"#{state.registry.number_of(instruction)}"
        self.say(line, tag.rjust(_TAG_WIDTH))

    def _quote_output(self, text: str, tag: str) -> None:
        """Print the whole lines of a process's output, up to the limit."""
        output = self._outputs.setdefault(tag, _Output())
        room = max(_OUTPUT_SHOWN - output.size, 0)
        rows = (output.unfinished_line + text[:room]).split("\n")
        output.unfinished_line = rows.pop()
        output.size += len(text)
        self._write("".join(f"{tag}    | {row}\n" for row in rows if row.strip()))

    def _end_output(self, tag: str) -> None:
        self._quote_output("\n", tag)
        del self._outputs[tag]

    def _write(self, text: str) -> None:
        try:
            print(text, end="", flush=True)
        except OSError:  # nobody is reading any more, which is no reason to stop the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_quiet(line: Json) -> bool:
    if line["event"] == "tool":
        return bool(line["ok"]) and line["kind"] in _QUIET_CALLS
    return bool(line["event"] == "request")


def _margin_of(line: Json, tag: str) -> str:
    """Return what stands before the line's text. A line with no symbol has no tag either."""
    if line.get("ok") is False:
        return tag + _FAILED_MARGIN
    if line["event"] in _MARGINS:
        return tag + _MARGINS[line["event"]]
    return ""


async def drive(
    open_session: Callable[[], Awaitable[Session]], notices: list[str], *, as_json: bool, until: Until = "end"
) -> ExitStatus:
    """Open the session, run it until it ends, halts or is interrupted, and close it."""
    _cancel_on_signals()
    printer = Printer(as_json=as_json)
    session = None
    try:
        session = await open_session()
        return await _run(session, printer, notices, until)
    except asyncio.CancelledError:
        if session:
            return _EXIT_INTERRUPTED, f"Interrupted. {session.resume_hint()}"
        return _EXIT_INTERRUPTED, "Interrupted."
    finally:
        if session:
            await session.close()
            if as_json:
                printer.say(_stopped_line(session.state))


def _cancel_on_signals() -> None:
    """Let the first signal to stop cancel the current task. A signal that is ignored, as under nohup, stays so."""
    task = asyncio.current_task()
    assert task

    def cancel_once() -> None:
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, cancel_once)


def _stopped_line(state: State) -> Json:
    status = report.status(state)
    return {
        "event": "stopped",
        "text": status["state"],
        "state": status["state"],
        "halt": status["halt"],
        "usage": status["usage"],
        "concerns": report.concern_rows(state),
    }


async def _run(session: Session, printer: Printer, notices: list[str], until: Until) -> ExitStatus:
    def print_signal(news: Signal) -> None:
        line = narration.narrate(session.state, session.blobs, news)
        if line:
            lane, _ = with_lane(news)
            printer.say_signal(session.state, line, lane)

    _print_opening(session, printer, notices)
    session.listen(print_signal)
    if not session.state.registry.started:
        await _print_projects(session, printer)
    if not session.state.done:
        await asyncio.shield(session.go(until))

    state = session.state
    if state.position.halt and not state.done:
        return _EXIT_HALTED, _halt_message(session, state.position.halt)
    if not state.done:  # only the set-up was asked for
        printer.say({"event": "done", "text": " ".join([*account.about_recipe(state), session.resume_hint()])})
        return 0, ""
    _print_closing(state, printer)
    return concerns.exit_status(state)


def _print_opening(session: Session, printer: Printer, notices: list[str]) -> None:
    state = session.state
    where = f"{session.root} on {state.start.branch}"
    printer.say({"event": "started", "text": f"{where}; {narration.model_label(state)}; {narration.spending(state)}"})
    for notice in (*notices, *narration.cautions(state)):
        printer.say({"event": "notice", "text": notice})


async def _print_projects(session: Session, printer: Printer) -> None:
    with suppress(Halt):  # the run halts on the same problem in a moment
        lines = await session.overview()
        if lines:
            printer.say({"event": "projects", "text": "\n  ".join(["Projects and checks:", *lines])})


def _print_closing(state: State, printer: Printer) -> None:
    lines = narration.closing_lines(state)
    if lines:
        printer.say({"event": "account", "text": "\n  ".join(["Requirements:", *lines])})
    printer.say({"event": "done", "text": narration.outcome(state)})


def _halt_message(session: Session, halt: ev.Halted) -> str:
    where = report.where_halted(session.state)
    if halt.kind == "question":
        return f"{session.resume_hint()} --message ANSWER\nThe agent{where} asks: {halt.reason}"
    return f"{session.resume_hint()}\nHalted{where}: {halt.reason}"
