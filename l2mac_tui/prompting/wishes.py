"""The user's own words, as agents get them: the task, how it has changed, and what they have asked for since."""

import re
from collections.abc import Collection

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.prompting import relevance
from l2mac_tui.text import brief_list

_BEFORE_HEADING = re.compile(r"^(?=#{1,6} )", re.MULTILINE)
_TITLE = re.compile(r"#+ .*|\*\*.*\*\*:?|.{1,80}:")
_MOST_NAMED = 12
_MOST_TESTS_NAMED = 30


def task_with_ids(state: State) -> tuple[str, str]:
    """Return the task with the id of each checklist line, and a list of the requirements that it does not have."""
    task, others = requirements.with_ids(state.task, state.requirements)
    return task, requirements.listed(others)


def follow_ups(state: State) -> list[str]:
    """Return what the user has said to the planner, oldest first."""
    replans = [asked for _, asked in state.registry.replans]
    # Each has the number of the replan that it came with. The first plan has 0.
    said = [(number, asked.words) for number, asked in enumerate(replans, 1) if asked.words]
    for note, number in zip(state.notes, state.replans_before_notes, strict=True):
        if note.for_planner:
            said.append((number, f"Asked: {note.question}\nAnswer: {note.text}" if note.question else note.text))
    said.sort(key=lambda entry: entry[0])
    last_change = max((number for number, asked in enumerate(replans, 1) if asked.task), default=0)
    return [prompt("before_the_task_changed", words=text) if number < last_change else text for number, text in said]


def outdated_in_hand(state: State) -> dict[str, ev.Outdated]:
    """Return, by id, each requirement that the latest work is to change or remove, as it was built."""
    outdated: dict[str, ev.Outdated] = {}
    for event in state.registry.in_hand:
        for each in event.outdated:
            outdated.setdefault(each.id, each)
    return outdated


def task_changes(state: State) -> str:
    """Say how the task has changed for the latest work, with the code and the tests behind each requirement."""
    asked = [event for event in state.registry.in_hand if isinstance(event, ev.ReplanAsked)]
    texts = {requirement.id: requirement.text for requirement in state.requirements}
    added = [name for event in asked for name in event.added if name in texts]
    lines = [f"Added {name}: {texts[name]}" for name in added]
    for name, before in outdated_in_hand(state).items():
        if name in added:
            continue
        if name in texts:
            lines += [f"Changed {name}: {texts[name]}", f"  It was: {before.text}"]
        else:
            lines.append(f"Removed {name}: {before.text}")
        lines += _what_was_built(state, before.instructions, before.tests)
    other = "\n".join(event.other_changes for event in asked if event.other_changes)
    if other:
        lines += [prompt("other_changes"), other]
    return "\n".join(lines)


def planners_requirements(state: State) -> str:
    """List what is built for a planner's own requirements, since a change to the task's prose may touch any."""
    if not any(isinstance(event, ev.ReplanAsked) and event.other_changes for event in state.registry.in_hand):
        return ""
    lines = []
    for requirement in state.requirements:
        tests = state.tests.evidence.get(requirement.id)
        if tests and requirement.id not in state.users_requirements:
            builders = [item.id for item in state.builders_of(requirement.id)]
            lines += [requirement.id, *_what_was_built(state, builders, tests)]
    return "\n".join(lines)


def _what_was_built(state: State, instructions: Collection[str], tests: Collection[str]) -> list[str]:
    files = dict.fromkeys(path for name in instructions for path in state.history.files_of(name))
    if not files and not tests:
        return ["  Nothing was built for it."]
    lines = []
    if files:
        lines.append(f"  Built in: {brief_list(files, _MOST_NAMED)}")
    if tests:
        lines.append(f"  Its tests: {brief_list(tests, _MOST_TESTS_NAMED)}")
    return lines


def _passages_of(text: str, limit: int) -> list[str]:
    """Split a text at its headings. A long section is split at its blank lines, and a title stays with what follows."""
    passages = []
    for section in _BEFORE_HEADING.split(text):
        if len(section.encode()) <= limit // 2:
            passages.append(section)
            continue
        title = ""
        for paragraph in section.split("\n\n"):
            if _TITLE.fullmatch(paragraph.strip()):
                title += f"{paragraph}\n"
            else:
                passages.append(title + paragraph)
                title = ""
    return [passage.strip() for passage in passages]


def passages_left_out(whole: str, shown: str, subject: str, limit: int) -> str:
    """Return the passages of a long text that were cut, and that have most to do with the subject."""
    lines_shown = {line.strip() for line in shown.split("\n")}
    left_out = []
    for passage in _passages_of(whole, limit):
        if not lines_shown.issuperset(map(str.strip, passage.split("\n"))):
            left_out.append(passage)
    chosen = set()
    for index in relevance.by_shared_words(subject, left_out):
        size = len(left_out[index].encode())
        if size <= limit:
            chosen.add(index)
            limit -= size
    return "\n\n".join(left_out[index] for index in sorted(chosen))
