"""A run's settings. Flags override environment variables, which override the user's config file.

Settings are never read from a file store. What a store may say about itself is in `recipe.py`.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import platformdirs
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from l2mac_tui import limits
from l2mac_tui.config import agent_commands
from l2mac_tui.config.credentials import ANTHROPIC_SECRETS, add_secret_variables
from l2mac_tui.config.hosts import HostText
from l2mac_tui.config.providers import BUILT_IN, DEFAULT_PROVIDER, Address, GivenPrice, OwnProvider
from l2mac_tui.config.rules import NOT_BLANK, STORED, above, at_least, at_most, one_or_many, rule
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal

APP = "l2mac-tui"
# Each of these can be given as an environment variable, such as L2MAC_MAX_COST.
_FROM_ENVIRONMENT = (
    "model", "planner_model", "reviewer_model", "fallback_model", "effort", "context_window", "max_turns", "max_cost",
    "max_tokens", "command_timeout", "parallel",
)  # fmt: skip
MODEL_SETTINGS = ("model", "planner_model", "reviewer_model", "fallback_model")
LIMITS = ("max_cost", "max_tokens")
CHECK_COMMANDS = ("check", "also_check", "final_check")
# The settings that describe a folder's project, and so suit the next run there too.
PROJECT_SETTINGS = (
    "check", "also_check", "final_check", "skip_check", "writable", "env", "env_file", "python", "allow_host",
)  # fmt: skip
_FILE_LISTS = ("env_file", "mcp_config")
_LISTS = ("check", "final_check", "also_check", "skip_check", "writable", "env", "allow_host", *_FILE_LISTS)
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
Command = Annotated[str, NOT_BLANK]
Choice = Annotated[str, rule(agent_commands.without_secret)]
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
    """The settings that are stored with a run."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    model: Choice | None = None  # None means the default model, or the only one that a local server has
    planner_model: Choice | None = None
    reviewer_model: Choice | None = None
    fallback_model: tuple[Choice, ...] = ()  # in the order in which they take over
    effort: Effort | None = None
    base_url: Address | None = None  # the address of the provider of `model`
    addresses: dict[str, Address] = {}  # the addresses that were given for other providers
    found_addresses: dict[str, Address] = {}  # those that the environment had, for a later shell that has none
    providers: Annotated[dict[str, OwnProvider], rule(_provider_names)] = {}
    context_window: Annotated[int, at_least(4096)] | None = None
    parallel: Annotated[int, at_least(1), at_most(limits.LANES)] = 1
    max_turns: Annotated[int, at_least(1)] = 100
    max_cost: Annotated[float, at_least(0)] = 10.0
    max_tokens: Annotated[int, at_least(0)] = 5_000_000
    limits_given: tuple[str, ...] = ()  # which of the two limits above the user has set
    check: tuple[Command, ...] = ()
    final_check: tuple[Command, ...] = ()
    also_check: tuple[Command, ...] = ()
    skip_check: tuple[Command, ...] = ()
    writable: tuple[Command, ...] = ()
    checks: bool = True
    review: bool = False
    mutants: Annotated[int, at_least(0), at_most(limits.MUTANTS)] = 0
    env: tuple[Annotated[str, rule(_variable_name)], ...] = ()  # names only: values are never stored
    env_file: tuple[Command, ...] = ()
    python: Command | None = None
    command_timeout: Annotated[float, above(0)] = 300.0
    sandbox: bool = True
    allow_network: bool = False
    allow_host: tuple[HostText, ...] = ()
    max_memory: Annotated[int, at_least(50)] | None = None  # in MB. None means half of the machine's
    mcp_config: tuple[Command, ...] = ()  # the files' paths: what they hold is never stored
    max_wait: Annotated[float, at_least(0), at_most(limits.WAIT_MINUTES)] | None = None  # None depends on --detach
    notify: str | None = None  # a shell command of the user's
    prices: dict[str, GivenPrice] = {}

    _as_lists = field_validator("fallback_model", *_LISTS, mode="before")(one_or_many)

    @field_validator("model", "planner_model", "reviewer_model", "notify")
    @classmethod
    def _trimmed(cls, choice: str | None) -> str | None:
        if choice is None:
            return None
        return choice.strip() or None

    @field_validator("fallback_model")
    @classmethod
    def _without_blanks(cls, choices: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(choice.strip() for choice in choices if choice.strip())

    @field_validator("effort", mode="before")
    @classmethod
    def _or_default(cls, level: object) -> object:
        if level == "default":
            return None
        return level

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
        """Return a model's provider and name. A prefix that is no provider is part of the name, as in qwen3:8b."""
        prefix, colon, name = choice.partition(":")
        if colon and (prefix in (*BUILT_IN, agent_commands.ACP) or prefix in self.providers):
            return prefix, name
        return DEFAULT_PROVIDER, choice

    def is_agent_command(self, choice: str) -> bool:
        """Tell whether the choice is an ACP agent. The user may have a provider of their own by that name."""
        return choice.startswith(agent_commands.PREFIX) and agent_commands.ACP not in self.providers

    @property
    def provider(self) -> str:
        provider, _name = self.split(self.model or "")
        return provider

    @property
    def choices(self) -> list[str]:
        """Return the run's model, the planner's, the reviewer's and the fallbacks."""
        return self.resolve_choices([self.model, self.planner_model, self.reviewer_model])

    def resolve_choices(self, choices: Iterable[str | None]) -> list[str]:
        """Return the models and then the fallbacks, without repeats. None stands for the run's model."""
        resolved = [choice or self.model or "" for choice in choices]
        if resolved:
            resolved += self.fallback_model
        return list(dict.fromkeys(resolved))

    def replacing_model(self, old: str, new: str) -> dict[str, Any]:
        """Return the changes that put one model wherever these settings have another."""
        changes: dict[str, Any] = {}
        if old == (self.model or ""):
            changes["model"] = new
        for name in ("planner_model", "reviewer_model"):
            if old == getattr(self, name):
                changes[name] = new
        if old in self.fallback_model:
            changes["fallback_model"] = [new if choice == old else choice for choice in self.fallback_model]
        return changes

    def changed(self, changes: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Self:
        """Return a validated copy with the changes.

        An error calls the setting by its entry in `names`, or else by its flag.
        """
        try:
            checked = self.model_validate(changes)
        except ValidationError as error:
            raise Refusal(_first_problem(error, names or {})) from error
        given = {name: getattr(checked, name) for name in changes}
        return self.model_copy(update=self._implied_by(given) | given)

    def _implied_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the other settings that change along with these."""
        implied: dict[str, Any] = {}
        if any(changes.get(name) for name in CHECK_COMMANDS):
            if changes.get("checks") is False:
                raise Refusal("--no-checks would turn off the check that you gave. Leave one of them out.")
            implied["checks"] = True
        implied["limits_given"] = tuple(name for name in LIMITS if name in changes or name in self.limits_given)
        return implied | self._addresses_after(changes)

    def _addresses_after(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Keep each address with the provider that it was given for, so that no other provider's key is sent there."""
        providers = changes.get("providers", self.providers)
        model = changes.get("model", self.model) or ""
        new_provider = self.model_copy(update={"providers": providers, "model": str(model).strip()}).provider
        if new_provider == self.provider:
            return {}
        addresses = dict(self.addresses)
        if self.base_url:
            addresses[self.provider] = self.base_url
        base_url = addresses.pop(new_provider, None)
        return {"base_url": base_url, "addresses": addresses}


def _first_problem(error: ValidationError, names: Mapping[str, str]) -> str:
    problem = error.errors()[0]
    setting = str(problem["loc"][0])
    name = names.get(setting, f"--{_flag_name(setting)}")
    message = problem["msg"].removeprefix("Value error, ")
    return f"{name}: {message}."


def _flag_name(setting: str) -> str:
    return setting.replace("_", "-")


# The settings that a user can give. l2mac-tui fills in the other three itself.
USER_SETTINGS = sorted(set(Settings.model_fields) - {"addresses", "found_addresses", "limits_given"})


def real_folder(name: str | os.PathLike[str]) -> Path:
    """Return the folder that the user named, with `~` and links resolved."""
    return Path(os.path.realpath(Path(name).expanduser()))


def with_absolute_paths(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with their paths made absolute, since the run may be resumed from another folder."""
    result = dict(changes)
    for name in _FILE_LISTS:
        files = changes.get(name)
        if isinstance(files, str | Path):
            files = [files]
        if isinstance(files, list | tuple):
            result[name] = [_absolute(file) for file in files]
    for name in MODEL_SETTINGS:
        choices = changes.get(name)
        if isinstance(choices, str):
            result[name] = agent_commands.with_absolute_files(choices)
        elif isinstance(choices, list | tuple):
            result[name] = [agent_commands.with_absolute_files(str(choice)) for choice in choices]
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
    """Return the settings as the user would type them."""
    words: list[str] = []
    for setting, value in changes.items():
        flag = _flag_name(setting)
        items = value if isinstance(value, tuple | list) else [value]
        for item in items:
            if item is True:
                words.append(f"--{flag}")
            elif item is False:
                words.append(f"--no-{flag}")
            else:
                words += [f"--{flag}", str(item)]
    return shlex.join(words)


class Config(Settings):
    """The config file: defaults for new runs, and the look of the screen."""

    theme: str = "dark"
    keys: dict[str, str] = {}

    def settings(self, flags: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Settings:
        """Return the settings for a new run. `names` is as for `changed`."""
        in_file = self.model_dump(include=set(Settings.model_fields))
        in_file["limits_given"] = self.model_fields_set.intersection(LIMITS)
        settings = Settings.model_validate(in_file)
        settings = _with_environment(settings, flags)
        settings = settings.changed(flags, names)
        if "base_url" in flags:
            return settings
        return _with_address_from_environment(settings)

    def additions_to(self, stored: Settings) -> dict[str, Any]:
        """Return the prices and providers that a stored run should take from this file.

        They are facts rather than choices, so a run that goes on gets them as they are today.
        """
        merged = {"prices": stored.prices | self.prices, "providers": stored.providers | self.providers}
        return {name: value for name, value in merged.items() if value != getattr(stored, name)}


def _with_environment(settings: Settings, flags: Mapping[str, Any]) -> Settings:
    """Apply the L2MAC_ environment variables, except those that a flag overrides."""
    values = {}
    variables = {}
    for setting in _FROM_ENVIRONMENT:
        variable = f"L2MAC_{setting.upper()}"
        if os.environ.get(variable) and setting not in flags:
            values[setting] = os.environ[variable]
            variables[setting] = variable
    return settings.changed(values, names=variables)


def _with_address_from_environment(settings: Settings) -> Settings:
    """Store the address in the provider's environment variable, so that the run can resume from another shell."""
    # Ollama's variable may hold a bare host, which is not a valid address.
    if settings.provider not in BUILT_IN or settings.provider == "ollama":
        return settings
    variable = BUILT_IN[settings.provider].address_variable
    address = os.environ.get(variable)
    if not address:
        return settings
    return settings.changed({"base_url": address}, names={"base_url": variable})


def config_folder() -> Path:
    return platformdirs.user_config_path(APP)


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    path = config_file()
    if not path.exists():
        return Config()
    return load_toml(path, Config, "settings file")
