"""Planning, fresh agents, overflow and halts."""

import asyncio
import json
import threading

import pytest

from tests.support.calls import complete, delete, edit, plan, pursues, read, step, write
from tests.support.rig import until
from tests.support.server import Turn


async def test_a_task_is_planned_and_each_instruction_gets_a_fresh_agent(rig):
    first = Turn([write("a.txt", "one\n"), write("d/b.txt")], text="PRIVATE")
    second = [edit("a.txt", "one", "uno"), delete("d/b.txt")]
    await rig.run(plan(step("a"), step("b")), first, complete("HANDOVER"), second, complete(), names="")

    planner, a, _, b, last = rig.server.requests
    assert "submit_program" in planner.tools
    assert "write_file" not in planner.tools
    assert "submit_program" not in a.tools
    assert "Title b" in a.opening
    assert "<b>" not in json.dumps(a.body)
    assert len(b.messages) == 1
    assert "PRIVATE" not in json.dumps(b.body)
    assert all(text in b.opening for text in ("Do <b>.", "HANDOVER", "a.txt"))
    assert "The task." in b.system
    assert a.body["system"] == b.body["system"]
    assert "cache_control" in b.body["system"][0]
    assert any(block["type"] == "thinking" for block in last.blocks)
    assert rig.files() == {"a.txt": b"uno\n"}
    assert rig.git("status", "--porcelain") == ""
    trailer = "--format=%(trailers:key=L2MAC-Instruction,valueonly)"
    assert [rig.git("log", "-1", trailer, commit) for commit in rig.commits("agent")] == ["i1", "i1", "i2", "i2"]
    assert rig.state.phase == "done"
    assert rig.state.spending.total.requests == 5


@pytest.mark.parametrize("domain", ["codebase", "book"])
async def test_system_prompt_and_tools_stay_under_2000_tokens(rig, domain):
    await rig.run(complete(), domain=domain)
    assert rig.last.tokens < 2000


async def test_bad_calls_and_empty_replies_go_back_to_the_model(rig):
    bad = [("fly", {}), ("write_file", {"path": "x"}), read("missing.txt"), plan(step("z"))]
    await rig.run(bad, Turn(), Turn([("write_file", '{"path": ')]), Turn(text="Hm."), complete())
    assert rig.oks == [False] * 5
    assert "The tools are" in rig.texts[0]
    assert "content" in rig.texts[1]
    assert "JSON" in rig.texts[4]
    assert "complete_instruction" in rig.last.last_words
    assert not rig.files()


async def test_calls_after_an_accepted_completion_are_not_run(rig):
    await rig.run([write("a"), complete(), write("b")])
    assert list(rig.files()) == ["a"]
    assert len(rig.server.requests) == 1


@pytest.mark.parametrize("stop", ["max_tokens", "pause_turn"])
async def test_calls_run_only_when_the_reply_ended_in_them(rig, stop):
    await rig.run(Turn([write("half")], stop=stop), complete())
    assert rig.oks == [False]
    assert not rig.files()


def writer(rig, files):
    def model(seen):
        if seen.asks_for_summary:
            return Turn(text="PROGRESS-NOTE")
        return next((write(name, "some words\n" * 350) for name in files if not (rig.root / name).exists()), complete())

    return model


async def test_a_full_context_is_summarised_and_the_instruction_restarts(rig):
    rig.server.window = 8192
    await rig.run(writer(rig, [f"f{n}" for n in range(20)]), context_window=8192)
    assert len(rig.files()) == 20
    assert rig.server.overflows == 0
    assert len(rig.state.agents["i1"]) > 3
    assert "Do <a>." in rig.last.opening
    assert "PROGRESS-NOTE" in rig.last.opening


async def test_the_limit_that_a_server_reports_becomes_the_window(rig):
    rig.server.window = 8192
    await rig.run(writer(rig, [f"f{n}" for n in range(12)]))
    assert len(rig.files()) == 12
    assert rig.server.overflows == 1
    assert rig.state.window == 8192
    assert "Files changed for this instruction" in rig.last.opening


async def test_a_reply_that_fills_the_window_restarts_the_instruction(rig):
    await rig.run(Turn([write("cut")], stop="model_context_window_exceeded"), complete())
    assert len(rig.last.messages) == 1
    assert not rig.files()


async def test_a_conversation_that_the_server_rejects_gets_a_new_agent(rig):
    await rig.run(write("a"), Turn(status=400, error={"message": "messages.1: invalid thinking signature"}), complete())
    assert [agent.started.reason for agent in rig.state.agents["i1"]] == ["new", "rejected"]


async def test_a_long_task_and_a_large_store_fit_a_small_window(rig):
    rig.project({f"pkg{n // 50}/module_{n}.txt": "x" for n in range(5000)} | {"AGENTS.md": "HOUSE-RULE\n" * 2000})
    rig.server.window = 8192
    task = "\n".join(f"Line {n} of the task." for n in range(1, 5001))
    await rig.run(
        read(":task", offset=2500, limit=2),
        ("list_files", {"path": "pkg7"}),
        complete(),
        task=task,
        context_window=8192,
    )
    assert rig.texts[0].startswith("Line 2500 of the task.\nLine 2501")
    assert "module_350.txt" in rig.texts[1]
    assert "HOUSE-RULE" in rig.last.system
    assert rig.server.overflows == 0


async def test_a_first_message_that_cannot_fit_halts_before_any_request(rig):
    await rig.start("a", context_window=8192)
    await rig.session.program.edit("i1", "Long", "word " * 9000)
    await rig.go(halt="window")
    assert not rig.server.requests


async def test_earlier_summaries_are_bounded_and_can_be_read_in_full(rig):
    summaries = [complete(f"START{n} " + "detail " * 150 + f"END{n}") for n in range(14)]
    await rig.run(*summaries, read(":summaries"), complete(), names=[f"n{n}" for n in range(15)])
    assert "START0" in rig.last.opening
    assert "END13" in rig.last.opening
    assert len(rig.last.opening) < 6000
    assert "END3" not in rig.last.opening
    assert "END3" in rig.texts[0]


@pytest.mark.parametrize(
    "turns",
    [
        [write("same")],
        [Turn(text="Sure!")],
        [Turn()],
        [Turn([write("x")], stop="max_tokens")],
        [read("a"), read("b")] * 9,
    ],
    ids=["repeats", "talks", "is silent", "is cut off", "alternates"],
)
async def test_a_model_that_gets_nowhere_halts_within_ten_requests(rig, turns):
    await rig.run(*turns, halt="stuck")
    assert len(rig.server.requests) <= 10
    rig.server.plays(complete())
    await rig.go()


async def test_agents_that_only_add_instructions_halt(rig):
    again = ("revise_program", {"action": "add", "reason": "More.", "instructions": [step("a")]})
    await rig.run([again, complete()], halt="stuck")
    assert len(rig.server.requests) <= 10


async def test_restarts_with_no_progress_halt(rig):
    await rig.run(Turn(text="x", stop="model_context_window_exceeded"), halt="stuck")
    assert "restarted" in rig.state.position.halt.reason


async def test_resuming_gives_a_new_allowance_of_turns(rig):
    await rig.run(*(write(f"f{n}") for n in range(5)), complete(), max_turns=3, halt="turns")
    assert len(rig.server.requests) == 3
    await rig.reopen()
    await rig.go()


async def test_the_cost_limit_is_checked_before_every_request(rig):
    await rig.run(*(write(f"f{n}") for n in range(9)), complete(), max_cost=0.01, halt="cost")
    assert 0 < rig.state.spending.total.cost <= 0.01
    assert max(seen.body["max_tokens"] for seen in rig.server.requests) < 1000  # what a cent buys
    requests = len(rig.server.requests)
    await rig.go(halt="cost")
    assert len(rig.server.requests) == requests
    await rig.reopen(max_cost=1)
    await rig.go()


async def test_planning_is_inside_the_cost_limit(rig):
    await rig.run(plan(step("a")), names="", max_cost=0, halt="cost")
    assert not rig.server.requests


async def test_an_unknown_price_means_a_token_limit(rig):
    await rig.run(*(write(f"f{n}") for n in range(9)), model="mystery", max_tokens=4000, halt="tokens")
    assert rig.state.spending.total.unpriced <= 4000


async def test_a_refusal_halts_with_its_reason(rig):
    await rig.run(Turn([write("x")], stop="refusal", error={"stop_details": {"explanation": "WHY"}}), halt="refusal")
    assert "WHY" in rig.state.position.halt.reason
    assert not rig.files()
    assert rig.state.spending.total.requests == 1


async def test_a_question_halts_and_its_answer_reaches_every_later_agent(rig):
    await rig.run([("ask_user", {"question": "Which port?"}), write("early")], complete(), names="ab", halt="question")
    rig.session.message("8123")
    await rig.go()
    answered, later = rig.server.requests[1:]
    assert "8123" in answered.last_words
    assert "Which port?" in later.opening
    assert "8123" in later.opening
    assert not rig.files()


async def test_a_message_sent_during_the_last_reply_is_read_before_completing(rig):
    rig.server.plays(Turn([complete()], hold=(hold := threading.Event())), complete())
    await rig.start("a")
    running = rig.session.go("end")
    await until(lambda: rig.server.requests)
    rig.session.message("ONE MORE THING")
    hold.set()
    await running
    assert "ONE MORE THING" in rig.last.last_words
    assert rig.state.done


async def test_an_interrupt_drops_the_reply_but_counts_its_cost(rig):
    rig.server.plays(Turn([write("late", "x" * 900)], hold=(hold := threading.Event())), complete())
    await rig.start("a")
    rig.session.go("end")
    await until(lambda: any(type(signal).__name__ == "Delta" for signal in rig.signals))
    await asyncio.wait_for(rig.session.interrupt(), 10)
    hold.set()
    assert rig.state.phase == "paused"
    assert rig.state.spending.total.cost > 0
    await rig.go()
    assert not rig.files()


async def test_stepping_breakpoints_and_skips(rig):
    rig.server.model = pursues(a=[write("a")], b=[write("b")], c=[write("c")], d=[write("d")])
    await rig.start(*"abcd")
    await rig.go("turn")
    assert rig.statuses[0] == "active"
    assert len(rig.server.requests) == 1
    await rig.go("instruction")
    assert rig.statuses[:2] == ["done", "pending"]
    await rig.session.program.toggle_skip("i3")
    rig.session.program.toggle_breakpoint("i4")
    await rig.go("breakpoint")
    assert rig.statuses == ["done", "done", "skipped", "pending"]
    await rig.go("breakpoint")
    assert sorted(rig.files()) == ["a", "b", "d"]


async def test_a_new_model_takes_over_in_a_new_agent(rig):
    rig.server.plays(write("a"), complete())
    await rig.start("a")
    await rig.go("turn")
    await rig.reopen(model="claude-opus-5-6")
    await rig.go()
    assert rig.last.body["model"] == "claude-opus-5-6"
    assert len(rig.last.messages) == 1
