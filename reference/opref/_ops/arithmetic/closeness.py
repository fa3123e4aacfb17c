"""Comparisons with a tolerance, of whole tensors, and of neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf, nan
from typing import Any

import numpy as np

from opref._families.elementwise import binary, common_shape
from opref._families.forms import folding
from opref._ops._math import as_computed
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Sample,
    Shape,
    Signature,
    Special,
    Variant,
    operator,
    signatures,
    total,
)
from opref.dtypes import INTEGERS, round_to, widen

_NEGATIVE = Refusal(
    "a tolerance that is negative or NaN",
    lambda a: not (a["rtol"] >= 0 and a["atol"] >= 0),
    {"rtol": -1.0},
)
_BORDER = """\
The verdict on an element is unspecified only if working in float32, with or without a fused \
multiply-add, changes it."""


def _relative(default: float) -> Attr:
    return Attr("rtol", "float", default, "The tolerance, as a share of x2.", samples=(0.5, 0.0))


def _absolute(default: float) -> Attr:
    return Attr("atol", "float", default, "What is added to that.", samples=(1.0, 0.0))


def _verdicts(
    x1: Array, x2: Array, rtol: float, atol: float, decide: Callable[..., Array]
) -> tuple[Array, Array]:
    """What `decide` makes of the distance and the tolerance, and where rounding changes that."""
    x1, x2 = x1.astype(np.float64, copy=False), x2.astype(np.float64, copy=False)
    exact = decide(np.abs(x1 - x2), atol + rtol * np.abs(x2))
    x1, x2 = as_computed(x1), as_computed(x2)
    distance, share = as_computed(np.abs(x1 - x2)), rtol * np.abs(x2)
    fused, apart = (decide(distance, as_computed(atol + s)) for s in (share, as_computed(share)))
    return np.asarray(exact), np.asarray((fused != exact) | (apart != exact))


def _within(gap: Array, most: Array) -> Array:
    return np.asarray((gap <= most) & (gap < inf))


def _same(x1: Array, x2: Array, equal_nan: bool) -> Array:
    return np.asarray((x1 == x2) | (equal_nan & np.isnan(x1) & np.isnan(x2)))


def _close(x1: Array, x2: Array, rtol: float, atol: float, equal_nan: bool) -> Estimate:
    (near, unsure), same = _verdicts(x1, x2, rtol, atol, _within), _same(x1, x2, equal_nan)
    return Estimate(np.asarray(near | same), unspecified=unsure & ~same)


def _narrow_steps(
    x1: Array, x2: Array, *, rtol: float, atol: float, equal_nan: bool, call: Call
) -> Array | Estimate:
    assert call.inputs[0] is not None
    if (dtype := call.inputs[0].dtype) not in ("float16", "bfloat16"):
        return _close(x1, x2, rtol, atol, equal_nan)

    def narrow(x: Array | float) -> Array:
        return widen(round_to(as_computed(x), dtype))

    most = narrow(narrow(atol) + narrow(rtol * np.abs(x2)))
    return np.asarray(_within(narrow(np.abs(x1 - x2)), most) | _same(x1, x2, equal_nan))


@binary(
    "comparison",
    (*FLOATS, "int32"),
    result="bool",
    attrs=(
        _relative(1e-5),
        _absolute(1e-8),
        Attr("equal_nan", "bool", False, "NaN is close to NaN.", samples=(True,)),
    ),
    formula="y = abs(x1 - x2) <= atol + rtol * abs(x2)",
    bound=_BORDER,
    refusals=(_NEGATIVE,),
    specials=(
        Special((nan, nan), False),
        Special((nan, nan), True, {"equal_nan": True}),
        Special((inf, inf), True),
        Special((-inf, inf), False),
        Special((1, inf), False),
    ),
    variants=(
        Variant(
            "narrow_steps", "Each step is rounded to a 16-bit dtype, as in PyTorch.", _narrow_steps
        ),
    ),
    example=Example(([1, 1.25, 2, nan], [1]), {"atol": 0.25}),
)
def is_close(x1: Array, x2: Array, *, rtol: float, atol: float, equal_nan: bool) -> Estimate:
    """Mark where x1 lies within a tolerance of x2. An infinity is close only to itself."""
    return _close(x1, x2, rtol, atol, equal_nan)


def _every_axis(call: Call) -> dict[str, Axes]:
    each = zip(call.inputs.labels, call.inputs, strict=True)
    return {name: tuple(range(len(spec.shape))) for name, spec in each if spec}


@operator(
    Input("x1"),
    Input("x2", "What it should be."),
    outputs=(Output("num"),),
    signatures=signatures("T T -> float32", T=(*FLOATS, "int8", "uint8", "int32")),
    shapes=lambda x1, x2, **_: [common_shape({"x1": x1, "x2": x2})[:0]],
    arrange=lambda shape: [Sample((shape, shape), {"atol": 1.0}), Sample((shape, shape))],
    forms=(folding("... R, ... R", attrs={"atol": 1.0}),),
    family="reduction",
    attrs=(_absolute(1e-5), _relative(1e-3)),
    formula="num = the number of elements with abs(x1 - x2) > atol + rtol * abs(x2)",
    bound=f"{_BORDER} A count above 2**24 has the bound of reduce_sum.",
    constraints=("x1, x2 have one shape.",),
    refusals=(_NEGATIVE,),
    reduces=_every_axis,
    example=Example(([1, 2, 3], [1, 2.5, 4]), {"atol": 0.5}),
    traits=(),
)
def data_compare(x1: Array, x2: Array, *, atol: float, rtol: float) -> Estimate:
    """Count the elements of x1 that are further from x2 than a tolerance.

    A NaN is never counted, and nor is a place where x2 is infinite. No elements give 0.
    """
    far, unsure = _verdicts(x1, x2, rtol, atol, np.greater)
    found = total(far.ravel().astype(np.float64), (0,))
    assert found.error is not None
    count = Estimate(found.value.reshape(()), np.reshape(found.error, ()), 0, signed_zero=False)
    if not unsure.any():
        return count
    least, most = (np.asarray(marks.sum(), np.float64) for marks in (far & ~unsure, far | unsure))
    return replace(count, span=(least, most))


def _often_equal(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Drawn tensors differ everywhere. So a third become equal, and a third but for one element."""
    x, y = inputs
    if x.shape != y.shape or not x.size:
        return inputs
    copy = x.copy()
    if x.size % 16 == 1 < x.size:  # a kernel that skips what follows its last vector must show
        copy.reshape(-1).view(np.uint8)[-x.itemsize] ^= 1
        return [x, copy]
    if (kind := rng.integers(3)) == 0:
        return inputs
    if kind == 1:
        place = rng.choice([0, x.size - 1, rng.integers(x.size)])
        copy.flat[place] = y.flat[place]
    return [x, copy]


def _pairs(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape, shape))
    if len(shape) > 2:  # a kernel reads nothing of these, so few probes are spent on them
        yield Sample((shape, shape[::-1]))
        yield Sample((shape, shape[1:]))


@operator(
    Input("input_x"),
    Input("input_y"),
    outputs=(Output("output_z", "It has one element."),),
    signatures=signatures("T T -> bool", T=(*FLOATS, *INTEGERS, "bool")),
    shapes=lambda input_x, input_y: [(1,)],
    arrange=_pairs,
    forms=(folding("... R, ... R"),),
    family="reduction",
    formula="output_z = all(input_x == input_y)",
    prepare=_often_equal,
    reduces=_every_axis,
    example=Example(([1, 2, 3], [1, 2, 3])),
)
def tensor_equal(input_x: Array, input_y: Array) -> Array:
    """Tell whether two tensors have one shape and equal elements.

    NaN equals nothing, and -0 equals +0. Nothing is broadcast. No elements give true, if the shapes
    agree.
    """
    return np.array([np.array_equal(input_x, input_y)])


def _with_runs(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """About half of the elements repeat the one before."""
    (x,) = inputs
    sources = np.maximum.accumulate(np.arange(x.size) * rng.integers(2, size=x.size))
    return [x.ravel()[sources].reshape(x.shape)]


@operator(
    Input("x"),
    outputs=(Output("y"),),
    signatures=[
        Signature((dtype,), (result,), {"y_dtype": result})
        for dtype in (*FLOATS, *INTEGERS)
        for result in ("int32", "int64")
    ],
    shapes=lambda x, **_: [x.shape],
    arrange=lambda shape: [Sample((shape,))],
    forms=(Form("... N"),),
    family="comparison",
    attrs=(Attr("y_dtype", "dtype", "int32", "The dtype of y.", ("int32", "int64"), ("int64",)),),
    formula="y[i] = 1 if i > 0 and x[i] != x[i - 1], else 0\ni spans the elements of x, row by row",
    prepare=_with_runs,
    example=Example(([3, 3, 5, 5, 3],)),
)
def adjacent_difference(x: Array, *, y_dtype: str) -> Array:
    """Mark each element that differs from the one before it.

    NaN differs from everything, and -0 equals +0.
    """
    flat, y = x.ravel(), np.zeros(x.size, y_dtype)
    y[1:] = flat[1:] != flat[:-1]
    return y.reshape(x.shape)
