"""State as a fold over events. Resuming, rolling back and browsing the past are all `state_at`."""

from collections.abc import Sequence

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state import fold_checks, fold_lanes, fold_program
from l2mac_tui.journal.state.commits import CommitRecord, DataRecord, History
from l2mac_tui.journal.state.review import Batch
from l2mac_tui.journal.state.run_state import Agent, Allowance, Cause, Position, State

_ABOUT_SERVERS = ("model", "base_url", "addresses", "providers", "context_window")
_LIFTED_BY = {
    "cost": ("max_cost", "max_tokens", "model"),
    "tokens": ("max_tokens", "model"),
    "turns": ("max_turns",),
    "window": ("context_window", "model"),
    "api": ("model", "planner_model", "reviewer_model", "base_url", "effort"),
}


class Unfoldable(ValueError):
    """The event makes no sense in the state that it would follow. Nothing was changed."""


def state_at(events: Sequence[ev.Event], seq: int) -> State:
    """The state just after event number `seq` (from 1)."""
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    written = {requirement.id for requirement in start.requirements}
    settings = Settings.from_stored(start.settings)
    state = State(start, settings, start.requirements, Position(start.base), History(start.base), start.task, written)
    _count_requirements(state, start.requirements)
    abandoned = abandoned_at(events, seq)
    for index in range(1, seq):
        apply(state, events[index], abandoned[index])
    return state


def abandoned_at(events: Sequence[ev.Event], seq: int) -> list[bool]:
    """Walks back from `seq`, jumping where each rollback jumped. What the walk never reaches is abandoned."""
    abandoned = [True] * seq
    ends = dict[str, int]()
    built_on = set[str | None]()
    while seq:
        event = events[seq - 1]
        abandoned[seq - 1] = False
        if isinstance(event, ev.InLane):
            # A revision stays once another agent has worked from it.
            is_needed = isinstance(event.event, ev.Revised) and not built_on.isdisjoint(event.event.instructions)
            abandoned[seq - 1] = seq > ends.get(event.lane, seq) and not is_needed
            built_on.add(None if abandoned[seq - 1] else event.lane)
        elif isinstance(event, ev.AgentStarted | ev.Landed):
            built_on.add(event.instruction)
        elif isinstance(event, ev.RolledBack):
            ends |= {lane: min(end, ends.get(lane, end)) for lane, end in event.lanes.items()}
        seq = event.to if isinstance(event, ev.RolledBack) else seq - 1
    return abandoned


def fits(state: State, event: ev.Event) -> bool:
    """Whether what the event refers to is there."""
    agent = state.position.agent
    instructions = state.registry.by_id
    match event:
        case ev.InLane(lane, ev.LaneOpened()):
            return lane in instructions and lane not in state.lanes
        case ev.InLane(lane, inner):
            is_the_runs = isinstance(inner, ev.KeptOnRollback | ev.Revised)
            return is_the_runs or (lane in state.lanes and fits(state.in_lane(lane), inner))
        case ev.CallEnded():
            return agent is not None and event.call in agent.pending
        case ev.ControlMessage() | ev.Replied():
            return agent is not None
        case ev.Reviewed() | ev.AgentStarted(role="reviewer"):
            return state.review.batch is not None
        case ev.AgentStarted() | ev.Completed() | ev.Reopened() | ev.WordsRestored() | ev.Landed():
            return event.instruction is None or event.instruction in instructions
    return not isinstance(event, ev.RunStarted)


def apply(state: State, event: ev.Event, abandoned: bool = False) -> None:
    if not abandoned and not fits(state, event):
        raise Unfoldable(f"{type(event).__name__} cannot follow event {state.seq}")
    if isinstance(event, ev.InLane):
        _in_lane(state, event.lane, event.event, abandoned)
        return
    state.seq += 1
    if isinstance(event, ev.Planned | ev.Revised):
        state.registry.ids_given = max([state.registry.ids_given, *(int(name[1:]) for name in event.instructions)])
    if isinstance(event, ev.Planned | ev.ReplanAsked):
        _count_requirements(state, event.requirements)
    if not isinstance(event, ev.Committed | ev.DataChanged):
        state.history.is_landing = isinstance(event, ev.Landed)
    if isinstance(event, ev.Committed):
        _commit(state, event, abandoned)
    elif isinstance(event, ev.DataChanged):
        state.history.data.append(DataRecord(state.seq, event, abandoned, state.history.is_landing))
    elif isinstance(event, ev.KeptOnRollback):
        _kept_on_rollback(state, event)
    elif abandoned:
        return
    elif isinstance(event, ev.Message):
        _message(state, event)
    else:
        _progress(state, event)


def _in_lane(state: State, name: str, event: ev.Event, abandoned: bool) -> None:
    state.has_had_lanes = True
    if isinstance(event, ev.KeptOnRollback | ev.Revised):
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
        fold_lanes.note(state.lanes[name], event)
        if isinstance(event, ev.Resumed):  # so that going on now dismisses no other lane's question
            state.position.halt = None
    state.seq += 1


def _count_requirements(state: State, requirements: Sequence[ev.Requirement]) -> None:
    numbers = (int(r.id[1:]) for r in requirements if r.id[1:].isdecimal() and len(r.id) < 10)
    state.registry.requirements_given = max([state.registry.requirements_given, *numbers])


def _commit(state: State, event: ev.Committed, abandoned: bool) -> None:
    commit = event.commit
    label = event.commit.label
    is_users = label.origin == "user" or event.maybe_users
    history = state.history
    upstream = event.upstream if isinstance(event, ev.Integrated) else None
    if upstream:
        history.base = upstream.base
        for copy, replaced in upstream.copies.items():
            history.originals[copy] = original = history.originals.get(replaced, replaced)
            history.rebased[original] = copy
    parent, is_undone = state.position.head, abandoned and not upstream  # no rollback undoes a merge or a rebase
    record = CommitRecord(state.seq, commit, parent, is_undone, is_users, event.outside_edit, history.base, upstream)
    record.has_landed = history.is_landing and label.origin != "user"
    history.add(record)
    state.position.head = commit.hash
    paths = commit.paths
    intent = state.position.intent
    # Going back returns to an earlier edition. Restoring files alone makes a new one.
    if paths and not is_undone and not state.lane and (label.origin != "rollback" or intent):
        state.review.edition += 1
    if abandoned:
        return
    if label.origin == "user":
        _changed_outside(state, paths, "edited")
    elif isinstance(intent, ev.RollbackBegan) and intent.to is None:
        _changed_outside(state, paths, "restored")
    elif label.origin != "rollback":
        state.position.allowance = Allowance(turns=state.position.allowance.turns)
        state.position.written_since_checks.update(paths)
    if label.origin == "command" and state.position.agent:
        for path in paths:
            state.position.agent.seen.pop(path, None)
    if label.origin != "user":
        state.position.intent = None


def _changed_outside(state: State, paths: Sequence[str], cause: Cause) -> None:
    state.position.changed_outside |= dict.fromkeys(paths, cause)
    if state.position.checked:
        state.position.changed_since_checks.update(paths)


def _message(state: State, message: ev.Message) -> None:
    agent = state.position.agent
    allowance = state.position.allowance
    assert agent
    agent.messages.append(message)
    match message:
        case ev.CallEnded():
            agent.pending.remove(message.call)
            agent.seen.update(message.seen)
            if state.review.batch and message.call.kind == "command":
                state.review.batch.has_run = True
            if state.position.checked:
                agent.checks[message.call.id] = state.position.checked
        case ev.ControlMessage():
            agent.seen.update(message.seen)
            agent.notes, agent.summarising = message.notes, agent.summarising or message.kind == "summarise"
            if not agent.summarising:
                state.position.changed_outside = {}
        case ev.Replied():
            agent.pending = list(message.calls)
            agent.lost_read |= agent.lost_in_results
            agent.doubts_read |= agent.doubts_in_results
            agent.turns += 1
            allowance.turns += 1
            if agent.summarising or message.stop_reason == "model_context_window_exceeded":
                agent.retired = "overflow"
            else:
                allowance.repeats = allowance.repeats + 1 if message.fingerprint in allowance.fingerprints else 0
                allowance.fingerprints.add(message.fingerprint)


def _progress(state: State, event: ev.Event) -> None:
    match event:
        case ev.WriteBegan() | ev.RollbackBegan() | ev.LandingBegan():
            state.position.intent = event
        case ev.CommandBegan():
            state.position.intent = event
            state.position.checks_reusable = False
        case ev.Settled():
            state.position.intent = None
        case ev.AgentStarted():
            _start_agent(state, event)
        case ev.AgentRetired() if state.position.agent:
            state.position.agent.retired = event.reason
        case ev.WordsRestored():
            fold_program.write(state, event.instruction, event.draft, "user", None, "")
        case ev.Checked():
            fold_checks.checked(state, event)
        case ev.LostTestsShown() if state.position.agent:
            state.position.agent.lost_in_results.update(event.tests)
        case ev.DoubtsShown() if state.position.agent:
            state.position.agent.doubts_in_results.update(event.doubts)
        case ev.ReviewAsked() | ev.BatchBegan() | ev.Reviewed() | ev.ReviewStopped():
            _review(state, event)
        case ev.FixingChosen():
            state.review.is_on = True
            state.review.fix = event.fix
            state.review.fix_rounds = 0
        case ev.Landed():
            fold_lanes.begin_on_branch(state, state.registry.by_id[event.instruction])
        case ev.Completed():
            fold_lanes.close(state, event.instruction)
            _complete(state, event)
        case ev.Planned():
            fold_program.planned(state, event)
        case ev.ReplanAsked():
            fold_program.replan(state, event)
        case ev.PlanSentBack():
            state.registry.plan_sent_back = True
        case ev.Revised():
            fold_program.revised(state, event)
        case ev.Reopened():
            state.registry.by_id[event.instruction].status = "pending"
        case ev.Resumed():
            _resume(state)
        case ev.Paused():
            state.running = False
        case ev.Halted():
            state.running = False
            state.position.halt = event
            state.position.halt_is_lifted = False
        case ev.RolledBack():
            state.running = False
            state.position.intent = None
            state.review.edition += bool(event.kept)
            _changed_outside(state, event.kept, "edited")
        case ev.LeftOut():
            state.history.left_out.update(event.paths)


def _resume(state: State) -> None:
    """Going on is no answer to a lane's question unless that is the one which the user was shown."""
    shown = lane.position if (lane := state.halted_lane) else None
    for position in [state.position] if state.lane else state.positions:
        if position.halt and (position.halt.kind != "question" or position is state.position or position is shown):
            position.allowance = Allowance()
            position.checks_reusable = False
            position.halt = None
            state.registry.idle_instructions = 0
    state.running = True


def _review(state: State, event: ev.Event) -> None:
    review = state.review
    position = state.position
    if review.batch:  # each of these ends the batch in hand
        position.agent = None
        position.halt = None
    match event:
        case ev.ReviewAsked():
            review.begin(event, state.seq, state.fixed())
        case ev.BatchBegan():
            review.batch = Batch(event.requirements, state.seq, review.edition)
        case ev.Reviewed():
            review.note(event)
            review.scope = review.scope if state.unjudged() else ()
        case ev.ReviewStopped():
            position.halt = position.halt if state.current or state.planning else None
            review.is_on = False
            review.scope = ()
            review.batch = None
            review.has_new_work = False


def _start_agent(state: State, event: ev.AgentStarted) -> None:
    state.position.agent = Agent(event, key=f"{state.start.branch} {state.start.base} {state.seq}")
    state.agents.setdefault(event.job, []).append(state.position.agent)
    if event.reason in ("overflow", "rejected"):
        state.position.allowance.restarts_without_change += 1
    else:
        state.position.allowance = Allowance()
    if instruction := state.registry.by_id.get(event.instruction or ""):
        instruction.given = instruction.draft
        if instruction.status != "active":
            instruction.status = "active"
            instruction.starts.append(state.seq - 1)


def _complete(state: State, event: ev.Completed) -> None:
    registry = state.registry
    position = state.position
    instruction = registry.by_id[event.instruction]
    instruction.status = "done"
    instruction.completion = event
    instruction.checked = position.checked
    registry.completed.append(instruction.id)
    is_idle = instruction.author == "agent" and "unchanged" in event.marks
    registry.idle_instructions = registry.idle_instructions + 1 if is_idle else 0
    fold_checks.completed(state, event)
    state.review.has_new_work |= not state.review.fixes(instruction.id)
    position.agent = None
    position.halt = None
    position.changed_since_checks = set(position.checked.changed_under if position.checked else ())


def _kept_on_rollback(state: State, event: ev.KeptOnRollback) -> None:
    match event:
        case ev.Spent():
            state.spending.total += event.usage
            job = event.instruction or event.role
            state.spending.by_job[job] = state.spending.by_job.get(job, Usage()) + event.usage
            model = event.model or state.run_model.label
            state.spending.by_model[model] = state.spending.by_model.get(model, Usage()) + event.usage
        case ev.SettingsChanged(stored):
            old = state.settings
            new = Settings.from_stored(stored)
            state.settings = new
            if any(getattr(old, name) != getattr(new, name) for name in _ABOUT_SERVERS):
                state.models = {}
                state.learned_windows = {}
            causes = _LIFTED_BY.get(state.position.halt.kind, ()) if state.position.halt else ()
            state.position.halt_is_lifted |= any(getattr(old, name) != getattr(new, name) for name in causes)
        case ev.ModelDescribed(info):
            choice = state.settings.model or "" if event.choice is None else event.choice
            if choice in state.models and state.models[choice].window != info.window:
                state.learned_windows.pop(info.label, None)
            state.models[choice] = info
            for position in state.positions:
                if position.agent and position.agent.model.label == info.label:
                    position.agent.model = info
        case ev.WindowLearned():
            state.learned_windows[event.model or state.run_model.label] = event.tokens
        case ev.Noted():
            state.notes.append(event)
        case ev.BlindSuiteAccepted():
            state.accepts_blind_suite = True
        case ev.NoteRemoved():
            state.removed_notes.add(event.index)
        case ev.Commented(key, comment) if comment:
            state.reading.comments[key] = comment
        case ev.Commented(key):
            state.reading.comments.pop(key, None)
        case ev.MarkedSeen(path, version, on):
            (state.reading.seen.add if on else state.reading.seen.discard)((path, version))
        case ev.VersionsKept():
            state.history.kept.append(event.kept)
        case ev.Edited():
            state.registry.ids_given = max(state.registry.ids_given, int(event.instruction[1:]))
            fold_program.write(state, event.instruction, event.draft, "user", event.before, "")
        case ev.Deleted() | ev.Moved() | ev.Skipped() | ev.BreakpointSet() | ev.WaitsSet():
            if instruction := state.registry.by_id.get(event.instruction):
                fold_program.arrange(state, instruction, event)
