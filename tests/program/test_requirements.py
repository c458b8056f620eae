"""Requirements from the task to the tests that show them; revising the program; books."""

import shutil

import pytest

from l2mac_tui.examples import EXAMPLES, example
from l2mac_tui.program import requirements
from l2mac_tui.reports import narration, report
from tests.support.calls import complete, edit, link, plan, step, write

TASK = "Build it.\n\n- [ ] First.\n- [ ] Second.\n"
TESTS = """import pytest


@pytest.mark.parametrize("n", [1, 2])
def test_one(n):
    assert open("a").read(n)


@pytest.mark.skip
def test_two():
    assert 0
"""


def revise(action, target, *steps):
    return "revise_program", {"action": action, "target": target, "reason": "Because.", "instructions": list(steps)}


def test_checklist_lines_are_requirements_as_written():
    task = "1. Group\n   - [ ] 1.1. One\n* [x] Two  \n\t+ [] Three\n2) [ ] Four\n"
    task += "```\n- [ ] code\n```\n- [x](link)\n- [ ]\n"
    assert [(r.id, r.text) for r in requirements.checklist(task)] == [
        ("R1", "1.1. One"),
        ("R3", "Three"),
        ("R4", "Four"),
    ]
    assert "* [x] Two  \n\t+ [] Three (R3)\n" in requirements.with_ids(task, requirements.checklist(task))[0]


def test_a_wrapped_checklist_line_is_one_requirement():
    task = "```x``` first\n- [ ] Links expire\n  after a month.\n  - detail\n- [ ] Next\n```\ncode\n```\n"
    assert [r.text for r in requirements.checklist(task)] == ["Links expire after a month.", "Next"]


async def test_evidence_is_refused_where_there_are_no_tests(rig):
    await rig.run(link(R1="test_none"), complete(), task=TASK, checks=True)
    assert rig.oks == [False]


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_has_a_checklist_and_a_domain(name):
    task, domain = example(name)
    assert len(requirements.checklist(task)) >= 5
    assert domain in ("codebase", "book")


async def test_a_plan_that_leaves_a_gap_goes_back_once_and_then_the_user_sees_it(rig):
    rig.server.plays(plan(step("a", "R9")), plan(step("a", "R1")))
    await rig.start(task=TASK)
    await rig.go("instruction")
    assert "R9" in rig.texts[0]
    assert "R2" in rig.texts[1]
    assert narration.cautions(rig.state) == ["No instruction covers R2."]


async def test_without_a_checklist_the_planner_lists_the_requirements(rig):
    await rig.run(plan(step("a", "R1"), requirements=[{"id": "R1", "text": "NEED"}]), complete(), names="")
    assert "R1: NEED" in rig.last.opening
    assert report.report(rig.state)["requirements"][0]["status"] == "n/a"


async def test_evidence_must_exist_and_pass_and_what_stays_open_is_reported_open(rig):
    refused = (link(R1="test_none"), link(R1="test_two"), link(R7="test_one"))
    await rig.run(
        [write("a"), write("test_a.py", TESTS)],
        *refused,
        link(R1="test_a.py::test_one"),
        complete(),
        task=TASK,
        checks=True,
    )
    before, closing = rig.server.requests[-2:]
    assert [ok for _, ok, _ in before.results] == [True, True, False, False, False]
    assert "R2: Second." in closing.opening
    assert "R1: First." not in closing.opening
    assert rig.statuses == ["done", "done"]
    first, second = report.report(rig.state)["requirements"]
    assert first["tests"] == ["test_a.py::test_one[1]", "test_a.py::test_one[2]"]
    assert (first["status"], second["status"]) == ("shown", "open")
    assert "open: R2" in narration.outcome(rig.state)
    await rig.roll_back(rig.state.start.base)
    assert not rig.state.tests.evidence
    assert not rig.state.passing
    assert len(rig.statuses) == 1


async def test_an_agent_may_split_add_and_extend_but_not_drop_a_requirement(rig):
    revisions = [
        revise("replace", "i2", step("b1")),
        revise("replace", "i2", step("b1"), step("b2", "R2")),
        revise("extend", "i3", step("more")),
        revise("add", "", step("next")),
        revise("replace", "i1", step("own", "R1")),
    ]
    rig.server.plays(plan(step("a", "R1"), step("b", "R2"), step("c")), revisions, complete())
    await rig.start(task=TASK)
    await rig.go("instruction")
    await rig.go("instruction")
    assert rig.oks == [False, True, True, True, False]
    assert [item.text for item in rig.state.registry.instructions] == [
        "Do <a>.",
        "Do <next>.",
        "Do <b1>.",
        "Do <b2>.",
        "Do <c>.\n\nDo <more>.",
    ]
    assert "Do <b>." in rig.state.registry.by_id["i2"].revisions[0].before


async def test_an_agent_cannot_change_what_the_user_wrote(rig):
    rig.server.plays([revise("replace", "i2", step("x")), revise("extend", "i2", step("x"))], complete())
    await rig.start("a", "b")
    await rig.go("instruction")
    assert rig.oks == [False, False]
    assert rig.state.registry.by_id["i2"].text == "Do <b>."


async def test_a_book_is_gated_chapter_by_chapter_and_joined_in_outline_order(rig):
    outline = "# The Book\n\n- z.md: First (10-20 words)\n  NOTES-ON-Z\n- a.md: Second (5-20 words)\n"
    steps = [
        {"title": name, "text": f"Write {name}, following outline.md."}
        for name in ("outline.md for z.md and a.md", "z.md", "a.md")
    ]
    await rig.run(
        plan(*steps),
        *(complete(), [write("outline.md", outline), write("facts.md", "FACT")], complete()),
        *(complete(), write("z.md", "## One\n\n[Insert scene here]\n"), complete()),
        *(edit("z.md", "[Insert scene here]", "It began."), edit("z.md", "", "And it went on to THE-END-OF-Z.")),
        complete(),
        *(write("a.md", "## Two\n\nThen it was over.\n"), complete()),
        names="", domain="book", checks=True,
    )  # fmt: skip
    chapter = rig.server.requests[-3]
    unwritten, saved, unfinished, *_ = (text for _, _, text in chapter.results)
    assert "not written" in unwritten
    assert "needs 10 to 20" in saved
    assert "5 words" in unfinished
    assert "placeholder" in unfinished
    assert "NOTES-ON-Z" in chapter.opening
    assert "FACT" in rig.last.system
    assert "THE-END-OF-Z" in rig.last.opening
    assert rig.files()["book.md"].decode().split("\n\n") == [
        "# The Book", "## One", "It began.", "And it went on to THE-END-OF-Z.", "## Two", "Then it was over.\n",
    ]  # fmt: skip
    assert rig.git("status", "--porcelain") == ""


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_a_test_whose_id_has_no_file_may_be_named_with_one(rig):
    test = "require('node:test')('it adds up', () => require('./sum.js'))\n"
    files = [
        write("package.json", '{"scripts": {"test": "node --test"}}'),
        write("sum.js", ""),
        write("a.test.js", test),
    ]
    await rig.run(files, link(R1="a.test.js::it adds up"), task="- [ ] It adds up.", checks=True)
    assert rig.state.requirement_statuses() == {"R1": "shown"}
