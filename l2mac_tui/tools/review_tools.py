"""The reviewer's tool submit_review."""

from collections.abc import Collection
from typing import get_args

from pydantic import Field, field_validator

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.tools.arguments import Arguments, NonEmptyText
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.browser_tool import has_browsed, window_width
from l2mac_tui.tools.call_context import CallContext

_BEST_TO_WORST = ("works", "untested", "partly", "fails")
_MOST_SCREENSHOTS = 6
_PHONE_WIDTH = 500


class GivenVerdict(Arguments):
    requirement: NonEmptyText
    verdict: ev.VerdictWord
    evidence: NonEmptyText = Field(description="What you did and what you saw, briefly")
    screenshots: tuple[NonEmptyText, ...] = Field((), max_length=_MOST_SCREENSHOTS, description="Such as screenshot-1")

    @field_validator("verdict", mode="before")
    @classmethod
    def _lower_case(cls, word: object) -> object:
        if isinstance(word, str):
            return word.strip().lower()
        return word


class GivenFault(Arguments):
    title: NonEmptyText
    text: NonEmptyText = Field(description="The steps that reproduce it, what happens, and what should")
    requirements: tuple[str, ...] = ()
    out_of_reach: bool = False


class SubmitReview(Tool):
    """End your review."""

    name = "submit_review"
    kind = "review"
    roles = ("reviewer",)
    streams = True
    browser_only_arguments = ("screenshots",)
    verdicts: tuple[GivenVerdict, ...] = Field(max_length=limits.REQUIREMENTS)
    faults: tuple[GivenFault, ...] = Field((), max_length=limits.FAULTS)

    async def run(self, ctx: CallContext) -> None:
        state = ctx.state
        assert state.review.batch
        assigned = state.review.batch.requirements
        if state.notes_for("reviewer", ctx.agent.notes):
            raise CallError("Not yet: the user has just sent a message. Read it, then submit.")
        if state.requirements:
            requirements.check_known(self._named_requirements(), state.requirements)
        verdicts = self._verdicts(state, assigned)
        if verdicts.keys().isdisjoint(assigned):
            words = ", ".join(get_args(ev.VerdictWord))
            raise CallError(f"Give a verdict ({words}) for each of: {brief_list(assigned, 40)}.")
        doubts = _doubts_about_browsing(ctx, verdicts)
        if not ctx.agent.doubts_read.issuperset(doubts):
            ctx.refuse("\n".join(map(prompt, [*doubts, "may_insist"])), ev.DoubtsShown(doubts))
            return
        faults = self._faults(state, verdicts)
        ctx.end_turn("The review is recorded.", ev.Reviewed(verdicts, faults))

    def _named_requirements(self) -> list[str]:
        names = [given.requirement for given in self.verdicts]
        for fault in self.faults:
            names += fault.requirements
        return names

    def _verdicts(self, state: State, assigned: tuple[str, ...]) -> dict[str, ev.Verdict]:
        """Return one verdict for each requirement. Several count as the worst of them."""
        if not state.requirements and not self.verdicts:
            return {assigned[0]: ev.Verdict("untested", "The reviewer gave no verdict.")}
        verdicts: dict[str, ev.Verdict] = {}
        for given in self.verdicts:
            # In a run without requirements, every verdict is about the whole task.
            name = given.requirement if state.requirements else assigned[0]
            earlier = verdicts.get(name)
            screenshots = _screenshots_named(given.screenshots, state)
            if earlier:
                worst = max(earlier.verdict, given.verdict, key=_BEST_TO_WORST.index)
                all_screenshots = tuple(dict.fromkeys(earlier.screenshots + screenshots))
                verdicts[name] = ev.Verdict(worst, f"{earlier.evidence}\n{given.evidence}", all_screenshots)
            elif name not in assigned and given.verdict == "untested":
                continue  # another agent will try that one
            else:
                verdicts[name] = ev.Verdict(given.verdict, given.evidence, screenshots)
        return verdicts

    def _faults(self, state: State, verdicts: dict[str, ev.Verdict]) -> tuple[ev.Fault, ...]:
        """Return the reviewer's faults, and add one for anything that does not work and has none."""
        texts = {requirement.id: requirement.text for requirement in state.requirements}
        broken = tuple(name for name, given in verdicts.items() if given.verdict in ("partly", "fails"))
        faults = []
        for given in self.faults:
            # A remark must name what it excuses, or it would stand in for the faults of every requirement.
            named = dict.fromkeys(given.requirements or (() if given.out_of_reach else broken))
            covers = tuple(name for name in named if name in texts)
            faults.append(ev.Fault(given.title, given.text, covers, covers or tuple(verdicts), given.out_of_reach))
        for name in broken:
            if any(name in _excused_by(fault, texts) for fault in faults):
                continue
            title = f"Make it work: {one_line(texts.get(name, state.task), 80)}"
            covers = (name,) if name in texts else ()
            faults.append(ev.Fault(title, verdicts[name].evidence, covers, retry=(name,)))
        return tuple(faults)


def _excused_by(fault: ev.Fault, requirements: Collection[str]) -> tuple[str, ...]:
    """Return what needs no further fault, since this one says why it does not work."""
    if fault.is_out_of_reach and requirements:
        return fault.covers
    return fault.retry


def _screenshots_named(names: tuple[str, ...], state: State) -> tuple[Picture, ...]:
    """Return the screenshots. Only those of this batch count, since the files may have changed before it."""
    assert state.review.batch
    taken = state.review.batch.screenshots
    unknown = [name for name in names if name not in taken]
    if unknown:
        raise CallError(f"You took no {brief_list(unknown)}. Your screenshots are: {brief_list(taken, 50) or 'none'}.")
    return tuple(taken[name] for name in dict.fromkeys(names))


def _doubts_about_browsing(ctx: CallContext, verdicts: dict[str, ev.Verdict]) -> tuple[str, ...]:
    """Return the names of the prompts that say what a reviewer of web pages has left out."""
    assert ctx.state.review.batch
    if not has_browsed(ctx.agent):
        return ()
    doubts = []
    if not any(verdict.screenshots for verdict in verdicts.values()):
        doubts.append("no_screenshots")
    if not any(window_width(picture) <= _PHONE_WIDTH for picture in ctx.state.review.batch.screenshots.values()):
        doubts.append("no_phone")
    return tuple(doubts)
