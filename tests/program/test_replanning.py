"""Planning again, follow-ups and standing notes, on the command line and on the screen."""

from dataclasses import replace

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.program.task_file import Task
from l2mac_tui.session.rollback import Scope
from l2mac_tui.session.stored import read_state
from tests.support.calls import complete, plan, step, write
from tests.support.rig import until
from tests.support.screen import seated

ASK = ("ask_user", {"question": "Go on?"})


def program(state):
    return [(item.title.removeprefix("Title "), item.status) for item in state.registry.instructions]


def needs(state):
    return [(requirement.id, requirement.text) for requirement in state.requirements]


async def test_a_new_plan_replaces_what_is_pending_and_not_the_users_and_can_be_rolled_back(rig):
    first = plan(step("a", "R1"), step("b", "R2"), step("c"), step("d"))
    await rig.run(
        first, write("a"), complete("SUMMARY"), write("b"), ASK, names="", task="- [ ] One\n- [ ] Two", halt="question"
    )
    await rig.session.program.edit("i4", "Title mine", "Do <mine>.")
    before = program(rig.state)
    await rig.session.program.replan("WORDS\n- [ ] Three")
    await rig.reopen()
    rig.server.plays(plan(step("x", "R3")), plan(step("x", "R2", "R3")), complete())
    await rig.go("instruction")
    brief = rig.last.opening
    assert all(text in brief for text in ("WORDS", "SUMMARY", "Do <b>.\nAlready begun, in b.", "Do <c>.", "Do <mine>."))
    assert "R3: Three" in rig.last.system
    assert "No instruction covers R2" in rig.texts[0]
    assert program(rig.state) == [("a", "done"), ("b", "skipped"), ("x", "pending"), ("mine", "pending")]
    await rig.go()
    assert "WORDS" in rig.last.system
    assert rig.state.done
    await rig.session.history.roll_back(rig.session.history.before_last_replan(), Scope())
    assert program(rig.state) == before
    assert needs(rig.state) == [("R1", "One"), ("R2", "Two")]


async def test_an_edited_task_keeps_the_ids_of_its_unchanged_lines(rig):
    await rig.run(
        plan(step("a", "R1", "R2", "R3")), ASK, names="", task="- [ ] One\n- [ ] Two\n- [ ] Three", halt="question"
    )
    await rig.session.program.replan("", Task("NEW\n- [ ] Zero\n- [ ] Two\n- [ ] One"))
    rig.server.plays(plan(step("b", "R1", "R2", "R4")), complete())
    await rig.go()
    assert needs(rig.state) == [("R1", "One"), ("R2", "Two"), ("R4", "Zero")]
    assert "NEW\n- [ ] Zero (R4)\n- [ ] Two (R2)\n- [ ] One (R1)" in rig.last.system
    for words, task in (("", None), ("More.", Task(" "))):
        with pytest.raises(Refusal):
            await rig.session.program.replan(words, task)


async def test_the_planner_may_replace_only_its_own_requirements_that_nothing_has_met(rig):
    listed = [{"id": "R1", "text": "Built"}, {"id": "R2", "text": "Unwanted"}]
    await rig.run(
        plan(step("a", "R1"), step("b", "R2"), requirements=listed), complete(), ASK, names="", halt="question"
    )
    await rig.session.program.replan("Drop the second.\n- [ ] Mine")
    rig.server.plays(
        plan(step("c", "R3", "R4"), requirements=[{"id": "R1", "text": "X"}, {"id": "R4", "text": "New"}]), complete()
    )
    await rig.go()
    assert needs(rig.state) == [("R1", "Built"), ("R3", "Mine"), ("R4", "New")]


async def test_an_answer_to_the_planner_reaches_its_builders_and_a_standing_note_can_be_removed(rig):
    await rig.run(ASK, plan(step("a"), step("b")), complete(), names="", halt="question")
    rig.session.message("FOR-THE-PLANNER")
    await rig.go("instruction")
    assert "FOR-THE-PLANNER" in rig.last.last_words
    rig.session.message("FIRST")
    rig.session.message("SECOND")
    await rig.go("instruction")
    assert "FIRST" in rig.last.opening
    assert "Asked: Go on?\nAnswer: FOR-THE-PLANNER" in rig.last.system
    rig.session.program.remove_note(1)
    await rig.go()
    assert "FIRST" not in rig.last.opening
    assert "SECOND" in rig.last.opening


def test_a_follow_up_on_the_command_line(command, tmp_path):
    rig = command.rig
    rig.server.plays(ASK, complete(), plan(step("b")), write("b"), complete())
    command.run("a", status=3)
    command("resume", "--headless", "--message", "NOTE", status=4)
    assert "1 Go on? NOTE" in command("notes").out
    assert "No standing" in command("notes", "--remove", 1).out
    assert "no standing note 1" in command("notes", "--remove", 1, status=2).err
    assert "replan 'Add b.'" in command("resume", "--headless", "--message", "Add b.", status=2).err
    assert "no task file" in command("replan", "--headless", status=2).err
    (task := tmp_path / "task.md").write_bytes(b"\xef\xbb\xbfA new\r\ntask.\r\n")
    command("replan", "Add b.", "--task-file", task, "--headless")
    assert (state := read_state(rig.root)).done
    assert state.task == "A new\ntask."
    assert list(rig.files()) == ["b"]
    command("rollback", "--replan", "--yes")
    assert (state := read_state(rig.root)).done
    assert state.task == "The task."
    assert program(state) == [("a", "done")]


async def test_on_the_screen_a_plan_is_rejected_taken_back_and_followed_up(rig):
    rig.server.plays(plan(step("a")), plan(step("b")), plan(step("c")), write("c"), complete(), plan(step("d")))
    async with seated(rig, rig.spec()) as seat:
        await seat.sees("Review the program", "Title a")
        await seat.press("P", "ctrl+s")
        await seat.sees_problem("Say what should change")
        await seat.press("tab")
        await seat.type("EDITED ")
        await seat.drive("ctrl+s")
        await seat.sees("Review the program", "Title b")
        assert rig.state.task == "EDITED The task."
        await seat.press("g", "r", "y")
        assert program(rig.state) == [("a", "pending")]
        assert rig.state.task == "The task."
        await seat.press("m")
        await seat.type("Smaller steps.")
        await seat.drive("enter", "p", "space")
        assert program(rig.state) == [("c", "done")]
        assert not rig.state.notes
        await seat.press("g", "D")
        await seat.sees("All changes of the run", "+text")
        await seat.press("F", "enter")
        await seat.sees("Pull request for l2mac/store-final", "Changes")
        await seat.press("m")
        await seat.type("Now d.")
        await seat.drive("enter")
        await seat.sees("Review the program", "Title d")
        await seat.press("m")
        await seat.type("A NOTE")
        await seat.press("enter", "n", "M")
        await seat.sees("Standing notes", "A NOTE")
        await seat.press("enter")
        assert not rig.state.notes_for("builder")


@pytest.mark.thorough
async def test_the_screen_opens_another_run_or_the_form(rig):
    await rig.run(write("a"), complete(), task="FIRST TASK")
    await rig.close()
    async with seated(rig, replace(rig.spec("b"), task="SECOND TASK")) as seat:
        await seat.press("o")
        await seat.sees("FIRST TASK", "Start a new run")
        await seat.pilot.press("k", "enter")
        await seat.sees("DONE", "run 1", "Title a")
        await seat.press("o")
        await seat.pilot.press("k", "enter")
        await seat.sees("Plan this task")
        await seat.pilot.press("escape")
        await seat.sees("DONE", "run 1")
        await seat.press("o")
        await seat.pilot.press("k", "enter")
        await seat.sees("Plan this task")
        await seat.type("THIRD TASK")
        await seat.pilot.press("ctrl+s")
        await until(lambda: seat.app.session and seat.app.session.stored.number == 3)
