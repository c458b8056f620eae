"""How the state changes as agents start, exchange messages, halt and resume."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.position import Allowance, Position
from l2mac_tui.journal.state.run_state import State


def start_agent(state: State, event: ev.AgentStarted) -> None:
    position = state.position
    agent = Agent(event, key=f"{state.start.branch} {state.start.base} {state.seq}")
    position.agent = agent
    state.agents.setdefault(event.job, []).append(agent)
    if event.reason in ("overflow", "rejected"):
        position.allowance.restarts_without_change += 1
    elif event.reason == "lost":  # it must read again what the last one read
        position.allowance = Allowance(position.allowance.turns, position.allowance.restarts_without_change)
    else:
        position.allowance = Allowance()

    instruction = state.registry.by_id.get(event.instruction or "")
    if instruction is None:
        return
    instruction.given = instruction.draft
    if instruction.status != "active":
        instruction.status = "active"
        instruction.starts.append(state.seq - 1)


def add_control_message(position: Position, message: ev.ControlMessage) -> None:
    agent = position.agent
    assert agent
    agent.messages.append(message)
    agent.seen.update(message.seen)
    agent.rules.update(message.rules)
    agent.notes = message.notes
    if message.kind == "summarise":
        agent.summarising = True
    if not agent.summarising:
        position.changed_outside = {}


def add_reply(position: Position, reply: ev.Replied) -> None:
    agent = position.agent
    assert agent
    agent.messages.append(reply)
    agent.pending = list(reply.calls)
    agent.lost_read |= agent.lost_in_results
    agent.doubts_read |= agent.doubts_in_results
    agent.turns += 1

    allowance = position.allowance
    allowance.turns += 1
    if agent.summarising or reply.stop_reason == "model_context_window_exceeded":
        agent.retired = "overflow"
    elif reply.fingerprint in allowance.fingerprints:
        allowance.repeats += 1
    else:
        allowance.repeats = 0
        allowance.fingerprints.add(reply.fingerprint)


def add_result(state: State, result: ev.CallEnded) -> None:
    agent = state.position.agent
    assert agent
    agent.messages.append(result)
    agent.pending.remove(result.call)
    agent.seen.update(result.seen)
    if state.review.batch and result.call.kind == "command":
        state.review.batch.has_run = True
        state.review.batch.screenshots.update({picture.name: picture for picture in result.pictures})
    if state.position.checked:
        agent.checks[result.call.id] = state.position.checked


def update_agent(
    agent: Agent | None, event: ev.AgentRetired | ev.PicturesRefused | ev.LostTestsShown | ev.DoubtsShown
) -> None:
    if agent is None:
        return
    match event:
        case ev.AgentRetired():
            agent.retired = event.reason
        case ev.PicturesRefused():
            agent.limit_pictures(event.most)
        case ev.LostTestsShown():
            agent.lost_in_results.update(event.tests)
        case ev.DoubtsShown():
            agent.doubts_in_results.update(event.doubts)


def fall_back(state: State, event: ev.FellBack) -> None:
    position = state.position
    state.fallbacks.append(event)
    position.fallbacks += (event,)
    position.allowance = Allowance()
    if position.agent:
        position.agent.retired = "fallback"


def halt(state: State, event: ev.Halted) -> None:
    state.running = False
    state.position.halt = event
    state.position.halt_is_lifted = False


def add_note(state: State, note: ev.Noted) -> None:
    state.notes.append(note)
    state.replans_before_notes.append(len(state.registry.replans))
    if note.question and not note.asked_by and state.position.is_asking:
        state.position.halt_is_lifted = True


def resume(state: State) -> None:
    for position in _positions_to_resume(state):
        if position.halt and position.halt.kind == "api":  # a service that was down may be the one that is back
            position.fallbacks = tuple(each for each in position.fallbacks if each.cause != "down")
        if position.halt:
            position.allowance = Allowance()
            position.checks_reusable = False
            position.halt = None
            state.registry.idle_instructions = 0
    state.running = True
    state.has_died = False
    state.last_retry = None


def _positions_to_resume(state: State) -> list[Position]:
    positions = [state.position]
    if state.lane:
        return positions
    shown = state.halted_lane
    for lane in state.lanes.values():
        # Going on is no answer to a lane's question, unless that is the one which the user was shown.
        if lane is shown or not lane.position.is_asking:
            positions.append(lane.position)
    return positions
