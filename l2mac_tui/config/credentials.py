"""Where the SDK would find credentials, known without importing it, and how they are kept from leaking."""

import os
from pathlib import Path

NO_CREDENTIALS = "No credentials. Set ANTHROPIC_API_KEY, give --base-url for a local server, or try: l2mac-tui demo"
SECRET_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_CUSTOM_HEADERS")
_SHORTEST_SECRET = 12  # local servers are given keys such as "none", which must not be cut out of ordinary text


def have_credentials() -> bool:
    if any(os.environ.get(f"ANTHROPIC_{name}") for name in ("API_KEY", "AUTH_TOKEN", "PROFILE", "FEDERATION_RULE_ID")):
        return True
    folder = Path(os.environ.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    return any(folder.glob("configs/*.json"))


def redact(text: str) -> str:
    for name in SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, f"[{name}]")
    return text


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
