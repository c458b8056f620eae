"""What OpenAI's two APIs have in common."""

import json

from l2mac_tui.llm.protocol import Json, whole_number


def function_of(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def call_of(block: Json) -> Json:
    return {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}


def result_of(block: Json) -> str:
    """Neither API has a flag for a call that failed."""
    return f"Error: {block['content']}" if block.get("is_error") else str(block["content"])


def text_of(blocks: list[Json]) -> str:
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def counts(prompt: object, details: object, output: int) -> dict[str, int]:
    """Here cached tokens are part of the prompt's count, where Anthropic adds them to it."""
    parts = details if isinstance(details, dict) else {}
    read = whole_number(parts.get("cached_tokens"))
    written = whole_number(parts.get("cache_write_tokens"))
    return {
        "fresh": whole_number(prompt) - read - written,
        "cache_read": read,
        "cache_write": written,
        "output": output,
    }
