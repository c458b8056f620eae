"""Recognises a test whose id has changed by itself, as when a parameter holds the time."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from l2mac_tui.evaluator.checks.selection import bare_name, unnumbered

# Returns the part of an id by which to compare tests, or None for a test that may not be paired in this way.
KeyOf = Callable[[str], str | None]
# Returns the one of the candidates to pair an old test with, or None if none fits.
Choose = Callable[[str, Sequence[str]], str | None]

# UUIDs, addresses, hashes, temporary paths, dates, times of day and long numbers.
_VOLATILE = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]{6,}|\b[0-9a-f]{16,}\b|/tmp/[\w./-]+"
    r"|(?<!\d)\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d:\d\d(?::\d\d(?:\.\d+)?)?|(?<!\d)(?:\d*\.\d{4,}|\d{9,})"
)


def renames(
    known: Collection[str], now: Collection[str], every: Collection[str], edited: Collection[str]
) -> dict[str, str]:
    """Pair each `known` id that is missing from `every` test of this round with an id that is new in `now`.

    The two may differ only in times, addresses and the like. In a file that is not `edited`, they may also differ in
    their parameters, or in how much of the file and the groups the runner names.
    """
    gone = set(known).difference(every)
    new = set(now).difference(known)
    if not gone or not new:
        return {}
    keys: list[KeyOf] = [
        _without_volatile_parts,
        partial(_function, edited=edited),
        partial(_groups_and_title, edited=edited),
        partial(_title, edited=edited),
    ]
    return pair_by_keys(gone, new, keys, choose=lambda _, candidates: candidates[0])


def pair_by_keys(gone: Collection[str], new: Collection[str], keys: Iterable[KeyOf], choose: Choose) -> dict[str, str]:
    """Pair tests that are gone with new tests that have the same key. No test is paired twice.

    Each kind of key is tried in turn on the tests that are still unpaired, so the strictest should come first.
    """
    pairs: dict[str, str] = {}
    for key_of in keys:
        candidates: defaultdict[str | None, deque[str]] = defaultdict(deque)
        for test in sorted(set(new).difference(pairs.values())):
            candidates[key_of(test)].append(test)
        for test in sorted(set(gone).difference(pairs)):
            key = key_of(test)
            if key is None or not candidates[key]:
                continue
            chosen = choose(test, candidates[key])
            if chosen is not None:
                pairs[test] = chosen
                candidates[key].remove(chosen)
    return pairs


def _without_volatile_parts(test: str) -> str:
    return _VOLATILE.sub("…", test)


def _function(test: str, edited: Collection[str]) -> str | None:
    has_parameters = "[" in test and test.endswith("]")
    if not has_parameters or _is_in(test, edited):
        return None
    return test.partition("[")[0]


def _groups_and_title(test: str, edited: Collection[str]) -> str | None:
    title = _title(test, edited)
    if not title:
        return title
    without_file = unnumbered(test).rpartition("::")[2]
    return without_file.replace(" > ", " ")


def _title(test: str, edited: Collection[str]) -> str | None:
    if _is_in(test, edited):
        return None
    return bare_name(test)


def _is_in(test: str, files: Collection[str]) -> bool:
    return test.partition("::")[0] in files
