"""How credentials are kept from leaking."""

import os
from collections.abc import Iterable, Mapping

from l2mac_tui.config.providers import BUILT_IN

ANTHROPIC_SECRETS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
)
SHORTEST_SECRET = 12  # local servers are given keys such as "none", which must not be cut out of ordinary text
_variables = {
    *ANTHROPIC_SECRETS, *(name for provider in BUILT_IN.values() for name in provider.keys),
    "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AWS_SESSION_TOKEN",
}  # fmt: skip
_others: dict[str, str] = {}


def secret_variables() -> frozenset[str]:
    return frozenset(_variables)


def add_secret_variables(names: Iterable[str]) -> None:
    _variables.update(names)


def keep_secret(secrets: Mapping[str, str]) -> None:
    """From now on `redact` cuts these out too. They map a value to the name that stands in for it."""
    _others.update(secrets)


def cut_out(secrets: Mapping[str, str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # an address before the password in it
        text = text.replace(secret, f"[{secrets[secret]}]")
    return text


def keys_in(names: Iterable[str]) -> dict[str, str]:
    """The values that are long enough to look for, each with its variable's name."""
    keys = {os.environ.get(name, "").strip(): name for name in sorted(names)}
    return {key: name for key, name in keys.items() if len(key) >= SHORTEST_SECRET}


def redact(text: str) -> str:
    return cut_out(_others | keys_in(_variables), text)


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _variables}
