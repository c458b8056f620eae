"""The tools about the program itself: submit_program, revise_program and ask_user."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from pydantic import Field

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction, Registry
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import replanning, requirements, waits
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import brief_list
from l2mac_tui.tools.arguments import Arguments, NonEmptyText
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import CallContext


class NewInstruction(Arguments):
    title: NonEmptyText
    text: NonEmptyText
    covers: tuple[str, ...] = ()
    reads: tuple[NonEmptyText, ...] = Field((), max_length=limits.READS)

    def draft(self) -> ev.Draft:
        return draft_of(self.text, self.title, self.covers, reads=self.reads)


class PlannedInstruction(NewInstruction):
    after: tuple[int, ...] = Field((), max_length=limits.INSTRUCTIONS)

    @property
    def positions(self) -> waits.Positions:
        """Return the positions of the instructions that this one waits for, or None if the planner did not say."""
        if "after" not in self.model_fields_set:
            return None
        return self.after


class NewRequirement(Arguments):
    id: NonEmptyText
    text: NonEmptyText


class SubmitProgram(Tool):
    """Submit the program. Give requirements only if the task has no checklist."""

    name = "submit_program"
    kind = "plan"
    roles = ("planner",)
    parallel_only_arguments = ("after",)
    streams = True
    instructions: tuple[PlannedInstruction, ...] = Field(max_length=limits.INSTRUCTIONS)
    requirements: tuple[NewRequirement, ...] = Field((), max_length=limits.REQUIREMENTS)
    standing_files: tuple[NonEmptyText, ...] = Field(
        (), max_length=4, description="Short files that every agent is given"
    )
    dropped: tuple[str, ...] = Field(
        (), max_length=limits.REQUIREMENTS, description="Ids of your earlier requirements that the user no longer wants"
    )

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        if not self.instructions and not state.registry.instructions:
            raise CallError("A program needs at least one instruction.")
        staying = state.registry.staying()
        _require_size_within_limit(len(self.instructions) + len(staying))
        if state.notes_for("planner", ctx.agent.notes):
            raise CallError("Not yet: the user has just sent a message. Read it, then submit.")
        drafts = self._drafts(state.registry)
        all_requirements, outdated = self._all_requirements(state)

        covered = set(_covered_by(self.instructions))
        requirements.check_known(sorted(covered), all_requirements)
        covered.update(set(_covered_by(staying)).difference(each.id for each in outdated))
        uncovered = [requirement.id for requirement in all_requirements if requirement.id not in covered]
        if uncovered and not state.registry.plan_sent_back:
            ctx.refuse(prompt("uncovered", requirements=brief_list(uncovered, 40)), ev.PlanSentBack())
            return
        left_over = [*state.left_over_tests, *(test for each in outdated for test in each.tests)]
        if left_over and not self.instructions and not state.registry.plan_sent_back:
            ctx.refuse(prompt("nothing_removes", tests=brief_list(left_over)), ev.PlanSentBack())
            return

        standing_files = tuple(posixpath.normpath(path.replace("\\", "/")) for path in self.standing_files)
        planned = ev.Planned(drafts, "planner", all_requirements, standing_files=standing_files, outdated=outdated)
        ctx.end_turn("The program is accepted.", planned)

    def _drafts(self, registry: Registry) -> dict[str, ev.Draft]:
        """Give each instruction an id, and link it to those that it waits for."""
        try:
            drafts = registry.new_ids([instruction.draft() for instruction in self.instructions])
            return waits.linked(drafts, [instruction.positions for instruction in self.instructions])
        except ValueError as error:
            raise CallError(f"Refused: {error}. Submit the whole program again.") from error

    def _all_requirements(self, state: State) -> tuple[tuple[ev.Requirement, ...], tuple[ev.Outdated, ...]]:
        """Return the requirements that the run will have with this program, and those that it outdates."""
        proposed = tuple(ev.Requirement(given.id, given.text) for given in self.requirements)
        result, outdated = replanning.requirements_after(state, proposed, self.dropped)
        ids = {requirement.id for requirement in result}
        if len(ids) < len(result):
            raise CallError("Two requirements have the same id.")
        return result, outdated


class ReviseProgram(Tool):
    """Change what comes later, when the plan no longer fits. add: insert after target (default: yours). replace: reword
    or split target, whose text is lost. extend: append to target's text."""

    name = "revise_program"
    kind = "revise"
    action: Literal["add", "replace", "extend"]
    reason: NonEmptyText
    instructions: tuple[NewInstruction, ...] = Field(min_length=1, max_length=50)
    target: str = ""

    @classmethod
    def can_work(cls, state: State) -> bool:
        return not state.start.is_alone

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        registry = state.registry
        target = self._target(ctx)
        drafts = [instruction.draft() for instruction in self.instructions]
        requirements.check_known(_covered_by(drafts), state.requirements)
        _require_size_within_limit(len(registry.instructions) + len(drafts))
        if self.action == "add":
            revised = registry.new_ids(drafts)
        elif self.action == "extend":
            revised = {target.id: _extend(target, drafts)}
        else:
            _require_same_coverage(target, drafts)
            revised = {target.id: drafts[0]} | registry.new_ids(drafts[1:])
        listing = "; ".join(f"{name} {draft.title}" for name, draft in revised.items())
        event = ev.Revised(revised, registry.id_after(target), "agent", self.reason)
        ctx.run.record(ctx.result(f"The program now has: {listing}"), event)

    def _target(self, ctx: CallContext) -> Instruction:
        registry = ctx.state.registry
        own = ctx.instruction
        target = registry.by_id.get(self.target or own.id)
        if self.action == "add" and target is own:
            return own
        if target is None or target.status != "pending":
            pending = [f"{item.id} {item.title}" for item in registry.instructions if item.status == "pending"]
            choices = brief_list(pending, 20) or "there is none"
            raise CallError(f"target must be the id of a pending instruction: {choices}.")
        if self.action != "add" and target.author == "user":
            raise CallError(f"The user wrote {target.id}, so it stays as it is. You may add an instruction.")
        return target


class AskUser(Tool):
    """Ask what only the user can decide. You wait for the answer."""

    name = "ask_user"
    kind = "ask"
    roles = EVERY_ROLE
    question: NonEmptyText

    async def run(self, ctx: CallContext) -> None:
        ctx.end_turn(prompt("asked"), ev.Halted("question", self.question))


def _covered_by(instructions: Iterable[NewInstruction | ev.Draft | Instruction]) -> list[str]:
    """List the ids of the requirements that these cover."""
    covered: list[str] = []
    for instruction in instructions:
        covered += instruction.covers
    return covered


def _extend(target: Instruction, drafts: list[ev.Draft]) -> ev.Draft:
    texts = [target.text]
    covers = list(target.covers)
    reads = list(target.reads)
    for draft in drafts:
        texts.append(draft.text)
        covers += draft.covers
        reads += draft.reads
    return replace(
        target.draft,
        text="\n\n".join(texts),
        covers=tuple(dict.fromkeys(covers)),
        reads=tuple(dict.fromkeys(reads)),
    )


def _require_same_coverage(target: Instruction, replacements: list[ev.Draft]) -> None:
    covered = set(_covered_by(replacements))
    dropped = [name for name in target.covers if name not in covered]
    if dropped:
        raise CallError(f"{target.id} covers {brief_list(dropped, 40)}. Its replacement must cover them too.")


def _require_size_within_limit(instructions: int) -> None:
    if instructions > limits.INSTRUCTIONS:
        raise CallError(f"A program is limited to {limits.INSTRUCTIONS:,} instructions.")
