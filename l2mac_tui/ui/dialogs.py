"""Dialogs that ask the user something. Each is dismissed with its answer, or with None on escape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Checkbox, Input, Static, TextArea

from l2mac_tui.errors import Refusal
from l2mac_tui.program.task_file import Task
from l2mac_tui.session.rollback import Preview, Scope
from l2mac_tui.text import printable
from l2mac_tui.ui.drafts import MAIN_FIELD, Draft
from l2mac_tui.ui.form import DRAFT_KEY, Form
from l2mac_tui.ui.styling import WARN, styled
from l2mac_tui.ui.widgets import checkbox, key_label, labelled, line_input, muted_note, scrolling_text, text_area

_Answer = TypeVar("_Answer")


class Option(NamedTuple):
    """Describes one of a dialog's buttons."""

    key: str
    words: str


CANCEL = Option("esc", "Cancel")
RUN_IT = "Run it"  # the button of an editor whose instruction starts at once


class Dialog(Form[_Answer | None]):
    """Draws the frame and the buttons. A subclass supplies `body` and `answer`."""

    BINDINGS = [
        Binding("escape", "leave", priority=True),
        Binding("ctrl+s", "confirm", priority=True),
        # A text field takes these keys first, where there is one.
        Binding("j,down", "scroll_text('down')"),
        Binding("k,up", "scroll_text('up')"),
        Binding("pagedown,ctrl+d", "scroll_text('page_down')"),
        Binding("pageup,ctrl+u", "scroll_text('page_up')"),
        Binding("g,home", "scroll_text('home')"),
        Binding("G,end", "scroll_text('end')"),
    ]
    buttons: Mapping[str, Option] = {"confirm": Option("ctrl+s", "Save"), "cancel": CANCEL}

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def answer(self) -> _Answer | None:
        """Return the answer, or raise Refusal to keep the dialog open with what was typed."""
        return None

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = styled(self._heading)
            yield from self.body()
            yield Static(classes="problem")
            with Horizontal(classes="buttons"):
                for name, option in self.buttons.items():
                    yield Button(key_label(option.key, option.words), name=name, compact=True)

    def close(self, answer: _Answer | None) -> None:
        if self.is_active:  # a key can repeat before the dialog has gone
            self.keep_draft()
            self.dismiss(answer)

    def action_leave(self) -> None:
        if self.keeps_drafts and self.typed and self.query(TextArea):
            self.notify(f"Kept as a draft. In a dialog, {DRAFT_KEY} brings it back.")
        self.close(None)

    def action_confirm(self) -> None:
        try:
            self.close(self.answer())
        except Refusal as refusal:
            self.show_problem(str(refusal))

    def action_scroll_text(self, where: str) -> None:
        for text in self.query(VerticalScroll):
            getattr(text, f"scroll_{where}")(animate=False)

    def action_toggle_box(self, selector: str) -> None:
        for box in self.query(selector).results(Checkbox):
            box.toggle()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_confirm()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "cancel":
            self.action_leave()
        else:
            self.action_confirm()


class Choice(Dialog[str]):
    """Asks for one of several answers. `options` maps each answer to its button."""

    AUTO_FOCUS = ""

    def __init__(self, heading: str, text: str, options: Mapping[str, Option]) -> None:
        super().__init__(heading)
        self._text = text
        self.buttons = options

    def body(self) -> ComposeResult:
        yield scrolling_text(self._text)

    def on_key(self, event: events.Key) -> None:
        for name, option in self.buttons.items():
            if option.key == event.key:
                event.stop()
                self.close(name)
                return

    def action_confirm(self) -> None:
        """Do nothing, since no answer is the obvious one."""

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.prevent_default()
        self.close(event.button.name)


class Fields(Dialog[_Answer]):
    """Asks for one line for each field. `read` turns what was typed into the answer."""

    buttons = {"confirm": Option("enter", "OK"), "cancel": CANCEL}

    def __init__(
        self, heading: str, fields: Mapping[str, str], read: Callable[[list[str]], _Answer], note: str = ""
    ) -> None:
        super().__init__(heading)
        self._fields = fields
        self._read = read
        self._note = note

    def body(self) -> ComposeResult:
        for label, value in self._fields.items():
            yield labelled(label, line_input(value, name=f"{self._heading}: {label}"))
        if self._note:
            yield muted_note(self._note)

    def answer(self) -> _Answer:
        return self._read([field.value for field in self.query(Input)])


class Note(Dialog[str]):
    """Asks for a few lines of text.

    `earlier` is a text that is already stored, which the user may empty to delete it. A `draft` is not stored yet.
    """

    BINDINGS = [Binding("enter", "confirm", priority=True), Binding("ctrl+j,shift+enter", "new_line")]
    AUTO_FOCUS = "TextArea"

    def __init__(self, heading: str, text: str, earlier: str = "", button: str = "Send", draft: str = "") -> None:
        super().__init__(heading)
        self._text = text
        self._earlier = earlier
        self._draft = draft
        self.buttons = {"confirm": Option("enter", button), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        yield scrolling_text(self._text)
        if self._earlier:
            yield text_area(self._earlier, hint="Save it empty to delete it", cursor_at_end=True)
        else:
            yield text_area(self._draft, hint="ctrl+j starts a new line", cursor_at_end=True)

    def stored_texts(self) -> Draft:
        return {MAIN_FIELD: printable(self._earlier)}

    def action_new_line(self) -> None:
        self.query_one(TextArea).insert("\n")

    def action_confirm(self) -> None:
        if self.focused and self.focused.name == "cancel":  # the binding takes enter before the button can
            self.action_leave()
        else:
            super().action_confirm()

    def answer(self) -> str:
        text = self.query_one(TextArea).text
        if not text.strip() and not self._earlier:
            raise Refusal("Type something first.")
        return text


@dataclass(frozen=True)
class InstructionEdit:
    title: str
    text: str
    drop_writes: bool = False
    model: str = ""
    cursor_at_end: bool = False  # the cursor starts at the end of the text
    after: str | None = None  # the positions of the instructions to wait for, as typed; None hides the field


class Editor(Dialog[InstructionEdit]):
    """Edits an instruction. `check_model` and `check_after` raise Refusal for a bad value in their fields."""

    BINDINGS = [Binding("ctrl+r", "toggle_box('MarkedCheckbox')")]
    AUTO_FOCUS = "TextArea"

    def __init__(
        self,
        heading: str,
        wording: InstructionEdit,
        check_model: Callable[[str], None],
        note: str = "",
        *,
        offer_drop: str = "",
        button: str = "Save",
        check_after: Callable[[str], object] = str,
    ) -> None:
        super().__init__(heading)
        self._original = wording
        self._check_model = check_model
        self._check_after = check_after
        self._note = note
        self._offer_drop = offer_drop
        self.buttons = {"confirm": Option("ctrl+s", button), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        original = self._original
        yield line_input(original.title, hint="Title", id="title")
        yield text_area(original.text, cursor_at_end=original.cursor_at_end)
        yield labelled("Model", line_input(original.model, hint="the run's; or [PROVIDER:]NAME", id="model"))
        if original.after is not None:
            yield labelled("After", line_input(original.after, hint="the one before; or 1, 3; or none", id="after"))
        if self._note:
            yield muted_note(self._note)
        if self._offer_drop:
            yield checkbox("ctrl+r", self._offer_drop)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input.id == "title" or self.buttons["confirm"].words == RUN_IT:  # only its own key starts the model
            event.prevent_default()
            self.focus_next()

    def answer(self) -> InstructionEdit:
        text = self.query_one(TextArea).text
        if not text.strip():
            raise Refusal("An instruction needs some text.")

        model = self.query_one("#model", Input).value.strip()
        if model != self._original.model:
            self._check_model(model)

        after = None
        if self._original.after is not None:
            after = self.query_one("#after", Input).value
            self._check_after(after)

        title = self.query_one("#title", Input).value
        drop_writes = any(box.value for box in self.query(Checkbox))
        return InstructionEdit(title, text, drop_writes, model, after=after)


class Replan(Dialog[tuple[str, Task]]):
    """Answers with the user's words, and with the task as they leave it. `check` may refuse them."""

    buttons = {"confirm": Option("ctrl+s", "Plan"), "cancel": CANCEL}
    AUTO_FOCUS = f"#{MAIN_FIELD}"

    def __init__(self, heading: str, task: Task, note: str, check: Callable[[str, Task], None]) -> None:
        super().__init__(heading)
        self._offered = task
        self._original_task = printable(task.text)
        self._note = note
        self._check = check

    def body(self) -> ComposeResult:
        hint = "What should change, or be added? Lines such as “- [ ] ...” become requirements."
        yield text_area(hint=hint, id=MAIN_FIELD)
        yield muted_note("The task (tab goes there):")
        yield text_area(self._original_task, id="task")
        yield muted_note(self._note)

    def answer(self) -> tuple[str, Task]:
        words = self.query_one(f"#{MAIN_FIELD}", TextArea).text
        task = self.query_one("#task", TextArea).text
        new_task = self._offered if task == self._original_task else Task(task)
        self._check(words, new_task)
        return words, new_task


class Rollback(Dialog[Scope]):
    """Shows what a rollback would do, and asks how much it should cover. `only` limits it to one file."""

    BINDINGS = [
        Binding("y", "confirm"),
        Binding("f", "toggle_box('#files-only')"),
        Binding("e", "toggle_box('#keep-mine')"),
    ]

    def __init__(self, preview: Preview, only: str | None, heading: str = "", button: str = "Roll back") -> None:
        action = f"Roll back {only}" if only else "Roll back"
        super().__init__(heading or f"{action} to {preview.point.name}")
        self._preview = preview
        self._only = only
        self.buttons = {"confirm": Option("y", button), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(id="preview"), classes="text")
        if not self._only:
            if not self._preview.point.unlanded:
                yield checkbox("f", "Files only: leave the instructions and the agent as they are", id="files-only")
            if self._preview.mine or self._preview.perhaps_mine:
                yield checkbox("e", "Keep my own edits", id="keep-mine")
        yield muted_note("A rollback is a new commit, and can be undone.")

    def on_mount(self, event: events.Mount) -> None:
        self._show_preview()

    def on_checkbox_changed(self) -> None:
        self._show_preview()

    def _show_preview(self) -> None:
        scope = self.answer()
        lines = [styled((line, WARN)) for line in self._preview.consequences(scope)]
        lines += [styled(line) for line in self._preview.file_lines(scope)]
        self.query_one("#preview", Static).update(styled("\n").join(lines))

    def answer(self) -> Scope:
        ticked = {box.id for box in self.query(Checkbox) if box.value}
        files_only = "files-only" in ticked
        keep_mine = "keep-mine" in ticked
        return Scope(files_only, self._only, keep_mine)
