"""Edits that nearly match, and changes that put a remark where content was."""

import pytest

from l2mac_tui.errors import CallError
from l2mac_tui.store.reading.document import Document
from l2mac_tui.tools import matching
from l2mac_tui.tools.placeholders import find_placeholder
from tests.support.calls import complete, edit, read, write

MODULE = "".join(f"def part_{n}():\n    return {n}\n\n\n" for n in range(12))
FIRST = "def part_0():\n    return -1\n\n\n"


def edited(text, old, new):
    return Document(b"", text).edited(matching.find(text, old, new, everywhere=False).replacements).decode()


def test_in_prose_the_files_quotes_are_kept_though_others_are_added():
    (found,) = matching.find("“Go,” I said.", '"Go," I said', '"Go," I\'d said', everywhere=False, in_prose=True)[0]
    assert found.text == "“Go,” I'd said"


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        ("build: \n", "build:\n", "build:\n\tgcc a.c\n", "build: \n\tgcc a.c\n"),
        ("    if a: \n        b()\n    z()\n", "if a:\n        b()\n", "", "    z()\n"),
        ('s = "1–5"\n', 's = "1-5"', "n = 1-5", "n = 1-5\n"),
    ],
)
def test_a_repair_adds_nothing_that_changes_the_meaning(text, old, new, result):
    assert edited(text, old, new) == result


def test_new_text_that_may_be_indented_already_is_not_shifted():
    with pytest.raises(CallError, match="not in the file"):
        edited("    a = 1\n    b = 2\n", "a = 1\nb = 2", "    a = 1\n    b = 3")


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        (
            "{\n\tif a {\n\t\tb()\n",
            "    if a {\n        b()",
            "    if a {\n        c()\n            d()",
            "{\n\tif a {\n\t\tc()\n\t\t\td()\n",
        ),
        ("    if a:\n        b\n", "if a:\n    b\n", "if a:\n    c\n", "    if a:\n        c\n"),
        ("a  \nb\n", "a\nb", "a\nc", "a  \nc\n"),
        (
            "She said “it’s late” — twice.",
            'said "it\'s late" - twice',
            'said "it\'s early" - twice',
            "She said “it’s early” — twice.",
        ),
    ],
    ids=["spaces for tabs", "shifted", "trailing spaces", "quotes"],
)
def test_a_near_miss_with_one_meaning_is_repaired_in_the_files_style(text, old, new, result):
    assert edited(text, old, new) == result


@pytest.mark.parametrize(
    ("text", "old", "said"),
    [
        ("\ta\n\tb\n\n\t\ta\n\t\tb\n", "a\nb", r"2 times \(lines 1, 4\)"),
        ("aaa", "aa", "2 times"),
        ("if a:\n    b\nc\n", "if a:\n    b\n    c", "Line 3 is indented by '', and yours by '    '"),
        (MODULE, "def part_7():\n    return 70", r"(?s)from line 29.*Line 30 has .*return 7' where you have .*70"),
        (MODULE, "class Other", "Nothing in it is close"),
    ],
    ids=["two places", "overlapping", "another structure", "a wrong word", "nothing like it"],
)
def test_any_other_miss_is_explained(text, old, said):
    with pytest.raises(CallError, match=said):
        edited(text, old, "x")


@pytest.mark.parametrize(
    "remark",
    [
        "# ... other functions ...",
        "// ... existing code ...",
        "<!-- rest unchanged -->",
        "/* same as before */",
        "# die übrigen Funktionen bleiben",
        "# 其余代码保持不变",
        "-- etc",
        "#rest of the code unchanged",
        "x(); // ... rest unchanged",
        "...",
        "pass  # as above",
    ],
)
def test_a_remark_in_place_of_code_is_noticed_in_any_words(remark):
    found = find_placeholder("a.py", MODULE, f"{FIRST}{remark}\n")
    assert found.remark == remark
    assert found.lines_lost > 20


def test_new_code_does_not_make_up_for_what_a_remark_erases():
    assert find_placeholder(
        "a.py", MODULE, f"{FIRST}# ... existing code ...\n{MODULE.replace('part', 'new').replace('return', 'yield')}"
    )


def test_a_remark_in_place_of_prose_is_noticed():
    chapter = "".join(f"Paragraph {n}.\n\n" for n in range(8))
    assert find_placeholder("a.md", chapter, "Paragraph 0.\n\n[Le reste du chapitre]\n")
    assert not find_placeholder("a.md", chapter, "Paragraph 0.\n\n# The end\n")


@pytest.mark.parametrize(
    "after",
    [
        FIRST,
        f"{MODULE}# the rest is sorted later ...\n",
        FIRST + "# One table serves them all.\nPARTS = range(12)\n",
        FIRST + "".join(f"# {line}\n" for line in MODULE.split("\n")[4:]),
    ],
    ids=["deleted", "a comment added", "written more briefly", "commented out"],
)
def test_changes_made_on_purpose_are_let_through(after):
    assert not find_placeholder("a.py", MODULE, after)


async def test_both_tools_refuse_a_stand_in_and_say_how_to_delete_on_purpose(rig):
    rig.project({"a.py": MODULE})
    lazy = f"{FIRST}# ... other functions ...\n"
    await rig.run(read("a.py"), [write("a.py", lazy), edit("a.py", MODULE, lazy)], write("a.py", FIRST), complete())
    assert rig.oks == [True, False, False, True]
    assert "on purpose" in rig.texts[2]
