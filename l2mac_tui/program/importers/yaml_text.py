"""Parses YAML that holds sentences, so that no word of them is lost or changed unless the user is told.

Every value stays text: `no` and `1.10` are not converted.
"""

import re
from collections.abc import Iterator

import yaml

from l2mac_tui import limits
from l2mac_tui.program.importers.text_source import TOO_DEEP, names
from l2mac_tui.text import one_line

_KEYS_WITHOUT_SENTENCES = ("after", "covers", "reads", "model", "id", "status", "dependencies")
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*+\s*+){1,2}")
_COMMENT = re.compile(r"[ \t]++#(?P<first_character>\S?).*+")
_WRAPPED_COMMENT = re.compile(r"[ \t]*+\n[ \t]++#\S.*+")  # a wrapped line that happens to start like "#12"
_ESCAPE = re.compile(r"\b[A-Za-z]:\\[^\\]|\\.")
_INTENDED_ESCAPES = ("\\n", "\\\\", '\\"', "\\ ", "\\/", "\\u", "\\U", "\\x")
_LONGEST_LINE_SHOWN = 60


def parse_yaml(text: str) -> tuple[object, list[str]]:
    """Return the data, and notices of what YAML took out of its sentences. Raise ValueError if it is not valid."""
    try:
        events = list(_events_of(text))
    except yaml.MarkedYAMLError as error:
        raise ValueError(_describe(error, text)) from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    if sum(isinstance(event, yaml.DocumentStartEvent) for event in events) > 1:
        raise ValueError("it has several YAML documents. Remove the --- lines between them")
    builder = _Builder(text, events)
    data = builder.build()
    return data, builder.notices()


def _events_of(text: str) -> Iterator[yaml.Event]:
    depth = 0
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > limits.PROGRAM_NESTING:
            raise ValueError(TOO_DEEP)
        if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent | yaml.DocumentStartEvent):
            yield event


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark
    if mark is None:
        return str(error)
    return _invalid(text, min(mark.index, len(text.rstrip())), str(error.problem))


def _invalid(text: str, index: int, problem: str) -> str:
    number = text.count("\n", 0, index)
    line = one_line(text.split("\n")[number], _LONGEST_LINE_SHOWN)
    return (
        f'YAML cannot read line {number + 1}, "{line}": {problem}. '
        "Check the indentation, and quote any text that starts with a symbol or holds a colon or a #"
    )


def _span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark
    assert event.end_mark
    return event.start_mark.index, event.end_mark.index


class _Builder:
    """Builds the data from YAML's events, which say where in the text each value stood."""

    def __init__(self, text: str, events: list[yaml.Event]) -> None:
        self._text = text
        self._events = iter(events[1:])  # the first one opens the document
        self._aliases = {event.anchor for event in events if isinstance(event, yaml.AliasEvent)}
        self._anchored: dict[str | None, object] = {}
        self._comments: list[str] = []
        self._escaped: list[str] = []

    def build(self) -> object:
        first = next(self._events, None)
        if first is None:
            return None
        return self._value(first, key="")

    def notices(self) -> list[str]:
        notices = []
        if self._comments:
            notices.append(f"Left out as YAML comments: {names(self._comments)}. To keep one, quote the whole text.")
        if self._escaped:
            notices.append(
                f"YAML read a backslash as an escape in {names(self._escaped)}. To keep it, use single quotes."
            )
        return notices

    def _value(self, event: yaml.Event, key: str) -> object:
        assert isinstance(event, yaml.NodeEvent)
        value: object
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored:
                raise self._error(event, "a word that starts with * stands for an earlier value")
            return self._anchored[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, key)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, key) for item in self._members()]
        else:
            value = self._mapping()
        self._anchored[event.anchor] = value
        return value

    def _members(self) -> Iterator[yaml.Event]:
        """Yield the first event of each value in the open list or mapping."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _mapping(self) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for event in self._members():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "what stands before the colon is not a name")
            if event.value in mapping:
                raise self._error(event, f"{event.value} is given twice, so a dash may be missing")
            mapping[event.value] = self._value(next(self._events), event.value)
        return mapping

    def _scalar(self, event: yaml.ScalarEvent, key: str) -> str:
        start, end = _span(event)
        value = event.value
        first_words = _ANCHOR_AND_TAG.match(self._text, start, end)
        if first_words and self._starts_with_a_word(event):
            value = f"{first_words[0].strip()} {value}".strip()
        if event.style == '"':
            written = self._text[start:end]
            if any(escape not in _INTENDED_ESCAPES for escape in _ESCAPE.findall(written)):
                self._escaped.append(written.strip('"'))
        if key in _KEYS_WITHOUT_SENTENCES or event.style in ("|", ">"):
            return value
        return self._with_comment(value, end, is_quoted=bool(event.style))

    def _starts_with_a_word(self, event: yaml.ScalarEvent) -> bool:
        """Tell whether what YAML took for an anchor or a tag is a word, such as "&mut" or "!important"."""
        if event.anchor and event.anchor not in self._aliases:
            return True
        return event.tag not in (None, "tag:yaml.org,2002:str")

    def _with_comment(self, value: str, end: int, *, is_quoted: bool) -> str:
        """Add the comment after a value if it is the rest of its sentence. Otherwise note that it was left out."""
        comment = _COMMENT.match(self._text, end)
        if comment:
            end = comment.end()
            # People put a space after the # of a comment, and none in "#12" or "#fff".
            if comment["first_character"] and not is_quoted:
                value = f"{value}{comment[0]}".strip()
            else:
                self._comments.append(comment[0].strip())
        wrapped = _WRAPPED_COMMENT.match(self._text, end)
        if wrapped:
            self._comments.append(wrapped[0].strip())
        return value

    def _error(self, event: yaml.Event, problem: str) -> ValueError:
        start, _ = _span(event)
        return ValueError(_invalid(self._text, start, problem))
