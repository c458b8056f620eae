"""What the user is looking at. The panes share it."""

from dataclasses import dataclass, field

from l2mac_tui.journal.state import PLANNING, Instruction, State
from l2mac_tui.session.points import Point
from l2mac_tui.session.session import Session
from l2mac_tui.store.records import Files


@dataclass(frozen=True)
class Past:
    point: Point
    state: State
    files: Files


@dataclass
class View:
    session: Session
    past: Past | None = None
    picked: str | None = None  # a job; none follows the run
    unsaved: tuple[str, ...] = ()
    overview: list[str] = field(default_factory=list)  # the projects and their checks

    @property
    def state(self) -> State:
        return self.past.state if self.past else self.session.state

    @property
    def files(self) -> Files:
        return self.past.files if self.past else self.session.history.files

    @property
    def instruction(self) -> Instruction | None:
        """None is the planner."""
        state = self.state
        if self.picked == PLANNING:
            return None
        last = None if state.planning else next(reversed(state.registry.instructions), None)
        return state.registry.by_id.get(self.picked or "") or state.current or last

    @property
    def job(self) -> str:
        return instruction.id if (instruction := self.instruction) else PLANNING
