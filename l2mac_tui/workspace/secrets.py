"""Learns the secrets among the user's variables, so that they stay out of the model's sight and out of history."""

import os
from collections.abc import Mapping
from dataclasses import replace

from l2mac_tui.config.credentials import keep_secret
from l2mac_tui.config.mcp_servers import PROJECTS_FILE, Server, repositorys_servers, users_servers
from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables, load_variables
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded


def guarded_variables(repository: Repository, settings: Settings, commit: str) -> Variables:
    """Load the user's variables, and register their secret values and those of their MCP servers."""
    variables = _guarded(repository, load_variables(settings, repository.root), commit)
    for server in users_servers(settings):
        guard_secrets_of(server, os.environ, repository, commit)
    servers, _problems = servers_in(repository)
    for server in servers:  # git often ignores their file, since it holds tokens
        guard_secrets_of(server, {}, repository, commit)
    return variables


def servers_in(repository: Repository) -> tuple[list[Server], list[str]]:
    """Return the MCP servers of the store and of the repository's top, and what is wrong with any others."""
    folders = (repository.root, repository.top)
    texts = {folder / PROJECTS_FILE: decoded(disk.bytes_at(folder, PROJECTS_FILE)) for folder in folders}
    return repositorys_servers({file: text for file, text in texts.items() if text.strip()})


def guard_secrets_of(server: Server, variables: Mapping[str, str], repository: Repository, commit: str) -> None:
    _guarded(repository, Variables(server.secrets(variables)), commit)


def _guarded(repository: Repository, variables: Variables, commit: str) -> Variables:
    """A value that the code holds at `commit` is no secret from an agent, who must be able to read and edit that."""
    public: set[str] = set()
    if commit:
        public = queries.texts_held(repository, variables.candidates, commit)
    variables = replace(variables, public=frozenset(public))
    hidden = {value: name for value, name in variables.secrets.items() if value not in public}
    keep_secret(hidden, out_of_history=variables.passwords)
    return variables
