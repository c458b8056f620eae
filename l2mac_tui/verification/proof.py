"""Proof that linked tests need an instruction's work: they are run on the files as they were before it."""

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
from l2mac_tui.verification.trials import Trials, narrowed, start_of, test_checks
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


class Prover:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        self._last: tuple[object, Trial] | None = None  # for an agent that insists

    async def trial(self, instruction: Instruction, tests: Collection[str]) -> Trial:
        """The tests must pass now."""
        state = self._run.state
        # The closing instruction answers for the whole run, since it links tests that others wrote.
        is_closing = instruction.author == "control"
        commits = state.history.work() if is_closing else state.history.commits_of(instruction.id)
        start = await self._workspace.call(lambda store: start_of(store, state.history, commits))
        key = (start, state.position.head, sorted(tests))
        if not self._last or self._last[0] != key:
            try:
                self._last = key, await self._try(start, set(tests))
            except StoreError as error:  # as where the cache folder's disk is full
                return Trial(untried=dict.fromkeys(tests, f"no copy could be made ({one_line(str(error))})"))
        return self._last[1]

    async def _try(self, start: str, tests: set[str]) -> Trial:
        head = self._run.state.position.head
        changes: Differences = await self._workspace.call(lambda store: store.objects.between(start, head))
        if not changes:
            return Trial(passed=tests, empty=await self._workspace.call(lambda store: _empty(store, tests, Stubs())))
        overlay = await self._workspace.call(lambda store: new_tests_for_old_code(changes, store.objects.read))
        mixed = {test for test in tests if selection.file_of(test) in changes.keys() - overlay.tests.keys()}
        trial = Trial(untried=dict.fromkeys(mixed, "the test is in one file with the code"))
        runner = await self._gate.runner(quiet=True)  # its failures are no news
        self._run.signal(Working("running the linked tests on the earlier files"))
        if not await runner.authorise("the linked tests, on the earlier files"):
            return Trial(untried=dict.fromkeys(tests, "it was not allowed to run"))
        trials = Trials(runner, self._checkouts, await self._gate.plan())

        # First on the files as they are: a test that no copy can pass would seem to have failed for lack of the work.
        await trials.enter(head)
        waiting = tests - mixed
        runs = []
        for whole in test_checks(trials.plan):
            if check := narrowed(trials.plan, whole, waiting):
                passed = waiting & (await trials.run(check)).tests.passed
                waiting -= passed
                if passed:
                    runs.append((check, passed))
        trial.untried |= dict.fromkeys(waiting, "the test does not pass by itself in a copy of the files")
        if runs:
            await trials.enter(start, overlay.files)
        for check, own in runs:
            _note(trial, own, await trials.run(check))
        if trial.passed:
            trial.empty = await self._workspace.call(lambda store: _empty(store, trial.passed, overlay.stubs))
        return trial


def _note(trial: Trial, tests: set[str], before: Attempt) -> None:
    """A test with no result has failed if the run broke down, as where it cannot be compiled."""
    finished = before.finished
    results = before.tests
    for test in tests:
        if test in results.passed:
            trial.passed.add(test)
        elif test in results.failed or finished.code or selection.file_of(test) in results.failed:
            trial.failed.add(test)
        else:
            trial.untried[test] = f"on the earlier files the test {'was skipped' if finished.ok else finished.ending}"


def _empty(store: FileStore, passed: Collection[str], stubs: Stubs) -> set[str]:
    """Of tests that passed before the work, return those that do nothing, or only look whether its names are there.

    The others may be right: their requirement held already, or is that a call raises no error.
    """
    files = {selection.file_of(test) for test in passed}.intersection(store.files)
    texts = {file: store.text(file) for file in files}
    empty = set()
    for test in passed:
        after_title = source_of(test, texts).partition(selection.title_of(test))[2]
        heading, _, body = after_title.partition("\n")
        opens_a_body = heading.rstrip().endswith((":", "{", "{});", "{})"))
        does_nothing = opens_a_body and all(map(_DOES_NOTHING.fullmatch, body.split("\n")))
        named = words_in(after_title) & stubs.names
        is_any_called = any(f"{name}(" in after_title for name in named)
        if does_nothing or named & stubs.unwritten or (named and not is_any_called):
            empty.add(test)
    return empty
