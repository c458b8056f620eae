"""results.json: every score so far. It is written after each one, and so is also where a benchmark goes on from."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from l2mac_tui import __version__
from l2mac_tui.config.settings import MODEL_SETTINGS, Settings, as_flags
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import Usage
from l2mac_tui.store.worktree import disk

FILE = "results.json"
# Scores that differ in any of these do not belong in one table.
_COMPARED = (*MODEL_SETTINGS, "effort", "context_window", "max_turns", "parallel", "review", "mutants")


class Spent(BaseModel):
    """The keys are those of `usage` in a report, and then what the limits go by."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cost_usd: float | None = 0
    known_cost_usd: float = 0
    unpriced_tokens: int = 0

    @classmethod
    def of(cls, usage: Usage) -> "Spent":
        return cls(
            requests=usage.requests,
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cost_usd=None if usage.unpriced > 0 else round(usage.cost, 6),
            known_cost_usd=usage.cost,
            unpriced_tokens=usage.unpriced,
        )

    def as_usage(self) -> Usage:
        return Usage(
            requests=self.requests,
            fresh=self.input_tokens - self.cache_read_tokens,
            cache_read=self.cache_read_tokens,
            output=self.output_tokens,
            cost=self.known_cost_usd,
            unpriced=self.unpriced_tokens,
        )


class Row(BaseModel):
    problem: str
    checkpoint: str
    baseline: bool
    repeat: int
    passed: int
    total: int
    measures: dict[str, int]
    halt: str | None  # why the model gave up, if it did. Its work is scored as it stood
    usage: Spent
    judge_usage: Spent
    folder: str


class Results(BaseModel):
    suite: str
    version: str = __version__
    settings: dict[str, Any]
    results: list[Row] = []

    def save(self, folder: Path) -> None:
        disk.save(folder / FILE, f"{self.model_dump_json(indent=2)}\n".encode())


def load(folder: Path, suite: str, settings: Settings) -> Results:
    """Return the folder's results so far, or empty ones. Refuse to add to those of another suite or model."""
    wanted = Results(suite=suite, settings=settings.model_dump(mode="json", include=set(_COMPARED)))
    file = folder / FILE
    if not file.exists():
        return wanted
    try:
        found = Results.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise Refusal(f"{file} is not a file of results that `bench` wrote. Choose another folder with -C.") from error
    if not found.results and not any(folder.glob("runs/*/*/.git/l2mac/*/*")):  # as after a misspelt model's name
        return wanted
    if found.suite != suite:
        raise Refusal(f"{folder} has results of {found.suite}. Give each suite a folder of its own with -C.")
    for name, value in found.settings.items():
        if value != wanted.settings.get(name, value):
            flag = as_flags({name: True})
            was = f"with {as_flags({name: value})}" if value else f"without {flag}"
            raise Refusal(f"The results in {folder} were made {was}. Do the same, or choose another folder with -C.")
    return found
