"""Keeps secrets out of an export.

A run redacts as it records, but it cannot redact a value that it was given only later. So all is searched again.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from l2mac_tui.config.credentials import SHORTEST_SECRET, cut_out, known_secrets, secrets_held
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.session.transfer.references import BLOB_NAME
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.workspace.secrets import guarded_variables


class Secrets:
    """Knows the keys, and the values that any of the run's variables has in this shell."""

    def __init__(self, repository: Repository, events: Iterable[ev.Event], base: str) -> None:
        for event in map(ev.unwrapped, events):
            if isinstance(event, ev.RunStarted | ev.SettingsChanged):
                with suppress(Refusal):  # a file of them is damaged now; it was not when the run redacted them
                    guarded_variables(repository, _as_far_as_set(Settings.from_stored(event.settings)), base)
        self._names = known_secrets()
        self._as_in_json = [json.dumps(secret)[1:-1] for secret in self._names]
        self._long_ones = {os.fsencode(secret): name for secret, name in self._names.items() if _is_long(secret)}

    def cut_from_json(self, text: str) -> str:
        if not any(secret in text for secret in self._as_in_json):
            return text
        return json.dumps(self._cut_from(json.loads(text)), separators=(",", ":"))

    def _cut_from(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._cut_from(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._cut_from(each) for each in value]
        if not isinstance(value, str):
            return value
        is_a_hash = BLOB_NAME.fullmatch(value) and value not in self._names  # a short secret may be in one by chance
        may_be_a_fixed_word = value.isalpha() and not _is_long(value)  # such as "agent", which a password may be too
        if is_a_hash or may_be_a_fixed_word:
            return value
        return cut_out(self._names, value)

    def refuse_if_in(self, data: bytes, what: str, *, is_from_a_process: bool) -> None:
        """Commits cannot be redacted, since the journal names them by their hashes.

        A value with an ordinary name, such as an address, counts only where a process may have copied it. An agent
        never sees the value, so it has written the same by chance.
        """
        names = secrets_held(data)
        if is_from_a_process:
            names.update(name for secret, name in self._long_ones.items() if secret in data)
        if names:
            raise Refusal(
                f"The run was not exported, since {what} in its history holds the value of {min(names)}. If that "
                "is no secret, unset the variable or take it out of its file for the export."
            )


def _is_long(secret: str) -> bool:
    return len(secret) >= SHORTEST_SECRET


def _as_far_as_set(settings: Settings) -> Settings:
    present = {
        "env": tuple(name for name in settings.env if name in os.environ),
        "env_file": tuple(file for file in settings.env_file if Path(file).is_file()),
        "mcp_config": tuple(file for file in settings.mcp_config if Path(file).is_file()),
    }
    return settings.model_copy(update=present)
