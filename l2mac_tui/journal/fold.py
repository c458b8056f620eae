"""State as a fold over events. Resuming, rolling back and browsing the past are all `state_at`."""

from collections.abc import Sequence

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Agent, Allowance, CommitRecord, Instruction, Revision, State
from l2mac_tui.llm.protocol import Usage


def state_at(events: Sequence[ev.Event], seq: int) -> State:
    """The state just after event number `seq` (from 1)."""
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    state = State(start, start.settings, start.requirements, start.base)
    abandoned = _abandoned(events, seq)
    for index in range(1, seq):
        apply(state, events[index], abandoned[index])
    return state


def _abandoned(events: Sequence[ev.Event], seq: int) -> list[bool]:
    """Walks back from `seq`, jumping where each rollback jumped. What the walk never reaches is abandoned."""
    abandoned = [True] * seq
    while seq:
        abandoned[seq - 1] = False
        event = events[seq - 1]
        seq = event.to if isinstance(event, ev.RolledBack) else seq - 1
    return abandoned


def apply(state: State, event: ev.Event, abandoned: bool = False) -> None:
    state.seq += 1
    if isinstance(event, ev.Planned | ev.Revised):
        state.ids_given = max([state.ids_given, *(int(name[1:]) for name in event.instructions)])
    if isinstance(event, ev.Committed):
        _commit(state, event, abandoned)
    elif isinstance(event, ev.KeptOnRollback):
        _kept_on_rollback(state, event)
    elif abandoned:
        return
    elif isinstance(event, ev.Message):
        _message(state, event)
    else:
        _position(state, event)


def _commit(state: State, event: ev.Committed, abandoned: bool) -> None:
    commit, label = event.commit, event.commit.label
    record = CommitRecord(state.seq, commit, state.head, abandoned, label.origin == "user" or event.maybe_users)
    state.commits.append(record)
    state.commits_by.setdefault(label.instruction, []).append(record)
    state.head = commit.hash
    if abandoned:
        return
    paths = [change.path for change in commit.changes]
    intent = state.intent
    if label.origin == "user":
        _changed_outside(state, paths, "the user changed")
    elif isinstance(intent, ev.RollbackBegan) and intent.to is None:
        _changed_outside(state, paths, "the user restored an earlier version of")
    elif label.origin != "rollback":
        state.allowance = Allowance(turns=state.allowance.turns)
    if label.origin == "command" and state.agent:
        for path in paths:
            state.agent.seen.pop(path, None)
    if label.origin != "user":
        state.intent = None


def _changed_outside(state: State, paths: Sequence[str], cause: str) -> None:
    state.changed_outside |= dict.fromkeys(paths, cause)
    if state.checked:
        state.changed_since_checks.update(paths)


def _message(state: State, message: ev.Message) -> None:
    agent, allowance = state.agent, state.allowance
    assert agent
    agent.messages.append(message)
    match message:
        case ev.CallEnded():
            agent.pending.remove(message.call)
            agent.seen.update(message.seen)
        case ev.ControlMessage():
            agent.notes, agent.summarising = message.notes, agent.summarising or message.kind == "summarise"
            if not agent.summarising:
                state.changed_outside = {}
        case ev.Replied():
            agent.pending = list(message.calls)
            agent.turns += 1
            allowance.turns += 1
            if agent.summarising or message.stop_reason == "model_context_window_exceeded":
                agent.retired = "overflow"
            else:
                allowance.repeats = allowance.repeats + 1 if message.fingerprint in allowance.fingerprints else 0
                allowance.fingerprints.add(message.fingerprint)


def _position(state: State, event: ev.Event) -> None:
    match event:
        case ev.WriteBegan() | ev.RollbackBegan():
            state.intent = event
        case ev.CommandBegan():
            state.intent, state.checks_reusable = event, False
        case ev.Settled():
            state.intent = None
        case ev.AgentStarted():
            _start_agent(state, event)
        case ev.AgentRetired() if state.agent:
            state.agent.retired = event.reason
        case ev.Checked():
            _checked(state, event)
        case ev.Completed():
            _complete(state, event)
        case ev.Planned():
            state.planned_at, state.agent = state.seq, None
            state.requirements = event.requirements or state.requirements
            for name, draft in event.instructions.items():
                _write(state, name, draft, event.author, None, "")
        case ev.Revised():
            state.closing_added |= event.author == "control"
            for name, draft in event.instructions.items():
                _write(state, name, draft, event.author, event.before, event.reason)
        case ev.Reopened():
            state.by_id[event.instruction].status = "pending"
        case ev.Resumed():
            if state.halt:
                state.allowance, state.idle_instructions, state.checks_reusable = Allowance(), 0, False
            state.running, state.halt = True, None
        case ev.Paused():
            state.running = False
        case ev.Halted():
            state.running, state.halt = False, event
        case ev.RolledBack():
            state.running, state.intent = False, None
            _changed_outside(state, event.kept, "the user changed")
        case ev.LeftOut():
            state.left_out.update(event.paths)


def _start_agent(state: State, event: ev.AgentStarted) -> None:
    state.agent = Agent(event)
    state.agents.setdefault(event.instruction, []).append(state.agent)
    if event.reason in ("overflow", "rejected"):
        state.allowance.restarts_without_change += 1
    else:
        state.allowance = Allowance()
    if event.instruction and (instruction := state.by_id[event.instruction]).status != "active":
        instruction.status = "active"
        instruction.starts.append(state.seq - 1)


def _checked(state: State, event: ev.Checked) -> None:
    state.checked, state.changed_since_checks = event, set()
    state.checks_reusable = all(result.status != "timed_out" for result in event.results)
    state.per_test_results |= bool(event.gained or event.failing)
    if event.baseline:
        state.has_baseline, state.excused = True, set(event.failing)
        state.ever_passed.update(event.gained)


def _complete(state: State, event: ev.Completed) -> None:
    """The ratchet turns only here, so an agent is free to rename or drop the tests that it has just written."""
    instruction = state.by_id[event.instruction]
    instruction.status, instruction.completion, instruction.checked = "done", event, state.checked
    is_idle = instruction.author == "agent" and "unchanged" in event.marks
    state.idle_instructions = state.idle_instructions + 1 if is_idle else 0
    state.ever_passed.difference_update(event.removed_tests)
    if state.checked and state.per_test_results:
        state.ever_passed.update(state.checked.gained)
        state.excused.difference_update(state.checked.gained)
        instruction.tests_passing = len(state.ever_passed) - len(state.ever_passed.intersection(state.checked.missing))
    for requirement in state.evidence.keys() | event.evidence.keys():
        tests = dict.fromkeys((*state.evidence.get(requirement, ()), *event.evidence.get(requirement, ())))
        state.evidence[requirement] = tuple(test for test in tests if test in state.ever_passed)
    state.agent, state.halt, state.changed_since_checks = None, None, set()


def _kept_on_rollback(state: State, event: ev.KeptOnRollback) -> None:
    match event:
        case ev.Spent():
            state.usage += event.usage
            state.usage_by[event.instruction] = state.usage_by.get(event.instruction, Usage()) + event.usage
        case ev.SettingsChanged(new):
            old, state.settings = state.settings, new
            if (old.model, old.base_url, old.context_window) != (new.model, new.base_url, new.context_window):
                state.model = state.learned_window = None
        case ev.ModelDescribed():
            state.model = event.info
        case ev.WindowLearned():
            state.learned_window = event.tokens
        case ev.Noted():
            state.notes.append(event)
        case ev.Edited():
            state.ids_given = max(state.ids_given, int(event.instruction[1:]))
            _write(state, event.instruction, event.draft, "user", event.before, "")
        case ev.Deleted() | ev.Moved() | ev.Skipped() | ev.BreakpointSet() if event.instruction in state.by_id:
            _arrange(state, state.by_id[event.instruction], event)


def _arrange(state: State, instruction: Instruction, event: ev.KeptOnRollback) -> None:
    """After a rollback is undone, the instruction may be further on than it was when the user acted."""
    match event:
        case ev.BreakpointSet():
            instruction.breakpoint = event.on
        case ev.Moved():
            state.instructions.remove(instruction)
            _insert(state, instruction, event.before)
        case ev.Skipped(skipped=False):
            instruction.status = "pending" if instruction.status == "skipped" else instruction.status
        case ev.Skipped() | ev.Deleted() if instruction.status != "done":
            if instruction.status == "active":
                state.agent, state.halt = None, None
            instruction.status = "skipped"
            if isinstance(event, ev.Deleted):
                state.instructions.remove(state.by_id.pop(instruction.id))


def _write(state: State, name: str, draft: ev.Draft, author: ev.Author, before: str | None, reason: str) -> None:
    if instruction := state.by_id.get(name):
        instruction.revisions.append(Revision(author, reason, f"{instruction.title}\n{instruction.text}"))
        instruction.title, instruction.text, instruction.covers = draft.title, draft.text, draft.covers
        instruction.author = author
        return
    instruction = state.by_id[name] = Instruction(name, draft.title, draft.text, draft.covers, author)
    if reason:
        instruction.revisions.append(Revision(author, reason, ""))
    _insert(state, instruction, before)


def _insert(state: State, instruction: Instruction, before: str | None) -> None:
    number = state.number_of(before) if before else None
    state.instructions.insert(number - 1 if number else len(state.instructions), instruction)
