"""Reads the JSON plans of other tools: ralph's prd.json and task-master's tasks.json."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from l2mac_tui import limits
from l2mac_tui.program.importers.text_source import Piece, Reading
from l2mac_tui.text import brief_list, one_line

_OPEN = ("pending", "in-progress", "in_progress", "todo", "open")


class _Entry(BaseModel):
    """A story, a task or a subtask."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    id: str = ""
    title: str
    description: str = ""
    details: str = ""
    criteria: list[str] | str = Field("", alias="acceptanceCriteria")
    testing: str = Field("", alias="testStrategy")
    notes: str = ""
    passes: bool = False
    status: str = "pending"
    priority: float | str = Field("", union_mode="left_to_right")
    dependencies: list[str] = Field([], validation_alias=AliasChoices("dependencies", "dependsOn"))
    subtasks: list["_Entry"] = []

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given

    @property
    def closed_as(self) -> str:
        status = self.status.strip().lower()
        return "done" if self.passes else "" if status in _OPEN else one_line(status, 30)

    @property
    def text(self) -> str:
        criteria = self.criteria if isinstance(self.criteria, str) else "\n".join(f"- {c}" for c in self.criteria)
        headed = {"Acceptance criteria": criteria, "Tests": self.testing, "Notes": self.notes}
        parts = (self.description, self.details, *(f"{name}:\n{text}" for name, text in headed.items() if text))
        return "\n\n".join(filter(None, parts)) or self.title


class _Node(NamedTuple):
    name: str
    closed_as: str
    piece: Piece | None  # none: its subtasks are the work
    after: list[str]


def read_tracker(data: object, path: Path) -> Reading | None:
    """None for data of any other kind."""
    match data:
        case {"userStories": list(stories), **rest}:
            entries = sorted(_entries(stories), key=lambda e: e.priority if isinstance(e.priority, float) else 1e9)
            about = (rest.get(name) for name in ("project", "description"))
            return _reading(entries, "\n\n".join(text for text in about if isinstance(text, str)), [])
        case {"tasks": list(tasks)}:
            return _reading(_entries(tasks), "", [])
        case dict() if tags := [t for t, v in data.items() if isinstance(v, dict) and isinstance(v.get("tasks"), list)]:
            tag = _current_tag(tags, path)
            others = [other for other in tags if other != tag]
            remarks = [f"Read the tag {tag}, and not {brief_list(others)}."] if others else []
            return _reading(_entries(data[tag]["tasks"]), "", remarks)
    return None


def _current_tag(tags: list[str], path: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (current := json.loads((path.resolve().parent.parent / "state.json").read_bytes())["currentTag"]) in tags:
            return str(current)
    if len(tags) > 1 and "master" not in tags:
        raise ValueError(f"it has the tags {brief_list(tags)}. Choose one with `task-master use-tag`")
    return "master" if "master" in tags else tags[0]


def _entries(items: list[object]) -> list[_Entry]:
    if len(items) > limits.INSTRUCTIONS:
        raise ValueError(f"it has over {limits.INSTRUCTIONS:,} instructions")
    try:
        return TypeAdapter(list[_Entry]).validate_python(items)
    except ValidationError as error:
        fault = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"][:6])
        raise ValueError(f"in entry {place}: {fault['msg']}") from None


def _nodes(entries: list[_Entry]) -> Iterator[tuple[str, _Node]]:
    for number, entry in enumerate(entries, 1):
        key = entry.id or f"#{number}"
        subtasks = {
            f"{key}.{sub.id or n}".replace(f"{key}.{key}.", f"{key}."): sub for n, sub in enumerate(entry.subtasks, 1)
        }
        if len(subtasks) < len(entry.subtasks):
            raise ValueError(f"two subtasks of {key} have the same id")
        is_split = not entry.closed_as and not all(sub.closed_as for sub in entry.subtasks)
        for name, sub in subtasks.items():
            own = (f"{key}.{other}" if f"{key}.{other}" in subtasks else other for other in sub.dependencies)
            after = [*entry.dependencies, *(other for other in own if other != key)]
            whole = f"It is one part of this task, whose other parts are not yours: {entry.title}\n{entry.text}"
            piece = Piece(f"{name} {sub.title}", f"{sub.text}\n\n{whole}")
            yield name, _Node(piece.title if is_split else "", entry.closed_as or sub.closed_as, piece, after)
        closed = "; ".join(f"{sub.title} ({sub.closed_as})" for sub in entry.subtasks)
        piece = Piece(
            f"{entry.id} {entry.title}".strip(), entry.text + (f"\n\nIts subtasks: {closed}" if closed else "")
        )
        yield key, _Node(piece.title, entry.closed_as, None if is_split else piece, [*entry.dependencies, *subtasks])


def _reading(entries: list[_Entry], preface: str, remarks: list[str]) -> Reading:
    nodes: dict[str, _Node] = {}
    size = 0
    for key, node in _nodes(entries):
        if nodes.setdefault(key, node) is not node:
            raise ValueError(f"two entries have the id {key}")
        if (size := size + len(node.after) + len(node.piece.text if node.piece else "")) > 10 * limits.INPUT_BYTES:
            raise ValueError("its tasks are too long to repeat in each of their subtasks")
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        if node.closed_as and node.name:
            skipped[node.closed_as].append(node.name)
    work = {key: node for key, node in nodes.items() if not node.closed_as}
    unmet = {
        other: nodes[other].closed_as if other in nodes else "not in the file"
        for key, node in work.items()
        for other in node.after
        if other not in work and not other.startswith(f"{key}.")
    }
    if doubts := [f"{other} ({why})" for other, why in unmet.items() if why not in ("done", "completed")]:
        remarks = [*remarks, f"Some of the work depends on what will not be run: {brief_list(doubts)}."]
    return Reading(preface, [piece for key in _in_order(work) if (piece := work[key].piece)], skipped, tuple(remarks))


def _in_order(work: dict[str, _Node]) -> Iterator[str]:
    """The file's order, except that nothing comes before what it depends on."""
    sorter = TopologicalSorter({key: [other for other in node.after if other in work] for key, node in work.items()})
    try:
        sorter.prepare()
    except CycleError as circle:
        raise ValueError(f"its dependencies go in a circle: {brief_list(circle.args[1][::-1], 12)}") from None
    places = {key: n for n, key in enumerate(work)}
    ready = list[tuple[int, str]]()
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, (places[key], key))
        yield (key := heapq.heappop(ready)[1])
        sorter.done(key)
