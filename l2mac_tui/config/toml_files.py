"""TOML files that users write (settings, themes, domains), with errors that name the file and the line."""

import re
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from l2mac_tui.errors import Refusal
from l2mac_tui.text import read_input

Shape = TypeVar("Shape", bound=BaseModel)
_LONGEST_KEY = 100  # a longer one is found by its start, since the search is quadratic in it


def load_toml(path: Path, shape: type[Shape], what: str) -> Shape:
    text = read_input(path, what)
    try:
        return shape.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        reason = str(error).replace("end of document", f"line {len(text.splitlines())}")
        raise Refusal(f"The {what} {path} is not valid TOML: {reason}.") from error
    except RecursionError as error:
        raise Refusal(f"The {what} {path} is nested too deeply.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        keys = [key for key in problem["loc"] if isinstance(key, str)]
        reason = (
            "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        )
        raise Refusal(f"The {what} {path}, line {_line_of(keys, text)}: {'.'.join(keys)}: {reason}.") from error


def _line_of(keys: list[str], text: str) -> int:
    position = 0
    for key in keys:
        word = rf"{re.escape(key)}\b" if len(key) <= _LONGEST_KEY else re.escape(key[:_LONGEST_KEY])
        if found := re.compile(rf"^[^#=\n]*\b{word}", re.MULTILINE).search(text, position):
            position = found.start()
    return text.count("\n", 0, position) + 1
