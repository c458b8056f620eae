"""The ways in which work stops on purpose. Each message says what happened, then what to do."""

from typing import Literal

HaltKind = Literal[
    "stuck", "turns", "cost", "tokens", "window", "refusal", "api", "question", "store", "checks", "permission", "fault"
]
# Why a model is left for the next one.
FallbackCause = Literal["stuck", "turns", "window", "down"]


class Refusal(Exception):
    """The user's input is wrong, or there is a reason not to start. Nothing was changed."""


class MissingKey(Refusal):
    """There is no key for the model that the user chose by this name."""

    def __init__(self, reason: str, choice: str) -> None:
        super().__init__(reason)
        self.choice = choice


class Halt(Exception):
    """The run cannot go on until the user has looked. It can be resumed."""

    def __init__(self, kind: HaltKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: HaltKind = kind


class ModelFailed(Halt):
    """This model gets no further with its job, though another one may."""

    def __init__(self, kind: HaltKind, reason: str, cause: FallbackCause, detail: str = "") -> None:
        super().__init__(kind, reason)
        self.cause: FallbackCause = cause
        self.detail = detail  # what happened, without the reason's advice


class KeyNeeded(Halt):
    """The key for the model that the user chose by this name is missing, or was refused."""

    def __init__(self, reason: str, choice: str) -> None:
        super().__init__("api", reason)
        self.choice = choice


class StoreError(Halt):
    """Git or the disk failed."""

    def __init__(self, reason: str) -> None:
        super().__init__("store", reason)


class CallError(Exception):
    """A tool call failed. The message goes back to the model."""
