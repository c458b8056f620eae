"""What an agent is asked to do: a plan, a review, or an instruction with what came before it and what comes after."""

import textwrap
from dataclasses import replace

from l2mac_tui.domains import prompt
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.prompting.pages import PLAN_PATH, SUMMARIES_PATH, TASK_PATH, fitted, replanning_brief, sections, share
from l2mac_tui.text import brief_list, clip, one_line, shorten

_DIGESTED = 8


def planning(state: State) -> str:
    wide = prompt("wide_plan", lanes=str(state.settings.parallel)) + "\n" if state.is_parallel else ""
    if not state.registry.replan:
        return wide + prompt("plan")
    parts = {
        heading: fitted(text, share(state, 6, 40_000), PLAN_PATH) for heading, text in replanning_brief(state).items()
    }
    return f"{wide}{prompt('replan', next=str(state.registry.requirements_given + 1))}\n\n{sections(parts)}"


def under_review(state: State) -> str:
    """The requirements that the reviewer is to judge."""
    own = state.review.batch.requirements if state.review.batch else ()
    return requirements.listed(need for need in state.requirements if need.id in own)


def reviewing(state: State) -> str:
    """Only the user's words and earlier reviewers': a builder's would say what to believe."""
    review = state.review
    registry = state.registry
    own = set(review.batch.requirements if review.batch else ())
    fixed = [f.fault for f in review.findings if f.retried_in == review.round and own.intersection(f.fault.retry)]
    known = [f.fault.title for f in review.findings if not f.instruction and f.round == review.round]
    fates = ((f.fault.title, registry.by_id.get(f.instruction)) for f in review.findings if f.instruction)
    dropped = [title for title, item in fates if not item or item.status == "skipped"]
    users = (item for item in registry.instructions if item.author == "user" and item.completion)
    asked = [*(each.words for _, each in registry.replans), *(() if state.requirements else (i.text for i in users))]
    changed = dict.fromkeys(path for record in state.history.work() for path in record.commit.paths)
    listed = fitted(under_review(state), share(state, 8), TASK_PATH)
    return sections({
        "Your review": f"{prompt('review')}\n{listed}" if listed else prompt("whole_task"),
        "What the user also asked for": clip("\n".join(f"- {words}" for words in asked if words), share(state, 8)),
        "Faults that were to be mended (try these again first)": "\n".join(
            f"## {fault.title}\n{clip(fault.text, share(state, 10) // len(fixed))}" for fault in fixed
        ),
        "Faults that are reported already": clip("; ".join(known), share(state, 2, 3000)),
        "Faults that the user accepts (do not report them)": clip("; ".join(dropped), share(state, 2, 3000)),
        "Changed for the task": one_line(brief_list(changed, 30), share(state, 2, 1500)) or "No file.",
    })  # fmt: skip


def _built_on(state: State, instruction: Instruction) -> list[Instruction]:
    """The instructions whose work its files may have. Those that it waited for come last."""
    registry = state.registry
    if not registry.has_waits:
        return registry.instructions[: (registry.number_of(instruction.id) or 1) - 1]
    known = dict.fromkeys(registry.completed[: state.lane.known_completions if state.lane else None])
    awaited = {item.id for item in registry.waits_of(instruction)}
    return [registry.by_id[name] for name in sorted(known, key=awaited.__contains__) if name != instruction.id]


def assignment(state: State) -> str:
    instruction = state.current
    assert instruction
    number = state.registry.number_of(instruction.id) or 0
    earlier = [(item.title, item.completion.summary) for item in _built_on(state, instruction) if item.completion]
    is_own_start = instruction.text.startswith(instruction.title.removesuffix("…"))  # a cut-off title misleads
    wording = instruction.text if is_own_start else f"{instruction.title}\n\n{instruction.text}"
    is_wide = state.registry.has_waits
    last = "" if not earlier else ": ".join(earlier[-1]) if is_wide else earlier[-1][1]
    others = state.registry.instructions[0 if is_wide else number :]
    later = [item for item in others if item.is_open and item is not instruction]
    shared = {name: item.title for item in reversed(later) for name in item.covers}
    covered = [
        replace(need, text=f'{need.text} (shared with "{one_line(shared[need.id], 40)}")')
        if need.id in shared
        else need
        for need in state.requirements
        if need.id in instruction.covers
    ]
    coming = [f"{item.id} {one_line(item.title, 60)}" for item in later[:6]]
    if len(later) > 6:
        coming.append("…")
    again = (
        f"You ran this instruction before, and said: {instruction.completion.summary}" if instruction.completion else ""
    )
    return sections({
        f"Your instruction ({number} of {len(state.registry.instructions)})": wording,
        "Requirements it covers": fitted(requirements.listed(covered), share(state, 6), TASK_PATH),
        "The user wants it run again": clip(again, share(state, 3, 2000)),
        "Last summary": fitted(last, share(state, 6, 6000), SUMMARIES_PATH),
        "Earlier summaries": digest(earlier[:-1], share(state, 4, 4000)),
        f"{'Other' if is_wide else 'Later'} instructions (for other agents)": "; ".join(coming),
        "At the same time": prompt("beside_others") if state.lane and later else "",
        "Your files": prompt("in_a_copy") if state.lane and state.start.domain.commands else "",
    })  # fmt: skip


def digest(summaries: list[tuple[str, str]], limit: int) -> str:
    """The first, which lays the ground, and the latest. The short ones leave their room to the long."""
    chosen = summaries if len(summaries) <= _DIGESTED else [summaries[0], *summaries[1 - _DIGESTED :]]
    lines = [" ".join(f"- {shorten(title, 50)}: {summary}".split()) for title, summary in chosen]
    each = limit
    for left, length in zip(range(len(lines), 0, -1), sorted(map(len, lines)), strict=True):
        each = limit // left
        if length > each:
            break
        limit -= length
    is_whole = len(chosen) == len(summaries) and all(len(line) <= each for line in lines)
    pointer = [] if is_whole else [f'(read_file "{SUMMARIES_PATH}" has them all, in full.)']
    return "\n".join([*(textwrap.shorten(line[: each * 2], each, placeholder=" …") for line in lines), *pointer])
