"""Recognises an old test in a new one, where an instruction has renamed it, moved it or edited its parameters."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of, values_of
from l2mac_tui.evaluator.suites.source import Sources, declaration_of, source_of

_LEAST_LIKENESS = 0.5
_LEAST_TITLE_LIKENESS = 0.75  # enough by itself, within one file
_LEAST_KEPT = 0.6  # of an old test's words, in a longer one of its group
_MOST_COMPARISONS = 50_000
_MOST_CASES_COMPARED = 50
_IN_EVERY_TEST = {"def", "test", "it", "self", "assert", "expect", "async", "await", "const", "t", "func", "function"}


def successors(gone: Collection[str], new: Collection[str], sources: Callable[[], Sources]) -> dict[str, str]:
    """Pair tests that are gone with tests that are new. Each new one stands for at most one old one."""
    pairs: dict[str, str] = {}
    if not (gone and new):
        return pairs
    texts = sources()
    old_texts = {path: pair[0] for path, pair in texts.items()}
    new_texts = {path: pair[1] for path, pair in texts.items()}

    def is_alike(old: str, other: str) -> bool:
        """Two files may each have a test_basic, and those have nothing to do with each other."""
        if function_of(old) == function_of(other) or not (source_of(old, old_texts) and source_of(other, new_texts)):
            return True
        return _likeness(_words(old, old_texts), _words(other, new_texts)) >= _LEAST_LIKENESS

    for key_of in (function_of, _title_and_case, title_of):
        candidates = defaultdict(list)
        for test in sorted(set(new).difference(pairs.values())):
            candidates[key_of(test)].append(test)
        for test in sorted(set(gone).difference(pairs)):
            namesakes = candidates[key_of(test)]
            if alike := [other for other in namesakes[:_MOST_CASES_COMPARED] if is_alike(test, other)]:
                pairs[test] = _nearest_case(test, alike)
                namesakes.remove(pairs[test])
    gone = set(gone).difference(pairs)
    new = set(new).difference(pairs.values())
    return pairs | _by_their_source(gone, new, old_texts, new_texts)


def _nearest_case(test: str, cases: list[str]) -> str:
    values = values_of(test)
    return max(cases, key=lambda case: len(values & values_of(case)))


def _title_and_case(test: str) -> str:
    return title_of(test) + test.removeprefix(function_of(test))


def _by_their_source(
    gone: Collection[str], new: Collection[str], old_texts: Mapping[str, str], new_texts: Mapping[str, str]
) -> dict[str, str]:
    """The most alike are paired first. A test that was renamed and rewritten too counts as removed."""
    old_cases = _cases_of(gone, old_texts)
    new_cases = _cases_of(new, new_texts)
    if len(old_cases) * len(new_cases) > _MOST_COMPARISONS:
        return {}
    old_words = {test: _words(test, old_texts) for test in old_cases}
    new_words = {test: _words(test, new_texts) for test in new_cases}
    titles = {test: _words(test, {}) for test in (*old_cases, *new_cases)}

    def likeness_of(old: str, other: str) -> float:
        by_source = _likeness(old_words[old], new_words[other])
        by_title = _likeness(titles[old], titles[other])
        is_retitled = file_of(old) == file_of(other) and by_title >= _LEAST_TITLE_LIKENESS
        kept = (old_words[old] & new_words[other]).total() / max(old_words[old].total(), 1)
        is_extended = _group_of(old) == _group_of(other) and kept >= _LEAST_KEPT and bool(source_of(old, old_texts))
        return max(by_source, _LEAST_LIKENESS) if is_retitled or is_extended else by_source

    # A test that stays in its group is the likelier match.
    ranked = [
        (_group_of(old) == _group_of(other), likeness_of(old, other), old, other)
        for old in old_cases
        for other in new_cases
    ]
    pairs = {}
    for _, likeness, old, other in sorted(ranked, reverse=True):
        while likeness >= _LEAST_LIKENESS and old_cases[old] and new_cases[other]:
            pairs[old_cases[old].pop()] = new_cases[other].pop()
    return pairs


def _group_of(test: str) -> str:
    return test.removesuffix(title_of(test))


def _cases_of(tests: Iterable[str], texts: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the cases of each test, by the id of one. In JavaScript each case has a title of its own."""
    cases = defaultdict(list)
    for test in sorted(tests):
        cases[_group_of(function_of(test)), declaration_of(test, texts)[0]].append(test)
    return {function_of(each[0]): each for each in cases.values()}


def _words(test: str, texts: Mapping[str, str]) -> Counter[str]:
    """Count the words of its title and its body. A long list of cases above it would drown those."""
    title, source = declaration_of(test, texts)
    source = title + source.partition(title)[2]
    return Counter(word for word in re.findall(r"[^\W_]+", source) if word not in _IN_EVERY_TEST)


def _likeness(one: Counter[str], other: Counter[str]) -> float:
    return 2 * (one & other).total() / max(one.total() + other.total(), 1)
