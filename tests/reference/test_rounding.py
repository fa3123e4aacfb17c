"""round_to and cast against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

import opref
from opref.bounds._estimate import rejected
from opref.dtypes import (
    DTYPES,
    FLOAT8S,
    INTEGERS,
    QUANTISED,
    REALS,
    bits,
    finfo,
    from_bits,
    is_float,
    round_to,
    widen,
)
from opref.spec import Spec

NARROW = ("float16", "bfloat16", *FLOAT8S, "float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1")


def nearest(x, dtype):
    """x, an int or a finite float, rounded to `dtype` with ties to even."""
    info = finfo(dtype)
    exponent = abs(x).bit_length() if isinstance(x, int) else math.frexp(x)[1]
    unit = Fraction(2) ** (max(exponent - 1, int(info.minexp)) - int(info.nmant))
    result = round(Fraction(x) / unit) * unit
    if abs(result) > float(info.max):
        return overflowed(x, dtype)
    return math.copysign(result, x)


def overflowed(x, dtype):
    if dtype == "float4_e2m1":
        return math.copysign(6, x)
    return math.nan if "fn" in dtype or "e8m0" in dtype else math.copysign(math.inf, x)


def every(dtype):
    return from_bits(np.arange(2 ** DTYPES[dtype].bits), dtype)


@pytest.mark.parametrize("source", ["float64", "float32"])
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_tie_and_both_its_neighbours(source, dtype, sign):
    values = widen(every(dtype))
    grid = np.unique(np.abs(values[np.isfinite(values)]))
    low, high = sign * grid[:-1], sign * grid[1:]
    ties = ((low + high) / 2).astype(source)
    even = np.where(np.arange(low.size) % 2 == 0, low, high)
    for x, expected in (
        (np.nextafter(ties, low.astype(source)), low),
        (ties, even),
        (np.nextafter(ties, high.astype(source)), high),
    ):
        expected = expected + 0.0 if "fnuz" in dtype else expected  # they have one zero
        np.testing.assert_array_equal(bits(widen(round_to(x, dtype))), bits(expected))


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("dtype", [*NARROW, "float32", "float64"])
def test_integers_beside_ties_round_once(source, dtype):
    digits, limits = int(finfo(dtype).nmant) + 1, np.iinfo(source)
    beside = [
        sign * (2**top + odd * 2 ** (top - digits) + step)
        for top in range(digits, 64)
        for odd in (1, 3)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    numbers = [x for x in (*beside, 0, limits.min, limits.max) if limits.min <= x <= limits.max]
    got = widen(opref.cast(np.array(numbers, source), dtype))
    np.testing.assert_array_equal(got, [nearest(x, dtype) for x in numbers])


def exact_cast(x, dtype):
    """None where the result is unspecified."""
    if dtype == "bool":
        return x != 0
    if is_float(dtype):
        if dtype == "float8_e8m0" and x <= 0:
            return None
        if dtype == "float8_e8m0" and x < 2.0**-127:
            return 2.0**-127
        if math.isnan(x):
            return 0 if dtype == "float4_e2m1" else x
        return nearest(x, dtype) if math.isfinite(x) else overflowed(x, dtype)
    low, high = DTYPES[dtype].limits
    if isinstance(x, int):
        return (x - low) % (high - low + 1) + low
    return int(x) if math.isfinite(x) and low <= int(x) <= high else None


@pytest.mark.parametrize("source", REALS + QUANTISED)
def test_cast_to_every_dtype(source):
    noise = np.random.default_rng(0).integers(0, 256, 160, np.uint8)
    x = (noise & {"bool": 1}.get(source, 2 ** min(DTYPES[source].bits, 8) - 1)).view(
        DTYPES[source].numpy
    )
    if is_float(source):
        edges = [0.5, 1.5, 127.9, 128, 255.5, 464, 465, 65519.9, 2**31, 2**63, 2**64, math.inf]
        x = np.concatenate([x, round_to([*edges, *np.negative(edges), math.nan], source)])
    for dtype in REALS + QUANTISED:
        call = opref.cast.plan([Spec(x.shape, source)], {"dst_type": dtype})
        (estimate,) = opref.cast.evaluate(call, [x])
        expected = [exact_cast(value, dtype) for value in widen(x).tolist()]
        got = widen(opref.cast(x, dtype)).tolist()
        free = np.broadcast_to(estimate.unspecified, x.shape)
        assert free.tolist() == [value is None for value in expected]
        for one, right in zip(got, expected, strict=True):
            assert right is None or one == right or (one != one and right != right), dtype


@pytest.mark.parametrize(
    "x", [np.array([2**60 + 2**52 + 1]), np.array([1 + 2.0**-8 + 2.0**-40])], ids=str
)
def test_a_detour_through_float32_is_rejected(x):
    call = opref.cast.plan([Spec((1,), x.dtype.name)], {"dst_type": 27})
    twice = x.astype(np.float32).astype(DTYPES["bfloat16"].numpy)
    assert rejected(opref.cast.evaluate(call, [x])[0], twice).all()
    assert not rejected(opref.cast.evaluate(call, [x], "through_float32")[0], twice).any()


@pytest.mark.parametrize("source", [*INTEGERS, "float64", "bool"])
def test_rank_0(source):
    assert opref.cast(np.ones((), source), "bfloat16") == 1
    assert opref.cast(np.ones((), source), "uint64") == 1


@pytest.mark.parametrize("source", ["float64", "float32", "float16", "bfloat16"])
def test_a_float_gives_the_nearest_integer_of_the_dtype(source):
    values = round_to([2.7, -2.7, 300, -300, 2.5, 3.5, np.inf, -np.inf, np.nan], source)
    assert round_to(values, "int8").tolist() == [3, -3, 127, -128, 2, 4, 127, -128, 0]
    assert round_to(values, "uint8").tolist() == [3, 0, 255, 0, 2, 4, 255, 0, 0]


def test_the_limits_of_64_bit_integers_are_reached_and_integers_wrap():
    assert round_to([2.0**63, -(2.0**64)], "int64").tolist() == [2**63 - 1, -(2**63)]
    assert round_to([2.0**64, 2.0**63], "uint64").tolist() == [2**64 - 1, 2**63]
    assert round_to(2.5, "int32").shape == ()
    assert round_to([300, -1], "uint8").tolist() == [44, 255]
