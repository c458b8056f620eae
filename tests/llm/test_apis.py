"""Every provider through its real SDK, against the loopback server, with made-up credentials."""

import json
import threading

import pytest

from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.settings import Settings, config_file, load_config
from l2mac_tui.journal.events import Retrying
from l2mac_tui.llm import apis
from l2mac_tui.llm.model_protocol import RequestOptions
from l2mac_tui.machine import silence
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.signals import Waiting
from tests.support import dialects
from tests.support.calls import complete, plan, read, shell, step, write
from tests.support.rig import KEY, until
from tests.support.screen import seated
from tests.support.server import Turn

OWN_KEY = "made-up-key-of-the-provider"
PROVIDERS = {
    "openai:m": ("OPENAI_API_KEY", "/v1/responses"),
    "openai-chat:m": ("OPENAI_API_KEY", "/v1/chat/completions"),
    "azure:m": ("AZURE_OPENAI_API_KEY", "/openai/v1/responses"),
    "openrouter:m": ("OPENROUTER_API_KEY", "/v1/chat/completions"),
    "gemini:m": ("GEMINI_API_KEY", "/v1/chat/completions"),
    "ollama:m": ("OLLAMA_API_KEY", "/v1/chat/completions"),
    "bedrock:anthropic.claude-sonnet-5-6": ("AWS_SECRET_ACCESS_KEY", "/invoke-with-response-stream"),
    "vertex:claude-sonnet-5-6": ("CLOUDSDK_AUTH_ACCESS_TOKEN", "/models/claude-sonnet-5-6:streamRawPredict"),
    "foundry:claude-sonnet-5-6": ("ANTHROPIC_FOUNDRY_API_KEY", "/v1/messages"),
}
OPENAIS = pytest.mark.parametrize("model", ["openai:m", "openai-chat:m"])


@pytest.fixture(autouse=True)
def clouds(monkeypatch, server):
    server.listing = [{"id": "m", "max_model_len": 100_000}]
    regions = {"AWS_REGION": "us-east-1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "made-up"}
    for name, value in {**regions, "AWS_ACCESS_KEY_ID": "MADEUP"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("model", PROVIDERS)
async def test_a_run_with_cut_off_and_broken_replies_and_only_its_own_key(rig, monkeypatch, no_waits, model):
    variable, route = PROVIDERS[model]
    for name, _ in PROVIDERS.values():
        monkeypatch.setenv(name, OWN_KEY if name == variable else f"OTHERS-{name}")
    for name in ("ANTHROPIC_CUSTOM_HEADERS", *["OPENAI_CUSTOM_HEADERS"] * (not model.startswith("openai"))):
        monkeypatch.setenv(name, "X-Gateway: OTHERS-header\nAuthorization: OTHERS-token")
    text = "one\u2028two é\n"
    await rig.run(
        Turn([write("half", "x" * 100)], stop="max_tokens"),
        *(Turn([write("ghost")], breaks=how) for how in ("error", "silence")),
        Turn([write("a", text), write("b"), read("nothing")], text="Writing."),
        shell(f"env; echo {OWN_KEY[:5]}''{OWN_KEY[5:]}"),
        complete(),
        model=model,
    )
    assert rig.files() == {"a": text.encode(), "b": b"text\n"}
    assert rig.oks == [False, True, True, False, True]
    assert rig.last.path.endswith(route)
    assert rig.state.spending.by_model[model].requests == 6
    assert f"[{variable}]" in rig.texts[-1]
    assert "OTHERS" not in rig.texts[-1]
    assert OWN_KEY not in json.dumps(rig.last.sent)
    sent = str(rig.server.headers)
    assert "OTHERS" not in sent
    assert KEY not in sent
    assert ("MADEUP/" if "bedrock" in model else OWN_KEY) in sent
    assert all(OWN_KEY.encode() not in path.read_bytes() for path in rig.journal.path.parent.glob("run-*"))


@pytest.mark.parametrize("model", PROVIDERS)
def test_doctor_makes_a_round_trip(command, server, monkeypatch, model):
    monkeypatch.setattr("l2mac_tui.cli.doctor.Doctor._probe_python", lambda self: self._probe_toolchains())
    monkeypatch.setenv(PROVIDERS[model][0], OWN_KEY)
    server.plays(("ping", {}), Turn(text="pong"))
    out = command("doctor", "--live", "--no-sandbox", "--model", model, "--base-url", server.url).out
    assert f"{model} made a tool call and took its result" in out
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "habits", ["stop", "index 0", "no index", "no ids,index 0", "reasoning_content", "reasoning_details", "signature"]
)
async def test_the_habits_of_chat_servers(rig, habits):
    rig.server.habits = set(habits.split(","))
    rig.server.plays([write("a", "x" * 99), ("run_checks", {}), write("b")], complete())
    await rig.start("a", model="openai-chat:m")
    await rig.go("turn")
    await rig.reopen()
    await rig.go()
    assert rig.files() == {"a": b"x" * 99, "b": b"text\n"}
    assert rig.oks == [True] * 3


@OPENAIS
async def test_cached_tokens_are_part_of_the_prompt_and_the_raw_view_is_what_was_sent(rig, model):
    await rig.run(write("a"), complete(), model=model, effort="high")
    usage = rig.state.spending.total
    (agent,) = rig.state.agents["i1"]
    assert usage.prompt == sum(seen.tokens for seen in rig.server.requests)
    assert (usage.cache_read, usage.output) == (rig.last.tokens // 2, 100)
    assert "high" in json.dumps(rig.last.sent)
    assert (
        apis.encode(context_window.request(rig.journal, agent, RequestOptions(agent.messages[3].max_tokens), 3))
        == rig.last.sent
    )


@OPENAIS
async def test_a_server_that_counts_nothing_still_meets_the_limit(rig, model):
    rig.server.habits = {"no usage"}
    await rig.run(*(write(f"f{n}") for n in range(30)), model=model, max_tokens=6000, halt="tokens")
    assert 3000 < sum(seen.tokens for seen in rig.server.requests) < 6000


@OPENAIS
async def test_a_call_is_required_only_after_a_turn_with_none_and_a_filter_halts(rig, model):
    await rig.run(Turn(text="Sure."), write("a"), Turn(stop="refusal"), model=model, halt="refusal")
    assert [seen.sent.get("tool_choice") for seen in rig.server.requests] == [None, "required", None]


@pytest.mark.parametrize(
    ("model", "field", "error"),
    [
        ("openai-chat:m", "tool_choice", {"message": "deepseek-reasoner does not support this tool_choice"}),
        ("openai-chat:m", "stream_options", {"message": "Unrecognized request argument supplied: stream_options"}),
        (
            "openai-chat:m",
            "max_tokens",
            {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."},
        ),
        ("openai:m", '"auto"', {"message": "Your organization must be verified.", "param": "reasoning.summary"}),
        ("m", "eager_input_streaming", {"message": "tools.3.eager_input_streaming: Extra inputs are not permitted"}),
    ],
)
async def test_an_optional_field_that_a_server_refuses_is_left_out_from_then_on(rig, model, field, error):
    refused = []
    rig.server.refuses = lambda body: field in json.dumps(body) and not refused.append(1) and error
    rig.server.plays(Turn(text="Sure."), write("a"), Turn(text="So."), complete())
    await rig.start("a", model=model)
    await rig.go("turn")
    await rig.reopen()
    await rig.go()
    assert len(refused) == 1
    assert "summary" in json.dumps(rig.last.sent["tools"])


async def test_a_reply_limit_that_the_server_names_is_kept_to(rig):
    too_long = {"message": "max_tokens is too large: 32000. This model supports at most 16384 completion tokens."}
    rig.server.refuses = lambda body: body["max_tokens"] > 16384 and too_long
    await rig.run(write("a"), complete(), model="openai-chat:m")
    assert rig.last.sent["max_tokens"] == 16384
    assert len(rig.state.agents["i1"]) == 1


async def test_a_server_that_counts_the_reply_limit_against_its_window_costs_no_restart(rig):
    rig.server.listing = [{"id": "m", "max_model_len": 8192}]
    full = "This model's maximum context length is 8192 tokens and your request has 3000 input tokens."
    rig.server.refuses = lambda body: body["max_tokens"] > 5192 and {"message": full}
    await rig.run(write("a"), complete(), model="openai-chat:m")
    assert len(rig.state.agents["i1"]) == 1
    assert rig.state.window == 8192


def test_a_provider_of_the_users_own(command, server, monkeypatch):
    config_file().parent.mkdir(parents=True)
    config_file().write_text(
        f'[providers.gateway]\napi = "messages"\nbase_url = "{server.url}/v1/"\nkey_variable = "GATEWAY_KEY"\n'
        'window = 20000\nleave_out = ["cache_control", "eager_input_streaming"]\nprice = {input = 1000, output = 0}\n'
    )
    assert "Set GATEWAY_KEY" in command.run("a", flags=["--model", "gateway:m"], status=2).err
    monkeypatch.setenv("GATEWAY_KEY", OWN_KEY)
    server.plays(write("a", '{"cache_control": 1}'), shell(f"echo {OWN_KEY[:5]}''{OWN_KEY[5:]}"), complete())
    command.run("a", flags=["--model", "gateway:m"])
    usage = json.loads(command("status", "--json").out)["usage"]
    sent = command.rig.last.sent
    assert usage["cost_usd"] == pytest.approx(usage["input_tokens"] / 1000)
    assert sent["max_tokens"] < 20000
    assert '"cache_control": {' not in json.dumps(sent)
    assert "eager" not in json.dumps(sent)
    assert server.keys == {f"Bearer {OWN_KEY}"}
    assert command.rig.texts[1].startswith("[GATEWAY_KEY]")


@pytest.mark.parametrize(
    ("spoken", "model", "advice"),
    [
        ("chat", "m", "--model openai-chat:m"),
        ("chat", "openai:m", "--model openai-chat:m"),
        ("messages", "openai-chat:m", "anthropic:m"),
    ],
)
async def test_a_server_that_speaks_another_api_gets_the_prefix_named(rig, spoken, model, advice):
    rig.server.apis = {spoken}
    await rig.run(complete(), model=model, halt="api")
    assert advice in rig.state.position.halt.reason


async def test_an_unknown_route_that_is_answered_with_200(rig):
    rig.server.pages["/v1/messages"] = 200, {"error": "Unexpected endpoint or method. Returning 200 anyway"}
    await rig.run(complete(), model="m", halt="api")
    assert "openai-chat:m" in rig.state.position.halt.reason


@pytest.mark.parametrize("model", ["m", "openai:m", "openai-chat:m"])
async def test_a_stream_that_stalls_is_reported_and_retried(rig, monkeypatch, no_waits, model):
    monkeypatch.setattr(silence, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(silence, "STALL_SECONDS", 0.1)
    await rig.run(Turn([write("ghost")], hold=(hold := threading.Event())), complete(), model=model)
    hold.set()
    heard = [signal for signal in rig.signals if isinstance(signal, Waiting | Retrying)]
    retry = next(n for n, signal in enumerate(heard) if isinstance(signal, Retrying))
    assert "silent" in heard[retry - 1].what
    assert "stopped for" in heard[retry].reason
    assert not rig.files()
    assert rig.state.spending.total.requests == 2


ASK = "ask_user", {"question": "Go on?"}


@pytest.mark.parametrize(
    ("status", "message"),
    [(404, "No endpoints support the provided 'tool_choice' value."), (400, "Thinking cannot go with tool choice any")],
)
async def test_a_server_that_will_not_force_a_call_is_asked_without(rig, status, message):
    turns = iter([Turn(text="Let me think."), complete()])
    rig.server.model = lambda seen: (
        Turn(status=status, error={"message": message}) if "tool_choice" in seen.sent else next(turns)
    )
    await rig.start("a", model="openai-chat:m")
    await rig.go()
    assert rig.statuses == ["done"]
    assert "tool_choice" in rig.notices


def test_doctor_takes_the_nearest_effort_as_a_run_does(command, server):
    refusal = {"message": "'max' is not supported. Supported values are: 'low', 'high'.", "param": "reasoning.effort"}
    server.refuses = lambda body: refusal if body["reasoning"].get("effort") == "max" else None
    server.plays(("ping", {}))
    flags = ("--model", "openai:m", "--effort", "max", "--base-url", server.url)
    assert "made a tool call" in command("doctor", "--live", "--no-sandbox", *flags).out


async def test_a_refused_effort_gives_way_to_the_nearest_and_can_be_unset(rig):
    refusal = {"message": "'max' is not supported. Supported values are: 'low', 'high'.", "param": "reasoning.effort"}
    rig.server.refuses = lambda body: refusal if body["reasoning"].get("effort") == "max" else None
    await rig.run(ASK, ASK, complete(), model="openai:m", effort="max", halt="question")
    await rig.reopen(effort="low")
    await rig.go(halt="question")
    await rig.reopen(effort="default")
    await rig.go()
    assert [seen.sent["reasoning"].get("effort") for seen in rig.server.requests][-3:] == ["high", "low", None]


async def test_a_model_with_no_effort_is_asked_without(rig):
    refusal = {"message": "This model does not support the effort parameter."}
    rig.server.refuses = lambda body: refusal if "output_config" in body else None
    await rig.run(complete(), effort="high", model="m")
    assert rig.statuses == ["done"]


async def test_a_status_code_or_a_date_in_a_refusal_is_no_reply_limit(rig):
    refusal = {"message": "Error code: 400 - Unsupported parameter for m-2024-08-06: 'max_tokens'. Use another."}
    rig.server.refuses = lambda body: refusal if "max_tokens" in body else None
    await rig.run(complete(), model="openai-chat:m")
    assert rig.last.sent["max_completion_tokens"] == 32_000


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Request too large for m in organization o on tokens per min (TPM): Limit 20000, Requested 33000."),
        (402, "This request requires more credits. You requested up to 32000 tokens, but can only afford 20000"),
    ],
)
async def test_a_request_that_is_too_large_for_the_account_is_made_smaller(rig, status, message):
    refusal = Turn(status=status, error={"message": message})
    rig.server.model = lambda seen: refusal if seen.sent["max_tokens"] > 20_000 else complete()
    await rig.start("a", model="openai-chat:m")
    await rig.go()
    assert rig.statuses == ["done"]
    assert len(rig.server.requests) == 2


@pytest.mark.parametrize("usage", [{"input_tokens": 900, "output_tokens": 30_000}, None])
async def test_reasoning_that_ends_in_a_failure_is_counted(rig, monkeypatch, usage):
    thought = {"type": "reasoning", "id": "rs", "encrypted_content": "x" * (10 if usage else 160_000)}
    failed = {"status": "failed", "error": {"message": "No."}, "usage": usage}
    events = [{"type": "response.output_item.done", "item": thought}], [{"type": "response.failed", "response": failed}]
    monkeypatch.setattr(dialects, "events", lambda *_: events)
    await rig.run(complete(), model="openai:m", halt="api")
    assert rig.state.spending.total.output == 30_000


def write_gateway(api, address):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(f'[providers.gate]\napi = "{api}"\nbase_url = "{address}"\n')
    return load_config()


async def test_the_screen_takes_a_provider_from_the_file_again_and_a_new_api_gets_a_new_agent(rig):
    providers = write_gateway("responses", rig.server.url).providers
    await rig.run(write("a"), ASK, complete(), model="gate:m", base_url=None, providers=providers, halt="question")
    await rig.close()
    async with seated(rig, None, config=write_gateway("chat", rig.server.url)) as seat:
        await seat.sees("Title a")
        await until(lambda: rig.state.settings.providers["gate"].api == "chat")
        await rig.go()
    assert "stream_options" in rig.last.sent
    assert len(rig.last.messages) == 1


async def test_the_address_of_the_planners_provider_is_remembered(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.server.url)
    await rig.run(ASK, plan(step("a")), complete(), names="", model="m", planner_model="openai:m", halt="question")
    monkeypatch.delenv("OPENAI_BASE_URL")
    await rig.reopen()
    await rig.go()
    assert rig.statuses == ["done"]


def test_the_key_of_an_instructions_model_is_not_passed_on_from_a_file(command, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", OWN_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", command.rig.server.url)
    (tmp_path / "e").write_text(f"OPENAI_API_KEY={OWN_KEY}\nOTHER=abc\n")
    (tmp_path / "p.yaml").write_text("- text: One\n  model: openai:m\n")
    command.rig.server.plays(shell("echo ${#OPENAI_API_KEY} $OTHER"), complete())
    flags = ("--headless", "--no-checks", "--no-sandbox", "--env-file", tmp_path / "e")
    command("run", "--program", tmp_path / "p.yaml", *flags, status=4)
    assert "0 abc" in command.rig.texts[0]


@pytest.mark.parametrize("path", ["", "/", "/openai/deployments/d/chat/completions?api-version=1"])
def test_an_azure_resource_may_be_named_openai(monkeypatch, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://openai-prod.example.com{path}")
    assert endpoint_of("azure", Settings()).address == "https://openai-prod.example.com/openai/v1"
