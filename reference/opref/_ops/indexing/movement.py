"""Operators that move elements without changing them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.complex import also_complex
from opref._ops._axes import axis_of, check_count
from opref._ops.indexing._moving import EXACT, with_axis
from opref.declare import (
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Indices,
    Input,
    Output,
    Permutation,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)
from opref.dtypes import REALS
from opref.spec import MAX_RANK

_INDEX = ("int32", "int64")


def _values(const: Spec) -> list[int]:
    return [int(value) for value in np.ravel(np.asarray(const.value))]


def _concat_shapes(x: list[Spec], *, concat_dim: int, N: int) -> list[Shape]:
    check_count(N, 1, x)
    first = x[0].shape
    axis = axis_of("concat_dim", concat_dim, len(first))
    for i, member in enumerate(x):
        if len(member.shape) != len(first) or with_axis(member.shape, axis) != with_axis(
            first, axis
        ):
            raise Refused(
                f"x[0] is {first} and x[{i}] is {member.shape}, but only axis {axis} may differ"
            )
    return [with_axis(first, axis, sum(member.shape[axis] for member in x))]


def _concat_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    for axis in range(rank):
        yield Sample((shape, shape), {"concat_dim": axis, "N": 2})
        uneven = (
            shape,
            with_axis(shape, axis, 0),
            with_axis(shape, axis, 1),
            with_axis(shape, axis, 2),
        )
        yield Sample(uneven, {"concat_dim": axis - rank})
    if rank:
        yield Sample((shape,), {"concat_dim": 0})


@also_complex()
@operator(
    Input("x", "The tensors to join.", many=True),
    outputs=(Output("y"),),
    signatures=signatures("T -> T", T=REALS),
    shapes=_concat_shapes,
    arrange=_concat_calls,
    forms=(
        Form("[M K, M L]", name="last", attrs={"concat_dim": -1, "N": 2}),
        Form("[K M, L M]", name="first", attrs={"concat_dim": 0, "N": 2}),
        Form("[B K M, B L M, B K M]", name="middle", attrs={"concat_dim": 1, "N": 3}),
    ),
    attrs=(
        Attr("concat_dim", "int", None, "The axis to join along; -1 is the last.", samples=(0,)),
        Attr("N", "int", 1, "The number of tensors. Left at 1, they are counted."),
    ),
    family="indexing",
    formula="y = x[0], x[1], ... one after another along concat_dim",
    bound=EXACT,
    constraints=("The tensors have rank 1 or more, and agree in every axis but concat_dim.",),
    example=Example(([[[1, 2], [3, 4]], [[5], [6]]],), {"concat_dim": 1}),
)
def concat_d(x: list[Array], *, concat_dim: int, **_: Any) -> Array:
    """Join a list of tensors along an axis."""
    return np.concatenate(x, axis=concat_dim)


def _transpose_shapes(x: Spec, perm: Spec) -> list[Shape]:
    rank, listed = len(x.shape), _values(perm)
    axes = [axis_of("an entry of perm", axis, rank) for axis in listed]
    if len(perm.shape) > 1 or sorted(axes) != list(range(rank)):
        raise Refused(f"perm must list each of the {rank} axes once, but is {listed}")
    return [tuple(x.shape[axis] for axis in axes)]


def _transpose_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    axes = tuple(range(rank))
    rotations = [axes[i:] + axes[:i] for i in range(rank)]
    swapped = axes[:2][::-1] + axes[2:]
    negative = tuple(axis - rank for axis in axes[:-2] + axes[-2:][::-1])
    for perm in dict.fromkeys([axes[::-1], swapped, negative, *rotations]):
        yield Sample((shape, (rank,)), values={"perm": list(perm)})


@also_complex()
@operator(
    Input("x"),
    Input("perm", "For each axis of y, the axis of x that it is.", const=True, holds=Permutation()),
    outputs=(Output("y"),),
    signatures=signatures("T I -> T", I=_INDEX, T=REALS),
    shapes=_transpose_shapes,
    arrange=_transpose_calls,
    forms=(
        Form("M N, 2", name="10", values={"perm": (1, 0)}),
        Form("B M N, 3", name="021", values={"perm": (0, 2, 1)}),
        Form("B M N, 3", name="102", values={"perm": (1, 0, 2)}),
        Form("B M N, 3", name="210", values={"perm": (2, 1, 0)}),
        Form("B H M N, 4", name="0213", values={"perm": (0, 2, 1, 3)}),
    ),
    family="indexing",
    formula="axis i of y is axis perm[i] of x",
    bound=EXACT,
    constraints=("perm lists each axis of x once. Negative entries count from the end.",),
    example=Example(([[1, 2, 3], [4, 5, 6]], [1, 0])),
)
def transpose(x: Array, perm: Array) -> Array:
    """Reorder the axes of x."""
    return x.transpose(perm.ravel())


def _gather_axes(x: Shape, indices: Shape, axis: list[int], batch_dims: int) -> tuple[int, int]:
    if len(axis) != 1:
        raise Refused(f"axis must hold one value, but holds {len(axis)}")
    along = axis_of("axis", axis[0], len(x))
    shared = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if not 0 <= shared <= min(along, len(indices)):
        raise Refused(
            f"batch_dims is {batch_dims}, but may exceed neither the axis, {along}, "
            f"nor the rank of indices, {len(indices)}"
        )
    return along, shared


def _gather_shapes(x: Spec, indices: Spec, axis: Spec, *, batch_dims: int, **_: Any) -> list[Shape]:
    along, shared = _gather_axes(x.shape, indices.shape, _values(axis), batch_dims)
    if x.shape[:shared] != indices.shape[:shared]:
        raise Refused(f"x is {x.shape} and indices is {indices.shape}: their batch axes differ")
    shape = with_axis(x.shape, along, *indices.shape[shared:])
    if len(shape) > MAX_RANK:
        raise Refused(f"y would have rank {len(shape)}; the most is {MAX_RANK}")
    return [shape]


def _gather_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    for axis, size in enumerate(shape):
        few = min(size, 3)  # an empty axis has no valid index
        yield Sample((shape, (size,), (1,)), values={"axis": [axis]})
        yield Sample(
            (shape, (2, few) if rank < MAX_RANK else (few,), ()),
            {"negative_index_support": True},
            {"axis": axis - rank},
        )
        if axis:
            batch = {"batch_dims": axis if axis % 2 else -1}
            yield Sample((shape, (*shape[:axis], few), (1,)), batch, {"axis": [axis]})
    if rank and shape[-1]:
        yield Sample((shape, (), (1,)), values={"axis": [-1]})


def _gather_form(name: str, shapes: str, axis: int, batch_dims: int = 0) -> Form:
    attrs = {"batch_dims": batch_dims}
    return Form(f"{shapes}, 1", "V >= 1", name=name, attrs=attrs, values={"axis": [axis]})


def _valid_indices(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    x, indices, axis = inputs
    length = min(x.shape[int(axis.flat[0])], np.iinfo(indices.dtype).max)
    low = -length if call.attrs["negative_index_support"] else 0
    return [x, rng.integers(low, max(length, 1), indices.shape, indices.dtype), axis]


@operator(
    Input("x", "The tensor to take slices of."),
    Input("indices", "Positions along the axis.", holds=Indices("V")),
    Input("axis", "The axis of x that is indexed; -1 is the last.", const=True),
    outputs=(Output("y", "Of shape x.shape[:axis] + indices.shape[b:] + x.shape[axis + 1:]."),),
    signatures=signatures("T I J -> T", J=_INDEX, I=_INDEX, T=REALS),
    shapes=_gather_shapes,
    arrange=_gather_calls,
    forms=(
        _gather_form("rows", "V N, K", 0),
        _gather_form("columns", "M V, K", -1),
        _gather_form("middle", "M V N, K", 1),
        _gather_form("table", "V N, M K", 0),
        _gather_form("batched", "M V N, M K", 1, batch_dims=1),
    ),
    attrs=(
        Attr(
            "batch_dims",
            "int",
            0,
            "b: how many leading axes x and indices share. If negative, indices' rank is added.",
        ),
        Attr("negative_index_support", "bool", False, "Negative indices count from the end."),
    ),
    family="indexing",
    formula=(
        "y[p, q, j, r] = x[p, q, indices[p, j], r]\n"
        "p spans the first batch_dims axes, which x and indices share\n"
        "q spans the other axes of x before axis, and r spans those after it\n"
        "j spans the other axes of indices"
    ),
    bound="Exact: elements are copied. The result for an index out of range is unspecified.",
    constraints=(
        "axis holds one value, and b exceeds neither it nor the rank of indices.",
        "x and indices agree in their first b axes.",
    ),
    prepare=_valid_indices,
    ignored=("axis_dict",),
    example=Example(([[1, 2], [3, 4], [5, 6]], [2, 0], 0)),
)
def gather_v2(
    x: Array, indices: Array, axis: Array, *, batch_dims: int, negative_index_support: bool
) -> Estimate:
    """Take the slices of x that indices names along an axis.

    An index out of range must not make a kernel read outside x. The reference gives 0 for it.
    """
    along, shared = _gather_axes(x.shape, indices.shape, [int(axis.flat[0])], batch_dims)
    length, own = x.shape[along], indices.shape[shared:]
    shape = with_axis(x.shape, along, *own)
    if length == 0:
        return Estimate(np.zeros(shape, x.dtype), unspecified=True)
    at = indices.astype(np.int64)
    if negative_index_support:
        at = np.where(at < 0, at + length, at)
    # The indices as one axis at the place of the one that they index.
    between, after = (1,) * (along - shared), (1,) * (x.ndim - along - 1)
    at = at.reshape(*x.shape[:shared], *between, int(np.prod(own)), *after)
    outside = (at < 0) | (at >= length)
    taken = np.take_along_axis(x, np.where(outside, 0, at), along)
    if not outside.any():
        return Estimate(taken.reshape(shape))
    outside = np.broadcast_to(outside, taken.shape)
    taken[outside] = 0
    return Estimate(taken.reshape(shape), unspecified=outside.reshape(shape))
