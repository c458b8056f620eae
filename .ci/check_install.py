"""Opens the demo's run on the screen, from an installed copy, to show that its data files came with it."""

import asyncio
import sys
from pathlib import Path

import l2mac_tui
from l2mac_tui import cli
from l2mac_tui.config.settings import Config
from l2mac_tui.domains import BUILT_IN, load_domain
from l2mac_tui.evaluator.hooks import NODE_HOOK
from l2mac_tui.examples import EXAMPLES
from l2mac_tui.store.reading.outlines import Outlines
from l2mac_tui.ui.app import L2macApp
from l2mac_tui.ui.themes import load_themes


async def open_demo() -> None:
    root = Path("demo").resolve()
    app = L2macApp(root, None, Config(), [])
    async with asyncio.timeout(60), app.run_test() as pilot:
        while "DONE" not in app.export_screenshot():
            await pilot.pause(0.1)


assert Path(l2mac_tui.__file__).is_relative_to(sys.argv[1])
assert len(load_themes()[0]) >= 4
assert len(EXAMPLES) >= 3
assert all(map(load_domain, BUILT_IN))
assert NODE_HOOK.is_file()
assert Outlines().of({"a.ts": "export const a = 1"})["a.ts"]
assert cli.main(["report", "-C", "demo", "--html", "demo.html"]) == 0
asyncio.run(open_demo())
