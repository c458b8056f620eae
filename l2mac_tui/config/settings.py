"""Settings: flags over the environment over the user's config file. Never read from a file store."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import platformdirs
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from l2mac_tui import limits
from l2mac_tui.config.credentials import ANTHROPIC_SECRETS, add_secret_variables
from l2mac_tui.config.providers import BUILT_IN, DEFAULT_PROVIDER, Address, GivenPrice, OwnProvider
from l2mac_tui.config.rules import NOT_BLANK, STORED, above, at_least, at_most, rule
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal

APP = "l2mac-tui"
_FROM_ENVIRONMENT = {
    f"L2MAC_{name.upper()}": name
    for name in (
        "model", "planner_model", "reviewer_model", "effort", "context_window", "max_turns", "max_cost", "max_tokens",
        "command_timeout", "parallel",
    )
}  # fmt: skip
_LIMITS = ("max_cost", "max_tokens")
# The settings that describe a folder's project, and so suit the next run there too.
ABOUT_THE_PROJECT = ("check", "also_check", "final_check", "skip_check", "writable", "env", "env_file", "python")
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
Command = Annotated[str, NOT_BLANK]
Effort = Literal["low", "medium", "high", "xhigh", "max"]


def _variable_name(name: str) -> str:
    if not VARIABLE_NAME.fullmatch(name):
        raise ValueError("give one variable's name, with no value; export it, or put it in an --env-file")
    if name in ANTHROPIC_SECRETS:
        raise ValueError(f"{name} is l2mac-tui's own credential, which no process is given")
    return name


def _provider_names(providers: dict[str, OwnProvider]) -> dict[str, OwnProvider]:
    for name in providers:
        if name in BUILT_IN or not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{name} is built in, or is not one word; choose another name")
    return providers


class Settings(BaseModel):
    """What a run remembers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    model: str | None = None  # none: the default model, or the only one that a local server has
    planner_model: str | None = None
    reviewer_model: str | None = None
    effort: Effort | None = None
    base_url: Address | None = None  # of the provider of `model`
    addresses: dict[str, Address] = {}  # that were given for other providers
    found_addresses: dict[str, Address] = {}  # that the environment had, for when it has none
    providers: Annotated[dict[str, OwnProvider], rule(_provider_names)] = {}
    context_window: Annotated[int, at_least(4096)] | None = None
    parallel: Annotated[int, at_least(1), at_most(limits.LANES)] = 1
    max_turns: Annotated[int, at_least(1)] = 100
    max_cost: Annotated[float, at_least(0)] = 10.0
    max_tokens: Annotated[int, at_least(0)] = 5_000_000
    limits_given: tuple[str, ...] = ()  # those of the two above that are not just defaults
    check: tuple[Command, ...] = ()
    final_check: tuple[Command, ...] = ()
    also_check: tuple[Command, ...] = ()
    skip_check: tuple[Command, ...] = ()
    writable: tuple[Command, ...] = ()
    checks: bool = True
    review: bool = False
    env: tuple[Annotated[str, rule(_variable_name)], ...] = ()  # names only: values are never stored
    env_file: tuple[Command, ...] = ()
    python: Command | None = None
    command_timeout: Annotated[float, above(0)] = 300.0
    sandbox: bool = True
    allow_network: bool = False
    prices: dict[str, GivenPrice] = {}

    @field_validator("check", "final_check", "also_check", "skip_check", "writable", "env", "env_file", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("model", "planner_model", "reviewer_model")
    @classmethod
    def _trimmed(cls, choice: str | None) -> str | None:
        return (choice or "").strip() or None

    @field_validator("effort", mode="before")
    @classmethod
    def _or_default(cls, level: object) -> object:
        return None if level == "default" else level

    @field_validator("providers")
    @classmethod
    def _hide_keys(cls, providers: dict[str, OwnProvider]) -> dict[str, OwnProvider]:
        # Settings from a file and from a stored run both come this way before any process starts.
        add_secret_variables(provider.key_variable for provider in providers.values() if provider.key_variable)
        return providers

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read a run's settings. Their types are checked, but today's rules are not applied."""
        return cls.model_validate(stored, context=STORED)

    def as_stored(self) -> dict[str, Any]:
        """Return every setting, so that a later change to a default does not change the run."""
        return self.model_dump(mode="json")

    def nearest_effort(self, supported: tuple[str, ...] | None) -> str | None:
        """Return the highest level that a model supports, up to the one that the user asked for."""
        if self.effort is None or supported is None:
            return self.effort
        levels: tuple[str, ...] = get_args(Effort)
        for level in reversed(levels[: levels.index(self.effort) + 1]):
            if level in supported:
                return level
        return None

    def env_files(self, root: Path) -> list[Path]:
        return [root / Path(file).expanduser() for file in self.env_file]

    def split(self, choice: str) -> tuple[str, str]:
        """The provider and the name. A prefix that is no provider is part of the name, as in qwen3:8b."""
        prefix, colon, name = choice.partition(":")
        return (
            (prefix, name) if colon and (prefix in BUILT_IN or prefix in self.providers) else (DEFAULT_PROVIDER, choice)
        )

    @property
    def provider(self) -> str:
        return self.split(self.model or "")[0]

    @property
    def choices(self) -> list[str]:
        """The run's model and those of its roles."""
        return list(dict.fromkeys([self.model or "", *filter(None, (self.planner_model, self.reviewer_model))]))

    def _addresses_after(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """An address stays with the provider that it was given for, so that no other's key goes there."""
        later = self.model_copy(update={"providers": changes.get("providers", self.providers)})
        provider = later.split(str(changes.get("model", self.model) or "").strip())[0]
        if provider == self.provider:
            return {}
        known = self.addresses | ({self.provider: self.base_url} if self.base_url else {})
        return {"base_url": known.pop(provider, None), "addresses": known}

    def changed(self, changes: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Self:
        """A validated copy. An error calls the setting by its entry in `names`, or else by its flag."""
        implied = {"checks": True} if any(changes.get(name) for name in ("check", "also_check", "final_check")) else {}
        if implied and changes.get("checks") is False:
            raise Refusal("--no-checks would turn off the check that you gave. Leave one of them out.")
        given = {"limits_given": tuple(name for name in _LIMITS if name in changes or name in self.limits_given)}
        kept = self.model_copy(update={**implied, **given, **self._addresses_after(changes)})
        try:
            checked = self.model_validate(changes)
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            name = (names or {}).get(key, "--" + key.replace("_", "-"))
            raise Refusal(f"{name}: {problem['msg'].removeprefix('Value error, ')}.") from error
        return kept.model_copy(update={name: getattr(checked, name) for name in changes})


# The product keeps the others for itself.
NAMES_IN_THE_FILE = sorted(set(Settings.model_fields) - {"addresses", "found_addresses", "limits_given"})


def with_absolute_paths(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with their paths made absolute, since the run may be resumed from another folder."""
    result = dict(changes)
    files = changes.get("env_file")
    if isinstance(files, str | Path):
        files = [files]
    if isinstance(files, list | tuple):
        result["env_file"] = [_absolute(file) for file in files]
    python = changes.get("python")
    if isinstance(python, Path) or (isinstance(python, str) and _is_a_path(python)):
        result["python"] = _absolute(python)
    return result


def _is_a_path(python: str) -> bool:
    """Tell the path of an interpreter or an environment from a version."""
    return bool(python) and (os.sep in python or Path(python).is_dir())


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def as_flags(changes: Mapping[str, Any]) -> str:
    """Settings as they would be typed."""
    words: list[str] = []
    for name, value in changes.items():
        flag = name.replace("_", "-")
        for item in value if isinstance(value, tuple | list) else [value]:
            words += [f"--{'' if item else 'no-'}{flag}"] if isinstance(item, bool) else [f"--{flag}", str(item)]
    return shlex.join(words)


class Config(Settings):
    """The config file: defaults for new runs, and the look of the screen."""

    theme: str = "dark"
    keys: dict[str, str] = {}

    def settings(self, flags: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Settings:
        """Return the settings for a new run. `names` is as for `changed`."""
        given = {key: name for name, key in _FROM_ENVIRONMENT.items() if os.environ.get(name) and key not in flags}
        stored = self.model_dump(include=set(Settings.model_fields))
        settings = Settings.model_validate(stored | {"limits_given": self.model_fields_set.intersection(_LIMITS)})
        settings = settings.changed({key: os.environ[name] for key, name in given.items()}, given).changed(flags, names)
        variable = BUILT_IN[settings.provider].address_variable if settings.provider in BUILT_IN else ""
        # It is kept, for a resume from another shell. Ollama's variable may hold a bare host, which is no address.
        if os.environ.get(variable) and "base_url" not in flags and settings.provider != "ollama":
            return settings.changed({"base_url": os.environ[variable]}, {"base_url": variable})
        return settings

    def additions_to(self, stored: Settings) -> dict[str, Any]:
        """Prices and providers are facts rather than choices, so a run that goes on takes them from the file again."""
        merged = {"prices": stored.prices | self.prices, "providers": stored.providers | self.providers}
        return {name: value for name, value in merged.items() if value != getattr(stored, name)}


def config_folder() -> Path:
    return platformdirs.user_config_path(APP)


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    return load_toml(config_file(), Config, "settings file") if config_file().exists() else Config()
