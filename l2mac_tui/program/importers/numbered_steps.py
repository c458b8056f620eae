"""Reads a plan with no boxes whose work stands under headings such as "Task 3", "Step 3" or "Phase 3"."""

from l2mac_tui.program.importers import heading_words
from l2mac_tui.program.importers.outline import Section, find_sections
from l2mac_tui.program.importers.text_source import Reading, Source, added_to_task, is_finished


def read_numbered_steps(source: Source) -> Reading | None:
    """Return None unless the plan has several such headings. What they leave is added to the task."""
    sections = find_sections(source)
    steps = _find_steps(sections)
    if len(steps) < 2:
        return None
    around_steps = {outer for step in steps for outer in step.ancestors()}
    step_set = set(steps)

    pieces = []
    not_run = []
    taken_lines: set[int] = set()
    for section in sections:
        is_beside_steps = section.parent is None or section.parent in around_steps
        if section in around_steps or not is_beside_steps:
            continue
        if section in step_set or _is_other_work(source, section, steps):
            pieces.append(section.as_piece(source.text_between(section.body, section.end)))
            taken_lines.update(range(section.start, section.end))
        else:
            not_run.append(section.title)
    return Reading(source.text_without(taken_lines), pieces, {}, added_to_task(not_run))


def _find_steps(sections: list[Section]) -> list[Section]:
    """Return the innermost steps, and the phases that have none or are finished."""
    steps: list[Section] = []
    for section in sections:
        is_inside_a_step = bool(steps) and section.start < steps[-1].end
        if is_inside_a_step or section.is_title or not section.is_step_or_phase:
            continue
        is_whole = not section.inner_steps() or is_finished(section.title, is_heading=True)
        if is_whole and _stands_among_the_work(section):
            steps.append(section)
    return steps


def _stands_among_the_work(step: Section) -> bool:
    """Tell a step of the plan from one under a heading such as "How login works" or "Rollout"."""
    if heading_words.is_task(step.title):
        return True
    for outer in step.ancestors():
        if not outer.is_title and not outer.is_step_or_phase and not heading_words.may_name_the_work(outer.title):
            return False
    return True


def _is_other_work(source: Source, section: Section, steps: list[Section]) -> bool:
    """Tell whether a section with no number is work too. Those before and after the steps mostly explain."""
    if heading_words.asks_for_work(section.title, source.text_between(section.body, section.end)):
        return True
    if heading_words.is_background(section.title) or heading_words.speaks_of_checks(section.title):
        return False
    return steps[0].start < section.start < steps[-1].start
