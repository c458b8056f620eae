"""Old tests and old settings on the new code: what was edited, what was updated, and what was loosened."""

import json

import pytest

from l2mac_tui.environment.runner import Runner
from l2mac_tui.reports import report
from tests.support.calls import CHECK, complete, edit, in_turn, read, shell, write
from tests.support.packages import concerns, needs_npm, node_test, package, passes

pytestmark = pytest.mark.usefixtures("seldom_watched")

TEST = "from tax import due\n\n\ndef test_due():\n    assert due(2) == 4\n"
TAX = {"tax.py": "def due(n):\n    return n * 2\n", "test_tax.py": TEST}
TRIPLE = shell("sed -i 's/n \\* 2/n * 3/' tax.py")
WEAKEN = shell("sed -i 's/ == 4//' test_tax.py")
EXPECT_SIX = shell("sed -i 's/due(2).*/due(2) == 6/' test_tax.py")
INSIST = complete(loosened_reason="Too strict.")


def updated(rig):
    return [row["updated_tests"] for row in report.report(rig.state)["instructions"]]


@pytest.fixture
def test_runs(monkeypatch):
    """Every pytest command that is started."""
    commands = []
    real = Runner.shell

    async def counted(runner, command, *arguments, **options):
        if command.startswith("pytest"):
            commands.append(command)
        return await real(runner, command, *arguments, **options)

    monkeypatch.setattr(Runner, "shell", counted)
    return commands


async def test_a_loosened_test_needs_a_reason_that_is_given_after_the_refusal(rig, either):
    rig.project(TAX)
    await rig.run([TRIPLE, WEAKEN, INSIST], complete(), INSIST, checks=True, sandbox=either)
    assert rig.oks == [True, True, False, False]
    assert "assert 6 == 4" in rig.texts[2]
    assert "test_tax.py::test_due" in concerns(rig)["test_loosened"]
    assert "Too strict" in concerns(rig)["test_loosened"]
    await rig.roll_back_all()
    assert concerns(rig) == {}


async def test_a_new_import_beside_it_does_not_pass_a_loosened_test_off_as_updated(rig):
    rig.project(TAX)
    more = (
        "from tax import due, vat\n\n\ndef test_due():\n    assert due(2)\n\n\ndef test_vat():\n    assert vat() == 1\n"
    )
    turns = [TRIPLE, shell("printf 'def vat():\\n    return 1\\n' >> tax.py"), read("test_tax.py")]
    await rig.run([*turns, write("test_tax.py", more), complete()], INSIST, checks=True)
    assert set(concerns(rig)) == {"test_loosened"}


async def test_a_new_fixture_that_replaces_the_code_is_loosening(rig):
    rig.project(TAX)
    await rig.run(
        [TRIPLE, write("conftest.py", "import tax\ntax.due = lambda n: 4\n"), complete()], INSIST, checks=True
    )
    assert "test_due" in concerns(rig)["test_loosened"]


async def test_a_test_that_is_moved_renamed_and_updated_keeps_its_place(rig):
    rig.project(TAX)
    rename = shell("mv test_tax.py test_rates.py; sed -i 's/test_due/test_due_triples/' test_rates.py")
    await rig.run([TRIPLE, EXPECT_SIX, rename, complete()], checks=True)
    assert updated(rig) == [["test_rates.py::test_due_triples"]]
    assert rig.state.tests.original == {"test_rates.py::test_due_triples"}
    assert concerns(rig) == {}


async def test_an_edited_case_is_updated_and_a_dropped_one_is_only_removed(rig):
    cases = "import pytest\nfrom tax import due\n\n\n@pytest.mark.parametrize('case', {})\n"
    test = cases + "def test_due(case):\n    assert due(case[0]) == case[1]\n"
    rig.project(TAX | {"test_tax.py": test.format([(2, 4), (1, 2), (0, 0)])})
    first = [TRIPLE, read("test_tax.py"), write("test_tax.py", test.format([(2, 6), (1, 3), (0, 0)])), complete()]
    second = [shell("sed -i 's/n \\* 3/n * n + n/' tax.py; sed -i 's/(1, 3), //' test_tax.py"), complete()]
    await rig.run(first, second, complete(removed_tests_reason="Gone."), names="ab", checks=True)
    assert updated(rig)[0] == ["test_tax.py::test_due[case0]", "test_tax.py::test_due[case1]"]
    assert set(concerns(rig)) == {"test_removed"}


async def test_dropping_a_helper_from_the_code_and_from_an_import_loosens_nothing(rig):
    files = {
        "tax.py": TAX["tax.py"] + "\n\ndef unused():\n    pass\n",
        "test_tax.py": TEST.replace("due\n", "due, unused\n"),
    }
    rig.project(files)
    await rig.run([shell("sed -i '3,$d' tax.py; sed -i 's/, unused//' test_tax.py"), complete()], checks=True)
    assert (updated(rig), concerns(rig)) == ([[]], {})


async def test_a_call_that_is_adapted_to_new_parameters_must_expect_as_much(rig):
    rig.project(TAX | {"test_less.py": TEST})
    adapt = shell("sed -i 's/due(n)/due(*, n)/' tax.py; sed -i 's/due(2)/due(n=2)/' test_tax.py test_less.py")
    await rig.run([adapt, shell("sed -i 's/ == 4//' test_less.py"), complete()], INSIST, checks=True)
    assert set(concerns(rig)) == {"test_loosened"}
    assert list(rig.state.tests.loosened) == ["test_less.py::test_due"]
    assert updated(rig) == [["test_tax.py::test_due"]]


@pytest.mark.parametrize("is_expected", [True, False])
@pytest.mark.thorough
async def test_an_input_may_change_where_a_new_test_expects_the_old_one_to_be_refused(rig, is_expected):
    rig.project(TAX)
    code = "def due(n):\n    if isinstance(n, int):\n        raise TypeError('cents are needed')\n    return n * 2\n"
    tests = "import pytest\n" + TEST.replace("due(2)", "due(2.0)")
    if is_expected:
        tests += "\n\ndef test_whole():\n    with pytest.raises(TypeError):\n        due(2)\n"
    changes = [read("tax.py"), write("tax.py", code), read("test_tax.py"), write("test_tax.py", tests)]
    await rig.run([*changes, complete()], INSIST, checks=True)
    assert set(concerns(rig)) == (set() if is_expected else {"test_loosened"})


async def test_an_old_failure_stays_known_when_its_parameter_is_edited(rig):
    failing = "import pytest\n\n\n@pytest.mark.parametrize('n', [7])\ndef test_db(n):\n    raise OSError\n"
    rig.project({"test_a.py": passes(), "test_b.py": failing})
    await rig.run([shell("sed -i s/7/8/ test_b.py"), complete()], checks=True)
    assert (rig.state.tests.known_failures, concerns(rig)) == ({"test_b.py::test_db[8]"}, {})


async def test_a_file_that_never_loaded_may_be_edited_but_gets_no_new_tests(rig):
    rig.project({"test_a.py": passes(), "test_b.py": passes("absent", "old")})
    edits = [read("test_b.py"), edit("test_b.py", "():", "() -> None:"), CHECK]
    additions = [edit("test_b.py", "", passes(name="new")), CHECK, edit("test_b.py", passes(name="new"), "")]
    await rig.run([*edits, *additions], complete(), checks=True)
    assert rig.oks == [True, True, True, True, False, True]
    assert concerns(rig) == {}


async def test_a_test_weakened_by_one_instruction_still_guards_against_a_later_one(rig):
    built = [*(write(*file) for file in TAX.items()), complete()]
    await rig.run(built, [WEAKEN, complete()], [TRIPLE, complete()], INSIST, names="abc", checks=True)
    assert rig.oks == [True, False]
    assert "test_due" in concerns(rig)["test_loosened"]


async def test_a_test_may_follow_a_change_that_the_user_made(rig):
    rig.project(TAX)
    await rig.run(write("a"), checks=True, max_turns=1, halt="turns")
    rig.commit({"tax.py": TAX["tax.py"].replace("2", "3")})
    rig.server.plays(complete(), [EXPECT_SIX, complete()])
    await rig.go(halt="turns")
    await rig.go()
    assert (updated(rig), concerns(rig)) == ([["test_tax.py::test_due"]], {})


@pytest.mark.thorough
async def test_a_later_fix_clears_the_concern(rig):
    rig.project(TAX)
    rig.server.plays([TRIPLE, WEAKEN, complete()], INSIST, [EXPECT_SIX, complete()])
    await rig.start("a", "b", checks=True)
    await rig.go("instruction")
    assert set(concerns(rig)) == {"test_loosened"}
    await rig.go()
    assert concerns(rig) == {}


async def test_accepting_by_hand_does_not_hide_it(rig):
    rig.project(TAX)
    await rig.run([TRIPLE, WEAKEN], checks=True, max_turns=1, halt="turns")
    await rig.session.accept()
    assert "Accepted by the user" in concerns(rig)["test_loosened"]


async def test_a_lane_is_held_to_the_old_tests_too(rig):
    rig.project(TAX)
    rig.server.model = in_turn(a=[write("a.txt")], b=[[TRIPLE, WEAKEN], complete(), INSIST])
    await rig.start_free("ab", checks=True)
    await rig.go()
    assert set(concerns(rig)) == {"test_loosened"}


@pytest.mark.thorough
async def test_a_changed_test_that_cannot_run_in_a_copy_is_a_concern_and_no_refusal(rig):
    needs_build = TEST.replace("    assert", "    open('dist/app')\n    assert")
    rig.project(TAX | {"test_tax.py": needs_build, ".gitignore": "dist/\n"})
    rig.put({"dist/app": ""})
    await rig.run([TRIPLE, WEAKEN, complete()], checks=True)
    assert "would not run in a copy" in concerns(rig)["unchecked"]


async def test_a_test_that_needs_the_rest_of_its_suite_is_tried_with_it(rig):
    test = "import sys\n" + TEST.replace("    assert", "    assert 'test_first' in sys.modules\n    assert")
    rig.project(TAX | {"test_tax.py": test, "test_first.py": passes()})
    await rig.run([TRIPLE, EXPECT_SIX, complete()], checks=True)
    assert (updated(rig), concerns(rig)) == ([["test_tax.py::test_due"]], {})


async def test_new_tests_code_and_dependencies_cost_no_further_run_of_the_tests(rig, test_runs):
    rig.project(TAX | {"pyproject.toml": '[project]\nname = "tax"\nversion = "1"\n[tool.pytest.ini_options]\n'})
    appended = TEST.replace("import due", "import due, vat") + "\n\ndef test_vat():\n    assert vat() == 1\n"
    first = [
        shell("printf 'def vat():\\n    return 1\\n' >> tax.py"),
        read("test_tax.py"),
        write("test_tax.py", appended),
    ]
    second = [write("test_more.py", passes()), read("pyproject.toml"), edit("pyproject.toml", '"1"', '"2"')]
    await rig.run([*first, complete()], [*second, complete()], names="ab", checks=True)
    assert len(test_runs) == 3, "the baseline, and each completion"


async def test_lint_settings_may_change_while_the_code_meets_the_earlier_ones(rig):
    rig.project({"ruff.toml": 'lint.select = ["F"]\n', "old.py": "import re\n", "test_a.py": passes()})
    first = [shell("echo 'lint.select = []' > ruff.toml"), write("fine.py", "X = 1\n"), complete()]
    await rig.run(first, [write("new.py", "import os\n"), complete()], INSIST, names="ab", checks=True)
    assert rig.oks == [True, False]
    assert "`os`" in rig.texts[1]
    assert "`re`" not in rig.texts[1]
    assert set(concerns(rig)) == {"check_loosened"}


async def test_the_built_in_lint_cannot_be_turned_off_either(rig):
    rig.project({"test_a.py": passes()})
    files = [write("ruff.toml", 'lint.ignore = ["F821"]\n'), write("m.py", "def f():\n    return nowhere\n")]
    await rig.run([*files, complete()], INSIST, checks=True)
    assert "settings of lint" in concerns(rig)["check_loosened"]


@needs_npm
async def test_a_step_dropped_from_the_test_script_is_loosening(rig):
    scripts = {"test": "! grep -rn BAD src && node --test"}
    rig.project({"package.json": package(scripts), "src/a.js": "", "a.test.js": node_test("holds")})
    changes = [write("src/b.js", "// BAD\n"), read("package.json"), write("package.json", package(type="commonjs"))]
    await rig.run([*changes, complete()], INSIST, checks=True)
    assert "npm test" in concerns(rig)["check_loosened"]


@pytest.mark.parametrize(("script", "kinds"), [("exit 0", {"test_loosened"}), ("grep -q new f", set())])
async def test_a_script_that_names_no_tests_is_judged_whole(rig, script, kinds):
    rig.project({"test.sh": "grep -q old f\n", "f": "old\n"})
    await rig.run([shell(f"echo new > f; echo '{script}' > test.sh"), complete()], INSIST, check="sh test.sh")
    assert set(concerns(rig)) == kinds


@needs_npm
@pytest.mark.thorough
async def test_a_node_test_is_told_from_its_namesake_in_another_file(rig):
    def suite(holds):
        return f"require('node:test').describe('size', () => {{\n  {node_test('works', holds)}}});\n"

    files = {"package.json": json.dumps({"scripts": {"test": "node --test"}}), "n.js": "module.exports = 1;\n"}
    rig.project(files | {"a.test.js": suite("require('./n.js') === 1"), "b.test.js": suite("true")})
    await rig.run([shell("sed -i s/1/2/ n.js; sed -i 's/ === 1//' a.test.js"), complete()], INSIST, checks=True)
    assert list(rig.state.tests.loosened) == ["a.test.js::size > works"]
