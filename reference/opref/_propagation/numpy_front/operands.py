"""Brings a function's operands to one kind, and its result to the dtype that numpy would give."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opref._propagation.enclosure import Enclosure, given
from opref._propagation.numpy_front.array import TracedArray, float_name, is_certain, traced
from opref._propagation.rules import casts
from opref.dtypes import dtype_name


def enclosures(operands: Sequence[Any]) -> list[Enclosure]:
    """As floats if any is, and otherwise in their common type."""
    found = [traced(x).read() for x in operands]
    if any(x.is_float for x in found):
        return list(map(casts.as_floats, found))
    common = np.result_type(*_weak(operands, found))
    if common.kind == "f":
        return list(map(casts.as_floats, found))
    return [x if x.value.dtype == common else casts.converted(x, common.name) for x in found]


def floats(operands: Sequence[Any]) -> list[Enclosure]:
    return [casts.as_floats(traced(x).read()) for x in operands]


def computed(
    rule: Callable[..., Enclosure], plain: Callable[..., Any] | None, *operands: Any
) -> TracedArray:
    """Apply a rule for floats. `plain` is the function itself, if integers give integers."""
    found = [traced(x).read() for x in operands]
    if plain is None or any(x.is_float for x in found):
        return TracedArray.of(rule(*map(casts.as_floats, found)), float_name(*operands))
    value = np.asarray(plain(*_weak(operands, found)))
    if value.dtype.kind != "f" and all(map(is_certain, found)):
        return TracedArray.of(given(value))
    result = rule(*map(casts.as_floats, found))
    if value.dtype.kind == "f":
        return TracedArray.of(result)
    if value.dtype.kind == "b":
        return TracedArray.of(casts.as_bool(result))
    return TracedArray.of(casts.as_integers(result, dtype_name(value.dtype)))


def _weak(operands: Sequence[Any], found: Sequence[Enclosure]) -> list[Any]:
    """The values, but Python's integers as they are, since those do not widen an array."""
    pairs = zip(operands, found, strict=True)
    return [x if type(x) is int else enclosure.value for x, enclosure in pairs]
