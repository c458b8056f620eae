"""Lists every action once. The bindings, the footer, the palette and the help all come from this table."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from textual.binding import Binding
from textual.keys import format_key


class Key(NamedTuple):
    id: str  # also the name of the method that does it, and its name under [keys] in the settings
    keys: str  # the default keys, with commas between them. With none, it is only in the palette
    label: str  # shown in the footer
    description: str  # shown in the help and the palette


GROUPS = {
    "Run": (
        Key("run", "space", "run", "Run, or pause when the turn ends"),
        Key("step", "s", "step", "Run one turn"),
        Key("next", "n", "next", "Run to the end of the instruction"),
        Key("interrupt", "x", "stop now", "Interrupt at once"),
        Key("message", "m", "message", "Send the agent a message, or answer its question"),
        Key("replan", "P", "replan", "Plan again or plan a follow-up, and edit the task"),
        Key("review", "V", "review", "Have a fresh agent try the result, or end a review"),
        Key("notes", "M", "notes", "See the standing notes, and remove one"),
        Key("runs", "o", "runs", "Open another run, or start one; on a server or a picture, open that"),
        Key("accept", "A", "accept", "Accept the active instruction over failing checks, or a blind suite"),
        Key("settings", "comma", "limits", "Change the limits or the model"),
    ),
    "Instructions": (
        Key("edit", "e", "edit", "Edit the instruction, or the file in $EDITOR"),
        Key("edit_outside", "E", "$EDITOR", "Edit the instruction or the file in $EDITOR"),
        Key("add", "a", "add", "Add an instruction after this one"),
        Key("delete", "d", "delete", "Delete the instruction"),
        Key("move_up", "K,ctrl+k", "up", "Move the instruction up"),
        Key("move_down", "J,ctrl+j", "down", "Move the instruction down"),
        Key("skip", "S", "skip", "Skip the instruction, or bring it back"),
        Key("again", "R", "run again", "Run a finished instruction again"),
        Key("try_again", "T", "try again", "Try the instruction again, with other words or another model"),
        Key("attempts", "equals_sign", "attempts", "Compare the instruction's attempts, and keep one"),
        Key("fix", "f", "fix", "Insert an instruction that fixes this one's work"),
        Key("breakpoint", "b", "break", "Set or clear a breakpoint"),
        Key("export", "X", "export", "Export the program, or the whole run, to a file"),
    ),
    "Checks": (
        Key("checks", "c", "checks", "Show every check and test, failures first"),
        Key("run_checks", "C", "run checks", "Run the checks now"),
    ),
    "Environment": (
        Key("processes", "B", "processes", "Show services and servers with their ports; allow a refused host"),
        Key("setup", "", "set-up", "Save the setup agent's recipe, or have it find one"),
    ),
    "Changes": (
        Key("whole_diff", "W", "changes", "Read the whole run's changes"),
        Key("diff", "D", "diff", "Read the changes of the instruction or the file; on Plan, the whole run's"),
        Key("next_file", "greater_than_sign", "next file", "Go to the next file"),
        Key("previous_file", "less_than_sign", "previous file", "Go to the previous file"),
        Key("next_hunk", "right_curly_bracket", "next hunk", "Go to the next hunk"),
        Key("previous_hunk", "left_curly_bracket", "previous hunk", "Go to the previous hunk"),
        Key("seen", "l", "seen", "Mark the file as seen and go to the next that is not, or unmark it"),
        Key("select_lines", "L", "select", "Start or end a selection of lines"),
        Key("comment", "number_sign", "comment", "Comment on the line or the selection, or edit its comment"),
        Key("comments", "I", "send comments", "Turn the comments into an instruction"),
    ),
    "Context": (
        Key("raw", "v", "raw", "Show the raw request"),
        Key("earlier_agent", "left_square_bracket", "earlier agent", "Show the instruction's earlier agent"),
        Key("later_agent", "right_square_bracket", "later agent", "Show the instruction's later agent"),
    ),
    "Files and history": (
        Key("rollback", "r", "roll back", "Roll back the instruction, plan or file, or to the commit or attempt"),
        Key("undo", "z", "undo", "Undo the last rollback"),
        Key("find_file", "ctrl+f", "find", "Find a file by name"),
        Key("whole_history", "h", "whole run", "Switch between the instruction's commits and the whole run's"),
        Key("preview", "p", "preview", "Switch a Markdown file between source and preview"),
        Key("blame", "w", "trace", "Trace the requirements; on a line, say who wrote it and why"),
        Key("finish", "F", "finish", "Make a branch with one commit for each instruction"),
    ),
    "Screen": (
        Key("instructions", "1", "instructions", "Go to Instructions"),
        Key("context", "2", "context", "Go to Context"),
        Key("files", "3", "files", "Go to Files"),
        Key("history", "4", "history", "Go to History"),
        Key("back", "escape", "back", "Go back: out of a search, a view, a zoom or the past"),
        Key("zoom", "plus", "zoom", "Zoom the pane"),
        Key("search", "slash", "search", "Search the pane; n and N then go through the matches"),
        Key("search_on", "full_stop", "next match", "Go to the next match"),
        Key("search_back", "N", "previous match", "Go to the previous match"),
        Key("copy", "y", "copy", "Copy what is selected"),
        Key("insights", "i", "insights", "Insights: requirements, plots, heatmap, timeline and cost"),
        Key("theme", "t", "theme", "Choose a theme"),
        Key("shell", "exclamation_mark", "shell", "Open a shell in the project's folder, with its environment"),
        Key("suspend", "ctrl+z", "suspend", "Suspend; fg comes back"),
        Key("palette", "ctrl+p", "more", "Find any action by name"),
        Key("help", "question_mark", "help", "Show the everyday keys, and what the marks mean"),
        Key("quit", "q,ctrl+c", "quit", "Quit; the run is saved"),
    ),
}
IN_A_PANE = (
    Key("down", "j,down", "down", "Move down"),
    Key("up", "k,up", "up", "Move up"),
    Key("page_down", "pagedown,ctrl+d", "page down", "Move a page down"),
    Key("page_up", "pageup,ctrl+u", "page up", "Move a page up"),
    Key("first", "g,home", "first", "Go to the first row"),
    Key("last", "G,end", "last", "Go to the last row, or follow a run that is running"),
    Key("choose", "enter", "open", "Open or fold; on a commit, browse the run as it was then"),
)
# The help shows only these. The palette has all of them.
EVERYDAY = {
    "Run": ("run", "step", "next", "interrupt", "message", "replan", "settings"),
    "Change": ("edit", "add", "skip", "rollback", "undo"),
    "Look": ("whole_diff", "diff", "checks", "search", "zoom", "back"),
    "More": ("palette", "quit"),
}
LEGEND = {
    "Instructions": "· pending, ▶ active, ✓ done, – skipped, ● breakpoint, ! done with a remark, shown below",
    "Instructions, in lanes": "⇣ landing, ≠ conflict, ? question, ✗ halted, ‖ paused",
    "Context": "▸ folded, ✓ or ✗ the result of the call above",
    "Files": "A or + added, M or ~ changed, D or - deleted, by the selected instruction; • your uncommitted edit",
    "History": "✗ abandoned by a rollback, ↺ a rollback, ▶ being browsed, #2 made by instruction 2",
    "Checks": "✗ blocks, ! fails as it did before the run or is gone, – not run, ✓ passes",
    "Processes": "● running, ‖ frozen between commands, – ended, ✗ a host that was refused",
    "Changes": "✓ seen, R renamed, #2 two comments, +3 -1 lines added and removed",
}
NEXT_MATCH = "n"  # during a search, as in every pager
ACTIONS = {key.id: key for key in chain.from_iterable(GROUPS.values())}
ALL_KEYS = ACTIONS | {key.id: key for key in IN_A_PANE}


def bindings(keys: tuple[Key, ...]) -> list[Binding]:
    return [Binding(key.keys, key.id, key.description, show=False, id=key.id) for key in keys]


def _event_names(keys: str) -> list[str]:
    """Split a list of keys, and spell each as a key event does: `?` becomes question_mark."""
    listed = [key.strip() for key in keys.split(",") if key.strip()]
    if not listed:
        return []
    combined = Binding(",".join(listed), "")
    return [binding.key for binding in Binding.make_bindings([combined])]


def actions_by_key(user_keys: Mapping[str, str]) -> dict[str, str]:
    """Map each key to its action. A key that the user has chosen wins over any default."""
    defaults = {action: key.keys for action, key in ALL_KEYS.items() if action not in user_keys}
    actions = {}
    for action, keys in [*defaults.items(), *user_keys.items()]:
        for key in _event_names(keys):
            actions[key] = action
    return actions


def key_name(action: str, actions: Mapping[str, str]) -> str:
    """Return the action's first key, as it is shown to the user, or else the palette's."""
    for key, its_action in actions.items():
        if its_action == action:
            return _display_name(key)
    if action == "palette":  # the user has given its key to another action
        return ""
    return key_name("palette", actions)


def _display_name(key: str) -> str:
    if key in ("enter", "space"):
        return key
    return format_key(key)
