"""Where particular services differ from the rest, against the scripted server with each one's rule turned on."""

import pytest

from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.settings import Settings
from l2mac_tui.llm import quirks
from l2mac_tui.llm.failures import failure
from tests.support.calls import ASK, complete, read, write
from tests.support.pictures import picture
from tests.support.server import Turn


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"):
        monkeypatch.setenv(name, "made-up-key-of-the-provider")


def understood(status, error, sent=None):
    return failure(status, {"error": error}, {}, endpoint_of("openai-chat", Settings()), sent or {})


@pytest.mark.parametrize(
    ("model", "habit"), [("openai-chat:m", "mistral"), ("m", "mistral template"), ("openai:m", "mistral")]
)
async def test_a_server_that_wants_a_reply_after_each_result_is_refused_only_once(rig, model, habit):
    rig.server.habits = {habit}
    await rig.run(ASK, ASK, complete(), model=model, halt="question")
    rig.session.message("First answer.")
    await rig.go(halt="question")
    await rig.reopen()
    rig.session.message("Second answer.")
    await rig.go()
    assert rig.server.refusals == 1
    assert rig.last.last_words.endswith("Second answer.")


async def test_mistral_takes_a_picture_from_a_tool_and_the_ids_that_we_make_up(rig):
    rig.project({"a.png": picture()})
    rig.server.habits = {"mistral", "no ids"}
    await rig.run(read("a.png"), complete(), model="openai-chat:m")
    assert len(rig.last.pictures) == 1


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, {"type": "too_many_requests", "message": "Too Many Requests"}),
        (429, {"code": "no_capacity", "message": "The system is at capacity"}),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "Slow down"}),
        (429, {"code": "429", "message": "Slow down"}),
        (429, "Rate limit reached"),
        (429, {"code": 1302, "message": "Rate limit reached"}),
        (429, {"type": "rate_limit_error", "code": 400, "message": "No"}),
        (529, {"type": "error", "message": "Overloaded"}),
        (503, {"type": "upstream_error", "message": "service unavailable"}),
        (504, {"status": "DEADLINE_EXCEEDED", "message": "No"}),
        (429, {"code": "insufficient_quota", "message": "No"}),
        (529, {"type": "overloaded_error", "message": "Overloaded"}),
        (500, {"type": "server_error", "message": "Oops"}),
        (401, {"type": "invalid_request_error", "code": "invalid_api_key", "message": "No"}),
        (403, {"type": "permission_error", "message": "No"}),
        (404, {"type": "not_found_error", "message": "No such model"}),
        (413, {"type": "request_too_large", "message": "No"}),
        (400, {"type": "invalid_request_error", "message": "No"}),
    ],
)
def test_an_error_inside_a_stream_means_what_it_does_outside(status, error):
    inside, outside = understood(200, error), understood(status, error)
    assert (str(inside), vars(inside)) == (str(outside), vars(outside))


async def test_azures_limit_inside_a_stream_is_waited_out_for_as_long_as_it_says(rig, no_waits):
    limit = {"code": "no_capacity", "message": "Busy", "headers": {"Retry-After-Ms": "20"}}
    await rig.run(Turn(breaks="error", error=limit), complete(), model="azure:m")
    assert rig.state.last_retry.seconds == 0.02


@pytest.mark.parametrize(
    ("name", "shown", "given", "window"),
    [
        ("big:cloud", {}, None, 131_072),
        ("alias", {"remote_host": "https://ollama.com:443"}, 100_000, 100_000),
        ("big:cloud", {}, 500_000, 131_072),
        ("alias", {}, None, 4096),  # a local model is loaded with less than it could take
        ("alias", {}, 32_000, 32_000),
    ],
)
async def test_ollamas_window_where_no_loaded_model_states_it(rig, name, shown, given, window):
    facts = {"general.architecture": "glm5.2", "glm5.2.context_length": 131_072}
    rig.server.listing = [{"id": "alias:latest", "owned_by": "library"}]
    rig.server.pages["/api/show"] = (200, {"model_info": facts, **shown})
    await rig.start("a", model=f"ollama:{name}", context_window=given)
    assert rig.state.window == window


@pytest.mark.parametrize(
    ("model", "usual"),
    [("gemini:gemini-9-pro", 200_000), ("azure:mine", 128_000), ("foundry:mine", 200_000), ("openai:gpt-4o", 128_000)],
)
async def test_a_window_that_no_server_states_gives_way_to_the_users(rig, model, usual):
    rig.server.listing = []
    await rig.start("a", model=model)
    assert rig.state.window == usual
    rig.session.change_settings({"context_window": 1_500_000})
    await rig.session.look_up_model()
    assert rig.state.window == 1_500_000


def test_an_open_model_at_a_local_server_has_no_usual_window():
    assert quirks.usual_window("gpt-oss-20b", "openai-chat", is_own_service=False) is None


@pytest.mark.parametrize("model", ["openrouter:~anthropic/claude-sonnet-latest", "openai-chat:claude-sonnet-5-6"])
async def test_claude_at_a_gateway_is_cached(rig, model):
    rig.server.habits = {"cache on request"}
    await rig.run(write("a"), complete(), model=model)
    assert rig.state.spending.total.cache_read


async def test_a_gateway_that_refuses_the_cache_is_asked_without(rig):
    await rig.run(write("a"), complete(), model="openai-chat:claude-sonnet-5-6")
    assert rig.server.refusals == 1


async def test_an_older_claude_under_a_name_of_the_users_is_asked_without_thinking(rig):
    rig.server.habits = {"no adaptive thinking"}
    await rig.run(write("a"), complete(), model="foundry:mine")
    assert rig.server.refusals == 1


def test_ollamas_refusal_to_think_is_about_the_effort():
    error = understood(400, '"tiny" does not support thinking', {"reasoning_effort": "low"})
    assert (error.kind, error.field) == ("field", "reasoning_effort")


async def test_kimis_overflow_teaches_the_window(rig):
    rig.server.habits, rig.server.window = {"kimi"}, 9000
    await rig.run(write("a", "word " * 8000), complete(), model="openai-chat:m", context_window=50_000)
    assert (rig.server.overflows, rig.state.window) == (1, 9000)


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("prompt token count of 130000 exceeds the limit of 128000", 128000),
        ("Range of input length should be [1, 30720]", 30720),
        ("invalid params, context window exceeds limit (2013)", None),
        ("Prompt exceeds max length", None),
    ],
)
def test_overflow_at_more_services(words, window):
    error = understood(400, words)
    assert (error.kind, error.window) == ("overflow", window)
