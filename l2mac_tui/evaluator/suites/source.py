"""Finds the tests in a file's text. It goes by indentation and a few common forms, so that it suits most languages.

It can miss a test, so counts that rest on it are estimates.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from l2mac_tui.evaluator.checks.selection import file_of, title_of

# For each changed file, its earlier and its present text.
Sources = Mapping[str, tuple[str, str]]

_MAX_LINE_LENGTH = 500
_MAX_PLACEHOLDERS = 3
_CACHED_TEXTS = 16

_DECLARATION = re.compile(
    r"""\s*+(?:
        (?:async\s)?def\s(?P<python>test\w*+)
        | class\s(?P<group>Test\w*+|\w+Tests?(?:Case)?)\b
        | func\s(?P<go>Test\w*+)\(
        | (?:pub\s)?(?:async\s)?fn\s(?P<rust>\w++)\(\)
        | (?:await\s)?(?:t\.)?(?P<call>it|test|describe)(?>(?:\.\w++)*)[(\s]\s*+(?P<quote>['"`])(?P<title>.+?)(?P=quote)
    )""",
    re.VERBOSE,
)
# In `it.each(cases)(title, ...)`, a table of cases comes before the title, which has placeholders for their values.
_TABLE = re.compile(r"\s*+(?:it|test)(?:\.\w++)*?\.(?:each|for)\b")
_TITLE_AFTER_TABLE = re.compile(r"""[)`]\(\s*+(['"`])(.+?)\1""")
_PLACEHOLDER = re.compile(r"%[sdifjop#$]|\$[\w.]++")
_ABOVE_A_TEST = re.compile(r"\s*+(@|#|//)")  # a decorator, an attribute or a comment
_CLOSING_LINE = re.compile(r"\s*+([)\]}]|end\b)")

_IMPORT = re.compile(
    r"^(?:from\s\S++\s|(?=import\b|use\s|(?:const|let|var)\s.{0,300}\brequire\())"
    r"(?:[^\n({]*+[({][^(){}]{0,5000}+[)}])?.*+$",
    re.MULTILINE,
)
_IMPORTED_MODULE = re.compile(r"""\bfrom\s++\S++|\brequire\([^)]*+\)|^use\s[\w:]*::""")
# An import that binds no name is there for what it does, such as replacing a module.
_SIDE_EFFECT_IMPORT = re.compile(r"""import\s++["']""")
_IMPORT_KEYWORDS = {"import", "const", "let", "var", "use", "as", "type"}


class _Declaration(NamedTuple):
    """A test, or a group of tests."""

    name: str
    is_group: bool
    lines: range  # including its decorators


def earlier_texts(sources: Sources) -> dict[str, str]:
    return {path: before for path, (before, _) in sources.items()}


def present_texts(sources: Sources) -> dict[str, str]:
    return {path: now for path, (_, now) in sources.items()}


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def tests_in(text: str) -> list[tuple[str, str]]:
    """Return the name and the source of each test."""
    lines = text.split("\n")
    tests = []
    for declaration in _declarations(lines):
        if not declaration.is_group:
            source = "\n".join(lines[declaration.lines.start : declaration.lines.stop])
            tests.append((declaration.name, source))
    return tests


def helpers_in(text: str) -> str:
    """Return the text without its tests."""
    lines = text.split("\n")
    tests = [declaration for declaration in _declarations(lines) if not declaration.is_group]
    return _text_without(lines, tests)


def source_of(test: str, texts: Mapping[str, str]) -> str:
    """Return the source of the test with this id, or "" if it is not found."""
    _, source = title_and_source_of(test, texts)
    return source


def title_and_source_of(test: str, texts: Mapping[str, str]) -> tuple[str, str]:
    """Return the test's title as its source spells it, and that source. An id that names no file may be in any text."""
    file = file_of(test)
    title = title_of(test)
    candidates = [texts.get(file, "")] if file else texts.values()
    for text in candidates:
        sources = _sources_by_name(text)
        if title in sources:
            return title, sources[title]
        for name, pattern in _title_patterns(text).items():
            if pattern.fullmatch(title):
                return name, sources[name]
    return title, ""


@lru_cache(maxsize=_CACHED_TEXTS)
def _sources_by_name(text: str) -> dict[str, str]:
    return dict(tests_in(text))


@lru_cache(maxsize=_CACHED_TEXTS)
def _title_patterns(text: str) -> dict[str, re.Pattern[str]]:
    """For each title that has placeholders, return a pattern that matches the titles of its cases."""
    patterns = {}
    for name in _sources_by_name(text):
        fixed_parts = _PLACEHOLDER.split(name)
        placeholders = len(fixed_parts) - 1
        if 0 < placeholders <= _MAX_PLACEHOLDERS:
            patterns[name] = re.compile(".*".join(map(re.escape, fixed_parts)), re.DOTALL)
    return patterns


def has_same_helpers(old: str, new: str) -> bool:
    """Tell whether two versions of a file differ only in their tests and imports. Other files may use the rest."""
    return _lines_without_imports(helpers_in(old)) == _lines_without_imports(helpers_in(new))


def only_adds_tests(old: str, new: str) -> bool:
    """Tell whether the new text is the old one with more tests, and more imports for them."""
    old_names = {declaration.name for declaration in _declarations(old.split("\n"))}
    new_lines = new.split("\n")
    added = [declaration for declaration in _declarations(new_lines) if declaration.name not in old_names]
    rest = _text_without(new_lines, added)
    if _lines_without_imports(rest) != _lines_without_imports(old):
        return False

    old_imports = _imports_in(old)
    new_imports = _imports_in(rest)
    if not old_imports.issubset(new_imports):
        return False
    # A name that the old tests use must not come to mean something else.
    newly_imported = {name for _, name in new_imports - old_imports}
    used_before = words_in(_IMPORTED_MODULE.sub("", old))
    return newly_imported.isdisjoint(used_before)


def _declarations(lines: list[str]) -> Iterator[_Declaration]:
    for number, line in enumerate(lines):
        if _TABLE.match(line):
            end = _end_line(lines, number)
            title = _TITLE_AFTER_TABLE.search("\n".join(lines[number:end]))
            if title:
                yield _Declaration(title[2], is_group=False, lines=range(_first_line(lines, number), end))
            continue
        found = _DECLARATION.match(line[:_MAX_LINE_LENGTH])
        if not found:
            continue
        first = _first_line(lines, number)
        if found["rust"] and not any("test]" in above for above in lines[first:number]):
            continue  # in Rust, only an attribute such as #[test] makes a function a test
        name = found["python"] or found["group"] or found["go"] or found["rust"] or found["title"]
        is_group = bool(found["group"]) or found["call"] == "describe"
        yield _Declaration(name, is_group, range(first, _end_line(lines, number)))


def _first_line(lines: list[str], declared_at: int) -> int:
    """Return the number of the line where a declaration's decorators begin. One decorator may take several lines."""
    own_indent = _indent_of(lines[declared_at])
    first = declared_at
    for number in range(declared_at - 1, -1, -1):
        line = lines[number]
        indent = _indent_of(line)
        if not line.strip() or indent < own_indent:
            break
        if indent > own_indent:
            continue
        if _ABOVE_A_TEST.match(line):
            first = number
        elif not _CLOSING_LINE.match(line):
            break
    return first


def _end_line(lines: list[str], declared_at: int) -> int:
    """Return the number of the first line after a declaration's body."""
    own_indent = _indent_of(lines[declared_at])
    for number in range(declared_at + 1, len(lines)):
        line = lines[number]
        indent = _indent_of(line)
        if not line.strip() or indent > own_indent:
            continue
        if indent < own_indent or not _CLOSING_LINE.match(line):
            return number
    return len(lines)


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _text_without(lines: list[str], declarations: Iterable[_Declaration]) -> str:
    left_out: set[int] = set()
    for declaration in declarations:
        left_out.update(declaration.lines)
    return "\n".join(line for number, line in enumerate(lines) if number not in left_out)


def _lines_without_imports(text: str) -> list[str]:
    """Return the lines that are not blank, without the imports that only bind names."""
    rest = _IMPORT.sub(_keep_if_side_effect, text)
    return [line.rstrip() for line in rest.split("\n") if line.strip()]


def _keep_if_side_effect(statement: re.Match[str]) -> str:
    if _SIDE_EFFECT_IMPORT.match(statement[0]):
        return statement[0]
    return ""


def _imports_in(text: str) -> set[tuple[str, str]]:
    """Return the module and the name of everything that the text imports."""
    imports = set()
    for statement in _IMPORT.findall(text):
        module = "".join(_IMPORTED_MODULE.findall(statement))
        names = words_in(_IMPORTED_MODULE.sub("", statement)) - _IMPORT_KEYWORDS
        for name in names:
            imports.add((module, name))
    return imports
