"""Instructions at once: scheduling, limits, and the user's control."""

import json
import threading

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.events import Retrying
from l2mac_tui.recording.signals import FromLane, Working, with_lane
from l2mac_tui.reports import report
from l2mac_tui.reports.timeline import Timeline
from l2mac_tui.session.rollback import Scope
from tests.support.calls import complete, in_turn, job_of, plan, pursues, shell, step, verdicts, write
from tests.support.rig import until
from tests.support.server import Turn

ASK = "ask_user", {"question": "Which?"}


def jobs(rig):
    return [job_of(seen) for seen in rig.server.requests]


def writers(names):
    return pursues(**{name: [write(f"{name}1"), write(f"{name}2")] for name in names})


def doing(rig):
    return [s.signal.what for s in rig.signals if isinstance(s, FromLane) and isinstance(s.signal, Working)]


async def test_an_instruction_starts_when_its_own_have_landed_and_has_their_work(rig):
    slow = threading.Event()
    rig.server.model = in_turn(
        a=[Turn([write("a")], hold=slow)], b=[[write("b"), complete("Made b.")]], c=[shell("cat b > c; ls")], d=[]
    )
    await rig.start_free("abcd", after={"c": "b", "d": "ac"}, parallel=2)
    going = rig.session.go("end")
    await until(lambda: rig.statuses == ["active", "done", "done", "pending"])
    assert sorted(rig.files()) == ["b", "c"]
    assert "Made b." in rig.last.opening
    slow.set()
    await going
    assert rig.state.done
    assert rig.subjects == ["Write b", "Run cat b > c; ls", "Write a"]
    assert not rig.lane_refs
    timeline = Timeline(rig.session.times())
    assert timeline.busy_seconds > timeline.seconds
    assert timeline.stretches.keys() == {"i1", "i2", "i3", "i4"}


async def test_step_moves_one_lane_and_pause_lets_every_turn_end(rig):
    rig.server.model = writers("ab")
    await rig.start_free("ab")
    await rig.step("b")
    assert jobs(rig) == ["b"]
    assert rig.statuses == ["pending", "active"]
    assert not rig.files()
    hold = threading.Event()
    rig.server.model = lambda seen: Turn([writers("ab")(seen)], hold=hold)
    going = rig.session.go("end")
    await until(lambda: len(rig.server.requests) == 3)
    rig.session.set_pausing(on=True)
    hold.set()
    await going
    assert [len(rig.state.unlanded(name)) for name in ("i1", "i2")] == [1, 2]
    assert len(rig.server.requests) == 3
    await rig.step("a", "instruction")
    assert rig.statuses == ["done", "active"]
    assert rig.lane_refs == ["i2"]


async def test_a_breakpoint_holds_back_its_instruction_alone(rig):
    rig.server.model = writers("abc")
    await rig.start_free("abc")
    rig.session.program.toggle_breakpoint("i2")
    await rig.go("breakpoint")
    assert rig.statuses == ["done", "pending", "done"]
    assert "breakpoint on Title b" in rig.notices
    await rig.go("breakpoint")
    assert rig.state.done


async def test_editing_or_skipping_an_instruction_interrupts_no_other(rig):
    hold = threading.Event()
    never = threading.Event()
    first = [Turn([write("late")], hold=never)]
    rig.server.model = in_turn(a=[Turn([write("a")], hold=hold)], b=first, c=[write("c"), *first], x=[write("x")])
    await rig.start_free("abc")
    going = rig.session.go("end")
    await until(lambda: len(rig.server.requests) == 4)
    await rig.session.program.edit("i2", "Title x", "Do <x>.")
    await rig.session.program.toggle_skip("i3")
    hold.set()
    await going
    never.set()
    assert sorted(rig.files()) == ["a", "x"]
    assert jobs(rig).count("a") == 2
    assert not rig.lane_refs
    rig.git("gc", "-q", "--prune=now")
    rig.server.plays(complete())
    await rig.session.program.toggle_skip("i3")
    await rig.go()
    assert "c" in rig.files()
    assert "Part of it is done already, in c" in rig.last.opening


async def test_a_question_stops_its_lane_alone_and_is_answered_while_the_others_work(rig):
    hold = threading.Event()
    rig.server.model = in_turn(a=[ASK], b=[Turn([write("b"), complete()], hold=hold)])
    await rig.start_free("ab")
    going = rig.session.go("end")
    await until(lambda: rig.state.lane_asking() and "b" in jobs(rig))
    assert "[asks: Which?]" in report.instruction_line(rig.state, 1, rig.state.registry.by_id["i1"])
    rig.session.message("The blue one.")
    await until(lambda: rig.statuses[0] == "done")
    assert "Which?\n  Answer: The blue one." in rig.last.last_words
    hold.set()
    await going
    assert rig.state.done
    assert jobs(rig).count("b") == 1


async def test_each_of_two_questions_is_put_to_the_user(rig):
    rig.server.model = in_turn(a=[ASK], b=[("ask_user", {"question": "Where?"})], c=[])
    await rig.start_free("abc")
    await rig.go(halt="question")
    assert rig.statuses == ["active", "active", "done"]
    assert rig.state.position.halt.reason == "Which?"
    await rig.reopen()
    rig.session.message("Blue.")
    await rig.go(halt="question")
    assert rig.statuses == ["done", "active", "done"]
    assert rig.state.position.halt.reason == "Where?"
    await rig.go()


async def test_answering_the_second_question_leaves_the_first_open(rig):
    rig.server.model = in_turn(a=[ASK], b=[("ask_user", {"question": "Where?"})])
    await rig.start_free("ab")
    await rig.go(halt="question")
    rig.session.message("There.", "i2")
    await rig.go(halt="question")
    assert rig.statuses == ["active", "done"]
    assert rig.state.position.halt.reason == "Which?"


async def test_halted_lanes_keep_their_places_so_one_cause_does_not_halt_every_instruction(rig):
    rig.server.plays(Turn(text="No."))
    await rig.start_free("abcdef", parallel=2)
    await rig.go(halt="stuck")
    assert set(jobs(rig)) == {"a", "b"}


async def test_requests_on_their_way_can_never_pass_the_cost_limit_together(rig):
    hold = threading.Event()
    rig.server.plays(Turn([complete()], hold=hold))
    await rig.start_free("abcd", max_cost=0.6, prices={"claude-sonnet-5-6": {"input": 1, "output": 15}})
    going = rig.session.go("end")
    await until(lambda: sum("within the limit" in what for what in doing(rig)) == 2 and len(rig.server.requests) == 2)
    assert sum(seen.body["max_tokens"] * 15 + seen.tokens for seen in rig.server.requests) <= 600_000
    hold.set()
    await going
    assert rig.state.done


async def test_a_rate_limit_in_one_lane_holds_back_the_others(rig):
    rig.server.model = in_turn(a=[Turn(status=429, headers={"retry-after": "200"})], b=[])
    await rig.start_free("ab", parallel=2)
    rig.session.program.toggle_breakpoint("i2")
    rig.session.go("breakpoint")
    await until(lambda: any(isinstance(with_lane(signal)[1], Retrying) for signal in rig.signals))
    rig.session.program.toggle_breakpoint("i2")
    await until(lambda: "waiting for the server's rate limit" in doing(rig))
    assert jobs(rig) == ["a"]


async def test_lanes_ask_for_consent_one_at_a_time(rig, no_sandbox_here):
    rig.server.model = pursues(**{name: [shell(f"touch {name}")] for name in "abc"})
    await rig.start_free("abc", sandbox=True)
    rig.answers = ["always"]
    await rig.go()
    assert len(rig.asked) == 1
    assert sorted(rig.files()) == ["a", "b", "c"]


@pytest.mark.parametrize(("before", "later"), [(1, 3), (3, 1)])
@pytest.mark.sweep
async def test_a_run_goes_on_with_another_number_of_lanes(rig, before, later):
    rig.server.model = writers("abc")
    await rig.start_free("abc", parallel=before)
    await rig.step("a")
    await rig.step("b")
    await rig.reopen(parallel=later)
    await rig.go()
    assert rig.state.done
    assert len(rig.commits("agent")) == 6
    assert len(rig.server.requests) == 9
    assert not rig.lane_refs


async def test_rollback_is_in_landing_order_and_its_undo_brings_back_work_under_way(rig):
    rig.server.model = writers("abc")
    await rig.start_free("abc")
    for name, until_ in (("a", "turn"), ("c", "turn"), ("b", "instruction"), ("a", "instruction")):
        await rig.step(name, until_)
    preview = await rig.session.history.preview(point := rig.session.history.start_of(rig.state.registry.by_id["i1"]))
    assert [item.id for item in preview.undone] == ["i1", "i3"]
    assert preview.cost > 0
    await rig.session.history.roll_back(point, Scope())
    assert rig.statuses == ["pending", "done", "pending"]
    assert sorted(rig.files()) == ["b1", "b2"]
    (attempt,) = await rig.session.history.attempts_at("i3")
    assert attempt.span.paths == ["c1"]
    assert not attempt.is_current
    await rig.reopen()
    rig.git("gc", "-q", "--prune=now")
    await rig.undo()
    rig.server.requests.clear()
    await rig.go()
    assert jobs(rig) == ["c", "c"]
    assert len(rig.files()) == 6


async def test_going_back_in_one_lane_leaves_the_rest(rig):
    rig.server.model = writers("abc")
    await rig.start_free("abc")
    for name in "aabbccc":
        await rig.step(name)
    with pytest.raises(Refusal, match="has not landed"):
        await rig.roll_back(rig.state.unlanded("i1")[0].commit.hash, files_only=True)
    await rig.roll_back(rig.state.unlanded("i1")[0].commit.hash)
    await rig.session.program.try_again("i2", "Title x", "Do <x>.", "", keep_mine=True)
    assert rig.statuses == ["active", "pending", "done"]
    assert len(rig.state.unlanded("i1")) == 1
    rig.server.model = pursues(a=[write("a1"), write("other")], x=[write("x")])
    await rig.go()
    assert sorted(rig.files()) == ["a1", "c1", "c2", "other", "x"]
    first, second = await rig.session.history.attempts_at("i2")
    assert (first.span.paths, first.usage.requests, second.span.paths) == (["b1", "b2"], 2, ["x"])


async def test_going_back_in_one_lane_keeps_what_has_happened_since_the_moment_was_chosen(rig):
    rig.server.model = writers("ab")
    await rig.start_free("ab")
    await rig.step("a")
    await rig.step("b")
    first, second = (rig.session.history.start_of(item) for item in rig.state.registry.instructions)
    await rig.step("b", "instruction")
    rig.put({"mine": "unsaved"})
    await rig.session.history.roll_back(first, Scope())
    assert rig.statuses == ["pending", "done"]
    assert sorted(rig.files()) == ["b1", "b2", "mine"]
    assert not rig.lane_refs
    with pytest.raises(Refusal, match="has landed"):
        await rig.session.history.roll_back(second, Scope())


async def test_going_back_into_a_landing_leaves_its_first_writes_to_a_new_agent(rig):
    rig.server.model = writers("ab")
    await rig.start_free("ab", after={"b": "a"})
    await rig.go()
    await rig.roll_back(rig.commits("agent")[0])
    assert list(rig.files()) == ["a1"]
    assert rig.statuses == ["pending", "pending"]
    await rig.step("a")
    assert "Part of it is done already, in a1" in rig.last.opening
    await rig.roll_back_all()
    assert not rig.files()
    assert not rig.state.lanes


async def test_a_new_plan_sets_aside_work_under_way_and_taking_it_back_restores_that(rig):
    rig.server.plays(plan(step("a") | {"after": []}, step("b") | {"after": []}), writers("ab"))
    await rig.start(parallel=2)
    await rig.go("instruction")
    await rig.step("a")
    await rig.session.program.replan("Otherwise.")
    rig.server.plays(plan(step("c")), writers("abc"))
    await rig.go()
    assert sorted(rig.files()) == ["c1", "c2"]
    assert not rig.lane_refs
    rig.git("gc", "-q", "--prune=now")
    await rig.session.history.roll_back(rig.session.history.before_last_replan(), Scope())
    await rig.go()
    assert sorted(rig.files()) == ["a1", "a2", "b1", "b2"]


async def test_review_and_finish_follow_the_landings(rig):
    rig.server.model = lambda seen: verdicts(task="works") if "submit_review" in seen.tools else writers("ab")(seen)
    await rig.start_free("ab", review=True)
    await rig.step("a")
    await rig.step("b", "instruction")
    assert "has not landed: Title a" in (await rig.session.history.finish("early")).news
    await rig.go()
    await rig.session.history.finish("final")
    assert rig.git("log", "--format=%s", "-2", "final").split("\n") == ["Title a", "Title b"]
    assert sum(isinstance(event, ev.Reviewed) for event in rig.events) == 1


def test_every_line_says_whose_it_is(command):
    rig = command.rig
    rig.server.model = pursues(**{name: [write(name), shell(f"echo said {name}")] for name in "ab"})
    start = ("run", "Task.", "--program", rig.program_file("a", "b", after=[]), "--parallel", 2, "--no-sandbox")
    lines = list(map(json.loads, command(*start, "--check", "true", "--json").out.splitlines()))
    own = [line["event"] for line in lines if line["instruction"] == "i2"]
    assert {"agent", "request", "write", "tool", "output", "checks", "landing", "commit", "completed"} == set(own)
    assert [line["hash"] for line in lines if line["event"] == "commit"] == rig.commits("agent")
    assert all(line["instruction"] for line in lines if line["event"] in ("tool", "output", "write"))
    command("rollback", rig.git("rev-list", "--max-parents=0", "HEAD"), "--yes")
    shown = command("resume", "--headless").out
    assert "  #2    | said b\n" in shown
    assert shown.count("Write a\n") == 1
    assert "  #1  ✓ completed" in shown
