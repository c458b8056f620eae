"""Picks the lines of a process's output that explain a failure."""

import re

from l2mac_tui.evaluator.checks.printed import shows_a_pass
from l2mac_tui.text import clip, shorten

NOISE = re.compile(r"node:internal|node:async_hooks|duration_ms|failureType|^\s*+(---|\.\.\.|[~^]+|stack: \|-)?\s*$")
_LOOKS_LIKE_ERROR = re.compile(r"error|fail|not ok|assert|panic|expected|actual|exception|[✕✖●]", re.IGNORECASE)

_MAX_LINE_LENGTH = 300
_MAX_ERRORS = 40
_LINES_BEFORE_ERROR = 1
_LINES_AFTER_ERROR = 3
_LINES_AT_END = 8


def excerpt(output: str, limit: int = 2500) -> str:
    """Return short output whole. Of longer output, return the lines around errors, and the end."""
    lines = []
    for line in output.splitlines():
        if not NOISE.search(line[:_MAX_LINE_LENGTH]):
            lines.append(shorten(line, _MAX_LINE_LENGTH))
    if sum(map(len, lines)) > limit // 2:
        kept = _around_errors(lines)
        if len(kept) < len(lines):
            lines = ["[Only the lines around errors. Run the check as a command to see all.]", *kept]
    return clip("\n".join(lines), limit)


def _around_errors(lines: list[str]) -> list[str]:
    passes = {number for number, line in enumerate(lines) if shows_a_pass(line)}
    errors = [number for number, line in enumerate(lines) if number not in passes and _LOOKS_LIKE_ERROR.search(line)]
    wanted = set(range(len(lines) - _LINES_AT_END, len(lines)))
    for number in errors[:_MAX_ERRORS]:
        wanted.update(range(number - _LINES_BEFORE_ERROR, number + _LINES_AFTER_ERROR + 1))
    wanted -= passes
    return [line for number, line in enumerate(lines) if number in wanted]
