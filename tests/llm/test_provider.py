"""The real SDK against the loopback server: retries, errors, usage and local servers."""

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Retrying
from l2mac_tui.llm.apis.messages import Reader
from l2mac_tui.llm.model_protocol import Reply
from tests.support.calls import complete, write
from tests.support.rig import KEY, until
from tests.support.server import Turn


async def test_transient_faults_are_retried_and_their_calls_never_run(rig, no_waits):
    broken = [Turn([write("ghost")], breaks=how) for how in ("error", "silence", "hangup")]
    invalid = Turn([write("ghost")], stop="schema_enforcement_failed")
    await rig.run(Turn(status=529), *broken, write("real"), Turn(status=500), Turn(status=429), invalid, complete())
    assert list(rig.files()) == ["real"]
    assert [signal.attempt for signal in rig.signals if isinstance(signal, Retrying)] == [1, 2, 3, 4, 1, 2, 3]
    assert rig.state.spending.total.requests == 6  # a reply that broke off was still paid for


async def test_retries_end_in_a_halt(rig, no_waits):
    await rig.run(Turn(status=503), halt="api")
    assert len(rig.server.requests) == 9


async def test_a_countdown_can_be_cancelled(rig):
    rig.server.plays(Turn(status=429, headers={"retry-after": "200"}))
    await rig.start("a")
    rig.session.go("end")
    await until(lambda: any(isinstance(signal, Retrying) and signal.seconds == 200 for signal in rig.signals))
    await rig.session.interrupt()
    assert rig.state.phase == "paused"


@pytest.mark.parametrize(
    ("turn", "fix"),
    [
        (Turn(status=401, error={"message": f"bad key {KEY}"}), "ANTHROPIC_API_KEY"),
        (Turn(status=404), "--model"),
        (Turn(status=501, error={"message": "<html>No</html>"}), "status 501, with a web page for an answer"),
        (Turn(status=400), "scripted failure"),
        (Turn(status=429, error={"message": "You have reached your spend limit"}), "cannot spend"),
        (Turn(status=429, headers={"retry-after": "86400"}), "1440 minutes"),
    ],
)
async def test_a_permanent_error_halts_at_once(rig, turn, fix):
    await rig.run(turn, halt="api")
    assert len(rig.server.requests) == 1
    assert fix in rig.state.position.halt.reason
    assert KEY not in rig.state.position.halt.reason


async def test_a_local_server_needs_no_key_and_no_model_name(rig, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    rig.server.listing = [{"id": "tiny", "meta": {"n_ctx": 9000}}]
    await rig.run(complete())
    assert (rig.last.body["model"], rig.state.window) == ("tiny", 9000)
    assert "thinking" not in rig.last.body


async def test_llama_cpps_overflow_error_is_understood(rig):
    await rig.run(Turn(status=400, error={"type": "exceed_context_size_error", "n_ctx": 8192}), complete())
    assert rig.state.window == 8192


async def test_an_unknown_model_is_refused_before_anything_is_made(rig):
    rig.server.listing = [{"id": "tiny"}]
    with pytest.raises(Refusal, match=r"no model typo.*tiny"):
        await rig.start("a", model="typo")
    assert not rig.root.exists()


async def test_the_default_window_is_capped(rig):
    rig.server.stated_window = 1_000_000
    await rig.run(complete())
    assert rig.state.window == 200_000
    assert rig.last.body["thinking"] == {"type": "adaptive", "display": "summarized"}


def test_interleaved_blocks_are_assembled_by_index():
    def start(index, **block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    def piece(index, **delta):
        return {"type": "content_block_delta", "index": index, "delta": delta}

    assembly = Reader(reply := Reply(), lambda _: None)
    for event in (
        start(0, type="text", text=""),
        start(1, type="tool_use", id="x", name="t"),
        piece(1, type="input_json_delta", partial_json='{"a":'),
        piece(0, type="text_delta", text="hi"),
        piece(1, type="input_json_delta", partial_json="1}"),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ):
        assembly.take(event)
    assembly.finish()
    assert reply.content == [
        {"type": "text", "text": "hi"},
        {"type": "tool_use", "id": "x", "name": "t", "input": {"a": 1}},
    ]
