"""Says why a run that has reached its end still needs a look. With any concern, it exits with status 4.

Each kind of concern has a function here that yields its sentences, or nothing if all is well.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from l2mac_tui.evaluator.outcome import is_too_many
from l2mac_tui.evaluator.suites.file_kinds import is_code
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import requirement_status
from l2mac_tui.text import MARKDOWN_SUFFIXES, brief_list, count, one_line

Kind = Literal[
    "nothing_changed",
    "check_failing",
    "requirement_open",
    "fault_open",
    "test_removed",
    "test_loosened",
    "check_loosened",
    "work_given_up",
    "unchecked",
]
EXIT_STATUS = 4
_LISTED_NAMES = 4
_LISTED_REASONS = 2
_LONGEST_NAME = 120
_LONGEST_QUOTATION = 200
_HASH_LENGTH = 10


class Concern(NamedTuple):
    kind: Kind
    text: str  # what is wrong, and then what to do


def concerns_of(state: State) -> list[Concern]:
    """Return at most one concern of each kind. Before the end, only the work of finished instructions raises any."""
    texts: dict[Kind, Iterable[str]] = {}
    if state.is_only_setup:
        texts["unchecked"] = _left_out_by_setup(state)
    elif state.program_has_ended:
        texts["nothing_changed"] = _nothing_changed(state)
        texts["check_failing"] = _check_failing(state)
        texts["unchecked"] = _unchecked(state)
        texts["requirement_open"] = _requirement_open(state)
    if state.done:
        texts["fault_open"] = _fault_open(state)
    texts["test_removed"] = _test_removed(state)
    texts["test_loosened"] = _test_loosened(state)
    texts["check_loosened"] = _check_loosened(state)
    texts["work_given_up"] = (*_work_given_up(state), *_withheld_secrets(state))

    concerns = []
    for kind, sentences in texts.items():
        text = " ".join(sentences)
        if text:
            concerns.append(Concern(kind, text))
    return concerns


def exit_status(state: State) -> tuple[int, str]:
    """Return the status of a run that is done, and the reason for it."""
    kinds = [concern.kind.replace("_", " ") for concern in concerns_of(state)]
    if not kinds:
        return 0, ""
    return EXIT_STATUS, f"The run ended with {count(len(kinds), 'concern')}: {', '.join(kinds)}."


def _names(names: Iterable[str]) -> str:
    """List the first few names, each once."""
    shortened = [one_line(name, _LONGEST_NAME) for name in dict.fromkeys(names)]
    return brief_list(shortened, _LISTED_NAMES)


def _reasons(reasons: Iterable[str]) -> Iterator[str]:
    """Yield a sentence that quotes the agents' reasons, if they gave any."""
    quotations = []
    for reason in dict.fromkeys(reasons):
        if reason.strip():
            text = one_line(reason, _LONGEST_QUOTATION).rstrip(".")
            quotations.append(f"“{text}”")
    if quotations:
        yield f"The reason given: {brief_list(quotations, _LISTED_REASONS)}."


def _nothing_changed(state: State) -> Iterator[str]:
    if requirement_status.changed_nothing(state):
        yield "The run changed no file. Read the agents' summaries for why, or say more with `replan`."


def _check_failing(state: State) -> Iterator[str]:
    checked = state.position.checked
    if state.settings.checks and checked and checked.blocks and not checked.baseline:
        failing = [result.name for result in checked.results if result.blocks]
        yield f"These checks fail: {_names(failing)}."
        yield "`check` shows why. Fix that, or have it fixed with `replan`."


def _unchecked(state: State) -> Iterator[str]:
    if not state.settings.checks:
        return
    yield from _gaps_in_the_tests(state)
    yield from _left_out_by_setup(state)
    changed = _changed_since_checks(state)
    if changed:
        yield f"The checks have not run since {_names(changed)} changed. Run `check`."
    if not state.tests.is_compared:
        yield "A test was weakened, and the run ended before its earlier version met the last code. Read the diff."
    untried = [change.name for change in _loosened(state, "untried")]
    if untried:
        yield f"The run changed {_names(untried)}, which would not run in a copy of the files,"
        yield "so nothing shows that they are as strict as before. Read their diff."


def _left_out_by_setup(state: State) -> Iterator[str]:
    recipe = state.unsaved_recipe
    if not recipe:
        return
    skipped = [name for name in recipe.skipped if name not in state.settings.skip_check]
    if skipped:
        yield f"The setup agent left out {_names(skipped)}. If you agree, save its recipe with `setup --save`."


def _gaps_in_the_tests(state: State) -> Iterator[str]:
    """Describe only the worst of the ways in which the tests could miss broken code."""
    checked = state.position.checked
    if checked and any(result.blind for result in checked.results):
        blind = [result for result in checked.results if result.blind]
        for result in blind[:_LISTED_NAMES]:
            yield result.blindness
        yield "Broken code could pass. Get the tests running, or set their command with `resume --check`."
        yield "Then run `check`."
    elif left := _old_tests_that_never_passed(state):
        yield f"The suite was blind at the start, and {count(len(left), 'old test')} still cannot guard the code:"
        yield f"{_names(left)}. Have that fixed with `replan`."
    elif checked and checked.uncovered:
        paths = _names(checked.uncovered[:_LISTED_NAMES])
        if len(checked.uncovered) > _LISTED_NAMES:
            paths += " and more"
        yield f"No test ran the changes to {paths}."
        yield "Try them yourself, or have tests written with `replan`."


def _old_tests_that_never_passed(state: State) -> list[str]:
    """Return what is left of a suite that was blind at the start. New tests that pass must not make it look sound."""
    tests = state.tests
    was_blind = tests.baseline and any(result.blind for result in tests.baseline.results)
    if not was_blind:
        return []
    failing: set[str] = set()
    if state.position.checked:
        failing.update(tests.known_failures.intersection(state.position.checked.failing))
    if not state.accepts_blind_suite:  # the run went on because making these pass seemed to be its task
        return sorted(failing)
    skipped = {test for test in tests.skipped - state.passing if "::" in test}
    left = failing | skipped
    if is_too_many(len(left), len(tests.original)):
        return sorted(left)
    return []


def _changed_since_checks(state: State) -> list[str]:
    """Return the code that the user has changed, and what an agent wrote whose instruction was then skipped."""
    position = state.position
    by_user = {path for path in position.changed_since_checks if is_code(path)}
    by_agents = {path for path in position.written_since_checks if not path.endswith(MARKDOWN_SUFFIXES)}
    changed = by_user | by_agents
    if position.checked:
        # What the checks write themselves changes again each time that they run.
        changed.difference_update(position.checked.changed_under)
    return sorted(changed)


def _requirement_open(state: State) -> Iterator[str]:
    rows = requirement_status.statuses(state)
    untested = [row.id for row in rows if row.status == "open"]
    with_empty_tests = [row.id for row in rows if row.status == "shown" and state.tests.empty.issuperset(row.tests)]
    if untested:
        yield f"No passing test shows {brief_list(untested)}."
        closing = [item.completion for item in state.registry.instructions if item.author == "control"]
        if closing and closing[-1]:
            yield f"The last agent said: “{one_line(closing[-1].summary, _LONGEST_QUOTATION)}”"
    if with_empty_tests:
        yield f"The tests of {brief_list(with_empty_tests)} would pass with any code."
    if untested or with_empty_tests:
        yield "That work may be missing. Try it yourself, or have it finished with `replan`."
    if left_over := state.left_over_tests:
        yield f"The tests of a removed requirement still pass, so its code is still there: {_names(left_over)}."
        yield "Take them out, or have that done with `replan`."


def _fault_open(state: State) -> Iterator[str]:
    left = []
    for finding in state.review.findings:
        if requirement_status.fault_status(state, finding) in ("open", "changed"):
            left.append(finding.fault.title)
    rows = requirement_status.statuses(state)
    failing = [row.id for row in rows if row.judgement and row.judgement.verdict == "fails"]
    if left:
        yield f"The review left {count(len(left), 'fault')}: {_names(left)}."
    if failing:
        yield f"The reviewer saw {brief_list(failing)} fail."
    if left or failing:
        yield "`report` has the steps, and `review` goes on from there."


def _test_removed(state: State) -> Iterator[str]:
    removed = {test: reason for test, reason in state.tests.removed.items() if test in state.tests.original}
    if removed:
        yield f"The run removed {count(len(removed), 'test')} from before it: {_names(removed)}."
        yield from _reasons(removed.values())
        yield "Check that nothing still needs them."


def _loosened(state: State, kind: ev.LoosenedKind) -> list[ev.Loosened]:
    return [change for change in state.tests.loosened.values() if change.kind == kind]


def _test_loosened(state: State) -> Iterator[str]:
    changes = _loosened(state, "test")
    if changes:
        names = _names(change.name for change in changes)
        yield f"The run loosened {names}: the earlier version fails on the new code."
        yield from _reasons(change.reason for change in changes)
        yield "Read the change with `diff`, and roll it back if it hides a bug."


def _check_loosened(state: State) -> Iterator[str]:
    changes = _loosened(state, "check")
    if changes:
        names = _names(change.name for change in changes)
        yield f"The run changed the settings of {names}, and the new code does not pass under the earlier ones."
        yield from _reasons(change.reason for change in changes)
        yield "Read the change with `diff`, and roll it back unless you want it."


def _work_given_up(state: State) -> Iterator[str]:
    paths: list[str] = []
    reasons = []
    commits = []
    for item in state.registry.instructions:
        completion = item.completion
        if completion and completion.given_up:
            paths += completion.given_up
            reasons.append(completion.given_up_reason)
            commits += [commit[:_HASH_LENGTH] for commit in completion.given_up_in]
    if not paths:
        return
    yield f"Changes to {_names(paths)} were left out in a conflict."
    yield from _reasons(reasons)
    if commits:
        yield f"Git still has them, in {_names(commits)}."
    yield "Check that the version which landed is enough."


def _withheld_secrets(state: State) -> Iterator[str]:
    registry = state.registry
    if not registry.completed:
        return
    last = registry.by_id.get(registry.completed[-1])
    if last and last.completion and last.completion.withheld:
        yield f"The branch lacks {_names(last.completion.withheld)} as it is on disk, since it holds a secret."
        yield "Take the secret out and commit it, or have git ignore it."
