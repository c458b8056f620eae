"""What an agent is for: its prompts and its limits. Each tool says which roles get it."""

from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui.domains import prompt
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.records import Domain
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting.assignment import assignment, planning, reviewing, under_review


@dataclass(frozen=True)
class Role:
    name: RoleName
    rules: Callable[[Domain], str]  # the start of its system prompt
    task_share: int  # the percentage of the window that the user's task may take
    assignment: Callable[[State], str]  # the start of its first message
    subject: Callable[[State], str]  # the text that says which files it needs
    reminder: Callable[[State], str]  # after a reply with no call
    sees_whole_store: bool  # whether it is told of every project, and given signatures from all over the store
    most_restarts: int  # in a row, with no file changed
    when_stuck: str  # what it was restarted without, and what the user can do
    summarise: str = "summarise"  # the names of the prompts for a handover
    restarted: str = "restarted"
    cut_off: str = "cut_off_submission"


PLANNER = Role(
    name="planner",
    rules=lambda domain: f"{prompt('planner')}\n\n{domain.planner.strip()}",
    task_share=30,
    assignment=planning,
    subject=lambda state: f"{state.registry.replan.words}\n{state.task}" if state.registry.replan else state.task,
    reminder=lambda state: prompt("planner_cycle"),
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
    sees_whole_store=False,
    most_restarts=4,
    cut_off="cut_off",
    when_stuck="changing a file. Split the instruction",
)
REVIEWER = Role(
    name="reviewer",
    rules=lambda domain: "\n".join(
        [prompt("reviewer"), prompt("reviewer_of_software" if domain.commands else "reviewer_of_prose")]
    ),
    task_share=15,
    assignment=reviewing,
    subject=lambda state: f"README.md\n{under_review(state) or state.task}",
    reminder=lambda state: prompt("reviewer_cycle"),
    sees_whole_store=False,
    most_restarts=12,  # a book takes many windows to read
    when_stuck="a verdict. Send it a message",
    summarise="summarise_review",
    restarted="restarted_review",
)
ROLES = {role.name: role for role in (PLANNER, BUILDER, REVIEWER)}


def role_due(state: State) -> Role:
    return PLANNER if state.planning else REVIEWER if state.reviewing else BUILDER
