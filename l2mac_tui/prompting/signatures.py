"""Outlines of files as an agent reads them, cut to a size."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import Definition
from l2mac_tui.store.worktree.ignores import looks_secret
from l2mac_tui.text import lines_within, sendable

FILES_AT_ONCE = 8
_MOST_FILES = 80
_LEAST_BYTES = 160
_SECRET_STEM = re.compile(r"\.?(secret|credential)s?(\.|$)", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"""((?:PASS|SECRET|TOKEN|KEY)[^=(]*=\s*)\w?["'`].*""", re.IGNORECASE)
_CONSTANT = re.compile(r"[^(=]*+=(?!.*=>)")
_MORE = "[… the outline tool shows more]"


def is_secret(path: str) -> bool:
    """Though it is committed. It goes only to an agent that asks for it."""
    return any(looks_secret(part, surely=True) or _SECRET_STEM.match(part) for part in path.split("/"))


def text_of(store: FileStore, path: str) -> str:
    """As read_file would show it. Empty where it would not, and for a secret."""
    try:
        return "" if is_secret(path) else Document.of(store.read(store.locate(path)) or b"", path).shown
    except CallError:
        return ""


def definitions_in(store: FileStore, paths: Sequence[str]) -> dict[str, list[Definition]]:
    """A file is not read again until another version of it is committed."""
    return store.outlines.of_versions({path: store.files.get(path) for path in paths}, partial(text_of, store))


def outline(definitions: Sequence[Definition], limit: int = limits.FILE_BYTES, *, numbered: bool = True) -> str:
    """To fit `limit` it does without docstrings, then without members and constants, then without its end."""

    def lines(*, summaries: bool, members: bool, constants: bool = True) -> Iterator[str]:
        for each in definitions:
            if (members or not each.is_member) and (constants or not _CONSTANT.match(each.signature)):
                number = f"{each.line}: " if numbered else ""
                indent = "  " if each.is_member else ""
                summary = f"  # {each.summary}" if summaries and each.summary else ""
                yield f"{number}{indent}{each.signature}{summary}"

    for summaries in (True, False):
        text = "\n".join(lines(summaries=summaries, members=True))
        if len(text.encode()) <= limit:
            return text
    # A file that is one class says nothing without its members.
    is_few = sum(not each.is_member for each in definitions) <= 3
    shortest = list(lines(summaries=False, members=is_few, constants=False)) or lines(summaries=False, members=is_few)
    return "\n".join([*lines_within(shortest, limit - len(_MORE)), _MORE])


def code_of(name: str, text: str, definitions: Sequence[Definition]) -> str:
    """Empty unless the file has just one definition of that name."""
    named = [each for each in definitions if each.name == name]
    if len(named) != 1:
        return ""
    (own,) = named
    following = (each.line - 1 for each in definitions if each.line > own.line and own.is_member >= each.is_member)
    lines = text.split("\n")[own.line - 1 : next(following, None)]
    while len(lines) > 1 and lines[-1].lstrip()[:1] in ("", "@"):  # the next one's decorators
        lines.pop()
    return "\n".join(lines)


def _is_interface(definition: Definition) -> bool:
    name = definition.name
    is_private = (name.startswith(("_", "#")) and name != "__init__") or definition.signature.startswith("private ")
    return not (is_private or name.startswith(("test_", "Test")) or "TypeVar(" in definition.signature)


def _without_secret(definition: Definition) -> Definition:
    found = (
        "=" in definition.signature
        and "(" not in definition.signature.partition("=")[0]
        and _SECRET_VALUE.search(definition.signature)
    )
    return definition._replace(signature=f"{definition.signature[: found.end(1)]}…") if found else definition


def signatures(store: FileStore, paths: Sequence[str], limit: int, *, numbered: bool = False) -> dict[str, str]:
    """For as many of the files as fit, in their order. None takes so much that the next few have no room."""
    shown: dict[str, str] = {}
    paths = paths[:_MOST_FILES]
    left = limit
    for at in range(0, len(paths), FILES_AT_ONCE):
        for number, (path, definitions) in enumerate(definitions_in(store, paths[at : at + FILES_AT_ONCE]).items(), at):
            if public := [_without_secret(each) for each in definitions if _is_interface(each)]:
                room = min(left, max(limit // 6, left // (len(paths) - number))) - len(path) - 4
                shown[path] = f"{sendable(path)}:\n{outline(public, max(room, _LEAST_BYTES), numbered=numbered)}"
                if (left := left - len(shown[path].encode()) - 2) < 2 * _LEAST_BYTES:
                    return shown
    return shown
