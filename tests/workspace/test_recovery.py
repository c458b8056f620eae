"""Crashes, full disks and stale locks."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import tarfile
import threading
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.llm import apis
from l2mac_tui.llm.protocol import Terms
from l2mac_tui.prompting import context_window
from l2mac_tui.reports import report
from l2mac_tui.session.stored import find_state, read_state
from l2mac_tui.store.git.objects import Objects
from tests.support import crashing
from tests.support.calls import complete, delete, edit, in_turn, move, pursues, shell, write
from tests.support.server import Seen, Turn

PLAIN = ("--headless", "--no-checks", "--no-sandbox")
SHARDS = 3


def start_command(rig, *names):
    return ("run", "The task.", "-C", rig.root, "--program", rig.program_file(*names), *PLAIN)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_crash_at_each_boundary_resumes_to_the_same_result(command, tmp_path, shard):
    rig = command.rig
    tally = tmp_path / "tally"
    script = [
        [write("a", "1\n"), write("d/b")],
        [edit("a", "1", "2"), move("d/b", "e/b"), delete("e/b")],
        shell(f"echo >> {tally}; echo 3 > c"),
        complete(),
    ]
    rig.server.model = lambda seen: script[len(seen.messages) // 2]
    for boundary in count(1 + shard, SHARDS):
        shutil.rmtree(rig.root, ignore_errors=True)
        tally.write_text("")
        rig.server.requests.clear()
        if crashing.call(*start_command(rig, "a"), boundaries=boundary) != crashing.KILLED:
            break
        command("resume", "--headless") if find_state(rig.root) else command.run("a")
        ran = len(tally.read_text())
        assert ran == 1 or "may have partly run" in rig.texts[-1], boundary
        assert rig.files() == {"a": b"2\n", **({"c": b"3\n"} if ran else {})}, boundary
        assert ran <= 1, boundary
        assert [len(rig.commits(origin)) for origin in ("agent", "command", "user")] == [5, ran, 0], boundary
        assert len(rig.server.requests) == len(script), boundary
        assert rig.git("status", "--porcelain") == "", boundary
        state = read_state(rig.root)
        assert state.done
        assert [record.commit.hash for record in state.history.commits] == rig.git(
            "rev-list", "--reverse", "HEAD"
        ).split()[1:]
    assert boundary > 30


def test_a_crash_at_each_boundary_of_a_rollback(command, tmp_path):
    rig = command.rig
    rig.server.model = pursues(
        a=[write("a", "1"), write("gone")], b=[edit("a", "1", "2"), delete("gone"), write("d/new")]
    )
    command.run("a", "b")
    rig.put({"mine": "unsaved"})
    shutil.copytree(rig.root, pristine := tmp_path / "pristine")
    for boundary in count(1):
        shutil.rmtree(rig.root)
        shutil.copytree(pristine, rig.root)
        if crashing.call("rollback", "-C", rig.root, "--before", 2, "--yes", boundaries=boundary) != crashing.KILLED:
            break
        assert not (rig.commits("rollback") and read_state(rig.root).done), boundary
        command("finish")  # any command that opens the run finishes what was begun
        if not rig.commits("rollback"):
            command("rollback", "--before", 2, "--yes")
        assert rig.files() == {"a": b"1", "gone": b"text\n"}, boundary
        assert rig.git("status", "--porcelain") == "", boundary
        assert [item.status for item in read_state(rig.root).registry.instructions] == ["done", "pending"], boundary
        (saved,) = rig.commits("user")
        (_,) = rig.commits("rollback")
        assert rig.git("show", f"{saved}:mine") == "unsaved"
    assert boundary > 10


@pytest.mark.parametrize("shard", range(2))
def test_a_crash_at_each_boundary_of_a_landing(command, tmp_path, shard):
    """One lane has landed. The other must catch up with it and with the user, and has data out of history."""
    rig = command.rig
    asking = ("ask_user", {"question": "Go on?"})
    rig.project({"list": "1\n2\n3\n4\n5\n", "gone": "x", ".gitignore": "*.db\n"})
    own = [edit("list", "5", "five"), write("d/new"), delete("gone"), shell("echo rows > app.db"), asking]
    rig.server.model = in_turn(a=[edit("list", "1", "one")], b=[own])
    start = ("run", "The task.", "--program", rig.program_file("a", "b", after=[]), "--parallel", 2, *PLAIN)
    command(*start, status=3)
    rig.put({"mine": "unsaved"})
    shutil.copytree(rig.root, pristine := tmp_path / "pristine")
    for boundary in count(1 + shard, 2):
        shutil.rmtree(rig.root)
        shutil.copytree(pristine, rig.root)
        rig.server.requests.clear()
        if crashing.call("resume", "-C", rig.root, "--headless", boundaries=boundary) != crashing.KILLED:
            break
        command("resume", "--headless", "--parallel", 1 + boundary % 3)
        assert rig.files() == {
            "list": b"one\n2\n3\n4\nfive\n", "d/new": b"text\n", "mine": b"unsaved", "app.db": b"rows\n",
            ".gitignore": b"*.db\n",
        }, boundary  # fmt: skip
        assert rig.subjects == ["Edit list", "Outside edit: mine", "Edit list", "Write d/new", "Delete gone"], boundary
        assert len(rig.server.requests) == 1, boundary
        assert rig.git("status", "--porcelain") == "", boundary
        recorded = [record.commit.hash for record in read_state(rig.root).history.commits]
        assert recorded == rig.git("rev-list", "--reverse", "HEAD").split()[1:], boundary
        assert rig.git("for-each-ref", "refs/l2mac") == "", boundary
        assert not list(Path.home().rglob("checkouts/*")), boundary
    assert boundary > 18


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_one_writer_at_a_time_and_any_signal_leaves_a_paused_run(command, number):
    rig = command.rig
    hold = threading.Event()
    rig.server.plays(write("a"), Turn([complete()], hold=hold), complete())
    process = crashing.spawn(*start_command(rig, "a"))
    wait_for(lambda: len(rig.server.requests) == 2)
    assert "Another l2mac-tui" in command("resume", "--headless", status=2).err
    assert command("status").out.startswith("running")
    assert "Write a" in command("log").out
    os.kill(process.pid, number)
    process.join(30)
    hold.set()
    assert process.exitcode == (crashing.KILLED if number == signal.SIGKILL else 130)
    assert command("status").out.startswith("paused")
    if number == signal.SIGKILL:
        rig.put({".git/index.lock": "", ".git/refs/heads/l2mac/store.lock": ""})
    rig.put({"mine": "x"})
    command("resume", "--headless")


def test_a_command_dies_with_a_killed_run(command, tmp_path):
    rig = command.rig
    os.mkfifo(alive := tmp_path / "alive")
    rig.server.plays(shell(f"sleep 600 > {alive}"), complete())
    process = crashing.spawn(*start_command(rig, "a"))
    with alive.open() as pipe:
        process.kill()
        assert pipe.read() == ""  # it ends when the last writer has gone
    process.join()
    rig.put({"essay": "written after the crash"})
    command("resume", "--headless")
    assert "may have partly run" in rig.texts[0]
    command("rollback", "--before", 1, "--keep-mine", "--yes")
    assert list(rig.files()) == ["essay"]


async def test_a_lock_that_is_not_ours_halts_by_name_and_loses_nothing(rig):
    await rig.start("a")
    rig.put({".git/index.lock": ""})
    rig.server.plays(write("a"), complete())
    await rig.go(halt="store")
    assert "index.lock" in rig.state.position.halt.reason
    (rig.root / ".git/index.lock").unlink()
    await rig.go()
    assert len(rig.commits("agent")) == 1
    assert not rig.commits("user")
    assert rig.oks == [True]


@pytest.mark.parametrize("full", [(Path, "write_bytes"), (Objects, "write")], ids=["work tree", "git"])
async def test_a_full_disk_halts_and_the_run_resumes(rig, monkeypatch, full):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rig.project({"f": "old"})
    rig.server.plays(edit("f", "old", "new"), complete())
    await rig.start("a")
    with monkeypatch.context() as patch:
        patch.setattr(*full, no_space)
        await rig.go(halt="store")
    assert "Free some space" in rig.state.position.halt.reason
    assert rig.files()["f"] in (b"old", b"new")
    await rig.go()
    assert rig.files() == {"f": b"new"}
    assert len(rig.commits("agent")) == 1
    assert len(rig.server.requests) == 2


async def test_a_full_journal_halts_and_the_run_resumes(rig):
    rig.server.model = pursues(a=[write(f"f{n}", str(n) * 30_000) for n in range(5)])
    await rig.start("a")
    rig.journal._db.execute("PRAGMA max_page_count = 24")
    await rig.go(halt="store")
    assert "journal" in rig.state.position.halt.reason
    await rig.reopen()
    await rig.go()
    assert len(rig.commits("agent")) == 5
    assert not rig.commits("user")


async def test_a_journal_from_a_newer_version_or_a_damaged_one_is_refused(rig):
    await rig.start("a")
    path = rig.journal.path
    await rig.close()
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(Refusal, match="newer"):
        await rig.reopen()
    path.write_text("not a database" * 100)
    with pytest.raises(Refusal, match="is damaged"):
        await rig.reopen()


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.parent.glob("fixtures/run-format-*.tar.gz")), ids=lambda path: path.name
)
async def test_runs_stored_by_released_versions_open_and_go_on(rig, archive):
    with tarfile.open(archive) as stored:
        stored.extractall(rig.root.parent, filter="data")
    rig.server.plays(write("later"), complete())
    await rig.reopen(base_url=rig.server.url)
    state = rig.state
    assert [(item.title, item.status) for item in state.registry.instructions] == [
        ("Title a", "done"), ("Reworded", "active"), ("Title extra", "skipped"), ("Added", "pending"),
    ]  # fmt: skip
    assert state.position.halt.kind == "question"
    assert [note.text for note in state.notes] == ["A standing note."]
    assert report.report(state)["requirements"][0]["tests"] == ["test_a.py::test_a"]
    assert sum(record.abandoned for record in state.history.commits) == 1
    assert state.position.head == rig.git("rev-parse", "HEAD")
    agents = [agent for each in state.agents.values() for agent in each]
    bodies = [apis.encode(context_window.request(rig.journal, agent, Terms(1))) for agent in agents]
    assert len(bodies) == 5
    assert not [fault for body in bodies for fault in Seen(body).faults()]
    await rig.go("turn")
    assert "Do <b>, reworded." in rig.last.opening
    assert "later" in rig.files()
    await rig.undo()
    assert "abandoned" in rig.files()


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.parent.glob("fixtures/shared-run-*.tar.gz")), ids=lambda path: path.name
)
async def test_stored_runs_that_were_merged_into_and_planned_again_open_and_go_back(rig, archive):
    with tarfile.open(archive) as stored:
        stored.extractall(rig.root.parent, filter="data")
    rig.server.plays(complete())
    await rig.reopen(base_url=rig.server.url)
    assert rig.state.registry.instructions[0].reads == ("old.py",)
    assert not rig.state.notes_for("builder")
    await rig.go("instruction")
    assert rig.statuses[:2] == ["done", "done"]
    assert "# File staged" in rig.last.opening
    await rig.roll_back_all()
    assert {"old.py", "upstream"} < set(rig.files())
    assert rig.files()["app.db"] == b"data"


async def test_a_stored_run_with_open_lanes_opens_and_lands_them(rig):
    with tarfile.open(Path(__file__).parent.parent / "fixtures/parallel-run-format-2.tar.gz") as stored:
        stored.extractall(rig.root.parent, filter="data")
    await rig.reopen(base_url=rig.server.url)
    state = rig.state
    assert rig.statuses == ["done", "done", "active", "active", "skipped"]
    assert state.review.verdicts["task"].evidence
    assert [list(lane.conflicts) for lane in state.live_lanes] == [["f"], []]
    assert len(state.reading.comments) == 1
    rig.server.model = pursues(b=[edit("f", "a9", "a9 b9")], c=[])
    await rig.go(halt="question")
    await rig.go()
    assert rig.files()["f"].split(b"\n")[::8] == [b"a1 b1", b"a9 b9"]
    assert rig.files()["app.db"] == b"rows\n"
    assert rig.state.done
    assert not rig.lane_refs
    assert (await rig.session.history.attempts_at("i2"))[0].span.paths == ["d"]


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_format_1_run_keeps_its_version_until_it_is_written_to(command):
    with tarfile.open(Path(__file__).parent.parent / "fixtures/run-format-1.tar.gz") as stored:
        stored.extractall(command.rig.root.parent, filter="data")
    (path,) = command.rig.root.glob(".git/l2mac/root/*.sqlite")
    state = read_state(command.rig.root)
    assert state.agents["planner"][0].started.role == "planner"
    assert state.spending.by_job["planner"].requests == 1
    assert [record.commit.paths for record in state.history.commits if record.is_outside_edit] == [["by the user"]]
    command("report")
    assert format_of(path) == 1
    command("rollback", "--before", 1, "--yes")
    assert format_of(path) == 3


@pytest.mark.parametrize(
    "row",
    [("Invented", "{}"), ("SettingsChanged", '{"settings": {"invented": 1}}'), ("AgentRetired", '{"reason": "x"}')],
)
async def test_an_event_or_setting_from_a_later_release_asks_for_an_upgrade(rig, row):
    await rig.start("a")
    with rig.journal._db as database:
        database.execute("INSERT INTO events (at, kind, data) VALUES (0, ?, ?)", row)
        database.execute("UPDATE sizes SET events = events + 1")
    with pytest.raises(Refusal, match="Upgrade"):
        await rig.reopen()


@pytest.fixture
def small_disk(tmp_path):
    """A function that fills the disk that the store is on, or empties it again."""
    (place := tmp_path / "store").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", place], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")

    def fill(full=True):
        with suppress(OSError), open(place / ".git/filling", "ab" if full else "wb", buffering=0) as file:
            while full:
                file.write(bytes(4096))

    yield fill
    subprocess.run(["umount", "--lazy", place], check=True)


def test_a_reply_that_arrives_on_a_full_disk_is_counted_and_not_bought_again(small_disk, command):
    rig = command.rig

    def as_the_disk_fills(_):
        small_disk()
        return write("a", "x" * 400_000)

    rig.server.plays(as_the_disk_fills, complete())
    assert "space" in command.run("a", status=3).err
    small_disk()
    assert "space" in command("resume", "--headless", status=2).err
    small_disk(full=False)
    assert read_state(rig.root).spending.total.requests == 1
    command("resume", "--headless")
    assert len(rig.files()["a"]) == 400_000
    assert len(rig.server.requests) == 2
