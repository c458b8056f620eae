"""Changing the limits and the models of a run."""

from functools import partial

from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.config.settings import Settings
from l2mac_tui.reports import narration
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Fields

_LABELS = {
    "max_cost": "Cost limit, $",
    "max_tokens": "Token limit",
    "max_turns": "Turns an instruction",
    "model": "Model",
    "planner_model": "Planner's model",
    "reviewer_model": "Reviewer's model",
    "effort": "Effort",
    "context_window": "Context window",
    "parallel": "Instructions at once",
    "max_wait": "Outage wait, minutes",
}
_MODEL_SETTINGS = ("model", "planner_model", "reviewer_model")


class Limits(Actions):
    async def settings(self) -> None:
        state = self.session.state
        shown = {name: _as_text(state.settings, name) for name in _LABELS}
        fields = {_LABELS[name]: text for name, text in shown.items()}
        note = (
            f"Spent: {narration.spending(state)}. The token limit applies where the price is unknown. Empty means the "
            "default. A new model or window takes over from the next turn, in a new agent."
        )
        await self.ask(Fields("Limits and model", fields, partial(self._apply, shown), note))

    def _apply(self, shown: dict[str, str], typed: list[str]) -> None:
        """Change the settings whose fields the user edited. A Refusal keeps the dialog open."""
        changes: dict[str, object] = {}
        for name, field in zip(_LABELS, typed, strict=True):
            text = field.strip().removeprefix("$")
            if text != shown[name]:
                changes[name] = text or Settings.model_fields[name].default

        state = self.session.state
        settings = state.settings.changed(changes, _LABELS)
        for name in _MODEL_SETTINGS:
            if name in changes and not state.start.demo:
                model = getattr(settings, name) or settings.model or ""
                check_usable(model, settings)
        self.session.change_settings(changes)


def _as_text(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if value is None:
        return ""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)
