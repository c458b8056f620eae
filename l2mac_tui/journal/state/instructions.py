"""The part of the state that is the program: its instructions, and which waits for which."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Literal

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.copying import shallow_copy
from l2mac_tui.text import fingerprint

Status = Literal["pending", "active", "done", "skipped"]


@dataclass(slots=True)
class Revision:
    author: ev.Author
    reason: str
    before: str


@dataclass(slots=True)
class Instruction:
    id: str
    title: str
    text: str
    covers: tuple[str, ...]
    author: ev.Author
    model: str | None = None
    reads: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None
    status: Status = "pending"
    breakpoint: bool = False
    starts: list[int] = field(default_factory=list)  # the event just before each time it became active
    given: ev.Draft | None = None  # as its last agent got it
    completion: ev.Completed | None = None
    checked: ev.Checked | None = None
    tests_passing: int | None = None
    revisions: list[Revision] = field(default_factory=list)

    @property
    def draft(self) -> ev.Draft:
        return ev.Draft(self.title, self.text, self.covers, self.model, self.reads, self.after)

    @property
    def wording(self) -> str:
        return fingerprint(f"{self.title}\n{self.text}")

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "active")

    @property
    def is_waiting(self) -> bool:
        return self.status in ("pending", "skipped")


@dataclass(slots=True)
class Registry:
    """The program."""

    planned_at: int | None = None
    instructions: list[Instruction] = field(default_factory=list)
    by_id: dict[str, Instruction] = field(default_factory=dict)
    ids_given: int = 0
    requirements_given: int = 0  # the highest number in an id so far, so that none is used again
    replan: ev.ReplanAsked | None = None  # until the planner has answered
    replans: list[tuple[int, ev.ReplanAsked]] = field(default_factory=list)  # each with the event before it
    proposed_checks: tuple[str, ...] = ()
    standing_files: tuple[str, ...] = ()  # that the planner named
    plan_sent_back: bool = False
    closing_added: bool = False
    idle_instructions: int = 0  # in a row: added by an agent, and completed with no change
    completed: list[str] = field(default_factory=list)  # ids, in the order in which that happened

    def copy(self) -> "Registry":
        registry = shallow_copy(self)
        registry.instructions = [copy(item) for item in self.instructions]
        registry.by_id = {item.id: item for item in registry.instructions}
        return registry

    @property
    def started(self) -> bool:
        return any(item.starts for item in self.instructions)

    def replaceable(self) -> list[Instruction]:
        """What a new plan takes the place of."""
        return [item for item in self.instructions if item.is_open and item.author != "user" and not item.completion]

    def staying(self) -> list[Instruction]:
        going = {item.id for item in self.replaceable()}
        return [item for item in self.instructions if item.id not in going and item.status != "skipped"]

    def number_of(self, instruction: str | None) -> int | None:
        return next((number for number, item in enumerate(self.instructions, 1) if item.id == instruction), None)

    def numbered(self, number: int) -> Instruction:
        """Return the instruction that the user means by this number."""
        if not 1 <= number <= len(self.instructions):
            raise Refusal(
                f"There is no instruction {number}: the program has {len(self.instructions)}, counted from 1."
            )
        return self.instructions[number - 1]

    def id_after(self, instruction: Instruction) -> str | None:
        following = self.instructions[self.number_of(instruction.id) :]
        return following[0].id if following else None

    def new_ids(self, drafts: list[ev.Draft]) -> dict[str, ev.Draft]:
        return {f"i{number}": draft for number, draft in enumerate(drafts, self.ids_given + 1)}

    def drafts(self) -> list[ev.Draft]:
        """The program as it would be written down for another run."""
        kept = [(index, item) for index, item in enumerate(self.instructions) if item.status != "skipped"]
        ids = {item.id: f"i{number}" for number, (_, item) in enumerate(kept, 1)}
        drafts = []
        for number, (index, item) in enumerate(kept):
            after = tuple(ids[other.id] for other in self.waits_of(item, index))
            is_implied = item.after is None and after == ((f"i{number}",) if number else ())
            drafts.append(replace(item.draft, after=None if is_implied else after))
        return drafts

    @property
    def has_waits(self) -> bool:
        """Whether it is more than a plain list."""
        return any(item.after is not None for item in self.instructions)

    def after_of(self, item: Instruction, index: int | None = None) -> tuple[str, ...]:
        """Those that it names or, if it names none, the one before it. Its `index` spares a search."""
        if item.after is not None:
            return tuple(name for name in item.after if name in self.by_id)  # a rollback may have taken one away
        index = (self.number_of(item.id) or 1) - 1 if index is None else index
        return (self.instructions[index - 1].id,) if index else ()

    def positions_of(self, item: Instruction) -> list[int] | None:
        """Its `after`, as it is written."""
        return None if item.after is None else [self.number_of(name) or 0 for name in self.after_of(item)]

    def waits_of(self, item: Instruction, index: int | None = None) -> list[Instruction]:
        """In place of one that is skipped, those that it waited for."""
        found = []
        names = list(self.after_of(item, index))
        met = {item.id}
        for name in names:
            if name not in met:
                met.add(name)
                if (other := self.by_id[name]).status == "skipped":
                    names += self.after_of(other)
                else:
                    found.append(other)
        return found

    def ready(self) -> Iterator[Instruction]:
        """The open ones that wait for nothing. Where a rollback has left a circle, the first breaks it."""
        first = None
        is_found = False
        for index, item in enumerate(self.instructions):
            if item.is_open:
                first = first or item
                if item.status == "active" or not any(other.is_open for other in self.waits_of(item, index)):
                    is_found = True
                    yield item
        if first and not is_found:
            yield first

    def insert(self, item: Instruction, before: str | None) -> None:
        number = self.number_of(before) if before else None
        self.instructions.insert(number - 1 if number else len(self.instructions), item)

    def remove(self, item: Instruction) -> None:
        """Whoever waited for it waits for what it did."""
        index = (self.number_of(item.id) or 1) - 1
        inherited = self.after_of(item, index)
        for place, other in enumerate(self.instructions):
            if other.after is not None and item.id in other.after:
                other.after = tuple(dict.fromkeys([*(name for name in other.after if name != item.id), *inherited]))
            elif other.after is None and place == index + 1:
                other.after = item.after
        del self.instructions[index], self.by_id[item.id]

    def put_behind(self, first: str, last: str) -> None:
        """For instructions that carry on the work of `first`: whoever waits for that waits for them too."""
        for other in self.instructions:
            if other.after and first in other.after and other.status == "pending":
                other.after = (*other.after, last)
