"""CANN's vector norms, which never fall below an epsilon, and the gradient of dividing by one."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opref._families.axes import AXES_RULE, axis_lists, resolve_axes, single_axes
from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.elementwise import common_shape
from opref._families.forms import along_axes
from opref._families.plain import plain
from opref._families.reduction import reduced_shape
from opref._ops.reduction.statistics import p_norm
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Call,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    Variant,
    elementwise,
    signatures,
)

# CANN writes an infinite order as the greatest or the least int32. A float rounds the first up.
_INFINITE = {2**31 - 1: math.inf, 2**31: math.inf, -(2**31): -math.inf}
_LEAST_IN_FLOAT16 = 1e-7
_EPSILON = Attr(
    "epsilon",
    "float",
    1e-12,
    "The least result. In float16, one above 0 counts as 1e-7 at least.",
    samples=(0.0, 1.5),
)
_NEGATIVE = Refusal("epsilon < 0, or NaN", lambda a: not a["epsilon"] >= 0, {"epsilon": -1.0})


def _least(call: Call) -> float:
    epsilon: float = call.attrs["epsilon"]
    would_vanish = epsilon > 0 and call.outputs[0].dtype == "float16"
    return max(epsilon, _LEAST_IN_FLOAT16) if would_vanish else epsilon


def _axes(shape: Shape, listed: Axes) -> Axes:
    named = {axis for each in listed for axis in resolve_axes(each, len(shape))}
    return tuple(sorted(named or range(len(shape))))


def _norm_axes(call: Call) -> dict[str, Axes]:
    assert call.inputs[0]
    return {"x": _axes(call.inputs[0].shape, call.attrs["axes"])}


def _norm_calls(shape: Shape) -> Iterator[Sample]:
    for i, axes in enumerate((*axis_lists(len(shape)), ())):
        yield Sample((shape,), {"axes": axes, "keepdim": i % 2 == 1})


def _norm(x: Any, *, call: Call, p: float, axes: Axes, reads_int32: bool, **_: Any) -> Any:
    order = _INFINITE.get(int(p), p) if reads_int32 and math.isfinite(p) else p
    norm = p_norm(x, _axes(x.shape, axes), order)
    return np.maximum(norm, _least(call)).reshape(call.outputs[0].shape)


@plain(
    Input("x"),
    outputs=[Output("y")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=lambda x, **a: [reduced_shape(x.shape, _axes(x.shape, a["axes"]), keep=a["keepdim"])],
    arrange=_norm_calls,
    forms=along_axes(lambda shape, axes: {"shapes": shape, "attrs": {"axes": axes}}, several=True),
    family="reduction",
    attrs=(
        Attr(
            "p",
            "float",
            2.0,
            "The order, as in vector_norm. The ends of int32 stand for inf and -inf.",
            samples=(1.0, math.inf, 3.0, -math.inf),
        ),
        Attr("axes", "ints", (), "The axes to reduce. An empty list means all of them."),
        Attr("keepdim", "bool", False, "Keep the reduced axes, with length 1."),
        _EPSILON,
    ),
    formula="y = max(sum(abs(x) ** p) ** (1 / p), epsilon) over axes",
    constraints=("Axes lie in [-rank, rank), and may repeat. A scalar takes 0 and -1.",),
    refusals=(Refusal("a p that is NaN", lambda a: math.isnan(a["p"]), {"p": math.nan}), _NEGATIVE),
    variants=(
        Variant(
            "finite_orders",
            "The ends of int32 are orders like any other, whose powers overflow.",
            partial(_norm, reads_int32=False),
        ),
    ),
    reduces=_norm_axes,
    example=Example(([[3, -4], [0, 0]],), {"axes": (1,), "epsilon": 0.5}),
    traits=(),
)
def lp_norm_v2(x: Any, *, call: Call, **attrs: Any) -> Any:
    """Take the vector_norm along the given axes, or epsilon if that is more.

    No elements give the norm that vector_norm has for them, or epsilon.
    """
    return _norm(x, call=call, reads_int32=True, **attrs)


@derived_bound
def _root(x: Any, p: int, least: float) -> Any:
    return np.maximum(x if p == 1 or p in _INFINITE else np.maximum(x, 0) ** (1 / p), least)


@elementwise(
    Input("x", "A sum of powers.", domain=(0, 10)),
    family="normalisation",
    attrs=(
        Attr(
            "p",
            "int",
            2,
            "The order. The ends of int32 stand for inf and -inf, and act as 1 does.",
            samples=(1, 3, 10, -2),
        ),
        _EPSILON,
    ),
    formula="y = max(max(x, 0) ** (1 / p), epsilon)",
    bound=DERIVED,
    refusals=(Refusal("p == 0", lambda a: a["p"] == 0, {"p": 0}), _NEGATIVE),
    boundaries={"x": (0,)},
    example=Example(([25, 0, 0.25],), {"epsilon": 0.125}),
    traits=(),
)
def lp_norm_update(x: Array, *, call: Call, p: int, **_: Any) -> Any:
    """Finish a vector norm: take the root of a sum of powers, or epsilon if that is more."""
    return _root(x, p, _least(call))


def _one_axis(shape: Shape, dim: Axes) -> Axes:
    if len(dim) > 1:
        raise Refused(f"dim must name one axis, not {len(dim)}")
    return resolve_axes(dim or (1,), len(shape))


def _grad_shapes(x: Spec, y: Spec, dy: Spec, *, dim: Axes, **_: Any) -> list[Shape]:
    _one_axis(x.shape, dim)
    return [common_shape({"x": x, "y": y, "dy": dy})]


@plain(
    Input("x", "The forward input."),
    Input("y", "The forward output.", domain=(-1, 1)),
    Input("dy", "The incoming gradient."),
    outputs=[Output("dx")],
    signatures=signatures("T T T -> T", T=FLOATS[:2]),
    shapes=_grad_shapes,
    arrange=lambda s: [Sample((s, s, s), {"dim": (axis,)}) for axis in single_axes(len(s))],
    forms=along_axes(
        lambda s, axes: {"shapes": f"{s}, {s}, {s}", "attrs": {"dim": axes}}, several=False
    ),
    family="normalisation",
    attrs=(
        Attr("dim", "ints", (1,), "The one axis of a slice. An empty list means axis 1."),
        Attr("eps", "float", 1e-4, "The least divisor.", samples=(1e-12, 3.0)),
    ),
    formula="dx = (dy - y * sum(y * dy)) / max(sqrt(sum(x * x)), eps) over each slice",
    constraints=("x, y and dy have one shape.", AXES_RULE),
    reduces=lambda call: dict.fromkeys(
        ("x", "y", "dy"), _one_axis(call.outputs[0].shape, call.attrs["dim"])
    ),
    example=Example(([[0, 4]], [[0, 1]], [[1, 1]])),
    traits=(),
)
def l2_normalize_grad(x: Any, y: Any, dy: Any, *, dim: Axes, eps: float) -> Any:
    """Carry a gradient back through lp_normalize of the order 2.

    It is the derivative only where the norm exceeds eps, since it keeps the second term below that.
    """
    axes = _one_axis(x.shape, dim)
    return (dy - y * np.sum(y * dy, axes, keepdims=True)) / np.maximum(p_norm(x, axes, 2), eps)
