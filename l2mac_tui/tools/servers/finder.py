"""Two small tools that stand in for the schemas for which an agent has no room, since its tools never change."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import field_validator

from l2mac_tui.text import brief_list, clip
from l2mac_tui.tools.arguments import NonEmptyText, parse_if_json
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.servers.records import ServerTool

_MOST_SHOWN = 5
_MOST_NAMED = 30
_NAME_WEIGHT = 3  # a word in a tool's name says more than one in its description


class FindMcpTools(Tool):
    """Show the arguments of the MCP tools that have these words or names."""

    name = "find_mcp_tools"
    kind = "search"
    query: str = ""


class CallMcpTool(Tool):
    """Call an MCP tool by its name."""

    name = "call_mcp_tool"
    kind = "server"
    tool: NonEmptyText
    arguments: dict[str, Any] = {}

    _parsed = field_validator("arguments", mode="before")(parse_if_json)


def best_matches(query: str, tools: Sequence[ServerTool], room: int) -> str:
    """Describe the tools that fit the query best, in about `room` bytes, and name the next best."""
    asked = set(re.findall(r"[\w.-]+", query))
    exact = [tool for tool in tools if tool.name in asked or tool.own_name in asked]
    words = _words_in(query)
    scores = {tool.name: _score(words, tool) for tool in tools}
    ranked = sorted((tool for tool in tools if scores[tool.name]), key=lambda tool: -scores[tool.name])
    if len(exact) == len(asked):  # it has only names
        ranked = exact
    ranked = [*exact, *(tool for tool in ranked if tool not in exact)]
    if not ranked:
        return f"No tool matches. There are: {brief_list([tool.name for tool in tools], _MOST_NAMED) or 'none'}."

    lines: list[str] = []
    for tool in ranked[:_MOST_SHOWN]:
        schema = json.dumps(tool.definition["input_schema"], separators=(",", ":"), ensure_ascii=False)
        line = f"{tool.name}: {clip(tool.description, room // 2)}\nArguments: {schema}"
        room -= len(line.encode())
        if lines and room < 0:
            break
        lines.append(line)
    others = [tool.name for tool in ranked[len(lines) :]]
    if others:
        lines.append(f"Also: {brief_list(others, _MOST_NAMED // 2)}.")
    return "\n".join(lines)


def _score(words: set[str], tool: ServerTool) -> int:
    in_name = words & _words_in(f"{tool.server} {tool.own_name}")
    return _NAME_WEIGHT * len(in_name) + len(words & _words_in(tool.description))


def _words_in(text: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|[^\W\x00-\x7f]+", text)
    return {word.lower().removesuffix("s") for word in words}
