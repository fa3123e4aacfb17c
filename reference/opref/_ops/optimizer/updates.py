"""The sums from which graphs build their own updates: assignments and scaled additions."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._ops._math import as_computed, holds_floats
from opref._ops._products import ANY_ORDER, plus, product
from opref._ops.reduction import sums
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    Special,
    elementwise,
    operator,
    signatures,
)

_ASSIGNED = (*FLOATS, "int8", "uint8", "int32", "int64")


@elementwise(
    Input("ref", "The variable."),
    Input("value", "What is added."),
    outputs=(Output("ref", "The new variable.", updates="ref"),),
    dtypes=_ASSIGNED,
    signatures=signatures("float32 H -> float32", H=FLOATS[1:]),
    family="arithmetic",
    formula="ref = ref + value",
    specials=(Special((inf, -inf), nan), Special((-0.0, -0.0), -0.0)),
    ignored=("use_locking",),
    example=Example(([1, 2], [0.5, -1])),
)
def assign_add(ref: Array, value: Array) -> Array:
    """Add to a variable in place. Integers wrap."""
    return np.asarray(ref + value)


@elementwise(
    Input("var", "The variable."),
    Input("value", "What is subtracted."),
    outputs=(Output("var", "The new variable.", updates="var"),),
    dtypes=_ASSIGNED,
    family="arithmetic",
    formula="var = var - value",
    specials=(Special((inf, inf), nan), Special((-0.0, 0), -0.0)),
    ignored=("use_locking",),
    example=Example(([1, 2], [0.5, -1])),
)
def assign_sub(var: Array, value: Array) -> Array:
    """Subtract from a variable in place. Integers wrap."""
    return np.asarray(var - value)


def _scaled_sum(term: Array, factor: Any, x: Array) -> Estimate | Array:
    if holds_floats(x):
        term, factor, x = np.broadcast_arrays(term, factor, x)
        return plus(term, product(factor, x))
    return np.asarray(term + factor * x)


def _bound(term: str, scaled: str) -> str:
    return f"u * (abs({term}) + 3 * abs({scaled})), by counting roundings. {ANY_ORDER}"


def _through_float32(x1: Array, x2: Array, alpha: float) -> Estimate:
    a, b = as_computed(x1.astype(np.float64)), as_computed(x2.astype(np.float64))
    ways = [np.trunc(as_computed(a + term)) for term in (as_computed(alpha * b), alpha * b)]
    if alpha == 1:
        ways.insert(0, x1.astype(np.float64) + x2)
    fits = np.all(np.abs(ways) < 2.0**31, axis=0)
    value, *others = (np.where(fits, way, 0).astype(x1.dtype) for way in ways)
    return Estimate(value, unspecified=~fits, alternatives=tuple(others))


@elementwise(
    "x1",
    "x2",
    dtypes=(*FLOATS, "int32"),
    broadcast=True,
    attrs=(Attr("alpha", "float", None, "The factor on x2.", samples=(0.7, 1.0, -3.0, 0.0)),),
    family="arithmetic",
    formula="y = x1 + alpha * x2",
    bound=_bound("x1", "alpha * x2"),
    specials=(Special((1, inf), nan, {"alpha": 0.0}),),
    example=Example(([1, 2], [4, -2]), {"alpha": 0.5}),
)
def axpy(x1: Array, x2: Array, *, alpha: float) -> Estimate | Array:
    """Add a multiple of x2 to x1.

    Integers are converted to float32, combined with or without a rounding of the product, and
    truncated toward zero. With an alpha of 1 their exact sum passes too. A result that does not
    fit is unspecified.
    """
    return _scaled_sum(x1, alpha, x2) if holds_floats(x1) else _through_float32(x1, x2, alpha)


@elementwise(
    "x1",
    "x2",
    Input("alpha", "The factors on x2."),
    dtypes=(*_ASSIGNED, "bool"),
    broadcast=True,
    family="arithmetic",
    formula="y = x1 + alpha * x2",
    bound=_bound("x1", "alpha * x2"),
    specials=(Special((1, inf, 0), nan),),
    example=Example(([1, 2], [4, -2], [0.5])),
)
def axpy_v2(x1: Array, x2: Array, alpha: Array) -> Estimate | Array:
    """Add a product to x1. Integers wrap, and bools multiply by AND and add by OR."""
    return _scaled_sum(x1, alpha, x2)


_DECAY_INPUTS = (
    Input("x1", "The tensor to scale, such as a weight."),
    Input("x2", "The tensor to add, such as its gradient."),
    Input("x3", "The scale, as a tensor of one element.", scalar=True),
)


@elementwise(
    *_DECAY_INPUTS,
    dtypes=(*FLOATS, "int32", "int16"),
    family="arithmetic",
    formula="y = x1 * x3 + x2",
    bound=_bound("x2", "x1 * x3"),
    specials=(Special((inf, 1, 0), nan),),
    example=Example(([4, -2], [1, 2], [0.5])),
)
def fused_mul_add_n(x1: Array, x2: Array, x3: Array) -> Estimate | Array:
    """Add a multiple of x1 to x2, as weight decay does. Integers wrap."""
    return _scaled_sum(x2, x3.flat[0], x1)


def _with_loss_shapes(x1: Spec, x2: Spec, x3: Spec) -> list[Shape]:
    return [common_shape({"x1": x1, "x2": x2}), ()]


def _with_loss_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, shape, (1,)))


def _axes_of_x1(call: Call) -> dict[str, Axes]:
    return {"x1": tuple(range(len(call.outputs[0].shape)))}


@operator(
    *_DECAY_INPUTS,
    outputs=(Output("y1"), Output("y2", "The loss, a scalar.")),
    signatures=signatures("T T T -> T T", T=("float32", "float16")),
    shapes=_with_loss_shapes,
    arrange=_with_loss_calls,
    forms=(folding("... R, ... R, 1"),),
    reduces=_axes_of_x1,
    family="reduction",
    formula="y1 = x1 * x3 + x2\ny2 = sum(x1 * x1) / 2",
    bound="y1 has the bound of fused_mul_add_n, and y2 that of l2_loss.",
    constraints=("x1, x2 have one shape.",),
    example=Example(([4, -2], [1, 2], [0.5])),
)
def fused_mul_addn_l2loss(x1: Array, x2: Array, x3: Array) -> tuple[Estimate | Array, ...]:
    """Add a multiple of x1 to x2, and also take the l2_loss of x1. No elements give a loss of 0."""
    return _scaled_sum(x2, x3.flat[0], x1), sums.l2_loss.function(x1)
