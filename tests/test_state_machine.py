"""Turns, outside edits, edits of the program, rollbacks and reopening, in any order."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal
from l2mac_tui.program import registry
from l2mac_tui.runtime.run import Run
from l2mac_tui.store.objects import blob_hash
from tests.support.calls import complete, delete, edit, read, step, write
from tests.support.rig import Rig
from tests.support.server import Turn

paths = st.sampled_from(["a", "b", "d/c", "e f"])
texts = st.text("xy\r\n é", max_size=6)
calls = st.one_of(
    st.builds(write, paths, texts),
    st.builds(write, paths, texts),
    st.builds(edit, paths, st.just(""), texts),
    st.builds(read, paths),
    st.builds(delete, paths),
    st.just(complete()),
    st.just(("ask_user", {"question": "Which?"})),
    st.just(("revise_program", {"action": "add", "reason": "More.", "instructions": [step("new")]})),
)
stops = st.sampled_from([None] * 6 + ["max_tokens", "model_context_window_exceeded"])
CHANGES = [
    lambda state, item: registry.edit(item, item.title, item.text + "!"),
    lambda state, item: registry.add(state, "Added", "Do it.", item),
    lambda state, item: registry.move(state, item, 1),
    lambda state, item: registry.delete(item),
    lambda state, item: registry.toggle_skip(item),
    lambda state, item: registry.run_again(item),
    lambda state, item: registry.note(state, "A note."),
]


class Machine(RuleBasedStateMachine):
    def __init__(self, server, folder):
        super().__init__()
        server.faults.clear()
        self.runner, self.rig = asyncio.Runner(), Rig(Path(tempfile.mkdtemp(dir=folder)).resolve(), server)
        self.runner.run(self.rig.start("a", "b", "c"))
        self.saved = set()  # every content that was on disk when the product acted

    def act(self, work):
        self.saved |= set(self.rig.files().values())
        self.runner.run(work)
        self.saved |= set(self.rig.files().values())

    @rule(made=st.lists(calls, max_size=4), stop=stops)
    def turn(self, made, stop):
        async def take():
            await self.rig.session.go("turn")

        self.rig.server.plays(Turn(made, stop=stop))
        self.act(take())

    @rule(path=paths, content=st.none() | st.binary(max_size=6))
    def outside_edit(self, path, content):
        if content is None:
            (self.rig.root / path).unlink(missing_ok=True)
        else:
            self.rig.put({path: content})

    @precondition(lambda self: self.rig.state.registry.instructions)
    @rule(change=st.sampled_from(CHANGES), pick=st.integers(0, 9))
    def change_program(self, change, pick):
        state = self.rig.state
        with suppress(Refusal):
            self.rig.record(change(state, state.registry.instructions[pick % len(state.registry.instructions)]))

    @precondition(lambda self: self.rig.state.history.commits)
    @rule(
        pick=st.integers(0, 30),
        scope=st.sampled_from([{}, {}, {"files_only": True}, {"only": "a"}, {"keep_mine": True}]),
    )
    def roll_back(self, pick, scope):
        rig = self.rig
        target, files = rig.state.history.commits[pick % len(rig.state.history.commits)].commit.hash, rig.files()
        self.act(rig.roll_back(target, **scope))
        assert scope or rig.git("diff", target, "HEAD") == ""
        assert rig.git("status", "--porcelain") == ""
        if pick % 3 == 0:
            self.act(rig.undo())
            assert rig.files() == files

    @rule()
    def reopen(self):
        before = self.rig.state
        self.runner.run(self.rig.reopen())
        assert self.rig.state == before

    @invariant()
    def the_journal_gives_the_state_in_memory(self):
        stored = Run(Journal(self.rig.journal.path))
        stored.journal.close()
        assert stored.state == self.rig.state

    @invariant()
    def every_request_was_valid(self):
        assert not self.rig.server.faults
        assert not self.rig.state.position.halt or self.rig.state.position.halt.kind in ("question", "stuck")

    @invariant()
    def every_saved_byte_is_reachable(self):
        reachable = {line[:40] for line in self.rig.git("rev-list", "--objects", "HEAD").splitlines()}
        assert {blob_hash(data) for data in self.saved} <= reachable

    def teardown(self):
        self.runner.run(self.rig.close())
        self.runner.close()
        shutil.rmtree(self.rig.root)


def test_no_sequence_loses_work_or_breaks_the_conversation(server, tmp_path):
    seeded = settings(
        derandomize=True, database=None, deadline=None, max_examples=20, stateful_step_count=25,
        suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    run_state_machine_as_test(lambda: Machine(server, tmp_path), settings=seeded)
    assert server.requests
