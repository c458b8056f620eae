"""Makes stubs for what one version of the code has and the other lacks.

A test file that imports a missing name fails whole, whatever its tests say. With a stub in the name's place, only the
tests that need the real thing fail.
"""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES
from l2mac_tui.evaluator.suites.file_kinds import suffix_of
from l2mac_tui.evaluator.suites.source import words_in
from l2mac_tui.python_source import parse_python

_Function = ast.FunctionDef | ast.AsyncFunctionDef

_PACKAGE_FILES = ("__init__", "index")
_DEFINED_NAME = re.compile(r"^(?:export )?(?:async )?(?:def|class|function) (\w++)", re.MULTILINE)

# A stub that returned None would pass `assert not is_valid(x)`, which is a real test. Using this result fails instead.
_PYTHON_PRELUDE = """
class _L2macNothing:
    def _fail(self, *arguments):
        raise AssertionError("This came from a stub.")
    __bool__ = __eq__ = __ne__ = __str__ = _fail
"""
_UNWRITTEN_FUNCTION = re.compile(
    r'\bdef (\w++)\([^\n]*+\n(?:\s*+"""[^"]*+"""\n)?\s*+(?:pass|\.\.\.|raise NotImplementedError.*+)$', re.MULTILINE
)

# JavaScript cannot make a result fail when it is used, so its stubs throw.
_THROWING_FUNCTION = 'function () { throw new Error("This is a stub."); }'
_ANY_EXPORT = re.compile(r"^export\b", re.M)
_NAMED_EXPORT = re.compile(r"^export\s++(?:async |abstract )?(?:function\*?|class|const|let|var|enum)\s++(\w++)", re.M)
_DEFAULT_EXPORT = re.compile(r"^export\s++default\b", re.M)
_EXPORT_LIST = re.compile(r"^export\s*+\{([^{}]*+)\}", re.M)
_EXPORT_ALL = re.compile(r"^export\s++\*\s++from\s.*+", re.M)
_COMMONJS_NAME = re.compile(r"^(?:(?:async )?function |class |(?:module\.)?exports\.)(\w++)", re.M)


@dataclass
class Stubs:
    files: dict[str, str] = field(default_factory=dict)  # the whole text of each file that has stubs
    names: set[str] = field(default_factory=set)  # the modules and definitions that are only stubs
    unwritten: set[str] = field(default_factory=set)  # among those, functions that do nothing in the real code either


class _Addition(NamedTuple):
    """The stubs to append to one file."""

    code: str
    names: set[str]  # a test that mentions one of these needs this code


def can_be_stubbed(path: str) -> bool:
    suffix = suffix_of(path)
    return suffix == "py" or suffix in NODE_SUFFIXES


def stubs_for(
    sources: Mapping[str, tuple[str | None, str]], tests: Iterable[str], *, with_values: bool = False
) -> Stubs:
    """Return the stubs that the tests need.

    For each file, `sources` has the text to keep, or None if there is no such file, and the text whose names the file
    must offer. Only what the `tests` name gets a stub, since a file that a framework loads by itself, such as a
    migration, would break as one. `with_values` gives variables their real values, which is right where they are no
    part of the work.
    """
    waiting = {}
    for path, (kept, expected) in sources.items():
        addition = _addition_for(path, kept, expected, with_values)
        if addition:
            waiting[path] = addition
    mentioned: set[str] = set()
    for text in tests:
        mentioned |= words_in(text)

    stubs = Stubs()
    while True:  # one stub may import another, which is then needed too
        needed = [path for path, addition in waiting.items() if not addition.names.isdisjoint(mentioned)]
        if not needed:
            break
        for path in needed:
            addition = waiting.pop(path)
            kept, expected = sources[path]
            stubs.files[path] = f"{kept or ''}\n{addition.code}\n"
            stubs.names |= addition.names
            stubs.unwritten.update(_UNWRITTEN_FUNCTION.findall(expected))
            mentioned |= words_in(addition.code)

    # A function that has only moved is still real in its old file.
    for kept, _ in sources.values():
        stubs.names.difference_update(_DEFINED_NAME.findall(kept or ""))
    stubs.unwritten &= stubs.names
    return stubs


def _addition_for(path: str, kept: str | None, expected: str, with_values: bool) -> _Addition | None:
    """Return what to append to the kept text, or None if either text cannot be parsed."""
    try:
        if suffix_of(path) == "py":
            addition = _python_addition(kept or "", expected, with_values)
        else:
            addition = _javascript_addition(kept, expected)
    except (SyntaxError, ValueError, RecursionError):
        return None
    if kept is None:  # the module itself is missing
        addition.names.update(words_in(_module_name(path)))
    return addition


def _module_name(path: str) -> str:
    folder, file = posixpath.split(path)
    stem = file.partition(".")[0]
    if stem in _PACKAGE_FILES:
        return posixpath.basename(folder)
    return stem


def _python_addition(kept: str, expected: str, with_values: bool) -> _Addition:
    existing = dict(_definitions(parse_python(kept).body))
    parts = [_PYTHON_PRELUDE]
    names = set()
    for name, statement in _definitions(parse_python(expected).body):
        if name.startswith("__"):
            continue
        if name in existing:
            for method in _added_methods(existing[name], statement):
                names.add(method.name)
                parts.append(_method_stub(name, method))
            continue
        names.add(name)
        names.update(method.name for method in _methods_of(statement))
        parts.append(_definition_stub(name, statement))
        if with_values and isinstance(statement, ast.Assign | ast.AnnAssign):
            parts.append(_ignoring_errors(statement))
    return _Addition("\n".join(parts), names)


def _definitions(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each name that the statements bind, with a statement that binds it."""
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, statement
            case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, statement
            case ast.If(body=body, orelse=else_body):
                yield from _definitions(body)
                yield from _definitions(else_body)
            case ast.Try(body=body, handlers=handlers):
                yield from _definitions(body)
                for handler in handlers:
                    yield from _definitions(handler.body)
            case ast.Import(names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    yield name, ast.Import([alias])
            case ast.ImportFrom(module=module, names=aliases, level=level) if module != "__future__":
                for alias in aliases:
                    name = alias.asname or alias.name
                    if name == "*":
                        name = f"{module}.*"
                    yield name, ast.ImportFrom(module, [alias], level)


def _methods_of(statement: ast.stmt) -> list[_Function]:
    if not isinstance(statement, ast.ClassDef):
        return []
    methods = [member for member in statement.body if isinstance(member, _Function)]
    return [method for method in methods if not method.name.startswith("__")]


def _added_methods(kept: ast.stmt, expected: ast.stmt) -> list[_Function]:
    existing = {method.name for method in _methods_of(kept)}
    return [method for method in _methods_of(expected) if method.name not in existing]


def _definition_stub(name: str, statement: ast.stmt) -> str:
    match statement:
        case ast.Import() | ast.ImportFrom():  # a package may pass on what another stub defines
            return _ignoring_errors(statement)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return _function_stub(name, statement)
        case ast.ClassDef():
            return _class_stub(name, statement)
    return f"{name} = object()"


def _class_stub(name: str, definition: ast.ClassDef) -> str:
    lines = [f"class {name}:", "def __init__(*_, **__): pass"]
    for method in _methods_of(definition):
        lines.append(_function_stub(method.name, method))
    for attribute, statement in _definitions(definition.body):
        if isinstance(statement, ast.Assign) and not attribute.startswith("__"):
            lines.append(f"{attribute} = object()")
    return "\n    ".join(lines)


def _method_stub(class_name: str, method: _Function) -> str:
    """Return code that adds a method to an existing class, unless the class inherits one of that name."""
    function = _function_stub("_l2mac_method", method)
    attach = f"if not hasattr({class_name}, {method.name!r}): {class_name}.{method.name} = _l2mac_method"
    return f"{function}\n{attach}"


def _function_stub(name: str, function: _Function) -> str:
    keyword = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
    # The stub raises as the real function does, so that a test which only expects that error proves nothing.
    if _raises_not_implemented(function):
        return f"{keyword} {name}(*_, **__): raise NotImplementedError"
    return f"{keyword} {name}(*_, **__): return _L2macNothing()"


def _raises_not_implemented(function: _Function) -> bool:
    """Tell whether all that the function does is to raise NotImplementedError.

    This is not `_UNWRITTEN_FUNCTION`, which also takes `pass` and `...`. The stubs of those must not raise.
    """
    *before, last = function.body
    if not isinstance(last, ast.Raise) or "NotImplementedError" not in ast.unparse(last):
        return False
    return all(isinstance(statement, ast.Expr) for statement in before)


def _ignoring_errors(statement: ast.stmt) -> str:
    return f"try:\n    {ast.unparse(statement)}\nexcept Exception:\n    pass"


def _javascript_addition(kept: str | None, expected: str) -> _Addition:
    if _ANY_EXPORT.search(expected):
        return _es_module_addition(kept or "", expected)
    if kept is not None:  # in CommonJS a missing name is only undefined, so the import still works
        return _Addition("", set())
    getter = 'get: (own, name) => name in own || ["then", "__esModule"].includes(name) ? own[name] : own'
    code = f"module.exports = new Proxy({_THROWING_FUNCTION}, {{ {getter} }});"
    return _Addition(code, set(_COMMONJS_NAME.findall(expected)))


def _es_module_addition(kept: str, expected: str) -> _Addition:
    missing = _exports_of(expected) - _exports_of(kept)
    names = missing - {"default"}
    lines = []
    for re_export in _EXPORT_ALL.findall(expected):
        if re_export not in kept:
            lines.append(re_export)
            names |= words_in(re_export.partition("from")[2])
    for number, name in enumerate(sorted(missing)):
        lines.append(f"const l2macStub{number} = {_THROWING_FUNCTION};")
        lines.append(f"export {{ l2macStub{number} as {name} }};")
    return _Addition("\n".join(lines), names)


def _exports_of(text: str) -> set[str]:
    names = set(_NAMED_EXPORT.findall(text))
    for export_list in _EXPORT_LIST.findall(text):
        # An entry is `name`, or `local as name`.
        names |= {entry.split()[-1] for entry in export_list.split(",") if entry.strip()}
    if _DEFAULT_EXPORT.search(text):
        names.add("default")
    return names
