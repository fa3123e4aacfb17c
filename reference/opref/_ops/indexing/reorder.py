"""Operators that put a tensor's elements in another order."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._ops._axes import axis_of
from opref._ops.indexing._moving import ALSO_MOVED, distinct_axes, listed, moving, with_lists
from opref.declare import (
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Lengths,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
)

_TABLE = [[1, 2, 3], [4, 5, 6]]


def _flip_shapes(x: Spec, dims: Spec) -> list[Shape]:
    distinct_axes("dims", listed(dims), len(x.shape))
    return [x.shape]


def _flip_calls(shape: Shape) -> Iterator[Sample]:
    rank = len(shape)
    singles = [(axis - rank * (axis % 2),) for axis in reversed(range(rank))]
    for dims in dict.fromkeys([*singles, tuple(range(rank)), ()]):
        yield with_lists(shape, dims=dims)


@moving(
    Input("x"),
    Input("dims", "The axes to reverse; -1 is the last.", const=True),
    dtypes="T I -> T",
    shapes=_flip_shapes,
    arrange=_flip_calls,
    forms=(
        Form("M N, 1", name="last", values={"dims": [-1]}),
        Form("B M N, 2", name="outer", values={"dims": [0, 1]}),
    ),
    formula="y[i] = x[n - 1 - i] along each of dims, where n is the size of the axis",
    constraints=("dims names no axis twice.",),
    example=Example((_TABLE, [1])),
)
def flip(x: Array, dims: Array) -> Array:
    """Reverse the order of the elements along some axes. An empty list reverses none."""
    return np.asarray(np.flip(x, tuple(listed(dims))))


def _roll_shapes(x: Spec, *, shifts: Sequence[int], dims: Sequence[int]) -> list[Shape]:
    if len(shifts) != max(len(dims), 1):
        raise Refused(f"shifts holds {len(shifts)} values, but dims needs {max(len(dims), 1)}")
    for axis in dims:
        axis_of("an entry of dims", axis, len(x.shape))
    return [x.shape]


def _roll_calls(shape: Shape) -> Iterator[Sample]:
    for axis, n in reversed(list(enumerate(shape))):
        yield Sample((shape,), {"shifts": (n // 3 + 1,), "dims": (axis,)})
    yield Sample((shape,), {"shifts": (-5,)})
    if shape:
        yield Sample((shape,), {"shifts": (-1, 2 * shape[0] + 1, 3), "dims": (-1, 0, -1)})


@moving(
    Input("x"),
    dtypes="T -> T",
    shapes=_roll_shapes,
    arrange=_roll_calls,
    forms=(
        Form("M N", name="last", attrs={"shifts": (3,), "dims": (-1,)}),
        Form("H W C", name="window", attrs={"shifts": (-3, -3), "dims": (0, 1)}),
    ),
    attrs=(
        Attr("shifts", "ints", None, "How far elements move along each of dims.", samples=((1,),)),
        Attr("dims", "ints", (), "The axes. With none, x is rolled as one long row."),
    ),
    formula="y[(i + shifts) modulo n] = x[i] along each of dims, where n is the size of the axis",
    constraints=("shifts has one value for each of dims, or just one if there are none.",),
    example=Example((_TABLE,), {"shifts": (1,), "dims": (1,)}),
)
def roll(x: Array, *, shifts: Sequence[int], dims: Sequence[int]) -> Array:
    """Move the elements along some axes, so that those that leave one end enter at the other.

    A shift may be negative or longer than the axis. The shifts of an axis named twice add up.
    """
    if not dims:
        return np.roll(x, shifts[0] % x.size)
    return np.roll(x, [k % x.shape[axis] for k, axis in zip(shifts, dims, strict=True)], dims)


def _sequence_shapes(x: Spec, seq_lengths: Spec, *, seq_dim: int, batch_dim: int) -> list[Shape]:
    _, batch = distinct_axes("(seq_dim, batch_dim)", (seq_dim, batch_dim), len(x.shape))
    if seq_lengths.shape != (x.shape[batch],):
        raise Refused(f"seq_lengths is {seq_lengths.shape}, but must be ({x.shape[batch]},)")
    return [x.shape]


def _sequence_calls(shape: Shape) -> Iterator[Sample]:
    for seq_dim, batch_dim in ((1, 0), (0, 1), (-1, -2)) if len(shape) > 1 else ():
        yield Sample((shape, (shape[batch_dim],)), {"seq_dim": seq_dim, "batch_dim": batch_dim})


def _valid_lengths(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    x, lengths = inputs
    return [x, rng.integers(0, x.shape[call.attrs["seq_dim"]] + 1, lengths.shape)]


@moving(
    Input("x"),
    Input("seq_lengths", "How many steps of each sequence count.", holds=Lengths(most="T")),
    dtypes="T I -> T",
    shapes=_sequence_shapes,
    arrange=_sequence_calls,
    forms=(
        Form("B T N, B", name="batch-first", attrs={"seq_dim": 1, "batch_dim": 0}),
        Form("T B, B", name="time-first", attrs={"seq_dim": 0, "batch_dim": 1}),
    ),
    attrs=(
        Attr(
            "seq_dim",
            "int",
            None,
            "The axis along which a sequence runs; -1 is the last.",
            samples=(1,),
        ),
        Attr("batch_dim", "int", 0, "The axis that counts the sequences."),
    ),
    formula="n = seq_lengths[j]\ny[j, i] = x[j, n - 1 - i] if i < n, else x[j, i]",
    bound="Exact: elements are copied. A sequence whose length is out of range is unspecified.",
    constraints=("The two axes differ, and seq_lengths has one value for each sequence.",),
    prepare=_valid_lengths,
    example=Example((_TABLE, [2, 3]), {"seq_dim": 1}),
)
def reverse_sequence(x: Array, seq_lengths: Array, *, seq_dim: int, batch_dim: int) -> Estimate:
    """Reverse the first steps of each sequence, and leave its padding as it is."""

    def along(axis: int, values: Array) -> Array:
        return values.reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])

    steps, lengths = along(seq_dim, np.arange(x.shape[seq_dim])), along(batch_dim, seq_lengths)
    outside = (lengths < 0) | (lengths > steps.size)
    source = np.where((steps < lengths) & ~outside, lengths - 1 - steps, steps)
    return Estimate(np.take_along_axis(x, source, seq_dim), unspecified=outside)


_CHANNELS = {"NHWC": 3, "NCHW": 1}


def _scaled(shape: Shape, data_format: str, depth: int, side: int) -> Shape:
    """With the channels times `depth`, and the height and the width times `side`."""
    factors = (1, *(depth if axis == _CHANNELS[data_format] else side for axis in (1, 2, 3)))
    return tuple(n * factor for n, factor in zip(shape, factors, strict=True))


def _blocks(*, to_space: bool) -> Declarer:
    def factors(block: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """What the channels and the sides are divided by, and what they are then multiplied by."""
        deep, wide = (block * block, 1), (1, block)
        return (deep, wide) if to_space else (wide, deep)

    def shapes(x: Spec, *, block_size: int, data_format: str, mode: str) -> list[Shape]:
        if len(x.shape) != 4:
            raise Refused(f"x must have rank 4, but is {x.shape}")
        divided, multiplied = factors(block_size)
        unit = _scaled((1, 1, 1, 1), data_format, *divided)
        if any(n % k for n, k in zip(x.shape, unit, strict=True)):
            raise Refused(f"x is {x.shape}, but block_size {block_size} needs multiples of {unit}")
        blocks = tuple(n // k for n, k in zip(x.shape, unit, strict=True))
        return [_scaled(blocks, data_format, *multiplied)]

    def calls(shape: Shape) -> Iterator[Sample]:
        blocks = (1, 1, 1, 1, *shape)[-4:]
        for data_format, mode, block in (
            ("NCHW", "CRD", 2),
            ("NHWC", "DCR", 2),
            ("NCHW", "DCR", 3),
        ):
            attrs = {"block_size": block, "data_format": data_format, "mode": mode}
            if len(shape) <= 4:
                yield Sample((_scaled(blocks, data_format, *factors(block)[0]),), attrs)

    def form(shape: str, data_format: str, mode: str) -> Form:
        attrs = {"block_size": 2, "data_format": data_format, "mode": mode}
        return Form(shape, roles={"B": "batch"}, name=data_format, attrs=attrs)

    block = Attr("block_size", "int", None, "The side of a block.", samples=(2, 1))
    layout = Attr("data_format", "str", "NHWC", "The order of the axes.", choices=tuple(_CHANNELS))
    order = Attr(
        "mode",
        "str",
        "DCR",
        "DCR: the place in a block is the slow part of a deep channel's number. CRD: the fast "
        "part, as in PyTorch.",
        choices=("DCR", "CRD"),
    )
    deep, wide = ("x", "y") if to_space else ("y", "x")
    channels, sides = ("4*C", "H W") if to_space else ("C", "2*H 2*W")
    return moving(
        Input("x"),
        dtypes="T -> T",
        also=ALSO_MOVED,
        shapes=shapes,
        arrange=calls,
        forms=(
            form(f"B {channels} {sides}", "NCHW", "CRD"),
            form(f"B {sides} {channels}", "NHWC", "DCR"),
        ),
        attrs=(block, order, layout) if to_space else (block, layout, order),
        refusals=(Refusal("block_size < 1", lambda a: a["block_size"] < 1, {"block_size": 0}),),
        formula=(
            f"b = block_size, and C is the size of the channel axis of {wide}\n"
            "h is the row, w is the column, and c is the channel\n"
            'k = (i * b + j) * C + c if mode == "DCR", else (c * b + i) * b + j\n'
            f"{wide}[..., h * b + i, w * b + j, c] = {deep}[..., h, w, k]"
        ),
        constraints=("x has rank 4, and holds whole blocks.",),
        example=Example(
            ([[[[1, 2, 3, 4]]]] if to_space else [[[[1], [2]], [[3], [4]]]],), {"block_size": 2}
        ),
    )


@_blocks(to_space=True)
def depth_to_space(x: Array, *, block_size: int, mode: str, data_format: str) -> Array:
    """Spread groups of channels over square blocks of a larger image.

    The default format is that of CANN and TensorFlow. ONNX and PyTorch have NCHW.
    """
    x = np.moveaxis(x, _CHANNELS[data_format], 3)
    n, h, w, b = *x.shape[:3], block_size
    if mode == "CRD":
        x = x.reshape(n, h, w, -1, b * b).swapaxes(3, 4)
    y = x.reshape(n, h, w, b, b, -1).swapaxes(2, 3).reshape(n, h * b, w * b, -1)
    return np.moveaxis(y, 3, _CHANNELS[data_format])


@_blocks(to_space=False)
def space_to_depth(x: Array, *, block_size: int, data_format: str, mode: str) -> Array:
    """Gather square blocks of an image into the channels of a smaller one.

    The default format is that of CANN and TensorFlow. ONNX and PyTorch have NCHW.
    """
    x = np.moveaxis(x, _CHANNELS[data_format], 3)
    n, h, w, b = x.shape[0], x.shape[1] // block_size, x.shape[2] // block_size, block_size
    y = x.reshape(n, h, b, w, b, -1).swapaxes(2, 3).reshape(n, h, w, b * b, -1)
    y = y.swapaxes(3, 4) if mode == "CRD" else y
    return np.moveaxis(y.reshape(n, h, w, -1), 3, _CHANNELS[data_format])
