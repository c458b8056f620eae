"""Loads and saves programs: JSON, YAML, Markdown or plain text files, and lists given in Python."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Draft
from l2mac_tui.program import waits
from l2mac_tui.program.drafts import Program, draft_of
from l2mac_tui.program.importers.ordering import with_waits
from l2mac_tui.program.importers.structured_programs import check_not_too_many, read_items
from l2mac_tui.program.importers.text_programs import split_instructions
from l2mac_tui.program.importers.text_source import FRONT_MATTER, TOO_DEEP, Reading, names
from l2mac_tui.program.importers.trackers import read_todos, read_tracker
from l2mac_tui.program.importers.yaml_text import parse_yaml
from l2mac_tui.text import MARKDOWN_SUFFIXES, count, one_line, read_input

_YAML_SUFFIXES = (".yaml", ".yml")
# A list of objects, as Cursor has it.
_TODOS = re.compile(r"^todos:(?>(?:\s|#.*+)*)[-\[]\s*+(?:\{|\w++:)", re.MULTILINE)
_LONGEST_REASON = 300


def load_program(path: Path) -> Program:
    text = read_input(path, "program file")
    try:
        program = _parse_program(text, path)
        if not program.instructions:
            raise ValueError("it has no instructions. Write one for each list item, heading or paragraph")
    except ValueError as error:
        raise Refusal(f"Cannot use the program file {path}: {one_line(str(error), _LONGEST_REASON)}.") from error
    return program


def program_from_items(items: Sequence[object]) -> Program:
    """Make a program of a list or tuple of strings or dicts, which are checked as those of a JSON file are."""
    try:
        # A string is a sequence too, and would give an instruction for each character.
        if not isinstance(items, list | tuple):
            raise ValueError("it must be a list of strings, or of dicts with a title and a text")
        if not items:
            raise ValueError("it has no instructions")
        return read_items(items)
    except ValueError as error:
        raise Refusal(f"Cannot use the program: {one_line(str(error), _LONGEST_REASON)}.") from error


def _parse_program(text: str, path: Path) -> Program:
    if not text.strip():
        return Program(())
    suffix = path.suffix.lower()
    if suffix in _YAML_SUFFIXES:
        data, notices = parse_yaml(text)
        return _from_data(data or [], notices)
    if suffix == ".json":
        data = _parse_json(text)
        reading = read_tracker(data, path)
        if reading is None:
            return _from_data(data, notices=[])
    else:
        reading = _read_front_matter(text)
        if reading is None:
            reading = split_instructions(text, markdown=suffix in MARKDOWN_SUFFIXES)
            check_not_too_many(len(reading.pieces))
            reading = with_waits(reading)
    return _from_reading(reading, path)


def _parse_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_json_object)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if [name for name, _ in pairs].count("text") > 1:
        raise ValueError("an instruction has two texts. Give each its own object")
    return dict(pairs)


def _read_front_matter(text: str) -> Reading | None:
    """Read the todos in the front matter, if it has any."""
    front_matter = FRONT_MATTER.match(text)
    if not front_matter or not _TODOS.search(front_matter[0]):
        return None
    data, notices = parse_yaml(front_matter[0].rstrip().removesuffix("---"))
    reading = read_todos(data, body=text[front_matter.end() :])
    if reading is None:
        return None
    return reading._replace(remarks=(*reading.remarks, *notices))


def _from_data(data: object, notices: list[str]) -> Program:
    if isinstance(data, dict):
        unread = [name for name in data if name != "instructions"]
        if unread:
            notices = [*notices, f"Read only the instructions, and not {names(unread)}."]
        data = data.get("instructions")
    if not isinstance(data, list):
        raise ValueError(
            "it must be a list of strings, or of objects with a title and a text. "
            "To have a plan made from it, give it as --task-file"
        )
    return replace(read_items(data), notices=tuple(notices))


def _from_reading(reading: Reading, path: Path) -> Program:
    check_not_too_many(len(reading.pieces))
    skipped = {reason: texts for reason, texts in reading.skipped.items() if texts}
    if skipped and not reading.pieces:
        tally = ", ".join(f"{len(texts):,} {reason}" for reason, texts in skipped.items())
        raise ValueError(f"nothing in it is left to do ({tally})")
    notices = [f"Skipped {len(texts):,} {reason}: {names(texts)}." for reason, texts in skipped.items()]
    notices += reading.remarks
    if notices:
        notices.insert(0, f"{path.name} gives {count(len(reading.pieces), 'instruction')}.")
    drafts = {f"i{number}": draft_of(piece.text, piece.title) for number, piece in enumerate(reading.pieces, 1)}
    if reading.waits:
        drafts = waits.linked(drafts, reading.waits)
    return Program(tuple(drafts.values()), reading.preface, tuple(notices))


def save_program(drafts: Sequence[Draft], path: Path) -> None:
    """Write a new file that `load_program` reads back as the same program."""
    if not drafts:
        raise Refusal("The run has no instructions to export.")
    items = [_as_item(draft) for draft in drafts]
    suffix = path.suffix.lower()
    if suffix == ".json":
        text = json.dumps(items, indent=2, ensure_ascii=False) + "\n"
    elif suffix in _YAML_SUFFIXES:
        text = yaml.safe_dump(items, allow_unicode=True, sort_keys=False, width=100)
    else:
        raise Refusal("A program is exported as .json, .yaml or .yml, and a whole run as .l2mac. Name the file so.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}. Choose another name.") from error


def _as_item(draft: Draft) -> dict[str, object]:
    fields = {
        "title": draft.title,
        "text": draft.text,
        "covers": list(draft.covers),
        "reads": list(draft.reads),
        "model": draft.model,
    }
    item: dict[str, object] = {name: value for name, value in fields.items() if value}
    # An empty `after` is kept, since it means that the instruction waits for nothing.
    if draft.after is not None:
        item["after"] = [int(instruction_id.removeprefix("i")) for instruction_id in draft.after]
    return item
