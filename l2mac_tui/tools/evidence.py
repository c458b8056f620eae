"""Weighs the tests that a completion links to requirements. An agent is told once of each doubt about them."""

from dataclasses import dataclass, field

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.text import brief_list
from l2mac_tui.tools.call_context import CallContext

_NO_NEW_TEST = ""  # the name of this doubt; each of the others is named by its requirement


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


def refuse_weak_evidence(ctx: CallContext, proofs: Proofs, *, is_untested: bool) -> bool:
    """Refuse the call and return True if there are doubts, unless the agent has read them and insists."""
    passed_before = [requirement for requirement, failed in proofs.failed_before.items() if not failed]
    doubts = list(passed_before)
    if is_untested:
        doubts.append(_NO_NEW_TEST)
    if ctx.agent.doubts_read.issuperset(doubts):
        return False

    reasons = []
    if passed_before:
        reasons.append(prompt("passed_before", requirements=brief_list(passed_before, 40)))
    if is_untested:
        reasons.append(prompt("no_new_test"))
    ctx.refuse("\n".join(reasons), ev.DoubtsShown(tuple(doubts)))
    return True
