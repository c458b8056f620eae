"""Shows a picture: roughly in any terminal, or in full in the user's own viewer."""

import base64
import io
import os
import shutil
import subprocess
from pathlib import Path

from textual.content import Content

from l2mac_tui.config.credentials import without_secrets

_UPPER_HALF = "▀"  # a cell shows two pixels: one in this character's colour, and one behind it
_MOST_ROWS = 36
_OPENERS = ("wslview", "xdg-open", "open")


def picture_lines(data: str, width: int) -> list[Content]:
    """Draw a picture, given in base64, in at most so many columns."""
    from PIL import Image  # it would delay the first frame

    image = Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")
    image.thumbnail((max(width, 1), 2 * _MOST_ROWS))
    colours = image.tobytes().hex()
    row_length = 6 * image.width
    rows = [colours[start : start + row_length] for start in range(0, len(colours), row_length)]
    if len(rows) % 2:
        rows.append(rows[-1])
    lines = []
    for upper, lower in zip(rows[::2], rows[1::2], strict=True):
        cells = [(_UPPER_HALF, f"#{upper[at : at + 6]} on #{lower[at : at + 6]}") for at in range(0, row_length, 6)]
        lines.append(Content.assemble(*cells))
    return lines


def open_in_viewer(file: Path) -> bool:
    """Start the desktop's viewer on the file. Return False where there is no desktop, as over ssh."""
    opener = next(filter(shutil.which, _OPENERS), None)
    has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if not opener or (os.uname().sysname == "Linux" and opener != "wslview" and not has_display):
        return False
    # The shell ends at once, and so we need not wait for a viewer that stays.
    nowhere = subprocess.DEVNULL
    command = ["/bin/sh", "-c", '"$@" &', "sh", opener, str(file)]
    subprocess.call(
        command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=without_secrets(), start_new_session=True
    )
    return True
