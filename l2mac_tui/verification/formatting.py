"""Formats the files that an instruction has changed, as the project formats them.

The formatter runs in a checkout, and only those files are taken from there. So it can touch no other.
"""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from l2mac_tui.domains import prompt
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.evaluator.formatters import Formatter, formatters_for, tree_from_top
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.tree import within
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.records import LONGEST_SUBJECT, Entry
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_dependency, is_lock_file
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.verification.installer import Installer
from l2mac_tui.verification.trials import start_of
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace

_TEST_DATA = {"fixtures", "__fixtures__", "testdata", "__snapshots__", "snapshots"}  # tests may need the exact bytes
_SAMPLES = 5
_FILES_PER_CALL = 200
_SUBJECT = "Format "


@dataclass
class _Work:
    """What is to be formatted."""

    head: str
    earlier: dict[str, Entry | None] = field(default_factory=dict)  # each file as it was before the instruction
    by_formatter: dict[Formatter, list[str]] = field(default_factory=dict)
    samples: dict[Formatter, list[str]] = field(default_factory=dict)  # other files, for those that are not declared


class Formatting:
    def __init__(self, run: Run, workspace: Workspace, installer: Installer, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._installer = installer
        self._checkouts = checkouts
        self._last_head = ""

    async def format(self, instruction: Instruction) -> str:
        """Commit the instruction's files in their formatted form. Return a sentence for the agent if any changed."""
        state = self._run.state
        commits = state.history.commits_of(instruction.id)
        if not commits or not state.settings.checks or not evaluator_of(state.start.domain).checks_projects:
            return ""
        if state.position.head == self._last_head:
            return ""
        recipe = await self._installer.recipe()
        work = await self._workspace.call(partial(_work_for, commits, state.history.base, bool(recipe.keys.format)))
        if not work.earlier:
            return ""
        runner = await self._installer.runner(quiet=True)
        if not await runner.authorise("the project's formatter"):
            return ""

        self._run.signal(Working("formatting"))
        projects, _ = await self._installer.install(runner)
        await self._checkouts.enter(runner, work.head)
        prepared = await prepare(runner, projects, needed=())
        tools = prepared.resources
        if recipe.keys.format:
            formatted = await self._by_recipe(runner, tools, work)
        else:
            formatted = await self._by_formatters(runner, tools, work)
        paths = await self._commit(formatted, work.head, commits, runner)
        if not paths:
            self._last_head = work.head
            return ""
        return prompt("formatted", paths=brief_list(paths))

    async def _by_recipe(self, runner: Runner, tools: Resources, work: _Work) -> dict[str, bytes]:
        before = await self._read(runner, work.earlier)
        for command in runner.recipe.keys.format:
            await self._shell(runner, tools, command, command, "")
        return await self._changed(runner, before)

    async def _by_formatters(self, runner: Runner, tools: Resources, work: _Work) -> dict[str, bytes]:
        """Leave a file alone that was not formatted before, or the diff would be full of lines that nobody changed."""
        formatted: dict[str, bytes] = {}
        for formatter, paths in work.by_formatter.items():
            before = await self._read(runner, paths)
            changed = await self._apply(runner, tools, formatter, before)
            if not changed:
                continue
            wanted = await self._those_kept_formatted(runner, tools, formatter, work, changed)
            formatted |= {path: changed[path] for path in wanted}
            await self._checkouts.lay_over({path: formatted.get(path, before[path]) for path in changed})
        return formatted

    async def _those_kept_formatted(
        self, runner: Runner, tools: Resources, formatter: Formatter, work: _Work, paths: Collection[str]
    ) -> list[str]:
        """Try the formatter on the files' earlier versions and on the samples, to see whether the project uses it."""
        earlier = {path: entry for path in paths if (entry := work.earlier[path])}
        samples = work.samples.get(formatter, [])
        await self._checkouts.lay_over(earlier)
        untidy = await self._apply(runner, tools, formatter, await self._read(runner, [*earlier, *samples]))
        has_evidence = bool(earlier or samples) and untidy.keys().isdisjoint(samples)
        if not formatter.is_declared and not has_evidence:
            return []
        return [path for path in paths if path not in untidy]

    async def _apply(
        self, runner: Runner, tools: Resources, formatter: Formatter, files: Mapping[str, bytes]
    ) -> dict[str, bytes]:
        """Run the formatter on these files of the checkout, and return those that it changed."""
        prefix = self._workspace.store.repository.prefix
        paths = [prefix + path for path in files]
        folder = posixpath.relpath(f"/{formatter.folder}", f"/{prefix}")
        for start in range(0, len(paths), _FILES_PER_CALL):
            command = formatter.command_for(paths[start : start + _FILES_PER_CALL])
            await self._shell(runner, tools, formatter.name, command, folder)
        return await self._changed(runner, files)

    async def _shell(self, runner: Runner, tools: Resources, name: str, command: str, folder: str) -> None:
        finished = await runner.shell(command, tools, folder=folder)
        if not finished.ok and self._workspace.backups.news("formatter", [name]):
            why = one_line(finished.output or finished.ending)
            self._run.signal(Notice(f"Some files may stay unformatted, since {name} failed: {why}"))

    async def _read(self, runner: Runner, paths: Collection[str]) -> dict[str, bytes]:
        return await self._workspace.call(lambda _: {path: disk.bytes_at(runner.root_on_disk, path) for path in paths})

    async def _changed(self, runner: Runner, before: Mapping[str, bytes]) -> dict[str, bytes]:
        now = await self._read(runner, before)
        return {path: data for path, data in now.items() if data and data != before[path]}

    async def _commit(
        self, formatted: dict[str, bytes], head: str, commits: Sequence[CommitRecord], runner: Runner
    ) -> list[str]:
        restored = await self._workspace.call(partial(_restored_by_agent, commits, formatted))
        paths = [path for path in formatted if path not in restored]
        if not paths:
            return []

        def write(store: FileStore) -> None:
            changed_since = store.objects.between(head, store.head)  # as when the user has just saved it
            for path in paths:
                if path not in changed_since and store.holds(path, store.files[path]):
                    store.write(path, formatted[path])

        subject = one_line(_SUBJECT + brief_list(paths, 3), LONGEST_SUBJECT)
        label = Label(subject, "command", commits[-1].commit.label.instruction)
        _, effects = await run_guarded(
            self._run, self._workspace, runner, label, None, lambda: self._workspace.call(write)
        )
        self._workspace.end_command(effects)
        return paths


def _work_for(commits: Sequence[CommitRecord], base: str, has_recipe: bool, store: FileStore) -> _Work:
    work = _Work(store.head)
    tree = tree_from_top(store)
    sources = [path for path in sorted(paths_in(commits)) if _is_source(store, path)]
    formatters = {path: formatters_for(tree, store.from_top(path)) for path in sources}
    paths = [path for path in formatters if has_recipe or formatters[path]]
    if not paths:
        return work

    start = start_of(store, base, commits)
    differences = store.objects.between(start, store.head)
    old_names = queries.old_names(store, start, store.head)
    for path in paths:
        if path in differences:
            work.earlier[path], _ = differences[old_names.get(path, path)]
            for formatter in formatters[path]:
                work.by_formatter.setdefault(formatter, []).append(path)
    for formatter, own_paths in work.by_formatter.items():
        if not formatter.is_declared:
            work.samples[formatter] = _samples_beside(store, own_paths[0], formatter, differences)
    return work


def _is_source(store: FileStore, path: str) -> bool:
    entry = store.files.get(path)
    if not entry or entry.mode == disk.LINK or store.deny_rules.against_editing(store.from_top(path)):
        return False
    folders = path.split("/")[:-1]
    return not is_lock_file(path) and _TEST_DATA.isdisjoint(folders) and not any(map(is_dependency, folders))


def _samples_beside(store: FileStore, path: str, formatter: Formatter, changed: Collection[str]) -> list[str]:
    """Return a few files of the same kind that the instruction has not changed, the nearest first."""
    suffix = posixpath.splitext(path)[1]
    others = [
        other for other in store.files if other.endswith(suffix) and within(store.from_top(other), formatter.folder)
    ]
    others = [other for other in others if other not in changed and not other.endswith("__init__.py")]
    others.sort(key=lambda other: -len(posixpath.commonpath([other, path])))
    return [other for other in others[: _SAMPLES * 2] if _is_source(store, other)][:_SAMPLES]


def _restored_by_agent(commits: Sequence[CommitRecord], paths: Collection[str], store: FileStore) -> set[str]:
    """Return the files that the agent has changed back after they were formatted, as when that broke a test."""
    restored = set()
    for record in commits:
        if not record.commit.label.subject.startswith(_SUBJECT) or set(paths).isdisjoint(record.commit.paths):
            continue
        for path, (old, _) in store.objects.between(record.parent, record.commit.hash).items():
            if path in paths and old == store.files.get(path):
                restored.add(path)
    return restored
