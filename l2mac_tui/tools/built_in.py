"""The toolset that every run has."""

from functools import cache
from pkgutil import resolve_name

from pydantic import ValidationError

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolset import OfferedTool

# Each is a module of this package and a class in it. Agents get them in this order.
TOOLS = (
    "finding:ListFiles",
    "reading:ReadFile",
    "finding:Outline",
    "finding:SearchFiles",
    "reading:ShowDiff",
    "writing:WriteFile",
    "writing:EditFile",
    "writing:MoveFile",
    "writing:DeleteFile",
    "commands:RunCommand",
    "review:RunInCopy",
    "commands:RunChecks",
    "completion:CompleteInstruction",
    "planning:SubmitProgram",
    "planning:ReviseProgram",
    "review:SubmitReview",
    "planning:AskUser",
)
_SHOWN_PROBLEMS = 5


class BuiltInTools:
    def __init__(self) -> None:
        self._classes: list[type[Tool]] = []

    async def open(self) -> None:
        self._classes = [resolve_name(f"{__package__}.{entry}") for entry in TOOLS]

    def tools(self, role: RoleName, state: State) -> list[OfferedTool]:
        domain = state.start.domain
        with_tests = evaluator_of(domain).has_tests
        return [
            _offer(tool, with_tests=with_tests, is_parallel=state.is_parallel)
            for tool in self._classes_for(role)
            if domain.commands or tool.kind != "command"
        ]

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        tool = next(tool for tool in self._classes_for(ctx.agent.started.role) if tool.name == ctx.call.name)
        await _with_arguments(tool, arguments).run(ctx)

    async def close(self) -> None:
        """These tools keep nothing open between calls."""

    def _classes_for(self, role: RoleName) -> list[type[Tool]]:
        return [tool for tool in self._classes if role in tool.roles]


@cache
def _offer(tool: type[Tool], *, with_tests: bool, is_parallel: bool) -> OfferedTool:
    return OfferedTool(tool.name, tool.kind, tool.definition(with_tests=with_tests, is_parallel=is_parallel))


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
