"""Tools from a toolset other than the built-in one."""

from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.session import control_units
from l2mac_tui.tools.toolbox import Toolbox
from l2mac_tui.tools.toolset import Offer
from tests.support.calls import complete, write


class Echo:
    def __init__(self):
        self.log = []

    async def offer(self, role, state, place):
        self.log.append("offer")
        definition = {"name": "echo", "description": "Say it back.", "input_schema": {"type": "object"}}
        return Offer([definition], {"Echoes": "They are free."})

    def kind_of(self, name, role, state):
        return "search" if name == "echo" else None

    async def call(self, ctx, arguments):
        if "text" not in arguments:
            raise CallError("Give a text.")
        ctx.answer(arguments["text"])

    async def close(self):
        self.log.append("close")


async def test_a_toolset_is_offered_once_called_and_closed(rig, monkeypatch):
    echo = Echo()
    monkeypatch.setattr(control_units, "Toolbox", lambda built_in: Toolbox([*built_in, echo]))
    await rig.run([("echo", {"text": "hello"}), ("echo", {}), ("absent", {}), write("a")], complete())
    assert rig.oks == [True, False, False, True]
    assert rig.texts[:2] == ["hello", "Give a text."]
    assert "ask_user, echo." in rig.texts[2]
    assert "# Echoes\nThey are free." in rig.last.opening
    kinds = [event.call.kind for event in rig.events if isinstance(event, ev.CallEnded)]
    assert kinds == ["search", "search", "other", "write", "complete"]
    await rig.close()
    assert echo.log == ["offer", "close"]
