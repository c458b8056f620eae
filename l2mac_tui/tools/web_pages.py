"""Turns a downloaded page into Markdown, without what surrounds its content."""

import re
import uuid
import warnings
from contextlib import suppress
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from bs4 import BeautifulSoup, Tag, UnicodeDammit
from markdownify import MarkdownConverter

from l2mac_tui.environment.network.download import Downloaded
from l2mac_tui.errors import CallError
from l2mac_tui.text import one_line

_NOT_CONTENT = "script, style, noscript, template, svg, nav, [role=navigation], a.headerlink, img[src^='data:']"
_ASKED_FOR = uuid.uuid4().hex  # marks the place that the address points to
_LONGEST_NUMBERED_LIST = 500  # the converter counts from the start for each item
_BLANK_LINES = re.compile(r"\n\s*\n")
_SIGN_OF_HTML = re.compile(rb"\s*<[!a-zA-Z]")


def as_markdown(page: Downloaded) -> tuple[str, int]:
    """Return the page's text, and the line at which the address's #fragment starts."""
    encodings = [page.charset] if page.charset else []
    is_html = "html" in page.media_type or (not page.media_type and _SIGN_OF_HTML.match(page.data))
    text = UnicodeDammit(page.data, encodings, is_html=bool(is_html)).unicode_markup or ""
    if "\0" in text or page.media_type == "application/pdf":
        raise CallError(f"That is {page.media_type or 'a binary file'}, which cannot be read as text.")
    if not is_html:
        return text, 1
    try:
        marked = _converted(text, page.url)
    except RecursionError:
        raise CallError("The page is nested too deeply to be read.") from None
    except Exception as error:  # any page may come, and none must halt the run
        raise CallError(f"The page cannot be read: {one_line(str(error))}") from error
    before, _, after = marked.partition(_ASKED_FOR)
    if not after.strip():
        return before.strip(), 1
    return before + after, before.count("\n") + 1


def _converted(html: str, url: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # Beautiful Soup would print them over the screen
        soup = BeautifulSoup(html, "lxml")
    content: Tag = soup.select_one(":is(main, [role=main]):not([hidden])") or soup.body or soup
    target = content.find(id=unquote(urlsplit(url).fragment) or _ASKED_FOR)
    if target:
        target.insert(0, _ASKED_FOR)
    for element in content.select(_NOT_CONTENT):
        element.extract()
    for numbered in content.select("ol"):
        if len(numbered.contents) > _LONGEST_NUMBERED_LIST:
            numbered.name = "ul"
    for attribute in ("href", "src"):
        for element in content.select(f"[{attribute}]"):
            _make_absolute(element, attribute, url)
    converter = MarkdownConverter(heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False)
    return _BLANK_LINES.sub("\n\n", converter.convert_soup(content)).strip()


def _make_absolute(element: Tag, attribute: str, url: str) -> None:
    """Let read_url follow the link. One within the page would only cost tokens, and so would its title."""
    address = str(element[attribute])
    del element["title"]
    del element[attribute]
    with suppress(ValueError):
        absolute = urljoin(url, address)
        if urldefrag(absolute).url != urldefrag(url).url:
            element[attribute] = absolute
