"""Finds out whether work passes only because it has changed the tests or the checks that were there before it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.evaluator.suites.files import is_code
from l2mac_tui.evaluator.suites.rewrites import drops_expectations
from l2mac_tui.evaluator.suites.settings import EarlierSettings, earlier_settings, may_be_settings, turns_checks_off
from l2mac_tui.evaluator.suites.source import Sources
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.text import clip, sendable
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.old_settings import loosened_checks
from l2mac_tui.verification.old_tests import OldTests, Versions
from l2mac_tui.verification.trials import Trials, start_of
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace

_WHOLE_RUN = ""  # in the place of an instruction's id


@dataclass
class Comparison:
    updated: list[str] = field(default_factory=list)
    loosened: list[ev.Loosened] = field(default_factory=list)  # and not known to be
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


@dataclass(frozen=True)
class _Change:
    start: str
    differences: Differences
    tests: list[str]  # the files in which old tests may have changed
    settings: EarlierSettings
    sources: Sources

    @property
    def of_tests(self) -> list[str]:
        """The changed files that can decide whether an old test passes."""
        return [*self.tests, *(self.settings.files if self.settings.of_tests else ())]

    def versions(self, store: FileStore, head: str, earlier_plan: CheckPlan) -> Versions:
        """Each version of the tests goes with its own settings."""
        read = store.objects.read
        old_tests = overlay.old_tests_for_new_code(self.differences, read)
        old = old_tests.files
        new = overlay.new_tests_for_old_code(self.differences, read).files
        if self.settings.of_tests:
            old |= self.settings.files
        new |= {path: self.differences[path][1] for path in self.settings.files}
        return Versions(self.start, head, self.of_tests, old, new, earlier_plan, self.sources, old_tests.stubs.names)


class Comparer:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        self._last: tuple[object, Comparison] | None = None  # for an agent that gives its reason

    async def compare(self, instruction: Instruction, checked: ev.Checked | None) -> Comparison:
        """`checked` is how the checks stand now."""
        if not checked:
            return Comparison()
        key = (instruction.id, self._run.state.position.head, checked.key, self._gate.is_last(instruction))
        if not self._last or self._last[0] != key:
            self._last = key, await self._compare(instruction, checked)
        return self._last[1]

    async def _compare(self, instruction: Instruction, checked: ev.Checked) -> Comparison:
        known = self._run.state.tests.loosened
        result = await self._since(instruction.id, checked)
        if self._gate.is_last(instruction):
            # One instruction can weaken a test that still passes, and a later one break what it guarded. A later one
            # can also put things right. So the run's last instruction answers for those before it.
            earlier = [*(each.since for each in known.values()), *self._run.state.tests.weakened_by]
            if any(record.commit.label.instruction != instruction.id for record in self._run.state.history.work()):
                earlier.append(_WHOLE_RUN)
            for since in dict.fromkeys(earlier):
                if since != instruction.id:
                    result.loosened += (await self._since(since, checked)).loosened
            result.answers_for_the_run = True
            found = {each.name for each in result.loosened}
            result.restored = [name for name in known if name not in found]
        new = {each.name: each for each in reversed(result.loosened) if each.name not in known}
        result.loosened = sorted(new.values(), key=lambda each: each.name)
        return result

    def _commits(self, since: str) -> tuple[Sequence[CommitRecord], set[str]]:
        """Return the commits from that instruction's start on, and the files that they answer for."""
        history = self._run.state.history
        own = history.work() if since == _WHOLE_RUN else history.commits_of(since)
        if not own:
            return [], set()
        current = self._run.state.current
        if current and current.id == since:
            return own, set(history.files_of(since))
        later = [record for record in history.commits[history.commits.index(own[0]) :] if not record.abandoned]
        by_agents = {path for record in later if record.commit.label.instruction for path in record.commit.paths}
        by_user = {path for record in later if record.commit.label.origin == "user" for path in record.commit.paths}
        if since != _WHOLE_RUN:  # it answers for its own changes even where the user has changed the file too
            by_user.difference_update(history.files_of(since))
        return own, by_agents - by_user

    async def _since(self, since: str, checked: ev.Checked) -> Comparison:
        commits, paths = self._commits(since)
        if not await self._workspace.call(lambda store: any(_may_loosen(store, path) for path in paths)):
            return Comparison()
        change = await self._workspace.call(lambda store: self._change(store, commits, paths))
        if not (change.tests or change.settings.files):
            return Comparison()
        try:
            result = await self._try(since, change, checked)
        except StoreError:  # as where the cache folder's disk is full
            result = untried([*change.tests, *change.settings.files], since)
        result.weakens_tests = await self._workspace.call(lambda _: drops_expectations(change.sources, result.updated))
        return result

    def _change(self, store: FileStore, commits: Sequence[CommitRecord], paths: Collection[str]) -> _Change:
        state = self._run.state
        start = start_of(store, state.history, commits)
        between = store.objects.between(start, state.position.head)
        differences = {path: pair for path, pair in between.items() if path in paths}
        settings = state.settings
        commands = (*settings.check, *settings.also_check, *state.start.domain.checks, *state.registry.proposed_checks)
        scripts: tuple[str, ...] = ()
        if any(map(may_be_settings, differences)):
            # The scripts of these may start a script of the project's too.
            manifests = [path for path in store.files if path.endswith(("package.json", "Makefile"))]
            scripts = (*commands, *map(store.text, manifests))
        return _Change(
            start,
            differences,
            overlay.changed_old_tests(differences, store.objects.read),
            earlier_settings(differences, store.objects.read, scripts),
            overlay.sources_of_tests(differences, store.objects.read),
        )

    async def _try(self, since: str, change: _Change, checked: ev.Checked) -> Comparison:
        state = self._run.state
        head = state.position.head
        settings = change.settings
        undone: overlay.Files = {path: old for path, (old, _) in change.differences.items()}
        checks_before = {check.name for check in (await self._gate.plan(undone)).checks}
        plan = await self._gate.plan()
        earlier_plan = (await self._gate.plan(settings.files) if settings.files else plan).only(checks_before)
        if not (earlier_plan.checks or settings.files):
            return Comparison()

        runner = await self._gate.runner(quiet=True)  # its failures are no news
        self._run.signal(Working("running the earlier tests and checks on the new code"))
        if not await runner.authorise("the earlier tests and checks, on the new code"):
            return untried([*change.tests, *settings.files], since)
        trials = Trials(runner, self._checkouts, plan)
        result = Comparison()
        has_old_tests = state.tests.ever_passed or state.tests.known_failures or any(map(undone.get, change.of_tests))
        if change.of_tests and has_old_tests:
            versions = await self._workspace.call(lambda store: change.versions(store, head, earlier_plan))
            tests = await OldTests(trials, state, checked, versions).sort()
            result = untried(tests.untried, since)
            result.updated = sorted(tests.updated)
            for name, why in tests.loosened.items():
                kind: ev.LoosenedKind = "check" if name in checks_before and not change.tests else "test"
                result.loosened.append(ev.Loosened(name, kind, since, _for_the_record(why)))
        if settings.files:
            checks = await loosened_checks(trials, change.start, head, settings, earlier_plan, state.tests.baseline)
            result.loosened += [ev.Loosened(name, "check", since, _for_the_record(why)) for name, why in checks.items()]
        return result


def _may_loosen(store: FileStore, path: str) -> bool:
    """This starts no process, and settles most instructions."""
    if overlay.holds_tests(path) or may_be_settings(path):
        return True
    return is_code(path) and turns_checks_off(store.text(path))


def untried(names: list[str], since: str) -> Comparison:
    return Comparison(loosened=[ev.Loosened(name, "untried", since) for name in names])


def _for_the_record(failure: str) -> str:
    return sendable(redact(clip(failure, 600)))
