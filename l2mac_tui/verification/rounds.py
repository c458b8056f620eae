"""Runs one round of checks, and records how it went."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import PROJECT_SETTINGS
from l2mac_tui.domains import prompt
from l2mac_tui.environment.active_recipe import NO_ACTIVE_RECIPE
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.base import Progress
from l2mac_tui.evaluator.checks.blindness import blind_baseline_message, blindness_in_full
from l2mac_tui.evaluator.checks.probe import Probe
from l2mac_tui.evaluator.checks.round import Earlier, Findings, Round
from l2mac_tui.evaluator.checks.starting import NeedsSetup
from l2mac_tui.evaluator.checks.verdict import KnownFailures, problems_after
from l2mac_tui.evaluator.plan import CheckPlan, evaluator_in_use
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.worktree.name_rules import is_lock_file
from l2mac_tui.text import brief_list, fingerprint
from l2mac_tui.verification.installer import Installer
from l2mac_tui.verification.suite_changes import SuiteChanges, changes_in
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace
from l2mac_tui.workspace.runners import Runners, settings_for_processes

_MAX_UNCOVERED = 20  # each round is stored, and a message names only a few


def known_failures_of(state: State, blobs: Blobs) -> KnownFailures:
    """Return what failed before the run, and so does not block a completion."""
    if not state.tests.known_problems:
        return KnownFailures(state.tests.known_failures, {})
    return KnownFailures(state.tests.known_failures, blobs.get(state.tests.known_problems))


class Rounds:
    def __init__(
        self,
        run: Run,
        workspace: Workspace,
        runners: Runners,
        installer: Installer,
        checkouts: Checkouts,
        probed: dict[object, bool],
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._runners = runners
        self._installer = installer
        self._checkouts = checkouts
        self._probed = probed
        self._cache: Earlier = {}  # the results that the next round may reuse
        self._cached_for = NO_ACTIVE_RECIPE.keys

    def clear_cache(self) -> None:
        """Make the next round check every project."""
        self._cache = {}

    async def key(self, progress: Progress) -> str:
        """Return a value that differs whenever the checks could come out differently."""
        tree = await self._workspace.call(lambda store: store.objects.tree_of(store.head))
        state = self._run.state
        settings = settings_for_processes(state)
        relevant_settings = [getattr(settings, name) for name in (*PROJECT_SETTINGS, "sandbox", "allow_network")]
        evaluator_key = evaluator_in_use(state.start.domain, settings).cache_key(progress)
        recipe = await self._installer.recipe()
        runs_final_check = progress.final and bool(settings.final_check or recipe.keys.final_check)
        inputs = (tree, relevant_settings, evaluator_key, runs_final_check, recipe.keys, recipe.added_checks)
        return fingerprint(repr(inputs))

    async def run(
        self,
        instruction: Instruction | None,
        plan: CheckPlan,
        progress: Progress | None,
        *,
        by_user: bool = False,
        halt_if_blind: bool = False,
    ) -> ev.Checked:
        """Run the plan's checks and record the result. With no `progress`, this is the baseline."""
        run = self._run
        is_baseline = progress is None
        runner = await self._authorised_runner(plan, is_baseline=is_baseline)
        known = known_failures_of(run.state, run.journal)
        began = time.monotonic()
        if runner.recipe.keys != self._cached_for:
            self.clear_cache()
            self._cached_for = runner.recipe.keys

        async def run_checks() -> Findings:
            probe = Probe(partial(self._runner_in_copy, runner), self._probed)
            return await Round(plan, runner, known, probe, baseline=is_baseline).run(self._cache)

        findings, changed_files = await self._run_watching_files(run_checks, runner, instruction)
        self._cache = {} if changed_files else findings.reusable
        changes = await self._suite_changes(findings, instruction)
        checked = _checked_event(run, findings, changes, known, changed_files, is_baseline=is_baseline)

        # A result without a key is never reused. A baseline has none, since it was judged with no known failures.
        key = ""
        if progress and not changed_files:
            key = await self.key(progress)
        checked = replace(
            checked,
            key=key,
            by_user=by_user,
            seconds=round(time.monotonic() - began, 1),
            uncovered=tuple(plan.uncovered(checked.results)[:_MAX_UNCOVERED]),
            is_refused=halt_if_blind and bool(findings.blind_suites),
        )
        run.record(checked)
        if checked.is_refused:
            self.clear_cache()
            raise NeedsSetup(blind_baseline_message(findings.blind_suites), blindness_in_full(findings.blind_suites))
        self._runners.tell_user(findings.hints)
        return checked

    async def _authorised_runner(self, plan: CheckPlan, *, is_baseline: bool) -> Runner:
        runner = await self._installer.runner()
        if is_baseline:
            self._run.signal(Working("checking the project as it is"))
        else:
            self._run.signal(Working("running the checks"))
        if plan.checks:
            await runner.authorise("the project's checks", halting=True)
        if plan.checks and not runner.sandboxed:
            why = "with no sandbox, the checks would have shared its ports"
            self._runners.of_agents.stop_what_uses_files(self._run.state, why)
        return runner

    async def _runner_in_copy(self, authorised: Runner, files: Mapping[str, bytes]) -> Runner:
        """Return a quiet runner in a copy of the last commit, with these files laid over it."""
        runner = await self._installer.runner(quiet=True)
        runner.sandboxed = authorised.sandboxed  # the user's answer for this round holds for it too
        runner.recipe = replace(runner.recipe, follows_work=True)  # a service may not start on these files
        await self._checkouts.enter(runner, self._run.state.position.head, files)
        return runner

    async def _run_watching_files(
        self, run_checks: Callable[[], Awaitable[Findings]], runner: Runner, instruction: Instruction | None
    ) -> tuple[Findings, list[str]]:
        """Run the checks. Also return the files that changed meanwhile, apart from lock files."""
        history = self._run.state.history
        commits_before = 0
        kept_before = 0

        async def count_and_run() -> Findings:
            # These are counted only now, since `run_guarded` first commits what the user had already changed.
            nonlocal commits_before, kept_before
            commits_before = len(history.commits)
            kept_before = len(history.kept)
            return await run_checks()

        label = Label("Files changed while the checks ran", "command", instruction.id if instruction else None)
        findings, effects = await run_guarded(self._run, self._workspace, runner, label, None, count_and_run)
        self._workspace.end_command(effects, maybe_users=True)

        changed = paths_in(history.commits[commits_before:])
        for kept in history.kept[kept_before:]:
            changed.update(path for path in kept.blobs if path in self._workspace.store.files)
        return findings, sorted(path for path in changed if not is_lock_file(path))

    async def _suite_changes(self, findings: Findings, instruction: Instruction | None) -> SuiteChanges:
        state = self._run.state.snapshot()
        commits = state.history.commits_of(instruction.id) if instruction else []
        return await self._workspace.call(partial(changes_in, findings.tests, state, commits))


def _checked_event(
    run: Run,
    findings: Findings,
    changes: SuiteChanges,
    known: KnownFailures,
    changed_files: list[str],
    *,
    is_baseline: bool,
) -> ev.Checked:
    """Store the round's texts in the journal, and return the event that refers to them."""
    report = findings.report
    if changed_files:
        report += "\n" + prompt("changed_under_checks", paths=brief_list(changed_files))
    report_blob, _ = put_text(run.journal, report)
    known_problems = problems_after(findings.outcomes, None if is_baseline else known.problems)
    flaky: list[str] = []
    for outcome in findings.outcomes:
        flaky += outcome.flaky
    checked = ev.Checked(
        key="",
        results=tuple(outcome.result for outcome in findings.outcomes),
        report=report_blob,
        gained=tuple(sorted(changes.gained)),
        missing=(),
        failing=tuple(sorted(findings.tests.failed)),
        lint_errors=findings.lint_errors,
        baseline=is_baseline,
        known_problems=run.journal.put(known_problems),
        details=run.journal.put(findings.details(redact)),
        renamed=changes.renamed,
        flaky=tuple(flaky),
        changed_under=tuple(changed_files),
    )
    if is_baseline:
        return replace(checked, skipped=tuple(sorted(findings.tests.skipped)))
    return replace(
        checked,
        missing=tuple(sorted(changes.missing)),
        vanished=tuple(sorted(changes.vanished)),
        successors=changes.successors,
    )
