"""Why a run that has reached its end still needs a look. With any of these it exits with status 4."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from l2mac_tui.evaluator.outcome import is_too_many
from l2mac_tui.evaluator.suites.files import is_code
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
_NAMED = 4


class Concern(NamedTuple):
    kind: Kind
    text: str  # what is wrong, and then what to do


def concerns_of(state: State) -> list[Concern]:
    """There is at most one of each kind. Before the end, only what finished instructions did can be one."""
    texts: dict[Kind, Iterable[str]] = {}
    if state.program_has_ended:
        texts["nothing_changed"] = _nothing_changed(state)
        texts["check_failing"] = _check_failing(state)
        texts["unchecked"] = _unchecked(state)
        texts["requirement_open"] = _requirement_open(state)
    if state.done:
        texts["fault_open"] = _fault_open(state)
    texts["test_removed"] = _test_removed(state)
    texts["test_loosened"] = _test_loosened(state)
    texts["check_loosened"] = _check_loosened(state)
    texts["work_given_up"] = (*_work_given_up(state), *_withheld(state))
    concerns = (Concern(kind, " ".join(sentences)) for kind, sentences in texts.items())
    return [concern for concern in concerns if concern.text]


def exit_status(state: State) -> tuple[int, str]:
    """Return the status of a run that is done, and the reason for it."""
    kinds = [concern.kind.replace("_", " ") for concern in concerns_of(state)]
    if not kinds:
        return 0, ""
    return EXIT_STATUS, f"The run ended with {count(len(kinds), 'concern')}: {', '.join(kinds)}."


def _names(names: Iterable[str]) -> str:
    return brief_list([one_line(name, 120) for name in dict.fromkeys(names)], _NAMED)


def _reasons(reasons: Iterable[str]) -> Iterator[str]:
    given = [f"“{one_line(reason, 200).rstrip('.')}”" for reason in dict.fromkeys(reasons) if reason.strip()]
    if given:
        yield f"The reason given: {brief_list(given, 2)}."


def _nothing_changed(state: State) -> Iterator[str]:
    if requirement_status.changed_nothing(state):
        yield "The run changed no file. Read the agents' summaries for why, or say more with `replan`."


def _check_failing(state: State) -> Iterator[str]:
    checked = state.position.checked
    if state.settings.checks and checked and checked.blocks and not checked.baseline:
        yield f"These checks fail: {_names(result.name for result in checked.results if result.blocks)}."
        yield "`check` shows why. Fix that, or have it fixed with `replan`."


def _unchecked(state: State) -> Iterator[str]:
    if not state.settings.checks:
        return
    checked = state.position.checked
    blind = [result for result in checked.results if result.blind] if checked else []
    for result in blind[:_NAMED]:
        yield result.blindness
    if blind:
        yield "Broken code could pass. Get the tests running, or set their command with `resume --check`."
        yield "Then run `check`."
    elif left := _never_got_to_pass(state):
        yield f"The suite was blind at the start, and {count(len(left), 'old test')} still cannot guard the code:"
        yield f"{_names(left)}. Have that fixed with `replan`."
    elif checked and checked.uncovered:
        more = " and more" if len(checked.uncovered) > _NAMED else ""
        yield f"No test ran the changes to {_names(checked.uncovered[:_NAMED])}{more}."
        yield "Try them yourself, or have tests written with `replan`."

    if stale := _changed_since_checks(state):
        yield f"The checks have not run since {_names(stale)} changed. Run `check`."
    if not state.tests.is_compared:
        yield "A test was weakened, and the run ended before its earlier version met the last code. Read the diff."
    if untried := _loosened(state, "untried"):
        yield f"The run changed {_names(each.name for each in untried)}, which would not run in a copy of the files,"
        yield "so nothing shows that they are as strict as before. Read their diff."


def _never_got_to_pass(state: State) -> list[str]:
    """New tests that pass must not make a blind suite look sound."""
    tests = state.tests
    if not (tests.baseline and any(result.blind for result in tests.baseline.results)):
        return []
    failing = tests.known_failures.intersection(state.position.checked.failing if state.position.checked else ())
    if not state.accepts_blind_suite:  # the run went on because making these pass seemed to be its task
        return sorted(failing)
    left = failing | {test for test in tests.skipped - state.passing if "::" in test}
    return sorted(left) if is_too_many(len(left), len(tests.original)) else []


def _changed_since_checks(state: State) -> list[str]:
    """Return the code that the user has changed, and what an agent wrote whose instruction was then skipped."""
    position = state.position
    by_user = filter(is_code, position.changed_since_checks)
    by_agents = (path for path in position.written_since_checks if not path.endswith(MARKDOWN_SUFFIXES))
    # What the checks write themselves changes again each time that they run.
    by_checks = position.checked.changed_under if position.checked else ()
    return sorted({*by_user, *by_agents}.difference(by_checks))


def _requirement_open(state: State) -> Iterator[str]:
    rows = requirement_status.statuses(state)
    untested = [row.id for row in rows if row.status == "open"]
    empty = [row.id for row in rows if row.status == "shown" and state.tests.empty.issuperset(row.tests)]
    if untested:
        yield f"No passing test shows {brief_list(untested)}."
        closing = [item.completion for item in state.registry.instructions if item.author == "control"]
        if closing and closing[-1]:
            yield f"The last agent said: “{one_line(closing[-1].summary, 200)}”"
    if empty:
        yield f"The tests of {brief_list(empty)} would pass with any code."
    if untested or empty:
        yield "That work may be missing. Try it yourself, or have it finished with `replan`."


def _fault_open(state: State) -> Iterator[str]:
    findings = state.review.findings
    left = [each.fault.title for each in findings if requirement_status.fate_of(state, each) in ("open", "changed")]
    rows = requirement_status.statuses(state)
    failing = [row.id for row in rows if row.judgement and row.judgement.verdict == "fails"]
    if left:
        yield f"The review left {count(len(left), 'fault')}: {_names(left)}."
    if failing:
        yield f"The reviewer saw {brief_list(failing)} fail."
    if left or failing:
        yield "`report` has the steps, and `review` goes on from there."


def _test_removed(state: State) -> Iterator[str]:
    removed = {test: why for test, why in state.tests.removed.items() if test in state.tests.original}
    if removed:
        yield f"The run removed {count(len(removed), 'test')} from before it: {_names(removed)}."
        yield from _reasons(removed.values())
        yield "Check that nothing still needs them."


def _loosened(state: State, kind: ev.LoosenedKind) -> list[ev.Loosened]:
    return [each for each in state.tests.loosened.values() if each.kind == kind]


def _test_loosened(state: State) -> Iterator[str]:
    if loosened := _loosened(state, "test"):
        yield f"The run loosened {_names(each.name for each in loosened)}: the earlier version fails on the new code."
        yield from _reasons(each.reason for each in loosened)
        yield "Read the change with `diff`, and roll it back if it hides a bug."


def _check_loosened(state: State) -> Iterator[str]:
    if loosened := _loosened(state, "check"):
        yield f"The run changed the settings of {_names(each.name for each in loosened)},"
        yield "and the new code does not pass under the earlier ones."
        yield from _reasons(each.reason for each in loosened)
        yield "Read the change with `diff`, and roll it back unless you want it."


def _work_given_up(state: State) -> Iterator[str]:
    completions = [item.completion for item in state.registry.instructions if item.completion]
    given_up = [completion for completion in completions if completion.given_up]
    if not given_up:
        return
    yield f"Changes to {_names(path for each in given_up for path in each.given_up)} were left out in a conflict."
    yield from _reasons(each.given_up_reason for each in given_up)
    if commits := [commit[:10] for each in given_up for commit in each.given_up_in]:
        yield f"Git still has them, in {_names(commits)}."
    yield "Check that the version which landed is enough."


def _withheld(state: State) -> Iterator[str]:
    last = state.registry.by_id.get(state.registry.completed[-1]) if state.registry.completed else None
    if last and last.completion and last.completion.withheld:
        yield f"The branch lacks {_names(last.completion.withheld)} as it is on disk, since it holds a secret."
        yield "Take the secret out and commit it, or have git ignore it."
