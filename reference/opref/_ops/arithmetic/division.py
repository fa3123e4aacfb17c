"""Quotients and remainders, which differ in how they round and in what a zero divisor gives."""

from functools import partial
from math import inf, nan

import numpy as np

from opref._families.complex import also_complex
from opref._families.elementwise import binary
from opref._ops import _complex
from opref._ops._math import holds_floats
from opref.bounds import compute_type
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Estimate,
    Example,
    Special,
    Trait,
    Variant,
    signatures,
)
from opref.dtypes import holds_complex, round_to, widen

_BOUND = """\
5u relatively, which is the 2.5 ULP that OpenCL allows. It admits multiplying by a rounded
reciprocal, except where that reciprocal overflows. Integer results are exact."""
_IEEE = (Special((1, 0), inf), Special((1, -0.0), -inf), Special((0, 0), nan))
_QUOTIENTS = (*_IEEE, Special((inf, inf), nan), Special((-1, inf), -0.0))
_EXAMPLE = Example(([7, -7, 7, -7], [2, 2, -2, -2]))


def _floored(x1: Array, x2: Array) -> Estimate:
    return Estimate(np.asarray(x1 // x2), unspecified=x2 == 0)


def _truncated(x1: Array, x2: Array) -> Array:
    return np.asarray((x1 - np.fmod(x1, x2)) // x2)


def _div_truncating(x1: Array, x2: Array) -> Array | Estimate:
    return x1 / x2 if holds_floats(x1) else Estimate(_truncated(x1, x2), unspecified=x2 == 0)


@also_complex(_complex.QUOTIENT_BOUND)
@binary(
    "arithmetic",
    (*FLOATS, "float64", "int8", "uint8", "int32", "int64"),
    formula="y = x1 / x2 for floats, floor(x1 / x2) for integers",
    traits=(Trait.ROUNDED_QUOTIENT,),
    roundings=5,
    bound=_BOUND,
    boundaries={"x2": (0,)},
    specials=_QUOTIENTS,
    variants=(Variant("truncating", "Integers round toward zero, as in C.", _div_truncating),),
    example=_EXAMPLE,
)
def div(x1: Array, x2: Array) -> Array | Estimate:
    """Divide x1 by x2. Integers round toward minus infinity.

    The most negative integer divided by -1 wraps to itself. An integer divided by zero may give
    any value, but must not crash.
    """
    if holds_complex(x1):
        return _complex.quotient(x1, x2)
    return x1 / x2 if holds_floats(x1) else _floored(x1, x2)


@also_complex(_complex.QUOTIENT_BOUND)
@binary(
    "arithmetic",
    (*FLOATS, "int32"),
    signatures=signatures("T T -> float32", T=("int32", "bool")),
    any_integer=True,
    formula="y = x1 / x2 for a float y, trunc(x1 / x2) for an integer y",
    traits=(Trait.ROUNDED_QUOTIENT,),
    roundings=5,
    bound=_BOUND + " Converting integer inputs to float32 adds 2u.",
    boundaries={"x2": (0,)},
    specials=_QUOTIENTS,
    example=_EXAMPLE,
)
def real_div(x1: Array, x2: Array, *, call: Call) -> Array | Estimate:
    """Divide x1 by x2. An integer output rounds toward zero.

    int32 inputs give int32 unless a float32 output is asked for; bools give float32. With an
    integer output, the most negative integer divided by -1 wraps, and a zero divisor may give any
    value.
    """
    if holds_complex(x1):
        return _complex.quotient(x1, x2)
    if holds_floats(x1) or call.outputs[0].dtype != "float32":
        return _div_truncating(x1, x2)
    quotient = x1.astype(np.float64) / x2
    return Estimate(quotient, 7 * np.abs(quotient))


@binary(
    "arithmetic",
    (*FLOATS, "int8", "uint8", "int32"),
    formula="y = 0 if x2 = 0, else x1 / x2 (truncated for integers)",
    traits=(),
    roundings=5,
    bound=_BOUND,
    boundaries={"x2": (0,)},
    specials=(Special((nan, 0), 0), Special((-inf, -0.0), 0), Special((1, nan), nan)),
    example=Example(([1, 0, -3], [0, 0, 2])),
)
def div_no_nan(x1: Array, x2: Array) -> Array:
    """Divide x1 by x2, giving 0 where x2 is zero.

    Other NaNs propagate. Integers round toward zero, and the most negative one divided by -1 wraps.
    """
    return np.where(x2 == 0, 0, x1 / x2 if holds_floats(x1) else _truncated(x1, x2))


def _in_compute_type(call: Call, *inputs: Array) -> list[Array]:
    return [x.astype(compute_type(call.outputs[0].dtype).dtype) for x in inputs]


def _python_floor_div(x1: Array, x2: Array, *, call: Call) -> Array | Estimate:
    if not holds_floats(x1):
        return _floored(x1, x2)
    return widen(np.asarray(np.floor_divide(*_in_compute_type(call, x1, x2))))


@binary(
    "arithmetic",
    (*FLOATS, "float64", "int8", "uint8", "int32", "int64"),
    formula="y = floor(x1 / x2)",
    bound=(
        "Exact, given the correctly rounded quotient. Multiplying by a reciprocal fails: "
        "41 * (1 / 41) is below 1 in float32."
    ),
    boundaries={"x2": (0,)},
    specials=(*_QUOTIENTS, Special((-7, 2), -4), Special((inf, 2), inf)),
    variants=(
        Variant(
            "python",
            "The quotient is derived from the exact remainder, as in Python, numpy and PyTorch: "
            "1 // 0.1 is 9, -1 // inf is -1 and inf // 2 is NaN.",
            _python_floor_div,
        ),
    ),
    example=_EXAMPLE,
)
def floor_div(x1: Array, x2: Array, *, call: Call) -> Array | Estimate:
    """Divide x1 by x2 and round toward minus infinity.

    For floats the quotient is first rounded to float32 (float64 for float64 inputs), so 1 divided
    by 0.1 gives 10. The most negative integer divided by -1 wraps to itself. An integer divided by
    zero may give any value, but must not crash.
    """
    if not holds_floats(x1):
        return _floored(x1, x2)
    return widen(np.asarray(np.floor(np.divide(*_in_compute_type(call, x1, x2)))))


def _quotient_in(dtype: str | None, x1: Array, x2: Array, *, call: Call) -> Array | Estimate:
    """The truncated quotient, which is first rounded to `dtype`, or else to that of y."""
    if not (holds_floats(x1) or holds_floats(x2)):
        return _div_truncating(x1, x2)
    return np.asarray(np.trunc(widen(round_to(x1 / x2, dtype or call.outputs[0].dtype))))


@binary(
    "arithmetic",
    (*FLOATS, "int8", "uint8", "int16", "int32", "int64"),
    signatures=(
        *signatures("T float32 -> float32", T=("float16", "int32")),
        *signatures("float32 T -> float32", T=("float16", "int32")),
    ),
    formula="y = trunc(x1 / x2)",
    bound="Exact, given the correctly rounded quotient, as in floor_div.",
    boundaries={"x2": (0,)},
    specials=(*_QUOTIENTS, Special((-7, 2), -3), Special((-1, 2), -0.0), Special((inf, 2), inf)),
    variants=(
        Variant(
            "narrow_quotient",
            "The quotient is rounded to the dtype of y before it is truncated, as in PyTorch.",
            partial(_quotient_in, None),
        ),
        Variant(
            "wide_quotient",
            "The quotient is taken in float64, as by a golden whose inputs TTK promotes.",
            partial(_quotient_in, "float64"),
        ),
    ),
    example=_EXAMPLE,
)
def truncate_div(x1: Array, x2: Array, *, call: Call) -> Array | Estimate:
    """Divide x1 by x2 and round toward zero.

    For a float result, the inputs and then the quotient are first rounded to float32 (float64 for
    float64 inputs). The most negative integer divided by -1 wraps to itself. An integer divided by
    zero may give any value, but must not crash.
    """
    if not (holds_floats(x1) or holds_floats(x2)):
        return _div_truncating(x1, x2)
    return widen(np.asarray(np.trunc(np.divide(*_in_compute_type(call, x1, x2)))))


def _remainder(value: Array, x2: Array, *, signed_zero: bool) -> Estimate:
    if holds_floats(x2):
        return Estimate(value, signed_zero=signed_zero)
    # Where CANN gives anything for a zero divisor, it sets every bit.
    return Estimate(np.where(x2 == 0, ~x2, value), unspecified=x2 == 0)


_sign_of_dividend = binary(
    "arithmetic",
    (*FLOATS, "int8", "uint8", "int32", "int64"),
    any_integer=True,
    formula="y = x1 - trunc(x1 / x2) * x2",
    bound="Exact: the remainder of two floats is a float, however large their quotient.",
    boundaries={"x2": (0,)},
    specials=(
        Special((1, 0), nan),
        Special((inf, 2), nan),
        Special((-3, inf), -3),
        Special((-4, 2), -0.0),
    ),
    example=_EXAMPLE,
)


@_sign_of_dividend
def mod(x1: Array, x2: Array) -> Estimate:
    """Take the remainder that has the sign of x1, as C's fmod does.

    An integer modulo zero may give any value, but must not crash.
    """
    return _remainder(np.fmod(x1, x2), x2, signed_zero=True)


@_sign_of_dividend
def truncate_mod(x1: Array, x2: Array) -> Estimate:
    """Take the remainder that truncate_div leaves. This is mod, under another of CANN's names.

    An integer modulo zero may give any value, but must not crash.
    """
    return _remainder(np.fmod(x1, x2), x2, signed_zero=True)


@binary(
    "arithmetic",
    (*FLOATS, "int32", "int64"),
    any_integer=True,
    formula="r = mod(x1, x2)\ny = r + x2 if r is not 0 and its sign differs from x2's, else r",
    bound="Correctly rounded: r is exact, and one addition follows.",
    boundaries={"x2": (0,)},
    specials=(
        Special((1, 0), nan),
        Special((inf, 2), nan),
        Special((-1, 5), 4),
        Special((3, inf), 3),
        Special((-3, inf), inf),
    ),
    example=_EXAMPLE,
)
def floor_mod(x1: Array, x2: Array) -> Estimate:
    """Take the remainder that has the sign of x2, as Python's % does.

    A zero result may have either sign. An integer modulo zero may give any value, but must not
    crash.
    """
    r = np.fmod(x1, x2)
    value = np.where((r != 0) & ((r < 0) != (x2 < 0)), r + x2, r)
    return _remainder(value, x2, signed_zero=False)
