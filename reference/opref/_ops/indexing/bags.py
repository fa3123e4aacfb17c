"""Looking rows up in a table, and reducing each bag of them to one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops.indexing import _positions as positions
from opref._ops.indexing._combining import reduced
from opref._ops.indexing._moving import INDEX
from opref._ops.indexing._scattering import check_updates, check_vector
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
    Refused,
    Sample,
    Shape,
    Spec,
    Variant,
    operator,
    signatures,
)

_PIECE = 1 << 18  # elements; all the rows that are looked up may be far more than any tensor


def _bag_count(indices: Shape, offsets: int, include_last_offset: bool) -> int:
    return indices[0] if len(indices) == 2 else offsets - include_last_offset


def _shapes(
    weight: Spec,
    indices: Spec,
    offsets: Spec,
    factors: Spec | None,
    *,
    mode: str,
    include_last_offset: bool,
    **_: int,
) -> list[Shape]:
    if len(weight.shape) != 2 or len(indices.shape) not in (1, 2):
        raise Refused(f"weight {weight.shape} needs rank 2, and indices {indices.shape} 1 or 2")
    check_vector("offsets", offsets)
    positions.check_reachable(weight.shape, [0], indices.shape)
    if factors:
        check_updates("per_sample_weight", factors, indices.shape)
    bags = _bag_count(indices.shape, offsets.size, include_last_offset)
    if bags < min(indices.size, 1):
        raise Refused(f"offsets has {offsets.size} elements, which make no bag")
    y, sizes = (bags, weight.shape[1]), offsets.shape if len(indices.shape) == 1 else (bags,)
    return [y, (indices.size,), sizes, y if mode == "max" else (bags,)]


def _calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2 and shape[0]:
        yield Sample((shape, (23,), (5,), (23,)), {"mode": "sum"})
        yield Sample((shape, (23,), (5,), None), {"mode": "mean", "include_last_offset": True})
        yield Sample((shape, (23,), (5,), None), {"mode": "max", "padding_idx": 0})
        yield Sample((shape, (4, 3), (4,), None), {"mode": "mean", "padding_idx": 1})


def _valid_bags(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    weight, indices, offsets, factors = inputs
    if indices.ndim == 2:
        starts = np.minimum(np.arange(offsets.size) * indices.shape[1], indices.size)
    else:
        starts = np.sort(rng.integers(0, indices.size + 1, offsets.size))
        starts[:1] = 0
        if call.attrs["include_last_offset"]:
            starts[-1] = indices.size
    return [weight, rng.integers(0, np.clip(len(weight), 1, 2**31), indices.shape), starts, factors]


def _bags_of(indices: Array, offsets: Array, include_last_offset: bool) -> Array | None:
    """The bag of each index, unless the offsets are invalid."""
    if indices.ndim == 2:
        return np.repeat(np.arange(len(indices)), indices.shape[1])
    edges = offsets if include_last_offset else np.append(offsets, indices.size)
    if edges[0] != 0 or edges[-1] != indices.size or (edges[:-1] > edges[1:]).any():
        return None
    return np.repeat(np.arange(edges.size - 1), np.diff(edges))


def _pieces(counts: Array, width: int) -> Iterator[tuple[Array, Array]]:
    """Some bags of one size, and for each a row of the positions of its indices."""
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 0]):
        bags, step = np.flatnonzero(counts == count), max(_PIECE // max(count * width, 1), 1)
        for own in np.split(bags, range(step, len(bags), step)):
            yield own, starts[own, None] + np.arange(count)


def _terms(
    weight: Array, ids: Array, factors: Array | None, counts: Array
) -> Iterator[tuple[Array, Array]]:
    """Places in y, and a row of terms for each."""
    width = weight.shape[1]
    for bags, at in _pieces(counts, width):
        rows = weight[ids[at]] if factors is None else weight[ids[at]] * factors[at, None]
        yield (bags[:, None] * width + np.arange(width)).ravel(), rows.mT.reshape(-1, at.shape[1])


def _winners(weight: Array, ids: Array, counts: Array, y: Estimate) -> Estimate:
    """The first id of each bag at which each column has its maximum."""
    found = np.zeros(y.value.shape, np.int64)
    for bags, at in _pieces(counts, weight.shape[1]):
        found[bags] = np.take_along_axis(ids[at], weight[ids[at]].argmax(1), 1)
    return Estimate(found, unspecified=np.isnan(y.value) | (counts[: len(found), None] == 0))


def _bagged(
    weight: Array,
    indices: Array,
    offsets: Array,
    factors: Array | None,
    *,
    mode: str,
    include_last_offset: bool,
    padding_idx: int,
    call: Call,
) -> tuple[Estimate, ...]:
    blanks = [Estimate(np.zeros(spec.shape, np.int64), unspecified=True) for spec in call.outputs]
    zeros = np.zeros(call.outputs[0].shape, weight.dtype)
    all_bags = _bags_of(indices, offsets, include_last_offset)
    if all_bags is None or ((indices < 0) | (indices >= len(weight))).any():
        return Estimate(zeros, unspecified=True), *blanks[1:]
    kept = indices.ravel() != padding_idx
    ids, counts = indices.ravel()[kept], np.bincount(all_bags[kept], minlength=call.outputs[2].size)
    if mode == "sum":
        terms = _terms(weight, ids, None if factors is None else factors.ravel()[kept], counts)
        return reduced(zeros, terms, "add", int(factors is not None)), *blanks[1:]
    y = reduced(zeros, _terms(weight, ids, None, counts), mode, 0)
    sizes = Estimate(counts, unspecified=np.arange(counts.size) >= len(zeros))
    if mode == "mean":
        return y, Estimate(all_bags), sizes, blanks[3]
    y = replace(y, unspecified=np.isnan(y.value))
    return y, Estimate(all_bags), sizes, _winners(weight, ids, counts, y)


def _from_the_end(weight: Array, *others: Any, call: Call, **attrs: Any) -> tuple[Estimate, ...]:
    counted = attrs | {"padding_idx": attrs["padding_idx"] % max(len(weight), 1)}
    y = _bagged(weight, *others, call=call, **counted)[0]
    return y, *_bagged(weight, *others, call=call, **attrs)[1:]


@operator(
    Input("weight", "The table."),
    Input("indices", "Rows of the table. If it is a matrix, each of its rows is a bag."),
    Input("offsets", "Where each bag starts, if indices is a vector.", distinct=True),
    Input("per_sample_weight", "A factor for each index. Only a sum reads it.", optional=True),
    outputs=(
        Output("y", "A row for each bag."),
        Output("offset2bag", "The bag of each index.", partial=True),
        Output("bag_size", "How many rows count in each bag.", partial=True),
        Output("max_indices", "The first row of the table that has each maximum.", partial=True),
    ),
    signatures=signatures("T I I T -> T I I I", T=FLOATS, I=INDEX),
    shapes=_shapes,
    arrange=_calls,
    forms=(Form("V N, K, B, None", "V >= 1 and B >= 2", largest={"N": 4099}),),
    family="indexing",
    attrs=(
        Attr("mode", "str", "mean", "How a bag is reduced.", choices=("sum", "mean", "max")),
        Attr("include_last_offset", "bool", False, "offsets ends with the end of the last bag."),
        Attr("padding_idx", "int", -1, "The row that counts in no bag, if any.", samples=(0,)),
    ),
    formula=(
        "j = each of range(offsets[i], offsets[i + 1]) with indices[j] != padding_idx\n"
        "y[i] = the sum, the mean or the max of weight[indices[j]] over every j"
    ),
    bound=(
        "That of reduce_sum or reduce_mean on each bag, with one more rounding for a factor. A "
        "maximum is exact, but unspecified beside a NaN. A sum leaves the other three results "
        "unspecified, and a mean the last. All is unspecified with an index out of range, or "
        "unless offsets rises from 0."
    ),
    constraints=("weight is a matrix, and per_sample_weight has the shape of indices.",),
    variants=(
        Variant(
            "padding_from_end",
            "For y, a negative padding_idx counts from the end of the table, as in PyTorch's "
            "Python function.",
            _from_the_end,
        ),
    ),
    prepare=_valid_bags,
    ignored=("scale_grad_by_freq", "sparse"),
    example=Example(([[1, 8], [3, 4], [5, 6]], [0, 2, 1], [0, 2], None), {"mode": "max"}),
)
def embedding_bag(*inputs: Any, call: Call, **attrs: Any) -> tuple[Estimate, ...]:
    """Look rows up in a table, and reduce each bag of them. An empty bag gives zeros."""
    return _bagged(*inputs, call=call, **attrs)
