"""The toolset that every run has."""

from functools import cache, partial
from pkgutil import resolve_name

from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import CallKind, RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting.surroundings import has_browser
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolset import Offer, Workplace

# Each is a module of this package and a class in it. Agents get them in this order.
TOOLS = (
    "search_tools:ListFiles",
    "read_tools:ReadFile",
    "search_tools:Outline",
    "search_tools:SearchFiles",
    "read_tools:ShowDiff",
    "write_tools:WriteFile",
    "write_tools:EditFile",
    "write_tools:MoveFile",
    "write_tools:DeleteFile",
    "command_tools:RunCommand",
    "command_tools:RunInCopy",
    "setup_tools:RunForSetup",
    "browser_tool:UseBrowser",
    "web_tool:ReadUrl",
    "skill_tool:ReadSkill",
    "command_tools:RunChecks",
    "completion_tool:CompleteInstruction",
    "plan_tools:SubmitProgram",
    "plan_tools:ReviseProgram",
    "review_tools:SubmitReview",
    "setup_tools:SubmitSetup",
    "plan_tools:AskUser",
)


class BuiltInTools:
    def __init__(self) -> None:
        self._classes: list[type[Tool]] = [resolve_name(f"{__package__}.{entry}") for entry in TOOLS]

    async def offer(self, role: RoleName, state: State, place: Workplace) -> Offer:
        workable = [tool for tool in self._classes_for(role).values() if tool.can_work(state)]
        tools = await place.workspace.call(lambda store: [tool for tool in workable if tool.is_of_use(store)])
        define = partial(
            _definition,
            with_tests=evaluator_of(state.start.domain).has_tests,
            is_parallel=state.is_parallel,
            has_browser=has_browser(state),
        )
        return Offer([define(tool) for tool in tools])

    def kind_of(self, name: str, role: RoleName, state: State) -> CallKind | None:
        tool = self._classes_for(role).get(name)
        if tool and tool.can_work(state):
            return tool.kind
        return None

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        tool = self._classes_for(ctx.agent.started.role)[ctx.call.name]
        await tool.with_arguments(arguments).run(ctx)

    async def close(self) -> None:
        """These tools keep nothing open between calls."""

    def _classes_for(self, role: RoleName) -> dict[str, type[Tool]]:
        return {tool.name: tool for tool in self._classes if role in tool.roles}


@cache
def _definition(tool: type[Tool], *, with_tests: bool, is_parallel: bool, has_browser: bool) -> Json:
    return tool.definition(with_tests=with_tests, is_parallel=is_parallel, has_browser=has_browser)
