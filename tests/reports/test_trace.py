"""From a requirement to its lines, and from a line back."""

import pytest

from tests.support.calls import complete, edit, move, plan, step, write

NAME = 'my "café".txt'


@pytest.fixture
def traced(command):
    """Two instructions share a file that was there before. The second also moves the first one's own file."""
    rig = command.rig
    rig.project({"shared.txt": "old\n"})
    first = [edit("shared.txt", "", "one\nuno\n"), write("own.txt", "a\nb\n"), complete()]
    second = [edit("shared.txt", "one\n", "one\ntwo\n"), move("own.txt", NAME), complete()]
    rig.server.plays(plan(step("a", "R1", "R3"), step("b", "R2")), first, second)
    command("run", "- [ ] One\n- [ ] Two\n- [ ] Three", "--headless", "--no-sandbox", "--no-checks")
    return lambda subject, status=0: command("trace", subject, status=status)


def test_lines_are_followed_through_later_edits_moves_and_rollbacks(command, traced):
    for _ in range(2):
        out = traced("r1").out
        assert "#1 Title a (done; its lines are also for R3)" in out
        assert f"Lines\n  shared.txt:2, 4\n  {NAME}:1-2\n" in out
        assert "Title b" not in out
        assert "Requirements\n  R2 Two\nInstruction\n  #2 Title b" in traced("shared.txt:3").out
        assert "R1 One\n  R3 Three" in traced(f"{command.rig.root}/{NAME}:2:7").out
        assert "from before the run" in traced("./shared.txt:1").out
        assert "shared.txt:1  before the run\nshared.txt:2, 4  #1 Title a" in traced("shared.txt").out
        command("rollback", "--before", 1, "--yes")
        command("rollback", "--undo", "--yes")


def test_a_line_is_the_one_in_the_users_editor_and_a_wrong_subject_is_refused(command, traced):
    command.rig.put({"shared.txt": "mine\nold\none\ntwo\nuno\n"})
    assert "R2 Two" in traced("shared.txt:4").out
    assert "not committed yet" in traced("shared.txt:1").out
    assert "has 5 lines" in traced("shared.txt:6", status=2).err
    for wrong in ("R9", "missing.txt:1", "../x", ""):
        assert "The requirements are: R1, R2, R3." in traced(wrong, status=2).err
