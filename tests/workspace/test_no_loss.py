"""Whatever a command does, a rollback brings back every byte and permission that was there."""

import os
import random
import shlex
import stat
import time

import pytest

from l2mac_tui import limits
from l2mac_tui.session.rollback import Scope
from l2mac_tui.store.backups.copies import Copies
from l2mac_tui.store.backups.copy_folder import CopyFolder
from tests.support.calls import CHECK, complete, delete, held_at, in_turn, move, shell, write
from tests.support.rig import until

NAMES = ("a", "b c", "-rf", "é☃", "new\nline", "it's", "*", ":x", "notes.md", "run.log", "app.db", "lib.so", "\udcff")
FOLDERS = ("src", "data", "out", "build", "tmp", "private", "a b", "vendor", "venv", "[x]")
SECRETS = (".env", "id_rsa", "token.txt")
RULES = "data/\nout/\nbuild/\ntmp/\n*.log\n*.db\n*.so\ntoken.txt\n"
LARGE = 3000
SEEDS = int(os.environ.get("NO_LOSS_SEEDS", 8))


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 2000)
    monkeypatch.setattr(limits, "COPY_BYTES", 2500)
    monkeypatch.setattr(limits, "ALL_COPIES_BYTES", 200_000)


def snapshot(root):
    """Every file, link and folder, apart from the store's own .git."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root):
            folders.remove(".git")
        for name in (*folders, *files):
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = oct(mode), file.read()
            else:
                found[os.path.relpath(path, root)] = oct(mode), os.path.islink(path) and os.readlink(path)
    return found


def lost(before, root):
    after = snapshot(root)
    for path in (path for path in before.keys() & after.keys() if path.endswith(".log")):  # these may have grown
        after[path] = after[path][0], after[path][1] and after[path][1][: len(before[path][1])]
    return {path: (was[0], after.get(path, "gone")[:1]) for path, was in before.items() if after.get(path) != was}


def fill_at_random(rig, dice, *, sandboxed):
    def somewhere():
        return rig.root.joinpath(*dice.choices(FOLDERS, k=dice.randrange(3)))

    def add_file(names, size):
        path = somewhere() / dice.choice(names)
        if not os.path.lexists(path):
            rig.put({path: dice.choice([b"", b"\x7fELF"]) + dice.randbytes(size)})
            path.chmod(dice.choice([0o644, 0o644, 0o600, 0o640, 0o755, 0o700, 0o444]))

    for _ in range(12):
        add_file(NAMES, 20)
    rig.project({".gitignore": RULES})
    for _ in range(12):
        add_file(NAMES + SECRETS, 20)
    for _ in range(3 if sandboxed else 0):  # with no sandbox, only what is copied is safe
        add_file(["large.bin"], dice.choice([2200, LARGE, 300_000]))
    for name in ("empty", "link", "other"):
        (target := somewhere() / name).parent.mkdir(parents=True, exist_ok=True)
        if name == "empty":
            target.mkdir()
        elif name == "link":
            target.symlink_to(dice.choice(["/nowhere", "a"]))
        else:
            rig.project({"work.txt": "unpushed", "sub/more": "more"}, target)
    for folder in dice.sample([path for path in sorted(rig.root.glob("*/")) if path.name != ".git"], 2):
        if not folder.is_symlink() and folder.is_dir():
            folder.chmod(dice.choice([0o700, 0o750]))


def destructive_command(dice, paths):
    one, other = (shlex.quote(f"./{dice.choice(paths)}") for _ in range(2))
    return dice.choice(
        [
            f"rm -rf {one}",
            f"rm -rf {one} {other}; mkdir -p {one}",
            f"rm -rf {one}; echo new > {one}",
            f"mv {one} moved{dice.randrange(99)}",
            f"mv {one} gone; rm -rf gone",
            f"mv -f {one} {other}",
            f"echo more >> {one}",
            f"head -c 2300 /dev/zero >> {one}",
            f"chmod {dice.choice(['777', '700', 'go+r'])} {one}",
            "chmod -R a+rwX ./*",
            "git clean -xffdq",
            "rm -rf ./* .env .gitignore",
            "rm -f .gitignore",
            "find ./* -type f -exec truncate -s 0 {} +",
            "find . -mindepth 2 -name .git -prune -exec rm -rf {} +",
            "find ./* -type d -empty -delete",
        ]
    )


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sweep
async def test_random_stores_survive_random_commands(rig, needs_sandbox, small_limits, monkeypatch, seed):
    dice = random.Random(seed)
    sandboxed = seed % 4 != 3
    if not sandboxed:
        monkeypatch.setattr(limits, "COPY_BYTES", limits.ALL_COPIES_BYTES)
    fill_at_random(rig, dice, sandboxed=sandboxed)
    before = snapshot(rig.root)
    paths = sorted(path for path in before if ".git/" not in path and "\udcff" not in path)
    commands = [destructive_command(dice, paths) for _ in range(4)]
    await rig.run(list(map(shell, commands)), complete(), sandbox=sandboxed, dirty=True)
    if dice.random() < 0.5:
        await rig.reopen()
    await rig.roll_back_all()
    assert not lost(before, rig.root), commands


async def preview_of_all(rig, **scope):
    preview = await rig.session.history.preview(rig.session.history.start_of(rig.state.registry.instructions[0]))
    return "\n".join(preview.lines(Scope(**scope)))


async def test_a_submodules_unsaved_work_comes_back(rig, either, tmp_path):
    rig.project({"f": "x"}, tmp_path / "library")
    rig.project({"g": "x"})
    await rig.start("a", sandbox=either)
    rig.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(tmp_path / "library"), "deps/library")
    rig.git("commit", "-qm", "Add a library")
    rig.put({"deps/library/f": "MINE", "deps/library/new": "MINE TOO"})
    before = snapshot(rig.root)
    rig.server.plays([shell("touch deps/library/built"), shell("rm -rf deps")], complete())
    await rig.go()
    await rig.roll_back_all()
    assert rig.oks[0]
    assert not lost(before, rig.root)


async def test_a_build_works_beside_old_output_that_has_no_copy(rig, needs_sandbox, monkeypatch):
    monkeypatch.setattr(limits, "ALL_COPIES_BYTES", 1000)
    rig.project({".gitignore": "build/\n"})
    rig.put({"build/app": "OLD" * 400})
    before = snapshot(rig.root)
    report = '<testsuite><testcase classname="c" name="built"/></testsuite>'
    check = f"mkdir -p build/test-results && echo '{report}' > build/test-results/a.xml"
    build = [shell("rm -rf build/*; echo NEW > build/app"), shell("cat build/app /original/build/app"), CHECK]
    await rig.run(build, complete(), sandbox=True, checks=True, check=[check])
    assert "scratch folder" in rig.texts[0]
    assert rig.texts[1].startswith("NEW\nOLD")
    assert "1 passed" in rig.texts[2]
    assert snapshot(rig.root) == before
    assert "stand-ins/build" in rig.notices


async def test_no_folder_above_guarded_data_can_be_moved_but_files_can(rig, needs_sandbox, small_limits):
    rig.project({".gitignore": "/a/b/*.bin\n/c/my-secret\n", "a/f": "x", "c/g": "x"})
    rig.put({"a/b/model.bin": "x" * LARGE, "c/my-secret": "HUSH"})
    moves = ["mv a z", "mv a/b a/z", "mv c z", 'perl -e \'rename("a/f", "c/f") or die\'']
    await rig.run(list(map(shell, moves)), complete(), sandbox=True)
    assert rig.oks == [False, False, False, True]
    assert "or a folder above" in rig.texts[0]


async def test_very_many_files_with_no_copy_are_guarded_by_their_folder(rig, needs_sandbox, monkeypatch):
    monkeypatch.setattr(limits, "ALL_COPIES_FILES", 50)
    rig.project({".gitignore": "*.npy\n*.db\n", "samples/README": "x"})
    rig.put({f"samples/{n % 30}/{n}.npy": "x" for n in range(1200)} | {"app.db": "x" * 99})
    before = snapshot(rig.root)
    await rig.run([shell("echo 1 > app.db"), shell("git clean -xfdq")], complete(), sandbox=True)
    await rig.roll_back_all()
    assert rig.oks == [True, False]
    assert not lost(before, rig.root)


async def test_data_that_the_user_puts_in_a_commands_folder_is_guarded_too(rig, needs_sandbox, monkeypatch):
    monkeypatch.setattr(limits, "ALL_COPIES_BYTES", 1000)
    rig.project({".gitignore": "data/\n"})
    await rig.run(shell("mkdir data; touch data/x"), shell("rm -r data"), sandbox=True, max_turns=1, halt="turns")
    rig.put({"data/results": "x" * 1001})
    await rig.go(halt="turns")
    assert len(rig.files()["data/results"]) == 1001


async def test_data_that_cannot_be_copied_on_a_full_disk_is_not_left_writable(rig, either, monkeypatch):
    def on_a_full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(CopyFolder, "add", on_a_full_disk)
    rig.project({".gitignore": "*.db\nout/\n"})
    rig.put(mine := {"app.db": b"ROWS", "out/results": b"RESULTS"})
    await rig.run(shell("git clean -xfdq"), complete(), sandbox=either, halt=None if either else "store")
    assert mine.items() <= rig.files().items()


def test_a_database_that_is_written_during_every_copy_gets_none(tmp_path, monkeypatch):
    (database := tmp_path / "app.db").write_bytes(b"SQLite format 3\0")
    copy = CopyFolder.add

    def while_it_is_written(*arguments):
        digest = copy(*arguments)
        database.write_bytes(database.read_bytes() + b"row")
        return digest

    monkeypatch.setattr(CopyFolder, "add", while_it_is_written)
    assert Copies(tmp_path, tmp_path).take(["app.db"]).uncopied == ["app.db"]


def test_a_file_that_is_written_all_the_time_leaves_one_lasting_copy(tmp_path):
    copies = Copies(tmp_path, tmp_path)
    for number in range(3):
        (tmp_path / "app.db").write_text(f"by the user's program {number}")
        copies.take(["app.db"])
        (tmp_path / "app.db").write_text(f"during a command {number}")
        copies.changes(["app.db"])
    assert [copy.read_text() for copy in tmp_path.glob("copies/lasting/*")] == ["by the user's program 0"]


@pytest.mark.parametrize("name", ["notes.txt", "build/new.txt"])
async def test_an_ignored_file_that_the_user_saves_during_a_command_is_kept(rig, tmp_path, name):
    gate = tmp_path / "gate"
    rig.project({".gitignore": "*.txt\nbuild/\n"})
    rig.put({"notes.txt": "old", "build/old.txt": "old"})
    rig.server.plays(shell(f"{held_at(gate)}; echo generated > notes.txt; rm -r build"), complete())
    await rig.start("a")
    running = rig.session.go("end")
    await until(gate.exists)
    rig.put({name: "MINE"})
    await until(lambda: any(copy.read_bytes() == b"MINE" for copy in rig.root.glob(".git/l2mac/*/copies/*/[0-9a-f]*")))
    gate.unlink()
    await running
    digest = [digest for _, path, digest in rig.state.history.copies() if path == name][-1]
    await rig.session.history.roll_back(await rig.session.history.point_named(digest[:10], name), Scope(only=name))
    assert rig.files()[name] == b"MINE"


@pytest.mark.parametrize("parallel", [1, 2])
async def test_permissions_and_empty_folders_survive_the_file_tools_and_the_user(rig, parallel):
    rig.project({"private/key": "1", "moved": "2", "by-user": "3"})
    for name, mode in {"private": 0o700, "private/key": 0o600, "moved": 0o600, "by-user": 0o600}.items():
        (rig.root / name).chmod(mode)
    (rig.root / "uploads").mkdir()
    before = snapshot(rig.root)
    await rig.run([delete("private/key"), move("moved", "to"), write("uploads/x")], complete(), parallel=parallel)
    assert stat.S_IMODE((rig.root / "to").stat().st_mode) == 0o600
    (rig.root / "by-user").unlink()
    await rig.roll_back_all()
    assert snapshot(rig.root) == before
    await rig.undo()
    assert stat.S_IMODE((rig.root / "to").stat().st_mode) == 0o600


async def test_a_rollback_does_not_open_what_the_user_has_closed(rig):
    rig.project({"conf": "1"})
    await rig.run(shell("chmod 666 conf"), complete())
    (rig.root / "conf").chmod(0o600)
    await rig.roll_back_all()
    assert stat.S_IMODE((rig.root / "conf").stat().st_mode) == 0o600


async def test_old_output_comes_back_as_old_and_the_runs_own_builds_do_not(rig):
    rig.project({".gitignore": "dist/\n"})
    rig.put({"dist/old.js": "OLD"})
    os.utime(rig.root / "dist/old.js", (long_ago := time.time() - 9999, long_ago))
    await rig.run([shell(f"rm -r dist; mkdir dist; echo {n} > dist/{n}.js") for n in (1, 2)], complete())
    assert "unchanged" in rig.state.registry.instructions[0].completion.marks
    assert "1.js" not in rig.notices
    await rig.roll_back_all()
    assert sorted(rig.files()) == [".gitignore", "dist/2.js", "dist/old.js"]
    assert (rig.root / "dist/old.js").stat().st_mtime == pytest.approx(long_ago, abs=1)


async def test_a_preview_says_what_cannot_go_back_and_why(rig, small_limits):
    rig.project({".gitignore": "*.db\ngenomes/\n"})
    rig.put({"genomes/deep/a": "x" * LARGE, "app.db": "1", "untouched.db": "1", "node_modules/m/index.js": ""})
    await rig.run(shell("echo > genomes/deep/a; echo 2 > app.db; echo 3 > new.db"), complete())
    rig.put({"app.db": "mine"})
    said = await preview_of_all(rig)
    reasons = ("cannot go back: genomes", "--file: app.db", "so they stay: new.db", "as they are: node_modules")
    assert all(words in said for words in (*reasons, "no sandbox"))
    assert "untouched" not in said


async def test_keeping_my_edits_keeps_nothing_that_a_command_did_in_a_lane(rig):
    rig.project({".gitignore": "*.db\n", "f": "good"})
    rig.put({"app.db": "good"})
    rig.server.model = in_turn(a=[shell("echo BROKEN | tee f app.db")])
    await rig.start_free("a", parallel=2)
    await rig.go()
    await rig.reopen()
    await rig.roll_back_all(keep_mine=True)
    assert rig.files()["f"] == rig.files()["app.db"] == b"good"


async def test_with_no_sandbox_a_checkout_has_its_own_dependencies(rig):
    top = rig.root
    rig.project({".gitignore": "node_modules\n", "app/own/f": "x"})
    rig.put(mine := {"app/node_modules/m/index.js": b"1", "node_modules/n/index.js": b"2"})
    (top / "app/node_modules/own").symlink_to(top / "app/own")
    rig.root = top / "app"
    wreck = (
        "cat node_modules/m/* ../node_modules/n/* | tee node_modules/m/index.js node_modules/own/f; rm -r ../node*/n/"
    )
    rig.server.model = in_turn(a=[shell(wreck)])
    await rig.start_free("a", parallel=2)
    await rig.step("a")
    assert rig.state.agents["i1"][0].messages[2].ok
    assert rig.files()["own/f"] == b"x"
    assert all((top / path).read_bytes() == data for path, data in mine.items())


async def test_the_question_about_running_with_no_sandbox_names_what_has_no_copy(rig, no_sandbox_here, small_limits):
    rig.project({".gitignore": "*.bin\n"})
    rig.put({"model.bin": "x" * LARGE, "small.bin": "x"})
    await rig.run(shell("true"), complete(), sandbox=True)
    assert rig.asked[0][1].endswith("could not bring them back: model.bin")


def test_checks_with_no_run_destroy_nothing(command, needs_sandbox):
    command.rig.project({".gitignore": "*.db\n", "f": "committed"})
    command.rig.put({"app.db": "ROWS", "f": "unsaved"})
    before = snapshot(command.rig.root)
    command("check", "--check", "grep -q ROWS app.db && grep -q unsaved f && rm app.db f")
    assert snapshot(command.rig.root) == before


async def test_a_full_disk_under_the_cache_halts_the_run(rig, monkeypatch):
    monkeypatch.setattr("l2mac_tui.store.worktree.disk._LEAST_ROOM", 10**18)
    await rig.run(shell("false"), complete(), halt="store")
    assert "is full" in rig.state.position.halt.reason
    assert len(rig.server.requests) == 1


@pytest.mark.parametrize("keep_mine", [False, True])
async def test_a_database_goes_back_together_with_its_log_or_not_at_all(rig, keep_mine):
    rig.project({".gitignore": "app.db*\n"})
    rig.put({"app.db": "old"} | ({"app.db-wal": "old log"} if keep_mine else {}))
    await rig.run(shell("echo new > app.db; rm -f app.db-wal"), complete())
    rig.put({} if keep_mine else {"app.db-wal": "my log"})
    before = rig.files()
    await rig.roll_back_all(keep_mine=keep_mine)
    assert rig.files() == before


async def test_a_rollback_tells_the_users_files_from_a_commands_own(rig):
    rig.project({".gitignore": "*.db\n*.log\noutput/\n", "conf": "1"})
    rig.put({"app.db": "old", "other.db": "old", "dev.log": "1\n"})
    (rig.root / "conf").chmod(0o600)
    first = [shell("rm *.db; mkdir output; touch output/x; echo 2 >> dev.log"), shell("echo new | tee app.db other.db")]
    await rig.run(first, shell("rm -r output; chmod 644 conf"), max_turns=1, halt="turns")
    rig.put({"app.db": "MINE", "output/results": "MINE"})
    await rig.go(halt="turns")
    await rig.roll_back_all()
    mine = {"app.db": b"MINE", "other.db": b"old", "output/results": b"MINE", "dev.log": b"1\n2\n", "conf": b"1"}
    assert mine.items() <= rig.files().items()
    assert "output/x" not in rig.files()
    await rig.undo()
    assert stat.S_IMODE((rig.root / "conf").stat().st_mode) == 0o644
