"""The task's requirements, and the tests that agents link to them."""

import re
from collections.abc import Iterable

from l2mac_tui import limits
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state import State
from l2mac_tui.text import brief_list

_MARKER = r"(?:[-*+•–]|\d+[.)])"
_FENCE_OR_ITEM = re.compile(
    r"^[ \t]*(?P<fence>```|~~~)[^`\n]*$(?s:.*?)^[ \t]*(?P=fence)"
    rf"|^(?P<indent>[^\S\n]*){_MARKER}[^\S\n]*\[(?:[^\S\n]|[xX])?\](?!\()[^\S\n]*"
    rf"(?P<text>\S.*(?:\n(?P=indent)[ \t]+(?!{_MARKER}[\s\[]|```|~~~)\S.*)*)",  # and its wrapped lines
    re.MULTILINE,
)


def checklist(task: str) -> tuple[Requirement, ...]:
    texts = [
        re.sub(r"\s*\n\s*", " ", found["text"]).strip() for found in _FENCE_OR_ITEM.finditer(task) if found["text"]
    ]
    if len(texts) > limits.REQUIREMENTS:
        raise Refusal(f"The task has over {limits.REQUIREMENTS:,} checklist lines. Split it into several runs.")
    return tuple(Requirement(f"R{number}", text) for number, text in enumerate(texts, 1))


def with_ids(task: str) -> str:
    """The task with each checklist line's id after it."""
    numbers = iter(range(1, len(task)))
    return _FENCE_OR_ITEM.sub(
        lambda found: f"{found[0].rstrip()} (R{next(numbers)})" if found["text"] else found[0], task
    )


def listed(requirements: Iterable[Requirement]) -> str:
    return "\n".join(f"{requirement.id}: {requirement.text}" for requirement in requirements)


def check_known(names: Iterable[str], requirements: Iterable[Requirement]) -> None:
    known = dict.fromkeys(requirement.id for requirement in requirements)
    if unknown := [name for name in names if name not in known]:
        raise CallError(
            f"No such requirement: {brief_list(unknown)}. The requirements are: {brief_list(known, 40) or 'none'}."
        )


def tests_named(name: str, state: State) -> list[str]:
    """The passing tests that an agent means: an id, its last parts, or all cases of a parametrised test."""

    def matches(tests: Iterable[str]) -> list[str]:
        return sorted(t for t in tests if name == t or f"::{t.partition('[')[0]}".endswith(f"::{name}"))

    passing = state.passing
    if state.position.checked and matches(state.position.checked.failing):
        raise CallError(f"Evidence refused: {name} does not pass.")
    if found := [name] if name in passing else matches(passing):
        return found
    nearby = [test for test in sorted(passing) if test.partition("::")[0] == name.partition("::")[0]] or sorted(passing)
    raise CallError(f"Evidence refused: no passing test is called {name}. Passing: {brief_list(nearby, 12) or 'none'}.")
