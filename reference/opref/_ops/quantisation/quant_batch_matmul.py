"""CANN's products of two quantised stacks of matrices."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.cube import shortened
from opref._families.linear_maps import values_of
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._families.steps import stepped
from opref._ops._gemm import flipped, stacked_shape
from opref._ops._math import holds_floats
from opref._ops.quantisation import _packed_scales as packed
from opref._ops.quantisation._blocks import block_lengths, count_of, spread
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import CODES, centred, code_limits, encoded
from opref._ops.quantisation._products import EXACT_SUMS, summed
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Signature,
    Spec,
    round_to,
    signatures,
)
from opref.dimensions import Role
from opref.dtypes import is_float, widen
from opref.spec import Attrs

_CODES, _SCALES = (-128, 127), (2**-8, 2**-5)
_FLOAT8, _E8M0, _MX_BLOCK = ("float8_e4m3fn", "float8_e5m2"), "float8_e8m0", 32
_FLIPS = ("transpose_x1", "transpose_x2")
_TILES = 1 << 32 | 128 << 16 | 128

_X1 = Input("x1", "Codes: A, of shape (..., M, K), or its transpose.", domain=_CODES)
_X2 = Input("x2", "Codes: B, of shape (..., K, N), or its transpose.", domain=_CODES)
_BIAS = Input("bias", "For each column.", optional=True, domain=(-100, 100))
OUTPUT_DTYPE = Attr(
    "dtype", "int", -1, "CANN's number for the dtype of y. Only y's own dtype counts.", samples=(1,)
)
_TRANSPOSES = tuple(
    Attr(name, "bool", False, f"{matrix} is {name[-2:]} with its last two axes swapped.")
    for name, matrix in zip(_FLIPS, "AB", strict=True)
)
_OPERANDS = "A = x1, transposed if transpose_x1\nB = x2, transposed if transpose_x2\n"
_BLOCKS = (
    "Leading axes broadcast as in numpy. bias ends in N and broadcasts to (..., 1, N).",
    "A block scale has its matrix's axes, transposed as that is, and one entry for each block.",
    "A float8_e8m0 scale is for 32 elements along K. Its blocks stand in pairs, on a last axis of "
    "2, and an odd count is padded.",
)


def _group_size(default: int) -> Attr:
    doc = (
        "The lengths of a block along M, N and K, in bits 32, 16 and 0 on. One that is 0 follows "
        "from the shapes."
    )
    return Attr("group_size", "int", default, doc, samples=(0,))


def _block(entries: Shape, matrix: Shape, axis: int, group_size: int) -> Shape:
    """Its lengths on each axis, once transposed. `axis` is 0 for x1, and 1 for x2."""
    m, n, k = (max(group_size, 0) >> shift & 0xFFFF for shift in (32, 16, 0))
    sizes = (*[1] * (len(matrix) - 2), *((k, n) if axis else (m, k)))
    name = f"the scale of x{axis + 1}"
    if not 2 <= len(entries) <= len(matrix):
        raise Refused(f"{name} is {entries}, which cannot cover the blocks of {matrix}")
    entries = (1,) * (len(matrix) - len(entries)) + entries
    each = zip(entries, matrix, sizes, strict=True)
    return tuple(block_lengths(name, (count,), (length,), size)[0] for count, length, size in each)


def _check_blocks(matrix: Spec, scale: Spec | None, axis: int, attrs: Attrs) -> None:
    if scale is None:
        raise Refused("block scales must be given for both x1 and x2")
    flip = attrs[_FLIPS[axis]]
    if scale.dtype != _E8M0:
        entries = flipped(scale.shape, flip) if len(scale.shape) > 1 else scale.shape
        _block(entries, flipped(matrix.shape, flip), axis, attrs["group_size"])
        return
    along_k = -2 if flip != bool(axis) else -1
    lengths = list(matrix.shape[-2:])
    lengths[along_k] = count_of(lengths[along_k], 2 * _MX_BLOCK)
    if scale.shape != (*lengths, 2):
        raise Refused(f"the scale of x{axis + 1} is {scale.shape}, but must be {(*lengths, 2)}")


def _check_entries(name: str, spec: Spec | None, *allowed: Shape) -> None:
    if spec and spec.shape not in allowed:
        shapes = " or ".join(map(str, dict.fromkeys(allowed)))
        raise Refused(f"{name} is {spec.shape}, but must be {shapes}")


def _result_shape(x1: Spec, x2: Spec, bias: Spec | None, attrs: Attrs) -> Shape:
    if min(len(x1.shape), len(x2.shape)) < 2:
        raise Refused(f"x1 and x2 must have rank 2 or more, but are {x1.shape} and {x2.shape}")
    a, b = (flipped(x.shape, attrs[flip]) for x, flip in zip((x1, x2), _FLIPS, strict=True))
    return stacked_shape(a, b, bias)


def _turned(x: Any, flip: bool) -> Any:
    return x.swapaxes(-1, -2) if flip else x


def _covering(scale: Any, matrix: Shape, axis: int, group_size: int) -> Any:
    scale = scale.reshape((1,) * (len(matrix) - scale.ndim) + scale.shape)
    return spread(scale, matrix, _block(scale.shape, matrix, axis, group_size))


def _dequantised(x: Any, scale: Any, axis: int, is_mx: bool, attrs: Attrs) -> Any:
    """A or B, times its block scales."""
    flip = attrs[_FLIPS[axis]]
    matrix = _turned(x, flip).astype(np.float64)
    if not is_mx:
        return matrix * _covering(_turned(scale, flip), matrix.shape, axis, attrs["group_size"])
    pairs = scale.swapaxes(0, 1) if flip != bool(axis) else scale
    rows = np.repeat(pairs.reshape(len(pairs), 2 * pairs.shape[1]), _MX_BLOCK, 1)
    return matrix * _turned(rows[:, : matrix.shape[-1 - axis]], bool(axis))


def _blockwise(x1: Any, x2: Any, scale1: Any, scale2: Any, is_mx: bool, attrs: Attrs) -> Any:
    return _dequantised(x1, scale1, 0, is_mx, attrs) @ _dequantised(x2, scale2, 1, is_mx, attrs)


def _plus(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias


def _dtypes(call: Call) -> dict[str, str]:
    return {n: x.dtype for n, x in zip(call.inputs.labels, call.inputs, strict=True) if x}


def _depth(call: Call) -> int:
    assert call.inputs[0]
    return flipped(call.inputs[0].shape, call.attrs["transpose_x1"])[-1]


def _folds(call: Call) -> dict[str, tuple[int, ...]]:
    x1, x2 = (len(spec.shape) for spec in call.inputs[:2] if spec)
    return {"x1": (x1 - 1 - call.attrs[_FLIPS[0]],), "x2": (x2 - 2 + call.attrs[_FLIPS[1]],)}


def _form(name: str, shapes: str, *flips: str, **attrs: Any) -> Form:
    roles: dict[str, Role] = {"K": "reduced"}
    if shapes.startswith("B"):
        roles["B"] = "batch"
    return Form(shapes, roles=roles, name=name, attrs=dict.fromkeys(flips, True) | attrs)


def _optional(*groups: tuple[Signature, ...]) -> tuple[Signature, ...]:
    return tuple(replace(each, optional=True) for group in groups for each in group)


_BY_128, _BY_64 = "(K+127)//128", "(K+63)//64"
_V3_FORMS = (
    _form("columns", "M K, K N, N, None, None, None"),
    _form("tokens", "M K, N K, N, None, N, M", _FLIPS[1]),
    _form("tensor", "K M, K N, 1, None, N, None", _FLIPS[0]),
    _form("batched", "B M K, 1 K N, N, None, B 1 N, None"),
    _form("offset", "M K, K N, N, N, N, None"),
    _form("tiles", f"M K, K N, {_BY_128} (N+127)//128, None, None, M {_BY_128}", group_size=_TILES),
    _form("microscaled", f"M K, N K, N {_BY_64} 2, None, N, M {_BY_64} 2", _FLIPS[1]),
)
_V3_SIGNATURES = (
    *signatures("int8 int8 float32 float32 int32 float32 -> T", T=("bfloat16", "float16", "int32")),
    *signatures("int8 int8 uint64 float32 int32 float32 -> T", T=("float16", "int8")),
    *_optional(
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
            for codes in (*(f"{a} {b}" for a in _FLOAT8 for b in _FLOAT8), "hifloat8 hifloat8")
        ),
        signatures(f"A B {_E8M0} float32 float32 {_E8M0} -> T", A=_FLOAT8, B=_FLOAT8, T=FLOATS),
        signatures(f"A A {_E8M0} float32 float32 {_E8M0} -> T", A=["float4_e2m1"], T=FLOATS),
    ),
)


def _v3_shapes(x1: Spec, x2: Spec, scale: Spec, *more: Spec | None, **attrs: Any) -> list[Shape]:
    offset, bias, tokens = more
    *_, m, n = shape = _result_shape(x1, x2, bias, attrs)
    if scale.dtype == _E8M0 or (tokens and len(tokens.shape) > 1):
        if not (is_float(x1.dtype) and is_float(scale.dtype)) or offset:
            raise Refused("block scales are floats, for codes that are floats, and have no offset")
        _check_blocks(x1, tokens, 0, attrs)
        _check_blocks(x2, scale, 1, attrs)
        return [shape]
    _check_entries("scale", scale, (1,), (n,), (1, 1), (1, n))
    _check_entries("offset", offset, (1,), (n,))
    _check_entries("pertoken_scale", tokens, (1,), (m,))
    if tokens and scale.dtype in packed.PACKED:
        raise Refused("a packed scale takes no pertoken_scale")
    return [shape]


def _v3_prepared(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x1, x2, scale, offset, *rest = inputs
    is_packed, to_int8 = _dtypes(call)["scale"] in packed.PACKED, call.outputs[0].dtype == "int8"
    if is_packed:
        offsets = (np.zeros(1) if offset is None else offset) if to_int8 else None
        scale = packed.drawn_scales(scale, packed.usual_sum(x1, x2, _depth(call)), rng, offsets)
    return [x1, x2, scale, offset, *rest]


@plain(
    _X1,
    _X2,
    Input("scale", "Of x2: for the tensor, each column or each block.", domain=_SCALES),
    Input("offset", "Added to an int8 result, unless scale is packed.", True, domain=(-20, 20)),
    _BIAS,
    Input("pertoken_scale", "Of x1: for the tensor, each row or each block.", True, domain=_SCALES),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=_V3_SIGNATURES,
    shapes=_v3_shapes,
    arrange=arranged(_V3_FORMS),
    forms=_V3_FORMS,
    reduces=_folds,
    prepare=_v3_prepared,
    attrs=(OUTPUT_DTYPE, *_TRANSPOSES, _group_size(0)),
    family="matmul",
    quantises=True,
    formula=(
        f"{_OPERANDS}y = (A @ B + bias) * scale * pertoken_scale if bias is integer,\n"
        "else sum(A @ B * scale * pertoken_scale for each block) + bias"
    ),
    bound=(
        f"{EXACT_SUMS} {CODES} A float scale for the whole tensor may keep only 10 fraction bits, "
        "unless a float bias follows it, and so may any float scale of an int8 result."
    ),
    constraints=(*_BLOCKS, "Block scales are for float codes.", packed.PACKED_SCALES),
    example=Example(([[1, 2], [3, 4]], [[5, 6], [7, 8]], [1, 2], None, [0, 1], [0.5, 0.25])),
)
def quant_batch_matmul_v3(x1: Any, x2: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Multiply two stacks of matrices of codes, and apply their scales and a bias.

    An int32 bias joins the sum. So does a float bias, if the codes are floats and there is no
    pertoken_scale. An int32 result is that sum, with no scale. An int8 result is rounded to nine
    bits, gets its offset, and saturates; pertoken_scale has no part in it. An empty sum is 0.
    """
    scale, offset, bias, tokens = more
    is_mx, dtype = _dtypes(call)["scale"] == _E8M0, call.outputs[0].dtype
    if is_mx or (tokens is not None and tokens.ndim > 1):
        return _plus(_blockwise(x1, x2, tokens, scale, is_mx, attrs), bias)
    a, b = (centred(_turned(x, attrs[flip])) for x, flip in zip((x1, x2), _FLIPS, strict=True))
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
    is_float16 = bias is not None and _dtypes(call)["bias"] == "float16"
    may_be_short = factor.size == 1 and (bias is None or is_float16)
    return _plus(sums * (shortened(factor) if may_be_short else factor), bias)


def _v4_forms() -> tuple[Form, ...]:
    tiles = f"M K, N K, N, M {_BY_128}, (N+127)//128 {_BY_128}, None, None, None"
    microscaled = f"M K, N K, 1 N, M {_BY_64} 2, N {_BY_64} 2, None, None, None"
    by_256 = "(K+255)//256 N"
    return (
        _form("tiles", tiles, _FLIPS[1], group_size=_TILES),
        _form("microscaled", microscaled, _FLIPS[1], group_size=32),
        _form("groups", "M K, K N, None, None, (K+31)//32 N, 1 N, None, None", group_size=32),
        _form(
            "offsets",
            f"M K, N K, None, M 1, {by_256}, None, None, {by_256}",
            _FLIPS[1],
            group_size=256,
        ),
    )


def _v4_shapes(x1: Spec, x2: Spec, bias: Spec | None, *more: Any, **attrs: Any) -> list[Shape]:
    x1_scale, x2_scale, y_scale, x1_offset, x2_offset = more
    *_, m, n = shape = _result_shape(x1, x2, bias, attrs)
    if x1_offset or not x2_scale:
        raise Refused("x2_scale must be given, and x1_offset is reserved")
    if bool(x2_offset) != (x1.dtype == "int4"):
        raise Refused("x2_offset goes with int4 codes, and with no others")
    in_groups = is_float(x1.dtype) and x2_scale.dtype != _E8M0
    if bool(y_scale) != in_groups or bool(x1_scale) == in_groups:
        raise Refused("give y_scale for float codes with a 16-bit x2_scale, and else x1_scale")
    _check_entries("y_scale", y_scale, (1, n), (n,))
    if x2_offset:
        _check_entries("x1_scale", x1_scale, (m, 1))
        _check_entries("x2_offset", x2_offset, x2_scale.shape)
        _block(x2_scale.shape, flipped(x2.shape, attrs[_FLIPS[1]]), 1, attrs["group_size"])
        return [shape]
    if x1_scale:
        _check_blocks(x1, x1_scale, 0, attrs)
    _check_blocks(x2, x2_scale, 1, attrs)
    return [shape]


def _v4_prepared(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x1, x2, bias, x1_scale, x2_scale, y_scale, *rest = inputs
    if y_scale is not None:
        usual = packed.usual_sum(x1, x2, _depth(call)) * packed.usual_sum(x2_scale, np.ones(1), 1)
        y_scale = packed.drawn_scales(y_scale, usual, rng)
    return [x1, x2, bias, x1_scale, x2_scale, y_scale, *rest]


def _as_codes(weights: Any, through: str, dtype: str) -> Any:
    """The matrix unit takes them in the dtype of x1, after a product in that of their scale."""
    rounded = stepped(weights, lambda values: widen(round_to(values, through)))
    return unspecified(encoded(rounded, dtype), np.abs(values_of(rounded)) > code_limits(dtype)[1])


_v4_signatures = partial(signatures, T=FLOATS[1:])


@plain(
    _X1,
    _X2,
    _BIAS,
    Input("x1_scale", "For each block of x1.", optional=True, domain=_SCALES),
    Input("x2_scale", "For each block of x2.", optional=True, domain=(2**-5, 2**-2)),
    Input("y_scale", "A packed scale for each column.", optional=True),
    Input("x1_offset", "Reserved.", optional=True),
    Input("x2_offset", "The code of 0, for each block of x2.", optional=True, domain=(-8, 8)),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=(
        *_v4_signatures("int8 int8 float32 float32 float32 uint64 T T -> T"),
        *_optional(
            _v4_signatures(f"A float4_e2m1 T {_E8M0} {_E8M0} uint64 T T -> T", A=_FLOAT8),
            _v4_signatures("A float4_e2m1 T T T uint64 T T -> T", A=_FLOAT8),
            _v4_signatures("int4 int4 float32 float32 float32 uint64 float16 float16 -> T"),
        ),
    ),
    shapes=_v4_shapes,
    arrange=arranged(_v4_forms()),
    forms=_v4_forms(),
    reduces=_folds,
    prepare=_v4_prepared,
    attrs=(OUTPUT_DTYPE, *_TRANSPOSES, _group_size(-1)),
    ignored=("compute_type",),
    unprobed={"accumulate": "its operands are codes, which get the long sums of other groups"},
    family="matmul",
    quantises=True,
    formula=f"{_OPERANDS}y = (A * x1_scale) @ ((B - x2_offset) * x2_scale) * y_scale + bias",
    constraints=(
        *_BLOCKS,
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
    (x1_scale, x2_scale, y_scale, _, x2_offset), dtypes = more, _dtypes(call)
    a, b = (_turned(x, attrs[flip]) for x, flip in zip((x1, x2), _FLIPS, strict=True))
    if y_scale is not None:
        b = _as_codes(_dequantised(x2, x2_scale, 1, False, attrs), dtypes["x2_scale"], dtypes["x1"])
        y = a @ b * packed.factors(y_scale)
    elif x2_offset is not None:
        scale, zero = (_covering(x, b.shape, 1, attrs["group_size"]) for x in (x2_scale, x2_offset))
        y = a.astype(np.float64) @ (centred(b, zero) * scale) * x1_scale
    else:
        y = _blockwise(x1, x2, x1_scale, x2_scale, dtypes["x2_scale"] == _E8M0, attrs)
    return _plus(y, bias)
