"""Fills a repository's pull request template with the sections of our description.

The template's own words all stay. Each section goes under the first heading that asks for it, or else at the end.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

# For each of our sections, the headings that ask for it. The first section that fits takes a heading.
_ASKED_BY = {
    "Issue": r"\b(issues?|tickets?|relates?|related|fixes|closes)\b",
    "Checks": r"\b(tests?|tested|testing|verif\w+|validation|qa)\b",
    "Task": r"\b(why|motivation|rationale|background|problem|purpose|context)\b",
    "Summary": r"\b(summary|description|describe|overview|about|what)\b",
    "Changes": r"\b(changes?|changed|solution|implementation|approach)\b",
    "Requirements": r"\b(acceptance|requirements)\b",
    "Remarks": r"\b(notes?|remarks|additional|anything else|other information)\b",
}
# These ask for something that we do not know, although they have one of those words.
_ASKS_FOR_MORE = re.compile(
    r"\b(types?|kind|breaking|check ?list|release|changelog|user-facing|screenshots?|documentation|bug fixes|steps"
    r"|current behaviou?r|security|migration)\b"
)
_ASKS_FOR_REMARKS = re.compile(r"\badditional\b")
_HEADING = re.compile(r" {0,3}#{1,6} +(?P<marked>.+)|\*\*(?P<bold>[^*]+)\*\*:?\s*$")
_UNDERLINE = re.compile(r"(={3,}|-{3,})\s*$")
_FENCE = re.compile(r" *(```|~~~)")
_BOX = re.compile(r"(?P<start>\s*(?:[-*+]|\d+[.)]) +)\[[ xX]\](?P<text>.*)")
# The only claim that the checks can settle. Any word beyond these makes it another claim.
_TESTS_PASS = re.compile(
    r"(all )?(the )?(new and existing |existing and new |existing )?(unit )?tests (pass|passed|are passing)"
    r"( locally)?( with my changes)?\.?"
)
_FRONT_MATTER = re.compile(r"\A---\n(?:\w+:.*\n)+---\n")


@dataclass
class _Part:
    """A heading of the template, with the lines below it."""

    heading: str
    lines: list[str] = field(default_factory=list)
    answer_at: int = 0  # our text goes before this line, which is the first after the heading and its comments
    has_boxes: bool = False
    answers: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        before = "\n".join(self.lines[: self.answer_at]).strip("\n")
        after = "\n".join(self.lines[self.answer_at :]).strip("\n")
        if not self.answers:
            return "\n".join(self.lines).strip("\n")
        return "\n\n".join(filter(None, [before, *self.answers, after]))


def fill(template: str, sections: Mapping[str, str], *, tests_pass: bool) -> str:
    """Return the body. With no template, it is the sections under their own headings."""
    parts = _parts_of(_FRONT_MATTER.sub("", template), tests_pass=tests_pass)
    left = dict(sections)
    places: dict[str, _Part] = {}
    for part in parts:
        name = _section_for(part, left)
        if name:
            part.answers.append(left.pop(name))
            places[name] = part

    # A summary without the changes says little, and a concern must not hide below a long template.
    if "Changes" in left and "Summary" in places:
        places["Summary"].answers.append(left.pop("Changes"))
    opening = []
    for name in ("Summary", "Concerns"):
        if name in left:
            opening.append(f"## {name}\n\n{left.pop(name)}")
    ending = [f"## {name}\n\n{text}" for name, text in left.items()]
    return "\n\n".join(filter(None, [*opening, *(part.text for part in parts), *ending]))


def _section_for(part: _Part, left: Mapping[str, str]) -> str | None:
    heading = part.heading.lower()
    if _ASKS_FOR_MORE.search(heading):
        return None
    for name, pattern in _ASKED_BY.items():
        if name not in left or not re.search(pattern, heading):
            continue
        is_only_a_checklist = part.has_boxes and name in ("Changes", "Requirements")
        is_for_remarks = name == "Task" and _ASKS_FOR_REMARKS.search(heading)
        if not is_only_a_checklist and not is_for_remarks:
            return name
    return None


def _parts_of(template: str, *, tests_pass: bool) -> list[_Part]:
    parts = [_Part("")]
    lines = template.split("\n")
    fence = ""
    is_in_comment = False
    is_after_heading = False  # so far, only comments and empty lines have followed it
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_comment = is_in_comment or line.lstrip().startswith("<!--")
        if not fence and ("<!--" in line or "-->" in line):
            is_in_comment = line.rfind("<!--") > line.rfind("-->")
        marker = _FENCE.match(line)
        is_code = bool(fence or marker)
        if marker and not is_comment and fence in ("", marker[1]):
            fence = "" if fence else marker[1]

        heading = ""
        if not is_comment and not is_code:
            heading = _heading_in(line, following)
        if heading:
            parts.append(_Part(heading))
            is_after_heading = True
        part = parts[-1]
        box = _BOX.match(line)
        if box and not is_comment and not is_code:
            part.has_boxes = True
            part.lines.append(_box_line(box, tests_pass=tests_pass))
        else:
            part.lines.append(line)

        is_underline = len(part.lines) == 2 and _UNDERLINE.match(line)
        is_after_heading = is_after_heading and bool(heading or is_comment or is_underline or not line.strip())
        if is_after_heading:
            part.answer_at = len(part.lines)

    # Whatever the template leaves open would swallow the sections that follow it.
    if is_in_comment:
        parts[-1].lines.append("-->")
        parts[-1].answer_at += is_after_heading
    elif fence:
        parts[-1].lines.append(fence)
    return parts


def _heading_in(line: str, following: str) -> str:
    found = _HEADING.match(line)
    if found:
        return (found["marked"] or found["bold"]).partition("<!--")[0]
    if line[:1].isalpha() and _UNDERLINE.match(following):
        return line
    return ""


def _box_line(box: re.Match[str], *, tests_pass: bool) -> str:
    """Tick the box only if we have seen it hold, even where the template has it ticked."""
    holds = tests_pass and _TESTS_PASS.fullmatch(box["text"].strip().lower())
    mark = "x" if holds else " "
    return f"{box['start']}[{mark}]{box['text']}"
