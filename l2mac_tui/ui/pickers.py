"""Dialogs that choose from a list, and the help."""

import re
from collections.abc import Callable, Collection
from heapq import nsmallest

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from l2mac_tui.errors import Refusal
from l2mac_tui.ui import keys
from l2mac_tui.ui.dialogs import CANCEL, Dialog, Option
from l2mac_tui.ui.styling import MUTED, PRIMARY, one_row, styled
from l2mac_tui.ui.widgets import line_input, muted_note

_MAX_FILES_OFFERED = 50


class Picker(Dialog[int]):
    """Answers with the index of the chosen line."""

    BINDINGS = [Binding("j", "move(1)"), Binding("k", "move(-1)")]

    def __init__(self, heading: str, lines: list[str], button: str, first: int = 0, note: str = "") -> None:
        super().__init__(heading)
        self._lines = lines
        self._initial_index = first
        self._note = note
        self.buttons = {"confirm": Option("enter", button), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        labels = [styled(line) for line in self._lines]
        options = OptionList(*labels, compact=True)
        options.highlighted = self._initial_index
        yield options
        if self._note:
            yield muted_note(self._note)

    def action_move(self, step: int) -> None:
        self.query_one(OptionList).highlighted = (self.answer() + step) % len(self._lines)

    def on_option_list_option_selected(self) -> None:
        self.action_confirm()

    def answer(self) -> int:
        return self.query_one(OptionList).highlighted or 0


class ThemePicker(Picker):
    """Previews each theme as the user moves over it."""

    def __init__(self, names: list[str], present: str) -> None:
        super().__init__("Theme", names, "Keep", names.index(present))

    def on_option_list_option_highlighted(self) -> None:
        self.app.theme = self._lines[self.answer()]


def best_matches(typed: str, paths: Collection[str]) -> list[str]:
    """Return paths that have the typed letters in order.

    Those with the letters side by side in the file's name come first, then those with them side by side anywhere.
    """
    wanted = "".join(typed.casefold().split())
    in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, wanted)))

    def rank(path: str) -> tuple[bool, bool, int, str]:
        folded = path.casefold()
        file_name = folded.rpartition("/")[2]
        return wanted not in file_name, wanted not in folded, len(path), path

    matching = (path for path in paths if in_order.match(path.casefold()))
    return nsmallest(_MAX_FILES_OFFERED, matching, key=rank)


class FilePicker(Dialog[str]):
    """Finds a file by some letters of its path."""

    buttons = {"confirm": Option("enter", "Open"), "cancel": CANCEL}
    BINDINGS = [Binding("down,ctrl+n", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, paths: Collection[str]) -> None:
        super().__init__("Find a file")
        self._paths = paths
        self._typed = ""
        self._matches = best_matches("", paths)

    def body(self) -> ComposeResult:
        yield line_input(hint="Some letters of its name")
        options = OptionList(*self._labels(), compact=True)
        options.highlighted = 0
        options.can_focus = False
        yield options

    def _labels(self) -> list[Content]:
        return [styled(one_row(path)) for path in self._matches]

    def _update_matches(self) -> None:
        typed = self.query_one(Input).value
        if typed == self._typed:
            return
        self._typed = typed
        self._matches = best_matches(typed, self._paths)
        options = self.query_one(OptionList)
        options.set_options(self._labels())
        options.highlighted = 0

    def on_input_changed(self) -> None:
        self._update_matches()

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        index = options.highlighted or 0
        options.highlighted = (index + step) % max(len(self._matches), 1)

    def on_option_list_option_selected(self) -> None:
        self.action_confirm()

    def answer(self) -> str:
        self._update_matches()  # enter can arrive before the message about the last letter
        if not self._matches:
            raise Refusal("No file has those letters in its path.")
        index = self.query_one(OptionList).highlighted or 0
        return self._matches[index]


class Help(Dialog[None]):
    buttons = {"cancel": Option("esc", "Close")}
    BINDINGS = [
        Binding("q,question_mark", "cancel"),
        Binding("j", "move(1)"),
        Binding("k", "move(-1)"),
        Binding("G", "move(999)"),
        Binding("g", "move(-999)"),
    ]

    def __init__(self, key_of: Callable[[str], str]) -> None:
        super().__init__("Keys and marks (ctrl+p finds any action by name)")
        self._key_of = key_of

    def body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            yield self._key_group("In a pane", keys.IN_A_PANE)
            for title, group in keys.GROUPS.items():
                yield self._key_group(title, group)
            for pane, marks in keys.LEGEND.items():
                yield Static(styled((f"Marks in {pane}\n", f"bold {MUTED}"), marks))

    def _key_group(self, title: str, group: tuple[keys.Key, ...]) -> Static:
        lines = []
        for key in group:
            name = self._key_of(key.id)
            lines.append(styled("\n", (f"{name:>7}  ", f"bold {PRIMARY}"), key.description))
        return Static(styled((title, f"bold {MUTED}"), *lines))

    def action_move(self, step: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=step, animate=False)
