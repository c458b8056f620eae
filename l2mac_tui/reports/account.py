"""The one account of a run: what was built, what the checks could see, and each concern.

A run's last lines, `report`, the screen and the pull request description all give these same sentences.
"""

from collections import Counter

from l2mac_tui.evaluator.suites.files import is_code
from l2mac_tui.journal.events import Completed
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.reports.requirement_status import (
    RequirementStatus,
    changed_nothing,
    fault_lines,
    proven,
    statuses,
    working,
)
from l2mac_tui.text import brief_list, count, one_line

_LISTED_CHECKS = 6


def lines(state: State) -> list[str]:
    """Return the summary, and then a line for each concern."""
    return [" ".join(summary(state)), *concern_lines(state)]


def concern_lines(state: State) -> list[str]:
    return [f"Concern: {concern.text}" for concern in concerns_of(state)]


def summary(state: State) -> list[str]:
    rows = statuses(state)
    sentences = [
        _about_work(state),
        _about_checks(state),
        _about_old_tests(state),
        about_tests(state, rows),
        about_review(state, rows),
    ]
    return [sentence for sentence in sentences if sentence]


def _about_work(state: State) -> str:
    finished = count(sum(item.status == "done" for item in state.registry.instructions), "instruction")
    changed = {change.path for record in state.history.work() for change in record.commit.changes}
    paths = sorted(changed, key=lambda path: (not is_code(path), path))
    if not paths or changed_nothing(state):
        return f"{finished} completed."
    return f"{finished} completed, with changes to {one_line(brief_list(paths, 3))}."


def _about_checks(state: State) -> str:
    checked = state.position.checked
    if not state.settings.checks:
        return "The checks are turned off."
    if not (checked and checked.results):
        return "No check has run."
    parts = [_about_check(result) for result in checked.results[:_LISTED_CHECKS]]
    if len(checked.results) > _LISTED_CHECKS:
        parts.append(f"{len(checked.results) - _LISTED_CHECKS} more")
    sentences = [f"Checks: {'; '.join(parts)}."]
    if checked.failing:
        sentences.append(f"Still failing: {brief_list(checked.failing, 3)}.")
    if state.tests.flaky:
        sentences.append(f"Flaky: {brief_list(sorted(state.tests.flaky), 3)}.")
    if changed := sorted(state.position.changed_since_checks):
        sentences.append(f"The checks have not run since {brief_list(changed, 3)} changed.")
    return " ".join(sentences)


def _about_check(result: CheckResult) -> str:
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


def _about_old_tests(state: State) -> str:
    completions = (item.completion for item in state.registry.instructions if item.completion)
    every = (test for completion in completions for test in completion.updated_tests)
    present = dict.fromkeys(state.tests.successors.get(test, test) for test in every)
    # The user has never seen the earlier version of a test that this run wrote.
    updated = [test for test in present if test in state.tests.original or not state.tests.knows(test)]
    if not updated:
        return ""
    return f"Updated to expect new behaviour: {brief_list(updated, 3)}."


def _named(heading: str, names: list[str]) -> list[str]:
    return [f"{heading}: {brief_list(names)}"] if names else []


def proof_remarks(completion: Completed) -> list[str]:
    tried = completion.failed_before
    return [
        *_named("updated to new behaviour", list(completion.updated_tests)),
        *_named("proven", [name for name in tried if tried[name]]),
        *_named("its tests passed before it too", [name for name in tried if not tried[name]]),
        *(f"{name} not tried before it: {why}" for name, why in list(completion.untried.items())[:3]),
    ]


def about_tests(state: State, rows: list[RequirementStatus]) -> str:
    if not (state.requirements and state.tests.per_test_results):
        return ""
    shown = [row for row in rows if row.status == "shown"]
    parts = [
        f"{len(shown)} of {len(rows)} requirements have passing tests",
        *([f"{proven(rows)} proven by a test that failed before the work"] if shown else []),
        *_named("passed before it too", [row.id for row in shown if row.proof == "passed_before"]),
        *_named("not tried before it", [row.id for row in shown if row.proof is None]),
        *_named("open", [row.id for row in rows if row.status == "open"]),
    ]
    return f"{'; '.join(parts)}."


def about_review(state: State, rows: list[RequirementStatus]) -> str:
    if (seen := working(rows)) is None:
        return "No reviewer has tried it."
    judged = {row.id: row.judgement for row in rows if row.judgement}
    who = "The scripted reviewer" if state.start.demo else "The reviewer, a model,"
    if state.requirements:
        parts = [f"{who} saw {seen} of {len(rows)} working"]
        for word in ("fails", "partly", "untested"):
            parts += _named(word, [name for name, judgement in judged.items() if judgement.verdict == word])
        parts += _named("not reviewed", [row.id for row in rows if not row.judgement])
    else:
        parts = [f"{who} judged the task: {rows[0].verdict_in_words}"]
    if state.requirements and (stale := sum(row.is_stale for row in rows)):
        parts.append(f"{count(stale, 'verdict')} stale, from before the last changes")
    if state.start.domain.commands and (unrun := sum(not judgement.has_run for judgement in judged.values())):
        parts.append(f"{count(unrun, 'verdict')} given without running anything")
    fates = Counter(words for _, words in fault_lines(state))
    faults = ", ".join(f"{number} {words}" for words, number in fates.items())
    return f"{'; '.join(parts)}." + (f" It found {count(fates.total(), 'fault')}: {faults}." if faults else "")
