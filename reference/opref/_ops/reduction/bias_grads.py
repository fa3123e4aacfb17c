"""The gradients of a bias, which are sums over everything but the channels."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.forms import folding
from opref._families.reduction import INDEX_DTYPES, reshaped
from opref._ops._math import holds_floats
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
    Spec,
    operator,
    signatures,
    total,
)

_TABLE = [[1, 2], [3, 4], [5, 6]]


def _channel(rank: int, data_format: str) -> int:
    return 1 if data_format == "NCHW" else rank - 1


def _others(rank: int, data_format: str) -> Axes:
    return tuple(axis for axis in range(rank) if axis != _channel(rank, data_format))


def _shapes(x: Spec, *, data_format: str) -> list[Shape]:
    if len(x.shape) < 2:
        raise Refused(f"x must have rank 2 or more, but is {x.shape}")
    return [(x.shape[_channel(len(x.shape), data_format)],)]


def _calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        yield Sample((shape,))
        yield Sample((shape,), {"data_format": "NCHW"})


def _rank(call: Call) -> int:
    assert call.inputs[0] is not None
    return len(call.inputs[0].shape)


@operator(
    Input("x", "The gradient of the sum with the bias."),
    outputs=(Output("y", "An element for each channel."),),
    signatures=signatures("T -> T", T=(*FLOATS, "int32", "int64")),
    shapes=_shapes,
    arrange=_calls,
    forms=(folding("R N", "NHWC"), folding("R N S", "NCHW", attrs={"data_format": "NCHW"})),
    family="reduction",
    attrs=(
        Attr(
            "data_format",
            "str",
            "NHWC",
            "The channels are the last axis, or with NCHW the second.",
            choices=("NHWC", "NCHW"),
        ),
    ),
    formula="y[i] = sum(x) over the elements in channel i",
    bound="That of reduce_sum.",
    constraints=("x has rank 2 or more.",),
    reduces=lambda call: {"x": _others(_rank(call), call.attrs["data_format"])},
    example=Example((_TABLE,)),
    sums_apart=True,
)
def bias_add_grad(x: Array, *, data_format: str) -> Array | Estimate:
    """Take the gradient of bias_add by its bias. Integers wrap. No elements give 0."""
    axes = _others(x.ndim, data_format)
    if not holds_floats(x):
        return np.asarray(x.sum(axes, x.dtype))
    return reshaped(total(x, axes), (x.shape[_channel(x.ndim, data_format)],))


def _grouped_shapes(grad_y: Spec, group_idx: Spec | None, **_: int) -> list[Shape]:
    if group_idx is None:
        if len(grad_y.shape) != 3:
            raise Refused(f"without group_idx, grad_y must have rank 3, but is {grad_y.shape}")
        return [grad_y.shape[::2]]
    if (len(grad_y.shape), len(group_idx.shape)) != (2, 1):
        found = f"{grad_y.shape} and {group_idx.shape}"
        raise Refused(f"grad_y and group_idx must have the ranks 2 and 1, but are {found}")
    return [(group_idx.size, grad_y.shape[1])]


def _grouped_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2:
        yield Sample((shape, (3,)))
        yield Sample((shape, (5,)), {"group_idx_type": 1})
    elif len(shape) == 3:
        yield Sample((shape, None))


def _edges(group_idx: Array, group_idx_type: int, rows: int) -> list[int] | None:
    """Where each group starts, and where the last ends. None if they are no groups of the rows."""
    given = group_idx.tolist()
    edges = [0, *(itertools.accumulate(given) if group_idx_type else given)]
    return edges if edges == sorted(edges) and edges[-1] <= rows else None


def _valid_groups(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Groups that already cover the rows stay, as those of a row with a constant range do."""
    (grad_y, group_idx), lengths = inputs, call.attrs["group_idx_type"]
    if group_idx is None or not group_idx.size:
        return inputs
    rows = len(grad_y)
    if (edges := _edges(group_idx, lengths, rows)) and edges[-1] == rows:
        return inputs
    ends = np.append(np.sort(rng.integers(0, rows + 1, group_idx.size - 1)), rows)
    return [grad_y, np.diff(ends, prepend=0) if lengths else ends]


def _one_after_another(sums: list[Estimate]) -> Estimate:
    value = np.concatenate([each.value for each in sums])
    error = np.concatenate([np.asarray(each.error) for each in sums])
    # A sum has three further outcomes if it may overflow, and otherwise none.
    outcomes = zip(*(each.alternatives or (each.value,) * 3 for each in sums), strict=True)
    return Estimate(value, error, 0, False, alternatives=tuple(map(np.concatenate, outcomes)))


@operator(
    Input("grad_y", "The rows of all groups. Without group_idx, a matrix for each group."),
    Input("group_idx", "Where each group ends, or its length.", optional=True, distinct=True),
    outputs=(Output("grad_bias", "A row for each group."),),
    signatures=signatures("T I -> T", I=INDEX_DTYPES, T=FLOATS),
    shapes=_grouped_shapes,
    arrange=_grouped_calls,
    forms=(folding("R N, 3", "ragged"), folding("M R N, None", "even")),
    family="reduction",
    attrs=(Attr("group_idx_type", "int", 0, "0 if group_idx has ends, 1 for lengths.", (0, 1)),),
    formula=(
        "b(i) = sum(group_idx[: i + 1]) if group_idx_type == 1, else group_idx[i]\n"
        "grad_bias[i] = sum(grad_y) over the rows from b(i - 1), or 0, to before b(i)"
    ),
    bound="That of reduce_sum. All is unspecified if a group runs backwards or leaves grad_y.",
    constraints=("grad_y has rank 2 and group_idx rank 1, or else grad_y has rank 3.",),
    prepare=_valid_groups,
    reduces=lambda call: {"grad_y": (_rank(call) - 2,)},
    example=Example((_TABLE, [2, 3])),
    sums_apart=True,
)
def grouped_bias_add_grad(
    grad_y: Array, group_idx: Array | None, *, group_idx_type: int
) -> Array | Estimate:
    """Add up the rows of each group, as for the biases of a mixture of experts.

    An empty group gives 0, and rows after the last group do not count. No elements give zeros.
    """
    if group_idx is None:
        return reshaped(total(grad_y, (1,)), grad_y.shape[::2])
    if (edges := _edges(group_idx, group_idx_type, len(grad_y))) is None:
        return Estimate(np.zeros(()), unspecified=True)
    return _one_after_another([total(grad_y[i:j], (0,)) for i, j in itertools.pairwise(edges)])
