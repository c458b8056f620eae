"""The fold alone, with no git and no model: whatever is done in whatever order, the journal opens again."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import codec
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.records import Change, Commit, Label, ModelInfo, Usage
from l2mac_tui.journal.state.fold import Unfoldable, state_at
from l2mac_tui.program import registry, replanning, reviewing
from l2mac_tui.recording.messages import call_result, not_run
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points, rollback
from tests.support.calls import complete, write

START = ev.RunStarted("The task.", load_domain("codebase"), Settings().as_stored(), (), "branch", "0" * 40)
PLAN = ev.Planned({f"i{n}": ev.Draft(f"Title {n}", "Do it.") for n in (1, 2, 3)}, "user")


class JournalInMemory(Journal):
    def __init__(self):
        super().__init__(Path(":memory:"))
        self.rows = [codec.encode(START), codec.encode(PLAN)]

    def read(self):
        return [codec.decode(*row) for row in self.rows]

    def append(self, batch):
        self.rows += [codec.encode(event) for event in batch]


def going_back(run, intent):
    rolled_back = run.rollback_to(intent.to, intent.lanes, intent.keep)
    return [rolled_back, *run.answers_at(state_at([*run.events, rolled_back], len(run.events) + 1))]


class Player:
    """The user's commands and rollbacks are the product's own. The agent's events are made up, in a legal order."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.run = MainRun(JournalInMemory())
        self.requests = 0

    def committed(self, label):
        return ev.Committed(Commit(f"{self.dice.getrandbits(160):040x}", label, (Change("f", "M"),)))

    def turn(self):
        run = self.run
        state = self.run.state
        agent = state.position.agent
        item = state.current
        if state.planning:
            run.record(ev.Planned(state.registry.new_ids([ev.Draft("Planned", "Do it.")] * 2), "planner"))
        if item is None:
            self.review()
        elif agent is None or state.edited_under_agent:
            run.record(ev.AgentStarted(item.id, "new", item.wording, ModelInfo("m"), 8192, "blob", 1))
        elif not agent.pending:
            calls = tuple(ev.Call(f"{state.seq}-{n}", "tool", "other") for n in range(self.dice.randint(1, 3)))
            run.record(ev.Spent(item.id, Usage(requests=1)), ev.Replied("blob", "tool_use", calls, "print", 1, 1, 1))
            self.requests += 1
        else:
            self.call(item, agent.pending)

    def review(self):
        run = self.run
        state = self.run.state
        if state.current or state.done:
            return
        if not state.reviewing:
            run.record(reviewing.next_stage(state))
        elif not (batch := state.review.batch):
            run.record(reviewing.next_batch(state))
        elif not state.position.agent:
            run.record(ev.AgentStarted(None, "new", "", ModelInfo("m"), 8192, "blob", 1, role="reviewer"))
        else:
            faults = [ev.Fault("Fault", "Steps.", (), batch.requirements)] * self.dice.randint(0, 2)
            run.record(ev.Reviewed({batch.requirements[0]: ev.Verdict("partly", "Seen.")}, tuple(faults)))

    def call(self, item, pending):
        run = self.run
        result = call_result(self.run.journal, pending[0], "ok", ok=True)
        roll = self.dice.random()
        if roll < 0.6:
            run.record(ev.WriteBegan(label := Label("Write f", "agent", item.id), "f", "blob", result))
            run.record(result, self.committed(label))
        elif roll < 0.75:
            added = run.state.registry.new_ids([ev.Draft("More", "Do more.")])
            run.record(result, ev.Revised(added, run.state.registry.id_after(item), "agent", "Needed."))
        else:
            ending = ev.Completed(item.id, "Done.") if roll < 0.93 else ev.Halted("question", "Which?")
            run.record(result, *not_run(run.journal, pending[1:], "late"), ending)

    def change_program(self):
        state = self.run.state
        item = self.dice.choice(state.registry.instructions or [None])
        changes = [
            lambda: registry.edit(item, item.title, item.text + "!"),
            lambda: registry.add(state, "Added", "Do it.", item),
            lambda: registry.move(state, item, self.dice.choice((-1, 1))),
            lambda: registry.delete(item),
            lambda: registry.toggle_skip(state.current or item),
            lambda: registry.toggle_skip(item),
            lambda: registry.run_again(item),
            lambda: registry.note(state, "A note."),
            lambda: registry.remove_note(state, 1),
            lambda: replanning.ask(state, f"- [ ] More, at {state.seq}."),
            lambda: reviewing.ask(state, fix=self.dice.random() < 0.8),
            lambda: reviewing.stop(state),
        ]
        if item and (event := self.dice.choice(changes)()):
            self.run.record(*(event if isinstance(event, list) else [event]))

    def outside_edit(self):
        self.run.record(self.committed(Label("Mine", "user")))

    def roll_back(self):
        run = self.run
        state = self.run.state
        choose = self.dice.choice
        commits = [START.base, *(record.commit.hash for record in state.history.commits)]
        targets = [lambda: points.point_of_commit(run, choose(commits)), lambda: points.before_last_rollback(run)]
        targets += [lambda: points.before_last_replan(run), lambda: points.before_last_review(run)]
        if state.registry.instructions:
            targets.append(lambda: points.start_of(run, choose(state.registry.instructions)))
        scope = rollback.Scope(files_only=self.dice.random() < 0.15, keep_mine=self.dice.random() < 0.3)
        run.record(intent := rollback.intent_of(state, choose(targets)(), scope))
        run.record(
            *([] if intent.to is None else going_back(run, intent)),
            self.committed(intent.label),
        )
        agent = run.state.position.agent
        assert intent.to is None or not (agent and agent.pending)


@pytest.mark.parametrize("first_seed", [0, 1000])
@pytest.mark.sweep
def test_any_sequence_of_commands_leaves_a_journal_that_gives_the_same_state(first_seed, stride):
    rollbacks = 0
    for seed in range(first_seed, first_seed + 400, stride):
        player = Player(seed)
        moves = (player.turn, player.change_program, player.roll_back, player.outside_edit)
        for move in player.dice.choices(moves, (12, 4, 3, 1), k=40):
            with suppress(Refusal):
                move()
        state = player.run.state
        assert MainRun(player.run.journal).state == state, seed
        active = [item for item in state.registry.instructions if item.status == "active"]
        assert active == ([state.current] if state.position.agent and state.current else []), seed
        assert state.spending.total.requests == player.requests, seed
        assert state.position.intent is None, seed
        rollbacks += sum(isinstance(event, ev.RolledBack) for event in player.run.events)
    assert rollbacks > 400 / stride


def test_a_review_comes_to_an_end_whatever_the_user_does_meanwhile(stride):
    fix_rounds = 0
    for seed in range(0, 100, stride):
        player = Player(seed)
        player.run.record(ev.SettingsChanged(Settings(review=True).as_stored()))
        moves = (player.turn, player.change_program, player.roll_back, player.outside_edit)
        for move in [player.turn] * 40 + player.dice.choices(moves, (20, 4, 1, 1), k=60):
            with suppress(Refusal):
                move()
        for _ in range(300):
            if item := player.run.state.current:
                player.run.record(ev.Completed(item.id, "Done."))
            else:
                player.turn()
        state = player.run.state
        assert state.done, seed
        assert not state.position.agent, seed
        assert MainRun(player.run.journal).state == state, seed
        fix_rounds += state.review.fix_rounds
    assert fix_rounds > 50 / stride


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (ev.CallEnded(ev.Call("nobody", "tool", "other"), True, "blob", 1), Unfoldable),
        (ev.Completed("i9", "No such instruction."), Unfoldable),
        (ev.Edited("not an id", ev.Draft("Title", "Text.")), ValueError),
        (ev.ModelDescribed(ModelInfo("m", window="128k")), ValueError),
    ],
)
async def test_a_batch_that_cannot_be_folded_or_read_back_changes_nothing(rig, bad, error):
    await rig.start("a")
    before = state_at(rig.events, len(rig.events))
    with pytest.raises(error):
        rig.record(ev.Noted("Lost with its batch."), bad)
    assert rig.state == before
    await rig.reopen()
    assert rig.state == before


async def skip_amid_a_reply(rig):
    rig.server.plays([write("x"), write("y")], complete())
    await rig.start("a", "b")
    await rig.go("turn")
    await rig.session.program.toggle_skip("i1")
    await rig.roll_back(rig.commits("agent")[0])


async def test_a_rollback_into_a_skipped_instruction_answers_no_call(rig):
    await skip_amid_a_reply(rig)
    await rig.reopen()
    await rig.go()
    assert rig.statuses == ["skipped", "done"]
    assert list(rig.files()) == ["x"]


async def test_skipping_while_a_write_is_open_leaves_a_run_that_goes_on(rig):
    rig.server.plays(write("a"), complete())
    await rig.start("a", "b")
    rig.put({".git/index.lock": ""})
    await rig.go(halt="store")
    await rig.session.program.toggle_skip("i1")
    (rig.root / ".git/index.lock").unlink()
    await rig.go()
    assert rig.statuses == ["skipped", "done"]
    assert len(rig.commits("agent")) == 1


async def test_a_halt_that_could_not_be_stored_is_stored_with_the_next_event(rig):
    await rig.start("a")
    rig.journal._db.execute("PRAGMA query_only = ON")
    await rig.go(halt="store")
    rig.journal._db.execute("PRAGMA query_only = OFF")
    rig.session.message("Still there?")
    before = rig.state
    await rig.reopen()
    assert rig.state == before
    assert rig.state.phase == "halted"
