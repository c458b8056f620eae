"""What the user saves, stages or keeps out of git survives commands and checks."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from l2mac_tui import limits
from l2mac_tui.reports import report
from l2mac_tui.session.rollback import Scope
from l2mac_tui.store.opening import UnsavedWork
from tests.support import crashing
from tests.support.calls import complete, edit, held_at, read, shell, write
from tests.support.rig import until

ASK = ("ask_user", {"question": "Go on?"})


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


async def save_meanwhile(rig, gate, files, halt=None):
    """Runs to the end, saving the files once a process waits at the gate."""
    running = rig.session.go("end")
    await until(gate.exists)
    rig.put(files)
    await until(lambda: all(map(rig.has_stored, files.values())))
    gate.unlink()
    await running
    assert (rig.state.position.halt and rig.state.position.halt.kind) == halt


async def test_ignored_data_that_a_command_destroys_is_named_and_comes_back(rig, either):
    rig.project({".gitignore": "*.db\nuploads/\ndist/\nlink\n"})
    mine = {"app.db": b"ROWS", "other.db": b"OLD", "uploads/a/b.png": b"PICTURE", "dist/out.js": b"BUILT"}
    rig.put({**mine, "node_modules/m/index.js": "INSTALLED"})
    (rig.root / "app.db").chmod(0o600)
    (rig.root / "link").symlink_to("/nowhere")
    await rig.run(shell("git clean -xfdq; echo NEW > other.db"), complete(), sandbox=either)
    removed, _, changed = rig.texts[0].partition(" and changed ")
    assert all(name in removed for name in ("link", "app.db", "uploads/a/b.png"))
    assert changed.startswith("(other.db)")
    assert "app.db" in rig.notices
    assert "unchanged" not in rig.state.registry.instructions[0].completion.marks
    assert not [
        copy for copy in rig.root.glob(".git/l2mac/**/*") if copy.is_file() and copy.read_bytes() == b"INSTALLED"
    ]
    await rig.reopen()
    preview = await rig.session.history.preview(rig.session.history.start_of(rig.state.registry.instructions[0]))
    assert preview.changes["app.db"] == "brought back"
    assert preview.changes["other.db"] == "restored"
    await rig.roll_back_all()
    assert mine.items() <= rig.files().items()
    assert os.readlink(rig.root / "link") == "/nowhere"
    assert stat.S_IMODE((rig.root / "app.db").stat().st_mode) == 0o600
    assert rig.git("status", "--porcelain") == ""
    await rig.undo()
    assert rig.files()["other.db"] == b"NEW\n"
    assert "app.db" not in rig.files()


async def test_data_that_the_user_changed_after_the_command_goes_back_only_by_name(rig):
    rig.project({".gitignore": "*.db\n"})
    rig.put({"app.db": "BEFORE"})
    await rig.run(shell("echo MIGRATED > app.db"), complete())
    rig.put({"app.db": "A DAY'S WORK"})
    await rig.roll_back_all()
    assert rig.files()["app.db"] == b"A DAY'S WORK"
    await rig.roll_back(rig.state.start.base, only="app.db")
    assert rig.files()["app.db"] == b"BEFORE"
    await rig.undo()
    assert rig.files()["app.db"] == b"A DAY'S WORK"


async def test_data_is_data_whatever_the_folders_around_it_or_in_it_are_called(rig):
    rig.project({".gitignore": "*.db\n/data/\n", "apps/coverage/models.py": ""})
    rig.put(mine := {"data/target/labels.csv": b"1", "data/build/x": b"2", "apps/coverage/policies.db": b"3"})
    await rig.run(shell("git clean -xfdq"), complete())
    await rig.roll_back_all()
    assert mine.items() <= rig.files().items()


async def test_a_database_whose_change_is_only_in_its_log_goes_back(rig):
    rig.project({".gitignore": "app.db*\n"})
    with closing(sqlite3.connect(rig.root / "app.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1);")
    code = "import os, sqlite3; db = sqlite3.connect('app.db'); db.executescript('DELETE FROM t'); os._exit(0)"
    await rig.run(shell(f'{sys.executable} -c "{code}"'), complete())
    await rig.roll_back_all()
    with closing(sqlite3.connect(rig.root / "app.db")) as database:
        assert database.execute("SELECT x FROM t").fetchall() == [(1,)]


def test_each_replaced_version_of_data_is_in_the_log_and_keep_mine_restores_only_what_is_gone(command):
    rig = command.rig
    rig.project({".gitignore": "*.db\n"})
    rig.put({"a.db": "FIRST", "b.db": "OLD"})
    rig.server.plays(shell("echo 1 > a.db; echo PERHAPS MINE > b.db"), ASK, shell("rm a.db"), complete())
    command.run("a", status=3)
    rig.put({"a.db": "A DAY'S WORK"})
    command("resume", "--headless")
    command("rollback", "--before", 1, "--keep-mine", "--yes")
    assert (rig.files()["a.db"], rig.files()["b.db"]) == (b"FIRST", b"PERHAPS MINE\n")
    _, later = (line.split()[0] for line in command("log").out.splitlines() if line.endswith("earlier a.db"))
    assert "--file: a.db" in command("rollback", later, "--yes", status=2).err
    command("rollback", later, "--file", "a.db", "--yes")
    assert rig.files()["a.db"] == b"A DAY'S WORK"


def test_data_comes_back_after_a_kill_during_the_command(command):
    rig = command.rig
    rig.project({".gitignore": "*.db\n"})
    rig.put({"app.db": "ROWS"})
    rig.server.plays(shell("rm app.db; kill -9 $PPID"), complete())
    start = ("run", "The task.", "-C", rig.root, "--program", rig.program_file("a"))
    assert crashing.call(*start, "--headless", "--no-checks", "--no-sandbox") == crashing.KILLED
    assert "removed (app.db)" in command("resume", "--headless").out
    assert "removed (app.db)" in rig.texts[0]
    assert "brought back app.db" in command("rollback", "--before", 1, "--yes").out
    assert rig.files()["app.db"] == b"ROWS"


async def test_large_data_is_read_only_unless_processes_write_it(rig, needs_sandbox, monkeypatch):
    monkeypatch.setattr(limits, "COPY_BYTES", 10)
    rig.project({".gitignore": "*.bin\ngenomes/\nout/\n"})
    mine = {
        "model.bin": b"x" * 11,
        "genomes/a": b"x" * 6,
        "genomes/b": b"y" * 6,
        "out/old": b"x" * 11,
        "grows.bin": b"x",
    }
    rig.put({**mine, "allowed.bin": "x" * 11})
    first = ["rm -f model.bin", "rm -r genomes", "seq 20 > own.bin; seq 20 > grows.bin"]
    rig.server.plays(list(map(shell, first)), shell("rm own.bin out/old allowed.bin grows.bin"), complete())
    await rig.start("a", sandbox=True, writable=["./allowed.bin"])
    await rig.go("turn")
    await rig.reopen()
    await rig.go()
    assert rig.oks == [False, False, True, True]
    assert "--writable" in rig.texts[1]
    assert "can only read: genomes, model.bin" in rig.notices
    assert "nothing can bring back: allowed.bin" in rig.notices
    await rig.roll_back_all()
    assert mine.items() <= rig.files().items()


async def test_without_a_sandbox_what_has_no_copy_is_named_before_and_after(rig, monkeypatch):
    monkeypatch.setattr(limits, "COPY_BYTES", 20)
    rig.project({".gitignore": "*.bin\nenvs/\n"})
    rig.put({"model.bin": "x" * 21, ".env": "NAME=value", "envs/given": "OTHER=a-long-value"})
    await rig.run(shell("git clean -xfdq"), complete(), env_file=[str(rig.root / "envs/given")])
    assert "nothing can bring back: model.bin" in rig.notices
    assert "no copy of model.bin" in rig.notices
    await rig.roll_back_all()
    assert sorted(rig.files()) == [".env", ".gitignore", "envs/given"]


async def test_a_version_that_a_command_overwrites_can_be_got_back(rig, gate):
    rig.project({"notes": "old\n"})
    rig.server.plays(shell(f"{held_at(gate)}; echo generated > notes; rm new"), complete())
    await rig.start("a")
    await save_meanwhile(rig, gate, {"notes": b"MINE\n", "new": b"MINE TOO\n"})
    assert "overwritten while a process ran" in rig.notices
    assert len(rig.commits("command")) == 1
    rig.git("gc", "-q", "--prune=now")
    kept = {path: each.commit for each in rig.state.history.kept for path in each.blobs}
    assert rig.git("show", f"{kept['new']}:./new") == "MINE TOO"
    point = await rig.session.history.point_named(kept["notes"][:8], "notes")
    await rig.session.history.roll_back(point, Scope(only="notes"))
    assert rig.files() == {"notes": b"MINE\n"}


async def test_what_is_saved_during_checks_is_checked_and_stays_the_users(rig, gate):
    rig.project({"m": "good\n"})
    check = f"grep -q good m && if test -e b; then {held_at(gate)}; fi"
    rig.server.plays(write("b"), complete(), ("ask_user", {"question": "What now?"}))
    await rig.start("a", check=check)
    await save_meanwhile(rig, gate, {"m": b"broken\n", "ideas": b"mine\n"}, halt="question")
    assert rig.oks == [True, False]
    assert rig.statuses == ["active"]
    await rig.roll_back_all(keep_mine=True)
    assert rig.files() == {"m": b"broken\n", "ideas": b"mine\n"}


async def test_checks_that_always_write_a_file_run_once_a_completion_and_the_report_says_so(rig, tmp_path):
    rig.project({"f": "x"})
    await rig.run(write("a"), complete(), check=f"echo >> {tmp_path}/rounds; date +%N > stamp")
    assert (tmp_path / "rounds").read_text() == "\n\n"
    assert report.report(rig.state)["changed_since_checks"] == ["stamp"]


async def test_keeping_my_edits_keeps_what_changed_during_a_command_but_no_deletion(rig):
    rig.project({"gone": "x"})
    await rig.run([write("agents"), shell("rm gone; echo 1 > perhaps")], complete())
    await rig.roll_back_all(keep_mine=True)
    assert sorted(rig.files()) == ["gone", "perhaps"]


@pytest.mark.parametrize("before_the_run", [True, False])
async def test_a_version_that_is_only_staged_is_kept(rig, before_the_run):
    rig.project({"f": "committed"})
    if not before_the_run:
        await rig.start("a")
    rig.put({"f": "STAGED", ".env": "SECRET"})
    rig.git("add", "-f", "f", ".env")
    rig.put({"f": "on disk", ".env": "SECRET, later"})
    if before_the_run:
        await rig.start("a", dirty=True)
    rig.server.plays(read("f"), complete())
    await rig.go()
    (kept,) = rig.state.history.kept
    assert list(kept.blobs) == ["f"]
    assert rig.git("show", f"{kept.commit}:f") == "STAGED"


async def test_backups_of_secrets_stay_out_of_history_and_out_of_sight(rig, needs_sandbox):
    rig.project({".gitignore": "local_settings.py\n"})
    backups = [".env~", "#.env#", ".env___jb_tmp___", "..env.swp", "tls.key.bak", "id_rsa.orig", ".npmrc.save"]
    await rig.start("a", sandbox=True)
    rig.put(dict.fromkeys([*backups, "local_settings.py.bak"], "HUSH") | {"patch.orig": "ordinary"})
    rig.server.plays([*map(read, backups), shell(f"cat {' '.join(map(repr, backups))}")], complete())
    await rig.go()
    assert rig.git("ls-files").split() == [".gitignore", "patch.orig"]
    assert "HUSH" not in "".join(rig.texts)


@pytest.fixture
def lfs(rig):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    rig.project({"f": "x"})
    rig.git("lfs", "install", "--local")
    rig.commit({".gitattributes": "*.csv filter=lfs diff=lfs merge=lfs -text\n", "data/m.csv": "DATA\n"})
    return rig


async def test_lfs_files_are_saved_committed_and_restored_as_git_lfs_would(lfs, monkeypatch):
    rig = lfs
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    rig.put({"data/m.csv": "DATA\nUNCOMMITTED\n"})
    with pytest.raises(UnsavedWork, match=r"not committed: data/m\.csv"):
        await rig.start("a")
    calls = [write("new.csv", "a,b\r\n"), edit("new.csv", "a", "c"), shell("echo made > data/m.csv; seq 999 > big.csv")]
    await rig.run(calls, complete(), dirty=True)
    after = rig.files()
    assert rig.oks == [True] * 3
    assert sorted(rig.git("lfs", "ls-files", "-n").split()) == [
        "big.csv",
        "data/m.csv",
        "new.csv",
    ]
    assert "OK" in rig.git("lfs", "fsck")
    assert rig.git("status", "--porcelain") == ""
    await rig.reopen()
    await rig.roll_back_all()
    assert rig.files()["data/m.csv"] == b"DATA\nUNCOMMITTED\n"
    assert rig.git("status", "--porcelain") == ""
    await rig.undo()
    assert rig.files() == after
    rig.git("switch", "-q", "main")
    rig.git("switch", "-q", (await rig.session.history.finish()).branch)
    assert rig.files() == after


async def test_git_works_in_the_sandbox_after_an_lfs_write_and_the_screen_gets_the_text(lfs, needs_sandbox):
    await lfs.run([write("new.csv", "a,b\n"), shell("git status --porcelain && git diff")], complete(), sandbox=True)
    assert lfs.texts[1] == "[exit 0]"
    assert await lfs.session.history.text_of("new.csv", lfs.session.history.files["new.csv"]) == "a,b\n"


async def test_an_lfs_file_that_was_never_downloaded_is_no_change(lfs):
    pointer = lfs.git("show", "HEAD:data/m.csv") + "\n"
    lfs.put({"data/m.csv": pointer})
    shutil.rmtree(lfs.root / ".git/lfs")
    await lfs.run(shell("rm data/m.csv"), complete())
    await lfs.roll_back_all()
    assert lfs.files()["data/m.csv"] == pointer.encode()
    assert not lfs.commits("user")


async def test_a_file_with_another_filter_is_copied_like_ignored_data(rig):
    rig.project({"f": "x"})
    for key in ("clean", "smudge"):
        rig.git("config", f"filter.turn.{key}", "tr a-z n-za-m")
    rig.commit({".gitattributes": "*.txt filter=turn\n", "a.txt": "committed"})
    rig.put({"a.txt": "uncommitted"})
    await rig.run(shell("echo made > a.txt"), complete())
    await rig.roll_back_all()
    assert rig.files()["a.txt"] == b"uncommitted"


@pytest.mark.thorough
def test_what_a_command_leaves_behind_blocks_neither_the_run_nor_a_rollback(command):
    rig = command.rig
    rig.project({"tracked": "x", "folder/f": "x"})
    # It goes past Python's limit on recursion. A file in every folder would take git and us many seconds.
    digging = "for n in range(1, 1101): os.mkdir('d'); os.chdir('d'); n in (1, 99, 100, 101, 1100) and open('f', 'w')"
    deep = f'{sys.executable} -c "import os\n{digging}"'
    mess = "echo 1 > sealed; echo 2 > tracked; chmod 0 sealed tracked; echo 3 > folder/f; chmod 555 folder; mkfifo pipe"
    rig.server.plays([shell(mess), shell(deep), shell("git init -q app; echo 1 > app/f"), write("after")], complete())
    # Root can read anything, so it gives that up.
    user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []

    def product(*words):
        ran = subprocess.run(
            [*user, sys.executable, "-m", "l2mac_tui", *words, "-C", rig.root], capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    try:
        said = product("run", "T", "--program", rig.program_file("a"), "--headless", "--no-checks", "--no-sandbox")
        assert all(words in said for words in ("sealed (unreadable)", "too deep", "app (a nested repository)"))
        assert "app (a nested repository)" in rig.texts[2]
        assert "do not go back" not in product("rollback", "--before", "1", "--yes")
        assert not (rig.root / "after").exists()
        assert (rig.root / "tracked").read_text() == (rig.root / "folder/f").read_text() == "x"
    finally:
        subprocess.run(["rm", "-rf", rig.root / "d"], check=True)  # too deep for pytest to clear away


async def test_thousands_of_ignored_files_with_secret_names_do_not_stop_a_command(rig, needs_sandbox):
    rig.project({".gitignore": "*.npy\n", "shards/README": "x"})
    names = [f"{folder}/token_{n}.npy" for n in range(1600) for folder in ("shards", "keys")]
    rig.put(dict.fromkeys(names, "") | {".env": "HUSH", "keys/token_0.npy": "HUSH", "shards/token_1599.npy": "HUSH"})
    await rig.run(shell("cat .env keys/* shards/*; echo more >> shards/README"), complete(), sandbox=True, checks=True)
    assert rig.oks == [True]
    assert "HUSH" not in rig.texts[0]
    assert rig.files()["shards/README"] == b"xmore\n"


@pytest.mark.parametrize("damage", [b"", b"{", b"[1]", b'{"crlf": 1}', b"\xff\0"])
@pytest.mark.sweep
async def test_damaged_side_files_are_made_again(rig, damage):
    rig.project({".gitignore": "*.db\n", ".gitattributes": "*.bat text eol=crlf\n", "x.bat": b"one\r\n"})
    rig.put({"app.db": "ROWS"})
    await rig.run(shell("true"), edit("x.bat", "one", "two"), shell("rm app.db"), complete(), max_turns=1, halt="turns")
    await rig.close()
    for side in [*rig.root.glob(".git/l2mac/**/*.json"), rig.root / ".git/l2mac/root/run-copy.sqlite"]:
        side.write_bytes(damage)
    await rig.reopen(max_turns=9)
    await rig.go()
    assert rig.git("cat-file", "-s", "HEAD:x.bat") == "4"
    await rig.roll_back_all()
    assert rig.files()["x.bat"] == b"one\r\n"
    assert rig.files()["app.db"] == b"ROWS"


async def test_objects_are_packed_as_the_run_goes(rig, monkeypatch):
    monkeypatch.setattr("l2mac_tui.store.git.objects._PACK_AFTER_BYTES", 400_000)
    rig.project({"book": os.urandom(50_000).hex()})
    await rig.run([edit("book", "", f"line {n}\n") for n in range(40)], complete())
    assert sum(path.stat().st_size for path in rig.root.glob(".git/objects/**/*") if path.is_file()) < 1_000_000
    await rig.roll_back(rig.commits("agent")[0])
    assert rig.files()["book"].endswith(b"line 0\n")
    assert rig.git("fsck", "--strict", "--no-dangling") == ""
