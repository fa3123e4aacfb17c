"""Operators that trade places in an image for entries of the batch, as dilated convolutions do."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from opref._ops.indexing._moving import ALSO_MOVED, listed, moving, result_shape
from opref.declare import Array, Example, Form, Input, Refused, Sample, Shape, Spec

_BLOCK = Input("block_shape", "The sides of a block, for the axes after the batch.", const=True)
_RULE = "Each side of a block is at least 1, and has a pair of amounts that are not negative."
_SYMBOLS = (
    "N = the size of the first axis of {image}\n"
    "p spans the axes of a block, and q is the number of place p in the block, row by row\n"
)


def _sides(
    shape: Shape, block_shape: Spec | Array, name: str, amounts: Spec | Array
) -> list[tuple[int, int, int, int]]:
    """For each axis of a block: the size of x, the block's side, and the two amounts."""
    block, ends = listed(block_shape), listed(amounts, most_rank=2)
    if not 0 < len(block) < len(shape) or min(block) < 1:
        raise Refused(f"block_shape is {block}, which is no block for x of shape {shape}")
    if len(ends) != 2 * len(block) or min(ends) < 0:
        raise Refused(f"{name} must hold {2 * len(block)} values from 0 up, but is {ends}")
    return list(zip(shape[1:], block, ends[::2], ends[1::2], strict=False))


def _views(image: Array, batch: Array, block: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    """The same elements in the padded image and in the batch, for each place in a block."""
    count = len(image)
    for i, place in enumerate(np.ndindex(*block)):
        steps = (slice(start, None, side) for start, side in zip(place, block, strict=True))
        yield image[:, *steps], batch[i * count : (i + 1) * count]


def _call(shape: Shape, block: Sequence[int], name: str, ends: Sequence[Sequence[int]]) -> Sample:
    shapes = (shape, (len(block),), (len(block), 2))
    return Sample(shapes, values={"block_shape": block, name: ends})


def _to_batch_shapes(x: Spec, block_shape: Spec, paddings: Spec) -> list[Shape]:
    sides = _sides(x.shape, block_shape, "paddings", paddings)
    if any((n + before + after) % side for n, side, before, after in sides):
        raise Refused(f"x is {x.shape}, which with paddings does not hold whole blocks")
    counts = [(n + before + after) // side for n, side, before, after in sides]
    batch = x.shape[0] * math.prod(listed(block_shape))
    return [result_shape((batch, *counts, *x.shape[1 + len(sides) :]))]


def _to_batch_calls(shape: Shape) -> Iterator[Sample]:
    for block in ((2, 3), (3,), (1, 2, 2)):
        if len(block) < len(shape):
            ends = [(i, -(shape[1 + i] + i) % side) for i, side in enumerate(block)]
            yield _call(shape, block, "paddings", ends)


@moving(
    Input("x", "The batch, the axes that blocks span, and any others."),
    _BLOCK,
    Input("paddings", "The zeros to add before and after each of those axes.", const=True),
    dtypes="T I J -> T",
    also=ALSO_MOVED,
    shapes=_to_batch_shapes,
    arrange=_to_batch_calls,
    forms=(
        Form("B 2*H 3*W+1 C, 2, 2 2", values={"block_shape": (2, 3), "paddings": ((0, 0), (1, 1))}),
    ),
    formula=(
        f"{_SYMBOLS.format(image='x')}"
        "y[q * N + j, i] = x[j, i * block_shape + p - paddings[:, 0]], or else 0"
    ),
    constraints=(_RULE, "With its padding, x holds whole blocks."),
    example=Example(([[1, 2, 3]], [2], [[0, 1]])),
)
def space_to_batch_nd(x: Array, block_shape: Array, paddings: Array) -> Array:
    """Pad images with zeros, and give each place in a block an entry of its own in the batch."""
    sides, block = _sides(x.shape, block_shape, "paddings", paddings), listed(block_shape)
    rest = x.shape[1 + len(sides) :]
    lengths = [n + before + after for n, _, before, after in sides]
    image = np.zeros((len(x), *lengths, *rest), x.dtype)
    image[:, *(slice(before, before + n) for n, _, before, _ in sides)] = x
    counts = (n // side for n, side in zip(lengths, block, strict=True))
    y = np.empty((len(x) * math.prod(block), *counts, *rest), x.dtype)
    for source, target in _views(image, y, block):
        target[...] = source
    return y


def _to_space_shapes(x: Spec, block_shape: Spec, crops: Spec) -> list[Shape]:
    sides, places = _sides(x.shape, block_shape, "crops", crops), math.prod(listed(block_shape))
    if x.shape[0] % places:
        raise Refused(f"x is {x.shape}, but block_shape needs a multiple of {places} as its batch")
    lengths = [n * side - before - after for n, side, before, after in sides]
    return [result_shape((x.shape[0] // places, *lengths, *x.shape[1 + len(sides) :]))]


def _to_space_calls(shape: Shape) -> Iterator[Sample]:
    for block in ((2, 3), (3,), (1, 2, 2)):
        if len(block) < len(shape):
            ends = [
                (n * side // 3, n * side // 4) for n, side in zip(shape[1:], block, strict=False)
            ]
            yield _call((shape[0] * math.prod(block), *shape[1:]), block, "crops", ends)


@moving(
    Input("x", "The batch, the axes that blocks span, and any others."),
    _BLOCK,
    Input("crops", "How much to drop at the start and the end of each of those axes.", const=True),
    dtypes="T I J -> T",
    also=ALSO_MOVED,
    shapes=_to_space_shapes,
    arrange=_to_space_calls,
    forms=(
        Form(
            "6*B H W C, 2, 2 2", "W >= 1", values={"block_shape": (2, 3), "crops": ((0, 0), (1, 1))}
        ),
    ),
    formula=(
        f"{_SYMBOLS.format(image='y')}y[j, i * block_shape + p - crops[:, 0]] = x[q * N + j, i]"
    ),
    constraints=(
        _RULE,
        "The batch is a multiple of the places in a block, and no more is cropped than there is.",
    ),
    example=Example(([[1, 3], [2, 0]], [2], [[0, 1]])),
)
def batch_to_space_nd(x: Array, block_shape: Array, crops: Array) -> Array:
    """Interleave entries of the batch into larger images. This undoes space_to_batch_nd."""
    sides, block = _sides(x.shape, block_shape, "crops", crops), listed(block_shape)
    lengths = (n * side for n, side, _, _ in sides)
    image = np.empty((len(x) // math.prod(block), *lengths, *x.shape[1 + len(sides) :]), x.dtype)
    for target, source in _views(image, x, block):
        target[...] = source
    return image[:, *(slice(before, n * side - after) for n, side, before, after in sides)]
