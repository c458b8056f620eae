"""What a Python project says that it needs, in whichever files it says so."""

import ast
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from l2mac_tui.evaluator.projects.manifests import ini, items, string, strings, table

REQUIREMENTS_FILE = re.compile(r"(?:(\w+)[-_.])?requirements(?:[-_./](\w+))?\.txt|(tests?)/requirements\.txt")
_TESTING = ("test", "tests", "testing")
_DEVELOPING = ("dev", "develop", "development", "local")
_CHECKING = ("lint", "linting", "typing", "types", "typecheck", "type-check", "mypy")
_FOR_INSTALLS = re.compile("require|entry_points|ext_modules")
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*+(\S+)")


class BrokenManifest(Exception):
    pass


@dataclass
class Needs:
    """Requirements are PEP 508 strings, or lines of a requirements file."""

    name: str = ""
    python: str = ""
    main: list[str] = field(default_factory=list)  # to run at all
    declared: list[str] = field(default_factory=list)  # to run its tests, from manifests
    files: list[str] = field(default_factory=list)  # and the requirements files for that, from its folder
    lines: list[str] = field(default_factory=list)  # what those files ask for
    options: list[str] = field(default_factory=list)  # their lines about indexes and constraints
    extras: list[list[str]] = field(default_factory=list)  # worth having; each is the arguments of one install
    groups: list[str] = field(default_factory=list)  # for tests and checks, as options of `uv sync` or Poetry
    is_package: bool = False
    built: str = ""  # itself as a requirement, where only its own build knows what it needs
    manager: str = ""  # uv, poetry or pipenv, where that has to do the install
    opaque: list[str] = field(default_factory=list)  # other text that an install depends on

    @property
    def required(self) -> list[str]:
        return [*self.declared, *self.lines]

    @property
    def for_development(self) -> list[str]:
        """The packages that it asks for by name, and can run without."""
        lines = [*self.required, *(word for words in self.extras for word in words if not word.endswith(".txt"))]
        return [line for line in dict.fromkeys(lines) if line not in self.main and parsed(line)]

    @property
    def statement(self) -> object:
        """Differs whenever the project's dependencies do."""
        return self.required, self.options, self.extras, self.opaque


def parsed(line: str) -> Requirement | None:
    try:
        return Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        return None


def load_manifest(text_of: Callable[[str], str], path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BrokenManifest(f"{path} is not valid TOML: {error}") from error


def needs_of(folder: str, paths: Collection[str], text_of: Callable[[str], str]) -> Needs:
    """`paths` are the store's files, of which those with "requirements" or "lock" in their path are enough."""

    def text(name: str) -> str:
        return text_of(posixpath.normpath(posixpath.join(folder, name)))

    prefix = f"{folder}/" if folder else ""
    names = sorted(path.removeprefix(prefix) for path in paths if path.startswith(prefix))
    pyproject = load_manifest(text_of, f"{prefix}pyproject.toml")
    needs = Needs()
    _from_pyproject(needs, pyproject)
    _from_setup(needs, pyproject, text("setup.py"), text("setup.cfg"))
    _from_managers(needs, pyproject, load_manifest(text_of, f"{prefix}Pipfile"), names)
    _from_files(needs, names, text)
    _from_test_environments(needs, pyproject, text)
    return needs


def _chosen(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The groups that the tests need, and those that are only worth having."""
    testing, developing, checking = ([n for n in names if n in kind] for kind in (_TESTING, _DEVELOPING, _CHECKING))
    return (testing, [*developing, *checking]) if testing else (developing, checking)


def _from_pyproject(needs: Needs, pyproject: dict[str, Any]) -> None:
    needs.name = canonicalize_name(string(pyproject, "project", "name") or string(pyproject, "tool", "poetry", "name"))
    needs.python = string(pyproject, "project", "requires-python")
    needs.is_package = "build-system" in pyproject
    extras = table(pyproject, "project", "optional-dependencies")
    groups = table(pyproject, "dependency-groups")

    def expand(entries: list[Any], seen: tuple[object, ...]) -> Iterator[str]:
        for entry in (entry for entry in entries if entry not in seen):
            if not isinstance(entry, str):
                yield from expand(items(groups, string(entry, "include-group")), (*seen, entry))
            elif (own := parsed(entry)) and canonicalize_name(own.name) == needs.name:
                yield from expand([item for name in sorted(own.extras) for item in items(extras, name)], (*seen, entry))
            else:
                yield entry

    needs.main += expand(items(pyproject, "project", "dependencies"), ())
    needs.declared += needs.main
    older = {
        **table(pyproject, "tool", "pdm", "dev-dependencies"),
        "dev": strings(pyproject, "tool", "uv", "dev-dependencies"),
    }
    required, optional = _chosen(dict.fromkeys([*extras, *groups, *(name for name in older if older[name])]))
    for name in (*required, *optional):
        wanted = list(expand([*items(extras, name), *items(groups, name), *items(older, name)], ()))
        if name in required:
            needs.declared += wanted
        else:
            needs.extras.append(wanted)
        needs.groups += [f"--{kind}={name}" for kind, known in (("extra", extras), ("group", groups)) if name in known]


def _from_setup(needs: Needs, pyproject: dict[str, Any], script: str, config: str) -> None:
    sections = ini(config)
    stated = re.search(r"""python_requires\s*=\s*["']([^"']+)""", script)
    needs.python = needs.python or string(sections, "options", "python_requires") or (stated[1] if stated else "")
    needs.name = needs.name or canonicalize_name(string(sections, "metadata", "name"))
    needs.is_package |= bool(script) or "metadata" in sections
    needs.main += [line for line in string(sections, "options", "install_requires").splitlines() if parsed(line)]
    dynamic = {"dependencies", "optional-dependencies"}.intersection(strings(pyproject, "project", "dynamic"))
    if dynamic or re.search(r"install_requires|extras_require", script + config):
        named = [*re.findall(r"""["'](\w+)["']""", script), *table(sections, "options.extras_require")]
        named += table(pyproject, "tool", "setuptools", "dynamic", "optional-dependencies")
        extras = ",".join(_chosen(dict.fromkeys(named))[0])
        needs.built = f".[{extras}]" if extras else "."
        stated_here = {key: text for key, text in table(sections, "options").items() if _FOR_INSTALLS.search(key)}
        parts = [options for name, options in sections.items() if _FOR_INSTALLS.search(name)]
        needs.opaque += [_deciding_code(script), str((stated_here, parts))]


def _deciding_code(script: str) -> str:
    """The parts of a setup.py that decide what is installed: not its version or its description."""
    try:
        module = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        return script
    keywords = (node for node in ast.walk(module) if isinstance(node, ast.keyword))
    parts: list[ast.AST] = [node.value for node in keywords if node.arg is None or _FOR_INSTALLS.search(node.arg)]
    if not parts:
        return script
    names = {name for part in parts for name in _names_in(part)}
    others = (statement for statement in module.body if "setup" not in _names_in(statement))
    return "\n".join(map(ast.dump, [*parts, *(statement for statement in others if names & _names_in(statement))]))


def _names_in(code: ast.AST) -> set[str]:
    """Those that it uses or defines, attributes among them."""
    return {name for node in ast.walk(code) for key in ("id", "attr", "name") if (name := getattr(node, key, None))}


def _from_managers(needs: Needs, pyproject: dict[str, Any], pipfile: dict[str, Any], names: list[str]) -> None:
    poetry = table(pyproject, "tool", "poetry")
    uv = table(pyproject, "tool", "uv")
    if "uv.lock" in names or uv.keys() & {"sources", "workspace"}:
        needs.manager = "uv"
        needs.opaque += [str(uv), str(pyproject.get("dependency-groups"))]
    elif "poetry.lock" in names or poetry.keys() & {"dependencies", "group", "dev-dependencies", "source"}:
        needs.manager, needs.python = "poetry", needs.python or string(poetry, "dependencies", "python")
        groups = table(poetry, "group")
        developing = [table(poetry, "dev-dependencies"), *(table(groups, name, "dependencies") for name in groups)]
        _add_tables(needs, table(poetry, "dependencies"), developing)
        needs.groups = [group for group in needs.groups if group.startswith("--extra")]
        wanted = (name for name in groups if name in (*_TESTING, *_DEVELOPING, *_CHECKING))
        needs.groups += [f"--with={name}" for name in wanted]
        needs.groups += [f"--extra={name}" for name in _chosen(table(poetry, "extras"))[0]]
        needs.groups = [group.replace("--extra=", "--extras=") for group in needs.groups]
    elif pipfile:
        needs.manager, needs.python = "pipenv", needs.python or string(pipfile, "requires", "python_version")
        _add_tables(needs, table(pipfile, "packages"), [table(pipfile, "dev-packages")])


def _add_tables(needs: Needs, main: dict[str, Any], developing: list[dict[str, Any]]) -> None:
    """Poetry and Pipenv write versions their own way, and install them themselves. Only the names are read."""
    always = [name for name, version in main.items() if name != "python" and isinstance(version, str)]
    needs.main += always
    needs.declared += [name for group in (main, *developing) for name in group if name != "python"]
    needs.opaque.append(str((main, developing)))


def _from_files(needs: Needs, names: list[str], text: Callable[[str], str]) -> None:
    by_role: dict[str, list[str]] = {}
    for name in names:
        if found := REQUIREMENTS_FILE.fullmatch(name):
            by_role.setdefault(found[1] or found[2] or found[3] or "", []).append(name)
    main = [
        name for role in ("", "base", "common", "main", "default", "requirements") for name in by_role.get(role, ())
    ]
    main = main or [name for role in ("prod", "production") for name in by_role.get(role, ())]
    needs.files = main + [name for role in (*_TESTING, *_DEVELOPING) for name in by_role.get(role, ())]
    needs.extras += [["-r", name] for role in _CHECKING for name in by_role.get(role, ())]
    for name in needs.files:
        for line in _lines_of(name, text, ()):
            is_option = line.startswith("-") and not line.startswith(("-e", "--editable"))
            (needs.options if is_option else needs.lines).append(line)
            if name in main and not is_option:
                needs.main.append(line)
    needs.opaque += [text(line.removeprefix("-c ")) for line in needs.options if line.startswith("-c ")]


def _lines_of(name: str, text: Callable[[str], str], seen: tuple[str, ...]) -> Iterator[str]:
    for written in text(name).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if found := _INCLUDE.fullmatch(line):
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2]))
            if found[1] in ("-c", "--constraint"):
                yield f"-c {other}"
            elif other not in seen:
                yield from _lines_of(other, text, (*seen, name))
        elif line:
            yield line


def _from_test_environments(needs: Needs, pyproject: dict[str, Any], text: Callable[[str], str]) -> None:
    """Some projects tell only tox or Hatch what their tests need."""
    tox = string(ini(text("tox.ini")), "testenv", "deps").replace("{toxinidir}/", "").splitlines()
    wanted = [line for line in tox if parsed(line)]
    wanted += [word for line in tox if (found := _INCLUDE.fullmatch(line)) for word in found.groups()]
    hatch = table(pyproject, "tool", "hatch", "envs")
    for name in ("default", "hatch-test", *_TESTING):
        wanted += [*strings(hatch, name, "dependencies"), *strings(hatch, name, "extra-dependencies")]
    if wanted:
        needs.extras.append(wanted)
