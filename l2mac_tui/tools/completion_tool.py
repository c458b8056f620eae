"""The tool complete_instruction, with every condition that an instruction must meet before it ends."""

from pydantic import Field

from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.program import requirements
from l2mac_tui.prompting import house_rules
from l2mac_tui.text import brief_list, clip
from l2mac_tui.tools.arguments import Arguments, NonEmptyText
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.command_tools import list_lost_tests
from l2mac_tui.tools.evidence import lacks_regression_test, prove, refuse_weak_evidence, try_mutants
from l2mac_tui.verification.loosening import Comparison
from l2mac_tui.workspace.work_tree import files_with_secrets

_SHOWN_FAILURES = 3


class Evidence(Arguments):
    requirement: str
    tests: tuple[NonEmptyText, ...] = Field(min_length=1)


class CompleteInstruction(Tool):
    """End your instruction. summary tells later agents what now exists, with exact names, main things first.
    remark tells the user of a fault left."""

    name = "complete_instruction"
    kind = "complete"
    test_only_arguments = ("removed_tests_reason", "loosened_reason", "evidence")
    parallel_only_arguments = ("conflicts_reason",)
    summary: NonEmptyText
    remark: str = ""
    conflicts_reason: str = ""
    removed_tests_reason: str = ""
    loosened_reason: str = ""
    evidence: tuple[Evidence, ...] = Field(
        default=(),
        description="For each requirement you met, the passing tests that show it, as tests/test_a.py::test_b",
    )

    async def run(self, ctx: CallContext) -> None:
        _require_no_failed_write(ctx)
        _require_no_new_message(ctx)  # before any time is spent on checks
        await _require_rules_read(ctx)
        async with ctx.ending.turn():
            objection = await ctx.ending.objection_to_agent(self.conflicts_reason)
            if objection:
                ctx.refuse(objection.text, *objection.events)
            else:
                await self._judge(ctx)

    async def _judge(self, ctx: CallContext) -> None:
        """Complete the instruction or refuse. If the branch moves meanwhile, the call stays pending and runs again."""
        instruction = ctx.instruction
        state = ctx.state
        formatted = await ctx.gate.formatting.format(instruction)
        checked = await ctx.gate.check(instruction, completing=True)
        report = ""
        lost_tests = []
        if checked:
            report = ctx.run.journal.get(checked.report)
            if checked.blocks:
                raise CallError(f"Refused: the checks do not pass.\n{report}\n{formatted}")
            lost_tests = [test for test in checked.lost if state.tests.knows(test)]
        if self._refuse_lost_tests(ctx, lost_tests):
            return
        _require_no_new_message(ctx)
        evidence = self._linked_tests(ctx, checked)
        comparison = await ctx.comparer.compare(instruction, checked)
        if self._refuse_loosening(ctx, comparison):
            return
        proofs = await prove(ctx, evidence)
        is_untested = lacks_regression_test(ctx, checked, proofs)
        survey = await try_mutants(ctx, checked, evidence)
        if refuse_weak_evidence(ctx, evidence, proofs, survey, is_untested=is_untested):
            return

        await ctx.gate.write_assembled_files(instruction)
        marks = ctx.gate.marks(instruction, checked)
        if is_untested:
            marks = (*marks, "untested")
        completed = ev.Completed(
            instruction.id,
            self.summary,
            marks,
            evidence,
            removed_tests=tuple(lost_tests),
            removed_tests_reason=self.removed_tests_reason if lost_tests else "",
            failed_before=proofs.failed_before,
            untried=proofs.untried,
            leaves_no_change=await ctx.gate.leaves_no_change(),
            withheld=await files_with_secrets(ctx.run, ctx.workspace),
            empty_tests=tuple(sorted(proofs.empty)),
            mutants_tried=survey.tried,
            surviving_mutants=survey.survivors,
            remark=self.remark.strip(),
        )
        completed = comparison.added_to(completed, self.loosened_reason)
        _require_no_new_message(ctx)  # after the last instruction, nobody else would read it
        await ctx.ending.complete(ctx.last_results(f"Completed.\n{report}"), completed, self.conflicts_reason)

    def _refuse_lost_tests(self, ctx: CallContext, lost_tests: list[str]) -> bool:
        """Refuse the call and return True if tests are gone with no reason given."""
        unneeded = ctx.state.removable_tests(lost_tests, ctx.instruction.id)
        needed = [test for test in lost_tests if test not in unneeded]
        if not needed:
            return False
        # A reason counts only for tests that the agent has been shown.
        if self.removed_tests_reason.strip() and ctx.agent.lost_read.issuperset(needed):
            return False
        refusal = prompt("lost_tests", tests=list_lost_tests(needed, ctx.room // 2))
        ctx.refuse(refusal, ev.LostTestsShown(tuple(needed)))
        return True

    def _refuse_loosening(self, ctx: CallContext, comparison: Comparison) -> bool:
        """Refuse the call and return True if tests or checks were loosened with no reason given."""
        # The agent can do nothing about a test that could not be tried.
        loosened = [each for each in comparison.loosened if each.kind != "untried"]
        if not loosened:
            return False
        doubts = tuple(f"loosened {each.name}" for each in loosened)
        if self.loosened_reason.strip() and ctx.agent.doubts_read.issuperset(doubts):
            return False
        ctx.refuse(_explain_loosening(loosened, ctx.room), ev.DoubtsShown(doubts))
        return True

    def _linked_tests(self, ctx: CallContext, checked: ev.Checked | None) -> dict[str, tuple[str, ...]]:
        """Return the ids of the tests that the agent links to each requirement."""
        state = ctx.state
        if not checked:
            return {}
        has_no_tests = any(result.status == "not_run" and result.kind == "tests" for result in checked.results)
        if not (state.tests.per_test_results or has_no_tests):
            return {}  # without a result for each test, a link could be neither checked nor kept
        requirements.check_known([link.requirement for link in self.evidence], state.requirements)
        linked: dict[str, tuple[str, ...]] = {}
        for link in self.evidence:
            tests = list(linked.get(link.requirement, ()))
            for name in link.tests:
                tests += requirements.tests_named(name, state)
            linked[link.requirement] = tuple(tests)
        return linked


def _require_no_failed_write(ctx: CallContext) -> None:
    for message in reversed(ctx.agent.messages):
        if isinstance(message, ev.Replied):
            return  # what came before this reply has been read
        if isinstance(message, ev.CallEnded) and not message.ok and message.call.kind == "write":
            raise CallError("Not yet: a change to a file in this reply failed. Read its result, then complete.")


async def _require_rules_read(ctx: CallContext) -> None:
    """An agent may write in a folder and complete in one reply, and so never see that folder's rules."""
    local = await house_rules.not_yet_given(ctx.workspace, ctx.state, house_rules.files_written(ctx.state))
    if local.has_rules:
        raise CallError(prompt("rules_follow"))


def _require_no_new_message(ctx: CallContext) -> None:
    unread = ctx.state.notes_for("builder", ctx.agent.notes)
    # An answer to another agent's question is no reason to wait.
    if any(note.asked_by in (None, ctx.instruction.id) for note in unread.values()):
        raise CallError("Not yet: the user has just sent a message. Read it, then complete.")


def _explain_loosening(loosened: list[ev.Loosened], room: int) -> str:
    parts = []
    for kind, prompt_name in (("test", "loosened_tests"), ("check", "loosened_checks")):
        of_kind = [each for each in loosened if each.kind == kind]
        if not of_kind:
            continue
        names = brief_list([each.name for each in of_kind], 20)
        failures = "\n".join(each.failure for each in of_kind[:_SHOWN_FAILURES] if each.failure)
        parts.append(prompt(prompt_name, names=names, failures=clip(failures, room // 3)))
    parts.append(prompt("loosened_reason"))
    return "\n".join(parts)
