"""What a training loop measures of all its gradients: their norms, and whether they are finite."""

from math import inf
from typing import Any

import numpy as np

from opref._families.reduction import reshaped
from opref._ops._math import ROUNDED_ONCE, rounded_once
from opref._ops.foreach._lists import foreach
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Axes,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Spec,
    signatures,
    total,
)


def _euclidean(x: Array) -> Estimate:
    squares, compute = total(x * x, (0,), roundings=1), precision()
    assert squares.error is not None
    doubt = squares.error * compute.u + squares.underflow * compute.tiny
    root, least = np.sqrt(squares.value), np.sqrt(np.maximum(squares.value - doubt, 0))
    moved = np.fmin(doubt / (root + least), np.sqrt(doubt))
    overflowed = tuple(map(np.sqrt, squares.alternatives))
    return Estimate(root, moved / compute.u + 10 * root, signed_zero=False, alternatives=overflowed)


def _norm(x: Array, order: Any) -> Estimate | Array:
    if order == inf:
        return np.asarray(np.max(np.abs(x), initial=0, keepdims=True))
    return total(np.abs(x), (0,)) if 1 <= order < 2 else _euclidean(x)


def _all_axes(call: Call) -> dict[str, Axes]:
    members = zip(call.inputs.labels, call.inputs.nested[0], strict=False)
    return {label: tuple(range(len(spec.shape))) for label, spec in members}


@foreach(
    Input("x", "The tensors.", many=True),
    Input("scalar", "The order of the norm: 1, 2 or infinity.", scalar=True, domain=(1, 2)),
    outputs=(Output("y", "The norm of each tensor, with the shape (1,).", many=True),),
    signatures=signatures("T P -> T", P=("float32", "int64"), T=FLOATS),
    shapes=lambda x, scalar: [[(1,)] * len(x)],
    forms=tuple(
        Form("[R, K], 1", roles={"R": "reduced"}, name=f"order-{p}", values={"scalar": [p]})
        for p in (2, 1)
    ),
    reduces=_all_axes,
    formula=(
        "y[i] = max(abs(x[i])) if scalar = inf, sum(abs(x[i])) if trunc(scalar) = 1, "
        "else sqrt(sum(x[i] * x[i]))"
    ),
    bound=(
        "The largest magnitude is exact, and the sums have the bound of reduce_sum, with one more "
        "rounding for a square. The root may move as far as that moves it, and by 10u more: 6u of "
        "its own, and 4u for a kernel that scales the elements first. So squares may underflow, "
        "and infinity passes where their sum overflows float32."
    ),
    example=Example(([[3, -4], [-2]], [2])),
)
def foreach_norm(x: list[Array], scalar: Array) -> list[Estimate | Array]:
    """Take the norm of each tensor of a list, over all its elements.

    As in CANN, any order other than 1 or infinity counts as 2. No elements give 0.
    """
    return [reshaped(_norm(member.ravel(), scalar.flat[0]), (1,)) for member in x]


def _unscaled_shapes(scaled_grads: list[Spec], found_inf: Spec, inv_scale: Spec) -> list[Any]:
    if found_inf.size != 1:
        raise Refused(f"found_inf must have one element, but is {found_inf.shape}")
    return [[member.shape for member in scaled_grads], found_inf.shape]


@foreach(
    Input("scaled_grads", "The gradients of the scaled loss.", many=True),
    # Never 1 by chance, which would hide a miss, and not always 0, which would hide a reset.
    Input("found_inf", "The flag that earlier calls left.", domain=(0, 0.5)),
    Input("inv_scale", "The reciprocal of the loss scale.", scalar=True, domain=(0.001, 2)),
    outputs=(
        Output("scaled_grads", "The gradients, unscaled.", many=True, updates="scaled_grads"),
        Output("found_inf", "The new flag.", updates="found_inf"),
    ),
    signatures=signatures("T float32 float32 -> T float32", T=FLOATS),
    shapes=_unscaled_shapes,
    formula=(
        "found_inf = 1 if any element of scaled_grads is infinite or NaN, else found_inf\n"
        "scaled_grads[i] = scaled_grads[i] * inv_scale"
    ),
    bound=f"{ROUNDED_ONCE} The flag is exact.",
    constraints=("found_inf has one element.",),
    ignored=("inf_or_nan",),
    example=Example(([[8, 16], [inf]], [0], [0.125])),
)
def foreach_non_finite_check_and_unscale(
    scaled_grads: list[Array], found_inf: Array, inv_scale: Array
) -> tuple[list[Estimate], Array]:
    """Undo a loss scale in place, and raise a flag if any gradient is infinite or NaN.

    The gradients are tested before they are unscaled. The flag is never cleared.
    """
    finite = all(np.isfinite(member).all() for member in scaled_grads)
    unscaled = [rounded_once(np.asarray(member * inv_scale.flat[0])) for member in scaled_grads]
    return unscaled, found_inf if finite else np.ones_like(found_inf)
