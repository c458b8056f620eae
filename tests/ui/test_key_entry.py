"""After a missing or refused key, the user enters one or chooses another provider, and keeps their task."""

import os
import threading

import pytest
from textual.widgets import Input, Select, TextArea

from l2mac_tui.config import credentials, endpoints
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.ui.key_dialog import KeyDialog
from tests.support.calls import complete, plan, step, write
from tests.support.rig import KEY, until
from tests.support.screen import seated
from tests.support.server import Turn

TYPED = "sk-typed-on-the-screen-0123456789"


def is_stored(rig, folder, key):
    return any(
        key.encode() in path.read_bytes() for top in (rig.root, folder) for path in top.rglob("*") if path.is_file()
    )


@pytest.fixture
def no_key(monkeypatch):
    """The loopback server wants a key, as a provider's own address does."""
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setattr(endpoints, "_needs_key", lambda endpoint: endpoint.provider != "ollama")


async def test_a_missing_key_is_entered_and_the_typed_task_goes_on(rig, home, no_key):
    rig.server.plays(plan(step("a")))
    async with seated(rig, None, opens=False, size=(80, 24)) as seat:
        seat.app.screen.query_one(TextArea).text = f"My task, with {TYPED} pasted by mistake."
        await seat.press("ctrl+s")
        await seat.sees("There is no key for anthropic", "ANTHROPIC_API_KEY")
        await seat.press("escape")
        await seat.sees("My task")
        await seat.press("ctrl+s")
        await until(lambda: isinstance(seat.app.screen, KeyDialog))
        await seat.press("enter")
        await seat.sees_problem("needs a key")
        await seat.type(f' export ANTHROPIC_API_KEY="{TYPED}" ')
        assert TYPED not in seat.text
        await seat.press("enter")
        await seat.sees("Review the program")
    assert rig.server.keys == {f"Bearer {TYPED}"}
    assert "My task" in rig.last.system
    assert not is_stored(rig, home, TYPED)


async def test_a_refused_key_is_replaced_and_no_process_gets_the_new_one(rig, home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "an-old-token-0123456789")
    rig.server.plays(Turn(status=401), [write("a"), complete()])
    async with seated(rig, rig.spec("a")) as seat:
        await seat.drive("space")
        await seat.sees("refused the credentials", "enter a key or choose another provider")
        await seat.press("comma")
        await seat.type(TYPED)
        await seat.press("enter")
        await until(lambda: rig.state.done)
    sent = rig.server.headers[-1]
    assert [value for value in sent.values() if TYPED in value or KEY in value or "old-token" in value] == [
        f"Bearer {TYPED}"
    ]
    assert TYPED not in os.environ.values()
    assert not is_stored(rig, home, TYPED)


async def test_another_provider_is_chosen_and_gets_neither_the_key_nor_the_address_of_the_first(rig, no_key):
    rig.server.plays(complete())
    async with seated(rig, rig.spec("a"), opens=False) as seat:
        await seat.type(TYPED)
        dialog = seat.app.screen
        dialog.query_one(Select).value = "ollama"
        await until(lambda: not dialog.query_one("#server", Input).value)
        assert not dialog.query_one("#key", Input).value
        await seat.type("tiny")
        dialog.query_one("#server", Input).value = rig.server.url
        await seat.press("enter")
        await seat.sees("Review the program")
        await seat.drive("space")
    assert (rig.last.body["model"], rig.server.keys) == ("tiny", {"Bearer none"})


def test_a_typed_key_goes_to_one_server_and_on_to_our_own_next_process_only(monkeypatch):
    settings = Settings().changed({"model": "openai-chat:local", "base_url": "https://elsewhere.example"})
    credentials.enter_key(endpoints.endpoint_of("openai", settings).server, TYPED)
    handed_on = credentials.variables_with_entered_keys()
    monkeypatch.setattr(credentials, "_entered", {})
    monkeypatch.setattr(os, "environ", handed_on)
    credentials.take_entered_keys()
    assert [endpoints.endpoint_of(name, settings).key for name in ("openai", "openai-chat")] == [TYPED, ""]
    assert TYPED not in str(os.environ)


def test_an_emptied_server_field_does_not_hide_an_address_from_the_environment(server):
    with pytest.raises(Refusal, match=server.url):
        endpoints.with_typed_address(Settings(base_url=server.url), "")


async def test_a_key_that_is_refused_for_a_model_which_the_user_has_left_halts_nothing(rig):
    has_changed = threading.Event()
    rig.server.plays(lambda _: has_changed.wait(60) and Turn(status=401), complete())
    await rig.start("a")
    running = rig.session.go("end")
    await until(lambda: rig.server.requests)
    rig.session.change_settings({"model": "claude-opus-5-6"})
    has_changed.set()
    await running
    assert rig.state.done
