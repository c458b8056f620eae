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
from l2mac_tui.tools.servers.records import PREFIX, ServerError, ServerTool
from l2mac_tui.tools.toolset import Offer, Workplace

_SCHEMAS_PERCENT = 10  # of the window
_NAMES_PERCENT = 3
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
        window = state.window
        wanted = _wanted_by(role, state, servers)
        offer = Offer()
        lines = []
        on_request: dict[str, list[ServerTool]] = {}
        bytes_left = share_of(window, _SCHEMAS_PERCENT)
        for server in servers.values():
            is_planning = role == "planner"  # it must know every server, to say which an instruction needs
            if server.name not in wanted and not is_planning:
                on_request[server.name] = []
                continue
            try:
                tools = await self._tools_of(server, role, place)
            except ServerError as error:
                lines.append(one_line(f"{server.name} cannot be used: it {error}", _LONGEST_REASON))
                continue
            direct = [tool for tool in tools if tool.suits_every_api]
            size = sum(len(tool.as_sent.encode()) for tool in direct)
            if server.name in wanted and size <= bytes_left and len(offer.tools) + len(direct) <= _MOST_TOOLS:
                offer.tools += [tool.definition for tool in direct]
                bytes_left -= size
                tools = [tool for tool in tools if not tool.suits_every_api]
                lines += self._instructions_of(server, share_of(window, _INSTRUCTIONS_PERCENT) // len(wanted))
            if tools:
                on_request[server.name] = tools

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
        tools = []
        for tool in known.listing.tools:
            is_denied = rules.against_tool(f"{PREFIX}{server.name}__{tool.own_name}")
            if not is_denied and (role == "builder" or not tool.says_it_writes):
                tools.append(tool)
        return tools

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
        named = [server for server in servers.values() if is_named(server.name, [query])]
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


def _wanted_by(role: RoleName, state: State, servers: Iterable[str]) -> set[str]:
    """Return the servers whose tools the agent gets at once. It can still find the others."""
    instruction = state.current
    if role != "builder":
        return {name for name in servers if is_named(name, users_words(state))}
    if not instruction:
        return set()
    named = {name for name in servers if is_named(name, [instruction.title, instruction.text])}
    if named or instruction.author != "user":
        return named
    # The user's own program may have been written with no thought of servers. Then the task decides, or else all do.
    texts = [f"{item.title}\n{item.text}" for item in state.registry.instructions]
    if any(is_named(name, texts) for name in servers):
        return set()
    return {name for name in servers if is_named(name, [state.task])} or set(servers)


def _names_of_tools(by_server: dict[str, list[ServerTool]], limit: int) -> list[str]:
    lines = []
    room_for_each = limit // max(sum(map(bool, by_server.values())), 1)
    for server, tools in by_server.items():
        names = [tool.own_name for tool in tools]
        shown = len(list(lines_within(names, room_for_each)))
        lines.append(f"- {server}: {brief_list(names, shown)}" if shown else f"- {server}")
    return lines
