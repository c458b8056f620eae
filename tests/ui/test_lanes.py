"""The screen with several instructions at once."""

import threading

from l2mac_tui.session import launch
from tests.support.calls import complete, held_at, in_turn, write
from tests.support.rig import until
from tests.support.screen import seated
from tests.support.server import Turn


async def test_the_list_says_what_runs_lands_waits_and_conflicts(rig, tmp_path):
    gate = tmp_path / "gate"
    hold = threading.Event()
    late = threading.Event()
    rig.server.model = in_turn(
        a=[write("f", "by a")],
        b=[
            write("f", "by b"),
            Turn([complete()], hold=late),
            Turn([write("g")], hold=hold),
            ("ask_user", {"question": "Whose?"}),
        ],
        c=[Turn([write("c", "from the third")], hold=hold)],
        d=[],
    )
    after = {"a": "", "b": "", "c": "", "d": "ab"}
    spec = rig.spec(
        *"abcd", after=after, parallel=3, check=[f"test -e {gate}.once || {{ touch {gate}.once; {held_at(gate)}; }}"]
    )
    async with seated(rig, spec) as seat:
        await seat.sees("ready", "after 1,2")
        await seat.press("space")
        await until(gate.exists)
        late.set()
        await seat.sees("in 3 lanes", "#3 at work; #2 waiting to land; #1 landing")
        gate.unlink()
        await seat.sees("conflict", "after 2", "≠ Conflict in f")
        await seat.press("j")
        await seat.sees("Context #3", "from the third")
        hold.set()
        await seat.sees("The agent at #2 asks: Whose?")
        await until(lambda: not rig.session.busy)
        await seat.press("i", "4")
        await seat.sees("at once, on average", "▚", "3 Title c")


async def test_panes_and_step_follow_the_selected_lane_also_after_reopening(rig):
    rig.server.model = in_turn(a=[write("only-a", "text of a")], b=[write("only-b"), write("more-b")])
    await rig.start_free("ab")
    await rig.step("a")
    await rig.close()
    async with seated(rig, launch.Reopening(lambda consent: launch.reopen(rig.root, consent, {}))) as seat:
        await seat.sees("only-a", "1 file in its lane", "1 not landed")
        await seat.press("j")
        await seat.drive("s", "s")
        await seat.sees("more-b", "2 not landed")
        assert "only-a" not in seat.text
        assert not rig.files()
        await seat.press("k", "3")
        await seat.sees("text of a")
        await seat.press("e")
        await seat.is_told("has not landed")


async def test_what_an_instruction_waits_for_is_edited_with_it(rig):
    async with seated(rig, rig.spec(*"abc", parallel=2)) as seat:
        await seat.sees("No instruction has an `after`")
        await seat.press("e", "tab", "tab")
        await seat.type("3")
        await seat.press("ctrl+s")
        await seat.sees_problem("in a circle")
        await seat.press("backspace", "ctrl+s", "j", "j", "e", "tab", "tab")
        await seat.type("1")
        await seat.press("ctrl+s")
        await seat.sees("After 1 Title a")
        assert [item.after for item in rig.state.registry.instructions] == [None, None, ("i1",)]


async def test_step_moves_only_the_selected_instruction_and_a_paused_conflict_shows_both_versions(rig):
    rig.server.model = in_turn(a=[write("f", "FROM-A\n")], b=[write("f", "FROM-B\n")], c=[])
    async with seated(rig, rig.spec(*"abc", after={"a": "", "b": "", "c": "b"}, parallel=2)) as seat:
        await seat.drive("j", "s", "k", "n")
        requests = len(rig.server.requests)
        for keys, reason in [(["s"], "Instruction 1 is done"), (["G", "n"], "Instruction 3 waits for another")]:
            await seat.drive(*keys)
            await seat.is_told(reason)
        assert len(rig.server.requests) == requests
        await seat.drive("k", "s")
        await seat.sees("≠ conflict f", "FROM-A", "FROM-B")
