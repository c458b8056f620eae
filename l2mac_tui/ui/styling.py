"""Styled text. Everything that reaches the screen is made here, so none of it is markup or an escape sequence."""

import re
from functools import cache

from pygments.lexers import find_lexer_class_for_filename
from rich.console import Console
from rich.segment import Segment
from rich.text import Text
from textual.content import Content
from textual.highlight import HighlightTheme, highlight

from l2mac_tui.text import printable

MUTED = "$muted"
PRIMARY = "$primary"
ACCENT = "$accent"
GOOD = "$success"
WARN = "$warning"
BAD = "$error"

_TAB_SIZE = 4
_MAX_HIGHLIGHTED_CHARS = 120_000
_MIN_MARKDOWN_WIDTH = 10
_LONG_RUN = re.compile(r"\W{200,}")
_MAX_LEXER_COST = 3000**2
_LINE_BREAKS = str.maketrans({"\n": "␊", "\u2028": " ", "\u2029": " "})

Part = str | tuple[str, str] | Content  # a tuple holds a text and its style


def styled(*parts: Part) -> Content:
    """Join the parts, with their text made safe to print."""
    pieces: list[Content | tuple[str, str]] = []
    for part in parts:
        if isinstance(part, Content):
            pieces.append(part)
            continue
        if isinstance(part, str):
            part = (part, "")
        text, style = part
        pieces.append((printable(text).expandtabs(_TAB_SIZE), style))
    return Content.assemble(*pieces)


def row(left: Content, right: Content, width: int) -> Content:
    """Put `right` at the right edge, and shorten `left` to make room for it."""
    if right:
        right = Content(" ") + right
    left_width = max(width - right.cell_length, 1)
    return left.truncate(left_width, ellipsis=True, pad=True) + right


def one_row(text: str) -> str:
    """Return the text as it is drawn on a single row. Its spaces are kept."""
    return printable(text).translate(_LINE_BREAKS).expandtabs(_TAB_SIZE)


def end_of(path: str, room: int) -> str:
    """Shorten a path from the left, since its end says the most."""
    path = one_row(path)
    if len(path) <= room:
        return path
    kept = max(room - 1, 1)
    return "…" + path[-kept:]


def elapsed(seconds: float) -> str:
    """Format a duration, such as 45s, 2m05s or 1h30m."""
    minutes, seconds = divmod(int(seconds), 60)
    if minutes >= 60:
        hours, minutes = divmod(minutes, 60)
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m{seconds:02}s"
    return f"{seconds}s"


def thousands(number: int) -> str:
    """Abbreviate a number, such as 950, 1.2k, 34k or 1.5M."""
    if number < 1000:
        return str(number)
    if number < 10_000:
        return f"{number / 1000:.1f}k"
    if number < 1_000_000:
        return f"{number / 1000:.0f}k"
    return f"{number / 1_000_000:.1f}M"


def plain_lines(text: str, style: str = "") -> list[Content]:
    return [styled((line, style)) for line in printable(text).split("\n")]


def _simplified(style: str) -> str:
    """Make one of Textual's syntax styles use the theme's own colour, with no underline or background."""
    style = style.replace("$text-", "$")
    style = style.replace(" underline", "")
    return style.replace(" on $error-muted", "")


class _SyntaxColours(HighlightTheme):
    STYLES = {
        token: _simplified(style)
        for token, style in HighlightTheme.STYLES.items()
        if str(token) not in ("Token.Name", "Token.Operator")
    }


def _is_slow_to_highlight(code: str) -> bool:
    """Tell whether the code has long runs of blanks or punctuation, on which many lexers take quadratic time."""
    runs = _LONG_RUN.findall(code.expandtabs(_TAB_SIZE))
    return sum(len(run) ** 2 for run in runs) > _MAX_LEXER_COST


def _language_of(path: str) -> str:
    name = path.rpartition("/")[2]
    if "." in name:  # all files with one suffix share an entry in the cache
        suffix = name.rpartition(".")[2]
        name = f"any.{suffix}"
    return _language_of_file_name(name)


@cache
def _language_of_file_name(name: str) -> str:
    lexer = find_lexer_class_for_filename(name)
    if lexer and lexer.aliases:
        return str(lexer.aliases[0])
    return "text"


def is_prose(path: str) -> bool:
    return _language_of(path) in ("text", "markdown", "restructuredtext")


def code_lines(text: str, path: str) -> list[Content]:
    """Return the file's lines with syntax colours, or without them where highlighting would be slow."""
    # The highlighter would break lines at the Unicode separators, and so shift line numbers.
    code = printable(text).replace("\u2028", " ").replace("\u2029", " ")
    code = code.removesuffix("\n")
    if len(code) > _MAX_HIGHLIGHTED_CHARS or _is_slow_to_highlight(code):
        return plain_lines(code)
    highlighted = highlight(code.expandtabs(_TAB_SIZE), language=_language_of(path), theme=_SyntaxColours)
    lines = highlighted.split("\n", allow_blank=True)
    return lines + [Content()] * (code.count("\n") + 1 - len(lines))  # it drops a last line that is blank


def markdown_lines(text: str, width: int, *, dark: bool) -> list[Content]:
    from markdown_it import MarkdownIt  # these two would delay the first frame
    from rich.markdown import Markdown

    # Rich's own parser would hide HTML tags, so the page gets its tokens from one that reads them as text.
    parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
    tokens = parser.parse(printable(text[:_MAX_HIGHLIGHTED_CHARS]))
    for token in tokens:
        if token.type == "fence" and _is_slow_to_highlight(token.content):
            token.info = "text"
    code_theme = "github-dark" if dark else "default"
    page = Markdown("", hyperlinks=False, code_theme=code_theme)
    page.parsed = tokens

    console = Console(width=max(width, _MIN_MARKDOWN_WIDTH), color_system="truecolor")
    lines = [_from_segments(segments) for segments in console.render_lines(page, pad=False)]
    if len(text) > _MAX_HIGHLIGHTED_CHARS:
        lines += plain_lines("[Only the start is previewed. The source view has all of it.]", MUTED)
    return lines


def _from_segments(segments: list[Segment]) -> Content:
    parts = [(printable(segment.text), segment.style or "") for segment in segments]
    return Content.from_rich_text(Text.assemble(*parts))
