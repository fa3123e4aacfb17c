"""The extremes and the mean of a list of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Unpack

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref._families.general import Declarer, Details
from opref._families.reduction import reshaped
from opref._ops._math import holds_floats
from opref.bounds._sums import sum_overflows
from opref.declare import (
    FLOATS,
    Array,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    average,
    operator,
    signatures,
)


def _shapes(x: list[Spec]) -> list[Shape]:
    return [broadcast_shape({f"x[{i}]": member for i, member in enumerate(x)})]


def _calls(shape: Shape) -> Iterator[Sample]:
    for count in (3, 1, 2):
        yield Sample((shape,) * count)
    if shape:
        yield Sample((shape, shape[-1:], (), (*shape[:-1], 1)))


def _of_a_list(dtypes: Sequence[str], **details: Unpack[Details]) -> Declarer:
    details["forms"] = (Form("[... K, ... K, ... K]"),)
    details["constraints"] = ("The tensors broadcast together as in numpy.",)
    details["example"] = Example(([[1, 20], [10, 2], [4, 5]],))
    return operator(
        Input("x", "The tensors.", many=True),
        outputs=(Output("y"),),
        signatures=signatures("T -> T", T=dtypes),
        shapes=_shapes,
        arrange=_calls,
        family="arithmetic",
        elementwise=True,
        **details,
    )


def _extreme(choose: np.ufunc, x: list[Array]) -> Estimate:
    value = np.asarray(reduce(choose, x))
    if not holds_floats(value):
        return Estimate(value)
    rivals = sum((each == value) & (np.signbit(each) != np.signbit(value)) for each in x)
    return Estimate(value, signed_zero=np.asarray(rivals == 0))


@_of_a_list((*FLOATS, "int32", "int64"), formula="y = max(x[0], x[1], ...)")
def maximum_n(x: list[Array]) -> Estimate:
    """Take the largest of a list of tensors, element by element.

    A NaN among them gives NaN. Between -0 and +0, either passes.
    """
    return _extreme(np.maximum, x)


@_of_a_list((*FLOATS, "int32", "int64"), formula="y = min(x[0], x[1], ...)")
def minimum_n(x: list[Array]) -> Estimate:
    """Take the smallest of a list of tensors, element by element.

    A NaN among them gives NaN. Between -0 and +0, either passes.
    """
    return _extreme(np.minimum, x)


@_of_a_list(
    FLOATS,
    formula="y = (x[0] + x[1] + ... + x[N - 1]) / N\nN = the number of elements of the list x",
    bound="That of reduce_mean, over the tensors. Unspecified if their sum may overflow.",
)
def mean_n(x: list[Array]) -> Array | Estimate:
    """Average a list of tensors, element by element."""
    stacked = np.stack(np.broadcast_arrays(*x))
    mean = replace(average(stacked, (0,)), unspecified=sum_overflows(stacked, (0,)))
    return reshaped(mean, stacked.shape[1:])
