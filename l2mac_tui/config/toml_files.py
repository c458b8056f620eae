"""Reads the TOML files that users write, such as settings and recipes, with errors that name the line."""

import re
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from l2mac_tui.errors import Refusal
from l2mac_tui.text import read_input

Shape = TypeVar("Shape", bound=BaseModel)
# Pydantic names Python's types, and the user has written TOML's.
_WRONG_TYPES = {"tuple_type": "a list", "dict_type": "a table", "model_type": "a table"}
_LONGEST_KEY = 100  # a longer key is found by its start, since the search takes quadratic time in its length


def load_toml(path: Path, shape: type[Shape], what: str) -> Shape:
    """Read the file into the pydantic model `shape`. Errors call the file `what`, such as "settings file"."""
    return parse_toml(read_input(path, what), shape, f"The {what} {path}")


def parse_toml(text: str, shape: type[Shape], subject: str) -> Shape:
    """Read the text into the pydantic model `shape`. An error's sentence starts with `subject`."""
    try:
        return shape.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        last_line = len(text.splitlines())
        reason = str(error).replace("end of document", f"line {last_line}")
        raise Refusal(f"{subject} is not valid TOML: {reason}.") from error
    except RecursionError as error:
        raise Refusal(f"{subject} is nested too deeply.") from error
    except ValidationError as error:
        raise Refusal(f"{subject}, {_first_problem(error, text)}.") from error


def _first_problem(error: ValidationError, text: str) -> str:
    """Return the line, the key and the reason of the first value that is wrong."""
    problem = error.errors()[0]
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    location = f"line {_line_of(keys, text)}: {'.'.join(keys)}"
    if problem["type"] == "extra_forbidden":
        return f"{location}: no such setting"
    if problem["type"] in _WRONG_TYPES:
        return f"{location}: it must be {_WRONG_TYPES[problem['type']]}"
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{location}: {reason}"


def _line_of(keys: list[str], text: str) -> int:
    """Return the line number of a nested key, by looking for each of its parts after the one before."""
    position = 0
    for key in keys:
        found = _key_pattern(key).search(text, position)
        if found:
            position = found.start()
    return text.count("\n", 0, position) + 1


def _key_pattern(key: str) -> re.Pattern[str]:
    word = re.escape(key[:_LONGEST_KEY])
    if len(key) <= _LONGEST_KEY:
        word += r"\b"
    return re.compile(rf"^[^#=\n]*\b{word}", re.MULTILINE)
