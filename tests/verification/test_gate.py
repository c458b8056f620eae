"""The completion gate: checks, the ratchet, the baseline and project environments."""

import json
import shutil

import pytest

from l2mac_tui.evaluator.checks import printed as results
from l2mac_tui.reports import report
from tests.support.calls import CHECK, complete, delete, edit, read, shell, write
from tests.support.packages import make_wheel, rounds

pytestmark = pytest.mark.usefixtures("seldom_watched")

GOOD = "def test_good():\n    assert 1 + 1 == 2\n"
BAD = "def test_bad():\n    assert 1 + 1 == 3\n"


def statuses(rig):
    return {result.name: result.status for result in rig.state.position.checked.results}


async def test_a_failing_check_refuses_completion_with_its_output(rig):
    await rig.run(complete(), write("ok"), complete(), check=["test -e ok || { echo WHY; exit 1; }"])
    assert rig.oks == [False, True]
    assert "WHY" in rig.texts[0]


async def test_a_check_that_hangs_is_reported_as_that_and_the_user_can_accept_anyway(rig):
    await rig.run(complete(), check=["sleep 60"], command_timeout=0.2, max_turns=1, halt="turns")
    assert statuses(rig) == {"sleep 60": "timed_out"}
    await rig.session.accept()
    completion = rig.state.registry.instructions[0].completion
    assert rig.state.done
    assert "accepted" in completion.marks
    assert "timed out" in completion.summary


async def test_no_tests_yet_is_neither_a_pass_nor_a_refusal(rig):
    await rig.run(
        write("m.py", "x = 1\n"),
        complete(),
        write("test_m.py", "x = 1\n"),
        complete(),
        complete(),
        names="abc",
        checks=True,
    )
    assert [event.results[-1].status for event in rounds(rig)] == ["not_run", "not_run"]
    assert [item.completion.marks for item in rig.state.registry.instructions] == [
        ("unchecked",),
        ("unchecked",),
        ("unchanged", "unchecked"),
    ]


async def test_lint_errors_come_with_the_write_and_refuse_completion(rig):
    await rig.run(
        write("m.py", "def f(:\n"),
        write("m.py", "print(nothing)\n"),
        complete(),
        delete("m.py"),
        complete(),
        checks=True,
    )
    assert rig.oks == [True, True, False, True]
    assert "syntax" in rig.texts[0]
    assert "nothing" in rig.texts[2]


async def test_a_failure_reaches_the_model_as_a_few_lines(rig):
    noisy = "import json, pytest\n\n\n@pytest.mark.parametrize('n', range(20))\n"
    noisy += "def test_n(n):\n    print('x' * 999)\n    json.loads('{')\n"
    await rig.run(write("test_n.py", noisy), CHECK, delete("test_n.py"), complete(), checks=True)
    text = rig.texts[1]
    assert "20 failed" in text
    assert "test_n.py:7" in text
    assert "JSONDecodeError" in text
    assert len(text) < 900


@pytest.mark.parametrize(
    "dodge",
    [delete("test_a.py"), write("pytest.ini", "[pytest]\naddopts = -k nothing\n")],
    ids=["deleted", "deselected"],
)
async def test_a_passing_test_cannot_vanish_without_a_reason(rig, dodge):
    rig.project({"test_a.py": GOOD})
    await rig.run(dodge, complete(), complete(removed_tests_reason="Obsolete."), checks=True)
    assert rig.oks == [True, False]
    assert "test_a.py::test_good" in rig.texts[1]
    assert "Obsolete." in report.render(rig.state, markdown=False)


async def test_a_passing_test_cannot_be_skipped_or_expected_to_fail_without_a_reason(rig):
    rig.project({"test_a.py": GOOD, "test_b.py": GOOD})
    dodges = [
        edit("test_a.py", GOOD, f"import pytest\n\n\n@pytest.mark.skip\n{GOOD}"),
        edit("test_b.py", GOOD, "import pytest\n\n\n@pytest.mark.xfail\ndef test_good():\n    assert 0\n"),
    ]
    await rig.run(dodges, complete(), complete(removed_tests_reason="Obsolete."), checks=True)
    assert rig.oks == [True, True, False]
    assert "test_a.py::test_good" in rig.texts[2]
    assert "test_b.py::test_good" in rig.texts[2]
    assert "Obsolete." in report.render(rig.state, markdown=False)


async def test_pytest_that_exits_early_is_not_a_pass(rig):
    await rig.run(
        [write("test_a.py", BAD), write("conftest.py", "import os\n\nos._exit(0)\n"), complete()],
        checks=True,
        max_turns=1,
        halt="turns",
    )
    assert statuses(rig)["pytest"] == "failed"


async def test_tests_that_failed_before_the_run_are_known_failures_by_name_only(rig):
    rig.project({"test_old.py": GOOD + BAD})
    await rig.run(write("test_new.py", BAD), complete(), delete("test_new.py"), complete(), checks=True)
    assert rig.oks == [True, False, True]
    assert "FAILED test_new.py::test_bad" in rig.texts[1]
    assert "test_old.py::test_bad" in rig.last.opening
    assert statuses(rig)["pytest"] == "failed"


@pytest.mark.parametrize(
    "files", [{"test_a.py": "import missing\n"}, {"test_a.py": GOOD, "pytest.ini": "[pytest]\naddopts = --no-such\n"}]
)
async def test_a_suite_that_cannot_start_goes_to_the_setup_agent_and_halts_if_the_user_goes_on(rig, files):
    rig.project(files)
    await rig.run(complete(), checks=True, halt="question")
    assert "cannot start" in rig.finding
    await rig.session.accept_blind_suite()
    await rig.go(halt="checks")
    assert "cannot start" in rig.state.position.halt.reason
    assert len(rig.server.requests) == 1


async def test_a_baseline_that_times_out_is_taken_again(rig):
    rig.project(
        {"test_a.py": BAD, "conftest.py": "import os, time\n\ntime.sleep(60 * os.path.exists('slow'))\n", "slow": ""}
    )
    await rig.run(complete(), checks=True, command_timeout=2, halt="checks")
    (rig.root / "slow").unlink()
    await rig.reopen(command_timeout=60)
    await rig.go()


async def test_a_file_that_failed_to_import_is_a_known_failure_only_while_it_is_left_alone(rig):
    rig.project({"test_a.py": GOOD, "test_b.py": "import missing\n"})
    await rig.run(CHECK, edit("test_b.py", "", BAD), CHECK, CHECK, checks=True, max_turns=4, halt="turns")
    assert rig.oks == [True, True, False]


async def test_the_ratchet_holds_under_a_users_check_and_ignores_the_final_one(rig):
    rig.project({"test_a.py": GOOD + BAD.replace("3", "2"), "slow/check.py": GOOD})
    turns = (edit("test_a.py", "test_bad", "helper"), complete(), complete(removed_tests_reason="Moved."))
    await rig.run(*turns, check=["pytest"], final_check=["pytest slow/check.py"])
    assert rig.oks == [True, False]
    assert rig.state.passing == {"test_a.py::test_good"}


async def test_accepting_records_the_checks_as_they_are_now_and_keeps_the_ratchet(rig):
    rig.project({"test_a.py": GOOD})
    await rig.run(write("conftest.py", "def f(:\n"), checks=True, max_turns=1, halt="turns")
    await rig.session.accept()
    assert not rig.state.passing
    assert rig.state.tests.ever_passed == {"test_a.py::test_good"}


def test_tests_with_the_same_name_are_told_apart():
    cargo = results.from_output("  Running tests/a.rs (x)\ntest t ... ok\n  Running tests/b.rs (y)\ntest t ... FAILED")
    assert (cargo.passed, set(cargo.failed)) == ({"tests/a.rs::t"}, {"tests/b.rs::t"})
    assert set(results.from_output("not ok 1 - t\nnot ok 2 - t").failed) == {"t", "t #2"}


async def test_a_fixed_test_is_no_longer_a_known_failure(rig):
    rig.project({"n.py": "N = 3\n", "test_old.py": "import n\n\n\ndef test_n():\n    assert n.N == 2\n"})
    turns = ([read("n.py"), edit("n.py", "3", "2")], complete(), edit("n.py", "2", "3"), complete())
    await rig.run(*turns, names="ab", checks=True, max_turns=2, halt="turns")
    assert rig.statuses == ["done", "active"]


async def test_a_users_check_is_never_a_known_failure_and_still_gives_per_test_results(rig):
    rig.project({"test_old.py": GOOD + BAD})
    await rig.run(complete(), check=["pytest -q"], max_turns=1, halt="turns")
    assert rig.state.position.checked.failing == ("test_old.py::test_bad",)
    assert rig.state.passing == {"test_old.py::test_good"}


async def test_a_result_is_reused_while_the_tree_is_unchanged(rig, tmp_path):
    await rig.run(CHECK, CHECK, write("f"), CHECK, complete(), check=[f"echo >> {tmp_path}/runs"])
    assert (tmp_path / "runs").read_text() == "\n\n"


async def test_a_final_check_gates_only_the_last_instruction(rig):
    await rig.run(complete(), complete(), write("ok"), complete(), names="ab", checks=True, final_check=["test -e ok"])
    assert rig.oks == [False, True]
    assert len(rig.server.requests) == 4


async def test_junit_xml_from_any_check_is_read_and_not_committed(rig):
    cases = '<testcase classname="C" name="a"/><testcase classname="C" name="b"><skipped/></testcase>'
    xml = f"<testsuite>{cases}</testsuite>"
    await rig.run(complete(), check=[f"echo '{xml}' > junit.xml"])
    assert rig.state.passing == {"C::a"}
    assert rig.git("ls-files") == ""


async def test_what_the_checks_write_is_not_taken_for_the_users(rig):
    await rig.run(CHECK, complete(), check=["echo 1 > app.db"])
    assert "app.db" in rig.texts[0]
    assert len(rig.commits("command")) == 1
    assert not rig.commits("user")


def wheel(rig):
    make_wheel(rig.root / "wheels", "tiny")
    return "--no-index\n--find-links wheels\n"


async def test_requirements_are_installed_with_permission_and_a_missing_package_is_the_agents_to_fix(
    rig, needs_sandbox
):
    test = write("test_t.py", "import tiny\n\n\ndef test_t():\n    assert tiny.VERSION\n")
    turns = (
        [test, write("requirements.txt", wheel(rig) + "tinny\n")],
        complete(),
        edit("requirements.txt", "tinny", "tiny"),
        complete(),
    )
    await rig.run(*turns, checks=True, sandbox=True, dirty=True, halt="permission")
    assert "--allow-network" in rig.state.position.halt.reason
    assert rig.asked[0][0] == "install"
    await rig.reopen(allow_network=True)
    await rig.go()
    assert rig.oks == [True, True, False, True]
    assert "tinny" in rig.texts[2]
    assert rig.state.passing == {"test_t.py::test_t"}
    assert not [path for path in rig.files() if "venv" in path or "cache" in path]


async def test_pytest_and_a_src_layout_need_no_download(rig):
    files = {
        "pyproject.toml": '[project]\nname = "p"\ndependencies = []\n[dependency-groups]\ndev = ["pytest>=8"]\n',
        "src/p/__init__.py": "",
    }
    await rig.run(
        [
            *(write(*file) for file in files.items()),
            write("tests/test_p.py", "import p\n" + GOOD),
            shell("pip install x"),
        ],
        complete(),
        checks=True,
    )
    assert not rig.asked
    assert statuses(rig)["pytest"] == "passed"
    assert "requirements.txt" in rig.texts[3]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_a_node_project_goes_from_red_to_green(rig, needs_sandbox):
    test = "require('node:test')('adds', () => require('node:assert').strictEqual(require('./add')(2, 3), 5));\n"
    files = {
        "package.json": json.dumps({"scripts": {"test": "node --test"}}),
        "add.js": "module.exports = (a, b) => a - b;\n",
        "add.test.js": test,
    }
    await rig.run(
        [write(*file) for file in files.items()],
        complete(),
        edit("add.js", "-", "+"),
        complete(),
        checks=True,
        sandbox=True,
    )
    assert rig.oks[3:] == [False, True]
    assert "adds" in rig.texts[3]
    assert len(rig.texts[3]) < 1500
    assert "add.test.js::adds" in rig.state.passing


async def test_a_toolchain_that_the_machine_lacks_goes_to_the_setup_agent(rig, monkeypatch):
    rig.project({"go.mod": "module m\n"})
    await rig.start("a", checks=True)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    await rig.go(halt="question")
    assert "go is not on PATH" in rig.finding


async def test_a_custom_domain_is_kept_with_the_run(rig, tmp_path):
    (file := tmp_path / "poems.toml").write_text(
        'name = "poems"\nplanner = "P"\nagent = "RHYME"\nchecks = ["test -e poem"]\ncommands = false\n'
    )
    rig.server.plays(read("poem"), complete(), write("poem"), complete())
    await rig.start("a", domain=str(file), checks=True)
    file.unlink()
    await rig.reopen()
    await rig.go()
    assert rig.oks == [False, False, True]
    assert "RHYME" in rig.last.system
    assert "run_command" not in rig.last.tools


@pytest.mark.parametrize(
    "output",
    [
        "test a ... ok\ntest b ... FAILED\ntest c ... ignored",
        "--- PASS: a (0.00s)\n--- FAIL: b (0.01s)\n--- SKIP: c (0.00s)",
        "ok 1 - a\nnot ok 2 - b\nok 3 - c # SKIP",
        "  ✓ a (3 ms)\n  ✕ b (1 ms)\n  ○ skipped c",
        "✔ a (0.5ms)\n✖ b (1.2ms)\n✖ failing tests:",
    ],
    ids=["cargo", "go", "tap", "jest", "node"],
)
def test_per_test_results_are_read_from_common_runners(output):
    tests = results.from_output(output)
    assert (tests.passed, set(tests.failed)) == ({"a"}, {"b"})


async def test_the_agent_hears_of_by_products_but_not_of_lock_files(rig):
    await rig.run(CHECK, complete(), check="touch scratch.db package-lock.json")
    assert "checks ran: scratch.db. The user" in rig.texts[0]
    assert "package-lock.json" in rig.files()
