"""A picture of the store that fits a fixed size, however many files there are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from l2mac_tui.text import count


def every_file(paths: Collection[str], limit: int) -> str | None:
    """None where they do not fit in `limit` characters."""
    if len(paths) * 4 >= limit:
        return None
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
    lines = ((f"{folder}/: " if folder else "") + ", ".join(names) for folder, names in sorted(folders.items()))
    listing = "\n".join(lines)
    return listing if len(listing) <= limit else None


def folder_summary(paths: Collection[str], limit: int, under: str = "") -> str:
    """Folders with their sizes, as deep as fits in `limit` characters, then the files that lie above them."""
    top = under.count("/") + 1 if under else 0
    nested = [path for path in paths if path.count("/") > top]
    folders = _folders(nested, top + 1)
    files = sorted(path for path in paths if path.count("/") <= top)
    for depth in range(top + 2, top + 5):
        if len(folders) + len(files) >= limit // 8:
            break
        deeper = _folders(nested, depth)
        if sum(len(line) + 1 for line in deeper) > limit:
            break
        folders = deeper
    lines = folders + files
    shown: list[str] = []
    used = 0
    for line in lines:
        if (used := used + len(line) + 1) > limit - 60:
            shown.append(f"… and {len(lines) - len(shown):,} more")
            break
        shown.append(line)
    return "\n".join([*shown, "(list_files with a path shows a folder)"])


def _folders(paths: Iterable[str], depth: int) -> list[str]:
    sizes = Counter("/".join(path.split("/", depth)[:-1]) for path in paths)
    return [f"{folder}/ ({count(size, 'file')})" for folder, size in sorted(sizes.items())]
