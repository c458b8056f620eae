"""The plain front end: runs to the end, and prints progress as lines of text or of JSON."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

from l2mac_tui.environment import bubblewrap
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.recording.signals import Signal, with_lane
from l2mac_tui.reports import concerns, narration, report
from l2mac_tui.session.session import Session
from l2mac_tui.text import printable

HALTED = 3
INTERRUPTED = 130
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
_QUIET_CALLS = ("write", "checks", "complete", "plan", "review")  # when these succeed, another line says so
_OUTPUT_SHOWN = 4000  # characters of one process's output


class Printer:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._lanes: set[str] = set()
        self._outputs: dict[str, tuple[int, str]] = {}  # by tag: how much has come, and its unfinished line

    def say(self, line: Json, tag: str = "") -> None:
        """The tag says whose line it is, where several instructions run at once."""
        kind = line["event"]
        text = printable(line["text"])
        if self._as_json:
            self._write(json.dumps(line | {"instruction": line.get("instruction")}) + "\n")
        elif kind == "output":
            self._quote(text, tag)
        elif kind != "request" and not (kind == "tool" and line["ok"] and line["kind"] in _QUIET_CALLS):
            self._quote("\n", tag)
            del self._outputs[tag]
            margin = "  ✗ " if line.get("ok") is False else _MARGINS.get(kind, "")
            self._write(f"{tag if margin else ''}{margin}{text}\n")

    def _quote(self, output: str, tag: str) -> None:
        size, unfinished = self._outputs.get(tag, (0, ""))
        *rows, unfinished = (unfinished + output[: max(_OUTPUT_SHOWN - size, 0)]).split("\n")
        self._outputs[tag] = size + len(output), unfinished
        self._write("".join(f"{tag}    | {row}\n" for row in rows if row.strip()))

    def say_signal(self, state: State, line: Json, lane: str | None) -> None:
        if lane:
            self._lanes.add(lane)
        if (name := line["instruction"]) not in self._lanes:
            return self.say(line)
        if line["event"] == "completed":
            self._lanes.remove(name)
        if line["event"] == "commit" and not self._as_json:  # each had its line when it was written
            return None
        return self.say(line, f"#{state.registry.number_of(name)}".rjust(4))

    def _write(self, text: str) -> None:
        try:
            print(text, end="", flush=True)
        except OSError:  # nobody is reading any more, which is no reason to stop the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_sandbox(wanted: bool) -> None:
    if wanted and (why := bubblewrap.why_unavailable()):
        raise Refusal(f"There is no sandbox: {why}. To run the model's code without one, pass --no-sandbox.")


async def drive(
    open_session: Callable[[], Awaitable[Session]], notices: list[str], *, as_json: bool
) -> tuple[int, str]:
    """The exit status, and the reason for it."""
    task = asyncio.current_task()
    session = None
    printer = Printer(as_json=as_json)
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    try:
        session = await open_session()
        return await _run(session, printer, notices)
    except asyncio.CancelledError:
        return INTERRUPTED, f"Interrupted. {session.resume_hint() if session else ''}".strip()
    finally:
        if session:
            await session.close()
            if as_json:
                status = report.status(session.state)
                stopped = {"event": "stopped", "text": status["state"]}
                stopped |= {name: status[name] for name in ("state", "halt", "usage")}
                printer.say(stopped | {"concerns": report.concern_rows(session.state)})


async def _run(session: Session, printer: Printer, notices: list[str]) -> tuple[int, str]:
    def listen(news: Signal) -> None:
        if line := narration.narrate(session.state, session.blobs, news):
            printer.say_signal(session.state, line, with_lane(news)[0])

    state = session.state
    where = f"{session.root} on {state.start.branch}"
    printer.say({"event": "started", "text": f"{where}; {narration.model_label(state)}; {narration.spending(state)}"})
    for caution in (*notices, *narration.cautions(state)):
        printer.say({"event": "notice", "text": caution})
    session.listen(listen)
    if not state.registry.started:
        with suppress(Halt):  # the run halts on it in a moment
            if lines := await session.overview():
                printer.say({"event": "projects", "text": "\n  ".join(["Projects and checks:", *lines])})
    if not state.done:
        await asyncio.shield(session.go("end"))
    if (halt := session.state.position.halt) and not session.state.done:
        where = report.where_halted(session.state)
        if halt.kind == "question":
            return HALTED, f"{session.resume_hint()} --message ANSWER\nThe agent{where} asks: {halt.reason}"
        return HALTED, f"{session.resume_hint()}\nHalted{where}: {halt.reason}"
    if lines := narration.closing_lines(session.state):
        printer.say({"event": "account", "text": "\n  ".join(["Requirements:", *lines])})
    printer.say({"event": "done", "text": narration.outcome(session.state)})
    return concerns.exit_status(session.state)
