"""Draws a report's tables as plain text or as Markdown. A table's first row is its header."""

from l2mac_tui.text import one_line

LONGEST_CELL = 2000
_WIDEST_PADDING = 60  # a longer cell runs over, and does not widen its whole column
_MARKDOWN_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\|<>[]*_`&"})


def cell(value: object) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    return one_line(str(value), LONGEST_CELL)


def escape_markdown(text: str) -> str:
    return text.translate(_MARKDOWN_ESCAPES)


def markdown_table(title: str, rows: list[list[str]]) -> str:
    header, *body = rows
    rule = "|" + "---|" * len(header)
    lines = [f"## {title}", "", _markdown_row(header), rule]
    lines += [_markdown_row(row) for row in body]
    return "\n".join(lines)


def _markdown_row(row: list[str]) -> str:
    cells = " | ".join(escape_markdown(text) for text in row)
    return f"| {cells} |"


def text_table(title: str, rows: list[list[str]]) -> str:
    widths = []
    for column in zip(*rows, strict=True):
        longest = max(len(text) for text in column)
        widths.append(min(longest, _WIDEST_PADDING))
    lines = [title]
    for row in rows:
        cells = "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True))
        lines.append(f"  {cells}".rstrip())
    return "\n".join(lines)
