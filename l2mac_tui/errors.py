"""The ways in which work stops on purpose. Each message says what happened, then what to do."""

from typing import Literal

HaltKind = Literal[
    "stuck", "turns", "cost", "tokens", "window", "refusal", "api", "question", "store", "checks", "permission", "fault"
]


class Refusal(Exception):
    """The user's input is wrong, or there is a reason not to start. Nothing was changed."""


class Halt(Exception):
    """The run cannot go on until the user has looked. It can be resumed."""

    def __init__(self, kind: HaltKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: HaltKind = kind


class StoreError(Halt):
    """Git or the disk failed."""

    def __init__(self, reason: str) -> None:
        super().__init__("store", reason)


class CallError(Exception):
    """A tool call failed. The message goes back to the model."""
