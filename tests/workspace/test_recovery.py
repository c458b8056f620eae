"""Crashes, full disks and stale locks."""

import errno
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from l2mac_tui.session.stored import find_state, read_state
from l2mac_tui.store.git.objects import Objects
from tests.support import crashing
from tests.support.calls import complete, delete, edit, in_turn, move, pursues, shell, write
from tests.support.rig import wait_for
from tests.support.server import Turn

PLAIN = ("--headless", "--no-checks", "--no-sandbox")
SHARDS = 3


def start_command(rig, *names):
    return ("run", "The task.", "-C", rig.root, "--program", rig.program_file(*names), *PLAIN)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_crash_at_each_boundary_resumes_to_the_same_result(command, tmp_path, shard, stride):
    """A write has five boundaries, so over several writes a stride of two still stops at each kind."""
    rig = command.rig
    tally = tmp_path / "tally"
    script = [
        [write("a", "1\n"), write("d/b")],
        [edit("a", "1", "2"), move("d/b", "e/b"), delete("e/b")],
        shell(f"echo >> {tally}; echo 3 > c"),
        complete(),
    ]
    rig.server.model = lambda seen: script[len(seen.messages) // 2]
    for boundary in count(1 + shard * stride, SHARDS * stride):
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


@pytest.mark.thorough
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
@pytest.mark.sweep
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


@pytest.fixture
def small_disk(tmp_path):
    """A function that fills the disk that the store is on, or empties it again."""
    (folder := tmp_path / "store").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")

    def fill(full=True):
        with suppress(OSError), open(folder / ".git/filling", "ab" if full else "wb", buffering=0) as file:
            while full:
                file.write(bytes(4096))

    yield fill
    subprocess.run(["umount", "--lazy", folder], check=True)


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
