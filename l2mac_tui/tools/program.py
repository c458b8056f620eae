"""Tools about the program itself: planning it, revising it, ending an instruction and asking the user."""

import posixpath
from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.instructions import Instruction
from l2mac_tui.program import replanning, requirements, waits
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import brief_list
from l2mac_tui.tools.arguments import Arguments
from l2mac_tui.tools.base import CallContext, Tool
from l2mac_tui.tools.commands import lost_listing
from l2mac_tui.tools.conflicts import is_clear_of_conflicts
from l2mac_tui.tools.evidence import lacks_test, prove, raise_doubts
from l2mac_tui.tools.writing import DeleteFile, EditFile, MoveFile, WriteFile

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_WRITING = (WriteFile.name, EditFile.name, MoveFile.name, DeleteFile.name)


class NewInstruction(Arguments):
    title: Words
    text: Words
    covers: tuple[str, ...] = ()
    reads: tuple[Words, ...] = Field((), max_length=limits.READS)

    def draft(self) -> ev.Draft:
        return draft_of(self.text, self.title, self.covers, reads=self.reads)


class PlannedInstruction(NewInstruction):
    after: tuple[int, ...] = Field((), max_length=limits.INSTRUCTIONS)

    @property
    def positions(self) -> waits.Positions:
        return self.after if "after" in self.model_fields_set else None


class NewRequirement(Arguments):
    id: Words
    text: Words


class Evidence(Arguments):
    requirement: str
    tests: tuple[Words, ...] = Field(min_length=1)


class SubmitProgram(Tool):
    """Submit the program. Give requirements only if the task has no checklist."""

    name = "submit_program"
    about_tests = ("checks",)
    about_lanes = ("after",)
    streams = True
    instructions: tuple[PlannedInstruction, ...] = Field(max_length=limits.INSTRUCTIONS)
    requirements: tuple[NewRequirement, ...] = Field((), max_length=limits.REQUIREMENTS)
    standing_files: tuple[Words, ...] = Field((), max_length=4, description="Short files that every agent is given")
    checks: tuple[Words, ...] = Field(
        (), max_length=10, description="Only if no check was found that runs the existing tests: the commands that do"
    )

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        if not self.instructions and not state.registry.instructions:
            raise CallError("A program needs at least one instruction.")
        if len(self.instructions) + len(staying := state.registry.staying()) > limits.INSTRUCTIONS:
            raise CallError(f"A program is limited to {limits.INSTRUCTIONS:,} instructions.")
        if state.notes_for("planner", ctx.agent.notes):
            raise CallError("Not yet: the user has just sent a message. Read it, then submit.")
        try:
            drafts = state.registry.new_ids([step.draft() for step in self.instructions])
            drafts = waits.linked(drafts, [step.positions for step in self.instructions])
        except ValueError as error:
            raise CallError(f"Refused: {error}. Submit the whole program again.") from error
        proposed = tuple(ev.Requirement(need.id, need.text) for need in self.requirements)
        needs = replanning.requirements_after(state, proposed)
        if len({need.id for need in needs}) < len(needs):
            raise CallError("Two requirements have the same id.")
        covered = {name for step in self.instructions for name in step.covers}
        requirements.check_known(sorted(covered), needs)
        covered.update(name for item in staying for name in item.covers)
        uncovered = [need.id for need in needs if need.id not in covered]
        if uncovered and not state.registry.plan_sent_back:
            refusal = prompt("uncovered", requirements=brief_list(uncovered, 40))
            ctx.run.record(ctx.result(refusal, ok=False), ev.PlanSentBack())
            return
        checks = self.checks if self.checks and await ctx.gate.lacks_test_command() else ()
        standing = tuple(posixpath.normpath(path.replace("\\", "/")) for path in self.standing_files)
        ctx.end_turn("The program is accepted.", ev.Planned(drafts, "planner", needs, checks, standing))


class ReviseProgram(Tool):
    """Change what comes later, when the plan no longer fits. add: insert after target (default: yours). replace: reword
    or split target, whose text is lost. extend: append to target's text."""

    name = "revise_program"
    action: Literal["add", "replace", "extend"]
    reason: Words
    instructions: tuple[NewInstruction, ...] = Field(min_length=1, max_length=50)
    target: str = ""

    async def run(self, ctx: CallContext) -> None:
        state, target = ctx.state, self._target(ctx)
        drafts = [step.draft() for step in self.instructions]
        requirements.check_known([name for draft in drafts for name in draft.covers], state.requirements)
        if len(state.registry.instructions) + len(drafts) > limits.INSTRUCTIONS:
            raise CallError(f"A program is limited to {limits.INSTRUCTIONS:,} instructions.")
        covered = dict.fromkeys(name for draft in drafts for name in draft.covers)
        if self.action == "add":
            revised = state.registry.new_ids(drafts)
        elif self.action == "extend":
            text = "\n\n".join([target.text, *(draft.text for draft in drafts)])
            covers = tuple(dict.fromkeys(target.covers) | covered)
            reads = tuple(dict.fromkeys([*target.reads, *(path for draft in drafts for path in draft.reads)]))
            revised = {target.id: replace(target.draft, text=text, covers=covers, reads=reads)}
        else:
            if dropped := [name for name in target.covers if name not in covered]:
                raise CallError(f"{target.id} covers {brief_list(dropped, 40)}. Its replacement must cover them too.")
            revised = {target.id: drafts[0]} | state.registry.new_ids(drafts[1:])
        listing = "; ".join(f"{name} {draft.title}" for name, draft in revised.items())
        event = ev.Revised(revised, state.registry.id_after(target), "agent", self.reason)
        ctx.run.record(ctx.result(f"The program now has: {listing}"), event)

    def _target(self, ctx: CallContext) -> Instruction:
        own = ctx.instruction
        target = ctx.state.registry.by_id.get(self.target or own.id)
        if self.action == "add" and target is own:
            return own
        if target is None or target.status != "pending":
            pending = [
                f"{item.id} {item.title}" for item in ctx.state.registry.instructions if item.status == "pending"
            ]
            raise CallError(
                f"target must be the id of a pending instruction: {brief_list(pending, 20) or 'there is none'}."
            )
        if self.action != "add" and target.author == "user":
            raise CallError(f"The user wrote {target.id}, so it stays as it is. You may add an instruction.")
        return target


class CompleteInstruction(Tool):
    """End your instruction. summary is what later agents are told: what now exists, with exact names. Put what
    matters most first, since they may see only its start."""

    name = "complete_instruction"
    about_tests = ("removed_tests_reason", "evidence")
    about_lanes = ("conflicts_reason",)
    summary: Words
    conflicts_reason: str = ""
    removed_tests_reason: str = ""
    evidence: tuple[Evidence, ...] = Field(
        default=(),
        description="For each requirement you met, the passing tests that show it, as tests/test_a.py::test_b",
    )

    async def run(self, ctx: CallContext) -> None:
        this_turn = takewhile(lambda message: not isinstance(message, ev.Replied), reversed(ctx.agent.messages))
        if any(isinstance(m, ev.CallEnded) and not m.ok and m.call.name in _WRITING for m in this_turn):
            raise CallError("Not yet: a change to a file in this reply failed. Read its result, then complete.")
        if ctx.state.lane:  # before other lanes are kept waiting
            _check_messages(ctx)
        async with ctx.ending.turn():
            if await is_clear_of_conflicts(ctx, self.conflicts_reason):
                await self._judge(ctx)

    async def _judge(self, ctx: CallContext) -> None:
        """If the branch moves meanwhile, the call is left waiting, and so is made again."""
        instruction, state = ctx.instruction, ctx.state
        checked = await ctx.gate.check(instruction, completing=True)
        report = ctx.run.journal.get(checked.report) if checked else ""
        if checked and checked.blocks:
            raise CallError(f"Refused: the checks do not pass.\n{report}")
        lost = [test for test in checked.lost if test in state.tests.ever_passed] if checked else []
        if lost and not (self.removed_tests_reason.strip() and ctx.agent.lost_read.issuperset(lost)):
            refusal = prompt("lost_tests", tests=lost_listing(lost, ctx.room // 2))
            ctx.run.record(ctx.result(refusal, ok=False), ev.LostTestsShown(tuple(lost)))
            return
        _check_messages(ctx)
        evidence: dict[str, tuple[str, ...]] = {}
        has_no_tests = checked and any(r.status == "not_run" and r.kind == "tests" for r in checked.results)
        # Otherwise a link can be neither checked nor kept.
        if checked and (state.tests.per_test_results or has_no_tests):
            requirements.check_known([link.requirement for link in self.evidence], state.requirements)
            for link in self.evidence:
                tests = [test for name in link.tests for test in requirements.tests_named(name, state)]
                evidence[link.requirement] = (*evidence.get(link.requirement, ()), *tests)
        proofs = await prove(ctx, evidence)
        has_no_test = lacks_test(ctx, checked, proofs)
        if raise_doubts(ctx, proofs, has_no_test=has_no_test):
            return
        await ctx.gate.deliver(instruction)
        marks = ctx.gate.marks(instruction, checked)
        completed = ev.Completed(
            instruction.id,
            self.summary,
            (*marks, "untested") if has_no_test else marks,
            evidence,
            removed_tests=tuple(lost),
            removed_tests_reason=self.removed_tests_reason if lost else "",
            failed_before=proofs.failed_before,
            untried=proofs.untried,
            leaves_no_change=await ctx.gate.leaves_no_change(),
            given_up=tuple(ctx.state.conflicts),
            given_up_reason=self.conflicts_reason if ctx.state.conflicts else "",
        )
        await ctx.ending.complete(ctx.last_results(f"Completed.\n{report}"), completed)


def _check_messages(ctx: CallContext) -> None:
    """An answer to another agent's question is no reason to wait."""
    if any(
        note.asked_by in (None, ctx.instruction.id) for note in ctx.state.notes_for("builder", ctx.agent.notes).values()
    ):
        raise CallError("Not yet: the user has just sent a message. Read it, then complete.")


class AskUser(Tool):
    """Ask what only the user can decide. You wait for the answer."""

    name = "ask_user"
    question: Words

    async def run(self, ctx: CallContext) -> None:
        ctx.end_turn(prompt("asked"), ev.Halted("question", self.question))
