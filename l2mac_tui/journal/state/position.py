"""The part of the state that says how far the work has come in the work tree, or in one lane."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent

# Why a file changed without the agent: the user edited it, a rollback restored it, or another lane landed.
Cause = Literal["edited", "restored", "landed"]


@dataclass(slots=True)
class Allowance:
    """These counts halt an agent that gets nowhere.

    They start again with each instruction, and when the user resumes from a halt.
    """

    turns: int = 0
    restarts_without_change: int = 0
    repeats: int = 0  # replies in a row that repeated an earlier one
    fingerprints: set[str] = field(default_factory=set)  # of the earlier replies


@dataclass(slots=True)
class Position:
    """A position is where one agent stands: its files, its context, what it has begun and how its checks went."""

    head: str
    agent: Agent | None = None
    intent: ev.Intent | None = None  # what has begun, and has not yet been committed or settled
    halt: ev.Halted | None = None
    halt_is_lifted: bool = False  # the setting that caused the halt has changed, or its question is answered
    allowance: Allowance = field(default_factory=Allowance)
    fallbacks: tuple[ev.FellBack, ...] = ()  # the models that the job in hand has left behind
    changed_outside: dict[str, Cause] = field(default_factory=dict)  # by path, until the agent is told
    checked: ev.Checked | None = None  # the latest round of checks
    checks_reusable: bool = False
    changed_since_checks: set[str] = field(default_factory=set)  # by the user, so that `checked` may be out of date
    written_since_checks: set[str] = field(default_factory=set)  # by agents

    @property
    def unchecked(self) -> list[str]:
        """Return the files that have changed since the latest checks."""
        return sorted(self.changed_since_checks | self.written_since_checks)

    @property
    def is_asking(self) -> bool:
        """Tell whether the agent has halted with a question for the user."""
        return self.halt is not None and self.halt.kind == "question"

    @property
    def awaits_answer(self) -> bool:
        return self.is_asking and not self.halt_is_lifted

    def note_outside_changes(self, paths: Sequence[str], cause: Cause) -> None:
        self.changed_outside |= dict.fromkeys(paths, cause)
        if self.checked:
            self.changed_since_checks.update(paths)

    def end_agent(self) -> None:
        """Drop the agent, and with it any halt. The next job starts on its first model."""
        self.agent = None
        self.fallbacks = ()
        self.halt = None
