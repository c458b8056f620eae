"""The environment variables that the user gives to commands and checks. Their values are never stored."""

import io
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from l2mac_tui.config.credentials import (
    ANTHROPIC_SECRETS,
    SHORTEST_PASSWORD,
    SHORTEST_SECRET,
    as_a_password,
    cut_out,
    keys_in,
    redact,
)
from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.settings import VARIABLE_NAME, Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.text import read_input, without_colour

_SECRET_NAME = re.compile(r"PASS|SECRET|TOKEN|KEY|CREDENTIAL", re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_BEFORE_PASSWORD = re.compile(r"\b\w{1,20}://[^/:@\s]*:")
# Unlike TOKEN_LIFETIME or KEY_FILE, which are only about one.
_NAME_OF_A_SECRET = re.compile(
    r"(PASS(WORD|WD|PHRASE)?|PWD|TOKEN|KEY|CREDENTIALS?|(\b|_)PIN)\d*$|SECRET(_KEY_\w+|_\d+)?$", re.IGNORECASE
)
_NAMES_A_FIELD = re.compile(r"(PARTITION|SORT|RANGE|HASH|PRIMARY|FOREIGN|ROUTING|CACHE|PUBLIC)_KEY$", re.IGNORECASE)
_COMMON_WORD = re.compile(
    r"\d{1,3}|.|true|false|yes|no|on|off|ok|none|null|test|dev|local|admin|root|user|pass|key|token|secret|password"
    r"|postgres|mysql|redis|example|changeme",
    re.IGNORECASE,
)
_SHORTEST_END = 5
_LONGEST_END = 200
# What shells, desktops and package managers set. No project waits for these.
_AMBIENT = re.compile(
    r"(XDG|LC|LS|SSH|TERM|TMUX|DBUS|GIT|PIP|UV|NPM|NODE|CONDA|PYENV|PYTEST|VIRTUAL|ANTHROPIC|L2MAC|SSL|JAVA|RUSTUP)_.*"
    r"|.*_(PROXY|BUNDLE|COLOR|FRONTEND)|[^_]*|_.*"
)


@dataclass(frozen=True)
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    public: frozenset[str] = frozenset()  # the secrets that the repository's own files hold

    @cached_property
    def candidates(self) -> dict[str, str]:
        """Each value that may be a secret, with its stand-in. Short ones under ordinary names are not."""
        candidates: dict[str, str] = {}
        for name, value in self.values.items():
            lines = [line.strip() for line in value.splitlines()]
            if _NAMES_A_FIELD.search(name):
                shortest = SHORTEST_SECRET
            elif _NAME_OF_A_SECRET.search(name) and len(lines) == 1:
                shortest = 1
            else:
                shortest = SHORTEST_PASSWORD if _SECRET_NAME.search(name) else SHORTEST_SECRET
            candidates |= {line: name for line in lines if len(line) >= shortest}
            candidates |= dict.fromkeys(_PASSWORD_IN_ADDRESS.findall(value), f"password in {name}")
        return candidates

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Those to cut out wherever they stand."""
        return {secret: name for secret, name in self.candidates.items() if not self._is_ordinary_word(secret)}

    @cached_property
    def passwords(self) -> set[str]:
        """Those that no commit may hold. It may hold a long value with an ordinary name, such as an address."""
        passwords = {word for value in self.values.values() for word in _PASSWORD_IN_ADDRESS.findall(value)}
        for name, value in self.values.items():
            lines = (
                value.strip().splitlines() if _NAME_OF_A_SECRET.search(name) and not _NAMES_A_FIELD.search(name) else []
            )
            # A key of several lines also has some that every key has, such as BEGIN PRIVATE KEY.
            passwords.update(
                line.strip() for line in lines if len(lines) == 1 or len(max(line.split(" "), key=len)) > 30
            )
        return passwords

    @cached_property
    def _names(self) -> str:
        return " ".join([*self.values, *_BEFORE_PASSWORD.findall(" ".join(self.values.values()))]).lower()

    def _is_ordinary_word(self, secret: str) -> bool:
        """A short password such as "postgres", which also stands in the code, or in a name or a user name."""
        if len(secret) >= SHORTEST_SECRET:
            return False
        is_in_names = len(secret) >= SHORTEST_PASSWORD and secret.lower() in self._names
        return secret in self.public or is_in_names or bool(_COMMON_WORD.fullmatch(secret))

    def cut(self, output: str) -> str:
        """Test runners shorten a long value to its two ends, as in 'postgr...word@db'. Those go too."""
        output = redact(cut_out(self.secrets, without_colour(output)))  # a diff highlights parts
        for word in self.candidates.keys() - self.secrets.keys():  # cut everywhere, it would garble all text
            output = re.sub(as_a_password(word), rf"\1[{self.candidates[word]}]", output)
        pieces = output.split("...")
        for secret, name in self.secrets.items() if len(pieces) > 1 else ():
            sizes = range(min(len(secret), _LONGEST_END), _SHORTEST_END - 1, -1)
            starts = tuple(secret[:size] for size in sizes)
            ends = tuple(secret[-size:] for size in sizes)
            for at, piece in enumerate(pieces):
                if at and piece.startswith(ends):
                    piece = f"[{name}]" + piece.removeprefix(next(filter(piece.startswith, ends)))
                if at < len(pieces) - 1 and piece.endswith(starts):
                    piece = piece.removesuffix(next(filter(piece.endswith, starts))) + f"[{name}]"
                pieces[at] = piece
        return "...".join(pieces)

    def without_keys(self, choices: Iterable[str], settings: Settings) -> "Variables":
        """Those of these models. A project may need another provider's key, if the user says so."""
        in_use = (endpoint_of(settings.split(choice)[0], settings).key_variable for choice in choices)
        keys = keys_in({*ANTHROPIC_SECRETS, *in_use})
        values = {
            name: text
            for name, text in self.values.items()
            if name not in ANTHROPIC_SECRETS and not any(key in text for key in keys)
        }
        return self if values == self.values else replace(self, values=values)

    def withheld(self) -> list[str]:
        """The names that are set in the user's shell, may matter to a project, and are not passed on."""
        return sorted(
            name
            for name in os.environ.keys() - self.values.keys()
            if name.isupper() and VARIABLE_NAME.fullmatch(name) and not _AMBIENT.fullmatch(name)
        )


def load_variables(settings: Settings, root: Path) -> Variables:
    """Later files win over earlier ones, and names over files."""
    values: dict[str, str] = {}
    for file in settings.env_files(root):
        values |= _read(file)
    for name in settings.env:
        if name not in os.environ:
            raise Refusal(f"--env {name}: that variable is not set. Export it, then try again.")
        values[name] = os.environ[name]
    return Variables(values).without_keys(settings.choices, settings)


def _read(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_input(path, "variables file")
    for entry in parse_stream(io.StringIO(text)):
        if entry.error or (entry.key and not VARIABLE_NAME.fullmatch(entry.key)):
            written = entry.original.string
            line = entry.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            raise Refusal(f"The variables file {path}, line {line}, is not of the form NAME=value.")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}
