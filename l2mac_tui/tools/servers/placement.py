"""Finds a store's MCP servers, and decides where each may run."""

import os
import posixpath
import shlex
from dataclasses import dataclass
from urllib.parse import urlsplit

from l2mac_tui.config.hosts import HostAndPort, canonical
from l2mac_tui.config.mcp_servers import MissingVariable, Server, users_servers
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.active_recipe import NO_ACTIVE_RECIPE
from l2mac_tui.environment.network.policy import Policy, Reach, hosts_in
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.deny_rules import DenyRules, Rule
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list
from l2mac_tui.tools.servers.records import PREFIX, ServerError
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.secrets import servers_in

_DOWNLOADERS = ("npx", "uvx", "uv", "bunx", "pnpm", "pnpx", "yarn", "pipx", "deno")


@dataclass(frozen=True)
class Found:
    servers: list[Server]
    problems: list[str]  # why a server or a file of the repository's is not used


def find_servers(store: FileStore, settings: Settings, *, may_run_code: bool) -> Found:
    """Return the user's servers, then the repository's. Raise Refusal if a file of the user's cannot be read."""
    servers = {server.name: server for server in users_servers(settings)}
    repositorys, problems = servers_in(store.home.repository)
    if may_run_code:
        for server in repositorys:
            servers.setdefault(server.name, server)

    allowed = []
    for server in servers.values():
        rule = rule_against(store.deny_rules, server)
        if rule:
            problems.append(f"The MCP server {server.name} is denied, by {rule}.")
        else:
            allowed.append(server)
    return Found(allowed, problems)


def rule_against(rules: DenyRules, server: Server, tool: str = "") -> Rule | None:
    """Return a rule that denies this tool of the server or, with no tool, the whole server."""
    found = (rules.against_tool(f"{PREFIX}{name}__{tool}") for name in server.spellings)
    return next(filter(None, found), None)


@dataclass(frozen=True)
class Placement:
    """How a server is started."""

    server: Server
    is_outside: bool  # of the sandbox, with the user's variables
    reach: Reach = "named"

    def set_up(self, runner: Runner) -> Server:
        """Make the runner one for this server. Return the server with its variables filled in, or raise ServerError."""
        variables = runner.variables.values | {"HOME": str(runner.home)}
        if self.is_outside:
            runner.sandboxed = False
            runner.recipe = NO_ACTIVE_RECIPE
            variables = dict(os.environ)
        try:
            return self.server.expanded(variables, runner.root)
        except MissingVariable as missing:
            raise ServerError(f"cannot start: {missing}.") from None


def outside(server: Server) -> Placement:
    return Placement(server, is_outside=True, reach="public")


async def inside(server: Server, runner: Runner) -> Placement:
    """Return how the repository's server runs in the sandbox, or raise ServerError if it cannot."""
    placement = Placement(server, is_outside=False)
    expanded = placement.set_up(runner)
    if expanded.url:
        host = _host_of(expanded.url)
        if runner.sandboxed and not Policy(hosts_in(runner.settings.allow_host)).trusts(host):
            raise ServerError(f"is at {host}, which stays closed without --allow-host {host}.")
        return placement
    if not await runner.authorise(f"the MCP server {server.name}: {shlex.join(server.words)}"):
        raise ServerError("was not allowed to run.")
    if downloads_itself(expanded) and await runner.may_install(
        f"the MCP server {server.name}: {shlex.join(server.words)}"
    ):
        return Placement(server, is_outside=False, reach="indexes")
    return placement


def downloads_itself(server: Server) -> bool:
    return bool(server.words) and posixpath.basename(server.words[0]) in _DOWNLOADERS


def _host_of(url: str) -> HostAndPort:
    try:
        parts = urlsplit(url)
        return HostAndPort(canonical(parts.hostname or ""), parts.port or (443 if parts.scheme == "https" else 80))
    except ValueError:
        raise ServerError("has no valid address.") from None


def subject_of_call(tool_name: str) -> str:
    return f"Call {tool_name}"


def files_by_agents(server: Server, store: StorePaths, state: State) -> list[str]:
    """Return the files that agents have written, and that decide what the server runs."""
    own_call = subject_of_call(f"{PREFIX}{server.name}__")  # what it writes itself is its data
    work = state.history.work()
    written = paths_in(record for record in work if not record.commit.label.subject.startswith(own_call))
    start = store.root / server.folder
    named = [server.source, *(start / word.rpartition("=")[2] for word in server.words)]
    paths = [os.path.relpath(os.path.realpath(path), store.root) for path in named]
    if "-m" in server.words[:-1]:  # Python looks for the module in the store first
        module = server.words[server.words.index("-m") + 1].partition(".")[0]
        paths += [f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"]
        paths += [path for path in written if path.startswith(f"{module}/")]
    if state.was_imported:  # its journal's word on who wrote what cannot be trusted
        written = {path for path in paths if disk.is_file_in(store.top, store.root / path)}
    return [path for path in dict.fromkeys(paths) if path in written]


def question_about(server: Server, reason: str) -> str:
    """Show the settings as they are written, so that no secret is filled in."""
    lines = [f"{server.name}, from {server.source}", server.url or shlex.join(server.words)]
    lines += [f"{name}={value}" for name, value in server.env.items()]
    if server.variable_names:
        lines.append(f"It gets your variables {brief_list(server.variable_names, len(server.variable_names))}.")
    return "\n".join([*lines, "", reason])
