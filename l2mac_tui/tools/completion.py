"""The tool that ends an instruction, and all that it must get past."""

from itertools import takewhile

from pydantic import Field

from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.program import requirements
from l2mac_tui.text import brief_list, clip
from l2mac_tui.tools.arguments import Arguments
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.commands import lost_listing
from l2mac_tui.tools.evidence import lacks_test, prove, raise_doubts
from l2mac_tui.tools.planning import Words
from l2mac_tui.verification.loosening import Comparison
from l2mac_tui.workspace.work_tree import files_with_secrets

_EXPLAINED = 3


class Evidence(Arguments):
    requirement: str
    tests: tuple[Words, ...] = Field(min_length=1)


class CompleteInstruction(Tool):
    """End your instruction. summary is what later agents are told: what now exists, with exact names. Put what
    matters most first, since they may see only its start."""

    name = "complete_instruction"
    kind = "complete"
    about_tests = ("removed_tests_reason", "loosened_reason", "evidence")
    about_lanes = ("conflicts_reason",)
    summary: Words
    conflicts_reason: str = ""
    removed_tests_reason: str = ""
    loosened_reason: str = ""
    evidence: tuple[Evidence, ...] = Field(
        default=(),
        description="For each requirement you met, the passing tests that show it, as tests/test_a.py::test_b",
    )

    async def run(self, ctx: CallContext) -> None:
        this_turn = takewhile(lambda message: not isinstance(message, ev.Replied), reversed(ctx.agent.messages))
        if any(isinstance(m, ev.CallEnded) and not m.ok and m.call.kind == "write" for m in this_turn):
            raise CallError("Not yet: a change to a file in this reply failed. Read its result, then complete.")
        _check_messages(ctx)  # before any time is spent on checks
        async with ctx.ending.turn():
            if objection := await ctx.ending.objection_to_agent(self.conflicts_reason):
                ctx.run.record(ctx.result(objection.text, ok=False), *objection.events)
            else:
                await self._judge(ctx)

    async def _judge(self, ctx: CallContext) -> None:
        """If the branch moves meanwhile, the call is left waiting, and so is made again."""
        instruction = ctx.instruction
        state = ctx.state
        checked = await ctx.gate.check(instruction, completing=True)
        report = ctx.run.journal.get(checked.report) if checked else ""
        if checked and checked.blocks:
            raise CallError(f"Refused: the checks do not pass.\n{report}")
        lost = [test for test in checked.lost if state.tests.knows(test)] if checked else []
        if not self._may_remove(ctx, lost):
            return
        _check_messages(ctx)
        evidence = self._evidence(ctx, checked)
        comparison = await ctx.comparer.compare(instruction, checked)
        if not self._may_loosen(ctx, comparison):
            return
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
            withheld=await files_with_secrets(ctx.run, ctx.workspace),
            empty_tests=tuple(sorted(proofs.empty)),
        )
        completed = comparison.added_to(completed, self.loosened_reason)
        await ctx.ending.complete(ctx.last_results(f"Completed.\n{report}"), completed, self.conflicts_reason)

    def _may_remove(self, ctx: CallContext, lost: list[str]) -> bool:
        """Otherwise the call has been refused. A reason counts only for tests that the agent has been shown."""
        unneeded = ctx.state.may_go(lost, ctx.instruction.id)
        needed = [test for test in lost if test not in unneeded]
        if not needed or (self.removed_tests_reason.strip() and ctx.agent.lost_read.issuperset(needed)):
            return True
        refusal = prompt("lost_tests", tests=lost_listing(needed, ctx.room // 2))
        ctx.run.record(ctx.result(refusal, ok=False), ev.LostTestsShown(tuple(needed)))
        return False

    def _may_loosen(self, ctx: CallContext, comparison: Comparison) -> bool:
        """Otherwise the call has been refused. What could not be tried is nothing that the agent can fix."""
        loosened = [each for each in comparison.loosened if each.kind != "untried"]
        doubts = tuple(f"loosened {each.name}" for each in loosened)
        if not loosened or (self.loosened_reason.strip() and ctx.agent.doubts_read.issuperset(doubts)):
            return True
        parts = []
        for kind, name in (("test", "loosened_tests"), ("check", "loosened_checks")):
            if own := [each for each in loosened if each.kind == kind]:
                failures = "\n".join(each.failure for each in own[:_EXPLAINED] if each.failure)
                names = brief_list([each.name for each in own], 20)
                parts.append(prompt(name, names=names, failures=clip(failures, ctx.room // 3)))
        refusal = "\n".join([*parts, prompt("loosened_reason")])
        ctx.run.record(ctx.result(refusal, ok=False), ev.DoubtsShown(doubts))
        return False

    def _evidence(self, ctx: CallContext, checked: ev.Checked | None) -> dict[str, tuple[str, ...]]:
        state = ctx.state
        has_no_tests = checked and any(r.status == "not_run" and r.kind == "tests" for r in checked.results)
        if not (checked and (state.tests.per_test_results or has_no_tests)):
            return {}  # a link could be neither checked nor kept
        requirements.check_known([link.requirement for link in self.evidence], state.requirements)
        evidence: dict[str, tuple[str, ...]] = {}
        for link in self.evidence:
            tests = [test for name in link.tests for test in requirements.tests_named(name, state)]
            evidence[link.requirement] = (*evidence.get(link.requirement, ()), *tests)
        return evidence


def _check_messages(ctx: CallContext) -> None:
    """An answer to another agent's question is no reason to wait."""
    if any(
        note.asked_by in (None, ctx.instruction.id) for note in ctx.state.notes_for("builder", ctx.agent.notes).values()
    ):
        raise CallError("Not yet: the user has just sent a message. Read it, then complete.")
