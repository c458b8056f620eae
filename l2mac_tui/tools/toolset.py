"""What the control unit needs of any source of tools."""

from typing import NamedTuple, Protocol

from l2mac_tui.journal.events import CallKind, RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.tools.call_context import CallContext


class OfferedTool(NamedTuple):
    name: str
    kind: CallKind
    definition: Json  # as the model gets it


class Toolset(Protocol):
    async def open(self) -> None:
        """Get ready, before the first agent of a session starts."""

    def tools(self, role: RoleName, state: State) -> list[OfferedTool]:
        """List the tools that an agent in this role gets."""

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        """Run `ctx.call` and record its result, or raise CallError."""

    async def close(self) -> None:
        """Release what `open` took."""
