"""Whether a data file still parses, for the result of a write."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath

from l2mac_tui.text import decoded, one_line

# Their readers allow comments, or fill in a template first.
_NOT_PLAIN = re.compile(
    r"(^|/)(([tj]sconfig|\.eslintrc|\.babelrc|devcontainer)[^/]*\.json$|\.vscode/|templates/.*\.ya?ml$)"
)
_DEEPEST_YAML = 200  # its parser is quadratic in the depth


def _yaml(text: str) -> None:
    """Only the syntax, since a project may have tags of its own."""
    import yaml  # it would delay the first frame

    depth = 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST_YAML:
                return
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _notebook(text: str) -> None:
    match json.loads(text):
        case {"cells": list(cells), "nbformat": int()}:
            for number, cell in enumerate(cells, 1):
                if not (isinstance(cell, dict) and "cell_type" in cell and isinstance(cell.get("source"), list | str)):
                    raise ValueError(f"cell {number} needs a cell_type and a source")
        case _:
            raise ValueError("it needs cells and nbformat")


_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    ".json": ("JSON", json.loads),
    ".ipynb": ("notebook JSON", _notebook),
    ".toml": ("TOML", tomllib.loads),
    ".yaml": ("YAML", _yaml),
    ".yml": ("YAML", _yaml),
}


def _fault(parse: Callable[[str], object], data: bytes) -> str | None:
    try:
        parse(decoded(data))
    except (ValueError, RecursionError) as error:
        return one_line(str(error).replace('in "<unicode string>", ', "at "), 300)
    return None


def has_format(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _FORMATS


def format_errors(path: str, old: bytes | None, new: bytes) -> list[str]:
    name, parse = _FORMATS[PurePosixPath(path).suffix.lower()]
    if not (fault := _fault(parse, new)):
        return []
    if old and not _fault(parse, old):
        return [f"It is no longer valid {name}: {fault}"]
    return [] if _NOT_PLAIN.search(path) else [f"It is not valid {name}: {fault}"]
