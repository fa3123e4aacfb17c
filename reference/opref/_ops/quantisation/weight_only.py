"""The product of floats and quantised weights."""

from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops.quantisation._blocks import BLOCK_RULE, block_lengths, count_of, covering
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._products import as_matrix
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    Variant,
    signatures,
)

_BOUND = (
    "A kernel may round the dequantised weights to the dtype of x. One that quantises x too, as "
    "ONNX Runtime does at accuracy_level 4, computes something else."
)
_SCALES = (2**-8, 2**-5)
# How many values a packing takes at a time. The first half of them get the low nibbles.
_RUNS = {"neighbours": 2, "halves": 32}
_BY_32 = "(K+31)//32"
_FORMS = tuple(
    Form(f"M K, {rest}", roles={"K": "reduced"}, name=name, attrs=attrs)
    for name, rest, attrs in (
        ("columns", "K N, N, None, None", {}),
        ("groups", f"K N, {_BY_32} N, {_BY_32} N, N", {"group_size": 32}),
        ("wide-groups", "K N, (K+127)//128 N, None, None", {"group_size": 128}),
        ("neighbours", "(K+1)//2 N, 1 N, 1 N, None", {"packing": "neighbours"}),
        ("halves", f"{_BY_32}*16 N, {_BY_32} N, None, N", {"packing": "halves", "group_size": 32}),
    )
)


def _fields(packed: Any, bits: int, axis: int) -> Any:
    """The unsigned fields of some bytes, lowest first, along a new axis."""
    whole = packed.astype(np.int16) & 0xFF
    return np.stack([whole >> shift & 2**bits - 1 for shift in range(0, 8, bits)], axis)


def dequantised_product(
    x: Any, codes: Any, scale: Any, zero: Any, bias: Any, group_size: int
) -> Any:
    """`scale` and `zero` are matrices, which cover the codes."""
    steps = codes.astype(np.float64)
    if zero is not None:
        steps = steps - covering(zero.astype(np.float64), codes.shape, group_size)
    y = x @ may_round(steps * covering(scale, codes.shape, group_size))
    return y if bias is None else y + bias


def _shapes(x: Spec, w: Spec, *more: Spec | None, group_size: int, packing: str) -> list[Shape]:
    if len(x.shape) != 2 or len(w.shape) != 2:
        raise Refused(f"x and w must be matrices, but are {x.shape} and {w.shape}")
    depth, width = x.shape[1], w.shape[1]
    rows = count_of(depth, _RUNS[packing]) * _RUNS[packing] // 2 if packing in _RUNS else depth
    if w.shape[0] != rows:
        raise Refused(f"w is {w.shape}, but must have {rows} rows for the {depth} columns of x")
    if packing in _RUNS and w.dtype not in ("int8", "uint8"):
        raise Refused(f"packed weights are bytes, but w is {w.dtype}")
    *entries, bias = more
    for name, spec in zip(("scale", "zero"), entries, strict=True):
        if spec:
            block_lengths(name, as_matrix(spec.shape, 1), (depth, width), group_size)
    if bias and bias.shape != (width,):
        raise Refused(f"bias is {bias.shape}, but a row of the product is {(width,)}")
    return [(x.shape[0], width)]


def _weight_only(
    x: Any, w: Any, *more: Any, group_size: int, packing: str, adds: bool = False
) -> Any:
    scale, zero = (None if s is None else s.reshape(as_matrix(s.shape, 1)) for s in more[:2])
    zero = -zero.astype(np.float64) if adds and zero is not None else zero
    if packing in _RUNS:
        half, (rows, width) = _RUNS[packing] // 2, w.shape
        w = _fields(w.reshape(rows // half, half, width), 4, 1).reshape(2 * rows, width)
        w = w[: x.shape[1]] - (8 if zero is None else 0)
    return dequantised_product(x, w, scale, zero, more[2], group_size)


@plain(
    Input("x", "Of shape (M, K)."),
    Input("w", "Codes, of shape (K, N), or bytes that pack them along K.", domain=(-240, 240)),
    Input("scale", "For each column, or each group of rows in each.", domain=_SCALES),
    Input("zero", "The code of 0, laid out as a scale is.", optional=True, domain=(-8, 8)),
    Input("bias", "Of shape (N,).", optional=True),
    outputs=[Output("y", "Of shape (M, N).")],
    signatures=(
        *signatures("T Q T T T -> T", Q=("int8", "int4", "uint8"), T=FLOATS),
        *signatures("T Q T Q T -> T", Q=("int8", "int4", "uint8", "uint4"), T=FLOATS),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=lambda _: {"x": (1,), "w": (0,)},
    attrs=(
        Attr(
            "group_size",
            "int",
            0,
            "The rows of w that share a scale. With 0 it follows from the shapes.",
            aliases=("antiquant_group_size",),
        ),
        Attr("packing", "str", "none", "How bytes of w hold two codes each.", ("none", *_RUNS)),
    ),
    refusals=(Refusal("group_size < 0", lambda a: a["group_size"] < 0, {"group_size": -1}),),
    family="matmul",
    quantises=True,
    formula="y = x @ ((w - zero) * scale) + bias",
    bound=_BOUND,
    constraints=(
        "A scale or a zero is a scalar, of shape (N,), or a matrix.",
        BLOCK_RULE.replace("block_size", "group_size"),
        "Packed, w is int8 or uint8, and has half as many rows as K padded to a multiple of 2 for "
        "neighbours, or of 32 for halves.",
    ),
    variants=(
        Variant(
            "added_offset",
            "zero is added to the codes, as CANN's weight_quant_batch_matmul_v2 adds its offset.",
            partial(_weight_only, adds=True),
        ),
    ),
    example=Example(([[1, 2], [0.5, -1]], [[7, -8], [1, 2]], [0.5, 0.25], None, [0, 1])),
)
def weight_only_matmul(x: Any, w: Any, *more: Any, group_size: int, packing: str) -> Any:
    """Multiply floats by a matrix of codes, which a kernel dequantises as it goes.

    Weights of 4 bits are a tensor of int4 or uint4, or bytes in one of two packings along a column.
    With neighbours, as in ONNX Runtime, byte i holds the codes 2 * i and 2 * i + 1. With halves, as
    in ggml's Q4_0, byte i of each 16 holds the codes i and i + 16. The first takes the low nibble.
    Packed codes run from 0 to 15, and their zero is 8 unless it is given. An empty sum is 0, which
    leaves the bias.
    """
    return _weight_only(x, w, *more, group_size=group_size, packing=packing)


_BLOCKS = "(K+block_size-1)//block_size"


@plain(
    Input("x", "Of shape (..., K)."),
    Input("w", "For each column and block, the bytes of its codes.", domain=(0, 255)),
    Input("scales", "For each column and block.", domain=_SCALES),
    Input("zero_points", "Likewise, and packed as w is.", optional=True, domain=(0, 255)),
    Input("bias", "For each column.", optional=True),
    outputs=[Output("y", "Of shape (..., N).")],
    signatures=signatures("T uint8 T uint8 T -> T", T=FLOATS),
    shapes=(
        f"... K, N {_BLOCKS} block_size*bits//8, N {_BLOCKS}, N ({_BLOCKS}*bits+7)//8, N -> ... N"
    ),
    where="K >= 1 and N >= 1",
    largest={"N": 8192},  # each column is a whole block, however short K is
    attrs=(
        Attr("bits", "int", 4, "Of each code.", (2, 4, 8)),
        Attr("block_size", "int", 32, "How many codes share a scale.", samples=(16, 128, 512)),
    ),
    refusals=(
        Refusal(
            "a block_size that is no power of two from 16 up",
            lambda a: a["block_size"] < 16 or a["block_size"].bit_count() > 1,
            {"block_size": 24},
        ),
    ),
    family="matmul",
    quantises=True,
    formula=(
        "c = the element k of column j of w\n"
        "b = floor(k / block_size)\n"
        "z = zero_points[j, b], or 2**(bits - 1) without\n"
        "y[j] = sum(x[k] * (c - z) * scales[j, b] for each k) + bias[j]"
    ),
    bound=_BOUND,
    example=Example(([[1, 2, 3]], [[[0x9F, *[0] * 7]]], [[0.5]], None, None), {"block_size": 16}),
)
def matmul_nbits(x: Any, w: Any, *more: Any, bits: int, block_size: int) -> Any:
    """Multiply floats by weights that are packed as ONNX Runtime's MatMulNBits has them.

    It is weight_only_matmul with each column stored on its own, padded to whole blocks. A byte
    holds neighbours, the first in its lowest bits. The padding means nothing.
    """
    scales, zero_points, bias = more
    width, blocks = scales.shape
    codes = _fields(w, bits, -1).reshape(width, blocks * block_size)[:, : x.shape[-1]].T
    if zero_points is None:
        return dequantised_product(x, codes - 2 ** (bits - 1), scales.T, None, bias, block_size)
    zero = _fields(zero_points, bits, -1).reshape(width, -1)[:, :blocks]
    return dequantised_product(x, codes, scales.T, zero.T, bias, block_size)
