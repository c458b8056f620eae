"""Looks at a folder's projects and runs their checks, with no open run. Nothing is committed or recorded."""

import copy
import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths, guarding, hidden_places, paths_of, registry_addresses
from l2mac_tui.errors import Refusal
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.checks.round import Findings, Round
from l2mac_tui.evaluator.checks.sight import Probe
from l2mac_tui.evaluator.checks.verdict import KnownFailures
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.installs import LOCK_FILES
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.stored import locate_run
from l2mac_tui.store import opening
from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.ignores import is_dependency, is_disposable
from l2mac_tui.text import one_line
from l2mac_tui.verification.gate import known_failures_of
from l2mac_tui.verification.installer import tree_of
from l2mac_tui.workspace.checkouts import share_with
from l2mac_tui.workspace.secrets import guarded_variables


@dataclass(frozen=True)
class Inspection:
    plan: CheckPlan
    remarks: list[str]
    runner: Runner
    known: KnownFailures

    async def check(self) -> Findings:
        """In the sandbox they run in a copy, since with no run nothing could bring back what they destroy."""
        if not self.runner.sandboxed:
            return await Round(self.plan, self.runner, self.known).run()
        await prepare(self.runner, self.plan.projects)
        with self._scratch() as folder:
            return await Round(self.plan, await self._in_copy(Path(folder), {}), self.known).run()

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        self.runner.cache.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=self.runner.cache, prefix="doctor-", ignore_cleanup_errors=True)

    async def try_tests(self) -> Findings:
        """Run the test suites as a run's baseline would, but in a copy, so that the folder stays as it is.

        Raises Halt where a run would halt because they cannot start.
        """
        tested = [project for project in self.plan.projects if has_tests(project.checks)]
        await prepare(self.runner, self.plan.projects, {project.installation for project in tested})
        plan = self.plan.only(
            [check.name for check in self.plan.checks if check.kind in ("tests", "given") or check.builds]
        )
        with self._scratch() as folder:
            in_copy = partial(self._in_copy, Path(folder))
            trial = Round(replace(plan, sources=[]), await in_copy({}), KnownFailures(), Probe(in_copy), baseline=True)
            return await trial.run()

    async def _in_copy(self, folder: Path, replaced: Mapping[str, bytes]) -> Runner:
        """Return a runner in a new copy of the files, with the uncommitted changes."""
        runner = copy.copy(self.runner)
        with opening.as_it_stands(runner.store.root) as store:
            checkout = Checkout(store, Path(tempfile.mkdtemp(dir=folder)))
            checkout.move_to(store.head)
            checkout.show_git(shown=not runner.sandboxed)
            unsaved, unfit = store.differing(store.status().paths)
            checkout.copy_from_store(unsaved)
            checkout.lay_over(replaced)
            for_work = runner.sandboxed and not replaced
            runner.store = share_with(checkout, store, runner, store.head, unfit, for_work=for_work)
        return runner

    async def why_it_cannot_start(self, project: Project) -> str | None:
        """Starts its toolchain as a check would, with no download."""
        installation = project.installation
        await installation.prepare_probe(self.runner)
        finished = await self.runner.shell(installation.probe, installation.resources, folder=project.folder)
        return None if finished.ok else f"`{installation.probe}` fails there: {one_line(finished.output, 400)}"


def inspect(root: Path, settings: Settings, state: State | None = None) -> Inspection:
    """With the `state` of the folder's run, what failed before that run is excused."""
    if not root.is_dir():
        raise Refusal(f"There is no folder {root}.")
    known = KnownFailures()
    if state:
        with closing(Journal(locate_run(root).path)) as journal:
            known = known_failures_of(state, journal)
    with opening.as_it_stands(root) as store:
        files = store.files_on_disk()
        tree = tree_of(state, store, files) if state else Tree(store, files)
        domain, proposed = (
            (state.start.domain, state.registry.proposed_checks) if state else (load_domain("codebase"), ())
        )
        progress = replace(planning.BEFORE_ANY_WORK, final=state is None or state.program_has_ended)
        plan = planning.make_plan(tree, domain, settings, progress, proposed, known_failures=known.tests)
        commit = state.history.base if state else store.head
        variables = guarded_variables(store.repository, settings, commit)
        paths = _guarded_paths(store, settings)
        remarks = planning.remarks(tree, plan, variables, paths)
        addresses = registry_addresses(store, commit)

    async def known_addresses() -> list[str]:
        return addresses

    return Inspection(plan, remarks, Runner(paths, settings, variables, Consent(), addresses=known_addresses), known)


def _guarded_paths(store: FileStore, settings: Settings) -> StorePaths:
    """An install runs in the store itself, and no data has a copy."""
    ignored = store.ignores.ignored_now()
    paths = paths_of(store, ignored, settings)
    places = store.data_places(ignored, store.differing(store.status().paths)[1]) - hidden_places(paths)
    data = (
        place
        for place in places.difference(map(os.path.normpath, settings.writable))
        if not (is_disposable(store.root, place) or is_dependency(place) or (store.root / place).is_symlink())
        if place.rpartition("/")[2] not in LOCK_FILES
    )
    return guarding(paths, frozenset(data))
