"""`--task-file -` reads the task from standard input."""

import io
import sys

import pytest

from l2mac_tui import limits
from l2mac_tui.session.stored import read_state
from tests.support.calls import ASK, complete

FLAGS = ("--task-file", "-", "--headless", "--no-sandbox", "--no-checks")


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_run_and_replan_decode_a_piped_task_as_they_do_a_file(command, pipe):
    rig = command.rig
    rig.server.plays(complete(), ASK)
    pipe("Caf\xe9\r\n\x1b[1mmenu\x1b[0m\r\n".encode("utf-16"))
    command("run", *FLAGS, "--program", rig.program_file("a"), status=4)
    assert read_state(rig.root).task == "Caf\xe9\nmenu"

    pipe("A new task".encode("utf-8-sig"))
    command("replan", *FLAGS, status=3)
    assert read_state(rig.root).task == "A new task"


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b" \r\n", "empty"), (b"a" * (limits.INPUT_BYTES + 1), "over the limit"), (b"ok\ncaf\xe9", "not UTF-8 (line 2)")],
    ids=["empty", "too long", "Latin-1"],
)
def test_bad_input_is_refused(command, pipe, data, reason):
    pipe(data)
    assert f"The task on standard input is {reason}" in command("run", *FLAGS, status=2).err
    assert not command.rig.root.exists()


def test_closed_input_is_refused(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "nothing is piped in" in command("run", *FLAGS, status=2).err
