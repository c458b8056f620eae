"""What an MCP server says, as plain values."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.text import fingerprint

PREFIX = "mcp__"
_LONGEST_NAME = 64
_HASH_LENGTH = 6


class ServerError(Exception):
    """The server did not start, has ended, or gave no answer. The message follows the words "The server NAME"."""


@dataclass(frozen=True)
class ServerTool:
    server: str
    own_name: str
    description: str
    schema: Json
    writes: bool | None  # None if it does not say

    @property
    def name(self) -> str:
        """Return a name that every API takes."""
        whole = f"{PREFIX}{self.server}__{self.own_name}"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
        if name == whole and len(name) <= _LONGEST_NAME:
            return name
        return f"{name[: _LONGEST_NAME - _HASH_LENGTH - 1]}_{fingerprint(whole)[:_HASH_LENGTH]}"

    @property
    def definition(self) -> Json:
        schema = {key: value for key, value in self.schema.items() if key not in ("$schema", "title")}
        schema = {"properties": {}, **schema, "type": "object"}
        return {"name": self.name, "description": self.description or self.name, "input_schema": schema}

    @property
    def signature(self) -> str:
        required = self.schema.get("required")
        if not isinstance(required, list):
            required = []
        return f"{self.own_name}({', '.join(map(str, required))})"

    @property
    def as_sent(self) -> str:
        return json.dumps(self.definition, separators=(",", ":"), ensure_ascii=False)

    @property
    def suits_every_api(self) -> bool:
        """APIs refuse a whole request for one schema that has a choice at its top."""
        return self.schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "not", "enum", "$ref"))


class Listing(NamedTuple):
    tools: list[ServerTool]
    instructions: str  # the server's own, on how to use it


@dataclass
class Result:
    texts: list[str] = field(default_factory=list)
    pictures: list[bytes] = field(default_factory=list)
    ok: bool = True
