"""Questions to the user. Each dismisses with its answer, or with None on escape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Checkbox, Input, Label, Static, TextArea

from l2mac_tui.errors import Refusal
from l2mac_tui.session.rollback import Preview, Scope
from l2mac_tui.text import printable
from l2mac_tui.ui.styling import BAD, MUTED, styled

_Answer = TypeVar("_Answer")


class Option(NamedTuple):
    """A dialog's button."""

    key: str
    words: str


CANCEL = Option("esc", "Cancel")


class MarkedCheckbox(Checkbox):
    """Textual's own box always holds an X, and tells its state by colour alone."""

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "X" if self.value else " "


class Dialog(ModalScreen[_Answer | None]):
    BINDINGS = [Binding("escape", "cancel", priority=True), Binding("ctrl+s", "confirm", priority=True)]
    buttons: Mapping[str, Option] = {"confirm": Option("ctrl+s", "Save"), "cancel": CANCEL}

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading
        self._at_first: list[str] = []
        self._warned_of: list[str] | None = None

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def answer(self) -> _Answer | None:
        """Raises Refusal to keep the dialog open, with what was typed."""
        return None

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = styled(self._heading)
            yield from self.body()
            yield Static(classes="problem")
            with Horizontal(classes="buttons"):
                for name, option in self.buttons.items():
                    yield Button(styled((option.key, "bold"), f" {option.words}"), name=name, compact=True)

    def close(self, answer: _Answer | None) -> None:
        if self.is_active:  # a key can repeat before the dialog has gone
            self.dismiss(answer)

    @property
    def _writing(self) -> list[str]:
        """What would be a pity to lose. A dialog of single lines has none."""
        areas = [area.text for area in self.query(TextArea)]
        return areas and [*areas, *(field.value for field in self.query(Input))]

    def on_mount(self, event: events.Mount) -> None:
        self._at_first = self._writing

    def action_cancel(self) -> None:
        writing = self._writing
        if writing in (self._at_first, self._warned_of) or not "".join(writing).strip():
            return self.close(None)
        self._warned_of = writing
        return self._complain("Drop what you typed? Press esc again to drop it, or go on typing.")

    def _complain(self, text: str) -> None:
        problem = self.query_one(".problem", Static)
        problem.update(styled((text, BAD)))
        problem.display = True

    def action_confirm(self) -> None:
        try:
            self.close(self.answer())
        except Refusal as refusal:
            self._complain(str(refusal))

    def action_flip(self, selector: str) -> None:
        for box in self.query(selector).results(MarkedCheckbox):
            box.toggle()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_confirm()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_cancel() if event.button.name == "cancel" else self.action_confirm()


class Choice(Dialog[str]):
    """`options` maps each answer to its button."""

    AUTO_FOCUS = ""

    def __init__(self, heading: str, text: str, options: Mapping[str, Option]) -> None:
        super().__init__(heading)
        self._text = text
        self.buttons = options

    def body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            yield Static(styled(self._text))

    def on_key(self, event: events.Key) -> None:
        if chosen := next((name for name, option in self.buttons.items() if option.key == event.key), None):
            event.stop()
            self.close(chosen)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.prevent_default()
        self.close(event.button.name)


class Fields(Dialog[_Answer]):
    """One line for each field. `read` turns what was typed into the answer."""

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
            with Horizontal(classes="field"):
                yield Label(styled(label))
                yield Input(printable(value), compact=True)
        if self._note:
            yield Static(styled((self._note, MUTED)), classes="note")

    def answer(self) -> _Answer:
        return self._read([field.value for field in self.query(Input)])


def _continued(area: TextArea) -> TextArea:
    area.cursor_location = area.document.end
    return area


class Note(Dialog[str]):
    BINDINGS = [Binding("enter", "confirm", priority=True), Binding("ctrl+j,shift+enter", "new_line")]
    AUTO_FOCUS = "TextArea"

    def __init__(self, heading: str, text: str, earlier: str = "", does: str = "Send", draft: str = "") -> None:
        """`earlier` words are stored, and can be emptied. A `draft` is not stored yet."""
        super().__init__(heading)
        self._draft = draft
        self._text = text
        self._earlier = earlier
        self.buttons = {"confirm": Option("enter", does), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            yield Static(styled(self._text))
        hint = "Save it empty to delete it" if self._earlier else "ctrl+j starts a new line"
        yield _continued(
            TextArea(
                printable(self._earlier or self._draft), compact=True, placeholder=hint, highlight_cursor_line=False
            )
        )

    def on_mount(self, event: events.Mount) -> None:
        event.prevent_default()
        self._at_first = [printable(self._earlier)]

    def action_new_line(self) -> None:
        self.query_one(TextArea).insert("\n")

    def action_confirm(self) -> None:
        self.action_cancel() if self.focused and self.focused.name == "cancel" else super().action_confirm()

    def answer(self) -> str:
        if not (text := self.query_one(TextArea).text).strip() and not self._earlier:
            raise Refusal("Type something first.")
        return text


@dataclass(frozen=True)
class InstructionEdit:
    title: str
    text: str
    drop_writes: bool = False
    model: str = ""
    goes_on: bool = False  # the cursor starts at the text's end
    after: str | None = None  # positions, as typed; none: it is not offered


class Editor(Dialog[InstructionEdit]):
    BINDINGS = [Binding("ctrl+r", "flip('MarkedCheckbox')")]
    AUTO_FOCUS = "TextArea"

    def __init__(
        self,
        heading: str,
        wording: InstructionEdit,
        check_model: Callable[[str], None],
        note: str = "",
        *,
        offer_drop: str = "",
        does: str = "Save",
        check_after: Callable[[str], object] = str,
    ) -> None:
        super().__init__(heading)
        self.buttons = {"confirm": Option("ctrl+s", does), "cancel": CANCEL}
        self._check_model = check_model
        self._check_after = check_after
        self._wording = wording
        self._note = note
        self._offer_drop = offer_drop

    def body(self) -> ComposeResult:
        yield Input(printable(self._wording.title), placeholder="Title", compact=True)
        area = TextArea(printable(self._wording.text), compact=True, highlight_cursor_line=False)
        yield _continued(area) if self._wording.goes_on else area
        with Horizontal(classes="field"):
            yield Label("Model")
            yield Input(
                printable(self._wording.model), placeholder="the run's; or [PROVIDER:]NAME", id="model", compact=True
            )
        if self._wording.after is not None:
            with Horizontal(classes="field"):
                yield Label("After")
                yield Input(
                    self._wording.after, placeholder="the one before; or 1, 3; or none", id="after", compact=True
                )
        if self._note:
            yield Static(styled((self._note, MUTED)), classes="note")
        if self._offer_drop:
            yield MarkedCheckbox(styled(("ctrl+r", "bold"), f" {self._offer_drop}"), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input.id is None:
            event.prevent_default()
            self.query_one(TextArea).focus()

    def answer(self) -> InstructionEdit:
        if not (text := self.query_one(TextArea).text).strip():
            raise Refusal("An instruction needs some text.")
        title, model, *after = (field.value for field in self.query(Input))
        if model.strip() != self._wording.model:
            self._check_model(model.strip())
        for typed in after:
            self._check_after(typed)
        drops = any(box.value for box in self.query(Checkbox))
        return InstructionEdit(title, text, drops, model.strip(), after=next(iter(after), None))


class Replan(Dialog[tuple[str, str | None]]):
    """Its answer is the user's words, and the task if they changed it. `check` may refuse them."""

    buttons = {"confirm": Option("ctrl+s", "Plan"), "cancel": CANCEL}
    AUTO_FOCUS = "#words"

    def __init__(self, heading: str, task: str, note: str, check: Callable[[str, str | None], None]) -> None:
        super().__init__(heading)
        self._shown = printable(task)
        self._note = note
        self._check = check

    def body(self) -> ComposeResult:
        hint = "What should change, or be added? Lines such as “- [ ] ...” become requirements."
        yield TextArea(placeholder=hint, id="words", compact=True, highlight_cursor_line=False)
        yield Static(styled(("The task (tab goes there):", MUTED)), classes="note")
        yield TextArea(self._shown, id="task", compact=True, highlight_cursor_line=False)
        yield Static(styled((self._note, MUTED)), classes="note")

    def answer(self) -> tuple[str, str | None]:
        words, task = (area.text for area in self.query(TextArea))
        self._check(words, changed := None if task == self._shown else task)
        return words, changed


class Rollback(Dialog[Scope]):
    BINDINGS = [Binding("y", "confirm"), Binding("f", "flip('#files-only')"), Binding("k", "flip('#keep-mine')")]

    def __init__(self, preview: Preview, only: str | None, heading: str = "", does: str = "Roll back") -> None:
        super().__init__(heading or f"Roll back {f'{only} ' if only else ''}to {preview.point.name}")
        self._preview = preview
        self._only = only
        self.buttons = {"confirm": Option("y", does), "cancel": CANCEL}

    def body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            yield Static(id="preview")
        if not (self._only or self._preview.point.unlanded):
            yield MarkedCheckbox(
                styled(("f", "bold"), " Files only: leave the instructions and the agent as they are"),
                id="files-only",
                compact=True,
            )
        if (self._preview.mine or self._preview.perhaps_mine) and not self._only:
            yield MarkedCheckbox(styled(("k", "bold"), " Keep my own edits"), id="keep-mine", compact=True)
        yield Static(styled(("A rollback is a new commit, and can be undone.", MUTED)), classes="note")

    def on_mount(self, event: events.Mount) -> None:
        self.on_checkbox_changed()

    def on_checkbox_changed(self) -> None:
        self.query_one("#preview", Static).update(styled("\n".join(self._preview.lines(self.answer()))))

    def answer(self) -> Scope:
        ticked = {box.id for box in self.query(Checkbox) if box.value}
        return Scope("files-only" in ticked, self._only, "keep-mine" in ticked)
