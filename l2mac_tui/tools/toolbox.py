"""Holds all of a session's toolsets, and passes each call to the toolset that has the tool."""

from collections.abc import Iterable

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import CallKind, RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.signals import Working
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolset import Offer, Toolset, Workplace


class Toolbox:
    def __init__(self, toolsets: Iterable[Toolset]) -> None:
        """The toolsets are taken only when an agent needs them, so a generator can put off making them."""
        self._waiting = iter(toolsets)
        self._taken: list[Toolset] = []

    @property
    def _toolsets(self) -> list[Toolset]:
        self._taken += self._waiting
        return self._taken

    async def offer(self, role: RoleName, state: State, place: Workplace) -> Offer:
        together = Offer()
        for toolset in self._toolsets:
            offer = await toolset.offer(role, state, place)
            together.tools += offer.tools
            together.sections |= offer.sections
        return together

    def kind_of(self, name: str, role: RoleName, state: State) -> CallKind:
        kinds = (toolset.kind_of(name, role, state) for toolset in self._toolsets)
        return next(filter(None, kinds), "other")

    async def run_call(self, ctx: CallContext) -> None:
        """Run one call. A failure goes back to the model as the call's result."""
        try:
            toolset = self._toolset_for(ctx)
            ctx.run.signal(Working(ctx.call.name.replace("_", " ")))
            arguments = context_window.arguments_of(ctx.run.journal, ctx.agent, ctx.call)
            await toolset.call(ctx, arguments)
        except CallError as error:
            ctx.answer(str(error), ok=False)

    def _toolset_for(self, ctx: CallContext) -> Toolset:
        started = ctx.agent.started
        for toolset in self._toolsets:
            if toolset.kind_of(ctx.call.name, started.role, ctx.state):
                return toolset
        names = ", ".join(tool["name"] for tool in ctx.run.journal.get(started.preamble)["tools"])
        raise CallError(f"There is no tool {ctx.call.name}. The tools are: {names}.")

    async def close(self) -> None:
        for toolset in self._taken:
            await toolset.close()
