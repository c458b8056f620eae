"""Finds out whether an instruction's tests notice small changes to its new code. It all happens in a checkout."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import one_line
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.trials import Trials, find_checks, start_of
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace

if TYPE_CHECKING:
    from l2mac_tui.evaluator.suites.mutations import Mutation

# A change can make a loop endless. So tests get only a few times as long as they took without it.
_TIMES_AS_LONG = 3
_SPARE_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    tried: int = 0
    survivors: tuple[ev.Mutant, ...] = ()


def in_words(mutant: ev.Mutant) -> str:
    return f"{mutant.path}:{mutant.line}: `{one_line(mutant.before)}` to `{one_line(mutant.after)}`"


class Mutator:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        # An agent that insists after a refusal asks for the same survey again.
        self._last_key: object = None
        self._last_survey = Survey()

    async def survey(self, instruction: Instruction, tests: Collection[str]) -> Survey:
        """Try as many changes as the settings ask for. What cannot be tried is left out, since none may block."""
        state = self._run.state
        key = (instruction.id, state.position.head, sorted(tests), state.settings.mutants)
        if key != self._last_key:
            try:
                self._last_survey = await self._try(await self._mutations_of(instruction), set(tests))
            except StoreError as error:  # as where the cache folder's disk is full
                log.warning("no mutants: %s", error)
                return Survey()
            self._last_key = key
        return self._last_survey

    async def _mutations_of(self, instruction: Instruction) -> list["Mutation"]:
        from l2mac_tui.evaluator.suites import mutations  # it would delay the first frame

        state = self._run.state
        commits = state.history.commits_of(instruction.id)
        paths = state.history.files_of(instruction.id)
        base = state.history.base
        most = state.settings.mutants
        return await self._workspace.call(
            lambda store: mutations.choose(store, start_of(store, base, commits), paths, most)
        )

    async def _try(self, mutations: list["Mutation"], tests: set[str]) -> Survey:
        if not mutations or not tests:
            return Survey()
        runner = await self._gate.runner(quiet=True)  # failures are expected here
        if not await runner.authorise("the linked tests, on small changes to the new code"):
            return Survey()
        trials = Trials(runner, self._checkouts, await self._gate.plan())
        head = self._run.state.position.head
        await trials.enter(head)
        started = time.monotonic()
        passing_by_check, _ = await find_checks(trials, tests)
        if not passing_by_check:
            return Survey()
        seconds = min((time.monotonic() - started) * _TIMES_AS_LONG + _SPARE_SECONDS, runner.settings.command_timeout)
        runner.settings = runner.settings.model_copy(update={"command_timeout": seconds})

        survivors = []
        for number, mutation in enumerate(mutations, 1):
            self._run.signal(Working(f"trying mutant {number} of {len(mutations)}"))
            await trials.enter(head, {mutation.mutant.path: mutation.version})
            if await _all_still_pass(trials, passing_by_check):
                survivors.append(mutation.mutant)
        return Survey(len(mutations), tuple(sorted(survivors, key=lambda mutant: (mutant.path, mutant.line))))


async def _all_still_pass(trials: Trials, passing_by_check: list[tuple[Check, set[str]]]) -> bool:
    for check, passing in passing_by_check:
        attempt = await trials.run(check)
        if not attempt.tests.passed.issuperset(passing):
            return False
    return True
