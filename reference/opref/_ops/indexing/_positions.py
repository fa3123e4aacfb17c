"""Where indices point, for the operators that gather and those that scatter."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opref._ops._axes import axis_of
from opref._ops.indexing._moving import result_shape, with_axis
from opref.declare import Array, Call, Refused, Shape


class Positions(NamedTuple):
    """For each element that is moved, its place in the indexed tensor, counted row by row.

    Where an index is `outside` its axis, the place is that for an index of 0.
    """

    flat: Array
    outside: Array


def _inside(indices: Array, length: int, negatives: bool) -> tuple[Array, Array]:
    at = indices.astype(np.int64)
    at = np.where(at < 0, at + length, at) if negatives else at
    outside = (at < 0) | (at >= length)
    return np.where(outside, 0, at), outside


def check_reachable(shape: Shape, axes: Sequence[int], indices: Shape) -> None:
    if math.prod(indices) and any(shape[axis] == 0 for axis in axes):
        raise Refused(f"there are indices, but the indexed tensor {shape} has no place for them")


def check_elementwise(shape: Shape, indices: Shape, name: str, axis: int) -> None:
    axis = axis_of(name, axis, len(shape))
    fits = len(indices) == len(shape) and all(
        k <= n for k, n in zip(with_axis(indices, axis), with_axis(shape, axis), strict=True)
    )
    if not fits:
        raise Refused(
            f"the indices are {indices}, but must have the rank of {shape}, "
            f"and may exceed it only along axis {axis}"
        )
    check_reachable(shape, [axis], indices)


def elementwise_positions(shape: Shape, indices: Array, axis: int, negatives: bool) -> Positions:
    """Each index replaces one coordinate of its own place."""
    coordinates: list[Any] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis], outside = _inside(indices, shape[axis], negatives)
    return Positions(np.asarray(np.ravel_multi_index(coordinates, shape)), outside)


def elementwise_shapes(shape: Shape) -> Iterator[tuple[int, Shape, bool]]:
    """Calls worth testing: an axis, the shape of the indices, and whether some are negative."""
    for axis, n in reversed(list(enumerate(shape))):
        yield axis, shape, False
        smaller = tuple(size - size // 3 for size in shape)
        yield axis - len(shape), with_axis(smaller, axis, n and n + 2), True


def nd_shape(shape: Shape, indices: Shape, batch: int = 0) -> Shape:
    """That of the slices which tuples of indices name."""
    if not 0 <= batch < len(indices) or not 1 <= indices[-1] <= len(shape) - batch:
        raise Refused(
            f"indices is {indices}, but needs a last axis of 1 to {len(shape) - batch} coordinates "
            f"into {shape}, after {batch} batch axes"
        )
    if shape[:batch] != indices[:batch]:
        raise Refused(f"the batch axes of {shape} and of indices {indices} differ")
    check_reachable(shape, range(batch, batch + indices[-1]), indices)
    return result_shape((*indices[:-1], *shape[batch + indices[-1] :]))


def nd_positions(shape: Shape, indices: Array, negatives: bool, batch: int = 0) -> Positions:
    """The last axis of `indices` holds the coordinates of a slice, after the batch's own."""
    named = batch + indices.shape[-1]
    pairs = [_inside(indices[..., i], n, negatives) for i, n in enumerate(shape[batch:named])]
    own = np.indices(indices.shape[:-1], sparse=True)[:batch]
    slices = np.asarray(np.ravel_multi_index([*own, *(at for at, _ in pairs)], shape[:named]))
    inner = np.arange(math.prod(shape[named:])).reshape(shape[named:])
    spread = (..., *[None] * inner.ndim)
    outside = np.asarray(np.any([beyond for _, beyond in pairs], axis=0))
    return Positions(np.asarray(slices[spread] * inner.size + inner), outside[spread])


def nd_shapes(shape: Shape) -> Iterator[tuple[Shape, bool]]:
    """Calls worth testing: the shape of the indices, and whether some are negative."""
    for depth in range(1, len(shape) + 1):
        count = min(math.prod(shape[:depth]), 2 * max(shape))
        yield (count, depth), False
        if depth > 1 and count:
            yield (2, 3, depth), True
    if shape and shape[0]:
        yield (1,), True


def slice_positions(shape: Shape, indices: Array, axis: int, negatives: bool = False) -> Positions:
    """Each index names a whole slice, and the axes of `indices` stand in the place of `axis`."""
    axis %= len(shape)
    at, outside = _inside(indices, shape[axis], negatives)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    slices = np.arange(outer)[:, None] * shape[axis] + at.ravel()
    flat = slices[..., None] * inner + np.arange(inner)
    spread = (..., *[None] * (len(shape) - axis - 1))
    return Positions(flat.reshape(with_axis(shape, axis, *indices.shape)), outside[spread])


def marked_positions(shape: Shape, axes: Sequence[int], indices: Sequence[Array]) -> Positions:
    """As numpy reads ``x[:, i, :, j]``, with a tensor of `indices` for each of `axes`."""
    pairs = {axis: _inside(x, shape[axis], True) for axis, x in zip(axes, indices, strict=True)}
    key = tuple(pairs[axis][0] if axis in pairs else slice(None) for axis in range(len(shape)))
    flat = np.asarray(np.arange(math.prod(shape)).reshape(shape)[key])
    outside = np.asarray(np.any(np.broadcast_arrays(*(x for _, x in pairs.values())), axis=0))
    after = flat.ndim - outside.ndim - (axes[0] if are_adjacent(axes) else 0)
    return Positions(flat, outside[(..., *[None] * after)])


def are_adjacent(axes: Sequence[int]) -> bool:
    return axes[-1] - axes[0] == len(axes) - 1


def drawing_indices(
    position: int, lengths: Callable[[Call, list[Any]], Any], *, negatives: bool = False
) -> Callable[[Call, list[Any], np.random.Generator], list[Any]]:
    """A `prepare` for the input at `position`. `lengths` gives those of the indexed axes."""

    def prepare(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
        indices = inputs[position]
        high = np.clip(lengths(call, inputs), 1, np.iinfo(indices.dtype).max)
        if indices.ndim and indices.strides[-1] == 0 < indices.size:  # one value for all the axes
            high = high.min()
        low = -high if negatives or call.attrs.get("negative_index_support") else 0
        return [*inputs[:position], rng.integers(low, high, indices.shape), *inputs[position + 1 :]]

    return prepare


def sorted_with_order(indices: Array) -> tuple[Array, Array]:
    """The indices rising, row by row, and where each of those was."""
    order = np.argsort(indices, axis=None, kind="stable").reshape(indices.shape)
    return indices.take(order), order


def unsorted(indices: Array, order: Array | None) -> tuple[Array, bool]:
    """The inverse as a vector, and whether `sorted_with_order` can have given these two."""
    rising = indices.ravel()
    order = np.arange(rising.size) if order is None else order.ravel()
    inverse = np.argsort(order, kind="stable")
    valid = (rising[:-1] <= rising[1:]).all() and (order[inverse] == np.arange(order.size)).all()
    return rising[inverse], bool(valid)
