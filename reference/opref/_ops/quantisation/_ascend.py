"""What CANN's quantisers share: their attributes, and their ways to list groups of rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref._ops.quantisation._calls import typed
from opref._ops.quantisation._codes import Rounding, code_limits, encoded
from opref.declare import Array, Attr, Call, Refusal, Refused, Signature, Spec
from opref.dimensions import Role
from opref.dtypes import is_float

HALVES = ("float16", "bfloat16")
BYTE_FLOATS = ("float8_e5m2", "float8_e4m3fn", "hifloat8")
FLOAT4S = ("float4_e2m1", "float4_e1m2")
ROWS: dict[str, Role] = {"N": "reduced"}

SATURATE = "saturate(v) = v rounded to the dtype of the codes, within its finite range"
NO_NAN = "The code of a NaN is unspecified in every dtype, since a chip that saturates gives 0."
DST_TYPE_MAX = Attr("dst_type_max", "float", 0.0, "Stands for the greatest code, unless it is 0.")
NEGATIVE_MAX = Refusal(
    "dst_type_max < 0, or NaN", lambda a: not a["dst_type_max"] >= 0, {"dst_type_max": -1.0}
)

Prepare = Callable[[Call, list[Any], np.random.Generator], list[Any]]


def dst_type(default: str) -> Attr:
    return Attr("dst_type", "dtype", default, "The dtype of the codes.")


def round_mode(*others: str) -> Attr:
    doc = "hifloat8 needs round, which takes ties away from zero. Only float4 has a choice."
    return Attr("round_mode", "str", "rint", doc, ("rint", "round", *others))


def coded(pattern: str, **variables: Sequence[str]) -> tuple[Signature, ...]:
    """`typed` by dst_type, with the one round_mode that CANN has for each dtype but float4."""
    return tuple(map(with_rounding, typed("dst_type", pattern, optional=False, **variables)))


def with_rounding(signature: Signature) -> Signature:
    if (dtype := signature.outputs[0]) in FLOAT4S:
        return signature
    mode = "round" if dtype == "hifloat8" else "rint"
    return replace(signature, attrs={**signature.attrs, "round_mode": mode})


def saturated(values: Any, dtype: str, rounding: Rounding = "rint") -> Any:
    codes = encoded(values, dtype, rounding=rounding)
    return unspecified(codes, np.isnan(values)) if is_float(dtype) else codes


def greatest_code(dtype: str, dst_type_max: float) -> float:
    """A smaller one keeps hifloat8 to the values that have more bits of fraction."""
    return dst_type_max if dst_type_max and dtype == "hifloat8" else code_limits(dtype)[1]


def anything(shape: tuple[int, ...], beside: Any) -> Any:
    """An output that the call leaves undefined. `beside` is an input."""
    none = np.zeros_like(beside.reshape(-1)[:0], np.float64)
    return unspecified(np.pad(none, (0, math.prod(shape))).reshape(shape), True)


def whole_numbers(x: Any) -> Array:
    """Those of an integer input, which is exact."""
    return np.asarray(x if isinstance(x, np.ndarray) else x.read().value, np.int64)


def check_list(name: str, groups: Spec | None) -> None:
    if groups and (len(groups.shape) != 1 or not groups.size):
        raise Refused(f"{name} is {groups.shape}, but must list one group or more")


def drawing_groups(position: int, rows: Callable[[Call], int], *, counts: bool = False) -> Prepare:
    """Fills that input with where each group of rows ends, or with how many each has."""

    def prepare(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
        if (given := inputs[position]) is None:
            return inputs
        total = rows(call)
        if counts and rng.random() < 0.5:  # which need not cover the rows
            total -= total // 4
        ends = np.append(np.sort(rng.integers(0, total + 1, given.size - 1)), total)
        groups = np.diff(ends, prepend=0) if counts else ends
        return [*inputs[:position], groups, *inputs[position + 1 :]]

    return prepare


def tokens(call: Call) -> int:
    assert call.inputs[0]
    return math.prod(call.inputs[0].shape[:-1])


def valid_ends(groups: Any, rows: int) -> tuple[Array, bool]:
    """Ends that rise to `rows`, and whether they are the given ones."""
    given = whole_numbers(groups)
    ends = np.maximum.accumulate(np.clip(given, 0, rows))
    ends[-1] = rows
    return ends, np.array_equal(ends, given)


def counted_groups(counts: Any, rows: int) -> tuple[Array, Array]:
    """The group of each row, and a mask of the rows that the counts do not reach."""
    if counts is None:
        return np.zeros(rows, np.int64), np.zeros(rows, bool)
    given = whole_numbers(counts)
    groups = np.searchsorted(np.cumsum(np.clip(given, 0, rows)), np.arange(rows), "right")
    return np.minimum(groups, given.size - 1), (groups == given.size) | (given < 0).any()


def grouped_blocks(ends: Array, size: int, aligned: int = 1) -> tuple[Array, Array]:
    """Cuts each group into blocks of rows. Gives each row's block, and the rows of each block.

    Group g has the blocks from number `aligned * (start // (size * aligned) + g)` on. Some
    numbers stay unused. A short block is filled up with the row after the last.
    """
    rows, starts = np.arange(ends[-1]), np.append(0, ends[:-1])
    groups = np.searchsorted(ends, rows, "right")
    block, place = np.divmod(rows - starts[groups], size)
    block += aligned * (starts[groups] // (size * aligned) + groups)
    count = aligned * (rows.size // (size * aligned) + ends.size)
    members = np.full((count, min(size, rows.size)), rows.size)
    members[block, place] = rows
    return block, members


def largest_of_rows(sizes: Any, members: Array) -> Any:
    """Over each block's `members`, which lie along the last axis but one."""
    padded = np.pad(sizes, [(0, int(axis == sizes.ndim - 2)) for axis in range(sizes.ndim)])
    return padded[..., members, :].max(-2, initial=0)
