"""Finds Python projects, and says how each is checked."""

import posixpath
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import ini, strings, table
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project, is_aside, is_sample, own_folders
from l2mac_tui.evaluator.projects.python.choice import NoInterpreter
from l2mac_tui.evaluator.projects.python.installation import PythonInstallation
from l2mac_tui.evaluator.projects.python.needs import REQUIREMENTS_FILE, BrokenManifest, Needs, load_manifest, needs_of
from l2mac_tui.evaluator.tree import Tree, nearest, upward, within

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pytest.ini", "tox.ini", "manage.py")
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?/[^/]*|tests|conftest)\.py$")
_PYTEST = "pytest -q --tb=short --continue-on-collection-errors --maxfail=0"
_GET_IT = "--allow-network installs it"


def find(tree: Tree, settings: Settings) -> list[Project]:
    listed = [path for path in tree.files if "requirements" in path or path.endswith(".lock")]
    folders = {folder for folder in own_folders(tree, *_MANIFESTS) if not tree.has(folder, "__init__.py") or not folder}
    for path in listed:
        folder = posixpath.dirname(path)
        folder = posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder
        if REQUIREMENTS_FILE.fullmatch(posixpath.relpath(path, folder or ".")) and not is_aside(folder):
            folders.add(folder)
    sources = defaultdict(list)
    for path in tree.files:
        if path.endswith(".py"):
            sources[nearest(posixpath.dirname(path), folders) or ""].append(path)
    if sources.get(""):
        folders.add("")

    needs: dict[str, Needs] = {}
    broken: dict[str, Problem] = {}
    for folder in folders:
        try:
            needs[folder] = needs_of(folder, listed, tree.text)
        except BrokenManifest as error:
            needs[folder], broken[folder] = Needs(), Problem(str(error))
    homes = {folder: folder if folder in broken else _installed_from(tree, folder, needs) for folder in sorted(folders)}
    checks = {
        folder: _Checks(tree, folder, sources[folder], sorted(folders), needs[home].required).all()
        for folder, home in homes.items()
    }
    projects = []
    for home in dict.fromkeys(homes.values()):
        members = {folder: needs[folder].name for folder in homes if homes[folder] == home}
        tools = [
            check.tool for folder in members for check in checks[folder] if check.tool in ("pytest", "mypy", "flake8")
        ]
        installation = Installation()
        try:
            if home not in broken:
                now = _together([needs[home], *(needs[folder] for folder in members if folder != home)])
                before = _together([_before(tree, folder, listed) for folder in dict.fromkeys([home, *members])])
                installation = PythonInstallation(tree, home, members, now, before, tools, settings.python)
        except NoInterpreter as error:
            broken[home] = Problem(str(error))
        if home in broken:
            installation.description, installation.problem = "Python", broken[home]
        projects += [Project(folder, "python", installation, checks[folder], name) for folder, name in members.items()]
    return projects


def _before(tree: Tree, folder: str, listed: list[str]) -> Needs:
    with suppress(BrokenManifest):
        return needs_of(folder, [path for path in listed if tree.existed(path)], tree.original)
    return Needs()


def _together(members: list[Needs]) -> Needs:
    """A workspace's needs are its root's, and change when a member's do."""
    root, *others = members
    names = {member.name for member in members}
    for member in others:
        root = replace(
            root,
            main=[*root.main, *(line for line in member.main if line not in names)],
            declared=[*root.declared, *member.declared],
            groups=list(dict.fromkeys([*root.groups, *member.groups])),
        )
    return root


def _pyproject(tree: Tree, folder: str) -> dict[str, Any]:
    with suppress(BrokenManifest):
        return load_manifest(tree.text, posixpath.join(folder, "pyproject.toml"))
    return {}


def _installed_from(tree: Tree, folder: str, needs: dict[str, Needs]) -> str:
    """Its workspace's root; or the nearest folder, itself included, that says what is needed."""
    for above in list(upward(folder))[1:]:
        workspace, name = (
            table(_pyproject(tree, above), "tool", "uv", "workspace"),
            posixpath.relpath(folder, above or "."),
        )
        is_member, is_excluded = (
            any(fnmatch(name, posixpath.normpath(pattern)) for pattern in strings(workspace, key))
            for key in ("members", "exclude")
        )
        if is_member and not is_excluded and above in needs:
            return above
    stating = {above for above, each in needs.items() if each.required or each.built or each.name or each.python}
    home = nearest(folder, stating)
    return folder if home is None else home


class _Checks:
    def __init__(self, tree: Tree, folder: str, sources: list[str], projects: list[str], required: list[str]) -> None:
        self._tree, self._folder, self._required = tree, folder, " ".join(required).lower()
        self._sources = [posixpath.relpath(path, folder or ".") for path in sources]
        self._inner = [
            posixpath.relpath(other, folder or ".") for other in projects if other != folder and within(other, folder)
        ]
        self._tools = table(_pyproject(tree, folder), "tool")
        self._sections = {**ini(self._text("tox.ini")), **ini(self._text("setup.cfg"))}

    def _text(self, name: str) -> str:
        return self._tree.text(posixpath.join(self._folder, name))

    def _has(self, *names: str) -> bool:
        return self._tree.has(self._folder, *names)

    def all(self) -> list[Check]:
        return [*self._tests(), *self._types(), *self._lint()]

    def _tests(self) -> list[Check]:
        files = [path for path in self._sources if _TEST_FILE.search(path)]
        config = self._text("pytest.ini") + self._text(".pytest.ini") + self._text("pytest.toml")
        config += "".join(
            str(part)
            for part in (self._tools.get("pytest"), *map(self._sections.get, ("pytest", "tool:pytest")))
            if part
        )
        uses_pytest = bool(config) or any(path.endswith("conftest.py") for path in files)
        if self._has("manage.py"):  # Django's tests need pytest-django, or else Django's own runner
            uses_pytest = "pytest-django" in self._required or "DJANGO_SETTINGS_MODULE" in config + self._text(
                "conftest.py"
            )

        def check(tool: str, command: str) -> list[Check]:
            return [Check(tool, command, "tests", self._folder, reports_each_test=True, test_files=len(files))]

        if not files and not self._has("pytest.ini"):
            return []
        for script in () if uses_pytest else ("runtests.py", "tests/runtests.py", "run_tests.py"):
            if self._has(script):
                return check(script, f"python {script}")
        if self._has("manage.py") and not uses_pytest:
            return check("manage.py test", "python manage.py test --noinput")
        options = [f"--ignore={inner}" for inner in self._inner]
        if "python_files" not in config and any(posixpath.basename(path) == "tests.py" for path in files):
            options += ["-o", "python_files=test_*.py *_test.py tests.py"]
        return check("pytest", f"{_PYTEST} {shlex.join(options)}")

    def _types(self) -> list[Check]:
        own = {**ini(self._text(".mypy.ini")), **ini(self._text("mypy.ini"))}
        configs = [found["mypy"] for found in (own, self._tools, self._sections) if "mypy" in found]
        if configs and self._sources:
            targets = [] if table(configs[0]).keys() & {"files", "packages", "modules"} else self._packages()
            command = f'mypy --python-executable "$VIRTUAL_ENV/bin/python" --no-pretty {shlex.join(targets)}'
            return [Check("mypy", command, "static", self._folder, if_missing=_GET_IT)]
        if ("pyright" in self._tools or self._has("pyrightconfig.json")) and self._sources:
            return [Check("pyright", "pyright", "static", self._folder, if_missing="add it to the dependencies")]
        return []

    def _packages(self) -> list[str]:
        """`mypy .` stops at the first two files of one name, and so would check nothing."""
        tops = {path.partition("/")[0] for path in self._sources if "/" in path}
        packages = [top for top in tops if (top == "src" or self._has(f"{top}/__init__.py")) and not is_aside(top)]
        return sorted(packages) or [path for path in self._sources if "/" not in path] or ["."]

    def _lint(self) -> list[Check]:
        if "ruff" in self._tools or self._has("ruff.toml", ".ruff.toml"):
            return [Check("ruff", "ruff check --no-fix --no-fix-only --no-cache", "static", self._folder)]
        if "flake8" in self._sections or self._has(".flake8"):
            targets = sorted(
                {path.partition("/")[0] for path in self._sources if not is_sample(posixpath.dirname(path))}
            )
            return [Check("flake8", f"flake8 -- {shlex.join(targets)}", "static", self._folder, if_missing=_GET_IT)]
        return []
