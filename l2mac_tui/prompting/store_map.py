"""A picture of the store that fits a fixed size, however many files there are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from l2mac_tui.text import count

_LEAST_CHARACTERS_PER_FILE = 4
_LEAST_CHARACTERS_PER_LINE = 8
_MOST_LEVELS = 4
_FOOTER_CHARACTERS = 60


def every_file(paths: Collection[str], limit: int) -> str | None:
    """List all the files, with a line for each folder. Return None if they do not fit in `limit` characters."""
    if len(paths) * _LEAST_CHARACTERS_PER_FILE >= limit:
        return None
    lines = []
    for folder, in_folder in sorted(_by_folder(paths).items()):
        names = ", ".join(sorted(path.rpartition("/")[2] for path in in_folder))
        if folder:
            lines.append(f"{folder}/: {names}")
        else:
            lines.append(names)
    listing = "\n".join(lines)
    if len(listing) > limit:
        return None
    return listing


def folder_summary(paths: Collection[str], limit: int, under: str = "") -> str:
    """List the folders with their sizes, as deep as fits in `limit` characters, then the files that lie above them."""
    top = _depth(under)
    # The files are gone through only once, since there may be very many.
    sizes = {}
    top_files = []
    for folder, in_folder in _by_folder(paths).items():
        if _depth(folder) > top:
            sizes[folder] = len(in_folder)
        else:
            top_files += in_folder

    folder_lines = _folder_lines(sizes, depth=top + 1)
    for levels in range(2, _MOST_LEVELS + 1):
        if len(folder_lines) + len(top_files) >= limit // _LEAST_CHARACTERS_PER_LINE:
            break
        deeper_lines = _folder_lines(sizes, depth=top + levels)
        if sum(len(line) + 1 for line in deeper_lines) > limit:
            break
        folder_lines = deeper_lines
    shown = _first_lines(folder_lines + sorted(top_files), limit - _FOOTER_CHARACTERS)
    return "\n".join([*shown, "(list_files with a path shows a folder)"])


def _by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    by_folder: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    return by_folder


def _depth(folder: str) -> int:
    if not folder:
        return 0
    return folder.count("/") + 1


def _folder_lines(sizes: Mapping[str, int], depth: int) -> list[str]:
    """Return a line for each folder down to `depth`. A deeper folder counts towards the one above it."""
    totals: Counter[str] = Counter()
    for folder, size in sizes.items():
        totals["/".join(folder.split("/")[:depth])] += size
    return [f"{folder}/ ({count(size, 'file')})" for folder, size in sorted(totals.items())]


def _first_lines(lines: list[str], limit: int) -> list[str]:
    used = 0
    for index, line in enumerate(lines):
        used += len(line) + 1
        if used > limit:
            return [*lines[:index], f"… and {len(lines) - index:,} more"]
    return lines
