"""The task file as the source: what counts as a change, and how a run follows one."""

import json
import os
import random
import textwrap
from dataclasses import replace

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.program import requirements, task_changes, task_file
from l2mac_tui.program.task_file import Task
from l2mac_tui.reports import changed_task, report
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.session.rollback import Scope
from l2mac_tui.session.stored import read_state
from l2mac_tui.session.transfer.portable import portable
from tests.support.calls import complete, delete, link, plan, shell, step, verdicts, write
from tests.support.screen import seated

pytestmark = pytest.mark.usefixtures("seldom_watched")

LINES = ["1.1. Adds two numbers, and shows their sum.", "1.2. Halves a number.", "2.1. Keeps 10 results."]
PROSE = "A calculator for the terminal, which is to be written in Python and to start quickly."
TASK = f"# Calculator\n\n{PROSE}\n\n" + "".join(f"- [ ] {line}\n" for line in LINES) + "\n```\na\n  b\n```\n"
SMALL = "- [ ] Adds.\n- [ ] Halves a number.\n"


def changes(new, old=TASK):
    started = ev.RunStarted(old, load_domain("codebase"), Settings().as_stored(), requirements.checklist(old), "b", "c")
    return changed_task.lines(task_changes.compare(state_at([started], 1), new))


@pytest.mark.parametrize("seed", range(20))
def test_order_wrapping_numbers_and_ticks_are_no_change(seed):
    dice = random.Random(seed)

    def saved():
        lines = dice.sample(LINES, len(LINES))
        marker, indent = dice.choice(["-", "*", "1."]), dice.choice(["  ", "\t", ""])
        items = [f"{marker} [{dice.choice(' xX')}] {n}.9. {line[5:]}" for n, line in enumerate(lines, 1)]
        wrapped = [textwrap.fill(item, dice.randint(28, 60), subsequent_indent=indent) for item in items]
        blocks = [textwrap.fill(PROSE, dice.randint(20, 90)), "\n".join(wrapped), "```\na\n  b\n```"]
        return "\n\n\n".join(["#  Calculator", *dice.sample(blocks, len(blocks))])

    assert changes(saved()) == []
    assert changes(TASK, old=saved().replace("[x]", "[ ]").replace("[X]", "[ ]")) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a number.", "a number, exactly.", ["~ R2 1.2. Halves a number, exactly. (was: 1.2. Halves a number.)"]),
        ("Keeps 10", "Keeps 20", ["~ R3 2.1. Keeps 20 results. (was: 2.1. Keeps 10 results.)"]),
        ("Halves a number.", "Prints the date.", ["+ R4 1.2. Prints the date.", "- R2 1.2. Halves a number."]),
        ("- [ ] 1.2. Halves a number.\n", "", ["- R2 1.2. Halves a number."]),
        ("- [ ] 1.1", "- [ ] Zero.\n- [x] Done before.\n- [ ] 1.1", ["+ R4 Zero."]),
        ("Python", "Rust", [f"- {PROSE}", f"+ {PROSE.replace('Python', 'Rust')}"]),
        ("results.\n", "results.\nUse SQLite.\n", ["+ Use SQLite."]),
        ("  b", "b", ["- ``` a b ```", "+ ``` a b ```"]),
    ],
)  # fmt: skip
def test_each_kind_of_change_is_told_apart(old, new, expected):
    assert changes(TASK.replace(old, new)) == expected


ADDING = "## Adding\n- [ ] Rejects text.\n- [ ] Adds:\n  - rounding up\n  - in cents\n"
HALVING = "## Halving\n- [ ] Rejects text.\n"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (HALVING, ["- R1 Rejects text.", "- R2 Adds:", "- ## Adding"]),
        (HALVING + ADDING.replace("up\n  - in cents", "up\n\n  * in\n    cents"), []),
        (ADDING.replace("Adding", "Sums") + HALVING, ["- ## Adding", "+ ## Sums"]),
        (
            ADDING.replace("up", "down") + HALVING,
            ["~ R2 Adds: | rounding down | in cents (was: Adds: | rounding up | in cents)"],
        ),
        (ADDING.replace("- [ ] Adds", f"{HALVING}- [ ] Adds"), ["~ Adds: (moved from “## Adding” to “## Halving”)"]),
    ],
)
def test_a_line_means_what_it_does_under_its_heading_and_with_what_is_under_it(new, expected):
    assert changes(new, old=ADDING + HALVING) == expected


async def test_lines_with_the_same_words_keep_their_own_ids_and_the_task_wins_over_earlier_words(rig):
    everything = plan(step("a", "R1", "R2", "R3"))
    await rig.run(everything, complete(), plan(step("b")), complete(), names="", task=ADDING + HALVING)
    await rig.session.program.replan("EARLIER", Task(HALVING + ADDING))
    await rig.go()
    assert "## Halving\n- [ ] Rejects text. (R3)" in rig.last.system
    assert "win)\nEARLIER" in rig.last.system
    await rig.session.program.replan("", Task(ADDING))
    rig.server.plays(plan(step("c")), complete())
    await rig.go()
    assert [each.id for each in rig.state.requirements] == ["R1", "R2"]
    assert "the task wins.) EARLIER" in rig.last.system


def test_a_word_that_changes_in_every_line_of_a_long_list_removes_none():
    task = "".join(f"- [ ] A user can export table {n} as a file.\n" for n in range(500))
    assert changes(task.replace("user", "member"), old=task)[-1] == "… and 460 more"


async def test_a_fault_of_a_removed_requirement_and_another_is_cleared_by_a_review_of_the_other(rig):
    fault = {"title": "Both", "text": "Steps.", "requirements": ["R1", "R2"]}
    turns = [plan(step("a", "R1", "R2")), [write("a"), complete()], verdicts(fault, R1="partly", R2="partly")]
    await rig.run(*turns, plan(), verdicts(R1="works"), names="", task=SMALL)
    rig.session.program.review(fix=False)
    await rig.go()
    await rig.session.program.replan("", Task("- [ ] Adds."))
    rig.session.program.review(fix=False)
    await rig.go()
    assert not concerns_of(rig.state)


def part(name, body, check):
    test = f"from {name} import {name}\n\n\ndef test_{name}():\n    assert {check}\n"
    return [write(f"{name}.py", f"def {name}(a, b=0):\n    return {body}\n"), write(f"test_{name}.py", test)]


ADD = [*part("add", "a + b", "add(1, 2) == 3"), link(R1="test_add")]
HALVE = [*part("halve", "a / 2", "halve(5) == 2.5"), link(R2="test_halve")]


async def built(rig, *more, task=SMALL, **options):
    listed = [{"id": "R1", "text": "Adds."}, {"id": "R2", "text": "Halves a number."}]
    program = plan(step("a", "R1"), step("b", "R2"), requirements=listed)
    await rig.run(program, ADD, HALVE, *more, names="", task=task, checks=True, **options)
    rig.server.requests.clear()


async def test_a_changed_requirement_keeps_its_id_and_loses_its_proof_and_verdict(rig):
    await built(rig, verdicts(R1="works", R2="works"), review=True)
    await rig.session.program.replan("", Task(SMALL.replace("number.", "number, rounding down.")))
    rows = report.report(rig.state)["requirements"]
    assert [(row["id"], row["status"], row["claimed"]) for row in rows] == [
        ("R1", "shown", True),
        ("R2", "open", False),
    ]
    assert [(row["proof"], bool(row["review"])) for row in rows] == [("failed_before", True), (None, False)]

    rebuilt = [shell("rm halve.py test_halve.py"), *part("floor", "a // 2", "floor(5) == 2"), link(R2="test_floor")]
    rig.server.plays(plan(step("c")), plan(step("c", "R2")), rebuilt, verdicts(R1="works", R2="works"))
    await rig.go()
    planner, sent_back, builder, _ = rig.server.requests
    told = "It was: Halves a number.\n  Built in: halve.py, test_halve.py\n  Its tests: test_halve.py::test_halve"
    assert told in planner.opening
    assert told in builder.system
    assert "No instruction covers R2" in sent_back.results[0][2]
    assert not concerns_of(rig.state)

    await rig.session.history.roll_back(rig.session.history.before_last_replan(), Scope())
    assert rig.state.tests.evidence["R2"] == ("test_halve.py::test_halve",)
    assert rig.state.requirements[1].text == "Halves a number."


async def test_a_removed_requirement_whose_code_stays_is_told_once_and_is_then_a_concern(rig):
    await built(rig)
    await rig.session.program.replan("", Task("- [x] Adds.\n"))
    rig.server.plays(plan(), plan(step("c")), [write("notes.md"), complete()], complete())
    await rig.go()
    assert "No instruction removes" in rig.server.requests[1].results[0][2]
    assert "they still pass: test_halve.py::test_halve" in rig.texts[-1]
    assert [concern.kind for concern in concerns_of(rig.state)] == ["requirement_open"]

    await rig.session.program.replan("Take it out.")
    rig.server.plays(plan(step("d")), [delete("halve.py"), delete("test_halve.py"), complete()])
    await rig.go()
    assert rig.state.done
    assert not concerns_of(rig.state)


async def test_for_a_task_in_prose_the_planner_rewords_or_drops_its_own_requirements(rig):
    await built(rig, task="It adds.\n\nIt halves.")
    await rig.session.program.replan("- [ ] Mine.", Task("It adds three numbers."))
    reworded = [{"id": "R1", "text": "Adds three."}]
    rig.server.plays(plan(dropped=["R3"]), plan(step("c", "R1", "R3"), requirements=reworded, dropped=["R2"]))
    await rig.go("instruction")
    assert "- It halves.\n+ It adds three numbers." in rig.last.opening
    assert "R2\n  Built in: halve.py" in rig.last.opening
    assert "only requirements that a planner listed: R1, R2" in rig.texts[0]
    assert [(each.id, each.text) for each in rig.state.requirements] == [("R1", "Adds three."), ("R3", "Mine.")]
    assert rig.state.requirement_statuses()["R1"] == "open"
    assert rig.state.left_over_tests == ["test_halve.py::test_halve"]


def test_on_the_command_line_the_file_is_followed_from_any_folder(command, tmp_path, monkeypatch):
    rig = command.rig
    monkeypatch.chdir(tmp_path)
    (task := tmp_path / "task.md").write_text(SMALL)
    rig.server.plays([write("a"), complete()], plan(step("b", "R1", "R2", "R3")), [write("b"), complete()])
    (program := tmp_path / "plan.md").write_text("PREFACE\n\n1. One step.\n")
    command("run", "--task-file", "task.md", "--program", program, "--headless", "--no-sandbox", "--no-checks")
    monkeypatch.chdir("/")

    task.write_text("* [x] Halves a\r\n  number.\r\n* [ ] Adds.\r\n", encoding="utf-16")
    assert json.loads(command("status", "--json").out)["task_changed"] is False
    task.write_text(SMALL)
    assert "no change" in command("replan", "--headless", status=2).err
    task.write_text(f"- [ ] Prints it.\n{SMALL}")
    assert "has changed: R3 added. `replan` with no words plans for that.\n  + R3 Prints it." in command("status").out
    assert "has changed" in command("resume", "--headless").out
    assert "+ R3 Prints it." in command("replan", "--headless").out
    assert read_state(rig.root).task.endswith("PREFACE")
    assert "has changed" not in command("status").out
    command("rollback", "--replan", "--yes")
    assert json.loads(command("status", "--json").out)["task_changes"]["added"] == [{"id": "R4", "text": "Prints it."}]


@pytest.mark.parametrize("stand_in", ["link", "pipe", "nothing"])
def test_what_takes_the_place_of_the_task_file_is_never_read(command, tmp_path, stand_in):
    rig = command.rig
    rig.project({"task.md": SMALL})
    rig.server.plays(plan(step("a", "R1", "R2")), [shell("echo '- [ ] Mine too.' >> task.md"), complete()])
    command("run", "--task-file", rig.root / "task.md", "--headless", "--no-sandbox", "--no-checks")
    assert "Instruction 1 wrote to it" in command("status").out
    (rig.root / "task.md").unlink()
    (tmp_path / "private").write_text("- [ ] PRIVATE")
    if stand_in == "link":
        (rig.root / "task.md").symlink_to(tmp_path / "private")
    if stand_in == "pipe":
        os.mkfifo(rig.root / "task.md")
    assert "PRIVATE" not in command("status").out
    assert "no longer a plain file" in command("replan", "--headless", status=2).err


def test_an_export_names_no_task_file():
    file = ev.TaskFile("/home/someone/.netrc", "")
    started = ev.RunStarted("", load_domain("codebase"), {}, (), "b", "c", task_file=file)
    assert [portable(each).task_file for each in (started, ev.ReplanAsked("", None, (), (), file))] == [None, None]


async def test_the_screen_notices_a_change_plans_for_it_and_traces_both_ways(rig, tmp_path):
    (file := tmp_path / "task.md").write_text(SMALL)
    task = task_file.read(file, rig.root)
    first = plan(step("a", "R1"), step("b", "R2"))
    rig.server.plays(first, [ADD[0], complete()], [HALVE[0], complete()], plan(step("c", "R2")))
    async with seated(rig, replace(rig.spec(task=task.text), task_file=task.file)) as seat:
        await seat.sees("Review the program")
        await seat.drive("space")
        await seat.press("k", "w")
        await seat.sees("Trace", "R2 Halves a number.", "#2 Title b (done)", "halve.py:1-2")
        await seat.press("enter", "enter")
        await seat.sees("return a / 2")
        await seat.press("w")
        await seat.is_told("It is for R2 “Halves a number.”")
        await seat.press("w")
        await seat.sees("halve.py:1-2")
        await seat.press("1")

        file.write_text(SMALL.replace("number.", "number [b]exactly."))
        await seat.sees("has changed: R2 changed", "~ R2 Halves a number [b]exactly.")
        await seat.press("P")
        await seat.drive("ctrl+s")
        await seat.sees("Review the program", "Title c")
        assert "has changed" not in seat.text
        assert rig.state.task_file.path == str(file)
