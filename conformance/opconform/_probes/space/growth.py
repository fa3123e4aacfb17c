"""Finds the dimensions in which a reference needs memory by the square, as self-attention does.

It looks at the shapes of the reference's arrays. `tracemalloc` will not do: it counts every
thread's memory, and stopping it can crash another thread of the program that calls `verify`.
"""

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np

from opconform._data import draw
from opconform._model.case import Case
from opref import Operator
from opref.dtypes import Shape

TRIAL_SIZES = (67, 131, 259)  # unlike the lengths that a reference may have fixed
_MOST_PAIRS_PER_ELEMENT = 16  # a table with an element for each pair of tiles is harmless


def is_quadratic(op: Operator, trials: Mapping[int, Case]) -> bool:
    """Whether two axes of some array follow the dimension. `trials` has a case for each size."""
    try:
        op.evaluate(*draw(trials[min(trials)], op, 0))  # a first call may make tables of its own
        seen = {size: _shapes_used(op, case) for size, case in trials.items()}
    except Exception:  # the probes will say why the reference fails
        return False
    fixed = set.intersection(*({n for shape in shapes for n in shape} for shapes in seen.values()))
    for size, shapes in seen.items():
        for shape in shapes:
            varying = sorted(n for n in shape if n not in fixed)
            if len(varying) > 1 and _MOST_PAIRS_PER_ELEMENT * varying[-1] * varying[-2] >= size**2:
                return True
    return False


class _Announced(np.ndarray[Any, Any]):
    """Its results pass through a Python call, so that ``q @ k.T`` shows in ``q @ k.T @ v``."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(_Announced)


def _shapes_used(op: Operator, case: Case) -> set[Shape]:
    """Of the arrays that any Python function holds or gives as it returns, in this thread."""
    call, inputs = draw(case, op, 0)
    announced = inputs.like(None if x is None else x.view(_Announced) for x in inputs)
    shapes: set[Shape] = set()

    def watch(frame: FrameType, event: str, result: Any) -> Any:
        frame.f_trace_lines = False
        if event == "return":
            held = (result, *frame.f_locals.values())
            shapes.update(x.shape for x in held if issubclass(type(x), np.ndarray))
        return watch

    debugger = sys.gettrace()
    sys.settrace(watch)
    try:
        op.evaluate(call, announced)
    finally:
        sys.settrace(debugger)
    return shapes
