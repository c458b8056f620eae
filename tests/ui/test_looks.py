"""The screen shows what a decision needs, and lays out code, verdicts and panes so that they can be read."""

import json
import random

import pytest

from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.ui.panes import call_text
from l2mac_tui.ui.panes.stream import Stream
from l2mac_tui.ui.styling import code_lines, styled
from l2mac_tui.ui.wrapping import wrapped, wrapped_code
from tests.support.calls import complete, edit, shell, write
from tests.support.screen import seated

CODE = '''import os


def f():
    """A docstring.

It goes on at the margin.
    """

    return os.path.join("a rather long first part", "and a long second part")


def g():
    pass
'''


async def test_a_finished_run_shows_its_summary_and_one_row_of_keys(rig):
    rig.project({"old.py": "one = 1\ntwo = 2\n"})
    ending = complete(remark="I left [b]a bug[/b].")
    rig.server.plays([edit("old.py", "two = 2", "three = 3\nfour = 4"), write("tmp"), shell("rm tmp"), ending])
    async with seated(rig, rig.spec("a", "b", "c", task="- [ ] Counts."), size=(80, 24)) as seat:
        await seat.press("j", "S", "j", "S")
        await seat.sees("[1] Instructions 0/1 done")
        await seat.drive("space")
        await seat.sees("[2] Summary", "Concerns", "R1", "M old.py", "1 changed, +1 lines", "1 request")
        await seat.sees("Remarks", "#1 says: I left [b]a bug[/b].")
        assert seat.text.splitlines()[-2].strip().startswith("✓ Done")
        assert seat.footer.rstrip().endswith("? help  q quit")

        await seat.press("W", "slash", *"two", "enter", "w")
        await seat.is_told("Line 2 was written by someone before this run")
        await seat.press("j", "j", "w")
        await seat.is_told("Line 3 was written by instruction 1")
        await seat.press("number_sign", "x", "enter", "F")
        await seat.sees("No agent has been sent your 1 comment")
        await seat.press("enter")
        await seat.is_told("No agent has been sent your 1 comment on old.py")


async def test_a_large_rollback_shows_its_consequences_first_and_scrolls(rig):
    rig.server.plays([*(write(f"file{n:02}.txt") for n in range(30)), complete()])
    async with seated(rig, rig.spec("a"), size=(80, 24)) as seat:
        await seat.drive("space")
        rig.commit({"mine.txt": "x"})
        await seat.press("g", "r")
        await seat.sees("Your own edits go back too", "Undone, wholly or in part: Title a")
        await seat.press("G", "k")
        await seat.sees("file28.txt", "▐ ▌ e Keep my own edits")


async def test_side_columns_grow_with_what_they_hold(rig):
    rig.server.plays(write("a_rather_long_file_name.txt"))
    async with seated(rig, rig.spec("a")) as seat:
        assert seat.main.context.outer_size.width >= 100
        await seat.drive("s")
        await seat.sees("A a_rather_long_file_name.txt", "tok │")


def test_a_wrapped_line_stays_under_its_start():
    (line,) = code_lines("        return first_name + second_name + third_name", "a.py")
    rows = ["        return first_name + ", "        ↪ second_name + third_name"]
    assert [row.plain for row in wrapped_code([line], 34)] == rows
    assert [row.plain for row in wrapped([styled("  - one two three")], 12)] == ["  - one two", "    three"]


def test_wrapped_code_loses_no_character_and_fits():
    dice = random.Random(1)
    for _ in range(300):
        text = " " * dice.randrange(40) + "".join(dice.choices("ab  (é漢", k=dice.randrange(90)))
        width = dice.randrange(12, 50)
        first, *others = wrapped_code([styled(text)], width)
        assert first.plain + "".join(row.plain.partition("↪ ")[2] for row in others) == text
        assert max(row.cell_length for row in [first, *others]) <= width


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_streaming_code_has_the_colours_of_the_finished_file(piece):
    arguments = json.dumps({"path": "a.py", "content": CODE})
    stream = Stream()
    for start in range(0, len(arguments), piece):
        stream.add(Delta(0, "write_file", arguments[start : start + piece]))
        height = stream.lay_out(50)
    streamed = [stream.row(index)[4:] for index in range(2, height)]
    whole = wrapped_code(code_lines(CODE, "a.py"), 45)
    assert [row.plain for row in streamed] == [row.plain for row in whole]
    for row, expected in zip(streamed, whole, strict=True):
        if row.plain:
            assert {span.style for span in row.spans if span.end > span.start} >= {
                span.style for span in expected.spans if span.end > span.start
            }


def test_verdicts_and_evidence_are_rows_whatever_the_model_sends():
    verdicts = [{"requirement": "R1", "verdict": "works", "evidence": "It ran."}, {"verdict": ["odd"], "more": 1}]
    arguments = {"verdicts": verdicts, "faults": "none", "evidence": [{"requirement": "R2", "tests": ["a", "b"]}]}
    assert [row.plain.rstrip() for row in call_text.paint(arguments, 40)] == [
        "R1  ✓ works    It ran.",
        "    · odd",
        "               more: 1",
        "faults: none",
        "R2  a",
        "    b",
    ]
