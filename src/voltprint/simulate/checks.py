"""Check a spec's fields by their names and types."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any

from voltprint.data.errors import InputError

Count = Annotated[int, "may be 0"]


@dataclass(frozen=True)
class CheckedSpec:
    """The base of every spec. A field that breaks its rule raises `InputError`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            self._check_alone(field.name, field.type)

    def _check_alone(self, name: str, kind: object) -> None:
        value = getattr(self, name)
        if name.endswith("_share"):
            self._require(name, _is_amount(value) and value <= 1, "between 0 and 1")
        elif kind is float:
            self._require(name, _is_amount(value), "a number, 0 or more")
        elif kind is int:
            self._require(name, is_count(value) and value > 0, "a whole number above 0")
        elif kind == Count:
            self._require(name, is_count(value), "a whole number, 0 or more")
        elif kind is bool:
            self._require(name, isinstance(value, bool), "True or False")
        elif kind == tuple[int, int] or (kind == tuple[int, int] | None and value is not None):
            self._require(name, _is_range(value, is_count), "whole numbers (low, high) with 0 < low <= high")
        elif kind == tuple[float, float]:
            self._require(name, _is_range(value, _is_amount), "(low, high) with 0 < low <= high")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(self).__name__}.{name} must be {rule}, not {getattr(self, name)!r}")


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def is_tuple(value: Any, length: int, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, tuple) and len(value) == length and all(map(is_item, value))


def _is_range(value: Any, is_item: Callable[[Any], bool]) -> bool:
    return is_tuple(value, 2, is_item) and 0 < value[0] <= value[1]
