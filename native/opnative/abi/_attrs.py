"""Checks attribute values against their declared types and gives each one spelling."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opnative.abi._dtypes import as_dtype, to_code
from opnative.abi._info import AttrInfo, AttrType, OpInfo


def _int(value: Any) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise OverflowError("it does not fit in 64 bits")
    return number


def _float(value: Any) -> float:
    if type(value) is float:  # the usual case, and numpy's tests are slow
        return value
    if isinstance(value, str | bytes) or np.ndim(value) or np.iscomplexobj(value):
        raise TypeError
    return float(value)


def _bool(value: Any) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError
    return bool(value)


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    if b"\0" in value.encode():
        raise ValueError("it holds a NUL character")
    return value


def _dtype(value: Any) -> str:
    dtype = as_dtype(value)
    to_code(dtype)
    return dtype.name


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(map(convert, value if np.ndim(value) else [value]))


_TYPES: dict[AttrType, tuple[Callable[[Any], Any], str]] = {
    AttrType.INT: (_int, "an integer"),
    AttrType.FLOAT: (_float, "a real number"),
    AttrType.BOOL: (_bool, "True or False"),
    AttrType.STRING: (_string, "a string"),
    AttrType.DTYPE: (_dtype, "a dtype"),
    AttrType.INTS: (_each(_int), "a sequence of integers"),
    AttrType.FLOATS: (_each(_float), "a sequence of real numbers"),
}


def convert_attr(op: str, attr: AttrInfo, value: Any) -> Any:
    """`value` as an int, float, bool, str (a dtype too) or tuple, whichever `attr` declares."""
    convert, wanted = _TYPES[attr.type]
    try:
        return convert(value)
    except TypeError:
        raise TypeError(f"{op}: {attr.name} must be {wanted}, not {value!r}") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{op}: {attr.name} cannot be {value!r}: {error}") from None


def parse_attr(op: str, attr: AttrInfo, value: Any) -> Any:
    """Like `convert_attr`, but reads text too, which is all that an `AttrScope` can hold."""
    if isinstance(value, str) and attr.type not in (AttrType.STRING, AttrType.DTYPE):
        with contextlib.suppress(ValueError, SyntaxError):
            value = float(value) if attr.type is AttrType.FLOAT else ast.literal_eval(value)
    return convert_attr(op, attr, value)


def complete_attrs(info: OpInfo, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every attribute of the operator, in order: converted if given, else its default."""
    known = [attr.name for attr in info.attrs]
    for name in given:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise TypeError(f"{info.name} has no parameter {name!r}; it takes {takes}")
    values = {}
    for attr in info.attrs:
        if attr.name in given:
            values[attr.name] = convert_attr(info.name, attr, given[attr.name])
        elif attr.required:
            raise TypeError(f"{info.name} needs a value for {attr.name}")
        else:
            values[attr.name] = attr.default
    return values
