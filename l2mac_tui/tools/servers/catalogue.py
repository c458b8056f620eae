"""Knows a session's MCP servers: where each runs, and which tools it has. A server is asked for those only once."""

import asyncio
import os
from dataclasses import dataclass

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.records import Label
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.tools.servers import placement
from l2mac_tui.tools.servers.connections import Connections, start_seconds
from l2mac_tui.tools.servers.placement import Placement
from l2mac_tui.tools.servers.records import Listing, ServerError
from l2mac_tui.tools.toolset import Workplace
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.secrets import guard_secrets_of

_LONGEST_REASON = 600


@dataclass(frozen=True)
class Known:
    placement: Placement
    listing: Listing


class Catalogue:
    def __init__(self, consent: Consent, connections: Connections) -> None:
        self._consent = consent
        self._connections = connections
        self._servers: dict[str, Server] | None = None
        self._known: dict[str, Known] = {}
        self._failures: dict[str, str] = {}
        self._approved: set[str] = set()  # the questions to which the user has said yes
        self._looking = asyncio.Lock()  # lanes share the catalogue

    async def servers(self, place: Workplace) -> dict[str, Server]:
        """Return the servers by name. Their files are read once, so that no agent can change them meanwhile."""
        if self._servers is None:
            settings = place.run.state.settings
            may_run_code = place.run.state.start.domain.commands
            try:
                found = await place.workspace.call(
                    lambda store: placement.find_servers(store, settings, may_run_code=may_run_code)
                )
            except Refusal as refusal:
                raise Halt("checks", str(refusal)) from refusal
            if self._servers is None:
                self._servers = {server.name: server for server in found.servers}
                for problem in found.problems:
                    place.run.signal(Notice(problem))
        return self._servers

    def if_known(self, name: str) -> Known | None:
        return self._known.get(name)

    async def known(self, server: Server, place: Workplace) -> Known:
        """Return the server's tools, or raise ServerError. One that has failed to start is not waited for again."""
        async with self._looking:
            if server.name not in self._known and server.name not in self._failures:
                try:
                    self._known[server.name] = await self._look(server, place)
                except ServerError as error:
                    self._failures[server.name] = str(error)
                    _tell_of_failure(server, error, place.run)
        if server.name in self._failures:
            raise ServerError(self._failures[server.name])
        return self._known[server.name]

    async def _look(self, server: Server, place: Workplace) -> Known:
        place.run.signal(Working(f"starting the MCP server {server.name}"))
        if not server.is_users:
            try:
                return await self._list(await placement.inside(server, await place.gate.runner(quiet=True)), place)
            except ServerError as error:
                reason = one_line(f"In the sandbox, it {error}", _LONGEST_REASON)
                if not await self._consent.offered("server", placement.question_about(server, reason)):
                    raise
            base = place.run.state.history.base
            await place.workspace.call(lambda store: guard_secrets_of(server, os.environ, store.repository, base))
        return await self._list(placement.outside(server), place)

    async def _list(self, where: Placement, place: Workplace) -> Known:
        runner, server = await self.runner_for(where, place)

        async def list_tools() -> Listing | ServerError:
            try:
                resources = await resources_for(where, runner, place)
                return await listing_of(server, where, runner, resources, self._connections)
            except ServerError as error:  # what it has written until then is still to be committed
                return error

        label = Label(f"Start the MCP server {server.name}", "command")
        listing, effects = await run_guarded(place.run, place.workspace, runner, label, None, list_tools)
        place.workspace.end_command(effects, maybe_users=True)
        if isinstance(listing, ServerError):
            raise listing
        return Known(where, listing)

    async def runner_for(self, where: Placement, place: Workplace) -> tuple[Runner, Server]:
        """Return a runner for the server, and its settings with their variables filled in. Or raise ServerError."""
        runner = await place.gate.runner(quiet=True)
        if where.is_outside and runner.sandboxed:
            await self._require_not_agents_work(where.server, runner, place)
        elif where.server.words and not await runner.authorise(f"the MCP server {where.server.name}"):
            raise ServerError("was not allowed to run.")
        return runner, where.set_up(runner)

    async def _require_not_agents_work(self, server: Server, runner: Runner, place: Workplace) -> None:
        """An agent must not get out of the sandbox by changing a server's script or its settings."""
        files = place.workspace.store.files
        paths = placement.files_by_agents(server, runner.store, place.run.state)
        if not paths:
            return
        versions = " ".join(files[path].blob[:8] for path in paths if path in files)
        question = placement.question_about(server, f"Agents have changed {brief_list(paths)} (now {versions}).")
        if question not in self._approved and not await self._consent.offered("server", question):
            raise ServerError(f"is not started outside the sandbox, since agents have changed {brief_list(paths)}.")
        self._approved.add(question)


async def resources_for(where: Placement, runner: Runner, place: Workplace) -> Resources:
    """A server in the sandbox may be one of the project's dependencies."""
    if where.is_outside or where.server.url:
        return NO_RESOURCES
    prepared = await place.gate.installer.prepare(runner)
    return prepared.resources


async def listing_of(
    server: Server, where: Placement, runner: Runner, resources: Resources, connections: Connections
) -> Listing:
    """Start the server in an environment of its own, only to ask for its tools."""
    opened = await runner.open_environment()
    try:
        async with connections.talk(server, runner, opened, resources, where) as connection:
            listing = await connection.listing(start_seconds(runner))
    finally:
        await runner.environments.close(opened)
    return listing._replace(instructions=redact(listing.instructions))


def _tell_of_failure(server: Server, error: ServerError, run: Run) -> None:
    remedy = remedy_for(server, run.state.settings)
    text = f"The run goes on without the MCP server {server.name}. {remedy} It {error}"
    run.signal(Notice(one_line(text, _LONGEST_REASON)))


def remedy_for(server: Server, settings: Settings) -> str:
    if server.is_users:
        return ""
    remedy = f"--mcp-config {server.source} runs that file's servers outside the sandbox."
    if placement.downloads_itself(server) and not settings.allow_network:
        return f"--allow-network lets it download itself, and {remedy}"
    return remedy
