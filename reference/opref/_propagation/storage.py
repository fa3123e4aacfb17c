"""The memory behind a traced array and its views, which in-place writes change."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opref._propagation.enclosure import Enclosure
from opref._propagation.rules.movement import move, spread_over
from opref._propagation.trace import current
from opref.dtypes import Array

# The steps from a storage's arrays to a view of them.
Lens: TypeAlias = Sequence[Callable[[Array], Array]]

_PER_ELEMENT = ("error", "shared", "skew", "once", "open")
# An enclosure has one of each for all its elements. This picks the one that holds for them all.
_PER_ARRAY: dict[str, Callable[[Array], Any]] = {
    "relative": lambda x: float(x.max(initial=0)),
    "grain": lambda x: float(x.min()) if x.size else 0.0,
    "nonnegative": lambda x: bool(x.all()),
}


def through(lens: Lens, array: Array) -> Array:
    for step in lens:
        array = step(array)
    return array


class Storage:
    """It shares an enclosure's arrays until a part of it is written, and then has its own.

    Attributes:
        version: Counts the writes.
    """

    def __init__(self, whole: Enclosure) -> None:
        self._whole = whole
        self._fields: dict[str, Any] = {}
        self.version = 0

    @property
    def value(self) -> Array:
        return self._fields["value"] if self._fields else self._whole.value

    def read(self, lens: Lens) -> Enclosure:
        if not self._fields:
            return move(lambda x: through(lens, x), self._whole) if lens else self._whole
        found: dict[str, Any] = {
            name: np.array(through(lens, field)) if isinstance(field, np.ndarray) else field
            for name, field in self._fields.items()
        }
        for name, combine in _PER_ARRAY.items():
            found[name] = combine(np.asarray(found[name]))
        for name in ("error", "shared", "skew", "open"):
            if not np.any(found[name]):
                found[name] = False if name == "open" else 0.0
        if np.all(found["once"]) or not np.any(found["once"]):
            found["once"] = bool(np.all(found["once"]))
        if (gain := float(np.max(found["gain"], initial=1))) <= current().modest ** 2:
            found["gain"] = gain
        if not found["relative"]:
            found["size"] = None
        return Enclosure(**found)

    def replace(self, whole: Enclosure) -> None:
        """Write all of it. Views need the values in the layout that they were taken from."""
        if whole.value.strides != self.value.strides or not whole.value.flags.writeable:
            value = np.empty_like(self.value)
            value[...] = whole.value
            whole = whole.but(value=value)
        self._whole, self._fields = whole, {}
        self.version += 1

    def write(self, lens: Lens, key: Any, new: Enclosure) -> None:
        """``view[key] = new``"""
        if not self._fields:
            self._fields = _fields_of(self._whole)
            for name, field in self._fields.items():
                if isinstance(field, np.ndarray):
                    self._fields[name] = self._filled(field)
        self.version += 1
        fields = _fields_of(new)
        if (fields["size"] is None) != (self._fields["size"] is None):
            if fields["size"] is None:
                fields["size"] = new.magnitude
            else:
                self._fields["size"] = self._filled(Enclosure(self.value).absolute)
        for name, field in fields.items():
            held = self._fields[name]
            if not isinstance(held, np.ndarray):
                if not isinstance(field, np.ndarray) and field == held:
                    continue
                held = self._fields[name] = self._filled(held)
            through(lens, held)[key] = spread_over(field, new.value)

    def make_contiguous(self) -> None:
        """For PyTorch's views, which go by strides, and take no array that is read-only."""
        if not (self._fields or self.value.flags.carray):
            self._whole = self._whole.but(value=self.value.copy())

    def _filled(self, field: Any) -> Array:
        array = np.empty_like(self._whole.value, np.asarray(field).dtype)
        array[...] = field
        return array


def _fields_of(x: Enclosure) -> dict[str, Any]:
    fields = {name: getattr(x, name) for name in ("value", "size", "gain", *_PER_ELEMENT)}
    fields |= {
        name: np.asarray(field) for name, field in fields.items() if isinstance(field, np.generic)
    }
    grain = x.known_grain if x.is_float else 1.0
    if x.is_given:
        fields["once"] = True
        grain = grain if x.peak else 2.0**100  # zeros are multiples of anything
    return fields | {"relative": x.relative, "grain": grain, "nonnegative": x.is_nonnegative}
