"""The environment variables that the user gives to commands and checks. Their values are never stored."""

import io
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, quote_plus

from l2mac_tui.config.credentials import (
    ANTHROPIC_SECRETS,
    SHORTEST_PASSWORD,
    SHORTEST_SECRET,
    cut_out,
    keys_in,
    password_pattern,
    redact,
    secrets_held,
)
from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.settings import VARIABLE_NAME, Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.text import read_input, without_colour

_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SCHEME_AND_USER = re.compile(r"\b\w{1,20}://[^/:@\s]*:")
# Any name that mentions a secret, such as TOKEN_LIFETIME or KEY_FILE.
_MENTIONS_A_SECRET = re.compile(r"PASS|SECRET|TOKEN|KEY|CREDENTIAL", re.IGNORECASE)
# A name that says that the value itself is a secret.
_NAMES_A_SECRET = re.compile(
    r"(PASS(WORD|WD|PHRASE)?|PWD|TOKEN|KEY|CREDENTIALS?|(\b|_)PIN)\d*$|SECRET(_KEY_\w+|_\d+)?$", re.IGNORECASE
)
_NAMES_A_HARMLESS_KEY = re.compile(
    r"(PARTITION|SORT|RANGE|HASH|PRIMARY|FOREIGN|ROUTING|CACHE|PUBLIC)_KEY$", re.IGNORECASE
)
_COMMON_WORD = re.compile(
    r"\d{1,3}|.|true|false|yes|no|on|off|ok|none|null|test|dev|local|admin|root|user|pass|key|token|secret|password"
    r"|postgres|mysql|redis|example|changeme",
    re.IGNORECASE,
)
# What shells, desktops and package managers set. No project depends on these.
_SET_BY_THE_SYSTEM = re.compile(
    r"(XDG|LC|LS|SSH|TERM|TMUX|DBUS|GIT|PIP|UV|NPM|NODE|CONDA|PYENV|PYTEST|VIRTUAL|ANTHROPIC|L2MAC|SSL|JAVA|RUSTUP)_.*"
    r"|.*_(PROXY|BUNDLE|COLOR|FRONTEND)|[^_]*|_.*"
)
_LONGEST_ORDINARY_WORD = 30
# How much of a secret is looked for on either side of a "...".
_SHORTEST_FRAGMENT = 5
_LONGEST_FRAGMENT = 200


@dataclass(frozen=True)
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    public: frozenset[str] = frozenset()  # the secrets that the repository's own files hold

    @cached_property
    def candidates(self) -> dict[str, str]:
        """Map each value that may be a secret to the name that replaces it."""
        candidates = {}
        for name, value in self.values.items():
            lines = [line.strip() for line in value.splitlines()]
            shortest = _shortest_secret(name, len(lines))
            for line in lines:
                if len(line) >= shortest:
                    candidates[line] = name
            for password in _PASSWORD_IN_ADDRESS.findall(value):
                candidates[password] = f"password in {name}"
        return candidates

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Return the candidates that are cut out wherever they appear."""
        return {secret: name for secret, name in self.candidates.items() if not self._is_ordinary_word(secret)}

    @cached_property
    def passwords(self) -> set[str]:
        """Return the values that no commit may hold.

        A commit may hold a long value that has an ordinary name, such as a URL.
        """
        passwords: set[str] = set()
        for name, value in self.values.items():
            passwords.update(_PASSWORD_IN_ADDRESS.findall(value))
            if _NAMES_A_SECRET.search(name) and not _NAMES_A_HARMLESS_KEY.search(name):
                passwords.update(_secret_lines(value))
        return passwords

    @cached_property
    def _visible_names(self) -> str:
        """Return the variables' names, and the schemes and user names of their URLs, as one lower-case text."""
        all_values = " ".join(self.values.values())
        names = [*self.values, *_SCHEME_AND_USER.findall(all_values)]
        return " ".join(names).lower()

    def _is_ordinary_word(self, secret: str) -> bool:
        """Tell whether this is a short password, such as "postgres", that also appears in code or in names."""
        if len(secret) >= SHORTEST_SECRET:
            return False
        if secret in self.public or _COMMON_WORD.fullmatch(secret):
            return True
        return len(secret) >= SHORTEST_PASSWORD and secret.lower() in self._visible_names

    def cut(self, output: str) -> str:
        """Replace the secrets in a process's output with their names."""
        output = without_colour(output)  # a diff may colour just a part of a secret
        output = cut_out(self.secrets, output)
        output = redact(output)
        # Cutting an ordinary word everywhere would garble the text, so it goes only where a password would stand.
        for word in self.candidates.keys() - self.secrets.keys():
            output = re.sub(password_pattern(word), rf"\1[{self.candidates[word]}]", output)
        return self._cut_shortened_secrets(output)

    def cut_from_page(self, text: str) -> str:
        """Replace the secrets also as a browser spells them: in an address, or between quotes."""
        respelled = {}
        for secret, name in self.secrets.items():
            for spelling in (quote(secret), quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]):
                respelled[spelling] = name
        return self.cut(cut_out(respelled, text))

    def shows_password(self, text: str) -> bool:
        """Tell whether the text holds a key or a password. A long value with an ordinary name is neither."""
        passwords = {secret: name for secret, name in self.secrets.items() if secret in self.passwords}
        return cut_out(passwords, text) != text or bool(secrets_held(text.encode(errors="replace")))

    def _cut_shortened_secrets(self, output: str) -> str:
        """Cut the two ends that test runners keep of a long value, as in 'postgr...word@db'."""
        pieces = output.split("...")
        if len(pieces) == 1:
            return output
        for secret, name in self.secrets.items():
            longest = min(len(secret), _LONGEST_FRAGMENT)
            sizes = range(longest, _SHORTEST_FRAGMENT - 1, -1)
            starts = tuple(secret[:size] for size in sizes)
            ends = tuple(secret[-size:] for size in sizes)
            last = len(pieces) - 1
            for index, piece in enumerate(pieces):
                if index > 0 and piece.startswith(ends):
                    end = next(filter(piece.startswith, ends))
                    piece = f"[{name}]" + piece.removeprefix(end)
                if index < last and piece.endswith(starts):
                    start = next(filter(piece.endswith, starts))
                    piece = piece.removesuffix(start) + f"[{name}]"
                pieces[index] = piece
        return "...".join(pieces)

    def without_keys(self, choices: Iterable[str], settings: Settings) -> "Variables":
        """Drop the variables that hold Anthropic's credentials, or the key of one of these models.

        Other providers' keys stay, since the user may have given one that the project needs.
        """
        key_variables = set(ANTHROPIC_SECRETS)
        endpoints = [endpoint_of(settings.split(choice)[0], settings) for choice in choices]
        key_variables.update(endpoint.key_variable for endpoint in endpoints)
        keys = [*keys_in(key_variables), *(each.key for each in endpoints if len(each.key) >= SHORTEST_SECRET)]

        kept = {}
        for name, value in self.values.items():
            holds_a_key = name in ANTHROPIC_SECRETS or any(key in value for key in keys)
            if not holds_a_key:
                kept[name] = value
        if kept == self.values:
            return self
        return replace(self, values=kept)

    def withheld(self) -> list[str]:
        """Return the names that are set in the user's shell, may matter to a project, and are not passed on."""
        not_passed_on = os.environ.keys() - self.values.keys()
        return sorted(name for name in not_passed_on if _may_matter_to_a_project(name))


def mentions_a_secret(name: str) -> bool:
    return bool(_MENTIONS_A_SECRET.search(name))


def _shortest_secret(name: str, line_count: int) -> int:
    """Return how long a line of this variable must be to count as a secret. Its name says how likely that is."""
    if _NAMES_A_HARMLESS_KEY.search(name):
        return SHORTEST_SECRET
    if _NAMES_A_SECRET.search(name) and line_count == 1:
        return 1
    if _MENTIONS_A_SECRET.search(name):
        return SHORTEST_PASSWORD
    return SHORTEST_SECRET


def _secret_lines(value: str) -> list[str]:
    lines = value.strip().splitlines()
    if len(lines) == 1:
        return lines
    # A key of several lines also has some that every key has, such as BEGIN PRIVATE KEY.
    return [line.strip() for line in lines if _has_a_very_long_word(line)]


def _has_a_very_long_word(line: str) -> bool:
    return any(len(word) > _LONGEST_ORDINARY_WORD for word in line.split(" "))


def _may_matter_to_a_project(name: str) -> bool:
    return name.isupper() and bool(VARIABLE_NAME.fullmatch(name)) and not _SET_BY_THE_SYSTEM.fullmatch(name)


def load_variables(settings: Settings, root: Path) -> Variables:
    """Read the variables that the settings name. A later --env-file wins over an earlier one, and --env over all."""
    values: dict[str, str] = {}
    for path in settings.env_files(root):
        values.update(_read_env_file(path))
    for name in settings.env:
        if name not in os.environ:
            raise Refusal(f"--env {name}: that variable is not set. Export it, then try again.")
        values[name] = os.environ[name]
    return Variables(values).without_keys(settings.choices, settings)


def _read_env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_input(path, "variables file")
    for entry in parse_stream(io.StringIO(text)):
        if entry.error or (entry.key and not VARIABLE_NAME.fullmatch(entry.key)):
            # The parser counts the blank lines before an entry as part of it.
            written = entry.original.string
            leading_space = written.removesuffix(written.lstrip())
            line = entry.original.line + leading_space.count("\n")
            raise Refusal(f"The variables file {path}, line {line}, is not of the form NAME=value.")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}
