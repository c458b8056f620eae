"""Steps through the demo, and has the app export the README's pictures."""

import asyncio
import re
import tempfile
from pathlib import Path

from textual.pilot import Pilot

from l2mac_tui.config.settings import Config
from l2mac_tui.session.launch import demo_spec
from l2mac_tui.ui.app import L2macApp

COMMENT = "Give an example of a duration here."
# Each picture's keys, in groups that wait for the run to stop.
PICTURES = {
    "screenshot.svg": ["", "jjbkk", "s", "s", "s", "s"],
    "changes.svg": [
        ["space"],
        ["space"],
        ["space"],
        "W",
        "lllll",
        "/",
        "raise ValueError",
        ["enter"],
        "#",
        COMMENT,
        ["enter"],
    ],
}


async def come_to_rest(app: L2macApp, pilot: Pilot[tuple[int, str]]) -> None:
    await pilot.pause(0.5)
    while app.session is None or app.session.busy or app.session.state.planning:
        await pilot.pause(0.1)
    await pilot.pause(0.5)


def portable(svg: str) -> str:
    """Without remote fonts, and with its spaces kept in every viewer."""
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("<text ", '<text xml:space="preserve" ')


async def export(root: Path) -> None:
    app = L2macApp(root, demo_spec(root), Config(), [])
    async with app.run_test(size=(150, 40)) as pilot:
        for name, groups in PICTURES.items():
            for keys in groups:
                await pilot.press(*keys)
                await come_to_rest(app, pilot)
            Path(__file__).with_name(name).write_text(portable(app.export_screenshot()), encoding="utf-8")


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(export(Path(scratch, "timesheet").resolve()))
