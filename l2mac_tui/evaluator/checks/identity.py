"""Recognises a test whose id has changed by itself, as when a parameter holds the time."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

from l2mac_tui.evaluator.checks.selection import bare_name, unnumbered

_VOLATILE = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]{6,}|\b[0-9a-f]{16,}\b|/tmp/[\w./-]+"
    r"|(?<!\d)\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d:\d\d(?::\d\d(?:\.\d+)?)?|(?<!\d)(?:\d*\.\d{4,}|\d{9,})"
)


def renames(
    known: Collection[str], now: Collection[str], every: Collection[str], edited: Collection[str]
) -> dict[str, str]:
    """Pairs ids of `known` that have gone from `every` test of this round with ids that are new in `now`.

    They must differ only in times, addresses and the like. In a file that is not `edited` they may also differ in their
    parameters, or in how much of the file and the groups a runner names.
    """

    def by_function(test: str) -> str | None:
        function, bracket, _ = test.partition("[")
        return function if bracket and test.endswith("]") and test.partition("::")[0] not in edited else None

    def by_title(test: str) -> str | None:
        return None if test.partition("::")[0] in edited else bare_name(test)

    def by_groups_and_title(test: str) -> str | None:
        return by_title(test) and unnumbered(test).rpartition("::")[2].replace(" > ", " ")

    pairs: dict[str, str] = {}
    gone = set(known).difference(every)
    new = set(now).difference(known)
    likenesses: tuple[Callable[[str], str | None], ...] = (
        lambda test: _VOLATILE.sub("…", test),
        by_function,
        by_groups_and_title,
        by_title,
    )
    for likeness in likenesses if gone and new else ():
        candidates = defaultdict(list)
        for test in sorted(new.difference(pairs.values()), reverse=True):
            candidates[likeness(test)].append(test)
        for test in sorted(gone.difference(pairs)):
            if (key := likeness(test)) is not None and candidates[key]:
                pairs[test] = candidates[key].pop()
    return pairs
