"""The completion gate: runs the checks, remembers how they stood, and says whether an instruction may end."""

import os
import posixpath
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial, reduce

from l2mac_tui.config.settings import ABOUT_THE_PROJECT, Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.extras import NOTHING_MORE, Environment
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import bare_paths, paths_of, registry_addresses
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.base import Progress
from l2mac_tui.evaluator.checks.blindness import blind_at_the_start
from l2mac_tui.evaluator.checks.lint import lint_one, sources_of
from l2mac_tui.evaluator.checks.round import Earlier, Findings, Round
from l2mac_tui.evaluator.checks.sight import Probe
from l2mac_tui.evaluator.checks.verdict import Excuses
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.installs import LOCK_FILES
from l2mac_tui.evaluator.projects.preparation import Prepared, prepare
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.suites import overlay
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs, fingerprint
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Output, Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Files, Label
from l2mac_tui.verification.rounds import changes_in, checked_event
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.guarded_process import run_sheltered
from l2mac_tui.workspace.secrets import guarded_variables
from l2mac_tui.workspace.workspace import Workspace

_MOST_UNCOVERED = 20  # each round is stored, and a message names only a few


def tree_of(state: State, store: FileStore, files: Files) -> Tree:
    work = state.history.work()
    return Tree(store, files, work[0].parent if work else "", {path for record in work for path in record.commit.paths})


def excuses_of(state: State, blobs: Blobs) -> Excuses:
    return Excuses(state.tests.excused, blobs.get(state.tests.standings) if state.tests.standings else {})


def settings_for_processes(state: State) -> Settings:
    """The demo runs only code that ships with the product."""
    return state.settings.changed({"sandbox": False}) if state.start.demo else state.settings


class Gate:
    def __init__(
        self, run: Run, workspace: Workspace, consent: Consent, checkouts: Checkouts, home: "Gate | None" = None
    ) -> None:
        """`home` is the work tree's gate, for a lane's."""
        self._run = run
        self._workspace = workspace
        self._consent = consent
        self._checkouts = checkouts
        self._home = home
        self._probed: dict[object, bool] = home._probed if home else {}  # noqa: SLF001
        self._variables: Variables | None = None
        self._earlier: Earlier = {}  # only a cache: without it, every project is checked
        self._hints_given: set[str] = set()
        self._baseline_is_whole = False
        self._installed: tuple[str, list[Project]] | None = None  # and for which commit

    @property
    def _settings(self) -> Settings:
        return settings_for_processes(self._run.state)

    def for_lane(self, run: Run, workspace: Workspace, checkouts: Checkouts) -> "Gate":
        return Gate(run, workspace, self._consent, checkouts, self)

    def _tree(self, store: FileStore) -> Tree:
        return tree_of(self._run.state, store, store.files)

    async def _projects(self) -> list[Project]:
        return await self._workspace.call(lambda store: find_projects(self._tree(store), self._settings))

    async def variables(self) -> Variables:
        """Read once for each start of the product, so that no agent can change them by editing their file."""
        if self._home:
            return await self._home.variables()
        if self._variables is None:
            base = self._run.state.history.base
            try:
                self._variables = await self._workspace.call(
                    lambda store: guarded_variables(store.repository, self._settings, base)
                )
            except Refusal as refusal:
                raise Halt("checks", str(refusal)) from refusal
        if self._variables.values:  # an instruction may have a model of its own
            self._variables = self._variables.without_keys(self._run.state.models, self._settings)
        return self._variables

    async def runner(self, *, quiet: bool = False) -> Runner:
        """For `run_sheltered` or a checkout, which tell it what to hide."""

        def show(text: str) -> None:
            if not quiet:
                self._run.signal(Output(text))

        home = self._home or self
        paths = bare_paths(self._workspace.store)
        variables = await self.variables()
        return Runner(
            paths, self._settings, variables, self._consent, show, home.too_large_to_copy, home.registry_addresses
        )

    async def too_large_to_copy(self) -> list[str]:
        return await self._workspace.safekeeping.too_large_to_copy()

    async def registry_addresses(self) -> list[str]:
        """Return the project's settings as the user has them. One that an agent names must get no login."""
        base = self._run.state.history.base
        was_made = self._workspace.safekeeping.copies.was_made
        return await self._workspace.call(lambda store: registry_addresses(store, base, was_made))

    async def prepare(self, runner: Runner) -> Prepared:
        """For an agent's command."""
        projects = await self._projects()
        return await prepare(runner, projects)

    async def install(self, runner: Runner) -> tuple[list[Project], str]:
        """For a command in a checkout, which borrows the store's dependencies. Also says what went wrong."""
        if not self._installed or self._installed[0] != self._run.state.position.head:
            prepared = await self._sheltered_install(runner, partial(self.prepare, runner))
            projects = await self._projects()
            self._installed = self._run.state.position.head, projects
            return projects, prepared.complaints
        return self._installed[1], ""

    async def install_in_store(self) -> None:
        """Lanes install for themselves. The packages that a run would keep among the user's files must follow."""
        projects = await self._projects() if self._settings.checks else []
        if needed := {project.installation for project in projects if project.installation.is_in_store}:
            runner = await self.runner(quiet=True)
            if await runner.authorise("the project's install"):
                self._run.signal(Working("installing the project's packages"))
                prepared = await self._sheltered_install(runner, partial(prepare, runner, projects, needed))
                if prepared.complaints:
                    self._run.signal(Notice(f"The packages in your folder are out of date. {prepared.complaints}"))

    async def _sheltered_install(self, runner: Runner, work: Callable[[], Awaitable[Prepared]]) -> Prepared:
        label = Label("Install dependencies", "command")
        prepared, effects = await run_sheltered(self._workspace, runner, label, None, work)
        self._workspace.end_command(effects, maybe_users=True)
        return prepared

    async def environment_for_user(self, *, preparing: bool) -> dict[str, str]:
        """What a shell needs in order to run the projects as their checks do. Nothing is downloaded."""
        runner = await self.runner(quiet=True)
        runner.sandboxed = False
        projects = await self._projects()
        environment = reduce(Environment.over, (project.installation.environment for project in projects), NOTHING_MORE)
        if preparing:
            environment = (await prepare(runner, projects, needed=())).environment
        path = os.pathsep.join([*map(str, environment.path), os.environ.get("PATH", os.defpath)])
        return {**runner.variables.values, **environment.variables, "PATH": path}

    async def plan(self, replaced: overlay.Files | None = None) -> CheckPlan:
        """Plan the checks that every instruction must pass, or that it would with some files replaced."""
        return await self._plan(planning.BEFORE_ANY_WORK, replaced)

    async def overview(self) -> list[str]:
        """The projects and the checks that will judge the work."""
        state, variables = self._run.state, await self.variables()

        def look(store: FileStore) -> list[str]:
            tree = self._tree(store)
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
        state = self._run.state
        if not (state.settings.checks and evaluator_of(state.start.domain).lints(path)):
            return []
        return await lint_one(
            path, data, lambda: self._workspace.call(lambda store: sources_of(self._tree(store), [path])[0])
        )

    def tell_user(self, hints: list[str]) -> None:
        """Each once."""
        if self._home:
            self._home.tell_user(hints)
            return
        for hint in hints:
            if hint not in self._hints_given:
                self._hints_given.add(hint)
                self._run.signal(Notice(f"A failure may not be the code's fault. {hint}"))

    async def take_baseline(self) -> None:
        """Learn how an existing project's checks stand before any agent has touched it. Halt if they see too little."""
        state = self._run.state
        earlier = state.tests.baseline
        is_due = state.tests.standings is None if earlier else not state.registry.started
        if (
            not is_due
            or self._home
            or self._baseline_is_whole
            or not state.settings.checks
            or not self._workspace.store.files
        ):
            return
        if not evaluator_of(state.start.domain).checks_projects:
            return
        plan = await self.plan()
        if earlier:  # from format 1, which knew fewer checks. Those that it did not run get their baseline now.
            plan = plan.without({result.name for result in earlier.results})
        if plan.checks or plan.has_tests_that_nothing_runs:
            may_refuse = not (state.accepts_blind_suite or earlier)
            await self._evaluate(self._at_work_here(), plan, None, may_refuse=may_refuse)
        self._baseline_is_whole = earlier is not None

    def is_last(self, instruction: Instruction | None) -> bool:
        return not any(item.is_open for item in self._run.state.registry.instructions if item is not instruction)

    async def check(self, instruction: Instruction, *, completing: bool, reuse_any: bool = False) -> ev.Checked | None:
        """`reuse_any` takes any result for this tree, even one that failed."""
        position = self._run.state.position
        if not self._settings.checks:
            return None
        await self._workspace.sync()
        progress = self._progress(instruction, final=completing and self.is_last(instruction))
        last = position.checked
        is_enough = last and not (progress.final and any(result.carried for result in last.results))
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
        state, self._earlier = self._run.state, {}
        progress = self._progress(instruction := self._at_work_here(), final=state.program_has_ended)
        return await self._evaluate(instruction, await self._plan(progress), progress, by_user=True)

    def _at_work_here(self) -> Instruction | None:
        return None if self._run.state.runs_in_lanes and not self._home else self._run.state.current

    async def deliver(self, instruction: Instruction) -> None:
        """As the last instruction completes, writes what the evaluator assembles."""
        evaluator = evaluator_of(self._run.state.start.domain)
        if not evaluator.assembled or not self.is_last(instruction):
            return
        for path, text in (await self._workspace.call(lambda store: evaluator.assemble(store.text))).items():
            label = Label(f"Assemble {path}", "command", instruction.id)
            await self._workspace.sync()
            self._workspace.begin_command(label, None)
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
        state = self._run.state
        baseline = state.tests.baseline.results if state.tests.baseline else ()

        def make(store: FileStore) -> CheckPlan:
            tree = self._tree(store).with_files(replaced) if replaced else self._tree(store)
            proposed = state.registry.proposed_checks
            return planning.make_plan(
                tree, state.start.domain, self._settings, progress, proposed, baseline, state.tests.excused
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
        run, runner, baseline = self._run, await self.runner(), progress is None
        run.signal(Working("checking the project as it is" if baseline else "running the checks"))
        if plan.checks:
            await runner.authorise("the project's checks", halting=True)
        excuses = excuses_of(run.state, run.journal)
        label = Label("Files changed while the checks ran", "command", instruction.id if instruction else None)
        so_far, first_new, began = run.state.history, (0, 0), time.monotonic()

        async def in_copy(files: Mapping[str, bytes]) -> Runner:
            other = await self.runner(quiet=True)
            other.sandboxed = runner.sandboxed  # the user's answer for this round holds for it too
            await self._checkouts.enter(other, run.state.position.head, files)
            return other

        async def check() -> Findings:
            nonlocal first_new
            first_new = len(so_far.commits), len(so_far.kept)
            probe = Probe(in_copy, self._probed)
            return await Round(plan, runner, excuses, probe, baseline=baseline).run(self._earlier)

        findings, effects = await run_sheltered(self._workspace, runner, label, None, check)
        self._workspace.end_command(effects, maybe_users=True)
        changed = {path for record in so_far.commits[first_new[0] :] for path in record.commit.paths}
        changed |= {path for kept in so_far.kept[first_new[1] :] for path in kept.blobs} & set(
            self._workspace.store.files
        )
        stray = sorted(path for path in changed if posixpath.basename(path) not in LOCK_FILES)
        self._earlier = {} if stray else findings.reusable
        commits = run.state.history.commits_of(instruction.id) if instruction else []
        changes = await self._workspace.call(partial(changes_in, findings.tests, run.state, commits))
        checked = checked_event(run, findings, changes, excuses, stray, baseline=baseline)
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
        self.tell_user(findings.hints)
        return checked

    async def leaves_no_change(self) -> bool:
        history = self._run.state.history
        if any(record.is_work for record in history.data):
            return False
        # Not `history.work()`, which goes through the whole run: this is asked at every completion.
        first = next((r for r in history.commits if r.commit.label.instruction and not r.abandoned), None)
        return not first or await self._workspace.call(
            lambda store: store.objects.tree_of(first.parent) == store.objects.tree_of(store.head)
        )

    def marks(self, instruction: Instruction, checked: ev.Checked | None) -> tuple[ev.Mark, ...]:
        marks: list[ev.Mark] = []
        if not self._run.state.history.changed_anything(instruction.id):
            marks.append("unchanged")
        if not (checked and any(result.covers for result in checked.results)):
            marks.append("unchecked")
        return tuple(marks)
