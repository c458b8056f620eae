"""The toolset that every run has."""

from functools import cache, partial
from pkgutil import resolve_name

from pydantic import ValidationError

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting.surroundings import has_browser
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolset import OfferedTool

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
    "command_tools:RunChecks",
    "completion_tool:CompleteInstruction",
    "plan_tools:SubmitProgram",
    "plan_tools:ReviseProgram",
    "review_tools:SubmitReview",
    "setup_tools:SubmitSetup",
    "plan_tools:AskUser",
)
_SHOWN_PROBLEMS = 5


class BuiltInTools:
    def __init__(self) -> None:
        self._classes: list[type[Tool]] = []

    async def open(self) -> None:
        self._classes = [resolve_name(f"{__package__}.{entry}") for entry in TOOLS]

    def tools(self, role: RoleName, state: State) -> list[OfferedTool]:
        domain = state.start.domain
        offer = partial(
            _offer,
            with_tests=evaluator_of(domain).has_tests,
            is_parallel=state.is_parallel,
            has_browser=has_browser(state),
        )
        return [offer(tool) for tool in self._classes_for(role) if tool.can_work(state)]

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        by_name = {tool.name: tool for tool in self._classes_for(ctx.agent.started.role)}
        tool = _with_arguments(by_name[ctx.call.name], arguments)
        await tool.run(ctx)

    async def close(self) -> None:
        """These tools keep nothing open between calls."""

    def _classes_for(self, role: RoleName) -> list[type[Tool]]:
        return [tool for tool in self._classes if role in tool.roles]


@cache
def _offer(tool: type[Tool], *, with_tests: bool, is_parallel: bool, has_browser: bool) -> OfferedTool:
    definition = tool.definition(with_tests=with_tests, is_parallel=is_parallel, has_browser=has_browser)
    return OfferedTool(tool.name, tool.kind, definition)


def _with_arguments(tool: type[Tool], arguments: Json) -> Tool:
    try:
        return tool.model_validate(arguments)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:_SHOWN_PROBLEMS]:
            argument = ".".join(map(str, problem["loc"]))
            problems.append(f"{argument}: {problem['msg']}")
        takes = ", ".join(tool.model_fields) or "no arguments"
        raise CallError(f"Wrong arguments ({'; '.join(problems)}). {tool.name} takes: {takes}.") from error
