"""The tests that a completion links to requirements, and the doubts about them that an agent hears once."""

from dataclasses import dataclass, field

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.text import brief_list
from l2mac_tui.tools.call_context import CallContext

_NO_NEW_TEST = ""  # among doubts, which are otherwise named by their requirement


@dataclass
class Proofs:
    failed_before: dict[str, tuple[str, ...]] = field(default_factory=dict)
    untried: dict[str, str] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)  # tests that any code would pass


async def prove(ctx: CallContext, evidence: dict[str, tuple[str, ...]]) -> Proofs:
    proofs = Proofs()
    if not evidence:
        return proofs
    trial = await ctx.prover.trial(ctx.instruction, {test for tests in evidence.values() for test in tests})
    proofs.empty = trial.empty
    for requirement, tests in evidence.items():
        failed = tuple(test for test in tests if test in trial.failed)
        if failed or trial.passed.issuperset(tests):
            proofs.failed_before[requirement] = failed
        else:
            proofs.untried[requirement] = next(trial.untried[test] for test in tests if test in trial.untried)
    return proofs


def lacks_test(ctx: CallContext, checked: ev.Checked | None, proofs: Proofs) -> bool:
    """Whether it mends a fault, and leaves no test that would notice the fault's return."""
    is_due = checked and ctx.state.tests.per_test_results and ctx.state.review.fixes(ctx.instruction.id)
    return bool(is_due and checked and not checked.gained and not any(proofs.failed_before.values()))


def raise_doubts(ctx: CallContext, proofs: Proofs, *, has_no_test: bool) -> bool:
    """Refuses the completion, unless the agent has read these doubts and insists."""
    idle = [name for name, failed in proofs.failed_before.items() if not failed]
    doubts = (*idle, *([_NO_NEW_TEST] if has_no_test else []))
    if ctx.agent.doubts_read.issuperset(doubts):
        return False
    reasons = [prompt("passed_before", requirements=brief_list(idle, 40))] if idle else []
    reasons += [prompt("no_new_test")] if has_no_test else []
    ctx.run.record(ctx.result("\n".join(reasons), ok=False), ev.DoubtsShown(doubts))
    return True
