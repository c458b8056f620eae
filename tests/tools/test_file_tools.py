"""Reading and writing files as people really have them."""

import codecs
import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.store.reading.document import Document
from l2mac_tui.text import unix_lines
from l2mac_tui.tools import matching
from tests.support.calls import complete, delete, edit, move, read, search, shell, write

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
NAMES = ["with space", "-rf", ":colon", "star*", "[b]", 'quo"te', "ünï/文件", "$(x)", "#!"]


def edited(document, old, new):
    found = matching.find(unix_lines(document.text), document.sought(old), new, everywhere=False)
    return document.edited(found.replacements)


async def test_an_edit_and_a_rollback_keep_every_other_byte(rig):
    rig.project(FORMS)
    (rig.root / "lf").chmod(0o750)
    await rig.run([edit(name, "one\ntwo", "one\nTWO") for name in FORMS], complete(), dirty=True)
    for name, data in FORMS.items():
        codec = {"utf16le": "utf-16-le", "utf16be": "utf-16-be"}.get(name, "ascii")
        assert rig.files()[name] == data.replace("two".encode(codec), "TWO".encode(codec))
    await rig.roll_back(rig.commits("user")[0])
    assert rig.files() == FORMS
    assert (rig.root / "lf").stat().st_mode & 0o777 == 0o750


@settings(derandomize=True, database=None, max_examples=200)
@given(st.binary(), st.binary())
def test_an_edit_changes_nothing_outside_itself(before, after):
    before, after = (part.replace(b"\0", b"").replace(b"@", b"") for part in (b" " + before, after))
    assert edited(Document.of(before + b"@old@" + after, "f"), "@old@", "new") == before + b"new" + after


def test_a_whole_file_write_keeps_the_files_style():
    assert Document.of(FORMS["bom"], "f").rewritten("a\nb\n") == codecs.BOM_UTF8 + b"a\r\nb\r\n"


def test_lines_that_a_write_leaves_as_they_were_keep_their_bytes():
    document = Document.of(b'p("10%\r")\n"\\xe9" \xe9\na\r\nb\nc\n', "f")
    assert document.rewritten(document.shown + "d\n") == b'p("10%\r")\n"\\xe9" \xe9\na\r\nb\nc\nd\n'
    assert edited(document, "a\nb\nc", "a\nb\nC").endswith(b"a\r\nb\nC\n")


async def test_a_whole_file_write_needs_the_whole_file_read(rig):
    rig.project({"f": "1\n2\n3\n", "blank": " \n", os.fsdecode(b"caf\xe9"): "x"})
    await rig.run(
        read("f", limit=2), write("f"), read("f", offset=3), write("f"), [read("blank"), read("caf\\xe9")], complete()
    )
    assert rig.oks == [True, False, True, True, True, True]
    assert "caf\\xe9" in rig.last.opening


def test_legacy_bytes_are_shown_and_written_as_escapes():
    document = Document.of(b"caf\xe9\n", "f")
    assert document.shown == "caf\\xe9\n"
    assert edited(document, "caf\\xe9", "th\\xe9") == b"th\xe9\n"
    with pytest.raises(CallError, match="not UTF-8"):
        edited(document, "caf", "thé")


def test_appended_prose_is_a_paragraph_of_its_own():
    assert Document.of(b"One.\n", "f").extended("Two.\n", as_paragraph=True) == b"One.\n\nTwo.\n"
    assert Document.of(b"a = 1", "f").extended("b = 2\n", as_paragraph=False) == b"a = 1\nb = 2\n"


async def test_any_legal_name_can_be_written_read_and_rolled_back(rig):
    await rig.run([write(name, name) for name in NAMES], [read(name) for name in NAMES], complete())
    assert rig.texts[len(NAMES) :] == NAMES
    assert len(rig.commits("agent")) == len(NAMES)
    rig.put({(raw := os.fsdecode(b"raw\xff")): "mine"})
    await rig.roll_back(rig.commits("agent")[0])
    assert list(rig.files()) == NAMES[:1]
    await rig.reopen()
    await rig.undo()
    assert set(rig.files()) == {*NAMES, raw}
    assert rig.git("status", "--porcelain") == ""
    assert rig.git("fsck", "--strict") == ""


async def test_binary_huge_and_one_line_files_get_bounded_answers(rig, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1_000_000)
    rig.put(
        {
            "image": b"\x7fELF\0\0",
            "long": "line\n" * 100_000,
            "min.js": "x" * 500_000 + "NEEDLE",
            "huge": "y" * 1_000_001,
        }
    )
    await rig.run(
        [read("image"), read("long"), read("min.js"), read("huge"), search("NEE+DLE")], complete(), dirty=True
    )
    image, long, wide, huge, found = rig.texts
    assert "binary" in image
    assert "offset 2001" in long
    assert "count as several" in wide
    assert "is over" in huge
    assert found.startswith("min.js:1: …x")
    assert found.endswith("NEEDLE")
    assert max(map(len, rig.texts)) < 41_000
    assert "huge" not in rig.git("ls-files")
    assert any("huge" in getattr(signal, "text", "") for signal in rig.signals)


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
    assert [path.name for path in outside.iterdir()] == ["secret"]
    assert not (rig.root / "link").is_symlink()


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
    assert rig.files()["f"] == b"a user's\n"
    assert len(rig.commits("user")) == 1


async def test_a_write_that_changes_no_byte_makes_no_commit(rig):
    await rig.run(write("f"), write("f"), complete())
    assert rig.oks == [True, True]
    assert len(rig.commits("agent")) == 1


async def test_files_that_other_tools_run_are_flagged(rig):
    await rig.run(write(".github/workflows/ci.yml"), write(".envrc"), write("plain"), complete())
    flagged = [signal.text for signal in rig.signals if type(signal).__name__ == "Notice"]
    assert len(flagged) == 2
    assert ".envrc" in flagged[1]


async def test_a_failed_edit_holds_back_the_completion_in_the_same_reply(rig):
    await rig.run([write("f", "one\n"), edit("f", "two", "three"), complete()], complete())
    assert rig.oks == [True, False, False]
    assert "Not yet" in rig.texts[2]
    assert rig.statuses == ["done"]


async def test_a_search_keeps_indentation_so_that_its_lines_can_be_edited(rig):
    await rig.run(write("f", "top\n    inner\n"), search("inner"), complete())
    assert rig.texts[1] == "f:2:     inner"


async def test_backslashes_in_a_path_are_folders_unless_a_file_has_that_name(rig):
    rig.project({"back\\slash": "old\n", "new\nline": "old\n"})
    changes = [edit(name, "old", "new") for name in ("back\\slash", "new\nline")]
    await rig.run([write("src\\made.txt"), write("src\new.txt"), write("C:\\a.txt"), *changes], complete())
    assert rig.oks == [True, False, False, True, True]
    assert "control character" in rig.texts[1]
    assert rig.files() == {"back\\slash": b"new\n", "new\nline": b"new\n", "src/made.txt": b"text\n"}


async def test_a_move_is_one_commit_that_keeps_the_mode_and_overwrites_nothing(rig):
    rig.project({"old/run.sh": "x\n", "taken": "y\n", "bin/other": "", ".gitignore": "ignored\n"})
    (rig.root / "old/run.sh").chmod(0o755)
    refused = [move("old/run.sh", to) for to in ("taken", "../out", ".git/x", "ignored", "taken/x")]
    await rig.run([*refused, move("old", "new"), move("none", "a"), move("old/run.sh", "bin")], complete(), dirty=True)
    assert rig.oks == [False] * 7 + [True]
    assert not (rig.root / "old").exists()
    (commit,) = rig.commits("agent")
    assert rig.git("show", "-M", "--name-status", "--format=", commit).split() == ["R100", "old/run.sh", "bin/run.sh"]
    assert os.access(rig.root / "bin/run.sh", os.X_OK)
    await rig.roll_back(rig.commits("user")[0])
    assert rig.files()["old/run.sh"] == b"x\n"
    assert "bin/run.sh" not in rig.files()


async def test_replace_all_is_one_commit_and_counts_its_places(rig):
    rig.project({"f": b"old old\r\nold\n"})
    name, arguments = edit("f", "old", "new")
    await rig.run((name, arguments), (name, arguments | {"replace_all": True}), complete())
    assert "3 times (lines 1, 1, 2)" in rig.texts[0]
    assert "3 places" in rig.texts[1]
    assert rig.files() == {"f": b"new new\r\nnew\n"}
    assert len(rig.commits("agent")) == 1


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ({"path": "*.py"}, "src/a.py:2: needle"),
        ({"path": "src/**/*.{js,py}"}, "src/a.py:2: needle"),
        ({"path": "app/[id]"}, "app/[id]/b.ts:1: needle("),
        ({"path": "src", "context": 1}, "[src/a.py, from line 1]\none\nneedle\nthree"),
        (
            {"pattern": "needle("},
            "[That is no regular expression, so it was taken as plain text.]\napp/[id]/b.ts:1: needle(",
        ),
        ({"pattern": "hay"}, "No matches in 2 files."),
    ],
)
async def test_a_search_takes_globs_and_context(rig, given, found):
    rig.project({"src/a.py": "one\nneedle\nthree\nfour\n", "app/[id]/b.ts": "needle(\n"})
    await rig.run(search(**{"pattern": "needle", **given}), complete())
    assert rig.texts == [found]


async def test_nothing_found_never_comes_from_a_wrong_path(rig):
    rig.project({"src/shop/a.py": "needle\n", ".gitignore": "build/\n"})
    rig.put({"build/a": "needle"})
    calls = [search("needle", path=path) for path in ("src/shpo", "src/*.py", "build", "../*")]
    others = [(name, {"path": "src/shpo"}) for name in ("list_files", "outline")]
    await rig.run([*calls, *others, search("a\\nb")], complete())
    assert rig.oks == [False] * 7
    assert "Did you mean src/shop" in rig.texts[0]


async def test_show_diff_has_only_the_instructions_own_work(rig):
    diff = "show_diff", {}
    await rig.run(
        [write("a"), complete()], [diff, write("b", "one\n"), edit("b", "one", "two"), diff], complete(), names="ab"
    )
    assert "Nothing" in rig.texts[0]
    assert "+two" in rig.texts[3]
    assert "one" not in rig.texts[3]
    assert "a/a" not in rig.texts[3]


async def test_a_result_that_was_cut_can_be_read_whole(rig):
    def reads_the_rest(seen):
        path, offset = re.search(r'read_file "(.*)" with offset (\d+)', seen.results[0][2]).groups()
        return read(path, offset=int(offset), limit=2)

    await rig.run(shell("seq 20000"), reads_the_rest, complete())
    shown = rig.texts[0].split("\n[…")[0].split()
    assert rig.texts[1].split()[:2] == [str(len(shown) + 1), str(len(shown) + 2)]


async def test_tmp_lasts_as_long_as_the_agent_and_git_explains_itself(rig, needs_sandbox):
    rig.project({"f": "x"})
    rig.server.plays(
        [shell("echo KEPT > /tmp/n"), shell("cat /tmp/n"), shell("git mv f g")],
        complete(),
        shell("cat /tmp/n"),
        complete(),
    )
    await rig.start("a", "b", sandbox=True)
    await rig.go("instruction")
    assert "KEPT" in rig.texts[1]
    assert "move_file" in rig.texts[2]
    await rig.go()
    assert rig.oks == [False]


async def test_arguments_with_one_meaning_are_repaired(rig):
    steps = json.dumps([{"title": "A", "text": "Do it.", "covers": "", "reads": "a.py"}])
    other_names = "write_file", {"file_path": "a.py", "file_text": "x = 1\n"}
    broken = "submit_program", {"instructions": steps[:-2]}
    await rig.run(broken, ("submit_program", {"instructions": steps}), other_names, complete(), names="")
    assert [ok for _, ok, _ in rig.server.requests[1].results] == [False]
    assert rig.state.registry.instructions[0].reads == ("a.py",)
    assert rig.files() == {"a.py": b"x = 1\n"}


@pytest.mark.parametrize(
    ("path", "good", "bad", "kind"),
    [
        ("a.json", '{"a": 1}', '{"a": 1,}', "JSON"),
        ("a.toml", "a = 1", "a = ", "TOML"),
        ("a.yml", "a: !Ref b\n---\nc: 1", "a: [", "YAML"),
        ("a.ipynb", '{"cells": [], "nbformat": 4}', '{"cells": [{}], "nbformat": 4}', "notebook JSON"),
    ],
)
async def test_a_write_that_breaks_a_data_file_says_so(rig, path, good, bad, kind):
    await rig.run([write(path, good), write(path, bad), write("tsconfig.json", "{} // comment")], complete())
    assert ["valid" in text for text in rig.texts] == [False, True, False]
    assert f"no longer valid {kind}" in rig.texts[1]


async def test_a_search_reads_any_line_end_and_case_and_names_what_it_cannot(rig):
    rig.project(
        {"a": "import os\r\nÉmile\r\n".encode(), "old": b"caf\xe9\n", "wide": "x".encode("utf-16"), "empty": ""}
    )
    await rig.run([search("import os$"), search("(?i)émile"), search("x")], complete())
    assert rig.texts[:2] == ["a:1: import os", "a:2: Émile"]
    assert rig.texts[2].endswith("denied: wide.")


async def test_a_search_does_not_show_what_git_encrypts(rig):
    rig.project({"keys": "TOKEN=SECRET\n", ".gitattributes": "keys filter=crypt\n"})
    for way in ("clean", "smudge"):
        rig.git("config", f"filter.crypt.{way}", "cat")
    await rig.run(search("TOKEN"), complete())
    assert "SECRET" not in rig.texts[0]
    assert "filtered or denied: keys" in rig.texts[0]


async def test_a_wrong_name_for_a_move_or_a_diff_is_only_an_error(rig):
    diffs = [("show_diff", {"path": path}) for path in ("nope.py", "*.py")]
    await rig.run([write("d/a.py"), move("d/a.py", "文" * 90), move("文" * 90, "b"), *diffs], complete())
    assert rig.oks == [True, False, False, False, True]
    assert "+text" in rig.texts[-1]


async def test_names_as_web_projects_have_them_are_taken_literally_by_every_tool(rig):
    wanted = ["app/[id]/page.tsx", "app/[...slug]/a.tsx", "app/[[...all]]/b.tsx", "app/(shop)/$x.tsx", "{{name}}/c.tsx"]
    wanted += ["pages/[id].tsx", "my docs/#1 +é.tsx"]
    decoys = ["app/i/page.tsx", "app/s/a.tsx", "app/a/b.tsx", "name/c.tsx", "pages/d.tsx"]
    rig.project(dict.fromkeys([*wanted, *decoys], "export function title() {}\n"))
    asked = {
        "app/[id]/*.tsx": wanted[0],
        r"app/\[id\]/page.tsx": wanted[0],
        "app/[[]id]/*": wanted[0],
        "**/[...slug]/*.{ts,tsx}": wanted[1],
        "app/[[...all]]/**": wanted[2],
        r"app/\(shop\)/*": wanted[3],
        "{{name}}/*.tsx": wanted[4],
        "pages/[id].*": wanted[5],
        "my docs/*": wanted[6],
        "pages/[cd].tsx": decoys[4],
    }
    calls = [search("title", path=path) for path in asked]
    calls += [edit(r"app/\[id\]/page.tsx", "title", "one"), edit(decoys[0], "title", "two")]
    calls += [("show_diff", {"path": "app/[id]/*.tsx"}), ("list_files", {"path": "app/[is]/*"})]
    await rig.run(calls, complete())
    assert [text.partition(":1:")[0] for text in rig.texts[: len(asked)]] == list(asked.values())
    assert all(text.count(":1:") == 1 for text in rig.texts[: len(asked)])
    assert "one" in rig.texts[-2]
    assert "two" not in rig.texts[-2]
    assert "No file matches" in rig.texts[-1]
