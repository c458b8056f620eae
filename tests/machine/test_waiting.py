"""Waiting out a rate limit or an outage."""

import time
from datetime import UTC, datetime

import pytest

from l2mac_tui.errors import Halt
from l2mac_tui.journal.events import Retrying
from l2mac_tui.llm.model_protocol import ModelError
from l2mac_tui.llm.reset_times import seconds_to_wait
from l2mac_tui.machine import retries
from l2mac_tui.reports import narration, status
from tests.support.calls import complete, write
from tests.support.rig import until
from tests.support.server import Turn


def waits_until_it_halts(monkeypatch, max_wait, *, paid=False, **details):
    """The clock moves by each wait."""
    now = [0.0]
    monkeypatch.setattr(retries, "time", type("Clock", (), {"time": lambda: now[0]}))
    error = ModelError("transient", "Down.", **details)
    error.was_paid_for = paid
    counter = retries.Retries()
    waits = []
    with pytest.raises(Halt) as halt:
        while True:
            waits.append(counter.seconds_after(error, max_wait))
            now[0] += waits[-1]
    return waits, str(halt.value)


def test_an_outage_is_waited_out_for_exactly_the_limit(monkeypatch):
    waits, reason = waits_until_it_halts(monkeypatch, 10)
    assert waits == [0.5, 1, 2, 4, 8, 16, 30, 30, *[60] * 8, 28.5]
    assert "10 minutes of --max-wait" in reason
    assert waits_until_it_halts(monkeypatch, 0)[0] == []


def test_a_named_time_is_waited_for_unless_it_is_past_the_limit(monkeypatch):
    waits, reason = waits_until_it_halts(monkeypatch, 25, retry_after=600)
    assert waits == [600, 600]
    assert "10 minutes; resume then, or raise --max-wait" in reason


def test_a_night_buys_few_broken_replies(monkeypatch):
    assert len(waits_until_it_halts(monkeypatch, 720, paid=True)[0]) == 17
    assert len(waits_until_it_halts(monkeypatch, 720, is_models_fault=True)[0]) == 8


@pytest.mark.parametrize(
    ("headers", "error", "seconds"),
    [
        ({}, {"details": [{"@type": "google.rpc.RetryInfo", "retryDelay": "45.83s"}]}, 45.83),
        ({}, {"message": "Rate limit reached. Please try again in 7m12.5s. Visit the page."}, 432.5),
        ({}, {"message": "Please retry after 20 seconds."}, 20),
        ({}, {"message": "Try again in 350ms"}, 0.35),
        ({}, {"message": "Your quota will reset after 2h."}, 7200),
        ({}, {"message": "Try again in a while, or with 5 messages"}, None),
        ({"retry-after": "9"}, {"message": "Try again in 2s"}, 9),
        ({"retry-after": "inf"}, {}, None),
        ({"retry-after": "nan"}, {}, None),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, {}, 360),
        ({"x-ratelimit-remaining-tokens": "7", "x-ratelimit-reset-tokens": "6m0s"}, {}, None),
    ],
)
def test_each_way_to_name_a_wait(headers, error, seconds):
    assert seconds_to_wait(headers, error) == pytest.approx(seconds)


def test_each_way_to_name_a_moment():
    soon = time.time() + 1000
    as_date = datetime.fromtimestamp(soon, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    headers = {"anthropic-ratelimit-tokens-remaining": "0", "anthropic-ratelimit-tokens-reset": as_date}
    assert seconds_to_wait(headers, {}) == pytest.approx(1000, abs=60)
    in_body = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(soon * 1000))}
    assert seconds_to_wait({}, {"metadata": {"headers": in_body}}) == pytest.approx(1000, abs=60)


async def test_a_run_outlasts_more_failures_than_the_quick_retries(rig, no_waits, monkeypatch):
    monkeypatch.setattr(retries, "_WAIT_IN_AN_OUTAGE", 0)
    await rig.run(*[Turn(status=503)] * 12, write("f"), complete(), max_wait=5)
    assert rig.state.done


@pytest.mark.parametrize(
    "turn",
    [
        Turn(status=429, error={"message": "You have reached your spend limit"}, headers={"retry-after": "5"}),
        Turn(status=401, error={"type": "api_error"}, headers={"x-should-retry": "true"}),
    ],
)
async def test_a_spending_limit_or_a_bad_key_is_never_waited_for(rig, turn):
    await rig.run(turn, halt="api", max_wait=60)
    assert len(rig.server.requests) == 1


@pytest.mark.parametrize("lanes", [1, 2])
async def test_a_detached_run_says_what_it_waits_for_and_a_pause_ends_the_wait(rig, lanes):
    rig.server.plays(Turn(status=429, headers={"retry-after": "3600"}, error={"message": "Slow down"}))
    await rig.start_free("ab", parallel=lanes)
    rig.session.detach()
    going = rig.session.go("end")
    await until(lambda: isinstance(rig.state.last_retry, Retrying))
    waiting = status.as_json(rig.state, rig.root, 1)["waiting"]
    assert "Slow down" in waiting["reason"]
    assert datetime.fromisoformat(waiting["until"]).timestamp() == pytest.approx(time.time() + 3600, abs=60)
    assert "Waiting until " in narration.wait_at(rig.state, time.time())

    rig.session.set_pausing(on=True)
    await going
    assert rig.state.phase == "paused"
    assert status.as_json(rig.state, rig.root, 1)["waiting"] is None
    assert rig.state.settings.max_wait is None  # so a later run at the terminal does not wait all night
