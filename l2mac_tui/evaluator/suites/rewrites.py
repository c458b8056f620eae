"""What the two versions of a test's source show, for the cases that running them gets wrong or cannot settle."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of, values_of
from l2mac_tui.evaluator.suites.source import Sources, helpers_in, source_of, tests_in, words_in

_ASSERTION = re.compile(
    r"^[ \t]*+(?:(?:self\.|t\.)?assert|(?:await )?expect\(|with .{0,40}(?:[rR]aises|[wW]arns)).*+", re.MULTILINE
)
_BEFORE_THE_EXPECTED = re.compile(r"==|!=|, | is | in |\)\.(?=to|not|rejects|resolves)")
_EXACT = re.compile(r"==|!=|[eE]qual|assert_eq|\.toBe\(|[rR]aises|[tT]hrow")
_HIDES_A_FAILURE = re.compile(r"\b(except|catch)\b|suppress|[rR]aises|patch\b|[mM]ock|spyOn|setattr|\breturn$", re.M)
_ERROR_LINE = re.compile(r"^(?:E |[\w.]*+(?<=Error):| *+(?:Received|actual):).*+", re.MULTILINE)
_WRONG_CALL = re.compile(r"TypeError: \S++ (takes|missing|got) .{0,200}argument")
_MISSING_NAME = re.compile(r"(?:no attribute|not have the attribute) '(\w++)'|\b(\w++) is not a function")
_ON_A_STUB = re.compile(r"_L2macNothing|'object' object|(came from|is) a stub|NotImplementedError")
_PLACE_IN_A_LIST = re.compile(r"[^\W\d]\w*\d")
_CALLED = re.compile(r"\b(\w++)\(")
_SAY_NOTHING = {
    "assert",
    "AssertionError",
    "Error",
    "where",
    "and",
    "not",
    "None",
    "True",
    "False",
    "self",
    "len",
    "with",
}


@dataclass(frozen=True)
class Rewrite:
    """A test whose old version fails on the new code."""

    old: str  # its id before and after
    new: str
    trace: str  # how the old version fails
    sources: Sources
    removed_names: Collection[str]  # what the old code defined and the new code does not

    @cached_property
    def _before(self) -> str:
        return source_of(self.old, {path: texts[0] for path, texts in self.sources.items()})

    @cached_property
    def _now(self) -> str:
        return source_of(self.new, {path: texts[1] for path, texts in self.sources.items()})

    @cached_property
    def _missing(self) -> set[str]:
        """The names that the old version needed and did not find."""
        named = {name for pair in _MISSING_NAME.findall(self.trace) for name in pair if name}
        if _ON_A_STUB.search(self.trace):
            named |= words_in(self._before or self.trace).intersection(self.removed_names)
        return named

    def is_adapted(self) -> bool:
        """Whether only its calls or its input had to change, so that it expects all that it did.

        Its new version may then pass on the old code too, as where a keyword or a login has become required.
        """
        is_unchanged = file_of(self.old) not in self.sources
        if not (is_unchanged or (self._before and self._now)):
            return False
        pairs = [(self._before, self._now), *(_outside_tests(texts) for texts in self.sources.values())]
        if any(_asks_less(before, now) for before, now in pairs):
            return False
        if self._missing:
            return bool(self._now) and self._missing.isdisjoint(words_in(self._now))
        return bool(_WRONG_CALL.search(self.trace)) or self._is_expected_elsewhere()

    def _is_expected_elsewhere(self) -> bool:
        """Whether a new assertion expects what the old version now gets, such as a status code or an error."""
        earlier = Counter(line.strip() for before, _ in self.sources.values() for line in _ASSERTION.findall(before))
        present = Counter(line.strip() for _, now in self.sources.values() for line in _ASSERTION.findall(now))
        lines = present - earlier
        expected = words_in(" ".join(map(_expected_in, lines)))
        got = words_in(" ".join(_ERROR_LINE.findall(self.trace)[-20:])) - words_in(self._before) - _SAY_NOTHING
        return any(len(word) > 2 for word in got & expected)

    def is_replaced(self, siblings: Collection[str]) -> bool:
        """Whether the new test only looks like the old one, and tries something else.

        `siblings` are the cases of the same test that pass in their old version.
        """
        if self.old == self.new or self._missing:
            return False
        if function_of(self.old) == function_of(self.new):
            old_values = values_of(self.old)
            # An id such as case3 has only the place of a value, and says nothing of what it is.
            shows_values = len(old_values) > 1 and not any(map(_PLACE_IN_A_LIST.fullmatch, old_values))
            return bool(siblings) and shows_values and old_values.isdisjoint(values_of(self.new))
        if not (self._before and self._now):
            return False
        tried = set(_CALLED.findall(self._before.partition(title_of(self.old))[2]))
        return any(not _is_part_of_an_assertion(name) for name in tried - words_in(self._now))

    def is_weaker(self) -> bool:
        """Whether an exact comparison has become a vague one."""
        if not (self._before and self._now):
            return False
        exact = len(_EXACT.findall(self._now))
        has_as_many = len(_ASSERTION.findall(self._now)) >= len(_ASSERTION.findall(self._before))
        return exact < len(_EXACT.findall(self._before)) and (has_as_many or not exact)


def shows_nothing(trace: str) -> bool:
    """Whether a test failed for want of a name, and so never got to compare anything."""
    return bool(_ON_A_STUB.search(trace) or _MISSING_NAME.search(trace))


def drops_expectations(sources: Sources, updated: Iterable[str]) -> bool:
    """Whether a helper, or a test that is still there and was not `updated`, asks less than it did."""
    explained = set(map(title_of, updated))
    for before, now in sources.values():
        present = {name: source for name, source in tests_in(now) if name not in explained}
        pairs = [(source, present[name]) for name, source in dict(tests_in(before)).items() if name in present]
        if before and any(_asks_less(*pair) for pair in (*pairs, _outside_tests((before, now)))):
            return True
    return False


def _outside_tests(texts: Iterable[str]) -> tuple[str, str]:
    """Return the fixtures and helpers in each version of a file. Those of a new file with tests serve only these."""
    before, now = texts
    if not before and tests_in(now):
        return "", ""
    return helpers_in(before), helpers_in(now)


def _asks_less(before: str, now: str) -> bool:
    if len(_HIDES_A_FAILURE.findall(now)) > len(_HIDES_A_FAILURE.findall(before)):
        return True
    return not _expectations(before) <= _expectations(now)


def _expectations(source: str) -> Counter[tuple[bool, str]]:
    return Counter((bool(_EXACT.search(line)), _expected_in(line)) for line in _ASSERTION.findall(source))


def _expected_in(assertion: str) -> str:
    if re.search("[rR]aises|[wW]arns", assertion):
        return assertion.strip()
    return _BEFORE_THE_EXPECTED.split(assertion)[-1].strip()


def _is_part_of_an_assertion(name: str) -> bool:
    return bool(re.match(r"assert|expect|raises|warns|to[A-Z]|.*[eE]qual|throws|ok$|len$|isinstance$|str$", name))
