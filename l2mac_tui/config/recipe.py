"""The keys of a recipe, `l2mac.toml`. A recipe says what runs inside the sandbox, and no key of it widens that."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from l2mac_tui import limits
from l2mac_tui.config.hosts import HIGHEST_PORT, HostText
from l2mac_tui.config.rules import one_or_many
from l2mac_tui.config.settings import VARIABLE_NAME, Command
from l2mac_tui.config.toml_files import parse_toml
from l2mac_tui.errors import Refusal

RECIPE_FILE = "l2mac.toml"
_LOWEST_PORT = 1024  # the lower ones need rights that no process here has
_LISTS = ("packages", "install", "check", "also_check", "final_check", "skip_check", "format", "allow_host")
# This has no room for a channel or an address, so a package can only come from conda-forge.
_PACKAGE = r"[a-z0-9_][a-z0-9_.-]*+ ?([=<>!~][=<>!~\w.*,| ]*+)?"


def _matching(pattern: str, message: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(message)
        return text

    return AfterValidator(check)


def _variable_name(name: str) -> str:
    if not VARIABLE_NAME.fullmatch(name):
        raise ValueError("a variable's name has only letters, digits and _")
    if name == "HOME" or name.startswith("L2MAC_"):
        raise ValueError("l2mac-tui sets this variable itself")
    return name


def _number_as_text(value: object) -> object:
    if type(value) is int:
        return str(value)
    return value


_NO_NUL = _matching(r"[^\x00]*", "it must not hold a NUL character")
_Command = Annotated[Command, _NO_NUL]
_Value = Annotated[str, BeforeValidator(_number_as_text), _NO_NUL]
_Name = Annotated[str, _matching(r"\w[\w-]{0,62}", "a name has only letters, digits, - and _")]
_Package = Annotated[str, _matching(_PACKAGE, 'give a package of conda-forge, as in "ruby" or "python=3.14"')]


class Service(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    kind: Literal["postgres", "redis"] | None = None
    command: _Command | None = None
    port: Annotated[int, Field(strict=True, ge=_LOWEST_PORT, le=HIGHEST_PORT)] | None = None
    user: _Name | None = None
    password: _Value | None = None
    database: _Name | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.kind) == bool(self.command):
            raise ValueError('give either kind ("postgres" or "redis"), or command and port')
        if self.command and not self.port:
            raise ValueError("give the port on which the command answers")
        if self.kind != "postgres" and (self.user or self.password or self.database):
            raise ValueError("only postgres takes user, password and database")
        return self


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    packages: tuple[_Package, ...] = ()
    install: tuple[_Command, ...] = ()
    check: tuple[_Command, ...] = ()
    also_check: tuple[_Command, ...] = ()
    final_check: tuple[_Command, ...] = ()
    skip_check: tuple[_Command, ...] = ()
    format: tuple[_Command, ...] = ()
    allow_host: tuple[HostText, ...] = ()  # these are only asked for
    env: dict[Annotated[str, AfterValidator(_variable_name)], _Value] = {}
    services: Annotated[dict[_Name, Service], Field(max_length=limits.SERVICES)] = {}

    _as_lists = field_validator(*_LISTS, mode="before")(one_or_many)

    @field_validator("services")
    @classmethod
    def _own_ports(cls, services: dict[str, Service]) -> dict[str, Service]:
        ports = [service.port for service in services.values() if service.port]
        if len(set(ports)) < len(ports):
            raise ValueError("two services have the same port")
        return services


NO_RECIPE = Recipe.model_construct()


def parse_recipe(text: str) -> Recipe:
    """Read a recipe, or raise Refusal with the line that is wrong."""
    if not text.strip():
        return NO_RECIPE
    if len(text) > limits.RECIPE_BYTES:
        raise Refusal(f"{RECIPE_FILE} is over the limit of {limits.RECIPE_BYTES:,} bytes. Move its scripts into files.")
    return parse_toml(text, Recipe, RECIPE_FILE)
