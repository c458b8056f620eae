"""Says which parts of a team's set-up agents get, and which they do not."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack
from copy import copy
from pathlib import Path
from typing import Literal, NamedTuple

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.denied_paths import denied_paths
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.evaluator.formatters import formatters_for, tree_from_top
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.tokens import estimate_tokens, rounded
from l2mac_tui.session.inspection import Inspection
from l2mac_tui.store import opening
from l2mac_tui.store.deny_rules import Rule
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.tools.servers import placement
from l2mac_tui.tools.servers.catalogue import listing_of, remedy_for
from l2mac_tui.tools.servers.connections import Connections
from l2mac_tui.tools.servers.records import Listing, ServerError

_MOST_LISTED = 30
_LONGEST_REASON = 500
_OTHER_SERVER_FILES = "if it is plain JSON, give it with --mcp-config"
_NOT_READ = {
    ".claude/commands": "commands are not read. Make a skill of one, or give it as the task",
    ".claude/agents": "subagents are not read",
    ".cursor/commands": "commands are not read. Make a skill of one, or give it as the task",
    ".cursor/hooks.json": "hooks are not run",
    ".cursor/mcp.json": _OTHER_SERVER_FILES,
    ".vscode/mcp.json": _OTHER_SERVER_FILES,
    ".github/prompts": "prompt files are not read",
    ".github/agents": "subagents are not read",
    ".codex/config.toml": "these settings are not read",
    ".gemini/settings.json": "these settings are not read",
    ".aider.conf.yml": "these settings are not read",
    "opencode.json": "these settings are not read",
}


class Line(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    topic: str
    text: str


def lines_about_files(root: Path, settings: Settings, inspection: Inspection) -> list[Line]:
    with opening.open_read_only(root) as store:
        team = Team(store)
        lines = [*_rule_lines(team), *_skill_lines(team), *_deny_lines(store, settings)]
        lines += _format_lines(store, inspection)
        unused = [f"{path}: {why}" for path, why in team.unused]
        unused += _by_source(store.deny_rules.unused)
        unused += [f"{name}: {why}" for name, why in _NOT_READ.items() if os.path.lexists(store.repository.top / name)]
    return lines + [Line("note", "not used", text) for text in unused]


def _rule_lines(team: Team) -> list[Line]:
    lines = []
    if team.for_all:
        tokens = rounded(sum(map(estimate_tokens, team.for_all.values())))
        lines.append(Line("ok", "rules", f"for every agent, about {tokens} tokens: {_listed(team.for_all)}"))
    scoped = team.for_any_path()
    by_scope = defaultdict(list)
    for path, rule in scoped.items():
        by_scope[rule.scope].append(path)
    lines += [Line("ok", "rules", f"for {scope}: {_listed(paths)}") for scope, paths in by_scope.items()]
    for file in team.every_rule():
        is_given = file.path in scoped or file.path in team.for_all
        if file.when in ("always", "for_globs") and not is_given and len(team.with_imports(file)) == 1:
            lines.append(Line("note", "not used", f"{file.path}: other rules say the same"))
    return lines


def _skill_lines(team: Team) -> list[Line]:
    skills = team.every_skill()
    offered = [skill.name for skill in skills if not skill.only_if_named]
    others = [skill.name for skill in skills if skill.only_if_named]
    lines = []
    if offered:
        lines.append(Line("ok", "skills", _listed(offered)))
    if others:
        lines.append(Line("ok", "skills", f"only if you name them: {_listed(others)}"))
    return lines


def _deny_lines(store: FileStore, settings: Settings) -> list[Line]:
    rules = store.deny_rules
    lines = [Line("ok", "deny rules", text) for text in _by_source(rules.used)]
    if rules.ignored:
        lines.append(Line("note", "deny rules", "Ignore files keep paths from the file tools, and not from commands."))
    hidden = denied_paths(store, (), settings.writable).hidden
    if hidden and settings.sandbox:
        names = brief_list([os.path.relpath(path, store.root) for path in hidden])
        lines.append(Line("note", "deny rules", f"The checks cannot read {names} either. --writable PATH opens one."))
    elif rules.unreadable and not settings.sandbox:
        lines.append(Line("note", "deny rules", "With no sandbox, a command can still read what they deny."))
    return lines


def _format_lines(store: FileStore, inspection: Inspection) -> list[Line]:
    commands = inspection.runner.recipe.keys.format
    if commands:
        return [Line("ok", "formatting", one_line("; ".join(commands)))]
    tree = tree_from_top(store)
    one_of_each_kind = {(os.path.dirname(path), Path(path).suffix): path for path in store.files}  # noqa: PTH120
    found = {
        formatter for path in one_of_each_kind.values() for formatter in formatters_for(tree, store.from_top(path))
    }
    declared = {formatter.name for formatter in found if formatter.is_declared}
    possible = {formatter.name for formatter in found} - declared
    names = [*sorted(declared), *(f"{name} (if the files show it in use)" for name in sorted(possible))]
    if not names:
        return []
    return [Line("ok", "formatting", _listed(names))]


def _by_source(rules: Iterable[Rule]) -> list[str]:
    texts = defaultdict(list)
    for rule in rules:
        texts[rule.source].append(rule.text)
    return [f"{source}: {_listed(each)}" for source, each in texts.items()]


def _listed(names: Iterable[str]) -> str:
    return brief_list(list(names), _MOST_LISTED)


async def lines_about_servers(inspection: Inspection, state: State | None) -> AsyncIterator[Line]:
    """Start each MCP server as a run would, and ask for its tools."""
    runner = inspection.runner
    with opening.open_read_only(runner.store.root) as store:
        found = placement.find_servers(store, runner.settings, may_run_code=True)
    for problem in found.problems:
        yield Line("note", "not used", problem)
    for server in found.servers:
        try:
            listing = await _try(server, inspection, state)
        except ServerError as error:
            text = redact(f"{server.name} cannot be used. {remedy_for(server, runner.settings)} It {error}")
            yield Line("FAIL" if server.is_users else "note", "mcp", one_line(text, _LONGEST_REASON))
            continue
        where = "in the sandbox" if runner.sandboxed and not server.is_users else "outside the sandbox"
        tokens = rounded(sum(estimate_tokens(tool.as_sent) for tool in listing.tools))
        tools = count(len(listing.tools), "tool")
        yield Line(
            "ok", "mcp", f"{server.name}: {tools}, about {tokens} tokens, {'over HTTP' if server.url else where}"
        )


async def _try(server: Server, inspection: Inspection, state: State | None) -> Listing:
    async with AsyncExitStack() as stack:
        connections = Connections()
        stack.push_async_callback(connections.close)
        runner = copy(inspection.runner)
        resources = NO_RESOURCES
        if server.is_users:
            where = placement.outside(server)
            if state and (paths := placement.files_by_agents(server, runner.store, state)):
                raise ServerError(f"was not started, since agents have changed {brief_list(paths)}.")
        else:
            runner = await inspection.runner_in_copy(Path(stack.enter_context(inspection.scratch_folder())), {})
            where = await placement.inside(server, runner)
            resources = (await prepare(runner, inspection.plan.projects, needed=())).resources
        return await listing_of(where.set_up(runner), where, runner, resources, connections)
