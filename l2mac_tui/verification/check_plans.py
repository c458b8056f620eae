"""Gives the evaluator what it needs of the run's state in order to plan the checks."""

from collections.abc import Sequence

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.base import Progress
from l2mac_tui.evaluator.plan import CheckPlan, make_plan
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.verification.installer import tree_of


def progress_of(state: State, instruction: Instruction | None, *, final: bool) -> Progress:
    """Describe where the program stands. `final` means that no work will follow these checks."""
    wording = ""
    created: set[str] = set()
    if instruction:
        wording = f"{instruction.title}\n{instruction.text}"
        for record in state.history.commits_of(instruction.id):
            created.update(change.path for change in record.commit.changes if change.mark == "A")
    later = (item for item in state.registry.instructions if item.is_open and item is not instruction)
    return Progress(
        instruction=wording,
        later="\n".join(f"{item.title}\n{item.text}" for item in later),
        created=frozenset(created),
        final=final,
    )


def plan_checks(
    store: FileStore, state: State, settings: Settings, progress: Progress, replaced: overlay.Files | None
) -> CheckPlan:
    """Plan the checks for the store's files, with `replaced` in place of some. This runs on the store's thread."""
    tree = tree_of(state, store)
    if replaced:
        tree = tree.with_files(replaced)
    baseline: Sequence[CheckResult] = ()
    if state.tests.baseline:
        baseline = state.tests.baseline.results
    proposed = state.registry.proposed_checks
    return make_plan(tree, state.start.domain, settings, progress, proposed, baseline, state.tests.known_failures)
