"""Small widgets that the dialogs and the start form are built from."""

from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Label, Static, TextArea

from l2mac_tui.text import printable
from l2mac_tui.ui.styling import MUTED, styled


class MarkedCheckbox(Checkbox):
    """This box is empty when it is off. Textual's own always holds an X, and shows its state by colour alone."""

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "X" if self.value else " "


class LineInput(Input):
    """A value that was filled in is selected when the field gets the focus. One that the user typed is not."""

    def on_mount(self) -> None:
        self._first_value = self.value

    def on_input_changed(self) -> None:
        if self.value != self._first_value:
            self.select_on_focus = False


def key_label(key: str, words: str) -> Content:
    """Return the label of a button or a checkbox, with its key in bold."""
    return styled((key, "bold"), f" {words}")


def checkbox(key: str, words: str, *, id: str | None = None) -> MarkedCheckbox:
    return MarkedCheckbox(key_label(key, words), id=id, compact=True)


def labelled(label: str, widget: Widget) -> Horizontal:
    """Return one row of a form."""
    return Horizontal(Label(styled(label)), widget, classes="field")


def line_input(value: str = "", *, hint: str = "", id: str | None = None, name: str | None = None) -> Input:
    return LineInput(printable(value), placeholder=hint, id=id, name=name, compact=True)


def text_area(text: str = "", *, hint: str = "", id: str | None = None, cursor_at_end: bool = False) -> TextArea:
    area = TextArea(printable(text), placeholder=hint, id=id, compact=True, highlight_cursor_line=False)
    if cursor_at_end:
        area.cursor_location = area.document.end
    return area


def scrolling_text(text: str) -> VerticalScroll:
    return VerticalScroll(Static(styled(text)), classes="text")


def muted_note(text: str) -> Static:
    return Static(styled((text, MUTED)), classes="note")
