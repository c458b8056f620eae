"""Recognises an old test in a new one, where an instruction has renamed it, moved it or edited its parameters."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from l2mac_tui.evaluator.checks.identity import pair_by_keys
from l2mac_tui.evaluator.checks.selection import file_of, function_of, title_of, values_of
from l2mac_tui.evaluator.suites.source import Sources, earlier_texts, present_texts, source_of, title_and_source_of

# The text of each changed file in one version.
_Texts = Mapping[str, str]

_MIN_SIMILARITY = 0.5
_MIN_TITLE_SIMILARITY = 0.75  # this is enough by itself, within one file
_MIN_SHARE_KEPT = 0.6  # of an old test's words, in a longer test of its group
_MAX_COMPARISONS = 50_000
_MAX_CANDIDATES = 50
_WORDS_IN_ANY_TEST = {
    "def", "test", "it", "self", "assert", "expect", "async", "await", "const", "t", "func", "function",
}  # fmt: skip


@dataclass(frozen=True)
class _Profile:
    """What a test function is compared by."""

    file: str
    group: str
    has_source: bool
    words: Counter[str]  # of its title and its body
    title_words: Counter[str]


class _Match(NamedTuple):
    """Two test functions that may be the same. A likelier match sorts higher."""

    is_in_same_group: bool
    similarity: float
    old: str
    new: str


def successors(gone: Collection[str], new: Collection[str], sources: Callable[[], Sources]) -> dict[str, str]:
    """Pair tests that are gone with tests that are new. Each new one stands for at most one old one."""
    if not gone or not new:
        return {}
    texts = sources()
    old_texts = earlier_texts(texts)
    new_texts = present_texts(texts)

    choose = partial(_nearest_case, old_texts=old_texts, new_texts=new_texts)
    by_name = pair_by_keys(gone, new, (function_of, _title_and_case, title_of), choose)
    still_gone = set(gone).difference(by_name)
    still_new = set(new).difference(by_name.values())
    return by_name | _pair_by_source(still_gone, still_new, old_texts, new_texts)


def _title_and_case(test: str) -> str:
    return title_of(test) + test.removeprefix(function_of(test))


def _nearest_case(old: str, candidates: Sequence[str], old_texts: _Texts, new_texts: _Texts) -> str | None:
    """Of the new tests with the old test's name, return the one that has most of its parameters."""
    similar = [new for new in islice(candidates, _MAX_CANDIDATES) if _may_be_same(old, new, old_texts, new_texts)]
    values = values_of(old)
    return max(similar, key=lambda new: len(values & values_of(new)), default=None)


def _may_be_same(old: str, new: str, old_texts: _Texts, new_texts: _Texts) -> bool:
    """Compare two tests of one name. Two files may each have a test_basic, and those are unrelated."""
    if function_of(old) == function_of(new):
        return True
    if not source_of(old, old_texts) or not source_of(new, new_texts):
        return True
    return _similarity(_words(old, old_texts), _words(new, new_texts)) >= _MIN_SIMILARITY


def _pair_by_source(
    gone: Collection[str], new: Collection[str], old_texts: _Texts, new_texts: _Texts
) -> dict[str, str]:
    """Pair the most similar tests first. A test that was both renamed and rewritten counts as removed."""
    old_cases = _cases_by_function(gone, old_texts)
    new_cases = _cases_by_function(new, new_texts)
    if len(old_cases) * len(new_cases) > _MAX_COMPARISONS:
        return {}
    old_profiles = {test: _profile(test, old_texts) for test in old_cases}
    new_profiles = {test: _profile(test, new_texts) for test in new_cases}

    matches = []
    for old_test, before in old_profiles.items():
        for new_test, now in new_profiles.items():
            similarity = _test_similarity(before, now)
            if similarity >= _MIN_SIMILARITY:
                matches.append(_Match(before.group == now.group, similarity, old_test, new_test))

    pairs = {}
    for match in sorted(matches, reverse=True):
        unpaired_old = old_cases[match.old]
        unpaired_new = new_cases[match.new]
        while unpaired_old and unpaired_new:
            pairs[unpaired_old.pop()] = unpaired_new.pop()
    return pairs


def _cases_by_function(tests: Iterable[str], texts: _Texts) -> dict[str, list[str]]:
    """Return the cases of each test function, by the id of its first. In JavaScript each case has its own title."""
    by_declaration = defaultdict(list)
    for test in sorted(tests):
        group = _group_of(function_of(test))
        title, _ = title_and_source_of(test, texts)
        by_declaration[group, title].append(test)
    return {function_of(cases[0]): cases for cases in by_declaration.values()}


def _group_of(test: str) -> str:
    return test.removesuffix(title_of(test))


def _profile(test: str, texts: _Texts) -> _Profile:
    return _Profile(
        file=file_of(test),
        group=_group_of(test),
        has_source=bool(source_of(test, texts)),
        words=_words(test, texts),
        title_words=_words(test, {}),
    )


def _test_similarity(old: _Profile, new: _Profile) -> float:
    """Return how similar the sources are. A test that was slightly renamed, or extended, is always similar enough."""
    similarity = _similarity(old.words, new.words)
    is_renamed = old.file == new.file and _similarity(old.title_words, new.title_words) >= _MIN_TITLE_SIMILARITY
    share_kept = (old.words & new.words).total() / max(old.words.total(), 1)
    is_extended = old.has_source and old.group == new.group and share_kept >= _MIN_SHARE_KEPT
    if is_renamed or is_extended:
        return max(similarity, _MIN_SIMILARITY)
    return similarity


def _words(test: str, texts: _Texts) -> Counter[str]:
    """Count the words of a test's title and body. A long list of cases above the title would outweigh those."""
    title, source = title_and_source_of(test, texts)
    body = source.partition(title)[2]
    words = re.findall(r"[^\W_]+", title + body)
    return Counter(word for word in words if word not in _WORDS_IN_ANY_TEST)


def _similarity(one: Counter[str], other: Counter[str]) -> float:
    """Return the share of all words that both have, from 0 to 1."""
    in_both = (one & other).total()
    return 2 * in_both / max(one.total() + other.total(), 1)
