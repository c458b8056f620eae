"""Programs in every form, as people save them."""

import codecs
import json

import pytest

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Draft
from l2mac_tui.program.importers.program_files import load_program, program_from_items, save_program

SAVINGS = {
    "clean": str.encode,
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "from a terminal": lambda text: f"\x1b[32m{text}\x1b[0m".encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "trailing space": lambda text: (text.replace("\n", " \n") + "\n\n").encode(),
}
LISTS = [
    "1. Do one\n   - detail\n2. Do two\n",
    "# Title\n\n1) Do one\n  - detail\n\n2) Do two",
    "My plan\n\n- Do one\n\t- detail\n\n\n- Do two\n",
    "My plan:\n* Do one\n    - detail\n* Do two\n",
    "1. Do one\n- detail\n2. Do two\n",
    "  - [ ] Do one\n    - detail\n  - [ ] Do two\n",
]


@pytest.fixture
def load(tmp_path):
    def loaded(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return load_program(tmp_path / name)

    return loaded


def texts(program):
    return [draft.text for draft in program.instructions]


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_form_gives_the_same_program(load, saving):
    forms = [(name, text) for name in ("p.md", "p.txt") for text in LISTS]
    forms += [
        ("p.json", '["Do one\\n- detail",\n {"text": "Do two"}]\n'),
        ("p.YAML", '- "Do one\\n- detail"\n- text: Do two\n'),
        ("p.txt", "Do one\n- detail\n\nDo two\n"),
    ]
    expected = (Draft("Do one", "Do one\n- detail"), Draft("Do two", "Do two"))
    for name, text in forms:
        assert load(name, SAVINGS[saving](text)).instructions == expected, (name, text)


def test_headings_are_titles_and_what_stands_above_them_is_kept(load):
    program = load(
        "p.md", "# Plan\nContext.\n## One\nText.\n```\n## not one\n```\n### Deeper\n- a\n\nTwo\n---\nMore.\n"
    )
    assert [draft.title for draft in program.instructions] == ["One", "Two"]
    assert "## not one" in texts(program)[0]
    assert "### Deeper" in texts(program)[0]
    assert "Context." in program.preface


def test_titles_front_matter_comments_and_rules_are_no_instructions(load):
    nested = load("p.md", "# Shop\n## Steps\n### Models\n- User\n### Views\n- list\n")
    assert [draft.title for draft in nested.instructions] == ["Models", "Views"]
    noisy = (
        "---\ntitle: Shop\ntags:\n- x\n---\n- One\n\n* * *\n\n<!--\n- Old\n-->\n\n- Two\n  ```\n  a:\n  \tb\n  ```\n"
    )
    assert texts(load("p.md", noisy)) == ["One", "Two\n```\na:\n\tb\n```"]


def test_a_list_inside_one_paragraph_or_under_one_line_is_its_detail(load):
    assert texts(load("p.txt", "Models:\n1. User\n2. RunSpec\n\nViews\n")) == ["Models:\n1. User\n2. RunSpec", "Views"]
    assert texts(load("p.txt", "Models\n- User\nViews\n")) == ["Models\n- User", "Views"]


def test_plain_text_is_split_by_paragraph_or_else_by_line(load):
    assert texts(load("p.txt", "One\nstill one\n\nTwo\n")) == ["One\nstill one", "Two"]
    assert texts(load("p", "One\nTwo\n")) == ["One", "Two"]


def test_yaml_values_stay_as_written(load):
    written = ["no", "1.10", "Réparer 😀 #12, then: more", "#7 first", "&mut self", "!important rules", "~"]
    program = load("p.yml", "".join(f"- {text}\n" for text in written))
    assert texts(program) == written
    assert program.notices == ()


def test_yaml_anchors_and_comments_outside_sentences_work_as_ever(load):
    program = load("p.yml", "# Plan\n- &same One\n- text: *same\n  after: [] # none\n")
    assert texts(program) == ["One", "One"]
    assert program.notices == ()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("- Count the # of rows\n", '"# of rows"'),
        ("- Fix issue\n  #12 now\n", '"#12 now"'),
        ('- "Fix" #12\n', '"#12"'),
        ('- "Open C:\\new"\n', "backslash"),
        ("about: Shop\ninstructions: [One]\n", 'not "about"'),
    ],
)
def test_what_yaml_leaves_out_or_changes_is_said(load, data, said):
    assert said in load("p.yml", data).notices[0]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("p.md", " \n", "no instructions"),
        ("p.md", "# Only a title\n", "no instructions"),
        ("p.json", "[]", "no instructions"),
        ("p.json", '["a",\n]', "line"),
        ("p.json", '{"a": 1}', "must be a list"),
        ("p.json", '["a", {"title": "t"}]', "instruction 2 has no text"),
        ("p.json", '[{"text": "a", "reads": [1]}]', "reads of instruction 1"),
        ("p.yaml", "- Note: this\n", "quote"),
        ("p.yaml", "- a\n- `b` first\n", "line 2.*quote"),
        ("p.yaml", "- *all\n", "line 1.*quote"),
        ("p.yaml", "- text: a\n  text: b\n", "text is given twice"),
        ("p.yaml", "- a\n---\n- b\n", "several YAML documents"),
        ("p.json", '[{"text": "a", "text": "b"}]', "two texts"),
        ("p.txt", b"caf\xe9", "not UTF-8"),
        ("p.json", "[" * 100_000, "nesting"),
        ("p.yaml", "[" * 100_000, "nesting"),
        ("p.md", "".join(f"{'  ' * n}- x\n" for n in range(40)), "nesting"),
        ("p.txt", "x\n" * 10_001, "over 10,000"),
        ("p.txt", "x" * 2_000_001, "over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(load, name, data, cause):
    with pytest.raises(Refusal, match=cause):
        load(name, data)


@pytest.mark.parametrize("name", ["p.json", "p.yaml"])
def test_an_exported_program_reads_back_the_same_and_overwrites_nothing(tmp_path, name):
    drafts = (Draft("Título: 1", "# Line\n\n- two: 'x'", ("R1",), reads=("src/*.py",)), Draft("no", "yes"))
    save_program(drafts, tmp_path / name)
    assert load_program(tmp_path / name).instructions == drafts
    with pytest.raises(Refusal, match="exists"):
        save_program(drafts, tmp_path / name)


def test_items_in_python_give_what_a_json_file_does(load):
    second = {"title": "Two", "text": "Do two", "covers": ("R1",), "reads": ("a.py", "docs"), "after": ()}
    items = ("Do one", second, {"text": "Do three", "after": (1, 2), "model": "small"})
    program = program_from_items(items)
    assert program == load("program.json", json.dumps(items))
    assert program.instructions[1] == Draft("Two", "Do two", ("R1",), reads=("a.py", "docs"), after=())
    assert program.instructions[2].after == ("i1", "i2")
    assert second["title"] == "Two"


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([], "it has no instructions"),
        (["a"] * (limits.INSTRUCTIONS + 1), "it has over 10,000 instructions"),
        (["a" * limits.INPUT_BYTES, "b"], "its instructions are over"),
        ("Do one", "it must be a list"),
        (["a", " "], "instruction 2 has no text"),
        ([None], "instruction 1 has no text"),
        ([{"text": "a", "colour": "red"}], "instruction 1 may have only"),
        ([{"text": "a", "covers": (1,)}], "instruction 1 must cover"),
        ([{"text": "a", "after": (2,)}, "b"], "instructions wait for each other"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_items_in_python_are_refused(items, reason):
    with pytest.raises(Refusal, match=f"^Cannot use the program: {reason}"):
        program_from_items(items)
