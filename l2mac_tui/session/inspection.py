"""Looks at a folder's projects and runs their checks, with no open run. Nothing is committed or recorded."""

import copy
import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from l2mac_tui.config.recipe import parse_recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.active_recipe import ActiveRecipe
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.programs import programs_for
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths, hidden_paths, paths_of, registry_addresses, with_guards
from l2mac_tui.errors import Refusal
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.checks.probe import Probe
from l2mac_tui.evaluator.checks.round import Findings, Round
from l2mac_tui.evaluator.checks.verdict import KnownFailures
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import RECIPE, Project, detected_installations
from l2mac_tui.evaluator.projects.recipe import provide_programs
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.environment_commands import recipe_on_disk
from l2mac_tui.session.launch import recipe_of_last_run
from l2mac_tui.session.stored import locate_run
from l2mac_tui.store import opening
from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.name_rules import is_dependency, is_disposable, is_lock_file
from l2mac_tui.text import one_line
from l2mac_tui.verification.installer import tree_of
from l2mac_tui.verification.recipes import text_in_force
from l2mac_tui.verification.rounds import known_failures_of
from l2mac_tui.workspace.checkouts import share_with
from l2mac_tui.workspace.secrets import guarded_variables

DOMAIN_WITHOUT_RUN = "codebase"
_OUTPUT_SHOWN = 400  # characters


@dataclass(frozen=True)
class Inspection:
    plan: CheckPlan
    remarks: list[str]
    runner: Runner
    known: KnownFailures

    async def check(self) -> Findings:
        """Run the checks. In the sandbox they get a copy, since with no run nothing could restore what they destroy."""
        if not self.runner.sandboxed:
            return await Round(self.plan, self.runner, self.known).run()
        await prepare(self.runner, self.plan.projects, detected_installations(self.plan.projects))
        with self.scratch_folder() as folder:
            runner = await self.runner_in_copy(Path(folder), {})
            return await Round(self.plan, runner, self.known).run()

    async def try_tests(self) -> Findings:
        """Run the test suites as a run's baseline would, but in a copy, so that the folder stays as it is.

        Raise Halt where a run would halt because they cannot start.
        """
        needed = [project for project in self.plan.projects if has_tests(project.checks)]
        if any(project.toolchain == RECIPE for project in self.plan.projects):
            needed = self.plan.projects
        await prepare(self.runner, self.plan.projects, detected_installations(needed))
        names = [check.name for check in self.plan.checks if check.kind in ("tests", "given") or check.builds]
        plan = replace(self.plan.only(names), sources=[])
        with self.scratch_folder() as folder:
            runner_in_copy = partial(self.runner_in_copy, Path(folder))
            runner = await runner_in_copy({})
            return await Round(plan, runner, KnownFailures(), Probe(runner_in_copy), baseline=True).run()

    async def why_it_cannot_start(self, project: Project) -> str | None:
        """Start the project's toolchain as a check would, but with no download. Return the error, if there is one."""
        installation = project.installation
        await installation.prepare_probe(self.runner)
        finished = await self.runner.shell(installation.probe, installation.resources, folder=project.folder)
        if finished.ok:
            return None
        return f"`{installation.probe}` fails there: {one_line(finished.output, _OUTPUT_SHOWN)}"

    def scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        self.runner.cache.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=self.runner.cache, prefix="doctor-", ignore_cleanup_errors=True)

    async def runner_in_copy(self, folder: Path, replaced: Mapping[str, bytes]) -> Runner:
        """Return a runner in a new copy of the files, with the uncommitted changes and then `replaced` over them."""
        runner = copy.copy(self.runner)
        with opening.open_read_only(runner.store.root) as store:
            checkout = Checkout(store, Path(tempfile.mkdtemp(dir=folder)))
            checkout.move_to(store.head)
            checkout.show_git(shown=not runner.sandboxed)
            unsaved, left_out = store.differing(store.status().paths)
            checkout.copy_from_store(unsaved)
            checkout.lay_over(replaced)
            for_work = runner.sandboxed and not replaced
            runner.store = share_with(checkout, store, runner, store.head, left_out, for_work=for_work)
        return runner


async def inspect(root: Path, settings: Settings, state: State | None = None) -> Inspection:
    """Find the folder's projects and plan their checks, with the recipe's packages if the settings allow an install.

    With the `state` of the folder's run, what failed before that run counts as a known failure.
    """
    inspection = _inspect(root, settings, state)
    if inspection.runner.recipe.programs.are_installed or await provide_programs(inspection.runner):
        return inspection
    return _inspect(root, settings, state)  # they may have brought a toolchain


def _inspect(root: Path, settings: Settings, state: State | None) -> Inspection:
    if not root.is_dir():
        raise Refusal(f"There is no folder {root}.")
    known = KnownFailures()
    if state:
        with closing(Journal(locate_run(root).path)) as journal:
            known = known_failures_of(state, journal)

    with opening.open_read_only(root) as store:
        files = store.files_on_disk()
        if state:
            tree = tree_of(state, store, files)
            base = state.history.base
        else:
            tree = Tree(store, files)
            keys = parse_recipe(text_in_force(recipe_on_disk(root), recipe_of_last_run(root)))
            tree.recipe = ActiveRecipe(keys, programs_for(keys))
            base = store.head
        plan = _plan_checks(tree, settings, state, known)
        variables = guarded_variables(store.repository, settings, base)
        paths = _guarded_paths(store, settings)
        remarks = planning.remarks(tree, plan, settings, variables, paths)
        addresses = registry_addresses(store, base)

    async def known_addresses() -> list[str]:
        return addresses

    runner = Runner(paths, settings, variables, Consent(), addresses=known_addresses, recipe=tree.recipe)
    return Inspection(plan, remarks, runner, known)


def _plan_checks(tree: Tree, settings: Settings, state: State | None, known: KnownFailures) -> CheckPlan:
    if state:
        domain = state.start.domain
        proposed = state.registry.proposed_checks
        is_final = state.program_has_ended
    else:
        domain = load_domain(DOMAIN_WITHOUT_RUN)
        proposed = ()
        is_final = True
    progress = replace(planning.BEFORE_ANY_WORK, final=is_final)
    return planning.make_plan(tree, domain, settings, progress, proposed, known_failures=known.tests)


def _guarded_paths(store: FileStore, settings: Settings) -> StorePaths:
    """Return the store's paths with the user's data guarded. An install runs in the store, and nothing has a backup."""
    ignored = store.ignores.ignored_now()
    paths = paths_of(store, ignored, settings)
    _unsaved, left_out = store.differing(store.status().paths)
    writable = {os.path.normpath(path) for path in settings.writable}
    out_of_history = store.data_paths(ignored, left_out) - hidden_paths(paths) - writable
    data = frozenset(path for path in out_of_history if _is_users_data(store.root, path))
    return with_guards(paths, data)


def _is_users_data(root: Path, path: str) -> bool:
    if is_disposable(root, path) or is_dependency(path) or (root / path).is_symlink():
        return False
    return not is_lock_file(path)
