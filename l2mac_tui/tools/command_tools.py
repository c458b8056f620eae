"""The tools that run processes: run_command and run_checks."""

import asyncio
import re
from collections import Counter

from pydantic import Field

from l2mac_tui.domains import prompt
from l2mac_tui.environment.hints import advice, sandbox_hints
from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects.preparation import Prepared
from l2mac_tui.journal import events as ev
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.notices import describe_data_changes, describe_left_out
from l2mac_tui.workspace.protocols import Effects

_MAX_OUTPUT_BYTES = 12_000
_NOTES_BYTES = 400  # reserved for the lines around a command's output
_GIT_REFUSED = re.compile(r"\.git/[^\n]{0,200}Read-only file system")


class RunCommand(Tool):
    """Run a shell command in the store. What it changes is committed, so use /tmp for scratch. network asks the user
    for access."""

    name = "run_command"
    kind = "command"
    command: str = Field(min_length=1, max_length=100_000, pattern=r"^[^\x00]*$")
    network: bool = False

    async def run(self, ctx: CallContext) -> None:
        runner = await self._permitted_runner(ctx)
        label = ctx.label(f"Run {self.command}", "command")
        (prepared, finished), effects = await run_guarded(
            ctx.run, ctx.workspace, runner, label, ctx.call, lambda: self._execute(ctx, runner), network=self.network
        )
        if runner.sandboxed and _GIT_REFUSED.search(finished.output):
            sandbox_advice = prompt("git_is_read_only")
        else:
            sandbox_advice = advice(self._share_hints(ctx, runner, finished))
        output, whole = fit_output(ctx, finished)
        lines = [prepared.complaints, output, f"[{finished.ending}]", sandbox_advice]
        lines += _describe_effects(ctx, runner, effects)
        result = ctx.result(join_lines(lines), ok=finished.ok, whole=whole)
        ctx.workspace.end_command(effects, result)

    async def _permitted_runner(self, ctx: CallContext) -> Runner:
        runner = await ctx.gate.runner()
        if not await runner.authorise(self.command):
            raise CallError("The user did not allow this command. Go on without it.")
        if self.network and not await runner.allow_network(self.command):
            raise CallError("This command may not use the network. Dependencies in a manifest are installed for you.")
        return runner

    async def _execute(self, ctx: CallContext, runner: Runner) -> tuple[Prepared, Finished]:
        self._signal_running(ctx)
        prepared = await ctx.gate.installer.prepare(runner)
        scratch = await asyncio.to_thread(runner.scratch_for, ctx.agent.key)
        finished = await runner.shell(self.command, prepared.resources, network=self.network, tmp=scratch)
        return prepared, finished

    def _signal_running(self, ctx: CallContext) -> None:
        ctx.run.signal(Working(f"running {one_line(self.command, 60)}"))

    def _share_hints(self, ctx: CallContext, runner: Runner, finished: Finished) -> list[str]:
        """Tell the user how the sandbox may have made the command fail, and return those hints for the agent."""
        if finished.ok:
            return []
        hints = sandbox_hints(runner, finished.output, had_network=self.network)
        ctx.gate.runners.tell_user(hints)
        return hints


def fit_output(ctx: CallContext, finished: Finished) -> tuple[str, ev.Blob | None]:
    limit = min(ctx.room - _NOTES_BYTES, _MAX_OUTPUT_BYTES)
    return ctx.fit(finished.output.rstrip(), limit)


def join_lines(lines: list[str]) -> str:
    """Join the lines that are not empty."""
    return "\n".join(line for line in lines if line)


def _describe_effects(ctx: CallContext, runner: Runner, effects: Effects) -> list[str]:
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
        checked = await ctx.gate.check(ctx.instruction, completing=False)
        if checked is None:
            ctx.answer("The user has turned the checks off.")
            return
        report = ctx.run.journal.get(checked.report)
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
