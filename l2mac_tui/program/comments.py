"""The user's comments on lines of a diff, and the instruction that they become."""

import re

from l2mac_tui.domains import prompt
from l2mac_tui.journal.events import Comment, Draft
from l2mac_tui.text import clip, count

_LONGEST_QUOTATION = 4000


def place_of(comment: Comment) -> str:
    lines = f"line {comment.last}" if comment.first == comment.last else f"lines {comment.first}-{comment.last}"
    return f"`{comment.path}`, {lines}{' of the earlier version' if comment.is_removed else ''}"


def _section(comment: Comment) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", comment.code))])
    return f"## {place_of(comment)}\n{fence}\n{clip(comment.code, _LONGEST_QUOTATION)}\n{fence}\n{comment.text}"


def as_instruction(comments: list[Comment]) -> Draft:
    ordered = sorted(comments, key=lambda comment: (comment.path, comment.first))
    return Draft(
        f"Act on {count(len(comments), 'comment')}", "\n\n".join([prompt("comments"), *map(_section, ordered)])
    )
