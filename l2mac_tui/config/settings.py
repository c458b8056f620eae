"""Settings: flags over the environment over the user's config file. Never read from a file store."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from l2mac_tui.config.credentials import SECRET_VARIABLES
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal

APP = "l2mac-tui"
DEFAULT_MODEL = "claude-sonnet-5-6"
_FROM_ENVIRONMENT = {
    "ANTHROPIC_BASE_URL": "base_url",
    **{
        f"L2MAC_{name.upper()}": name
        for name in ("model", "context_window", "max_turns", "max_cost", "max_tokens", "command_timeout")
    },
}
# The settings that describe a folder's project, and so suit the next run there too.
ABOUT_THE_PROJECT = ("check", "also_check", "final_check", "skip_check", "env", "env_file", "python")
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
Command = Annotated[str, Field(pattern=r"\S")]


class Price(BaseModel):
    """Dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Settings(BaseModel):
    """What a run remembers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    model: str | None = None  # none: the default model, or the only one that a local server has
    base_url: str | None = None
    context_window: int | None = Field(default=None, ge=4096)
    max_turns: int = Field(default=100, ge=1)
    max_cost: float = Field(default=10.0, ge=0)
    max_tokens: int = Field(default=5_000_000, ge=0)
    check: tuple[Command, ...] = ()
    final_check: tuple[Command, ...] = ()
    also_check: tuple[Command, ...] = ()
    skip_check: tuple[Command, ...] = ()
    checks: bool = True
    env: tuple[str, ...] = ()  # names only: values are never stored
    env_file: tuple[Command, ...] = ()
    python: Command | None = None
    command_timeout: float = Field(default=300.0, gt=0)
    sandbox: bool = True
    allow_network: bool = False
    prices: dict[str, Price] = {}

    @field_validator("check", "final_check", "also_check", "skip_check", "env", "env_file", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("env")
    @classmethod
    def _variable_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not VARIABLE_NAME.fullmatch(name):
                raise ValueError("give one variable's name, with no value; export it, or put it in an --env-file")
            if name in SECRET_VARIABLES:
                raise ValueError(f"{name} is l2mac-tui's own credential, which no process is given")
        return names

    @field_validator("base_url")
    @classmethod
    def _server_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("give an address such as http://127.0.0.1:8080")
        if parts.password:
            raise ValueError("the address is stored with the run, so put the secret in ANTHROPIC_API_KEY")
        return url.strip().rstrip("/").removesuffix("/v1")  # the SDK adds /v1 itself

    def changed(self, changes: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Self:
        """A validated copy. An error calls the setting by its entry in `names`, or else by its flag."""
        implied = {"checks": True} if any(changes.get(name) for name in ("check", "also_check", "final_check")) else {}
        if implied and changes.get("checks") is False:
            raise Refusal("--no-checks would turn off the check that you gave. Leave one of them out.")
        try:
            return self.model_validate({**self.model_dump(), **implied, **changes})
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            name = (names or {}).get(key, "--" + key.replace("_", "-"))
            raise Refusal(f"{name}: {problem['msg'].removeprefix('Value error, ')}.") from error


def as_flags(changes: Mapping[str, Any]) -> str:
    """Settings as they would be typed."""
    words: list[str] = []
    for name, value in changes.items():
        for item in value if isinstance(value, tuple) else [value]:
            words += ["--" + name.replace("_", "-"), str(item)]
    return shlex.join(words)


class Config(Settings):
    """The config file: defaults for new runs, and the look of the screen."""

    theme: str = "dark"
    keys: dict[str, str] = {}

    def settings(self, flags: Mapping[str, Any]) -> Settings:
        given = {key: name for name, key in _FROM_ENVIRONMENT.items() if os.environ.get(name) and key not in flags}
        defaults = Settings.model_validate(self.model_dump(include=set(Settings.model_fields)))
        return defaults.changed({key: os.environ[name] for key, name in given.items()}, given).changed(flags)


def config_folder() -> Path:
    return platformdirs.user_config_path(APP)


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    return load_toml(config_file(), Config, "settings file") if config_file().exists() else Config()
