"""Which tools an agent has, and the running of one call."""

from functools import cache

from pydantic import ValidationError

from l2mac_tui.domains import Domain
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.llm.protocol import Json
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.roles import REVIEWER, ROLES, Role
from l2mac_tui.recording.signals import Working
from l2mac_tui.tools.base import CallContext, Tool
from l2mac_tui.tools.commands import RunChecks, RunCommand
from l2mac_tui.tools.completion import CompleteInstruction
from l2mac_tui.tools.finding import ListFiles, Outline, SearchFiles
from l2mac_tui.tools.planning import AskUser, ReviseProgram, SubmitProgram
from l2mac_tui.tools.reading import ReadFile, ShowDiff
from l2mac_tui.tools.review import RunInCopy, SubmitReview
from l2mac_tui.tools.writing import DeleteFile, EditFile, MoveFile, WriteFile

_ALL = (
    ListFiles, ReadFile, Outline, SearchFiles, ShowDiff, WriteFile, EditFile, MoveFile, DeleteFile, RunCommand,
    RunChecks, SubmitProgram, CompleteInstruction, ReviseProgram, AskUser, SubmitReview,
)  # fmt: skip
_BY_NAME: dict[str, type[Tool]] = {tool.name: tool for tool in _ALL}


def _tools(role: Role, domain: Domain) -> tuple[type[Tool], ...]:
    by_name = _BY_NAME | {RunInCopy.name: RunInCopy} if role is REVIEWER else _BY_NAME
    return tuple(by_name[name] for name in role.tools if domain.commands or name != RunCommand.name)


@cache
def _definitions(tools: tuple[type[Tool], ...], *, with_tests: bool, is_parallel: bool) -> list[Json]:
    return [tool.definition(with_tests=with_tests, is_parallel=is_parallel) for tool in tools]


def schemas(role: Role, domain: Domain, *, is_parallel: bool = False) -> list[Json]:
    return _definitions(_tools(role, domain), with_tests=evaluator_of(domain).has_tests, is_parallel=is_parallel)


async def run_call(ctx: CallContext) -> None:
    role, name = ROLES[ctx.agent.started.role], ctx.call.name
    tools = {tool.name: tool for tool in _tools(role, ctx.state.start.domain)}
    try:
        if name not in tools:
            raise CallError(f"There is no tool {name}. The tools are: {', '.join(tools)}.")
        ctx.run.signal(Working(name.replace("_", " ")))
        await _parsed(tools[name], context_window.arguments_of(ctx.run.journal, ctx.agent, ctx.call)).run(ctx)
    except CallError as error:
        ctx.answer(str(error), ok=False)


def _parsed(tool: type[Tool], arguments: Json) -> Tool:
    try:
        return tool.model_validate(arguments)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5])
        takes = ", ".join(tool.model_fields) or "no arguments"
        raise CallError(f"Wrong arguments ({problems}). {tool.name} takes: {takes}.") from error
