"""Finds Playwright and a browser for it, without importing it."""

import os
import shlex
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs

_NEEDED = "playwright>=1.66,<2"
_ON_PATH = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
_DOWNLOADED = ("chromium_headless_shell-*/*/*headless?shell", "chromium-*/chrome-linux*/chrome")
_ON_A_MAC = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_SCRIPT_BYTES = 4000


@cache
def playwright_folder() -> Path | None:
    """Return the folder that Playwright is installed in."""
    spec = find_spec("playwright")
    if not spec or not spec.origin:
        return None
    from packaging.requirements import Requirement  # it would delay the first frame

    folder = Path(spec.origin).parent.parent
    versions = [info.stem.removeprefix("playwright-") for info in folder.glob("playwright-*.dist-info")]
    if not all(version in Requirement(_NEEDED).specifier for version in versions):
        return None
    return folder


@cache
def program() -> Path | None:
    """Return the browser: one that Playwright has downloaded, or else the machine's own."""
    downloads = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or platformdirs.user_cache_path("ms-playwright"))
    candidates = []
    for pattern in _DOWNLOADED:
        candidates += sorted(downloads.glob(pattern), reverse=True)
    candidates += [Path(found) for found in map(shutil.which, (*_ON_PATH, *_ON_A_MAC)) if found]
    return next((path.resolve() for path in candidates if not _is_a_snap(path)), None)


def _is_a_snap(path: Path) -> bool:
    """Tell whether it is Ubuntu's, which has a sandbox of its own and cannot start in ours."""
    if path.is_relative_to("/snap") or path.resolve().name == "snap":
        return True
    with path.open("rb") as file:
        return b"/snap/bin/" in file.read(_SCRIPT_BYTES)


def is_available() -> bool:
    return bool(playwright_folder() and program())


def why_unavailable() -> str | None:
    """Say what is missing, with the command that installs it."""
    python = shlex.quote(sys.executable)
    if not playwright_folder():
        pip = "pip" if find_spec("pip") else "uv pip"  # an environment that uv or pipx has made has no pip
        return f"Playwright is not installed, or too old. Get it with: {python} -m {pip} install '{_NEEDED}'"
    if not program():
        return (
            f"There is no Chromium. Get it with: {python} -m playwright install --with-deps chromium "
            "(on Debian also: apt install chromium)"
        )
    return None
