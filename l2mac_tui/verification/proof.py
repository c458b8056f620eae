"""Proves that linked tests need an instruction's work, by running them on the files as they were before it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.suites.overlay import new_tests_for_old_code
from l2mac_tui.evaluator.suites.source import source_of, words_in
from l2mac_tui.evaluator.suites.stubs import Stubs
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.text import one_line
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.trials import Trials, find_checks, start_of
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace

_DOES_NOTHING = re.compile(r"""\s*+(pass|\.\.\.|return|assert (True|1)|(#|//|["']).*|[)};\s]*+)""")


@dataclass
class Trial:
    """How each test did before the work."""

    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    untried: dict[str, str] = field(default_factory=dict)  # with the reason
    empty: set[str] = field(default_factory=set)  # among those that passed, the ones that any code would pass

    def add(self, tests: set[str], attempt: Attempt) -> None:
        """Sort these tests by how they did in an attempt on the earlier files."""
        finished = attempt.finished
        results = attempt.tests
        for test in tests:
            if test in results.passed:
                self.passed.add(test)
            elif test in results.failed:
                self.failed.add(test)
            elif finished.code or selection.file_of(test) in results.failed:
                # The test has no result because the run broke down, as where it cannot be compiled.
                self.failed.add(test)
            elif finished.ok:
                self.untried[test] = "on the earlier files the test was skipped"
            else:
                self.untried[test] = f"on the earlier files the test {finished.ending}"


class Prover:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        # An agent that insists after a refusal asks for the same trial again.
        self._last_key: object = None
        self._last_trial = Trial()

    async def trial(self, instruction: Instruction, tests: Collection[str]) -> Trial:
        """Run tests that pass now on the files as they were before the instruction."""
        state = self._run.state
        # The closing instruction answers for the whole run, since it links tests that others wrote.
        is_closing = instruction.author == "control"
        commits = state.history.work() if is_closing else state.history.commits_of(instruction.id)
        base = state.history.base
        start = await self._workspace.call(lambda store: start_of(store, base, commits))
        key = (start, state.position.head, sorted(tests))
        if key != self._last_key:
            try:
                self._last_trial = await self._try(start, set(tests))
            except StoreError as error:  # as where the cache folder's disk is full
                return Trial(untried=dict.fromkeys(tests, f"no copy could be made ({one_line(str(error))})"))
            self._last_key = key
        return self._last_trial

    async def _try(self, start: str, tests: set[str]) -> Trial:
        head = self._run.state.position.head
        changes: Differences = await self._workspace.call(lambda store: store.objects.between(start, head))
        if not changes:
            empty = await self._workspace.call(lambda store: _empty_tests(store, tests, Stubs()))
            return Trial(passed=tests, empty=empty)
        overlay = await self._workspace.call(lambda store: new_tests_for_old_code(changes, store.objects.read))
        changed_code = changes.keys() - overlay.tests.keys()
        among_code = {test for test in tests if selection.file_of(test) in changed_code}
        trial = Trial(untried=dict.fromkeys(among_code, "the test is in one file with the code"))

        runner = await self._gate.runner(quiet=True)  # failures are expected here
        self._run.signal(Working("running the linked tests on the earlier files"))
        if not await runner.authorise("the linked tests, on the earlier files"):
            return Trial(untried=dict.fromkeys(tests, "it was not allowed to run"))
        trials = Trials(runner, self._checkouts, await self._gate.plan())

        # Try the present files first. A test that no copy can pass would seem to have failed for lack of the work.
        await trials.enter(head)
        passing_by_check, not_passing = await find_checks(trials, tests - among_code)
        trial.untried |= dict.fromkeys(not_passing, "the test does not pass by itself in a copy of the files")

        if passing_by_check:
            await trials.enter(start, overlay.files)
        for check, passing in passing_by_check:
            trial.add(passing, await trials.run(check))
        if trial.passed:
            trial.empty = await self._workspace.call(lambda store: _empty_tests(store, trial.passed, overlay.stubs))
        return trial


def _empty_tests(store: FileStore, passed: Collection[str], stubs: Stubs) -> set[str]:
    """Of tests that passed before the work, return those that do nothing, or only look whether its names are there.

    The others may be right: their requirement held already, or is that a call raises no error.
    """
    files = {selection.file_of(test) for test in passed}.intersection(store.files)
    texts = {file: store.text(file) for file in files}
    empty = set()
    for test in passed:
        _, _, source = source_of(test, texts).partition(selection.title_of(test))
        if _does_nothing(source) or _only_needs_names(source, stubs):
            empty.add(test)
    return empty


def _does_nothing(source: str) -> bool:
    """Tell whether a test's body is empty. `source` begins just after the test's title."""
    heading, _, body = source.partition("\n")
    opens_a_body = heading.rstrip().endswith((":", "{", "{});", "{})"))
    return opens_a_body and all(_DOES_NOTHING.fullmatch(line) for line in body.split("\n"))


def _only_needs_names(source: str, stubs: Stubs) -> bool:
    """Tell whether a test that passed with stubs for the work's new names asks no more than that they exist."""
    mentioned = words_in(source) & stubs.names
    if not mentioned:
        return False
    if mentioned & stubs.unwritten:
        return True
    return not any(f"{name}(" in source for name in mentioned)
