"""Requests to a run's owner, over its real socket."""

import asyncio
import json
import os
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from l2mac_tui.cli.printer import Printer
from l2mac_tui.cli.remote_commands import follow_to_the_end
from l2mac_tui.config.settings import Config
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.session import launch, notifier
from l2mac_tui.session.ownership import client, locking, sending, wire
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.ownership.tail import Tail
from l2mac_tui.session.shown_run import Command, ShownRun
from l2mac_tui.session.stored import locate_run
from l2mac_tui.verification.gate import Gate
from tests.support.calls import ASK, complete, in_turn, shell, write
from tests.support.rig import KEY, until
from tests.support.server import Turn


@pytest.fixture
def hold():
    yield (event := threading.Event())
    event.set()


@asynccontextmanager
async def owned(rig, front_end="detached"):
    """Go on with the rig's run, and close it when a headless process would."""
    owner = Owner(rig.session, front_end)
    rig.session.go("end")
    await owner.listen()

    async def close_when_over():
        await owner.wait_until_over()
        await owner.close()

    owner.process = asyncio.create_task(close_when_over())
    try:
        yield owner
    finally:
        owner.process.cancel()
        if not owner.process.done():
            await owner.close()
        rig.session = None


async def test_an_answer_makes_a_detached_run_go_on_and_counts_once(rig):
    rig.server.plays(ASK, write("f"), complete())
    await rig.start("a")
    async with owned(rig) as owner:
        await until(lambda: rig.state.phase == "halted")
        run = locate_run(rig.root)
        message = wire.Send(f"Pence. {KEY}", "one key", "/")
        for _ in range(2):
            assert "the answer to: What now?" in (await client.ask(run.owner(), message)).news
        await owner.process
        assert rig.state.done
        assert [note.text for note in rig.state.notes] == ["Pence. [ANTHROPIC_API_KEY]"]
    with pytest.raises(Refusal, match="replan 'Too late'"):
        await sending.send(run, "Too late")


async def test_a_lanes_question_is_told_and_answered_while_the_others_work(rig, hold, home):
    rig.server.model = in_turn(a=[ASK], b=[Turn([write("b")], hold=hold)])
    await rig.start_free("ab", notify="cat >> draft; mv draft told")
    async with owned(rig) as owner:
        await until((home / "told").exists)
        assert json.loads((home / "told").read_text())["summary"] == "The agent asks: What now?"
        await sending.send(locate_run(rig.root), "Yes.")
        await until(lambda: rig.statuses == ["done", "active"])
        hold.set()
        await owner.process
        assert rig.state.done


@pytest.mark.parametrize("lanes", [1, 2])
async def test_a_message_that_comes_as_the_last_instruction_ends_is_read(rig, monkeypatch, lanes):
    leaves_no_change = Gate.leaves_no_change

    async def late(gate):
        if not rig.state.notes:
            await sending.send(locate_run(rig.root), "ONE-MORE-THING")
        return await leaves_no_change(gate)

    monkeypatch.setattr(Gate, "leaves_no_change", late)
    rig.server.plays(write("f"), complete())
    await rig.start("a", parallel=lanes)
    async with owned(rig) as owner:
        await owner.process
    assert "ONE-MORE-THING" in rig.last.words


async def test_a_pause_waits_for_the_turn_and_frees_the_run(rig, hold):
    rig.server.plays(Turn([write("f")], hold=hold), complete())
    await rig.start("a")
    async with owned(rig):
        pausing = asyncio.create_task(client.pause(locate_run(rig.root)))
        await until(lambda: rig.session.pausing and rig.server.requests)
        assert not pausing.done()
        hold.set()
        await pausing
        assert not locate_run(rig.root).owner()
    assert list(rig.files()) == ["f"]
    assert len(rig.server.requests) == 1


async def test_a_takeover_can_be_withdrawn_and_keeps_others_out(rig, hold):
    rig.server.plays(Turn([write("f")], hold=hold), write("g"), complete())
    await rig.start("a")
    run = locate_run(rig.root)
    withdrawn = asyncio.Event()

    async def take_over():
        async with locking.taken_over(run, wire.TakeOver(), withdrawn):
            pass

    async with owned(rig) as owner:
        asking = asyncio.create_task(take_over())
        await until(lambda: rig.session.pausing)
        with pytest.raises(Refusal, match="just now"):
            await take_over()
        withdrawn.set()
        with pytest.raises(Refusal, match="stays where it is"):
            await asking
        hold.set()
        await owner.process
        assert rig.state.done


async def test_a_pause_that_was_taken_back_does_not_keep_the_run_from_being_left_running(rig, hold):
    rig.server.plays(Turn([write("f")], hold=hold))
    await rig.start("a")
    run = locate_run(rig.root)
    async with owned(rig):
        pausing = asyncio.create_task(client.pause(run))
        await until(lambda: rig.session.pausing)
        rig.session.set_pausing(on=False)
        with pytest.raises(Refusal, match="taken back"):
            await pausing
        rig.session.listen(lambda _: rig.session.pausing and hold.set())
        async with locking.taken_over(run, wire.TakeOver(to_detach=True)) as answer:
            assert answer.goal == "end"


async def test_a_screen_takes_over_a_wait_and_never_stops_a_run_for_nothing(rig, monkeypatch):
    rig.server.plays(Turn(status=429, headers={"retry-after": "3600"}))
    monkeypatch.setenv("NEEDED", "1")
    await rig.start("a", env=["NEEDED"])
    rig.session.detach()

    async def refuse(_consent):
        raise Refusal("A bad flag.")

    async with owned(rig):
        await until(lambda: rig.state.last_retry)
        wait_ends = rig.state.last_retry.until
        shown = await ShownRun.open(rig.root, launch.Reopening(refuse), Config(), None)
        command = Command(reopening=launch.Reopening(refuse))
        ended = asyncio.Event()
        with monkeypatch.context() as another_shell:
            another_shell.delenv("NEEDED")
            with pytest.raises(Refusal, match=r"not taken over.*NEEDED"):
                await shown.take_over(command, ended, asyncio.Event())
        assert rig.session.busy
        with pytest.raises(Refusal, match="A bad flag"):
            await shown.take_over(command, ended, asyncio.Event())
        ended.set()
        await until(lambda: shown.session.state.last_retry)
        assert shown.session.state.last_retry.until == wait_ends
        assert shown.owned.is_detached
        await shown.close()
    assert len(rig.server.requests) == 1


async def test_wait_ends_when_a_screen_pauses(rig, hold):
    rig.server.plays(Turn([write("f")], hold=hold))
    await rig.start("a")
    screen = Owner(rig.session, "screen")
    rig.session.go("turn")
    await screen.listen()
    waiting = asyncio.create_task(follow_to_the_end(locate_run(rig.root), Printer(as_json=False)))
    await until(lambda: screen._broadcast.followers)
    hold.set()
    status, _reason = await waiting
    assert status == 130
    await screen.close()
    rig.session = None


async def test_a_run_that_halts_as_it_changes_hands_is_not_told_to_go_on(rig, hold):
    rig.server.plays(Turn([ASK], hold=hold))
    await rig.start("a")
    run = locate_run(rig.root)
    async with owned(rig):
        await until(lambda: rig.server.requests)
        rig.session.listen(lambda _: rig.session.pausing and hold.set())
        async with locking.taken_over(run, wire.TakeOver()) as answer:
            assert answer.goal is None
            assert run.owner()  # so that `wait` does not take the gap for the end


async def test_a_run_that_only_waits_for_an_answer_makes_way_but_a_program_does_not(rig):
    rig.server.plays(ASK)
    await rig.start("a")
    async with owned(rig):
        await until(lambda: rig.state.phase == "halted")
        rig.session = await launch.reopen(rig.root, Consent(), {})
        program = Owner(rig.session, "program")
        await program.listen()
        with pytest.raises(locking.Owned):
            await launch.reopen(rig.root, Consent(), {})
        with pytest.raises(Refusal, match="Python program"):
            async with locking.taken_over(locate_run(rig.root), wire.TakeOver()):
                pass
        await sending.send(locate_run(rig.root), "Yes.")
        assert not rig.session.busy  # the program decides when to go on
        await program.close()


async def test_a_follower_sees_a_reply_from_its_start_and_every_event(rig, hold):
    rig.server.plays(Turn([write("f")], text="HALF-WAY", hold=hold), complete())
    await rig.start("a")
    async with owned(rig):
        await until(lambda: any(isinstance(signal, Delta) and signal.kind == "write_file" for signal in rig.signals))
        tail = Tail(locate_run(rig.root))
        heard = []
        tail.run.listeners.append(heard.append)
        following = asyncio.create_task(tail.follow(until=lambda: not tail.owner))
        await until(lambda: any(isinstance(signal, Delta) and signal.text == "HALF-WAY" for signal in heard))
        hold.set()
        await following
        assert tail.run.events == rig.events
        tail.close()


async def test_only_the_same_user_can_reach_the_owner(rig, monkeypatch, needs_sandbox):
    await rig.start("a", sandbox=True)
    rig.server.plays(lambda _: shell(f"ls {locate_run(rig.root).owner().socket}"), ASK)
    async with owned(rig):
        await until(lambda: rig.state.phase == "halted")
        assert "No such file" in rig.texts[0]
        run = locate_run(rig.root)
        folder = Path(run.owner().socket).parent
        assert folder.stat().st_mode & 0o777 == 0o700
        with monkeypatch.context() as another_user:
            another_user.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
            with pytest.raises(Refusal, match="another user's"):
                await sending.send(run, "Hello.")
    assert not folder.exists()


async def test_an_owner_that_does_not_answer_gets_no_message_later(rig, monkeypatch, tmp_path):
    await rig.start("a")
    monkeypatch.setattr(client, "GREETING_SECONDS", 0.01)
    received = asyncio.get_running_loop().create_future()

    async def say_nothing(reader, writer):
        received.set_result(await reader.read())
        writer.close()

    tmp_path.chmod(0o700)
    async with await asyncio.start_unix_server(say_nothing, tmp_path / "s"):
        rig.session.lock.add_line(str(tmp_path / "s"))
        with pytest.raises(Refusal, match="suspended"):
            await sending.send(locate_run(rig.root), "Hello.")
        assert await received == b""


async def test_notify_gets_the_status_and_no_key_and_does_not_run_in_the_store(rig, home):
    rig.server.plays(ASK, write("f"), complete())
    await rig.start("a", notify="cat >> told; env > variables")
    async with owned(rig) as owner:
        await until(lambda: (home / "variables").exists())
        await sending.send(locate_run(rig.root), "Yes.")
        await owner.process
    told = [json.loads(line) for line in (home / "told").read_text().splitlines()]
    assert [(status["state"], status["folder"]) for status in told] == [
        ("halted", str(rig.root)),
        ("done", str(rig.root)),
    ]
    assert KEY not in (home / "variables").read_text()


@pytest.mark.parametrize(
    ("command", "notice"),
    [
        ("echo Broken >&2; exit 7", "ended with status 7: Broken"),
        ("sleep 600 & sleep 600", "was stopped after"),
        ("sh '../store/tell me.sh'", "the run may have changed"),
        ("cd .. && sh -c 'sh store/tell\\ me.sh'", "the run may have changed"),
        ("cd ../store;make", "it works in the store"),
    ],
)
async def test_a_notify_command_does_no_harm(rig, monkeypatch, home, command, notice):
    if "sleep" in command:
        monkeypatch.setattr(notifier, "TIMEOUT_SECONDS", 0.05)
    rig.server.plays(write("tell me.sh", "touch ~/ran\n"), complete())
    await rig.start("a", notify=command)
    async with owned(rig) as owner:
        await owner.process
        assert rig.state.done
    assert notice in rig.notices
    assert not (home / "ran").exists()
