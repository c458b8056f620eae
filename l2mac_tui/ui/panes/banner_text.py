"""What the banner says in each state of a run, and which keys it offers."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.task_changes import Changes
from l2mac_tui.reports import account, changed_task, narration, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.ui.panes import lanes
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, WARN, elapsed
from l2mac_tui.ui.view import SUMMARY, View

Hint = tuple[str, str]  # an action, and the words to show beside its key

_LONGEST_REASON = 1400
_LONGEST_RESULT = 300

_TRY_AGAIN = ("run", "try again")
_SAVE_RECIPE = ("setup", "save the recipe")
_LIMIT_HINTS = [("settings", "raise the limit"), ("run", "go on")]
_BLIND_SUITE_HINTS = [("checks", "see why"), ("shell", "shell"), _TRY_AGAIN, ("accept", "go on anyway")]
_HINTS_BY_HALT = {
    "question": [("message", "answer"), ("run", "go on without an answer")],
    "cost": _LIMIT_HINTS,
    "tokens": _LIMIT_HINTS,
    "turns": [("run", "go on"), ("message", "message"), ("accept", "accept anyway"), ("settings", "limits")],
    "checks": [_TRY_AGAIN, ("shell", "shell")],
    "stuck": [("checks", "checks"), ("message", "message"), ("edit", "edit"), ("accept", "accept anyway"), _TRY_AGAIN],
    "window": [("edit", "edit"), ("settings", "change the window")],
    "refusal": [("edit", "edit"), ("skip", "skip"), _TRY_AGAIN],
    "api": [_TRY_AGAIN, ("settings", "change the model")],
}


class BannerText(NamedTuple):
    text: str
    colour: str
    hints: Sequence[Hint] = ()


@dataclass
class Activity:
    """What an agent is doing or waiting for, in the work tree or in a lane."""

    what: str = ""
    since: float = field(default_factory=time.monotonic)
    waiting: str = ""


Activities = Mapping[str | None, Activity]  # by lane; None is the work tree


def describe(view: View, activities: Activities, width: int, *, needs_permission: bool) -> BannerText:
    """Return the most urgent thing that there is to say."""
    state = view.session.state
    if view.past:
        text = f"◷ Browsing {view.past.point.name}. Nothing has changed."
        return BannerText(text, ACCENT, [("rollback", "roll back to it"), ("back", "return")])
    if needs_permission:
        return BannerText("? A permission is needed. The question opens when you stop typing.", WARN)
    if view.shown.is_leaving:
        text = (
            "… Leaving it running. Your shell returns when this turn ends. "
            "To close the terminal sooner loses no work, but a reply that is under way is asked for again."
        )
        return BannerText(text, ACCENT, [("interrupt", "leave at once")])
    if question := _question_from_a_lane(view):
        return question
    if delay := _delay(state, activities):
        return delay
    if state.running or any(activity.what for activity in activities.values()):
        return BannerText(_progress(view, activities, width), MUTED)
    if view.task_changes and state.task_file and state.phase != "halted":
        return _changed_task(state, view.task_changes)
    if state.done:
        return _done(view)
    if state.position.halt:
        return _halted(state, state.position.halt)
    if death := narration.death(state):
        return BannerText(f"! Paused. {death}", WARN, [("run", "go on")])
    return _paused(state)


def host_hints(view: View) -> list[Hint]:
    """Name the hosts that were refused, for as long as allowing one can matter."""
    hosts = view.session.refused_hosts
    if not hosts or view.past or view.state.done:
        return []
    if len(hosts) == 1:
        return [("processes", f"allow {hosts[0]}")]
    return [("processes", f"see {len(hosts)} refused hosts")]


def task_hints(view: View) -> list[Hint]:
    """While the banner has more urgent news, at least point to a task file that has changed."""
    if view.task_changes and not view.past and view.state.phase not in ("done", "paused"):
        return [("replan", "plan for the changed task")]
    return []


def _changed_task(state: State, changes: Changes) -> BannerText:
    lines = [f"! {changed_task.heading(state, changes)}", *changed_task.lines(changes)]
    return BannerText("\n".join(lines), WARN, [("replan", "plan for that")])


def _question_from_a_lane(view: View) -> BannerText | None:
    """Return a question that one agent asks while the others go on."""
    state = view.session.state
    if not state.running:
        return None
    lane = state.lane_asking(view.job)
    if not lane:
        return None
    halt = state.lanes[lane].position.halt
    if not halt:
        return None
    text = f"? The agent at #{state.registry.number_of(lane)} asks: {one_line(halt.reason, _LONGEST_REASON)}"
    return BannerText(text, WARN, [("message", "answer")])


def _delay(state: State, activities: Activities) -> BannerText | None:
    """Say why an agent is held up, if one is. A retry comes before any other wait."""
    wait = narration.wait_at(state, time.time())
    if wait:
        return BannerText(f"! {wait}", WARN, [("run", "pause")])
    for activity in activities.values():
        if activity.waiting:
            return BannerText(f"! {activity.waiting.capitalize()}.", WARN, [("interrupt", "stop")])
    return None


def _progress(view: View, activities: Activities, width: int) -> str:
    """Say what the selected agent is doing and, in a parallel run, what all the lanes are."""
    activity = activities.get(view.job) or activities.get(None)
    if activity:
        what = activity.what or "working"
        since = activity.since
    else:
        what = "working"
        since = view.running_since or time.monotonic()
    of_agent = f"{what} ({elapsed(time.monotonic() - since)})"
    if view.queued:
        of_agent += f"; {count(len(view.queued), 'message')} queued"

    if not view.state.live_lanes or None in activities:
        return f"… {of_agent}"
    text = f"… {lanes.summary(view)}"
    if activity:
        text += f". #{view.state.registry.number_of(view.job)}: {of_agent}"
    return one_line(text, width)


def _done(view: View) -> BannerText:
    """Say how it ended in one line, since the summary has the rest."""
    state = view.session.state
    if state.is_only_setup:
        return _setup_done(state)
    statuses = requirement_status.statuses(state)
    hints = [("back", "summary")]
    if view.job == SUMMARY:
        hints = _after_the_run(state, statuses)
    is_in_doubt = state.position.changed_since_checks or any(status.is_in_doubt for status in statuses)
    if is_in_doubt or concerns_of(state):
        return BannerText(f"! {narration.ending(state)}", WARN, hints)
    return BannerText(f"✓ {narration.ending(state)}", GOOD, hints)


def _after_the_run(state: State, statuses: list[requirement_status.RequirementStatus]) -> list[Hint]:
    hints = []
    if state.reading.comments:
        hints.append(("comments", "send comments"))
    if state.history.commits:
        hints += [("whole_diff", "changes"), ("finish", "make a branch")]
    # A review is offered until a reviewer has seen the files as they are now.
    if not any(status.judgement and not status.is_stale for status in statuses):
        hints.append(("review", "review"))
    elif state.review.unfixed:
        hints.append(("review", "fix the faults"))
    if not state.start.demo:
        hints.append(("replan", "follow-up"))
    if state.unsaved_recipe:
        hints.append(_SAVE_RECIPE)
    return hints


def _setup_done(state: State) -> BannerText:
    hints = [("replan", "give it a task")]
    if state.unsaved_recipe:
        hints.insert(0, _SAVE_RECIPE)
    text = "\n".join([f"✓ {narration.ending(state)} {' '.join(account.summary(state))}", *account.concern_lines(state)])
    return BannerText(text, GOOD, hints)


def _halted(state: State, halt: ev.Halted) -> BannerText:
    if state.position.halt_is_lifted:
        what = "The question is answered." if halt.kind == "question" else "The setting is changed."
        return BannerText(f"Paused. {what}", MUTED, [("run", "go on")])
    reason = one_line(halt.reason, _LONGEST_REASON)
    if halt.kind == "checks" and state.waits_on_blind_suite:
        return BannerText(f"✗ {reason}", BAD, _BLIND_SUITE_HINTS)
    if halt.key_for is not None:
        return BannerText(f"✗ {reason}", BAD, [("settings", "enter a key or choose another provider"), _TRY_AGAIN])
    hints = _HINTS_BY_HALT.get(halt.kind, [_TRY_AGAIN])
    if state.setting_up:
        hints = [hint for hint in hints if hint[0] not in ("edit", "skip", "accept")]
        hints.append(("accept", "go on without a recipe"))
    if halt.kind == "question":
        return BannerText(f"? The agent{report.where_halted(state)} asks: {reason}", WARN, hints)
    return BannerText(f"✗ {reason}", BAD, hints)


def _paused(state: State) -> BannerText:
    has_agent = state.position.agent is not None
    checked = state.position.checked
    if state.setting_up:
        return BannerText("Paused. The setup agent is finding out how the tests run.", MUTED, [("run", "go on")])
    if state.faults_are_new:
        return _new_faults(state)
    if state.program_has_ended and not has_agent:
        return BannerText("Paused. The review is next.", MUTED, [("run", "go on"), ("review", "end the review")])
    if state.live_lanes and not state.planning:
        text = f"Paused, with {count(len(state.live_lanes), 'instruction')} under way. Everything is saved."
        return BannerText(text, MUTED, [("step", "step the selected one")])
    if checked and checked.blocks and not checked.baseline:
        return _failed_checks(state, checked)
    if state.plan_is_new:
        return _new_plan(state)
    if state.planning and not has_agent:
        return BannerText("Paused. The planner is next.", MUTED, [("run", "plan")])
    if not has_agent:
        for instruction in reversed(state.registry.instructions):
            if instruction.status == "done":
                return _instruction_done(state, instruction)
    if state.edited_under_agent:
        return BannerText("Paused. The edited instruction starts again in a new agent at the next turn.", MUTED)
    return BannerText("Paused. Everything is saved.", MUTED)


def _new_faults(state: State) -> BannerText:
    open_fixes = sum(item.is_open and state.review.fixes(item.id) for item in state.registry.instructions)
    text = f"! {count(open_fixes, 'fault')} from the reviewer, each now an instruction."
    return BannerText(text, WARN, [("run", "fix"), ("edit", "edit"), ("delete", "drop")])


def _failed_checks(state: State, checked: ev.Checked) -> BannerText:
    changed_since = state.position.unchecked
    if changed_since:
        text = f"! Paused. The checks failed, and have not run since {brief_list(changed_since, 2)} changed."
        return BannerText(text, WARN, [("checks", "see why"), ("run_checks", "run them")])
    failures = "; ".join(narration.verdict(result) for result in checked.results if result.blocks)
    return BannerText(f"✗ Paused. {one_line(failures, _LONGEST_RESULT)}.", BAD, [("checks", "see why")])


def _new_plan(state: State) -> BannerText:
    hints = [("run", "run it"), ("edit", "edit"), ("replan", "plan again")]
    if state.unsaved_recipe:
        hints.append(_SAVE_RECIPE)
    cautions = " ".join(narration.cautions(state))
    if cautions:
        return BannerText(f"Review the program. {cautions}".strip(), WARN, hints)
    return BannerText("Review the program.", "", hints)


def _instruction_done(state: State, instruction: Instruction) -> BannerText:
    text = f"Paused. ✓ {instruction.title} is done"
    if instruction.checked:
        text += f" ({narration.verdicts(instruction.checked)})"

    hints = []
    following = state.current
    if following and state.is_parallel:
        hints.append(("run", "go on"))
    elif following:
        hints.append(("run", f"go on with #{state.registry.number_of(following.id)}"))
    return BannerText(one_line(text, _LONGEST_RESULT), MUTED, hints)
