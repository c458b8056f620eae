"""Changing the limits and the models of a run."""

from functools import partial

from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.config.settings import Settings, with_absolute_paths
from l2mac_tui.errors import MissingKey
from l2mac_tui.reports import narration
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Fields
from l2mac_tui.ui.key_dialog import KeyDialog

_LABELS = {
    "max_cost": "Cost limit, $",
    "max_tokens": "Token limit",
    "max_turns": "Turns an instruction",
    "model": "Model",
    "planner_model": "Planner's model",
    "reviewer_model": "Reviewer's model",
    "fallback_model": "Fallback models",
    "effort": "Effort",
    "context_window": "Context window",
    "parallel": "Instructions at once",
    "max_wait": "Outage wait, minutes",
}


class Limits(Actions):
    async def settings(self) -> None:
        state = self.session.state
        halt = state.position.halt
        if state.phase == "halted" and halt and halt.key_for is not None:
            if await self._ask_for_key(halt.key_for, halt.reason):
                self.session.go("instruction" if state.planning else "breakpoint")
            return
        shown = {name: _as_text(state.settings, name) for name in _LABELS}
        fields = {_LABELS[name]: text for name, text in shown.items()}
        note = (
            f"Spent: {narration.spending(state)}. The token limit applies where the price is unknown. Empty means the "
            "default, and commas part models. A new model or window takes over from the next turn, in a new agent."
        )
        for choice in await self.ask(Fields("Limits and model", fields, partial(self._apply, shown), note)) or ():
            await self._ask_for_key(choice)

    async def _ask_for_key(self, choice: str, refusal: str = "") -> bool:
        """Return False if the user cancels."""
        changes = await self.ask(KeyDialog(choice, self.session.state.settings, refusal))
        if changes is None:
            return False
        self.session.change_settings(changes)
        return True

    def _apply(self, shown: dict[str, str], typed: list[str]) -> list[str]:
        """Change the settings whose fields the user edited, and return the new models that lack a key.

        A Refusal keeps the dialog open.
        """
        changes: dict[str, object] = {}
        for name, field in zip(_LABELS, typed, strict=True):
            text = field.strip().removeprefix("$")
            if text == shown[name]:
                continue
            changes[name] = text or Settings.model_fields[name].default
            if name == "fallback_model":
                changes[name] = [choice.strip() for choice in text.split(",")]
        changes = with_absolute_paths(changes)

        state = self.session.state
        settings = state.settings.changed(changes, _LABELS)
        lacking_keys = {}  # one model of each provider
        for choice in settings.choices:
            if choice in state.settings.choices or state.start.demo:
                continue
            try:
                check_usable(choice, settings)
            except MissingKey:
                lacking_keys[settings.split(choice)[0]] = choice
        self.session.change_settings(changes)
        return list(lacking_keys.values())


def _as_text(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if value is None:
        return ""
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)
