"""Runs in other processes: detached, reached, killed and listed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from l2mac_tui.session.stored import locate_run
from tests.support import crashing
from tests.support.calls import ASK, complete, write
from tests.support.handovers import Sequence
from tests.support.rig import wait_for
from tests.support.server import Turn


def start_words(rig):
    return ["run", "-C", str(rig.root), "--program", rig.program_file("a"), "--no-checks", "--no-sandbox"]


def test_a_detached_run_lets_go_of_its_pipes_and_waits_for_its_answer(command):
    rig = command.rig
    rig.server.plays(ASK, write("f"), complete())
    words = [sys.executable, "-m", "l2mac_tui", *start_words(rig), "--task-file", "-", "--detach", "--json"]
    started = subprocess.run(words, input="A piped task.", capture_output=True, text=True, timeout=60)
    assert started.returncode == 0, started.stderr
    pid = json.loads(started.stdout.splitlines()[-1])["pid"]
    try:
        assert os.getsid(pid) == pid
        assert "send ANSWER" in command("wait", status=3).err
        assert json.loads(command("status", "--json").out)["pid"] == pid
        [row] = json.loads(command("runs", "--all", "--json").out)
        assert (row["folder"], row["pid"], row["task"]) == (str(rig.root), pid, "A piped task.")
        assert "The agent asks: What now?" in command("runs", "--all").out
        command("send", "Go on.")
        assert "Done: 3 requests" in command("wait").out
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    assert "Write f" in locate_run(rig.root).log_file.read_text()
    assert command("runs", "--all").out == "No run of yours is unfinished.\n"


def test_a_refusal_to_detach_is_shown_with_its_status(command):
    words = [sys.executable, "-m", "l2mac_tui", "resume", "--detach", "-C", str(command.rig.root)]
    refused = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 2
    assert refused.stderr.startswith("There is no run in")


def test_a_dead_owner_is_no_obstacle_and_a_paused_one_does_not_claim_success(command):
    rig = command.rig
    holds = [threading.Event(), threading.Event()]
    rig.server.plays(*(Turn([write("f")], hold=hold) for hold in holds))
    process = crashing.spawn(*start_words(rig), "--headless")
    wait_for(lambda: rig.server.requests)
    socket = Path(locate_run(rig.root).owner().socket)
    process.kill()
    process.join()
    holds[0].set()
    assert socket.exists()
    assert json.loads(command("status", "--json").out)["pid"] is None
    assert "Its process died" in command("wait", status=130).err
    assert "Its process died" in command("runs", "--all").out
    assert "Paused." in command("pause").out
    assert "resume" in command("send", "USE-PENCE").out
    assert not socket.parent.exists()

    process = crashing.spawn("resume", "-C", rig.root, "--headless")
    wait_for(lambda: len(rig.server.requests) == 2)
    assert "USE-PENCE" in rig.last.words
    assert "stop it with `pause`" in command("rollback", "--before", 1, "--yes", status=2).err
    os.kill(process.pid, signal.SIGTERM)
    process.join(30)
    holds[1].set()
    assert process.exitcode == 130


def test_an_open_question_is_not_passed_over_in_silence(command):
    command.rig.server.plays(ASK, ASK, complete())
    command.run("a", status=3)
    assert "Going on without an answer to: What now?" in command("resume", "--headless", status=3).out
    assert "The agent asks: What now?" in command("status").out
    command("send", "Yes.")
    assert json.loads(command("status", "--json").out)["summary"] == "Paused, with 0 of 1 done."


def test_pause_ends_a_headless_runs_wait(command):
    rig = command.rig
    rig.server.plays(Turn(status=429, headers={"retry-after": "1800"}))
    process = crashing.spawn(*start_words(rig), "--headless", "--max-wait", 60)
    wait_for(lambda: rig.server.requests)
    wait_for(lambda: "Waiting until" in command("status").out)
    command("pause")
    process.join(30)
    assert process.exitcode == 130
    assert len(rig.server.requests) == 1


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
@pytest.mark.thorough
def test_a_run_that_keeps_changing_hands(command):
    """`tests/benchmarks/handovers.py` plays many more."""
    tally = Sequence(command.rig, seed=1).play(length=5)
    assert tally["messages accepted"]
