"""Prints a run's progress as lines of text or of JSON, and works out the exit status from how it has stopped."""

import json
import os
import sys
from dataclasses import dataclass

from l2mac_tui.cli.options import ExitStatus
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.recording.signals import Signal, with_lane
from l2mac_tui.reports import concerns, json_parts, narration, report
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.text import printable

EXIT_HALTED = 3
EXIT_INTERRUPTED = 130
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

    def say_opening(self, run: StoredRun, state: State) -> None:
        where = f"{run.repository.root} on {state.start.branch}"
        self.say({"event": "started", "text": f"{where}; {narration.model_label(state)}; {narration.spending(state)}"})

    def say_ending(self, run: StoredRun, state: State) -> ExitStatus:
        """Print the account of a run that is done. Return the exit status of a run that has stopped in any way."""
        if state.done:
            lines = narration.closing_lines(state)
            if lines:
                self.say({"event": "account", "text": "\n  ".join(["Requirements:", *lines])})
            self.say({"event": "done", "text": narration.outcome(state)})
            return concerns.exit_status(state)
        hint = run.resume_hint(state)
        halt = state.position.halt
        if state.phase != "halted" or not halt:
            return EXIT_INTERRUPTED, " ".join(filter(None, ["Paused.", narration.death(state), hint]))
        where = report.where_halted(state)
        if halt.kind != "question":
            return EXIT_HALTED, f"{hint}\nHalted{where}: {halt.reason}"
        how = f"{hint} --message ANSWER"
        if run.owners_pid not in (None, os.getpid()):
            how = f"The run waits for you. To go on: {run.command('send', 'ANSWER')}"
        return EXIT_HALTED, f"{how}\nThe agent{where} asks: {halt.reason}"

    def say_stopped(self, state: State) -> None:
        """Print the last line of JSON."""
        if not self._as_json:
            return
        line = {
            "event": "stopped",
            "text": state.phase,
            "state": state.phase,
            "halt": json_parts.halt_of_run(state),
            "usage": json_parts.usage(state.spending.total),
            "concerns": report.concern_rows(state),
        }
        self.say(line)

    def say_signal(self, state: State, blobs: Blobs, signal: Signal) -> None:
        """Print the line for a signal. If its instruction runs in a lane, tag it with the instruction's number."""
        line = narration.narrate(state, blobs, signal)
        if not line:
            return
        lane, _ = with_lane(signal)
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
