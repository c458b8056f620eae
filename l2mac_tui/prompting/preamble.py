"""What all agents of a role share: the system prompt and the tools.

The prompt cache serves a request up to its first difference from an earlier one. So what never changes comes first,
then what changes when the user speaks or the project is set up, and nothing of a single instruction is here.
"""

import json
from collections.abc import Mapping

from l2mac_tui.config.credentials import redact
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting import house_rules, wishes
from l2mac_tui.prompting.pages import TASK_CHANGES, TASK_PATH, fitted, sections, share_of
from l2mac_tui.prompting.roles import PLANNER, Role
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.team.team import Team
from l2mac_tui.text import sendable

_WHOLE_UP_TO = 2  # times its share. Agents seldom read what was cut, and then build from a guess
_FOLLOW_UPS_PERCENT = 10
_CHANGES_PERCENT = 6


def write(team: Team, state: State, role: Role, tools: list[Json], task: str, project: Mapping[str, str]) -> Json:
    """`project` has the sections that describe the project as it is now."""
    parts = house_rules.for_every_agent(team, state)
    parts["The user's task"] = task
    fixed = sendable(redact(f"{role.rules(state)}\n\n{sections(parts)}"))
    changing = sendable(redact(sections({**_since_the_task(state, role), **project})))
    system = "\n\n".join(filter(None, [fixed, changing]))
    return {"system": system, "tools": tools, "fixed_length": len(fixed)}


def tokens_of(preamble: Json) -> int:
    compact = json.dumps(preamble, ensure_ascii=False, separators=(",", ":"))
    return estimate_tokens(compact) * 9 // 10


def task_for(state: State, role: Role) -> str:
    """Other agents are given the requirements that are theirs, so they get the whole list only if there is room."""
    task, others = wishes.task_with_ids(state)
    limit = share_of(state.window, role.task_share)
    listed = "\n\n".join(filter(None, [task, sections({"Requirements": others})]))
    if role is PLANNER or len(listed.encode()) <= limit:
        return fitted(listed, limit, TASK_PATH)
    return _whole_or_fitted(task, limit)


def _whole_or_fitted(text: str, limit: int) -> str:
    if len(text.encode()) <= limit * _WHOLE_UP_TO:
        return text
    return fitted(text, limit, TASK_PATH)


def _since_the_task(state: State, role: Role) -> dict[str, str]:
    if role is PLANNER:  # its first message has these
        return {}
    return {
        "What the user has said since (later words win)": _follow_ups(state),
        TASK_CHANGES: fitted(wishes.task_changes(state), share_of(state.window, _CHANGES_PERCENT), TASK_PATH),
    }


def _follow_ups(state: State) -> str:
    """Quote the latest words, and as many of the earlier ones as fit."""
    said = wishes.follow_ups(state)
    if not said:
        return ""
    room = share_of(state.window, _FOLLOW_UPS_PERCENT)
    shown = [_whole_or_fitted(said.pop(), room)]
    while said and len("".join([said[-1], *shown]).encode()) <= room:
        shown.insert(0, said.pop())
    if said:
        shown.insert(0, f'(read_file "{TASK_PATH}" has the earlier ones.)')
    return "\n\n".join(shown)
