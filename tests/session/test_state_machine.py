"""Turns, the user's edits and git commands, edits of the program, rollbacks and reopening, in any order."""

import asyncio
import math
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal
from l2mac_tui.program import registry
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.rollback import Scope
from l2mac_tui.store.records import blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.workspace import user_backups
from tests.support.calls import complete, delete, edit, held_at, read, shell, step, write
from tests.support.rig import Rig, until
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
    lambda state, item: registry.wait_for(state, item, "1") or [],
    lambda state, item: registry.delete(item),
    lambda state, item: registry.toggle_skip(item),
    lambda state, item: registry.run_again(item),
    lambda state, item: registry.note(state, "A note."),
]


class Machine(RuleBasedStateMachine):
    options = {}

    def __init__(self, server, folder):
        super().__init__()
        server.faults.clear()
        self.runner = asyncio.Runner()
        self.rig = Rig(Path(tempfile.mkdtemp(dir=folder)).resolve(), server)
        self.rig.project({"shared": "0\n"})
        self.runner.run(self.rig.start("a", "b", "c", **self.options))
        self.upstream = 0  # the number in main's file, as last merged
        self.versions = 0
        self.saved = set()  # every content that was on disk when the product acted

    def act(self, work):
        self.saved |= set(self.rig.files().values())
        self.runner.run(work)
        self.saved |= set(self.rig.files().values())

    def fresh(self):
        self.versions += 1
        return b"version %d\n" % self.versions

    def user_git(self, *args):
        """Whether it worked. A conflict is given up."""
        try:
            self.rig.git(*args)
        except subprocess.CalledProcessError:
            with suppress(subprocess.CalledProcessError):
                self.rig.git(args[0], "--abort")
            return False
        return True

    def commit_all(self):
        self.saved |= set(self.rig.files().values())
        self.rig.git("add", "-A")
        self.rig.git("commit", "-q", "--allow-empty", "-m", "Mine")

    @rule(path=paths, then=st.sampled_from(["echo command > {}", "rm {}", "true"]), commits=st.booleans())
    def save_during_a_command(self, path, then, commits):
        rig = self.rig
        gate = self.rig.root.with_name("gate")
        mine = self.fresh()

        async def take():
            turn = rig.session.go("turn")
            await until(lambda: gate.exists() or turn.done())
            if gate.exists():
                rig.put({path: mine})
                self.saved.add(mine)
                # It stays until the product has looked. The saves benchmark measures how long that takes.
                self.commit_all() if commits else await until(lambda: rig.has_stored(mine))
                gate.unlink()
            await turn

        rig.server.plays(shell(f"{held_at(gate)}; {then.format(repr(path))}"))
        self.act(take())

    @rule(path=paths, staged=st.booleans())
    def commit_or_stage(self, path, staged):
        self.rig.put({path: self.fresh()})
        self.saved.add(self.rig.files()[path])
        self.rig.git("add", path)
        if staged:
            self.rig.put({path: self.fresh()})
            self.act(self.rig.session._workspace.sync())
        else:
            self.rig.git("commit", "-qm", "Mine")

    @rule(made=st.lists(calls, min_size=1, max_size=2))
    def switch_during_a_reply(self, made):
        rig = self.rig
        self.commit_all()

        def switch(_):
            rig.git("switch", "-q", "main")
            return made

        async def take():
            await rig.session.go("turn")

        rig.server.plays(switch)
        self.runner.run(take())
        if rig.git("branch", "--show-current") == "main":
            assert rig.git("status", "--porcelain") == ""
            assert rig.state.position.halt.kind == "store"
            rig.git("switch", "-q", rig.state.start.branch)
            self.turn([], None)

    @rule(verb=st.sampled_from(["merge", "rebase"]), also=st.none() | paths)
    def take_in_main(self, verb, also):
        number = self.versions = self.versions + 1
        self.rig.on_main({"shared": f"{number}\n", **({also: "upstream's\n"} if also else {})})
        self.commit_all()
        self.act(self.rig.session._workspace.sync())
        if self.user_git(verb, "-q", "main", *(["--no-edit"] if verb == "merge" else [])):
            self.upstream = number
            self.act(self.rig.session._workspace.sync())
            assert self.rig.state.history.base == self.rig.git("rev-parse", "main")

    @rule()
    def finish(self):
        async def make():
            with suppress(Refusal):
                return (await self.rig.session.history.finish()).branch

        if branch := self.runner.run(make()):
            git = self.rig.git
            assert git("diff", branch, "HEAD") == ""
            assert "shared" not in git("diff", "--name-only", f"main...{branch}")
            assert "L2MAC-Origin" not in git("log", "--format=%B", branch)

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
            made = change(state, state.registry.instructions[pick % len(state.registry.instructions)])
            self.runner.run(self._record(made if isinstance(made, list) else [made]))

    @precondition(lambda self: self.rig.state.history.commits)
    @rule(
        pick=st.integers(0, 30),
        scope=st.sampled_from([{}, {}, {"files_only": True}, {"only": "a"}, {"keep_mine": True}]),
    )
    def roll_back(self, pick, scope):
        rig = self.rig
        target = rig.state.history.commits[pick % len(rig.state.history.commits)].commit.hash
        files = rig.files()
        self.act(rig.roll_back(target, **scope))
        is_on_its_base = rig.point(target).base == rig.state.history.base
        assert scope or not is_on_its_base or rig.git("diff", target, "HEAD") == ""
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
        stored = MainRun(Journal(self.rig.journal.path))
        stored.journal.close()
        assert stored.state == self.rig.state

    @invariant()
    def every_request_was_valid(self):
        assert not self.rig.server.faults
        assert not self.rig.state.position.halt or self.rig.state.position.halt.kind in ("question", "stuck")

    @invariant()
    def every_saved_byte_is_reachable(self):
        reachable = {line[:40] for line in self.rig.git("rev-list", "--objects", "--all").splitlines()}
        assert {blob_hash(data) for data in self.saved} <= reachable

    @invariant()
    def what_upstream_changed_stays(self):
        assert self.rig.files()["shared"] == b"%d\n" % self.upstream

    async def _record(self, events):
        self.rig.record(*events)

    def teardown(self):
        self.runner.run(self.rig.close())
        self.runner.close()
        shutil.rmtree(self.rig.root)


class MachineWithLanes(Machine):
    options = {"parallel": 3, "after": {"a": "", "b": "", "c": ""}}
    save_during_a_command = switch_during_a_reply = None  # a lane's agent is not in the user's folder

    @rule(pick=st.integers(0, 3), made=st.lists(calls, min_size=1, max_size=3), completes=st.booleans())
    def turn_in_a_lane(self, pick, made, completes):
        async def take():
            await self.rig.session.go("turn", f"i{pick + 1}")

        self.rig.server.plays([*made, *([complete()] if completes else [])])
        self.act(take())

    @rule(made=st.lists(calls, max_size=2), gives_up=st.booleans())
    def all_at_once(self, made, gives_up):
        async def take():
            await self.rig.session.go("end")

        ending = complete(conflicts_reason="Theirs will do.") if gives_up else ("ask_user", {"question": "Which?"})
        own = [call for call in made if call[0] != "revise_program"]  # each added instruction would add another
        self.rig.server.plays(lambda seen: [*own, complete()] if len(seen.messages) == 1 else ending)
        self.act(take())

    @rule(parallel=st.sampled_from([1, 2, 3]))
    def reopen_with(self, parallel):
        self.runner.run(self.rig.reopen(parallel=parallel))

    @precondition(lambda self: self.rig.state.lanes)
    @rule(pick=st.integers(0, 9), undoes=st.booleans())
    def go_back_in_a_lane(self, pick, undoes):
        rig = self.rig
        lane = list(rig.state.lanes.values())[pick % len(rig.state.lanes)]
        heads = {name: each.position.head for name, each in rig.state.lanes.items()}
        start = rig.session.history.start_of(rig.state.registry.by_id[lane.id])
        point = rig.point(lane.commits[0].commit.hash) if lane.commits and pick % 2 else start
        self.act(rig.session.history.roll_back(point, Scope()))
        if undoes:
            self.act(rig.undo())
            assert {name: each.position.head for name, each in rig.state.lanes.items()} == heads

    @invariant()
    def work_in_lanes_is_held_by_a_ref(self):
        reachable = set(self.rig.git("rev-list", "--all").split())
        assert {lane.position.head for lane in self.rig.state.lanes.values()} <= reachable
        assert set(self.rig.lane_refs) <= self.rig.state.lanes.keys()

    @invariant()
    def the_branch_is_what_the_journal_says(self):
        state = self.rig.state
        for record in state.history.commits[-3:]:
            if name := record.commit.label.instruction:
                assert f"L2MAC-Instruction: {name}" in self.rig.git("log", "-1", "--format=%B", record.commit.hash)
                assert self.rig.git("rev-parse", f"{record.commit.hash}^@") == record.parent
        assert not any(state.registry.by_id[name].status == "done" for name in state.lanes)


@pytest.mark.parametrize("machine", [Machine, MachineWithLanes])
def test_no_sequence_loses_work_or_breaks_the_conversation(server, tmp_path, monkeypatch, machine, stride):
    monkeypatch.setattr(user_backups, "_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(disk, "_SETTLED_SECONDS", 0.01)
    examples = int(os.environ.get("EXAMPLES", math.ceil((8 if machine is Machine else 5) / stride)))
    seeded = settings(
        derandomize=True, database=None, deadline=None, max_examples=examples, stateful_step_count=25,
        suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    run_state_machine_as_test(lambda: machine(server, tmp_path), settings=seeded)
    assert server.requests
