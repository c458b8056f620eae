"""What a round of checks will do. It is worked out on the store's thread, and then needs the store no more."""

import os
import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.evaluator.base import Evaluator, Progress
from l2mac_tui.evaluator.checks.check import Check, has_tests
from l2mac_tui.evaluator.checks.lint import Source, sources_of
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.outcome import Outcome, not_run
from l2mac_tui.evaluator.projects import discovery
from l2mac_tui.evaluator.projects.project import Project, is_sample
from l2mac_tui.evaluator.suites import reach
from l2mac_tui.evaluator.suites.reach import Suite
from l2mac_tui.evaluator.suites.settings import is_settings_file
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.evaluator.tree import Tree, nearest, within
from l2mac_tui.journal.records import CheckKind, CheckResult, Domain
from l2mac_tui.store.records import Entry
from l2mac_tui.text import brief_list, count, one_line

BEFORE_ANY_WORK = Progress("", "", frozenset(), final=False)


@dataclass(frozen=True)
class CheckPlan:
    projects: list[Project]  # each with the checks that will run; there may be none
    commands: list[Check]  # those of the user, the domain or the planner
    judged: list[Outcome]  # what needed no process
    sources: list[Source]  # for the built-in lint
    files: Collection[str]
    touched: Collection[str]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by folder, where a subfolder has checks
    suites: list[Suite] = field(default_factory=list)
    has_final_check: bool = False  # whether or not it runs in this round
    to_cover: list[str] = field(default_factory=list)  # what the run has changed, apart from what the user left out
    settings_files: tuple[tuple[str, Entry], ...] = ()
    # Files that could not be loaded before the run, and that it has added tests to.
    with_new_tests: Collection[str] = ()

    @property
    def checks(self) -> list[Check]:
        return [*(check for project in self.projects for check in project.checks), *self.commands]

    @property
    def has_tests_that_nothing_runs(self) -> bool:
        return any(outcome.result.blind for outcome in self.judged)

    def uncovered(self, results: Collection[CheckResult]) -> list[str]:
        """Return the changed code that none of the checks with these results can have run."""
        covering = {result.name for result in results if result.covers}
        if any(check.name in covering for check in self.commands):  # such a command may go anywhere
            return []
        return reach.uncovered(self.to_cover, self.projects, covering)

    def only(self, names: Collection[str]) -> "CheckPlan":
        projects = [replace(p, checks=[check for check in p.checks if check.name in names]) for p in self.projects]
        return replace(self, projects=projects, commands=[check for check in self.commands if check.name in names])


def evaluator_in_use(domain: Domain, settings: Settings) -> Evaluator:
    """`--check` replaces the evaluator's own checks."""
    return Evaluator() if settings.check else evaluator_of(domain)


def _is_skipped(check: Check, settings: Settings) -> bool:
    folders = (os.path.normpath(name) for name in settings.skip_check)
    by_folder = any(within(check.folder, folder) if folder != "." else not check.folder for folder in folders)
    return check.name in settings.skip_check or check.tool in settings.skip_check or by_folder


def _is_left_out(path: str, settings: Settings) -> bool:
    """Whether the user has named this file or its folder with --skip-check, or has left out all tests."""
    if not settings.skip_check:
        return False
    places = (path, posixpath.dirname(path))
    return any(_is_skipped(Check("tests", "", "tests", place), settings) for place in places)


def make_plan(
    tree: Tree,
    domain: Domain,
    settings: Settings,
    progress: Progress = BEFORE_ANY_WORK,
    proposed: Collection[str] = (),
    baseline: Collection[CheckResult] = (),
    known_failures: Collection[str] = (),
) -> CheckPlan:
    evaluator = evaluator_in_use(domain, settings)
    found = discovery.find_projects(tree, settings)

    def named(commands: Collection[str], kind: CheckKind) -> list[Check]:
        return [Check(one_line(command, 60), command, kind) for command in commands]

    def kept(checks: list[Check]) -> list[Check]:
        return [check for check in checks if evaluator.checks_projects and not _is_skipped(check, settings)]

    projects = [replace(project, checks=kept(project.checks)) for project in found]
    commands = kept(named(proposed, "tests")) + named(
        (*(settings.check or domain.checks), *settings.also_check), "given"
    )
    judged = evaluator.judge(tree.text, progress)
    suites = [Suite((check,)) for check in commands if check.is_given]
    to_cover = []
    if evaluator.checks_projects:
        unreachable = [path for path in discovery.unreachable_tests(tree, found) if not _is_left_out(path, settings)]
        if not commands:
            judged += _about_tests(tree, found, unreachable, is_trusted=bool(settings.final_check))
        judged += _gone(baseline, found)
        own = (path for path in discovery.own_test_files(tree) if not is_sample(posixpath.dirname(path)))
        test_files = [path for path in own if not _is_left_out(path, settings)]
        suites += [suite for suite in reach.suites_of(found, tree.files, test_files) if kept(list(suite.checks))]
        if planners := tuple(check for check in commands if not check.is_given):
            suites.append(Suite(planners, unreachable, () if unreachable else reach.code_in("", tree.files)))
        to_cover = _to_cover(tree, found, settings)
    checked_folders = {project.folder for project in projects if project.checks}
    return CheckPlan(
        projects=projects,
        commands=commands + named(settings.final_check if progress.final else (), "final"),
        judged=judged,
        sources=sources_of(
            tree, (path for path in sorted(tree.touched) if path in tree.files and evaluator.lints(path))
        ),
        files=tree.files,
        touched=tree.touched,
        fingerprints=discovery.fingerprints(tree, projects) if checked_folders - {""} else {},
        suites=suites,
        has_final_check=bool(settings.final_check),
        to_cover=to_cover,
        settings_files=_settings_files(tree),
        with_new_tests=[path for path in tree.touched.intersection(known_failures) if _has_new_tests(tree, path)],
    )


def _has_new_tests(tree: Tree, path: str) -> bool:
    return not dict(tests_in(tree.text(path))).keys() <= dict(tests_in(tree.original(path))).keys()


def _settings_files(tree: Tree) -> tuple[tuple[str, Entry], ...]:
    names = filter(is_settings_file, tree.by_name)
    paths = sorted(posixpath.join(folder, name) for name in names for folder in tree.by_name[name])
    return tuple((path, tree.files[path]) for path in paths)


def _to_cover(tree: Tree, projects: list[Project], settings: Settings) -> list[str]:
    """Code whose tests the user has turned off needs no cover."""
    folders = {project.folder for project in projects}
    turned_off = {
        project.folder
        for project in projects
        if any(check.kind == "tests" and _is_skipped(check, settings) for check in project.checks)
    }
    changed = (path for path in tree.touched if path in tree.files or tree.existed(path))
    wanted = [path for path in changed if not _is_left_out(path, settings)]
    if not turned_off:
        return wanted
    return [path for path in wanted if nearest(posixpath.dirname(path), folders) not in turned_off]


def _gone(baseline: Collection[CheckResult], projects: list[Project]) -> list[Outcome]:
    """Type checks and lints whose settings have been removed. Tests that go are missed by name."""
    names = {check.name for project in projects for check in project.checks}
    gone = (result.name for result in baseline if result.kind == "static" and result.name not in names)
    return [not_run(name, "it was configured before the run, and no longer is", "static") for name in gone]


def _about_tests(tree: Tree, projects: list[Project], unreachable: list[str], *, is_trusted: bool) -> list[Outcome]:
    """Say so where there are no tests, or tests that nothing runs. With `is_trusted`, a final check may run those."""
    own = [path for project in projects for path in project.unreachable_tests if not tree.existed(path)]
    if own := sorted(tree.touched.intersection(own, unreachable)):
        detail = f"Give package.json a test script that runs {brief_list(own, 4)}."
        return [Outcome(CheckResult("tests", "failed", "nothing runs the new tests", covers=False), detail)]
    if unreachable:
        files = f"{count(len(unreachable), 'test file')} ({brief_list(unreachable, 2)})"
        why = f"no command was found that runs {files}"
        return [Outcome(CheckResult("tests", "not_run", why, covers=False, blind="" if is_trusted else why))]
    return [] if any(has_tests(project.checks) for project in projects) else [not_run("tests", "no tests yet")]


def overview(tree: Tree, plan: CheckPlan, settings: Settings, variables: Variables, store: StorePaths) -> list[str]:
    """The projects, their environments and their checks, a line each."""
    lines = [describe(project) for project in plan.projects]
    if plan.commands:
        lines.append(f"Commands: {'; '.join(check.command for check in plan.commands)}")
    if settings.final_check:
        lines.append(f"Before the last instruction completes: {'; '.join(settings.final_check)}")
    return lines + remarks(tree, plan, variables, store)


def describe(project: Project) -> str:
    installation = project.installation
    checks = ", ".join(check.tool if check.folder == project.folder else check.name for check in project.checks)
    problem = f" ({installation.problem.detail})" if installation.problem else ""
    return f"{project.folder or '.'}: {installation.description}{problem}. Checks: {checks or 'none'}"


def remarks(tree: Tree, plan: CheckPlan, variables: Variables, store: StorePaths) -> list[str]:
    lines = [outcome.result.heading for outcome in plan.judged if outcome.result.status == "not_run"]
    checked = {project.folder for project in plan.projects}
    if aside := [folder for folder in discovery.passed_over(tree) if folder not in checked]:
        lines.append(f"Taken for samples or fixtures, and not checked by themselves: {brief_list(aside, 4)}")
    if variables.values:
        lines.append(f"Variables passed on: {brief_list(variables.values, 12)}")
    if names := sorted(tree.words_in("", variables.withheld())):
        lines.append(f"Set in your shell and named in the code, but not passed on without --env: {brief_list(names)}")
    hidden = store.names_of([path for path in store.secrets if path.name.startswith(".env") and path.is_file()])
    if hidden and not variables.values:
        lines.append(f"Hidden in the sandbox; --env-file passes on its variables: {brief_list(hidden, 4)}")
    return lines
