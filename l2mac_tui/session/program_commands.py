"""The user's commands that change the program. Instructions are named by id, since the state may be rebuilt."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.program import comments, registry, replanning, reviewing, task_file
from l2mac_tui.program.task_file import Task
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points
from l2mac_tui.session.attachments import NO_ATTACHMENTS, Attachments, find_attachments
from l2mac_tui.session.attempts import Attempt
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.history_commands import HistoryCommands
from l2mac_tui.session.rollback import Scope
from l2mac_tui.text import sendable, unix_lines

DEMO_ONLY = "The demo runs its scripted model only. Start a run of your own to use another."


def _as_stored(task: Task | None) -> Task | None:
    if task is None:
        return None
    return task._replace(text=task_file.as_stored(task.text))


class ProgramCommands:
    def __init__(self, run: MainRun, driver: Driver, history: HistoryCommands, root: Path) -> None:
        self._root = root
        self._run = run
        self._driver = driver
        self._history = history
        self.has_asked_for_agent = False  # the user has asked for the planner or the reviewer since the run was opened

    def check_model(self, choice: str | None) -> None:
        if not choice:
            return
        if self._run.state.start.demo:
            raise Refusal(DEMO_ONLY)
        check_usable(choice, self._run.state.settings)

    async def edit(
        self, name: str, title: str, text: str, *, model: str | None = None, drop_writes: bool = False
    ) -> None:
        """Change an instruction. An empty `model` means the run's model, and None leaves the model as it is."""
        attachments = await self.attachments_of(text, self._find(name).text)
        await self._change(name, lambda instruction: registry.edit(instruction, title, text, model), attachments)
        lane = self._run.state.lanes.get(name)
        if lane and lane.position.halt and self._driver.busy:
            self._run.record(ev.InLane(name, ev.Resumed()))
        if drop_writes and self._find(name).starts:
            latest_start = points.start_of(self._run, self._find(name), attempt=-1)
            await self._history.roll_back(latest_start, Scope(keep_mine=True, trust_commands=True))

    async def try_again(self, name: str, title: str, text: str, model: str, *, keep_mine: bool) -> None:
        """Go back to the instruction's start, and give it these words. The attempt so far stays in the journal."""
        instruction = self._find(name)
        edited = registry.edit(instruction, title, text, model)
        attachments = await self.attachments_of(text, instruction.text)
        start = points.start_of(self._run, instruction)
        await self._history.roll_back(start, Scope(keep_mine=keep_mine, trust_commands=True))
        if self._find(name).status == "skipped":
            self._run.record(ev.Skipped(name, False))
        if not self._is_worded_as(name, edited.draft):
            attachments.record_with(self._run, edited)

    async def keep_attempt(self, name: str, attempt: Attempt, scope: Scope) -> None:
        await self._history.roll_back(attempt.point, scope)
        # A rollback never undoes the user's words, so the attempt's own words need an event.
        if not scope.files_only and not self._is_worded_as(name, attempt.draft):
            self._run.record(ev.WordsRestored(name, attempt.draft))

    def comments_as_instruction(self) -> ev.Draft:
        return comments.as_instruction(list(self._run.state.reading.comments.values()))

    def add_for_comments(self, title: str, text: str, model: str, attachments: Attachments = NO_ATTACHMENTS) -> str:
        """Add a last instruction in place of the user's comments, and return its id."""
        state = self._run.state
        instructions = state.registry.instructions
        last = instructions[-1] if instructions else None
        added = registry.add(state, title, text, last, model)
        if state.registry.has_waits:
            still_open = tuple(item.id for item in instructions if item.is_open)
            added = replace(added, draft=replace(added.draft, after=still_open))
        deletions = [ev.Commented(key, None) for key in state.reading.comments]
        attachments.record_with(self._run, added, *deletions)
        return added.instruction

    def check_can_add(self) -> None:
        registry.check_room(self._run.state)

    def add(
        self,
        title: str,
        text: str,
        after: str | None = None,
        model: str = "",
        attachments: Attachments = NO_ATTACHMENTS,
    ) -> str:
        """Add an instruction, and return its id."""
        previous = self._find(after) if after else None
        added = registry.add(self._run.state, title, text, previous, model)
        attachments.record_with(self._run, added)
        return added.instruction

    async def add_fix(self, faulty: str, problem: str) -> str:
        """Add an instruction that fixes a problem in another one's work, and return its id."""
        attachments = await self.attachments_of(problem)
        diff = ""
        span = self._run.state.history.span_of(faulty)
        if span:
            diff = await self._history.diff(span)
        added = registry.fix(self._run.state, self._find(faulty), problem, diff)
        attachments.record_with(self._run, added)
        return added.instruction

    def check_can_delete(self, name: str) -> None:
        registry.delete(self._find(name))

    async def delete(self, name: str) -> None:
        await self._change(name, registry.delete)

    async def toggle_skip(self, name: str) -> None:
        await self._change(name, registry.toggle_skip)

    def move(self, name: str, step: int) -> None:
        events = registry.move(self._run.state, self._find(name), step)
        self._run.record(*events)

    def waits_change(self, name: str, typed: str) -> ev.WaitsSet | None:
        """Return the event that makes the instruction wait for the typed positions, or None if it already does.

        Refuse positions that it cannot wait for.
        """
        return registry.wait_for(self._run.state, self._find(name), typed)

    def set_waits(self, name: str, typed: str) -> None:
        event = self.waits_change(name, typed)
        if event:
            self._run.record(event)

    def run_again(self, name: str) -> None:
        self._run.record(registry.run_again(self._find(name)))

    def toggle_breakpoint(self, name: str) -> None:
        self._run.record(ev.BreakpointSet(name, not self._find(name).breakpoint))

    def check_can_replan(self, words: str | None = None, task: Task | None = None) -> None:
        if self._run.state.start.demo:
            raise Refusal("The demo's scripted model knows only one plan. Start a run of your own to plan again.")
        if words is not None:
            replanning.ask(self._run.state, words, _as_stored(task))

    async def replan(self, words: str, task: Task | None = None, folders: Sequence[Path] = ()) -> None:
        """Give the next turn to the planner. `task` replaces the run's task, and its links start in `folders`."""
        words = sendable(redact(unix_lines(words)))
        task = _as_stored(task)
        self.check_can_replan(words, task)
        text = f"{words}\n{task.text if task and task.text != self._run.state.task else ''}"
        if task and task.file:
            folders = [*folders, (self._root / task.file.path).parent]
        attachments = await asyncio.to_thread(find_attachments, text, self._root, folders, refusing=False)
        # Outside edits are not saved first, so that the user's words are kept even if git is in the way.
        async with self._driver.exclusive(saving=False):
            await self._history.keep_lanes()
            asked = replanning.ask(self._run.state, words, task)
            answers = self._answers_to_pending_calls("the user asked for a new plan.")
            attachments.record_with(self._run, *answers, asked)
        self.has_asked_for_agent = True

    def review(self, *, fix: bool = True) -> None:
        """Ask for a review. The reviewer starts once no instruction is left."""
        asked = reviewing.ask(self._run.state, fix=fix)
        if asked:
            self._run.record(asked)
        self.has_asked_for_agent = True

    async def stop_review(self) -> None:
        """End the review. Its verdicts stay, and so do the instructions that it has added."""
        reviewing.stop(self._run.state)  # if this refuses, no agent is interrupted
        if self._run.state.reviewing:
            await self._driver.interrupt()
        answers = []
        if self._run.state.review.batch:
            answers = self._answers_to_pending_calls("the user ended this review.")
        self._run.record(*answers, reviewing.stop(self._run.state))

    def remove_note(self, number: int) -> None:
        self._run.record(registry.remove_note(self._run.state, number))

    def _find(self, name: str) -> Instruction:
        instruction = self._run.state.registry.by_id.get(name)
        if instruction is None:
            raise Refusal("That instruction is no longer in the program.")
        return instruction

    async def attachments_of(self, text: str, earlier: str = "") -> Attachments:
        """Load the pictures that an instruction names. A bad one is no refusal, which would lose the typed words."""
        return await asyncio.to_thread(find_attachments, text, self._root, refusing=False, earlier=earlier)

    async def _change(
        self, name: str, event_for: Callable[[Instruction], ev.Event], attachments: Attachments = NO_ATTACHMENTS
    ) -> None:
        """Record a change to an instruction, after interrupting any agent that is at work on it."""
        event_for(self._find(name))  # if this refuses, no agent is interrupted
        async with self._driver.holding(name):
            attachments.record_with(self._run, event_for(self._find(name)))

    def _is_worded_as(self, name: str, draft: ev.Draft) -> bool:
        now = self._find(name)
        return (draft.title, draft.text, draft.model) == (now.title, now.text, now.model)

    def _answers_to_pending_calls(self, reason: str) -> list[ev.CallEnded]:
        """Return a result for each tool call that the agent is waiting on, which says why it was not run."""
        agent = self._run.state.position.agent
        pending = agent.pending if agent else []
        return not_run(self._run.journal, pending, reason)
