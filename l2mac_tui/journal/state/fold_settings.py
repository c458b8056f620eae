"""How new settings, and what is learned about a model, change the state."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import fold_setup
from l2mac_tui.journal.state.run_state import State

# When one of these changes, what was learned about the models may no longer hold.
_SERVER_SETTINGS = ("model", "base_url", "addresses", "providers", "context_window")

# With a change to one of these, the user takes over from the setup agent.
_SETTINGS_THAT_CHOOSE_CHECKS = ("checks", "check", "also_check", "final_check", "skip_check")

# For each kind of halt, a change to one of these settings lifts it.
_HALT_SETTINGS = {
    "cost": ("max_cost", "max_tokens", "model", "fallback_model"),
    "tokens": ("max_tokens", "model"),
    "turns": ("max_turns",),
    "window": ("context_window", "model", "fallback_model"),
    "api": ("model", "planner_model", "reviewer_model", "fallback_model", "base_url", "effort"),
}


def change_settings(state: State, event: ev.SettingsChanged) -> None:
    old = state.settings
    new = Settings.from_stored(event.settings)
    state.settings = new
    if _differ(old, new, _SERVER_SETTINGS):
        state.models = {}
        state.learned_windows = {}
    if state.setup.began and _differ(old, new, _SETTINGS_THAT_CHOOSE_CHECKS):
        fold_setup.end_setup(state)
        state.setup.has_run = False
    halt = state.position.halt
    if halt and _differ(old, new, _HALT_SETTINGS.get(halt.kind, ())):
        state.position.halt_is_lifted = True


def take_import(state: State) -> None:
    """Have the models, their prices and the checks looked at again on this machine."""
    state.was_imported = True
    state.models = {}
    state.learned_windows = {}
    for position in state.positions:
        position.checks_reusable = False


def _differ(old: Settings, new: Settings, names: tuple[str, ...]) -> bool:
    return any(getattr(old, name) != getattr(new, name) for name in names)


def describe_model(state: State, event: ev.ModelDescribed) -> None:
    info = event.info
    choice = event.choice
    if choice is None:
        choice = state.settings.model or ""
    earlier = state.models.get(choice)
    if earlier and earlier.window != info.window:
        state.learned_windows.pop(info.label, None)
    state.models[choice] = info
    for position in state.positions:
        if position.agent and position.agent.model.label == info.label:
            position.agent.model = info
            position.agent.limit_pictures(info.most_pictures)
