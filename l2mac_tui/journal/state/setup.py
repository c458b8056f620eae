"""The part of the state that is the setup agent's work, and the recipe that it has found."""

from dataclasses import dataclass

from l2mac_tui.journal import events as ev


@dataclass(slots=True)
class Setup:
    began: ev.SetupBegan | None = None  # set while it is under way
    began_at: int = 0  # the number of that event
    has_run: bool = False  # it starts by itself only once, so that a run cannot go round in circles
    tried: str | None = None  # the last recipe that was submitted
    tries: int = 0
    accepted: ev.RecipeAccepted | None = None
    accepted_at: int = 0
    failures_are_own: bool = False
