"""Compares two versions of a task. Order, wrapping, numbering and ticks are no change."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import count

from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.program.requirements import Item

_NUMBER = re.compile(r"^\(?\d++(\.\d++)*+[.)]\s")
_LIST_MARKER = re.compile(r"\s*+([-*+•–]|\d++[.)])\s")
_STANDS_ALONE = re.compile(r"\s*+(#++\s|\|)")  # a heading, or a row of a table
_QUOTE_MARKS = re.compile(r"^\s*+(>\s?)++")
_FENCE = re.compile(r"\s*+(```|~~~)")
_LEAST_LIKENESS = 0.55  # of the words of a line and of its new version
_MOST_COMPARISONS = 40_000  # past that, a reworded line counts as one removed and one added
_WORDS_COMPARED = 60


@dataclass
class Changes:
    """This is how a new version of the task differs from the run's."""

    written: list[Requirement] = field(default_factory=list)  # those that its checklist has
    added: list[Requirement] = field(default_factory=list)
    changed: list[tuple[Requirement, Requirement]] = field(default_factory=list)  # each as it was, and as it is
    removed: list[Requirement] = field(default_factory=list)
    waived: list[Requirement] = field(default_factory=list)  # ticked before they were built, and so done by the user
    other: list[str] = field(default_factory=list)  # as in ReplanAsked

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.other)


class _Version:
    def __init__(self, task: str) -> None:
        self._lines = task.split("\n")
        self.items = sorted(requirements.items(task), key=lambda item: item.is_ticked)
        self.with_run_on: set[Item] = set()  # the items whose run-on lines have turned out to be part of them

    def _run_on(self, item: Item) -> list[str]:
        """Return the unindented lines that follow an item at once. An editor may have wrapped it so."""
        lines = []
        for index in range(item.last_line + 1, len(self._lines)):
            line = self._lines[index]
            if not line.strip() or _LIST_MARKER.match(line) or _STANDS_ALONE.match(line) or _FENCE.match(line):
                break
            lines.append(line)
        return lines

    def whole_wording(self, item: Item) -> str:
        return wording(" ".join([item.text, *self._run_on(item)]))

    def passages(self) -> list[str]:
        """Return the paragraphs, headings, list entries and blocks of code that stand around the checklist."""
        lines = list(self._lines)
        for item in self.items:
            end = item.last_line + 1
            if item in self.with_run_on:
                end += len(self._run_on(item))
            lines[item.first_line : end] = [""] * (end - item.first_line)
        return [passage for passage in _passages_in(lines) if passage]


def wording(text: str) -> str:
    """Return what a line says, without its number and its spacing."""
    return " ".join(_NUMBER.sub("", text).split())


def _passages_in(lines: Iterable[str]) -> Iterator[str]:
    words: list[str] = []
    remaining = iter(lines)
    for whole_line in remaining:
        line = _QUOTE_MARKS.sub("", whole_line)
        fence = _FENCE.match(line)
        marker = _LIST_MARKER.match(line)
        if fence or marker or not line.strip() or _STANDS_ALONE.match(line):
            yield " ".join(words)
            words = []
        if fence and line.count(fence[1]) == 1:
            yield _block_of_code(line, fence[1], remaining)
        elif _STANDS_ALONE.match(line):
            yield " ".join(line.split())
        else:
            words += line[marker.end() if marker else 0 :].split()
    yield " ".join(words)


def _block_of_code(first: str, fence: str, remaining: Iterator[str]) -> str:
    """Take the lines up to the closing fence. In code, spacing and order do matter."""
    lines = [first.rstrip()]
    for line in remaining:
        lines.append(line.rstrip())
        if line.lstrip().startswith(fence):
            break
    return "\n".join(lines)


def compare(state: State, task: str) -> Changes:
    old = _Version(state.task)
    new = _Version(task)
    known = requirements.requirements_by_item(old.items, state.requirements)
    earlier = _paired(old.items, new.items, old.whole_wording, new.whole_wording)
    old.with_run_on = set(earlier.values())
    new.with_run_on = set(earlier)
    earlier |= _paired(_unpaired(old.items, earlier.values()), _unpaired(new.items, earlier), _wording_of, _wording_of)
    gone = _unpaired(old.items, earlier.values())
    reworded = _paired_by_likeness(gone, _unpaired(new.items, earlier))
    gone = sorted(_unpaired(gone, reworded.values()))

    changes = Changes(removed=[known[item] for item in gone if item in known])
    _sort_items(state, changes, sorted(new.items), known, earlier, reworded)
    changes.other = _passages_lacking("-", old, new) + _passages_lacking("+", new, old)
    return changes


def _sort_items(
    state: State,
    changes: Changes,
    items: list[Item],
    known: Mapping[Item, Requirement],
    earlier: Mapping[Item, Item],
    reworded: Mapping[Item, Item],
) -> None:
    """Give each of the new version's items its requirement, and note those that are new or changed."""
    in_old_task = set(known.values())
    elsewhere = {wording(each.text): each for each in state.requirements if each not in in_old_task}
    built = {name for item in state.registry.instructions if item.completion for name in item.covers}
    built.update(each.id for each in state.registry.outdated)
    numbers = count(state.registry.requirements_given + 1)
    for item in items:
        before = earlier.get(item) or reworded.get(item)
        requirement = known.get(before) if before else None
        requirement = requirement or elsewhere.pop(wording(item.text), None)
        if requirement is None:
            if not item.is_ticked:
                changes.added.append(Requirement(f"R{next(numbers)}", item.text))
                changes.written.append(changes.added[-1])
        elif item.is_ticked and requirement.id not in built:
            changes.waived.append(requirement)
        else:
            changes.written.append(Requirement(requirement.id, item.text))
            if item in reworded:
                changes.changed.append((requirement, changes.written[-1]))


def _wording_of(item: Item) -> str:
    return wording(item.text)


def _unpaired(items: Iterable[Item], paired: Iterable[Item]) -> list[Item]:
    taken = set(paired)
    return [item for item in items if item not in taken]


def _paired(
    old: Iterable[Item], new: Iterable[Item], key_of_old: Callable[[Item], str], key_of_new: Callable[[Item], str]
) -> dict[Item, Item]:
    """Return, for each new item that has one, the old item with the same key."""
    by_key: defaultdict[str, deque[Item]] = defaultdict(deque)
    for item in old:
        by_key[key_of_old(item)].append(item)
    return {item: same.popleft() for item in new if (same := by_key[key_of_new(item)])}


def _paired_by_likeness(old: list[Item], new: list[Item]) -> dict[Item, Item]:
    """Return, for each new item that seems to be a rewording, its old version. The likest are paired first."""
    if len(old) * len(new) > _MOST_COMPARISONS:
        return {}
    words = {item: re.findall(r"\w+", _wording_of(item).lower())[:_WORDS_COMPARED] for item in (*old, *new)}
    candidates = [(_likeness(words[before], words[after]), after, before) for after in new for before in old]
    pairs: dict[Item, Item] = {}
    taken = set()
    for likeness, after, before in sorted(candidates, key=lambda candidate: -candidate[0]):
        if likeness >= _LEAST_LIKENESS and after not in pairs and before not in taken:
            pairs[after] = before
            taken.add(before)
    return pairs


def _likeness(before: list[str], after: list[str]) -> float:
    if set(before).isdisjoint(after):
        return 0
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    if shared == min(len(before), len(after)):  # words were only added, or only taken away
        return max(matcher.ratio(), _LEAST_LIKENESS)
    return matcher.ratio()


def _passages_lacking(sign: str, version: _Version, other: _Version) -> list[str]:
    """Return the passages that only the first version has."""
    left = Counter(other.passages())
    lacking = []
    for passage in version.passages():
        left[passage] -= 1
        if left[passage] < 0:
            lacking.append(f"{sign} {passage}")
    return lacking
