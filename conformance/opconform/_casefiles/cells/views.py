"""Views that a row gives its tensors, by name or as strides, offset and storage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opconform._casefiles.cells import entries
from opconform._casefiles.row import Problem, Row, shown
from opconform._model.errors import hint
from opconform._model.layouts import LAYOUTS, dense_strides, may_overlap
from opconform._model.tensor import View
from opref.dtypes import Shape

_ENUMERABLE = 1 << 16


class Placement(NamedTuple):
    """A view as written. What is None takes the smallest value that works."""

    strides: tuple[int, ...] | None
    offset: int | None
    storage: int | None
    strides_column: str
    storage_column: str

    @classmethod
    def within(
        cls, shape: Shape, storage: Shape | None, strides: Shape | None, offset: int | None
    ) -> "Placement | None":
        """A placement as the aclnn dialect writes it, with nothing inferred from the strides."""
        size, strides = math.prod(storage or shape), strides or None  # rows write () for a default
        if size == math.prod(shape) and strides in (None, dense_strides(shape)) and not offset:
            return None
        return cls(strides, offset or 0, size, "tensor_view_strides", "tensor_storage_shapes")

    def view(self, shape: Shape) -> View:
        strides = dense_strides(shape) if self.strides is None else self.strides
        if len(strides) != len(shape):
            cause = f"the strides {shown(strides)} do not fit the shape {shown(shape)}"
            raise Problem(cause, self.strides_column)
        empty = 0 in shape
        reach = [0 if empty else (n - 1) * step for n, step in zip(shape, strides, strict=True)]
        back = -sum(step for step in reach if step < 0)
        offset = back if self.offset is None else self.offset
        end = 0 if empty else offset + sum(step for step in reach if step > 0) + 1
        storage = end if self.storage is None else self.storage
        if offset < back or end > storage:
            cause = f"a view spans elements {offset - back} to {end - 1} of a storage of {storage}"
            raise Problem(cause, self.storage_column if offset >= back else self.strides_column)
        return View(strides, offset, storage)


def overlaps(shape: Shape, view: View) -> bool:
    """Whether two indexes name one element. A large view is suspect unless its axes nest."""
    if not may_overlap(shape, view):
        return False
    axes = [(abs(step), n) for n, step in zip(shape, view.strides, strict=True) if n > 1]
    size, span = math.prod(shape), sum(step * (n - 1) for step, n in axes)
    if size > _ENUMERABLE or span >= 2**63:
        return True
    return bool(np.unique(sum(np.ix_(*(np.arange(n) * step for step, n in axes)))).size < size)


def layouts(row: Row, present: Sequence[bool], inputs: int) -> list[str]:
    """A layout name for each input and output. Names for the inputs alone leave outputs dense."""
    names = [
        _known(name or "dense")
        for entry in row.parse("layout", entries.words)
        for name in entries.members(entry)
    ]
    if len(names) <= 1:
        return (names or ["dense"]) * len(present)
    if len(names) in (sum(present), sum(present[:inputs])) and len(names) != len(present):
        remaining = iter(names)
        return [next(remaining, "dense") if there else "dense" for there in present]
    if len(names) not in (len(present), inputs):
        raise Problem(f"{len(names)} layouts for {sum(present)} inputs and outputs", "layout")
    return names + ["dense"] * (len(present) - len(names))


def _known(name: str) -> str:
    if name.lower() not in LAYOUTS:
        advice = hint(name, LAYOUTS) or f"; the layouts are {', '.join(LAYOUTS)}"
        raise Problem(f"unknown layout {shown(name)}{advice}", "layout")
    return name.lower()
