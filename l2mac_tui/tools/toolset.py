"""What the control unit needs of any source of tools."""

from dataclasses import dataclass, field
from typing import Protocol

from l2mac_tui.journal.events import CallKind, RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.recording.run import Run
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.verification.gate import Gate
from l2mac_tui.workspace.protocols import Workspace


@dataclass(frozen=True)
class Workplace:
    """Where a new agent will work."""

    run: Run
    workspace: Workspace
    gate: Gate


@dataclass
class Offer:
    """What a new agent gets, and keeps for its life."""

    tools: list[Json] = field(default_factory=list)  # as the model gets them
    sections: dict[str, str] = field(default_factory=dict)  # of its first message, by heading


class Toolset(Protocol):
    async def offer(self, role: RoleName, state: State, place: Workplace) -> Offer:
        """Choose the tools of an agent that is about to start."""

    def kind_of(self, name: str, role: RoleName, state: State) -> CallKind | None:
        """Return None unless this is one of its tools. After a resume, this is asked with no offer before it."""

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        """Run `ctx.call` and record its result, or raise CallError."""

    async def close(self) -> None:
        """Release whatever it has opened."""
