"""Gives the one account of a run: what was built, what the checks could see, and each concern.

A run's last lines, `report`, the screen and the pull request description all give these same sentences.
"""

from collections import Counter

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.evaluator.suites.file_kinds import is_code
from l2mac_tui.journal.events import Completed
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.reports.requirement_status import RequirementStatus
from l2mac_tui.text import brief_list, count, one_line

_LISTED_CHECKS = 6
_LISTED_NAMES = 3


def lines(state: State) -> list[str]:
    """Return the summary, and then a line for each concern."""
    return [paragraph(state), *concern_lines(state)]


def paragraph(state: State) -> str:
    return " ".join([*summary(state), *about_recipe(state)])


def about_recipe(state: State) -> list[str]:
    """Offer the setup agent's recipe to the user, and point to what builders did to their own."""
    sentences = []
    if state.unsaved_recipe:
        sentences.append(f"To keep the setup agent's way of running the tests, `setup --save` commits {RECIPE_FILE}.")
    if any(RECIPE_FILE in record.commit.paths for record in state.history.work()):
        sentences.append(f"The run changed {RECIPE_FILE}. Read that change, since it sets the checks of later runs.")
    return sentences


def concern_lines(state: State) -> list[str]:
    return [f"Concern: {concern.text}" for concern in concerns_of(state)]


def summary(state: State) -> list[str]:
    if state.is_only_setup and state.setup.accepted_at < state.setup.began_at:
        return ["The set-up has found no recipe."]
    if state.is_only_setup and state.setup.failures_are_own:
        return ["The project's tests run. The setup agent says that they fail because of the code."]
    if state.is_only_setup:
        return ["The project's tests run."]
    rows = requirement_status.statuses(state)
    sentences = [
        _about_work(state),
        about_checks(state),
        about_updated_tests(state),
        _about_requirements(state, rows),
        about_review(state, rows),
    ]
    return [sentence for sentence in sentences if sentence]


def proof_remarks(completion: Completed) -> list[str]:
    """Say what was learnt by running an instruction's tests on the files from before its work."""
    failed_before = completion.failed_before
    proven = [name for name, tests in failed_before.items() if tests]
    passed_before = [name for name, tests in failed_before.items() if not tests]
    remarks = _labelled("updated to new behaviour", list(completion.updated_tests))
    remarks += _labelled("proven", proven)
    remarks += _labelled("its tests passed before it too", passed_before)
    for name, reason in list(completion.untried.items())[:_LISTED_NAMES]:
        remarks.append(f"{name} not tried before it: {reason}")
    if completion.mutants_tried:
        remarks.append(f"{len(completion.surviving_mutants)} of {count(completion.mutants_tried, 'mutant')} survived")
    return remarks


def _labelled(label: str, names: list[str]) -> list[str]:
    """Return one phrase that lists the names, or no phrase if there are none."""
    if not names:
        return []
    return [f"{label}: {brief_list(names)}"]


def _about_work(state: State) -> str:
    done = [item for item in state.registry.instructions if item.status == "done"]
    instructions = count(len(done), "instruction")
    changed: set[str] = set()
    for record in state.history.work():
        changed.update(change.path for change in record.commit.changes)
    if not changed or requirement_status.changed_nothing(state):
        return f"{instructions} completed."
    code_first = sorted(changed, key=lambda path: (not is_code(path), path))
    paths = one_line(brief_list(code_first, _LISTED_NAMES))
    return f"{instructions} completed, with changes to {paths}."


def about_checks(state: State) -> str:
    checked = state.position.checked
    if not state.settings.checks:
        return "The checks are turned off."
    if not checked or not checked.results:
        return "No check has run."
    parts = [about_check(result) for result in checked.results[:_LISTED_CHECKS]]
    if len(checked.results) > _LISTED_CHECKS:
        parts.append(f"{len(checked.results) - _LISTED_CHECKS} more")
    return " ".join([f"Checks: {'; '.join(parts)}.", *check_remarks(state)])


def check_remarks(state: State) -> list[str]:
    """Say what the last results of the checks do not say themselves."""
    checked = state.position.checked
    sentences = []
    if checked and checked.failing:
        sentences.append(f"Still failing: {brief_list(checked.failing, _LISTED_NAMES)}.")
    if state.tests.flaky:
        sentences.append(f"Flaky: {brief_list(sorted(state.tests.flaky), _LISTED_NAMES)}.")
    changed = sorted(state.position.changed_since_checks)
    if changed:
        sentences.append(f"The checks have not run since {brief_list(changed, _LISTED_NAMES)} changed.")
    return sentences


def about_check(result: CheckResult) -> str:
    figures = result.summary.partition("; ")[0]  # what follows is for the agent
    if result.status == "not_run":
        return f"{result.name} not run ({result.summary})"
    if result.is_known_failure:
        return f"{result.name} fails as it did before the run ({figures})"
    if result.status != "passed":
        return f"{result.name} {result.status.replace('_', ' ')} ({figures})"
    if "passed" in figures:
        return f"{result.name} {figures}"
    return f"{result.name} passed"


def about_updated_tests(state: State) -> str:
    tests = state.tests
    current_names = []
    for item in state.registry.instructions:
        if item.completion:
            current_names += [tests.successors.get(test, test) for test in item.completion.updated_tests]
    # The user has never seen the earlier version of a test that this run wrote.
    updated = [test for test in dict.fromkeys(current_names) if test in tests.original or not tests.knows(test)]
    if not updated:
        return ""
    return f"Updated to expect new behaviour: {brief_list(updated, _LISTED_NAMES)}."


def _about_requirements(state: State, rows: list[RequirementStatus]) -> str:
    if not state.requirements or not state.tests.per_test_results:
        return ""
    shown = [row for row in rows if row.status == "shown"]
    parts = [f"{len(shown)} of {len(rows)} requirements have passing tests"]
    if shown:
        parts.append(f"{requirement_status.proven(rows)} proven by a test that failed before the work")
    parts += _labelled("passed before it too", [row.id for row in shown if row.proof == "passed_before"])
    parts += _labelled("not tried before it", [row.id for row in shown if row.proof is None])
    parts += _labelled("open", [row.id for row in rows if row.status == "open"])
    return f"{'; '.join(parts)}."


def about_review(state: State, rows: list[RequirementStatus]) -> str:
    working = requirement_status.working(rows)
    if working is None:
        return "No reviewer has tried it."
    reviewer = "The scripted reviewer" if state.start.demo else "The reviewer, a model,"
    if state.requirements:
        parts = [f"{reviewer} saw {working} of {len(rows)} working", *_review_gaps(rows)]
    else:
        parts = [f"{reviewer} judged the task: {rows[0].verdict_in_words}"]
    not_run = [row for row in rows if row.judgement and not row.judgement.has_run]
    if not_run and state.start.domain.commands:
        parts.append(f"{count(len(not_run), 'verdict')} given without running anything")

    text = f"{'; '.join(parts)}."
    if state.review.findings:
        text += f" {_about_faults(state)}"
    return text


def _review_gaps(rows: list[RequirementStatus]) -> list[str]:
    """Name the requirements that the reviewer did not see working, and count the stale verdicts."""
    parts = []
    for verdict in ("fails", "partly", "untested"):
        names = [row.id for row in rows if row.judgement and row.judgement.verdict == verdict]
        parts += _labelled(verdict, names)
    parts += _labelled("not reviewed", [row.id for row in rows if not row.judgement])
    stale = sum(row.is_stale for row in rows)
    if stale:
        parts.append(f"{count(stale, 'verdict')} stale, from before the last changes")
    return parts


def _about_faults(state: State) -> str:
    by_status = Counter(status for _, status in requirement_status.fault_lines(state))
    numbers = ", ".join(f"{number} {status}" for status, number in by_status.items())
    return f"It found {count(by_status.total(), 'fault')}: {numbers}."
