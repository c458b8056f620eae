"""The checks of one Python project, from its files and its settings."""

import posixpath
import re
import shlex
from contextlib import suppress
from typing import Any

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import ini, table
from l2mac_tui.evaluator.projects.project import is_aside, is_sample
from l2mac_tui.evaluator.projects.python.needs import BrokenManifest, load_manifest
from l2mac_tui.evaluator.projects.python.pre_commit import hook_arguments, hook_packages
from l2mac_tui.evaluator.tree import Tree, inside, upward, within

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?/[^/]*|tests|conftest)\.py$")
_PYTEST = "pytest -q --tb=short --continue-on-collection-errors --maxfail=0"
_SETS_DJANGO_UP = re.compile(r"pytest.django|DJANGO_SETTINGS_MODULE|django\.setup\(|settings\.configure\(")
_TOOLING = ("setup.py", "noxfile.py", "manage.py", "scripts", "tools", "bin", "benchmarks", "migrations", "alembic")
# These need a path, and have another name for the concise form, which is their default.
_OLD_RUFF = ("ruff==0.1.", "ruff==0.2.", "ruff==0.3.", "ruff==0.4.")
_GET_IT = "--allow-network installs it"


def pyproject_of(tree: Tree, folder: str) -> dict[str, Any]:
    with suppress(BrokenManifest):
        return load_manifest(tree.text, posixpath.join(folder, "pyproject.toml"))
    return {}


def _mypy_settings(tree: Tree, folder: str) -> tuple[str, dict[str, Any]] | None:
    """The nearest file that has them, as mypy itself would find it."""
    for above in upward(folder):
        for name in ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"):
            path = posixpath.join(above, name)
            sections = table(pyproject_of(tree, above), "tool") if name == "pyproject.toml" else ini(tree.text(path))
            if "mypy" in sections:
                return path, table(sections, "mypy")
    return None


class ProjectChecks:
    def __init__(self, tree: Tree, folder: str, sources: list[str], projects: list[str], required: list[str]) -> None:
        self._tree = tree
        self._folder = folder
        self._required = " ".join(required).lower()
        self._sources = [inside(path, folder) for path in sources]
        self._inner = [inside(other, folder) for other in projects if other != folder and within(other, folder)]
        self._tools = table(pyproject_of(tree, folder), "tool")
        self._sections = {**ini(self._text("tox.ini")), **ini(self._text("setup.cfg"))}

    def _text(self, name: str) -> str:
        return self._tree.text(posixpath.join(self._folder, name))

    def _has(self, *names: str) -> bool:
        return self._tree.has(self._folder, *names)

    def all(self) -> list[Check]:
        return [*self._tests(), *self._types(), *self._lint()]

    def _pytest_settings(self) -> str:
        files = map(self._text, ("pytest.ini", ".pytest.ini", "pytest.toml"))
        tables = (self._tools.get("pytest"), *map(self._sections.get, ("pytest", "tool:pytest")))
        return "".join(str(part) for part in (*files, *tables) if part)

    def _tests(self) -> list[Check]:
        files = [path for path in self._sources if _TEST_FILE.search(path)]
        files += ["test.py"] if "def test" in self._text("test.py") else []
        settings = self._pytest_settings()
        conftests = [path for path in files if path.endswith("conftest.py")]

        def check(tool: str, command: str) -> Check:
            return Check(tool, command, "tests", self._folder, reports_each_test=True, test_files=len(files))

        if not (files or self._has("pytest.ini") or "python_files" in settings):
            return []
        for script in () if settings or conftests else ("runtests.py", "tests/runtests.py", "run_tests.py"):
            if self._has(script):
                return [check(script, f"python {script}")]
        is_django = "django" in self._text("manage.py").lower()
        if is_django and not _SETS_DJANGO_UP.search(" ".join([self._required, settings, *map(self._text, conftests)])):
            # pytest could not run Django's tests here, and Django's runner passes over plain functions.
            plain = [path for path in files if self._has_only_plain_tests(path)]
            functions = [check("pytest", f"{_PYTEST} -- {shlex.join(plain)}")] if plain else []
            return [check("manage.py test", "python manage.py test --noinput"), *functions]
        options = [f"--ignore={inner}" for inner in self._inner]
        unusual = sorted({posixpath.basename(path) for path in files} & {"test.py", "tests.py"})
        if unusual and "python_files" not in settings:
            options += ["-o", f"python_files=test_*.py *_test.py {' '.join(unusual)}"]
        return [check("pytest", f"{_PYTEST} {shlex.join(options)}")]

    def _has_only_plain_tests(self, path: str) -> bool:
        text = self._text(path)
        return bool(re.search(r"^def test", text, re.MULTILINE)) and not re.search("django|TestCase", text)

    def _types(self) -> list[Check]:
        if found := _mypy_settings(self._tree, self._folder):
            return self._mypy(*found)
        if ("pyright" in self._tools or self._has("pyrightconfig.json")) and (self._sources or self._inner):
            return [Check("pyright", "pyright", "static", self._folder, if_missing="add it to the dependencies")]
        return []

    def _mypy(self, file: str, settings: dict[str, Any]) -> list[Check]:
        config = shlex.quote(posixpath.relpath(file, self._folder or "."))
        command = f'mypy --python-executable "$VIRTUAL_ENV/bin/python" --no-pretty --config-file {config}'
        command += self._hook_arguments("mypy")
        if settings.keys() & {"files", "packages", "modules"}:
            if posixpath.dirname(file) != self._folder:
                return []  # it runs where the settings are
        elif targets := self._typed_code():
            command += f" {shlex.join(targets)}"
            if not all(top == "src" or top.endswith(".py") or self._has(f"{top}/__init__.py") for top in targets):
                command = f"MYPYPATH=src {command} --explicit-package-bases"  # or two files of one name would stop it
        else:
            return []
        return [Check("mypy", command, "static", self._folder, if_missing=_GET_IT)]

    def _typed_code(self) -> list[str]:
        """Where the settings do not say what to check: all but tests and tooling, which are seldom typed."""
        tops = {path.partition("/")[0] for path in self._sources}
        code = (top for top in tops if not is_aside(top) and not _TEST_FILE.search(top))
        return sorted(top for top in code if top not in _TOOLING or self._has(f"{top}/__init__.py"))

    def _lint(self) -> list[Check]:
        if "ruff" in self._tools or self._has("ruff.toml", ".ruff.toml"):
            command = f"ruff check{self._hook_arguments('ruff')} --no-fix --no-fix-only --no-cache"
            if any(pin.startswith(_OLD_RUFF) for pin in hook_packages(self._tree, self._folder, "ruff")):
                command = f"unset RUFF_OUTPUT_FORMAT; {command} ."
            return [Check("ruff", command, "static", self._folder)]
        if "flake8" in self._sections or self._has(".flake8"):
            tops = {path.partition("/")[0] for path in self._sources if not is_sample(posixpath.dirname(path))}
            command = f"flake8{self._hook_arguments('flake8')} -- {shlex.join(sorted(tops))}"
            return [Check("flake8", command, "static", self._folder, if_missing=_GET_IT)]
        return []

    def _hook_arguments(self, tool: str) -> str:
        return "".join(f" {shlex.quote(word)}" for word in hook_arguments(self._tree, self._folder, tool))
