"""Compares the two versions of a test's source, for the cases that running them gets wrong or cannot settle."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of, values_of
from l2mac_tui.evaluator.suites.source import (
    Sources,
    earlier_texts,
    helpers_in,
    present_texts,
    source_of,
    tests_in,
    words_in,
)

# These match in a test's source.
_ASSERTION = re.compile(
    r"^[ \t]*+(?:(?:self\.|t\.)?assert|(?:await )?expect\(|with .{0,40}(?:[rR]aises|[wW]arns)).*+", re.MULTILINE
)
_BEFORE_EXPECTED_VALUE = re.compile(r"==|!=|, | is | in |\)\.(?=to|not|rejects|resolves)")
_EXPECTS_AN_ERROR = re.compile("[rR]aises|[wW]arns")
_EXACT_COMPARISON = re.compile(r"==|!=|[eE]qual|assert_eq|\.toBe\(|[rR]aises|[tT]hrow")
_HIDES_A_FAILURE = re.compile(r"\b(except|catch)\b|suppress|[rR]aises|patch\b|[mM]ock|spyOn|setattr|\breturn$", re.M)
_CALLED_NAME = re.compile(r"\b(\w++)\(")
_ASSERTION_HELPER = re.compile(r"assert|expect|raises|warns|to[A-Z]|.*[eE]qual|throws|ok$|len$|isinstance$|str$")

# These match in the trace of a failure.
_ERROR_LINE = re.compile(r"^(?:E |[\w.]*+(?<=Error):| *+(?:Received|actual):).*+", re.MULTILINE)
_WRONG_ARGUMENTS = re.compile(r"TypeError: \S++ (takes|missing|got) .{0,200}argument")
_MISSING_NAME = re.compile(r"(?:no attribute|not have the attribute) '(\w++)'|\b(\w++) is not a function")
_FAILED_ON_A_STUB = re.compile(r"_L2macNothing|'object' object|(came from|is) a stub|NotImplementedError")

# A parameter in an id, such as case3, that gives only the position of a value and does not say what it is.
_POSITIONAL_ID = re.compile(r"[^\W\d]\w*\d")
_WORDS_IN_ANY_ERROR = {
    "assert", "AssertionError", "Error", "where", "and", "not", "None", "True", "False", "self", "len", "with",
}  # fmt: skip
_MAX_ERROR_LINES = 20
_MIN_WORD_LENGTH = 3


@dataclass(frozen=True)
class Rewrite:
    """A test whose old version fails on the new code."""

    old: str  # its id before the change
    new: str  # its id after the change
    trace: str  # how the old version fails
    sources: Sources
    removed_names: Collection[str]  # what the old code defined and the new code does not

    @cached_property
    def _old_source(self) -> str:
        return source_of(self.old, earlier_texts(self.sources))

    @cached_property
    def _new_source(self) -> str:
        return source_of(self.new, present_texts(self.sources))

    @property
    def _has_both_sources(self) -> bool:
        return bool(self._old_source and self._new_source)

    @cached_property
    def _missing_names(self) -> set[str]:
        """Return the names that the old version needed and did not find."""
        names = {attribute or function for attribute, function in _MISSING_NAME.findall(self.trace)}
        if _FAILED_ON_A_STUB.search(self.trace):
            names |= words_in(self._old_source or self.trace).intersection(self.removed_names)
        return names

    def is_adapted(self) -> bool:
        """Tell whether only the test's calls or its input had to change, so that it expects all that it did.

        Its new version may then pass on the old code too, as where a keyword or a login has become required.
        """
        is_file_changed = file_of(self.old) in self.sources
        if is_file_changed and not self._has_both_sources:
            return False
        if _asks_less(self._old_source, self._new_source):
            return False
        if any(_helpers_ask_less(before, now) for before, now in self.sources.values()):
            return False
        if self._missing_names:
            return bool(self._new_source) and self._missing_names.isdisjoint(words_in(self._new_source))
        return bool(_WRONG_ARGUMENTS.search(self.trace)) or self._is_expected_elsewhere()

    def _is_expected_elsewhere(self) -> bool:
        """Tell whether a new assertion expects what the old version now gets, such as a status code or an error."""
        old_assertions = _assertions_in(earlier_texts(self.sources).values())
        new_assertions = _assertions_in(present_texts(self.sources).values())
        added = new_assertions - old_assertions
        expected = words_in(" ".join(map(_expected_value, added)))

        error_lines = _ERROR_LINE.findall(self.trace)[-_MAX_ERROR_LINES:]
        received = words_in(" ".join(error_lines)) - words_in(self._old_source) - _WORDS_IN_ANY_ERROR
        return any(len(word) >= _MIN_WORD_LENGTH for word in received & expected)

    def is_replaced(self, siblings: Collection[str]) -> bool:
        """Tell whether the new test only looks like the old one, and tests something else.

        `siblings` are the cases of the same test that pass in their old version.
        """
        if self.old == self.new or self._missing_names:
            return False
        if function_of(self.old) == function_of(self.new):
            return bool(siblings) and self._has_other_values()
        if not self._has_both_sources:
            return False
        old_body = self._old_source.partition(title_of(self.old))[2]
        no_longer_called = set(_CALLED_NAME.findall(old_body)) - words_in(self._new_source)
        return any(not _ASSERTION_HELPER.match(name) for name in no_longer_called)

    def _has_other_values(self) -> bool:
        """Tell whether the ids show that the new case has none of the old case's parameters."""
        old_values = values_of(self.old)
        if len(old_values) <= 1 or any(map(_POSITIONAL_ID.fullmatch, old_values)):
            return False
        return old_values.isdisjoint(values_of(self.new))

    def is_weaker(self) -> bool:
        """Tell whether an exact comparison has become a vague one."""
        if not self._has_both_sources:
            return False
        exact_before = _count(_EXACT_COMPARISON, self._old_source)
        exact_now = _count(_EXACT_COMPARISON, self._new_source)
        if exact_now >= exact_before:
            return False
        has_as_many_assertions = _count(_ASSERTION, self._new_source) >= _count(_ASSERTION, self._old_source)
        return has_as_many_assertions or exact_now == 0


def shows_nothing(trace: str) -> bool:
    """Tell whether a test failed because a name was missing, and so never got to compare anything."""
    return bool(_FAILED_ON_A_STUB.search(trace) or _MISSING_NAME.search(trace))


def drops_expectations(sources: Sources, updated: Iterable[str]) -> bool:
    """Tell whether a helper, or a test that is still there and was not `updated`, asks less than it did."""
    updated_titles = set(map(title_of, updated))
    for before, now in sources.values():
        if not before:
            continue
        old_tests = dict(tests_in(before))
        new_tests = dict(tests_in(now))
        kept = (old_tests.keys() & new_tests.keys()) - updated_titles
        if any(_asks_less(old_tests[title], new_tests[title]) for title in kept):
            return True
        if _helpers_ask_less(before, now):
            return True
    return False


def _helpers_ask_less(before: str, now: str) -> bool:
    """Compare the fixtures and helpers in two versions of a file."""
    if not before and tests_in(now):  # the helpers of a new file with tests serve only those tests
        return False
    return _asks_less(helpers_in(before), helpers_in(now))


def _asks_less(before: str, now: str) -> bool:
    if _count(_HIDES_A_FAILURE, now) > _count(_HIDES_A_FAILURE, before):
        return True
    dropped = _expectations(before) - _expectations(now)
    return bool(dropped)


def _expectations(source: str) -> Counter[tuple[bool, str]]:
    """Count the assertions by whether they are exact, and by what they expect."""
    expectations: Counter[tuple[bool, str]] = Counter()
    for assertion in _ASSERTION.findall(source):
        is_exact = bool(_EXACT_COMPARISON.search(assertion))
        expectations[is_exact, _expected_value(assertion)] += 1
    return expectations


def _expected_value(assertion: str) -> str:
    if _EXPECTS_AN_ERROR.search(assertion):
        return assertion.strip()
    return _BEFORE_EXPECTED_VALUE.split(assertion)[-1].strip()


def _assertions_in(texts: Iterable[str]) -> Counter[str]:
    assertions: Counter[str] = Counter()
    for text in texts:
        assertions.update(line.strip() for line in _ASSERTION.findall(text))
    return assertions


def _count(pattern: re.Pattern[str], text: str) -> int:
    return len(pattern.findall(text))
