"""How credentials are kept from leaking."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from l2mac_tui.config.providers import BUILT_IN

ANTHROPIC_SECRETS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
)
SHORTEST_SECRET = 12  # local servers are given keys such as "none", which must not be cut out of ordinary text
SHORTEST_PASSWORD = 6  # a shorter one counts only as a whole word
LOGIN_IN_ADDRESS = re.compile(r"://([^/\s]+)@")
_variables = {
    *ANTHROPIC_SECRETS, *(name for provider in BUILT_IN.values() for name in provider.keys),
    "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AWS_SESSION_TOKEN",
}  # fmt: skip
_others: dict[str, str] = {}
_out_of_history: dict[str, str] = {}


def secret_variables() -> frozenset[str]:
    return frozenset(_variables)


def add_secret_variables(names: Iterable[str]) -> None:
    _variables.update(names)


def keep_secret(secrets: Mapping[str, str], *, out_of_history: Collection[str] | None = None) -> None:
    """From now on `redact` cuts these out too. They map a value to the name that stands in for it.

    No file that holds one is committed; or, with `out_of_history`, that holds one of those.
    """
    _others.update(secrets)
    _out_of_history.update(
        {value: secrets[value] for value in secrets if out_of_history is None or value in out_of_history}
    )


def is_token(user: str) -> bool:
    """Some services take one in the place of a user's name."""
    return len(user) >= 20 and any(map(str.isdigit, user))


def logins_in_addresses(text: str) -> list[str]:
    logins = []
    for login in LOGIN_IN_ADDRESS.findall(text):
        user, _, password = login.partition(":")
        logins += [login] if password else []
        logins += [password] if len(password) >= SHORTEST_SECRET else []
        logins += [user] if is_token(user) and f"/{user}/" not in text else []  # Azure has the organisation there
    return logins


def _as_a_word(secret: str) -> str:
    """Not as a part of a file's name or a version."""
    return rf"(?<![\w/-])(?<!\w\.){re.escape(secret)}(?![\w/-]|\.\w)"


def as_a_password(word: str) -> str:
    """Return a pattern for the word where it stands as a password. Its group is what comes before it."""
    setting = r"(?i:pass|pwd|secret|token|key|credential|pin)\w{0,40}[\"']?[ \t]?[=:][ \t]?[\"']?"
    escaped = re.escape(word)
    return rf"({setting}(?={escaped}(?![\w/.-]))|://[^/:@\s]{{0,100}}:(?={escaped}@)|(?m:^(?={escaped}$))){escaped}"


def cut_out(secrets: Mapping[str, str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # an address before the password in it
        stand_in = f"[{secrets[secret]}]"
        if len(secret) >= (SHORTEST_SECRET if secret.isalpha() else SHORTEST_PASSWORD):
            text = text.replace(secret, stand_in)
        elif secret in text:
            text = stand_in.join(re.split(_as_a_word(secret), text))
    return text


def secrets_held(data: bytes) -> set[str]:
    """Return the names of the secrets that a file holds. Any code may have a plain word or number by chance."""
    names = set()
    for secret, name in {**_out_of_history, **keys_in(_variables)}.items():
        if os.fsencode(secret) not in data:
            continue
        is_plain = secret.isalpha() or secret.isdecimal()
        pattern = as_a_password(secret) if is_plain else _as_a_word(secret)
        if len(secret) >= SHORTEST_SECRET or re.search(pattern, os.fsdecode(data)):
            names.add(name)
    return names


def keys_in(names: Iterable[str]) -> dict[str, str]:
    """The values that are long enough to look for, each with its variable's name."""
    keys = {os.environ.get(name, "").strip(): name for name in sorted(names)}
    return {key: name for key, name in keys.items() if len(key) >= SHORTEST_SECRET}


def redact(text: str) -> str:
    return cut_out(_others | keys_in(_variables), text)


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _variables}
