"""The user's commands that change the program. Instructions are named by id, since the state may be rebuilt."""

from collections.abc import Callable
from dataclasses import replace

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.program import comments, registry, replanning, reviewing
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points, rollback
from l2mac_tui.session.attempts import Attempt
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.history_commands import HistoryCommands
from l2mac_tui.text import sendable, unix_lines

DEMO_ONLY = "The demo runs its scripted model only. Start a run of your own to use another."
_KEEPING_MINE = rollback.Scope(keep_mine=True, trust_commands=True)


class ProgramCommands:
    def __init__(self, run: MainRun, driver: Driver, history: HistoryCommands) -> None:
        self._run = run
        self._driver = driver
        self._history = history
        self.has_asked_for_agent = False  # the planner or the reviewer, since the run was opened

    def _find(self, name: str) -> Instruction:
        if (instruction := self._run.state.registry.by_id.get(name)) is None:
            raise Refusal("That instruction is no longer in the program.")
        return instruction

    async def _change(self, name: str, change: Callable[[Instruction], ev.Event]) -> None:
        """A change to an instruction in hand interrupts its agent first, unless it is refused."""
        change(self._find(name))
        async with self._driver.holding(name):
            self._run.record(change(self._find(name)))

    def check_model(self, choice: str | None) -> None:
        if choice and self._run.state.start.demo:
            raise Refusal(DEMO_ONLY)
        if choice:
            check_usable(choice, self._run.state.settings)

    async def edit(
        self, name: str, title: str, text: str, *, model: str | None = None, drop_writes: bool = False
    ) -> None:
        """An empty `model` is the run's, and None leaves it as it is."""
        await self._change(name, lambda instruction: registry.edit(instruction, title, text, model))
        if (lane := self._run.state.lanes.get(name)) and lane.position.halt and self._driver.busy:
            self._run.record(ev.InLane(name, ev.Resumed()))
        if drop_writes and self._find(name).starts:
            start = points.start_of(self._run, self._find(name), -1)
            await self._history.roll_back(start, _KEEPING_MINE)

    async def try_again(self, name: str, title: str, text: str, model: str, *, keep_mine: bool) -> None:
        """Goes back to its start. The attempt so far stays in the journal."""
        edited = registry.edit(item := self._find(name), title, text, model)
        await self._history.roll_back(points.start_of(self._run, item), replace(_KEEPING_MINE, keep_mine=keep_mine))
        if self._find(name).status == "skipped":
            self._run.record(ev.Skipped(name, False))
        if not self._is_worded_as(name, edited.draft):
            self._run.record(edited)

    async def keep_attempt(self, name: str, attempt: Attempt, scope: rollback.Scope) -> None:
        await self._history.roll_back(attempt.point, scope)
        if not scope.files_only and not self._is_worded_as(name, attempt.draft):  # no rollback undoes the user's words
            self._run.record(ev.WordsRestored(name, attempt.draft))

    def _is_worded_as(self, name: str, draft: ev.Draft) -> bool:
        now = self._find(name)
        return (draft.title, draft.text, draft.model) == (now.title, now.text, now.model)

    def comment(self, comment: ev.Comment, key: int | None = None) -> None:
        """With the `key` of an earlier one it replaces that or, with no text, deletes it."""
        written = replace(comment, text=sendable(redact(comment.text)).strip(), code=sendable(redact(comment.code)))
        self._run.record(ev.Commented(key or self._run.state.seq, written if written.text else None))

    def comments_as_instruction(self) -> ev.Draft:
        return comments.as_instruction(list(self._run.state.reading.comments.values()))

    def add_for_comments(self, title: str, text: str, model: str) -> str:
        state = self._run.state
        items = state.registry.instructions
        added = registry.add(state, title, text, items[-1] if items else None, model)
        if state.registry.has_waits:
            added = replace(added, draft=replace(added.draft, after=tuple(item.id for item in items if item.is_open)))
        self._run.record(added, *(ev.Commented(key, None) for key in state.reading.comments))
        return added.instruction

    def check_can_add(self) -> None:
        registry.check_room(self._run.state)

    def add(self, title: str, text: str, after: str | None = None, model: str = "") -> str:
        """Returns the new instruction's id."""
        self._run.record(
            added := registry.add(self._run.state, title, text, self._find(after) if after else None, model)
        )
        return added.instruction

    async def add_fix(self, faulty: str, problem: str) -> str:
        span = self._run.state.history.span_of(faulty)
        diff = await self._history.diff(span) if span else ""
        self._run.record(added := registry.fix(self._run.state, self._find(faulty), problem, diff))
        return added.instruction

    def check_can_delete(self, name: str) -> None:
        registry.delete(self._find(name))

    async def delete(self, name: str) -> None:
        await self._change(name, registry.delete)

    async def toggle_skip(self, name: str) -> None:
        await self._change(name, registry.toggle_skip)

    def move(self, name: str, step: int) -> None:
        self._run.record(*registry.move(self._run.state, self._find(name), step))

    def waits_change(self, name: str, typed: str) -> ev.WaitsSet | None:
        """Refuses positions that cannot be. None if they are as before."""
        return registry.wait_for(self._run.state, self._find(name), typed)

    def set_waits(self, name: str, typed: str) -> None:
        if event := self.waits_change(name, typed):
            self._run.record(event)

    def run_again(self, name: str) -> None:
        self._run.record(registry.run_again(self._find(name)))

    def toggle_breakpoint(self, name: str) -> None:
        self._run.record(ev.BreakpointSet(name, not self._find(name).breakpoint))

    def check_can_replan(self, words: str | None = None, task: str | None = None) -> None:
        if self._run.state.start.demo:
            raise Refusal("The demo's scripted model knows only one plan. Start a run of your own to plan again.")
        if words is not None:
            replanning.ask(self._run.state, words, task)

    async def replan(self, words: str, task: str | None = None) -> None:
        """The planner takes the next turn. `task` replaces the run's task."""
        words = sendable(redact(unix_lines(words)))
        task = task and sendable(redact(unix_lines(task)))
        self.check_can_replan(words, task)
        async with self._driver.exclusive(saving=False):  # the words are kept even if git is then in the way
            await self._history.keep_lanes()
            state = self._run.state
            waiting = state.position.agent.pending if state.position.agent else []
            asked = replanning.ask(state, words, task)
            self._run.record(*not_run(self._run.journal, waiting, "the user asked for a new plan."), asked)
        self.has_asked_for_agent = True

    def review(self, *, fix: bool = True) -> None:
        """The reviewer starts once no instruction is left."""
        if asked := reviewing.ask(self._run.state, fix=fix):
            self._run.record(asked)
        self.has_asked_for_agent = True

    async def stop_review(self) -> None:
        """Its verdicts stay, and so do the instructions that it has added."""
        reviewing.stop(self._run.state)
        if self._run.state.reviewing:
            await self._driver.interrupt()
        state = self._run.state
        waiting = state.position.agent.pending if state.position.agent and state.review.batch else []
        self._run.record(*not_run(self._run.journal, waiting, "the user ended this review."), reviewing.stop(state))

    def remove_note(self, number: int) -> None:
        self._run.record(registry.remove_note(self._run.state, number))
