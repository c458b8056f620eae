"""Puts a trace into words: from a requirement to its instructions, commits, lines and tests, and from a line back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from l2mac_tui.journal.events import Requirement
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import requirement_status
from l2mac_tui.text import brief_list, one_line

_HASH_LENGTH = 7
_LONGEST_TEXT = 1000


def requirements_of(state: State, instruction: Instruction) -> list[Requirement]:
    """Return those that the instruction was for. One that has been removed since comes last."""
    ids = set(instruction.covers)
    if instruction.completion:
        ids.update(instruction.completion.evidence)
    outdated = {each.id: each for each in state.registry.outdated if instruction.id in each.instructions}
    ids.update(outdated)
    current = [requirement for requirement in state.requirements if requirement.id in ids]
    removed = outdated.keys() - {requirement.id for requirement in current}
    return current + [Requirement(name, f"{outdated[name].text} (removed)") for name in sorted(removed)]


def of_requirement(state: State, name: str, lines: Mapping[str, Sequence[int]]) -> str:
    status = next((row for row in requirement_status.statuses(state) if row.id == name), None)
    earlier = [each.text for each in state.registry.outdated if each.id == name]
    if status:
        heading = [
            f"{name} {one_line(status.text, _LONGEST_TEXT)}",
            f"  {status.proof_in_words}; {status.verdict_in_words}",
        ]
    else:
        heading = [f"{name} {one_line(earlier.pop(), _LONGEST_TEXT)}", "  removed from the task"]
    heading += [f"  before: {one_line(text, _LONGEST_TEXT)}" for text in reversed(earlier)]

    builders = state.builders_of(name)
    commits = [record for item in builders for record in state.history.commits_of(item.id)]
    parts = {
        "Instructions": [_instruction_line(state, item, name) for item in builders],
        "Commits": [_commit_line(state, record) for record in commits],
        "Lines": [f"{path}:{_as_ranges(numbers)}" for path, numbers in lines.items()],
        "Tests": _test_lines(state, [name]),
    }
    return "\n".join([*heading, *_under_headings(parts)])


def of_line(state: State, place: str, text: str, record: CommitRecord | None) -> str:
    heading = f"{place}  {one_line(text)}"
    if record is None:
        return f"{heading}\nThis line is from before the run."
    instruction = _instruction_of(state, record)
    if instruction is None:
        return (
            f"{heading}\n{_name_of_author(state, record).capitalize()} wrote this line: {_commit_line(state, record)}"
        )
    requirements = requirements_of(state, instruction)
    parts = {
        "Requirements": [f"{each.id} {one_line(each.text, _LONGEST_TEXT)}" for each in requirements],
        "Instruction": [_instruction_line(state, instruction)],
        "Commit": [_commit_line(state, record)],
        "Tests": _test_lines(state, [requirement.id for requirement in requirements]),
    }
    return "\n".join([heading, *_under_headings(parts)])


def of_file(state: State, path: str, authors: Sequence[CommitRecord | None]) -> str:
    """List the file's lines by who wrote them, with the requirements of each instruction."""
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    instructions = {}
    for number, record in enumerate(authors, 1):
        author = _name_of_author(state, record)
        numbers[author].append(number)
        instructions[author] = _instruction_of(state, record)
    lines = []
    for author, written in numbers.items():
        lines.append(f"{path}:{_as_ranges(written)}  {author}")
        if instruction := instructions[author]:
            lines += [f"  {each.id} {one_line(each.text)}" for each in requirements_of(state, instruction)]
    return "\n".join(lines) or f"No line of {path} has changed in this run."


def _instruction_of(state: State, record: CommitRecord | None) -> Instruction | None:
    if record is None:
        return None
    return state.registry.by_id.get(record.commit.label.instruction or "")


def _name_of_author(state: State, record: CommitRecord | None) -> str:
    if record is None:
        return "before the run"
    if instruction := _instruction_of(state, record):
        return f"#{state.registry.number_of(instruction.id)} {instruction.title}"
    return "you" if record.commit.label.origin == "user" else "a command"


def _instruction_line(state: State, instruction: Instruction, traced: str = "") -> str:
    remarks: list[str] = [instruction.status]
    others = [each.id for each in requirements_of(state, instruction) if each.id != traced]
    if traced and others:
        remarks.append(f"its lines are also for {brief_list(others)}")
    return f"#{state.registry.number_of(instruction.id)} {instruction.title} ({'; '.join(remarks)})"


def _commit_line(state: State, record: CommitRecord) -> str:
    return f"{state.history.hash_now(record)[:_HASH_LENGTH]} {record.commit.label.subject}"


def _test_lines(state: State, requirements: Iterable[str]) -> list[str]:
    passing = state.passing
    tests = dict.fromkeys(test for name in requirements for test in state.tests.evidence.get(name, ()))
    return [one_line(test, _LONGEST_TEXT) + ("" if test in passing else " (does not pass)") for test in tests]


def _as_ranges(numbers: Sequence[int]) -> str:
    """Write 1, 2, 3 and 7 as "1-3, 7"."""
    ranges = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        ranges.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    return ", ".join(ranges)


def _under_headings(parts: Mapping[str, list[str]]) -> list[str]:
    lines = []
    for heading, entries in parts.items():
        lines += [heading, *(f"  {entry}" for entry in entries or ["none"])]
    return lines
