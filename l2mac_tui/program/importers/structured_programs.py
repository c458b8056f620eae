"""Reads a program that is a list of strings or of dicts, as JSON, YAML and Python callers give it."""

from collections.abc import Mapping, Sequence

from l2mac_tui import limits
from l2mac_tui.journal.events import Draft
from l2mac_tui.program import waits
from l2mac_tui.program.drafts import Program, draft_of

_OPTIONAL_FIELDS = {"title", "model", "covers", "reads", "after"}
NULLS = (None, "", "null", "~")  # YAML's base loader gives a null as text


def read_items(items: Sequence[object]) -> Program:
    """Check each item and make an instruction of it. Raise ValueError for the first that is wrong."""
    drafts = {}
    all_waits = []
    size = 0
    for number, item in enumerate(items[: limits.INSTRUCTIONS + 1], 1):
        text, fields = _text_and_fields(item, number)
        reads = _parse_reads(fields.get("reads") or [], number)
        all_waits.append(_parse_after(fields.get("after"), number))
        drafts[f"i{number}"] = _draft_from(text, fields, reads, number)
        size += len(text)
        if size > limits.INPUT_BYTES:  # YAML aliases can repeat a long text
            raise ValueError(f"its instructions are over {limits.INPUT_BYTES:,} characters in all")
    check_not_too_many(len(drafts))
    return Program(tuple(waits.linked(drafts, all_waits).values()))


def check_not_too_many(instructions: int) -> None:
    if instructions > limits.INSTRUCTIONS:
        raise ValueError(f"it has over {limits.INSTRUCTIONS:,} instructions")


def _text_and_fields(item: object, number: int) -> tuple[str, Mapping[object, object]]:
    match item:
        case str(text) if text.strip():
            return text, {}
        case {"text": str(text), **fields} if text.strip():
            return text, fields
    raise ValueError(f"instruction {number} has no text (in YAML, quote a line that holds a colon)")


def _draft_from(text: str, fields: Mapping[object, object], reads: tuple[str, ...], number: int) -> Draft:
    title = fields.get("title") or ""
    model = fields.get("model") or ""
    covers = fields.get("covers") or []
    if (
        not _OPTIONAL_FIELDS.issuperset(fields)
        or not isinstance(title, str)
        or not isinstance(model, str)
        or not isinstance(covers, list | tuple)
    ):
        raise ValueError(
            f"instruction {number} may have only a text, a title, a model and lists named covers, reads and after"
        )
    if not all(isinstance(name, str) for name in covers):
        raise ValueError(f"instruction {number} must cover requirement ids, such as R1")
    return draft_of(text, title, tuple(covers), model, reads)


def _parse_after(value: object, number: int) -> waits.Positions:
    if value in NULLS:
        return None
    if not isinstance(value, list | tuple):
        value = str(value).replace(",", " ").split()
    words = [str(word) for word in value]
    if len(words) > limits.INSTRUCTIONS or not all(waits.is_position(word) for word in words):
        raise ValueError(f"the after of instruction {number} must be a list of positions, such as [1, 2]")
    return [int(word) for word in words]


def _parse_reads(value: object, number: int) -> tuple[str, ...]:
    paths = value if isinstance(value, list | tuple) else [value]
    if len(paths) > limits.READS or not all(isinstance(path, str) and path.strip() for path in paths):
        raise ValueError(f"the reads of instruction {number} must be a list of up to {limits.READS} paths")
    return tuple(map(str, paths))
