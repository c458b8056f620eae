"""Programs as files: JSON, YAML, Markdown or plain text."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Draft
from l2mac_tui.program.drafts import Program, draft_of
from l2mac_tui.program.importers.text_programs import split_instructions
from l2mac_tui.program.importers.text_source import Reading, names
from l2mac_tui.program.importers.trackers import read_tracker
from l2mac_tui.program.waits import Positions, linked
from l2mac_tui.text import MARKDOWN_SUFFIXES, count, one_line, read_input


def load_program(path: Path) -> Program:
    text = read_input(path, "program file")
    suffix = path.suffix.lower()
    try:
        if not text.strip():
            program = Program(())
        elif suffix in (".json", ".yaml", ".yml"):
            data = _parse(text, suffix)
            reading = read_tracker(data, path) if suffix == ".json" else None
            program = _from_reading(reading, path) if reading else _from_data(data)
        else:
            program = _from_reading(split_instructions(text, markdown=suffix in MARKDOWN_SUFFIXES), path)
        if not program.instructions:
            raise ValueError("it has no instructions. Write one for each list item, heading or paragraph")
        if len(program.instructions) > limits.INSTRUCTIONS:
            raise ValueError(f"it has over {limits.INSTRUCTIONS:,} instructions")
    except (ValueError, yaml.YAMLError) as error:
        raise Refusal(f"Cannot use the program file {path}: {one_line(str(error), 300)}.") from error
    return program


def _from_reading(reading: Reading, path: Path) -> Program:
    skipped = {word: texts for word, texts in reading.skipped.items() if texts}
    if skipped and not reading.pieces:
        tally = ", ".join(f"{len(texts):,} {word}" for word, texts in skipped.items())
        raise ValueError(f"nothing in it is left to do ({tally})")
    said = [*(f"Skipped {len(texts):,} {word}: {names(texts)}." for word, texts in skipped.items()), *reading.remarks]
    notices = (f"{path.name} gives {count(len(reading.pieces), 'instruction')}.", *said) if said else ()
    return Program(tuple(draft_of(text, title) for title, text in reading.pieces), reading.preface, notices)


def _parse(text: str, suffix: str) -> object:
    too_deep = ValueError(f"it has nesting more than {limits.PROGRAM_NESTING} deep")
    if suffix == ".json":
        try:
            return json.loads(text)
        except RecursionError:
            raise too_deep from None
    # The base loader keeps every value as written: `no` and `1.10` are text here.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = 0
    for event in yaml.parse(text, loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.PROGRAM_NESTING:
            raise too_deep
    return yaml.load(text, loader) or []


def _from_data(data: object) -> Program:
    items = data.get("instructions") if isinstance(data, dict) else data
    if not isinstance(items, list):
        raise ValueError(
            "it must be a list of strings, or of objects with a title and a text. "
            "To have a plan made from it, give it as --task-file"
        )
    drafts = []
    positions = []
    size = 0
    for number, item in enumerate(items[: limits.INSTRUCTIONS + 1], 1):
        match {"text": item} if isinstance(item, str) else item:
            case {"text": str(text), **rest} if text.strip():
                title = rest.pop("title", None) or ""
                covers = rest.pop("covers", None) or []
                model = rest.pop("model", None) or ""
                reads = _reads(rest.pop("reads", None) or [], number)
                positions.append(_after(rest.pop("after", None), number))
                if rest or not (isinstance(title, str) and isinstance(model, str) and isinstance(covers, list)):
                    raise ValueError(
                        f"instruction {number} may have only a text, a title, a model "
                        "and lists named covers, reads and after"
                    )
                if not all(isinstance(name, str) for name in covers):
                    raise ValueError(f"instruction {number} must cover requirement ids, such as R1")
                drafts.append(draft_of(text, title, tuple(covers), model, reads))
            case _:
                raise ValueError(f"instruction {number} has no text (in YAML, quote a line that holds a colon)")
        if (size := size + len(text)) > limits.INPUT_BYTES:  # YAML aliases can repeat a long text
            raise ValueError(f"its instructions are over {limits.INPUT_BYTES:,} characters in all")
    if len(drafts) > limits.INSTRUCTIONS:
        return Program(tuple(drafts))
    return Program(tuple(linked({f"i{number}": draft for number, draft in enumerate(drafts, 1)}, positions).values()))


def _after(value: object, number: int) -> Positions:
    if value in (None, "", "null", "~"):  # as YAML's base loader has a null
        return None
    words = [str(word) for word in value] if isinstance(value, list) else str(value).replace(",", " ").split()
    if len(words) > limits.INSTRUCTIONS or not all(word.isdecimal() and len(word) < 9 for word in words):
        raise ValueError(f"the after of instruction {number} must be a list of positions, such as [1, 2]")
    return [int(word) for word in words]


def _reads(value: object, number: int) -> tuple[str, ...]:
    paths = value if isinstance(value, list) else [value]
    if len(paths) > limits.READS or not all(isinstance(path, str) and path.strip() for path in paths):
        raise ValueError(f"the reads of instruction {number} must be a list of up to {limits.READS} paths")
    return tuple(map(str, paths))


def save_program(drafts: Sequence[Draft], path: Path) -> None:
    """In a form that `load_program` reads back the same."""
    if not drafts:
        raise Refusal("The run has no instructions to export.")
    fields = (
        {"title": d.title, "text": d.text, "covers": list(d.covers), "reads": list(d.reads), "model": d.model}
        for d in drafts
    )
    items: list[dict[str, object]] = [{name: value for name, value in item.items() if value} for item in fields]
    for item, draft in zip(items, drafts, strict=True):
        if draft.after is not None:
            item["after"] = [int(name[1:]) for name in draft.after]
    if path.suffix.lower() == ".json":
        text = json.dumps(items, indent=2, ensure_ascii=False) + "\n"
    elif path.suffix.lower() in (".yaml", ".yml"):
        text = yaml.safe_dump(items, allow_unicode=True, sort_keys=False, width=100)
    else:
        raise Refusal("A program is exported as .json, .yaml or .yml. Name the file so.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
