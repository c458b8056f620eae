"""The task's requirements, and the tests that agents link to them."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of
from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.text import brief_list

# Kiro puts a star after the box of an optional item, and a dash in that of one that is begun.
BOX = r"\[(?P<mark>[\sxX✓✔~/>-]?)\](?!\()(?:\\?\*(?=\s))?\s*+(?=\S)"
TICKS = ("x", "X", "✓", "✔")
_MARKER = r"(?:[-*+•–]|\d++[.)])"
_FENCE = re.compile(r"[ \t]*+(```|~~~)")
_ITEM = re.compile(rf"(?P<indent>\s*+){_MARKER}\s*+{BOX}(?P<text>\S.*)")
_WRAPPED = re.compile(rf"[ \t]++(?!{_MARKER}(?:[\s\[]|$)|```|~~~)\S")


class Item(NamedTuple):
    last_line: int
    text: str
    is_ticked: bool


def items(task: str) -> Iterator[Item]:
    """The checklist lines outside code blocks."""
    lines = task.split("\n")
    fences = [found[1] if (found := _FENCE.match(line)) else "" for line in lines]
    last_of = {fence: index for index, fence in enumerate(fences)}
    index = 0
    while index < len(lines):
        if (fence := fences[index]) and last_of[fence] > index and "`" not in lines[index].lstrip()[3:]:
            index = fences.index(fence, index + 1)
        elif item := _ITEM.match(lines[index]):
            parts = [item["text"]]
            indent = item["indent"]
            while index + 1 < len(lines) and lines[index + 1].startswith(indent):
                if not _WRAPPED.match(lines[index + 1], len(indent)):
                    break
                parts.append(lines[index := index + 1])
            yield Item(index, " ".join(part.strip() for part in parts), item["mark"] in TICKS)
        index += 1


def checklist(task: str) -> tuple[Requirement, ...]:
    """A ticked line is no requirement. It keeps its number, so that ticking one moves no other."""
    found = list(items(task))
    if len(found) > limits.REQUIREMENTS:
        raise Refusal(f"The task has over {limits.REQUIREMENTS:,} checklist lines. Split it into several runs.")
    return tuple(Requirement(f"R{number}", item.text) for number, item in enumerate(found, 1) if not item.is_ticked)


def wording(requirement: Requirement) -> str:
    """As its line reads. A stored run may have kept the star of `[ ]*`."""
    return requirement.text.removeprefix("* ")


def with_ids(task: str, requirements: Sequence[Requirement]) -> tuple[str, list[Requirement]]:
    """The task with each checklist line's id after it, and the requirements that it does not have."""
    ids: defaultdict[str, deque[str]] = defaultdict(deque)
    for requirement in requirements:
        ids[wording(requirement)].append(requirement.id)
    lines = task.split("\n")
    for index, text, _ in sorted(items(task), key=lambda item: item.is_ticked):
        if ids[text]:
            lines[index] = f"{lines[index].rstrip()} ({ids[text].popleft()})"
    others = {name for names in ids.values() for name in names}
    return "\n".join(lines), [requirement for requirement in requirements if requirement.id in others]


def listed(requirements: Iterable[Requirement]) -> str:
    return "\n".join(f"{requirement.id}: {requirement.text}" for requirement in requirements)


def check_known(names: Iterable[str], requirements: Iterable[Requirement]) -> None:
    known = dict.fromkeys(requirement.id for requirement in requirements)
    if unknown := [name for name in names if name not in known]:
        raise CallError(
            f"No such requirement: {brief_list(unknown)}. The requirements are: {brief_list(known, 40) or 'none'}."
        )


def tests_named(name: str, state: State) -> list[str]:
    """The passing tests that an agent means: an id, its last parts, a group, or all cases of a parametrised test."""

    def is_meant(test: str) -> bool:
        # An agent may leave out the groups, or name a file where the runner gives none.
        own_file, _, parts = function_of(test).partition("::")
        named_file, _, title = name.rpartition("::")
        is_in_file = named_file == own_file or not file_of(test)
        return (
            name == test
            or f"::{function_of(test)}".endswith((f"::{name}", f" > {name}"))
            or (is_in_file and title in (title_of(test), parts, test))
            or f"::{name} > " in f"::{test}"
        )

    def matches(tests: Iterable[str]) -> list[str]:
        return sorted(filter(is_meant, tests))

    passing = state.passing
    if state.position.checked and matches(state.position.checked.failing):
        raise CallError(f"Evidence refused: {name} does not pass.")
    if found := [name] if name in passing else matches(passing):
        return found
    nearby = [test for test in sorted(passing) if test.partition("::")[0] == name.partition("::")[0]] or sorted(passing)
    raise CallError(f"Evidence refused: no passing test is called {name}. Passing: {brief_list(nearby, 12) or 'none'}.")
