"""Words the team's rules and skills for an agent, within a share of its window."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from l2mac_tui.domains import prompt
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting.pages import all_notes, fitted, sections, share_of
from l2mac_tui.team.front_matter import parse_page
from l2mac_tui.team.skills import SKILL_FILE, Skill, files_of, is_hidden
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list, decoded, lines_within, shorten
from l2mac_tui.workspace.protocols import Workspace

_LARGE_WINDOW = 100_000
_LEAST_PART_BYTES = 300  # of a rule that does not fit whole
_LEAST_DESCRIPTION = 40
_MOST_NAMED = 20
_OWN_FOLDER = ("${CLAUDE_SKILL_DIR}", "{baseDir}")  # the other tools put the skill's folder in place of these
_MOST_SKILLS_BYTES = 16_000
_MOST_DENIALS_BYTES = 1000


class Local(NamedTuple):
    """What holds only for some of the store's files."""

    sections: dict[str, str]
    paths: tuple[str, ...]  # of the rules and skills in them
    has_rules: bool


def for_every_agent(team: Team, state: State) -> dict[str, str]:
    """Return sections for the system prompt, by heading."""
    window = state.window
    skills = [skill for skill in team.skills if not skill.only_if_named or is_named(skill.name, [state.task])]
    headings = {path: f"Rules in {path}" for path in team.for_all}
    parts = _fitted_rules(team.for_all, headings, _share_for_rules(window, 6)) | _skills_section(skills, window)
    denials = team.denials
    if denials:  # or a plan would count on what no agent may do
        shown = len(list(lines_within(denials, share_of(window, 1, most=_MOST_DENIALS_BYTES))))
        parts["Denied to agents"] = brief_list(denials, max(shown, 1))
    return parts


def for_paths(team: Team, window: int, paths: Collection[str], given: Collection[str] = ()) -> Local:
    """Return the rules and skills for these files, apart from those that the agent has been `given`."""
    scoped = {path: rule for path, rule in team.for_paths(paths).items() if path not in given}
    rules = {path: rule.text for path, rule in scoped.items()}
    headings = {path: f"Rules for {rule.scope}, in {path}" for path, rule in scoped.items()}
    skills = [skill for skill in team.inner_skills(paths) if skill.path not in given and not skill.only_if_named]
    parts = _fitted_rules(rules, headings, _share_for_rules(window, 4)) | _skills_section(skills, window)
    return Local(parts, (*rules, *(skill.path for skill in skills)), has_rules=bool(rules))


def skills_asked_for(team: Team, state: State) -> dict[str, str]:
    """Quote the skills that the instruction asks for, as far as they fit. That saves the agent a request."""
    instruction = state.current
    if not instruction or "skill" not in instruction.text.lower():
        return {}
    bytes_left = _share_for_rules(state.window, 6)
    quoted = {}
    for skill in team.every_skill():
        if not _asks_for(skill, instruction.text):
            continue
        text = text_of_skill(team, skill)
        if len(text) <= bytes_left:
            quoted[f"The skill {skill.name}, whole"] = text
            bytes_left -= len(text)
    return quoted


def _asks_for(skill: Skill, text: str) -> bool:
    """The name alone is not enough, since many skills are named by ordinary words, such as "testing"."""
    name = re.escape(skill.short_name)
    beside_the_word = rf"{name}\W{{0,2}} skill|skill\W{{1,3}}{name}"
    return bool(re.search(rf"(?<![\w-])({beside_the_word})(?![\w-])", text, re.IGNORECASE))


def text_of_skill(team: Team, skill: Skill) -> str:
    if not skill.folder:
        rule = next(rule for rule in team.every_rule() if rule.path == skill.path)
        return sections(team.with_imports(rule))
    folder = posixpath.dirname(skill.path)
    text = parse_page(decoded(team.skill_finder.read(skill.folder, SKILL_FILE))).body
    for placeholder in _OWN_FOLDER:
        text = text.replace(placeholder, folder)
    others = [name for name in files_of(skill.folder) if name != SKILL_FILE and not is_hidden(name)]
    if not others:
        return text
    return f"{prompt('skills_files', folder=folder, files=brief_list(others, _MOST_NAMED))}\n{text}"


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


def _fitted_rules(texts: Mapping[str, str], headings: Mapping[str, str], limit: int) -> dict[str, str]:
    """Share the room out. The short rules come whole, and leave what they do not need to the long ones."""
    shown = list(texts)[: max(limit // _LEAST_PART_BYTES, 1)]
    if sum(len(text.encode(errors="replace")) for text in texts.values()) <= limit:
        shown = list(texts)
    parts = {}
    bytes_left = limit
    for index, path in enumerate(sorted(shown, key=lambda path: len(texts[path]))):
        parts[path] = fitted(texts[path], max(bytes_left // (len(shown) - index), _LEAST_PART_BYTES), path)
        bytes_left -= len(parts[path].encode())
    by_heading = {headings[path]: parts[path] for path in shown}
    others = [path for path in texts if path not in parts]
    if others:
        by_heading["More rules"] = prompt("more_rules", paths=brief_list(others, _MOST_NAMED))
    return by_heading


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
