"""Recognises a test whose call or input had to change, and that still expects all that it did.

The new call may suit the old code too, as where a keyword has become required or bad input is now refused. The test
then looks loosened, and is not.
"""

import re
from collections import Counter

from l2mac_tui.evaluator.checks.selection import file_of, title_of
from l2mac_tui.evaluator.suites.files import is_for_tests
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.evaluator.suites.successors import Sources

_WRONG_CALL = re.compile(r"TypeError: \S++ (takes|missing|got) .{0,200}argument")
_RAISED = re.compile(r"^ ++raise (?:\w++\.)*+([A-Z]\w++)", re.MULTILINE)
_HIDES_A_FAILURE = re.compile(r"\bexcept\b|suppress|[rR]aises|patch|[mM]ock|setattr|\breturn$", re.MULTILINE)
_FRAME = re.compile(r'^(?:(\S++(?<=:))(?= in )|  File "([^"\n]++)")', re.MULTILINE)
_ASSERTION = re.compile(r"^[ \t]*+(?:(?:self\.)?assert|with .{0,40}[rR]aises).*+", re.MULTILINE)
_BEFORE_THE_EXPECTED = re.compile(r"==|!=|, | is | in ")


def is_adapted(old: str, new: str, trace: str, sources: Sources) -> bool:
    """`old` and `new` are the test's ids, and `trace` is how its old version fails on the new code."""
    if not (_fails_on_its_own_call(trace) or _fails_as_a_new_test_expects(trace, sources)):
        return False
    if file_of(old) not in sources:  # only a helper or a fixture has changed
        helpers = (texts for texts in sources.values() if not tests_in(texts[1]))
        return not any(_hides_more(before, now) for before, now in helpers)
    before = dict(tests_in(sources[file_of(old)][0])).get(title_of(old))
    now = dict(tests_in(sources.get(file_of(new), ("", ""))[1])).get(title_of(new))
    if before is None or now is None or _hides_more(before, now):
        return False
    return _expectations(before) <= _expectations(now)


def _fails_on_its_own_call(trace: str) -> bool:
    frames = [short.partition(":")[0] or long for short, long in _FRAME.findall(trace)]
    return bool(frames and is_for_tests(frames[-1]) and _WRONG_CALL.search(trace))


def _fails_as_a_new_test_expects(trace: str, sources: Sources) -> bool:
    """Whether the code raises an error on purpose, and the tests now expect that error in more places."""
    raised = _RAISED.findall(trace)
    if not raised:
        return False
    expected = re.compile(rf"[rR]aises\w*\([^)]{{0,200}}\b{raised[-1]}\b")
    return sum(len(expected.findall(now)) - len(expected.findall(before)) for before, now in sources.values()) > 0


def _hides_more(before: str, now: str) -> bool:
    return len(_HIDES_A_FAILURE.findall(now)) > len(_HIDES_A_FAILURE.findall(before))


def _expectations(source: str) -> Counter[str]:
    return Counter(_BEFORE_THE_EXPECTED.split(line)[-1].strip() for line in _ASSERTION.findall(source))
