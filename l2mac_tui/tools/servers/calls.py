"""Makes an agent's call to an MCP server. The server may change the store, so the call is guarded as a command is."""

import asyncio
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.domains import prompt
from l2mac_tui.environment.hints import advice, host_hints
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.pictures import BadPicture
from l2mac_tui.recording.pictures import Loaded, load, most_tokens
from l2mac_tui.recording.signals import Working
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.name_rules import looks_secret
from l2mac_tui.text import one_line
from l2mac_tui.tools.call_context import FOOTER_BYTES, CallContext
from l2mac_tui.tools.command_tools import end_call, enter_copy, join_lines
from l2mac_tui.tools.servers.catalogue import Catalogue, resources_for
from l2mac_tui.tools.servers.connections import Connections
from l2mac_tui.tools.servers.placement import Placement, subject_of_call
from l2mac_tui.tools.servers.records import Result, ServerError, ServerTool
from l2mac_tui.tools.toolset import Workplace
from l2mac_tui.workspace.guarded_process import run_guarded

_MOST_PICTURES = 4
_NAMES_A_PATH = re.compile(r"path|file|dir|folder|source|destination", re.IGNORECASE)
_LONGEST_PATH = 1000


class _Request(NamedTuple):
    tool: ServerTool
    arguments: Json
    server: Server  # with its variables filled in
    where: Placement
    runner: Runner


class _Shown(NamedTuple):
    lines: list[str]
    whole: ev.Blob | None
    pictures: list[Loaded]


class ServerCalls:
    def __init__(self, catalogue: Catalogue, connections: Connections) -> None:
        self._catalogue = catalogue
        self._connections = connections
        self._used: set[tuple[str, str]] = set()  # each agent's key, with a server that it has called

    async def call(self, ctx: CallContext, tool: ServerTool, arguments: Json) -> None:
        place = Workplace(ctx.run, ctx.workspace, ctx.gate)
        known = self._catalogue.if_known(tool.server)
        assert known
        where = known.placement
        await ctx.workspace.call(lambda store: _check_paths(store, arguments))
        try:
            runner, server = await self._catalogue.runner_for(where, place)
        except ServerError as error:
            raise CallError(f"The server {tool.server} {error}") from error
        request = _Request(tool, arguments, server, where, runner)
        ctx.run.signal(Working(f"calling {one_line(tool.own_name, 60)} of {tool.server}"))

        batch = ctx.state.review.batch
        if batch and not where.is_outside:  # the reviewer's processes all work in its copy of the files
            projects, _ = await ctx.gate.installer.install(runner)
            await enter_copy(ctx, runner, batch.seq)
            prepared = await prepare(runner, projects, needed=())
            result = await self._talk(ctx, request, prepared.resources)
            shown = await _shown(ctx, request, result)
            ctx.run.record(
                ctx.result(join_lines(shown.lines), ok=result.ok, whole=shown.whole, pictures=shown.pictures)
            )
            return

        async def talk() -> Result:
            return await self._talk(ctx, request, await resources_for(where, runner, place))

        label = Label(subject_of_call(tool.name), "command", ctx.agent.started.instruction)
        reaches_outside = bool(server.url or runner.settings.allow_host)
        result, effects = await run_guarded(
            ctx.run, ctx.workspace, runner, label, ctx.call, talk, network=reaches_outside
        )
        shown = await _shown(ctx, request, result)
        await end_call(ctx, runner, effects, shown.lines, ok=result.ok, whole=shown.whole, pictures=shown.pictures)

    async def _talk(self, ctx: CallContext, request: _Request, resources: Resources) -> Result:
        tool, arguments, server, where, runner = request
        opened = await ctx.gate.runners.of_agents.open(ctx.state, runner, for_users_servers=where.is_outside)
        user = (ctx.agent.key, server.name)
        is_restart = user in self._used and not self._connections.is_running(opened, server.name)
        self._used.add(user)
        # The sandbox shows an agent its lane at the store's path, but a server outside sees the lane where it is.
        arguments = _moved(arguments, runner.store.root, runner.root)
        try:
            async with self._connections.talk(server, runner, opened, resources, where) as connection:
                result = await connection.call(tool.own_name, arguments, runner.settings.command_timeout)
        except ServerError as error:
            return Result([f"The server {server.name} {error}", prompt("server_failed")], ok=False)
        if is_restart:
            result.texts.append(prompt("server_restarted"))
        return result


async def _shown(ctx: CallContext, request: _Request, result: Result) -> _Shown:
    runner = request.runner
    text = await asyncio.to_thread(runner.variables.cut, "\n".join(result.texts))
    text, whole = ctx.fit(text, ctx.room - FOOTER_BYTES)
    lines = [text]
    pictures = []
    for number, data in enumerate(result.pictures[:_MOST_PICTURES], 1):
        name = f"{request.server.name}-{ctx.state.seq}-{number}"
        try:
            pictures.append(await asyncio.to_thread(load, name, data, most_tokens(ctx.agent.started.window)))
        except BadPicture as problem:
            lines.append(f"[Its picture {problem}.]")
    if len(result.pictures) > _MOST_PICTURES:
        lines.append(f"[Only the first {_MOST_PICTURES} of its pictures are shown.]")
    if not any(lines):
        lines.append("[The answer has no text.]")
    hints = host_hints(runner)
    ctx.gate.runners.tell_user(hints)
    return _Shown([*lines, advice(hints)], whole, pictures)


def _check_paths(store: FileStore, arguments: Json) -> None:
    """A server outside the sandbox can read everything, so at least refuse a call that names a file which is hidden."""
    for text in _possible_paths(arguments):
        if len(text) > _LONGEST_PATH or "\0" in text:
            continue
        real_path = Path(os.path.realpath(store.home.root / text.removeprefix("file://")))
        if not os.path.lexists(real_path) or not real_path.is_relative_to(store.home.repository.top):
            continue
        path = os.path.relpath(real_path, store.home.root)
        agent_files.check_not_denied(store, path)
        if looks_secret(path) and store.home.ignores.is_ignored(store.from_top(path)):
            raise CallError(f"{path} is ignored by git, and its name suggests a secret, so it is off limits.")


def _possible_paths(value: object, key: str = "") -> Iterator[str]:
    """A plain word, such as one to search for, is a path only under a key that says so."""
    if isinstance(value, str) and (_NAMES_A_PATH.search(key) or "/" in value or "." in value):
        yield value
    elif isinstance(value, dict):
        for own_key, item in value.items():
            yield from _possible_paths(item, own_key)
    elif isinstance(value, list):
        for item in value:
            yield from _possible_paths(item, key)


def _moved(value: Any, old: Path, new: Path) -> Any:
    """Return a piece of JSON with the paths that start in one folder starting in the other."""
    if isinstance(value, dict):
        return {key: _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    if isinstance(value, str) and f"{value.removeprefix('file://')}/".startswith(f"{old}/"):
        return value.replace(str(old), str(new), 1)
    return value
