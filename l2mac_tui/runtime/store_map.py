"""A picture of the store that fits a fixed size, however many files there are."""

from collections import Counter, defaultdict
from collections.abc import Collection

from l2mac_tui.text import count


def store_map(paths: Collection[str], limit: int, under: str = "") -> str:
    """Every file if they fit in `limit` characters; else folders, as deep as fits, with their sizes."""
    if len(paths) * 4 < limit and len(whole := "\n".join(_by_folder(paths))) <= limit:
        return whole
    top = under.count("/") + bool(under)
    best = _to_depth(paths, top + 1)
    for depth in range(top + 2, top + 5):
        deeper = _to_depth(paths, depth, loose=False) if len(best) < limit // 8 else []
        if not deeper or sum(len(line) + 1 for line in deeper) > limit:
            break
        best = [*deeper, *(line for line in best if not line.endswith(("files)", "file)")))]
    shown: list[str] = []
    used = 0
    for line in best:
        if (used := used + len(line) + 1) > limit - 60:
            shown.append(f"… and {len(best) - len(shown):,} more")
            break
        shown.append(line)
    return "\n".join([*shown, "(list_files with a path shows a folder)"])


def _by_folder(paths: Collection[str]) -> list[str]:
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
    return [f"{folder}/: " * bool(folder) + ", ".join(names) for folder, names in sorted(folders.items())]


def _to_depth(paths: Collection[str], depth: int, *, loose: bool = True) -> list[str]:
    """Folders down to `depth` with their file counts and, if `loose`, the files that lie above them."""
    sizes: Counter[str] = Counter()
    files = []
    for path in paths:
        parts = path.split("/", depth)
        if len(parts) == 1 or (loose and len(parts) <= depth):
            files.append(path)
        else:
            sizes["/".join(parts[:-1])] += 1
    folders = [f"{folder}/ ({count(size, 'file')})" for folder, size in sorted(sizes.items())]
    return folders + sorted(files) * loose
