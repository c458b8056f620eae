"""The tools that run processes: run_command and run_checks."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from pydantic import Field

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.environment.environments import OpenEnvironment
from l2mac_tui.environment.hints import advice, host_hints, sandbox_hints
from l2mac_tui.environment.network.policy import Reach
from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects.preparation import Prepared, prepare
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.recording.pictures import Loaded
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.skill_tool import users_skills_as_resources
from l2mac_tui.workspace.denied_changes import denied_changes, put_back
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.notices import describe_data_changes, describe_left_out
from l2mac_tui.workspace.protocols import Effects

_MAX_OUTPUT_BYTES = 12_000
_NOTES_BYTES = 400  # reserved for the lines around a command's output
_GIT_REFUSED = re.compile(r"\.git/[^\n]{0,200}Read-only file system")


class Ran(NamedTuple):
    finished: Finished
    news: list[str]  # of the agent's other processes


class RunCommand(Tool):
    """Run a shell command in the store. What it changes is committed, so use /tmp for scratch. background leaves it
    running, as for a server. network asks the user for access."""

    name = "run_command"
    kind = "command"
    command: str = Field(min_length=1, max_length=100_000, pattern=r"^[^\x00]*$")
    background: bool = False
    network: bool = False

    async def run(self, ctx: CallContext) -> None:
        runner = await self._permitted_runner(ctx)
        label = ctx.label(f"Run {self.command}", "command")

        async def install_and_run() -> tuple[Prepared, Ran]:
            self._signal_running(ctx)
            prepared = await ctx.gate.installer.prepare(runner)
            return prepared, await self._execute(ctx, runner, prepared.resources)

        reaches_outside = self.network or bool(runner.settings.allow_host)
        (prepared, ran), effects = await run_guarded(
            ctx.run, ctx.workspace, runner, label, ctx.call, install_and_run, network=reaches_outside
        )
        finished = ran.finished
        if runner.sandboxed and _GIT_REFUSED.search(finished.output):
            sandbox_advice = prompt("git_is_read_only")
        else:
            sandbox_advice = advice(self._share_hints(ctx, runner, finished))
        output, whole = fit_output(ctx, finished)
        lines = [prepared.complaints, output, f"[{finished.ending}]", *ran.news, sandbox_advice]
        await end_call(ctx, runner, effects, lines, ok=finished.ok, whole=whole)

    @property
    def _reach(self) -> Reach:
        return "public" if self.network else "named"

    async def _permitted_runner(self, ctx: CallContext) -> Runner:
        self._check_background(ctx)
        rule = await ctx.workspace.call(lambda store: store.deny_rules.against_command(self.command))
        if rule:
            raise CallError(f"This command is denied, by {rule}. Go on without it, or call ask_user.")
        runner = await ctx.gate.runner()
        if not await runner.authorise(self.command):
            raise CallError("The user did not allow this command. Go on without it.")
        if self.network and not await self._may_use_network(runner):
            raise CallError("This command may not use the network. Dependencies in a manifest are installed for you.")
        return runner

    async def _may_use_network(self, runner: Runner) -> bool:
        return await runner.allow_network(self.command)

    def _check_background(self, ctx: CallContext) -> None:
        if not self.background:
            return
        if self.network:
            raise CallError("A command in the background reaches only the allowed hosts. Leave out network.")
        opened = ctx.gate.runners.of_agents.current(ctx.state)
        if not opened:
            return
        running = opened.supervisor.running
        others = [each for each in running if each.is_background_command and each.name != self.command]
        if len(others) >= limits.BACKGROUND_COMMANDS:
            logs = brief_list([each.log.path for each in others], limits.BACKGROUND_COMMANDS)
            raise CallError(f"{len(others)} commands are in the background already. Delete a log to stop one: {logs}")

    async def _execute(self, ctx: CallContext, runner: Runner, resources: Resources) -> Ran:
        """Run the command in the agent's environment."""
        opened, news = await open_environment(ctx, runner)
        resources = resources.over(await asyncio.to_thread(users_skills_as_resources))
        finished = await runner.shell_in(opened, self.command, resources, self._reach, background=self.background)
        news += [f"[{item}]" for item in opened.supervisor.take_news()]
        return Ran(finished, news)

    def _signal_running(self, ctx: CallContext) -> None:
        ctx.run.signal(Working(f"running {one_line(self.command, 60)}"))

    def _share_hints(self, ctx: CallContext, runner: Runner, finished: Finished) -> list[str]:
        """Tell the user how the sandbox may have got in the command's way, and return those hints for the agent."""
        hints = host_hints(runner) if finished.ok else sandbox_hints(runner, finished.output)
        ctx.gate.runners.tell_user(hints)
        return hints


class RunInCopy(RunCommand):
    """Run a shell command in your own copy of the files. background leaves it running, as for a server. network asks
    the user for access."""

    roles: ClassVar[tuple[ev.RoleName, ...]] = ("reviewer",)
    hints_prompt: ClassVar[str] = "reviewers_hints"

    async def run(self, ctx: CallContext) -> None:
        runner = await self._permitted_runner(ctx)
        projects, install_errors = await ctx.gate.installer.install(runner)
        is_same_copy = await enter_copy(ctx, runner, self._copy_name(ctx))
        prepared = await prepare(runner, projects, needed=())
        self._signal_running(ctx)
        finished, news = await self._execute(ctx, runner, prepared.resources)
        hints = self._share_hints(ctx, runner, finished)
        output, whole = fit_output(ctx, finished)

        lines = []
        if self._has_used_a_copy(ctx) and not is_same_copy:
            lines.append(prompt("fresh_copy"))
        lines += [install_errors, output, f"[{finished.ending}]", *news]
        if hints:
            lines.append(prompt(self.hints_prompt, hints=" ".join(hints)))
        ctx.run.record(ctx.result(join_lines(lines), ok=finished.ok, whole=whole))

    def _copy_name(self, ctx: CallContext) -> object:
        assert ctx.state.review.batch
        return ctx.state.review.batch.seq

    def _has_used_a_copy(self, ctx: CallContext) -> bool:
        assert ctx.state.review.batch
        return ctx.state.review.batch.has_run


async def open_environment(ctx: CallContext, runner: Runner) -> tuple[OpenEnvironment, list[str]]:
    """Return the agent's environment, and a line for the agent if that is not the one it had."""
    environments = ctx.gate.runners.of_agents
    earlier = environments.current(ctx.state)
    opened = await environments.open(ctx.state, runner)
    if opened is not earlier and has_run_commands(ctx.agent):
        return opened, [prompt("new_environment")]
    return opened, []


async def enter_copy(ctx: CallContext, runner: Runner, name: object) -> bool:
    """Point the runner at the agent's own copy of the files. Return whether that is as the agent left it."""
    is_same_copy = await ctx.checkouts.enter(runner, ctx.state.position.head, user=name)
    if not is_same_copy:
        ctx.gate.runners.of_agents.stop_what_uses_files(ctx.state, "the copy of the files is new")
    return is_same_copy


def has_run_commands(agent: Agent) -> bool:
    """Tell whether the agent may count on what its commands have left. A recipe that it submits starts afresh."""
    for message in reversed(agent.messages):
        if isinstance(message, ev.CallEnded) and message.call.kind in ("command", "setup"):
            return message.call.kind == "command"
    return False


def fit_output(ctx: CallContext, finished: Finished) -> tuple[str, ev.Blob | None]:
    limit = min(ctx.room - _NOTES_BYTES, _MAX_OUTPUT_BYTES)
    return ctx.fit(finished.output.rstrip(), limit)


def join_lines(lines: list[str]) -> str:
    """Join the lines that are not empty."""
    return "\n".join(line for line in lines if line)


async def end_call(
    ctx: CallContext,
    runner: Runner,
    effects: Effects,
    lines: list[str],
    *,
    ok: bool,
    whole: ev.Blob | None,
    pictures: Sequence[Loaded] = (),
) -> None:
    """Record the result of a call that ran a process in the store, and put back what it was not allowed to change."""
    denied = await denied_changes(ctx.workspace, runner, effects.commit)
    lines = [*lines, *describe_effects(ctx, runner, effects)]
    if denied:
        lines.append(prompt("put_back", paths=brief_list(denied)))
    result = ctx.result(join_lines(lines), ok=ok and not denied, whole=whole, pictures=pictures)
    ctx.workspace.end_command(effects, result)
    if denied and effects.commit:
        await put_back(ctx.run, ctx.workspace, runner, effects.commit, denied)


def describe_effects(ctx: CallContext, runner: Runner, effects: Effects) -> list[str]:
    lines = []
    if effects.commit:
        lines.append(f"Changed: {brief_list(effects.commit.paths)}")
    if effects.notable_data:
        lines.append(prompt("data_changed", what=describe_data_changes(effects.notable_data)))
    lines.append(_describe_stand_ins(ctx, runner))
    if effects.left_out:
        lines.append(describe_left_out(effects.left_out))
    return lines


def _describe_stand_ins(ctx: CallContext, runner: Runner) -> str:
    """Tell each agent once about a folder that the sandbox has mounted in place of the user's."""
    paths = runner.store.names_of([mount.target for mount in runner.store.stand_ins])
    new_paths = ctx.workspace.backups.news(f"stand-in, for {ctx.agent.key}", paths)
    if not new_paths:
        return ""
    return prompt("stand_ins", paths=brief_list(new_paths), original=f"{BEHIND_STAND_INS}/{new_paths[0]}")


class RunChecks(Tool):
    """Run the project's checks now, without completing."""

    name = "run_checks"
    kind = "checks"

    async def run(self, ctx: CallContext) -> None:
        formatted = await ctx.gate.formatting.format(ctx.instruction)
        checked = await ctx.gate.check(ctx.instruction, completing=False)
        if checked is None:
            ctx.answer("The user has turned the checks off.")
            return
        report = join_lines([ctx.run.journal.get(checked.report), formatted])
        if checked.blocks or not checked.lost:
            ctx.answer(report, ok=not checked.blocks)
            return
        report += f"\nPassed before, now gone or skipped: {list_lost_tests(checked.lost, ctx.room // 2)}"
        ctx.run.record(ctx.result(report), ev.LostTestsShown(tuple(checked.lost)))


def list_lost_tests(tests: list[str], room: int) -> str:
    """Name all of the tests if that fits in `room` bytes. Otherwise say how many each file has."""
    names = ", ".join(tests)
    if len(names) <= room:
        return names
    tests_per_file = Counter(test.partition("::")[0] for test in tests)
    counts = [f"{number} in {file}" for file, number in tests_per_file.items()]
    return f"{count(len(tests), 'test')}: {brief_list(counts, 30)}"
