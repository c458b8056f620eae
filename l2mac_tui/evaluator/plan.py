"""What a round of checks will do. It is worked out on the store's thread, and then needs the store no more."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.domains import Domain
from l2mac_tui.evaluator.base import Evaluator, Progress
from l2mac_tui.evaluator.checks.check import Check, Kind, has_tests
from l2mac_tui.evaluator.checks.lint import Source, sources_of
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.outcome import CheckResult, Outcome, not_run
from l2mac_tui.evaluator.processes.sandbox import StorePaths
from l2mac_tui.evaluator.projects import discovery
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.tree import Tree, within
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

    @property
    def checks(self) -> list[Check]:
        return [*(check for project in self.projects for check in project.checks), *self.commands]

    def without(self, names: Collection[str]) -> "CheckPlan":
        """Only the projects' own checks, and of those only the ones that are not named."""
        projects = [replace(p, checks=[check for check in p.checks if check.name not in names]) for p in self.projects]
        return replace(self, projects=projects, commands=[], judged=[], sources=[])


def evaluator_in_use(domain: Domain, settings: Settings) -> Evaluator:
    """`--check` replaces the evaluator's own checks."""
    return Evaluator() if settings.check else evaluator_of(domain)


def _is_skipped(check: Check, settings: Settings) -> bool:
    folders = (os.path.normpath(name) for name in settings.skip_check)
    by_folder = any(within(check.folder, folder) if folder != "." else not check.folder for folder in folders)
    return check.name in settings.skip_check or check.tool in settings.skip_check or by_folder


def make_plan(
    tree: Tree,
    domain: Domain,
    settings: Settings,
    progress: Progress = BEFORE_ANY_WORK,
    proposed: Collection[str] = (),
    baseline: Collection[CheckResult] = (),
) -> CheckPlan:
    evaluator, found = evaluator_in_use(domain, settings), discovery.find_projects(tree, settings)

    def named(commands: Collection[str], kind: Kind) -> list[Check]:
        return [Check(one_line(command, 60), command, kind) for command in commands]

    def kept(checks: list[Check]) -> list[Check]:
        return [check for check in checks if evaluator.checks_projects and not _is_skipped(check, settings)]

    projects = [replace(project, checks=kept(project.checks)) for project in found]
    commands = kept(named(proposed, "tests")) + named(
        (*(settings.check or domain.checks), *settings.also_check), "given"
    )
    judged = evaluator.judge(tree.text, progress)
    if evaluator.checks_projects:
        judged += _about_tests(tree, found, settings, has_commands=bool(commands))
        judged += _gone(baseline, found)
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
    )


def _gone(baseline: Collection[CheckResult], projects: list[Project]) -> list[Outcome]:
    """Type checks and lints whose settings have been removed. Tests that go are missed by name."""
    names = {check.name for project in projects for check in project.checks}
    gone = (result.name for result in baseline if result.kind == "static" and result.name not in names)
    return [not_run(name, "it was configured before the run, and no longer is", "static") for name in gone]


def _about_tests(tree: Tree, projects: list[Project], settings: Settings, *, has_commands: bool) -> list[Outcome]:
    """Says so where there are no tests, or tests that nothing runs."""
    if has_commands:
        return []
    unreachable = [
        path
        for path in discovery.unreachable_tests(tree, projects)
        if not _is_skipped(Check("tests", "", "tests", os.path.dirname(path)), settings)  # noqa: PTH120
    ]
    own = [path for project in projects for path in project.unreachable_tests if not tree.existed(path)]
    if own := sorted(tree.touched.intersection(own, unreachable)):
        detail = f"Give package.json a test script that runs {brief_list(own, 4)}."
        return [Outcome(CheckResult("tests", "failed", "nothing runs the new tests", covers=False), detail)]
    if unreachable:
        files = f"{count(len(unreachable), 'test file')} ({brief_list(unreachable, 2)})"
        return [not_run("tests", f"no command was found that runs {files}; --also-check names one")]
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
    if store.exposed:
        first = os.path.relpath(store.exposed[0], store.root)
        lines.append(
            f"Too many ignored files look secret to hide them all. {len(store.exposed):,} can be read, as {first}"
        )
    hidden = [
        os.path.relpath(path, store.root) for path in store.secrets if path.name.startswith(".env") and path.is_file()
    ]
    if hidden and not variables.values:
        lines.append(f"Hidden in the sandbox; --env-file passes on its variables: {brief_list(hidden, 4)}")
    return lines
