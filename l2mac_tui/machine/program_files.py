"""Programs as files: JSON, YAML, Markdown or plain text."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.machine.events import Draft
from l2mac_tui.text import one_line, read_input, sendable, unix_lines

_ITEM = re.compile(r"(?P<indent>\s*)(?:(?P<number>\(?\d{1,5}[.)])|[-*+•–])\s+(?:\[[ xX]\]\s+)?(?=\S)")
_TITLE_WORDS = 8


@dataclass(frozen=True)
class Program:
    instructions: tuple[Draft, ...]
    preface: str = ""  # what stands above the instructions; it joins the task


def draft_of(text: str, title: str = "", covers: tuple[str, ...] = ()) -> Draft:
    """Without a title, the first words serve as one."""
    text = sendable(unix_lines(text)).strip()
    words = text.partition("\n")[0].split()
    opening = " ".join(words[:_TITLE_WORDS]).rstrip(".:") + "…" * (len(words) > _TITLE_WORDS)
    return Draft(one_line(title, 120) or one_line(opening, 60), text, covers)


def load_program(path: Path) -> Program:
    text, suffix = read_input(path, "program file"), path.suffix.lower()
    try:
        if not text.strip():
            program = Program(())
        elif suffix in (".json", ".yaml", ".yml"):
            program = _from_data(_parse(text, suffix))
        else:
            program = _from_prose(text, markdown=suffix in (".md", ".markdown"))
        if not program.instructions:
            raise ValueError("it has no instructions. Write one for each list item, heading or paragraph")
        if len(program.instructions) > limits.INSTRUCTIONS:
            raise ValueError(f"it has over {limits.INSTRUCTIONS:,} instructions")
    except (ValueError, yaml.YAMLError) as error:
        raise Refusal(f"Cannot use the program file {path}: {one_line(str(error), 300)}.") from error
    return program


def _parse(text: str, suffix: str) -> object:
    too_deep = ValueError(f"it is nested more than {limits.PROGRAM_NESTING} deep")
    if suffix == ".json":
        try:
            return json.loads(text)
        except RecursionError:
            raise too_deep from None
    # The base loader keeps every value as written: `no` and `1.10` are text here.
    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    for event in yaml.parse(text, loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.PROGRAM_NESTING:
            raise too_deep
    return yaml.load(text, loader) or []


def _from_data(data: object) -> Program:
    items = data.get("instructions") if isinstance(data, dict) else data
    if not isinstance(items, list):
        raise ValueError("it must be a list of strings, or of objects with a title and a text")
    drafts, size = [], 0
    for number, item in enumerate(items[: limits.INSTRUCTIONS + 1], 1):
        match {"text": item} if isinstance(item, str) else item:
            case {"text": str(text), **rest} if text.strip():
                title, covers = rest.pop("title", None) or "", rest.pop("covers", None) or []
                if rest or not isinstance(title, str) or not isinstance(covers, list):
                    raise ValueError(f"instruction {number} may have only a text, a title and a list named covers")
                if not all(isinstance(name, str) for name in covers):
                    raise ValueError(f"instruction {number} must cover requirement ids, such as R1")
                drafts.append(draft_of(text, title, tuple(covers)))
            case _:
                raise ValueError(f"instruction {number} has no text (in YAML, quote a line that holds a colon)")
        if (size := size + len(text)) > limits.INPUT_BYTES:  # YAML aliases can repeat a long text
            raise ValueError(f"its instructions are over {limits.INPUT_BYTES:,} characters in all")
    return Program(tuple(drafts))


def _from_prose(text: str, *, markdown: bool) -> Program:
    lines = [line.rstrip() for line in textwrap.dedent(text.expandtabs(4)).split("\n")]
    tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(lines))
    fenced = {number for token in tokens if token.type == "fence" and token.map for number in range(*token.map)}
    headings = [
        (token.tag, token.map, inline.content)
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    if len(headings) > 1:
        levels = [tag for tag, _, _ in headings]
        if levels[0] < min(levels[1:]):
            headings = headings[1:]  # the document's title
        top = min(tag for tag, _, _ in headings)
        if len(parts := [(span, title) for tag, span, title in headings if tag == top]) > 1:
            ends = [span[0] for span, _ in parts[1:]] + [len(lines)]
            bodies = [(_joined(lines[span[1] : end]), title) for (span, title), end in zip(parts, ends, strict=True)]
            drafts = (draft_of(body or title, title) for body, title in bodies if body or title)
            return Program(tuple(drafts), _joined(lines[: parts[0][0][0]]))
    if program := _from_list(lines, fenced, markdown=markdown):
        return program
    start = headings[-1][1][1] if headings and (markdown or not any(lines[: headings[0][1][0]])) else 0
    if markdown and headings:
        body, title = _joined(lines[start:]), headings[-1][2]
        return Program((draft_of(body, title),) if body else (), _joined(lines[: headings[-1][1][0]]))
    marked = "\n".join(
        line or "\0" * (number in fenced) for number, line in enumerate(lines) if number >= start
    ).strip()
    pieces = re.split(r"\n{2,}" if "\n\n" in marked or fenced else r"\n(?!\s)", marked)
    return Program(tuple(draft_of(piece.replace("\0", "")) for piece in pieces if piece), _joined(lines[:start]))


def _from_list(lines: list[str], fenced: set[int], *, markdown: bool) -> Program | None:
    """More forgiving than Markdown: details may be indented by any amount, or be bullets under a number."""
    items = [(n, found) for n, line in enumerate(lines) if n not in fenced and (found := _ITEM.match(line))]
    if not items:
        return None
    first = items[0][1]
    margin = len(first["indent"])
    if len({len(found["indent"]) for _, found in items}) > limits.PROGRAM_NESTING + 5:
        raise ValueError(f"it is nested more than {limits.PROGRAM_NESTING} deep")
    tops = [(n, f) for n, f in items if len(f["indent"]) <= margin + 1 and (f["number"] or not first["number"])]
    preface = _joined(lines[: tops[0][0]])
    if not markdown:
        # In plain text, a list inside one of several paragraphs is only that paragraph's detail.
        outside = [
            n for n in range(tops[0][0], len(lines)) if n not in fenced and not lines[n - 1] and lines[n][:1].strip()
        ]
        interrupted = any(not _ITEM.match(lines[n]) for n in outside)
        if not first["number"] and (interrupted or ("\n\n" in preface and lines[tops[0][0] - 1])):
            return None
    ends = [n for n, _ in tops[1:]] + [len(lines)]
    texts = (
        f"{lines[n][found.end() :]}\n{_joined(lines[n + 1 : end])}" for (n, found), end in zip(tops, ends, strict=True)
    )
    return Program(tuple(map(draft_of, texts)), preface)


def _joined(lines: list[str]) -> str:
    return textwrap.dedent("\n".join(lines)).strip("\n")


def save_program(drafts: Sequence[Draft], path: Path) -> None:
    """In a form that `load_program` reads back the same."""
    if not drafts:
        raise Refusal("The run has no instructions to export.")
    items = [{"title": d.title, "text": d.text, **({"covers": list(d.covers)} if d.covers else {})} for d in drafts]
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
