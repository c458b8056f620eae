"""Checkouts, and the proof that linked tests need an instruction's work."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from l2mac_tui.environment.runner import cache_of
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.reports import narration, report
from tests.support.calls import complete, edit, link, read, shell, write

pytestmark = pytest.mark.usefixtures("seldom_watched")

TASK = "- [ ] Adds.\n- [ ] Refunds.\n"
ADD = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return 0\n"
REAL = "from add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
EMPTY = "def test_nothing():\n    pass\n"


def proofs(rig):
    return [row["proof"] for row in report.report(rig.state)["requirements"]]


async def test_an_empty_test_is_refused_once_and_a_real_one_is_proof(rig, either):
    files = [write("add.py", ADD), write("test_add.py", REAL), write("test_empty.py", EMPTY)]
    both = link(R1="test_add", R2="test_nothing")
    await rig.run([*files, both, both], both, task=TASK, checks=True, sandbox=either)
    assert rig.oks == [True, True, True, False, False], "insisting counts only after the refusal has been read"
    assert "linked to R2 also pass" in rig.texts[-1]
    assert proofs(rig) == ["failed_before", "passed_before"]
    assert "1 proven by a test that failed before the work; passed before it too: R2" in narration.outcome(rig.state)
    assert len(rig.git("worktree", "list").splitlines()) == 1
    assert rig.git("status", "--porcelain") == ""
    assert rig.git("for-each-ref", "--format=%(refname)") == f"refs/heads/{rig.state.start.branch}"
    await rig.roll_back_all()
    assert proofs(rig) == [None, None]
    await rig.close()
    assert not list((cache_of(rig.root) / "checkouts").iterdir())


async def test_only_linked_tests_run_also_behind_a_users_command(rig, tmp_path):
    log = tmp_path / "ran"
    case = "    def test_{0}(self):\n        open({1!r}, 'a').write('{0} ')\n        assert add(1, 2) == 3\n"
    tests = "import unittest\n\nfrom add import add\n\n\nclass T(unittest.TestCase):\n"
    rig.project({"add.py": BROKEN})
    changes = [
        edit("add.py", "0", "a + b"),
        write("test_a.py", tests + "".join(case.format(n, str(log)) for n in "xy")),
    ]
    for command in ("pytest", "python -m unittest"):
        turns = [read("add.py"), *changes, link(R1="test_x", R2="test_x")]
        await rig.run(turns, task=TASK, check=command, new=True)
        assert log.read_text() == "x y x x "
        assert proofs(rig) == ["failed_before"] * 2
        log.unlink()
        await rig.roll_back_all()


# The sandbox shows a checkout at the store's own path, so there the kind of install cannot matter.
@pytest.mark.parametrize(
    ("either", "install"), [(False, "path"), (False, "finder"), (True, "path")], indirect=["either"]
)
@pytest.mark.sweep
async def test_a_checkout_imports_its_own_code_through_an_editable_install(rig, either, install):
    rig.project({"lib/add.py": BROKEN, ".gitignore": ".venv\n", "pytest.ini": ""})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", rig.root / ".venv"], check=True)
    (packages,) = rig.root.glob(".venv/lib/*/site-packages")
    finder = (
        "import importlib.util as u, sys\nclass F:\n    def find_spec(name, path=None, target=None):\n"
        f"        return u.spec_from_file_location(name, '{rig.root}/lib/add.py') if name == 'add' else None\n"
        "sys.meta_path.append(F)\n"
    )  # fmt: skip
    rig.put({"finder.py": finder, "own.pth": f"{rig.root}/lib\n" if install == "path" else "import finder\n"}, packages)
    turns = [read("lib/add.py"), edit("lib/add.py", "0", "a + b"), write("test_add.py", REAL)]
    await rig.run([*turns, link(R1="test_add", R2="test_add")], task=TASK, checks=True, sandbox=either)
    assert proofs(rig) == ["failed_before"] * 2
    assert len(rig.server.requests) == 1


async def test_what_cannot_be_tried_claims_nothing(rig):
    rig.project({".gitignore": "dist/\n", "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    built = "import os\n\n\ndef test_built():\n    assert os.path.exists('dist/app')\n"
    documented = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a + b\n'
    turns = [shell("mkdir dist; touch dist/app"), write("test_built.py", built), write("add.py", documented)]
    await rig.run([*turns, link(R1="test_built", R2="add.add")], task=TASK, checks=True)
    assert proofs(rig) == [None, None]
    assert "not tried before it: R1, R2" in narration.outcome(rig.state)
    text = report.render(rig.state, markdown=False)
    assert "does not pass by itself in a copy" in text
    assert "in one file with the code" in text


async def test_the_closing_instruction_answers_for_the_whole_run(rig):
    files = [write("add.py", ADD), write("test_add.py", REAL), complete()]
    await rig.run(files, link(R1="test_add", R2="test_add"), task=TASK, checks=True)
    assert proofs(rig) == ["failed_before"] * 2
    assert len(rig.server.requests) == 2


async def test_a_proof_goes_with_the_test_that_made_it(rig):
    first = [write("add.py", ADD), write("test_add.py", REAL), write("test_empty.py", EMPTY)]
    gone = complete(removed_tests_reason="Not needed.")
    links = link(R1=["test_add", "test_nothing"], R2="test_add")
    await rig.run([*first, links], [shell("rm test_add.py"), gone], gone, names="ab", task=TASK, checks=True)
    assert proofs(rig) == [None, None]


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_a_workspace_package_is_the_checkouts_own_and_dependencies_are_shared(rig, either):
    package = {"scripts": {"test": "node --test"}, "workspaces": ["add"], "dependencies": {"three": "1"}}
    files = {"package.json": json.dumps(package), "add/package.json": '{"name": "add"}', ".gitignore": "node_modules\n"}
    rig.project({**files, "add/index.js": "module.exports = (a, b) => 0;\n"})
    rig.put({"node_modules/three/index.js": "module.exports = 3;\n"})
    os.symlink("../add", rig.root / "node_modules/add")
    tests = (
        'const test = require("node:test"), three = require("three");\n'
        'test("adds (twice)", () => require("assert").equal(require("add")(1, 2), three));\n'
        'test("nothing", () => {});\n'
    )
    changes = [read("add/index.js"), edit("add/index.js", "0", "a + b"), write("a.test.js", tests)]
    both = link(R1="adds (twice)", R2="nothing")
    await rig.run([*changes, both], both, task=TASK, checks=True, sandbox=either)
    assert proofs(rig) == ["failed_before", "passed_before"]


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
async def test_rusts_tests_are_parted_from_the_code_in_their_file(rig):
    rig.project({"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n', "src/lib.rs": ""})
    code = "pub fn add() -> u8 {\n    %s\n}\n"
    rig.commit({"src/lib.rs": code % 0})
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn %s() {\n        %s\n    }\n}\n"
    real = write("src/lib.rs", f"mod new;\n{code % 3}{tests % ('adds', 'assert_eq!(super::add(), 3);')}")
    both = link(R1="adds", R2="nothing")
    await rig.run(
        [read("src/lib.rs"), real, write("src/new.rs", tests % ("nothing", "")), both], both, task=TASK, checks=True
    )
    assert proofs(rig) == ["failed_before", "passed_before"]


@pytest.mark.parametrize(
    ("tool", "toolchain", "test", "arguments"),
    [
        ("pytest", "python", "api/tests/test_a.py::T::test_b[1]", "-- tests/test_a.py"),
        ("go test", "go", "api::TestAdd/small #2", "-run '^(TestAdd)$'"),
        ("mvn test", "maven", "api::a.T::adds(int)[1]", "'-Dtest=a.T#adds' -Dsurefire.failIfNoSpecifiedTests=false"),
        ("gradle test", "gradle", "api::a.AddTest::it adds", "--tests 'a.AddTest.*'"),
        ("pytest", "python", "api/a.test.js::adds", None),
        ("go test", "go", "web::TestAdd", None),
    ],
)  # fmt: skip
def test_each_runner_is_given_the_linked_tests_of_its_own_project(tool, toolchain, test, arguments):
    narrowed = selection.narrowed(Check(tool, "RUN", "tests", "api"), toolchain, [test])
    assert (narrowed and narrowed.command) == (arguments and f"RUN {arguments}")
