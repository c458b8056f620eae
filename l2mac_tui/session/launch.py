"""Starts a run or reopens one, as its only writer."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from l2mac_tui import limits
from l2mac_tui.acp_client.all_models import AllModels
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import check_usable, with_found_addresses
from l2mac_tui.config.mcp_servers import check_variables, users_servers
from l2mac_tui.config.recipe import parse_recipe
from l2mac_tui.config.settings import PROJECT_SETTINGS, Config, Settings
from l2mac_tui.config.variables import load_variables
from l2mac_tui.domains import load_domain
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal, StoreError
from l2mac_tui.evaluator.choice import runs_code
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.records import Domain, ModelInfo
from l2mac_tui.llm.demo import DemoModel, script
from l2mac_tui.llm.model_protocol import ModelError, Models
from l2mac_tui.machine.halts import cost_limit_problem
from l2mac_tui.program import requirements, task_file
from l2mac_tui.program.drafts import Program
from l2mac_tui.program.importers.text_source import names
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.attachments import Attachments, find_attachments
from l2mac_tui.session.environment_commands import check_takes_a_recipe, recipe_on_disk
from l2mac_tui.session.folder_list import add_folder
from l2mac_tui.session.ownership import locking
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import ReadRun, StoredRun, find_state, locate_run
from l2mac_tui.store import old_formats, opening
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.letter_case import LetterCase
from l2mac_tui.store.worktree.lock import WriterLock
from l2mac_tui.text import brief_list, fingerprint
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.secrets import guarded_variables

Opener = Callable[[Consent], Awaitable[Session]]


class Reopening(NamedTuple):
    """How a screen is to open a stored run."""

    opener: Opener
    number: int | None = None  # None means the latest
    has_commands: bool = False  # the opener changes the run, so following it is not enough
    changes: Mapping[str, Any] = {}  # those that it makes to the settings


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
    only_setup: bool = False  # the run has no instructions, and ends when the setup agent has found a recipe
    program_notices: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()  # of the files that the task and the program came from, where their links start
    task_file: ev.TaskFile | None = None
    # A benchmark's run is of the whole machine, of one agent alone, or only a review of what one of those has made.
    trial: Literal["whole", "alone", "judge"] | None = None

    @cached_property
    def attachments(self) -> Attachments:
        """Load the pictures that the task and the program name."""
        texts = [self.task]
        for draft in self.program:
            texts += [draft.text, *draft.reads]
        return find_attachments("\n".join(texts), self.root, self.folders)

    @property
    def choices(self) -> list[str]:
        """Return the models that the run needs."""
        if self.only_setup:
            return self.settings.resolve_choices([None])
        if self.program:
            wanted = [draft.model for draft in self.program]
        else:
            wanted = [self.settings.planner_model, self.settings.model]
        if self.settings.review:
            wanted.append(self.settings.reviewer_model)
        return self.settings.resolve_choices(wanted)

    @property
    def notices(self) -> list[str]:
        """Return the lines that tell the user what was left out of the task and the program."""
        notices = list(self.program_notices)
        ticked = [line.text for line in requirements.items(self.task) if line.is_ticked]
        if ticked:
            notices.append(f"Taken as done, since the task has {len(ticked):,} ticked: {names(ticked)}.")
        return notices + self.attachments.notices


class _OpenRun(NamedTuple):
    run: MainRun
    workspace: MainWorkspace
    lock: WriterLock


def demo_spec(folder: Path | None, changes: Mapping[str, Any] | None = None) -> RunSpec:
    settings = Settings(review=True).changed(changes or {})
    root = folder or Path(tempfile.mkdtemp(prefix="l2mac-demo-")).resolve()
    # The demo's checks would run whatever tests they found there, with no sandbox.
    if root.is_dir() and any(root.iterdir()):
        raise Refusal(f"The demo needs a new or empty folder, and {root} has files. Name another, or leave out -C.")
    return RunSpec(root, script()["task"], load_domain("codebase"), settings, demo=True)


def setup_spec(root: Path, domain: Domain, settings: Settings, *, allow_dirty: bool) -> RunSpec:
    if not any(root.glob("[!.]*")):
        raise Refusal(f"{root} has no project to set up.")
    check_takes_a_recipe(domain, settings)
    task = "Find out how this project's tests run."
    return RunSpec(root, task, domain, settings, allow_dirty=allow_dirty, only_setup=True)


def task_with(task: str, program: Program) -> str:
    """Return the run's task: the user's, and any text that stands around the program's instructions."""
    whole = "\n\n".join([task, program.preface]).strip()
    if program.instructions and not whole:
        return "Carry out the program."
    return whole


def settings_to_offer(spec: RunSpec) -> dict[str, Any]:
    """Return the check and variable settings of the folder's last run, where the new run gives none of its own."""
    if spec.demo or not spec.settings.checks:
        return {}
    try:
        last = find_state(spec.root)
    except Refusal:  # `run --new` must get past a journal that cannot be read
        return {}
    if not last or last.was_imported:  # the commands of an imported run are not the user's
        return {}

    offered = {}
    for name in PROJECT_SETTINGS:
        value = getattr(last.settings, name)
        if value and not getattr(spec.settings, name):
            offered[name] = value
    return offered


def recipe_of_last_run(root: Path) -> ev.RecipeAccepted | None:
    """Return a recipe that the user has paid for and not saved, unless they have changed their own file since."""
    try:
        last = find_state(root)
    except Refusal:  # `run --new` must get past a journal that cannot be read
        return None
    if not last or last.was_imported:
        return None
    accepted = last.unsaved_recipe
    if accepted and accepted.replaces == fingerprint(recipe_on_disk(root)):
        return accepted
    return None


def check_sandbox(domain: Domain, settings: Settings) -> None:
    """Refuse a run that needs a sandbox where there is none. This is for front ends that cannot ask the user."""
    if not _needs_sandbox(domain, settings):
        return
    why = bubblewrap.why_unavailable()
    if why:
        raise Refusal(f"There is no sandbox: {why}. To run the model's code without one, pass --no-sandbox.")


def _needs_sandbox(domain: Domain, settings: Settings) -> bool:
    return settings.sandbox and runs_code(domain, settings)


def check_models(choices: Iterable[str], settings: Settings) -> None:
    for choice in choices:
        check_usable(choice, settings)


def check_spec(spec: RunSpec) -> None:
    """Refuse whatever can be refused without asking the model's server. This changes nothing."""
    _check_task(spec)
    load_variables(spec.settings, spec.root)
    check_variables(users_servers(spec.settings))
    if not spec.demo:
        check_models(spec.choices, spec.settings)
    _check_folder(spec)
    _ = spec.attachments  # this refuses a damaged picture
    if runs_code(spec.domain, spec.settings):
        parse_recipe(recipe_on_disk(spec.root))


def _check_task(spec: RunSpec) -> None:
    if not spec.task.strip():
        raise Refusal('No task. Give one: l2mac-tui run "Build a ..." (or --task-file FILE, or --program FILE).')
    if len(spec.task) > limits.INPUT_BYTES:
        raise Refusal(f"The task is over the limit of {limits.INPUT_BYTES:,} characters. Make it shorter.")
    requirements.checklist(spec.task)  # this refuses a checklist that is too long

    known = {f"R{number}" for number, _ in enumerate(requirements.items(spec.task), 1)}
    covered: set[str] = set()
    for draft in spec.program:
        covered.update(draft.covers)
    unknown = sorted(covered - known)
    if known and unknown:
        raise Refusal(f"The program covers {brief_list(unknown)}, which the task's checklist does not have.")


def _check_folder(spec: RunSpec) -> None:
    if not spec.replace_unfinished:
        last = find_state(spec.root)
        if last and last.running:
            raise locking.Owned(locate_run(spec.root).owner())
        if last and not last.done:
            raise Refusal(f"{spec.root} has an unfinished run. Go on with `resume`, or start again with `run --new`.")
    with _errors_as_refusals(spec.root):
        opening.inspect(spec.root, allow_dirty=spec.allow_dirty)
    wants_sandbox = not spec.demo and _needs_sandbox(spec.domain, spec.settings)
    if wants_sandbox and LetterCase(spec.root).is_ignored and not bubblewrap.why_unavailable():
        raise Refusal(bubblewrap.on_a_disk_that_ignores_case(spec.root))


async def start(spec: RunSpec, consent: Consent, models: Models | None = None, *, at_once: bool = False) -> Session:
    """Create a run and open it.

    With `at_once`, the server is not asked about the models first. A wrong name is then a halt, not a refusal.
    """
    await asyncio.to_thread(check_spec, spec)
    models = models or _models_for(spec.root, is_demo=spec.demo)
    try:
        described = {}
        if spec.demo or not at_once:
            described = await _describe_models(spec, models)
        repository = await asyncio.to_thread(opening.repository_of, spec.root)
        if repository and not spec.demo:
            await locking.make_way(repository)
        run, workspace, lock = await asyncio.to_thread(_create, spec, described)
        return Session(run, workspace, lock, models, consent, described)
    except BaseException:
        await models.close()
        raise


def _models_for(root: Path, *, is_demo: bool) -> Models:
    if is_demo:
        return DemoModel()
    return AllModels(root)


async def _describe_models(spec: RunSpec, models: Models) -> dict[str, ModelInfo]:
    described = {}
    for choice in spec.choices:
        try:
            described[choice] = await models.describe(choice, spec.settings)
        except ModelError as error:
            # Any other error comes up again in the run, which then retries or halts.
            if error.kind in ("unknown_model", "key", "setup"):
                raise Refusal(str(error)) from error
    for info in described.values():
        reason = cost_limit_problem(info, spec.settings)
        if reason:
            raise Refusal(reason)
    return described


def _create(spec: RunSpec, described: dict[str, ModelInfo]) -> _OpenRun:
    with _errors_as_refusals(spec.root), ExitStack() as on_failure:
        repository = opening.ensure_repository(spec.root, own=spec.demo)
        lock = locking.take_lock(repository)
        on_failure.callback(lock.release)
        # The secrets must be known before the first commit.
        guarded_variables(repository, spec.settings, repository.commit_named("HEAD"))
        earlier_recipe = recipe_of_last_run(spec.root)
        opened = opening.begin_branch(repository)
        events = _first_events(spec, opened, described)
        if earlier_recipe:
            events.append(earlier_recipe)
        if spec.only_setup:
            events += [ev.Planned({}, "user"), ev.SetupBegan(None)]
        if spec.trial == "judge":
            events += [ev.Planned({}, "user"), ev.ReviewAsked(fix=False)]
        pictures = [each.base64 for each in spec.attachments.loaded]
        run = MainRun(Journal.create(opening.data_folder(repository), events, pictures))
        lock.add_line(StoredRun.at(repository, run.journal.path).name)
        if not spec.demo and not spec.trial:
            add_folder(spec.root)
        on_failure.pop_all()
    return _OpenRun(run, MainWorkspace(run, opened.store), lock)


def _first_events(spec: RunSpec, opened: opening.Opened, described: dict[str, ModelInfo]) -> list[ev.Event]:
    task = task_file.as_stored(spec.task)
    checklist = requirements.checklist(task)
    choices = []
    if not spec.demo:
        choices = [*spec.choices, *spec.settings.choices]
    settings = with_found_addresses(spec.settings, choices)

    started = ev.RunStarted(task, spec.domain, settings.as_stored(), checklist, opened.store.branch, opened.base)
    started = replace(started, demo=spec.demo, task_file=spec.task_file, is_alone=spec.trial == "alone")
    events: list[ev.Event] = [started, *spec.attachments.events]
    for choice, info in described.items():
        events.append(ev.ModelDescribed(info, choice))
    if opened.kept:
        events.append(ev.VersionsKept(opened.kept))
    if opened.saved:
        events.append(ev.Committed(opened.saved))
    if spec.program:
        events.append(_users_plan(spec.program, checklist))
    return events


def _users_plan(program: Iterable[ev.Draft], checklist: Iterable[ev.Requirement]) -> ev.Planned:
    known = {requirement.id for requirement in checklist}
    drafts = {}
    for number, draft in enumerate(program, 1):
        covers = tuple(name for name in draft.covers if name in known)
        drafts[f"i{number}"] = replace(draft, text=redact(draft.text), covers=covers)
    return ev.Planned(drafts, "user")


async def reopen(
    root: Path,
    consent: Consent,
    changes: Mapping[str, Any],
    number: int | None = None,
    config: Config | None = None,
    already_read: ReadRun | None = None,
) -> Session:
    """Open a stored run, with `changes` to its settings. `config` has the prices and providers as they are today.

    `already_read` spares reading a long journal twice.
    """
    stored = await asyncio.to_thread(locate_run, root, number)
    await locking.make_way(stored.repository)
    run, workspace, lock = await asyncio.to_thread(_open, stored, already_read)
    is_demo = run.state.start.demo
    with ExitStack() as on_failure:
        on_failure.callback(lock.release)
        on_failure.callback(workspace.close)
        session = Session(run, workspace, lock, _models_for(stored.repository.root, is_demo=is_demo), consent)
        with _errors_as_refusals(root):
            if run.state.running:
                run.record_later(ev.Paused(has_died=True))
            if run.has_unstored_events:
                run.record()
            if config and not is_demo:
                changes = {**config.additions_to(run.state.settings), **changes}
            session.change_settings(changes)
        on_failure.pop_all()

    # The secrets must be known before anything is committed. A missing variable is not refused here, since the run
    # may have been opened only for a rollback.
    settings = run.state.settings
    base = run.state.history.base
    with suppress(Halt, Refusal):
        await workspace.call(lambda store: guarded_variables(store.repository, settings, base))
    with suppress(Halt):  # the run halts on this as soon as it is asked to go on
        await workspace.settle()
    return session


def _open(stored: StoredRun, already_read: ReadRun | None) -> _OpenRun:
    with _errors_as_refusals(stored.repository.root), ExitStack() as on_failure:
        lock = locking.take_lock(stored.repository)
        on_failure.callback(lock.release)
        lock.add_line(stored.name)
        if already_read and already_read.journal.path == stored.path and not already_read.journal.is_in_old_format:
            run = already_read
            run.read_on()
        else:
            run = MainRun(Journal(stored.path))
        if not run.state.start.demo:
            add_folder(stored.repository.root)
        stored.check_commits(run.state)
        branch = run.state.start.branch
        later = stored.successor_on(branch)
        if later:
            raise Refusal(f"Run {later} has taken over the branch {branch}, so run {stored.number} can only be read.")
        store = FileStore(stored.repository, stored.path.parent, branch, run.state.position.head)
        if run.journal.is_in_old_format:
            old_formats.migrate(store)
        on_failure.pop_all()
    return _OpenRun(run, MainWorkspace(run, store), lock)


@contextmanager
def _errors_as_refusals(root: Path) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Refusal(str(error)) from error
    except OSError as error:
        raise Refusal(f"Cannot work in {error.filename or root}: {error.strerror}.") from error
