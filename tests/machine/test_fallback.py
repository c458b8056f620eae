"""A fallback model takes over a job that the first one cannot finish."""

import json

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.reports import narration
from tests.support.calls import ASK, complete, job_of, plan, pursues, read, step, verdicts, write
from tests.support.screen import seated
from tests.support.server import Server, Turn

WEAK, MIDDLE, STRONG = "claude-haiku-4-5", "claude-sonnet-5-6", "claude-opus-5-6"
WORK = pursues(a=[write("a")], b=[write("b")])
DOWN = Turn(status=529)


def failing(turn, *models, job="a"):
    """These models get nowhere with that job."""
    return lambda seen: turn if seen.body["model"] in models and job_of(seen) == job else WORK


def route(rig):
    """Each job's models, in order."""
    return list(dict.fromkeys((job_of(seen), seen.body["model"]) for seen in rig.server.requests))


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        (read("missing"), "stuck"),
        (Turn(text="Hm."), "stuck"),
        (lambda seen: write(f"f{len(seen.messages)}"), "turns"),
        (DOWN, "down"),
        (Turn(status=429, headers={"retry-after": "3600"}), "down"),
        (Turn(status=402), "down"),
    ],
    ids=["repeats", "talks", "turns", "outage", "long limit", "no credit"],
)
async def test_it_takes_the_instruction_and_the_next_starts_on_the_first_model(rig, no_waits, turn, cause):
    await rig.run(failing(turn, WEAK), names="ab", model=WEAK, fallback_model=STRONG, max_turns=6)
    assert route(rig) == [("a", WEAK), ("a", STRONG), ("b", WEAK)]
    assert [each.cause for each in rig.state.fallbacks] == [cause]
    opening = next(seen.opening for seen in rig.server.requests if seen.body["model"] == STRONG)
    assert "An earlier agent began this" in opening
    assert ("could not finish" in opening) == (cause != "down")
    assert ("No file has been changed" in opening) == (cause != "turns")
    assert ("read_file missing (failed)" in opening) == (turn == read("missing"))


async def test_each_is_tried_in_order_and_a_resume_stays_with_the_last(rig):
    await rig.run(failing(read("no"), WEAK, MIDDLE, STRONG), model=WEAK, fallback_model=[MIDDLE, STRONG], halt="stuck")
    assert route(rig) == [("a", WEAK), ("a", MIDDLE), ("a", STRONG)]
    await rig.reopen()
    rig.server.plays(complete())
    await rig.go()
    assert rig.last.body["model"] == STRONG


async def test_after_an_outage_of_all_a_resume_tries_the_first_again(rig, no_waits):
    await rig.run(DOWN, model=WEAK, fallback_model=STRONG, halt="api")
    rig.server.plays(complete())
    await rig.go()
    assert rig.last.body["model"] == WEAK


async def test_a_question_keeps_the_fallback_and_a_rollback_returns_to_the_first_model(rig, no_waits):
    turns = iter([write("a"), ASK])
    await rig.run(
        lambda seen: DOWN if seen.body["model"] == WEAK else next(turns, complete()),
        model=WEAK, fallback_model=STRONG, halt="question",
    )  # fmt: skip
    await rig.go()
    assert len(rig.state.fallbacks) == 1
    await rig.roll_back_all()
    assert (rig.state.choice, rig.state.fallbacks) == (WEAK, [])


@pytest.mark.parametrize("turn", [Turn(status=401), Turn(status=400), Turn(stop="refusal"), ASK])
async def test_what_needs_the_user_is_not_passed_on(rig, turn):
    rig.server.plays(turn)
    await rig.start("a", model=WEAK, fallback_model=STRONG)
    await rig.session.go("end")
    assert (rig.state.phase, route(rig)) == ("halted", [("a", WEAK)])


async def test_the_planner_and_the_reviewer_fall_back_too(rig):
    def model(seen):
        if "complete_instruction" in seen.tools:
            return WORK
        if seen.body["model"] == WEAK:
            return Turn(text="Hm.")
        return plan(step("a")) if "submit_program" in seen.tools else verdicts(task="untested")

    await rig.run(model, names="", model=WEAK, fallback_model=STRONG, review=True)
    assert [each.job for each in rig.state.fallbacks] == ["planner", "reviewer"]
    assert list(rig.state.spending.by_job_and_model["i1"]) == [WEAK]


async def test_only_the_lane_that_is_stuck_changes_model(rig):
    rig.server.plays(failing(read("no"), WEAK))
    await rig.start_free("ab", model=WEAK, fallback_model=STRONG)
    await rig.go()
    assert sorted(route(rig)) == [("a", WEAK), ("a", STRONG), ("b", WEAK)]


@pytest.mark.parametrize("parallel", [1, 2])
async def test_another_provider_takes_over_from_a_server_that_was_never_up(rig, no_waits, parallel):
    gone = Server()
    gone.stop()
    rig.server.plays(WORK)
    options = {"model": "openai-chat:local", "base_url": gone.url, "fallback_model": STRONG, "parallel": parallel}
    await rig.start_free("ab", **options)
    rig.session.detach()  # so it would otherwise wait all night
    await rig.go()
    assert sorted(route(rig)) == [("a", STRONG), ("b", STRONG)]


async def test_the_cost_limit_covers_every_model(rig):
    prices = {WEAK: {"input": 1, "output": 1}, STRONG: {"input": 5000, "output": 1}}
    await rig.run(failing(read("no"), WEAK), model=WEAK, fallback_model=STRONG, prices=prices, max_cost=1, halt="cost")
    assert route(rig) == [("a", WEAK)]


async def test_a_missing_key_or_price_is_found_at_the_start_and_at_a_resume(rig):
    with pytest.raises(Refusal, match="No credentials for openai"):
        await rig.start("a", fallback_model="openai:gpt-6-luna")
    with pytest.raises(Refusal, match="price of mine is unknown"):
        await rig.start("a", fallback_model="mine", max_cost=1)
    await rig.start("a", fallback_model="mine")
    assert "price of the fallback mine is unknown" in narration.cautions(rig.state)[0]
    await rig.reopen(max_cost=1)
    await rig.go(halt="cost")
    await rig.reopen(fallback_model=["openai:gpt-6-luna"])
    await rig.go(halt="api")
    assert rig.state.position.halt.key_for == "openai:gpt-6-luna"
    assert not rig.server.requests


def test_the_output_and_the_reports_say_who_did_what_and_why(command, server, tmp_path):
    server.plays(failing([write("f"), read("no")], WEAK))
    ran = command.run("a", "b", flags=["--model", WEAK, "--fallback-model", STRONG])
    assert f"{STRONG} takes over, because {WEAK} was stuck. The model keeps repeating" in ran.out
    rows = json.loads(command("report", "--json").out)["models"]
    assert [(row["job"], row["model"]) for row in rows] == [("i1", WEAK), ("i1", STRONG), ("i2", WEAK)]
    assert (rows[0]["fell_back"]["to"], rows[1]["fell_back"], rows[1]["writes"]) == (STRONG, None, 1)
    assert all(row["usage"]["cost_usd"] > 0 for row in rows)
    assert "was stuck" in command("report").out
    command("report", "--html", tmp_path / "page.html")
    assert "It was stuck" in (tmp_path / "page.html").read_text()


async def test_the_screen_sets_a_fallback_for_a_halted_run_and_shows_what_each_model_did(rig):
    rig.server.plays(failing(read("no"), WEAK))
    async with seated(rig, rig.spec("a", model=WEAK)) as seat:
        await seat.drive("space")
        await seat.press("comma", *["tab"] * 6)
        await seat.type(f"{STRONG}, {MIDDLE}")
        await seat.press("enter")
        await seat.drive("space")
        await seat.is_told(f"{STRONG} takes over")
        await seat.press("k")
        await seat.sees(
            f"{STRONG}, agent 2 of 2: a fallback model took over", f"On {STRONG}", "2 requests, 1 write, $0.0"
        )
