"""What a process printed: the results of runners that write no report, and the lines that explain a failure."""

import re
from collections import Counter

from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.text import clip, shorten

_PASSED_WORDS = ("ok", "PASS", "✓", "✔")
_TAP = re.compile(r"^\s*(?P<result>ok|not ok) \d+ (?:- )?(?!.*# (?i:skip|todo))(?P<name>.+)$")
_LINE_FORMATS = (
    re.compile(r"^test (?P<name>\S.*?)(?: \(line \d+\))? \.\.\. (?P<result>ok|FAILED)$"),  # cargo
    re.compile(r"^\s*--- (?P<result>PASS|FAIL): (?P<name>\S+)"),  # go
    _TAP,
    re.compile(r"^\s*(?P<result>[✓✔✕✖]) (?!failing tests:|.*# (?:SKIP|TODO))(?P<name>.+?)(?: \(?[\d.]+ ?m?s\)?)?$"),
)
# Totals with the same ticks and crosses: vitest's for a file, and those of linters and bundlers.
_NOT_A_TEST = re.compile(
    r"\(\d+ tests?( \|[^()]*)?\)|[✓✔✖] (\d+ (problems?|modules|errors?)\b|built in|No ESLint|Compiled)"
)
_GROUP = re.compile(r"^\s*(?:Running (?:unittests )?|Doc-tests |(?:PASS|FAIL) +)(\S+)(?: \(.*\))?$")  # cargo and jest
_TELLING = re.compile(r"error|fail|not ok|assert|panic|expected|actual|exception|[✕✖●]", re.IGNORECASE)
NOISE = re.compile(r"node:internal|node:async_hooks|duration_ms|failureType|^\s*+(---|\.\.\.|[~^]+|stack: \|-)?\s*$")


def _result_in(line: str) -> re.Match[str] | None:
    if len(line) >= 1000 or _NOT_A_TEST.search(line):
        return None
    return next(filter(None, (form.match(line) for form in _LINE_FORMATS)), None)


def numbered(name: str, uses: Counter[str]) -> str:
    """Where a runner does not say which file or group a test is in, a repeated name is numbered."""
    uses[name] += 1
    return f"{name} #{uses[name]}" if uses[name] > 1 else name


def from_output(output: str, *, only_tap: bool = False) -> Tests:
    tests, group = Tests(), ""
    uses: Counter[str] = Counter()
    for line in output.partition("\n✖ failing tests:")[0].splitlines():
        if not only_tap and (heading := _GROUP.match(line)):
            group = f"{heading[1]}::"
        elif (found := _result_in(line)) and (found.re is _TAP or not only_tap):
            name = numbered(group + found["name"], uses)
            if found["result"] in _PASSED_WORDS:
                tests.passed.add(name)
            else:
                tests.failed[name] = ""
    return tests


def excerpt(output: str, limit: int = 2500) -> str:
    """Short output whole; else the lines around those that look like errors, and the end."""
    lines = [shorten(line, 300) for line in output.splitlines() if not NOISE.search(line[:300])]
    if sum(map(len, lines)) > limit // 2:
        passing = [(found := _result_in(line)) and found["result"] in _PASSED_WORDS for line in lines]
        telling = [n for n, line in enumerate(lines) if not passing[n] and _TELLING.search(line)][:40]
        shown = {near for n in telling for near in range(n - 1, n + 4)} | set(range(len(lines) - 8, len(lines)))
        if len(kept := [line for n, line in enumerate(lines) if n in shown and not passing[n]]) < len(lines):
            lines = ["[Only the lines around errors. Run the check as a command to see all.]", *kept]
    return clip("\n".join(lines), limit)
