"""Dialogs that choose from a list, the palette among them, and the help."""

import re
from collections.abc import Callable, Collection, Mapping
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
_KEY_WIDTH = 5
_NAME_WIDTH = 15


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


class Finder(Dialog[str]):
    """Narrows a list as the user types. It does so before it takes the next key, so enter gets the right match."""

    BINDINGS = [Binding("down,ctrl+n", "move(1)"), Binding("up", "move(-1)")]
    hint = ""
    nothing_found = ""

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self._query = ""
        self._matches = self.find("")

    def find(self, typed: str) -> list[str]:
        raise NotImplementedError

    def label_of(self, match: str) -> Content:
        return styled(one_row(match))

    def body(self) -> ComposeResult:
        yield line_input(hint=self.hint, name=type(self).__name__)
        options = OptionList(*map(self.label_of, self._matches), compact=True)
        options.highlighted = None  # so that a stray enter chooses nothing
        options.can_focus = False
        yield options

    def _update_matches(self) -> None:
        typed = self.query_one(Input).value
        if typed == self._query:
            return
        self._query = typed
        self._matches = self.find(typed)
        options = self.query_one(OptionList)
        options.set_options(map(self.label_of, self._matches))
        options.highlighted = 0 if typed.strip() else None

    def on_input_changed(self) -> None:
        self._update_matches()

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        if step > 0:
            options.action_cursor_down()
        else:
            options.action_cursor_up()

    def on_option_list_option_selected(self) -> None:
        self.action_confirm()

    def answer(self) -> str:
        self._update_matches()  # enter can arrive before the message about the last letter
        if not self._matches:
            raise Refusal(self.nothing_found)
        index = self.query_one(OptionList).highlighted
        if index is None:
            raise Refusal("Type a few letters, or choose one with the arrow keys.")
        return self._matches[index]


class FilePicker(Finder):
    buttons = {"confirm": Option("enter", "Open"), "cancel": CANCEL}
    hint = "Some letters of its name"
    nothing_found = "No file has those letters in its path."

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths
        super().__init__("Find a file")

    def find(self, typed: str) -> list[str]:
        return best_matches(typed, self._paths)


def matching_actions(typed: str, *, is_running: bool = False) -> list[str]:
    """Return the actions that have each typed word in their name or description, with matches of the name first."""
    words = typed.casefold().replace("_", " ").split()
    phrase = " ".join(words)
    ranks = {}
    for key in keys.ACTIONS.values():
        names = (_name_of(key), key.label.casefold())
        text = f"{names[0]} {names[1]} {_description_of(key, is_running=is_running).casefold()}"
        if key.id != "palette" and all(word in text for word in words):
            starts_with_it = any(name.startswith(phrase) for name in names)
            ranks[key.id] = (phrase != names[0], phrase not in names, not starts_with_it, phrase not in names[0])
    return sorted(ranks, key=lambda action: ranks[action])


def _description_of(key: keys.Key, *, is_running: bool) -> str:
    """Say which of its two things `run` will do, so that looking for a pause cannot start the model."""
    if key.id != "run":
        return key.description
    return "Pause when the turn ends" if is_running else "Run to the end"


def _name_of(key: keys.Key) -> str:
    return key.id.replace("_", " ")


class Palette(Finder):
    """Answers with the name of an action. `own_keys` has the key of each action that has one."""

    buttons = {"confirm": Option("enter", "Do it"), "cancel": CANCEL}
    hint = "A name or a word, such as diff or limit"
    nothing_found = "No action has those words."

    def __init__(self, own_keys: Mapping[str, str], *, is_running: bool) -> None:
        self._is_running = is_running
        self._own_keys = own_keys
        super().__init__("Actions")

    def find(self, typed: str) -> list[str]:
        return matching_actions(typed, is_running=self._is_running)

    def label_of(self, match: str) -> Content:
        key = keys.ACTIONS[match]
        return styled(
            (f"{self._own_keys.get(match, ''):>{_KEY_WIDTH}}  ", "bold"),
            _name_of(key).ljust(_NAME_WIDTH),
            (_description_of(key, is_running=self._is_running), "dim"),
        )


class Help(Dialog[None]):
    buttons = {"cancel": Option("esc", "Close")}
    BINDINGS = [Binding("q,question_mark", "leave")]

    def __init__(self, key_of: Callable[[str], str]) -> None:
        super().__init__(f"Everyday keys ({key_of('palette')} has all the others)")
        self._key_of = key_of

    def body(self) -> ComposeResult:
        panes = " ".join(map(self._key_of, ("instructions", "context", "files", "history")))
        moving = {panes: "Go to a pane", f"{self._key_of('down')} {self._key_of('up')}": "Move down and up"}
        moving[self._key_of("choose")] = keys.ALL_KEYS["choose"].description
        with VerticalScroll(classes="text"):
            yield _key_group("Move", moving)
            for title, actions in keys.EVERYDAY.items():
                yield _key_group(title, {self._key_of(action): keys.ACTIONS[action].description for action in actions})
            for pane, marks in keys.LEGEND.items():
                yield Static(styled((f"Marks in {pane}\n", f"bold {MUTED}"), marks))


def _key_group(title: str, descriptions: Mapping[str, str]) -> Static:
    lines = []
    for key, description in descriptions.items():
        lines.append(styled("\n", (f"{key:>{_KEY_WIDTH + 2}}  ", f"bold {PRIMARY}"), description))
    return Static(styled((title, f"bold {MUTED}"), *lines))
