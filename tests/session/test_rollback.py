"""Going back, and forward again."""

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.session import rollback
from tests.support.calls import complete, delete, edit, plan, pursues, read, shell, step, write

GOALS = {"a": [write("a1"), write("a2")], "b": [write("b1"), write("b2")]}


@pytest.fixture
async def finished(rig):
    await rig.run(pursues(**GOALS), names="ab")
    return rig


async def test_files_position_and_context_go_back_together_but_money_does_not(finished):
    rig = finished
    tip = finished.state.position.head
    spent = finished.state.spending.total
    await rig.roll_back(rig.commits("agent")[0])
    assert list(rig.files()) == ["a1"]
    assert rig.statuses == ["active", "pending"]
    assert rig.state.spending.total == spent
    assert rig.git("merge-base", tip, "HEAD") == tip
    assert rig.git("status", "--porcelain") == ""
    assert [record.abandoned for record in rig.state.history.commits] == [False, True, True, True, False]
    await rig.go("turn")
    assert (rig.last.system, rig.last.messages) == (rig.server.requests[1].system, rig.server.requests[1].messages)


async def test_an_instructions_last_write_stands_for_its_completion(finished):
    await finished.roll_back(finished.commits("agent")[1])
    assert finished.statuses == ["done", "pending"]


async def test_the_start_of_an_instruction_and_undo(finished):
    rig = finished
    files = finished.files()
    await rig.session.history.roll_back(rig.session.history.start_of(rig.state.registry.by_id["i2"]), rollback.Scope())
    assert sorted(rig.files()) == ["a1", "a2"]
    assert rig.statuses == ["done", "pending"]
    await rig.undo()
    assert rig.files() == files
    assert rig.state.done
    await rig.undo()
    assert rig.statuses == ["done", "pending"]


async def test_an_abandoned_attempt_can_be_returned_to(finished):
    rig = finished
    first_attempt = finished.commits("agent")
    await rig.roll_back(first_attempt[0])
    rig.server.plays(write("other"), complete())
    await rig.go()
    await rig.roll_back(first_attempt[2])
    assert sorted(rig.files()) == ["a1", "a2", "b1"]
    assert rig.statuses == ["done", "active"]


async def test_calls_that_had_not_run_by_then_are_answered_as_not_run(rig):
    await rig.run([write("one"), write("two")], complete())
    await rig.roll_back(rig.commits("agent")[0])
    await rig.go()
    assert rig.oks == [True, False]
    assert rig.texts[1].startswith("Not run")
    assert list(rig.files()) == ["one"]


@pytest.mark.parametrize(("scope", "left"), [({"files_only": True}, ["a"]), ({"only": "b"}, ["a", "c"])])
async def test_restoring_files_alone_keeps_the_context_and_tells_the_agent(rig, scope, left):
    await rig.run(write("a"), write("b"), write("c"), complete(), max_turns=3, halt="turns")
    await rig.roll_back(rig.commits("agent")[0], **scope)
    await rig.go()
    assert sorted(rig.files()) == left
    assert len(rig.oks) == 3
    assert "restored an earlier version of b" in rig.last.last_words


async def test_the_users_edits_and_notes_stay_and_an_agents_revisions_go(rig):
    revise = ("revise_program", {"action": "add", "reason": "More.", "instructions": [step("extra")]})
    await rig.run(plan(step("a"), step("b")), write("f"), revise, write("g"), complete(), names="")
    await rig.session.program.edit("i1", "Mine", "Do <mine>.")
    rig.session.message("STANDING")
    rig.session.program.add("Added", "Text.", rig.state.registry.instructions[-1].id)
    await rig.roll_back(rig.commits("agent")[0])
    assert [item.title for item in rig.state.registry.instructions] == ["Mine", "Title b", "Added"]
    await rig.go("turn")
    assert len(rig.last.messages) == 1
    assert "<mine>" in rig.last.opening
    assert "STANDING" in rig.last.opening


async def test_the_preview_names_what_changes_and_the_users_edits_can_be_kept(finished):
    rig = finished
    rig.put({"a1": "my edit", "mine": "my file", ".env": "SECRET"})
    preview = await rig.session.history.preview(rig.point(rig.commits("agent")[1]))
    assert preview.changes == {"a1": "restored", "b1": "removed", "b2": "removed", "mine": "removed"}
    assert preview.mine == ["a1", "mine"]
    assert not any(preview.staying.values())
    assert [item.id for item in preview.undone] == ["i2"]
    assert preview.cost == pytest.approx(rig.state.spending.by_job["i2"].cost)
    await rig.roll_back(rig.commits("agent")[1], keep_mine=True)
    assert rig.files() == {"a1": b"my edit", "a2": b"text\n", "mine": b"my file", ".env": b"SECRET"}


async def test_files_folders_links_and_modes_can_trade_places(rig, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    swap = f"rm -r d f l; echo 1 > d; mkdir f; echo 2 > f/x; ln -s {outside} l; chmod +x run"
    await rig.run(
        [write("d/x"), write("f"), write("l/x"), write("run")], complete(), shell(swap), complete(), names="ab"
    )
    after = rig.files()
    await rig.roll_back(rig.commits("agent")[-1])
    assert sorted(rig.files()) == ["d/x", "f", "l/x", "run"]
    assert not list(outside.iterdir())
    assert rig.git("status", "--porcelain") == ""
    await rig.undo()
    assert rig.files() == after
    assert rig.git("status", "--porcelain") == ""
    assert rig.git("fsck", "--strict") == ""


async def test_a_rollback_never_overwrites_what_history_does_not_hold(rig):
    await rig.run([write("conf"), write("keep")], [delete("conf"), write(".gitignore", "conf\n")], complete())
    rig.put({"conf": "only on disk"})
    preview = await rig.session.history.preview(rig.point(rig.commits("agent")[1]))
    assert [paths for why, paths in preview.staying.items() if "in their way" in why] == [["conf"]]
    await rig.roll_back(rig.commits("agent")[1])
    assert rig.files()["conf"] == b"only on disk"


async def test_a_commit_from_elsewhere_is_refused(finished):
    with pytest.raises(Refusal, match="not a commit of this run"):
        finished.point("abcdef0")


async def test_a_line_is_traced_to_its_instruction_through_rollbacks(rig):
    await rig.run(write("f", "one\n"), complete(), edit("f", "one\n", "zero\none\n"), complete(), names="ab")
    await rig.roll_back(rig.state.start.base)
    await rig.undo()
    session = rig.session
    authors = [await session.history.author_of_line(rig.state.position.head, "f", n) for n in (1, 2)]
    assert [record.commit.label.instruction for record in authors] == ["i2", "i1"]


async def test_editing_the_active_instruction_can_drop_its_writes(rig):
    await rig.run(write("a"), complete(), write("b"), read("b"), complete(), names="ab", max_turns=2, halt="turns")
    rig.put({"mine": "kept"})
    await rig.session.program.edit("i2", "New", "Do <new>.", drop_writes=True)
    await rig.go()
    assert sorted(rig.files()) == ["a", "mine"]
    assert "<new>" in rig.last.opening


async def test_finish_makes_one_commit_for_each_instruction_without_abandoned_work(rig):
    rig.project({"old": "x"})
    await rig.run(pursues(**GOALS), names="ab")
    await rig.roll_back(rig.commits("agent")[2])
    rig.put({"mine": "x"})
    await rig.go()
    assert (await rig.session.history.finish()).branch == "l2mac/store-final"
    assert rig.git("log", "--format=%s", "main..l2mac/store-final").split("\n") == ["Title b", "Title a"]
    assert rig.git("diff", "HEAD", "l2mac/store-final") == ""
    assert rig.git("branch", "--show-current") == "l2mac/store"


async def test_many_files_go_back_and_return_byte_for_byte(rig):
    await rig.run([write(f"deep/{n % 3}/f{n}", "line\n" * n + "no end" * (n % 2)) for n in range(60)], complete())
    written = rig.files()
    await rig.roll_back(rig.state.start.base)
    assert len(written) == 60
    assert not (rig.root / "deep").exists()
    await rig.undo()
    assert rig.files() == written
    assert rig.git("status", "--porcelain") == ""
    assert sum(change.lines for change in rig.state.history.commits[-1].commit.changes) == sum(range(60)) + 30
