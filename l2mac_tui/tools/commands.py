"""Tools that run processes."""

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
from l2mac_tui.workspace.user_backups import in_words
from l2mac_tui.workspace.work_tree import out_of_history

_OUTPUT_BYTES = 12_000
_GIT_REFUSED = re.compile(r"\.git/[^\n]{0,200}Read-only file system")


class RunCommand(Tool):
    """Run a shell command in the store. What it changes is committed, so use /tmp for scratch. network asks the user
    for access."""

    name = "run_command"
    kind = "command"
    command: str = Field(min_length=1, max_length=100_000, pattern=r"^[^\x00]*$")
    network: bool = False

    async def permitted_runner(self, ctx: CallContext) -> Runner:
        runner = await ctx.gate.runner()
        if not await runner.authorise(self.command):
            raise CallError("The user did not allow this command. Go on without it.")
        if self.network and not await runner.allow_network(self.command):
            raise CallError("This command may not use the network. Dependencies in a manifest are installed for you.")
        return runner

    @staticmethod
    def shown(ctx: CallContext, finished: Finished) -> tuple[str, ev.Blob | None]:
        return ctx.fitting(finished.output.rstrip(), min(ctx.room - 400, _OUTPUT_BYTES))

    async def run(self, ctx: CallContext) -> None:
        runner = await self.permitted_runner(ctx)

        async def work() -> tuple[Prepared, Finished]:
            ctx.run.signal(Working(f"running {one_line(self.command, 60)}"))
            prepared = await ctx.gate.installer.prepare(runner)
            scratch = await asyncio.to_thread(runner.scratch_for, ctx.agent.key)
            return prepared, await runner.shell(self.command, prepared.resources, network=self.network, tmp=scratch)

        label = ctx.label(f"Run {self.command}", "command")
        (prepared, finished), effects = await run_guarded(
            ctx.run, ctx.workspace, runner, label, ctx.call, work, network=self.network
        )
        is_git_refused = runner.sandboxed and bool(_GIT_REFUSED.search(finished.output))
        hints = (
            [] if finished.ok or is_git_refused else sandbox_hints(runner, finished.output, had_network=self.network)
        )
        ctx.gate.runners.tell_user(hints)
        output, whole = self.shown(ctx, finished)
        lines = [
            prepared.complaints,
            output,
            f"[{finished.ending}]",
            prompt("git_is_read_only") if is_git_refused else advice(hints),
            f"Changed: {brief_list(effects.commit.paths)}" if effects.commit else "",
            prompt("data_changed", what=in_words(effects.notable_data)) if effects.notable_data else "",
            _stand_ins(ctx, runner),
            out_of_history(effects.left_out) if effects.left_out else "",
        ]
        ctx.workspace.end_command(effects, ctx.result("\n".join(filter(None, lines)), ok=finished.ok, whole=whole))


def _stand_ins(ctx: CallContext, runner: Runner) -> str:
    """Each agent hears once of a folder that is not the user's."""
    places = runner.store.names_of([mount.target for mount in runner.store.stand_ins])
    news = ctx.workspace.backups.news(f"stand-in, for {ctx.agent.key}", places)
    return prompt("stand_ins", places=brief_list(news), original=f"{BEHIND_STAND_INS}/{news[0]}") if news else ""


class RunChecks(Tool):
    """Run the project's checks now, without completing."""

    name = "run_checks"
    kind = "checks"

    async def run(self, ctx: CallContext) -> None:
        checked = await ctx.gate.check(ctx.instruction, completing=False)
        if checked is None:
            return ctx.answer("The user has turned the checks off.")
        report = ctx.run.journal.get(checked.report)
        if checked.blocks or not checked.lost:
            return ctx.answer(report, ok=not checked.blocks)
        report += f"\nPassed before, now gone or skipped: {lost_listing(checked.lost, ctx.room // 2)}"
        return ctx.run.record(ctx.result(report), ev.LostTestsShown(tuple(checked.lost)))


def lost_listing(tests: list[str], room: int) -> str:
    """All of them, by file: by name where that fits in `room` bytes, and otherwise by number."""
    if len(names := ", ".join(tests)) <= room:
        return names
    files = Counter(test.partition("::")[0] for test in tests)
    return f"{count(len(tests), 'test')}: " + brief_list([f"{number} in {file}" for file, number in files.items()], 30)
