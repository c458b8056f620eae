"""A tool call's arguments, for a person to read. A model wrote them, so any part may be missing or of another type."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting import context_window
from l2mac_tui.text import one_line
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, WARN, code_lines, plain_lines, styled
from l2mac_tui.ui.wrapping import beside, wrapped_code, wrapper_for

VERDICT_SIGNS = {"works": ("✓", GOOD), "partly": ("◐", WARN), "fails": ("✗", BAD), "untested": ("?", WARN)}
_VERDICT_WIDTH = 11
_ID_WIDTH = 3
_LONGEST_ID = 12


class _Entry(NamedTuple):
    """Lines with a mark in the margin beside the first."""

    margin: Content
    lines: list[Content]


def as_text(arguments: Json) -> str:
    if "content" in arguments:
        return _flat(arguments["content"])
    texts = []
    for margin, lines in _entries(arguments):
        indent = "\n" + " " * len(margin)
        texts.append(margin.plain + indent.join(line.plain for line in lines))
    return "\n".join(texts)


def paint(arguments: Json, width: int) -> list[Content]:
    path = str(arguments.get("path", ""))
    content = arguments.get("content")
    if isinstance(content, str):
        return wrapper_for(path)(code_lines(content, path), width)
    if "new_text" in arguments or "old_text" in arguments:
        removed = _paint_edit(arguments.get("old_text"), "-", BAD, path, width)
        return removed + _paint_edit(arguments.get("new_text"), "+", GOOD, path, width)
    if isinstance(arguments.get("command"), str) and len(arguments) == 1:
        return wrapped_code(code_lines(arguments["command"], "command.sh"), width)

    rows = []
    for margin, lines in _entries(arguments):
        rows += beside(margin, lines, width)
    return rows


def _paint_edit(text: object, sign: str, colour: str, path: str, width: int) -> list[Content]:
    lines = [styled((line, colour)) for line in str(text or "").splitlines()]
    margin = styled((f"{sign} ", colour))
    return [margin + row for row in wrapper_for(path)(lines, width - len(margin))]


def _entries(arguments: Json) -> Iterator[_Entry]:
    for name, value in arguments.items():
        items = value if isinstance(value, list) else []
        if name == "summary":
            yield _Entry(styled(), plain_lines(_flat(value)))
        elif name == "steps" and items:
            yield _Entry(styled(), [styled(context_window.step_in_words(step)) for step in items])
        elif name in _ROWS and items and all(isinstance(item, dict) for item in items):
            for number, item in enumerate(items, 1):
                yield _ROWS[name](item, number)
        elif value != []:
            yield _Entry(styled((f"{one_line(name)}: ", MUTED)), plain_lines(_flat(value)))


def _flat(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_flat(item)}" for name, item in value.items())
    if isinstance(value, list):
        separator = "\n" if any(isinstance(item, dict) for item in value) else ", "
        return separator.join(map(_flat, value))
    return str(value)


def _id(value: object) -> tuple[str, str]:
    return f"{one_line(_flat(value), _LONGEST_ID):{_ID_WIDTH}} ", ACCENT


def _details(item: Json, *shown: str) -> list[Content]:
    """Return the fields that a row has no place for, so that nothing which the model said is hidden."""
    others = [f"{name}: {_flat(value)}" for name, value in item.items() if name not in shown and value]
    return plain_lines("; ".join(others), MUTED) if others else []


def _verdict_row(item: Json, _number: int) -> _Entry:
    word = one_line(_flat(item.get("verdict", "")), _VERDICT_WIDTH - 3).lower()
    sign, colour = VERDICT_SIGNS.get(word, ("·", MUTED))
    margin = styled(_id(item.get("requirement", "")), (f"{sign} {word}".ljust(_VERDICT_WIDTH), colour))
    lines = plain_lines(_flat(item.get("evidence", "")))
    return _Entry(margin, lines + _details(item, "requirement", "verdict", "evidence"))


def _fault_row(item: Json, _number: int) -> _Entry:
    margin = styled(_id(""), ("! fault".ljust(_VERDICT_WIDTH), WARN))
    return _Entry(margin, _titled(item, "requirements"))


def _instruction_row(item: Json, number: int) -> _Entry:
    return _Entry(styled((f"{number:>2} ", MUTED)), _titled(item, "covers"))


def _titled(item: Json, requirements_field: str) -> list[Content]:
    title = one_line(_flat(item.get("title", "")))
    requirements = one_line(_flat(item.get(requirements_field, "")))
    heading = styled((title, "bold"), (f"  {requirements}", ACCENT))
    text = plain_lines(_flat(item.get("text", "")))
    return [heading, *text, *_details(item, "title", "text", requirements_field)]


def _evidence_row(item: Json, _number: int) -> _Entry:
    tests = item.get("tests", "")
    text = "\n".join(map(_flat, tests)) if isinstance(tests, list) else _flat(tests)
    return _Entry(styled(_id(item.get("requirement", ""))), plain_lines(text, MUTED))


def _requirement_row(item: Json, _number: int) -> _Entry:
    return _Entry(styled(_id(item.get("id", ""))), plain_lines(_flat(item.get("text", ""))))


_ROWS = {
    "verdicts": _verdict_row,
    "faults": _fault_row,
    "instructions": _instruction_row,
    "evidence": _evidence_row,
    "requirements": _requirement_row,
}
