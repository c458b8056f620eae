"""Recognises a test that was only adapted to a function's new parameters.

Its new call may suit the old code too, as where a keyword has become required. It then looks loosened, and is not.
"""

import re
from collections import Counter

from l2mac_tui.evaluator.checks.selection import file_of, title_of
from l2mac_tui.evaluator.suites.files import is_for_tests
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.evaluator.suites.successors import Sources

_WRONG_CALL = re.compile(r"TypeError: \S++ (takes|missing|got) .{0,200}argument")
_FRAME = re.compile(r'^(?:(\S++(?<=:))(?= in )|  File "([^"\n]++)")', re.MULTILINE)
_ASSERTION = re.compile(r"^[ \t]*+(?:(?:self\.)?assert|with .{0,40}[rR]aises).*+", re.MULTILINE)
_BEFORE_THE_EXPECTED = re.compile(r"==|!=|, | is | in ")


def is_adapted(old: str, new: str, trace: str, sources: Sources) -> bool:
    """Whether the `old` test fails on a call that it makes itself, and the `new` one expects all that it did."""
    frames = [short.partition(":")[0] or long for short, long in _FRAME.findall(trace)]
    if not (frames and is_for_tests(frames[-1]) and _WRONG_CALL.search(trace)):
        return False
    if file_of(old) not in sources:
        return True  # only a helper has changed
    before = dict(tests_in(sources[file_of(old)][0])).get(title_of(old))
    now = dict(tests_in(sources.get(file_of(new), ("", ""))[1])).get(title_of(new))
    return before is not None and now is not None and _expectations(before) <= _expectations(now)


def _expectations(source: str) -> Counter[str]:
    return Counter(_BEFORE_THE_EXPECTED.split(line)[-1].strip() for line in _ASSERTION.findall(source))
