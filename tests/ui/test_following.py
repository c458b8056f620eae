"""The screen on a run that another process owns, and leaving one running."""

import asyncio
import sys
import threading

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.session.ownership import locking, sending, wire
from l2mac_tui.session.stored import locate_run, read_state
from l2mac_tui.ui.terminal_news import TerminalNews
from tests.support import crashing
from tests.support.calls import ASK, complete, in_turn, write
from tests.support.rig import until
from tests.support.screen import seated
from tests.support.server import Turn


@pytest.fixture
def holds():
    yield (events := [threading.Event() for _ in range(2)])
    for event in events:
        event.set()


@pytest.fixture
def elsewhere(rig):
    """Starts a headless run in another process."""
    processes = []

    async def start(*names):
        program = rig.program_file(*names)
        flags = ("--no-checks", "--no-sandbox", "--headless")
        processes.append(crashing.spawn("run", "-C", rig.root, "--program", program, *flags))
        await until(lambda: rig.server.requests)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


async def test_looking_and_messages_leave_the_run_and_a_command_takes_it_over(rig, holds, elsewhere):
    last_turn = Turn([write("a2"), complete()], text="STREAMING", hold=holds[0])
    rig.server.model = in_turn(a=[write("a1"), last_turn, Turn([complete()], hold=holds[1])], b=[write("b1")])
    process = await elsewhere("a", "b")
    async with seated(rig, None, opens=False) as seat:
        await seat.sees("STREAMING", "a1", f"following process {process.pid}")
        await seat.press("W", "l", "escape", "s", "m")
        assert seat.app.session.state.reading.seen
        await seat.type("USE-PENCE")
        await seat.press("ctrl+s")
        await seat.is_told("Sent.")
        holds[0].set()
        await seat.sees("a2")
        await until(lambda: len(rig.server.requests) == 3)
        assert locate_run(rig.root).owners_pid == process.pid

        await seat.press("R")  # it is meant for the first instruction, which ends meanwhile
        await seat.sees("Taking the run over")
        await until(lambda: seat.app.session.pausing)
        holds[1].set()
        await seat.is_told("This screen has the run now")
        await seat.sees("DONE")
        assert len(seat.app.session.state.agents["i1"]) == 2
        await until(lambda: process.exitcode is not None)
    assert process.exitcode == 0  # it followed the run to its end
    assert len(rig.server.requests) == read_state(rig.root).spending.total.requests
    assert "USE-PENCE" in rig.server.requests[2].words


async def test_a_pause_that_meets_a_halt_spends_nothing(rig, holds, elsewhere):
    rig.server.plays(Turn([ASK], hold=holds[0]))
    await elsewhere("a")
    async with seated(rig, None, opens=False) as seat:
        await seat.press("space")
        await until(lambda: seat.app.session.pausing)
        await seat.press("escape")
        await until(lambda: not seat.app.session.pausing and not seat.app.shown.is_moving)
        assert not seat.app.shown.owned
        await seat.press("space")
        await until(lambda: seat.app.session.pausing)
        holds[0].set()
        await until(lambda: seat.app.shown.owned and not seat.main.dispatcher.is_in_an_action())
        assert seat.app.session.state.phase == "halted"
        assert not seat.app.session.busy


async def test_a_follower_goes_on_after_its_owner_is_killed(rig, holds, elsewhere):
    rig.server.plays(Turn([write("f")], hold=holds[0]), write("f"), complete())
    process = await elsewhere("a")
    async with seated(rig, None, opens=False) as seat:
        await seat.sees("RUNNING")
        process.kill()
        await seat.sees("PAUSED")
        await seat.drive("space")
        await seat.sees("DONE")


async def test_a_screen_tells_the_user_takes_an_answer_and_hands_over(rig, monkeypatch):
    written = []
    monkeypatch.setattr(TerminalNews, "_write", lambda _, sequence: written.append(sequence))
    monkeypatch.delenv("TMUX", raising=False)
    rig.server.plays(("ask_user", {"question": "Which?\x07\x1b]0;x"}), write("f"), complete())
    async with seated(rig, rig.spec("a"), opens=False) as seat:
        run = locate_run(rig.root)
        await seat.drive("space")
        await until(lambda: "\x1b]2;Question at #1 · store · l2mac-tui\a" in written)
        assert "\x1b]9;l2mac-tui, store: The agent asks: Which?␇␛]0;x\a" in written
        await sending.send(run, "That one.")
        await seat.sees("DONE")

        await seat.press("a")
        with pytest.raises(Refusal, match="has a dialog open"):
            async with locking.taken_over(run, wire.TakeOver()):
                pass
        await seat.press("escape")
        async with locking.taken_over(run, wire.TakeOver()):
            assert not seat.app.shown.owned
        await seat.press("3")
        await seat.sees("DONE", "text")


async def test_quitting_can_leave_the_run_running(rig, holds):
    rig.server.plays(Turn([write("f")], hold=holds[0]), complete())
    async with seated(rig, rig.spec("a"), opens=False) as seat:
        await seat.press("space", "q", "l")
        await seat.sees("Leaving it running")
        await until(lambda: seat.app.session.pausing)
        await seat.sees("RUNNING")
        holds[0].set()
        await until(lambda: seat.app.return_value)
    status, words = seat.app.return_value
    assert (status, words[:15]) == (0, "The run goes on")
    await until(lambda: not locate_run(rig.root).owner())
    assert read_state(rig.root).done
    assert len(rig.server.requests) == 2


async def test_a_screen_on_a_finished_run_makes_way_for_finish(rig):
    rig.server.plays([write("f"), complete()])
    async with seated(rig, rig.spec("a")) as seat:
        await seat.drive("space")
        finish = ("-m", "l2mac_tui", "finish", "-C", rig.root, "--branch", "mine")
        process = await asyncio.create_subprocess_exec(sys.executable, *finish)
        assert await process.wait() == 0
        assert rig.git("log", "-1", "--format=%s", "mine") == "Title a"
        await seat.press("g", "r", "y")
        await until(lambda: not rig.files())
