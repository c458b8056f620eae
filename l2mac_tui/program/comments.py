"""The user's comments on lines of a diff, and the instruction that they become."""

import re

from l2mac_tui.domains import prompt
from l2mac_tui.journal.events import Comment, Draft
from l2mac_tui.text import clip, count

_LONGEST_QUOTATION = 4000


def location_of(comment: Comment) -> str:
    """Return the path and the lines that the comment is about, in words."""
    lines = f"line {comment.last}"
    if comment.first != comment.last:
        lines = f"lines {comment.first}-{comment.last}"
    if comment.is_removed:
        lines += " of the earlier version"
    return f"`{comment.path}`, {lines}"


def as_instruction(comments: list[Comment]) -> Draft:
    ordered = sorted(comments, key=lambda comment: (comment.path, comment.first))
    sections = [_section(comment) for comment in ordered]
    title = f"Act on {count(len(comments), 'comment')}"
    return Draft(title, "\n\n".join([prompt("comments"), *sections]))


def _section(comment: Comment) -> str:
    fence = _fence_for(comment.code)
    code = clip(comment.code, _LONGEST_QUOTATION)
    return f"## {location_of(comment)}\n{fence}\n{code}\n{fence}\n{comment.text}"


def _fence_for(code: str) -> str:
    """Return a Markdown fence that is longer than any run of backticks in the code."""
    longest_run = max(map(len, re.findall("`+", code)), default=0)
    return "`" * max(longest_run + 1, 3)
