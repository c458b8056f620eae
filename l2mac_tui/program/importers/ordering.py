"""Decides what each piece of a text plan waits for, from its parallel marks and its stated dependencies."""

import heapq
import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from l2mac_tui.program.importers.dependencies import LEADING_ID, DependencyFinder
from l2mac_tui.program.importers.text_source import Piece, Reading, names
from l2mac_tui.program.waits import Positions

_Key = TypeVar("_Key", int, str)

# spec-kit writes [P] and cc-sdd (P), after the id and other tags or at the end of the line.
_MARK = r"(?:\[P\]|\(P\))"
_PARALLEL = re.compile(rf"^(?:{LEADING_ID})?(?>(?:[\s*:.–—-]|\[(?!P\])[^\[\]]*+\])*){_MARK}|\s{_MARK}\**+$")
_PATH = re.compile(r"(?<![\w./-])[\w.-]++(?>(?:/[\w.-]++)+)")
_LARGEST_BATCH = 50  # each piece of a batch names every piece of the batch before


def with_waits(reading: Reading) -> Reading:
    """Return the reading with its waits. Pieces run one after another, except where neighbours are marked."""
    pieces = reading.pieces
    needs: dict[int, set[int]] = {index: set() for index in range(len(pieces))}
    for waiter, awaited, is_firm in DependencyFinder(pieces).find(reading.preface):
        if awaited < waiter or is_firm:
            needs[waiter].add(awaited)
    try:
        order = in_order(needs)
    except CycleError as error:
        # They were read from prose, and so may have been misread. That is no reason to refuse the plan.
        circle = names([pieces[index].first_line for index in error.args[1][1:]])
        remark = f"These seem to depend on each other, so everything runs in the file's order: {circle}."
        return reading._replace(remarks=(*reading.remarks, remark))

    remarks = list(reading.remarks)
    moved = [pieces[index].first_line for index in order if any(other > index for other in needs[index])]
    if moved:
        remarks.append(f"Put after what they depend on: {names(moved)}.")
    waits = _waits_in(order, pieces, needs)
    if any(positions is not None for positions in waits):
        remarks.append("With --parallel, neighbours that are marked P run side by side.")
    return reading._replace(pieces=[pieces[index] for index in order], remarks=tuple(remarks), waits=waits)


def in_order(graph: Mapping[_Key, Collection[_Key]]) -> list[_Key]:
    """Return the keys in their own order, except that none comes before those that it names. Raise CycleError."""
    sorter = TopologicalSorter(graph)
    sorter.prepare()
    positions = {key: position for position, key in enumerate(graph)}
    ready: list[tuple[int, _Key]] = []
    order = []
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, (positions[key], key))
        _, earliest = heapq.heappop(ready)
        order.append(earliest)
        sorter.done(earliest)
    return order


def _waits_in(order: list[int], pieces: list[Piece], needs: dict[int, set[int]]) -> list[Positions]:
    """Make each piece wait for the whole batch before its own, or for those of its own batch that it needs."""
    positions = {index: position for position, index in enumerate(order, 1)}
    files = [_file_of(piece) for piece in pieces]
    waits: list[Positions] = []
    batch_before: list[int] = []
    for batch in _batches(order, pieces):
        for number, index in enumerate(batch):
            needed = []
            for other in batch[:number]:
                # The mark promises separate files, but plans often break that promise.
                is_same_file = bool(files[index]) and files[index] == files[other]
                if other in needs[index] or is_same_file:
                    needed.append(other)
            after = [positions[other] for other in needed or batch_before]
            simply_follows = not waits or after == [positions[index] - 1]
            waits.append(None if simply_follows else after)
        batch_before = batch
    return waits


def _batches(order: list[int], pieces: list[Piece]) -> list[list[int]]:
    """Gather marked neighbours of one group. Every other piece is a batch by itself."""
    batches: list[list[int]] = []
    open_group = None  # the group of the last batch, if more may join it
    for index in order:
        piece = pieces[index]
        is_marked = bool(_PARALLEL.search(piece.first_line))
        if is_marked and piece.group == open_group and len(batches[-1]) < _LARGEST_BATCH:
            batches[-1].append(index)
        else:
            batches.append([index])
        open_group = piece.group if is_marked else None
    return batches


def _file_of(piece: Piece) -> str:
    """Return the first file that the piece's first line names, which is the one that it writes."""
    for found in _PATH.finditer(piece.first_line):
        path = found[0].rstrip(".")
        if "." in path.rpartition("/")[2]:
            return path
    return ""
