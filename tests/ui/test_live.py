"""Reading a run while it works, and what the lines around the panes say."""

import threading

from tests.support.calls import complete, plan, read, shell, step, write
from tests.support.rig import until
from tests.support.screen import seated
from tests.support.server import Turn


async def test_a_streaming_reply_is_kept_whole_and_an_interrupt_leaves_its_mark(rig):
    text = "".join(f"line {n}.\n" for n in range(100))
    rig.server.plays(Turn(text=text, hold=(hold := threading.Event())))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("space")
        await seat.sees("line 99.", "the model is writing (")
        await seat.press("2", "slash", *"line 3.", "enter")
        await seat.sees("“line 3.” 1 of 1")
        await seat.press("m", *"Hi", "enter")
        await seat.sees("1 message queued", "line 3.")
        await seat.press("G")
        await seat.sees("queued   Hi")
        await seat.press("x", "slash", *"dropped", "enter")
        hold.set()
        await seat.sees("interrupted; the agent will not see this")
        assert seat.main.context.selected_text() == text


async def test_each_result_stands_under_its_call_and_markdown_is_rendered(rig):
    rig.server.plays(Turn([write("one.txt"), read("absent.txt"), write("two.txt")], text="A **plain** <b>`word`"))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.drive("s")
        await seat.sees("A plain <b>word")
        blocks = seat.main.context._shown.blocks[-6:]
        assert [block.label.strip() for block in blocks] == ["write", "✓", "read", "✗", "write", "✓"]


async def test_a_search_marks_the_word_and_counts_both_ways(rig):
    rig.server.plays(write("f.txt", "hay\nNeedle\nhay\nneedle\nhay needle\n"))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.drive("s", "3", "enter", "slash", *"needle", "enter", "full_stop")
        await seat.sees("2 of 3")
        strip = seat.main.viewer.render_line(1)
        assert [segment.text for segment in strip if segment.style.reverse] == ["Needle"]
        await seat.press("N", "N")
        await seat.sees("3 of 3")


async def test_a_permission_waits_for_the_message_that_is_being_typed(rig, no_sandbox_here):
    rig.server.plays(Turn([shell("touch ran")], hold=(hold := threading.Event())), complete())
    async with seated(rig, rig.spec("a", sandbox=True)) as seat:
        await seat.press("space", "m")
        hold.set()
        await until(lambda: seat.main._banner.has_question)
        await seat.press(*"make", "enter")
        await seat.sees("Run without a sandbox?")
        await until(lambda: not seat.app.keyboard.ignores_keys)
        await seat.press("d")
        await seat.sees("DONE")
        assert not rig.files()
        assert [note.text for note in rig.state.notes] == ["make"]


async def test_the_selection_goes_where_the_user_expects(rig):
    hold = threading.Event()
    rig.server.plays(plan(*map(step, "abcde")), complete(), Turn([complete()], hold=hold))
    async with seated(rig, rig.spec()) as seat:
        await seat.sees("Review the program")
        await seat.press("j", "j", "d", "y")
        await seat.sees("─ #3 Title d ─")
        await seat.press("space")
        await until(lambda: len(rig.server.requests) == 3)
        await seat.press("g", "G")
        await seat.sees("─ #2 Title b ─")
        hold.set()
        await seat.sees("DONE", "[2] Summary")
        await seat.press("g")
        await seat.sees("─ Task ─", "Context planner")
        assert "space" not in seat.footer
        assert "step" not in seat.footer
        assert "i insights" in seat.footer


async def test_a_halt_goes_from_the_status_line_once_its_limit_is_raised(rig):
    rig.server.plays(write("f"))
    async with seated(rig, rig.spec("a", max_cost=0.000001)) as seat:
        await seat.drive("space")
        await seat.sees("HALTED", "raise the limit")
        await seat.press("comma", "5", "enter")
        await seat.sees("PAUSED", "The setting is changed")


async def test_what_a_command_wrote_is_not_the_users(rig):
    rig.server.plays(shell("mkdir -p deep/in/a/long/path; echo 1 > deep/in/a/long/path/made.txt; sleep 0.6"))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.drive("s")
        await seat.sees("A made.txt")
        assert "yours" not in seat.text


async def test_thirteen_instructions_all_show_and_history_keeps_the_files_name(rig):
    rig.server.plays(write("a/very/long/way/down/into/the/tree/name.txt"))
    async with seated(rig, rig.spec(*"abcdefghijklm"), size=(80, 24)) as seat:
        await seat.sees("13 Title m")
        await seat.drive("s", "4")
        assert seat.main.history.row(0).plain.rstrip().endswith("/name.txt")


async def test_cancelling_the_question_about_a_message_returns_to_its_text(rig):
    rig.server.plays(plan(step("a")))
    async with seated(rig, rig.spec()) as seat:
        await until(lambda: rig.state.plan_is_new and not rig.session.busy)
        await seat.press("m", *"Why", "enter", "escape")
        await seat.sees("Message to the agent", "Why")
        await seat.press("escape")
        assert seat.app.drafts.fitting(["text"]) == [{"text": "Why"}]


async def test_a_reader_stays_with_an_instruction_that_ends_until_they_follow_again(rig):
    first = threading.Event()
    second = threading.Event()
    rig.server.plays(Turn([complete()], "FIRST\n" * 5, hold=first), Turn([complete()], "SECOND", hold=second))
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.press("space")
        await seat.sees("FIRST")
        await seat.press("2", "k", "k")
        first.set()
        await seat.sees("RUNNING at #2", "Context #1")
        await seat.press("G")
        await seat.sees("Context #2", "SECOND")
        second.set()
