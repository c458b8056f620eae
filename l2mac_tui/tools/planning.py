"""Tools about the program itself: planning it, revising it and asking the user."""

import posixpath
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.program import replanning, requirements, waits
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import brief_list
from l2mac_tui.tools.arguments import Arguments
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import CallContext

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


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


class SubmitProgram(Tool):
    """Submit the program. Give requirements only if the task has no checklist."""

    name = "submit_program"
    kind = "plan"
    roles = ("planner",)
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
    kind = "revise"
    action: Literal["add", "replace", "extend"]
    reason: Words
    instructions: tuple[NewInstruction, ...] = Field(min_length=1, max_length=50)
    target: str = ""

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        target = self._target(ctx)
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


class AskUser(Tool):
    """Ask what only the user can decide. You wait for the answer."""

    name = "ask_user"
    kind = "ask"
    roles = EVERY_ROLE
    question: Words

    async def run(self, ctx: CallContext) -> None:
        ctx.end_turn(prompt("asked"), ev.Halted("question", self.question))
