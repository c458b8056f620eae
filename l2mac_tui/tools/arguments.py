"""A tool's arguments: their schema for the model, and the slips in them that have only one meaning."""

import json
from contextlib import suppress
from typing import Any, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from l2mac_tui.llm.protocol import Json

# What other products call them, and so what models have learned.
_OTHER_NAMES = {
    "path": ("file_path", "filename", "file", "from", "source", "directory"),
    "to": ("destination", "new_path"),
    "content": ("contents", "file_text"),
    "old_text": ("old_string", "old_str"),
    "new_text": ("new_string", "new_str"),
    "command": ("cmd",),
    "pattern": ("regex", "query"),
}


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _repaired(cls, given: object) -> object:
        if not isinstance(given := _parsed(given), dict):
            return given
        values = {name: value for name, value in given.items() if value is not None}
        for name, field in cls.model_fields.items():
            others = [other for other in _OTHER_NAMES.get(name, ()) if other in values]
            if name not in values and len(others) == 1:
                values[name] = values.pop(others[0])
            if name in values and get_origin(field.annotation) is tuple:
                values[name] = _as_list(values[name])
        return values


def _parsed(value: object) -> object:
    """A list or an object that was sent as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def _as_list(value: object) -> object:
    value = _parsed(value)
    if isinstance(value, str) and value.lstrip().startswith(('["', "[{", "[\n")):
        return value  # a broken list, which is not to be taken for one item
    return [] if value == "" else [value] if isinstance(value, str | dict) else value


def lean(schema: Json, definitions: Json) -> Json:
    """Only what a model needs, since every request carries it."""
    if "$ref" in schema:
        return lean(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    kept: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if "items" in schema:
        kept["items"] = lean(schema["items"], definitions)
    if "properties" in schema:
        kept["properties"] = {name: lean(field, definitions) for name, field in schema["properties"].items()}
    return kept | ({"required": schema["required"]} if "required" in schema else {})
