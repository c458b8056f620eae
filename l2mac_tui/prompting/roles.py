"""What an agent is for: its prompts and its limits. Each tool says which roles get it."""

from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui.domains import prompt
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import wishes
from l2mac_tui.prompting.assignment import for_builder, for_planner, for_reviewer, under_review
from l2mac_tui.prompting.surroundings import has_browser


@dataclass(frozen=True)
class Role:
    name: RoleName
    rules: Callable[[State], str]  # the start of its system prompt
    task_share: int  # the percentage of the window that the user's task may take
    assignment: Callable[[State], str]  # the start of its first message
    subject: Callable[[State], str]  # the text that says which files it needs
    reminder: Callable[[State], str]  # what it is told after a reply with no call
    sees_whole_store: bool  # whether it is told of every project, and given signatures from all over the store
    most_restarts: int  # in a row, with no file changed
    when_stuck: str  # the end of the halt's message: what it was restarted without, and what the user can do
    # These are names of prompts.
    summarise: str = "summarise"  # asks for a handover
    restarted: str = "restarted"  # opens the handover for the next agent
    cut_off: str = "cut_off_submission"  # follows a reply that was too long


def _planner_subject(state: State) -> str:
    if state.registry.replan:
        return f"{state.registry.replan.words}\n{wishes.task_changes(state)}\n{state.task}"
    return state.task


def _builder_subject(state: State) -> str:
    instruction = state.current
    if not instruction:
        return ""
    return f"{instruction.title}\n{instruction.text}"


def _builder_reminder(state: State) -> str:
    instruction = state.current
    return prompt("cycle", title=instruction.title if instruction else "")


def _reviewer_rules(state: State) -> str:
    if has_browser(state):
        return f"{prompt('reviewer')}\n{prompt('reviewer_of_software')}\n{prompt('reviewer_with_browser')}"
    if state.start.domain.commands:
        return f"{prompt('reviewer')}\n{prompt('reviewer_of_software')}"
    return f"{prompt('reviewer')}\n{prompt('reviewer_of_prose')}"


PLANNER = Role(
    name="planner",
    rules=lambda state: f"{prompt('planner')}\n\n{state.start.domain.planner.strip()}",
    task_share=30,
    assignment=for_planner,
    subject=_planner_subject,
    reminder=lambda state: prompt("planner_cycle"),
    sees_whole_store=True,
    most_restarts=12,  # it only reads, and a long task takes many windows
    when_stuck="a plan. Shorten the task",
)
BUILDER = Role(
    name="builder",
    rules=lambda state: f"{prompt('agent')}\n\n{state.start.domain.agent.strip()}",
    task_share=12,
    assignment=for_builder,
    subject=_builder_subject,
    reminder=_builder_reminder,
    sees_whole_store=False,
    most_restarts=4,
    when_stuck="changing a file. Split the instruction",
    cut_off="cut_off",
)
REVIEWER = Role(
    name="reviewer",
    rules=_reviewer_rules,
    task_share=15,
    assignment=for_reviewer,
    subject=lambda state: under_review(state) or state.task,
    reminder=lambda state: prompt("reviewer_cycle"),
    sees_whole_store=False,
    most_restarts=12,  # a book takes many windows to read
    when_stuck="a verdict. Send it a message",
    summarise="summarise_review",
    restarted="restarted_review",
)
SETUP = Role(
    name="setup",
    rules=lambda state: prompt("setup"),
    task_share=4,
    assignment=lambda state: prompt("find_recipe"),
    subject=lambda state: "",  # its files are chosen by their names
    reminder=lambda state: prompt("setup_cycle"),
    sees_whole_store=False,
    most_restarts=6,
    when_stuck="a recipe. Send it a message",
    summarise="summarise_setup",
    restarted="restarted_setup",
)
ROLES = {role.name: role for role in (PLANNER, BUILDER, REVIEWER, SETUP)}


def next_role(state: State) -> Role:
    """Return the role of the next agent."""
    if state.planning:
        return PLANNER
    if state.setting_up:
        return SETUP
    if state.reviewing:
        return REVIEWER
    return BUILDER
