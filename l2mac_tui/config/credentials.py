"""Keeps credentials out of stored text, commits and child processes."""

import json
import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from l2mac_tui.config.providers import BUILT_IN

ANTHROPIC_SECRETS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
)
SHORTEST_SECRET = 12  # local servers are given keys such as "none", which must not be cut out of ordinary text
SHORTEST_PASSWORD = 6  # a shorter one counts only as a whole word
_SHORTEST_TOKEN = 20
LOGIN_IN_ADDRESS = re.compile(r"://([^/\s]+)@")


def _built_in_secret_variables() -> set[str]:
    names = {*ANTHROPIC_SECRETS, "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AWS_SESSION_TOKEN"}
    for provider in BUILT_IN.values():
        names.update(provider.key_variables)
    return names


# The names of the environment variables that hold credentials.
_variables = _built_in_secret_variables()
# The secrets given to `keep_secret`, each mapped to the name that replaces it in text.
_others: dict[str, str] = {}
# Those of them that no commit may hold.
_out_of_history: dict[str, str] = {}
# The keys that were typed on the screen, by the server that each is for. No child process inherits them.
_entered: dict[str, str] = {}
_every_entered: set[str] = set()  # one that was refused or replaced may still be good elsewhere
_HANDED_ON = "L2MAC_ENTERED_KEYS"
_open_scopes: set[object] = set()
_scopes_lock = threading.Lock()


def secret_variables() -> frozenset[str]:
    return frozenset(_variables)


def add_secret_variables(names: Iterable[str]) -> None:
    _variables.update(names)


def enter_key(server: str, key: str) -> None:
    """Send this key to this server, and to no other, until this process ends."""
    _entered[server] = key
    if len(key) >= SHORTEST_SECRET:
        _every_entered.add(key)


def entered_key(server: str) -> str:
    return _entered.get(server, "")


def variables_with_entered_keys() -> dict[str, str]:
    """Return the environment for a process of ours that goes on with the run, and calls `take_entered_keys`."""
    return {**os.environ, _HANDED_ON: json.dumps(_entered)}


def take_entered_keys() -> None:
    for server, key in json.loads(os.environ.pop(_HANDED_ON, "{}")).items():
        enter_key(server, key)


def keep_secret(secrets: Mapping[str, str], *, out_of_history: Collection[str] | None = None) -> None:
    """Have `redact` cut out these secrets from now on. `secrets` maps each value to the name that replaces it.

    No file that holds one of them is committed. Give `out_of_history` to limit that rule to some of the values.
    """
    _others.update(secrets)
    for value, name in secrets.items():
        if out_of_history is None or value in out_of_history:
            _out_of_history[value] = name


@contextmanager
def secrets_scope() -> Iterator[None]:
    """Forget the secrets that runs have registered when the last such block ends.

    In a process that lives on, one project's password would otherwise be cut out of the next project's files.
    """
    scope = object()
    with _scopes_lock:
        _open_scopes.add(scope)
    try:
        yield
    finally:
        with _scopes_lock:
            _open_scopes.remove(scope)
            if not _open_scopes:
                _others.clear()
                _out_of_history.clear()


def redact(text: str) -> str:
    """Replace every known secret in the text with its name."""
    return cut_out(known_secrets(), text)


def known_secrets() -> dict[str, str]:
    """Map each secret that `redact` cuts out to its name."""
    return _others | providers_keys()


def cut_out(secrets: Mapping[str, str], text: str) -> str:
    """Replace each of the given secrets in the text with its name."""
    # The longest go first, so that a URL is cut before the password in it.
    for secret in sorted(secrets, key=len, reverse=True):
        if secret not in text:
            continue
        placeholder = f"[{secrets[secret]}]"
        if _may_be_part_of_a_word(secret):
            text = placeholder.join(re.split(_word_pattern(secret), text))
        else:
            text = text.replace(secret, placeholder)
    return text


def secrets_held(data: bytes) -> set[str]:
    """Return the names of the secrets that a file holds."""
    names = set()
    secrets = _out_of_history | providers_keys()
    for secret, name in secrets.items():
        if os.fsencode(secret) not in data:
            continue
        if len(secret) >= SHORTEST_SECRET or _uses_short_secret(os.fsdecode(data), secret):
            names.add(name)
    return names


def providers_keys() -> dict[str, str]:
    """Map the key of every provider to its name."""
    return dict.fromkeys(_every_entered, "ENTERED_KEY") | keys_in(_variables)


def keys_in(names: Iterable[str]) -> dict[str, str]:
    """Map the values of these environment variables to their names. Values too short to look for are left out."""
    keys = {}
    for name in sorted(names):
        key = os.environ.get(name, "").strip()
        if len(key) >= SHORTEST_SECRET:
            keys[key] = name
    return keys


def without_secrets() -> dict[str, str]:
    """Return a copy of the environment variables that has no credentials in it."""
    return {name: value for name, value in os.environ.items() if name not in _variables}


def is_token(user: str) -> bool:
    """Tell whether the user name in a URL is really a token, as some services allow."""
    return len(user) >= _SHORTEST_TOKEN and any(map(str.isdigit, user))


def logins_in_addresses(text: str) -> list[str]:
    """Return the secret parts of the URLs in the text: whole logins, long passwords and tokens."""
    secrets = []
    for login in LOGIN_IN_ADDRESS.findall(text):
        user, _, password = login.partition(":")
        if password:
            secrets.append(login)
        if len(password) >= SHORTEST_SECRET:
            secrets.append(password)
        # Azure uses the organisation as the user name, and repeats it in the path.
        if is_token(user) and f"/{user}/" not in text:
            secrets.append(user)
    return secrets


def password_pattern(word: str) -> str:
    """Return a pattern that finds the word where it is used as a password. Group 1 is the text before the word."""
    escaped = re.escape(word)
    setting = r"(?i:pass|pwd|secret|token|key|credential|pin)\w{0,40}[\"']?[ \t]?[=:][ \t]?[\"']?"
    in_a_setting = rf"{setting}(?={escaped}(?![\w/.-]))"
    in_a_url = rf"://[^/:@\s]{{0,100}}:(?={escaped}@)"
    alone_on_a_line = rf"(?m:^(?={escaped}$))"
    return f"({in_a_setting}|{in_a_url}|{alone_on_a_line}){escaped}"


def _word_pattern(secret: str) -> str:
    """Return a pattern that finds the secret as a whole word, and not inside a file name or a version."""
    return rf"(?<![\w/-])(?<!\w\.){re.escape(secret)}(?![\w/-]|\.\w)"


def _may_be_part_of_a_word(secret: str) -> bool:
    if secret.isalpha():
        return len(secret) < SHORTEST_SECRET
    return len(secret) < SHORTEST_PASSWORD


def _uses_short_secret(text: str, secret: str) -> bool:
    # Any code may have a plain word or number by chance, so those count only where a password would stand.
    if secret.isalpha() or secret.isdecimal():
        return bool(re.search(password_pattern(secret), text))
    return bool(re.search(_word_pattern(secret), text))
