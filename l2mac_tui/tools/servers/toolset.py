"""Offers agents the tools of MCP servers. An agent pays only for those of the servers that it is likely to need."""

from collections.abc import Iterable

from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.domains import prompt
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import CallKind, RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting.house_rules import is_named, users_words
from l2mac_tui.prompting.pages import share_of
from l2mac_tui.text import brief_list, lines_within, one_line, shorten
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.servers.calls import ServerCalls
from l2mac_tui.tools.servers.catalogue import Catalogue
from l2mac_tui.tools.servers.connections import Connections
from l2mac_tui.tools.servers.finder import CallMcpTool, FindMcpTools, best_matches
from l2mac_tui.tools.servers.placement import rule_against
from l2mac_tui.tools.servers.records import PREFIX, ServerError, ServerTool
from l2mac_tui.tools.toolset import Offer, Workplace

_SCHEMAS_PERCENT = 10  # of the window
_NAMES_PERCENT = 4
_INSTRUCTIONS_PERCENT = 2
_MOST_TOOLS = 100  # some APIs take no more than 128 in all
_LONGEST_REASON = 200


class ServerTools:
    def __init__(self, consent: Consent) -> None:
        self._connections = Connections()
        self._catalogue = Catalogue(consent, self._connections)
        self._calls = ServerCalls(self._catalogue, self._connections)

    async def offer(self, role: RoleName, state: State, place: Workplace) -> Offer:
        servers = await self._catalogue.servers(place)
        if not servers or role == "setup":
            return Offer()
        wanted = _wanted_by(role, state, list(servers.values()))
        tools: dict[str, list[ServerTool]] = {}
        lines = []
        for server in servers.values():
            try:
                # The planner must know every server, to say which an instruction needs. Other agents start no others.
                is_needed = server.name in wanted or role == "planner"
                tools[server.name] = await self._tools_of(server, role, place) if is_needed else []
            except ServerError as error:
                lines.append(one_line(f"{server.name} cannot be used: it {error}", _LONGEST_REASON))

        window = state.window
        direct = _those_that_fit({name: tools[name] for name in tools if name in wanted}, window)
        offer = Offer()
        on_request = {}
        for name, own_tools in tools.items():
            if name in direct:
                offer.tools += [tool.definition for tool in own_tools if tool.suits_every_api]
                lines += self._instructions_of(servers[name], share_of(window, _INSTRUCTIONS_PERCENT) // len(direct))
                own_tools = [tool for tool in own_tools if not tool.suits_every_api]
            if own_tools or name not in direct:
                on_request[name] = own_tools
        if on_request:
            offer.tools += [FindMcpTools.definition(), CallMcpTool.definition()]
            lines += [prompt("servers_on_request"), *_names_of_tools(on_request, share_of(window, _NAMES_PERCENT))]
        if role == "planner":
            lines.append(prompt("servers_in_plan", names=brief_list(servers, len(servers))))
        offer.sections[prompt("servers")] = "\n".join(lines)
        return offer

    def _instructions_of(self, server: Server, limit: int) -> list[str]:
        known = self._catalogue.if_known(server.name)
        if not known or not known.listing.instructions.strip():
            return []
        return [f"{server.name} says: {shorten(known.listing.instructions.strip(), limit)}"]

    async def _tools_of(self, server: Server, role: RoleName, place: Workplace) -> list[ServerTool]:
        """Return the tools that an agent in this role may call, or raise ServerError."""
        known = await self._catalogue.known(server, place)
        rules = await place.workspace.call(lambda store: store.deny_rules)
        tools = [tool for tool in known.listing.tools if not rule_against(rules, server, tool.own_name)]
        if role == "builder":
            return tools
        if role == "reviewer" and known.placement.is_outside and server.words:  # no check would judge its changes
            return [tool for tool in tools if tool.writes is False]
        return [tool for tool in tools if not tool.writes]

    def kind_of(self, name: str, role: RoleName, state: State) -> CallKind | None:
        if role == "setup":
            return None
        if name == FindMcpTools.name:
            return FindMcpTools.kind
        if name == CallMcpTool.name or name.startswith(PREFIX):
            return CallMcpTool.kind
        return None

    async def call(self, ctx: CallContext, arguments: Json) -> None:
        place = Workplace(ctx.run, ctx.workspace, ctx.gate)
        name = ctx.call.name
        if name == FindMcpTools.name:
            await self._find(ctx, FindMcpTools.with_arguments(arguments).query, place)
            return
        if name == CallMcpTool.name:
            call = CallMcpTool.with_arguments(arguments)
            name = call.tool
            arguments = call.arguments
        await self._calls.call(ctx, await self._tool_named(name, ctx.agent.started.role, place), arguments)

    async def _find(self, ctx: CallContext, query: str, place: Workplace) -> None:
        servers = await self._catalogue.servers(place)
        named = [servers[name] for name in sorted(_named_in([query], servers.values()))]
        tools, problems = await self._all_tools(named or servers.values(), ctx.agent.started.role, place)
        ctx.answer("\n".join([*problems, best_matches(query, tools, ctx.room // 2)]))

    async def _tool_named(self, name: str, role: RoleName, place: Workplace) -> ServerTool:
        servers = (await self._catalogue.servers(place)).values()
        named = [server for server in servers if name.startswith(f"{PREFIX}{server.name}__")]
        tools, problems = await self._all_tools(named or servers, role, place)
        matches = [tool for tool in tools if name in (tool.name, tool.own_name)]
        if len(matches) == 1:
            return matches[0]
        if named and problems:
            raise CallError("\n".join(problems))
        choices = brief_list([tool.name for tool in matches or tools], 40) or "none"
        raise CallError("\n".join([*problems, f"You have no one tool {name}. The servers' tools are: {choices}."]))

    async def _all_tools(
        self, servers: Iterable[Server], role: RoleName, place: Workplace
    ) -> tuple[list[ServerTool], list[str]]:
        """Return the servers' tools, and a sentence for each server that cannot be used."""
        tools = []
        problems = []
        for server in servers:
            try:
                tools += await self._tools_of(server, role, place)
            except ServerError as error:
                problems.append(f"The server {server.name} {error}")
        return tools, problems

    async def close(self) -> None:
        await self._connections.close()


def _wanted_by(role: RoleName, state: State, servers: list[Server]) -> set[str]:
    """Return the servers whose tools the agent gets at once. It can still find the others."""
    instruction = state.current
    if role != "builder":
        return _named_in(users_words(state), servers)
    if not instruction:
        return set()
    named = _named_in([instruction.title, instruction.text], servers)
    if named or instruction.author != "user":
        return named
    # The user's own program may have been written with no thought of servers. Then the task decides, or else all do.
    if _named_in([f"{item.title}\n{item.text}" for item in state.registry.instructions], servers):
        return set()
    return _named_in([state.task], servers) or {server.name for server in servers}


def _named_in(texts: list[str], servers: Iterable[Server]) -> set[str]:
    return {server.name for server in servers if any(is_named(name, texts) for name in server.spellings)}


def _those_that_fit(by_server: dict[str, list[ServerTool]], window: int) -> list[str]:
    """Return the servers for all of whose schemas there is room."""
    bytes_left = share_of(window, _SCHEMAS_PERCENT)
    tools_left = _MOST_TOOLS
    fitting = []
    for name, tools in by_server.items():
        size = sum(len(tool.as_sent.encode()) for tool in tools)
        if size <= bytes_left and len(tools) <= tools_left:
            fitting.append(name)
            bytes_left -= size
            tools_left -= len(tools)
    return fitting


def _names_of_tools(by_server: dict[str, list[ServerTool]], limit: int) -> list[str]:
    lines = []
    room_for_each = limit // max(sum(map(bool, by_server.values())), 1)
    for server, tools in by_server.items():
        names = [tool.signature for tool in tools]  # with these, a simple call needs no look at its schema
        if len(", ".join(names)) > room_for_each:
            names = [tool.own_name for tool in tools]
        shown = len(list(lines_within(names, room_for_each)))
        lines.append(f"- {server}: {brief_list(names, shown)}" if shown else f"- {server}")
    return lines
