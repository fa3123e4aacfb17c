"""What CANN's products of two quantised stacks of matrices share."""

from dataclasses import replace
from typing import Any

import numpy as np

from opref._ops._gemm import flipped, stacked_shape
from opref._ops.quantisation._blocks import block_lengths, count_of, spread
from opref.declare import (
    Attr,
    Call,
    Form,
    Input,
    Refused,
    Shape,
    Signature,
    Spec,
)
from opref.dimensions import Role
from opref.spec import Attrs

_CODES, SCALES = (-128, 127), (2**-8, 2**-5)
FLOAT8, E8M0, _MX_BLOCK = ("float8_e4m3fn", "float8_e5m2"), "float8_e8m0", 32
FLIPS = ("transpose_x1", "transpose_x2")
TILES = 1 << 32 | 128 << 16 | 128
BY_128, BY_64 = "(K+127)//128", "(K+63)//64"

X1 = Input("x1", "Codes: A, of shape (..., M, K), or its transpose.", domain=_CODES)
X2 = Input("x2", "Codes: B, of shape (..., K, N), or its transpose.", domain=_CODES)
BIAS = Input("bias", "For each column.", optional=True, domain=(-100, 100))
OUTPUT_DTYPE = Attr(
    "dtype", "int", -1, "CANN's number for the dtype of y. Only y's own dtype counts.", samples=(1,)
)
TRANSPOSES = tuple(
    Attr(name, "bool", False, f"{matrix} is {name[-2:]} with its last two axes swapped.")
    for name, matrix in zip(FLIPS, "AB", strict=True)
)
OPERANDS = "A = x1, transposed if transpose_x1\nB = x2, transposed if transpose_x2\n"
BLOCKS = (
    "Leading axes broadcast as in numpy. bias ends in N and broadcasts to (..., 1, N).",
    "A block scale has its matrix's axes, transposed as that is, and one entry for each block.",
    "A float8_e8m0 scale is for 32 elements along K. Its blocks stand in pairs, on a last axis of "
    "2, and an odd count is padded.",
)


def group_size_attr(default: int) -> Attr:
    doc = (
        "The lengths of a block along M, N and K, in bits 32, 16 and 0 on. One that is 0 follows "
        "from the shapes."
    )
    return Attr("group_size", "int", default, doc, samples=(0,))


def block_of(entries: Shape, matrix: Shape, axis: int, group_size: int) -> Shape:
    """Its lengths on each axis, once transposed. `axis` is 0 for x1, and 1 for x2."""
    m, n, k = (max(group_size, 0) >> shift & 0xFFFF for shift in (32, 16, 0))
    sizes = (*[1] * (len(matrix) - 2), *((k, n) if axis else (m, k)))
    name = f"the scale of x{axis + 1}"
    if not 2 <= len(entries) <= len(matrix):
        raise Refused(f"{name} is {entries}, which cannot cover the blocks of {matrix}")
    entries = (1,) * (len(matrix) - len(entries)) + entries
    each = zip(entries, matrix, sizes, strict=True)
    return tuple(block_lengths(name, (count,), (length,), size)[0] for count, length, size in each)


def check_blocks(matrix: Spec, scale: Spec | None, axis: int, attrs: Attrs) -> None:
    if scale is None:
        raise Refused("block scales must be given for both x1 and x2")
    flip = attrs[FLIPS[axis]]
    if scale.dtype != E8M0:
        entries = flipped(scale.shape, flip) if len(scale.shape) > 1 else scale.shape
        block_of(entries, flipped(matrix.shape, flip), axis, attrs["group_size"])
        return
    along_k = -2 if flip != bool(axis) else -1
    lengths = list(matrix.shape[-2:])
    lengths[along_k] = count_of(lengths[along_k], 2 * _MX_BLOCK)
    if scale.shape != (*lengths, 2):
        raise Refused(f"the scale of x{axis + 1} is {scale.shape}, but must be {(*lengths, 2)}")


def check_entries(name: str, spec: Spec | None, *allowed: Shape) -> None:
    if spec and spec.shape not in allowed:
        shapes = " or ".join(map(str, dict.fromkeys(allowed)))
        raise Refused(f"{name} is {spec.shape}, but must be {shapes}")


def result_shape(x1: Spec, x2: Spec, bias: Spec | None, attrs: Attrs) -> Shape:
    if min(len(x1.shape), len(x2.shape)) < 2:
        raise Refused(f"x1 and x2 must have rank 2 or more, but are {x1.shape} and {x2.shape}")
    a, b = (flipped(x.shape, attrs[flip]) for x, flip in zip((x1, x2), FLIPS, strict=True))
    return stacked_shape(a, b, bias)


def turned(x: Any, flip: bool) -> Any:
    return x.swapaxes(-1, -2) if flip else x


def covering(scale: Any, matrix: Shape, axis: int, group_size: int) -> Any:
    scale = scale.reshape((1,) * (len(matrix) - scale.ndim) + scale.shape)
    return spread(scale, matrix, block_of(scale.shape, matrix, axis, group_size))


def dequantised(x: Any, scale: Any, axis: int, is_mx: bool, attrs: Attrs) -> Any:
    """A or B, times its block scales."""
    flip = attrs[FLIPS[axis]]
    matrix = turned(x, flip).astype(np.float64)
    if not is_mx:
        return matrix * covering(turned(scale, flip), matrix.shape, axis, attrs["group_size"])
    pairs = scale.swapaxes(0, 1) if flip != bool(axis) else scale
    rows = np.repeat(pairs.reshape(len(pairs), 2 * pairs.shape[1]), _MX_BLOCK, 1)
    return matrix * turned(rows[:, : matrix.shape[-1 - axis]], bool(axis))


def blockwise(x1: Any, x2: Any, scale1: Any, scale2: Any, is_mx: bool, attrs: Attrs) -> Any:
    return dequantised(x1, scale1, 0, is_mx, attrs) @ dequantised(x2, scale2, 1, is_mx, attrs)


def plus(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias


def input_dtypes(call: Call) -> dict[str, str]:
    return {n: x.dtype for n, x in zip(call.inputs.labels, call.inputs, strict=True) if x}


def depth_of(call: Call) -> int:
    assert call.inputs[0]
    return flipped(call.inputs[0].shape, call.attrs["transpose_x1"])[-1]


def folds(call: Call) -> dict[str, tuple[int, ...]]:
    x1, x2 = (len(spec.shape) for spec in call.inputs[:2] if spec)
    return {"x1": (x1 - 1 - call.attrs[FLIPS[0]],), "x2": (x2 - 2 + call.attrs[FLIPS[1]],)}


def named_form(name: str, shapes: str, *flips: str, **attrs: Any) -> Form:
    roles: dict[str, Role] = {"K": "reduced"}
    if shapes.startswith("B"):
        roles["B"] = "batch"
    return Form(shapes, roles=roles, name=name, attrs=dict.fromkeys(flips, True) | attrs)


def as_optional(*groups: tuple[Signature, ...]) -> tuple[Signature, ...]:
    return tuple(replace(each, optional=True) for group in groups for each in group)
