"""Reductions that also give what they find on the way: an extreme's position, or the mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, axis_lists, resolve_axes, single_axes
from opref._families.forms import along_axes
from opref._families.general import Declarer
from opref._families.reduction import (
    INDEX_DTYPES,
    NONEMPTY_RULE,
    lacks_elements,
    reduced_shape,
    reshaped,
)
from opref._ops.reduction.extremes import extreme_of
from opref._ops.reduction.statistics import deviation_of, variance_of
from opref.bounds._sums import sum_overflows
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
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    average,
    operator,
    signatures,
)

_KEEP = "Keep the reduced axes, with length 1."


def _rank(call: Call) -> int:
    assert call.inputs[0] is not None
    return len(call.inputs[0].shape)


def _position_shapes(x: Spec, *, dimension: int, keep_dims: bool, indice_dtype: str) -> list[Shape]:
    axes = resolve_axes(dimension, len(x.shape))
    if indice_dtype == "int32" and axes and x.shape[axes[0]] > 2**31:
        raise Refused(f"an axis of {x.shape[axes[0]]} elements needs the indice_dtype int64")
    return [reduced_shape(x.shape, axes, keep=keep_dims, needs_elements=True)] * 2


def _searches(shape: Shape) -> Iterator[Sample]:
    for i, axis in enumerate(single_axes(len(shape))):
        if not lacks_elements(shape, resolve_axes(axis, len(shape))):
            yield Sample((shape,), {"dimension": axis, "keep_dims": i % 2 == 1})


def _with_value(name: str) -> Declarer:
    return operator(
        Input("x"),
        outputs=(Output("indice", "The positions."), Output("values", "The elements there.")),
        signatures=[
            Signature((dtype,), (index, dtype), {"indice_dtype": index})
            for dtype in (*FLOATS, "int32", "int64")
            for index in INDEX_DTYPES
        ],
        shapes=_position_shapes,
        arrange=_searches,
        forms=along_axes(
            lambda x, axes: {"shapes": x, "attrs": {"dimension": axes[0]}},
            several=False,
            needs_elements=True,
        ),
        family="reduction",
        attrs=(
            Attr("dimension", "int", None, "The axis to search; -1 is the last.", samples=(-1,)),
            Attr("keep_dims", "bool", False, _KEEP, samples=(True,)),
            Attr("indice_dtype", "dtype", "int32", "That of indice.", INDEX_DTYPES, ("int64",)),
        ),
        formula=f"values = {name}(x) along dimension\nindice = the lowest i with x[i] == values",
        bound="Exact. Of -0 and +0, either may be the value.",
        constraints=(
            "indice_dtype can hold every index along dimension.",
            AXES_RULE,
            NONEMPTY_RULE,
        ),
        reduces=lambda call: {"x": resolve_axes(call.attrs["dimension"], _rank(call))},
        example=Example(([[1, 5, 5], [4, 2, 2]],), {"dimension": 1}),
    )


def _found(search: Callable[..., Any], choose: np.ufunc, x: Array, call: Call) -> tuple[Any, Any]:
    axes, indice = resolve_axes(call.attrs["dimension"], x.ndim), call.outputs[0]
    positions = np.asarray(search(x, *axes), indice.dtype).reshape(indice.shape)
    return positions, reshaped(extreme_of(choose, x, axes), indice.shape)


@_with_value("max")
def arg_max_with_value(x: Array, *, call: Call, **_: Any) -> tuple[Any, Any]:
    """Find the largest element along one axis, and its position.

    The lowest index wins a tie, and -0 ties with +0. NaN beats every number; the first NaN wins.
    """
    return _found(np.argmax, np.maximum, x, call)


@_with_value("min")
def arg_min_with_value(x: Array, *, call: Call, **_: Any) -> tuple[Any, Any]:
    """Find the smallest element along one axis, and its position.

    The lowest index wins a tie, and -0 ties with +0. NaN beats every number; the first NaN wins.
    """
    return _found(np.argmin, np.minimum, x, call)


def _axes(dim: Sequence[int], rank: int) -> Axes:
    return resolve_axes(dim, rank) if dim else tuple(range(rank))


def _spread_shapes(x: Spec, *, dim: Sequence[int], keepdim: bool, **_: Any) -> list[Shape]:
    return [reduced_shape(x.shape, _axes(dim, len(x.shape)), keep=keepdim)] * 2


def _spread_calls(shape: Shape) -> Iterator[Sample]:
    for i, axes in enumerate([*axis_lists(len(shape)), ()]):
        yield Sample((shape,), {"dim": axes, "keepdim": i % 2 == 1})


def _with_mean(result: str, meaning: str, core: str) -> Declarer:
    correction = "Taken from the count of elements: 1 is Bessel's correction."
    return operator(
        Input("x"),
        outputs=(Output(result), Output("mean", optional=True, partial=True)),
        signatures=signatures("T -> T T", T=FLOATS),
        shapes=_spread_shapes,
        arrange=_spread_calls,
        forms=along_axes(lambda x, axes: {"shapes": x, "attrs": {"dim": axes}}, several=True),
        family="reduction",
        attrs=(
            Attr("dim", "ints", (), "The axes to reduce. An empty list reduces everything."),
            Attr("correction", "int", 1, correction, samples=(0, 2)),
            Attr("keepdim", "bool", False, _KEEP, samples=(True,)),
            Attr("is_mean_out", "bool", True, "If False, mean is unspecified.", samples=(False,)),
        ),
        formula=(
            "K = number of elements in a slice\nmean = avg(x) over dim\n"
            f"v = sum((x - mean) ** 2) / max(K - correction, 0) over dim\n{result} = {meaning}"
        ),
        bound=(
            f"Those of the operators {core} and reduce_mean. The mean is unspecified where its sum "
            "may overflow float32, and an infinite one may be NaN, as a running mean is."
        ),
        constraints=(AXES_RULE,),
        reduces=lambda call: {"x": _axes(call.attrs["dim"], _rank(call))},
        example=Example(([[1, 2, 3], [40000, 40002, 40004]],), {"dim": (1,)}),
        sums_apart=True,
        traits=(),
    )


def _spread(core: Callable[[Array, Axes, int], Estimate], x: Array, call: Call) -> tuple[Any, Any]:
    axes, shape = _axes(call.attrs["dim"], x.ndim), call.outputs[0].shape
    mean = average(x, axes)
    mean = replace(
        mean,
        unspecified=sum_overflows(x, axes) | (not call.attrs["is_mean_out"]),
        alternatives=(np.where(np.isinf(mean.value), np.nan, mean.value),),
    )
    return reshaped(core(x, axes, call.attrs["correction"]), shape), reshaped(mean, shape)


@_with_mean("var", "v", "variance")
def reduce_var(x: Array, *, call: Call, **_: Any) -> tuple[Any, Any]:
    """Take the variance and the mean along some axes. No elements give NaN."""
    return _spread(variance_of, x, call)


@_with_mean("std", "sqrt(v)", "std")
def reduce_std_v2(x: Array, *, call: Call, **_: Any) -> tuple[Any, Any]:
    """Take the standard deviation and the mean along some axes. No elements give NaN."""
    return _spread(deviation_of, x, call)
