"""Reads the settings of MCP servers, in the format of `.mcp.json`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from l2mac_tui import limits
from l2mac_tui.config.credentials import ANTHROPIC_SECRETS, SHORTEST_SECRET, logins_in_addresses
from l2mac_tui.config.settings import VARIABLE_NAME, Settings
from l2mac_tui.config.variables import mentions_a_secret
from l2mac_tui.errors import Refusal
from l2mac_tui.text import one_line, read_input

PROJECTS_FILE = ".mcp.json"
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}:]++(?::[^-}][^}]*+)?)(?::-([^}]*+))?\}")
_STORE_VARIABLES = ("workspaceFolder", "CLAUDE_PROJECT_DIR")
_LONGEST_NAME = 30  # the name of a tool, with this in it, may have 64 characters
_Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class _Entry(BaseModel):
    """Each tool has keys of its own, so unknown ones are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)
    type: str = ""
    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text | bool] = {}
    cwd: _Text = ""
    url: _Text = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    disabled: bool = False


class MissingVariable(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"it needs the variable {one_line(name, 60)}")
        self.name = name


@dataclass(frozen=True)
class Server:
    name: str  # as it stands in the names of its tools
    written_name: str
    source: Path  # the file that has it
    is_users: bool  # it comes from --mcp-config, and not from the repository
    words: tuple[str, ...] = ()  # the command and its arguments
    env: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    is_sse: bool = False  # it speaks the older protocol over HTTP

    @property
    def spellings(self) -> list[str]:
        """Return the names by which a rule or an instruction may call it."""
        return list(dict.fromkeys([self.name, self.written_name, re.sub(r"[^\w-]", "_", self.written_name)]))

    @property
    def _texts(self) -> list[str]:
        return [*self.words, *self.env.values(), self.folder, self.url, *self.headers.values()]

    @property
    def variable_names(self) -> list[str]:
        """Return the environment variables that its settings name."""
        names = [name for text in self._texts for name, _ in _VARIABLE.findall(text)]
        return [name for name in dict.fromkeys(names) if name not in _STORE_VARIABLES]

    def expanded(self, variables: Mapping[str, str], store: Path) -> "Server":
        """Fill in ${NAME} and ${NAME:-default}, or raise MissingVariable."""
        values = {name: value for name, value in variables.items() if name not in ANTHROPIC_SECRETS}
        values |= dict.fromkeys(_STORE_VARIABLES, str(store))

        def value_of(found: re.Match[str]) -> str:
            name, default = found.groups()
            if default is None and name not in values:
                raise MissingVariable(name)
            return values.get(name) or default or ""

        def expand(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        return replace(
            self,
            words=tuple(map(expand, self.words)),
            env={name: expand(value) for name, value in self.env.items()},
            folder=expand(self.folder),
            url=expand(self.url),
            headers={name: expand(value) for name, value in self.headers.items()},
        )

    def secrets(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the values in its settings that may be secret, each under a name that says how likely that is."""
        secrets = self._values_with_secret_names() | self._tokens_in_headers()
        for name in self.variable_names:
            value = variables.get(name, "")
            if not value.startswith("/"):  # a folder, cut out of every result, would only confuse agents
                secrets[name] = value
        for number, login in enumerate(logins_in_addresses(" ".join(self._texts)), 1):
            secrets[f"{self.name} password{number}"] = login
        return {name: value for name, value in secrets.items() if value and not _VARIABLE.search(value)}

    def _values_with_secret_names(self) -> dict[str, str]:
        """Look among its variables, the query of its address, and its options."""
        named = [*self.env.items(), *parse_qsl(self.url.partition("?")[2])]
        for word, next_word in pairwise([*self.words, ""]):
            option, has_value, value = word.partition("=")
            if has_value:
                named.append((option, value))
            elif word.startswith("-"):
                named.append((word, next_word))
        secrets = {}
        for name, value in named:
            is_path_or_option = value.startswith(("-", "/", "./"))
            if mentions_a_secret(name) and not is_path_or_option:
                secrets[name.strip("-")] = value
        return secrets

    def _tokens_in_headers(self) -> dict[str, str]:
        in_arguments = [word.split(":", 1) for word in self.words if ":" in word]  # as mcp-remote takes them
        tokens = {}
        for name, value in (*self.headers.items(), *in_arguments):
            token = value.strip().rpartition(" ")[2]
            is_for_a_login = mentions_a_secret(name) or name.lower() in ("authorization", "cookie")
            if is_for_a_login and len(token) >= SHORTEST_SECRET:
                tokens[f"{name} token"] = token
        return tokens


def users_servers(settings: Settings) -> list[Server]:
    """Return the servers that --mcp-config names. Of two with one name, the later wins."""
    servers = {}
    for name in settings.mcp_config:
        path = Path(name).expanduser()
        for server in parse_servers(read_input(path, "MCP file"), path):
            servers[server.name] = server
    return list(servers.values())


def check_variables(servers: Iterable[Server]) -> None:
    for server in servers:
        try:
            server.expanded(os.environ, Path())
        except MissingVariable as missing:
            remedy = "Export it, then try again."
            if missing.name in ANTHROPIC_SECRETS:
                remedy = "That is l2mac-tui's own credential, which no process is given. Use another variable."
            raise Refusal(
                f"The MCP server {server.name} in {server.source} cannot start: {missing}. {remedy}"
            ) from None


def repositorys_servers(texts: Mapping[Path, str]) -> tuple[list[Server], list[str]]:
    """Return the servers in these files, and what is wrong with any others. The user may be unable to fix those."""
    servers = []
    problems: list[str] = []
    for source, text in texts.items():
        try:
            servers += parse_servers(text, source, problems)
        except Refusal as refusal:
            problems.append(str(refusal))
    return servers, problems


def parse_servers(text: str, source: Path, problems: list[str] | None = None) -> list[Server]:
    """Raise Refusal for what is wrong. No error quotes the file, since it may hold a token.

    With `problems`, the file is the repository's, and a wrong server is only added to that list.
    """
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The MCP file {source} is not valid JSON: {error}. It can have no comments.") from error
    entries = data.get("mcpServers", data.get("servers", data)) if isinstance(data, dict) else None
    if not isinstance(entries, dict):
        raise Refusal(f'The MCP file {source} must be of the form {{"mcpServers": {{"NAME": {{…}}}}}}.')
    if len(entries) > limits.MCP_SERVERS:
        raise Refusal(f"The MCP file {source} has over {limits.MCP_SERVERS} servers. Remove some.")

    servers: dict[str, Server] = {}
    for name, given in entries.items():
        try:
            entry = _Entry.model_validate(given)
            server = _server_of(name, entry, source, is_users=problems is None)
            if server.name in servers:
                raise ValueError("another server has too similar a name")
        except ValueError as error:
            problem = f"The MCP file {source}, server {one_line(name, 60)}: {_problem_in(error)}."
            if problems is None:
                raise Refusal(problem) from None
            problems.append(problem)
            continue
        if not entry.disabled:
            servers[server.name] = server
    return list(servers.values())


def _problem_in(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    if not problem["loc"]:
        return "it must be an object, with a command or a url"
    return f"{problem['loc'][0]}: {problem['msg']}"


def _server_of(name: str, entry: _Entry, source: Path, *, is_users: bool) -> Server:
    if bool(entry.command) == bool(entry.url):
        raise ValueError("give either command or url")
    if entry.url and not entry.url.startswith("${") and urlsplit(entry.url).scheme not in ("http", "https"):
        raise ValueError("its url must start with http:// or https://")
    if not all(map(VARIABLE_NAME.fullmatch, entry.env)):
        raise ValueError("the name of a variable has only letters, digits and _")
    return Server(
        name=re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_")[:_LONGEST_NAME].rstrip("_") or "server",
        written_name=name,
        source=source,
        is_users=is_users,
        words=(entry.command, *entry.args) if entry.command else (),
        env={key: value if isinstance(value, str) else json.dumps(value) for key, value in entry.env.items()},
        folder=entry.cwd,
        url=entry.url,
        headers=entry.headers,
        is_sse=entry.type == "sse",
    )
