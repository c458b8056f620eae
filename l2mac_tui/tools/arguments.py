"""Describes a tool's arguments to the model, and repairs the mistakes in them that have only one meaning."""

import json
from contextlib import suppress
from typing import Annotated, get_origin

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from l2mac_tui.llm.model_protocol import Json

NonEmptyText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# Other products give their arguments these names, so models have learned them.
_ALIASES = {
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
    def _repair(cls, given: object) -> object:
        given = parse_if_json(given)
        if not isinstance(given, dict):
            return given
        values = {name: value for name, value in given.items() if value is not None}
        for name, field in cls.model_fields.items():
            aliases = [alias for alias in _ALIASES.get(name, ()) if alias in values]
            if name not in values and len(aliases) == 1:
                values[name] = values.pop(aliases[0])
            if name in values and get_origin(field.annotation) is tuple:
                values[name] = _as_list(values[name])
        return values


def parse_if_json(value: object) -> object:
    """Parse a list or an object that was sent as a string of JSON. Return anything else as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def _as_list(value: object) -> object:
    """Put a single item in a list."""
    value = parse_if_json(value)
    if isinstance(value, str) and value.lstrip().startswith(('["', "[{", "[\n")):
        return value  # this is a broken list, which must not pass for one item
    if value == "":
        return []
    if isinstance(value, str | dict):
        return [value]
    return value


def minimal_schema(schema: Json, definitions: Json) -> Json:
    """Keep only what a model needs of a schema, since it is sent with every request."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return minimal_schema(definitions[name], definitions)
    kept: Json = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if "items" in schema:
        kept["items"] = minimal_schema(schema["items"], definitions)
    if "properties" in schema:
        kept["properties"] = {name: minimal_schema(field, definitions) for name, field in schema["properties"].items()}
    if "required" in schema:
        kept["required"] = schema["required"]
    return kept
