"""An agent's environment: commands in the background, their limits, and what is left afterwards."""

import asyncio
import os
import signal
import socket
import uuid

import psutil
import pytest

from l2mac_tui import limits
from l2mac_tui.environment import supervisor
from tests.support import crashing
from tests.support.applications import (
    POSTGRES,
    PYTHON,
    SERVER,
    environment_folders,
    fetch,
    free_port,
    needs_postgres,
    running,
    serve,
)
from tests.support.calls import ASK, background, complete, held_at, in_turn, read, shell, write
from tests.support.rig import until

SITE = {"server.py": SERVER, "page": "FIRST"}
WAIT_FOR_REMOVAL = "until rm gate 2>/dev/null; do sleep 0.02; done; while test -e test_a.py; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def soon_idle(monkeypatch):
    monkeypatch.setattr(supervisor, "_IDLE_SECONDS", 0.1)


@pytest.fixture
def patient(monkeypatch):
    """A server that is slow to start on a busy machine must not be taken for an idle command."""
    monkeypatch.setattr(supervisor, "_IDLE_SECONDS", 20)


def read_log(seen):
    _, _, started = seen.results[0]
    return read(started.partition("goes to ")[2].partition(".log")[0] + ".log")


async def test_a_server_lasts_as_long_as_its_agent_and_its_log_can_be_read(rig, either, home, patient):
    rig.project(SITE)
    port = free_port()
    await rig.run(
        [background(f"{serve(port)} &"), shell(f"printf SECOND > page; {fetch(port)}")],
        read_log,
        complete(),
        shell(fetch(port)),
        complete(),
        names="ab",
        sandbox=either,
    )
    started, page, log = (text for _, _, text in rig.server.requests[2].results)
    assert f"LISTENING\n[in the background, with port {port}." in started
    assert page.startswith("SECOND")
    assert log == "LISTENING\nASKED"
    assert "Connection refused" in rig.texts[0]
    await rig.close()
    assert not running(f"server.py {port}")
    assert not environment_folders(home)


async def test_starting_it_again_restarts_it_and_deleting_its_log_stops_it(rig, needs_sandbox, patient):
    rig.project(SITE)
    start = background(serve(8123))
    calls = [start, start, shell("rm /tmp/background-2.log"), shell(fetch(8123)), background("echo OOPS; exit 3")]
    await rig.run(calls, complete(), sandbox=True)
    assert rig.oks == [True, True, True, False, False]
    assert "with port 8123" in rig.texts[1]
    assert "has ended (stopped: its log was deleted)" in rig.texts[2]
    assert rig.texts[4] == "OOPS\n[it has ended already: exit 3]"


async def test_it_is_frozen_between_commands_so_its_changes_are_never_taken_for_the_users(rig, either):
    marker = uuid.uuid4().hex
    rig.project({"test_a.py": ""})
    rig.server.plays(background(f"{held_at('gate')}; rm test_a.py # {marker}"), shell(WAIT_FOR_REMOVAL), complete())
    await rig.start("a", sandbox=either)
    await rig.go("turn")
    assert psutil.STATUS_STOPPED in {process.status() for process in running(marker)}
    await rig.go()
    assert not (rig.root / "test_a.py").exists()
    assert not rig.commits("user")


async def test_it_is_stopped_before_it_could_read_a_new_secret(rig, needs_sandbox):
    rig.project({"a": ""})
    rig.server.plays(background("until cat .env; do sleep 0.02; done > seen 2>/dev/null"), shell("true"), complete())
    await rig.start("a", sandbox=True)
    await rig.go("turn")
    rig.put({".env": "HUSH"})
    await rig.go()
    assert "the store has new files to hide" in rig.texts[1]
    assert b"HUSH" not in rig.files().get("seen", b"")


async def test_a_rollback_or_a_new_session_gives_a_new_environment_and_the_agent_is_told(rig, needs_sandbox):
    look = shell("cat /tmp/note")
    note = shell("echo KEPT > /tmp/note")
    rig.server.plays([note, write("a"), write("b")], [note, look], look, look, complete())
    await rig.start("a", sandbox=True)
    await rig.go("turn")
    await rig.roll_back(rig.commits("agent")[0])
    await rig.go("turn")
    await rig.go("turn")
    await rig.reopen()
    await rig.go()
    *_, after_rollback, kept, _, after_reopening = rig.texts
    assert "new environment" in after_rollback
    assert kept == "KEPT\n[exit 0]"
    assert "No such file" in after_reopening
    assert "new environment" in after_reopening


async def test_each_lane_has_its_own_network(rig, needs_sandbox, patient):
    rig.project(SITE)
    turns = {
        name: [background(serve(8123)), shell(f"cp page old; echo {name} > page; {fetch(8123)} > {name}; mv old page")]
        for name in "ab"
    }
    rig.server.model = in_turn(**turns)
    await rig.start_free("ab", sandbox=True)
    await rig.step("a")
    await rig.step("b")
    await rig.go()
    assert rig.files()["a"] == b"a\n"
    assert rig.files()["b"] == b"b\n"


async def test_the_largest_command_is_stopped_at_a_limit_and_the_others_go_on(rig, either, monkeypatch):
    monkeypatch.setattr(limits, "PROCESSES", 40)
    monkeypatch.setattr(limits, "BACKGROUND_COMMANDS", 1)
    hog = f"{PYTHON} -c \"import time; held = b'x' * 150_000_000; time.sleep(60)\""
    flood = "for n in $(seq 50); do sleep 60 & done; wait"
    calls = [background("sleep 60"), shell(hog), shell(flood), background("sleep 61")]
    await rig.run(calls, complete(), sandbox=either, max_memory=100)
    assert "the limit on memory is 100 MB" in rig.texts[1]
    assert "over 40 processes" in rig.texts[2]
    assert "has ended" not in "".join(rig.texts)
    assert "in the background already" in rig.texts[3]


async def test_the_user_reaches_a_port_only_while_they_ask_for_it(rig, needs_sandbox, patient):
    rig.project(SITE)
    port = free_port()
    await rig.run(background(serve(port)), ASK, sandbox=True, halt="question")
    environment = rig.session.environment
    (server,) = environment.running

    def page():
        with socket.create_connection(("127.0.0.1", port)) as connection:
            return connection.recv(100)

    with pytest.raises(ConnectionRefusedError):
        page()
    await environment.toggle_access(server)
    assert server.addresses == [f"http://localhost:{port}"]
    assert await asyncio.to_thread(page) == b"FIRST"
    await environment.toggle_access(server)
    with pytest.raises(ConnectionRefusedError):
        page()


async def test_a_server_that_is_open_to_the_user_gains_neither_their_say_nor_a_new_secret(rig, needs_sandbox, patient):
    rig.project(SITE)
    await rig.run(background(serve(8123)), ASK, sandbox=True, halt="question")
    (server,) = rig.session.environment.running
    await rig.session.environment.toggle_access(server)
    rig.put({"page": "BY EITHER"})
    await rig.session.history.save_edits()
    assert rig.state.history.files_of("i1") == ["page"]
    rig.put({".env": "HUSH"})
    await until(lambda: server.lasting.has_ended)
    assert "new files to hide" in server.lasting.process.ending


@needs_postgres
async def test_nothing_is_left_after_our_own_death(rig, either):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    rig.project({"l2mac.toml": POSTGRES})
    where = shell('psql -Atc "show data_directory" > where')
    rig.server.plays([background(f"setsid sleep {marker} & sleep {marker}"), where, shell(held_at("gate"))])
    flags = ("--headless", "--no-checks", "--sandbox" if either else "--no-sandbox")
    product = crashing.spawn("run", "The task.", "-C", rig.root, "--program", rig.program_file("a"), *flags)
    await until((rig.root / "gate").exists)
    data = (rig.root / "where").read_text().strip()
    assert running(data)
    os.killpg(product.pid, signal.SIGKILL)
    product.join()
    await until(lambda: not running(marker) and not running(data) and not os.path.exists(os.path.dirname(data)))
