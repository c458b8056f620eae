"""What each key does. A method is named after its action in `keys`, and raises Refusal to say why it cannot work."""

from collections.abc import Awaitable, Callable

from l2mac_tui.ui import keys
from l2mac_tui.ui.actions.checking import Checking
from l2mac_tui.ui.actions.diff_reading import Reading
from l2mac_tui.ui.actions.environment import EnvironmentActions
from l2mac_tui.ui.actions.navigation import Navigation
from l2mac_tui.ui.actions.outside import Outside
from l2mac_tui.ui.actions.program_editing import Editing
from l2mac_tui.ui.actions.run_limits import Limits
from l2mac_tui.ui.actions.running import Running
from l2mac_tui.ui.actions.time_travel import TimeTravel
from l2mac_tui.ui.actions.tracing import Tracing
from l2mac_tui.ui.pane_screen import PaneScreen

_GROUPS = (Running, Limits, Editing, Checking, EnvironmentActions, Reading, TimeTravel, Tracing, Outside, Navigation)
_WITHOUT_A_KEY = ("browse", "edit_file", "open_location", "open_selected", "allow_host")


def table(screen: PaneScreen) -> dict[str, Callable[[], Awaitable[None] | None]]:
    """Return the method that carries out each action, by the action's name."""
    methods = {}
    for group_class in _GROUPS:
        group = group_class(screen)
        for name in (*keys.ACTIONS, *_WITHOUT_A_KEY):
            if hasattr(group, name):
                methods[name] = getattr(group, name)
    return methods
