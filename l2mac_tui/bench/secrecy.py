"""Keeps a benchmark's hidden tests from its agents, and its generated code inside the sandbox."""

import sys
from importlib.util import find_spec
from pathlib import Path

from l2mac_tui.bench.suite import Suite
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.environment.toolchains import paths_to_mount
from l2mac_tui.errors import Refusal

# A settings file may give these for the user's own projects. Some would open a way out, and the rest skew a score.
_PUT_BACK = (
    "sandbox", "checks", "check", "also_check", "final_check", "skip_check", "writable", "env", "env_file",
    "allow_host", "mcp_config", "notify",
)  # fmt: skip


def closed_settings(settings: Settings) -> Settings:
    """Return the settings with every way out of the sandbox closed, or refuse if that cannot be done."""
    why = bubblewrap.why_unavailable()
    if why:
        raise Refusal(f"`bench` runs generated code only in the sandbox, and there is none: {why}.")
    if any(map(settings.is_agent_command, settings.choices)):
        raise Refusal("`bench` takes no ACP agent. That runs with your rights, so it could read the hidden tests.")
    return settings.model_copy(update={name: Settings.model_fields[name].default for name in _PUT_BACK})


def check_hidden(suite: Suite, data: Path, folder: Path) -> None:
    """Refuse data or results in a place that the sandbox shows to every process, as it does /opt and our own Python."""
    if data.is_relative_to(folder / "runs") or folder.is_relative_to(data):
        raise Refusal(
            f"Keep the data and the results apart: {data} and {folder} overlap. Choose another folder with -C."
        )
    any_store = StorePaths(folder / "runs", folder / "runs", ())
    shown = bubblewrap.shown_outside(paths_to_mount(any_store, map(Path, (sys.prefix, sys.base_prefix))))

    def place_that_shows(path: Path) -> Path | None:
        real = path.resolve()
        return next((place for place in shown if real.is_relative_to(place.resolve())), None)

    for path in (data, folder):
        if place := place_that_shows(path):
            raise Refusal(f"Agents could read {path}, since the sandbox shows {place}. Use a folder in your home.")
    package = find_spec(suite.package) if suite.package else None
    if package and package.origin and place_that_shows(Path(package.origin)):
        raise Refusal(f"Agents could read the tests in {Path(package.origin).parent}. Uninstall that package first.")
