"""The completion gate: runs the evaluator, remembers which tests passed, and says whether an instruction may end."""

from dataclasses import replace
from functools import partial

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.base import Evaluator, Progress
from l2mac_tui.evaluator.checks.round import Findings, Job, run_checks
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.processes.sandbox import StorePaths
from l2mac_tui.evaluator.projects.environment import LOCK_FILES
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import fingerprint
from l2mac_tui.journal.state import Instruction
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Output, Working
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.ignores import looks_secret
from l2mac_tui.store.records import Label
from l2mac_tui.text import brief_list


class Gate:
    def __init__(self, run: Run, workspace: Workspace, consent: Consent) -> None:
        self._run, self._workspace, self._consent = run, workspace, consent

    async def runner(self) -> Runner:
        run, store = self._run, self._workspace.store
        repository, state = store.repository, run.state
        ignored = await self._workspace.call(lambda store: store.ignores.before_change())
        secrets = tuple(repository.top / path for path in ignored if looks_secret(path))
        site = StorePaths(store.root, repository.top, (repository.common_dir, repository.git_dir), secrets)
        # The demo runs only code that ships with the product.
        settings = state.settings.changed({"sandbox": False}) if state.start.demo else state.settings
        return Runner(site, list(store.files), settings, self._consent, lambda text: run.signal(Output(redact(text))))

    async def take_baseline(self) -> None:
        """Learns which of an existing project's tests pass and fail before any agent has touched it."""
        state = self._run.state
        untouched = not state.tests.has_baseline and not state.registry.started
        if untouched and state.settings.checks and self._workspace.store.files and state.current:
            job = self._job(state.current, final=False)
            if evaluator_of(state.start.domain).checks_projects and job.runs_processes:
                await self._evaluate(state.current, job, baseline=True)

    def _is_last(self, instruction: Instruction) -> bool:
        return not any(item.is_open for item in self._run.state.registry.instructions if item is not instruction)

    async def check(self, instruction: Instruction, *, completing: bool, reuse_any: bool = False) -> ev.Checked | None:
        """`reuse_any` takes any result for this tree, even one that timed out."""
        state = self._run.state
        if not state.settings.checks:
            return None
        job = self._job(instruction, final=completing and self._is_last(instruction))
        if not (
            state.position.checked
            and (state.position.checks_reusable or reuse_any)
            and state.position.checked.key == await self._key(job)
        ):
            await self._evaluate(instruction, job, baseline=False)
        return state.position.checked

    async def deliver(self, instruction: Instruction) -> None:
        """As the last instruction completes, writes what the evaluator assembles."""
        evaluator = evaluator_of(self._run.state.start.domain)
        if not evaluator.assembled or not self._is_last(instruction):
            return
        for path, text in (await self._workspace.call(lambda store: evaluator.assemble(store.text))).items():
            label = Label(f"Assemble {path}", "command", instruction.id)
            self._workspace.begin_command(label, None)
            await self._workspace.call(partial(FileStore.write, path=path, data=text.encode()))
            self._workspace.end_command(await self._workspace.commit_command(label))

    def _job(self, instruction: Instruction, *, final: bool) -> Job:
        state, files = self._run.state, self._workspace.store.files
        domain, settings = state.start.domain, state.settings
        changes = (change for record in state.history.commits_of(instruction.id) for change in record.commit.changes)
        later = (item for item in state.registry.instructions if item.is_open and item is not instruction)
        job = Job(
            evaluator=Evaluator() if settings.check else evaluator_of(domain),
            commands=settings.check or domain.checks,
            final_commands=settings.final_check if final else (),
            files=list(files),
            progress=Progress(
                instruction=f"{instruction.title}\n{instruction.text}",
                later="\n".join(f"{item.title}\n{item.text}" for item in later),
                created=frozenset(change.path for change in changes if change.mark == "A"),
                final=final,
            ),
        )
        commits = (
            entry.commit for entry in state.history.commits if not entry.abandoned and entry.commit.label.instruction
        )
        touched = {change.path for commit in commits for change in commit.changes}
        return replace(job, touched=sorted(touched & files.keys()))

    async def _key(self, job: Job) -> str:
        tree = await self._workspace.call(lambda store: store.objects.tree_of(store.head))
        return fingerprint(
            repr(
                (
                    tree,
                    job.evaluator.checks_projects,
                    job.commands,
                    job.final_commands,
                    job.evaluator.basis(job.progress),
                )
            )
        )

    async def _evaluate(self, instruction: Instruction, job: Job, *, baseline: bool) -> None:
        run, runner = self._run, await self.runner()
        run.signal(Working("checking the project as it is" if baseline else "running the checks"))
        if job.runs_processes:
            await runner.authorise("the project's checks", halting=True)
        label = Label("Files written by the checks", "command", instruction.id)
        self._workspace.begin_command(label, None)
        findings = await run_checks(runner, job, run.state.tests.excused, baseline=baseline)
        commit = await self._workspace.commit_command(label)
        self._workspace.end_command(commit)
        made = commit.paths if commit else []
        run.record(self._event(findings, await self._key(job), made, baseline=baseline))

    def _event(self, findings: Findings, key: str, made: list[str], *, baseline: bool) -> ev.Checked:
        ever_passed = self._run.state.tests.ever_passed
        stray = [path for path in made if path not in LOCK_FILES]
        report = findings.report
        if stray:
            report += "\n" + prompt("checks_wrote", paths=brief_list(stray))
        return ev.Checked(
            key="" if baseline else key,  # a baseline excuses nothing yet, so it cannot stand for a later check
            results=tuple(ev.CheckResult(o.name, o.status, o.summary, o.excused) for o in findings.outcomes),
            report=self._run.put_text(report)[0],
            gained=tuple(sorted(findings.passed - ever_passed)),
            missing=tuple(sorted(ever_passed - findings.passed)),
            failing=tuple(sorted(findings.failed)),
            lint_errors=findings.lint_errors,
            baseline=baseline,
        )

    def marks(self, instruction: Instruction, checked: ev.Checked | None) -> tuple[ev.Mark, ...]:
        covered = checked and any(result.status != "not_run" and result.name != "lint" for result in checked.results)
        marks: list[tuple[ev.Mark, object]] = [
            ("unchanged", not self._run.state.history.commits_of(instruction.id)),
            ("unchecked", not covered),
        ]
        return tuple(mark for mark, applies in marks if applies)
