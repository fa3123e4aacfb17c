"""CANN's product of two quantised stacks of matrices."""

from typing import Any

import numpy as np

from opref._families.cube import shortened
from opref._families.plain import plain
from opref._ops._math import holds_floats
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
    blockwise,
    check_blocks,
    check_entries,
    depth_of,
    folds,
    group_size_attr,
    input_dtypes,
    named_form,
    plus,
    result_shape,
    turned,
)
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import CODES, centred
from opref._ops.quantisation._products import EXACT_SUMS, summed
from opref.declare import (
    FLOATS,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.dtypes import is_float

_V3_FORMS = (
    named_form("columns", "M K, K N, N, None, None, None"),
    named_form("tokens", "M K, N K, N, None, N, M", FLIPS[1]),
    named_form("tensor", "K M, K N, 1, None, N, None", FLIPS[0]),
    named_form("batched", "B M K, 1 K N, N, None, B 1 N, None"),
    named_form("offset", "M K, K N, N, N, N, None"),
    named_form(
        "tiles", f"M K, K N, {BY_128} (N+127)//128, None, None, M {BY_128}", group_size=TILES
    ),
    named_form("microscaled", f"M K, N K, N {BY_64} 2, None, N, M {BY_64} 2", FLIPS[1]),
)
_V3_SIGNATURES = (
    *signatures("int8 int8 float32 float32 int32 float32 -> T", T=("bfloat16", "float16", "int32")),
    *signatures("int8 int8 uint64 float32 int32 float32 -> T", T=("float16", "int8")),
    *as_optional(
        *(
            signatures(f"Q Q S float32 B float32 -> {y}", Q=("int8", "int4"), S=scales, B=biases)
            for scales, biases, y in (
                (("float32",), ("float32", "float16"), "float16"),
                (("float32", "bfloat16"), ("float32", "bfloat16"), "bfloat16"),
            )
        ),
        signatures("int8 int8 bfloat16 float32 int32 float32 -> T", T=("bfloat16", "int32")),
        signatures("int8 int8 S float32 int32 float32 -> int8", S=("int64", "float32")),
        signatures("int8 int8 S float32 int32 float32 -> bfloat16", S=packed.PACKED),
        signatures("int8 int8 int64 float32 int32 float32 -> float16"),
        signatures("int4 int4 S float32 int32 float32 -> float16", S=("float32", *packed.PACKED)),
        signatures("int4 int4 S float32 int32 float32 -> bfloat16", S=("float32", "bfloat16")),
        *(
            signatures(f"{codes} S float32 float32 float32 -> T", S=scales, T=FLOATS)
            for scales in [("float32", *packed.PACKED)]
            for codes in (*(f"{a} {b}" for a in FLOAT8 for b in FLOAT8), "hifloat8 hifloat8")
        ),
        signatures(f"A B {E8M0} float32 float32 {E8M0} -> T", A=FLOAT8, B=FLOAT8, T=FLOATS),
        signatures(f"A A {E8M0} float32 float32 {E8M0} -> T", A=["float4_e2m1"], T=FLOATS),
    ),
)


def _v3_shapes(x1: Spec, x2: Spec, scale: Spec, *more: Spec | None, **attrs: Any) -> list[Shape]:
    offset, bias, tokens = more
    *_, m, n = shape = result_shape(x1, x2, bias, attrs)
    if scale.dtype == E8M0 or (tokens and len(tokens.shape) > 1):
        if not (is_float(x1.dtype) and is_float(scale.dtype)) or offset:
            raise Refused("block scales are floats, for codes that are floats, and have no offset")
        check_blocks(x1, tokens, 0, attrs)
        check_blocks(x2, scale, 1, attrs)
        return [shape]
    check_entries("scale", scale, (1,), (n,), (1, 1), (1, n))
    check_entries("offset", offset, (1,), (n,))
    check_entries("pertoken_scale", tokens, (1,), (m,))
    if tokens and scale.dtype in packed.PACKED:
        raise Refused("a packed scale takes no pertoken_scale")
    return [shape]


def _v3_prepared(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x1, x2, scale, offset, *rest = inputs
    is_packed, to_int8 = (
        input_dtypes(call)["scale"] in packed.PACKED,
        call.outputs[0].dtype == "int8",
    )
    if is_packed:
        offsets = (np.zeros(1) if offset is None else offset) if to_int8 else None
        scale = packed.drawn_scales(scale, packed.usual_sum(x1, x2, depth_of(call)), rng, offsets)
    return [x1, x2, scale, offset, *rest]


@plain(
    X1,
    X2,
    Input("scale", "Of x2: for the tensor, each column or each block.", domain=SCALES),
    Input("offset", "Added to an int8 result, unless scale is packed.", True, domain=(-20, 20)),
    BIAS,
    Input("pertoken_scale", "Of x1: for the tensor, each row or each block.", True, domain=SCALES),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=_V3_SIGNATURES,
    shapes=_v3_shapes,
    arrange=arranged(_V3_FORMS),
    forms=_V3_FORMS,
    reduces=folds,
    prepare=_v3_prepared,
    attrs=(OUTPUT_DTYPE, *TRANSPOSES, group_size_attr(0)),
    family="matmul",
    quantises=True,
    formula=(
        f"{OPERANDS}y = (A @ B + bias) * scale * pertoken_scale if bias is integer,\n"
        "else sum(A @ B * scale * pertoken_scale for each block) + bias"
    ),
    bound=(
        f"{EXACT_SUMS} {CODES} A float scale for the whole tensor may keep only 10 fraction bits, "
        "unless a float bias follows it, and so may any float scale of an int8 result."
    ),
    constraints=(*BLOCKS, "Block scales are for float codes.", packed.PACKED_SCALES),
    example=Example(([[1, 2], [3, 4]], [[5, 6], [7, 8]], [1, 2], None, [0, 1], [0.5, 0.25])),
)
def quant_batch_matmul_v3(x1: Any, x2: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Multiply two stacks of matrices of codes, and apply their scales and a bias.

    An int32 bias joins the sum. So does a float bias, if the codes are floats and there is no
    pertoken_scale. An int32 result is that sum, with no scale. An int8 result is rounded to nine
    bits, gets its offset, and saturates; pertoken_scale has no part in it. An empty sum is 0.
    """
    scale, offset, bias, tokens = more
    is_mx, dtype = input_dtypes(call)["scale"] == E8M0, call.outputs[0].dtype
    if is_mx or (tokens is not None and tokens.ndim > 1):
        return plus(blockwise(x1, x2, tokens, scale, is_mx, attrs), bias)
    a, b = (centred(turned(x, attrs[flip])) for x, flip in zip((x1, x2), FLIPS, strict=True))
    sums = summed(a, b)
    if bias is not None and (not holds_floats(bias) or (holds_floats(x1) and tokens is None)):
        sums, bias = sums + bias, None
    if dtype == "int32":
        return sums
    if dtype == "int8":
        return packed.to_int8(sums, scale, offset)
    factor = packed.factors(scale)
    if tokens is not None:
        factor = factor * tokens.reshape(-1, 1)
    is_float16 = bias is not None and input_dtypes(call)["bias"] == "float16"
    may_be_short = factor.size == 1 and (bias is None or is_float16)
    return plus(sums * (shortened(factor) if may_be_short else factor), bias)
