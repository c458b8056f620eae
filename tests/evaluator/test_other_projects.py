"""Node projects and workspaces, other toolchains, and stores with several projects."""

import json
import os
import shutil
import subprocess

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.node.scripts import steps_of, without_fixing
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.events import Draft, Planned
from l2mac_tui.store.opening import open_read_only
from tests.support.calls import CHECK, complete, edit, shell, write
from tests.support.packages import executable, needs_npm, node_test, package, passes, results_of, rounds

pytestmark = pytest.mark.usefixtures("seldom_watched")


def part(name):
    return {
        f"examples/{name}/package.json": json.dumps({"name": name, "version": "1.0.0"}),
        f"examples/{name}/index.js": "",
    }


TYPED_WORKSPACE = {
    "package.json": json.dumps({"workspaces": ["a"], "devDependencies": {"typescript": "5"}}),
    "tsconfig.json": "{}",
    "a/package.json": "{}",
}


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (
            {"a/package.json": package(), "a/pnpm-lock.yaml": "", "b/package.json": package(), "b/yarn.lock": ""},
            ["pnpm test in a", "yarn test in b"],
        ),
        (
            {
                "package.json": package({"test": "pnpm -r test", "lint": "eslint ."}),
                "pnpm-workspace.yaml": "packages: ['p/*']",
                "p/a/package.json": package(),
            },
            ["pnpm run lint", "pnpm test in p/a"],
        ),
        ({"package.json": package({"dev": "vite"}, devDependencies={"vitest": "3"}), "src/a.test.ts": ""}, ["vitest"]),
        (
            {
                "package.json": package({"build": "tsc -b"}, devDependencies={"typescript": "5"}),
                "tsconfig.json": '{"files": [], // none\n"references": [{"path": "./tsconfig.app.json"}]}',
            },
            ["tsc -p tsconfig.app.json"],
        ),
        ({"package.json": package({"pretest": "npm run lint", "test": "tape", "lint": "eslint"})}, ["npm test"]),
        ({"package.json": package({"test": "playwright test", "test:unit": "jest"})}, ["npm run test:unit"]),
        (
            {
                "package.json": json.dumps({"workspaces": ["*"]}),
                "app/package.json": package(name="app", dependencies={"core": "*", "plain": "*"}),
                "core/package.json": package({"build": "tsup"}, name="core", main="./dist/index.js"),
                "plain/package.json": package({"build": "tsup"}, name="plain", main="./index.js"),
                "plain/index.js": "",
            },
            ["npm run build in core", "npm test in app"],
        ),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": "", "tools/go.mod": ""}, ["cargo test", "go test in tools"]),
        ({"api/pom.xml": "<module>a</module>", "api/a/pom.xml": ""}, ["mvn test in api"]),
        ({"settings.gradle.kts": "", "app/build.gradle.kts": ""}, ["gradle test"]),
        (
            {
                "package.json": json.dumps({"workspaces": ["packages/*", "examples/*", "docs"]}),
                **{f"{name}/package.json": package() for name in ("packages/templates", "examples/a", "docs")},
            },
            ["npm test in packages/templates"],
        ),
        ({"package.json": package({"test": "jest -w 2"}, workspaces=["a"]), "a/package.json": "{}"}, ["npm test"]),
        ({**TYPED_WORKSPACE, "src/m.ts": ""}, ["tsc"]),
        ({**TYPED_WORKSPACE, "vite.config.ts": "", "a/tsconfig.json": "{}", "a/m.ts": ""}, ["tsc in a"]),
        ({"Makefile": "all test: x\n"}, ["make test"]),
        ({"Makefile": "test:\n\tcc tests/m.c", "tests/m.c": "", "tests/gen_data.py": ""}, ["pytest", "make test"]),
        ({"Makefile": "test:\n\tpytest", "tests/sample.c": "", "tests/test_a.py": ""}, ["pytest"]),
        ({"manage.py": "FlaskGroup()", "tests/test_a.py": ""}, ["pytest"]),
        ({"manage.py": "import django", "a/tests.py": "", "conftest.py": "django.setup()"}, ["pytest"]),
        ({"manage.py": "import django", "a/test_a.py": "def test_a(): ..."}, ["manage.py test", "pytest"]),
        ({"test.py": "def test_a(): ..."}, ["pytest"]),
        ({"pyproject.toml": '[tool.pytest.ini_options]\npython_files = "*_tests.py"', "a_tests.py": ""}, ["pytest"]),
        ({"setup.py": "", "p/w/__init__.py": "", "p/w/requirements.txt": "", "p/w/test_w.py": ""}, ["pytest"]),
        ({"mypy.ini": "[mypy]\nfiles = a", "setup.cfg": "", "a/setup.py": "", "a/m.py": ""}, ["mypy"]),
        ({"mypy.ini": "[mypy]", "a/setup.py": "", "a/m.py": ""}, ["mypy in a"]),
        ({"Makefile": "test:\n", "api/setup.cfg": "[flake8]", "api/test_a.py": ""}, ["pytest in api", "flake8 in api"]),
        (
            {
                "tests/fixtures/x/package.json": package(),
                "docs/requirements.txt": "",
                "lib/setup.py": "",
                "lib/__init__.py": "",
            },
            [],
        ),
    ],
)
def test_the_checks_that_are_found(rig, files, names):
    rig.put(files)
    with open_read_only(rig.root) as store:
        projects = find_projects(Tree(store, store.files_on_disk()), Settings())
    assert [check.name for project in projects for check in project.checks] == names


@needs_npm
@pytest.mark.thorough
async def test_a_workspaces_members_are_checked_in_their_folders_and_ids_say_which(rig, either):
    files = {"package.json": json.dumps({"workspaces": ["p/*"], "scripts": {"test": "npm test --workspaces"}})}
    for name in "ab":
        files |= {f"p/{name}/package.json": package(name=name), f"p/{name}/x.test.js": node_test("holds")}
    rig.project(files)
    await rig.run(
        [edit("p/b/x.test.js", "true", "false"), CHECK, edit("p/b/x.test.js", "false", "true")],
        complete(),
        checks=True,
        sandbox=either,
    )
    assert rig.oks == [True, False, True]
    assert rig.state.passing == {"p/a/x.test.js::holds", "p/b/x.test.js::holds"}


@needs_npm
async def test_the_users_node_modules_is_read_only_and_stays_as_it_is_when_a_dependency_is_added(rig, needs_sandbox):
    old = {"old": "file:examples/old"}
    rig.project(
        {
            "package.json": package(dependencies=old),
            "a.test.js": node_test("old", "require('old')"),
            **part("old"),
            **part("new"),
        }
    )
    rig.put({"node_modules/old/index.js": "// theirs\n"})
    rig.answers = ["once"]
    add = [
        edit("package.json", '"old":', '"new": "file:examples/new", "old":'),
        write("b.test.js", node_test("new", "require('new')")),
    ]
    await rig.run(
        [shell("touch node_modules/x"), shell("touch node_modules/.cache/x"), *add],
        complete(),
        checks=True,
        sandbox=True,
    )
    assert rig.oks[:2] == [False, True]
    assert rig.state.passing == {"a.test.js::old", "b.test.js::new"}
    assert len(rig.asked) == 1
    assert [path for path in rig.files() if "node_modules" in path or "lock" in path] == ["node_modules/old/index.js"]


@needs_npm
async def test_the_projects_own_package_manager_installs(rig, tmp_path, monkeypatch):
    """pnpm is a stand-in here, which notes how it is called."""
    executable(tmp_path / "tools/pnpm", f'echo "$@" >> {tmp_path}/calls; [ "$1" != run ] || npm "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    rig.project({"package.json": package(dependencies={"a": "1"}), "pnpm-lock.yaml": "", "a.test.js": node_test("a")})
    await rig.run(edit("package.json", '"a": "1"', '"a": "2"'), complete(), checks=True, allow_network=True)
    calls = ["install --frozen-lockfile", "run test", "install --no-frozen-lockfile", "run test"]
    assert (tmp_path / "calls").read_text().splitlines() == calls
    assert "package-lock.json" not in rig.files()


STAND_IN_JEST = """#!/usr/bin/env node
const file = process.argv.find((word) => word.startsWith("--outputFile=")).slice(13);
const cases = ["passed", "passed", "pending"].map((status) => ({title: "adds", status}));
const suite = {name: require("path").resolve("a.test.js"), status: "passed", assertionResults: cases};
require("fs").writeFileSync(file, JSON.stringify({testResults: [suite]}));
"""


@needs_npm
@pytest.mark.parametrize(
    ("either", "script"),
    [
        (False, "jest && echo done"),
        (False, "npm run unit"),
        (False, "NODE_OPTIONS=--no-warnings jest --watch"),
        (True, "NODE_OPTIONS=--no-warnings npm run unit"),  # this needs all of our hooks to be visible in the sandbox
    ],
    indirect=["either"],
)
@pytest.mark.sweep
async def test_a_runner_is_asked_for_a_report_wherever_it_stands_in_a_script(rig, either, script):
    rig.project({"web/package.json": package({"test": script, "unit": "jest"}), "web/a.test.js": ""})
    rig.put({"web/node_modules/.bin/jest": STAND_IN_JEST})
    (rig.root / "web/node_modules/.bin/jest").chmod(0o755)
    await rig.run(complete(), checks=True, sandbox=either)
    assert rig.state.passing == {"web/a.test.js::adds", "web/a.test.js::adds #2"}


LINT = "! grep -Hn BAD *.js | sed 's/:\\([0-9]*\\):/:\\1: error /' | grep ."


@needs_npm
@pytest.mark.parametrize(
    "scripts",
    [
        {"test": "node --test", "posttest": LINT},
        {"pretest": LINT, "test": "node --test"},
    ],
    ids=["after", "before"],
)
@pytest.mark.sweep
async def test_a_step_that_failed_before_the_run_neither_blocks_nor_hides_what_is_new(rig, scripts):
    rig.project({"package.json": package(scripts), "m.js": "// BAD old\n", "a.test.js": node_test("holds")})
    turns = [
        *(write("n.js", "// BAD new\n"), CHECK, edit("n.js", "BAD", "good")),
        *(edit("a.test.js", "true", "false"), CHECK, edit("a.test.js", "false", "true")),
        edit("m.js", "//", "\n\n//"),
    ]
    await rig.run(turns, complete(), checks=True)
    assert rig.oks == [True, False, True, True, False, True, True]
    assert "n.js:1" in rig.texts[1]
    assert rig.state.passing == {"a.test.js::holds"}


@needs_npm
@pytest.mark.parametrize(
    "scripts",
    [
        {"test": "node --test old.test.js && node --test a.test.js"},
        {"test": "node --test old.test.js", "posttest": "grep -q true a.test.js"},
        {"lint": "false && cd . && grep -q true a.test.js", "test": "node --test old.test.js"},
    ],
    ids=["chained", "hook", "lint"],
)
@pytest.mark.sweep
async def test_an_old_failure_does_not_hide_the_steps_after_it(rig, scripts):
    rig.project({"package.json": package(scripts), "old.test.js": node_test("old", "0"), "a.test.js": node_test("a")})
    await rig.run(
        [edit("a.test.js", "true", "false"), CHECK, edit("a.test.js", "false", "true")], complete(), checks=True
    )
    assert rig.oks == [True, False, True]


@pytest.mark.parametrize(
    ("scripts", "steps"),
    [
        ({"x": "a 'b && c' 2>&1 && (d && e) & f"}, ["a 'b && c' 2>&1", "(d && e) & f"]),
        ({"x": "npm run y && npm run -s z", "y": "a", "z": "b"}, ["a", "b"]),
        ({"x": f"{LINT} && a"}, [LINT, "a"]),
        ({"x": "a && cd out && rm -r *"}, ["a", "(cd out && rm -r *)"]),
        (
            {"x": "run-s -c 'y:*' && yarn x", "y:1": "a", "y:2": "pnpm z", "z": "b", "postz": "c"},
            ["a", "b", "c", "yarn x"],
        ),
        (
            {"x": "prettier --write . && eslint --fix --fix-type problem"},
            ["prettier --check .", "eslint --fix-type problem"],
        ),
    ],
)
def test_a_script_is_taken_apart_into_steps_that_change_no_file(scripts, steps):
    assert list(map(without_fixing, steps_of(scripts, "x"))) == steps


@needs_npm
@pytest.mark.parametrize("lint", ["sh lint.sh --fix", "npm run fixing", "npm run plain -- --fix"])
async def test_a_lint_script_that_fixes_is_run_without_fixing(rig, lint):
    scripts = {"lint": lint, "fixing": "sh lint.sh --fix", "plain": "sh lint.sh"}
    rig.project({"package.json": package(scripts), "lint.sh": '[ -z "$1" ] || touch fixed\n'})
    await rig.run(complete(), checks=True)
    assert results_of(rig)["npm run lint"].status == "passed"
    assert "fixed" not in rig.files()
    assert "unchecked" in rig.state.registry.instructions[0].completion.marks


@needs_npm
async def test_new_tests_that_nothing_runs_are_refused(rig):
    first = [write("package.json", "{}"), write("a.test.js", node_test("holds")), complete()]
    await rig.run(first, write("package.json", package()), complete(), checks=True)
    assert "test script" in rig.texts[2]
    assert rig.state.passing == {"a.test.js::holds"}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
async def test_make_test_guards_a_project_with_no_other_toolchain(rig):
    rig.project(
        {
            "Makefile": "test:\n\t@echo 'not ok 1 - old'; grep -q good f || printf 'not '; echo ok 2 - f; false\n",
            "f": "good",
        }
    )
    await rig.run([edit("f", "good", "bad"), CHECK, edit("f", "bad", "good")], complete(), checks=True)
    assert rig.oks == [True, False, True]
    assert rig.state.passing == {"f"}


async def test_tests_that_nothing_runs_are_said_to_exist_and_a_stored_plan_keeps_its_command_for_them(rig):
    rig.project({"spec/a_spec.rb": "grep -q good f\n", "f": "good"})
    await rig.start(checks=True)
    assert "no command was found that runs 1 test file (spec/a_spec.rb)" in "".join(await rig.session.overview())
    rig.record(Planned({"i1": Draft("Title", "Do it.")}, "planner", checks=("sh spec/a_spec.rb",)))
    rig.server.plays([edit("f", "good", "bad"), CHECK, edit("f", "bad", "good")], complete())
    await rig.go()
    assert rig.oks == [True, False, True]
    assert await rig.session.overview() == ["Commands: sh spec/a_spec.rb"]


@needs_npm
@pytest.mark.parametrize(
    ("changed", "mention", "again"),
    [
        ("web/x.js", "", {"npm test in web"}),
        ("api/x.txt", "", {"pytest in api"}),
        ("api/x.txt", "// reads ../api/x.txt\n", {"pytest in api", "npm test in web"}),
        ("shared/x.txt", "", {"pytest in api", "npm test in web"}),
    ],
)
@pytest.mark.sweep
async def test_a_project_that_no_change_can_have_affected_waits_for_the_last_instruction(rig, changed, mention, again):
    rig.project(
        {
            "api/pytest.ini": "",
            "api/test_a.py": passes(),
            "web/package.json": package(),
            "web/a.test.js": mention + node_test("a"),
        }
    )
    await rig.run(write(changed, ""), complete(), complete(), names="ab", checks=True)
    _, first, *last = ({result.name for result in each.results if not result.is_reused} for each in rounds(rig))
    assert first == again
    assert last == ([{"pytest in api", "npm test in web"}] if len(again) == 1 else [])
    assert rig.state.registry.instructions[0].tests_passing == 2


async def test_a_project_that_cannot_start_halts_and_can_be_left_out(rig):
    rig.project({"a/pytest.ini": "", "a/test_a.py": passes(), "b/pytest.ini": "", "b/test_b.py": passes("missing")})
    await rig.run(complete(), checks=True, halt="question")
    assert "`pytest in b` cannot start" in rig.finding
    await rig.reopen(skip_check=["b/"])
    await rig.go()
    assert list(results_of(rig)) == ["pytest in a"]


async def test_a_program_that_a_check_compiles_is_not_committed(rig):
    await rig.run(CHECK, write("later"), complete(), check=["cp /bin/sh built"])
    assert "built" in rig.files()
    assert rig.git("ls-files") == "later"


@needs_npm
@pytest.mark.parametrize(
    ("xml", "passing"), [("<coverage/>", "a.test.js::adds"), ("<a><testcase name='own'/></a>", "own")]
)
async def test_the_projects_own_report_counts_if_it_has_tests_and_hides_no_file_that_cannot_load(rig, xml, passing):
    broken = '{name: "b.test.js", status: "failed", assertionResults: [], message: "Cannot find module"}'
    jest = (
        STAND_IN_JEST.replace("[suite]", f"[suite, {broken}]") + f'require("fs").writeFileSync("junit.xml", "{xml}");'
    )
    rig.project({"package.json": package({"test": "jest"}), "a.test.js": "", "b.test.js": ""})
    rig.put({"node_modules/.bin/jest": jest})
    (rig.root / "node_modules/.bin/jest").chmod(0o755)
    await rig.run(complete(), checks=True)
    assert passing in rig.state.passing
    assert rig.state.position.checked.failing == ("b.test.js",)


@needs_npm
@pytest.mark.thorough
async def test_a_node_modules_that_we_made_is_the_users_once_they_install_in_it(rig):
    rig.project({"package.json": package(dependencies={"a": "file:examples/a"}), **part("a"), **part("b")})
    await rig.run(complete(), checks=True, allow_network=True)
    subprocess.run(["npm", "install", "--offline", "./examples/b"], cwd=rig.root, check=True, capture_output=True)
    await rig.run(complete(), checks=True, dirty=True)
    assert not rig.asked


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
async def test_an_old_failure_does_not_hide_the_rest_of_a_make_recipe(rig):
    rig.project({"Makefile": "test:\n\tfalse\n\tgrep -q good f\n", "f": "good"})
    turns = [edit("f", "good", "bad"), CHECK, edit("f", "bad", "good")]
    await rig.run(turns, complete(), checks=True, halt="question")
    await rig.session.accept_blind_suite()
    await rig.go()
    assert rig.oks == [True, False, True]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"test_a.py": "", "rb/a_spec.rb": "", "tests/helper.sh": ""}, "1 test file (rb/a_spec.rb)"),
        ({"package.json": package({"test": "playwright test"}), "e2e/a.spec.ts": ""}, "1 test file (e2e/a.spec.ts)"),
    ],
)
async def test_tests_in_another_language_or_for_a_browser_are_named(rig, files, named):
    rig.project(files)
    await rig.start("a", checks=True)
    assert named in "".join(await rig.session.overview())


async def test_a_side_project_with_no_tests_does_not_halt_a_run_for_want_of_its_toolchain(rig, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name, which=shutil.which: None if name == "gradle" else which(name))
    rig.project({"test_a.py": passes(), "android/build.gradle": ""})
    await rig.run(complete(), checks=True)
    assert results_of(rig)["gradle test in android"].status == "not_run"
    assert rig.state.passing
