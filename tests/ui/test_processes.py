"""The list of what runs beside the agents, and the keys that open a port and allow a host."""

from tests.support.applications import SERVER, serve
from tests.support.calls import ASK, background, shell
from tests.support.screen import seated


async def test_the_user_sees_a_server_with_its_port_and_output_and_allows_a_host(rig, needs_sandbox):
    rig.project({"server.py": SERVER, "page": ""})
    wait = "until cat </dev/tcp/127.0.0.1/8123; do sleep 0.02; done 2>/dev/null"
    rig.server.plays([background(serve(8123)), shell(f"{wait}; getent hosts one.test two.test")], ASK)
    async with seated(rig, rig.spec("a", sandbox=True)) as seat:
        await seat.drive("space")
        await seat.is_told("--allow-host one.test")
        await seat.sees(":8123", "B see 2 refused hosts")
        await seat.press("B", "g")
        await seat.sees("‖ #1", "LISTENING", "frozen until the next command")
        await seat.press("o")
        await seat.is_told("in your browser")
        await seat.sees(":8123 open", "open to you at http://localhost:")

        await seat.press("G", "enter", "y")
        await seat.is_told("two.test is allowed")
        await seat.press("escape")
        await seat.sees("B allow one.test")
        await seat.press("B", "enter", "y")
        assert rig.state.settings.allow_host == ("two.test", "one.test")
