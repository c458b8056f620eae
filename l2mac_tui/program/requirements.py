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

# Kiro puts a star after the box of an optional item, and a dash in the box of one that is begun.
BOX = r"\[(?P<mark>[\sxX✓✔~/>-]?)\](?!\()(?:\\?\*(?=\s))?\s*+(?=\S)"
TICKS = ("x", "X", "✓", "✔")
_MARKER = r"(?:[-*+•–]|\d++[.)])"
_FENCE = re.compile(r"[ \t]*+(```|~~~)")
_ITEM = re.compile(rf"(?P<indent>\s*+){_MARKER}\s*+{BOX}(?P<text>\S.*)")
_WRAPPED = re.compile(rf"[ \t]++(?!{_MARKER}(?:[\s\[]|$)|```|~~~)\S")
_MOST_IDS_SHOWN = 40
_MOST_TESTS_SHOWN = 12


class Item(NamedTuple):
    """A checklist item, which may be wrapped over several lines."""

    first_line: int
    last_line: int
    text: str
    is_ticked: bool


def items(task: str) -> Iterator[Item]:
    """Yield the checklist items that are outside code blocks."""
    lines = task.split("\n")
    fences = [_fence_of(line) for line in lines]
    last_index_of = {fence: index for index, fence in enumerate(fences)}
    index = 0
    while index < len(lines):
        line = lines[index]
        fence = fences[index]
        # A fence opens no code block if it is never closed, or if it starts inline code.
        if fence and last_index_of[fence] > index and "`" not in line.lstrip().removeprefix(fence):
            index = fences.index(fence, index + 1)
        elif found := _ITEM.match(line):
            first_line = index
            parts = [found["text"].strip()]
            while index + 1 < len(lines) and _continues_item(lines[index + 1], found["indent"]):
                index += 1
                parts.append(lines[index].strip())
            yield Item(first_line, index, " ".join(parts), is_ticked=found["mark"] in TICKS)
        index += 1


def _fence_of(line: str) -> str:
    found = _FENCE.match(line)
    return found[1] if found else ""


def _continues_item(line: str, indent: str) -> bool:
    return line.startswith(indent) and bool(_WRAPPED.match(line, len(indent)))


def checklist(task: str) -> tuple[Requirement, ...]:
    """Return a requirement for each unticked item. A ticked item keeps its number, so that ticking moves no other."""
    found = list(items(task))
    if len(found) > limits.REQUIREMENTS:
        raise Refusal(f"The task has over {limits.REQUIREMENTS:,} checklist lines. Split it into several runs.")
    return tuple(Requirement(f"R{number}", item.text) for number, item in enumerate(found, 1) if not item.is_ticked)


def requirements_by_item(found: Sequence[Item], requirements: Sequence[Requirement]) -> dict[Item, Requirement]:
    """Return the requirement of each item that has one."""
    by_text: defaultdict[str, deque[Requirement]] = defaultdict(deque)
    for requirement in requirements:
        by_text[requirement.text].append(requirement)
    # Where two items have the same text, the unticked one gets the requirement.
    unticked_first = sorted(found, key=lambda item: item.is_ticked)
    return {item: by_text[item.text].popleft() for item in unticked_first if by_text[item.text]}


def with_ids(task: str, requirements: Sequence[Requirement]) -> tuple[str, list[Requirement]]:
    """Return the task with each checklist item's id after it, and the requirements that are not in the task."""
    by_item = requirements_by_item(list(items(task)), requirements)
    lines = task.split("\n")
    for item, requirement in by_item.items():
        lines[item.last_line] = f"{lines[item.last_line].rstrip()} ({requirement.id})"
    in_task = set(by_item.values())
    return "\n".join(lines), [requirement for requirement in requirements if requirement not in in_task]


def listed(requirements: Iterable[Requirement]) -> str:
    return "\n".join(f"{requirement.id}: {requirement.text}" for requirement in requirements)


def check_known(names: Iterable[str], requirements: Iterable[Requirement]) -> None:
    known = dict.fromkeys(requirement.id for requirement in requirements)
    unknown = [name for name in names if name not in known]
    if unknown:
        choices = brief_list(known, _MOST_IDS_SHOWN) or "none"
        raise CallError(f"No such requirement: {brief_list(unknown)}. The requirements are: {choices}.")


def tests_named(name: str, state: State) -> list[str]:
    """Return the passing tests that an agent means by `name`. Raise CallError if there is none, or if one fails."""
    passing = state.passing
    checked = state.position.checked
    if checked and any(_refers_to(name, test) for test in checked.failing):
        raise CallError(f"Evidence refused: {name} does not pass.")
    if name in passing:
        return [name]
    meant = [test for test in passing if _refers_to(name, test)]
    if meant:
        return sorted(meant)
    named_file = name.partition("::")[0]
    in_same_file = [test for test in passing if test.partition("::")[0] == named_file]
    choices = brief_list(sorted(in_same_file or passing), _MOST_TESTS_SHOWN) or "none"
    raise CallError(f"Evidence refused: no passing test is called {name}. Passing: {choices}.")


def _refers_to(name: str, test: str) -> bool:
    """Tell whether `name` is the test's id, the last parts of it, its group, or its function without parameters."""
    if name == test:
        return True
    function = function_of(test)
    if f"::{function}".endswith((f"::{name}", f" > {name}")):
        return True
    if f"::{name} > " in f"::{test}":
        return True
    # An agent may leave out the groups, or name a file where the runner gives none.
    test_file, _, id_in_file = function.partition("::")
    named_file, _, title = name.rpartition("::")
    if named_file != test_file and file_of(test):
        return False
    return title in (title_of(test), id_in_file, test)
