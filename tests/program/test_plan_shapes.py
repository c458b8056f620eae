"""Which parts of a plan are its work, and what each waits for. The texts here are made up."""

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.program import requirements
from l2mac_tui.program.importers.program_files import load_program


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "plan.md").write_text(text)
        return load_program(tmp_path / "plan.md")

    return loaded


def titles(program):
    return [draft.title for draft in program.instructions]


def required(program):
    return [requirement.text for requirement in requirements.checklist(program.preface)]


def waits(program):
    """Return the positions that each instruction waits for, with "the one before" spelled out."""
    result = []
    for index, draft in enumerate(program.instructions):
        if draft.after is not None:
            result.append([int(name.removeprefix("i")) for name in draft.after])
        elif index:
            result.append([index])
        else:
            result.append([])
    return result


def boxes(*lines):
    return "".join(f"- [ ] {line}\n" for line in lines)


TWO_TASKS = "# Plan\n### Task 1\n- [ ] **Step 1: a**\n\nHow.\n\n- [ ] **Step 2: b**\n### Task 2\n- [ ] c\n"


@pytest.mark.parametrize(
    ("text", "work", "checks"),
    [
        (f"{TWO_TASKS}## Self-Review\n- [ ] d\n", ["Task 1", "Task 2"], []),
        (f"{TWO_TASKS}## Last look\n- [ ] d\n## Testing\n- [ ] e\n", ["Task 1", "Task 2"], ["d", "e"]),
        (f"{TWO_TASKS}## Phase 2\n- [ ] d\n## Cleanup\n- [ ] e\n", ["Task 1", "Task 2", "d", "e"], []),
        ("## Task 1\n### Step 1\n- [ ] a\n### 2. More\n- [ ] b\n## Task 2\nc\n", ["Task 1", "Task 2"], []),
        ("## Task 1\nIntro.\n### Task 1a\n- [ ] a\n### Task 1b\n- [ ] b\n", ["Task 1a", "Task 1b"], []),
        ("- [ ] T01\n- [ ] T02\n## Strategy\n### Step 1\nGo.\n## ✅ Final checklist\n- [ ] b\n", ["T01", "T02"], ["b"]),
        ("## Phase 1\n- [ ] a\n\n**Checkpoint**:\n- [ ] b\n## Phase 2: Review\n- [ ] c\n", ["a", "c"], ["b"]),
        ("## Phase 1\n- [ ] a\n### Form validation\n- [ ] b\n", ["a", "b"], []),
        ("## Tasks\n- [ ] T001 a\n## Validation\n- [ ] b\n", ["T001 a"], ["b"]),
        ("## Phase 1\n### Checklist\n" + "- [ ] a\n" * 26 + "## Phase 2\nb\n", ["Phase 1", "Phase 2"], []),
        ("- [ ] T001 a\n## Form validation\n- [ ] Add b\n", ["T001 a", "Add b"], []),
        ("## Step 1\na\n## Remaining\n- [ ] Add b\n- [ ] Fix c\n", ["Step 1", "Add b", "Fix c"], []),
        ("## Build\n- [ ] a\n## Review\n- [ ] b\n", ["a", "b"], []),
        ("## Phase 1\na\n### Success criteria\n- [x] b\n## Phase 2\nc\n### Checks\n- [ ] d\n", ["Phase 2"], []),
        ("## Why\na\n## How\nb\n## Where\nc\n## To-dos\n- [ ] d\n", ["d"], []),
        ("- [ ] Task: a\n  - [ ] 1.1 b\n- [ ] c (AC: 1)\n  - [ ] d\n", ["Task: a", "c (AC: 1)"], []),
        ("- [ ] 1.1 a\n  - [ ] b\n- [ ] 1.2 c\n  - [ ] 1.2.1 d\n", ["1.1 a", "1.2.1 d"], []),
        ("- [ ] 1. Cart\n  - Add it\n- [ ]* 1.1 Test it\n", ["1. Cart", "1.1 Test it"], []),
    ],
)
def test_boxes_are_work_or_steps_of_it_or_checks(load, text, work, checks):
    program = load(text)
    assert titles(program) == work
    assert required(program) == checks


@pytest.mark.parametrize(
    ("text", "work"),
    [
        ("## Design\nx\n## Changes\n### Step 1\na\n### Step 2\nb\n## Files\nx\n", ["Step 1", "Step 2"]),
        ("## Rules\nx\n### Task 1\n#### Step 1\na\n### Task 2\nb\n## Handover\nx\n", ["Task 1", "Task 2"]),
        ("## Phase 1\n### Step 1\na\n## Phase 2\nb\n## Deploy\nc\n", ["Step 1", "Phase 2", "Deploy"]),
        ("## Step 1\na\n## Search\nb\n## Notes\nx\n## Step 2\nc\n", ["Step 1", "Search", "Step 2"]),
        ("## Design\nx\n## Implementation\n1. One\n2. Two\n## Verification\nx\n", ["One", "Two"]),
        ("## Cause\nx\n## 1. One\na\n## 2. Two\nb\n## Files\nx\n", ["1. One", "2. Two"]),
        ("## Step 1 ✅ DONE\na\n## Step 2 (complete)\nb\n## Step 3: Mark as done\nc\n", ["Step 3: Mark as done"]),
        ("## Phase 1 ✅\n### Step 1\na\n## Phase 2\n### Step 2\nb\n", ["Step 2"]),
        ("## Tables\nMake a\n## Step 1\nb\n## Step 2\nc\n## Mail\nSend d\n", ["Tables", "Step 1", "Step 2", "Mail"]),
        ("## Cause\nx\n## 1. One\na\n## 2. Two\nb\n## Script\nWrite c\n", ["1. One", "2. Two", "Script"]),
        ("## Filter - completed\na\n## Cart - DONE\nb\n## Part 3 — done\nc\n", ["Filter - completed"]),
        ("## Server\na\n## Client\n### Step 1\nb\n### Step 2\nc\n", ["Server", "Client"]),
        ("## Login\na\n## Tasks\n### Make\nb\n### Drop\nc\n", ["Login", "Tasks"]),
    ],
)
def test_without_boxes_the_steps_are_work_and_the_design_joins_the_task(load, text, work):
    program = load(text)
    assert titles(program) == work
    assert program.preface.split().count("x") == text.split().count("x")


@pytest.mark.parametrize("inner", ["```sh\nmake\n```", "Run:\n```\n## Step 8\n```"])
def test_a_quoted_file_with_code_blocks_of_its_own_stays_in_its_task(load, inner):
    quoted = f"```markdown\n# Guide\n{inner}\n## Task 9\n- [ ] sample\n```"
    program = load(f"## Task 1\n{quoted}\n## Task 2\nb\n")
    assert titles(program) == ["Task 1", "Task 2"]
    assert program.instructions[0].text == quoted


def test_fences_that_do_not_nest_are_read_as_markdown_reads_them(load):
    assert titles(load("## Task 1\n```\n```sh\n```\n## Task 2\nb\n")) == ["Task 1", "Task 2"]


def test_a_code_block_at_the_margin_belongs_to_the_box_above(load):
    program = load("- [ ] Use this:\n\n```\nshape\n```\n\n- [ ] Two\n")
    assert "shape" in program.instructions[0].text


def test_todos_in_the_front_matter_are_the_work_and_the_body_joins_the_task(load):
    todos = (
        "  - {id: a, content: Old, status: completed}\n"
        "  - {id: b, content: Late, status: pending, dependencies: [c]}\n"
        "  - {id: c, content: Soon, status: in_progress}\n"
        "  - {id: d, content: '', status: pending}\n"
    )
    program = load(f"---\noverview: Why.\ntodos:\n{todos}---\n## One\n## Two\n")
    assert titles(program) == ["c Soon", "b Late"]
    assert program.preface == "Why.\n\n## One\n## Two"
    assert 'Skipped 1 completed: "a Old".' in program.notices
    assert titles(load("---\ntodos:\n- content: One\n  dependencies:\n---\n")) == ["One"]


@pytest.mark.parametrize("todos", ["[]", "none", "[ask Ann]"])
def test_other_front_matter_is_dropped_and_need_not_be_valid(load, todos):
    assert titles(load(f"---\ntitle: Shop: part 2\ntodos: {todos}\n---\n## One\n## Two\n")) == ["One", "Two"]


def test_task_elements_are_the_work_unless_they_are_quoted(load):
    first = "<task>\n<name>Cart</name>\n<action>\n- if a < b\n</action>\n</task>"
    tasks = f'<tasks>\n{first}\n<task type="checkpoint">Look.</task>\n</tasks>\n'
    program = load(f"<objective>Why.</objective>\n{tasks}\n- [ ] It builds\n")
    assert titles(program) == ["Cart", "Task 2"]
    assert program.instructions[0].text == first
    assert required(program) == ["It builds"]
    assert titles(load(f"## One\n```\n{tasks}```\n## Two\n")) == ["One", "Two"]
    assert titles(load("## One\nRead:\n\n    <tasks>\n    <task>a</task>\n\n## Two\n")) == ["One", "Two"]
    assert titles(load(tasks.replace("name>", "n>"))) == ["Cart", "Task 2"]


THREE_MARKED = boxes("T001 [P] a", "T002 [P] b", "T003 [P] c")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (boxes("T001 a", "T002 [P] b", "T003 [US1] [P] c", "T004 d"), [[], [1], [1], [2, 3]]),
        (boxes("1.1 (P) a", "1.2 b (P)", "1.3 Explain the [P] mark", "1.4 [P1] d"), [[], [], [1, 2], [3]]),
        (f"## A\n{boxes('[P] a', '[P] b')}## B\n{boxes('[P] c', '[P] d')}", [[], [], [1, 2], [1, 2]]),
        (boxes("1. A", "1.1 (P) a", "1.2 (P) b", "2. B", "2.1 (P) c"), [[], [], [1, 2]]),
        ("- [ ] [P] a\n- Later\n- [ ] [P] b\n", [[], [1]]),
        ("- [ ] [P] a\n- [x] [P] b\n- [ ] [P] c\n- [ ] d\n", [[], [], [1, 2]]),
        ("## Phase 1\n### T001 [P] a\n### T002 [P] b\n## Phase 2\n### T003 [P] c\n", [[], [], [1, 2]]),
        (f"{THREE_MARKED}- [ ] T004 [P] d (depends on T001-T003)\n", [[], [], [], [1, 2, 3]]),
        (f"{THREE_MARKED}  - Like T001\n- [ ] T004 d\n", [[], [], [1], [1, 2, 3]]),
        (f"{THREE_MARKED}  - In parallel with T002\n", [[], [], []]),
        (f"{THREE_MARKED}## Order\nT002 depends on T001, T003 depends on T001.\n", [[], [1], [1]]),
        (f"{THREE_MARKED}## Order\nT001 → T002 → T003\n", [[], [1], [2]]),
        (f"{THREE_MARKED}## Order\nT002 does not depend on T001.\n", [[], [], []]),
        (boxes("1.1 (P) a", "1.2 (P) b\n  - _Requirements: 1.1_", "1.3 (P) c\n  - _Depends: 1.2_"), [[], [], [2]]),
        (boxes("[P] Add src/a.py", "[P] Add src/b.py", "[P] Extend `src/a.py`."), [[], [], [1]]),
    ],
)
def test_marked_neighbours_run_side_by_side_unless_one_needs_another(load, text, expected):
    assert waits(load(text)) == expected


def test_a_plan_with_no_marks_stays_a_plain_list(load):
    program = load(boxes("T001 a, which passes after T003", "T002 no longer depends on T003", "T003 depends on T001"))
    assert [draft.after for draft in program.instructions] == [None, None, None]
    assert program.notices == ()


def test_a_task_moves_below_what_it_depends_on(load):
    program = load(boxes("T001 a, depends on T002", "T002 b", "T003 c"))
    assert titles(program) == ["T002 b", "T001 a, depends on T002", "T003 c"]
    assert 'Put after what they depend on: "T001 a, depends on T002".' in program.notices


def test_a_circle_in_the_prose_keeps_the_order_of_the_file(load):
    program = load(boxes("T001 [P] depends on T002", "T002 [P] depends on T001"))
    assert waits(program) == [[], [1]]
    assert "seem to depend on each other" in program.notices[-1]


def test_the_number_of_waits_is_bounded(load):
    program = load(boxes(*["[P] a"] * 120))
    assert max(len(positions) for positions in waits(program)) == 50
    with pytest.raises(Refusal, match="refer to each other too often"):
        load(boxes(*(f"T{number} a" for number in range(1100))) + "\nT0-T1099 after T0-T1099\n")
