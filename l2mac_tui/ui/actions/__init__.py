"""What each key does. A method is named after its action in `keys`, and raises Refusal to say why it cannot work."""

from collections.abc import Awaitable, Callable

from l2mac_tui.ui import keys
from l2mac_tui.ui.actions.navigation import Navigation
from l2mac_tui.ui.actions.program import Program
from l2mac_tui.ui.actions.running import Running
from l2mac_tui.ui.actions.time_travel import TimeTravel
from l2mac_tui.ui.pane_screen import PaneScreen


def table(screen: PaneScreen) -> dict[str, Callable[[], Awaitable[None] | None]]:
    groups = [group(screen) for group in (Running, Program, TimeTravel, Navigation)]
    return {
        name: getattr(group, name) for name in (*keys.ACTIONS, "browse") for group in groups if hasattr(group, name)
    }
