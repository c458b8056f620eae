"""Rules for the values of settings.

They apply to what a user gives. A stored run is not judged by them, since they may be stricter than when it began.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import AfterValidator, ValidationInfo

STORED = {"is_stored": True}  # the validation context for a stored run's settings
_Value = TypeVar("_Value")


def rule(check: Callable[[_Value], _Value]) -> AfterValidator:
    """Make a rule from a function that returns the value, or raises ValueError."""

    def apply(value: _Value, info: ValidationInfo) -> _Value:
        if info.context == STORED:
            return value
        return check(value)

    return AfterValidator(apply)


def _require(is_valid: Callable[[Any], bool], message: str) -> AfterValidator:
    def check(value: object) -> object:
        if not is_valid(value):
            raise ValueError(message)
        return value

    return rule(check)


def one_or_many(value: object) -> object:
    """Let a single text stand for a list of one."""
    if isinstance(value, str):
        return [value]
    return value


def at_least(minimum: int) -> AfterValidator:
    return _require(lambda number: number >= minimum, f"it must be at least {minimum}")


def at_most(maximum: int) -> AfterValidator:
    return _require(lambda number: number <= maximum, f"it must be at most {maximum}")


def above(bound: int) -> AfterValidator:
    return _require(lambda number: number > bound, f"it must be greater than {bound}")


NOT_BLANK = _require(lambda text: bool(text.strip()), "it must not be blank")
