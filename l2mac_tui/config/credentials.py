"""Where the SDK would find credentials, known without importing it, and how they are kept from leaking."""

import os
from collections.abc import Mapping
from pathlib import Path

NO_CREDENTIALS = "No credentials. Set ANTHROPIC_API_KEY, give --base-url for a local server, or try: l2mac-tui demo"
SECRET_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_CUSTOM_HEADERS")
SHORTEST_SECRET = 12  # local servers are given keys such as "none", which must not be cut out of ordinary text
_others: dict[str, str] = {}


def have_credentials() -> bool:
    if any(os.environ.get(f"ANTHROPIC_{name}") for name in ("API_KEY", "AUTH_TOKEN", "PROFILE", "FEDERATION_RULE_ID")):
        return True
    folder = Path(os.environ.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    return any(folder.glob("configs/*.json"))


def keep_secret(secrets: Mapping[str, str]) -> None:
    """From now on `redact` cuts these out too. They map a value to the name that stands in for it."""
    _others.update(secrets)


def cut_out(secrets: Mapping[str, str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # an address before the password in it
        text = text.replace(secret, f"[{secrets[secret]}]")
    return text


def own_keys() -> dict[str, str]:
    """The product's credentials that are long enough to look for, each with its variable's name."""
    keys = {os.environ.get(name, "").strip(): name for name in SECRET_VARIABLES}
    return {key: name for key, name in keys.items() if len(key) >= SHORTEST_SECRET}


def redact(text: str) -> str:
    return cut_out(_others | own_keys(), text)


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
