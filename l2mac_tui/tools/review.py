"""The reviewer's own tools: commands in a copy of the files, and its verdicts."""

import asyncio
from typing import get_args

from pydantic import Field, field_validator

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.environment.hints import sandbox_hints
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import REVIEWING, State
from l2mac_tui.program import requirements
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.tools.arguments import Arguments
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.commands import RunCommand
from l2mac_tui.tools.planning import Words

_BEST_FIRST = ("works", "untested", "partly", "fails")


class RunInCopy(RunCommand):
    """Run a shell command in your own copy of the files. network asks the user for access."""

    roles = ("reviewer",)

    async def run(self, ctx: CallContext) -> None:
        runner = await self.permitted_runner(ctx)
        batch = ctx.state.review.batch
        assert batch
        projects, complaints = await ctx.gate.installer.install(runner)
        is_as_left = await ctx.checkouts.enter(runner, ctx.state.position.head, user=batch.seq)
        resources = (await prepare(runner, projects, needed=())).resources
        scratch = await asyncio.to_thread(runner.scratch_for, f"{ctx.state.start.base} {REVIEWING} {batch.seq}")
        ctx.run.signal(Working(f"running {one_line(self.command, 60)}"))
        finished = await runner.shell(self.command, resources, network=self.network, tmp=scratch)
        hints = [] if finished.ok else sandbox_hints(runner, finished.output, had_network=self.network)
        ctx.gate.runners.tell_user(hints)
        output, whole = self.shown(ctx, finished)
        lines = [
            prompt("fresh_copy") if batch.has_run and not is_as_left else "",
            complaints,
            output,
            f"[{finished.ending}]",
            prompt("reviewers_hints", hints=" ".join(hints)) if hints else "",
        ]
        ctx.run.record(ctx.result("\n".join(filter(None, lines)), ok=finished.ok, whole=whole))


class GivenVerdict(Arguments):
    requirement: Words
    verdict: ev.VerdictWord
    evidence: Words = Field(description="What you did and what you saw, briefly")

    @field_validator("verdict", mode="before")
    @classmethod
    def _in_any_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word


class GivenFault(Arguments):
    title: Words
    text: Words = Field(description="The steps that reproduce it, what happens, and what should")
    requirements: tuple[str, ...] = ()


class SubmitReview(Tool):
    """End your review."""

    name = "submit_review"
    kind = "review"
    roles = ("reviewer",)
    streams = True
    verdicts: tuple[GivenVerdict, ...] = Field(max_length=limits.REQUIREMENTS)
    faults: tuple[GivenFault, ...] = Field((), max_length=limits.FAULTS)

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        assert state.review.batch
        own = state.review.batch.requirements
        if state.notes_for("reviewer", ctx.agent.notes):
            raise CallError("Not yet: the user has just sent a message. Read it, then submit.")
        verdicts = self._verdicts(state, own)
        if not verdicts.keys() & set(own):
            words = ", ".join(get_args(ev.VerdictWord))
            raise CallError(f"Give a verdict ({words}) for each of: {brief_list(own, 40)}.")
        ctx.end_turn("The review is recorded.", ev.Reviewed(verdicts, self._faults(state, verdicts)))

    def _verdicts(self, state: State, own: tuple[str, ...]) -> dict[str, ev.Verdict]:
        """Several for one requirement count as the worst of them."""
        if state.requirements:
            named = [*(v.requirement for v in self.verdicts), *(n for fault in self.faults for n in fault.requirements)]
            requirements.check_known(named, state.requirements)
        elif not self.verdicts:
            return {own[0]: ev.Verdict("untested", "The reviewer gave no verdict.")}
        verdicts: dict[str, ev.Verdict] = {}
        for given in self.verdicts:
            name = given.requirement if state.requirements else own[0]
            if earlier := verdicts.get(name):
                worst = max(earlier.verdict, given.verdict, key=_BEST_FIRST.index)
                verdicts[name] = ev.Verdict(worst, f"{earlier.evidence}\n{given.evidence}")
            elif name in own or given.verdict != "untested":  # another agent will try that one
                verdicts[name] = ev.Verdict(given.verdict, given.evidence)
        return verdicts

    def _faults(self, state: State, verdicts: dict[str, ev.Verdict]) -> tuple[ev.Fault, ...]:
        """What does not work has a fault, even if the reviewer wrote none."""
        texts = {requirement.id: requirement.text for requirement in state.requirements}
        broken = tuple(name for name, given in verdicts.items() if given.verdict in ("partly", "fails"))
        faults = []
        for given in self.faults:
            covers = tuple(name for name in dict.fromkeys(given.requirements or broken) if name in texts)
            faults.append(ev.Fault(given.title, given.text, covers, retry=covers or tuple(verdicts)))
        for name in broken:
            if not any(name in fault.retry for fault in faults):
                title = f"Make it work: {one_line(texts.get(name, state.task), 80)}"
                faults.append(ev.Fault(title, verdicts[name].evidence, (name,) if name in texts else (), (name,)))
        return tuple(faults)
