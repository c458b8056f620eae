"""What an agent is asked to do: a plan, a review, or an instruction with what came before it and what comes after."""

from dataclasses import replace

from l2mac_tui.domains import prompt
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.prompting import wishes
from l2mac_tui.prompting.pages import (
    PLAN_PATH,
    SUMMARIES_PATH,
    TASK_CHANGES,
    TASK_PATH,
    WISH,
    fitted,
    replanning_brief,
    sections,
    share_of,
)
from l2mac_tui.text import brief_list, clip, one_line, shorten, whole_sentences

_MOST_DIGESTED = 8
_MOST_UPCOMING = 6
_MOST_CHANGED_FILES = 30


def for_planner(state: State) -> str:
    text = ""
    if state.is_parallel:
        text = prompt("wide_plan", lanes=str(state.settings.parallel)) + "\n"
    if not state.registry.replan:
        return text + prompt("plan")
    text += prompt("replan", next=str(state.registry.requirements_given + 1))
    if wishes.task_changes(state):
        text += f" {prompt('task_has_changed')}"
    limit = share_of(state.window, 6, most=40_000)
    parts = {}
    for heading, part in replanning_brief(state).items():
        is_the_request = heading in (WISH, TASK_CHANGES)
        parts[heading] = fitted(part, limit * 3 if is_the_request else limit, PLAN_PATH)
    return f"{text}\n\n{sections(parts)}"


def for_reviewer(state: State) -> str:
    """Give only the words of the user and of earlier reviewers, since a builder's would say what to believe."""
    window = state.window
    to_judge = fitted(under_review(state), share_of(window, 8), TASK_PATH)
    task = f"{prompt('review')}\n{to_judge}" if to_judge else prompt("whole_task")
    changed = one_line(brief_list(_changed_files(state), _MOST_CHANGED_FILES), share_of(window, 2, most=1500))
    titles_limit = share_of(window, 2, most=3000)
    parts = {
        "Your review": task,
        "What the user also asked for": clip(_users_instructions(state), share_of(window, 8)),
        prompt("faults_to_retry"): _faults_to_retry(state, share_of(window, 10)),
        "Faults that are reported already": clip(_reported_faults(state), titles_limit),
        "Faults that the user accepts (do not report them)": clip(_accepted_faults(state), titles_limit),
        "Changed for the task": changed or ("No file." if state.registry.instructions else ""),
    }
    return sections(parts)


def under_review(state: State) -> str:
    """List the requirements that the reviewer is to judge."""
    ids = _ids_under_review(state)
    return requirements.listed(requirement for requirement in state.requirements if requirement.id in ids)


def _ids_under_review(state: State) -> set[str]:
    if not state.review.batch:
        return set()
    return set(state.review.batch.requirements)


def _users_instructions(state: State) -> str:
    """In a run with no requirements, these say what was wanted."""
    if state.requirements:
        return ""
    instructions = state.registry.instructions
    return "\n".join(f"- {item.text}" for item in instructions if item.author == "user" and item.completion)


def _faults_to_retry(state: State, limit: int) -> str:
    ids = _ids_under_review(state)
    faults = []
    for finding in state.review.findings:
        if finding.retried_in == state.review.round and ids.intersection(finding.fault.retry):
            faults.append(finding.fault)
    return "\n".join(f"## {fault.title}\n{clip(fault.text, limit // len(faults))}" for fault in faults)


def _reported_faults(state: State) -> str:
    review = state.review
    titles = []
    for finding in review.findings:
        is_lasting_remark = finding.fault.is_out_of_reach and review.scope is not None
        if is_lasting_remark or (finding.round == review.round and not finding.instruction):
            titles.append(finding.fault.title)
    return "; ".join(titles)


def _accepted_faults(state: State) -> str:
    """List the faults whose fix the user has deleted or skipped."""
    titles = []
    for finding in state.review.findings:
        if not finding.instruction:
            continue
        fix = state.registry.by_id.get(finding.instruction)
        if not fix or fix.status == "skipped":
            titles.append(finding.fault.title)
    return "; ".join(titles)


def _changed_files(state: State) -> list[str]:
    paths = []
    for record in state.history.work():
        paths += record.commit.paths
    return list(dict.fromkeys(paths))


def for_builder(state: State) -> str:
    instruction = state.current
    assert instruction
    window = state.window
    instructions = state.registry.instructions
    number = state.registry.number_of(instruction.id) or 0
    # Where instructions name what they wait for, the order of the list is not the order in which they run.
    has_waits = state.registry.has_waits

    summaries = summaries_of(_built_on(state, instruction))
    last_summary = ""
    if summaries:
        title, last_summary = summaries[-1]
        if has_waits:
            last_summary = f"{title}: {last_summary}"

    others_heading = "Other instructions (for other agents)"
    others = instructions
    if not has_waits:
        others_heading = "Later instructions (for other agents)"
        others = instructions[number:]
    upcoming = [item for item in others if item.is_open and item is not instruction]

    covered = _covered_requirements(state, instruction, upcoming)
    parts = {
        f"Your instruction ({number} of {len(instructions)})": _title_and_text(instruction),
        "Requirements it covers": fitted(covered, share_of(window, 6), TASK_PATH),
        "The user wants it run again": clip(_earlier_attempt(instruction), share_of(window, 3, most=2000)),
        "Last summary": _last_summary(last_summary, share_of(window, 6, most=6000)),
        "Earlier summaries": digest(summaries[:-1], share_of(window, 4, most=4000)),
        others_heading: _first_titles(upcoming),
    }
    if state.lane and upcoming:
        parts["At the same time"] = prompt("beside_others")
    if state.lane and state.start.domain.commands:
        parts["Your files"] = prompt("in_a_copy")
    return sections(parts)


def _built_on(state: State, instruction: Instruction) -> list[Instruction]:
    """Return the instructions whose work this one's files may have. Those that it waited for come last."""
    registry = state.registry
    if not registry.has_waits:
        number = registry.number_of(instruction.id) or 1
        return registry.instructions[: number - 1]
    completed = registry.completed
    if state.lane:
        completed = completed[: state.lane.known_completions]
    others = [registry.by_id[other] for other in dict.fromkeys(completed) if other != instruction.id]
    awaited = {item.id for item in registry.waits_of(instruction)}
    return sorted(others, key=lambda item: item.id in awaited)


def _title_and_text(instruction: Instruction) -> str:
    # A title that is only the start of the text is left out, since a cut-off one misleads.
    if instruction.text.startswith(instruction.title.removesuffix("…")):
        return instruction.text
    return f"{instruction.title}\n\n{instruction.text}"


def _covered_requirements(state: State, instruction: Instruction, upcoming: list[Instruction]) -> str:
    """List the instruction's requirements, each with the first upcoming instruction that also covers it."""
    shared_with: dict[str, str] = {}
    for item in upcoming:
        for requirement_id in item.covers:
            shared_with.setdefault(requirement_id, item.title)
    covered = []
    for requirement in state.requirements:
        if requirement.id not in instruction.covers:
            continue
        if requirement.id in shared_with:
            title = one_line(shared_with[requirement.id], 40)
            requirement = replace(requirement, text=f'{requirement.text} (shared with "{title}")')
        covered.append(requirement)
    return requirements.listed(covered)


def _last_summary(summary: str, limit: int) -> str:
    shown = whole_sentences(summary, limit)
    if shown == summary:
        return summary
    return f'{shown}\n(read_file "{SUMMARIES_PATH}" has all of it.)'


def _earlier_attempt(instruction: Instruction) -> str:
    if not instruction.completion:
        return ""
    return f"You ran this instruction before, and said: {instruction.completion.summary}"


def _first_titles(instructions: list[Instruction]) -> str:
    titles = [f"{item.id} {one_line(item.title, 60)}" for item in instructions[:_MOST_UPCOMING]]
    if len(instructions) > _MOST_UPCOMING:
        titles.append("…")
    return "; ".join(titles)


def summaries_of(instructions: list[Instruction]) -> list[tuple[str, str]]:
    """Return the title and the summary of each instruction that is completed."""
    return [(item.title, item.completion.summary) for item in instructions if item.completion]


def digest(summaries: list[tuple[str, str]], limit: int) -> str:
    """Shorten the first summary, which lays the ground, and the latest ones, to about `limit` characters in all."""
    chosen = summaries
    if len(summaries) > _MOST_DIGESTED:
        chosen = [summaries[0], *summaries[1 - _MOST_DIGESTED :]]
    lines = [" ".join(f"- {shorten(title, 50)}: {summary}".split()) for title, summary in chosen]
    width = _fair_width(lines, limit)
    shown = [whole_sentences(line, width) for line in lines]
    if len(chosen) < len(summaries) or any(len(line) > width for line in lines):
        shown.append(f'(read_file "{SUMMARIES_PATH}" has them all, in full.)')
    return "\n".join(shown)


def _fair_width(lines: list[str], limit: int) -> int:
    """Return how long each line may be, if the short ones leave their room to the long."""
    width = limit
    room = limit
    for index, length in enumerate(sorted(map(len, lines))):
        width = room // (len(lines) - index)
        if length > width:
            break
        room -= length
    return width
