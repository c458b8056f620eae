"""Starting a run and reopening one, as its only writer."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from l2mac_tui import limits
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import check_usable, remembering_addresses
from l2mac_tui.config.settings import ABOUT_THE_PROJECT, Config, Settings
from l2mac_tui.config.variables import load_variables
from l2mac_tui.domains import load_domain
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal, StoreError
from l2mac_tui.evaluator.choice import runs_code
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.records import Domain, ModelInfo
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.demo import DemoModel, script
from l2mac_tui.llm.models import ServedModels
from l2mac_tui.llm.protocol import ModelError, Models
from l2mac_tui.machine.halts import unkeepable_limit
from l2mac_tui.program import requirements
from l2mac_tui.program.drafts import Program
from l2mac_tui.program.importers.text_source import names
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import find_state, locate_run
from l2mac_tui.store import migrations, opening
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree.letter_case import LetterCase
from l2mac_tui.store.worktree.lock import WriterLock
from l2mac_tui.text import brief_list, sendable, unix_lines
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.secrets import guarded_variables

Opener = Callable[[Consent], Awaitable[Session]]


@dataclass(frozen=True)
class RunSpec:
    """Everything that a new run is made from."""

    root: Path
    task: str
    domain: Domain
    settings: Settings
    program: tuple[ev.Draft, ...] = ()
    allow_dirty: bool = False
    replace_unfinished: bool = False
    demo: bool = False
    program_notices: tuple[str, ...] = ()

    @property
    def choices(self) -> list[str]:
        """The models that it needs."""
        own = [draft.model for draft in self.program] or [self.settings.planner_model, None]
        own += [self.settings.reviewer_model] if self.settings.review else []
        return list(dict.fromkeys(choice or self.settings.model or "" for choice in own))

    @property
    def notices(self) -> list[str]:
        """What was left out of the task and the program."""
        ticked = [line.text for line in requirements.items(self.task) if line.is_ticked]
        done = [f"Taken as done, since the task has {len(ticked):,} ticked: {names(ticked)}."] if ticked else []
        return [*self.program_notices, *done]


def demo_spec(folder: Path | None, changes: Mapping[str, Any] | None = None) -> RunSpec:
    settings = Settings(review=True).changed(changes or {})
    root = folder or Path(tempfile.mkdtemp(prefix="l2mac-demo-")).resolve()
    if root.is_dir() and any(root.iterdir()):  # its checks would run whatever tests they found there, unsandboxed
        raise Refusal(f"The demo needs a new or empty folder, and {root} has files. Name another, or leave out -C.")
    return RunSpec(root, script()["task"], load_domain("codebase"), settings, demo=True)


def task_with(task: str, program: Program) -> str:
    """Return the run's task: the user's, and any text that stands around the program's instructions."""
    whole = f"{task}\n\n{program.preface}".strip()
    if program.instructions and not whole:
        return "Carry out the program."
    return whole


def check_sandbox(domain: Domain, settings: Settings) -> None:
    """Refuse a run that needs a sandbox where there is none. This is for front ends that cannot ask the user."""
    if settings.sandbox and runs_code(domain, settings) and (why := bubblewrap.why_unavailable()):
        raise Refusal(f"There is no sandbox: {why}. To run the model's code without one, pass --no-sandbox.")


def check_models(choices: Iterable[str], settings: Settings) -> None:
    for choice in choices:
        check_usable(choice, settings)


def choices_left(state: State, settings: Settings, *, reviewing: bool) -> list[str]:
    """The models that the rest of a run needs."""
    own = [item.model or settings.model or "" for item in state.registry.instructions if item.is_open]
    planning = [settings.planner_model or settings.model or "", settings.model or ""] if state.planning else []
    review = [settings.reviewer_model or settings.model or ""] if reviewing else []
    return list(dict.fromkeys([*planning, *own, *review]))


def check_spec(spec: RunSpec) -> None:
    """Refuses what can be refused without asking the model's server. Changes nothing."""
    if not spec.task.strip():
        raise Refusal('No task. Give one: l2mac-tui run "Build a ..." (or --task-file FILE, or --program FILE).')
    if len(spec.task) > limits.INPUT_BYTES:
        raise Refusal(f"The task is over the limit of {limits.INPUT_BYTES:,} characters. Make it shorter.")
    requirements.checklist(spec.task)
    known = {f"R{number}" for number, _ in enumerate(requirements.items(spec.task), 1)}
    if known and (unknown := sorted({name for draft in spec.program for name in draft.covers} - known)):
        raise Refusal(f"The program covers {brief_list(unknown)}, which the task's checklist does not have.")
    load_variables(spec.settings, spec.root)
    if not spec.demo:
        check_models(spec.choices, spec.settings)
    if not spec.replace_unfinished and (last := find_state(spec.root)) and not last.done:
        raise Refusal(f"{spec.root} has an unfinished run. Go on with `resume`, or start again with `run --new`.")
    with _refusing(spec.root):
        opening.inspect(spec.root, allow_dirty=spec.allow_dirty)
    wants_sandbox = spec.settings.sandbox and not spec.demo and runs_code(spec.domain, spec.settings)
    if wants_sandbox and LetterCase(spec.root).is_ignored and not bubblewrap.why_unavailable():
        raise Refusal(bubblewrap.on_a_disk_that_ignores_case(spec.root))


def _last_state(root: Path) -> State | None:
    with suppress(Refusal):  # `run --new` is the way past a journal that cannot be read
        return find_state(root)
    return None


def settings_to_offer(spec: RunSpec) -> dict[str, Any]:
    """The check and variable settings of the folder's last run, where the new one gives none of its own."""
    last = None if spec.demo or not spec.settings.checks else _last_state(spec.root)
    earlier = {name: getattr(last.settings, name) for name in ABOUT_THE_PROJECT} if last else {}
    return {name: value for name, value in earlier.items() if value and not getattr(spec.settings, name)}


@contextmanager
def _refusing(root: Path) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Refusal(str(error)) from error
    except OSError as error:
        raise Refusal(f"Cannot work in {error.filename or root}: {error.strerror}.") from error


async def start(spec: RunSpec, consent: Consent, models: Models | None = None, *, at_once: bool = False) -> Session:
    """`at_once` does not wait to ask the server about the models. A wrong name is then a halt, not a refusal."""
    await asyncio.to_thread(check_spec, spec)
    models = models or (DemoModel() if spec.demo else ServedModels())
    try:
        described = {} if at_once and not spec.demo else await _described(spec, models)
        return Session(*await asyncio.to_thread(_create, spec, described), models, consent, described)
    except BaseException:
        await models.close()
        raise


async def _described(spec: RunSpec, models: Models) -> dict[str, ModelInfo]:
    described = {}
    for choice in spec.choices:
        try:
            described[choice] = await models.describe(choice, spec.settings)
        except ModelError as error:  # any other fault is met again in the run, which retries it or halts
            if error.kind in ("unknown_model", "setup"):
                raise Refusal(str(error)) from error
    for info in described.values():
        if reason := unkeepable_limit(info, spec.settings):
            raise Refusal(reason)
    return described


def _locked(repository: Repository, on_failure: ExitStack) -> WriterLock:
    lock = WriterLock(opening.lock_file(repository))
    on_failure.callback(lock.release)
    if lock.holder_died:
        repository.clear_locks()
    return lock


def _create(spec: RunSpec, described: dict[str, ModelInfo]) -> tuple[MainRun, MainWorkspace, WriterLock]:
    with _refusing(spec.root), ExitStack() as on_failure:
        repository = opening.ensure_repository(spec.root, own=spec.demo)
        lock = _locked(repository, on_failure)
        guarded_variables(repository, spec.settings, repository.commit_named("HEAD"))  # before the first commit
        opened = opening.begin_branch(repository)
        task = sendable(redact(unix_lines(spec.task).strip()))
        listed = requirements.checklist(task)
        branch = opened.store.branch
        known = {requirement.id for requirement in listed}
        drafts = [
            replace(d, text=redact(d.text), covers=tuple(n for n in d.covers if n in known)) for d in spec.program
        ]
        settings = remembering_addresses(spec.settings, [] if spec.demo else [*spec.choices, *spec.settings.choices])
        first: list[ev.Event | None] = [
            ev.RunStarted(task, spec.domain, settings.as_stored(), listed, branch, opened.base, spec.demo),
            *(ev.ModelDescribed(info, choice) for choice, info in described.items()),
            ev.VersionsKept(opened.kept) if opened.kept else None,
            ev.Committed(opened.saved) if opened.saved else None,
            ev.Planned({f"i{number}": draft for number, draft in enumerate(drafts, 1)}, "user") if drafts else None,
        ]
        run = MainRun(Journal.create(opening.data_folder(repository), [event for event in first if event]))
        on_failure.pop_all()
    return run, MainWorkspace(run, opened.store), lock


async def reopen(
    root: Path, consent: Consent, changes: Mapping[str, Any], number: int | None = None, config: Config | None = None
) -> Session:
    """`config` has the prices and providers as they are today."""
    run, workspace, lock = await asyncio.to_thread(_open, root, number)
    state = run.state
    with ExitStack() as on_failure:
        on_failure.callback(lock.release)
        on_failure.callback(workspace.close)
        session = Session(run, workspace, lock, DemoModel() if state.start.demo else ServedModels(), consent)
        with _refusing(root):
            if state.running:
                run.record(ev.Paused())
            additions = config.additions_to(state.settings) if config and not state.start.demo else {}
            session.change_settings({**additions, **changes})
        on_failure.pop_all()
    with suppress(Halt, Refusal):  # before anything is committed. A variable may be missing only for a rollback
        await workspace.call(lambda store: guarded_variables(store.repository, state.settings, state.history.base))
    with suppress(Halt):  # the run halts on it as soon as it is asked to go on
        await workspace.settle()
    return session


def _open(root: Path, number: int | None) -> tuple[MainRun, MainWorkspace, WriterLock]:
    stored = locate_run(root, number)
    repository = stored.repository
    path = stored.path
    with _refusing(root), ExitStack() as on_failure:
        lock = _locked(repository, on_failure)
        run = MainRun(Journal(path))
        stored.check_commits(run.state)
        if later := stored.successor_on(branch := run.state.start.branch):
            raise Refusal(f"Run {later} has taken over the branch {branch}, so run {stored.number} can only be read.")
        store = FileStore(repository, path.parent, branch, run.state.position.head)
        if run.journal.is_in_old_format:
            migrations.migrate(store)
        on_failure.pop_all()
    return run, MainWorkspace(run, store), lock
