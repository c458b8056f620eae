"""Steps through the demo, and has the app export the README's picture."""

import asyncio
import re
import tempfile
from pathlib import Path

from l2mac_tui.config.settings import Config
from l2mac_tui.session.launch import demo_spec
from l2mac_tui.ui.app import L2macApp


async def picture(root: Path) -> str:
    app = L2macApp(root, demo_spec(root), Config(), [])
    async with app.run_test(size=(150, 40)) as pilot:
        for keys in ("", "jjbkk", "s", "s", "s", "s"):
            await pilot.press(*keys)
            await pilot.pause(0.5)
            while app.session is None or app.session.busy or app.session.state.planning:
                await pilot.pause(0.1)
            await pilot.pause(0.5)
        return app.export_screenshot()


with tempfile.TemporaryDirectory() as scratch:
    svg = asyncio.run(picture(Path(scratch, "timesheet").resolve()))
# Without remote fonts, and with its spaces kept in every viewer.
svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("<text ", '<text xml:space="preserve" ')
Path(__file__).with_name("screenshot.svg").write_text(svg, encoding="utf-8")
