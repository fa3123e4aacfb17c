"""Matrix products, single and batched."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opref._families.complex import also_complex
from opref._families.cube import is_lowered, lowered, stored
from opref._families.general import Declarer
from opref._ops import _complex
from opref._ops._gemm import flipped, stacked_shape
from opref.bounds._precision import is_double
from opref.bounds._sums import headroom, overflow_outcomes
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
from opref.dimensions import Role
from opref.dtypes import holds_complex

_BOUND = """\
A sum of K products and a bias, in any order and with or without fused multiply-add, errs by at
most (K + 2) * u * S, where S = abs(A) @ abs(B) + abs(bias). Where the products and the bias are
integers and S <= 2**24 (S < 2**53 in float64), every partial sum is exact, so the result must be
correctly rounded: that exposes a 16-bit accumulator at any K. An infinity or a NaN passes for a
finite result only where the terms of one sign, or of both, add up past the largest
float32."""

_HF32_MODE = 64
_ROLES: dict[str, Role] = {"A": "batch", "B": "batch", "K": "reduced"}
_OFFSET_X = Attr("offset_x", "int", 0, "A quantisation offset, which has no effect.")


def _hf32(x: Array) -> Array:
    """Round to float32's range and 11 fraction bits, with ties away from zero."""
    unit = np.ldexp(1.0, np.maximum(np.frexp(x)[1], -125) - 12)
    rounded = np.copysign(np.floor(np.abs(x) / unit + 0.5) * unit, x)
    return np.where(np.abs(rounded) >= 2.0**128, x * np.inf, rounded)


def _grain(x: Array, axis: int) -> Array:
    """The largest power of two that divides all of a row or a column; inf if it is all zeros."""
    fraction, exponent = np.frexp(x)
    width, integer = (53, np.int64) if is_double() else (24, np.int32)
    digits: Array = (fraction * 2.0**width).astype(integer)
    lowest = np.ldexp((digits & -digits).astype(x.dtype), exponent - width)
    return np.asarray(lowest.min(axis, keepdims=True, initial=np.inf, where=x != 0))


def _is_moderate(x: Array) -> bool:
    """Whether float64 has the range for sums of products of such numbers."""
    return bool(np.all(np.abs(np.frexp(np.where(np.isfinite(x), x, 0))[1]) < 400))


def _estimate(a: Array, b: Array, bias: Array) -> Estimate:
    if is_double() and all(map(_is_moderate, (a, b, bias))):  # no wider type has a fast product
        a, b, bias = (x.astype(np.float64) for x in (a, b, bias))
    value, roundings = a @ b + bias, a.shape[-1] + 2
    a, b, bias = (np.where(np.isfinite(x), x, 0.0) for x in (a, b, bias))
    size = np.abs(a) @ np.abs(b) + np.abs(bias)
    whole = (_grain(a, -1) * _grain(b, -2) >= 1) & (bias == np.trunc(bias))
    # In float64, a size just past 2**53 may itself have been rounded down to that.
    steps = np.where(whole & (size < 2**53 if is_double() else size <= 2**24), 0, roundings)
    outcomes: tuple[Array, ...] = ()
    if np.any(size > headroom(roundings)):
        gains, losses = (_gains(sign * a, b, sign * bias) for sign in (1, -1))
        outcomes = overflow_outcomes(value, gains, losses, roundings)
    return Estimate(value, steps * size, steps, signed_zero=False, alternatives=outcomes)


def _gains(a: Array, b: Array, bias: Array) -> Array:
    """The sum of the positive terms."""
    alike = np.maximum(a, 0) @ np.maximum(b, 0) + np.minimum(a, 0) @ np.minimum(b, 0)
    return np.asarray(alike + np.maximum(bias, 0))


def _lowered_estimate(a: Array, b: Array, bias: Array) -> Estimate:
    """Of float32 matrices, under a cubeMathType that allows a lower precision."""
    from opref._propagation.running import Formula  # which listing the operators does not need

    formula = Formula(lambda a, b, bias: stored(lowered(a) @ lowered(b) + lowered(bias)))
    return formula.estimates([a, b, bias], ["float32"] * 3, {}, ["float32"])[0]


def _product(
    x1: Array, x2: Array, bias: Array | None, flip1: bool, flip2: bool, hf32: bool, call: Call
) -> Estimate:
    a, b = x1.mT if flip1 else x1, x2.mT if flip2 else x2
    estimate = _complex.matrix_product if holds_complex(a) else _estimate
    if call.inputs[0] is not None and call.inputs[0].dtype == "float32":
        a, b = (_hf32(a), _hf32(b)) if hf32 else (a, b)
        estimate = _lowered_estimate if is_lowered() else estimate
    return estimate(a, b, np.zeros(()) if bias is None else bias)


def _forms(flags: tuple[str, str], *, batched: bool) -> Iterator[Form]:
    def form(name: str, shapes: str, flips: tuple[bool, ...] = (False, False)) -> Form:
        roles = {n: role for n, role in _ROLES.items() if n in shapes.replace(",", " ").split()}
        return Form(f"{shapes}, None", "", roles, name, dict(zip(flags, flips, strict=True)))

    lead = "B " if batched else ""
    operands: dict[str, tuple[str, tuple[bool, ...]]] = {}
    for flips in itertools.product((False, True), repeat=2):
        a, b = lead + ("K M" if flips[0] else "M K"), lead + ("N K" if flips[1] else "K N")
        operands["".join("T" if flip else "N" for flip in flips)] = f"{a}, {b}", flips
    yield from (form(name, f"{both}, None", flips) for name, (both, flips) in operands.items())
    for name, (both, flips) in operands.items():
        yield form(f"{name}-bias", f"{both}, N", flips)
    if batched:
        yield form("shared-x2", "B M K, K N, None")
        yield form("shared-x1", "1 M K, B K N, None")
        yield form("two-batches", "A B M K, A 1 K N, None")


def _declare(
    flags: tuple[str, str], mode: Attr, *, batched: bool, variant: Variant, ignored: tuple[str, ...]
) -> Declarer:
    ranks = "rank 2 or more" if batched else "rank 2"

    def fits(shape: Shape) -> bool:
        return len(shape) >= 2 if batched else len(shape) == 2

    def shapes(x1: Spec, x2: Spec, bias: Spec | None, _: Spec | None, **attrs: Any) -> list[Shape]:
        if not (fits(x1.shape) and fits(x2.shape)):
            raise Refused(f"x1 and x2 must have {ranks}, but are {x1.shape} and {x2.shape}")
        a, b = flipped(x1.shape, attrs[flags[0]]), flipped(x2.shape, attrs[flags[1]])
        return [stacked_shape(a, b, bias)]

    def arrange(shape: Shape) -> Iterator[Sample]:
        if not fits(shape):
            return

        def sample(flips: tuple[bool, bool], n: int, batch: Shape, bias: Shape | None) -> Sample:
            x2 = flipped((*batch, flipped(shape, flips[0])[-1], n), flips[1])
            return Sample((shape, x2, bias, None), dict(zip(flags, flips, strict=True)))

        batch = shape[:-2]
        yield sample((False, False), min(shape[-2:]) or 3, batch, None)
        yield sample((False, False), 17, (), (17,))
        yield sample((False, True), 5, batch, (1, 5))
        yield sample((True, False), 1, (1,) * len(batch), None)
        yield sample((True, True), 7, batch[1:], (*batch, 1, 7))
        if batched and len(shape) < 5:  # x1 is the one that broadcasts
            yield sample((False, False), 3, (2, *batch), (3,))

    def reduces(call: Call) -> dict[str, tuple[int, ...]]:
        x1, x2 = (len(spec.shape) for spec in call.inputs[:2] if spec)
        return {"x1": (x1 - 1 - call.attrs[flags[0]],), "x2": (x2 - 2 + call.attrs[flags[1]],)}

    found = signatures("T T T int8 -> T", T=FLOATS)
    for pattern in ("T T float32 int8 -> T", "T T T int8 -> float32"):
        found += signatures(pattern, T=FLOATS[1:])
    found += signatures("T T float32 int8 -> float32", T=FLOATS[1:])
    return operator(
        Input("x1", "A, of shape (M, K), or its transpose."),
        Input("x2", "B, of shape (K, N), or its transpose."),
        Input("bias", "Added to every row of the product.", optional=True),
        Input("offset_w", "Quantisation offsets, which are not read.", optional=True),
        outputs=(Output("y", "The product, of shape (M, N), in x1's dtype or in float32."),),
        signatures=found,
        shapes=shapes,
        arrange=arrange,
        forms=tuple(_forms(flags, batched=batched)),
        attrs=(
            Attr(flags[0], "bool", False, "A is x1 with its last two axes swapped."),
            Attr(flags[1], "bool", False, "B is x2 with its last two axes swapped."),
            _OFFSET_X,
            mode,
        ),
        family="matmul",
        formula=(
            f"A = x1, transposed if {flags[0]}\n"
            f"B = x2, transposed if {flags[1]}\n"
            "K = the number of columns of A\n"
            "y[i, j] = sum(A[i, k] * B[k, j] for k in range(K)) + bias[j]"
        ),
        bound=_BOUND,
        constraints=(
            f"x1 and x2 have {ranks}, and A has as many columns as B has rows.",
            "Leading axes broadcast as in numpy. bias ends in N and broadcasts to (..., 1, N)."
            if batched
            else "bias is (N,) or (1, N).",
        ),
        variants=(variant,),
        reduces=reduces,
        streams=True,
        ignored=ignored,
        traits=(),  # only the rounding to HF32 floors a quotient
        example=Example(([[1, 2], [3, 4]], [[5, 6], [7, 8]], [0.5, -0.5], None)),
    )


def _reading(flags: tuple[str, str], hf32: Callable[[Any], bool]) -> Callable[..., Estimate]:
    def function(x1: Array, x2: Array, bias: Any, _: Any, *, call: Call, **attrs: Any) -> Estimate:
        return _product(x1, x2, bias, attrs[flags[0]], attrs[flags[1]], hf32(attrs), call)

    return function


_TRANSPOSE, _ADJ = ("transpose_x1", "transpose_x2"), ("adj_x1", "adj_x2")


@also_complex(_complex.MATRIX_BOUND)
@_declare(
    _TRANSPOSE,
    Attr("opImplMode", "int", 1, "64 selects HF32; other modes change nothing.", samples=(32, 64)),
    batched=False,
    variant=Variant("no_hf32", "opImplMode has no effect.", _reading(_TRANSPOSE, lambda _: False)),
    ignored=("#enable_pad", "enable_hf32"),
)
def mat_mul_v3(x1: Array, x2: Array, bias: Any, _: Any, *, call: Call, **attrs: Any) -> Estimate:
    """Multiply two matrices and add a bias, accumulating in float32 or better.

    K = 0 gives the bias, or zeros. In HF32 mode, float32 x1 and x2 are first rounded to 11
    fraction bits, with ties away from zero.
    """
    hf32 = attrs["opImplMode"] == _HF32_MODE
    return _product(x1, x2, bias, attrs["transpose_x1"], attrs["transpose_x2"], hf32, call)


@also_complex(_complex.MATRIX_BOUND)
@_declare(
    _ADJ,
    Attr("enable_hf32", "bool", False, "Only the variant hf32 heeds it.", samples=(True,)),
    batched=True,
    variant=Variant(
        "hf32",
        "With enable_hf32, float32 x1 and x2 are first rounded to 11 fraction bits.",
        _reading(_ADJ, lambda attrs: attrs["enable_hf32"]),
    ),
    ignored=("#enable_pad", "opImplMode"),
)
def batch_mat_mul_v3(
    x1: Array, x2: Array, bias: Any, _: Any, *, call: Call, **attrs: Any
) -> Estimate:
    """Multiply two stacks of matrices and add a bias, accumulating in float32 or better.

    The last two axes hold the matrices. K = 0 gives the bias, or zeros.
    """
    return _product(x1, x2, bias, attrs["adj_x1"], attrs["adj_x2"], False, call)
