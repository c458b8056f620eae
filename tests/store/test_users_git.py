"""The user commits, switches, merges and rebases beside a run, and finishes it for a pull request."""

import asyncio
import json
import subprocess

import pytest

from l2mac_tui.journal import events as ev
from l2mac_tui.recording.signals import Waiting
from tests.support.calls import complete, edit, held_at, pursues, shell, write
from tests.support.rig import until

LINES = "".join(f"line {n}\n" for n in range(12))
TWO_STEPS = {
    "a": [write("a"), edit("both", "line 1\n", "ours 1\n")],
    "b": [write("b"), edit("both", "line 3", "ours 3")],
}


def after_first_commit(rig, act):
    """Acts as the user between two calls of one reply."""

    def listen(signal):
        if isinstance(signal, ev.Committed) and len(rig.state.history.commits) == 1:
            act()

    rig.session.listen(listen)


@pytest.mark.parametrize("options", ["-qa", "-q"], ids=["holding the index", "not holding it"])
async def test_the_run_waits_for_a_commit_whose_editor_is_open(rig, tmp_path, options):
    rig.project({"f": "old"})
    gate = tmp_path / "gate"
    commit = []

    def begin_commit():
        rig.put({"f": "mine"})
        rig.git("add", "f")
        editor = f"core.editor={held_at(gate)}; echo Mine >"
        commit.append(
            subprocess.Popen(
                ["git", "-c", "user.name=A", "-c", "user.email=a@b", "-c", editor, "commit", options], cwd=rig.root
            )
        )
        while not gate.exists():
            assert commit[0].poll() is None

    rig.server.plays([write("a"), write("b")], complete())
    await rig.start("a")
    after_first_commit(rig, begin_commit)
    rig.session.go("end")
    await until(lambda: Waiting("waiting for your git commit to end") in rig.signals)
    await rig.session.interrupt()
    rig.session.go("end")
    gate.unlink()
    assert await asyncio.to_thread(commit[0].wait) == 0
    await rig.go()
    assert rig.git("log", "--format=%s").split("\n") == ["Write b", "Mine", "Write a", "Earlier work"]


@pytest.mark.parametrize("quietly", [False, True])
async def test_a_commit_between_two_calls_is_adopted(rig, quietly):
    def by_plumbing():
        rig.git("update-ref", "HEAD", rig.git("commit-tree", "-p", "HEAD", "-m", "Mine", "HEAD^{tree}"))

    rig.server.plays([write("a"), edit("a", "", "more\n")], complete())
    await rig.start("a")
    after_first_commit(rig, by_plumbing if quietly else lambda: rig.commit({"mine": "x"}))
    await rig.go()
    assert rig.git("log", "--format=%s").split("\n") == ["Edit a", "Mine", "Write a", "Start"]
    assert rig.oks == [True, True]
    assert rig.files()["a"] == b"text\nmore\n"
    assert rig.git("status", "--porcelain") == ""


async def test_a_switch_between_two_calls_stops_the_run_before_it_writes(rig):
    rig.project({"f": "x"})
    rig.server.plays([write("a"), write("b")], complete())
    await rig.start("a")
    after_first_commit(rig, lambda: rig.git("switch", "-q", "main"))
    await rig.go(halt="store")
    assert list(rig.files()) == ["f"]
    assert rig.git("status", "--porcelain") == ""
    rig.git("switch", "-q", "l2mac/store")
    await rig.go()
    assert sorted(rig.files()) == ["a", "b", "f"]
    assert len(rig.server.requests) == 2


async def test_a_switch_during_a_command_stops_the_command(rig, tmp_path):
    rig.project({"f": "x"})
    rig.server.plays(shell(f"{held_at(gate := tmp_path / 'gate')}; touch late"), complete())
    await rig.start("a")
    rig.session.go("end")
    await until(gate.exists)
    rig.git("switch", "-q", "main")
    await rig.go(halt="store")
    assert "git switch l2mac/store" in rig.state.position.halt.reason
    assert list(rig.files()) == ["f"]


@pytest.fixture(params=["merge", "rebase"])
def moved_on(command, request):
    """A finished run whose branch has taken in a newer main."""
    rig = command.rig
    rig.project({"both": LINES})
    rig.server.model = pursues(**TWO_STEPS)
    command.run("a", "b")
    rig.on_main({"theirs": "x", "both": LINES.replace("line 10", "theirs 10")})
    rig.git(request.param, "-q", "main")
    return command


def test_diff_log_and_finish_work_from_the_new_base(moved_on):
    command = moved_on
    git = moved_on.rig.git
    for words in ((), ("--instruction", 2)):
        assert "ours 3" in (diff := command("diff", *words).out)
        assert "theirs" not in diff
    assert git("rev-parse", "--short=10", ":/Write a") in command("log").out
    assert "3 files changed" in command("diff", "--stat").out
    command("finish", "--branch", "feature")
    assert git("log", "--format=%s", "main..feature").split("\n") == ["Title b", "Title a"]
    assert git("diff", "HEAD", "feature") == ""
    assert "theirs" not in git("log", "-p", "main..feature")


def test_a_rollback_keeps_what_upstream_changed_even_after_pruning(moved_on):
    command = moved_on
    rig = moved_on.rig
    files = rig.files()
    first = rig.git("rev-parse", ":/Write a")
    assert "theirs" not in command("rollback", "--before", 2, "--yes").out
    both = LINES.replace("line 1\n", "ours 1\n").replace("line 10", "theirs 10")
    assert rig.files() == {"a": b"text\n", "theirs": b"x", "both": both.encode()}
    rig.git("reflog", "expire", "--expire=now", "--all")
    rig.git("gc", "-q", "--prune=now")
    command("rollback", "--undo", "--yes")
    assert rig.files() == files
    command("rollback", first, "--yes")
    assert sorted(rig.files()) == ["a", "both", "theirs"]
    assert b"ours" not in rig.files()["both"]
    command("resume", "--headless")
    assert rig.files() == files


def test_a_rollback_says_where_it_drops_upstreams_side_of_a_conflict(command):
    rig = command.rig
    rig.project({"both": LINES})
    rig.server.model = pursues(**TWO_STEPS)
    command.run("a", "b")
    rig.on_main({"both": LINES.replace("line 1\n", "theirs 1\n")})
    with pytest.raises(subprocess.CalledProcessError):
        rig.git("merge", "-q", "main")
    assert "merge is in progress" in command("rollback", "--before", 2, "--yes", status=1).err
    rig.commit({"both": "resolved\n"})
    command("finish", "--branch", "feature")
    assert rig.git("diff", "HEAD", "feature") == ""
    assert rig.git("rev-list", "--count", "main..feature") == "2"
    assert "conflicts here, and goes too: both" in command("rollback", "--before", 2, "--yes").out


@pytest.mark.parametrize("rewrite", ["commit -q --amend -m Reworded", "reset -q HEAD~2", "reset -q --hard HEAD~1"])
async def test_other_rewrites_are_adopted_and_can_be_rolled_back(rig, rewrite):
    await rig.run([write("a"), write("b")], complete())
    last = rig.state.position.head
    rig.git(*rewrite.split())
    files = rig.files()
    await rig.go()
    assert rig.files() == files
    assert rig.state.history.base == rig.state.start.base
    assert ("changed the run's work in" in rig.notices) == rewrite.startswith("reset")
    await rig.roll_back(last)
    assert sorted(rig.files()) == ["a", "b"]


async def test_main_is_merged_into_a_run_that_began_on_a_feature_branch(rig):
    rig.project({"f": "x"})
    rig.git("switch", "-qc", "feature")
    rig.commit({"earlier": "x"})
    await rig.run(write("a"), complete())
    rig.on_main({"theirs": "x"})
    rig.git("merge", "-q", "--no-edit", "main")
    branch = (await rig.session.history.finish()).branch
    assert rig.git("show", "--name-only", "--format=%s", branch).split() == ["Title", "a", "a"]
    assert rig.git("log", "--format=%h", "feature", "main", f"^{branch}") == "" == rig.git("diff", "HEAD", branch)


async def test_a_run_with_no_commit_follows_a_pull_and_a_side_branch_is_the_users_work(rig):
    rig.project({"f": "x"})
    await rig.start("a")
    rig.on_main({"theirs": "x"})
    rig.git("merge", "-q", "main")
    rig.server.plays(write("a"), complete())
    await rig.go()
    rig.git("switch", "-qc", "side")
    rig.commit({"mine": "x"})
    rig.git("switch", "-q", "l2mac/store")
    rig.git("merge", "-q", "--no-ff", "-m", "Merge my side", "side")
    branch = (await rig.session.history.finish()).branch
    assert rig.state.history.base == rig.git("rev-parse", "main")
    assert rig.git("log", "--format=%s", f"main..{branch}").split("\n") == ["Merge my side", "Title a"]


async def test_a_line_is_traced_to_its_instruction_after_a_rebase(rig):
    rig.project({"both": LINES})
    await rig.run(pursues(**TWO_STEPS), names="ab")
    rig.on_main({"theirs": "x"})
    rig.git("rebase", "-q", "main")
    await rig.go()
    records = [await rig.session.history.author_of_line(rig.state.position.head, "both", n) for n in (1, 2, 4)]
    assert [record and record.commit.label.instruction for record in records] == [None, "i1", "i2"]


async def test_finish_keeps_the_users_commits_whole_and_escapes_out_of_messages(rig):
    top = rig.root
    rig.project({"app/f": "x", "README": "old"})
    rig.root = top / "app"
    await rig.run(write("a"), complete("Red \x1b[31mtext\x1b]0;title\x07"))
    rig.git("update-index", "--add", "--cacheinfo", f"160000,{rig.state.start.base},library", cwd=top)
    rig.commit({"../README": "new"}, "--author=Ann <ann@example.com>", "-m", "Bump", "-m", "The reasons.")
    branch = (await rig.session.history.finish()).branch
    assert rig.git("rev-parse", f"{branch}^{{tree}}") == rig.git("rev-parse", "HEAD^{tree}")
    assert rig.git("log", "-1", "--format=%an %ad %B", branch) == rig.git("log", "-1", "--format=%an %ad %B")
    assert rig.git("log", "-1", "--format=%b", f"{branch}^").isprintable()


def test_finish_prints_a_description_and_never_moves_a_branch(command):
    rig = command.rig
    rig.project({"f": "x"})
    test = [write("a"), write("test_a.py", "def test_a():\n    assert open('a').read()\n")]
    rig.server.plays(
        test, complete("Adds <b>a</b>.", evidence=[{"requirement": "R1", "tests": ["test_a"]}]), complete()
    )
    flags = ("--program", rig.program_file("a"), "--headless", "--no-sandbox")
    command("run", "- [ ] First\n- [ ] Second", *flags, status=4)
    ran = command("finish", "--branch", "feature")
    assert "- [x] R1: First (passing: test_a.py::test_a)\n  - Claimed; proven.\n- [ ] R2: Second (no" in ran.out
    assert all(part in ran.out for part in ("Adds \\<b\\>a", "pytest: passed", "changed nothing"))
    assert "Made the branch feature" in ran.err
    assert command("finish", "--branch", "feature").out == ran.out
    for name, reason in {"main": "exists", "feature/x": "in its way", "a b": "cannot be", "@{-1}": "cannot be"}.items():
        assert reason in command("finish", "--branch", name, status=2).err


@pytest.mark.parametrize("then", [None, "merge", "rebase"])
@pytest.mark.sweep
def test_a_second_run_finishes_on_the_first_ones_finished_commits(command, then):
    rig = command.rig
    rig.project({"both": LINES})
    rig.server.model = pursues(**TWO_STEPS)
    command.run("a")
    rig.git("branch", "backup")
    command.run("b")
    if then:
        rig.on_main({"theirs": "x"})
        rig.git(then, "-q", "main")
    command("finish", "--branch", "second")
    assert rig.git("log", "--format=%s", "main..second").split("\n") == ["Title b", "Title a"]
    assert rig.git("diff", "HEAD", "second") == ""
    command("finish", "--run", 1, "--branch", "first")
    assert (rig.git("rev-parse", "first") == rig.git("rev-parse", "second^")) == (then is None)


def test_earlier_runs_can_be_listed_read_and_resumed(command):
    rig = command.rig
    rig.server.plays(write("a"), ("ask_user", {"question": "Which?"}))
    command.run("a", status=3)
    rig.server.plays(write("b"), complete())
    command.run("b", flags=["--new"])
    rows = json.loads(command("runs", "--json").out)
    assert [tuple(row.values()) for row in rows] == [
        (1, "halted", "The task.", "l2mac/store"), (2, "done", "The task.", "l2mac/store-2"),
    ]  # fmt: skip
    for verb, text in {"status": "Title a", "log": "Write a", "diff": "b/a", "report": "Title a"}.items():
        assert text in command(verb, "--run", 1).out
        assert text not in command(verb).out
    assert "no run 3" in command("status", "--run", 3, status=2).err
    assert "resume --run 1" in command("resume", "--headless", "--run", 1, status=3).err
    rig.git("switch", "-q", "l2mac/store")
    command("resume", "--headless", "--run", 1)
    (rig.root / ".git/l2mac/root/run-000001.sqlite").write_text("damaged" * 100)
    assert "unreadable" in command("runs").out


def test_a_run_whose_commits_were_pruned_is_in_nobodys_way(command):
    rig = command.rig
    rig.project({"f": "x"})
    rig.server.plays(write("a"), ("ask_user", {"question": "Which?"}), write("b"), complete())
    command.run("a", status=3)
    rig.prune_run()
    for words in (("resume", "--headless"), ("diff",), ("finish",)):
        assert "no longer in the repository" in command(*words, status=2).err
    assert "Write a" in command("log").out
    command("check", "--no-sandbox")
    command.run("b")
    command("finish")


@pytest.fixture
def finished(command):
    command.rig.project({"both": LINES})
    command.rig.server.model = pursues(**TWO_STEPS)
    command.run("a", "b")
    return command


def subjects(command):
    command("finish", "--branch", "feature")
    assert command.rig.git("diff", "HEAD", "feature") == ""
    return command.rig.git("log", "--reverse", "--format=%s", "main..feature").split("\n")


def test_what_the_user_amended_away_stays_out_of_the_finished_branch(finished):
    rig = finished.rig
    rig.commit({"mine": "x", "oops": "A SECRET"}, "-m", "Typo")
    finished("finish")
    rig.git("rm", "-q", "oops")
    rig.git("commit", "-q", "--amend", "-m", "Amended")
    rig.commit({"later": "x"}, "-m", "Not seen before the rebase")
    rig.on_main({"theirs": "x"})
    rig.git("rebase", "-q", "main")
    assert subjects(finished) == ["Title a", "Title b", "Amended", "Not seen before the rebase"]
    assert "SECRET" not in rig.git("log", "-p", "feature")


@pytest.mark.parametrize("verb", ["merge", "rebase"])
@pytest.mark.parametrize("landing", ["cherry-pick", "merge"])
@pytest.mark.sweep
def test_work_that_has_landed_on_main_is_upstreams(finished, landing, verb):
    rig = finished.rig
    landed = rig.git("rev-parse", ":/Write a" if landing == "cherry-pick" else "HEAD~2")
    rig.on_main({"first": "x"})
    for step in (("switch", "-q", "main"), (landing, "--no-edit", landed), ("switch", "-q", "l2mac/store")):
        rig.git(*step)
    rig.on_main({"theirs": "x"})
    rig.git(verb, "-q", "main")
    assert "theirs" not in finished("diff").out
    assert subjects(finished) == ["Title a", "Title b"][landing == "merge" :]
    finished("rollback", "--before", 2, "--yes")
    assert sorted(rig.files()) == ["a", "both", "first", "theirs"]


@pytest.mark.parametrize("verb", ["merge", "rebase"])
def test_a_file_that_upstream_moved_is_followed(finished, verb):
    rig = finished.rig
    for step in ("switch -q main", "mv both moved", "commit -qm Move", "switch -q l2mac/store", f"{verb} -q main"):
        rig.git(*step.split())
    assert subjects(finished) == ["Title a", "Title b"]
    assert "+ours 1" in rig.git("show", "feature^")
    finished("rollback", "--before", 2, "--keep-mine", "--yes")
    assert rig.files() == {"a": b"text\n", "moved": LINES.replace("line 1\n", "ours 1\n").encode()}


def test_a_conflict_from_a_stash_halts_until_it_is_resolved(finished):
    rig = finished.rig
    rig.put({"both": "stashed\n"})
    rig.git("stash", "-q")
    rig.commit({"both": "committed\n"})
    with pytest.raises(subprocess.CalledProcessError):
        rig.git("stash", "pop", "-q")
    assert "conflict in both" in finished("finish", status=1).err
    assert "conflict in both" in finished.run("a", flags=["--allow-dirty"], status=2).err
    assert rig.git("status", "--porcelain") == "UU both"


async def test_a_run_at_rest_follows_the_branch_while_it_is_watched(rig):
    rig.project({"f": "x"})
    await rig.run(write("a"), complete())
    rig.on_main({"theirs": "x"})
    rig.git("rebase", "-q", "main")
    watching = asyncio.create_task(rig.session.watch())
    await until(lambda: rig.state.history.base == rig.git("rev-parse", "main"))
    watching.cancel()
    assert "theirs" in rig.session.history.files


def test_a_commit_made_after_a_rebase_is_in_the_log_and_goes_back_while_the_rebase_stays(finished):
    rig = finished.rig
    rig.on_main({"theirs": "x"})
    rig.git("rebase", "-q", "main")
    rig.commit({"mine": "x"})
    finished("rollback", "--before", 2, "--yes")
    rebase, mine = finished("log").out.splitlines()[4:6]
    assert "Rebase onto" in rebase
    assert "abandoned" not in rebase
    assert mine.endswith("Mine (abandoned)")
    assert subjects(finished) == ["Title a"]
