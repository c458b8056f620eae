"""What OpenAI's two APIs have in common."""

import json

from l2mac_tui.llm.model_protocol import Json, whole_number


def encode_function(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def encode_call(block: Json) -> Json:
    return {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}


def encode_result(block: Json) -> str:
    """Return the text of a call's result."""
    if isinstance(block["content"], list):
        return text_of(block["content"])
    # Neither API has a flag for a call that failed.
    if block.get("is_error"):
        return f"Error: {block['content']}"
    return str(block["content"])


def has_pictures(content: str | list[Json]) -> bool:
    return isinstance(content, list) and any(block["type"] == "image" for block in content)


def data_url(image: Json) -> str:
    source = image["source"]
    return f"data:{source['media_type']};base64,{source['data']}"


def text_of(blocks: list[Json]) -> str:
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def token_counts(prompt: object, details: object, output: int) -> dict[str, int]:
    """Return the fields of a `Usage`. These APIs include cached tokens in the prompt's count; Anthropic's does not."""
    if not isinstance(details, dict):
        details = {}
    read = whole_number(details.get("cached_tokens"))
    written = whole_number(details.get("cache_write_tokens"))
    return {
        "fresh": whole_number(prompt) - read - written,
        "cache_read": read,
        "cache_write": written,
        "output": output,
    }
