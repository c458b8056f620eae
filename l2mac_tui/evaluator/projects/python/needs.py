"""Reads what a Python project needs, from whichever files it says so in."""

import ast
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from l2mac_tui.evaluator.projects.manifests import ini, string, strings, table
from l2mac_tui.evaluator.projects.python.pip_requirements import (
    INCLUDE_LINE,
    REQUIREMENTS_FILE,
    parse_requirement,
    requirement_lines,
)
from l2mac_tui.evaluator.projects.python.pyproject import (
    dependency_group,
    expand_own_extras,
    load_manifest,
    project_name,
)
from l2mac_tui.evaluator.tree import inside, within
from l2mac_tui.python_source import parse_python

# The usual names of groups, extras and requirements files, by what they are for.
_MAIN = ("", "base", "common", "main", "default", "requirements")
_PRODUCTION = ("prod", "production")
_TESTING = ("test", "tests", "testing")
_DEVELOPING = ("dev", "develop", "development", "local")
_CHECKING = ("lint", "linting", "typing", "types", "typecheck", "type-check", "mypy")
_DECIDES_INSTALL = re.compile("require|entry_points|ext_modules")  # among the settings of setuptools


@dataclass
class Needs:
    """What a project needs. Each requirement is a PEP 508 string, or a line of a requirements file."""

    name: str = ""
    python: str = ""  # the versions of Python that it allows
    main: list[str] = field(default_factory=list)  # what it needs to run at all
    declared: list[str] = field(default_factory=list)  # what its manifests say it needs to run its tests
    files: list[str] = field(default_factory=list)  # the requirements files for its tests, relative to its folder
    lines: list[str] = field(default_factory=list)  # the requirements in those files
    options: list[str] = field(default_factory=list)  # the lines about indexes and constraints in those files
    extras: list[list[str]] = field(default_factory=list)  # optional installs, each as its arguments
    groups: list[str] = field(default_factory=list)  # those for tests and checks, as options of `uv sync` or Poetry
    is_package: bool = False
    built: str = ""  # the project itself as a requirement, if only its own build knows what it needs
    manager: str = ""  # uv, poetry or pipenv, if one of them has to do the install
    opaque: list[str] = field(default_factory=list)  # other text that an install depends on

    @property
    def required(self) -> list[str]:
        return [*self.declared, *self.lines]

    @property
    def extra_words(self) -> list[str]:
        """Return the arguments of all the optional installs."""
        words = []
        for arguments in self.extras:
            words += arguments
        return words

    @property
    def optional(self) -> list[str]:
        """Return the requirements that the optional installs name directly, and not through a file."""
        return [word for word in self.extra_words if not word.endswith(".txt") and parse_requirement(word)]

    @property
    def install_inputs(self) -> object:
        """Return a value that differs whenever the project's dependencies do."""
        return self.required, self.options, self.extras, self.opaque


def needs_of(folder: str, paths: Collection[str], text_of: Callable[[str], str]) -> Needs:
    """Read the needs of the project in a folder, or raise BrokenManifest.

    `paths` are the store's files, of which those with "requirements" or "lock" in their path are enough.
    """

    def own_text(name: str) -> str:
        return text_of(posixpath.normpath(posixpath.join(folder, name)))

    names = sorted(inside(path, folder) for path in paths if within(path, folder))
    pyproject = load_manifest(text_of, posixpath.join(folder, "pyproject.toml"))
    pipfile = load_manifest(text_of, posixpath.join(folder, "Pipfile"))
    needs = Needs()
    _add_pyproject(needs, pyproject)
    _add_setuptools(needs, pyproject, own_text("setup.py"), own_text("setup.cfg"))
    _add_manager(needs, pyproject, pipfile, names)
    _add_requirements_files(needs, names, own_text)
    _add_test_environments(needs, pyproject, own_text("tox.ini"))
    return needs


def _required_groups(names: Collection[str]) -> list[str]:
    """Return the groups that the tests need: those for testing or, if there are none, those for development."""
    testing = [name for name in names if name in _TESTING]
    return testing or [name for name in names if name in _DEVELOPING]


def _optional_groups(names: Collection[str]) -> list[str]:
    """Return the other groups that are worth having."""
    required = _required_groups(names)
    developing = [name for name in names if name in _DEVELOPING and name not in required]
    checking = [name for name in names if name in _CHECKING]
    return developing + checking


def _add_pyproject(needs: Needs, pyproject: dict[str, Any]) -> None:
    needs.name = project_name(pyproject)
    needs.python = string(pyproject, "project", "requires-python")
    needs.is_package = "build-system" in pyproject
    needs.main += expand_own_extras(pyproject, strings(pyproject, "project", "dependencies"))
    needs.declared += needs.main

    extras = table(pyproject, "project", "optional-dependencies")
    groups = table(pyproject, "dependency-groups")
    # PDM and uv also have tables of their own, which are older than [dependency-groups].
    tool_groups = {
        **table(pyproject, "tool", "pdm", "dev-dependencies"),
        "dev": strings(pyproject, "tool", "uv", "dev-dependencies"),
    }
    tool_group_names = [name for name in tool_groups if tool_groups[name]]
    names = dict.fromkeys([*extras, *groups, *tool_group_names])
    required = _required_groups(names)
    for name in required + _optional_groups(names):
        lines = [*strings(extras, name), *dependency_group(pyproject, name), *strings(tool_groups, name)]
        lines = expand_own_extras(pyproject, lines)
        if name in required:
            needs.declared += lines
        else:
            needs.extras.append(lines)
        if name in extras:
            needs.groups.append(f"--extra={name}")
        if name in groups:
            needs.groups.append(f"--group={name}")


def _add_setuptools(needs: Needs, pyproject: dict[str, Any], setup_py: str, setup_cfg: str) -> None:
    sections = ini(setup_cfg)
    if not needs.python:
        needs.python = string(sections, "options", "python_requires") or _python_requires(setup_py)
    if not needs.name:
        needs.name = canonicalize_name(string(sections, "metadata", "name"))
    if setup_py or "metadata" in sections:
        needs.is_package = True
    install_requires = string(sections, "options", "install_requires").splitlines()
    needs.main += [line for line in install_requires if parse_requirement(line)]

    dynamic = strings(pyproject, "project", "dynamic")
    has_dynamic_dependencies = "dependencies" in dynamic or "optional-dependencies" in dynamic
    if has_dynamic_dependencies or re.search(r"install_requires|extras_require", setup_py + setup_cfg):
        needs.built = _itself_with_test_extras(pyproject, setup_py, sections)
        needs.opaque += [_deciding_code(setup_py), _deciding_settings(sections)]


def _python_requires(setup_py: str) -> str:
    stated = re.search(r"""python_requires\s*=\s*["']([^"']+)""", setup_py)
    return stated[1] if stated else ""


def _itself_with_test_extras(pyproject: dict[str, Any], setup_py: str, sections: dict[str, dict[str, str]]) -> str:
    possible_extras = re.findall(r"""["'](\w+)["']""", setup_py)
    possible_extras += table(sections, "options.extras_require")
    possible_extras += table(pyproject, "tool", "setuptools", "dynamic", "optional-dependencies")
    extras = _required_groups(dict.fromkeys(possible_extras))
    if not extras:
        return "."
    return f".[{','.join(extras)}]"


def _deciding_settings(sections: dict[str, dict[str, str]]) -> str:
    """Return the parts of a setup.cfg that decide what is installed."""
    options = {key: value for key, value in table(sections, "options").items() if _DECIDES_INSTALL.search(key)}
    whole_sections = [section for name, section in sections.items() if _DECIDES_INSTALL.search(name)]
    return str((options, whole_sections))


def _deciding_code(setup_py: str) -> str:
    """Return the parts of a setup.py that decide what is installed: not its version or its description."""
    try:
        module = parse_python(setup_py)
    except (SyntaxError, ValueError, RecursionError):
        return setup_py
    parts: list[ast.AST] = []
    used_names: set[str] = set()
    for node in ast.walk(module):
        if isinstance(node, ast.keyword) and (node.arg is None or _DECIDES_INSTALL.search(node.arg)):
            parts.append(node.value)
            used_names |= _names_in(node.value)
    if not parts:
        return setup_py
    for statement in module.body:
        names = _names_in(statement)
        if "setup" not in names and names & used_names:
            parts.append(statement)
    return "\n".join(map(ast.dump, parts))


def _names_in(code: ast.AST) -> set[str]:
    """Return the names that the code uses or defines, with those of attributes."""
    names = set()
    for node in ast.walk(code):
        for key in ("id", "attr", "name"):
            if name := getattr(node, key, None):
                names.add(name)
    return names


def _add_manager(needs: Needs, pyproject: dict[str, Any], pipfile: dict[str, Any], names: list[str]) -> None:
    poetry = table(pyproject, "tool", "poetry")
    uv = table(pyproject, "tool", "uv")
    if "uv.lock" in names or uv.keys() & {"sources", "workspace"}:
        needs.manager = "uv"
        needs.opaque += [str(uv), str(pyproject.get("dependency-groups"))]
    elif "poetry.lock" in names or poetry.keys() & {"dependencies", "group", "dev-dependencies", "source"}:
        _add_poetry(needs, poetry)
    elif pipfile:
        needs.manager = "pipenv"
        needs.python = needs.python or string(pipfile, "requires", "python_version")
        _add_package_tables(needs, table(pipfile, "packages"), [table(pipfile, "dev-packages")])


def _add_poetry(needs: Needs, poetry: dict[str, Any]) -> None:
    needs.manager = "poetry"
    needs.python = needs.python or string(poetry, "dependencies", "python")
    groups = table(poetry, "group")
    development = [table(poetry, "dev-dependencies")]
    development += [table(groups, name, "dependencies") for name in groups]
    _add_package_tables(needs, table(poetry, "dependencies"), development)

    # Poetry spells its options in another way than uv.
    options = [option.replace("--extra=", "--extras=") for option in needs.groups if option.startswith("--extra")]
    options += [f"--with={name}" for name in groups if name in (*_TESTING, *_DEVELOPING, *_CHECKING)]
    options += [f"--extras={name}" for name in _required_groups(table(poetry, "extras"))]
    needs.groups = options


def _add_package_tables(needs: Needs, main: dict[str, Any], development: list[dict[str, Any]]) -> None:
    """Add only the names. Poetry and Pipenv write versions their own way, and install them themselves."""
    needs.main += [name for name, version in main.items() if name != "python" and isinstance(version, str)]
    for packages in (main, *development):
        needs.declared += [name for name in packages if name != "python"]
    needs.opaque.append(str((main, development)))


def _add_requirements_files(needs: Needs, names: list[str], text_of: Callable[[str], str]) -> None:
    by_role: dict[str, list[str]] = {}
    for name in names:
        if found := REQUIREMENTS_FILE.fullmatch(name):
            role = found[1] or found[2] or found[3] or ""
            by_role.setdefault(role, []).append(name)
    main_files = _files_for(_MAIN, by_role) or _files_for(_PRODUCTION, by_role)
    needs.files = main_files + _files_for((*_TESTING, *_DEVELOPING), by_role)
    needs.extras += [["-r", name] for name in _files_for(_CHECKING, by_role)]

    for name in needs.files:
        for line in requirement_lines(name, text_of):
            if line.startswith("-") and not line.startswith(("-e", "--editable")):
                needs.options.append(line)
                continue
            needs.lines.append(line)
            if name in main_files:
                needs.main.append(line)
    constraints_files = [line.removeprefix("-c ") for line in needs.options if line.startswith("-c ")]
    needs.opaque += [text_of(name) for name in constraints_files]


def _files_for(roles: Iterable[str], by_role: dict[str, list[str]]) -> list[str]:
    files = []
    for role in roles:
        files += by_role.get(role, [])
    return files


def _add_test_environments(needs: Needs, pyproject: dict[str, Any], tox_ini: str) -> None:
    """Add what tox or Hatch would install, since some projects tell only those what their tests need."""
    tox_lines = string(ini(tox_ini), "testenv", "deps").replace("{toxinidir}/", "").splitlines()
    arguments = [line for line in tox_lines if parse_requirement(line)]
    for line in tox_lines:
        if include := INCLUDE_LINE.fullmatch(line):
            arguments += include.groups()
    hatch = table(pyproject, "tool", "hatch", "envs")
    for name in ("default", "hatch-test", *_TESTING):
        arguments += strings(hatch, name, "dependencies")
        arguments += strings(hatch, name, "extra-dependencies")
    if arguments:
        needs.extras.append(arguments)
