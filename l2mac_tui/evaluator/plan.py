"""What a round of checks will do. It is worked out on the store's thread, and then needs the store no more."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from l2mac_tui.config.recipe import RECIPE_FILE, Recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.active_recipe import requests_of
from l2mac_tui.environment.services.group import describe_services
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.evaluator.base import Evaluator, Progress
from l2mac_tui.evaluator.checks.check import Check, has_tests, named_checks
from l2mac_tui.evaluator.checks.lint import Source, sources_of
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.outcome import Outcome, not_run
from l2mac_tui.evaluator.projects import discovery
from l2mac_tui.evaluator.projects.fingerprints import fingerprints
from l2mac_tui.evaluator.projects.project import Project, is_sample
from l2mac_tui.evaluator.suites import reach
from l2mac_tui.evaluator.suites.check_settings import is_settings_file
from l2mac_tui.evaluator.suites.reach import Suite
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.evaluator.tree import Tree, folder_of, nearest, within
from l2mac_tui.journal.records import CheckResult, Domain
from l2mac_tui.store.records import Entry
from l2mac_tui.text import brief_list, count

BEFORE_ANY_WORK = Progress("", "", frozenset(), final=False)
# How many items of a list a message shows.
_PATHS_SHOWN = 4
_PATHS_SHOWN_IN_HEADING = 2
_VARIABLES_SHOWN = 12


@dataclass(frozen=True)
class CheckPlan:
    projects: list[Project]  # each has the checks that will run, which may be none
    commands: list[Check]  # given by the user, the domain or an agent
    judged: list[Outcome]  # outcomes that needed no process
    sources: list[Source]  # for the built-in lint
    files: Collection[str]
    touched: Collection[str]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by folder, if a subfolder has checks
    suites: list[Suite] = field(default_factory=list)
    has_final_check: bool = False  # whether or not it runs in this round
    to_cover: list[str] = field(default_factory=list)  # what the run has changed, apart from what the user skips
    settings_files: tuple[tuple[str, Entry], ...] = ()
    # Files that could not be loaded before the run, and that it has added tests to.
    with_new_tests: Collection[str] = ()

    @property
    def checks(self) -> list[Check]:
        return [*_checks_of(self.projects), *self.commands]

    @property
    def has_tests_that_nothing_runs(self) -> bool:
        return any(outcome.result.blind for outcome in self.judged)

    def uncovered(self, results: Collection[CheckResult]) -> list[str]:
        """Return the changed code that none of the checks with these results can have run."""
        covering = {result.name for result in results if result.covers}
        if any(check.name in covering for check in self.commands):  # such a command may run any code
            return []
        return reach.uncovered(self.to_cover, self.projects, covering)

    def only(self, names: Collection[str]) -> "CheckPlan":
        """Return the plan with only the checks that have these names."""
        projects = []
        for project in self.projects:
            checks = [check for check in project.checks if check.name in names]
            projects.append(replace(project, checks=checks))
        commands = [check for check in self.commands if check.name in names]
        return replace(self, projects=projects, commands=commands)


def evaluator_in_use(domain: Domain, settings: Settings) -> Evaluator:
    if settings.check:  # --check replaces the evaluator's own checks
        return Evaluator()
    return evaluator_of(domain)


def make_plan(
    tree: Tree,
    domain: Domain,
    settings: Settings,
    progress: Progress = BEFORE_ANY_WORK,
    proposed: Collection[str] = (),
    baseline: Collection[CheckResult] = (),
    known_failures: Collection[str] = (),
) -> CheckPlan:
    """Plan a round of checks. `proposed` are test commands from a planner."""
    if evaluator_of(domain).checks_projects:
        settings = _with_recipes_checks(settings, tree.recipe.keys)
    evaluator = evaluator_in_use(domain, settings)
    found = discovery.find_projects(tree, settings)
    commands = named_checks([*(settings.check or domain.checks), *settings.also_check], "given")
    judged = evaluator.judge(tree.text, progress)
    suites = [Suite((check,)) for check in commands]

    if evaluator.checks_projects:
        projects = [replace(project, checks=_not_skipped(project.checks, settings)) for project in found]
        agents_checks = _not_skipped(named_checks([*proposed, *tree.recipe.added_checks], "tests"), settings)
        commands = agents_checks + commands
        unreachable = _paths_not_skipped(discovery.unreachable_tests(tree, found), settings)
        if not commands:
            judged += _missing_test_outcomes(tree, found, unreachable, has_final_check=bool(settings.final_check))
        judged += _removed_check_outcomes(baseline, found)
        suites += _project_suites(tree, found, settings)
        suites += _agents_suites(tree, agents_checks, unreachable)
        to_cover = _to_cover(tree, found, settings)
    else:
        projects = [replace(project, checks=[]) for project in found]
        to_cover = []
    if tree.recipe.error:
        judged = [
            *judged,
            Outcome(CheckResult(RECIPE_FILE, "failed", "it is not valid", covers=False), tree.recipe.error),
        ]
    if progress.final:
        commands += named_checks(settings.final_check, "final")

    return CheckPlan(
        projects=projects,
        commands=commands,
        judged=judged,
        sources=_sources_to_lint(tree, evaluator),
        files=tree.files,
        touched=tree.touched,
        fingerprints=fingerprints(tree, projects),
        suites=suites,
        has_final_check=bool(settings.final_check),
        to_cover=to_cover,
        settings_files=_settings_files(tree),
        with_new_tests=[path for path in tree.touched.intersection(known_failures) if _has_new_tests(tree, path)],
    )


def _checks_of(projects: list[Project]) -> list[Check]:
    checks = []
    for project in projects:
        checks += project.checks
    return checks


def _with_recipes_checks(settings: Settings, keys: Recipe) -> Settings:
    """Add the keys that mean the same in a recipe as in the settings."""
    names = ("also_check", "final_check", "skip_check")
    return settings.model_copy(update={name: (*getattr(settings, name), *getattr(keys, name)) for name in names})


def _is_skipped(check: Check, settings: Settings) -> bool:
    """Tell whether --skip-check names the check, its tool or a folder that it is in."""
    if check.name in settings.skip_check or check.tool in settings.skip_check:
        return True
    folders = [os.path.normpath(name) for name in settings.skip_check]
    if not check.folder:
        return "." in folders
    return any(within(check.folder, folder) for folder in folders if folder != ".")


def _not_skipped(checks: Iterable[Check], settings: Settings) -> list[Check]:
    return [check for check in checks if not _is_skipped(check, settings)]


def _is_path_skipped(path: str, settings: Settings) -> bool:
    """Tell whether --skip-check names this file, its folder or all tests."""
    if not settings.skip_check:
        return False
    return any(_is_skipped(Check("tests", "", "tests", name), settings) for name in (path, folder_of(path)))


def _paths_not_skipped(paths: Iterable[str], settings: Settings) -> list[str]:
    return [path for path in paths if not _is_path_skipped(path, settings)]


def _project_suites(tree: Tree, projects: list[Project], settings: Settings) -> list[Suite]:
    test_files = [path for path in discovery.own_test_files(tree) if not is_sample(folder_of(path))]
    suites = reach.suites_of(projects, tree.files, _paths_not_skipped(test_files, settings))
    return [suite for suite in suites if _not_skipped(suite.checks, settings)]


def _agents_suites(tree: Tree, checks: list[Check], unreachable: list[str]) -> list[Suite]:
    """Expect the agents' commands to run the tests that nothing else runs or, if there are none, the code."""
    if not checks:
        return []
    if unreachable:
        return [Suite(tuple(checks), unreachable)]
    return [Suite(tuple(checks), [], reach.code_in("", tree.files))]


def _sources_to_lint(tree: Tree, evaluator: Evaluator) -> list[Source]:
    paths = [path for path in sorted(tree.touched) if path in tree.files and evaluator.lints(path)]
    return sources_of(tree, paths)


def _has_new_tests(tree: Tree, path: str) -> bool:
    now = dict(tests_in(tree.text(path)))
    before = dict(tests_in(tree.original(path)))
    return any(name not in before for name in now)


def _settings_files(tree: Tree) -> tuple[tuple[str, Entry], ...]:
    paths = sorted(tree.paths.matching(is_settings_file))
    return tuple((path, tree.files[path]) for path in paths)


def _to_cover(tree: Tree, projects: list[Project], settings: Settings) -> list[str]:
    """Return the changed files that tests should cover. Code whose tests the user has turned off needs no cover."""
    changed = [path for path in tree.touched if path in tree.files or tree.existed(path)]
    wanted = _paths_not_skipped(changed, settings)
    turned_off = set()
    for project in projects:
        if any(check.kind == "tests" and _is_skipped(check, settings) for check in project.checks):
            turned_off.add(project.folder)
    if not turned_off:
        return wanted
    folders = {project.folder for project in projects}
    return [path for path in wanted if nearest(folder_of(path), folders) not in turned_off]


def _removed_check_outcomes(baseline: Collection[CheckResult], projects: list[Project]) -> list[Outcome]:
    """Report the type checks and lints whose settings have been removed. Removed tests are noticed by their names."""
    names = {check.name for check in _checks_of(projects)}
    removed = [result.name for result in baseline if result.kind == "static" and result.name not in names]
    return [not_run(name, "it was configured before the run, and no longer is", "static") for name in removed]


def _missing_test_outcomes(
    tree: Tree, projects: list[Project], unreachable: list[str], *, has_final_check: bool
) -> list[Outcome]:
    """Report that there are no tests, or that there are tests that nothing runs."""
    new_tests = []
    for project in projects:
        new_tests += [path for path in project.unreachable_tests if not tree.existed(path)]
    written_by_run = sorted(tree.touched.intersection(new_tests, unreachable))
    if written_by_run:
        detail = f"Give package.json a test script that runs {brief_list(written_by_run, _PATHS_SHOWN)}."
        return [Outcome(CheckResult("tests", "failed", "nothing runs the new tests", covers=False), detail)]

    if unreachable:
        files = f"{count(len(unreachable), 'test file')} ({brief_list(unreachable, _PATHS_SHOWN_IN_HEADING)})"
        why = f"no command was found that runs {files}"
        blind = "" if has_final_check else why  # a final check may run them
        return [Outcome(CheckResult("tests", "not_run", why, covers=False, blind=blind))]

    if has_tests(_checks_of(projects)):
        return []
    return [not_run("tests", "no tests yet")]


def overview(tree: Tree, plan: CheckPlan, settings: Settings, variables: Variables, store: StorePaths) -> list[str]:
    """Describe the projects, their environments and their checks, a line for each."""
    lines = [describe(project) for project in plan.projects]
    if plan.commands:
        lines.append(f"Commands: {'; '.join(check.command for check in plan.commands)}")
    final_checks = [*settings.final_check, *tree.recipe.keys.final_check]
    if final_checks:
        lines.append(f"Before the last instruction completes: {'; '.join(final_checks)}")
    return lines + remarks(tree, plan, settings, variables, store)


def describe(project: Project) -> str:
    installation = project.installation
    environment = installation.description
    if installation.problem:
        environment += f" ({installation.problem.detail})"
    checks = ", ".join(check.tool if check.folder == project.folder else check.name for check in project.checks)
    return f"{project.folder or '.'}: {environment}. Checks: {checks or 'none'}"


def remarks(tree: Tree, plan: CheckPlan, settings: Settings, variables: Variables, store: StorePaths) -> list[str]:
    """Describe what the checks leave out, and which services and environment variables they get."""
    lines = [outcome.result.heading for outcome in plan.judged if outcome.result.status == "not_run"]

    checked = {project.folder for project in plan.projects}
    samples = [folder for folder in discovery.sample_projects(tree) if folder not in checked]
    if samples:
        folders = brief_list(samples, _PATHS_SHOWN)
        lines.append(f"Taken for samples or fixtures, and not checked by themselves: {folders}")

    lines += _recipe_remarks(tree, settings, variables)
    if variables.values:
        lines.append(f"Variables passed on: {brief_list(variables.values, _VARIABLES_SHOWN)}")
    withheld = sorted(tree.words_in("", variables.withheld()))
    if withheld:
        names = brief_list(withheld)
        lines.append(f"Set in your shell and named in the code, but not passed on without --env: {names}")

    env_files = store.names_of([path for path in store.secrets if path.name.startswith(".env") and path.is_file()])
    if env_files and not variables.values:
        files = brief_list(env_files, _PATHS_SHOWN)
        lines.append(f"Hidden in the sandbox; --env-file passes on its variables: {files}")
    return lines


def _recipe_remarks(tree: Tree, settings: Settings, variables: Variables) -> list[str]:
    keys = tree.recipe.keys
    lines = []
    if keys.services:
        lines.append(f"Services: {describe_services(keys.services)}")
    if RECIPE_FILE not in tree.files and (tree.root / RECIPE_FILE).exists():
        lines.append(f"{RECIPE_FILE} is not used, since it is not committed.")
    return lines + requests_of(keys, settings, variables)
