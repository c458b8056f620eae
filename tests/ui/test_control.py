"""Running the machine and changing its program, by keys."""

import threading
from contextlib import nullcontext

import pytest

from l2mac_tui.program.importers.program_files import load_program
from tests.support.calls import complete, plan, pursues, shell, step, write
from tests.support.rig import until
from tests.support.screen import seated
from tests.support.server import Turn

GOALS = {name: [write(f"{name}{n}.txt", f"{name}{n}\n") for n in (1, 2)] for name in "abc"}


@pytest.fixture
def three(rig):
    rig.server.model = pursues(**GOALS, new=[write("new.txt")])
    return seated(rig, rig.spec(*"abc"))


def titles(rig):
    return [item.title for item in rig.state.registry.instructions]


async def test_step_next_breakpoint_run_and_quit(rig, three):
    async with three as seat:
        assert any(
            all(name in line for name in ("Instructions", "Context", "Files")) for line in seat.text.splitlines()
        )
        await seat.drive("s")
        await seat.sees("a1.txt", "PAUSED at #1", "0/3 done", "/ $10")
        await seat.drive("n")
        assert len(rig.server.requests) == 3
        await seat.drive("j", "b", "space")
        assert rig.statuses == ["done", "done", "pending"]
        await seat.drive("space")
        await seat.sees("DONE")
        await seat.press("s")
        await seat.is_told("The run is done")
        await seat.press("q")
    assert seat.app.return_value[0] == 0


async def test_planning_starts_at_once_and_stops_for_review(rig):
    rig.server.plays(plan(step("a", "R1")))
    async with seated(rig, rig.spec(task="- [ ] One\n- [ ] Two")) as seat:
        await seat.sees("Review the program", "No instruction covers R2", "R1 One")
        await seat.press("k")
        await seat.sees("planner turn 2")


async def test_a_reply_streams_in_and_can_be_paused_interrupted_or_quit(rig):
    holds = [threading.Event() for _ in range(3)]
    rig.server.plays(
        *(Turn([write(f"f{n}", f"BODY{n}\n")], text=f"SAYING{n}", hold=hold) for n, hold in enumerate(holds))
    )
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("space")
        await seat.sees("SAYING0", "BODY0", "▌")
        await seat.press("space")
        await seat.sees("PAUSING")
        holds[0].set()
        await seat.sees("PAUSED")
        await seat.press("space")
        await seat.sees("BODY1")
        await seat.drive("x")
        assert list(rig.files()) == ["f0"]
        await seat.press("space", "q")
        await seat.sees("Quit during a run")
        await seat.pilot.press("q")
        await until(lambda: seat.app.return_value)
    for hold in holds:
        hold.set()
    assert seat.app.return_value[0] == 0
    assert "l2mac-tui resume -C" in seat.app.return_value[1]
    await rig.reopen()
    assert rig.state.phase == "paused"


@pytest.mark.parametrize("drop", [False, True])
async def test_editing_the_active_instruction_restarts_its_agent(rig, three, drop):
    async with three as seat:
        await seat.drive("s")
        await seat.press("e")
        await seat.type("<new> ")
        await seat.press(*["ctrl+r"] * drop)
        await seat.sees("▐X▌" if drop else "▐ ▌")
        await seat.press("ctrl+s")
        await seat.sees("Changed by you")
        await seat.drive("s")
        assert "<new> Do <a>." in rig.last.opening
        assert len(rig.last.messages) == 1
        assert sorted(rig.files()) == ["a1.txt"] * (not drop) + ["new.txt"]
        if not drop:
            await seat.sees("agent 2 of 2")
            await seat.press("left_square_bracket")
            await seat.sees("agent 1 of 2")
            await seat.press("right_square_bracket", "right_square_bracket")
            await seat.is_told("no later one")


async def test_add_reorder_skip_delete_and_export(rig, three, tmp_path):
    async with three as seat:
        await seat.press("a", "ctrl+s")
        await seat.sees_problem("needs some text")
        await seat.type("Do <new>")
        await seat.press("ctrl+s", "J", "J", "K")
        assert titles(rig) == ["Title a", "Title b", "Do <new>", "Title c"]
        await seat.press("k", "S", "G", "d", "y")
        assert rig.statuses == ["pending", "skipped", "pending"]
        await seat.press("X")
        await seat.press("ctrl+u")
        await seat.type(str(tmp_path / "out.json"))
        await seat.press("enter")
        assert [draft.text for draft in load_program(tmp_path / "out.json").instructions] == ["Do <a>.", "Do <new>"]
        await seat.drive("space")
        assert sorted(rig.files()) == ["a1.txt", "a2.txt", "new.txt"]
        await seat.press("g", "d")
        await seat.is_told("stays as a record")


async def test_run_again_and_insert_a_fix(rig, three):
    async with three as seat:
        await seat.drive("space")
        rig.server.plays(complete())
        await seat.drive("g", "R", "space")
        assert "run again" in rig.last.opening
        await seat.press("g", "f")
        await seat.type("WRONG-NUMBER")
        await seat.drive("enter", "space")
        assert all(text in rig.last.opening for text in ("Fix: Title a", "WRONG-NUMBER", "Do <a>.", "+a2"))


async def test_the_outside_editor_and_a_missing_one(rig, three, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    async with three as seat:
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await seat.press("E")
        await seat.is_told("not found")
        monkeypatch.setenv("EDITOR", """sh -c 'echo "More$ANTHROPIC_API_KEY." >> "$0"'""")
        monkeypatch.setattr(seat.app, "suspend", nullcontext)  # Pilot has no terminal to hand over
        await seat.press("E")
        assert rig.state.registry.instructions[0].text == "Do <a>.\nMore."


async def test_a_message_and_an_answer(rig):
    rig.server.plays(("ask_user", {"question": "Which [b]port?"}), complete())
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("m")
        await seat.type("EARLY")
        await seat.drive("enter", "space")
        await seat.sees("The agent asks: Which [b]port?", "HALTED")
        await seat.press("m")
        await seat.type("8123")
        await seat.drive("enter")
        assert rig.state.done
        assert "EARLY" in rig.last.opening
        assert "8123" in rig.last.last_words


async def test_raising_the_limit_changing_the_model_and_accepting_anyway(rig):
    rig.server.plays(complete())
    async with seated(rig, rig.spec("a", max_cost=0, check=["false"], max_turns=1)) as seat:
        await seat.drive("space")
        await seat.sees("cost limit", "raise the limit")
        await seat.press("comma", "x", "enter")
        await seat.sees_problem("Cost limit")
        await seat.press("backspace", "2", "tab", "tab", "tab")
        await seat.type("claude-opus-5-6")
        await seat.drive("enter", "space")
        await seat.sees("/ $2", "accept anyway", "Refused")
        assert rig.last.body["model"] == "claude-opus-5-6"
        await seat.press("A", "y")
        await seat.sees("DONE, 2 CONCERNS", "so the exit status is 4")
        await seat.press("k")
        await seat.sees("accepted by the user")


async def test_a_retry_counts_down_and_can_be_cancelled(rig):
    rig.server.plays(Turn(status=429, headers={"retry-after": "90"}))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("space")
        await seat.sees("Trying again in 8")
        await seat.drive("x")
        await seat.sees("Paused")


async def test_permissions_are_asked_on_the_screen(rig, no_sandbox_here):
    rig.server.plays([shell(f"touch f{n} # [/b]") for n in range(4)], complete())
    async with seated(rig, rig.spec("a", sandbox=True)) as seat:
        await seat.sees("no sandbox")
        await seat.press("space")
        for number, key in enumerate("doa"):
            await seat.sees("Run without a sandbox?", f"│  touch f{number} # [/b]")
            await until(lambda: not seat.app.keyboard.ignores_keys)
            await seat.press(key)
        await seat.sees("DONE")
        assert sorted(rig.files()) == ["f1", "f2", "f3"]


async def test_browse_an_instructions_commits_roll_back_run_again_and_undo(rig, three):
    async with three as seat:
        await seat.drive("space")
        files = rig.files()
        head = rig.state.position.head
        await seat.press("k", "k", "4")
        await seat.sees("History #2", "+b2")
        await seat.press("j")
        await seat.sees("+b1")
        await seat.press("enter")
        await seat.sees("Browsing commit", "3 files", "Instructions 1/3")
        await seat.press("e")
        await seat.is_told("browsing the past")
        assert (rig.files(), rig.state.position.head) == (files, head)
        await seat.press("r")
        await seat.sees("3 files will change", "c2.txt", "Title b, Title c")
        await seat.press("y")
        await seat.sees("1 abandoned")
        assert rig.statuses == ["done", "active", "pending"]
        assert len(rig.files()) == 3
        rig.server.plays(write("other.txt"), complete())
        await seat.drive("n")
        await seat.press("z", "y")
        assert rig.files() == files
        assert rig.state.done
        await seat.press("1", "k", "4", "h")
        await seat.sees("History whole run", "Roll back")
        await seat.press("F", *"mine", "enter")
        await seat.is_told("branch mine with 3 commits")


async def test_rolling_back_files_only_one_file_or_keeping_my_edits(rig, three):
    async with three as seat:
        await seat.drive("space")
        await seat.press("3", "G", "r", "y")
        assert "c2.txt" not in rig.files()
        assert "c1.txt" in rig.files()
        await seat.press("1", "k", "r", "f", "y")
        assert "c1.txt" not in rig.files()
        assert rig.state.done
        rig.put({"mine.txt": "x"})
        await seat.sees("yours")
        await seat.press("g", "r")
        await seat.sees("Your own edits go back too")
        await seat.press("e")
        await seat.sees("stay as they are")
        await seat.press("y")
        assert list(rig.files()) == ["mine.txt"]
        assert rig.statuses == ["pending"] * 3


async def test_the_limits_dialog_shows_names_and_numbers_as_they_are(rig):
    async with seated(rig, rig.spec("a", planner_model="mine-6.0", max_cost=1234567.5)) as seat:
        await seat.press("comma")
        await seat.sees("mine-6.0", "1234567.5")
