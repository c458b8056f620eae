"""Stubs for what one version of the code has and the other lacks.

A test file that imports a missing name fails whole, whatever its tests say. With a stub in the name's place, only the
tests that need the real thing fail.
"""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES
from l2mac_tui.evaluator.suites.files import suffix_of
from l2mac_tui.evaluator.suites.source import words_in

# None would pass `assert not is_valid(x)`, which is a real test. Looking at this result fails instead.
_PYTHON_PRELUDE = """
class _L2macNothing:
    def _fail(self, *arguments):
        raise AssertionError("This came from a stub.")
    __bool__ = __eq__ = __ne__ = __str__ = _fail
"""
_DEFINED = re.compile(r"^(?:export )?(?:async )?(?:def|class|function) (\w++)", re.MULTILINE)
_UNWRITTEN = re.compile(
    r'\bdef (\w++)\([^\n]*+\n(?:\s*+"""[^"]*+"""\n)?\s*+(?:pass|\.\.\.|raise NotImplementedError.*+)$', re.MULTILINE
)
_EXPORTED = re.compile(r"^export\s++(?:async |abstract )?(?:function\*?|class|const|let|var|enum)\s++(\w++)", re.M)
_EXPORT_LIST = re.compile(r"^export\s*+\{([^{}]*+)\}", re.M)
_EXPORT_ALL = re.compile(r"^export\s++\*\s++from\s.*+", re.M)
_THROWING = 'function () { throw new Error("This is a stub."); }'
_PACKAGE_FILES = ("__init__", "index")


@dataclass
class Stubs:
    files: dict[str, str] = field(default_factory=dict)  # the whole text of each
    names: set[str] = field(default_factory=set)  # of the modules and definitions that are only stubs
    unwritten: set[str] = field(default_factory=set)  # among those, functions that do nothing in the real code either


def stubs_for(
    sources: Mapping[str, tuple[str | None, str]], tests: Iterable[str], *, with_values: bool = False
) -> Stubs:
    """Each source is the text to keep, or None if there is no such file, and the text whose names it must offer.

    Only what the `tests` name gets a stub, since a file that a framework loads by itself, such as a migration, would
    break as one. `with_values` gives variables their real values, which is right where they are no part of the work.
    """
    made = {path: _stub(path, kept, other, with_values) for path, (kept, other) in sources.items()}
    waiting = {path: stub for path, stub in made.items() if stub}
    mentioned = {word for text in tests for word in words_in(text)}
    stubs = Stubs()
    while wanted := [path for path, (_, names) in waiting.items() if not names.isdisjoint(mentioned)]:
        for path in wanted:
            addition, names = waiting.pop(path)
            stubs.files[path] = f"{sources[path][0] or ''}\n{addition}\n"
            stubs.names |= names
            stubs.unwritten |= set(_UNWRITTEN.findall(sources[path][1]))
            mentioned |= words_in(addition)
    # A function that has only moved is still real in its old place.
    stubs.names -= {name for kept, _ in sources.values() for name in _DEFINED.findall(kept or "")}
    stubs.unwritten &= stubs.names
    return stubs


def can_be_stubbed(path: str) -> bool:
    return suffix_of(path) in ("py", *NODE_SUFFIXES)


def _stub(path: str, kept: str | None, other: str, with_values: bool) -> tuple[str, set[str]] | None:
    """Return what to add to the kept text, and the names that this brings."""
    try:
        if suffix_of(path) == "py":
            addition, names = _python(kept or "", other, with_values)
        else:
            addition, names = _javascript(kept, other)
    except (SyntaxError, ValueError, RecursionError):
        return None
    if kept is None:
        folder, file = posixpath.split(path)
        stem = file.partition(".")[0]
        module = posixpath.basename(folder) if stem in _PACKAGE_FILES else stem
        names |= words_in(module)
    return addition, names


def _python(kept: str, other: str, with_values: bool) -> tuple[str, set[str]]:
    known = dict(_definitions(ast.parse(kept).body))
    parts = [_PYTHON_PRELUDE]
    names = set()
    for name, statement in _definitions(ast.parse(other).body):
        if name.startswith("__"):
            continue
        if name not in known:
            names.add(name)
            names.update(method.name for method in _methods_of(statement))
            parts.append(_python_definition(name, statement))
            if with_values and isinstance(statement, ast.Assign | ast.AnnAssign):
                parts.append(_tried(statement))
            continue
        old_methods = {method.name for method in _methods_of(known[name])}
        for method in _methods_of(statement):
            if method.name not in old_methods:
                names.add(method.name)
                # An inherited method stays as it is.
                adding = f"if not hasattr({name}, {method.name!r}): {name}.{method.name} = _l2mac_method"
                parts += [_python_function(method, "_l2mac_method"), adding]
    return "\n".join(parts), names


def _methods_of(statement: ast.stmt) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    members = statement.body if isinstance(statement, ast.ClassDef) else []
    methods = (each for each in members if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
    return [method for method in methods if not method.name.startswith("__")]


def _definitions(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, statement
            case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, statement
            case ast.If(body=body, orelse=other):
                yield from _definitions([*body, *other])
            case ast.Try(body=body, handlers=handlers):
                yield from _definitions([*body, *(each for handler in handlers for each in handler.body)])
            case ast.Import(names=aliases):
                for alias in aliases:
                    yield alias.asname or alias.name.partition(".")[0], ast.Import([alias])
            case ast.ImportFrom(module=module, names=aliases, level=level) if module != "__future__":
                for alias in aliases:
                    name = f"{module}.*" if alias.name == "*" else alias.asname or alias.name
                    yield name, ast.ImportFrom(module, [alias], level)


def _python_definition(name: str, statement: ast.stmt) -> str:
    match statement:
        case ast.Import() | ast.ImportFrom():  # a package may pass on what another stub defines
            return _tried(statement)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return _python_function(statement, name)
        case ast.ClassDef(body=members):
            lines = [f"class {name}:", "def __init__(*_, **__): pass"]
            lines += [_python_function(method, method.name) for method in _methods_of(statement)]
            values = (each for each, member in _definitions(members) if isinstance(member, ast.Assign))
            lines += [f"{each} = object()" for each in values if not each.startswith("__")]
            return "\n    ".join(lines)
    return f"{name} = object()"


def _tried(statement: ast.stmt) -> str:
    return f"try:\n    {ast.unparse(statement)}\nexcept Exception:\n    pass"


def _python_function(function: ast.FunctionDef | ast.AsyncFunctionDef, name: str) -> str:
    """A function that is itself a stub stays one, so that a test which expects its error proves nothing."""
    last = function.body[-1]
    is_stub = isinstance(last, ast.Raise) and "NotImplementedError" in ast.unparse(last)
    only_raises = is_stub and all(isinstance(each, ast.Expr) for each in function.body[:-1])
    body = "raise NotImplementedError" if only_raises else "return _L2macNothing()"
    keyword = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
    return f"{keyword} {name}(*_, **__): {body}"


def _exports_of(text: str) -> set[str]:
    names = set(_EXPORTED.findall(text))
    for listed in _EXPORT_LIST.findall(text):
        names |= {entry.split()[-1] for entry in listed.split(",") if entry.strip()}
    if re.search(r"^export\s++default\b", text, re.M):
        names.add("default")
    return names


def _javascript(kept: str | None, other: str) -> tuple[str, set[str]]:
    """JavaScript cannot make a result fail when it is looked at, so these stubs throw."""
    if not re.search(r"^export\b", other, re.M):
        if kept is not None:  # in CommonJS a missing name is only undefined
            return "", set()
        get = 'get: (own, name) => name in own || ["then", "__esModule"].includes(name) ? own[name] : own'
        defined = set(re.findall(r"^(?:(?:async )?function |class |(?:module\.)?exports\.)(\w++)", other, re.M))
        return f"module.exports = new Proxy({_THROWING}, {{ {get} }});", defined
    names = _exports_of(other) - _exports_of(kept or "")
    lines = [line for line in _EXPORT_ALL.findall(other) if line not in (kept or "")]
    for number, name in enumerate(sorted(names)):
        lines.append(f"const l2macStub{number} = {_THROWING};\nexport {{ l2macStub{number} as {name} }};")
    passed_on = {word for line in _EXPORT_ALL.findall("\n".join(lines)) for word in words_in(line.partition("from")[2])}
    return "\n".join(lines), (names - {"default"}) | passed_on
