"""What is read from test files, settings and runners' output, with no run of the product."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.printed import from_output
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.evaluator.hooks import NODE_HOOK
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.python.pre_commit import hook_arguments, hook_packages
from l2mac_tui.evaluator.suites.check_settings import earlier_settings
from l2mac_tui.evaluator.suites.file_kinds import is_for_tests
from l2mac_tui.evaluator.suites.rewrites import Rewrite
from l2mac_tui.evaluator.suites.source import only_adds_tests
from l2mac_tui.evaluator.suites.stubs import stubs_for
from l2mac_tui.evaluator.suites.successors import successors
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.opening import open_read_only
from l2mac_tui.store.records import Entry
from tests.support.calls import complete, write
from tests.support.packages import passes

pytestmark = pytest.mark.usefixtures("seldom_watched")

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
PYTHON = "from tax import due\n\n\nclass TestTax:\n    def test_due(self):\n        assert due(2) == 4\n"
JEST = """import { due } from './tax';

describe('tax', () => {
  it('doubles', () => {
    expect(due(2)).toBe(4);
  });
});
"""
CASES = "\n    @pytest.mark.parametrize(\n        'n', [1],\n    )\n    def test_vat(self, n):\n        assert vat(n)\n"


@pytest.mark.parametrize(
    ("old", "new", "only_adds"),
    [
        (PYTHON, "import pytest\n" + PYTHON.replace("due\n", "(\n    due,\n    vat,\n)\n") + CASES, True),
        (PYTHON, PYTHON + "\n\nclass TestVat:\n    rate = 1\n\n    def test_rate(self):\n        pass\n", True),
        (
            JEST,
            JEST.replace("due }", "due, vat }").replace("});\n});", "});\n  it('is new', () => {\n  });\n});"),
            True,
        ),
        (PYTHON, PYTHON.replace(" == 4", ""), False),
        (PYTHON, PYTHON.replace("        assert", "        return\n        assert"), False),
        (PYTHON, PYTHON.replace("    def", "    @pytest.mark.xfail\n    def"), False),
        (PYTHON, PYTHON.replace("due\n", "due\nfrom fake import due\n", 1), False),
        (PYTHON, PYTHON + "\n    def test_due(self):\n        pass\n", False),
        (PYTHON, PYTHON + "\n\n@pytest.fixture(autouse=True)\ndef fake():\n    pass\n", False),
        (JEST, "jest.mock('./tax');\n" + JEST, False),
        (JEST, "import './fake';\n" + JEST, False),
    ],
)
def test_adding_tests_is_told_from_changing_the_old_ones(old, new, only_adds):
    assert only_adds_tests(old, new) == only_adds


OLD_TEST = "def test_rounds():\n    assert total(cart_with(3.335), currency='EUR') == 3.34\n"


@pytest.mark.parametrize(
    ("gone", "new", "text", "is_same"),
    [
        ("a.py::test_x[4]", "a.py::test_x[6]", "", True),
        ("a.py::test_x", "b.py::TestB::test_x", "", True),
        ("a.js::old group > adds", "a.js::new group > adds", "", True),
        ("a.py::test_rounds", "a.py::test_half_up", OLD_TEST.replace("rounds", "half_up"), True),
        ("a.py::test_path_of_null_file", "a.py::test_path_of_null_spec", "", True),
        ("a.py::test_rounds", "a.py::test_login", "def test_login():\n    assert login('ann').name == 'ann'\n", False),
    ],
)
def test_a_test_is_followed_through_new_parameters_a_move_or_a_new_name(gone, new, text, is_same):
    assert successors([gone], [new], lambda: {"a.py": (OLD_TEST, text)}) == ({gone: new} if is_same else {})


@pytest.mark.parametrize(
    ("new", "now"),
    [
        (
            "escapes each sign",
            'it("escapes each sign", () => {\n  BODY\n' + "  expect(quote(more)).toBe(other);\n" * 5 + "});",
        ),
        ("encodes 2", 'it.each([\n  [1],\n  [2],\n])("encodes %d", (n) => {\n  BODY\n});'),
    ],
)
def test_a_renamed_test_may_be_extended_or_become_a_table(new, now):
    body = 'expect(encode("a b")).toBe("a%20b");'
    sources = {"a.test.js": (f'it("should URL-encode", () => {{\n  {body}\n}});', now.replace("BODY", body))}
    assert successors(["a.test.js::g > should URL-encode"], [f"a.test.js::g > {new}"], lambda: sources)


def test_an_edited_case_is_paired_with_the_one_most_like_it():
    assert successors(["a.py::t[z-1]"], ["a.py::t[b-5]", "a.py::t[z-2]"], dict) == {"a.py::t[z-1]": "a.py::t[z-2]"}


def test_a_namesake_with_another_body_is_another_test():
    sources = {"a.py": (OLD_TEST, ""), "b.py": ("", "def test_rounds():\n    assert fight().winner == 'ann'\n")}
    assert successors(["a.py::test_rounds"], ["b.py::test_rounds"], lambda: sources) == {}


def rewrite(now, trace="E   assert 6 == 4", more="", name="test_due"):
    before = "def test_due():\n    assert due(2) == 4\n"
    sources = {"test_a.py": (before, f"def {name}():\n    {now}\n{more}")}
    return Rewrite("test_a.py::test_due", f"test_a.py::{name}", trace, sources, {"due"})


STUB = "E   AssertionError: This came from a stub."
REFUSED = "E   assert 401 == 4"


@pytest.mark.parametrize(
    ("changed", "is_adapted"),
    [
        (rewrite("assert owed(2) == 4", STUB), True),
        (rewrite("assert owed(2)", STUB), False),
        (rewrite("assert due(2) == 4", STUB, "def due(n):\n    pass\n"), False),
        (rewrite("assert due(2, token) == 4", REFUSED, "def test_login():\n    assert due(2) == 401\n"), True),
        (rewrite("assert due(2, token) == 4", REFUSED), False),
        (
            rewrite("assert due(2.0) == 4", "E   OldWarning", "def test_old():\n    with warns(OldWarning): due(2)"),
            True,
        ),
        (rewrite("assert due(4 / 3) == 4"), False),
        (rewrite("assert due(2) == 4", "TypeError: due() takes 0 positional arguments", "patch('due').start()"), False),
    ],
)
def test_a_test_is_only_adapted_if_it_expects_as_much_and_the_change_explains_it(changed, is_adapted):
    assert changed.is_adapted() == is_adapted


def test_a_vaguer_comparison_is_weaker_and_a_lookalike_is_a_replacement():
    assert rewrite("assert due(2) > 0").is_weaker()
    assert not rewrite("assert due(2) == 6").is_weaker()
    assert rewrite("assert vat(2) == 4", name="test_vat").is_replaced(())
    assert not rewrite("assert due(2) == 6", name="test_triples").is_replaced(())
    assert Rewrite("a.py::t[1000-2000]", "a.py::t[1-0]", "", {}, ()).is_replaced(["a.py::t[2-4]"])
    assert not Rewrite("a.py::t[input7-2000]", "a.py::t[input9-0]", "", {}, ()).is_replaced(["a.py::t[input0-4]"])
    assert not Rewrite("a.py::t[1000-2000]", "a.py::t[1000-3000]", "", {}, ()).is_replaced(["a.py::t[2-4]"])


@pytest.mark.parametrize(
    ("path", "is_test"),
    [("spec/helper.rb", True), ("shop/fixtures/a.json", True), ("shop/specs/tax.py", False), ("api_spec.py", False)],
)
def test_code_is_not_taken_for_a_test_by_a_word_that_products_use_too(path, is_test):
    assert is_for_tests(path) == is_test


@pytest.mark.parametrize("folder", ["__tests__", "__mocks__", "__snapshots__", "__fixtures__", "src/androidTest"])
def test_code_in_a_folder_that_only_tests_use_is_for_tests(folder):
    assert is_for_tests(f"app/{folder}/cart.js")


def test_python_stubs_fail_when_their_result_is_looked_at_and_leave_the_old_code_alone():
    old = "class Cart(list):\n    def total(self):\n        return 1\n"
    new = (
        old + "    def copy(self):\n        return 2\n    def discount(self):\n        pass\nclass Rate:\n    LOW = 1\n"
    )
    new += "if True:\n    from io import StringIO\n"
    stubs = stubs_for({"cart.py": (old, new)}, ["Cart().discount"])
    module = {}
    exec(stubs.files["cart.py"], module)
    cart = module["Cart"]()
    assert (cart.total(), cart.copy(), stubs.unwritten) == (1, [], {"discount"})
    assert module["Rate"].LOW
    assert module["StringIO"]("a").read() == "a"
    with pytest.raises(AssertionError, match="stub"):
        bool(cart.discount())


@pytest.mark.parametrize("old", ["adds", "sums adds", "a.test.js::adds #2"])
def test_a_test_keeps_its_standing_when_its_runner_names_more_of_it(old):
    new = "a.test.js::sums > adds"
    assert renames({old}, {new}, {new}, ()) == {old: new}


def test_only_what_the_tests_name_gets_a_stub():
    sources = {
        "shop/__init__.py": ("", "from .cart import Cart\n"),
        "shop/cart.py": (None, "class Cart:\n    def total(self):\n        return 1\n"),
        "shop/migrations/0002_cart.py": (None, "class Migration:\n    pass\n"),
    }
    assert set(stubs_for(sources, ["from shop import Cart"]).files) == {"shop/__init__.py", "shop/cart.py"}


def test_an_old_test_finds_the_value_of_a_constant_that_is_gone():
    module = {}
    exec(stubs_for({"a.py": ("", "IS_OLD = False\n")}, ["IS_OLD"], with_values=True).files["a.py"], module)
    assert module["IS_OLD"] is False


@needs_node
def test_javascript_stubs_load_and_throw_when_they_are_used(tmp_path):
    sources = {
        "old.mjs": ("export const one = 1;\n", "export const one = 1;\nexport function two() {}\nexport default 3;\n"),
        "add.cjs": (None, "exports.add = (a, b) => a + b;\n"),
    }
    test = "import three, { one, two } from './old.mjs'; import lib from './add.cjs'; import assert from 'assert';"
    test += "assert.equal(one, 1); assert.throws(two, /stub/); assert.throws(lib.add, /stub/);"
    for path, text in {**stubs_for(sources, [test]).files, "test.mjs": test}.items():
        (tmp_path / path).write_text(text)
    assert subprocess.run(["node", tmp_path / "test.mjs"]).returncode == 0


def settings_after(path, old, new, commands=()):
    texts = {"old": old.encode(), "new": new.encode()}
    return earlier_settings({path: (Entry("100644", "old"), Entry("100644", "new"))}, texts.get, commands)


def scripts(**given):
    return json.dumps({"scripts": given})


@pytest.mark.parametrize(
    ("path", "old", "new", "of_tests", "of_static_checks"),
    [
        ("pyproject.toml", "[tool.mypy]\nstrict = true", "[project]\n[tool.mypy]\nstrict = true", False, False),
        ("pyproject.toml", "[tool.mypy]\nstrict = true", "[tool.mypy]", False, True),
        ("pyproject.toml", "", "[tool.coverage.report]\nfail_under = 1", True, False),
        ("setup.cfg", "", "[mypy-shop.*]\nignore_errors = true", False, True),
        ("setup.cfg", "", "[tool:pytest]\naddopts = -k fast", True, False),
        ("package.json", scripts(test="jest"), scripts(test="jest", start="node ."), False, False),
        (
            "package.json",
            scripts(test="npm run unit", unit="jest"),
            scripts(test="npm run unit", unit=":"),
            True,
            False,
        ),
        ("web/tsconfig.app.json", "{}", '{"strict": false}', False, True),
        ("scripts/ci.sh", "make", "true", True, True),
        ("app.py", "a", "b", False, False),
        ("shop.ts", "a", "// @ts-nocheck\na", False, True),
        ("shop.py", "a", "# ruff: noqa: E501\na", False, False),
    ],
)
def test_only_the_parts_that_decide_a_check_are_its_settings(path, old, new, of_tests, of_static_checks):
    found = settings_after(path, old, new, ["./scripts/ci.sh && python app.py"])
    assert (found.of_tests, found.of_static_checks) == (of_tests, of_static_checks)


@pytest.mark.parametrize(("requires", "version"), [(">=3.8", "3.8"), (">=3.10", "3.10")])
def test_a_type_checkers_python_version_may_follow_the_projects(requires, version):
    manifest = '[project]\nrequires-python = "{}"\n[tool.mypy]\npython_version = "{}"\n'
    earlier = settings_after("pyproject.toml", manifest.format(">=3.8", "3.8"), manifest.format(requires, "3.10"))
    assert tomllib.loads(earlier.files["pyproject.toml"].decode())["tool"]["mypy"] == {"python_version": version}


def test_the_earlier_settings_go_into_the_new_manifest():
    new = '[project]\ndependencies = ["flask"]\n[tool.ruff]\nexclude = ["a"]\n[tool.uv]\npackage = true\n'
    earlier = settings_after("pyproject.toml", "[tool.mypy]\nstrict = true\n", new).files["pyproject.toml"]
    tools = {"uv": {"package": True}, "mypy": {"strict": True}}
    assert tomllib.loads(earlier.decode()) == {"project": {"dependencies": ["flask"]}, "tool": tools}


@pytest.mark.parametrize(
    ("output", "passed", "failed"),
    [
        ("--- PASS: TestA (0s)\nok  \tm/a\t0.1s\n--- FAIL: TestA (0s)\nFAIL\tm/b\t0.1s", "m/a::TestA", "m/b::TestA"),
        (
            "  Running unittests src/lib.rs (target/debug/deps/a-1f)\ntest t ... ok\n"
            "  Running unittests src/lib.rs (target/debug/deps/b-2e)\ntest t ... FAILED",
            "a::src/lib.rs::t",
            "b::src/lib.rs::t",
        ),
        (
            "a.test.ts:\n(pass) A > works [0.02ms]\n\nb.test.ts:\n(fail) A > works [1ms]\n\n"
            "1 tests failed:\n(fail) A > works",
            "a.test.ts::A > works",
            "b.test.ts::A > works",
        ),
        ("# adds\nok 1 equal\nok 2 equal\n# cuts\nnot ok 3 equal\nok 4 equal\n1..4\n# pass  3", "adds", "cuts"),
        (
            "# Subtest: a.js\n    # Subtest: adds\n        ok 1 - equal\n    ok 1 - adds # time=1ms\n"
            "    # Subtest: cuts\n        not ok 1 - equal\n    not ok 2 - cuts\nnot ok 1 - a.js",
            "a.js::adds",
            "a.js::cuts",
        ),
        ("✔ works (1ms)\n▶ B\n  ✖ works (1ms)\n✖ B (2ms)", "works", "B > works"),
    ],
    ids=["go", "cargo", "bun", "tape", "tap", "node"],
)  # fmt: skip
def test_tests_of_one_name_are_told_apart_by_their_place(output, passed, failed):
    tests = from_output(output)
    assert (tests.passed, set(tests.failed), tests.broke_off) == ({passed}, {failed}, False)


@pytest.mark.parametrize("output", ["TAP version 13\nok 1 a", "1..3\nok 1 a", "ok 1 a\nBail out! No database\n1..1"])
def test_tap_that_ends_early_has_broken_off(output):
    assert from_output(output).broke_off


def test_jests_groups_are_part_of_an_id():
    cases = [
        {"ancestorTitles": [group], "title": "works", "status": status, "failureMessages": ["No"]}
        for group, status in (("A", "passed"), ("B", "failed"), ("C", "pending"))
    ]
    report = {"testResults": [{"name": "/store/a.test.js", "status": "failed", "assertionResults": cases}]}
    tests = Reader(Path("/store"), "", ["a.test.js"], str).jest(json.dumps(report).encode())
    assert [*tests.passed, *tests.failed, *tests.skipped] == [f"a.test.js::{group} > works" for group in "ABC"]


@needs_node
def test_the_mocha_reporter_fails_the_tests_that_a_failed_hook_kept_from_running(tmp_path):
    """The runner is a plain event emitter that sends what Mocha sends."""
    script = f"""
        globalThis.l2macReport = {json.dumps(str(tmp_path / "report"))};
        const runner = Object.assign(new (require("events"))(), {{ total: 3 }});
        const test = (...titles) => ({{ file: "a.js", titlePath: () => titles, fullTitle: () => titles.join(" ") }});
        const waiting = [test("db", "reads"), test("db", "reads")];
        require({json.dumps(str(NODE_HOOK.with_name("mocha_reporter.cjs")))})(runner);
        runner.emit("pass", test("adds"));
        const parent = {{ eachTest: (visit) => waiting.forEach(visit) }};
        runner.emit("fail", {{ ...test("hook"), type: "hook", parent }}, "No");
        runner.emit("end");
    """
    subprocess.run(["node", "-e", script], check=True, capture_output=True)
    tests = Reader(tmp_path, "", ["a.js"], str).hooked((tmp_path / "report").read_bytes())
    assert (tests.passed, tests.broke_off) == ({"a.js::adds"}, False)
    assert list(tests.failed) == ["a.js::db > reads", "a.js::db > reads #2"]


@needs_node
def test_code_under_jest_does_not_see_the_arguments_that_ask_for_the_report(tmp_path):
    """The program stands in for Jest, which reads its arguments at once and runs the tests later."""
    show = "console.log(process.argv.length - 2)"
    (tmp_path / "jest.js").write_text(f"{show}; setImmediate(() => {show});")
    variables = {"L2MAC_REPORTS": str(tmp_path)}
    ran = subprocess.check_output([shutil.which("node"), "-r", NODE_HOOK, tmp_path / "jest.js", "--ci"], env=variables)
    assert ran.split() == [b"3", b"1"]


async def test_ids_are_the_same_wherever_a_command_starts_pytest(rig, either):
    inherited = "from test_a import Base\n\n\nclass TestB(Base):\n    pass\n"
    base = "class Base:\n    def test_it(self):\n        pass\n"
    rig.project({"test_a.py": passes(), "backend/test_a.py": passes() + base, "backend/test_b.py": inherited})
    await rig.run([write("a"), complete()], check="pytest test_a.py && cd backend && pytest", sandbox=either)
    ids = {"test_a.py::test_it", "backend/test_a.py::test_it", "backend/test_b.py::TestB::test_it"}
    assert rig.state.passing == ids


HOOKS = """
repos:
- repo: https://example.com/pre-commit/mirrors-mypy
  rev: v1.8.0
  hooks: [{id: mypy, exclude: ^old/, additional_dependencies: [types-pytz]}]
- repo: https://example.com/pre-commit-hooks
  rev: v2.0.0
  hooks: [{id: flake8, additional_dependencies: [flake8-bugbear]}]
- repo: https://example.com/ruff-pre-commit
  rev: v0.0.280
  hooks: [{id: ruff, args: [--fix, --exit-non-zero-on-fix, --ignore, E501, --quiet, src]}]
"""


def test_a_tool_gets_the_version_and_the_options_of_its_pre_commit_hook(rig):
    rig.put({".pre-commit-config.yaml": HOOKS, "src/a.py": "", "mypy.ini": "[mypy]\n"})
    with open_read_only(rig.root) as store:
        tree = Tree(store, store.files_on_disk())
        (project,) = find_projects(tree, Settings())
        assert "--ignore-missing-imports --scripts-are-modules '--exclude=^old/'" in project.checks[0].command
        assert hook_arguments(tree, "src", "ruff") == ["--ignore", "E501", "--quiet"]
        assert hook_packages(tree, "", "mypy") == ["mypy==1.8.0", "types-pytz"]
        assert hook_packages(tree, "", "ruff") == []
        assert hook_packages(tree, "", "flake8") == ["flake8", "flake8-bugbear"]
