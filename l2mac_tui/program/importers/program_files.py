"""Loads and saves programs: JSON, YAML, Markdown or plain text files, and lists given in Python."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Draft
from l2mac_tui.program.drafts import Program, draft_of
from l2mac_tui.program.importers.structured_programs import check_not_too_many, read_items
from l2mac_tui.program.importers.text_programs import split_instructions
from l2mac_tui.program.importers.text_source import TOO_DEEP, Reading, names
from l2mac_tui.program.importers.trackers import read_tracker
from l2mac_tui.text import MARKDOWN_SUFFIXES, count, one_line, read_input

_YAML_SUFFIXES = (".yaml", ".yml")
_LONGEST_REASON = 300


def load_program(path: Path) -> Program:
    text = read_input(path, "program file")
    try:
        program = _parse_program(text, path)
        if not program.instructions:
            raise ValueError("it has no instructions. Write one for each list item, heading or paragraph")
    except (ValueError, yaml.YAMLError) as error:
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
        return _from_data(_parse_yaml(text))
    if suffix == ".json":
        data = _parse_json(text)
        reading = read_tracker(data, path)
        if reading is None:
            return _from_data(data)
    else:
        reading = split_instructions(text, markdown=suffix in MARKDOWN_SUFFIXES)
    return _from_reading(reading, path)


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def _parse_yaml(text: str) -> object:
    # The base loader keeps every value as written: `no` and `1.10` are text here.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = 0
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > limits.PROGRAM_NESTING:
            raise ValueError(TOO_DEEP)
    return yaml.load(text, loader) or []


def _from_data(data: object) -> Program:
    if isinstance(data, dict):
        data = data.get("instructions")
    if not isinstance(data, list):
        raise ValueError(
            "it must be a list of strings, or of objects with a title and a text. "
            "To have a plan made from it, give it as --task-file"
        )
    return read_items(data)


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
    drafts = tuple(draft_of(piece.text, piece.title) for piece in reading.pieces)
    return Program(drafts, reading.preface, tuple(notices))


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
        raise Refusal("A program is exported as .json, .yaml or .yml. Name the file so.")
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
