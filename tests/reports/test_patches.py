"""The diff reader, on what git really prints."""

import subprocess

import pytest

from l2mac_tui.reports import patches
from l2mac_tui.reports.patches import Line

NAMES = ["a b.txt", 'say "hi"', "tab\there", "back\\slash", "é.txt", "plan b/notes.md", "plan b/é", "ends in a space "]
CUT = "[The diff goes on; l2mac-tui diff prints all of it.]"
LONG_TEXT = b"the same\n" * 20


@pytest.fixture
def diff(tmp_path):
    """Return a function that gives git's diff between two sets of files."""
    root = tmp_path / "repository"
    root.mkdir()

    def git(*args):
        return subprocess.check_output(["git", *args], cwd=root).decode()

    def tree_of(files, programs=()):
        for name, content in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(content)
        for name in programs:
            (root / name).chmod(0o755)
        git("add", "-A")
        for name in files:
            (root / name).unlink()
        return git("write-tree").strip()

    def between(before, after, programs=()):
        return git("diff", "-M", "--full-index", tree_of(before), tree_of(after, programs))

    git("init", "-q")
    return between


def marks(patch):
    return {file.path: file.mark for file in patches.parse(patch)}


def only_file(patch):
    (file,) = patches.parse(patch)
    return file


def test_unusual_names_are_read_whatever_happens_to_the_file(diff):
    texts = dict.fromkeys(NAMES, b"a\n")
    modified = dict.fromkeys(NAMES, "M")
    assert marks(diff({}, texts)) == dict.fromkeys(NAMES, "A")
    assert marks(diff(texts, {})) == dict.fromkeys(NAMES, "D")
    assert marks(diff(texts, dict.fromkeys(NAMES, b"b\n"))) == modified
    assert marks(diff(texts, dict.fromkeys(NAMES, b"\0"))) == modified
    assert marks(diff(texts, texts, programs=NAMES)) == modified


@pytest.mark.parametrize("name", NAMES)
def test_a_rename_has_both_names(diff, name):
    unchanged = only_file(diff({name: LONG_TEXT}, {"plain": LONG_TEXT}))
    assert (unchanged.mark, unchanged.path, unchanged.remarks) == ("R", "plain", [f"was {name}"])
    edited = only_file(diff({"plain": LONG_TEXT}, {name: LONG_TEXT + b"more\n"}))
    assert (edited.mark, edited.path, edited.added) == ("R", name, 1)


def test_a_change_of_mode_is_remarked_on(diff):
    assert only_file(diff({"f": b"a\n"}, {"f": b"a\n"}, programs=["f"])).remarks == ["now a program"]
    assert only_file(diff({}, {"f": b"a\n"}, programs=["f"])).remarks == ["a program"]


@pytest.mark.parametrize(
    ("before", "after", "remarks"),
    [
        (b"\0a", b"\0b", ["binary"]),
        (b"a\n", b"a", ["no newline at the end"]),
        (b"a", b"a\n", ["it had no newline at the end"]),
        (b"a\nend", b"b\nend", []),
        (b"a\r\n", b"a\n", ["line ends changed"]),
        (b"a\r\n", b"b\r\n", []),
    ],
)
def test_what_lines_cannot_show_is_remarked_on(diff, before, after, remarks):
    assert only_file(diff({"f": before}, {"f": after})).remarks == remarks


def test_an_empty_file_is_not_a_missing_one(diff):
    assert marks(diff({}, {"f": b""})) == {"f": "A"}
    assert marks(diff({"f": b""}, {})) == {"f": "D"}
    assert marks(diff({"f": b"a\n"}, {"f": b""})) == {"f": "M"}
    assert marks(diff({"f": b""}, {"f": b"a\n"})) == {"f": "M"}


def test_only_a_line_feed_ends_a_line(diff):
    file = only_file(diff({}, {"f": "a\fb\nc\rd\r\ne\u2028f\n".encode()}))
    assert [line.text for line in file.hunks[0].lines] == ["a\fb", "c\rd", "e\u2028f"]


def test_content_that_looks_like_a_header_is_content(diff):
    before = b"diff --git a/x b/x\n-- a/x\n"
    after = b"diff --git a/x b/x\n++ b/x\n@@ -1 +1 @@\n"
    (hunk,) = only_file(diff({"f": before}, {"f": after})).hunks
    assert hunk.lines == [
        Line(" ", 1, 1, "diff --git a/x b/x"),
        Line("-", 2, 2, "-- a/x"),
        Line("+", 3, 2, "++ b/x"),
        Line("+", 3, 3, "@@ -1 +1 @@"),
    ]


def test_a_diff_can_be_cut_anywhere(diff):
    patch = diff({"a": b"1\n2\n", "é": LONG_TEXT}, {"a": b"1\n3\n", "ü": LONG_TEXT + b"more"})
    for length in range(patch.index("\n"), len(patch)):
        files = patches.parse(f"{patch[:length]}\n{CUT}")
        assert files[0].path == "a"
        assert CUT in files[-1].remarks


def test_a_long_diff_keeps_every_line_up_to_the_cut(diff):
    patch = diff({}, {"f": b"".join(b"line %d\n" % number for number in range(1, 20_001))})
    whole = only_file(patch)
    assert whole.added == 20_000
    assert whole.hunks[0].lines[-1] == Line("+", 1, 20_000, "line 20000")
    cut = only_file(f"{patch[: patch.index('line 10000') + 2]}\n{CUT}")
    assert cut.hunks[0].lines[-1] == Line("+", 1, 10_000, "li")
