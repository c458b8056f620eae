"""A terminal debugger for programs that a language model executes. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from l2mac_tui.api import Concern, Halt, OpenRun, Refusal, Result, open_run, run, start

__version__ = "0.3.0"
__all__ = ["Concern", "Halt", "OpenRun", "Refusal", "Result", "open_run", "run", "start"]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        """Load the API on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("l2mac_tui.api"), name)
