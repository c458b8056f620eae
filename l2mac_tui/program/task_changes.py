"""Compares two versions of a task. Order, wrapping, numbering and ticks are no change."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import count

from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.program.requirements import Item
from l2mac_tui.program.task_outline import Outline, Passage, wording

_LEAST_LIKENESS = 0.55  # of the words of a line and of its new version
_WORDS_COMPARED = 60
_CANDIDATES = 3  # the old lines that a new one is compared with in full
_COMMON_WORD_LINES = 200  # a word in more lines than this does not help to find one

_Key = Callable[[Outline, Item], Hashable]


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


def _whole_wording(outline: Outline, item: Item) -> str:
    return wording(f"{item.text} {outline.run_on[item]}")


# Items are paired by the first of these that is the same. Two with the same words are told apart by their place.
_KEYS: tuple[_Key, ...] = (
    lambda outline, item: (_whole_wording(outline, item), outline.place_of[item]),
    lambda outline, item: (wording(item.text), outline.place_of[item]),
    _whole_wording,
    lambda _, item: wording(item.text),
)


def compare(state: State, task: str) -> Changes:
    old = Outline(state.task)
    new = Outline(task)
    earlier: dict[Item, Item] = {}  # the old version of each new item that has one
    for key in _KEYS:
        earlier |= _paired_by_key(old, new, earlier, key)
    same = dict(earlier)
    earlier |= _paired_by_likeness(_unpaired(old.items, earlier.values()), _unpaired(new.items, earlier))

    known = requirements.requirements_by_item(old.items, state.requirements)
    gone = _unpaired(old.items, earlier.values())
    changes = Changes(removed=[known[item] for item in gone if item in known])
    _number_items(
        state, changes, new.items, {item: known[before] for item, before in earlier.items() if before in known}
    )
    written = {requirement.id for requirement in changes.written}
    for item, before in earlier.items():
        is_reworded = item not in same or sorted(new.details[item]) != sorted(old.details[before])
        if is_reworded and before in known and known[before].id in written:
            name = known[before].id
            changes.changed.append((Requirement(name, old.in_full(before)), Requirement(name, new.in_full(item))))

    whole = {item: before for item, before in same.items() if _whole_wording(new, item) == _whole_wording(old, before)}
    old_passages = old.passages(set(whole.values()))
    new_passages = new.passages(whole)
    changes.other = _passages_lacking("-", old_passages, new_passages) + _passages_lacking(
        "+", new_passages, old_passages
    )
    old_passages += [Passage(wording(item.text), old.place_of[before]) for item, before in same.items()]
    new_passages += [Passage(wording(item.text), new.place_of[item]) for item in same]
    changes.other += _moves(old_passages, new_passages, old.places & new.places)
    return changes


def _number_items(state: State, changes: Changes, items: list[Item], known: Mapping[Item, Requirement]) -> None:
    """Give each of the new version's items its requirement. `known` has those of the items that were there before."""
    in_task = {*known.values(), *changes.removed}
    elsewhere = {wording(each.text): each for each in state.requirements if each not in in_task}
    built = {name for item in state.registry.instructions if item.completion for name in item.covers}
    built.update(each.id for each in state.registry.outdated)
    numbers = count(state.registry.requirements_given + 1)
    for item in items:
        requirement = known.get(item) or elsewhere.pop(wording(item.text), None)
        if requirement is None:
            if not item.is_ticked:
                changes.added.append(Requirement(f"R{next(numbers)}", item.text))
                changes.written.append(changes.added[-1])
        elif item.is_ticked and requirement.id not in built:
            changes.waived.append(requirement)
        else:
            changes.written.append(Requirement(requirement.id, item.text))


def _unpaired(items: Iterable[Item], paired: Iterable[Item]) -> list[Item]:
    taken = set(paired)
    return [item for item in items if item not in taken]


def _paired_by_key(old: Outline, new: Outline, paired: Mapping[Item, Item], key: _Key) -> dict[Item, Item]:
    """Return, for each new item that is not yet paired, an old one with the same key. Unticked ones choose first."""
    by_key: defaultdict[Hashable, deque[Item]] = defaultdict(deque)
    for item in sorted(_unpaired(old.items, paired.values()), key=lambda item: item.is_ticked):
        by_key[key(old, item)].append(item)
    waiting = sorted(_unpaired(new.items, paired), key=lambda item: item.is_ticked)
    return {item: same.popleft() for item in waiting if (same := by_key[key(new, item)])}


def _paired_by_likeness(old: list[Item], new: list[Item]) -> dict[Item, Item]:
    """Return, for each new item that seems to be a rewording, its old version. The likest are paired first."""
    words = {item: re.findall(r"\w+", wording(item.text).lower())[:_WORDS_COMPARED] for item in (*old, *new)}
    with_word = defaultdict(list)
    for item in old:
        for word in set(words[item]):
            with_word[word].append(item)

    candidates = []
    for after in new:
        shared: Counter[Item] = Counter()
        for word in sorted(set(words[after])):
            if len(with_word[word]) <= _COMMON_WORD_LINES:
                shared.update(with_word[word])
        likely = shared.most_common(_CANDIDATES)
        candidates += [(_likeness(words[before], words[after]), after, before) for before, _ in likely]

    pairs: dict[Item, Item] = {}
    taken = set()
    for likeness, after, before in sorted(candidates, key=lambda candidate: -candidate[0]):
        if likeness >= _LEAST_LIKENESS and after not in pairs and before not in taken:
            pairs[after] = before
            taken.add(before)
    return pairs


def _likeness(before: list[str], after: list[str]) -> float:
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    if shared == min(len(before), len(after)):  # words were only added, or only taken away
        return max(matcher.ratio(), _LEAST_LIKENESS)
    return matcher.ratio()


def _passages_lacking(sign: str, passages: list[Passage], others: list[Passage]) -> list[str]:
    """Return those of the passages that the others lack."""
    left = Counter(passage.text for passage in others)
    lacking = []
    for passage in passages:
        left[passage.text] -= 1
        if left[passage.text] < 0:
            lacking.append(f"{sign} {passage.text}")
    return lacking


def _moves(old: list[Passage], new: list[Passage], lasting_places: Collection[str]) -> list[str]:
    """Return what now stands under another heading, where it may mean something else. A renamed heading is no move."""
    left = {passage.text: passage.place for passage in Counter(old) - Counter(new)}
    moves = []
    for passage in Counter(new) - Counter(old):
        before = left.get(passage.text)
        if before and passage.place and before in lasting_places:
            moves.append(f"~ {passage.text} (moved from “{before}” to “{passage.place}”)")
    return moves
