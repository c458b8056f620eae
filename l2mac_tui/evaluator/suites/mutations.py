"""Chooses small changes to new lines of code, such as `>=` to `>`. ast-grep finds the operators, in any language."""

import json
import logging
import subprocess
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from l2mac_tui.evaluator.suites.file_kinds import is_code, suffix_of
from l2mac_tui.journal.events import Mutant
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import ast_grep, queries
from l2mac_tui.store.worktree.name_rules import is_build_output, is_dependency, is_secret
from l2mac_tui.text import decoded, fingerprint, one_line

_SWAPS = {
    ">=": ">", ">": ">=", "<=": "<", "<": "<=", "==": "!=", "!=": "==", "===": "!==", "!==": "===", "and": "or",
    "or": "and", "&&": "||", "||": "&&", "+": "-", "-": "+", "*": "/", "/": "*", "+=": "-=", "-=": "+=",
    "in": "not in", "not in": "in", "is": "is not", "is not": "is", "True": "False", "False": "True", "true": "false",
    "false": "true",
}  # fmt: skip
_BINARY = ("binary_expression",)
_TRUTHS = ("true", "false")


class _Language(NamedTuple):
    suffixes: tuple[str, ...]
    operations: tuple[str, ...]  # the kinds of node that have an operator between two operands
    values: tuple[str, ...]  # those of whole numbers, and of true and false


_SCRIPT = ((*_BINARY, "augmented_assignment_expression"), ("number", *_TRUTHS))
_LANGUAGES = {
    "python": _Language(
        ("py",),
        ("comparison_operator", "boolean_operator", "binary_operator", "augmented_assignment"),
        ("integer", *_TRUTHS),
    ),
    "javascript": _Language(("js", "jsx", "cjs", "mjs"), *_SCRIPT),
    "typescript": _Language(("ts", "cts", "mts"), *_SCRIPT),
    "tsx": _Language(("tsx",), *_SCRIPT),
    "go": _Language(("go",), _BINARY, ("int_literal", *_TRUTHS)),
    "rust": _Language(("rs",), (*_BINARY, "compound_assignment_expr"), ("integer_literal", "boolean_literal")),
    "java": _Language(("java",), _BINARY, ("decimal_integer_literal", *_TRUTHS)),
    "csharp": _Language(("cs",), _BINARY, ("integer_literal", "boolean_literal")),
    "c": _Language(("c",), _BINARY, ("number_literal", *_TRUTHS)),
    "cpp": _Language(("cc", "cpp"), _BINARY, ("number_literal", *_TRUTHS)),
    "ruby": _Language(("rb",), ("binary",), ("integer", *_TRUTHS)),
    "php": _Language(("php",), _BINARY, ("integer", "boolean")),
}
_SUFFIXES = {suffix for language in _LANGUAGES.values() for suffix in language.suffixes}
_LARGEST_FILE = 500_000
_MOST_FILES = 200
_LONGEST_LINE = 400  # a longer one was not written by hand
_LONGEST_NUMBER = 9
_NOT_BEHAVIOUR = (b"__name__", b"TYPE_CHECKING", b"require.main")  # a test cannot be expected to notice these

log = logging.getLogger(__name__)


class Mutation(NamedTuple):
    mutant: Mutant
    version: bytes  # of the whole file


class _Place(NamedTuple):
    path: str
    line: int
    start: int  # in bytes
    end: int
    replacement: str


def choose(store: FileStore, start: str, paths: Collection[str], most: int) -> list[Mutation]:
    """Choose among the lines of these files that are new since the commit `start`.

    The choice is spread over the lines. It goes by their text, so the same ones are tried again after an edit.
    """
    candidates = [path for path in paths if path in store.files and _may_mutate(path)][:_MOST_FILES]
    files = {path: store.objects.read(store.files[path].blob) for path in candidates}
    files = {path: data for path, data in files.items() if len(data) <= _LARGEST_FILE}
    new_lines = queries.added_lines(store, start, store.head, list(files))
    lines = {path: data.split(b"\n") for path, data in files.items()}

    ranked = []
    on_line: Counter[tuple[str, int]] = Counter()
    # An operator comes before a number on its line, since it says more of what the line decides.
    for place in sorted(_places_in(files), key=lambda place: (place.replacement.isdecimal(), place)):
        line = lines[place.path][place.line - 1]
        if place.line in new_lines[place.path] and _is_worth_trying(line):
            rank = (on_line[place.path, place.line], place.replacement.isdecimal(), fingerprint(decoded(line.strip())))
            ranked.append((rank, place))
            on_line[place.path, place.line] += 1
    return [_applied(place, files[place.path]) for _, place in sorted(ranked)[:most]]


def _may_mutate(path: str) -> bool:
    if suffix_of(path) not in _SUFFIXES or not is_code(path):
        return False
    return not (is_secret(path) or is_build_output(path) or is_dependency(path))


def _is_worth_trying(line: bytes) -> bool:
    return len(line) <= _LONGEST_LINE and not any(word in line for word in _NOT_BEHAVIOUR)


def _rules() -> str:
    """Return a rule for each language's operations, and one for its values. JSON is a kind of YAML."""
    rules = []
    for name, language in _LANGUAGES.items():
        operands = [{"nthChild": 1, "pattern": "$LEFT"}, {"nthChild": 2, "pattern": "$RIGHT"}]
        operation = {
            "any": [{"kind": kind} for kind in language.operations],
            "all": [{"has": each} for each in operands],
        }
        value = {"any": [{"kind": kind} for kind in language.values]}
        rules.append({"id": f"operation-{name}", "language": name, "rule": operation})
        rules.append({"id": f"value-{name}", "language": name, "rule": value})
    return "\n---\n".join(map(json.dumps, rules))


def _places_in(files: dict[str, bytes]) -> Iterator[_Place]:
    if not files:
        return
    try:
        matches = ast_grep.run(["scan", "--inline-rules", _rules()], files)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("no mutants: %s", error)
        return
    for path, match in matches:
        data = files[path]
        operands = match.get("metaVariables", {}).get("single")
        if operands:
            start = operands["LEFT"]["range"]["byteOffset"]["end"]
            end = operands["RIGHT"]["range"]["byteOffset"]["start"]
        else:
            start = match["range"]["byteOffset"]["start"]
            end = match["range"]["byteOffset"]["end"]
        word = data[start:end].strip()
        replacement = _replacement_for(word.decode(errors="replace"))
        is_on_text = operands and word in (b"+", b"*", b"/", b"+=") and _has_a_string(match["text"])
        if replacement and not is_on_text:  # arithmetic on a string would only crash
            start = data.index(word, start)
            yield _Place(path, data.count(b"\n", 0, start) + 1, start, start + len(word), replacement)


def _has_a_string(code: str) -> bool:
    return code.startswith(("'", '"', "`")) or code.endswith(("'", '"', "`"))


def _replacement_for(word: str) -> str | None:
    if word.isascii() and word.isdecimal() and len(word) <= _LONGEST_NUMBER:
        return str(int(word) + 1)
    return _SWAPS.get(word)


def _applied(place: _Place, data: bytes) -> Mutation:
    changed = data[: place.start] + place.replacement.encode() + data[place.end :]
    before, after = (one_line(decoded(each.split(b"\n")[place.line - 1]), _LONGEST_LINE) for each in (data, changed))
    return Mutation(Mutant(place.path, place.line, before, after), changed)
