"""Which instruction waits for which, as people and planners write it: by position, from 1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from l2mac_tui.journal.events import Draft

Positions = Sequence[int] | None  # none: it follows the one before


def check(waits: Sequence[Positions]) -> None:
    """Raises ValueError for an unknown position or a circle."""
    graph = {}
    for number, positions in enumerate(waits, 1):
        if unknown := [position for position in positions or () if not 1 <= position <= len(waits)]:
            raise ValueError(f"instruction {number} is after {unknown[0]}, but positions run from 1 to {len(waits)}")
        graph[number] = [number - 1] if positions is None else positions
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        shown = circle if len(circle) <= 12 else [*circle[:6], "…", *circle[-4:]]
        implied = next((number for number in circle if waits[number - 1] is None), None)
        hint = f" (with no `after`, {implied} follows {implied - 1})" if implied else ""
        raise ValueError(
            f"instructions wait for each other in a circle: {' after '.join(map(str, shown))}{hint}"
        ) from None


def linked(drafts: Mapping[str, Draft], waits: Sequence[Positions]) -> dict[str, Draft]:
    """The drafts, by id, each with the ids of those that it waits for."""
    check(waits)
    ids = list(drafts)
    return {
        name: draft if positions is None else replace(draft, after=tuple(ids[n - 1] for n in dict.fromkeys(positions)))
        for (name, draft), positions in zip(drafts.items(), waits, strict=True)
    }
