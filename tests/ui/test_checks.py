"""The checks view: every failure, its output, and the way to its line."""

import pytest

from l2mac_tui.ui.panes.sheets import Location
from tests.journal.test_stored_runs import unpack
from tests.support.calls import complete, held_at, write
from tests.support.rig import until
from tests.support.screen import seated

TESTS = "from m import half\n\ndef test_fine():\n    pass\n" + "".join(
    f"\ndef test_case_{n:02}():\n    assert half({n}) == 'WHY-{n:02}'\n" for n in range(15)
)


async def test_every_failure_is_listed_first_with_its_output_and_leads_to_its_line(rig):
    rig.server.plays([write("m.py", "def half(n):\n    return 1 / (n - 14)\n"), write("test_m.py", TESTS)])
    async with seated(rig, rig.spec("a", checks=True)) as seat:
        await seat.drive("s", "c")
        await seat.sees("No check has run yet.")
        await seat.press("C")
        await seat.sees("15 tests failing", "test_case_14", "WHY-00", "c see why")
        assert seat.text.index("test_case_14") < seat.text.index("test_fine")
        assert "is saved" not in seat.text
        await seat.press(*"j" * 14)
        await seat.sees("ZeroDivisionError", "m.py:2")
        await seat.press("enter", "G", "enter")
        assert seat.main.viewer.page.path == "m.py"
        assert seat.main.viewer.location == Location("m.py", 2)

        rig.put({"m.py": "def half(n):\n    return f'WHY-{n:02}'\n"})
        await seat.sees("changed since: m.py")
        await seat.press("C")
        await seat.sees("Passing 16 tests")
        assert "failing" not in seat.text
        assert len(rig.server.requests) == 1


async def test_checks_that_hang_can_be_stopped(rig, tmp_path):
    async with seated(rig, rig.spec("a", checks=True, check=[held_at(gate := tmp_path / "gate")])) as seat:
        await seat.pilot.press("C")
        await until(gate.exists)
        await seat.sees("x stop now")
        await seat.press("x")
        assert not rig.session.checking
        assert rig.state.position.checked is None
        await seat.sees("C run checks")


async def test_a_failure_is_not_shown_as_current_once_the_agent_has_written_again(rig):
    rig.server.plays([write("test_a.py", "def test_a():\n    assert 0\n"), complete()], write("test_a.py", "a = 1\n"))
    async with seated(rig, rig.spec("a", checks=True)) as seat:
        await seat.drive("s")
        await seat.sees("✗ Paused. pytest: failed")
        await seat.drive("s", "c")
        await seat.sees("have not run since test_a.py changed", "changed since: test_a.py")


@pytest.mark.parametrize("name", ["run-format-1.tar.gz", "run-format-2.tar.gz"])
async def test_the_checks_of_a_run_from_an_earlier_release_are_shown(rig, name):
    unpack(name, rig)
    async with seated(rig, None) as seat:
        await seat.press("c")
        await seat.sees("pytest", "Passing")
