"""Operators that reshape, cut, pad, mask or reorder a tensor."""

import math
from functools import partial
from typing import Any

import numpy as np

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator
from opref.dtypes import Shape

_Out = list[Operand]


def _values(const: Operand) -> list[int]:
    return list(const.value.ravel().tolist())


def _reshaped(x: Operand, *_: Operand | None, out: _Out, **__: Any) -> Arguments:
    """A model may compute a shape as it runs, but that of the output is known all the same."""
    return Arguments([x, list(out[0].shape)], out, allowzero=0 in out[0].shape)


def _reshape_call(x: Operand, shape: Operand, *, out: _Out, allowzero: int) -> Arguments:
    return Arguments([x, shape], out, allowzero=allowzero) if shape.known else _reshaped(x, out=out)


def _reshape_node(
    x: Operand, shape: Operand, *, out: _Out, axis: int, num_axes: int, allowzero: bool
) -> Arguments:
    if (axis, num_axes) != (0, -1):
        return _reshaped(x, out=out)
    return Arguments([x, _values(shape)], out, allowzero=allowzero)


def _flatten_node(x: Operand, _: Operand, *, out: _Out, **__: Any) -> Arguments:
    halves: list[Shape] = [
        (math.prod(x.shape[:i]), math.prod(x.shape[i:])) for i in range(x.ndim + 1)
    ]
    need(out[0].shape in halves, "joins the axes into two runs")
    return Arguments([x], out, axis=halves.index(out[0].shape))


def _added_ones(short: Operand, long: Operand) -> list[int]:
    left, added = list(short.shape), []
    for axis, size in enumerate(long.shape):
        if left[:1] == [size]:
            del left[0]
        else:
            added.append(axis)
    fits = not left and all(long.shape[axis] == 1 for axis in added)
    need(fits, "adds or drops only axes of size 1")
    return added


def _squeeze_node(x: Operand, _: Operand, *, out: _Out, **__: Any) -> Arguments:
    axes = _added_ones(out[0], x)
    need(axes or 1 not in x.shape, "reads an empty list of axes as all of size 1")
    return Arguments([x, axes or None], out)


def _unsqueeze_node(x: Operand, _: Operand, *, out: _Out, **__: Any) -> Arguments:
    return Arguments([x, _added_ones(x, out[0])], out)


def _identity_node(x: Operand, _: Operand, *, out: _Out, **__: Any) -> Arguments:
    need(x.shape == out[0].shape, "keeps the shape")
    return Arguments([x], out)


def _expand_call(x: Operand, shape: Operand, *, out: _Out) -> Arguments:
    return Arguments([x, shape if shape.known else list(out[0].shape)], out)


def _expand_node(x: Operand, shape: Operand, *, out: _Out) -> Arguments:
    return Arguments([x, [1 if size == -1 else size for size in _values(shape)]], out)


def _tile_node(x: Operand, multiples: Operand, *, out: _Out) -> Arguments:
    counts, rank = _values(multiples), out[0].ndim
    x = x.reshape(*[1] * (rank - x.ndim), *x.shape)
    return Arguments([x, [*[1] * (rank - len(counts)), *counts]], out)


def _slice_node(x: Operand, *lists: Operand | None, out: _Out) -> Arguments:
    need(x.ndim, "slices no scalar")
    return Arguments([x, *(each and each.reshape(each.size) for each in lists)], out)


def _split_call(
    x: Operand, _: Operand | None = None, *, out: _Out, axis: int, num_outputs: int | None
) -> Arguments:
    return Arguments([x, [piece.shape[axis] for piece in out], axis], [out])


def _split_v_node(
    x: Operand, _: Operand, split_dim: Operand, *, out: list[_Out], num_split: int
) -> Arguments:
    (axis,) = _values(split_dim)
    return Arguments([x, [piece.shape[axis] for piece in out[0]]], out, axis=axis)


def _even_call(
    x: Operand, _: Operand | None = None, *, out: _Out, axis: int, num_outputs: int | None
) -> Arguments:
    return Arguments([axis, x], [out], num_split=len(out))


def _even_node(split_dim: Operand, x: Operand, *, out: list[_Out], num_split: int) -> Arguments:
    (axis,) = _values(split_dim)
    need(x.shape[axis], "cuts no empty axis into a number of pieces")
    return Arguments([x], out, axis=axis, num_outputs=num_split)


def _pad_call(
    x: Operand,
    pads: Operand,
    value: Operand | None = None,
    axes: Operand | None = None,
    *,
    out: _Out,
    mode: str,
) -> Arguments:
    amounts = np.zeros((x.ndim, 2), np.int64)
    along = _values(axes) if axes else list(range(x.ndim))
    fits = pads.size == 2 * len(along) and all(-x.ndim <= axis < x.ndim for axis in along)
    need(fits, "it needs two amounts for each axis")
    amounts[along] = pads.value.reshape(2, len(along)).T
    return Arguments([x, amounts, value], out, mode=mode)


def _pad_node(
    x: Operand,
    paddings: Operand,
    value: Operand | None,
    *,
    out: _Out,
    mode: str,
    paddings_contiguous: bool,
) -> Arguments:
    need(x.ndim, "pads no scalar")
    pads = _values(paddings)
    pads = pads[::2] + pads[1::2] if paddings_contiguous else pads
    return Arguments([x, pads, value and value[(0,) * value.ndim]], out, mode=mode)


def _centred(x: Operand, y: Operand) -> list[list[int]]:
    """An odd amount leaves the larger part at the end, whether it is added or cropped."""
    changes = (new - old for old, new in zip(x.shape, y.shape, strict=True))
    return [[int(n / 2), n - int(n / 2)] for n in changes]


def _centre_call(x: Operand, _: Operand, *, out: _Out, axes: Any) -> Arguments:
    return Arguments([x, np.array(_centred(x, out[0]), np.int64)], out)


def _centre_node(x: Operand, paddings: Operand, value: Operand | None, *, out: _Out) -> Arguments:
    centred = paddings.value.reshape(x.ndim, 2).tolist() == _centred(x, out[0])
    need(centred and value is None, "adds zeros or crops, alike at both ends")
    return Arguments([x, list(out[0].shape)], out)


def _trilu_call(x: Operand, k: Operand | None = None, *, out: _Out) -> Arguments:
    return Arguments([x], out, diagonal=k and _values(k)[0])


def _blocks_node(
    x: Operand, *, out: _Out, block_size: int, mode: str, data_format: str
) -> Arguments:
    need(data_format == "NCHW", "has only the format NCHW")
    return Arguments([x], out, blocksize=block_size, mode=mode)


def _sequence_node(
    x: Operand, lengths: Operand, *, out: _Out, seq_dim: int, batch_dim: int
) -> Arguments:
    time, batch = seq_dim % x.ndim, batch_dim % x.ndim
    need(time + batch == 1, "has its sequences in the first two axes")
    return Arguments([x, lengths.astype("int64")], out, time_axis=time, batch_axis=batch)


_blocks = partial(
    OnnxOperator,
    attrs=["mode"],
    renamed={"blocksize": "block_size"},
    given={"data_format": "NCHW"},
    to_node=_blocks_node,
)
_like_reshape = partial(OnnxOperator, op="reshape", to_call=_reshaped, runs=False)
_trilu = partial(OnnxOperator, "Trilu", inputs=["x", "diagonal"], to_call=_trilu_call)

OPERATORS = [
    OnnxOperator("Reshape", "reshape", to_call=_reshape_call, to_node=_reshape_node),
    _like_reshape("Flatten", to_node=_flatten_node),
    _like_reshape("Squeeze", to_node=_squeeze_node),
    _like_reshape("Unsqueeze", to_node=_unsqueeze_node),
    _like_reshape("Identity", to_node=_identity_node),
    OnnxOperator("Expand", "expand", to_call=_expand_call, to_node=_expand_node),
    OnnxOperator("Tile", "tile", to_node=_tile_node),
    OnnxOperator("Slice", "strided_slice_v3", to_node=_slice_node),
    OnnxOperator("Split", "split_v", to_call=_split_call, to_node=_split_v_node),
    OnnxOperator("Split", "split", to_call=_even_call, to_node=_even_node),
    OnnxOperator("Pad", "pad", to_call=_pad_call, to_node=_pad_node),
    OnnxOperator("CenterCropPad", "pad", to_call=_centre_call, to_node=_centre_node, runs=False),
    _trilu("tril", fixed={"upper": 0}),
    _trilu("triu", fixed={"upper": 1}),
    _blocks("DepthToSpace", "depth_to_space"),
    _blocks("SpaceToDepth", "space_to_depth"),
    OnnxOperator(
        "ReverseSequence",
        "reverse_sequence",
        renamed={"time_axis": "seq_dim", "batch_axis": "batch_dim"},
        to_node=_sequence_node,
    ),
]
