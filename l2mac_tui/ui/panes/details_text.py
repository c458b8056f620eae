"""The lines of the Details pane for the task and for an instruction."""

from difflib import unified_diff

from textual.content import Content

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, State
from l2mac_tui.program.task_changes import Changes
from l2mac_tui.reports import changed_task, report
from l2mac_tui.text import one_line, shorten
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, WARN, plain_lines, styled

_AUTHORS = {
    "user": "you",
    "agent": "an agent",
    "control": "the control unit",
    "planner": "the planner",
    "reviewer": "the reviewer",
}
_CHANGE_COLOURS = {"+": GOOD, "~": WARN, "-": BAD}
_LABEL = f"bold {MUTED}"
_LONGEST_TEXT = 20_000
_LONGEST_LINE = 2000
_LONGEST_REQUIREMENT = 400
_WAITS_LISTED = 50


def task_lines(state: State, on_disk: Changes | None) -> list[Content]:
    lines = []
    if on_disk:
        lines.append(styled(("Changed in its file, and not planned for", _LABEL)))
        lines += [styled((line, _CHANGE_COLOURS.get(line[0], MUTED))) for line in changed_task.lines(on_disk)]
        lines.append(styled())
    lines += plain_lines(shorten(state.task, _LONGEST_TEXT))
    for _, replan in state.registry.replans:
        words = shorten(replan.words, _LONGEST_TEXT) or "You changed the task."
        lines += [styled(), styled(("Planned again", _LABEL)), *plain_lines(words)]
    if planners := model_lines(state, PLANNING):
        lines += [styled(), *planners]
    return lines


def recipe_lines(state: State) -> list[Content]:
    setup = state.setup
    if setup.began and setup.tried is not None:
        return [styled(("Being tried, or refused", _LABEL)), *plain_lines(setup.tried)]
    if setup.began:
        return plain_lines("An agent finds out how the project's tests run. Its recipe appears here.", MUTED)
    if not setup.accepted:
        return plain_lines("The set-up ended without a recipe.", MUTED)
    if not setup.accepted.text.strip():
        return plain_lines("The project needs no recipe.", MUTED)
    label = "In use, and not saved" if state.unsaved_recipe else "Your l2mac.toml has taken over from this"
    return [styled((label, _LABEL)), *plain_lines(setup.accepted.text)]


def instruction_lines(state: State, instruction: Instruction) -> list[Content]:
    """Return the warnings, then the instruction's text, then what else is known of it, with blank lines between."""
    lines = []
    for warning in _warnings(state, instruction):
        lines += [warning, styled()]
    lines += plain_lines(shorten(instruction.text, _LONGEST_TEXT))

    sections = [
        _waits(state, instruction),
        _model(instruction),
        model_lines(state, instruction.id),
        _reads(instruction),
        _requirements(state, instruction),
        _summary(instruction),
        _surviving_mutants(instruction),
        _last_revision(instruction),
    ]
    for section in sections:
        if section:
            lines += [styled(), *section]
    return lines


def _warnings(state: State, instruction: Instruction) -> list[Content]:
    warnings = []
    lane = state.lanes.get(instruction.id)
    if lane and lane.position.halt:
        halt = lane.position.halt
        colour = WARN if halt.kind == "question" else BAD
        warnings.append(styled((one_line(halt.reason, _LONGEST_LINE), colour)))
    if lane and lane.conflicts:
        paths = one_line(", ".join(lane.conflicts), _LONGEST_LINE)
        warnings.append(styled((f"≠ Conflict in {paths}", WARN)))
    remarks = report.remarks(instruction.completion)
    if remarks:
        warnings.append(styled((f"! {one_line(remarks, _LONGEST_LINE)}", WARN)))
    return warnings


def _waits(state: State, instruction: Instruction) -> list[Content]:
    registry = state.registry
    numbers = registry.positions_of(instruction)
    if numbers is None:
        return []
    if not numbers:
        return [styled(("Independent", _LABEL))]
    names = [f"{number} {registry.instructions[number - 1].title}" for number in numbers[:_WAITS_LISTED]]
    return [styled(("After ", _LABEL), one_line("; ".join(names), _LONGEST_LINE))]


def _model(instruction: Instruction) -> list[Content]:
    if not instruction.model:
        return []
    return [styled(("Model ", _LABEL), instruction.model)]


def model_lines(state: State, job: str) -> list[Content]:
    lines = []
    for model, work in report.work_by_model(state, job).items():
        lines += [styled(("On ", _LABEL), one_line(model, _LONGEST_LINE)), *plain_lines(work, MUTED)]
    return lines


def _reads(instruction: Instruction) -> list[Content]:
    if not instruction.reads:
        return []
    paths = one_line(", ".join(instruction.reads), _LONGEST_LINE)
    return [styled(("Reads ", _LABEL), paths)]


def _requirements(state: State, instruction: Instruction) -> list[Content]:
    covered = [requirement for requirement in state.requirements if requirement.id in instruction.covers]
    if not covered:
        return []
    statuses = state.requirement_statuses()
    lines = [styled(("Requirements", _LABEL))]
    for requirement in covered:
        mark = ("✓ ", GOOD) if statuses[requirement.id] == "shown" else ("· ", MUTED)
        text = one_line(requirement.text, _LONGEST_REQUIREMENT)
        lines.append(styled(mark, (f"{requirement.id} ", ACCENT), text))
    return lines


def _summary(instruction: Instruction) -> list[Content]:
    if not instruction.completion:
        return []
    summary = shorten(instruction.completion.summary, _LONGEST_TEXT)
    return [styled(("Summary", _LABEL)), *plain_lines(summary)]


def _surviving_mutants(instruction: Instruction) -> list[Content]:
    if not instruction.completion or not instruction.completion.surviving_mutants:
        return []
    lines = [styled(("No test noticed these changes", _LABEL))]
    for mutant in instruction.completion.surviving_mutants:
        lines.append(styled((f"{one_line(mutant.path)}:{mutant.line} ", ACCENT), one_line(mutant.after)))
    return lines


def _last_revision(instruction: Instruction) -> list[Content]:
    """Say who last changed the instruction, why and how, unless it reads as it first did."""
    wording = f"{instruction.title}\n{instruction.text}"
    if not instruction.revisions or instruction.revisions[0].before == wording:
        return []
    revision = instruction.revisions[-1]
    verb = "Changed" if revision.before else "Added"
    lines = [styled((f"{verb} by {_AUTHORS[revision.author]}", _LABEL))]
    if revision.reason:
        lines += plain_lines(revision.reason, MUTED)
    if revision.before:
        lines += _changed_lines(revision.before, wording)
    return lines


def _changed_lines(before: str, after: str) -> list[Content]:
    old_lines = before[:_LONGEST_TEXT].split("\n")
    new_lines = after[:_LONGEST_TEXT].split("\n")
    diff = list(unified_diff(old_lines, new_lines, n=0))
    lines = []
    for line in diff[2:]:  # the first two would name the files
        if line.startswith("+"):
            lines.append(styled((f"+ {line[1:]}", GOOD)))
        elif line.startswith("-"):
            lines.append(styled((f"- {line[1:]}", BAD)))
    return lines
