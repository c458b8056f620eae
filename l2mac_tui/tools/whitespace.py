"""Compares lines apart from their white space, and indents an edit's new text as the file is indented."""

from typing import NamedTuple

# Each character becomes one character, so that an offset in the plain text is the same offset in the file.
_PLAIN_PUNCTUATION = str.maketrans("‘’‚“”„–—‑−\u00a0\u202f\u2009", "'''\"\"\"----   ")
_TAB_WIDTHS = (4, 2, 8, 3)  # the likeliest first


class _Indents(NamedTuple):
    """The indentation of one line, as the agent gave it and as the file has it."""

    given: str
    actual: str


class _Rule(NamedTuple):
    """How the agent's indentation turns into the file's."""

    tab_width: int
    shift: int  # the columns by which the file is further in


def plain(text: str) -> str:
    """Replace typographic quotes, dashes and spaces with ASCII ones."""
    return text.translate(_PLAIN_PUNCTUATION)


def bare(line: str) -> str:
    return plain(line).strip()


def indent_of(line: str) -> str:
    width = len(line) - len(line.lstrip(" \t"))
    return line[:width]


def reindent(old: list[str], new: list[str], actual: list[str]) -> list[str] | None:
    """Indent `new` as the file's lines, `actual`, are indented against `old`. Return None if no one way is right."""
    indents = []
    as_in_file: dict[str, str] = {}  # a line that the edit leaves alone keeps the file's own characters
    for old_line, actual_line in zip(old, actual, strict=True):
        as_in_file.setdefault(old_line, actual_line)
        if old_line.strip():
            indents.append(_Indents(indent_of(old_line), indent_of(actual_line)))
    if all(line.given == line.actual for line in indents):
        return [as_in_file.get(line, line) for line in new]

    rule = _find_rule(indents)
    if rule:
        if rule.shift and _may_be_indented_already(old, new, indents[0]):
            return None
        return _apply_rule(rule, new, indents, as_in_file)

    # The first line may have been copied from its first word on, so try a rule for the others alone.
    if indent_of(old[0]):
        return None
    rule = _find_rule(indents[1:])
    if not rule:
        return None
    other_lines = _apply_rule(rule, new[1:], indents, as_in_file)
    if other_lines is None:
        return None
    first_line = ""
    if new[0].strip():
        first_line = indent_of(actual[0]) + new[0].lstrip()
    return [first_line, *other_lines]


def _may_be_indented_already(old: list[str], new: list[str], first: _Indents) -> bool:
    """Tell whether the new text opens with the file's indentation, although the old text does not."""
    written = [line for line in new if line.strip()]
    opening_line = written[0] if written else old[0]
    return indent_of(opening_line) == first.actual and first.actual != first.given


def _find_rule(indents: list[_Indents]) -> _Rule | None:
    """Find a rule that holds for every line. One that needs no shift is best."""
    rules = []
    for width in _TAB_WIDTHS:
        shifts = {len(line.actual.expandtabs(width)) - len(line.given.expandtabs(width)) for line in indents}
        if len(shifts) == 1:
            rules.append(_Rule(width, shifts.pop()))
    return min(rules, key=lambda rule: rule.shift != 0, default=None)


def _apply_rule(rule: _Rule, lines: list[str], indents: list[_Indents], as_in_file: dict[str, str]) -> list[str] | None:
    """Indent the lines by the rule. Return None if one would start left of the margin."""
    style = "".join(line.actual for line in indents)
    if not style:
        style = "".join(indent_of(line) for line in lines)
    uses_tabs = "\t" in style

    indented = []
    for line in lines:
        if line in as_in_file or not line.strip():
            indented.append(as_in_file.get(line, ""))
            continue
        columns = len(indent_of(line).expandtabs(rule.tab_width)) + rule.shift
        if columns < 0:
            return None
        indent = " " * columns
        if uses_tabs:
            tabs, spaces = divmod(columns, rule.tab_width)
            indent = "\t" * tabs + " " * spaces
        indented.append(indent + line.lstrip(" \t"))
    return indented
