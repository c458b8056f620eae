"""Edits the bytes of one git tree. Rows stay as bytes and in order, since a folder may have thousands."""

import re
from bisect import bisect_left, insort

from l2mac_tui.store.records import Entry

_HASH_BYTES = 20
_ROW = re.compile(rb"[^\0]+\0.{20}", re.DOTALL)  # a mode, a space, a name, a zero byte and a hash
_FOLDER_MODE = b"40000"


class TreeRows:
    def __init__(self, data: bytes) -> None:
        self._rows: list[bytes] = _ROW.findall(data)

    def folder(self, name: bytes) -> str | None:
        """Return the hash of the folder with this name, if there is one."""
        index = self._index_of(name + b"/")
        if index is None:
            return None
        return self._rows[index][-_HASH_BYTES:].hex()

    def set_file(self, name: bytes, entry: Entry | None) -> None:
        """Put the file in place of anything with its name. None removes a file, and leaves a folder."""
        self._remove(name)
        if entry:
            self._remove(name + b"/")
            self._insert(entry.mode.encode(), name, entry.blob)

    def set_folder(self, name: bytes, tree: str | None) -> None:
        """Put the folder in place of anything with its name. None removes a folder, and leaves a file."""
        self._remove(name + b"/")
        if tree:
            self._remove(name)
            self._insert(_FOLDER_MODE, name, tree)

    def as_bytes(self) -> bytes:
        return b"".join(self._rows)

    def _index_of(self, key: bytes) -> int | None:
        index = bisect_left(self._rows, key, key=_sort_key)
        if index < len(self._rows) and _sort_key(self._rows[index]) == key:
            return index
        return None

    def _remove(self, key: bytes) -> None:
        index = self._index_of(key)
        if index is not None:
            del self._rows[index]

    def _insert(self, mode: bytes, name: bytes, object_hash: str) -> None:
        insort(self._rows, b"%s %s\0%s" % (mode, name, bytes.fromhex(object_hash)), key=_sort_key)


def _sort_key(row: bytes) -> bytes:
    """Return the row's name. Git orders a folder as if its name ended with a slash."""
    mode, _, name = row[: -_HASH_BYTES - 1].partition(b" ")
    if mode.lstrip(b"0") == _FOLDER_MODE:
        return name + b"/"
    return name
