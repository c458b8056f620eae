"""Recognises an old test in a new one, where an instruction has renamed it, moved it or edited its parameters."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of
from l2mac_tui.evaluator.suites.source import tests_in

_LEAST_LIKENESS = 0.5
_MOST_COMPARISONS = 50_000
_IN_EVERY_TEST = {"def", "test", "it", "self", "assert", "expect", "async", "await", "const", "t", "func", "function"}
Sources = Mapping[str, tuple[str, str]]  # for each changed file, its earlier and its present text


def successors(gone: Collection[str], new: Collection[str], sources: Callable[[], Sources]) -> dict[str, str]:
    """Pair tests that are gone with tests that are new. Each new one stands for at most one old one."""
    pairs: dict[str, str] = {}
    if not (gone and new):
        return pairs
    for likeness in (function_of, _title_and_case, title_of):
        candidates = defaultdict(list)
        for test in sorted(set(new).difference(pairs.values()), reverse=True):
            candidates[likeness(test)].append(test)
        for test in sorted(set(gone).difference(pairs)):
            if alike := candidates[likeness(test)]:
                pairs[test] = alike.pop()
    gone = set(gone).difference(pairs)
    new = set(new).difference(pairs.values())
    if gone and new:
        pairs |= _by_their_source(gone, new, sources())
    return pairs


def _title_and_case(test: str) -> str:
    return title_of(test) + test.removeprefix(function_of(test))


def _by_their_source(gone: Collection[str], new: Collection[str], sources: Sources) -> dict[str, str]:
    """The most alike are paired first. A test that was renamed and rewritten too counts as removed."""
    old_cases = _cases_of(gone)
    new_cases = _cases_of(new)
    if len(old_cases) * len(new_cases) > _MOST_COMPARISONS:
        return {}
    old_words = _words_of(old_cases, {path: texts[0] for path, texts in sources.items()})
    new_words = _words_of(new_cases, {path: texts[1] for path, texts in sources.items()})
    ranked = [(_likeness(old_words[old], new_words[other]), old, other) for old in old_words for other in new_words]
    pairs = {}
    for likeness, old, other in sorted(ranked, reverse=True):
        while likeness >= _LEAST_LIKENESS and old_cases[old] and new_cases[other]:
            pairs[old_cases[old].pop()] = new_cases[other].pop()
    return pairs


def _cases_of(tests: Iterable[str]) -> dict[str, list[str]]:
    cases = defaultdict(list)
    for test in sorted(tests):
        cases[function_of(test)].append(test)
    return cases


def _words_of(functions: Iterable[str], texts: Mapping[str, str]) -> dict[str, Counter[str]]:
    """Count the words of each test's source or, where that is not found, of its title."""

    @cache
    def sources_in(file: str) -> dict[str, str]:
        chosen = [texts.get(file, "")] if file else texts.values()
        return {name: source for text in chosen for name, source in tests_in(text)}

    words = {}
    for function in functions:
        title = title_of(function)
        source = sources_in(file_of(function)).get(title, title)
        words[function] = Counter(word for word in re.findall(r"[^\W_]+", source) if word not in _IN_EVERY_TEST)
    return words


def _likeness(one: Counter[str], other: Counter[str]) -> float:
    return 2 * (one & other).total() / max(one.total() + other.total(), 1)
