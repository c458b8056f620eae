"""From a lane to the branch: merging, conflicts, the checks on the two together, and the user's own files."""

import os
import shutil

import pytest

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.reports import narration
from tests.evaluator.test_other_projects import part
from tests.support.calls import CHECK, complete, delete, edit, held_at, in_turn, link, move, pursues, read, shell, write
from tests.support.packages import needs_npm, node_test, package
from tests.support.rig import until

LINES = "".join(f"line {n}\n" for n in range(1, 10))


async def second_to_land(rig, first, second, files=None, **options):
    """Both start from the same files. The first lands, and then the second tries to."""
    rig.project(files or {"f": LINES})
    rig.server.model = in_turn(a=[first, complete("What a did.")], b=second)
    await rig.start_free("ab", **options)
    await rig.step("b")
    await rig.step("a", "instruction")
    await rig.step("b")


async def test_changes_to_other_lines_or_to_a_moved_file_merge(rig):
    own = [
        edit("f", "line 9", "nine"),
        edit("g", "line 1", "one"),
        edit("f", "line 1", "no"),
        edit("f", "no", "line 1"),
    ]
    await second_to_land(rig, [edit("f", "line 1", "one"), move("g", "h")], [own], {"f": LINES, "g": LINES})
    one = LINES.replace("line 1", "one")
    assert rig.files() == {"f": one.replace("line 9", "nine").encode(), "h": one.encode()}
    assert rig.state.done
    assert rig.git("status", "--porcelain") == ""


async def test_a_conflict_goes_to_the_agent_with_the_others_summary(rig):
    own = [edit("f", "line 1", "by b"), edit("f", "line 9", "nine")]
    again = [read("f"), edit("f", "by a", "by a and b"), complete()]
    await second_to_land(rig, edit("f", "line 1", "by a"), [own, complete(conflicts_reason="Unread."), again])
    assert rig.statuses == ["done", "active"]
    assert b"nine" not in rig.files()["f"]
    await rig.reopen()
    await rig.go()
    told = rig.last.last_words
    assert "What a did." in told
    assert "<<<<<<< yours\nby b\n||||||| before\nline 1\n=======\nby a\n" in told
    assert rig.files()["f"].decode() == LINES.replace("line 1", "by a and b").replace("line 9", "nine")
    assert "<<<<" not in rig.git("log", "-p")
    assert "left out" not in narration.outcome(rig.state)


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (delete("f"), edit("f", "line 1", "by b"), "has been deleted. Yours was:\nby b"),
        (edit("f", "line 1", "by a"), delete("f"), "You deleted or moved this file"),
        (write("new", "by a\n"), write("new", "by b\n"), "<<<<<<< yours\nby b"),
        (write("new/inner"), write("new", "by b\n"), "A file and a folder"),
        (write("new"), write("new/inner", "by b\n"), "A file and a folder"),
        (shell(r"printf 'a\0' > f"), shell(r"printf 'b\0' > f"), "Yours is git's object"),
    ],
)
async def test_no_kind_of_conflict_passes_for_success(rig, first, second, said):
    await second_to_land(rig, first, [second, complete(), complete(), complete(conflicts_reason="Theirs will do.")])
    landed = rig.files()
    await rig.step("b")
    assert said in rig.last.last_words
    assert rig.statuses == ["done", "active"]
    await rig.go()
    assert rig.files() == landed
    assert "left out in a conflict" in narration.outcome(rig.state)


@pytest.mark.parametrize(
    ("last", "given_up"),
    [
        (complete(conflicts_reason="Not needed."), ("f",)),
        ([edit("f", "a9", "both"), complete()], ()),
        ([edit("f", "line 5", "line 5\n  b9,"), complete()], ()),
    ],
)
@pytest.mark.sweep
async def test_each_place_of_a_conflict_must_be_answered_for(rig, last, given_up):
    first, second = ([edit("f", "line 1", f"{who}1"), edit("f", "line 9", f"{who}9")] for who in "ab")
    await second_to_land(rig, first, [second, complete(), [read("f"), edit("f", "a1", "a1 b1"), complete()], last])
    await rig.go()
    assert "still left out" in rig.texts[-1]
    assert "b9" in rig.last.last_words
    assert "b1" not in rig.last.last_words
    assert rig.state.done
    assert rig.state.registry.by_id["i2"].completion.given_up == given_up


@needs_npm
@pytest.mark.thorough
async def test_lanes_install_their_own_packages_and_the_users_folder_follows(rig, either, seldom_watched):
    manifest = package(dependencies={"old": "file:examples/old"})
    rig.project(
        {"package.json": manifest, "a.test.js": node_test("old", "require('old')"), **part("old"), **part("new")}
    )
    add = [edit("package.json", '"old":', '"new": "file:examples/new", "old":')]
    rig.server.model = in_turn(
        a=[[*add, write("b.test.js", node_test("new", "require('new')")), complete()]],
        b=[shell("node -e \"require('old'); require('new')\""), write("b")],
    )
    await rig.start_free("ab", checks=True, sandbox=either, allow_network=True)
    await rig.step("b")
    await rig.go()
    assert rig.state.passing == {"a.test.js::old", "b.test.js::new"}
    assert not rig.state.agents["i2"][0].messages[2].ok
    assert (rig.root / "node_modules/new").exists()
    assert rig.git("status", "--porcelain", "-uno") == ""


async def test_accepting_names_a_conflict_before_it_leaves_anything_out(rig):
    rig.server.model = in_turn(a=[write("f", "a")], b=[[write("f", "b"), write("g")]])
    await rig.start_free("ab")
    await rig.step("b")
    await rig.step("a", "instruction")
    with pytest.raises(Refusal, match="accept again"):
        await rig.session.accept()
    await rig.session.accept()
    assert rig.files() == {"f": b"a", "g": b"text\n"}
    assert rig.state.registry.by_id["i2"].completion.given_up == ("f",)


async def test_what_fails_only_together_goes_back_and_lands_once_it_passes(rig, either):
    check = "test ! -e a -o ! -e b"
    await second_to_land(rig, write("a"), [write("b"), complete(), move("b", "c")], check=[check], sandbox=either)
    assert rig.statuses == ["done", "active"]
    assert "b" not in rig.files()
    await rig.go()
    assert "do not pass" in rig.texts[1]
    assert "What a did." in str(rig.last.messages)
    assert "c" in rig.files()


async def test_each_lane_tests_its_own_code_and_the_passing_tests_move_at_a_landing(rig, either, seldom_watched):
    def work(name):
        test = f"from pkg.{name} import value\n\n\ndef test_{name}():\n    assert value == 1\n"
        return [write(f"src/pkg/{name}.py", "value = 1\n"), write(f"tests/test_{name}.py", test)]

    rig.project({"src/pkg/__init__.py": "", "tests/test_old.py": "def test_old():\n    pass\n"})
    rig.server.model = in_turn(a=[[*work("a"), link(R1=["test_a"])]], b=[work("b"), CHECK, link(R2=["test_b"])])
    await rig.start_free("ab", checks=True, sandbox=either, task="- [ ] A.\n- [ ] B.")
    for name in "bab":
        await rig.step(name)
    assert rig.state.passing == {"tests/test_old.py::test_old", "tests/test_a.py::test_a"}
    await rig.go()
    assert "2 passed" in rig.texts[2]
    assert "gone" not in rig.texts[2]
    assert len(rig.state.passing) == 3
    assert [rig.state.tests.proof_of(name) for name in ("R1", "R2")] == ["failed_before"] * 2


async def test_the_users_edit_reaches_a_lane_before_its_next_turn(rig):
    rig.project({"f": LINES})
    rig.server.model = in_turn(a=[edit("f", "line 9", "nine"), read("f")], b=[])
    await rig.start_free("ab")
    await rig.step("a")
    rig.put({"f": LINES.replace("line 1", "mine")})
    await rig.step("a")
    assert "the user changed f" in rig.last.last_words
    await rig.go()
    assert rig.files()["f"].decode() == LINES.replace("line 1", "mine").replace("line 9", "nine")


@pytest.mark.parametrize(("path", "rounds"), [("f", 2), ("elsewhere", 1)])
async def test_a_save_during_the_landings_checks_is_kept(rig, tmp_path, path, rounds):
    gate = tmp_path / "gate"
    tally = tmp_path / "tally"
    rig.project({"f": LINES})
    rig.server.model = in_turn(a=[edit("f", "line 9", "nine")])
    check = f"if grep -q nine f; then echo >> {tally}; grep -q mine f || {{ {held_at(gate)}; }}; fi"
    await rig.start_free("a", parallel=2, check=[check])
    going = rig.session.go("end")
    await until(gate.exists)
    rig.put({path: LINES.replace("line 1", "mine")})
    gate.unlink()
    await going
    assert rig.state.done
    assert b"nine" in rig.files()["f"]
    assert b"mine" in rig.files()[path]
    assert len(tally.read_text()) == rounds
    assert len(rig.server.requests) == 2


async def test_a_file_of_the_users_in_the_way_halts_the_landing(rig, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    rig.server.model = in_turn(a=[write("out")])
    await rig.start_free("a", parallel=2)
    await rig.step("a")
    rig.put({"out": "x" * 1001})
    await rig.go(halt="store")
    assert "out in your folder" in rig.state.position.halt.reason
    assert len(rig.files()["out"]) == 1001
    (rig.root / "out").unlink()
    await rig.go()
    assert rig.files() == {"out": b"text\n"}
    assert len(rig.server.requests) == 2


async def test_files_out_of_history_land_too_and_a_rollback_takes_them_back(rig, either):
    rig.project({".gitignore": "*.db\ndata/\n.env\nbuild/\n"})
    rig.put({"old.db": "1\n", ".env": "SECRET=1\n", "build/old": "built\n"})
    made = "cat .env build/old; echo 2 >> old.db; mkdir data; echo 3 | tee data/new build/x"
    rig.server.model = in_turn(a=[shell(made), shell("cat data/* old.db")], b=[shell("echo b > build/x")])
    await rig.start_free("ab", sandbox=either)
    await rig.step("a")
    await rig.step("b", "instruction")
    assert rig.files()["old.db"] == b"1\n"
    rig.put({"data/given": "later\n"})
    await rig.go()
    assert ("SECRET" in rig.texts[0]) != either
    assert "built" in rig.texts[0]
    assert rig.texts[1].startswith("later\n3\n1\n2")
    kept = {".env": b"SECRET=1\n", "old.db": b"1\n2\n", "data/new": b"3\n", "build/x": b"3\n"}
    assert kept.items() <= rig.files().items()
    assert "old.db" in rig.notices
    await rig.roll_back_all()
    assert rig.files()["old.db"] == b"1\n"
    assert "data/new" not in rig.files()


@pytest.mark.parametrize(("lanes", "users"), [("app.db", "app.db"), ("app.db-wal", "app.db"), ("app.db", "app.db-wal")])
async def test_a_database_that_was_changed_meanwhile_is_a_conflict(rig, lanes, users):
    rig.project({".gitignore": "*.db*\n"})
    rig.put({"app.db": "1\n"})
    rig.server.model = in_turn(a=[change := shell(f"echo lane >> {lanes}"), complete(), change])
    await rig.start_free("a", parallel=2)
    await rig.step("a")
    rig.put({users: "mine\n"})
    before = rig.files()
    await rig.step("a")
    assert rig.files() == before
    assert list(rig.state.lanes["i1"].conflicts) == ["app.db"]
    if users == "app.db":
        await rig.go()
        assert rig.files()[lanes].endswith(b"lane\n")
        assert rig.files()["app.db"].startswith(b"mine\n")


async def test_the_checks_cannot_pass_on_what_will_not_land(rig):
    rig.server.model = in_turn(a=[[shell("mkdir uploads"), CHECK, complete()], write("uploads/.keep")])
    await rig.start_free("a", parallel=2, check=["test -d uploads"])
    await rig.go()
    assert rig.oks == [True, True, False, True]
    assert not (await rig.session.check()).blocks


async def test_a_change_made_before_the_agent_has_read_a_conflict_does_not_resolve_it(rig):
    blind = [complete(), shell("echo >> f"), complete(conflicts_reason="Unread.")]
    await second_to_land(rig, edit("f", "line 1", "by a"), [edit("f", "line 1", "by b"), blind])
    assert rig.statuses == ["done", "active"]
    assert list(rig.state.lanes["i2"].conflicts) == ["f"]


@pytest.mark.parametrize(("sandbox", "writable", "size"), [(True, [], 0), (True, ["large.bin"], 1), (False, [], 1)])
async def test_a_large_file_is_shared_and_not_copied(rig, needs_sandbox, sandbox, writable, size):
    rig.project({".gitignore": "*.bin\n"})
    with (rig.root / "large.bin").open("wb") as file:
        file.truncate(60_000_000)
    rig.server.model = in_turn(a=[shell("wc -c < large.bin > size; echo >> large.bin")])
    await rig.start_free("a", parallel=2, sandbox=sandbox, writable=writable)
    await rig.go()
    assert (rig.root / "size").read_text() == "60000000\n"
    assert (rig.root / "large.bin").stat().st_size == 60_000_000 + size
    assert ("--writable" in rig.notices) != bool(size)


async def test_git_in_a_lane_shows_the_lane_and_cannot_move_it(rig, either):
    rig.project({"f": LINES})
    using = (
        "git status -s; git log -1 --format=%s; echo x > c; git add c; git -c user.name=n -c user.email=e commit -qm c"
    )
    rig.server.model = in_turn(a=[write("a")], b=[write("b"), shell(using)])
    await rig.start_free("ab", sandbox=either)
    await rig.step("b")
    await rig.step("a", "instruction")
    await rig.go()
    assert rig.texts[1].startswith("Write b\n")
    assert sorted(rig.files()) == ["a", "b", "c", "f"]
    assert not rig.commits("user")
    assert len(rig.commits("command")) == 1
    rig.git("fsck", "--strict", "--no-dangling")


async def test_a_store_inside_a_repository_with_windows_line_ends(rig, either):
    top = rig.root
    rig.project(
        {
            ".gitattributes": "*.txt text eol=crlf\n",
            "app/f.txt": "1\r\n2\r\n",
            "lib/x": "outer\n",
            ".gitignore": "*.tmp",
        }
    )
    rig.root = top / "app"
    own = [read("../lib/x"), edit(str(rig.root / "f.txt"), "2", "two"), shell("cat ../lib/x > copy; touch a.tmp")]
    rig.server.model = pursues(a=own, b=[write("b.txt")])
    await rig.start_free("ab", sandbox=either)
    await rig.go()
    assert rig.files() == {"f.txt": b"1\r\ntwo\r\n", "copy": b"outer\n", "b.txt": b"text\n", "a.tmp": b""}
    assert rig.git("show", "HEAD:app/f.txt") == "1\ntwo"
    assert len(rig.subjects) == 3


async def test_files_in_lfs_and_changes_hidden_from_git(rig):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    rig.root.mkdir()
    rig.git("lfs", "install", "--skip-repo")
    rig.project({".gitattributes": "*.dat filter=lfs -text\n", "a.dat": "real\n", "local": "1\n"})
    rig.git("update-index", "--skip-worktree", "local")
    rig.put({"local": "only here\n"})
    rig.server.model = pursues(a=[shell("cat a.dat local > b.dat")], b=[write("b")])
    await rig.start_free("ab")
    await rig.go()
    assert rig.files()["b.dat"] == b"real\nonly here\n"
    assert rig.git("show", "HEAD:b.dat").startswith("version ")
    assert rig.git("diff", "--name-only", "main").split() == ["b", "b.dat"]
    assert os.path.getsize(rig.root / "a.dat") == 5


async def test_lanes_go_on_after_the_user_rebases_the_branch(rig):
    rig.project({"f": LINES})
    rig.server.model = pursues(a=[write("a")], b=[edit("f", "line 9", "nine")])
    await rig.start_free("ab")
    await rig.step("b")
    await rig.step("a", "instruction")
    rig.on_main({"f": LINES.replace("line 1", "one")})
    rig.git("rebase", "-q", "main")
    await rig.go()
    assert rig.subjects == ["Upstream", "Write a", "Edit f"]
    assert rig.files()["f"].startswith(b"one")
