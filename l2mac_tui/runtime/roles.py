"""What an agent is for: its prompts and its tools."""

from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui.domains import Domain, prompt
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.assignment import assignment, planning

_LOOKING = ("list_files", "read_file", "outline", "search_files")


@dataclass(frozen=True)
class Role:
    name: RoleName
    rules: Callable[[Domain], str]  # the start of its system prompt
    task_share: int  # the percentage of the window that the user's task may take
    assignment: Callable[[State], str]  # the start of its first message
    subject: Callable[[State], str]  # the text that says which files it needs
    reminder: Callable[[State], str]  # after a reply with no call
    tools: tuple[str, ...]
    sees_whole_store: bool  # whether it is told of every project, and given signatures from all over the store
    most_restarts: int  # in a row, with no file changed
    when_stuck: str  # what it was restarted without, and what the user can do


PLANNER = Role(
    name="planner",
    rules=lambda domain: f"{prompt('planner')}\n\n{domain.planner.strip()}",
    task_share=30,
    assignment=planning,
    subject=lambda state: f"{state.registry.replan.words}\n{state.task}" if state.registry.replan else state.task,
    reminder=lambda state: prompt("planner_cycle"),
    tools=(*_LOOKING, "submit_program", "ask_user"),
    sees_whole_store=True,
    most_restarts=12,  # it only reads, and a long task takes many windows
    when_stuck="a plan. Shorten the task",
)
BUILDER = Role(
    name="builder",
    rules=lambda domain: f"{prompt('agent')}\n\n{domain.agent.strip()}",
    task_share=12,
    assignment=assignment,
    subject=lambda state: f"{state.current.title}\n{state.current.text}" if state.current else "",
    reminder=lambda state: prompt("cycle", title=state.current.title if state.current else ""),
    tools=(
        *_LOOKING, "show_diff", "write_file", "edit_file", "move_file", "delete_file", "run_command", "run_checks",
        "complete_instruction", "revise_program", "ask_user",
    ),
    sees_whole_store=False,
    most_restarts=4,
    when_stuck="changing a file. Split the instruction",
)  # fmt: skip
ROLES = {role.name: role for role in (PLANNER, BUILDER)}


def role_due(state: State) -> Role:
    return PLANNER if state.planning else BUILDER
