"""Outlines of files as an agent reads them, cut to a size."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import Definition
from l2mac_tui.store.worktree.name_rules import is_secret
from l2mac_tui.text import lines_within, sendable

FILES_AT_ONCE = 8
_MOST_FILES = 80
_LEAST_BYTES = 160  # for one file's outline
_FEW_DEFINITIONS = 3
_SECRET_VALUE = re.compile(r"""((?:PASS|SECRET|TOKEN|KEY)[^=(]*=\s*)\w?["'`].*""", re.IGNORECASE)
_CONSTANT = re.compile(r"[^(=]*+=(?!.*=>)")
_MORE = "[… the outline tool shows more]"


def text_of(store: FileStore, path: str) -> str:
    """Return the file as read_file would show it. Return an empty string where it would not, and for a secret."""
    if is_secret(path):
        return ""
    try:
        data = agent_files.read(store, agent_files.locate(store, path))
        return Document.of(data or b"", path).shown
    except CallError:
        return ""


def definitions_in(store: FileStore, paths: Sequence[str]) -> dict[str, list[Definition]]:
    """Return the definitions by path. A file is not read again until another version of it is committed."""
    versions = {path: store.files.get(path) for path in paths}
    return store.outlines.of_versions(versions, partial(text_of, store))


def outline(definitions: Sequence[Definition], limit: int = limits.FILE_BYTES, *, numbered: bool = True) -> str:
    """List the definitions. To fit `limit` bytes, drop the docstrings, then members and constants, then the end."""
    for with_summary in (True, False):
        text = "\n".join(_outline_line(each, numbered=numbered, with_summary=with_summary) for each in definitions)
        if len(text.encode()) <= limit:
            return text
    lines = [_outline_line(each, numbered=numbered, with_summary=False) for each in _most_important(definitions)]
    return "\n".join([*lines_within(lines, limit - len(_MORE)), _MORE])


def _outline_line(definition: Definition, *, numbered: bool, with_summary: bool) -> str:
    line = definition.signature
    if definition.is_member:
        line = f"  {line}"
    if numbered:
        line = f"{definition.line}: {line}"
    if with_summary and definition.summary:
        line += f"  # {definition.summary}"
    return line


def _most_important(definitions: Sequence[Definition]) -> Sequence[Definition]:
    top_level = [each for each in definitions if not each.is_member]
    # A file that is one class says nothing without its members.
    if len(top_level) > _FEW_DEFINITIONS:
        definitions = top_level
    without_constants = [each for each in definitions if not _CONSTANT.match(each.signature)]
    return without_constants or definitions


def code_of(name: str, text: str, definitions: Sequence[Definition]) -> str:
    """Return the code that defines `name`, or an empty string unless the file has just one such definition."""
    named = [each for each in definitions if each.name == name]
    if len(named) != 1:
        return ""
    definition = named[0]
    end = None
    for other in definitions:
        is_inside = other.is_member and not definition.is_member
        if other.line > definition.line and not is_inside:
            end = other.line - 1
            break
    lines = text.split("\n")[definition.line - 1 : end]
    # Drop blank lines, and the decorators of the next definition.
    while len(lines) > 1 and lines[-1].lstrip()[:1] in ("", "@"):
        lines.pop()
    return "\n".join(lines)


def signatures(store: FileStore, paths: Sequence[str], limit: int, *, numbered: bool = False) -> dict[str, str]:
    """Outline as many of the files as fit in `limit` bytes, in their order. Return the outlines by path."""
    paths = paths[:_MOST_FILES]
    outlines = {}
    bytes_left = limit
    for index, (path, definitions) in enumerate(_definitions_in_batches(store, paths)):
        public = [_without_secret(each) for each in definitions if _is_public(each)]
        if not public:
            continue
        # No file takes so much that the next few have no room.
        even_share = bytes_left // (len(paths) - index)
        room = min(bytes_left, max(limit // 6, even_share))
        room -= len(f"{path}:\n\n\n")
        text = outline(public, max(room, _LEAST_BYTES), numbered=numbered)
        outlines[path] = f"{sendable(path)}:\n{text}"
        bytes_left -= len(outlines[path].encode()) + len("\n\n")
        if bytes_left < 2 * _LEAST_BYTES:
            break
    return outlines


def _definitions_in_batches(store: FileStore, paths: Sequence[str]) -> Iterator[tuple[str, list[Definition]]]:
    """Read a few files at a time, so that those for which no room is left are never read."""
    for start in range(0, len(paths), FILES_AT_ONCE):
        yield from definitions_in(store, paths[start : start + FILES_AT_ONCE]).items()


def _is_public(definition: Definition) -> bool:
    name = definition.name
    if name.startswith(("_", "#")) and name != "__init__":
        return False
    if name.startswith(("test_", "Test")):
        return False
    return not definition.signature.startswith("private ") and "TypeVar(" not in definition.signature


def _without_secret(definition: Definition) -> Definition:
    """Cut off the value of a constant that is named like a password or a key."""
    signature = definition.signature
    target, equals_sign, _ = signature.partition("=")
    if not equals_sign or "(" in target:
        return definition
    secret = _SECRET_VALUE.search(signature)
    if not secret:
        return definition
    return definition._replace(signature=f"{signature[: secret.end(1)]}…")
