"""Checks whether a data file still parses, so that the result of a write can say when it does not."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from l2mac_tui.text import decoded, one_line

# The programs that read these files allow comments, or fill in a template first.
_LENIENT_PATHS = re.compile(
    r"(^|/)(([tj]sconfig|\.eslintrc|\.babelrc|devcontainer)[^/]*\.json$|\.vscode/|templates/.*\.ya?ml$)"
)
_MAX_YAML_DEPTH = 200  # the parser's time is quadratic in the depth


def _parse_yaml(text: str) -> None:
    """Check only the syntax, since a project may have tags of its own."""
    import yaml  # it would delay the first frame

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = 0
    try:
        for event in yaml.parse(text, loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > _MAX_YAML_DEPTH:
                return
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _parse_notebook(text: str) -> None:
    match json.loads(text):
        case {"cells": list(cells), "nbformat": int()}:
            for number, cell in enumerate(cells, 1):
                if not _is_cell(cell):
                    raise ValueError(f"cell {number} needs a cell_type and a source")
        case _:
            raise ValueError("it needs cells and nbformat")


def _is_cell(cell: object) -> bool:
    return isinstance(cell, dict) and "cell_type" in cell and isinstance(cell.get("source"), list | str)


class _Format(NamedTuple):
    name: str
    parse: Callable[[str], object]

    def error_in(self, data: bytes) -> str | None:
        try:
            self.parse(decoded(data))
        except (ValueError, RecursionError) as error:
            message = str(error).replace('in "<unicode string>", ', "at ")
            return one_line(message, 300)
        return None


_FORMATS = {
    ".json": _Format("JSON", json.loads),
    ".ipynb": _Format("notebook JSON", _parse_notebook),
    ".toml": _Format("TOML", tomllib.loads),
    ".yaml": _Format("YAML", _parse_yaml),
    ".yml": _Format("YAML", _parse_yaml),
}


def has_format(path: str) -> bool:
    return _suffix(path) in _FORMATS


def format_errors(path: str, old: bytes | None, new: bytes) -> list[str]:
    """Say why the new content does not parse. `has_format` must be true of the path."""
    file_format = _FORMATS[_suffix(path)]
    error = file_format.error_in(new)
    if not error:
        return []
    if old and not file_format.error_in(old):
        return [f"It is no longer valid {file_format.name}: {error}"]
    if _LENIENT_PATHS.search(path):
        return []
    return [f"It is not valid {file_format.name}: {error}"]


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()
