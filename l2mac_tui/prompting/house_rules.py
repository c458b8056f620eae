"""Words the team's rules and skills for an agent, within a share of its window."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from l2mac_tui.domains import prompt
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting.pages import all_notes, fitted, share_of
from l2mac_tui.team.skills import Skill
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list, lines_within, shorten
from l2mac_tui.workspace.protocols import Workspace

_LARGE_WINDOW = 100_000
_LEAST_PART_BYTES = 300  # of a rule that does not fit whole
_LEAST_DESCRIPTION = 40
_MOST_NAMED = 20
_MOST_SKILLS_BYTES = 16_000


class Local(NamedTuple):
    """What holds only for some of the store's files."""

    sections: dict[str, str]
    paths: tuple[str, ...]  # of the rules and skills in them
    has_rules: bool


def for_every_agent(team: Team, state: State) -> dict[str, str]:
    """Return sections for the system prompt, by heading."""
    window = state.window
    skills = [skill for skill in team.skills if not skill.only_if_named or is_named(skill.name, [state.task])]
    return _fitted_rules(team.for_all, _share_for_rules(window, 6)) | _skills_section(skills, window)


def for_paths(team: Team, window: int, paths: Collection[str], given: Collection[str] = ()) -> Local:
    """Return the rules and skills for these files, apart from those that the agent has been `given`."""
    rules = {path: text for path, text in team.for_paths(paths).items() if path not in given}
    skills = [skill for skill in team.inner_skills(paths) if skill.path not in given and not skill.only_if_named]
    sections = _fitted_rules(rules, _share_for_rules(window, 4)) | _skills_section(skills, window)
    return Local(sections, (*rules, *(skill.path for skill in skills)), has_rules=bool(rules))


def files_written(state: State) -> list[str]:
    instruction = state.current
    if not instruction:
        return []
    return state.history.files_of(instruction.id)


async def not_yet_given(workspace: Workspace, state: State, paths: Collection[str]) -> Local:
    """Return what holds for these files, and the present agent has neither been sent nor read whole by itself."""
    agent = state.position.agent
    if not paths or not agent:
        return Local({}, (), has_rules=False)
    window = agent.started.window
    given = agent.rules | {path for path, seen in agent.seen.items() if seen.lines is None}
    return await workspace.call(lambda store: for_paths(Team(store), window, paths, given))


def is_named(name: str, texts: Iterable[str]) -> bool:
    """Tell whether any of the texts has the name as a word of its own."""
    word = re.compile(rf"(?<![^\W_])(?<!-){re.escape(name)}(?![^\W_])(?!-)", re.IGNORECASE)
    return any(word.search(text) for text in texts)


def users_words(state: State) -> list[str]:
    """Return the texts in which the user, or a plan that they can see, may ask for a skill by its name."""
    texts = [state.task, all_notes(state.notes_for("planner"))]
    if state.current:
        texts += [state.current.title, state.current.text]
    if state.registry.replan:
        texts.append(state.registry.replan.words)
    return texts


def _share_for_rules(window: int, percent: int) -> int:
    """Teams write their rules for large windows, and mean all of them to be read. Such a window can spare more."""
    if window >= _LARGE_WINDOW:
        percent *= 2
    return share_of(window, percent)


def _fitted_rules(texts: Mapping[str, str], limit: int) -> dict[str, str]:
    """Share the room out. The short rules come whole, and leave what they do not need to the long ones."""
    shown = list(texts)[: max(limit // _LEAST_PART_BYTES, 1)]
    if sum(len(text.encode(errors="replace")) for text in texts.values()) <= limit:
        shown = list(texts)
    parts = {}
    bytes_left = limit
    for index, path in enumerate(sorted(shown, key=lambda path: len(texts[path]))):
        parts[path] = fitted(texts[path], max(bytes_left // (len(shown) - index), _LEAST_PART_BYTES), path)
        bytes_left -= len(parts[path].encode())
    sections = {f"Rules in {path}": parts[path] for path in shown}
    others = [path for path in texts if path not in parts]
    if others:
        sections["More rules"] = prompt("more_rules", paths=brief_list(others, _MOST_NAMED))
    return sections


def _skills_section(skills: list[Skill], window: int) -> dict[str, str]:
    """List the skills. To fit, cut their descriptions, then drop those, and then drop the last names."""
    if not skills:
        return {}
    limit = share_of(window, 4, most=_MOST_SKILLS_BYTES)
    lines = [f"- {skill.name}: {skill.description}" for skill in skills]
    if sum(map(len, lines)) > limit:
        room_for_each = (limit - sum(len(f"- {skill.name}: \n") for skill in skills)) // len(skills)
        lines = [f"- {skill.name}: {shorten(skill.description, room_for_each)}" for skill in skills]
        if room_for_each < _LEAST_DESCRIPTION:
            names = [skill.name for skill in skills]
            lines = [brief_list(names, len(list(lines_within(names, limit))))]
    return {prompt("skills"): "\n".join(lines)}
