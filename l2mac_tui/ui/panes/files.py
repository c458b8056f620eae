"""The file store as a tree, marked with what the selected instruction changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from textual.content import Content

from l2mac_tui.store.worktree.paths import is_run_by_other_tools
from l2mac_tui.text import count
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, WARN, row, styled
from l2mac_tui.ui.view import View

_MARKS = {"A": GOOD, "M": WARN, "D": BAD, "•": ACCENT, " ": ""}
_OPEN_UP_TO = 60  # files; in a larger store only folders with a change start open


def _folders_of(path: str) -> Iterator[str]:
    while "/" in path.rstrip("/"):
        yield (path := path.rstrip("/").rpartition("/")[0] + "/")


class FilesPane(Rows):
    """A row is a path. A folder's ends with a slash."""

    empty = "Files appear here as they are written."

    def __init__(self, view: View) -> None:
        super().__init__("files")
        self._view = view
        self._paths: set[str] = set()
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._marks: dict[str, str] = {}
        self._marked_folders: set[str] = set()
        self._toggled: dict[str, bool] = {}
        self._rows: list[str] = []
        self._drawn: object = None

    @property
    def path(self) -> str | None:
        path = self._rows[self.cursor] if self._rows else "/"
        return None if path.endswith("/") else path

    def count(self) -> int:
        return len(self._rows)

    def shows_cursor(self) -> bool:
        return self.has_focus or self.screen.has_class("viewing-file")

    def row(self, index: int) -> Content:
        path = self._rows[index]
        *folders, name = path.rstrip("/").replace("\n", "␊").split("/")
        indent = "  " * len(folders)
        if path.endswith("/"):
            return styled(indent, ("▾ " if self._is_open(path) else "▸ ", MUTED), (name, "bold"))
        mark = self._marks.get(path, " ")
        left = styled(indent, (f"{mark} ", _MARKS[mark]), (name, f"strike {MUTED}" if mark == "D" else ""))
        flagged = mark in "AM" and is_run_by_other_tools(path)
        return row(
            left,
            styled(("yours" if mark == "•" else "review" if flagged else "", WARN if flagged else MUTED)),
            self.room,
        )

    def _is_open(self, folder: str) -> bool:
        return self._toggled.get(folder, len(self._paths) <= _OPEN_UP_TO or folder in self._marked_folders)

    def redraw(self) -> None:
        view = self._view
        files = self._view.files
        instruction = view.instruction
        unsaved = view.unsaved_here
        drawn = (id(files), view.as_selected.position.head, instruction and instruction.id, unsaved)
        if drawn == self._drawn:
            return
        marks: dict[str, str] = {}
        for record in view.as_selected.history.commits_of(instruction.id) if instruction else ():
            for change in record.commit.changes:
                marks[change.path] = "A" if (marks.get(change.path), change.mark) == ("A", "M") else change.mark
        self._drawn = drawn
        self._marks = marks | dict.fromkeys(unsaved, "•")
        self._marked_folders = {folder for path in self._marks for folder in _folders_of(path)}
        self._index(files.keys() | self._marks.keys())
        self._flatten()
        total = len(files) + sum(path not in files for path in unsaved)
        tally = Counter(self._marks.values())
        signs = (("+", "A"), ("~", "M"), ("-", "D"), ("•", "•"))
        changes = ((f" {sign}{tally[mark]}", _MARKS[mark]) for sign, mark in signs if tally[mark])
        where = " in its lane" if view.is_on_lane else ""
        self.set_titles(styled("Files", *changes), styled(count(total, "file") + where if total else ""))

    def _index(self, paths: set[str]) -> None:
        if not self._paths <= paths:
            self._paths = set()
            self._children = defaultdict(set)
        for path in paths - self._paths:
            for folder in (*_folders_of(path), ""):
                self._children[folder].add(path)
                path = folder
        self._paths = paths

    def _flatten(self, select: str | None = None) -> None:
        select = select or (self._rows[self.cursor] if self._rows else None)
        self._rows = []
        stack = [""]
        while stack:
            if path := stack.pop():
                self._rows.append(path)
            if not path or (path.endswith("/") and self._is_open(path)):
                stack += sorted(self._children[path], key=lambda child: (child[-1] != "/", child), reverse=True)
        self.changed()
        if select in self._rows and (index := self._rows.index(select or "")) != self.cursor:
            self.place(index)

    def on_resize(self) -> None:
        self.place(self.cursor)

    def chosen(self) -> None:
        if (path := self._rows[self.cursor]).endswith("/"):
            self._toggled[path] = not self._is_open(path)
            self._flatten()

    def text_of(self, index: int) -> str:
        return "" if self._rows[index].endswith("/") else self._rows[index]

    def matches(self, wanted: str) -> list[int]:
        """Looks in closed folders too."""
        found = (path for path in self._paths if wanted in path.casefold())
        self._toggled |= {folder: True for path in found for folder in _folders_of(path)}
        self._flatten()
        return super().matches(wanted)

    def select(self, path: str) -> None:
        self._toggled |= dict.fromkeys(_folders_of(path), True)
        self._flatten(path)

    def selected_text(self) -> str:
        return self._rows[self.cursor] if self._rows else ""
