"""Distances between the points of two sets."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref._families.observed import observed
from opref._families.plain import plain
from opref._ops.reduction.statistics import p_norm
from opref.bounds._precision import precision
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)

_ROUNDINGS = 6  # a difference, which its square doubles; the square; the sum; and two to spare
_MOST_PAIRS = 1 << 18  # at a time, since all of them can be far larger than the tensors


def _runs(points: int, pairs_each: int) -> Iterator[slice]:
    step = max(_MOST_PAIRS // max(pairs_each, 1), 1)
    return (slice(start, start + step) for start in range(0, max(points, 1), step))


def _nearest(own: Array, other: Array, claimed: Array | None) -> tuple[Array, Array]:
    """Each point's least squared distance, and its index: the `claimed` one, if that will do."""
    across, up = np.abs(own[..., None] - other[:, :, None])
    squares = across * across + up * up
    least, first = squares.min(-1), squares.argmin(-1)
    if claimed is None:
        return least, first
    index = np.clip(claimed, 0, squares.shape[-1] - 1)

    def of_claim(x: Array) -> Array:
        return np.take_along_axis(x, index[..., None], -1)

    slack = 2 * _ROUNDINGS * (precision().u * least + precision().tiny)
    is_near = of_claim(squares)[..., 0] <= least + slack
    # No rounding can part two points that are as far off along both axes, so the first must win.
    is_first = ((across == of_claim(across)) & (up == of_claim(up))).argmax(-1) == index
    return least, np.where(is_near & is_first, index, first)


def _one_way(own: Array, other: Array, claimed: Array | None) -> tuple[Estimate, Estimate]:
    found = [
        _nearest(own[:, :, run], other, None if claimed is None else claimed[:, run])
        for run in _runs(own.shape[2], other[0].size)
    ]
    least, index = (np.concatenate(parts, 1) for parts in zip(*found, strict=True))
    lost = np.isnan(least)
    return (
        Estimate(least, _ROUNDINGS * least, _ROUNDINGS, unspecified=lost),
        Estimate(index, unspecified=lost | np.isinf(least) | overflows(least, _ROUNDINGS)),
    )


@operator(
    Input("xyz1", "The first coordinates of all points, and then the second ones."),
    Input("xyz2", "Likewise, for the other set."),
    outputs=(
        Output("dist1", "The squared distance from each point of xyz1 to the nearest of xyz2."),
        Output("dist2", "Likewise, from xyz2 to xyz1."),
        Output("idx1", "Which point of xyz2 that is."),
        Output("idx2", "Which point of xyz1 that is."),
    ),
    signatures=signatures("T T -> T T int32 int32", T=FLOATS),
    shapes="2 B N, 2 B N -> B N, B N, B N, B N",
    roles={"B": "batch"},
    largest={"N": 1100},
    family="loss",
    formula=(
        "d = (xyz1[0, i] - xyz2[0, j]) ** 2 + (xyz1[1, i] - xyz2[1, j]) ** 2 for each i and j\n"
        "dist1[i] = min(d) over j, idx1[i] = the first j with d == dist1[i]\n"
        "dist2[j] = min(d) over i, idx2[j] = the first i with d == dist2[j]"
    ),
    bound=(
        "A distance may err by 6u relatively. Any point that could then be the nearest passes, "
        "unless an earlier one is just as far off along both axes. Both results are unspecified "
        "for a point that has a distance of NaN, and the index also where all overflow float32."
    ),
    joint=True,
    example=Example(([[[0, 3]], [[0, 4]]], [[[3, 0]], [[3, 1]]])),
    traits=(),
)
def chamfer_distance(xyz1: Array, xyz2: Array, *, call: Call) -> tuple[Estimate, ...]:
    """Find, for each point of two sets in the plane, the nearest point of the other set.

    Each sample of the batch has sets of its own.
    """
    dist1, idx1 = _one_way(xyz1, xyz2, observed(call, 2))
    dist2, idx2 = _one_way(xyz2, xyz1, observed(call, 3))
    return dist1, dist2, idx1, idx2


def _pair_shapes(x1: Spec, x2: Spec, **_: Any) -> list[Shape]:
    if min(len(x1.shape), len(x2.shape)) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise Refused(f"x1 and x2 must hold rows of one length, but are {x1.shape} and {x2.shape}")
    named = {"the batch of x1": x1, "that of x2": x2}
    batch = broadcast_shape({name: Spec(x.shape[:-2], x.dtype) for name, x in named.items()})
    return [(*batch, x1.shape[-2], x2.shape[-2])]


def _pair_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        for batch in dict.fromkeys((shape[:-2], ())):
            yield Sample((shape, (*batch, 3, shape[-1])))


@plain(
    Input("x1", "A point in each row."),
    Input("x2", "Likewise."),
    outputs=[Output("y", "A row for each point of x1, and a column for each of x2.")],
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_pair_shapes,
    arrange=_pair_calls,
    forms=(Form("B P K, B Q K", roles={"B": "batch", "K": "reduced"}, most_work=1 << 20),),
    family="reduction",
    attrs=(Attr("p", "float", 2.0, "The order, as in vector_norm.", (), (1.0, math.inf, 3.0)),),
    formula="y[i, j] = sum(abs(x1[i, k] - x2[j, k]) ** p) ** (1 / p) over k",
    bound="It does not admit expanding the squares into a matrix product, which cancels.",
    constraints=("Both have rank 2 or more, and rows of one length. The leading axes broadcast.",),
    refusals=(Refusal("p < 0, or NaN", lambda a: not a["p"] >= 0, {"p": -1.0}),),
    reduces=lambda call: {
        name: (len(x.shape) - 1,) for name, x in zip(("x1", "x2"), call.inputs, strict=True) if x
    },
    example=Example(([[0, 0], [3, 0]], [[3, 4], [0, 0]])),
    traits=(),
)
def cdist(x1: Any, x2: Any, *, call: Call, p: float) -> Any:
    """Take the distance from each point of one set to each point of another.

    No elements in a point give 0.
    """
    points = x1.shape[-2]
    rows = []
    for run in _runs(points, call.outputs[0].size // points * x1.shape[-1]):
        differences = x1[..., run, None, :] - x2[..., None, :, :]
        rows.append(p_norm(differences, (differences.ndim - 1,), p)[..., 0])
    return np.concatenate(rows, -2)
