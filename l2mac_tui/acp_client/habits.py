"""What particular ACP agents need, as data. An agent ignores what is meant for another."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from l2mac_tui.llm.model_protocol import Json

SERVER = "l2mac"  # the name of our MCP server
# In these modes an agent asks us before it acts, and has no model of its own decide. The first is Codex's.
ASKING_MODES = ("read-only", "default")
# Claude's agent then offers its model no tool and no MCP server but ours.
SESSION_META: Json = {"claudeCode": {"options": {"tools": [], "strictMcpConfig": True}}}
PASSING_ERROR_KINDS = ("rate_limit", "overloaded", "server_error")  # as Claude's agent has them in `errorKind`

_CODEX_FEATURES_OFF = (
    "shell_tool", "multi_agent", "apps", "plugins", "view_image", "image_generation", "browser_use", "computer_use",
    "goals", "sleep_tool",
)  # fmt: skip
_CODEX_FEATURES: Json = {
    **dict.fromkeys(_CODEX_FEATURES_OFF, False),
    "code_mode": {"direct_only_tool_namespaces": [f"mcp__{SERVER}"]},  # or its model must search for our tools
}
# How agents name one of our tools, in a call's name, title or id.
_NAMINGS = (
    ("name", r"(mcp[\W_]+)?{server}[\W_]+{tool}"),  # Claude
    ("toolCallId", r"mcp_{server}_{tool}__.*"),  # Gemini
    ("title", r"(mcp[\W_]+)?{server}[\W_]+{tool}"),  # Codex
    ("title", r"{tool} \({server} MCP Server\)"),  # Gemini
)


def variables(users: Mapping[str, str]) -> dict[str, str]:
    """Return the user's environment variables, with those that turn the agent towards our tools."""
    codex: Json = {"web_search": "disabled", "features": _CODEX_FEATURES}
    with suppress(ValueError, TypeError):
        own = json.loads(users.get("CODEX_CONFIG", "{}"))
        codex = codex | own | {"features": _CODEX_FEATURES | dict(own).get("features", {})}
    # Gemini starts no MCP server in a folder that it does not trust.
    return {"GEMINI_CLI_TRUST_WORKSPACE": "true", **users, "CODEX_CONFIG": json.dumps(codex)}


def is_our_call(call: Json, tools: Collection[str]) -> bool:
    """Tell whether a call, as the agent describes it, goes to one of these tools of ours."""
    # The title of its own tool's call may be a command or a path, which the model chooses. Codex marks MCP calls.
    is_marked = (call.get("_meta") or {}).get("is_mcp_tool_call")
    if call.get("kind", "other") != "other" and not is_marked:
        call = call | {"title": ""}
    any_tool = f"({'|'.join(map(re.escape, tools))})"
    for field, pattern in _NAMINGS:
        if re.fullmatch(pattern.format(server=SERVER, tool=any_tool), str(call.get(field))):
            return True
    return False
