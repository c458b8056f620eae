"""Finds the tests in a file's text. It goes by indentation and a few common forms, so that it suits most languages.

It can miss a test, so counts that rest on it are estimates.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from l2mac_tui.evaluator.checks.selection import file_of, title_of

Sources = Mapping[str, tuple[str, str]]  # for each changed file, its earlier and its present text
_LONGEST_LINE = 500
_DECLARATION = re.compile(
    r"""\s*+(?:
        (?:async\s)?def\s(?P<python>test\w*+)
        | class\s(?P<group>Test\w*+|\w+Tests?(?:Case)?)\b
        | func\s(?P<go>Test\w*+)\(
        | (?:pub\s)?(?:async\s)?fn\s(?P<rust>\w++)\(\)
        | (?:await\s)?(?:t\.)?(?P<call>it|test|describe)(?:\.\w++)*+[(\s]\s*+(?P<quote>['"`])(?P<title>.+?)(?P=quote)
    )""",
    re.VERBOSE,
)
# A table of cases stands between this and the title, which has placeholders for their values.
_TABLE = re.compile(r"\s*+(?:it|test)(?:\.\w++)*?\.(?:each|for)\b")
_TITLE_AFTER_TABLE = re.compile(r"""[)`]\(\s*+(['"`])(.+?)\1""")
_PLACEHOLDER = re.compile(r"%[sdifjop#$]|\$[\w.]++")
_ABOVE_A_TEST = re.compile(r"\s*+(@|#|//)")  # a decorator, an attribute or a comment
_CLOSER = re.compile(r"\s*+([)\]}]|end\b)")
_IMPORT = re.compile(
    r"^(?:from\s\S++\s|(?=import\b|use\s|(?:const|let|var)\s.{0,300}\brequire\())"
    r"(?:[^\n({]*+[({][^(){}]{0,5000}+[)}])?.*+$",
    re.MULTILINE,
)
_MODULE = re.compile(r"""\bfrom\s++\S++|\brequire\([^)]*+\)|^use\s[\w:]*::""")
# An import that binds no name is there for what it does, such as replacing a module.
_FOR_ITS_EFFECT = re.compile(r"""import\s++["']""")
_KEYWORDS = {"import", "const", "let", "var", "use", "as", "type"}


class Declared(NamedTuple):
    name: str
    is_group: bool
    lines: range  # with its decorators


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _first_line(lines: list[str], declaration: int) -> int:
    """Walk up over decorators, also those of several lines."""
    indent = _indent_of(lines[declaration])
    first = declaration
    for number in range(declaration - 1, -1, -1):
        line = lines[number]
        if not line.strip() or _indent_of(line) < indent:
            break
        if _indent_of(line) == indent and _ABOVE_A_TEST.match(line):
            first = number
        elif _indent_of(line) == indent and not _CLOSER.match(line):
            break
    return first


def _end_line(lines: list[str], declaration: int) -> int:
    indent = _indent_of(lines[declaration])
    for number in range(declaration + 1, len(lines)):
        line = lines[number]
        is_inside = not line.strip() or _indent_of(line) > indent
        if not is_inside and not (_indent_of(line) == indent and _CLOSER.match(line)):
            return number
    return len(lines)


def _declared(lines: list[str]) -> Iterator[Declared]:
    for number, line in enumerate(lines):
        if _TABLE.match(line):
            span = range(_first_line(lines, number), _end_line(lines, number))
            if title := _TITLE_AFTER_TABLE.search("\n".join(lines[number : span.stop])):
                yield Declared(title[2], False, span)
            continue
        found = _DECLARATION.match(line[:_LONGEST_LINE])
        if not found:
            continue
        first = _first_line(lines, number)
        if found["rust"] and not any("test]" in above for above in lines[first:number]):
            continue
        name = found["python"] or found["group"] or found["go"] or found["rust"] or found["title"]
        is_group = bool(found["group"]) or found["call"] == "describe"
        yield Declared(name, is_group, range(first, _end_line(lines, number)))


def tests_in(text: str) -> list[tuple[str, str]]:
    """Return the name and the source of each test."""
    lines = text.split("\n")
    tests = (each for each in _declared(lines) if not each.is_group)
    return [(test.name, "\n".join(lines[test.lines.start : test.lines.stop])) for test in tests]


def source_of(test: str, texts: Mapping[str, str]) -> str:
    """Return the source of the test with this id, or nothing."""
    return declaration_of(test, texts)[1]


def declaration_of(test: str, texts: Mapping[str, str]) -> tuple[str, str]:
    """Return the test's title as its source has it, and that source. An id that names no file may be in any text."""
    file = file_of(test)
    title = title_of(test)
    for text in [texts.get(file, "")] if file else texts.values():
        sources = _sources_by_name(text)
        names = (title, *(name for name, pattern in _titles_of_tables(text).items() if pattern.fullmatch(title)))
        if name := next((name for name in names if name in sources), None):
            return name, sources[name]
    return title, ""


@lru_cache(maxsize=16)
def _titles_of_tables(text: str) -> dict[str, re.Pattern[str]]:
    parts = {name: _PLACEHOLDER.split(name) for name in _sources_by_name(text)}
    return {
        name: re.compile(".*".join(map(re.escape, each)), re.DOTALL)
        for name, each in parts.items()
        if 1 < len(each) < 5
    }


@lru_cache(maxsize=16)
def _sources_by_name(text: str) -> dict[str, str]:
    return dict(tests_in(text))


def has_same_helpers(old: str, new: str) -> bool:
    """Whether the two differ only in their tests and imports. Other files may use the rest."""
    return _without_imports(helpers_in(old)) == _without_imports(helpers_in(new))


def helpers_in(text: str) -> str:
    lines = text.split("\n")
    in_tests = {number for each in _declared(lines) if not each.is_group for number in each.lines}
    return "\n".join(line for number, line in enumerate(lines) if number not in in_tests)


def only_adds_tests(old: str, new: str) -> bool:
    """Whether the new text is the old one with more tests, and more imports for them."""
    old_lines = old.split("\n")
    new_lines = new.split("\n")
    known = {each.name for each in _declared(old_lines)}
    added = {number for each in _declared(new_lines) if each.name not in known for number in each.lines}
    rest = "\n".join(line for number, line in enumerate(new_lines) if number not in added)
    if _without_imports(rest) != _without_imports(old):
        return False
    old_imports = _imports_in(old)
    new_imports = _imports_in(rest)
    new_names = {name for _, name in new_imports - old_imports}
    # A name that the old tests use must not come to mean something else.
    return old_imports <= new_imports and new_names.isdisjoint(words_in(_MODULE.sub("", old)))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _without_imports(text: str) -> list[str]:
    rest = _IMPORT.sub(lambda found: found[0] if _FOR_ITS_EFFECT.match(found[0]) else "", text)
    return [line.rstrip() for line in rest.split("\n") if line.strip()]


def _imports_in(text: str) -> set[tuple[str, str]]:
    """Return each imported name with the module that it comes from."""
    imports = set()
    for statement in _IMPORT.findall(text):
        module = "".join(_MODULE.findall(statement))
        names = words_in(_MODULE.sub("", statement)) - _KEYWORDS
        imports |= {(module, name) for name in names}
    return imports
