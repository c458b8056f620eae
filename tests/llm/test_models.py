"""Choosing models, and what is learned about them: addresses, windows, prices and what their errors mean."""

import json
import time
from email.utils import formatdate
from typing import get_args

import anthropic
import pytest

from l2mac_tui.config import endpoints
from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.providers import GivenPrice
from l2mac_tui.config.settings import Config, Settings, config_file, load_config
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.llm import price_list
from l2mac_tui.llm.failures import failure
from l2mac_tui.llm.prices import price_of, priced
from l2mac_tui.machine import cache_lifetime
from l2mac_tui.reports import narration
from tests.support.calls import complete, plan, read, shell, step, write
from tests.support.rig import KEY
from tests.support.screen import seated
from tests.support.server import Server, Turn

ASK = ("ask_user", {"question": "Go on?"})


def listed(choice):
    provider, name = Settings().split(choice)
    tiers, window = price_list.look_up(endpoint_of(provider, Settings()), name)
    return ModelInfo(name, window, provider=provider, prices=tiers)


def test_every_model_that_the_sdk_names_has_a_price():
    names = get_args(get_args(anthropic.types.Model)[0])
    assert len(names) > 20
    assert not [name for name in names if not price_of(listed(name), {})]


@pytest.mark.parametrize(
    ("choice", "overrides", "dollars"),
    [
        ("claude-sonnet-5-6", {}, 2 + 2.5 + 0.1 + 10),
        ("claude-opus-5-6-20261101", {}, 4 + 5 + 0.2 + 20),
        ("claude-fable-5-1", {}, 10 + 12.5 + 0.25 + 50),
        ("claude-haiku-5-5", {}, 5 * (0.1 + 0.125 + 0.01 + 0.5)),
        ("vertex:claude-haiku-4-5@20251001", {}, 1 + 1.25 + 0.1 + 5),
        ("bedrock:us.anthropic.claude-sonnet-5-6-v1:0", {}, 1.1 * (2 + 2.5 + 0.1 + 10)),
        ("openai:gpt-4.1", {}, 2 + 2 + 0.5 + 8),
        ("openai:gpt-4.1", {"openai:gpt-4.1": GivenPrice(input=1, output=3, cache_read=0)}, 1 + 1.25 + 0 + 3),
        ("mine", {"mine": GivenPrice(input=1, output=3)}, 1 + 1.25 + 0.1 + 3),
        ("gpt-oss-20b", {}, 0),
    ],
)
def test_the_price_follows_the_models_name(choice, overrides, dollars):
    assert priced(Usage(1, *[1_000_000] * 4), listed(choice), overrides).cost == pytest.approx(dollars)


def test_a_cost_limit_that_cannot_be_kept_is_refused_until_there_is_a_price(command, server):
    server.plays(ASK, ASK, complete())
    assert "cannot be kept" in command.run("a", flags=["--model", "mine", "--max-cost", 1], status=2).err
    assert not command.rig.root.exists()
    command.run("a", flags=["--model", "mine"], status=3)
    assert "cannot be kept" in command("resume", "--headless", "--max-cost", 1, status=3).err
    assert len(server.requests) == 1
    config_file().parent.mkdir(parents=True)
    config_file().write_text("[prices.mine]\ninput = 1\noutput = 1\n")
    command("resume", "--headless", status=3)
    command("resume", "--headless", "--model", "another", "--max-tokens", 99999, status=4)


def test_roles_and_instructions_have_their_own_models_and_cost_is_shown_by_model(
    command, server, monkeypatch, tmp_path
):
    other = Server()
    other.listing = [{"id": "gpt-4.1"}]
    other.plays(plan(step("a")))
    server.plays([("write_file", {"path": "a", "content": "a"}), complete()])
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    out = command("run", "T", "--headless", "--no-checks", "--planner-model", "openai:gpt-4.1", "--effort", "max").out
    other.stop()
    by_model = json.loads(command("report", "--json").out)["usage_by_model"]
    assert list(by_model) == ["openai:gpt-4.1", "claude-sonnet-5-6"]
    assert all(u["cost_usd"] for u in by_model.values())
    assert "openai:gpt-4.1: $0.00; claude-sonnet-5-6: $0.00" in out
    assert KEY not in str(other.headers)
    assert command.rig.last.body["output_config"] == {"effort": "max"}
    (program := tmp_path / "p.yaml").write_text("- text: One\n  model: claude-opus-5-6\n- Two\n")
    command("run", "T", "--program", program, "--headless", "--no-checks", status=4)
    assert [seen.body["model"] for seen in server.requests[-2:]] == ["claude-opus-5-6", "claude-sonnet-5-6"]
    command("export", exported := tmp_path / "out.json")
    assert [item.get("model") for item in json.loads(exported.read_text())] == ["claude-opus-5-6", None]


async def test_effort_is_lowered_to_what_the_model_has_and_a_long_reply_is_allowed(rig):
    efforts = {"supported": True, "low": {"supported": True}, "high": {"supported": True}, "max": {"supported": False}}
    rig.server.listing = [
        {"id": "m", "max_input_tokens": 10**6, "max_tokens": 128_000, "capabilities": {"effort": efforts}}
    ]
    await rig.run(Turn(stop="max_tokens"), complete(), effort="max")
    assert rig.last.body["output_config"] == {"effort": "high"}
    assert rig.last.body["max_tokens"] == 128_000
    assert "still thinking" in rig.last.last_words


def test_an_address_stays_with_the_provider_that_it_was_given_for(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    local = Config().settings({})
    for settings in (Config().settings({"model": "openai:m"}), local.changed({"model": "openai:m"})):
        assert endpoint_of("openai", settings).address == "https://api.openai.com/v1"
        assert endpoint_of("anthropic", settings).address == "http://127.0.0.1:1"
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    there_and_back = local.changed({"model": "openai:m", "base_url": "http://127.0.0.1:2"}).changed({"model": None})
    assert [endpoint_of(name, there_and_back).address for name in ("anthropic", "openai")] == [
        "http://127.0.0.1:1", "http://127.0.0.1:2/v1",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("provider", "typed", "address"),
    [
        ("anthropic", " http://host:8080/v1/messages ", "http://host:8080"),
        ("openai-chat", "http://host:8080/", "http://host:8080/v1"),
        ("openai-chat", "https://host/api/paas/v4/chat/completions", "https://host/api/paas/v4"),
        ("azure", "https://r.openai.azure.com/", "https://r.openai.azure.com/openai/v1"),
        (
            "azure",
            "https://r.openai.azure.com/openai/deployments/d/x?api-version=1",
            "https://r.openai.azure.com/openai/v1",
        ),
    ],
)
def test_addresses_as_people_paste_them(provider, typed, address):
    assert endpoint_of(provider, Settings(model=f"{provider}:m", base_url=typed)).address == address


def test_only_an_http_address_of_another_machine_is_in_the_clear():
    def is_unencrypted(url):
        return endpoint_of("anthropic", Settings(base_url=url)).is_unencrypted

    assert is_unencrypted("http://box.example")
    assert not any(map(is_unencrypted, ("https://box.example", "http://localhost:1", "http://[::1]")))


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "openai-chat:m"])
def test_no_credential_is_sent_in_the_clear(command, server, monkeypatch, model):
    monkeypatch.setattr(endpoints, "_is_this_machine", lambda _: False)
    for name in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"X-Gateway: {KEY}")
    server.plays(Turn(status=401))
    assert "over plain http" in command.run("a", flags=["--model", model, "--base-url", server.url], status=3).err
    assert server.headers
    assert KEY not in str(server.headers)
    assert (
        "unencrypted"
        in command.run("a", flags=["--new", "--model", "foundry:m", "--base-url", server.url], status=2).err
    )


async def test_a_key_for_this_machine_goes_through_no_proxy(rig, monkeypatch):
    proxy = Server()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    await rig.run(complete())
    proxy.stop()
    assert rig.state.done
    assert not proxy.headers


def test_what_is_missing_is_named_before_anything_is_sent(command, monkeypatch):
    def refusal(*flags):
        return command.run("a", flags=flags, status=2).err

    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "openai:gpt-6" in refusal("--model", "gpt-6")
    assert "OPENROUTER_API_KEY" in refusal("--model", "openrouter:m")
    assert "AZURE_OPENAI_ENDPOINT" in refusal("--model", "azure:m")
    assert "--effort" in refusal("--effort", "huge")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert "--model openai:gpt" in refusal()
    assert "own credential" in refusal("--model", "openai:m", "--env", "OPENAI_API_KEY")
    monkeypatch.setattr(endpoints, "find_spec", lambda _: None)
    for cloud in ("bedrock", "vertex"):
        assert refusal("--model", f"{cloud}:m").endswith(f"-m pip install 'anthropic[{cloud}]'\n")


async def test_a_project_can_be_given_the_key_of_a_provider_that_the_run_does_not_use(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-projects-own-key")
    await rig.run(shell("echo ${#OPENAI_API_KEY} $OPENAI_API_KEY"), complete(), env=["OPENAI_API_KEY"])
    assert rig.texts[0].startswith("20 [OPENAI_API_KEY]")


@pytest.mark.parametrize(
    ("entry", "window"),
    [
        ({"max_model_len": 32768}, 32768),
        ({"context_length": 65536, "top_provider": {"max_completion_tokens": 4000}}, 65536),
        ({"max_input_tokens": "128k", "max_tokens": "lots"}, 128_000),
        ({"max_input_tokens": 16384.0, "max_tokens": -1}, 16384),
        ({"max_input_tokens": True, "meta": "none", "max_tokens": [1]}, 8192),
    ],
)
async def test_stated_limits_are_read_and_checked(rig, entry, window):
    rig.server.listing = [{"id": "m", **entry}, "not a model"]
    await rig.run(complete())
    await rig.reopen()
    assert rig.state.window == window


async def test_a_price_that_the_server_states_is_used(rig):
    rig.server.listing = [{"id": "m", "context_length": 9000, "pricing": {"prompt": "0.001", "completion": "0"}}]
    await rig.run(complete(), model="openrouter:m", max_cost=5)
    assert rig.state.spending.total.cost == pytest.approx(rig.last.tokens / 1000)


@pytest.mark.parametrize("model", ["tiny", "ollama:tiny", "openai:tiny"])
async def test_ollamas_real_window_is_read_each_time_that_the_run_is_opened(rig, model):
    def loaded(window):
        running = {
            "models": [
                {"name": "other:latest", "context_length": 99999},
                {"name": "tiny:latest", "context_length": window},
            ]
        }
        rig.server.pages |= {"/api/generate": (200, {"done": True}), "/api/ps": (200, running)}

    rig.server.listing = [{"id": "tiny:latest", "owned_by": "library"}]
    loaded(4096)
    await rig.run(ASK, complete(), model=model, context_window=32000, max_cost=1, halt="question")
    assert rig.state.window == 4096
    assert "OLLAMA_CONTEXT_LENGTH" in narration.cautions(rig.state)[0]
    loaded(16384)
    await rig.reopen()
    await rig.go()
    assert rig.state.window == 16384


async def test_lm_studios_loaded_window_is_read(rig):
    rig.server.listing = [{"id": "m"}]
    instance = {"id": "m", "config": {"context_length": 12288}}
    rig.server.pages["/api/v1/models"] = (
        200,
        {"models": [{"max_context_length": 10**6, "loaded_instances": [instance]}]},
    )
    await rig.run(complete(), model="openai-chat:")
    assert (rig.state.model.label, rig.state.window) == ("openai-chat:m", 12288)


@pytest.mark.parametrize("status", [401, 403])
async def test_a_models_route_that_is_closed_does_not_stop_the_run(rig, status):
    closed = status, {"error": {"message": "Missing scope"}}
    rig.server.pages |= {"/v1/models": closed, "/v1/models/claude-opus-5": closed}
    await rig.run(complete(), model="claude-opus-5")
    assert rig.state.window == 200_000
    assert rig.state.spending.total.cost


def understood(status, error, headers=None):
    return failure(status, {"error": error}, headers or {}, endpoint_of("anthropic", Settings()), {"model": "m"})


@pytest.mark.parametrize(
    ("status", "error", "window"),
    [
        (400, "prompt is too long: 9000 tokens > 8192 maximum", 8192),
        (400, "input length and `max_tokens` exceed context limit: 7000 + 4000 > 8192", 8192),
        (400, {"code": "context_length_exceeded", "message": "Too much."}, None),
        (400, "This model's maximum context length is 32,768 tokens. However, you requested more.", 32768),
        (
            400,
            {"message": "Provider returned error", "metadata": {"raw": "maximum context length is 4096 tokens"}},
            4096,
        ),
        (500, {"type": "exceed_context_size_error", "n_ctx": "8k"}, 8000),
        (400, "the input length is longer than the context length", None),
        (200, "The model is loaded with context length of only 4096 tokens", 4096),
        (200, "Context size has been exceeded.", None),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (1048576).", 1048576),
        (400, "Input is too long for requested model.", None),
        (400, "Your input exceeds the context window of this model.", None),
    ],
)
def test_overflow_in_each_servers_words(status, error, window):
    assert ((found := understood(status, error)).kind, found.window) == ("overflow", window)


def test_when_and_whether_to_retry():
    def wait(**headers):
        return understood(
            429, "Slow down", {name.replace("_", "-"): value for name, value in headers.items()}
        ).retry_after

    assert wait(retry_after_ms="1500", retry_after="9") == 1.5
    assert wait(retry_after="soon") is None
    assert wait(retry_after=formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=30)
    assert understood(400, "Odd", {"x-should-retry": "true"}).kind == "transient"
    assert understood(503, "Gone", {"x-should-retry": "false"}).kind == "permanent"
    assert understood(429, {"code": "insufficient_quota", "message": "No"}).kind == "down"
    assert understood(429, "Request too large: exceeds the maximum number of tokens a minute").kind == "transient"
    assert "KEY" not in str(understood(403, "Not available in your region"))
    assert "KEY" in str(understood(403, "Bad API key"))


@pytest.mark.parametrize("slow", [False, True])
async def test_the_hour_long_cache_is_bought_only_once_a_lapse_would_cost_more(rig, monkeypatch, slow):
    monkeypatch.setattr(cache_lifetime, "_SHORT_SECONDS", 0 if slow else 3000)
    await rig.run(write("a"), read("a"), complete())
    assert ["ttl" in seen.body["cache_control"] for seen in rig.server.requests] == [False, slow, slow]
    model = rig.state.model
    assert priced(Usage(cache_write=10**6), model, {}, long_cache=True).cost == 4


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("Euros or pounds?", "Euros or pounds?"),
        ('{"name": "write_file", "arguments": {}}', "calls as text"),
        ("", "empty"),
    ],
)
async def test_a_model_that_stops_calling_tools_is_quoted(rig, words, reason):
    await rig.run(Turn(text=words), halt="stuck")
    assert reason in rig.state.position.halt.reason


async def test_whole_calls_that_end_the_turn_are_run(rig):
    await rig.run(Turn([write("a")], stop="end_turn"), complete())
    assert list(rig.files()) == ["a"]


async def test_the_form_offers_the_providers_whose_keys_are_set(rig, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", rig.server.url)
    rig.server.listing = [{"id": "gpt-6.2-sol"}, {"id": "gpt-6.3-astra"}]
    rig.server.plays(plan(step("a")))
    async with seated(rig, None, size=(80, 24)) as seat:
        await seat.sees("openai:gpt-6.2-sol", rig.server.url)
        assert "No credentials" not in seat.text
        await seat.type("A task.")
        await seat.press("tab", "tab", "tab", "tab", "enter", "down", "down", "enter", "ctrl+s")
        await seat.sees("Review the program")
        assert rig.last.sent["model"] == "gpt-6.3-astra"


async def test_an_instructions_model_is_set_on_the_screen(rig):
    rig.server.plays(write("a"), complete())
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.drive("s")
        await seat.press("e", "tab")
        await seat.type("gemini:m")
        await seat.press("enter")
        await seat.sees_problem("GEMINI_API_KEY")
        await seat.press("ctrl+u")
        await seat.type("claude-opus-5-6")
        await seat.press("enter")
        await seat.sees("Model claude-opus-5-6")
        await seat.drive("space")
    assert [seen.body["model"] for seen in rig.server.requests] == [
        "claude-sonnet-5-6",
        "claude-opus-5-6",
        "claude-sonnet-5-6",
    ]


@pytest.mark.parametrize(
    "table",
    [
        '[providers.openai]\napi = "chat"',
        '[providers.x]\napi = "chat"\nkey_variable = "sk-the-key"',
        '[providers.x]\napi = "grpc"',
    ],
)
def test_a_bad_provider_in_the_settings_file_is_named(table):
    config_file().parent.mkdir(parents=True)
    config_file().write_text(f'{table}\nbase_url = "http://127.0.0.1:1"\n')
    with pytest.raises(Refusal, match=r"line \d: providers") as refusal:
        load_config()
    assert "sk-the-key" not in str(refusal.value)
