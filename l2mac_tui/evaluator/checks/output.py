"""The lines of a process's output that explain a failure."""

import re

from l2mac_tui.evaluator.checks.printed import shows_a_pass
from l2mac_tui.text import clip, shorten

_TELLING = re.compile(r"error|fail|not ok|assert|panic|expected|actual|exception|[✕✖●]", re.IGNORECASE)
NOISE = re.compile(r"node:internal|node:async_hooks|duration_ms|failureType|^\s*+(---|\.\.\.|[~^]+|stack: \|-)?\s*$")


def excerpt(output: str, limit: int = 2500) -> str:
    """Short output whole; else the lines around those that look like errors, and the end."""
    lines = [shorten(line, 300) for line in output.splitlines() if not NOISE.search(line[:300])]
    if sum(map(len, lines)) > limit // 2:
        passing = [shows_a_pass(line) for line in lines]
        telling = [n for n, line in enumerate(lines) if not passing[n] and _TELLING.search(line)][:40]
        shown = {near for n in telling for near in range(n - 1, n + 4)} | set(range(len(lines) - 8, len(lines)))
        if len(kept := [line for n, line in enumerate(lines) if n in shown and not passing[n]]) < len(lines):
            lines = ["[Only the lines around errors. Run the check as a command to see all.]", *kept]
    return clip("\n".join(lines), limit)
