"""Dialogs that choose from a list, and the help."""

import re
from collections.abc import Callable, Collection
from heapq import nsmallest

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Input, OptionList, Static

from l2mac_tui.errors import Refusal
from l2mac_tui.ui import keys
from l2mac_tui.ui.dialogs import CANCEL, Dialog, Option
from l2mac_tui.ui.styling import MUTED, PRIMARY, one_row, styled

_FILES_OFFERED = 50


class Picker(Dialog[int]):
    """Its answer is the index of a line."""

    BINDINGS = [Binding("j", "move(1)"), Binding("k", "move(-1)")]

    def __init__(self, heading: str, lines: list[str], does: str, first: int = 0, note: str = "") -> None:
        super().__init__(heading)
        self._lines = lines
        self._first = first
        self._note = note
        self.buttons = {"confirm": Option("enter", does), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        options = OptionList(*map(styled, self._lines), compact=True)
        options.highlighted = self._first
        yield options
        if self._note:
            yield Static(styled((self._note, MUTED)), classes="note")

    def action_move(self, step: int) -> None:
        self.query_one(OptionList).highlighted = (self.answer() + step) % len(self._lines)

    def on_option_list_option_selected(self) -> None:
        self.action_confirm()

    def answer(self) -> int:
        return self.query_one(OptionList).highlighted or 0


class ThemePicker(Picker):
    def __init__(self, names: list[str], present: str) -> None:
        super().__init__("Theme", names, "Keep", names.index(present))

    def on_option_list_option_highlighted(self) -> None:
        self.app.theme = self._lines[self.answer()]


def best_matches(typed: str, paths: Collection[str]) -> list[str]:
    """Paths that have the typed letters in order. Those with them in one piece, in the file's name, come first."""
    wanted = "".join(typed.casefold().split())
    in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, wanted)))

    def rank(path: str) -> tuple[bool, bool, int, str]:
        return wanted not in path.casefold().rpartition("/")[2], wanted not in path.casefold(), len(path), path

    return nsmallest(_FILES_OFFERED, (path for path in paths if in_order.match(path.casefold())), key=rank)


class FilePicker(Dialog[str]):
    buttons = {"confirm": Option("enter", "Open"), "cancel": CANCEL}
    BINDINGS = [Binding("down,ctrl+n", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, paths: Collection[str]) -> None:
        super().__init__("Find a file")
        self._paths = paths
        self._offered = best_matches("", paths)
        self._typed = ""

    def body(self) -> ComposeResult:
        yield Input(placeholder="Some letters of its name", compact=True)
        options = OptionList(*(styled(one_row(path)) for path in self._offered), compact=True)
        options.highlighted = 0
        options.can_focus = False
        yield options

    def on_input_changed(self) -> None:
        if (typed := self.query_one(Input).value) != self._typed:
            self._typed, self._offered = typed, best_matches(typed, self._paths)
            self.query_one(OptionList).set_options(styled(one_row(path)) for path in self._offered).highlighted = 0

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        options.highlighted = ((options.highlighted or 0) + step) % max(len(self._offered), 1)

    def on_option_list_option_selected(self) -> None:
        self.action_confirm()

    def answer(self) -> str:
        self.on_input_changed()
        if not self._offered:
            raise Refusal("No file has those letters in its path.")
        return self._offered[self.query_one(OptionList).highlighted or 0]


class Help(Dialog[None]):
    buttons = {"cancel": Option("esc", "Close")}
    BINDINGS = [
        Binding("q,question_mark", "cancel"),
        *(Binding(key, f"move({rows})") for key, rows in {"j": 1, "k": -1, "G": 999, "g": -999}.items()),
    ]

    def __init__(self, key_of: Callable[[str], str]) -> None:
        super().__init__("Keys and marks (ctrl+p finds any action by name)")
        self._key_of = key_of

    def body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            for group, members in {"In a pane": keys.IN_A_PANE, **keys.GROUPS}.items():
                lines = (styled("\n", (f"{self._key_of(key.id):>7}  ", f"bold {PRIMARY}"), key.does) for key in members)
                yield Static(styled((group, f"bold {MUTED}"), *lines))
            for pane, marks in keys.LEGEND.items():
                yield Static(styled((f"Marks in {pane}\n", f"bold {MUTED}"), marks))

    def action_move(self, step: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=step, animate=False)
