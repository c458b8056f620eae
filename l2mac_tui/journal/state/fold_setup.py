"""How the setup agent's events change the state."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.memory_of_tests import TestMemory
from l2mac_tui.journal.state.run_state import State


def change_setup(state: State, event: ev.SetupBegan | ev.RecipeTried | ev.SetupEnded) -> None:
    setup = state.setup
    match event:
        case ev.SetupBegan():
            if not state.planning:
                state.position.end_agent()
            setup.began = event
            setup.began_at = state.seq
            setup.has_run = True
            setup.tried = None
        case ev.RecipeTried():
            setup.tried = event.text
            setup.tries += 1
        case ev.SetupEnded():
            end_setup(state)
            setup.failures_are_own = event.failures_are_own
            state.tests = TestMemory()


def end_setup(state: State) -> None:
    if state.setting_up:
        state.position.end_agent()
    state.setup.began = None
