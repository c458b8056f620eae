"""Finds out whether work passes only because it has changed the tests or the checks that were there before it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.evaluator.suites.check_settings import (
    EarlierSettings,
    earlier_settings,
    may_be_settings,
    turns_checks_off,
)
from l2mac_tui.evaluator.suites.file_kinds import is_code
from l2mac_tui.evaluator.suites.rewrites import drops_expectations
from l2mac_tui.evaluator.suites.source import Sources
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.text import clip, sendable
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.old_settings import OldSettings
from l2mac_tui.verification.old_tests import OldTests, Versions
from l2mac_tui.verification.recipes import active_recipe
from l2mac_tui.verification.trials import Trials, start_of
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace

_WHOLE_RUN = ""  # in place of an instruction's id
_STORED_FAILURE_LENGTH = 600


@dataclass
class Comparison:
    """What the earlier tests and checks showed about the new code. `ev.Completed` describes the fields."""

    updated: list[str] = field(default_factory=list)
    loosened: list[ev.Loosened] = field(default_factory=list)  # only those that were not known to be
    restored: list[str] = field(default_factory=list)  # known to be loosened, and no longer so
    weakens_tests: bool = False
    answers_for_the_run: bool = False

    def added_to(self, completed: ev.Completed, reason: str) -> ev.Completed:
        return replace(
            completed,
            updated_tests=tuple(self.updated),
            loosened=tuple(replace(each, reason=reason) for each in self.loosened),
            restored=tuple(self.restored),
            weakens_tests=self.weakens_tests,
            answers_for_the_run=self.answers_for_the_run,
        )


def untried(names: list[str], since: str) -> Comparison:
    """Return a comparison which says that these tests or files could not be tried."""
    return Comparison(loosened=[ev.Loosened(name, "untried", since) for name in names])


@dataclass(frozen=True)
class _Change:
    """What some work has done to the tests and to the settings of the checks."""

    start: str
    differences: Differences
    tests: list[str]  # the files in which old tests may have changed
    settings: EarlierSettings
    sources: Sources

    @property
    def paths(self) -> list[str]:
        return [*self.tests, *self.settings.files]

    @property
    def paths_affecting_tests(self) -> list[str]:
        """Return the changed files that can decide whether an old test passes."""
        if self.settings.of_tests:
            return self.paths
        return list(self.tests)

    def versions(self, store: FileStore, head: str, earlier_plan: CheckPlan) -> Versions:
        """Return the old and the new tests, each with its own settings."""
        old = overlay.old_tests_for_new_code(self.differences, store.objects.read)
        old_files = old.files
        if self.settings.of_tests:
            old_files |= self.settings.files
        new_files = overlay.new_tests_for_old_code(self.differences, store.objects.read).files
        for path in self.settings.files:
            _, new_entry = self.differences[path]
            new_files[path] = new_entry
        return Versions(
            start=self.start,
            head=head,
            changed=self.paths_affecting_tests,
            old_tests=old_files,
            new_tests=new_files,
            earlier_plan=earlier_plan,
            sources=self.sources,
            removed_names=old.stubs.names,
        )


class Comparer:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        # An agent that gives its reason after a refusal asks for the same comparison again.
        self._last_key: object = None
        self._last_comparison = Comparison()

    async def compare(self, instruction: Instruction, checked: ev.Checked | None) -> Comparison:
        """Try the earlier tests and checks on the instruction's work. `checked` is how the checks stand now."""
        if not checked:
            return Comparison()
        key = (instruction.id, self._run.state.position.head, checked.key, self._gate.is_last(instruction))
        if key != self._last_key:
            self._last_comparison = await self._compare(instruction, checked)
            self._last_key = key
        return self._last_comparison

    async def _compare(self, instruction: Instruction, checked: ev.Checked) -> Comparison:
        known = self._run.state.tests.loosened
        result = await self._compare_since(instruction.id, checked)
        if self._gate.is_last(instruction):
            # One instruction can weaken a test that still passes, and a later one break what it guarded. A later one
            # can also put things right. So the run's last instruction answers for those before it.
            for since in self._earlier_starts(instruction, known.values()):
                earlier = await self._compare_since(since, checked)
                result.loosened += earlier.loosened
            result.answers_for_the_run = True
            still_loosened = {each.name for each in result.loosened}
            result.restored = [name for name in known if name not in still_loosened]

        new: dict[str, ev.Loosened] = {}
        for each in result.loosened:
            if each.name not in known:
                new.setdefault(each.name, each)
        result.loosened = sorted(new.values(), key=lambda each: each.name)
        return result

    def _earlier_starts(self, last: Instruction, known: Iterable[ev.Loosened]) -> list[str]:
        """Return the other instructions that loosened or weakened something, and then the run as a whole."""
        state = self._run.state
        starts = [each.since for each in known]
        starts += state.tests.weakened_by
        if any(record.commit.label.instruction != last.id for record in state.history.work()):
            starts.append(_WHOLE_RUN)
        return [since for since in dict.fromkeys(starts) if since != last.id]

    async def _compare_since(self, since: str, checked: ev.Checked) -> Comparison:
        """Compare with the tests and checks as they were when the instruction `since` began."""
        commits, paths = self._work_since(since)
        if not await self._workspace.call(lambda store: any(_may_loosen(store, path) for path in paths)):
            return Comparison()
        state = self._run.state.snapshot()
        change = await self._workspace.call(lambda store: _find_change(store, state, commits, paths))
        if not change.paths:
            return Comparison()
        try:
            result = await self._try(since, change, checked)
        except StoreError:  # as where the cache folder's disk is full
            result = untried(change.paths, since)
        result.weakens_tests = await self._workspace.call(lambda _: drops_expectations(change.sources, result.updated))
        return result

    def _work_since(self, since: str) -> tuple[Sequence[CommitRecord], set[str]]:
        """Return that instruction's commits, and the files that agents answer for from its start on."""
        history = self._run.state.history
        commits = history.work() if since == _WHOLE_RUN else history.commits_of(since)
        if not commits:
            return [], set()
        current = self._run.state.current
        if current and current.id == since:
            return commits, set(history.files_of(since))
        first = history.commits.index(commits[0])
        later = [record for record in history.commits[first:] if not record.abandoned]
        by_agents = paths_in(record for record in later if record.commit.label.instruction)
        by_user = paths_in(record for record in later if record.commit.label.origin == "user")
        if since != _WHOLE_RUN:  # it answers for its own changes even where the user has changed the file too
            by_user.difference_update(history.files_of(since))
        return commits, by_agents - by_user

    async def _try(self, since: str, change: _Change, checked: ev.Checked) -> Comparison:
        """Run the earlier tests, and the checks with their earlier settings, on the new code."""
        state = self._run.state
        head = state.position.head
        settings = change.settings
        old_files: overlay.Files = {path: old for path, (old, _) in change.differences.items()}
        plan_before = await self._gate.plan(old_files)
        checks_before = {check.name for check in plan_before.checks}
        plan = await self._gate.plan()
        plan_with_old_settings = plan
        if settings.files:
            plan_with_old_settings = await self._gate.plan(settings.files)
        earlier_plan = plan_with_old_settings.only(checks_before)
        if not earlier_plan.checks and not settings.files:
            return Comparison()

        runner = await self._gate.runner(quiet=True)  # failures are expected here
        self._run.signal(Working("running the earlier tests and checks on the new code"))
        if not await runner.authorise("the earlier tests and checks, on the new code"):
            return untried(change.paths, since)
        trials = Trials(runner, self._checkouts, plan)
        result = Comparison()
        if _may_affect_old_tests(state, change, old_files):
            versions = await self._workspace.call(lambda store: change.versions(store, head, earlier_plan))
            tests = await OldTests(trials, state, checked, versions).classify()
            result = untried(tests.untried, since)
            result.updated = sorted(tests.updated)
            unneeded = state.unneeded_tests  # these may go altogether, so they may also ask for less
            for name, failure in tests.loosened.items():
                if name in unneeded:
                    continue
                is_whole_check = name in checks_before and not change.tests
                kind: ev.LoosenedKind = "check" if is_whole_check else "test"
                result.loosened.append(_loosened(name, kind, since, failure))
        if settings.files:
            old_settings = OldSettings(trials, settings, earlier_plan, state.tests.baseline)
            checks = await old_settings.loosened_checks(change.start, head)
            result.loosened += [_loosened(name, "check", since, failure) for name, failure in checks.items()]
        return result


def _may_loosen(store: FileStore, path: str) -> bool:
    """Tell whether a change to this file could loosen anything. This starts no process, and rules out most work."""
    if overlay.holds_tests(path) or may_be_settings(path):
        return True
    return is_code(path) and turns_checks_off(store.text(path))


def _find_change(store: FileStore, state: State, commits: Sequence[CommitRecord], paths: Collection[str]) -> _Change:
    start = start_of(store, state.history.base, commits)
    all_differences = store.objects.between(start, state.position.head)
    differences = {path: pair for path, pair in all_differences.items() if path in paths}
    scripts: tuple[str, ...] = ()
    if any(map(may_be_settings, differences)):
        scripts = _check_scripts(store, state)
    return _Change(
        start=start,
        differences=differences,
        tests=overlay.changed_old_tests(differences, store.objects.read),
        settings=earlier_settings(differences, store.objects.read, scripts),
        sources=overlay.sources_of_tests(differences, store.objects.read),
    )


def _check_scripts(store: FileStore, state: State) -> tuple[str, ...]:
    """Return the texts that may start a script of the project's: the checks' commands, and the manifests."""
    settings = state.settings
    commands = (*settings.check, *settings.also_check, *state.start.domain.checks, *state.registry.proposed_checks)
    keys = active_recipe(state, store).keys
    commands += (*keys.check, *keys.also_check)
    manifests = [store.text(path) for path in store.files if path.endswith(("package.json", "Makefile"))]
    return (*commands, *manifests)


def _may_affect_old_tests(state: State, change: _Change, old_files: overlay.Files) -> bool:
    paths = change.paths_affecting_tests
    if not paths:
        return False
    if state.tests.ever_passed or state.tests.known_failures:
        return True
    # No test is known by name, but a file that was there before may hold some.
    return any(old_files.get(path) for path in paths)


def _loosened(name: str, kind: ev.LoosenedKind, since: str, failure: str) -> ev.Loosened:
    """Make the record of a loosened test or check, with its failure made short and safe to store."""
    shortened = clip(failure, _STORED_FAILURE_LENGTH)
    return ev.Loosened(name, kind, since, sendable(redact(shortened)))
