from tests.support.calls import complete, read
from tests.support.pictures import picture
from tests.support.rig import until
from tests.support.screen import seated


async def test_pictures_are_attached_named_shown_and_opened(rig, tmp_path, monkeypatch):
    viewer = tmp_path / "bin/wslview"
    opened = tmp_path / "opened"
    rig.put({"bin/wslview": f'#!/bin/sh\ncp "$1" {opened}.part && mv {opened}.part {opened}', "bad.png": "x"}, tmp_path)
    viewer.chmod(0o755)
    monkeypatch.setenv("PATH", str(viewer.parent), prepend=":")
    (tmp_path / "bug.png").write_bytes(picture(280, 56))
    rig.project({"logo.png": picture(400, 400)})
    rig.server.plays(read("logo.png"), complete())

    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("m")
        await seat.type(f"![]({tmp_path}/bad.png)")
        await seat.press("enter")
        await seat.sees("damaged", "![](")  # the text is still there to be put right
        seat.app.focused.clear()
        await seat.type(f"See {tmp_path}/bug.png")
        await seat.press("enter")
        await seat.is_told("Attached: ")
        await seat.drive("s")
        await seat.sees("picture  logo.png (400x400)")
        assert "245" in seat.line_with("picture  logo.png")
        assert "▀" not in seat.text

        await seat.press("2", "G", "enter")
        await seat.sees("▀" * 60)
        assert "open in viewer" in seat.footer
        await seat.pilot.resize_terminal(80, 24)
        await seat.press("o")
        await until(opened.exists)
        assert opened.read_bytes().startswith(b"\x89PNG")

        await seat.press("enter", "v", "G")
        await seat.sees("more characters)")
        await seat.press("escape", "3")
        await seat.sees("▀" * 40, "─ picture ─")
