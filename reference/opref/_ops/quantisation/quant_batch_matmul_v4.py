"""CANN's product of two quantised stacks of matrices whose scales change along the sum."""

from functools import partial
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._families.steps import stepped
from opref._ops._gemm import flipped
from opref._ops.quantisation import _packed_scales as packed
from opref._ops.quantisation._batch_products import (
    BIAS,
    BLOCKS,
    BY_64,
    BY_128,
    E8M0,
    FLIPS,
    FLOAT8,
    OPERANDS,
    OUTPUT_DTYPE,
    SCALES,
    TILES,
    TRANSPOSES,
    X1,
    X2,
    as_optional,
    block_of,
    blockwise,
    check_blocks,
    check_entries,
    covering,
    depth_of,
    dequantised,
    folds,
    group_size_attr,
    input_dtypes,
    named_form,
    plus,
    result_shape,
    turned,
)
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import centred, code_limits, encoded
from opref.declare import (
    FLOATS,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    round_to,
    signatures,
)
from opref.dtypes import is_float, widen


def _v4_forms() -> tuple[Form, ...]:
    tiles = f"M K, N K, N, M {BY_128}, (N+127)//128 {BY_128}, None, None, None"
    microscaled = f"M K, N K, 1 N, M {BY_64} 2, N {BY_64} 2, None, None, None"
    by_256 = "(K+255)//256 N"
    return (
        named_form("tiles", tiles, FLIPS[1], group_size=TILES),
        named_form("microscaled", microscaled, FLIPS[1], group_size=32),
        named_form("groups", "M K, K N, None, None, (K+31)//32 N, 1 N, None, None", group_size=32),
        named_form(
            "offsets",
            f"M K, N K, None, M 1, {by_256}, None, None, {by_256}",
            FLIPS[1],
            group_size=256,
        ),
    )


def _v4_shapes(x1: Spec, x2: Spec, bias: Spec | None, *more: Any, **attrs: Any) -> list[Shape]:
    x1_scale, x2_scale, y_scale, x1_offset, x2_offset = more
    *_, m, n = shape = result_shape(x1, x2, bias, attrs)
    if x1_offset or not x2_scale:
        raise Refused("x2_scale must be given, and x1_offset is reserved")
    if bool(x2_offset) != (x1.dtype == "int4"):
        raise Refused("x2_offset goes with int4 codes, and with no others")
    in_groups = is_float(x1.dtype) and x2_scale.dtype != E8M0
    if bool(y_scale) != in_groups or bool(x1_scale) == in_groups:
        raise Refused("give y_scale for float codes with a 16-bit x2_scale, and else x1_scale")
    check_entries("y_scale", y_scale, (1, n), (n,))
    if x2_offset:
        check_entries("x1_scale", x1_scale, (m, 1))
        check_entries("x2_offset", x2_offset, x2_scale.shape)
        block_of(x2_scale.shape, flipped(x2.shape, attrs[FLIPS[1]]), 1, attrs["group_size"])
        return [shape]
    if x1_scale:
        check_blocks(x1, x1_scale, 0, attrs)
    check_blocks(x2, x2_scale, 1, attrs)
    return [shape]


def _v4_prepared(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x1, x2, bias, x1_scale, x2_scale, y_scale, *rest = inputs
    if y_scale is not None:
        usual = packed.usual_sum(x1, x2, depth_of(call)) * packed.usual_sum(x2_scale, np.ones(1), 1)
        y_scale = packed.drawn_scales(y_scale, usual, rng)
    return [x1, x2, bias, x1_scale, x2_scale, y_scale, *rest]


def _as_codes(weights: Any, through: str, dtype: str) -> Any:
    """The matrix unit takes them in the dtype of x1, after a product in that of their scale."""
    rounded = stepped(weights, lambda values: widen(round_to(values, through)))
    return unspecified(encoded(rounded, dtype), np.abs(values_of(rounded)) > code_limits(dtype)[1])


_v4_signatures = partial(signatures, T=FLOATS[1:])


@plain(
    X1,
    X2,
    BIAS,
    Input("x1_scale", "For each block of x1.", optional=True, domain=SCALES),
    Input("x2_scale", "For each block of x2.", optional=True, domain=(2**-5, 2**-2)),
    Input("y_scale", "A packed scale for each column.", optional=True),
    Input("x1_offset", "Reserved.", optional=True),
    Input("x2_offset", "The code of 0, for each block of x2.", optional=True, domain=(-8, 8)),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=(
        *_v4_signatures("int8 int8 float32 float32 float32 uint64 T T -> T"),
        *as_optional(
            _v4_signatures(f"A float4_e2m1 T {E8M0} {E8M0} uint64 T T -> T", A=FLOAT8),
            _v4_signatures("A float4_e2m1 T T T uint64 T T -> T", A=FLOAT8),
            _v4_signatures("int4 int4 float32 float32 float32 uint64 float16 float16 -> T"),
        ),
    ),
    shapes=_v4_shapes,
    arrange=arranged(_v4_forms()),
    forms=_v4_forms(),
    reduces=folds,
    prepare=_v4_prepared,
    attrs=(OUTPUT_DTYPE, *TRANSPOSES, group_size_attr(-1)),
    ignored=("compute_type",),
    unprobed={"accumulate": "its operands are codes, which get the long sums of other groups"},
    family="matmul",
    quantises=True,
    formula=f"{OPERANDS}y = (A * x1_scale) @ ((B - x2_offset) * x2_scale) * y_scale + bias",
    constraints=(
        *BLOCKS,
        "float4_e2m1 weights with a 16-bit scale have y_scale in place of x1_scale.",
        "int4 codes have x2_offset. It and x2_scale are never transposed, and x1_scale is (M, 1).",
        packed.PACKED_SCALES,
    ),
    example=Example(
        ([[1, 2], [3, 4]], [[5, 6], [7, 8]], [0, 1], [[0.5], [0.25]], [[1, 2]], None, None, None)
    ),
)
def quant_batch_matmul_v4(x1: Any, x2: Any, bias: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Multiply two stacks of matrices of codes whose scales change along the sum.

    With y_scale, the scaled weights are rounded to the dtype of x2_scale, and then to that of x1.
    An empty sum is 0, which leaves the bias.
    """
    (x1_scale, x2_scale, y_scale, _, x2_offset), dtypes = more, input_dtypes(call)
    a, b = (turned(x, attrs[flip]) for x, flip in zip((x1, x2), FLIPS, strict=True))
    if y_scale is not None:
        b = _as_codes(dequantised(x2, x2_scale, 1, False, attrs), dtypes["x2_scale"], dtypes["x1"])
        y = a @ b * packed.factors(y_scale)
    elif x2_offset is not None:
        scale, zero = (covering(x, b.shape, 1, attrs["group_size"]) for x in (x2_scale, x2_offset))
        y = a.astype(np.float64) @ (centred(b, zero) * scale) * x1_scale
    else:
        y = blockwise(x1, x2, x1_scale, x2_scale, dtypes["x2_scale"] == E8M0, attrs)
    return plus(y, bias)
