"""Prompts and checks as data: one file for each domain, and control.toml for what all domains share."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from l2mac_tui.config.settings import Command
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import Domain

BUILT_IN = ("codebase", "book")
_FOLDER = Path(__file__).parent


class DomainFile(BaseModel):
    """The keys of a domain file, with their defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    name: str
    planner: str
    agent: str
    evaluator: Literal["code", "book", "none"] = "none"
    checks: tuple[Command, ...] = ()
    standing_files: tuple[str, ...] = ()
    commands: bool = True
    measure: Literal["lines", "words"] = "lines"


def load_domain(name_or_file: str) -> Domain:
    path = _domain_path(name_or_file)
    if not path.exists():
        raise Refusal(f"There is no domain {name_or_file}. Use {' or '.join(BUILT_IN)}, or the path of a domain file.")
    file = load_toml(path, DomainFile, "domain file")
    return Domain(**file.model_dump())


def _domain_path(name_or_file: str) -> Path:
    if name_or_file in BUILT_IN:
        return _FOLDER / f"{name_or_file}.toml"
    return Path(name_or_file).expanduser()


@cache
def _prompts() -> dict[str, str]:
    text = (_FOLDER / "control.toml").read_text(encoding="utf-8")
    return tomllib.loads(text)


def prompt(name: str, /, **values: str) -> str:
    """Return a prompt from control.toml, with the values filled in."""
    template = _prompts()[name].strip()
    return template.format(**values)
