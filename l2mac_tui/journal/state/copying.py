"""Copies a part of the state."""

from copy import copy
from dataclasses import fields
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Part = TypeVar("_Part", bound="DataclassInstance")


def shallow_copy(part: _Part) -> _Part:
    """Return a copy that has its own lists, sets and dicts. What those hold is shared."""
    result = copy(part)
    for field in fields(part):
        value = getattr(part, field.name)
        if isinstance(value, list | set | dict):
            setattr(result, field.name, value.copy())
    return result
