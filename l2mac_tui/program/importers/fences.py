"""Finds code blocks inside code blocks.

A plan often quotes a Markdown file that has code blocks of its own, with fences of the same length. By Markdown's
rules the outer block then ends early, and the quoted file's headings would be taken for the plan's.
"""

import re

_FENCE = re.compile(r"\s*+(?P<marks>`{3,}+|~{3,}+)\s*+(?P<language>[^`]*+)$")


def without_inner_fences(lines: list[str]) -> list[str]:
    """Return the lines with those fences left blank, or unchanged if the fences do not pair up that way."""
    result = list(lines)
    outer: re.Match[str] | None = None
    depth = 0  # of the blocks that are open inside the outer one
    for number, line in enumerate(lines):
        fence = _FENCE.match(line)
        if not fence:
            continue
        if outer is None:
            outer = fence
        elif not fence["marks"].startswith(outer["marks"]):
            continue
        elif fence["language"] or (depth == 0 and _opens_in_markdown(lines, number, outer)):
            depth += 1
            result[number] = ""
        elif depth:
            depth -= 1
            result[number] = ""
        else:
            outer = None
    if outer:
        return lines
    return result


def _opens_in_markdown(lines: list[str], number: int, outer: re.Match[str]) -> bool:
    """Tell whether a bare fence opens a block. Such a fence has a gap or a colon above it, and text right below."""
    if outer["language"] not in ("markdown", "md") or number + 1 == len(lines):
        return False
    above = lines[number - 1].rstrip("*")
    below = lines[number + 1]
    return bool(below) and (not above or above.endswith(":"))
