"""Keeps what the user has typed and not sent, so that no key, refusal or closed terminal loses it."""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import platformdirs
from pydantic import TypeAdapter

from l2mac_tui.config.credentials import cut_out, logins_in_addresses, redact
from l2mac_tui.config.settings import APP
from l2mac_tui.text import fingerprint

Draft = dict[str, str]  # what was typed, by the name of its field

MAIN_FIELD = "text"  # each form's longest field has this name, so that its draft can be brought back in any other
_MOST_DRAFTS = 50  # with the same fields, so that cancelled searches push no task out
_KEPT_SECONDS = 30 * 24 * 3600


class Drafts:
    """The drafts of one folder. Each is a file of its own, so screens that are open at once need no lock."""

    def __init__(self, root: Path) -> None:
        self._folder = platformdirs.user_state_path(APP) / "drafts" / fingerprint(str(root))
        self.unsaved: list[Draft] = []  # these could not be written, and last only as long as the screen

    @cached_property
    def _drafts(self) -> dict[Path, Draft]:
        """Return the drafts by their files, oldest first."""
        dated = []
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValueError):  # another screen has just removed it, or is still writing it
                written_at = file.stat().st_mtime
                if written_at < time.time() - _KEPT_SECONDS:
                    file.unlink()
                else:
                    dated.append((written_at, file, TypeAdapter(Draft).validate_python(json.loads(file.read_text()))))
        return {file: draft for _, file, draft in sorted(dated) if draft}

    def fitting(self, fields: Collection[str]) -> list[Draft]:
        """Return the drafts that a form with these fields can hold, newest first."""
        return [draft for draft in reversed(self._drafts.values()) if all(name in fields for name in draft)]

    def keep(self, draft: Draft) -> None:
        if not draft:
            return
        self.forget(draft)
        file = self._folder / f"{uuid4().hex}.json"
        self._drafts[file] = draft
        alike = [other for other in self._drafts.values() if other.keys() == draft.keys()]
        for old in alike[:-_MOST_DRAFTS]:
            self.forget(old)
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            file.write_text(json.dumps({name: _without_secrets(text) for name, text in draft.items()}))
        except OSError:
            self.unsaved.append(draft)

    def forget(self, draft: Draft) -> None:
        if draft in self.unsaved:
            self.unsaved.remove(draft)
        for file, other in list(self._drafts.items()):
            if other == draft:
                del self._drafts[file]
                with suppress(OSError):
                    file.unlink()


def _without_secrets(text: str) -> str:
    return redact(cut_out(dict.fromkeys(logins_in_addresses(text), "LOGIN"), text))
