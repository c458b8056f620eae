"""The file store as a tree, marked with what the selected instruction changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from textual.content import Content

from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.store.worktree.paths import is_run_by_other_tools
from l2mac_tui.text import count
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, WARN, row, styled
from l2mac_tui.ui.view import SUMMARY, View

_UNSAVED = "•"  # the mark of a file that the user has edited since the last commit
_UNCHANGED = " "
_MARK_COLOURS = {"A": GOOD, "M": WARN, "D": BAD, _UNSAVED: ACCENT, _UNCHANGED: ""}
_SIGNS_IN_TITLE = {"A": "+", "M": "~", "D": "-", _UNSAVED: _UNSAVED}
_ROOT = ""
_OPEN_UP_TO = 60  # files; in a larger store only folders with a change start open


class FilesPane(Rows):
    """Each row is a path. The path of a folder ends with a slash."""

    empty = "Files appear here as they are written."

    def __init__(self, view: View) -> None:
        super().__init__("files")
        self._view = view
        self._paths: set[str] = set()
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._marks: dict[str, str] = {}
        self._marked_folders: set[str] = set()
        self._toggled: dict[str, bool] = {}  # whether a folder is open, if the user has opened or closed it
        self._rows: list[str] = []
        self._drawn_from: object = None  # what the last redraw depended on

    @property
    def path(self) -> str | None:
        """Return the selected file, or None if the cursor is not on one."""
        selected = self.selected_text()
        if not selected or selected.endswith("/"):
            return None
        return selected

    def selected_text(self) -> str:
        if not self._rows:
            return ""
        return self._rows[self.cursor]

    def count(self) -> int:
        return len(self._rows)

    def shows_cursor(self) -> bool:
        return self.has_focus or self.screen.has_class("viewing-file")

    def row(self, index: int) -> Content:
        path = self._rows[index]
        *folders, name = path.rstrip("/").replace("\n", "␊").split("/")
        indent = "  " * len(folders)
        if path.endswith("/"):
            arrow = "▾ " if self._is_open(path) else "▸ "
            return styled(indent, (arrow, MUTED), (name, "bold"))

        mark = self._marks.get(path, _UNCHANGED)
        name_style = f"strike {MUTED}" if mark == "D" else ""
        left = styled(indent, (f"{mark} ", _MARK_COLOURS[mark]), (name, name_style))
        return row(left, _remark(path, mark), self.room)

    def _is_open(self, folder: str) -> bool:
        if folder in self._toggled:
            return self._toggled[folder]
        return len(self._paths) <= _OPEN_UP_TO or folder in self._marked_folders

    def redraw(self) -> None:
        view = self._view
        files = view.files
        drawn_from = (id(files), view.as_selected.position.head, view.job, view.unsaved_here)
        if drawn_from == self._drawn_from:
            return
        self._drawn_from = drawn_from

        self._marks = _marks_of(view)
        self._marked_folders = set()
        for path in self._marks:
            self._marked_folders.update(_folders_of(path))
        self._update_tree(files.keys() | self._marks.keys())
        self._update_rows()
        new_files = sum(path not in files for path in view.unsaved_here)
        self._update_titles(file_count=len(files) + new_files)

    def _update_titles(self, file_count: int) -> None:
        title = styled("Files")
        totals = Counter(self._marks.values())
        for mark, sign in _SIGNS_IN_TITLE.items():
            if totals[mark]:
                title += styled((f" {sign}{totals[mark]}", _MARK_COLOURS[mark]))

        subtitle = ""
        if file_count:
            subtitle = count(file_count, "file")
            if self._view.is_on_lane:
                subtitle += " in its lane"
        self.set_titles(title, styled(subtitle))

    def _update_tree(self, paths: set[str]) -> None:
        """Add the new paths to the tree. It is built afresh only if a path has gone."""
        if not self._paths <= paths:
            self._paths = set()
            self._children = defaultdict(set)
        for path in paths - self._paths:
            child = path
            for folder in (*_folders_of(path), _ROOT):
                self._children[folder].add(child)
                child = folder
        self._paths = paths

    def _update_rows(self, select: str = "") -> None:
        """List the contents of the open folders. The cursor goes to `select`, or stays on its path."""
        select = select or self.selected_text()
        self._rows = []
        stack = self._children_last_first(_ROOT)
        while stack:
            path = stack.pop()
            self._rows.append(path)
            if path.endswith("/") and self._is_open(path):
                stack += self._children_last_first(path)
        self.wanted_width = max(map(_width_of, self._rows), default=0)
        self.changed()

        if select in self._rows:
            index = self._rows.index(select)
            if index != self.cursor:
                self.move_cursor(index)

    def _children_last_first(self, folder: str) -> list[str]:
        """Return a folder's contents in the reverse of their order on the screen, where folders precede files."""
        return sorted(self._children[folder], key=lambda child: (child[-1] != "/", child), reverse=True)

    def on_resize(self) -> None:
        self.move_cursor(self.cursor)

    def chosen(self) -> None:
        path = self._rows[self.cursor]
        if path.endswith("/"):
            self._toggled[path] = not self._is_open(path)
            self._update_rows()

    def text_of(self, index: int) -> str:
        path = self._rows[index]
        if path.endswith("/"):
            return ""
        return path

    def matches(self, wanted: str) -> list[int]:
        """Open every folder that has a match, and return the matching rows."""
        for path in self._paths:
            if wanted in path.casefold():
                self._open_folders_of(path)
        self._update_rows()
        return super().matches(wanted)

    def select(self, path: str) -> None:
        self._open_folders_of(path)
        self._update_rows(select=path)

    def _open_folders_of(self, path: str) -> None:
        for folder in _folders_of(path):
            self._toggled[folder] = True


def _width_of(path: str) -> int:
    *folders, name = path.rstrip("/").split("/")
    return 2 * len(folders) + len(f"{_UNCHANGED} {name}")


def _folders_of(path: str) -> Iterator[str]:
    """Yield the folders that hold the path, innermost first, each with a slash at its end."""
    path = path.rstrip("/")
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path + "/"


def marks_of_commits(records: Iterable[CommitRecord]) -> dict[str, str]:
    """Return what the commits do to each file in sum. One that they add and delete again has no mark."""
    was_there: dict[str, bool] = {}
    is_there: dict[str, bool] = {}
    for record in records:
        for change in record.commit.changes:
            was_there.setdefault(change.path, change.mark != "A")
            is_there[change.path] = change.mark != "D"
    marks = {}
    for path, existed in was_there.items():
        if existed:
            marks[path] = "M" if is_there[path] else "D"
        elif is_there[path]:
            marks[path] = "A"
    return marks


def _marks_of(view: View) -> dict[str, str]:
    """Return a mark for each file that the selected instruction changed, or that the user has edited."""
    marks = {}
    if view.instruction:
        marks = marks_of_commits(view.as_selected.history.commits_of(view.instruction.id))
    elif view.job == SUMMARY:
        marks = marks_of_commits(view.state.history.work())
    for path in view.unsaved_here:
        marks[path] = _UNSAVED
    return marks


def _remark(path: str, mark: str) -> Content:
    if mark == _UNSAVED:
        return styled(("yours", MUTED))
    if mark in ("A", "M") and is_run_by_other_tools(path):
        return styled(("review", WARN))
    return styled()
