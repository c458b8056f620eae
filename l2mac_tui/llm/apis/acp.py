"""What an ACP agent is given. `acp_client/` sends it, and reads what comes back."""

from l2mac_tui.llm.model_protocol import Json, Request


def encode(request: Request) -> Json:
    """Return all that we give the agent. It is sent only what is new, and makes its own requests."""
    return {
        "note": "This is what the ACP agent was given. What it sent to its model is not available.",
        "agent": request.agent,
        "max_tokens": request.max_tokens,
        "tools": request.tools,
        "system": request.system,
        "messages": request.messages,
    }
