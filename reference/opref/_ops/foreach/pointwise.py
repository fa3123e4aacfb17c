"""Elementwise arithmetic on every tensor of a list."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from opref._families.general import Declarer
from opref._ops._math import ROUNDED_ONCE, as_computed, holds_floats, rounded_once
from opref._ops._products import ANY_ORDER
from opref._ops.arithmetic import ternary
from opref._ops.foreach._lists import HALVES, SCALARS, foreach
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Estimate,
    Example,
    Input,
    Signature,
    Variant,
    round_to,
    signatures,
)
from opref.dtypes import widen

_X = Input("x", "The tensors.", many=True)
_SCALAR = Input("scalar", "The number, as a tensor of one element.", scalar=True)
_LISTS = [[1, 2], [4]]
_FLOATS_AND_SCALAR = (
    *signatures("T T -> T", T=("float32", "float16")),
    *signatures("H float32 -> H", H=HALVES),
)
_FLOATS_AND_SCALARS = signatures("T float32 -> T", T=FLOATS)
_INT32_AND_SCALARS = signatures("int32 int64 -> int32")


def _numbers(x: list[Array], given: Array, *, each: bool) -> Iterable[tuple[Array, Any]]:
    """Every tensor with its scalar."""
    return zip(x, given if each else [given.flat[0]] * len(x), strict=True)


def _applied(ufunc: np.ufunc, x: list[Array], given: Array, *, each: bool) -> list[Any]:
    pairs = _numbers(x, given, each=each)
    if holds_floats(given):
        return [rounded_once(np.asarray(ufunc(member, number))) for member, number in pairs]
    return [np.asarray(ufunc(member, number.astype(member.dtype))) for member, number in pairs]


def _with_scalar(sign: str, *dtypes: Signature, each: bool = False, **details: Any) -> Declarer:
    details.setdefault("bound", f"{ROUNDED_ONCE} Integer results are exact.")
    return foreach(
        _X,
        SCALARS if each else _SCALAR,
        signatures=dtypes,
        formula=f"y[i] = x[i] {sign} {'scalars[i]' if each else 'scalar'}",
        example=Example((_LISTS, [2, 0.5] if each else [2])),
        **details,
    )


def _narrow_scalar(*, each: bool) -> Variant:
    def add(x: list[Array], given: Array, *, call: Call) -> list[Any]:
        narrow = widen(round_to(given, call.outputs[0].dtype)) if holds_floats(given) else given
        return _applied(np.add, x, narrow, each=each)

    doc = "The number is first rounded to the dtype of a float x, as by PyTorch on the CPU."
    return Variant("narrow_value", doc, add)


def _saturating_bytes(x: list[Array], scalar: Array) -> list[Any]:
    if x[0].itemsize > 1:
        return _applied(np.add, x, scalar, each=False)
    limits = np.iinfo(x[0].dtype)
    sums = (member.astype(np.int64) + scalar.flat[0] for member in x)
    return [np.asarray(np.clip(each, limits.min, limits.max), x[0].dtype) for each in sums]


@_with_scalar(
    "+",
    *_FLOATS_AND_SCALAR,
    *signatures("I int32 -> I", I=("int32", "int16", "int8", "uint8")),
    variants=(
        _narrow_scalar(each=False),
        Variant(
            "saturating_bytes",
            "int8 and uint8 saturate, as when a kernel adds them in float16.",
            _saturating_bytes,
        ),
    ),
)
def foreach_add_scalar(x: list[Array], scalar: Array) -> list[Any]:
    """Add one number to every tensor of a list. Integers wrap."""
    return _applied(np.add, x, scalar, each=False)


@_with_scalar(
    "+", *_FLOATS_AND_SCALARS, *_INT32_AND_SCALARS, each=True, variants=(_narrow_scalar(each=True),)
)
def foreach_add_scalar_list(x: list[Array], scalars: Array) -> list[Any]:
    """Add a number of its own to each tensor of a list. Integers wrap."""
    return _applied(np.add, x, scalars, each=True)


@_with_scalar("*", *_FLOATS_AND_SCALAR, *signatures("int32 int32 -> int32"))
def foreach_mul_scalar(x: list[Array], scalar: Array) -> list[Any]:
    """Multiply every tensor of a list by one number. Integers wrap."""
    return _applied(np.multiply, x, scalar, each=False)


@_with_scalar("*", *_FLOATS_AND_SCALARS, *_INT32_AND_SCALARS, each=True)
def foreach_mul_scalar_list(x: list[Array], scalars: Array) -> list[Any]:
    """Multiply each tensor of a list by a number of its own. Integers wrap."""
    return _applied(np.multiply, x, scalars, each=True)


def _divided(x: list[Array], given: Array, *, each: bool) -> list[Array]:
    return [np.asarray(member / number) for member, number in _numbers(x, given, each=each)]


def _dividing(*dtypes: Signature, each: bool = False) -> Declarer:
    def by_reciprocal(x: list[Array], given: Array) -> list[Array]:
        pairs = _numbers(x, given, each=each)
        return [np.asarray(member * as_computed(1 / number)) for member, number in pairs]

    doc = (
        "It multiplies by the reciprocal, even where that overflows or is subnormal. "
        "CANN's kernel for a single scalar does."
    )
    return _with_scalar(
        "/",
        *dtypes,
        each=each,
        roundings=5,
        bound="5u relatively, as for real_div. That admits a product with a normal reciprocal.",
        variants=(Variant("reciprocal", doc, by_reciprocal),),
    )


@_dividing(*_FLOATS_AND_SCALAR)
def foreach_div_scalar(x: list[Array], scalar: Array) -> list[Array]:
    """Divide every tensor of a list by one number."""
    return _divided(x, scalar, each=False)


@_dividing(*_FLOATS_AND_SCALARS, each=True)
def foreach_div_scalar_list(x: list[Array], scalars: Array) -> list[Array]:
    """Divide each tensor of a list by a number of its own."""
    return _divided(x, scalars, each=True)


@foreach(
    Input("x", "The tensors.", many=True, domain=(0, 9)),
    signatures=signatures("T -> T", T=FLOATS),
    formula="y[i] = sqrt(x[i])",
    roundings=6,
    bound="6u relatively, as for sqrt.",
    example=Example(([[0, 2], [4]],)),
)
def foreach_sqrt(x: list[Array]) -> list[Array]:
    """Take the square root of every tensor of a list."""
    return [np.asarray(np.sqrt(member)) for member in x]


@foreach(
    Input("x1", "The tensors to add to.", many=True),
    Input("x2", "The first factors.", many=True),
    Input("x3", "The second factors.", many=True),
    _SCALAR,
    signatures=(
        *signatures("T T T T -> T", T=("float32", "float16")),
        *signatures("H H H float32 -> H", H=HALVES),
        *signatures("T T T T -> T", T=("int32",)),
    ),
    formula="y[i] = x1[i] + scalar * x2[i] * x3[i]",
    bound=f"That of addcmul: u * (abs(x1) + 4 * abs(scalar * x2 * x3)). {ANY_ORDER}",
    example=Example((_LISTS, [[3, 4], [1]], [[2, -8], [6]], [0.5])),
)
def foreach_addcmul_scalar(
    x1: list[Array], x2: list[Array], x3: list[Array], scalar: Array
) -> list[Any]:
    """Add a scaled product to every tensor of a list. Integers wrap."""
    return [ternary.addcmul.function(*members, scalar) for members in zip(x1, x2, x3, strict=True)]


@foreach(
    Input("x1", "The values at weight 0.", many=True),
    Input("x2", "The values at weight 1.", many=True),
    Input("weight", "The share of x2. It is not clamped.", scalar=True, domain=(-0.5, 1.5)),
    signatures=signatures("T T float32 -> T", T=FLOATS),
    formula="y[i] = x1[i] + weight * (x2[i] - x1[i])",
    bound=(
        "That of lerp: 3u * ((1 + abs(weight)) * abs(x1) + 3 * abs(weight * x2)), which admits a "
        "step from either end. Where an input is infinite or a term overflows float32, the "
        "infinity or NaN that any usual form gives passes."
    ),
    example=Example((_LISTS, [[3, 4], [0]], [0.25])),
)
def foreach_lerp_scalar(x1: list[Array], x2: list[Array], weight: Array) -> list[Estimate]:
    """Interpolate linearly between the tensors of two lists, as for a moving average."""
    share = np.asarray(weight.flat[0])
    return [ternary.lerp.function(start, end, share) for start, end in zip(x1, x2, strict=True)]
