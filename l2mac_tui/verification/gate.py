"""The completion gate: runs the checks, remembers how they stood, and says whether an instruction may end."""

import posixpath
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from l2mac_tui.config.settings import ABOUT_THE_PROJECT, Settings
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import paths_of
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.base import Progress
from l2mac_tui.evaluator.checks.blindness import blind_at_the_start
from l2mac_tui.evaluator.checks.lint import lint_one, sources_of
from l2mac_tui.evaluator.checks.round import Earlier, Findings, Round
from l2mac_tui.evaluator.checks.sight import Probe
from l2mac_tui.evaluator.checks.verdict import KnownFailures
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.installs import LOCK_FILES
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import fingerprint
from l2mac_tui.verification.installer import Installer, tree_of
from l2mac_tui.verification.rounds import changes_in, checked_event
from l2mac_tui.verification.work import changed_anything, is_work
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace
from l2mac_tui.workspace.runners import Runners, settings_for_processes

_MOST_UNCOVERED = 20  # each round is stored, and a message names only a few


def known_failures_of(state: State, blobs: Blobs) -> KnownFailures:
    return KnownFailures(
        state.tests.known_failures, blobs.get(state.tests.known_problems) if state.tests.known_problems else {}
    )


class Gate:
    def __init__(
        self, run: Run, workspace: Workspace, runners: Runners, checkouts: Checkouts, probed: dict[object, bool]
    ) -> None:
        """`probed` is a cache of which suites can see their code. All gates of a run share it."""
        self._run = run
        self._workspace = workspace
        self._checkouts = checkouts
        self._probed = probed
        self._earlier: Earlier = {}  # only a cache: without it, every project is checked
        self.runners = runners
        self.installer = Installer(run, workspace, runners)

    @property
    def _settings(self) -> Settings:
        return settings_for_processes(self._run.state)

    async def runner(self, *, quiet: bool = False) -> Runner:
        """Return a runner for this workspace. The output of a quiet one is not shown."""
        return await self.runners.make(self._workspace.store, None if quiet else self._run)

    async def plan(self, replaced: overlay.Files | None = None) -> CheckPlan:
        """Plan the checks that every instruction must pass, or that it would with some files replaced."""
        return await self._plan(planning.BEFORE_ANY_WORK, replaced)

    async def overview(self) -> list[str]:
        """The projects and the checks that will judge the work."""
        variables = await self.runners.variables()
        state = self._run.state.snapshot()

        def look(store: FileStore) -> list[str]:
            tree = tree_of(state, store, store.files)
            plan = planning.make_plan(tree, state.start.domain, state.settings, proposed=state.registry.proposed_checks)
            return planning.overview(
                tree, plan, state.settings, variables, paths_of(store, store.ignores.ignored_now(), state.settings)
            )

        return await self._workspace.call(look) if state.settings.checks else []

    async def names(self) -> list[str]:
        """Of the checks that a completion must pass now."""
        instruction = self._run.state.current
        if not self._settings.checks:
            return []
        plan = await self._plan(self._progress(instruction, final=self.is_last(instruction)))
        judged = (outcome.result for outcome in plan.judged)
        return [
            *(check.name for check in plan.checks),
            *(r.heading if r.status == "not_run" else r.name for r in judged),
        ]

    async def lacks_test_command(self) -> bool:
        """Whether the store has files, and detection found no tests in them or tests that it cannot run."""
        plan = await self.plan()
        lacks = any(o.result.status == "not_run" and o.result.kind == "tests" for o in plan.judged)
        return bool(self._settings.checks and plan.files) and lacks

    async def errors_in(self, path: str, data: bytes) -> list[str]:
        """What an agent should hear at once about a file that it writes."""
        if not (self._settings.checks and evaluator_of(self._run.state.start.domain).lints(path)):
            return []
        state = self._run.state.snapshot()
        return await lint_one(
            path,
            data,
            lambda: self._workspace.call(lambda store: sources_of(tree_of(state, store, store.files), [path])[0]),
        )

    async def take_baseline(self) -> None:
        """Learn how an existing project's checks stand before any agent has touched it. Halt if they see too little."""
        state = self._run.state
        if state.tests.baseline or state.registry.started:
            return
        if not state.settings.checks or not self._workspace.store.files:
            return
        if not evaluator_of(state.start.domain).checks_projects:
            return
        plan = await self.plan()
        if plan.checks or plan.has_tests_that_nothing_runs:
            await self._evaluate(state.at_work_here, plan, None, may_refuse=not state.accepts_blind_suite)

    def is_last(self, instruction: Instruction | None) -> bool:
        return not any(item.is_open for item in self._run.state.registry.instructions if item is not instruction)

    async def check(self, instruction: Instruction, *, completing: bool, reuse_any: bool = False) -> ev.Checked | None:
        """`reuse_any` takes any result for this tree, even one that failed."""
        position = self._run.state.position
        if not self._settings.checks:
            return None
        await self._workspace.sync(quick=True)
        progress = self._progress(instruction, final=completing and self.is_last(instruction))
        last = position.checked
        is_enough = last and not (progress.final and any(result.is_reused for result in last.results))
        if last and is_enough and (position.checks_reusable or reuse_any) and last.key == await self._key(progress):
            return last
        if progress.final:
            self._earlier = {}
        checked = await self._evaluate(instruction, await self._plan(progress), progress)
        # Files that change in every round are the checks' by-products, and another round would change them again.
        if (
            completing
            and not checked.blocks
            and set(checked.changed_under).difference(last.changed_under if last else ())
        ):
            self._earlier = {}
            checked = await self._evaluate(instruction, await self._plan(progress), progress)
        return checked

    async def check_for_user(self) -> ev.Checked:
        """Every check, now, whatever is known already."""
        try:
            await self.take_baseline()
        except Halt:
            if not self._run.state.waits_on_blind_suite:  # the round below shows that too
                raise
        state = self._run.state
        self._earlier = {}
        progress = self._progress(instruction := state.at_work_here, final=state.program_has_ended)
        return await self._evaluate(instruction, await self._plan(progress), progress, by_user=True)

    async def deliver(self, instruction: Instruction) -> None:
        """As the last instruction completes, writes what the evaluator assembles."""
        evaluator = evaluator_of(self._run.state.start.domain)
        if not evaluator.assembled or not self.is_last(instruction):
            return
        for path, text in (await self._workspace.call(lambda store: evaluator.assemble(store.text))).items():
            label = Label(f"Assemble {path}", "command", instruction.id)
            await self._workspace.sync()
            self._run.record(ev.CommandBegan(label, None))
            await self._workspace.call(partial(FileStore.write, path=path, data=text.encode()))
            self._workspace.end_command(await self._workspace.commit_command(label))

    def _progress(self, instruction: Instruction | None, *, final: bool) -> Progress:
        state = self._run.state
        commits = state.history.commits_of(instruction.id) if instruction else []
        later = (item for item in state.registry.instructions if item.is_open and item is not instruction)
        return Progress(
            instruction=f"{instruction.title}\n{instruction.text}" if instruction else "",
            later="\n".join(f"{item.title}\n{item.text}" for item in later),
            created=frozenset(
                change.path for record in commits for change in record.commit.changes if change.mark == "A"
            ),
            final=final,
        )

    async def _plan(self, progress: Progress, replaced: overlay.Files | None = None) -> CheckPlan:
        state = self._run.state.snapshot()
        settings = self._settings
        baseline = state.tests.baseline.results if state.tests.baseline else ()

        def make(store: FileStore) -> CheckPlan:
            tree = (
                tree_of(state, store, store.files).with_files(replaced)
                if replaced
                else tree_of(state, store, store.files)
            )
            proposed = state.registry.proposed_checks
            return planning.make_plan(
                tree, state.start.domain, settings, progress, proposed, baseline, state.tests.known_failures
            )

        return await self._workspace.call(make)

    async def _key(self, progress: Progress) -> str:
        """Differs whenever the checks could come out differently."""
        tree = await self._workspace.call(lambda store: store.objects.tree_of(store.head))
        settings = self._settings
        chosen = [getattr(settings, name) for name in (*ABOUT_THE_PROJECT, "sandbox", "allow_network")]
        basis = planning.evaluator_in_use(self._run.state.start.domain, settings).basis(progress)
        return fingerprint(repr((tree, chosen, basis, progress.final and bool(settings.final_check))))

    async def _evaluate(
        self,
        instruction: Instruction | None,
        plan: CheckPlan,
        progress: Progress | None,
        *,
        by_user: bool = False,
        may_refuse: bool = False,
    ) -> ev.Checked:
        """With no `progress` this is the baseline. With `may_refuse`, a blind suite halts the run."""
        run = self._run
        runner = await self.runner()
        baseline = progress is None
        run.signal(Working("checking the project as it is" if baseline else "running the checks"))
        if plan.checks:
            await runner.authorise("the project's checks", halting=True)
        known = known_failures_of(run.state, run.journal)
        label = Label("Files changed while the checks ran", "command", instruction.id if instruction else None)
        so_far = run.state.history
        first_new = (0, 0)
        began = time.monotonic()

        async def in_copy(files: Mapping[str, bytes]) -> Runner:
            other = await self.runner(quiet=True)
            other.sandboxed = runner.sandboxed  # the user's answer for this round holds for it too
            await self._checkouts.enter(other, run.state.position.head, files)
            return other

        async def check() -> Findings:
            nonlocal first_new
            first_new = len(so_far.commits), len(so_far.kept)
            probe = Probe(in_copy, self._probed)
            return await Round(plan, runner, known, probe, baseline=baseline).run(self._earlier)

        findings, effects = await run_guarded(self._run, self._workspace, runner, label, None, check)
        self._workspace.end_command(effects, maybe_users=True)
        changed = {path for record in so_far.commits[first_new[0] :] for path in record.commit.paths}
        changed |= {path for kept in so_far.kept[first_new[1] :] for path in kept.blobs} & set(
            self._workspace.store.files
        )
        stray = sorted(path for path in changed if posixpath.basename(path) not in LOCK_FILES)
        self._earlier = {} if stray else findings.reusable
        commits = run.state.history.commits_of(instruction.id) if instruction else []
        changes = await self._workspace.call(partial(changes_in, findings.tests, run.state.snapshot(), commits))
        checked = checked_event(run, findings, changes, known, stray, baseline=baseline)
        cannot_see = findings.cannot_see if may_refuse else []
        checked = replace(
            checked,
            # With no key it cannot stand for a later check. A baseline has none, since it excuses nothing yet.
            key=await self._key(progress) if progress and not stray else "",
            by_user=by_user,
            seconds=round(time.monotonic() - began, 1),
            uncovered=tuple(plan.uncovered(checked.results)[:_MOST_UNCOVERED]),
            is_refused=bool(cannot_see),
        )
        run.record(checked)
        if cannot_see:
            self._earlier = {}
            raise Halt("checks", blind_at_the_start(cannot_see))
        self.runners.tell_user(findings.hints)
        return checked

    async def leaves_no_change(self) -> bool:
        history = self._run.state.history
        if any(map(is_work, history.data)):
            return False
        # Not `history.work()`, which goes through the whole run: this is asked at every completion.
        first = next((r for r in history.commits if r.commit.label.instruction and not r.abandoned), None)
        return not first or await self._workspace.call(
            lambda store: store.objects.tree_of(first.parent) == store.objects.tree_of(store.head)
        )

    def marks(self, instruction: Instruction, checked: ev.Checked | None) -> tuple[ev.Mark, ...]:
        marks: list[ev.Mark] = []
        if not changed_anything(self._run.state.history, instruction.id):
            marks.append("unchanged")
        if not (checked and any(result.covers for result in checked.results)):
            marks.append("unchecked")
        return tuple(marks)
