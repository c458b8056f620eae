"""Tools that run processes."""

from pydantic import Field

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects import environment
from l2mac_tui.runtime.signals import Working
from l2mac_tui.text import brief_list, clip, one_line
from l2mac_tui.tools.base import CallContext, Tool

_OUTPUT_BYTES = 12_000


class RunCommand(Tool):
    """Run a shell command in the store. What it changes is committed. network asks the user for network access."""

    name = "run_command"
    command: str = Field(min_length=1, max_length=100_000, pattern=r"^[^\x00]*$")
    network: bool = False

    async def run(self, ctx: CallContext) -> None:
        runner = await ctx.gate.runner()
        if not await runner.authorise(self.command):
            raise CallError("The user did not allow this command. Go on without it.")
        if self.network and not await runner.allow_network(self.command):
            raise CallError("Network access was not allowed. Go on without it; dependency files are installed for you.")
        await ctx.workspace.sync()  # the user may have been editing while deciding
        ctx.run.signal(Working(f"running {one_line(self.command, 60)}"))
        label = ctx.label(f"Run {self.command}", "command")
        ctx.workspace.begin_command(label, ctx.call)
        problem = await environment.prepare(runner)
        finished = await runner.shell(self.command, network=self.network)
        commit = await ctx.workspace.commit_command(label)
        lines = [
            problem.detail if problem else "",
            clip(finished.output, min(ctx.room - 400, _OUTPUT_BYTES)).rstrip(),
            f"[{finished.ending}]",
            f"Changed: {brief_list(commit.paths)}" if commit else "",
        ]
        ctx.workspace.end_command(commit, ctx.result("\n".join(filter(None, lines)), ok=finished.ok))


class RunChecks(Tool):
    """Run the project's checks now, without completing."""

    name = "run_checks"

    async def run(self, ctx: CallContext) -> None:
        checked = await ctx.gate.check(ctx.instruction, completing=False)
        if checked is None:
            return ctx.answer("The user has turned the checks off.")
        blocked = any(result.blocks for result in checked.results)
        report = ctx.run.journal.get(checked.report)
        if checked.lost and not blocked:
            report += f"\nPassed before, now gone or skipped: {brief_list(checked.lost)}"
        return ctx.answer(report, ok=not blocked)
