"""Styled text. Everything that reaches the screen is made here, so none of it is markup or an escape sequence."""

import re
from collections.abc import Iterable
from functools import cache

from pygments.lexers import find_lexer_class_for_filename
from rich.console import Console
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
_LONGEST_HIGHLIGHT = 120_000
_LONG_RUN = re.compile(r"\W{200,}")
_RUN_BUDGET = 3000**2
_LINE_BREAKS = str.maketrans({"\n": "␊", "\u2028": " ", "\u2029": " "})

Part = str | tuple[str, str] | Content


def styled(*parts: Part) -> Content:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Content.assemble(*(p if isinstance(p, Content) else (printable(p[0]).expandtabs(4), p[1]) for p in pairs))


def row(left: Content, right: Content, width: int) -> Content:
    """`right` at the right edge, with `left` shortened to make room."""
    if right:
        right = Content(" ") + right
    return left.truncate(max(width - right.cell_length, 1), ellipsis=True, pad=True) + right


def one_row(text: str) -> str:
    """As it is drawn, with its spaces kept."""
    return printable(text).translate(_LINE_BREAKS).expandtabs(4)


def end_of(path: str, room: int) -> str:
    """A path is told by its end."""
    path = one_row(path)
    return path if len(path) <= room else "…" + path[-max(room - 1, 1) :]


def elapsed(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


def thousands(number: int) -> str:
    if number < 1000:
        return str(number)
    return (
        f"{number / 1000:.1f}k"
        if number < 10_000
        else f"{number / 1000:.0f}k"
        if number < 10**6
        else f"{number / 1e6:.1f}M"
    )


def plain_lines(text: str, style: str = "") -> list[Content]:
    return [styled((line, style)) for line in printable(text).split("\n")]


def wrapped(lines: Iterable[Content], width: int) -> list[Content]:
    rows = []
    for line in lines:
        if line.cell_length <= width:
            rows.append(line)
        else:  # wrapping is slow on one very long line
            for at in range(0, len(line), 4000):
                rows += [piece.rstrip() for piece in line[at : at + 4000].wrap(max(width, 4))]
    return rows


class _Colours(HighlightTheme):
    STYLES = {
        token: style.replace("$text-", "$").replace(" underline", "").replace(" on $error-muted", "")
        for token, style in HighlightTheme.STYLES.items()
        if str(token) not in ("Token.Name", "Token.Operator")
    }


def _stalls_lexers(code: str) -> bool:
    """Many of them are quadratic in a run of blanks or punctuation."""
    return sum(len(run) ** 2 for run in _LONG_RUN.findall(code)) > _RUN_BUDGET


@cache
def _language_of(name: str) -> str:
    lexer = find_lexer_class_for_filename(name)
    return str(lexer.aliases[0]) if lexer and lexer.aliases else "text"


def code_lines(text: str, path: str) -> list[Content]:
    # The highlighter would break lines at the Unicode separators, and so shift line numbers.
    clean = printable(text).replace("\u2028", " ").replace("\u2029", " ").removesuffix("\n")
    if len(clean) > _LONGEST_HIGHLIGHT or _stalls_lexers(clean.expandtabs(4)):
        return plain_lines(clean)
    name = path.rpartition("/")[2]
    language = _language_of(f"any.{name.rpartition('.')[2]}" if "." in name else name)
    return highlight(clean.expandtabs(4), language=language, theme=_Colours).split("\n", allow_blank=True)


def markdown_lines(text: str, width: int, *, dark: bool) -> list[Content]:
    from markdown_it import MarkdownIt  # these two would delay the first frame
    from rich.markdown import Markdown

    page = Markdown("", hyperlinks=False, code_theme="github-dark" if dark else "default")
    parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])  # or tags would be hidden
    page.parsed = parser.parse(printable(text[:_LONGEST_HIGHLIGHT]))
    for token in page.parsed:
        if token.type == "fence" and _stalls_lexers(token.content.expandtabs(4)):
            token.info = "text"
    rendered = Console(width=max(width, 10), color_system="truecolor").render_lines(page, pad=False)
    texts = (Text.assemble(*((printable(part.text), part.style or "") for part in line)) for line in rendered)
    lines = [Content.from_rich_text(line) for line in texts]
    if len(text) > _LONGEST_HIGHLIGHT:
        lines += plain_lines("[Only the start is previewed. The source view has all of it.]", MUTED)
    return lines
