"""Makes an exported run the latest run of a clone or of an empty folder. Nothing of the run's is started."""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import CHECK_COMMANDS, Config, Settings, as_flags
from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import attention, narration
from l2mac_tui.session.folder_list import add_folder
from l2mac_tui.session.ownership import locking
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.session.transfer import references
from l2mac_tui.session.transfer.portable import settings_here
from l2mac_tui.session.transfer.reading import Export, open_export
from l2mac_tui.store import opening
from l2mac_tui.store.backups import versions
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import packs
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import EXPORT_SUFFIX
from l2mac_tui.text import brief_list, one_line

_ELSEWHERE = "or import into an empty folder with -C DIR"
_LONGEST_LINE = 2000


def import_run(file: Path, folder: Path, config: Config) -> list[str]:
    """Import the run, and return what to tell the user. Whatever is refused leaves the folder as it was."""
    try:
        with open_export(file) as export:
            settings = settings_here(export.state.settings, config)
            with ExitStack() as held, ExitStack() as on_failure:
                repository = held.enter_context(closing(_repository_for(export, folder, on_failure)))
                held.callback(locking.take_lock(repository).release)
                stored = _install(export, repository, settings, on_failure)
            add_folder(repository.root)
            return _news(export, stored)
    except StoreError as error:
        raise Refusal(f"Not imported: {error}") from error
    except OSError as error:
        raise Refusal(f"Not imported: {error.strerror}, at {error.filename or folder}.") from error


def _repository_for(export: Export, folder: Path, on_failure: ExitStack) -> Repository:
    """Return the repository to import into, as seen from the folder that the run's store has in it."""
    prefix = export.manifest.prefix
    found = opening.repository_of(folder)
    is_the_place = found is not None and found.prefix in ("", prefix)
    if not is_the_place and not _is_empty(folder):
        raise Refusal(f"{folder} is not empty, and is not the top of a clone. Name one that is, {_ELSEWHERE}.")
    try:
        opening.inspect(folder, allow_dirty=False)
    except opening.UnsavedWork as unsaved:
        paths = brief_list(unsaved.paths)
        raise Refusal(f"An import switches branch, so commit or stash these first: {paths}") from unsaved

    if found is None or not is_the_place:
        on_failure.callback(shutil.rmtree, _outermost_missing(folder / ".git"), ignore_errors=True)
        found = opening.ensure_repository(folder, own=True)
    return Repository(found.top / prefix, found.top, found.git_dir, found.common_dir)


def _is_empty(folder: Path) -> bool:
    return all(entry.suffix == EXPORT_SUFFIX for entry in folder.glob("*"))


def _outermost_missing(path: Path) -> Path:
    while not path.parent.exists():
        path = path.parent
    return path


def _install(export: Export, repository: Repository, settings: Settings, on_failure: ExitStack) -> StoredRun:
    state = export.state
    tip = state.position.head
    export.pack.add_to(repository, _commits_to_cut(export, repository), on_failure)
    branch = repository.unused_branch(state.start.branch)
    folder = opening.data_folder(repository)
    store = FileStore(repository, folder, branch, None)

    start = replace(state.start, branch=branch)
    timed = [(export.times[0], start), *zip(export.times[1:], export.events[1:], strict=True)]
    timed += [(time.time(), event) for event in _arrival(state, settings)]
    with closing(Journal.restore(folder, timed, export.blobs())) as journal:
        on_failure.callback(journal.path.unlink)

    store.ignores.before_change()  # the run's .gitignore must not expose what the user's ignores
    repository.git("switch", "--quiet", "--no-overwrite-ignore", "--no-track", "--create", branch, tip)
    on_failure.pop_all()
    store.ignores.after_change()
    repository.root.mkdir(parents=True, exist_ok=True)

    store = FileStore(repository, folder, branch, tip)
    _keep_other_commits(export, store)
    _fill_in_lfs_files(export, store)
    store.conversions.learn(store.files)
    missing = [path for path in store.status().paths if not os.path.lexists(store.root / path)]
    if missing:  # git says so, and goes on
        raise Refusal(
            f"The run is imported, but git could not write {brief_list(missing)}. Fix that before you resume."
        )
    return StoredRun.at(repository, journal.path)


def _commits_to_cut(export: Export, repository: Repository) -> Collection[str]:
    """Return the commits that would lack a parent here. A whole clone must not become shallow, so it is refused."""
    cut = export.pack.cut_in(repository)
    if not repository.commit_named("HEAD") or repository.line("rev-parse", "--is-shallow-repository") == "true":
        return cut
    if cut:
        missing = min(cut.values())[:7]
        raise Refusal(f"The run builds on the commit {missing}, which this clone lacks. Run `git fetch`, {_ELSEWHERE}.")
    if not export.pack.is_related_to(repository, export.state.position.head):
        raise Refusal(f"The run shares no history with {repository.top}. Name a clone of its own, {_ELSEWHERE}.")
    return ()


def _arrival(state: State, settings: Settings) -> list[ev.Event]:
    """Return the events that bring the run to rest here.

    A change to files that had only begun is dropped, and made again when the run goes on. A command that had begun
    stays open, so that its agent is told, as after a crash.
    """
    events: list[ev.Event] = []
    for lane, position in zip([None, *state.lanes], state.positions, strict=True):
        if position.intent and not isinstance(position.intent, ev.CommandBegan):
            events.append(ev.InLane(lane, ev.Settled()) if lane else ev.Settled())
    if state.running:
        events.append(ev.Paused())
    return [*events, ev.Imported(), ev.SettingsChanged(settings.as_stored())]


def _keep_other_commits(export: Export, store: FileStore) -> None:
    """Keep git from pruning what is not on the branch, such as lanes' work and commits that a rebase replaced."""
    repository = store.repository
    named = packs.commits_among(export.pack.repository, references.commits_named(export.events))
    parents = packs.parents_of(repository, named)
    tips = named.difference([store.head], *parents.values())
    others = sorted(commit for commit in tips if not repository.is_ancestor(commit, store.head))
    if others:
        versions.hold(store, "Keep the imported run's other commits", tuple(others))


def _fill_in_lfs_files(export: Export, store: FileStore) -> None:
    """Replace the pointers that git has checked out, since its filters were off."""
    lfs = store.conversions.lfs
    for file in export.lfs_files:
        lfs.add(file)
    filled = {}
    for path in lfs.among(store.files):
        entry = store.files[path]
        content = lfs.content(store.objects.read(entry.blob))
        if content and disk.holds(store.root, path, entry.blob):
            disk.put(store.root, path, entry.mode, content)
            filled[path] = entry
    if filled:
        store.update_index(filled)


def _news(export: Export, stored: StoredRun) -> list[str]:
    state = stored.read().state
    settings = state.settings
    lines = [
        f"Imported as run {stored.number}, {state.phase} on {state.start.branch}; {narration.spending(state)}.",
        f"The task: {one_line(state.task)}",
    ]
    checks = as_flags({name: getattr(settings, name) for name in CHECK_COMMANDS})
    if not settings.checks:
        lines.append("Its checks are turned off. --checks turns them on.")
    elif checks:
        lines.append(f"It will run these checks: {one_line(checks, _LONGEST_LINE)}")
    commands = [*state.start.domain.checks, *state.registry.proposed_checks]
    if commands:
        lines.append(f"Its domain or its plan has these checks: {one_line('; '.join(commands), _LONGEST_LINE)}")
    if state.unsaved_recipe:
        lines.append(f"It goes by this recipe: {one_line(state.unsaved_recipe.text, _LONGEST_LINE)}")
    their_limit = export.state.settings.max_cost
    if their_limit > settings.max_cost:
        lines.append(f"Its cost limit was ${their_limit:g}. Your own is lower, and holds until you give --max-cost.")
    if export.manifest.left_behind:
        flags = one_line(" ".join(export.manifest.left_behind), _LONGEST_LINE)
        lines.append(f"It had these flags, which you would have to give yourself: {flags}")
    hint = stored.resume_hint(state)
    if state.phase == "halted" and state.position.halt:
        lines.append(attention.of_halt(state.position.halt))
    if state.position.awaits_answer:
        hint += " --message ANSWER"
    return [*lines, hint]
