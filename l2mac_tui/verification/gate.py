"""The completion gate: decides which checks to run and when, and so whether an instruction may end."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import paths_of
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.base import Progress
from l2mac_tui.evaluator.checks.lint import Source, lint_one, sources_of
from l2mac_tui.evaluator.checks.starting import NeedsSetup
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.verification.check_plans import plan_checks, progress_of
from l2mac_tui.verification.installer import Installer, tree_of
from l2mac_tui.verification.rounds import Rounds
from l2mac_tui.verification.work import changed_anything, first_work, is_work
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace
from l2mac_tui.workspace.runners import Runners, settings_for_processes

if TYPE_CHECKING:
    from l2mac_tui.verification.formatting import Formatting


class Gate:
    def __init__(
        self, run: Run, workspace: Workspace, runners: Runners, checkouts: Checkouts, probed: dict[object, bool]
    ) -> None:
        """`probed` is a cache of which suites can see their code. All gates of a run share it."""
        self._run = run
        self._workspace = workspace
        self.runners = runners
        self.installer = Installer(run, workspace, runners)
        self._rounds = Rounds(run, workspace, runners, self.installer, checkouts, probed)
        self._checkouts = checkouts

    @cached_property
    def formatting(self) -> "Formatting":
        from l2mac_tui.verification.formatting import Formatting  # it would delay the first frame

        return Formatting(self._run, self._workspace, self.installer, self._checkouts)

    @property
    def _settings(self) -> Settings:
        return settings_for_processes(self._run.state)

    async def runner(self, *, quiet: bool = False) -> Runner:
        """Return a runner for this workspace. The output of a quiet one is not shown."""
        return await self.installer.runner(quiet=quiet)

    def is_last(self, instruction: Instruction | None) -> bool:
        """Tell whether no other instruction is still open."""
        return not any(item.is_open for item in self._run.state.registry.instructions if item is not instruction)

    # Which checks there are

    async def plan(self, replaced: overlay.Files | None = None) -> CheckPlan:
        """Plan the checks that every instruction must pass, or that it would with some files replaced."""
        return await self._plan(planning.BEFORE_ANY_WORK, replaced)

    async def _plan(self, progress: Progress, replaced: overlay.Files | None = None) -> CheckPlan:
        state = self._run.state.snapshot()
        settings = self._settings
        return await self._workspace.call(lambda store: plan_checks(store, state, settings, progress, replaced))

    async def overview(self) -> list[str]:
        """Describe the projects, and the checks that will judge the work."""
        variables = await self.runners.variables()
        state = self._run.state.snapshot()
        if not state.settings.checks:
            return []

        def describe(store: FileStore) -> list[str]:
            tree = tree_of(state, store)
            plan = planning.make_plan(tree, state.start.domain, state.settings, proposed=state.registry.proposed_checks)
            paths = paths_of(store, store.ignores.ignored_now(), state.settings)
            return planning.overview(tree, plan, state.settings, variables, paths)

        return await self._workspace.call(describe)

    async def check_names(self) -> list[str]:
        """Name the checks that a completion must pass now."""
        if not self._settings.checks:
            return []
        instruction = self._run.state.current
        progress = progress_of(self._run.state, instruction, final=self.is_last(instruction))
        plan = await self._plan(progress)
        names = [check.name for check in plan.checks]
        for outcome in plan.judged:
            if outcome.result.status == "not_run":
                names.append(outcome.result.heading)
            else:
                names.append(outcome.result.name)
        return names

    # Running them

    async def errors_in(self, path: str, data: bytes) -> list[str]:
        """Lint a file that an agent is writing, so that it hears of errors at once."""
        if not self._settings.checks or not evaluator_of(self._run.state.start.domain).lints(path):
            return []
        return await lint_one(path, data, lambda: self._source_of(path))

    async def _source_of(self, path: str) -> Source:
        state = self._run.state.snapshot()

        def find(store: FileStore) -> Source:
            tree = tree_of(state, store)
            return sources_of(tree, [path])[0]

        return await self._workspace.call(find)

    async def take_baseline(self) -> None:
        """Learn how an existing project's checks stand before any agent has touched it.

        If they see too little, call the setup agent or, once it has had its turn, halt.
        """
        try:
            await self._take_baseline()
        except NeedsSetup as need:
            state = self._run.state
            if (
                state.setup.has_run
                or state.settings.check
                or state.accepts_blind_suite
                or not state.start.domain.commands
            ):
                raise
            await self._workspace.settle()
            finding, _ = put_text(self._run.journal, need.finding)
            self._run.record(ev.SetupBegan(finding))

    async def _take_baseline(self) -> None:
        state = self._run.state
        if state.tests.baseline or state.registry.started or state.setup.began:
            return
        if not state.settings.checks or not self._workspace.store.files:
            return
        if not evaluator_of(state.start.domain).checks_projects:
            return
        await self.installer.provide_programs()
        plan = await self.plan()
        if plan.checks or plan.has_tests_that_nothing_runs:
            may_be_blind = state.accepts_blind_suite or state.setup.failures_are_own
            await self._rounds.run(state.at_work_here, plan, None, halt_if_blind=not may_be_blind)

    async def check(self, instruction: Instruction, *, completing: bool, reuse_any: bool = False) -> ev.Checked | None:
        """Return how the checks stand, running them unless the last result still holds. None means that they are off.

        `reuse_any` takes any result for this tree, even one that failed.
        """
        position = self._run.state.position
        if not self._settings.checks:
            return None
        await self._workspace.sync(quick=True)
        progress = progress_of(self._run.state, instruction, final=completing and self.is_last(instruction))
        last = position.checked
        may_reuse = position.checks_reusable or reuse_any
        if last and may_reuse and await self._still_holds(last, progress):
            return last

        if progress.final:
            self._rounds.clear_cache()
        checked = await self._run_round(instruction, progress)
        if completing and not checked.blocks and _files_changed_meanwhile(checked, last):
            self._rounds.clear_cache()
            checked = await self._run_round(instruction, progress)
        return checked

    async def _still_holds(self, checked: ev.Checked, progress: Progress) -> bool:
        # The final round must run every check itself.
        if progress.final and any(result.is_reused for result in checked.results):
            return False
        return checked.key == await self._rounds.key(progress)

    async def check_for_user(self) -> ev.Checked:
        """Run every check now, whatever is known already."""
        if self._run.state.setting_up:
            raise Refusal("The setup agent is at work, and the checks run with each recipe that it submits.")
        try:
            await self._take_baseline()
        except Halt:
            if not self._run.state.waits_on_blind_suite:  # the round below shows a blind suite too
                raise
        state = self._run.state
        self._rounds.clear_cache()
        instruction = state.at_work_here
        progress = progress_of(state, instruction, final=state.program_has_ended)
        return await self._run_round(instruction, progress, by_user=True)

    async def _run_round(
        self, instruction: Instruction | None, progress: Progress, *, by_user: bool = False
    ) -> ev.Checked:
        await self.installer.provide_programs()
        plan = await self._plan(progress)
        return await self._rounds.run(instruction, plan, progress, by_user=by_user)

    # Completing an instruction

    async def write_assembled_files(self, instruction: Instruction) -> None:
        """As the last instruction completes, write the files that the evaluator assembles, such as a whole book."""
        evaluator = evaluator_of(self._run.state.start.domain)
        if not evaluator.assembled or not self.is_last(instruction):
            return
        assembled = await self._workspace.call(lambda store: evaluator.assemble(store.text))
        for path, text in assembled.items():
            label = Label(f"Assemble {path}", "command", instruction.id)
            await self._workspace.sync()
            self._run.record(ev.CommandBegan(label, None))
            await self._workspace.call(partial(FileStore.write, path=path, data=text.encode()))
            effects = await self._workspace.commit_command(label)
            self._workspace.end_command(effects)

    async def leaves_no_change(self) -> bool:
        """Tell whether the files are as they were before the run's first change."""
        history = self._run.state.history
        if any(map(is_work, history.data)):
            return False
        first = first_work(history)
        if not first:
            return True
        start = first.parent
        return await self._workspace.call(
            lambda store: store.objects.tree_of(start) == store.objects.tree_of(store.head)
        )

    def marks(self, instruction: Instruction, checked: ev.Checked | None) -> tuple[ev.Mark, ...]:
        """Return the marks for a completion that changed nothing, or that no check covers."""
        marks: list[ev.Mark] = []
        if not changed_anything(self._run.state.history, instruction.id):
            marks.append("unchanged")
        if not checked or not any(result.covers for result in checked.results):
            marks.append("unchecked")
        return tuple(marks)


def _files_changed_meanwhile(checked: ev.Checked, last: ev.Checked | None) -> bool:
    """Tell whether files changed during this round that did not during the last one.

    Files that change in every round are the checks' by-products, and another round would only change them again.
    """
    changed = set(checked.changed_under)
    if last:
        changed.difference_update(last.changed_under)
    return bool(changed)
