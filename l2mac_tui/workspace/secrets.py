"""Learns the secrets among the user's variables, so that they stay out of the model's sight and out of history."""

import os
from collections.abc import Mapping
from dataclasses import replace

from l2mac_tui.config.credentials import keep_secret
from l2mac_tui.config.mcp_servers import Server, users_servers
from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables, load_variables
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.reading import queries


def guarded_variables(repository: Repository, settings: Settings, commit: str) -> Variables:
    """Load the user's variables, and register their secret values and those of their MCP servers."""
    variables = _guarded(repository, load_variables(settings, repository.root), commit)
    for server in users_servers(settings):
        guard_secrets_of(server, os.environ, repository, commit)
    return variables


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
