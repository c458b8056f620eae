"""What the screen shows: contexts, files, insights, themes, the start form and small terminals."""

import json
import shlex

import pytest
from textual import events

from l2mac_tui.config.settings import Config, config_file, load_config
from l2mac_tui.session import launch
from l2mac_tui.ui import actions, keys
from l2mac_tui.ui.pickers import matching_actions
from l2mac_tui.ui.themes import load_themes
from tests.support.calls import complete, edit, plan, read, shell, step, write
from tests.support.rig import until
from tests.support.screen import seated
from tests.support.server import Turn

HOSTILE = "list[int] x[/dim] \x1b]2;TITLE\x07 \x9b31m [@click=app.quit]y\\"


async def test_the_raw_view_is_the_body_that_the_server_received(rig):
    rig.server.plays(Turn([write("f", "é\n")], text="FIRST"), read("f"), complete())
    async with seated(rig, rig.spec("a", max_cost=0.2)) as seat:
        await seat.drive("space", "k", "v")
        await seat.sees("Raw request", '"max_tokens"')
        assert json.loads(seat.main.viewer.page.text) == rig.server.requests[-1].body
        await seat.press("escape", "2", "g", "v", "y")
        assert json.loads(seat.app.clipboard) == rig.server.requests[0].body


async def test_context_blocks_fold_and_can_be_searched_and_copied(rig):
    rig.server.plays(complete())
    async with seated(rig, rig.spec("a", task="A NEEDLE in the task.")) as seat:
        await seat.drive("space", "k")
        await seat.sees("turn 1", "/200k", "14 tools")
        assert "NEEDLE" not in seat.text
        await seat.press("enter", "slash")
        await seat.type("needle")
        await seat.press("enter", "y")
        await seat.sees("A NEEDLE in the task.")
        assert seat.app.clipboard == rig.last.system
        await seat.press("full_stop", "enter")
        await until(lambda: "NEEDLE" not in seat.text)


async def test_files_can_be_viewed_previewed_searched_and_traced(rig):
    first = [write("src/m.py", "one = 1\n"), write("z.md", "# Heading\n\n**bold**\n")]
    rig.server.plays(first, complete(), edit("src/m.py", "", "two = 2\n"), complete())
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.drive("space", "k", "D")
        await seat.sees("M src/m.py", "All changes of", "+two = 2")
        await seat.press("escape", "3", "G")
        await seat.sees("Heading", "preview")
        assert "**bold**" not in seat.text
        await seat.press("p")
        await seat.sees("**bold**")
        await seat.press("g", "enter")
        await until(lambda: "M m.py" not in seat.text)
        await seat.press("slash", "m", "full_stop", "p", "enter", "enter", "w")
        await seat.is_told("Line 1 was written by instruction 1")
        rig.put({"src/m.py": "BY THE USER\n"})
        await seat.sees("BY THE USER", "not yet committed")


async def test_no_text_is_markup_or_an_escape_sequence_anywhere(rig):
    name = HOSTILE.replace("/", "")
    rig.server.plays(
        plan({"title": HOSTILE, "text": HOSTILE, "covers": [HOSTILE]}, requirements=[{"id": HOSTILE, "text": HOSTILE}]),
        Turn(
            [
                shell(f"touch {shlex.quote(name)}.md"),
                edit(f"{name}.md", "", HOSTILE),
                shell(f"cat *.md # {HOSTILE}"),
                (HOSTILE, {"path": [1]}),
            ],
            text=HOSTILE,
        ),
        ("ask_user", {"question": HOSTILE}),
        complete(HOSTILE),
    )
    async with seated(rig, rig.spec(task=HOSTILE)) as seat:
        await seat.sees("Review the program")
        await seat.drive("space")
        for key in ("m", "escape", "e", "escape", "r", "escape", "v", "3", "p", "4", "D", "1", "space", "i", "3"):
            await seat.drive(key)
            assert not {"\x1b", "\x07", "\x9b"} & set(seat.text)
            assert "list[int] x[" in seat.text, key


@pytest.mark.thorough
async def test_insights_show_requirements_plots_and_the_heatmap(rig, seldom_watched):
    async with seated(rig, launch.demo_spec(rig.root)) as seat:
        await seat.sees("scripted model", "Review the program")
        await seat.drive("space")
        await seat.sees("1 fault from the reviewer", "The command refuses every input")
        await seat.drive("space", "i")
        await seat.sees(
            "4 of 4 (agent-linked)", "100% (scripted)", "R2  ✓ proven   ✓ works", "test_refuses_other_text", "proven"
        )
        await seat.press("2")
        await seat.sees("Lines so far", "Passing tests", "Lint errors", "●")
        await seat.press("3")
        await seat.sees("timesheet/parse.py", "███")


async def test_the_theme_picker_previews_and_remembers(rig):
    config_file().parent.mkdir(parents=True)
    config_file().write_text("# mine\nmax_cost = 3\n[keys]\nstep = 'o'\n")
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("t", "j")
        assert seat.app.theme == "high-contrast"
        await seat.press("escape")
        assert seat.app.theme == "dark"
        await seat.press("t", "k", "enter")
    assert (load_config().theme, load_config().max_cost) == ("amber", 3)
    assert "# mine" in config_file().read_text()


async def test_a_users_theme_loads_and_a_broken_one_is_named_with_its_line(rig):
    names = [
        "background",
        "surface",
        "foreground",
        "muted",
        "border",
        "primary",
        "accent",
        "success",
        "warning",
        "error",
    ]
    good = "".join(f'{name} = "#123456"\n' for name in names)
    rig.put(
        {
            "themes/mine.toml": "\ufeff" + good.replace("\n", "\r\n"),
            "themes/bad.toml": good.replace('ground = "#', 'ground = "'),
        },
        config_file().parent,
    )
    assert set(load_themes()[0]) == {"dark", "light", "high-contrast", "amber", "mine"}
    async with seated(rig, rig.spec("a"), config=Config(theme="mine")) as seat:
        await seat.is_told("bad.toml, line 1")
        assert seat.app.theme == "mine"


async def test_an_action_is_found_in_the_help_or_the_palette_and_can_be_remapped(rig):
    rig.server.plays(write("f"))
    async with seated(rig, rig.spec("a"), size=(160, 70), config=Config(keys={"step": "o", "fly": "y"})) as seat:
        await seat.is_told("fly is not an action")
        assert set(actions.table(seat.main)) >= set(keys.ACTIONS)
        await seat.drive("s", "o")
        assert len(rig.server.requests) == 1
        await seat.press("question_mark")
        await seat.sees("o  Run one turn", "Marks in History")
        await seat.press("escape", "ctrl+p", "enter")
        await seat.sees("Type a few letters", "o  step")
        await seat.burst(*"breakp", "enter")
        assert rig.state.registry.instructions[0].breakpoint
        assert len(rig.server.requests) == 1


def test_the_palette_puts_an_action_first_for_its_own_name():
    for action in keys.ACTIONS.keys() - {"palette"}:
        assert matching_actions(action)[0] == action
    assert matching_actions("save the recipe") == ["setup"]
    assert matching_actions("pause", is_running=True) == ["run"]
    assert matching_actions("pause") == []


async def test_the_mouse_zoom_resizing_and_no_colour(rig, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    rig.server.plays(write("f.txt", "CONTENT\n"), complete())
    async with seated(rig, rig.spec("a", "b"), size=(80, 24)) as seat:
        await seat.pilot.click("KeyBar", offset=(seat.footer.index("s step"), 0))
        await seat.sees("Saved f.txt")
        await seat.pilot.click("#instructions", offset=(5, 2))
        await seat.sees("Do <b>.")
        await seat.press("3")
        await seat.sees("Files", "1 CONTENT")
        await seat.press("plus")
        await until(lambda: "CONTENT" not in seat.text)
        await seat.press("escape", "1")
        await seat.pilot.resize_terminal(20, 6)
        await seat.pilot.resize_terminal(130, 30)
        await seat.sees("Instructions", "Context", "Files", "History")


async def test_with_no_credentials_the_form_leads_to_the_demo(rig, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with seated(rig, None, size=(80, 24)) as seat:
        await seat.sees("No credentials", "ANTHROPIC_API_KEY", "Watch the demo")
        await seat.press("enter")
        await seat.sees("scripted model", "Read durations")
    assert not rig.root.exists()


async def test_a_folder_whose_run_was_pruned_opens_the_form(rig):
    rig.project({"f": "x"})
    await rig.run(write("a"), complete())
    await rig.close()
    rig.prune_run()
    async with seated(rig, None, opens=False) as seat:
        await seat.sees("Example")


@pytest.mark.parametrize("agree", [True, False])
@pytest.mark.sweep
async def test_the_form_starts_a_run_and_shows_uncommitted_work_first(rig, agree):
    rig.put({"notes.txt": "x"})
    rig.server.plays(plan(step("a")))
    async with seated(rig, None) as seat:
        await seat.press("ctrl+s")
        await seat.sees_problem("Write a task")
        await seat.press("tab", "enter", "down", "down", "enter", "ctrl+s")
        await seat.sees("Uncommitted work", "notes.txt")
        await seat.press("y" if agree else "escape")
        await seat.sees("Review the program" if agree else "The Keeper's Ledger")
        assert (rig.root / ".git").exists() == agree
        assert not agree or "The work is a book" in rig.last.system


async def test_a_long_value_shows_in_its_field(rig):
    rig.root = rig.root / ("long" * 30)
    async with seated(rig, None, size=(80, 24), opens=False) as seat:
        await seat.sees(f"Folder    {str(rig.root)[:12]}")


async def test_plots_are_numbered_on_a_small_screen_and_escape_goes_back_to_the_pane(rig):
    rig.server.plays(write("a"), complete(), write("b"), complete())
    async with seated(rig, rig.spec("a", "b"), size=(80, 24)) as seat:
        await seat.sees("3 files", "4 history")
        await seat.drive("space", "4", "D", "escape")
        assert seat.main.pane is seat.main.history
        await seat.press("i", "2")
        await until(
            lambda: ["│", "1", "2", "││", "1", "2", "│"] in [line.split() for line in seat.text.split("\n")], 20
        )


@pytest.mark.thorough
async def test_a_requirement_is_ticked_only_while_its_test_passes(rig, seldom_watched):
    linked = complete(evidence=[{"requirement": "R1", "tests": ["test_a"]}])
    broken = [edit("test_a.py", "1", "0"), ("run_checks", {})]
    rig.server.plays(
        plan(step("a", "R1"), step("b", "R1")),
        [write("test_a.py", "def test_a():\n    assert 1\n"), linked],
        linked,
        broken,
    )
    async with seated(rig, rig.spec(task="- [ ] One", checks=True)) as seat:
        await seat.sees("Review the program")
        await seat.drive("n")
        await seat.sees("✓ R1 One")
        await seat.drive("s")
        await seat.sees("· R1 One")


async def test_a_long_pane_has_a_scrollbar_and_follows_the_wheel_and_a_drag(rig):
    rig.project({"long.txt": "".join(f"line {n} of it\n" for n in range(500))})
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("3", "enter")
        await seat.sees("line 0 of it")
        viewer = seat.main.viewer
        edge = viewer.outer_size.width - 1
        bottom = viewer.outer_size.height - 2
        assert "▐" in seat.line_with("line 0 of it")
        viewer.post_message(events.MouseScrollDown(viewer, 5, 5, 0, 0, 0, False, False, False))
        await until(lambda: "line 0 of it" not in seat.text)
        await seat.pilot.mouse_down(viewer, (edge, 3))
        await seat.pilot.hover(viewer, (edge, bottom))
        await seat.pilot.mouse_up(viewer, (edge, bottom))
        await seat.sees("line 499 of it")
        assert "▐" in seat.line_with("line 499 of it")
        assert seat.app.mouse_captured is None


async def test_a_click_on_the_first_cell_of_a_pane_selects_its_first_row(rig):
    async with seated(rig, rig.spec("a", "b")) as seat:
        pane = seat.main.instructions
        await seat.press("G")
        assert pane.cursor > 0
        await seat.pilot.click(pane, offset=pane.gutter.top_left)
        assert pane.cursor == 0
