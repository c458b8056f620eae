"""Globs as people and models write them: with ** and braces, and with folders that are named like [id]."""

import re
import unicodedata
from collections.abc import Collection
from fnmatch import translate

_MOST_ALTERNATIVES = 50
_LONGEST_GLOB = 500  # fnmatch takes quadratic time on unclosed brackets
_ANY_DEPTH = "**"
_INNERMOST_CHOICE = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_BRACKETS = re.compile(r"\[\[\.\.\.[^][/]*+\]\]|\[[^][/]++\]")
_ESCAPED = re.compile(r"\\([][(){}$ #!+@])")


def expand_braces(glob: str) -> list[str]:
    """Spell out `*.{js,ts}`. Braces with no comma are part of a name, as in a template's `{{project}}`."""
    globs = [glob]
    index = 0
    while index < len(globs) and len(globs) <= _MOST_ALTERNATIVES:
        current = globs[index]
        braces = _INNERMOST_CHOICE.search(current)
        if not braces:
            index += 1
            continue
        before = current[: braces.start()]
        after = current[braces.end() :]
        globs[index : index + 1] = [before + choice + after for choice in braces[1].split(",")]
    return globs


def unescaped(name: str) -> str:
    """Drop the backslashes that a shell would need, as in app/\\[id\\]."""
    return _ESCAPED.sub(r"\1", name)


def with_literal_brackets(glob: str, paths: Collection[str] = ()) -> str:
    """Escape the brackets that are part of a name: those around a whole one, and those that a real path has."""

    def escape_if_literal(found: re.Match[str]) -> str:
        brackets = found[0]
        is_whole_name = f"/{brackets}/" in f"/{glob}/"
        if is_whole_name or any(brackets in path for path in paths):
            return brackets.replace("[", "[[]")
        return brackets

    return _BRACKETS.sub(escape_if_literal, glob)


class Glob:
    """Matches whole paths. Only ** crosses folders. No pattern can make a match slow."""

    def __init__(self, text: str, paths: Collection[str] = ()) -> None:
        """`paths` are real ones, which show whether brackets are part of a name."""
        self._alternatives: list[list[re.Pattern[str] | None]] = []  # None stands for **
        if len(text) > _LONGEST_GLOB:
            return
        for glob in expand_braces(with_literal_brackets(unescaped(_composed(text)), paths)):
            self._alternatives.append([_pattern_for(name) for name in glob.split("/") if name])

    def matches(self, path: str) -> bool:
        names = _composed(path).split("/")
        return any(_matches(parts, names) for parts in self._alternatives)


def _composed(text: str) -> str:
    """On a Mac, an accent may be saved apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _pattern_for(name: str) -> re.Pattern[str] | None:
    if name == _ANY_DEPTH:
        return None
    return re.compile(f"{translate(name)}|{re.escape(name)}\\Z")


def _matches(parts: list[re.Pattern[str] | None], names: list[str]) -> bool:
    if not parts:
        return False
    last = parts[-1]
    if last and not last.match(names[-1]):  # this settles most paths at once
        return False
    taken = {0}  # how many of the names the parts so far may have taken
    for part in parts:
        if part:
            taken = {count + 1 for count in taken if count < len(names) and part.match(names[count])}
        else:
            taken = set(range(min(taken), len(names) + 1))
        if not taken:
            return False
    return len(names) in taken


def anywhere_if_bare(glob: str) -> str:
    """As in .gitignore, a glob with no slash matches at any depth, and any other from the start."""
    if "/" not in glob.rstrip("/"):
        return f"**/{glob}"
    return glob.removeprefix("./")
