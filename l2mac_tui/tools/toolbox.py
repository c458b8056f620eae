"""Holds all of a session's toolsets, and passes each call to the toolset that offers the tool."""

import asyncio
from collections.abc import Sequence

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.signals import Working
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolset import OfferedTool, Toolset


class Toolbox:
    def __init__(self, toolsets: Sequence[Toolset]) -> None:
        self._closed = list(toolsets)
        self._open: list[Toolset] = []
        self._opening = asyncio.Lock()  # lanes share one toolbox

    async def open(self) -> None:
        """Open the toolsets that are not open yet."""
        async with self._opening:
            while self._closed:
                await self._closed[0].open()
                self._open.append(self._closed.pop(0))

    def tools(self, role: RoleName, state: State) -> list[OfferedTool]:
        tools = []
        for toolset in self._open:
            tools += toolset.tools(role, state)
        return tools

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
        role = ctx.agent.started.role
        for toolset in self._open:
            if any(tool.name == ctx.call.name for tool in toolset.tools(role, ctx.state)):
                return toolset
        names = ", ".join(tool.name for tool in self.tools(role, ctx.state))
        raise CallError(f"There is no tool {ctx.call.name}. The tools are: {names}.")

    async def close(self) -> None:
        while self._open:
            await self._open.pop().close()
