"""Operators that pack the elements that a mask marks, or unpack into them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops.indexing._moving import MOVED, moving
from opref.declare import (
    Array,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
)

_TABLE = [[1, 2, 3], [4, 5, 6]]
_TAKEN = (*MOVED, "int16")
_UPDATES = Input("updates", "The new values, row by row, in any shape.")
_FORMULA = "y = x\ny[k] = updates[j], where k is the place of element j of those with mask"
_BOUND = "Exact. If there are fewer updates than marks, all is unspecified."
_FITS = "mask broadcasts to the shape of x."


def _together(x: Spec, mask: Spec) -> Shape:
    try:
        return np.broadcast_shapes(x.shape, mask.shape)
    except ValueError:
        raise Refused(f"x {x.shape} and mask {mask.shape} do not broadcast") from None


def _masks(shape: Shape) -> list[Shape]:
    others = (shape[-1:], (*shape[:-1], 1)) if len(shape) > 1 else ()
    return [shape, *others]


@moving(
    Input("x"),
    Input("mask", "Which elements are kept.", domain=(0, 1)),
    output=Output("y", "A vector.", data_dependent=True),
    dtypes="T bool -> T",
    also=("int16", "uint16", "uint32", "uint64"),
    shapes=lambda x, mask: [(math.prod(_together(x, mask)),)],
    arrange=lambda shape: [Sample((shape, mask)) for mask in _masks(shape)],
    forms=(Form("M N, M N"),),
    formula="y = those elements of x with mask, row by row",
    constraints=("x and mask broadcast together.",),
    example=Example((_TABLE, [[1, 0, 1], [0, 1, 0]])),
)
def masked_select_v3(x: Array, mask: Array) -> Array:
    """Keep the elements of x that a mask marks, in their order."""
    x, mask = np.broadcast_arrays(x, mask)
    return np.asarray(x[mask])


def _scatter_shapes(x: Spec, mask: Spec, *_: Spec) -> list[Shape]:
    if _together(x, mask) != x.shape:
        raise Refused(f"mask is {mask.shape}, but must broadcast to x {x.shape}")
    return [x.shape]


def _few_enough(x: Array, mask: Array, updates: Array) -> Array:
    """The mask without the marks for which no updates are left."""
    each = max(x.size // max(mask.size, 1), 1)
    return np.asarray(mask & (_counts(mask) <= updates.size // each))


def _counts(mask: Array) -> Array:
    return np.cumsum(mask).reshape(mask.shape)


def _unpacked(x: Array, mask: Array, updates: Array) -> Estimate:
    places, y = np.flatnonzero(np.broadcast_to(mask, x.shape)), x.flatten()
    y[places[: updates.size]] = updates.ravel()[: places.size]
    return Estimate(y.reshape(x.shape), unspecified=places.size > updates.size)


@moving(
    Input("x"),
    Input("mask", "Which elements are replaced.", domain=(0, 1)),
    _UPDATES,
    dtypes="T bool T -> T",
    taken=_TAKEN,
    shapes=_scatter_shapes,
    arrange=lambda shape: [Sample((shape, mask, shape)) for mask in _masks(shape)],
    forms=(Form("M N, M N, M*N"),),
    formula=_FORMULA,
    bound=_BOUND,
    constraints=(_FITS,),
    prepare=lambda _, given, rng: [given[0], _few_enough(*given), given[2]],
    example=Example((_TABLE, [[1, 0, 1], [0, 1, 0]], [10, 20, 30, 40])),
)
def masked_scatter(x: Array, mask: Array, updates: Array) -> Estimate:
    """Replace the elements of x that a mask marks with the first updates, one after another."""
    return _unpacked(x, mask, updates)


def _position_shapes(x: Spec, mask: Spec, position: Spec, _: Spec) -> list[Shape]:
    if position.shape != mask.shape:
        raise Refused(f"position is {position.shape}, but mask is {mask.shape}")
    return _scatter_shapes(x, mask)


def _with_counts(_: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, mask, _position, updates = inputs
    mask = _few_enough(x, mask, updates)
    return [x, mask, _counts(mask), updates]


@moving(
    Input("x"),
    Input("mask", "Which elements are replaced.", domain=(0, 1), distinct=True),
    Input("position", "The running sum of mask, row by row.", distinct=True),
    _UPDATES,
    output=Output("y", "What x holds afterwards.", updates="x"),
    dtypes="T bool int64 T -> T",
    taken=_TAKEN,
    shapes=_position_shapes,
    arrange=lambda shape: [Sample((shape, mask, mask, shape)) for mask in _masks(shape)],
    forms=(Form("M N, M N, M N, M*N"),),
    formula=_FORMULA,
    bound=f"{_BOUND} So it is if position is not the running sum.",
    constraints=(_FITS, "position has the shape of mask."),
    prepare=_with_counts,
    example=Example((_TABLE, [1, 0, 1], [1, 1, 2], [10, 20, 30, 40])),
)
def masked_scatter_with_position(
    x: Array, mask: Array, position: Array, updates: Array
) -> Estimate:
    """Do as masked_scatter does, in place, given the running sum of the mask."""
    y = _unpacked(x, mask, updates)
    return y if np.array_equal(position, _counts(mask)) else replace(y, unspecified=True)
