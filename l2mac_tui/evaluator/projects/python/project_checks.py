"""Finds the checks of one Python project, from its files and its settings."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import ini, table
from l2mac_tui.evaluator.projects.project import is_sample, is_sample_or_tests
from l2mac_tui.evaluator.projects.python.pre_commit import hook_arguments, hook_packages
from l2mac_tui.evaluator.projects.python.pyproject import pyproject_of
from l2mac_tui.evaluator.tree import Tree, folder_of, inside, name_of, nearest, upward, within

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?/[^/]*|tests|conftest)\.py$")
_PYTEST = "pytest -q --tb=short --continue-on-collection-errors --maxfail=0"
_SETS_DJANGO_UP = re.compile(r"pytest.django|DJANGO_SETTINGS_MODULE|django\.setup\(|settings\.configure\(")
_TOOLING = ("setup.py", "noxfile.py", "manage.py", "scripts", "tools", "bin", "benchmarks", "migrations", "alembic")
# These versions need a path, and have another name for the concise output format, which is their default.
_OLD_RUFF = ("ruff==0.1.", "ruff==0.2.", "ruff==0.3.", "ruff==0.4.")
_HOW_TO_INSTALL = "--allow-network installs it"


@dataclass
class Sources:
    """A project's Python files. All paths are relative to the store."""

    by_folder: dict[str, Sequence[str]] = field(default_factory=dict)
    possible_tests: list[str] = field(default_factory=list)


def sources_by_project(tree: Tree, project_folders: Collection[str]) -> defaultdict[str, Sources]:
    """Give each Python file to the nearest project above it, or else to the top folder."""
    sources: defaultdict[str, Sources] = defaultdict(Sources)
    owners = {}
    for folder, paths in tree.paths.grouped(_python_folder).items():
        owners[folder] = nearest(folder, project_folders) or ""
        sources[owners[folder]].by_folder[folder] = paths
    for path in tree.paths.matching(_is_test_file):
        if path.endswith(".py"):
            sources[owners[folder_of(path)]].possible_tests.append(path)
    return sources


def _python_folder(path: str) -> str | None:
    if path.endswith(".py"):
        return folder_of(path)
    return None


def _is_test_file(path: str) -> bool:
    return "test" in path and bool(_TEST_FILE.search(path))  # the first condition is quicker, and settles most paths


def _mypy_settings(tree: Tree, folder: str) -> tuple[str, dict[str, Any]] | None:
    """Return the nearest file with mypy's settings, as mypy itself would find it, and those settings."""
    for above in upward(folder):
        for name in ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"):
            path = posixpath.join(above, name)
            sections = table(pyproject_of(tree, above), "tool") if name == "pyproject.toml" else ini(tree.text(path))
            if "mypy" in sections:
                return path, table(sections, "mypy")
    return None


class ProjectChecks:
    def __init__(self, tree: Tree, folder: str, sources: Sources, projects: list[str], required: list[str]) -> None:
        """`projects` are the folders of all Python projects, and `required` is what this one's tests need."""
        self._tree = tree
        self._folder = folder
        self._required = " ".join(required).lower()
        self._sources = sources
        self._inner_projects = [
            inside(other, folder) for other in projects if other != folder and within(other, folder)
        ]
        self._tools = table(pyproject_of(tree, folder), "tool")
        self._sections = {**ini(self._text("tox.ini")), **ini(self._text("setup.cfg"))}

    def all(self) -> list[Check]:
        return [*self._test_checks(), *self._type_checks(), *self._lint_checks()]

    def _text(self, name: str) -> str:
        return self._tree.text(posixpath.join(self._folder, name))

    def _has(self, *names: str) -> bool:
        return self._tree.has(self._folder, *names)

    def _top_level_code(self, *, with_samples: bool) -> set[str]:
        """Return the names, directly in the project's folder, of its Python files and of the folders that have some."""
        names: set[str] = set()
        for folder, paths in self._sources.by_folder.items():
            if folder == self._folder:
                names.update(map(name_of, paths))
                continue
            subfolder = inside(folder, self._folder)
            if with_samples or not is_sample(subfolder):
                names.add(subfolder.partition("/")[0])
        return names

    def _test_files(self) -> list[str]:
        # The names of the folders above the project do not make its files tests.
        paths = [inside(path, self._folder) for path in self._sources.possible_tests]
        files = [path for path in paths if _is_test_file(path)]
        if "def test" in self._text("test.py"):
            files.append("test.py")
        return files

    def _pytest_settings(self) -> str:
        """Return the text of pytest's settings, from every file that can have them."""
        parts: list[object] = [self._text(name) for name in ("pytest.ini", ".pytest.ini", "pytest.toml")]
        parts += [self._tools.get("pytest"), self._sections.get("pytest"), self._sections.get("tool:pytest")]
        return "".join(str(part) for part in parts if part)

    def _test_checks(self) -> list[Check]:
        files = self._test_files()
        checks = []
        for tool, command in self._test_commands(files).items():
            checks.append(Check(tool, command, "tests", self._folder, reports_each_test=True, test_files=len(files)))
        return checks

    def _test_commands(self, files: list[str]) -> dict[str, str]:
        """Return the commands that run the tests, by the name of their tool."""
        settings = self._pytest_settings()
        if not (files or self._has("pytest.ini") or "python_files" in settings):
            return {}
        conftests = [path for path in files if path.endswith("conftest.py")]
        if not settings and not conftests:
            for script in ("runtests.py", "tests/runtests.py", "run_tests.py"):
                if self._has(script):
                    return {script: f"python {script}"}

        if self._needs_djangos_runner(settings, conftests):
            commands = {"manage.py test": "python manage.py test --noinput"}
            # Django's runner does not run plain functions.
            plain_files = [path for path in files if self._has_only_plain_tests(path)]
            if plain_files:
                commands["pytest"] = f"{_PYTEST} -- {shlex.join(plain_files)}"
            return commands

        options = [f"--ignore={inner}" for inner in self._inner_projects]
        unusual_names = sorted({name_of(path) for path in files} & {"test.py", "tests.py"})
        if unusual_names and "python_files" not in settings:
            options += ["-o", f"python_files=test_*.py *_test.py {' '.join(unusual_names)}"]
        return {"pytest": f"{_PYTEST} {shlex.join(options)}"}

    def _needs_djangos_runner(self, pytest_settings: str, conftests: list[str]) -> bool:
        """Tell whether this is a Django project in which nothing sets Django up for pytest."""
        if "django" not in self._text("manage.py").lower():
            return False
        texts = [self._required, pytest_settings, *map(self._text, conftests)]
        return not _SETS_DJANGO_UP.search(" ".join(texts))

    def _has_only_plain_tests(self, path: str) -> bool:
        text = self._text(path)
        return bool(re.search(r"^def test", text, re.MULTILINE)) and not re.search("django|TestCase", text)

    def _type_checks(self) -> list[Check]:
        found = _mypy_settings(self._tree, self._folder)
        if found:
            settings_file, settings = found
            return self._mypy_checks(settings_file, settings)
        uses_pyright = "pyright" in self._tools or self._has("pyrightconfig.json")
        if uses_pyright and (self._sources.by_folder or self._inner_projects):
            return [Check("pyright", "pyright", "static", self._folder, if_missing="add it to the dependencies")]
        return []

    def _mypy_checks(self, settings_file: str, settings: dict[str, Any]) -> list[Check]:
        config = shlex.quote(posixpath.relpath(settings_file, self._folder or "."))
        command = f'mypy --python-executable "$VIRTUAL_ENV/bin/python" --no-pretty --config-file {config}'
        command += self._hook_arguments("mypy")
        if settings.keys() & {"files", "packages", "modules"}:
            if folder_of(settings_file) != self._folder:
                return []  # mypy runs where the settings are
        else:
            targets = self._default_mypy_targets()
            if not targets:
                return []
            command += f" {shlex.join(targets)}"
            if any(self._is_plain_folder(name) for name in targets):
                # Without this, two files with the same name would stop mypy.
                command = f"MYPYPATH=src {command} --explicit-package-bases"
        return [Check("mypy", command, "static", self._folder, if_missing=_HOW_TO_INSTALL)]

    def _default_mypy_targets(self) -> list[str]:
        """Return all code but tests and tooling, which are seldom typed."""
        targets = []
        for name in sorted(self._top_level_code(with_samples=True)):
            is_tooling = name in _TOOLING and not self._has(f"{name}/__init__.py")
            if not (is_tooling or is_sample_or_tests(name) or _is_test_file(name)):
                targets.append(name)
        return targets

    def _is_plain_folder(self, name: str) -> bool:
        """Tell whether it is a folder, but neither a package nor src."""
        return name != "src" and not name.endswith(".py") and not self._has(f"{name}/__init__.py")

    def _lint_checks(self) -> list[Check]:
        if "ruff" in self._tools or self._has("ruff.toml", ".ruff.toml"):
            command = f"ruff check{self._hook_arguments('ruff')} --no-fix --no-fix-only --no-cache"
            if any(pin.startswith(_OLD_RUFF) for pin in hook_packages(self._tree, self._folder, "ruff")):
                command = f"unset RUFF_OUTPUT_FORMAT; {command} ."
            return [Check("ruff", command, "static", self._folder)]
        if "flake8" in self._sections or self._has(".flake8"):
            targets = sorted(self._top_level_code(with_samples=False))
            command = f"flake8{self._hook_arguments('flake8')} -- {shlex.join(targets)}"
            return [Check("flake8", command, "static", self._folder, if_missing=_HOW_TO_INSTALL)]
        return []

    def _hook_arguments(self, tool: str) -> str:
        """Return the options of the tool's pre-commit hook, each with a space before it."""
        return "".join(f" {shlex.quote(word)}" for word in hook_arguments(self._tree, self._folder, tool))
