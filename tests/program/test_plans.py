"""Plans in the shapes that other tools write. The texts here are made up."""

import json
from dataclasses import replace

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.program import replanning, requirements
from l2mac_tui.program.importers.program_files import load_program
from l2mac_tui.program.task_file import Task
from tests.program.test_program_files import SAVINGS
from tests.support.calls import complete, plan, step
from tests.support.screen import seated

PHASES = """---

description: "Tasks"
---
# Tasks: Shop

## Format: `[ID] [P?] Description`

- [P] means parallel

## Phase 1: Setup

**Purpose**: groundwork.

- [X] T001 Make the database
- [ ] T002 [P] Add the search
  wrapped

**Checkpoint**: it starts.

## Notes

```
- [ ] an example
```
"""
NUMBERED = """# Plan

- [x] 1. Models

- [x] 1.1 Users
- [ ]* 1.2 Test users
  - _Requirements: 1.1_
- [-] 2. Views
  - Keep them thin
  - [-] 2.1 List
  - [ ] 2.2 Detail
- [ ] 3. Ship
"""
STEPS = """# Plan
- [ ] It is fast

## Overview
Why.

## Steps
### Task 1: Models
- [x] write
### Task 2: Views
Files: views.py
- [x] list
- [ ] detail
### Task 3: Ship
Tag it.

## Success criteria
- [ ] It is small
"""


@pytest.fixture
def load(tmp_path):
    def loaded(data, name="p.md"):
        if not isinstance(data, str | bytes):
            data = json.dumps(data)
            name = "tasks/tasks.json"
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return load_program(tmp_path / name)

    return loaded


def texts(program):
    return [draft.text for draft in program.instructions]


def titles(program):
    return [draft.title for draft in program.instructions]


@pytest.mark.parametrize("saving", SAVINGS)
def test_unticked_items_are_the_work_and_the_prose_joins_the_task(load, saving):
    program = load(SAVINGS[saving](PHASES))
    assert texts(program) == ["T002 [P] Add the search\nwrapped\n\nPart of: Phase 1: Setup"]
    assert all(words in program.preface for words in ("means parallel", "groundwork", "it starts", "an example"))
    assert "T00" not in program.preface
    assert "description:" not in program.preface
    assert program.notices == (
        "p.md gives 1 instruction.",
        'Skipped 1 ticked: "T001 Make the database".',
        'Added to the task, and not run: "Format: `[ID] [P?] Description`", "Notes".',
    )


def test_the_innermost_boxes_are_the_work_whatever_their_marks(load):
    program = load(NUMBERED)
    assert texts(program) == [
        "1.2 Test users\n- _Requirements: 1.1_\n\nPart of: 1. Models",
        "2.1 List\n\nPart of: 2. Views - Keep them thin",
        "2.2 Detail\n\nPart of: 2. Views - Keep them thin",
        "3. Ship",
    ]
    assert 'Taken as unfinished, for lack of an x: "2. Views", "2.1 List".' in program.notices


def test_a_numbered_heading_is_one_instruction_and_criteria_are_requirements(load):
    program = load(STEPS)
    assert titles(program) == ["Task 2: Views", "Task 3: Ship"]
    assert texts(program)[0] == "Files: views.py\n- [x] list\n- [ ] detail\n\nWhat is ticked is done already."
    assert [need.text for need in requirements.checklist(program.preface)] == ["It is fast", "It is small"]


def test_many_boxes_under_one_heading_or_item_are_many_instructions(load):
    boxes = "".join(f"  - [ ] Job {n}\n" for n in range(48))
    for opening in ("## Notes\nx\n## Work\n", "## Step 1\n", "- Work\n", "## Requirements\n"):
        assert len(load(opening + boxes).instructions) == 48, opening
    assert texts(load("1. One\n   - [ ] a\n2. Two\n3. Three\n   - [x] b\n")) == ["One\n- [ ] a", "Two"]


def test_without_boxes_explaining_headings_join_the_task_and_finished_ones_are_skipped(load):
    program = load("# Shop\n## Overview\nWhy.\n## Models ✅\nA\n## Views\nB\n## API\nC\n## Notes\nCommit often.\n")
    assert titles(program) == ["Views", "API"]
    assert "Why." in program.preface
    assert "Commit often." in program.preface
    assert texts(load("## Context\nWhy.\n## Steps\n1. One\n2. ~~Two~~\n3. Three\n")) == ["One", "Three"]


def test_a_finished_plan_is_refused(load):
    with pytest.raises(Refusal, match=r"nothing in it is left to do \(2 ticked\)"):
        load("- [x] One\n- [✓] Two\n")


def test_stories_go_by_priority_and_those_that_pass_are_skipped(load):
    stories = [
        {"id": "S1", "title": "Late", "priority": 10, "passes": False, "notes": None},
        {"id": "S2", "title": "Soon", "description": "Do it.", "acceptanceCriteria": ["Works"], "priority": 2},
        {"id": "S3", "title": "Old", "priority": 1, "passes": True},
    ]
    program = load({"project": "Shop", "description": "Sells.", "userStories": stories})
    assert titles(program) == ["S2 Soon", "S1 Late"]
    assert texts(program)[0] == "Do it.\n\nAcceptance criteria:\n- Works"
    assert program.preface == "Shop\n\nSells."
    assert 'Skipped 1 done: "S3 Old".' in program.notices


def task(number, *after, **more):
    return {"id": number, "title": "T", "status": "pending", "dependencies": list(after), **more}


def test_tasks_and_subtasks_wait_for_what_they_depend_on(load):
    parts = [task(1, 2), task(2, "2.3"), task(3, status="done")]
    tasks = [
        task(1, "2"),
        task(2, 3, details="WHOLE", subtasks=parts),
        task(3, 4, 9),
        task(4, status="deferred"),
        task(5),
    ]
    program = load({"tasks": tasks})
    assert titles(program) == ["3 T", "2.2 T", "2.1 T", "1 T", "5 T"]
    assert "WHOLE" in texts(program)[1]
    assert program.notices[1:] == (
        'Skipped 1 done: "2.3 T".',
        'Skipped 1 deferred: "4 T".',
        "Some of the work depends on what will not be run: 4 (deferred), 9 (not in the file).",
    )


def test_the_current_tag_is_read(load, tmp_path):
    tags = {"master": {"tasks": [task(1)]}, "next": {"tasks": [task(2)]}}
    assert titles(load(tags)) == ["1 T"]
    (tmp_path / "state.json").write_text('{"currentTag": "next"}')
    assert titles(load(tags)) == ["2 T"]
    assert "Read the tag next, and not master." in load(tags).notices


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"tasks": [task(1, 2), task(2, 1)]}, "circle: 1, 2, 1"),
        ({"tasks": [task(1), task("1")]}, "two entries have the id 1"),
        ({"tasks": [task(1), {"id": 2}]}, "entry 2 title"),
        ({"a": {"tasks": []}, "b": {"tasks": []}}, "tags a, b"),
        ({"features": []}, "--task-file"),
    ],
)
def test_json_that_cannot_be_used_is_refused_with_the_cause(load, data, cause):
    with pytest.raises(Refusal, match=cause):
        load(data)


def test_a_run_says_what_it_skipped_and_a_program_may_cover_a_ticked_line(command, tmp_path):
    (tmp_path / "p.json").write_text('[{"text": "One", "covers": ["R1"], "reads": "a.py"}]')
    command.rig.server.plays(complete())
    flags = ("--program", tmp_path / "p.json", "--headless", "--no-checks")
    assert 'ticked: "Old"' in command("run", "Shop\n- [x] Old", *flags, status=4).out


async def test_the_screen_says_what_was_skipped(rig):
    async with seated(rig, replace(rig.spec("a"), program_notices=("Skipped 3 ticked.",))) as seat:
        await seat.is_told("Skipped 3 ticked.")


async def test_a_stored_run_keeps_the_ids_that_it_gave_to_ticked_lines(rig):
    text = "- [x] Old\n- [-] Begun\n- [ ]* Optional\n"
    await rig.start("a", task=text)
    assert [(need.id, need.text) for need in rig.state.requirements] == [("R2", "Begun"), ("R3", "Optional")]
    stored = (Requirement("R1", "Old"), Requirement("R2", "Optional"))
    state = state_at([replace(rig.events[0], requirements=stored)], 1)
    assert requirements.with_ids(state.task, stored) == ("- [x] Old (R1)\n- [-] Begun\n- [ ]* Optional (R2)", [])
    assert replanning.ask(state, "More.").requirements == (stored[1], Requirement("R3", "Begun"))


async def test_a_line_that_is_ticked_once_the_run_has_built_it_keeps_its_id(rig):
    await rig.run(plan(step("a", "R1", "R2")), complete(), names="", task="- [ ] One\n- [ ] Two")
    assert [r.id for r in replanning.ask(rig.state, "", Task("- [x] One\n- [ ] Three\n- [x] Four")).requirements] == [
        "R1",
        "R3",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## A\na\n## B\nb\n## Last\n- [ ] Tests pass\n", ["A", "B", "Last"]),
        ("## Steps\n1. One\n2. Two\n## Acceptance criteria\n- [ ] a\n- [ ] b\n- [ ] c\n", ["One", "Two"]),
        ("- One\n- [x] Two\n- [ ] Three\n- Four\n- Five\n", ["One", "Three", "Four", "Five"]),
        ("### US-001: A\n- [ ] a\n- [ ] b\n### B\n**Acceptance Criteria:**\n- [ ] c\n", ["US-001: A", "B"]),
        (
            "## 1. Overview\nx\n## 2. A\n- [ ] a\n- [ ] b\n## 3. B\n- [ ] 3.1 c\n- [ ] 3.2 d\n",
            ["2. A", "3.1 c", "3.2 d"],
        ),
        ("## Now\n- [ ] ~~Drop~~\n- [ ] ✅ Old\n- [ ] New\n## Then ✅\n- [ ] a\n## Out of scope\n- [ ] b\n", ["New"]),
        ("## Step 1 ✅\na\n## ~~Step 2~~\n- [ ] b\n## Step 3\n- [ ] c\n", ["Step 3"]),
        ("1. Show ✅\n2. Two\n", ["Show ✅", "Two"]),
        ("## Login\na\n## Notes\nb\n## Tags\nc\n", ["Login", "Notes", "Tags"]),
        ("## Requirements\n- [ ] One\n## Done\n- [x] Two\n", ["One"]),
    ],
)
def test_what_counts_as_the_work(load, text, expected):
    program = load(text)
    assert titles(program) == expected
    assert bool(requirements.checklist(program.preface)) == ("## Acceptance" in text)
