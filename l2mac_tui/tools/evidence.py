"""Weighs the tests that a completion links to requirements. An agent is told once of each doubt about them."""

from dataclasses import dataclass, field

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.text import brief_list
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.verification.mutants import Survey, in_words

# These are the names of doubts. One about tests that passed before the work is named by their requirement.
_NO_NEW_TEST = ""
_LEFT_OVER = "left-over tests"
_MUTANTS = "surviving mutants"
_MUTANTS_SHOWN = 10


@dataclass
class Proofs:
    """How the linked tests did on the files from before the work."""

    failed_before: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by requirement, the tests that failed
    untried: dict[str, str] = field(default_factory=dict)  # by requirement, why its tests gave no answer
    empty: set[str] = field(default_factory=set)  # tests that any code would pass


async def prove(ctx: CallContext, evidence: dict[str, tuple[str, ...]]) -> Proofs:
    """Run each requirement's linked tests on the files from before the work."""
    if not evidence:
        return Proofs()
    all_tests: set[str] = set()
    for tests in evidence.values():
        all_tests.update(tests)
    trial = await ctx.prover.trial(ctx.instruction, all_tests)

    proofs = Proofs(empty=trial.empty)
    for requirement, tests in evidence.items():
        failed = tuple(test for test in tests if test in trial.failed)
        if failed or trial.passed.issuperset(tests):
            proofs.failed_before[requirement] = failed
        else:
            reasons = [trial.untried[test] for test in tests if test in trial.untried]
            proofs.untried[requirement] = reasons[0]
    return proofs


def lacks_regression_test(ctx: CallContext, checked: ev.Checked | None, proofs: Proofs) -> bool:
    """Tell whether the instruction fixes a fault, and leaves no test that would notice the fault's return."""
    if not checked or not ctx.state.tests.per_test_results:
        return False
    if not ctx.state.review.fixes(ctx.instruction.id):
        return False
    return not checked.gained and not any(proofs.failed_before.values())


async def try_mutants(ctx: CallContext, checked: ev.Checked | None, evidence: dict[str, tuple[str, ...]]) -> Survey:
    """Try small changes to the new code against the tests that are linked to it or, with none, that came with it."""
    if not checked or not ctx.state.settings.mutants:
        return Survey()
    tests = {test for linked in evidence.values() for test in linked}
    for requirement in ctx.instruction.covers:
        tests.update(ctx.state.passing.intersection(ctx.state.tests.evidence.get(requirement, ())))
    return await ctx.mutator.survey(ctx.instruction, tests or set(checked.gained))


def refuse_weak_evidence(
    ctx: CallContext, evidence: dict[str, tuple[str, ...]], proofs: Proofs, survey: Survey, *, is_untested: bool
) -> bool:
    """Refuse the call and return True if there are doubts, unless the agent has read them and insists."""
    passed_before = [requirement for requirement, failed in proofs.failed_before.items() if not failed]
    doubts = list(passed_before)
    reasons = []
    if passed_before:
        reasons.append(prompt("passed_before", requirements=brief_list(passed_before, 40)))
    if is_untested:
        doubts.append(_NO_NEW_TEST)
        reasons.append(prompt("no_new_test"))
    if left_over := _left_over_tests(ctx, evidence):
        doubts.append(_LEFT_OVER)
        reasons.append(prompt("left_over", tests=brief_list(left_over, 20)))
    if survey.survivors and not _was_told_of_mutants(ctx):
        doubts.append(_MUTANTS)
        listed = "\n".join(map(in_words, survey.survivors[:_MUTANTS_SHOWN]))
        reasons.append(prompt("mutants", mutants=listed))
    if ctx.agent.doubts_read.issuperset(doubts):
        return False
    ctx.refuse("\n".join(reasons), ev.DoubtsShown(tuple(doubts)))
    return True


def _left_over_tests(ctx: CallContext, evidence: dict[str, tuple[str, ...]]) -> list[str]:
    """Return the tests of removed requirements that would outlast the program."""
    left_over = ctx.state.left_over_tests
    if not left_over or not ctx.gate.is_last(ctx.instruction):
        return []
    linked = {test for tests in evidence.values() for test in tests}
    return [test for test in left_over if test not in linked]


def _was_told_of_mutants(ctx: CallContext) -> bool:
    """Tell whether any agent of this instruction has read of them, since they are not worth a second request."""
    return any(_MUTANTS in agent.doubts_read for agent in (ctx.agent, *ctx.state.agents[ctx.instruction.id]))
