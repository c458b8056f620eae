"""Which instruction waits for which, as people and planners write it: by position, from 1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from l2mac_tui.journal.events import Draft

Positions = Sequence[int] | None  # None means that the instruction follows the one before
_MOST_DIGITS = 8
_LONGEST_CIRCLE_SHOWN = 12


def is_position(word: str) -> bool:
    return word.isdecimal() and len(word) <= _MOST_DIGITS


def check(waits: Sequence[Positions]) -> None:
    """Raise ValueError for an unknown position, or for instructions that wait for each other."""
    graph: dict[int, Sequence[int]] = {}
    for number, positions in enumerate(waits, 1):
        if positions is None:
            graph[number] = [number - 1]
            continue
        for position in positions:
            if not 1 <= position <= len(waits):
                raise ValueError(f"instruction {number} is after {position}, but positions run from 1 to {len(waits)}")
        graph[number] = positions
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        raise ValueError(f"instructions wait for each other in a circle: {_describe_circle(circle, waits)}") from None


def _describe_circle(circle: list[int], waits: Sequence[Positions]) -> str:
    shown = [str(number) for number in circle]
    if len(shown) > _LONGEST_CIRCLE_SHOWN:
        shown = [*shown[:6], "…", *shown[-4:]]
    description = " after ".join(shown)
    for number in circle:
        if waits[number - 1] is None:
            return f"{description} (with no `after`, {number} follows {number - 1})"
    return description


def linked(drafts: Mapping[str, Draft], waits: Sequence[Positions]) -> dict[str, Draft]:
    """Return the drafts by id, each with the ids of the drafts that it waits for."""
    check(waits)
    ids = list(drafts)
    result = dict(drafts)
    for draft_id, positions in zip(ids, waits, strict=True):
        if positions is not None:
            after = tuple(ids[position - 1] for position in dict.fromkeys(positions))
            result[draft_id] = replace(drafts[draft_id], after=after)
    return result
