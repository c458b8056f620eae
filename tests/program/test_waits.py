"""Which instruction waits for which: in plans, in program files, and as the program is changed."""

import json
import random
from contextlib import suppress

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.program import registry, waits
from l2mac_tui.program.importers.program_files import load_program, save_program
from l2mac_tui.recording.run import MainRun
from tests.journal.test_fold import JournalInMemory
from tests.support.calls import complete, in_turn, job_of, plan, step


def positions(state):
    return [state.registry.positions_of(item) for item in state.registry.instructions]


def program(*after):
    run = MainRun(JournalInMemory())
    run.record(*(ev.Deleted(f"i{n}") for n in (1, 2, 3)))
    drafts = run.state.registry.new_ids([ev.Draft(f"Title {n}", "Do it.") for n in range(1, len(after) + 1)])
    run.record(ev.Planned(waits.linked(drafts, after), "user"))
    return run, list(run.state.registry.instructions)


def ready(run):
    return [item.title[-1] for item in run.state.registry.ready()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", '[{"text": "a", "after": []}, {"text": "b", "after": null}, {"text": "c", "after": [1, 2, 2]}]'),
        ("p.json", '[{"text": "a", "after": []}, "b", {"text": "c", "after": ["1", "2"]}]'),
        ("p.yaml", "- {text: a, after: []}\n- text: b\n  after:\n- text: c\n  after: 1, 2\n"),
    ],
)
def test_after_in_a_program_file_and_in_its_export(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    drafts = load_program(tmp_path / name).instructions
    assert [draft.after for draft in drafts] == [(), None, ("i1", "i2")]
    save_program(drafts, saved := tmp_path / f"saved-{name}")
    assert load_program(saved).instructions == drafts


@pytest.mark.parametrize(
    ("first", "said"),
    [
        ([3], "after 3, but positions run from 1 to 2"),
        ([0], "after 0"),
        ([1], "circle: 1 after 1"),
        ([2], "with no `after`, 2 follows 1"),
        (["Title"], "list of positions"),
        ([1.5], "list of positions"),
        (True, "list of positions"),
        ({"a": 1}, "list of positions"),
    ],
)
def test_a_program_file_that_cannot_run_is_refused(tmp_path, first, said):
    (path := tmp_path / "p.json").write_text(json.dumps([{"text": "a", "after": first}, "b"]))
    with pytest.raises(Refusal, match=said):
        load_program(path)


async def test_a_wide_plan_is_asked_for_and_a_circle_goes_back_to_the_planner(rig):
    circle = plan(step("a") | {"after": [2]}, step("b"))
    rig.server.plays(circle, plan(step("a") | {"after": []}, step("b") | {"after": []}, step("c") | {"after": [2, 1]}))
    await rig.start(parallel=3)
    await rig.go("instruction")
    assert "plan wide" in rig.last.opening
    assert '"after"' in json.dumps(rig.last.body["tools"])
    assert "in a circle" in rig.texts[0]
    assert positions(rig.state) == [[], [], [2, 1]]


async def test_one_at_a_time_the_planner_hears_nothing_of_it_and_the_order_is_kept(rig):
    builders = in_turn(a=[], b=[], c=[])
    rig.server.plays(plan(step("a") | {"after": [3]}, step("b") | {"after": []}, step("c")), builders)
    await rig.start()
    await rig.go()
    planning, *building = rig.server.requests
    assert '"after"' not in json.dumps(planning.body)
    assert "conflicts_reason" not in json.dumps(building[0].body)
    assert list(map(job_of, building)) == ["b", "c", "a"]
    assert not rig.state.has_had_lanes


async def test_those_who_wait_for_an_instruction_wait_for_what_its_agent_adds(rig):
    adding = ("revise_program", {"action": "add", "reason": "More.", "instructions": [step("x"), step("y")]})
    rig.server.model = in_turn(a=[[adding, complete()]], b=[], c=[], x=[], y=[])
    await rig.start_free("abc", after={"c": "a"})
    await rig.go()
    order = [rig.state.registry.by_id[name].title[-1] for name in rig.state.registry.completed]
    assert [name for name in order if name != "b"] == ["a", "x", "y", "c"]


def test_deleting_or_skipping_passes_on_what_was_waited_for():
    run, (_, _, third, *_) = program([], [], [1], None, [3, 2])
    run.record(registry.toggle_skip(third))
    assert ready(run) == ["1", "2"]
    assert [draft.after for draft in run.state.registry.drafts()] == [(), (), ("i1",), ("i2", "i1")]
    run.record(registry.delete(third))
    assert positions(run.state) == [[], [], [1], [2, 1]]


def test_moving_swaps_two_in_a_chain_and_leaves_other_waits_as_they_were():
    run, (_, second, third, fourth, _) = program([], [1], None, [], [3])
    run.record(*registry.move(run.state, third, -1))
    assert positions(run.state) == [[], [1], None, [], [2, 3]]
    run.record(*registry.move(run.state, fourth, -1))
    assert [other.title for other in run.state.registry.waits_of(second)] == [third.title]
    with pytest.raises(Refusal, match="2 is after 1"):
        registry.move(run.state, third, -1)


@pytest.mark.parametrize(
    ("typed", "meant"), [("2 1", [2, 1]), ("#1, #2", [1, 2]), ("None", []), ("[]", []), (" ", None)]
)
def test_positions_as_people_type_them(typed, meant):
    run, items = program([], [], [1])
    run.record(registry.wait_for(run.state, items[2], typed))
    assert positions(run.state)[2] == meant


def test_no_change_to_the_program_makes_a_circle():
    for seed in range(200):
        dice = random.Random(seed)
        (run, _) = program([], None, [5], [1], [], None, [2, 3])
        for _ in range(15):
            state = run.state
            item = dice.choice(run.state.registry.instructions)
            with suppress(Refusal):
                match dice.randrange(6):
                    case 0 if len(state.registry.instructions) > 2:
                        run.record(registry.delete(item))
                    case 1:
                        run.record(registry.add(state, "New", "Do it.", item))
                    case 2 if event := registry.wait_for(state, item, dice.choice(["", "none", "2", "4 1"])):
                        run.record(event)
                    case _:
                        run.record(*registry.move(state, item, dice.choice((-1, 1))))
            waits.check(positions(run.state))


async def test_comments_become_an_instruction_that_runs_after_all_the_others(rig):
    await rig.start_free("ab")
    rig.session.program.add_for_comments("Comments", "Act on them.", "")
    assert positions(rig.state) == [[], [], [1, 2]]
