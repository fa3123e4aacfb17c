"""Attributes: the parameters of an operator that are not tensors."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from opref._released import dtype_numbered
from opref.dtypes import KNOWN_DTYPES, dtype_name
from opref.spec._refused import Refused

Attrs: TypeAlias = Mapping[str, Any]
AttrKind: TypeAlias = Literal["int", "float", "bool", "str", "dtype", "ints", "floats", "any"]


@dataclass(frozen=True)
class Attr:
    """One attribute. Floats reach the reference rounded to float32, as they reach a kernel.

    Attributes:
        default: None makes the attribute required, unless it is `optional`.
        choices: The only values allowed, if there is such a list.
        samples: Valid values worth testing. The first stands in for a required attribute.
        aliases: Other spellings that case files use.
        optional: It may be left out, and the function then gets None.
        format_of: An input whose format in a row gives the value, if it is among the `choices`.
    """

    name: str
    kind: AttrKind
    default: Any = None
    doc: str = ""
    choices: tuple[Any, ...] = ()
    samples: tuple[Any, ...] = ()
    aliases: tuple[str, ...] = ()
    optional: bool = False
    format_of: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            kinds = ", ".join(map(repr, _KINDS))
            raise ValueError(f"the kind of attribute {self.name} must be one of {kinds}")
        if self.optional and self.default is not None:
            raise ValueError(f"attribute {self.name} is optional, so it cannot have a default")

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    def coerce(self, value: object) -> Any:
        """The value as the kernel receives it."""
        if value is None and self.optional:
            return None
        convert, wanted = _KINDS[self.kind]
        try:
            result = convert(value)
        except (TypeError, ValueError, OverflowError, KeyError):
            raise Refused(f"attribute {self.name} must be {wanted}, not {value!r:.60}") from None
        if self.choices and result not in self.choices:
            allowed = ", ".join(map(repr, self.choices))
            raise Refused(f"attribute {self.name} must be one of {allowed}, not {value!r:.60}")
        return result


def _number(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError
    return value


def _int(value: Any) -> int:
    number = int(_number(value))
    if number != value or not -(2**63) <= number < 2**63:
        raise ValueError
    return number


def _float(value: Any) -> float:
    if type(value) is float and abs(value) < 3e38:  # the usual case, and errstate is slow
        return float(np.float32(value))
    with np.errstate(over="ignore"):
        return float(np.float32(_number(value)))


def _bool(value: Any) -> bool:
    return {0: False, 1: True}[_int(value)]


def _str(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _dtype(value: Any) -> str:
    if isinstance(value, numbers.Integral):
        return dtype_numbered(int(value))
    return (
        value if isinstance(value, str) and value in KNOWN_DTYPES else dtype_name(np.dtype(value))
    )


def _list_of(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(map(convert, value if np.ndim(value) else [value]))


_KINDS: Mapping[str, tuple[Callable[[Any], Any], str]] = {
    "int": (_int, "a 64-bit integer"),
    "float": (_float, "a number"),
    "bool": (_bool, "True or False"),
    "str": (_str, "a string"),
    "dtype": (_dtype, "a dtype name or CANN dtype number"),
    "ints": (_list_of(_int), "a list of integers"),
    "floats": (_list_of(_float), "a list of numbers"),
    "any": (lambda value: value, "anything"),  # for an operator known only by its golden
}
