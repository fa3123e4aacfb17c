"""Lists of axes: reading them, and choosing the ones worth testing."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opref._families.general import Declarer
from opref._operator import Operator
from opref.bounds._sums import Axes
from opref.spec import Refused, Spec

AXES_RULE = "Axes lie in [-rank, rank) and are distinct. A scalar takes 0 and -1."


def resolve_axes(given: ArrayLike, rank: int) -> Axes:
    """The axes in increasing order, counted from the front. A scalar has none to give."""
    span = max(rank, 1)
    listed = [int(axis) for axis in np.ravel(given)]
    for axis in listed:
        if not -span <= axis < span:
            raise Refused(f"axis {axis} is out of range for rank {rank}")
    axes = sorted({axis % span for axis in listed})
    if len(axes) < len(listed):
        raise Refused(f"the axes {listed} name one axis twice")
    return tuple(axes) if rank else ()


def held_axes(spec: Spec | None, rank: int, *, single: bool = False) -> Axes:
    """The axes that a const input holds."""
    assert spec is not None
    assert spec.value is not None
    if single and spec.size != 1:
        raise Refused(f"one axis is needed, but {spec.size} are given")
    if len(spec.shape) > 1:
        raise Refused(f"the axes must be a scalar or a vector, not of shape {spec.shape}")
    return resolve_axes(spec.value, rank)


def held_axis(x: Spec | None, axis: Spec | None) -> Axes:
    """The one axis of `x` that a const input holds. A scalar has none."""
    assert x is not None
    return held_axes(axis, len(x.shape), single=True)


def single_axes(rank: int) -> list[int]:
    """Every axis in both spellings, the last one first."""
    span = max(rank, 1)
    return [*range(-1, -span - 1, -1), *range(span)]


def axis_lists(rank: int) -> list[Axes]:
    """Every single axis; then all, the leading, the trailing and alternate ones, out of order."""
    every = tuple(range(rank))
    joint = (every, every[:-1], tuple(range(-1, -rank, -1)), every[::2], every[1::2])
    return [*((axis,) for axis in single_axes(rank)), *(axes for axes in joint if len(axes) > 1)]


def adapted(
    declare: Declarer, adapt: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> Declarer:
    """Like `declare`, for a function and variants that `adapt` gives the contract's parameters."""

    def declare_adapted(function: Callable[..., Any]) -> Operator:
        op = declare(function)
        variants = tuple(dataclasses.replace(v, function=adapt(v.function)) for v in op.variants)
        return dataclasses.replace(op, function=adapt(function), variants=variants)

    return declare_adapted
