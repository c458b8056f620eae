"""The part of the state that is the program: its instructions, and which waits for which."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Literal

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.copying import shallow_copy
from l2mac_tui.text import fingerprint

Status = Literal["pending", "active", "done", "skipped"]
_OPEN = ("pending", "active")


@dataclass(slots=True)
class Revision:
    author: ev.Author
    reason: str
    before: str  # the earlier title and text; empty if the revision added the instruction


@dataclass(slots=True)
class Instruction:
    id: str
    title: str
    text: str
    covers: tuple[str, ...]  # the ids of requirements
    author: ev.Author
    model: str | None = None
    reads: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None  # the ids of those that it waits for; None means the one before it
    status: Status = "pending"
    breakpoint: bool = False
    starts: list[int] = field(default_factory=list)  # the event just before each time it became active
    given: ev.Draft | None = None  # its words as its last agent got them
    completion: ev.Completed | None = None
    checked: ev.Checked | None = None  # the latest checks when it was completed
    tests_passing: int | None = None
    revisions: list[Revision] = field(default_factory=list)

    @property
    def draft(self) -> ev.Draft:
        return ev.Draft(self.title, self.text, self.covers, self.model, self.reads, self.after)

    @property
    def wording(self) -> str:
        """Return a fingerprint of the title and text."""
        return fingerprint(f"{self.title}\n{self.text}")

    @property
    def is_open(self) -> bool:
        return self.status in _OPEN

    @property
    def is_waiting(self) -> bool:
        return self.status in ("pending", "skipped")


_FIELDS_OF = attrgetter(*(each.name for each in fields(Instruction)))  # several times quicker than `copy`


@dataclass(slots=True)
class Registry:
    """The instruction registry holds the program."""

    planned_at: int | None = None  # the event of the first plan
    instructions: list[Instruction] = field(default_factory=list)
    by_id: dict[str, Instruction] = field(default_factory=dict)
    ids_given: int = 0  # the highest number in an instruction's id so far, so that none is used again
    requirements_given: int = 0  # the same, for requirements
    replan: ev.ReplanAsked | None = None  # until the planner has answered
    replans: list[tuple[int, ev.ReplanAsked]] = field(default_factory=list)  # each with the event before it
    outdated: list[ev.Outdated] = field(default_factory=list)
    # The requests and the plans for them that the latest work is for. A request that finds no work left starts anew.
    in_hand: list[ev.ReplanAsked | ev.Planned] = field(default_factory=list)
    proposed_checks: tuple[str, ...] = ()
    standing_files: tuple[str, ...] = ()  # those that the planner named
    plan_sent_back: bool = False
    closing_added: bool = False  # no further instruction is to be added for the requirements that are still open
    idle_instructions: int = 0  # how many in a row were added by an agent, and completed with no change
    completed: list[str] = field(default_factory=list)  # ids, in the order of completion

    def copy(self) -> "Registry":
        registry = shallow_copy(self)
        registry.instructions = [Instruction(*_FIELDS_OF(item)) for item in self.instructions]
        registry.by_id = {item.id: item for item in registry.instructions}
        return registry

    @property
    def started(self) -> bool:
        return any(item.starts for item in self.instructions)

    def started_after(self, seq: int) -> bool:
        """Tell whether any instruction has started since that event."""
        return any(max(item.starts) > seq for item in self.instructions if item.starts)

    def replaceable(self) -> list[Instruction]:
        """Return the instructions that a new plan would replace."""
        return [item for item in self.instructions if item.is_open and item.author != "user" and not item.completion]

    def staying(self) -> list[Instruction]:
        """Return the instructions that a new plan would keep, without the skipped ones."""
        replaced = {item.id for item in self.replaceable()}
        return [item for item in self.instructions if item.id not in replaced and item.status != "skipped"]

    def number_of(self, instruction: str | None) -> int | None:
        """Return the number, from 1, by which the user knows the instruction with this id."""
        for number, item in enumerate(self.instructions, 1):
            if item.id == instruction:
                return number
        return None

    def _index_of(self, item: Instruction) -> int:
        number = self.number_of(item.id) or 1
        return number - 1

    def numbered(self, number: int) -> Instruction:
        """Return the instruction that the user means by this number."""
        count = len(self.instructions)
        if not 1 <= number <= count:
            raise Refusal(f"There is no instruction {number}: the program has {count}, counted from 1.")
        return self.instructions[number - 1]

    def id_after(self, instruction: Instruction) -> str | None:
        following = self.instructions[self.number_of(instruction.id) :]
        if not following:
            return None
        return following[0].id

    def new_ids(self, drafts: list[ev.Draft]) -> dict[str, ev.Draft]:
        """Return the drafts by the ids that they would get."""
        return {f"i{number}": draft for number, draft in enumerate(drafts, self.ids_given + 1)}

    def drafts(self) -> list[ev.Draft]:
        """Return the program as it would be written down for another run: renumbered, and with nothing skipped."""
        kept = [item for item in self.instructions if item.status != "skipped"]
        new_ids = {item.id: f"i{number}" for number, item in enumerate(kept, 1)}
        drafts = []
        previous: tuple[str, ...] = ()
        for index, item in enumerate(self.instructions):
            if item.status == "skipped":
                continue
            after = tuple(new_ids[other.id] for other in self.waits_of(item, index))
            if item.after is None and after == previous:  # the order of the list says it already
                drafts.append(item.draft)
            else:
                drafts.append(replace(item.draft, after=after))
            previous = (new_ids[item.id],)
        return drafts

    @property
    def has_waits(self) -> bool:
        """Tell whether the program is more than a plain list."""
        return any(item.after is not None for item in self.instructions)

    def after_of(self, item: Instruction, index: int | None = None) -> tuple[str, ...]:
        """Return the ids that the instruction names or, if it names none, that of the one before it.

        Pass its `index` to spare a search.
        """
        if item.after is not None:
            return tuple(name for name in item.after if name in self.by_id)  # a rollback may have taken one away
        if index is None:
            index = self._index_of(item)
        if index == 0:
            return ()
        return (self.instructions[index - 1].id,)

    def positions_of(self, item: Instruction) -> list[int] | None:
        """Return the instruction's `after` as the user writes it, with numbers in place of ids."""
        if item.after is None:
            return None
        return [self.number_of(name) or 0 for name in self.after_of(item)]

    def waits_of(self, item: Instruction, index: int | None = None) -> list[Instruction]:
        """Return the instructions that this one waits for. A skipped one gives way to those that it waited for."""
        found = []
        queue = list(self.after_of(item, index))
        visited = {item.id}
        for name in queue:
            if name in visited:
                continue
            visited.add(name)
            other = self.by_id[name]
            if other.status == "skipped":
                queue += self.after_of(other)
            else:
                found.append(other)
        return found

    def ready(self) -> Iterator[Instruction]:
        """Yield the open instructions that wait for nothing.

        A rollback can leave instructions that wait for each other. The first open one then breaks the cycle.
        """
        first_open = None
        is_any_ready = False
        for index, item in enumerate(self.instructions):
            if item.status not in _OPEN:  # this runs often, over thousands that are done
                continue
            if first_open is None:
                first_open = item
            if item.status == "active" or not any(other.is_open for other in self.waits_of(item, index)):
                is_any_ready = True
                yield item
        if first_open and not is_any_ready:
            yield first_open

    def insert(self, item: Instruction, before: str | None) -> None:
        """Insert the instruction before the one with that id or, if there is none, at the end."""
        if before and (number := self.number_of(before)):
            self.instructions.insert(number - 1, item)
        else:
            self.instructions.append(item)

    def remove(self, item: Instruction) -> None:
        """Remove the instruction. Those that waited for it now wait for what it waited for."""
        index = self._index_of(item)
        inherited = self.after_of(item, index)
        for other_index, other in enumerate(self.instructions):
            if other.after is None:
                if other_index == index + 1:
                    other.after = item.after
            elif item.id in other.after:
                remaining = [name for name in other.after if name != item.id]
                other.after = tuple(dict.fromkeys([*remaining, *inherited]))
        del self.instructions[index]
        del self.by_id[item.id]

    def extend_waits(self, first: str, last: str) -> None:
        """Make those that wait for `first` wait also for `last`, which continues its work."""
        for other in self.instructions:
            if other.after and first in other.after and other.status == "pending":
                other.after = (*other.after, last)
