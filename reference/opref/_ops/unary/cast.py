"""Conversion between dtypes."""

from math import inf, nan

import numpy as np

from opref.declare import (
    Array,
    Attr,
    Estimate,
    Example,
    Output,
    Signature,
    Special,
    Variant,
    elementwise,
    round_to,
)
from opref.dtypes import (
    COMPLEXES,
    DTYPES,
    FLOAT8S,
    FLOATS,
    QUANTISED,
    REALS,
    finfo,
    is_complex,
    is_float,
    widen,
)

_TO_HALF, _TO_BOOL = {"dst_type": "float16"}, {"dst_type": "bool"}
# Halfway between neighbours in float16, bfloat16 and the float8 types; and where types overflow.
_TIES = (2**-25, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 1.0625, 1.125)
_LIMITS = (464, 61440, 65520, 2**31, -(2**31))
_OPTIONAL = [
    (source, target)
    for new, others in (
        (QUANTISED, REALS),
        (COMPLEXES, (*FLOATS, "float64", "int32", "int64", "bool")),
    )
    for target in (*others, *new)
    for source in (*others, *new)
    if source in new or target in new
]
_OPTIONAL += [
    pair
    for new, others in (
        ("hifloat8", (*FLOATS, "float4_e2m1")),
        ("float4_e1m2", (*FLOATS, *FLOAT8S, "hifloat8")),
    )
    for other in others
    for pair in ((other, new), (new, other))
]
_OPTIONAL += [("uint1", target) for target in (*FLOATS, "uint8", "bool")]


def _to_integer(x: Array, dtype: str) -> Estimate:
    least, greatest = DTYPES[dtype].limits
    whole = np.trunc(x)
    fits = (whole >= least) & (whole < float(greatest + 1))  # a power of two, unlike the maximum
    return Estimate(widen(round_to(whole, dtype)), unspecified=~fits)


def _convert(x: Array, dtype: str) -> Array | Estimate:
    if x.dtype.kind == "c" and not is_complex(dtype):
        x = np.asarray(x != 0) if dtype == "bool" else x.real
    if DTYPES[dtype].only_powers:
        return Estimate(widen(round_to(x, dtype)), unspecified=x <= 0)
    # Rounded here, since float64 cannot hold every 64-bit integer.
    if x.dtype != np.float64 or is_complex(dtype):
        return widen(round_to(x, dtype))
    if is_float(dtype):
        return x
    return np.asarray(x != 0) if dtype == "bool" else _to_integer(x, dtype)


def _saturating(x: Array, *, dst_type: str) -> Array | Estimate:
    if not is_float(dst_type) or DTYPES[dst_type].bits != 8:
        return _convert(x, dst_type)
    info = finfo(dst_type)
    clipped = np.asarray(np.clip(x.astype(np.float64), float(info.min), float(info.max)))
    return Estimate(clipped, unspecified=x < 0) if DTYPES[dst_type].only_powers else clipped


def _saturating_powers_up(x: Array, *, dst_type: str) -> Array | Estimate:
    if DTYPES[dst_type].only_powers:
        fraction, exponent = np.frexp(x := x.astype(np.float64))
        x = np.where(np.isfinite(x) & (fraction > 0.5), np.ldexp(1.0, exponent), x)
    return _saturating(x, dst_type=dst_type)


def _through_float32(x: Array, *, dst_type: str) -> Array | Estimate:
    if dst_type == "complex32":
        return _convert(widen(round_to(x, "complex64")), dst_type)
    narrow = is_float(dst_type) and dst_type != "float64"
    return _convert(widen(round_to(x, "float32")) if narrow else x, dst_type)


def _saturating_e4m3(x: Array, *, dst_type: str) -> Array | Estimate:
    if dst_type == "float8_e4m3fn":
        return _saturating(widen(round_to(x, "float32")), dst_type=dst_type)
    return _through_float32(x, dst_type=dst_type)


@elementwise(
    "x",
    outputs=(Output("y", "x in the dtype dst_type."),),
    dtypes=(),
    signatures=[
        Signature((source,), (target,), {"dst_type": target})
        # float32 to float16 comes first: a cast to the same dtype would make a poor default.
        for target in dict.fromkeys(["float16", *REALS])
        for source in REALS
    ]
    + [
        Signature((source,), (target,), {"dst_type": target}, optional=True)
        for source, target in _OPTIONAL
    ],
    attrs=(
        Attr(
            "dst_type",
            "dtype",
            None,
            "The dtype of y, by name or by CANN's number.",
            samples=("float16",),
        ),
    ),
    family="unary",
    formula=(
        "to a float: the nearest value, with ties to even, or for hifloat8 away from zero\n"
        "float to integer: trunc(x)\n"
        "integer to integer: x modulo 2**n, where n is the width of dst_type in bits\n"
        "to bool: x != 0"
    ),
    bound=(
        "Exact. A float result is rounded once, whatever the source: a detour through float32 "
        "rounds twice, and is wrong beside ties. The integer that a NaN or an out-of-range float "
        "becomes is unspecified. So are NaN in float4, and zero and below in float8_e8m0."
    ),
    boundaries={"x": (0, 1, *_TIES, *_LIMITS)},
    specials=(
        Special((nan,), nan, _TO_HALF),
        Special((-0.0,), -0.0, _TO_HALF),
        Special((65536,), inf, _TO_HALF),
        Special((-1.5,), -1, {"dst_type": "int32"}),
        Special((nan,), 1, _TO_BOOL),
        Special((-0.0,), 0, _TO_BOOL),
        Special((inf,), nan, {"dst_type": "float8_e4m3fn"}),
    ),
    variants=(
        Variant("saturating", "A float8 result stops at its largest finite value.", _saturating),
        Variant(
            "saturating_powers_up",
            "As saturating, and a float8_e8m0 result is rounded up, which is ONNX's default.",
            _saturating_powers_up,
        ),
        Variant("through_float32", "A narrow float is rounded to float32 first.", _through_float32),
        Variant(
            "through_float32_saturating_e4m3",
            "As through_float32, and float8_e4m3fn alone stops at its largest finite value.",
            _saturating_e4m3,
        ),
    ),
    example=Example(([1.7, -1.7, 0.2, 300],), {"dst_type": "int32"}),
)
def cast(x: Array, *, dst_type: str) -> Array | Estimate:
    """Convert x to the dtype dst_type.

    Any real dtype converts to any other, or to itself. A float that is too large becomes an
    infinity. The float8 types that have none give NaN, and the float4 types their largest value.
    The fnuz types and hifloat8 have one zero. float8_e8m0 holds powers of two, and a tie between
    two goes up. hifloat8, float4_e1m2 and uint1 convert to and from the dtypes that CANN allows.
    NaN counts as true. The parts of a complex number convert as floats do. In a real dtype it keeps
    its real part, but it is true if either part is.
    """
    return _convert(x, dst_type)
