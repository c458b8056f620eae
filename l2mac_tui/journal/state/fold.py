"""Computes the state as a fold over events. Resuming, rolling back and browsing the past are all `state_at`.

This module routes each event. The `fold_*` modules beside it say how each part of the state changes.
"""

from collections.abc import Sequence

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import (
    fold_agents,
    fold_checks,
    fold_commits,
    fold_lanes,
    fold_program,
    fold_review,
    fold_settings,
    fold_setup,
)
from l2mac_tui.journal.state.commits import DataRecord, History
from l2mac_tui.journal.state.position import Position
from l2mac_tui.journal.state.run_state import State

# These unions are built once, since opening a long run tests 100,000 events against them.
_GivesIds = ev.Planned | ev.Revised | ev.ReplanAsked | ev.Edited
_ForWholeRun = ev.KeptOnRollback | ev.Revised  # even when a lane records it


class Unfoldable(ValueError):
    """The event makes no sense in the state that it would follow. Nothing was changed."""


def state_at(events: Sequence[ev.Event], seq: int) -> State:
    """Return the state just after event number `seq`, counted from 1."""
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    state = _first_state(start)
    abandoned = abandoned_at(events, seq)
    for index in range(1, seq):
        apply(state, events[index], abandoned[index])
    return state


def _first_state(start: ev.RunStarted) -> State:
    state = State(
        start=start,
        settings=Settings.from_stored(start.settings),
        requirements=start.requirements,
        position=Position(start.base),
        history=History(start.base),
        task=start.task,
        users_requirements={requirement.id for requirement in start.requirements},
        task_file=start.task_file,
    )
    fold_program.reserve_ids(state.registry, start)
    return state


def abandoned_at(events: Sequence[ev.Event], seq: int) -> list[bool]:
    """Tell for each event up to `seq` whether a rollback has abandoned it.

    Walk back from `seq`, and jump where each rollback jumped. What the walk never reaches is abandoned.
    """
    abandoned = [True] * seq
    lane_ends: dict[str, int] = {}  # the last event that counts, for each lane that a rollback took further back
    worked_on: set[str | None] = set()  # the instructions that have a later event which counts
    while seq:
        event = events[seq - 1]
        abandoned[seq - 1] = False
        if isinstance(event, ev.InLane):
            is_undone = seq > lane_ends.get(event.lane, seq)
            if is_undone and not _is_revision_of(event.event, worked_on):
                abandoned[seq - 1] = True
            else:
                worked_on.add(event.lane)
        elif isinstance(event, (ev.AgentStarted, ev.Landed)):
            worked_on.add(event.instruction)
        elif isinstance(event, ev.RolledBack):
            for lane, end in event.lanes.items():
                lane_ends[lane] = min(end, lane_ends.get(lane, end))
            seq = event.to
            continue
        seq -= 1
    return abandoned


def _is_revision_of(event: ev.Event, worked_on: set[str | None]) -> bool:
    """Tell whether the event is a revision that another agent has worked from. A lane's rollback keeps those."""
    return isinstance(event, ev.Revised) and not worked_on.isdisjoint(event.instructions)


def can_apply(state: State, event: ev.Event) -> bool:
    """Tell whether the state has what the event refers to."""
    agent = state.position.agent
    instructions = state.registry.by_id
    match event:
        case ev.InLane():
            return _fits_in_lane(state, event.lane, event.event)
        case ev.CallEnded():
            return agent is not None and event.call in agent.pending
        case ev.ControlMessage() | ev.Replied():
            return agent is not None
        case ev.Reviewed() | ev.AgentStarted(role="reviewer"):
            return state.review.batch is not None
        case ev.AgentStarted() | ev.Completed() | ev.Reopened() | ev.WordsRestored() | ev.Landed():
            return event.instruction is None or event.instruction in instructions
    return not isinstance(event, ev.RunStarted)


def _fits_in_lane(state: State, name: str, event: ev.Event) -> bool:
    if isinstance(event, ev.LaneOpened):
        return name in state.registry.by_id and name not in state.lanes
    if isinstance(event, _ForWholeRun):
        return True
    return name in state.lanes and can_apply(state.in_lane(name), event)


def apply(state: State, event: ev.Event, abandoned: bool = False) -> None:
    """Change the state by one event.

    An abandoned event still counts if it is a commit, a change to data, or of a kind that is kept on rollback.
    """
    if not abandoned and not can_apply(state, event):
        raise Unfoldable(f"{type(event).__name__} cannot follow event {state.seq}")
    if isinstance(event, ev.InLane):
        _apply_in_lane(state, event.lane, event.event, abandoned)
        return

    state.seq += 1
    if isinstance(event, _GivesIds):
        fold_program.reserve_ids(state.registry, event)
    if isinstance(event, ev.Committed):
        fold_commits.add_commit(state, event, abandoned)
        return
    if isinstance(event, ev.DataChanged):
        state.history.data.append(DataRecord(state.seq, event, abandoned, state.history.is_landing))
        return

    # A landing lasts through the commits and the changes to data that follow it. Any other event ends it.
    state.history.is_landing = isinstance(event, ev.Landed)
    if isinstance(event, ev.KeptOnRollback):
        _apply_kept_on_rollback(state, event)
    elif not abandoned:
        _apply_progress(state, event)


def _apply_in_lane(state: State, name: str, event: ev.Event, abandoned: bool) -> None:
    state.has_had_lanes = True
    if isinstance(event, _ForWholeRun):
        apply(state, event, abandoned)
        return
    if abandoned:
        state.abandoned_lanes.add(name)
    elif isinstance(event, ev.LaneOpened):
        fold_lanes.open_lane(state, name)
    elif isinstance(event, ev.CaughtUp):
        fold_lanes.catch_up(state, state.lanes[name], event)
    else:
        apply(state.in_lane(name), event)
        fold_lanes.after_event(state.lanes[name], event)
        if isinstance(event, ev.Resumed):  # so that going on now dismisses no other lane's question
            state.position.halt = None
    state.seq += 1


def _apply_progress(state: State, event: ev.Event) -> None:
    """Apply an event that a rollback can undo. The most frequent ones come first."""
    match event:
        case ev.CallEnded():
            fold_agents.add_result(state, event)
        case ev.Replied():
            fold_agents.add_reply(state.position, event)
        case ev.ControlMessage():
            fold_agents.add_control_message(state.position, event)
        case ev.WriteBegan() | ev.CommandBegan() | ev.RollbackBegan() | ev.LandingBegan():
            fold_commits.begin(state.position, event)
        case ev.Settled():
            state.position.intent = None
        case ev.AgentStarted():
            fold_agents.start_agent(state, event)
        case ev.AgentRetired() | ev.PicturesRefused() | ev.LostTestsShown() | ev.DoubtsShown():
            fold_agents.update_agent(state.position.agent, event)
        case ev.FellBack():
            fold_agents.fall_back(state, event)
        case ev.Checked():
            fold_checks.add_round(state, event)
        case ev.Landed():
            fold_lanes.start_on_branch(state, event.instruction)
        case ev.Completed():
            fold_lanes.close_lane(state, event.instruction)
            fold_program.complete(state, event)
        case ev.Planned() | ev.ReplanAsked() | ev.PlanSentBack() | ev.Revised() | ev.Reopened() | ev.WordsRestored():
            fold_program.change_program(state, event)
        case ev.ReviewAsked() | ev.FixingChosen() | ev.BatchBegan() | ev.Reviewed() | ev.ReviewStopped():
            fold_review.change_review(state, event)
        case ev.SetupBegan() | ev.RecipeTried() | ev.SetupEnded():
            fold_setup.change_setup(state, event)
        case ev.Resumed():
            fold_agents.resume(state)
        case ev.Paused():
            state.running = False
            state.has_died = event.has_died
        case ev.Halted():
            fold_agents.halt(state, event)
        case ev.RolledBack():
            fold_commits.end_rollback(state, event)
        case ev.LeftOut():
            state.history.left_out.update(event.paths)


def _apply_kept_on_rollback(state: State, event: ev.KeptOnRollback) -> None:
    match event:
        case ev.Spent():
            job = event.instruction or event.role
            state.spending.add(event.usage, job, event.model or state.run_model.label)
        case ev.SettingsChanged():
            fold_settings.change_settings(state, event)
        case ev.Imported():
            fold_settings.take_import(state)
        case ev.ModelDescribed():
            fold_settings.describe_model(state, event)
        case ev.WindowLearned():
            label = event.model or state.run_model.label
            state.learned_windows[label] = event.tokens
        case ev.Retrying():
            state.last_retry = event
        case ev.Noted():
            fold_agents.add_note(state, event)
        case ev.PicturesAttached():
            state.pictures.update({picture.name: picture for picture in event.pictures})
        case ev.NoteRemoved():
            state.removed_notes.add(event.index)
        case ev.BlindSuiteAccepted():
            state.accepts_blind_suite = True
            fold_setup.end_setup(state)
        case ev.RecipeAccepted():
            state.setup.accepted = event
            state.setup.accepted_at = state.seq
        case ev.Commented():
            state.reading.set_comment(event)
        case ev.MarkedSeen():
            state.reading.mark_seen(event)
        case ev.VersionsKept():
            state.history.kept.append(event.kept)
        case ev.Edited():
            fold_program.write(state.registry, event.instruction, event.draft, "user", before=event.before)
        case ev.Deleted() | ev.Moved() | ev.Skipped() | ev.BreakpointSet() | ev.WaitsSet():
            if instruction := state.registry.by_id.get(event.instruction):
                fold_program.arrange(state, instruction, event)
