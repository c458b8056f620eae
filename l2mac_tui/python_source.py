"""Parses a project's Python without printing its syntax warnings."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

_SOURCE_NAME = "<project>"
# The parser attributes its warnings to the source's name, so this entry for `warnings.filters` matches no others.
_IGNORE_PARSER_WARNINGS = ("ignore", None, Warning, re.compile(rf"{_SOURCE_NAME}\Z"), 0)


def parse_python(source: str | bytes) -> ast.Module:
    with _without_parser_warnings():
        return ast.parse(source, _SOURCE_NAME)


@contextmanager
def _without_parser_warnings() -> Iterator[None]:
    """Keep a project's syntax warnings off the terminal.

    This runs on a worker thread, where `warnings.catch_warnings` is not safe: it puts back the whole list of filters,
    and so would undo what another thread did meanwhile. Here only one entry is added and removed.
    """
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _IGNORE_PARSER_WARNINGS)
    try:
        yield
    finally:
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(_IGNORE_PARSER_WARNINGS)
