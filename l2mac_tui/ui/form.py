"""What the dialogs and the start form share: however one closes, what was typed into it is kept as a draft."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

from textual import events
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import Input, Static, TextArea

from l2mac_tui.text import one_line, printable
from l2mac_tui.ui.drafts import MAIN_FIELD, Draft, Drafts
from l2mac_tui.ui.styling import BAD, PRIMARY, styled

DRAFT_KEY = "ctrl+o"

_Answer = TypeVar("_Answer")
_DRAFT_CHARS_SHOWN = 32


# The forms that the action in progress has had answered.
_answered: ContextVar[list["Form[Any]"]] = ContextVar("answered")


@contextmanager
def drafts_until_used() -> Iterator[list["Form[Any]"]]:
    """Drop the drafts of the forms that are answered in the block, but only if it ends well."""
    answered: list[Form[Any]] = []
    _answered.set(answered)
    yield answered
    for form in answered:
        form.forget_draft(form.typed)


def note_outcome(form: "Form[Any]", *, is_answered: bool) -> None:
    """Tell `drafts_until_used` how a form has closed. If one is cancelled, earlier answers have come to nothing."""
    answered = _answered.get([])
    if not is_answered:
        answered.clear()
    elif form.typed:
        answered.append(form)


class HasDrafts(Protocol):
    drafts: Drafts


class Form(ModalScreen[_Answer]):
    """A draft is offered, and never filled in unasked. Words that were cancelled could otherwise be sent unseen."""

    BINDINGS = [
        Binding(DRAFT_KEY, "bring_back_draft", priority=True),
        Binding("ctrl+q", "leave", priority=True),
        Binding("ctrl+c", "copy_or_leave"),
    ]
    keeps_drafts = True
    usual_subtitle = ""

    def __init__(self) -> None:
        super().__init__()
        self._text_fields: dict[str, Input | TextArea] = {}
        self._untouched: Draft = {}  # what each field holds if the user has typed nothing
        self._drafts_on_offer: list[Draft] = []
        self._brought_back: list[Draft] = []
        self._kept: Draft = {}  # what this form last stored

    @cached_property
    def drafts(self) -> Drafts:
        """Return the drafts of the folder in which the form was opened."""
        return cast(HasDrafts, self.app).drafts

    def on_mount(self, event: events.Mount) -> None:
        for field in self.query("Input, TextArea"):
            assert isinstance(field, Input | TextArea)
            self._text_fields[field.id or field.name or MAIN_FIELD] = field
        self._untouched = {name: _text_of(field) for name, field in self._text_fields.items()} | self.stored_texts()
        if self.keeps_drafts and self._text_fields:
            self._drafts_on_offer = self.drafts.fitting(self._text_fields)
        self._show_offer()

    def on_unmount(self) -> None:
        if self.typed != self._kept:  # the app is ending, as when its terminal closes
            self.keep_draft()

    def stored_texts(self) -> Draft:
        """Override this where a field starts with words that would be lost, to say what is safe without them."""
        return {}

    @property
    def typed(self) -> Draft:
        """Return the text of each field that the user has changed."""
        texts = {name: _text_of(field) for name, field in self._text_fields.items()}
        return {name: text for name, text in texts.items() if text.strip() and text != self._untouched[name]}

    def keep_draft(self) -> None:
        """Keep what is typed now. It goes only once it has been put to use."""
        if self.keeps_drafts and (self._kept or self.typed):
            self.drafts.forget(self._kept)
            self._kept = self.typed
            self.drafts.keep(self._kept)

    def forget_draft(self, used: Draft) -> None:
        """Drop the words that were used, and each earlier draft that is wholly among them."""
        for draft in self.drafts.fitting(used):
            was_in_this_form = draft == used or draft in self._brought_back
            if was_in_this_form and all(text in used[name] for name, text in draft.items()):
                self.drafts.forget(draft)

    def set_draft_aside(self) -> None:
        """Keep what the fields hold, before something else takes its place."""
        self.keep_draft()
        if self._kept:
            self._drafts_on_offer.append(self._kept)
        self._kept = {}
        self._show_offer()

    def action_bring_back_draft(self) -> None:
        if not self._drafts_on_offer:
            return
        draft = self._drafts_on_offer.pop(0)
        self.set_draft_aside()
        self._brought_back.append(draft)
        for name, field in self._text_fields.items():
            _fill(field, printable(draft.get(name, self._untouched[name])))

    def _show_offer(self) -> None:
        subtitle = styled(self.usual_subtitle)
        if self._drafts_on_offer:
            words = one_line(max(self._drafts_on_offer[0].values(), key=len), _DRAFT_CHARS_SHOWN)
            subtitle = styled((DRAFT_KEY, f"bold {PRIMARY}"), f" brings back your draft “{words}”")
        self.query_one(".dialog").border_subtitle = subtitle

    def show_problem(self, text: str, colour: str = BAD) -> None:
        problem = self.query_one(".problem", Static)
        problem.update(styled((text, colour)))
        problem.display = True

    async def action_copy_or_leave(self) -> None:
        selected = self.get_selected_text()
        if selected:
            self.app.copy_to_clipboard(selected)
        else:
            await self.run_action("leave")


def _text_of(field: Input | TextArea) -> str:
    if isinstance(field, Input):
        return field.value
    return field.text


def _fill(field: Input | TextArea, text: str) -> None:
    if isinstance(field, Input):
        field.value = text
        field.cursor_position = len(text)
    else:
        field.replace(text, (0, 0), field.document.end, maintain_selection_offset=False)
