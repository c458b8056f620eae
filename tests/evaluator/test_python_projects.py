"""Python projects as people keep them: their environments, interpreters, indexes and test runners."""

import os
import platform
import subprocess
import sys
import sysconfig

import pytest
from uv import find_uv_bin

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.python import interpreters
from l2mac_tui.evaluator.projects.python.needs import needs_of
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.recording.signals import Output
from l2mac_tui.store.opening import open_read_only
from tests.support.calls import CHECK, complete, edit, shell, write
from tests.support.packages import Index, executable, make_venv, passes, results_of

CHECKED = {"checks": True, "sandbox": True}
INSTALLING = {**CHECKED, "allow_network": True}
pytestmark = pytest.mark.usefixtures("needs_sandbox", "seldom_watched")


def project(name="p", *dependencies, more=""):
    return f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(dependencies)}\n{more}'


async def test_each_project_has_its_own_environment_for_checks_and_for_commands(rig, index):
    index.offer("left", "right")
    rig.project({
        "a/requirements.txt": "left\n", "a/tests/test_x.py": passes("left"),
        "deep/b/pyproject.toml": project("b", "right"), "deep/b/tests/test_x.py": passes("right"),
        "test_top.py": passes(), "examples/c/requirements.txt": "absent\n",
    })  # fmt: skip
    commands = [
        shell("cd a && python -c 'import left'"),
        shell("cd deep/b && pytest"),
        shell("python -c 'import left'"),
    ]
    await rig.run(commands, complete(), **INSTALLING)
    assert rig.oks == [True, True, False]
    assert index.asked == {"left", "right"}
    assert rig.state.passing == {
        "test_top.py::test_it",
        "a/tests/test_x.py::test_it",
        "deep/b/tests/test_x.py::test_it",
    }


@pytest.mark.parametrize("where", ["in the project", "activated in the project", "active elsewhere", "named"])
@pytest.mark.sweep
async def test_the_users_environment_is_used_unchanged_with_no_download(rig, tmp_path, monkeypatch, where):
    rig.project({"requirements.txt": "private\n", "test_a.py": passes("private")})
    folder = rig.root / ".venv" if "project" in where else tmp_path / "theirs"
    make_venv(folder, "private")
    if "activ" in where:
        monkeypatch.setenv("VIRTUAL_ENV", str(folder))
        monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    named = {"python": str(folder / "bin/python")} if where == "named" else {}
    await rig.run(shell(f"touch {folder}/x"), complete(), **CHECKED, **named)
    assert rig.oks == [False]
    assert rig.state.passing == {"test_a.py::test_it"}
    assert not rig.asked


async def test_an_active_conda_environment_is_used(rig, tmp_path, monkeypatch):
    site = make_venv(folder := tmp_path / "conda", "private")
    (folder / "pyvenv.cfg").unlink()
    rig.put({f"conda-meta/python-{platform.python_version()}-0.json": "{}"}, folder)
    monkeypatch.setenv("CONDA_PREFIX", str(site.parents[2]))
    rig.project({"environment.yml": "dependencies: [private]\n", "test_a.py": passes("private")})
    await rig.run(complete(), **CHECKED)
    assert rig.state.passing == {"test_a.py::test_it"}


async def test_an_active_environment_of_another_project_is_not_used(rig, tmp_path, monkeypatch, index):
    make_venv(tmp_path / "other", "unrelated")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "other"))
    index.offer("needed")
    rig.project({"requirements.txt": "needed\n", "test_a.py": passes("needed")})
    await rig.run(shell("python -c 'import unrelated'"), complete(), **INSTALLING)
    assert rig.oks == [False]
    assert rig.state.passing


async def test_a_new_dependency_goes_beside_the_users_environment_and_no_private_name_leaves(rig, index):
    index.offer("added")
    rig.project({"requirements.txt": "private\n", "test_a.py": passes("private")})
    site = make_venv(rig.root / ".venv", "private")
    before = sorted(site.iterdir())
    await rig.run(
        [edit("requirements.txt", "", "added>=1\n"), write("test_b.py", passes("added")), complete()], **INSTALLING
    )
    assert len(rig.state.passing) == 2
    assert index.asked == {"added"}
    assert sorted(site.iterdir()) == before


async def test_the_stores_code_is_tested_and_not_a_copy_in_the_users_environment(rig):
    test = "import p\n\n\ndef test_it():\n    assert p.VERSION == 'ours'\n"
    rig.project({"pyproject.toml": project("p"), "src/p.py": "VERSION = 'ours'\n", "tests/test_p.py": test})
    make_venv(rig.root / ".venv", "p")
    await rig.run(complete(), **CHECKED)
    assert rig.state.passing == {"tests/test_p.py::test_it"}


async def test_a_planted_environment_opens_no_folder_to_the_sandbox(rig, home):
    rig.put({"private/bin/python3": "HIDDEN"}, home)
    plant = f"mkdir -p .venv/lib/python3.11/site-packages; echo 'home = {home}/private/bin' > .venv/pyvenv.cfg"
    links = f"ln -s {home}/private node_modules; echo '{{}}' > package.json"
    look = shell(f"cat {home}/private/bin/python3 node_modules/bin/python3")
    await rig.run([write("m.py", ""), shell(plant), shell(links), look], complete(), sandbox=True)
    assert rig.oks == [True, True, True, False]
    assert "HIDDEN" not in rig.texts[3]


async def test_test_dependencies_are_found_wherever_they_are_declared(rig, index):
    names = ("grouped", "extra", "nested", "wide", "beside")
    groups = '[dependency-groups]\ntests = [{include-group = "base"}]\nbase = ["grouped"]\n'
    extras = '[project.optional-dependencies]\ntest = ["p[more]"]\nmore = ["extra"]\n'
    index.offer(*names)
    rig.project({
        "pyproject.toml": project(more=groups + extras),
        "requirements/dev.txt": "-r nested.txt\n",
        "requirements/nested.txt": "\ufeffnested  # why\r\n",
        "requirements_test.txt": "wide\n".encode("utf-16"),
        "tests/requirements.txt": "beside\n",
        "tests/test_a.py": passes(", ".join(names)),
    })  # fmt: skip
    await rig.run(complete(), **INSTALLING)
    assert rig.state.passing == {"tests/test_a.py::test_it"}


async def test_what_is_declared_for_development_or_for_tox_is_installed_though_nothing_is_required(rig, index):
    index.offer("developing", "testing")
    rig.project({
        "pyproject.toml": project(more='[dependency-groups]\ntest = ["pytest"]\ndev = ["developing"]\n'),
        "tox.ini": "[testenv]\ndeps =\n  testing\n  py27: old\n",
        "tests/test_a.py": passes("developing, testing"),
    })  # fmt: skip
    await rig.run(complete(), **INSTALLING)
    assert rig.state.passing == {"tests/test_a.py::test_it"}


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": project(more='[dependency-groups]\ntests = [{include-group = "base"}]\nbase = ["tiny"]\n')},
        {"pyproject.toml": project(more='[project.optional-dependencies]\ntest = ["p[more]"]\nmore = ["tiny"]\n')},
        {"pyproject.toml": project(more='[tool.uv]\ndev-dependencies = ["tiny"]\n')},
        {"requirements/dev.txt": "-r base.txt\n", "requirements/base.txt": "\ufefftiny  # why\r\n"},
        {"requirements_test.txt": "tiny\n".encode("utf-16")},
        {"tests/requirements.txt": "tiny\n"},
    ],
    ids=["include-group", "own extra", "uv", "folder", "utf-16", "in tests"],
)
def test_each_of_those_places_is_enough_for_an_install(rig, files):
    rig.put({**files, "tests/test_a.py": passes("tiny")})
    with open_read_only(rig.root) as store:
        (found,) = find_projects(Tree(store, store.files_on_disk()), Settings())
    assert found.installation.description.endswith("uv installs tiny")


@pytest.mark.parametrize(
    ("files", "built"),
    [
        ({"setup.py": "setup(install_requires=[], extras_require={'testing': [], 'docs': []})"}, ".[testing]"),
        ({"setup.cfg": "[options]\ninstall_requires = a\n[options.extras_require]\ndev = b\n"}, ".[dev]"),
        ({"pyproject.toml": '[project]\ndynamic = ["dependencies"]\n'}, "."),
    ],
)
def test_a_project_whose_build_knows_its_needs_is_installed_with_its_test_extra(files, built):
    assert needs_of("", files, lambda path: files.get(path, "")).built == built


@pytest.mark.parametrize(
    ("groups", "declared"),
    [
        ('test = ["a", {include-group = "More_Tools"}]\nmore-tools = ["b"]', ["a", "b"]),
        ('test = ["p[fast]"]', ["c"]),
        ('test = ["a", "b >=", 1, {include-group = "absent"}, {include-group = 2}, {}]', ["a"]),
        ('test = ["a"]\ndocs = "b"\nDocs = []', ["a"]),
        ('test = "a"', []),
        ('test = [{include-group = "b"}]\nb = [{include-group = "test"}]', []),
    ],
)
def test_dependency_groups_are_resolved_and_what_is_half_written_counts_as_absent(groups, declared):
    manifest = f'[project]\nname = "p"\noptional-dependencies.fast = ["c"]\n[dependency-groups]\n{groups}\n'
    files = {"pyproject.toml": manifest}
    assert needs_of("", files, lambda path: files.get(path, "")).declared == declared


@pytest.mark.parametrize("setting", ["pip.conf", "user's uv.toml", "uv.toml", "tool.uv", "requirements"])
async def test_a_private_name_goes_only_to_the_index_that_is_configured(
    rig, index, home, tmp_path, monkeypatch, setting
):
    with Index(tmp_path / "private") as private:
        private.offer("secret")
        table = f'url = "{private.url}"\ndefault = true\n'
        files = {"pyproject.toml": project("p", "secret"), "test_a.py": passes("secret")}
        if setting == "pip.conf":
            monkeypatch.delenv("PIP_INDEX_URL")
            monkeypatch.delenv("PIP_CONFIG_FILE")
            rig.put({".config/pip/pip.conf": f"[global]\nindex-url = {private.url}\n"}, home)
        elif setting == "user's uv.toml":
            rig.put({".config/uv/uv.toml": f"[[index]]\n{table}"}, home)
        elif setting == "uv.toml":
            files["uv.toml"] = f"[[index]]\n{table}"
        elif setting == "tool.uv":
            files["pyproject.toml"] += f"[[tool.uv.index]]\n{table}"
        else:
            files["requirements.txt"] = f"--index-url {private.url}\nsecret\n"
        rig.project(files)
        allowed = [] if setting in ("pip.conf", "user's uv.toml") else [f"localhost:{private.server_port}"]
        await rig.run(shell("cat ~/.config/uv/uv.toml"), complete(), allow_host=allowed, **INSTALLING)
    assert rig.state.passing
    assert private.asked == {"secret"}
    assert not index.asked
    assert private.url not in rig.texts[0]


async def test_a_uv_workspace_shares_an_environment_and_its_lock_file_follows_a_new_dependency(rig, index):
    index.offer("old", "new")
    workspace = f'[tool.uv.workspace]\nmembers = ["libs/*"]\n[[tool.uv.index]]\nurl = "{index.url}"\ndefault = true\n'
    member = project("one", "old", more='requires-python = ">=3.11"\n')
    rig.project({"pyproject.toml": workspace, "libs/one/pyproject.toml": member, "libs/one/test_a.py": passes("old")})
    subprocess.run([find_uv_bin(), "lock", "--quiet", "--python", sys.executable], cwd=rig.root, check=True)
    index.offer("old", version="2.0")
    change = [edit("libs/one/pyproject.toml", "'old'", "'old', 'new'"), write("libs/one/test_b.py", passes("new"))]
    await rig.run(
        complete(),
        [*change, shell("python -c 'import old; print(old.VERSION)'")],
        complete(),
        names="ab",
        dirty=True,
        **INSTALLING,
    )
    assert rig.state.history.files_of("i1") == []
    assert b'name = "new"' in rig.files()["uv.lock"]
    assert len(rig.state.passing) == 2
    assert "\n1.0\n" in f"\n{rig.texts[2]}"


@pytest.mark.parametrize(
    ("manager", "files", "call"),
    [
        (
            "poetry",
            {"pyproject.toml": '[tool.poetry.group.test]\noptional = true\ndependencies = {tiny = "^1"}\n'},
            "install --no-interaction --no-root --with=test",
        ),
        ("pipenv", {"Pipfile": '[dev-packages]\ntiny = "*"\n', "Pipfile.lock": "{}"}, "sync --dev"),
    ],
)
async def test_a_project_is_installed_by_its_own_manager(rig, tmp_path, monkeypatch, manager, files, call):
    """The manager is a stand-in that installs only when it is called as it must be."""
    install = 'cd "$VIRTUAL_ENV"/lib/*/site-packages && touch tiny.py'
    lock = {"poetry": "poetry.lock", "pipenv": "Pipfile.lock"}[manager]
    executable(tmp_path / "tools" / manager, f'touch {lock}\n[ "$*" != "{call}" ] || {{ {install}; }}')
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    rig.project({**files, "test_a.py": passes("tiny")})
    await rig.run(complete(), **INSTALLING)
    assert rig.state.passing
    assert not rig.state.history.commits


@pytest.mark.parametrize(
    ("files", "settings", "named"),
    [
        ({".python-version": "3.99\r\n"}, {}, ".python-version asks for Python 3.99"),
        ({"pyproject.toml": project(more='requires-python = ">=3.99"\n')}, {}, "Python >=3.99"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.99"\n'}, {}, "Python ^3.99"),
        ({}, {"python": "3.99"}, "--python asks for Python 3.99"),
        ({}, {"python": "/no/such/python"}, "neither a version"),
    ],
)
async def test_a_python_that_is_not_installed_is_named_before_any_building(rig, few_pythons, files, settings, named):
    rig.project({**files, "test_a.py": passes()})
    await rig.run(complete(), halt="checks" if settings else "question", **CHECKED, **settings)
    assert named in (rig.state.position.halt.reason if settings else rig.finding)
    assert not rig.state.registry.started


@pytest.mark.thorough
async def test_the_version_that_a_project_asks_for_is_the_one_that_runs(rig):
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    if not (other := interpreters.find(interpreters.at_least(f">=3.11,!={own}.*"), rig.root)):
        pytest.skip("needs a second Python")
    test = f"import sys\n\n\ndef test_it():\n    assert sys.version_info.minor == {other.version.minor}\n"
    rig.project({".python-version": f"3.{other.version.minor}.99\n", "test_a.py": test})
    await rig.run(complete(), **CHECKED)
    assert rig.state.passing


UNITTESTS = """import unittest

import m


class Sizes(unittest.TestCase):
    def test_size(self):
        for _ in range(2):
            with self.subTest():
                self.assertEqual(m.SIZE, 1)

    def test_other(self):
        unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: 1 / 0))

    @unittest.skip("later")
    def test_later(self):
        pass
"""
RUNNER = "# As Django's does\nimport unittest\n\nunittest.main('shop.tests', argv=['x'])\n"


@pytest.mark.parametrize(
    "files", [{}, {"manage.py": RUNNER}, {"runtests.py": RUNNER}], ids=["pytest", "manage", "runtests"]
)
@pytest.mark.sweep
async def test_tests_py_is_run_by_the_projects_own_runner_with_per_test_results(rig, files):
    files = {f"site/{name}": text for name, text in files.items()}
    rig.project(
        {
            **files,
            "site/requirements.txt": "",
            "site/m.py": "SIZE = 1\n",
            "site/shop/__init__.py": "",
            "site/shop/tests.py": UNITTESTS,
        }
    )
    await rig.run([edit("site/m.py", "1", "2"), CHECK, edit("site/m.py", "2", "1")], complete(), **CHECKED)
    assert rig.state.passing == {f"site/shop/tests.py::Sizes::test_{name}" for name in ("size", "other")}
    assert rig.oks == [True, False, True]
    assert "2 != 1" in rig.texts[1]


async def test_ids_do_not_depend_on_a_pytest_ini_above_the_store(rig):
    rig.project({"pytest.ini": "[pytest]\n", "app/tests/test_a.py": passes()})
    rig.root /= "app"
    await rig.run(complete(), **CHECKED)
    assert rig.state.passing == {"tests/test_a.py::test_it"}


async def test_only_a_new_type_error_blocks(rig):
    pytest.importorskip("mypy")
    others = dict.fromkeys(("package/__init__.py", "a/same.py", "b/same.py"), "")
    rig.project({"pyproject.toml": "[tool.mypy]\n", "m.py": "old: int = ''\n", **others})
    site = make_venv(rig.root / ".venv", "unused")
    (site / "tools.pth").write_text(sysconfig.get_path("purelib"))
    (script := rig.root / ".venv/bin/mypy").write_text(
        "#!python\nfrom mypy.__main__ import console_entry\nconsole_entry()\n"
    )
    script.chmod(0o755)
    await rig.run(
        [edit("m.py", "old", "new: str = 1\nold"), CHECK, edit("m.py", "= 1", "= 'one'")], complete(), **CHECKED
    )
    assert rig.oks == [True, False, True]
    assert "m.py:1" in rig.texts[1]
    assert "m.py:2" not in rig.texts[1]
    assert results_of(rig)["mypy"].is_known_failure


async def test_a_configured_tool_that_is_missing_is_reported_and_does_not_block(rig, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    rig.project({"pyrightconfig.json": "{}", "test_a.py": passes()})
    await rig.run(complete(), **CHECKED)
    assert results_of(rig)["pyright"].status == "not_run"
    assert rig.state.passing


async def test_a_dependency_that_is_dropped_is_gone_from_the_users_environment_unless_another_needs_it(rig):
    tests = {f"test_{name}.py": passes(name) for name in ("dropped", "indirect")}
    rig.project({"requirements.txt": "dropped\nindirect\nkept\n", **tests})
    site = make_venv(rig.root / ".venv", "dropped", "indirect", "kept")
    rig.put({"kept-1.0.dist-info/METADATA": "Name: kept\nRequires-Dist: indirect\n"}, site)
    turns = [edit("requirements.txt", "dropped\nindirect\n", ""), CHECK, edit("requirements.txt", "", "dropped\n")]
    await rig.run(turns, complete(), **CHECKED)
    assert rig.oks == [True, False, True]
    assert "1 failed, 1 passed" in rig.texts[1]
    assert not rig.asked


async def test_a_test_dependency_that_the_users_environment_lacks_is_named_and_added_beside_it(rig, index):
    index.offer("plugin")
    rig.project({"requirements.txt": "private\n", "requirements-test.txt": "plugin\n", "test_a.py": passes("plugin")})
    make_venv(rig.root / ".venv", "private")
    await rig.run(complete(), **INSTALLING)
    assert rig.state.passing
    assert index.asked == {"plugin"}
    assert "it lacks plugin" in (await rig.session.overview())[0]


@pytest.mark.parametrize(
    ("old", "new", "is_same"), [("1.0", "1.1", True), ("'a'", "'b'", False), ("'t'", "'u'", False)]
)
def test_only_what_decides_an_install_counts_as_a_change_to_setup_py(old, new, is_same):
    script = "NEEDS = ['a']\nV = '1.0'\nsetup(version=V, install_requires=NEEDS, extras_require={'test': ['t']})\n"
    before, after = (
        needs_of("", [], lambda path, text=text: text if path == "setup.py" else "")
        for text in (script, script.replace(old, new))
    )
    assert (before.install_inputs == after.install_inputs) == is_same


async def test_a_lock_file_that_git_ignores_is_left_there(rig, tmp_path, monkeypatch):
    executable(tmp_path / "tools/poetry", "true")
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    manifest = '[tool.poetry.dependencies]\ntiny = "^1"\n'
    rig.project({"pyproject.toml": manifest, ".gitignore": "*.lock", "poetry.lock": "mine", "test_a.py": passes()})
    await rig.run(complete(), **INSTALLING)
    assert rig.files()["poetry.lock"] == b"mine"


@pytest.mark.parametrize(("wanted", "asked"), [("both", set()), ("both==2.0", {"both"})])
@pytest.mark.thorough
async def test_a_version_that_pips_extra_index_lacks_comes_from_the_main_one(rig, index, tmp_path, wanted, asked):
    index.offer("both", version="2.0")
    with Index(tmp_path / "extra") as extra:
        extra.offer("both")
        rig.project({"requirements.txt": f"--extra-index-url {extra.url}\n{wanted}\n", "test_a.py": passes("both")})
        await rig.run(complete(), allow_host=f"localhost:{extra.server_port}", **INSTALLING)
    assert rig.state.passing
    assert index.asked == asked


async def test_pip_in_a_recipe_takes_a_version_from_any_of_pips_indexes(rig, index, tmp_path, monkeypatch):
    index.offer("both", version="2.0")
    with Index(tmp_path / "extra") as extra:
        extra.offer("both")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)
        rig.project({"l2mac.toml": 'install = ["pip install both==2.0"]', "test_a.py": passes("both")})
        await rig.run(complete(), **INSTALLING)
    assert rig.state.passing


async def test_a_tool_whose_install_fails_says_why_and_is_not_tried_at_every_round(rig, index, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    rig.project({"mypy.ini": "[mypy]\n", "m.py": ""})
    await rig.run(CHECK, complete(), **INSTALLING)
    assert "its install failed" in rig.texts[0]
    assert "No solution" in rig.texts[0]
    assert "".join(signal.text for signal in rig.signals if isinstance(signal, Output)).count("No solution") == 1
