"""Reading and writing files as people really have them."""

import codecs
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.tools.document import Document
from tests.support.calls import complete, delete, edit, read, write

FORMS = {
    "lf": b"one\ntwo\nthree\n",
    "crlf": b"one\r\ntwo\r\nthree\r\n",
    "cr": b"one\rtwo\rthree",
    "mixed": b"zero\none\r\ntwo\r\nthree\n",
    "bom": codecs.BOM_UTF8 + b"one\r\ntwo\r\nthree",
    "latin1": b"caf\xe9\none\ntwo\n\xff",
    "utf16le": "\ufeffone\r\ntwo\r\n".encode("utf-16-le"),
    "utf16be": "\ufeffone\ntwo\n".encode("utf-16-be"),
}
NAMES = ["with space", "-rf", ":colon", "star*", "[b]", 'quo"te', "new\nline", "back\\slash", "ünï/文件", "$(x)", "#!"]


async def test_an_edit_and_a_rollback_keep_every_other_byte(rig):
    rig.project(FORMS)
    (rig.root / "lf").chmod(0o750)
    await rig.run([edit(name, "one\ntwo", "one\nTWO") for name in FORMS], complete(), dirty=True)
    for name, data in FORMS.items():
        codec = {"utf16le": "utf-16-le", "utf16be": "utf-16-be"}.get(name, "ascii")
        assert rig.files()[name] == data.replace("two".encode(codec), "TWO".encode(codec))
    await rig.roll_back(rig.commits("user")[0])
    assert rig.files() == FORMS and (rig.root / "lf").stat().st_mode & 0o777 == 0o750


@settings(derandomize=True, database=None, max_examples=200)
@given(st.binary(), st.binary())
def test_an_edit_changes_nothing_outside_itself(before, after):
    before, after = (part.replace(b"\0", b"").replace(b"@", b"") for part in (b" " + before, after))
    assert Document.of(before + b"@old@" + after, "f").edited("@old@", "new") == before + b"new" + after


def test_a_whole_file_write_keeps_the_files_style():
    assert Document.of(FORMS["bom"], "f").rewritten("a\nb\n") == codecs.BOM_UTF8 + b"a\r\nb\r\n"


def test_lines_that_a_write_leaves_as_they_were_keep_their_bytes():
    document = Document.of(b'p("10%\r")\n"\\xe9" \xe9\na\r\nb\nc\n', "f")
    assert document.rewritten(document.shown + "d\n") == b'p("10%\r")\n"\\xe9" \xe9\na\r\nb\nc\nd\n'
    assert document.edited("a\nb\nc", "a\nb\nC").endswith(b"a\r\nb\nC\n")


async def test_a_whole_file_write_needs_the_whole_file_read(rig):
    rig.project({"f": "1\n2\n3\n", "blank": " \n", os.fsdecode(b"caf\xe9"): "x"})
    await rig.run(
        read("f", limit=2), write("f"), read("f", offset=3), write("f"), [read("blank"), read("caf\\xe9")], complete()
    )
    assert rig.oks == [True, False, True, True, True, True] and "caf\\xe9" in rig.last.opening


def test_legacy_bytes_are_shown_and_written_as_escapes():
    document = Document.of(b"caf\xe9\n", "f")
    assert document.shown == "caf\\xe9\n" and document.edited("caf\\xe9", "th\\xe9") == b"th\xe9\n"
    with pytest.raises(CallError, match="not UTF-8"):
        document.edited("caf", "thé")


@pytest.mark.parametrize(
    "stand_in",
    [
        "# ... rest of the file unchanged ...",
        "// ... existing code ...",
        "<!-- rest unchanged -->",
        "/* same as before */",
    ],
)
def test_a_write_that_swaps_code_for_a_comment_is_refused(stand_in):
    with pytest.raises(CallError, match="would erase"):
        Document.of(b"a = 1\nb = 2\n", "f").rewritten(f"a = 5\n{stand_in}\n")


def test_ordinary_comments_are_not_taken_for_stand_ins():
    assert Document.of(b"a = 1\n", "f").rewritten("# the rest of the list is sorted later\n")


def test_appended_prose_is_a_paragraph_of_its_own():
    assert Document.of(b"One.\n", "f").extended("Two.\n", as_paragraph=True) == b"One.\n\nTwo.\n"
    assert Document.of(b"a = 1", "f").extended("b = 2\n", as_paragraph=False) == b"a = 1\nb = 2\n"


async def test_any_legal_name_can_be_written_read_and_rolled_back(rig):
    await rig.run([write(name, name) for name in NAMES], [read(name) for name in NAMES], complete())
    assert rig.texts[len(NAMES) :] == NAMES and len(rig.commits("agent")) == len(NAMES)
    rig.put({(raw := os.fsdecode(b"raw\xff")): "mine"})
    await rig.roll_back(rig.commits("agent")[0])
    assert list(rig.files()) == NAMES[:1]
    await rig.reopen()
    await rig.undo()
    assert (
        set(rig.files()) == {*NAMES, raw}
        and rig.git("status", "--porcelain") == ""
        and rig.git("fsck", "--strict") == ""
    )


async def test_binary_huge_and_one_line_files_get_bounded_answers(rig, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1_000_000)
    rig.put(
        {
            "image": b"\x89PNG\0\0",
            "long": "line\n" * 100_000,
            "min.js": "x" * 500_000 + "NEEDLE",
            "huge": "y" * 1_000_001,
        }
    )
    search = ("search_files", {"pattern": "NEE+DLE"})
    await rig.run([read("image"), read("long"), read("min.js"), read("huge"), search], complete(), dirty=True)
    image, long, wide, huge, found = rig.texts
    assert "binary" in image and "offset 2001" in long and "count as several" in wide and "is over" in huge
    assert found.startswith("min.js:1: …x") and found.endswith("NEEDLE") and max(map(len, rig.texts)) < 41_000
    assert "huge" not in rig.git("ls-files") and any("huge" in getattr(signal, "text", "") for signal in rig.signals)


async def test_a_failed_edit_says_what_the_file_has(rig):
    await rig.run(
        write("f", "if a:\n\treturn 1\nx\nx\n"), edit("f", "if a:\n    return 1", ""), edit("f", "x", "y"), complete()
    )
    assert "\treturn 1" in rig.texts[1] and "lines 3 and 4" in rig.texts[2]


async def test_paths_stay_inside_the_store_and_out_of_git(rig, tmp_path):
    rig.project({"f": "x"})
    rig.put({"secret": "OUTSIDE"}, outside := tmp_path / "outside")
    (rig.root / "link").symlink_to(outside)
    (rig.root / "inner").symlink_to(".git")
    paths = [
        "../outside/new",
        str(outside / "new"),
        "link/new",
        ".git/x",
        ".GIT/x",
        "a/.git/x",
        "inner/x",
        "git~1/x",
        "",
        "f/x",
        "a\0",
    ]
    await rig.run(
        [*map(write, paths), write("new/" + "n" * 300), read("link/secret"), read(".git/config"), delete("link")],
        complete(),
        dirty=True,
    )
    assert rig.oks == [False] * (len(paths) + 3) + [True]
    assert [path.name for path in outside.iterdir()] == ["secret"] and not (rig.root / "link").is_symlink()


async def test_ignored_files_stay_protected_when_the_rules_change(rig):
    rig.project({".gitignore": "private.txt\n", "private.txt": "PRIVATE", ".env.example": "KEY="})
    rig.put({".env": "SECRET"})
    attempts = [read("private.txt"), write("private.txt"), delete("private.txt"), read(".env")]
    await rig.run(attempts, edit(".gitignore", "private.txt", "!.env"), attempts, complete())
    assert rig.oks == [False] * 4 + [True] + [False] * 4
    await rig.reopen()
    await rig.roll_back(rig.state.start.base)
    assert (rig.files()["private.txt"], rig.files()[".env"]) == (b"PRIVATE", b"SECRET")
    assert not {"private.txt", ".env"} & set(rig.git("log", "--all", "--name-only", "--format=").split())


async def test_a_write_needs_the_agent_to_have_seen_the_file_as_it_is(rig):
    def user_edits_meanwhile(_):
        rig.put({"f": "the user's\n"})
        return [write("f", "second\n"), edit("f", "user", "agent"), delete("f")]

    rig.project({"f": "old\n"})
    await rig.run(write("f"), read("f"), user_edits_meanwhile, read("f"), edit("f", "the", "a"), complete())
    assert rig.oks == [False, True, False, False, False, True, True]
    assert "the user changed f" in rig.server.requests[3].last_words
    assert rig.files()["f"] == b"a user's\n" and len(rig.commits("user")) == 1


async def test_a_write_that_changes_no_byte_makes_no_commit(rig):
    await rig.run(write("f"), write("f"), complete())
    assert rig.oks == [True, True] and len(rig.commits("agent")) == 1


async def test_files_that_other_tools_run_are_flagged(rig):
    await rig.run(write(".github/workflows/ci.yml"), write(".envrc"), write("plain"), complete())
    flagged = [signal.text for signal in rig.signals if type(signal).__name__ == "Notice"]
    assert len(flagged) == 2 and ".envrc" in flagged[1]


async def test_a_failed_edit_holds_back_the_completion_in_the_same_reply(rig):
    await rig.run([write("f", "one\n"), edit("f", "two", "three"), complete()], complete())
    assert rig.oks == [True, False, False] and "Not yet" in rig.texts[2] and rig.statuses == ["done"]


async def test_a_search_keeps_indentation_so_that_its_lines_can_be_edited(rig):
    await rig.run(write("f", "top\n    inner\n"), ("search_files", {"pattern": "inner"}), complete())
    assert rig.texts[1] == "f:2:     inner"
