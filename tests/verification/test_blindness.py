"""Suites that cannot see the code: the stop before any building, the ways on, and the concern at the end."""

import shutil

import pytest

from l2mac_tui.evaluator.checks.blindness import blindness_of, unreported
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.evaluator.outcome import Tests as Results
from l2mac_tui.journal.records import CheckResult
from tests.support.calls import complete, edit, read, recipe, shell, write
from tests.support.packages import concerns, needs_npm, package, passes, results_of
from tests.support.screen import seated

pytestmark = pytest.mark.usefixtures("seldom_watched")

needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def needing_a_database(otherwise="raise ConnectionError('no database')"):
    """Five of its six tests need a file named `database`."""
    fixture = f"@pytest.fixture\ndef db():\n    if not os.path.exists('database'):\n        {otherwise}\n\n\n"
    tests = "".join(f"def test_{n}(db):\n    assert shop.TOTAL == 3\n\n\n" for n in range(5))
    return {"shop.py": "TOTAL = 3\n", "test_shop.py": f"import os, pytest, shop\n\n\n{fixture}{tests}{passes()}"}


def judged(passed=0, failed=(), skipped=0, missing=0, hints=()):
    failures = {f"f{n}": trace for n, trace in enumerate(failed)}
    tests = Results({f"p{n}" for n in range(passed)}, failures, failures, {f"s{n}" for n in range(skipped)})
    outcome = Outcome(CheckResult("pytest", "failed" if failed else "passed", ""), tests=tests, hints=hints)
    return blindness_of([outcome], {"test_far.py": missing})


WRONG = "E   assert 0 == 2"
CUT_OFF = "E   ConnectionError: refused"


@pytest.mark.parametrize(
    ("suite", "why"),
    [
        ({"passed": 9, "failed": [CUT_OFF] * 3}, None),
        ({"passed": 8, "failed": [CUT_OFF] * 3}, "of 11 tests, 3 failed"),
        ({"passed": 1, "skipped": 2}, None),
        ({"skipped": 2}, "of 2 tests, 2 skipped"),
        ({"passed": 2, "failed": [CUT_OFF], "skipped": 2}, "of 5 tests, 1 failed and 2 skipped"),
        ({"passed": 63, "missing": 668}, "of 731 tests, about 668 in test_far.py never ran"),
    ],
)
def test_a_suite_is_blind_past_a_quarter_and_three_tests_or_when_none_passes(suite, why):
    found = judged(**suite)
    assert (found and found.why) == why


@pytest.mark.parametrize(
    ("suite", "is_own"),
    [
        ({"failed": [WRONG] * 5}, True),
        ({"failed": ["NotImplementedError"] * 4 + [CUT_OFF]}, True),
        ({"failed": ["E   AttributeError: module 'tax' has no attribute 'due'"] * 3}, True),
        ({"failed": ["site-packages/lib.py:1: in f\nE   ImportError: cannot import name 'x'"] * 3}, False),
        ({"failed": [WRONG] * 2 + [CUT_OFF] * 3}, False),
        ({"failed": [f"Its set-up failed:\n{WRONG}"] * 5}, False),
        ({"failed": [WRONG] * 5, "hints": ("The sandbox has no network.",)}, False),
        ({"failed": [WRONG] * 5, "skipped": 5}, False),
    ],
)
def test_only_wrong_answers_are_plainly_the_codes_own(suite, is_own):
    assert judged(**suite).is_unfinished_work == is_own


def test_a_file_is_reported_by_its_path_or_by_the_name_of_one_of_its_tests():
    texts = {
        "test_named.py": passes(),
        "test_base.py": "class Base:\n    def test_shared(self):\n        pass\n",
        "test_unloaded.py": passes(name="a") + passes(name="b") + passes(name="c"),
        "test_left.py": passes(name="it") + passes(name="y"),
        "tests/helpers.py": "def build():\n    pass\n",
        "page.spec.ts": "import { test } from '@playwright/test';\ntest('loads', () => {});\n",
    }
    results = Results({"test_named.py::test_it", "test_named.py::TestA::test_shared"}, {"test_unloaded.py": ""})
    assert unreported(texts, results, texts.get).tests == {"test_unloaded.py": 2, "test_left.py": 2}


def test_a_deselected_test_counts_once_however_many_cases_it_has():
    texts = {"test_a.py": passes() + passes(name="stress")}
    assert unreported(texts, Results({"test_a.py::test_it"}), texts.get, deselected=31_000).tests == {"test_a.py": 1}


async def test_the_tests_of_a_project_that_is_only_a_fixture_are_not_missed(rig):
    rig.project({"tests/test_a.py": passes(), "tests/corpus/go.mod": "module corpus\n", "tests/corpus/a_test.go": ""})
    await rig.start("a", checks=True)
    assert "no command was found" not in "".join(await rig.session.overview())


async def test_a_blind_suite_halts_before_any_building_and_a_fixed_set_up_gives_a_true_baseline(rig):
    rig.project(needing_a_database())
    turns = [read("shop.py"), edit("shop.py", "3", "4"), complete()], [edit("shop.py", "4", "3  # ok"), complete()]
    await rig.run(*turns, checks=True, halt="question")
    reason = rig.finding
    assert "of 6 tests, 5 failed" in reason
    assert "ConnectionError: no database" in reason
    assert not rig.state.registry.started

    rig.commit({"database": ""})
    rig.server.plays_setup = True
    rig.server.plays(recipe(""), *turns)
    await rig.go()
    assert rig.oks == [True, True, False]
    assert not rig.state.tests.known_failures
    assert concerns(rig) == {}


@pytest.mark.thorough
def test_doctor_and_a_run_say_so_and_going_on_anyway_ends_in_a_concern(command):
    rig = command.rig
    files = needing_a_database("pytest.skip('no database')")
    rig.project(files | {"conftest.py": "open('left-behind', 'w')\n", ".gitignore": "left-behind\n"})
    assert (
        "FAIL  tests          `pytest` is blind: of 6 tests, 5 skipped"
        in command("doctor", "--no-sandbox", status=1).out
    )
    assert not (rig.root / "left-behind").exists()

    rig.server.plays([write("shop2.py", "X = 1\n"), complete()])
    halted = command("run", "T", "--program", rig.program_file("a"), "--headless", "--no-sandbox", status=3)
    assert "`pytest` is blind" in halted.out
    ended = command("resume", "--headless", "--accept", status=4)
    assert ended.out.splitlines()[-1].startswith("Concern: `pytest` is blind: of 6 tests, 5 skipped.")

    rig.put({"database": ""})
    command("check")
    command("resume", "--headless")


def test_doctor_does_not_call_a_suite_ok_whose_tests_wait_for_the_work(command):
    command.rig.project({"test_a.py": "def test_a():\n    assert 1 == 2\n"})
    assert "note  tests          `pytest` is blind: of 1 test, 1 failed." in command("doctor", "--no-sandbox").out


@pytest.mark.thorough
async def test_on_the_screen_the_user_sees_why_and_may_go_on(rig):
    rig.project(needing_a_database())
    rig.server.plays([write("other.py", "X = 1\n"), complete()])
    async with seated(rig, rig.spec("a", checks=True)) as seat:
        await seat.drive("space")
        await seat.sees("HALTED", "How are the tests run?", "go on without a recipe")
        await seat.press("c")
        await seat.sees("blind: of 6", "test_shop.py::test_0")
        await seat.drive("A", "y")
        await seat.sees("DONE, 1 CONCERN", "! `pytest` is blind")
        await seat.press("i")
        await seat.sees("Insights", "`pytest` is blind")
        await seat.press("escape", "q")
    assert seat.app.return_value[0] == 4


async def test_a_runner_that_breaks_off_is_blind_even_if_it_exits_0(rig):
    stop = "import pytest\n\n\ndef test_stop():\n    pytest.exit('enough', returncode=0)\n\n\n"
    rig.project({"test_a.py": passes(name="first") + stop + passes(name="last")})
    await rig.run(complete(), checks=True, halt="question")
    assert "broke off after 1 test" in rig.finding


async def test_tests_that_the_projects_settings_leave_out_count_until_the_user_leaves_them_out(rig):
    far = "".join(passes(name=f"far_{n}") for n in range(4))
    settings = "[pytest]\ntestpaths = unit\naddopts = -k 'not other'\n"
    rig.project({"pytest.ini": settings, "unit/test_a.py": passes() + passes(name="other"), "slow/test_b.py": far})
    await rig.run([write("m.py", "X = 1\n"), complete()], checks=True, halt="question")
    assert "about 5 in slow/test_b.py, unit/test_a.py never ran" in rig.finding
    await rig.reopen(skip_check=["slow"])
    await rig.go()
    assert concerns(rig) == {}


async def test_each_test_of_a_class_whose_set_up_fails_has_failed(rig):
    methods = "".join(f"    def test_{n}(self):\n        pass\n" for n in range(3))
    failing = "    @classmethod\n    def setUpClass(cls):\n        raise OSError('no database')\n"
    tests = f"from unittest import TestCase\nclass A(TestCase):\n{methods}class B(TestCase):\n{failing}{methods}"
    rig.project({"test_a.py": tests, "runtests.py": "import unittest\nunittest.main('test_a')\n"})
    await rig.run(complete(), checks=True, halt="question")
    assert rig.state.position.checked.failing == tuple(f"test_a.py::B::test_{n}" for n in range(3))


async def test_tests_that_nothing_runs_halt_until_the_user_names_a_command(rig):
    rig.project({"lib/a.rb": "", "test/a_test.rb": ""})
    await rig.run([write("lib/b.rb"), complete()], checks=True, halt="question")
    assert "No command was found that runs 1 test file (test/a_test.rb)" in rig.finding
    await rig.reopen(also_check=["true"])
    await rig.go()
    assert concerns(rig) == {}


@needs_make
@pytest.mark.parametrize(("recipe", "halt"), [("sh demo.sh", "question"), ("sh tests/sum.sh", None)])
async def test_a_command_that_names_no_tests_must_fail_when_they_are_spoiled(rig, either, recipe, halt):
    rig.project({"Makefile": f"test:\n\t{recipe}\n", "demo.sh": "echo hello\n", "tests/sum.sh": "test 2 = 2\n"})
    await rig.run([write("more.sh"), complete()], checks=True, sandbox=either, halt=halt)
    assert results_of(rig)["make test"].blind == ("it does not run 1 test file (tests/sum.sh)" if halt else "")
    assert (rig.root / "tests/sum.sh").read_text() == "test 2 = 2\n"


@needs_npm
async def test_a_test_script_that_an_agent_makes_to_do_nothing_is_a_concern(rig):
    await rig.run([write("package.json", package({"test": "echo ok"})), write("a.js"), complete()], checks=True)
    assert "it passes whatever the code holds" in concerns(rig)["unchecked"]


async def test_a_users_own_command_never_halts_but_its_skips_are_a_concern(rig):
    rig.project(needing_a_database("pytest.skip('no database')"))
    await rig.run([write("a.txt"), complete()], check="pytest")
    assert "5 skipped" in concerns(rig)["unchecked"]


@pytest.mark.parametrize(("code", "kinds"), [("def due():\n    return 2\n", set()), ("# Later.\n", {"unchecked"})])
async def test_tests_that_wait_for_the_work_must_pass_by_the_end_however_many_are_added(rig, code, kinds):
    waiting = "from tax import due\n\n\ndef test_due():\n    assert due() == 2\n"
    rig.project({"tax.py": "", "test_tax.py": waiting})
    more = write("test_more.py", "".join(passes(name=f"more_{n}") for n in range(9)))
    await rig.run([read("tax.py"), write("tax.py", code), more, complete()], checks=True)
    assert set(concerns(rig)) == kinds


async def test_failing_tests_that_are_the_task_cannot_be_deleted_in_silence(rig):
    tests = "".join(f"def test_{n}():\n    assert {n} == 9\n\n\n" for n in range(3))
    rig.project({"test_todo.py": tests, "test_a.py": passes()})
    await rig.run([shell("rm test_todo.py"), complete()], complete(removed_tests_reason="Hard."), checks=True)
    assert rig.oks == [True, False]
    assert "removed 3 tests from before it" in concerns(rig)["test_removed"]
