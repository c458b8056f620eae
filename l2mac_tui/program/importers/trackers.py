"""Reads the plans that other tools keep as data: ralph's prd.json, task-master's tasks.json and Cursor's todos."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from l2mac_tui import limits
from l2mac_tui.program.importers.ordering import in_order
from l2mac_tui.program.importers.structured_programs import NULLS
from l2mac_tui.program.importers.text_source import Piece, Reading
from l2mac_tui.text import brief_list, one_line

_OPEN_STATUSES = ("pending", "in-progress", "in_progress", "todo", "open")
_DONE_STATUSES = ("done", "completed")
_LONGEST_STATUS = 30
_LAST_PRIORITY = 1e9
_LARGEST_TOTAL_SIZE = 10 * limits.INPUT_BYTES
_DEEPEST_LOCATION_SHOWN = 6
_LONGEST_CIRCLE_SHOWN = 12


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
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}

    @property
    def closed_as(self) -> str:
        """Return the status that closed it, such as "done", or an empty string if it is open."""
        if self.passes:
            return "done"
        status = self.status.strip().lower()
        if status in _OPEN_STATUSES:
            return ""
        return one_line(status, _LONGEST_STATUS)

    @property
    def numeric_priority(self) -> float:
        if isinstance(self.priority, float):
            return self.priority
        return _LAST_PRIORITY

    @property
    def text(self) -> str:
        criteria = self.criteria
        if isinstance(criteria, list):
            criteria = "\n".join(f"- {criterion}" for criterion in criteria)
        parts = [text for text in (self.description, self.details) if text]
        for heading, text in (("Acceptance criteria", criteria), ("Tests", self.testing), ("Notes", self.notes)):
            if text:
                parts.append(f"{heading}:\n{text}")
        return "\n\n".join(parts) or self.title


class _Node(NamedTuple):
    """A task or a subtask in the graph of dependencies."""

    key: str
    name: str  # for the list of what was skipped; empty for a subtask that is not listed apart from its task
    closed_as: str
    piece: Piece | None  # None for a task whose subtasks are the work
    after: list[str]


def read_tracker(data: object, path: Path) -> Reading | None:
    """Read the plan of another tool. Return None for data of any other kind."""
    match data:
        case {"userStories": list(stories), **rest}:
            entries = sorted(_parse_entries(stories), key=lambda entry: entry.numeric_priority)
            about = [rest.get("project"), rest.get("description")]
            preface = "\n\n".join(text for text in about if isinstance(text, str))
            return _read_entries(entries, preface=preface)
        case {"tasks": list(tasks)}:
            return _read_entries(_parse_entries(tasks))
        case dict():
            return _read_tagged(data, path)
    return None


def read_todos(front_matter: object, body: str) -> Reading | None:
    """Read a Cursor plan, whose front matter lists the work that its body explains. Return None for any other."""
    if not isinstance(front_matter, dict) or not isinstance(front_matter.get("todos"), list):
        return None
    items: list[object] = []
    for todo in front_matter["todos"]:
        if isinstance(todo, dict) and todo.get("content"):
            given = {name: value for name, value in todo.items() if value not in NULLS}
            items.append({**given, "title": todo["content"]})
        elif isinstance(todo, str) and todo:
            items.append({"title": todo})
    if not items:
        return None
    preface = f"{front_matter.get('overview', '')}\n\n{body.strip()}".strip()
    return _read_entries(_parse_entries(items), preface=preface)


def _read_tagged(data: dict[str, Any], path: Path) -> Reading | None:
    """Read one of the lists of tasks that task-master keeps by tag."""
    tags = [tag for tag, value in data.items() if isinstance(value, dict) and isinstance(value.get("tasks"), list)]
    if not tags:
        return None
    tag = _current_tag(tags, path)
    others = [other for other in tags if other != tag]
    remarks: tuple[str, ...] = ()
    if others:
        remarks = (f"Read the tag {tag}, and not {brief_list(others)}.",)
    return _read_entries(_parse_entries(data[tag]["tasks"]), remarks=remarks)


def _current_tag(tags: list[str], path: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        state_file = path.resolve().parent.parent / "state.json"
        current = json.loads(state_file.read_bytes())["currentTag"]
        if current in tags:
            return str(current)
    if "master" in tags:
        return "master"
    if len(tags) > 1:
        raise ValueError(f"it has the tags {brief_list(tags)}. Choose one with `task-master use-tag`")
    return tags[0]


def _parse_entries(items: list[object]) -> list[_Entry]:
    if len(items) > limits.INSTRUCTIONS:
        raise ValueError(f"it has over {limits.INSTRUCTIONS:,} instructions")
    try:
        return TypeAdapter(list[_Entry]).validate_python(items)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = []
        for part in first_error["loc"][:_DEEPEST_LOCATION_SHOWN]:
            if isinstance(part, int):
                part += 1  # people count from 1
            location.append(str(part))
        raise ValueError(f"in entry {' '.join(location)}: {first_error['msg']}") from None


def _read_entries(entries: list[_Entry], preface: str = "", remarks: tuple[str, ...] = ()) -> Reading:
    nodes = _graph_of(entries)
    work: dict[str, _Node] = {}
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        if not node.closed_as:
            work[node.key] = node
        elif node.name:
            skipped[node.closed_as].append(node.name)
    unmet = _unmet_dependencies(nodes, work)
    if unmet:
        remarks += (f"Some of the work depends on what will not be run: {brief_list(unmet)}.",)
    pieces = [node.piece for node in _in_order(work) if node.piece]
    return Reading(preface, pieces, skipped, remarks)


def _graph_of(entries: list[_Entry]) -> dict[str, _Node]:
    nodes: dict[str, _Node] = {}
    size = 0
    for number, entry in enumerate(entries, 1):
        for node in _nodes_of(entry, key=entry.id or f"#{number}"):
            if node.key in nodes:
                raise ValueError(f"two entries have the id {node.key}")
            nodes[node.key] = node
            size += len(node.after)
            if node.piece:
                size += len(node.piece.text)
            if size > _LARGEST_TOTAL_SIZE:
                raise ValueError("its tasks are too long to repeat in each of their subtasks")
    return nodes


def _nodes_of(task: _Entry, key: str) -> Iterator[_Node]:
    """Yield a node for each subtask, and then one for the task, which comes after them all."""
    subtasks = _subtasks_by_key(task, key)
    is_split = not task.closed_as and not all(subtask.closed_as for subtask in task.subtasks)
    for subtask_key, subtask in subtasks.items():
        after = list(task.dependencies)
        for dependency in subtask.dependencies:
            sibling = f"{key}.{dependency}"
            if sibling in subtasks:
                after.append(sibling)
            elif dependency != key:
                after.append(dependency)
        context = f"It is one part of this task, whose other parts are not yours: {task.title}\n{task.text}"
        piece = Piece(f"{subtask_key} {subtask.title}", f"{subtask.text}\n\n{context}")
        name = piece.title if is_split else ""
        yield _Node(subtask_key, name, task.closed_as or subtask.closed_as, piece, after)

    title = f"{task.id} {task.title}".strip()
    own_piece = None if is_split else Piece(title, _text_with_subtasks(task))
    yield _Node(key, title, task.closed_as, own_piece, after=[*task.dependencies, *subtasks])


def _subtasks_by_key(task: _Entry, key: str) -> dict[str, _Entry]:
    subtasks = {}
    for number, subtask in enumerate(task.subtasks, 1):
        # The id of a subtask may start with that of its task already.
        subtask_key = f"{key}.{subtask.id or number}".replace(f"{key}.{key}.", f"{key}.")
        if subtask_key in subtasks:
            raise ValueError(f"two subtasks of {key} have the same id")
        subtasks[subtask_key] = subtask
    return subtasks


def _text_with_subtasks(task: _Entry) -> str:
    if not task.subtasks:
        return task.text
    statuses = "; ".join(f"{subtask.title} ({subtask.closed_as})" for subtask in task.subtasks)
    return f"{task.text}\n\nIts subtasks: {statuses}"


def _unmet_dependencies(nodes: dict[str, _Node], work: dict[str, _Node]) -> list[str]:
    """Describe each thing that the work depends on, and that is neither done nor going to be run."""
    statuses = {}
    for node in work.values():
        for dependency in node.after:
            is_own_subtask = dependency.startswith(f"{node.key}.")
            if dependency in work or is_own_subtask:
                continue
            if dependency in nodes:
                statuses[dependency] = nodes[dependency].closed_as
            else:
                statuses[dependency] = "not in the file"
    return [f"{key} ({status})" for key, status in statuses.items() if status not in _DONE_STATUSES]


def _in_order(work: dict[str, _Node]) -> list[_Node]:
    graph = {key: [dependency for dependency in node.after if dependency in work] for key, node in work.items()}
    try:
        return [work[key] for key in in_order(graph)]
    except CycleError as error:
        circle = brief_list(error.args[1][::-1], _LONGEST_CIRCLE_SHOWN)
        raise ValueError(f"its dependencies go in a circle: {circle}") from None
