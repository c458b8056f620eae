"""What blocks and what does not: old faults, flaky tests, changing ids and removals. And the `check` command."""

import json
import os

import pytest

from l2mac_tui.evaluator.checks.diagnostics import diagnostics_in, new_among
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.printed import from_output
from l2mac_tui.reports import narration, report
from tests.support.calls import CHECK, complete, delete, edit, write
from tests.support.packages import executable, passes, results_of

pytestmark = pytest.mark.usefixtures("seldom_watched")


@pytest.mark.parametrize(
    ("output", "key"),
    [
        (
            "a/m.py:12: error: Name already defined on line 3  [no-redef]\na/m.py:12: note: See",
            "a/m.py: error: Name already defined on [no-redef]",
        ),
        ("m.py:1:8: F401 [*] `os` imported but unused\nFound 1 error.", "m.py: F401 [*] `os` imported but unused"),
        ("F401 `os` imported but unused\n --> m.py:1:8\n  |", "m.py: F401 `os` imported but unused"),
        ("src/a.ts(3,7): error TS2322: No.", "src/a.ts: error TS2322: No."),
        ("app/(auth)/[id] x.ts(3,7): error TS2322: No.", "app/(auth)/[id] x.ts: error TS2322: No."),
        ("/My Work/a.js\n  1:7  error  Unused  no-unused\n", "/My Work/a.js: error Unused no-unused"),
        ("src/a.ts:3:7 - error TS2322: No.", "src/a.ts: error TS2322: No."),
        ("\n/w/a.js\n  1:7  error  Unused  no-unused\n  2:1  warning  Meh  x\n", "/w/a.js: error Unused no-unused"),
        ("error[E0308]: mismatched types\n  --> src/lib.rs:2:5", "src/lib.rs: error[E0308]: mismatched types"),
        ("[warn] src/a.ts\n[warn] Code style issues found.", "src/a.ts: [warn]"),
        ("src/a.ts:4:1 lint/style/useConst  FIXABLE  ━━━━━━━━", "src/a.ts: lint/style/useConst FIXABLE"),
    ],
)
def test_a_diagnostic_is_its_file_and_message_without_its_position(output, key):
    assert [diagnostic.key for diagnostic in diagnostics_in(output)] == [key]


def test_warnings_count_where_the_project_limits_them_and_a_tool_that_gave_up_has_none():
    assert len(diagnostics_in("/w/a.js\n  2:1  warning  Meh  x\n", warnings=True)) == 1
    assert not diagnostics_in("a.py: error: Duplicate module\nFound 1 error (errors prevented further checking)")


@pytest.mark.parametrize(("files", "new"), [("b", ""), ("ab", "b"), ("bb", "bb")])
def test_a_diagnostic_that_moves_to_another_file_is_not_new(files, new):
    now = diagnostics_in("".join(f"{name}.py:1: error: No\n" for name in files))
    assert "".join(each.key[0] for each in new_among(now, ["a.py: error: No"])) == new


async def test_a_check_whose_settings_are_removed_is_named_to_the_end(rig):
    rig.project({"ruff.toml": "", "test_a.py": passes()})
    await rig.run(delete("ruff.toml"), complete(), checks=True)
    assert "ruff not run (it was configured before the run" in narration.outcome(rig.state)


def test_totals_are_not_taken_for_tests():
    output = " ✓ src/api.test.ts (1 test) 3ms\n✖ 53 problems (0 errors, 53 warnings)\n✓ built in 1.2s\n  ✓ adds (2 ms)"
    assert (from_output(output).passed, from_output(output).failed) == ({"adds"}, {})


@pytest.mark.parametrize(
    ("settings", "new_use"),
    [
        ({}, False),
        ({"ruff.toml": 'builtins = ["_"]\n'}, True),
        ({".flake8": "[flake8]\nextend-ignore = E501, F821\n"}, True),
    ],
)
async def test_an_old_lint_error_does_not_block_nor_does_one_that_the_project_allows(rig, settings, new_use):
    rig.project({"m.py": "def title():\n    return _('Home')\n", **settings})
    turns = [
        edit("m.py", "def title", "SIZE = 1\n\n\ndef title"),
        CHECK,
        write("n.py", "NAME = _('Name')\n"),
        CHECK,
        delete("n.py"),
    ]
    await rig.run(turns, complete(), checks=True, skip_check=["flake8"])
    assert rig.oks == [True, True, True, new_use, True]
    assert "F821" not in rig.texts[0]


async def test_a_fixed_diagnostic_is_no_longer_a_known_failure(rig):
    rig.project({"ruff.toml": '[lint]\nselect = ["F401"]\n', "m.py": "import os\nimport re\n"})
    turns = (
        edit("m.py", "import os\n", ""),
        complete(),
        [edit("m.py", "", "import os\n"), CHECK, delete("m.py")],
        complete(),
    )
    await rig.run(*turns, names="ab", checks=True)
    assert rig.oks == [True, False, True]
    assert "`os`" in rig.texts[1]
    assert "`re`" not in rig.texts[1]


def moody(name, counter, *failing_tries):
    lines = f"    with open({str(counter)!r}, 'a') as file:\n        file.write('x')\n"
    return f"def test_{name}():\n{lines}        assert file.tell() not in {failing_tries}\n\n\n"


async def test_a_test_that_passes_in_one_of_two_tries_is_flaky_and_said_to_be(rig, tmp_path):
    rig.project({"test_a.py": moody("first", tmp_path / "1", 2) + moody("second", tmp_path / "2", 3)})
    await rig.run(complete(), checks=True)
    flaky = ["test_a.py::test_first", "test_a.py::test_second"]
    assert report.report(rig.state)["flaky"] == flaky == sorted(rig.state.passing)
    assert len(rig.server.requests) == 1
    assert "Flaky: test_a.py::test_first" in narration.outcome(rig.state)


async def test_a_failure_is_tried_twice_and_never_taken_from_the_cache(rig, tmp_path):
    rig.project({"test_a.py": moody("a", tmp_path / "tries", 2, 3)})
    await rig.run(complete(), complete(), checks=True)
    assert rig.oks == [False]
    assert (tmp_path / "tries").read_text() == "xxxx"
    assert not rig.state.tests.flaky


async def test_a_test_whose_id_changes_by_itself_keeps_its_standing_and_its_evidence(rig):
    value = "f'{time.ctime()} {time.time()} {random.randbytes(5).hex()}'"
    tests = f"import random, time\n\nimport pytest\n\npytestmark = pytest.mark.parametrize('now', [{value}])\n\n\n"
    rig.project(
        {"test_a.py": tests + "def test_good(now):\n    assert now\n\n\ndef test_bad(now):\n    assert not now\n"}
    )
    linked = complete(evidence=[{"requirement": "R1", "tests": ["test_good"]}])
    await rig.run([write("e"), linked], linked, [write("f"), complete()], names="ab", task="- [ ] One", checks=True)
    assert len(rig.server.requests) == 3
    assert rig.state.requirement_statuses() == {"R1": "shown"}
    assert rig.state.tests.proof_of("R1") == "passed_before"


@pytest.mark.parametrize(
    ("old", "new", "edited", "is_same"),
    [
        ("a.py::t[2026-01-02 10:11:12]", "a.py::t[2026-01-03 09:00:00]", ["a.py"], True),
        ("a.js::expires at 1767225600000", "a.js::expires at 1767225699999", [], True),
        ("a.py::t[1767225600.123456]", "a.py::t[1767225601.5]", [], True),
        ("a.py::t[Thu Jan  1 10:11:12 20261767225600]", "a.py::t[Thu Jan  1 10:11:13 20261767225601]", [], True),
        ("a.py::t[9f03c1b2aa]", "a.py::t[07de5541bc]", [], True),
        ("a.py::t[empty]", "a.py::t[other]", ["a.py"], False),
        ("a.py::test_case_01", "a.py::test_case_02", [], False),
    ],
)
def test_only_an_id_that_changed_by_itself_is_the_same_test(old, new, edited, is_same):
    assert renames({old}, {new}, {new}, edited) == ({old: new} if is_same else {})


async def test_a_reason_covers_only_the_tests_that_the_agent_was_shown_and_all_are_reported(rig):
    many = "".join(passes(name=f"case_{n:02}") for n in range(31))
    rig.project({"test_one.py": passes(), "test_many.py": many, "test_kept.py": passes()})
    with_reason = complete(removed_tests_reason="Obsolete.")
    await rig.run(
        [delete("test_one.py"), CHECK, with_reason], [delete("test_many.py"), with_reason], with_reason, checks=True
    )
    assert rig.oks == [True, True, False, True, False]
    assert "test_case_30" in rig.texts[4]
    assert "removed 32 tests" in narration.outcome(rig.state)
    assert report.render(rig.state, markdown=False).count("removed  test_many.py::") == 31


async def test_also_check_stands_beside_the_detected_checks(rig):
    rig.project({"test_a.py": passes()})
    await rig.run(complete(), write("ok"), complete(), also_check=["test -e ok"])
    assert rig.oks == [False, True]
    assert list(results_of(rig)) == ["pytest", "test -e ok"]


@pytest.mark.thorough
def test_check_brings_a_finished_runs_figures_up_to_date_without_the_model(command):
    rig = command.rig
    rig.project(
        {
            "m.py": "X = 1\n",
            "test_m.py": "import m\n\n\ndef test_x():\n    assert m.X\n\n\ndef test_old():\n    assert 0\n",
        }
    )
    rig.server.plays(complete(evidence=[{"requirement": "R1", "tests": ["test_x"]}]))
    command("run", "- [ ] One", "--program", rig.program_file("a"), "--headless", "--no-sandbox", status=4)
    assert "failed before the run" in command("check").out
    rig.put({"m.py": "X = 0\n"})
    assert "FAILED test_m.py::test_x" in command("check", status=1).out
    data = json.loads(command("report", "--json").out)
    assert (data["state"], data["requirements"][0]["status"], data["changed_since_checks"]) == ("done", "open", [])
    rig.git("switch", "-q", "main")
    command("check")
    command("check", "--also-check", "false", status=1)
    assert len(rig.server.requests) == 2


def test_check_works_with_no_run_and_leaves_nothing(command):
    assert "no folder" in command("check", "--no-sandbox", status=2).err
    command.rig.put({"test_a.py": passes()})
    assert "1 passed" in command("check", "--no-sandbox").out
    assert list(command.rig.root.iterdir()) == [command.rig.root / "test_a.py"]


async def test_a_check_that_first_runs_late_blocks_only_on_the_files_that_the_run_changed(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.defpath}")
    rig.project({"a/setup.py": "", "a/pyrightconfig.json": "{}", "a/old.py": "# BAD\n"})
    await rig.run(write("a/new.py", "# BAD\n"), checks=True, max_turns=1, halt="turns")
    executable(tmp_path / "tools/pyright", "! grep -Hn BAD *.py | sed 's/#/ error:/' | grep .")
    rig.server.plays([CHECK, edit("a/new.py", "BAD", "good")], complete())
    await rig.reopen(max_turns=9)
    await rig.go()
    assert rig.oks == [True, False, True]
    assert "new.py" in rig.texts[1]
    assert "old.py" not in rig.texts[1]
