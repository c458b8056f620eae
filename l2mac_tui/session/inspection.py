"""Looks at a folder's projects and runs their checks, with no open run. Nothing is committed or recorded."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import load_variables
from l2mac_tui.domains import load_domain
from l2mac_tui.errors import Refusal
from l2mac_tui.evaluator import plan as planning
from l2mac_tui.evaluator.checks.round import Findings, Round
from l2mac_tui.evaluator.checks.verdict import Excuses
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.evaluator.processes.runner import Runner, paths_of
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.gate import excuses_of, tree_of
from l2mac_tui.session.stored import locate_run
from l2mac_tui.store import opening
from l2mac_tui.text import one_line


@dataclass(frozen=True)
class Inspection:
    plan: CheckPlan
    remarks: list[str]
    runner: Runner
    excuses: Excuses

    async def check(self) -> Findings:
        return await Round(self.plan, self.runner, self.excuses).run()

    async def why_it_cannot_start(self, project: Project) -> str | None:
        """Starts its toolchain as a check would, with no download."""
        installation = project.installation
        await installation.prepare_probe(self.runner)
        finished = await self.runner.shell(installation.probe, installation.environment, folder=project.folder)
        return None if finished.ok else f"`{installation.probe}` fails there: {one_line(finished.output, 400)}"


def inspect(root: Path, settings: Settings, state: State | None = None) -> Inspection:
    """With the `state` of the folder's run, what failed before that run is excused."""
    if not root.is_dir():
        raise Refusal(f"There is no folder {root}.")
    variables, excuses = load_variables(settings, root), Excuses()
    if state:
        with closing(Journal(locate_run(root).path)) as journal:
            excuses = excuses_of(state, journal, state.current)
    with opening.as_it_stands(root) as store:
        files = store.files_on_disk()
        tree = tree_of(state, store, files) if state else Tree(store, files)
        domain, proposed = (
            (state.start.domain, state.registry.proposed_checks) if state else (load_domain("codebase"), ())
        )
        progress = replace(planning.BEFORE_ANY_WORK, final=state is None or state.program_has_ended)
        plan, paths = (
            planning.make_plan(tree, domain, settings, progress, proposed),
            paths_of(store, store.ignores.ignored_now()),
        )
        remarks = planning.remarks(tree, plan, variables, paths)
    return Inspection(plan, remarks, Runner(paths, settings, variables, Consent()), excuses)
