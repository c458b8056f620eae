"""Reading a run's changes like a pull request, commenting on them, and comparing attempts."""

import pytest

from l2mac_tui.reports import patches
from l2mac_tui.ui.panes.sheets import Location
from l2mac_tui.ui.pickers import best_matches
from tests.support.calls import complete, delete, edit, move, write
from tests.support.rig import until
from tests.support.screen import seated

LONG = "".join(f"value_{n} = {n}\n" for n in range(1, 61))


@pytest.fixture
def changed(rig):
    rig.project({"a.py": LONG, "gone.txt": "old\n", "kept.txt": "same\n", "was.txt": "moves\n"})
    first = [edit("a.py", "value_5 = 5\n", "value_5 = five\n"), edit("a.py", "value_50 = 50\n", "")]
    second = [write("b.py", "def new():\n    return '[/b]'\n"), delete("gone.txt"), move("was.txt", "is.txt")]
    rig.server.plays(first, complete(), second, complete())
    return lambda size=(160, 45): seated(rig, rig.spec("a", "b"), size=size)


def location(seat):
    return seat.main.viewer.location


async def test_the_whole_diff_lists_changed_files_with_counts_and_no_noise(changed):
    async with changed() as seat:
        await seat.drive("space", "W")
        await seat.sees("Changes +3 -3", "0 of 4 seen", "A b.py", "D gone.txt", "R is.txt", "return '[/b]'")
        assert "+1 -2" in seat.line_with("M a.py")
        assert not any(noise in seat.text for noise in ("kept.txt", "file mode", "diff --git", "index ", "@@"))


async def test_an_instruction_and_a_file_have_diffs_of_their_own(changed):
    async with changed() as seat:
        await seat.drive("space", "k", "k", "D")
        await seat.sees("All changes of “Title a”", "0 of 1 seen")
        await seat.press("escape", "ctrl+f", *"b.p", "enter", "escape", "D")
        await seat.sees("All changes to b.py", "0 of 1 seen", "+def new")


@pytest.mark.parametrize(("size", "is_split"), [((160, 45), True), ((80, 24), False)])
async def test_a_wide_diff_is_side_by_side_and_marks_the_changed_word(changed, size, is_split):
    async with changed(size) as seat:
        await seat.drive("space", "W")
        await seat.sees("5 -value_5 = 5", "5 +value_5 = five")
        assert ("five" in seat.line_with("-value_5 = 5")) == is_split
        viewer = seat.main.viewer
        row = next(row for row in map(viewer.row, range(viewer.count())) if "five" in row.plain)
        marked = [row.plain[span.start : span.end] for span in row.spans if str(span.style).startswith("bold on")]
        assert marked == (["5", "five"] if is_split else ["five"])


async def test_keys_go_by_hunk_and_by_file(changed):
    async with changed() as seat:
        await seat.drive("space", "W")
        stops = []
        for key in "}}><<":
            await seat.press(key)
            stops.append(location(seat))
        assert stops[:3] == [Location("a.py", 5), Location("a.py", 50), Location("b.py", 1)]
        assert stops[3].path == "a.py"
        await seat.is_told("That is the first file")


async def test_a_file_stays_seen_until_it_changes_again(rig, changed):
    async with changed() as seat:
        await seat.drive("space", "W", "l")
        await seat.sees("1 of 4 seen", "✓M a.py")
        assert location(seat).path == "b.py"
        await seat.press("l")
    rig.put({"b.py": "changed = True\n"})
    rig.git("commit", "-qam", "Mine")
    async with seated(rig, None) as seat:
        await seat.press("W")
        await seat.sees("1 of 4 seen", "✓M a.py", " A b.py")


async def test_comments_become_one_instruction_with_paths_lines_and_code(rig, changed):
    async with changed() as seat:
        await seat.drive("space", "W", "}", "#", *"Why", "enter", ">", "}", "L", "j", "#", *"Name", "enter")
        await seat.sees("2 comments", "# Why", "# Name")
    async with seated(rig, None) as seat:
        await seat.press("I")
        await seat.sees("Act on 2 comments", "Run it")
        rig.server.plays(complete())
        await seat.drive("ctrl+s")
        assert "`a.py`, line 5\n```\nvalue_5 = five\n```\nWhy" in rig.last.opening
        assert "`b.py`, lines 1-2\n```\ndef new():\n    return '[/b]'\n```\nName" in rig.last.opening
        await seat.press("I")
        await seat.is_told("There are no comments")


async def test_a_comment_can_be_edited_and_deleted(rig, changed):
    async with changed() as seat:
        await seat.drive("space", "W", "}", "#", "a", "enter", "#", "b", "enter")
        assert [comment.text for comment in rig.state.reading.comments.values()] == ["ab"]
        await seat.press("#", "backspace", "backspace", "enter")
        assert not rig.state.reading.comments


@pytest.mark.thorough
async def test_attempts_stand_side_by_side_and_either_can_be_kept(rig):
    rig.server.plays(write("f.txt", "FIRST\n"), complete("One way."), write("later.txt"), complete())
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.drive("space")
        rig.server.plays(write("f.txt", "SECOND\n"), complete("Another way."))
        await seat.press("k", "k", "T")
        await seat.sees("keep the old attempt: Title b")
        await seat.type(" Better.")
        await seat.press("tab")
        await seat.type("claude-haiku-4-5")
        await seat.press("ctrl+s")
        await until(lambda: rig.statuses == ["done", "pending"] and not rig.session.busy)
        assert rig.files() == {"f.txt": b"SECOND\n"}
        assert rig.last.body["model"] == "claude-haiku-4-5"

        await seat.press("=")
        await seat.sees("Attempt 2 in use", "-FIRST", "+SECOND", "Do <a>. Better.", "claude-haiku-4-5")
        assert "Another way." in seat.line_with("One way.")
        assert seat.line_with("Cost").count("2 requests") == 2
        await seat.press("r", "y")
        assert rig.files() == {"f.txt": b"FIRST\n", "later.txt": b"text\n"}
        assert rig.statuses == ["done", "done"]
        first = rig.state.registry.instructions[0]
        assert (first.text, first.model) == ("Do <a>.", None)

        await seat.press("=")
        await seat.sees("Attempt 1 in use")
        await seat.press("r", "y")
        assert rig.files() == {"f.txt": b"SECOND\n"}
        assert "Better" in rig.state.registry.instructions[0].text
        await seat.press("z", "y")
        assert rig.files()["f.txt"] == b"FIRST\n"
        assert rig.state.registry.instructions[0].text == "Do <a>."


async def test_a_patch_is_read_whatever_its_files_are_called_or_hold(rig):
    names = ["sp ace.txt", 'quo"te.txt', "é\t.txt", "b/a b/c.txt"]
    rig.project({"binary": b"\0\1", "tricky.txt": "-- a/x\nend", "run.sh": "true\n"})
    await rig.run(complete())
    rig.put({"binary": b"\0\2", "tricky.txt": "++ b/x\ndiff --git a/y b/y\r\nend", **{name: name for name in names}})
    (rig.root / "run.sh").chmod(0o755)
    files = await files_of(rig)
    assert set(files) == {*names, "binary", "tricky.txt", "run.sh"}
    assert (files["tricky.txt"].added, files["tricky.txt"].removed) == (2, 1)
    assert files["binary"].remarks
    assert files["run.sh"].remarks
    assert not files["binary"].hunks


def test_a_file_is_found_by_some_of_its_letters():
    paths = ["docs/parser/notes.md", "src/parse.py", "src/p/a/r/s/e.py", "x[1].py"]
    assert best_matches("PARSE", paths) == ["src/parse.py", "docs/parser/notes.md", "src/p/a/r/s/e.py"]
    assert best_matches("[1]", paths) == ["x[1].py"]
    assert best_matches("^\\", paths) == []


async def files_of(rig):
    await rig.session.history.save_edits()
    return {f.path: f for f in patches.parse(await rig.session.history.diff(rig.state.whole_span, in_full=True))}


async def test_a_diff_says_what_its_lines_cannot_show(rig):
    rig.project({"ends.txt": b"a\r\n", "hidden.txt": "a\n", "blank.txt": "a\n\n\nb\n", "run.sh": "a\n"})
    rig.git("config", "diff.suppressBlankEmpty", "true")
    await rig.run(complete())
    rig.put({"ends.txt": b"a\n", "hidden.txt": "\x1b[8ma\n", "blank.txt": "a\n\n\nc\n", "run.sh": "b\n"})
    rig.put({"app.min.js": "x;" * 500_000 + "\n"})
    (rig.root / "link").symlink_to("run.sh")
    files = await files_of(rig)
    assert files["ends.txt"].remarks == ["line ends changed"]
    assert "a symbolic link" in files["link"].remarks
    assert files["hidden.txt"].hunks[0].lines[-1].text == "␛[8ma"
    assert files["blank.txt"].hunks[0].lines[-1].new == 4
    assert files["app.min.js"].remarks == ["long lines are cut"]
    (rig.root / "run.sh").chmod(0o755)
    assert (await files_of(rig))["run.sh"].version != files["run.sh"].version


async def test_a_comment_follows_its_line_and_stays_within_reach_when_that_goes(rig, changed):
    async with changed() as seat:
        await seat.drive("space", "W", "}", "#", *"Why", "enter")
        text = (rig.root / "a.py").read_text()
        rig.commit({"a.py": f"first = 0\n{text}"})
        await seat.press("W")
        await seat.sees("first = 0", "# Why")
        lines = seat.text.splitlines()
        assert "five" in lines[lines.index(seat.line_with("# Why")) - 1]
        rig.commit({"a.py": text.replace("five", "six")})
        await seat.press("W")
        await seat.sees("At line 5 of another version: Why")
        await seat.press("#", *["backspace"] * 3, "enter")
        assert not rig.state.reading.comments


async def test_trying_again_runs_a_skipped_instruction_and_can_take_back_a_file_that_i_edited(rig):
    rig.server.plays(write("f.txt", "FIRST\n"))
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.drive("s", "S", "g")
        rig.put({"f.txt": "FIRST\nmine\n"})
        rig.server.plays(complete())
        await seat.press("T")
        await seat.sees("what agents wrote in them: f.txt", "Take those back too")
        await seat.press("ctrl+r", "ctrl+s")
        await until(lambda: rig.statuses == ["done", "pending"] and not rig.session.busy)
        assert rig.files() == {}


async def test_keys_on_the_instruction_still_reach_it_from_its_diff_and_its_raw_request(rig, changed):
    async with changed() as seat:
        await seat.drive("space", "k", "v", "e")
        await seat.sees("Edit instruction 2")
        await seat.press("escape", "escape", "D", "r", "y")
        assert rig.statuses == ["done", "pending"]
