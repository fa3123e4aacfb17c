"""CANN's product of floats and quantised weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._ops._gemm import flipped, stacked_shape
from opref._ops.quantisation import _packed_scales as packed
from opref._ops.quantisation._batch_products import OUTPUT_DTYPE
from opref._ops.quantisation._blocks import count_of
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import CODES
from opref._ops.quantisation.weight_only import dequantised_product
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.spec import Attrs

_HALVES = FLOATS[1:]
_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# For a word that holds eight codes, the value of each.
_CARRIERS = {"int32": (*range(8), *range(-8, 0)), "float32": (*_E2M1, *(-x for x in _E2M1))}
_IN_A_WORD = 8
_MX_BLOCK = 32
_BY_32 = "(K+31)//32"
_FORMS = tuple(
    Form(shapes, roles={"K": "reduced"}, name=name, attrs=attrs)
    for name, shapes, attrs in (
        ("columns", "M K, K N, N, None, None, None, None", {}),
        ("tensor", "K M, K N, 1, 1, None, None, N", {"transpose_x": True}),
        ("rows", "M K, N K, N 1, N 1, None, None, 1 N", {"transpose_weight": True}),
        (
            "groups",
            f"M K, K N, {_BY_32} N, {_BY_32} N, None, None, N",
            {"antiquant_group_size": 32},
        ),
        ("words", f"M K, K N, {_BY_32} 8*N, None, None, None, None", {"antiquant_group_size": 32}),
        ("requantised", "M K, K N, N, N, N, N, N", {}),
    )
)
_OPTIONAL = (
    *signatures("bfloat16 int8 bfloat16 bfloat16 float32 float32 bfloat16 -> bfloat16"),
    *signatures(
        "bfloat16 W bfloat16 bfloat16 float32 float32 B -> bfloat16",
        W=("int4", "int32"),
        B=("float32", "bfloat16"),
    ),
    *signatures(
        "float16 W float16 float16 float32 float32 float16 -> float16", W=("int4", "int32")
    ),
    *signatures(
        "T W T T float32 float32 T -> T",
        T=_HALVES,
        W=("float8_e4m3fn", "float8_e5m2", "hifloat8", "float4_e2m1", "float32"),
    ),
    *signatures(
        "T W float8_e8m0 T float32 float32 T -> T", T=_HALVES, W=("float4_e2m1", "float32")
    ),
    *signatures("float16 int8 S int32 float32 float32 float16 -> float16", S=packed.PACKED),
    *signatures("float16 int8 float16 float16 S float32 float16 -> int8", S=("uint64", "float32")),
    *signatures(
        "bfloat16 int8 bfloat16 bfloat16 S float32 float32 -> int8", S=("uint64", "float32")
    ),
)


def _weight_shape(weight: Spec, attrs: Attrs) -> Shape:
    rows, columns = weight.shape
    shape = rows, columns * (_IN_A_WORD if weight.dtype in _CARRIERS else 1)
    return flipped(shape, attrs["transpose_weight"])


def _group_size(scale: Spec, attrs: Attrs) -> int:
    size: int = attrs["antiquant_group_size"]
    return _MX_BLOCK if scale.dtype == "float8_e8m0" else size


def _shapes(x: Spec, weight: Spec, scale: Spec, *more: Spec | None, **attrs: Any) -> list[Shape]:
    offset, quant_scale, quant_offset, bias = more
    if len(x.shape) != 2 or len(weight.shape) != 2:
        raise Refused(f"x and weight must be matrices, but are {x.shape} and {weight.shape}")
    k, n = _weight_shape(weight, attrs)
    shape = stacked_shape(flipped(x.shape, attrs["transpose_x"]), (k, n), bias)
    columns = [(1,), (1, 1), (n,), (1, n)]
    groups = count_of(k, size) if (size := _group_size(scale, attrs)) else 1
    own = flipped((groups, n), attrs["transpose_weight"])
    if scale.shape not in (own, *columns[: 2 if size else None]):
        raise Refused(f"antiquant_scale is {scale.shape}, but must be {own} or have one element")
    if offset and offset.shape != scale.shape:
        raise Refused(f"antiquant_offset is {offset.shape}, but its scale is {scale.shape}")
    for name, spec in (("quant_scale", quant_scale), ("quant_offset", quant_offset)):
        if spec and spec.shape not in columns:
            raise Refused(f"{name} is {spec.shape}, but must have 1 or {n} elements in a row")
    return [shape]


def _prepared(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """A range of numbers says nothing of the fields that are packed into them."""
    x, weight, scale, offset, quant_scale, quant_offset, bias = inputs
    depth = flipped(x.shape, call.attrs["transpose_x"])[1]
    if weight.dtype.name in _CARRIERS:
        words = rng.integers(0, 2**32, weight.shape, np.uint32)
        is_special = (weight.dtype.kind == "f") & ~np.isfinite(words.view(np.float32))
        weight = np.where(is_special, words ^ 1 << 23, words).view(weight.dtype)
    if scale.dtype.name in packed.PACKED:
        scale = packed.drawn_scales(scale, packed.usual_sum(x, weight, depth), rng)
    if quant_scale is not None and quant_scale.dtype.name in packed.PACKED:
        usual = packed.usual_sum(x, weight, depth) * packed.usual_sum(scale, np.ones(1), 1)
        offsets = np.zeros(1) if quant_offset is None else quant_offset
        quant_scale = packed.drawn_scales(quant_scale, usual, rng, offsets)
    return [x, weight, scale, offset, quant_scale, quant_offset, bias]


def _unpacked(weight: Any, dtype: str) -> Any:
    """The eight codes of each word, lowest first. The bits of a NaN may not have survived."""
    from opref._propagation.numpy_front import traced  # which listing the operators does not need

    values = values_of(weight)
    words = values.astype(dtype).view(np.uint32).astype(np.int64)
    fields = words[..., None] >> np.arange(0, 32, 4) & 15
    codes = np.array(_CARRIERS[dtype], np.float64)[fields]
    codes = codes.reshape(len(values), values.shape[1] * _IN_A_WORD)
    return unspecified(traced(codes), np.repeat(np.isnan(values), _IN_A_WORD, 1))


@plain(
    Input("x", "Of shape (M, K), or its transpose."),
    Input("weight", "Codes, of shape (K, N), or its transpose.", domain=(-128, 127)),
    Input("antiquant_scale", "For the tensor, each column or each group.", domain=(2**-8, 2**-5)),
    Input("antiquant_offset", "Added to the codes.", optional=True, domain=(-8, 8)),
    Input("quant_scale", "Of an int8 result.", optional=True, domain=(0.5, 2)),
    Input("quant_offset", "Added to it, unless quant_scale is packed.", True, domain=(-20, 20)),
    Input("bias", "For each column.", optional=True),
    outputs=[Output("y", "Of shape (M, N).")],
    signatures=(
        *signatures("float16 int8 float16 float16 float32 float32 float16 -> float16"),
        *signatures("bfloat16 int8 bfloat16 bfloat16 float32 float32 float32 -> bfloat16"),
        *(replace(each, optional=True) for each in _OPTIONAL),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=lambda call: {
        "x": (1 - call.attrs["transpose_x"],),
        "weight": (int(call.attrs["transpose_weight"]),),
    },
    prepare=_prepared,
    attrs=(
        Attr("transpose_x", "bool", False, "x is (K, M)."),
        Attr("transpose_weight", "bool", False, "weight is (N, K), and its scale is turned too."),
        Attr("antiquant_group_size", "int", 0, "The rows of B that share a scale. 0 is all."),
        OUTPUT_DTYPE,
    ),
    ignored=("inner_precise", "transposeX", "transposeWeight"),
    refusals=(
        Refusal(
            "antiquant_group_size < 0",
            lambda attrs: attrs["antiquant_group_size"] < 0,
            {"antiquant_group_size": -1},
        ),
    ),
    family="matmul",
    quantises=True,
    formula=(
        "A = x, transposed if transpose_x\nB = weight, transposed if transpose_weight\n"
        "y = A @ ((B + antiquant_offset) * antiquant_scale) + bias"
    ),
    bound=(
        f"A kernel may round the dequantised weights to the dtype of x. {CODES} A kernel that "
        "quantises x too computes something else."
    ),
    constraints=(
        "An int32 weight holds eight int4 codes, and a float32 one eight of float4_e2m1. They lie "
        "along its last axis, from the lowest bits up.",
        "A float8_e8m0 scale is for groups of 32.",
        packed.PACKED_SCALES,
    ),
    example=Example(
        ([[1, 2], [0.5, -1]], [[7, -8], [1, 2]], [0.5, 0.25], [1, 0], None, None, None)
    ),
)
def weight_quant_batch_matmul_v2(x: Any, weight: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Multiply floats by a matrix of codes, in CANN's spelling of weight_only_matmul.

    The offset is added, where that subtracts a zero point. Only an int8 result reads quant_scale
    and quant_offset, as quant_batch_matmul_v3 reads its scale and offset. An empty sum is 0.
    """
    scale, offset, quant_scale, quant_offset, bias = more
    weight_spec, scale_spec = call.inputs[1:3]
    assert weight_spec
    assert scale_spec
    if weight_spec.dtype in _CARRIERS:
        weight = _unpacked(weight, weight_spec.dtype)
    size, flip = _group_size(scale_spec, attrs), attrs["transpose_weight"]

    def laid(entries: Any) -> Any:
        if not size or entries.ndim < 2:
            return entries.reshape(1, -1)
        return entries.T if flip else entries

    zero = None if offset is None else -laid(offset).astype(np.float64)
    a, b = x.T if attrs["transpose_x"] else x, weight.T if flip else weight
    y = dequantised_product(a, b, laid(packed.factors(scale)), zero, bias, size)
    if call.outputs[0].dtype != "int8" or quant_scale is None:
        return y
    return packed.to_int8(y, quant_scale, quant_offset)
