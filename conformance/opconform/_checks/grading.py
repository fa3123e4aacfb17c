"""Grades the wrong elements of an output by their inputs, their right values and their errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opconform._checks.modes import distance, ulp
from opconform._checks.place import blocks_of
from opconform._model.finding import Finding
from opconform._model.severity import GRADE, Severity, rank
from opref import Operator
from opref.bounds import Estimate, rejected
from opref.dtypes import (
    DTYPES,
    Array,
    cast_to,
    dtype_name,
    finfo,
    holds_complex,
    is_complex,
    is_float,
    round_to,
    widen,
)
from opref.spec import Call, Inputs

_LARGEST_ORDINARY = 2.0**14
_NEAR_OVERFLOW = 1 / 4  # of the output dtype's largest value
_FEW_STEPS = 4
_SHARE_OF_TERMS = 1e-4
_COARSEST_STEP = 2.0**-7  # bfloat16's; a step of float8 at the terms' size would excuse anything
# Any long float16 tensor holds a few subnormals by chance, and those explain nothing.
_FEWEST_SUBNORMALS = 1 / 64


def grade(
    inputs: Inputs[Array | None],
    operands: Sequence[Array] | None,
    estimate: Estimate,
    got: Array,
    wrong: Array,
) -> tuple[Severity, Array]:
    """The severity of the elements that `wrong` marks, and the flat places of those that show it.

    `operands` are the inputs in the output's shape, or None if the operator is not elementwise.
    """
    ranks = element_ranks(inputs, operands, estimate, got, wrong)
    return tuple(Severity)[ranks.min()], np.flatnonzero(wrong)[ranks == ranks.min()]


@np.errstate(all="ignore")
def element_ranks(
    inputs: Inputs[Array | None],
    operands: Sequence[Array] | None,
    estimate: Estimate,
    got: Array,
    wrong: Array,
) -> Array:
    """For each element that `wrong` marks, the `rank` of its severity."""
    dtype = dtype_name(got.dtype)
    floats = [x for x in _data(inputs) if x.size and _is_inexact(dtype_name(x.dtype))]
    golden, got = round_to(estimate.value[wrong], dtype), got[wrong]
    error, golden, got = distance(got, golden), widen(golden), widen(got)

    extreme, tiny = np.zeros((2, got.size), bool)
    if operands is None:
        extreme |= any(_is_extreme(block).any() for x in floats for block in blocks_of(x))
        tiny |= any(_subnormals(x) > _FEWEST_SUBNORMALS * x.size for x in floats)
    for x in operands or ():
        extreme |= _is_extreme(x[wrong])
        tiny |= _is_subnormal(x[wrong])
    if _is_inexact(dtype):
        sizes, info = _sizes(estimate.value[wrong]), finfo(dtype)
        extreme |= ~(sizes <= _NEAR_OVERFLOW * float(info.max))
        # A result that underflows explains an answer that is tiny too, and not a NaN.
        tiny |= (sizes < float(info.tiny)) & (_sizes(got) <= float(info.tiny))
        counted = error != 0 if is_complex(dtype) else ~((got == 0) & (golden == 0))
        slight = error <= _slight_error(floats, estimate, wrong, dtype, operands is not None)
    else:
        counted = np.ones(got.shape, bool)
        # A quantised value has steps. An index or a count that is off by one is another result.
        rounds = bool(floats and (estimate.span or estimate.alternatives))
        slight = (error <= 1) & (rounds and dtype in ("int8", "uint8", "int4", "uint4"))

    gross = counted & ~(slight & np.isfinite(error))
    # A small absolute error shows most at tiny results, and unlike flushing it is not due to them.
    inaccurate = (counted & ~gross & ~(extreme | (tiny & (got == 0)))).any()
    conditions = {
        Severity.WRONG: gross & ~(extreme | tiny),
        Severity.EDGE: gross if inaccurate else counted,
        Severity.ACCURACY: counted,
    }
    return np.select([*conditions.values()], [*map(rank, conditions)], rank(Severity.CONVENTION))


def regraded_by_variants(
    findings: Sequence[Finding],
    op: Operator,
    call: Call,
    inputs: Sequence[Array | None],
    outputs: Sequence[Array],
) -> list[Finding]:
    """The findings, with wrong values as a convention if some variant admits all the outputs."""

    def admits(variant: str) -> bool:
        try:
            pairs = zip(op.evaluate(call, inputs, variant), outputs, strict=True)
            return not any(each.test or rejected(each, got).any() for each, got in pairs)
        except Exception:  # a plug-in's broken variant must not turn the failure into an error
            return False

    graded = any(GRADE in finding.detail for finding in findings)
    if not (graded and any(admits(each.name) for each in op.variants if not each.defect)):
        return list(findings)
    mildest = {GRADE: Severity.CONVENTION.value}
    return [replace(f, detail=f.detail | mildest) if GRADE in f.detail else f for f in findings]


def _data(inputs: Inputs[Array | None]) -> Iterator[Array]:
    """The elements that results are made of. Poison in the others excuses nothing."""
    by_name = dict(zip(inputs.labels, inputs, strict=True))
    for part, x in zip(inputs.parts, inputs, strict=True):
        if x is not None and not part.const:
            yield x[~np.broadcast_to(part.unread(by_name), x.shape)] if part.unread else x


def _is_inexact(dtype: str) -> bool:
    return is_float(dtype) or is_complex(dtype)


def _sizes(x: Array) -> Array:
    return np.asarray(np.abs(widen(x) if holds_complex(x) else cast_to(x, "float64")))


def _is_extreme(x: Array) -> Array:
    """NaN, infinite or huge."""
    return ~(_sizes(x) <= _LARGEST_ORDINARY)


def _is_subnormal(x: Array) -> Array:
    dtype, sizes = dtype_name(x.dtype), _sizes(x)
    return np.asarray(
        (sizes > 0) & (sizes < (float(finfo(dtype).tiny) if _is_inexact(dtype) else 0))
    )


def _subnormals(x: Array) -> int:
    return sum(int(np.count_nonzero(_is_subnormal(block))) for block in blocks_of(x))


def _largest(x: Array) -> float:
    each = map(_sizes, blocks_of(x))
    return max(float(np.max(sizes, where=np.isfinite(sizes), initial=0)) for sizes in each)


def _slight_error(
    inputs: Sequence[Array], estimate: Estimate, wrong: Array, dtype: str, elementwise: bool
) -> Array:
    """The largest error that is a matter of accuracy, for each wrong element."""
    sizes = _sizes(estimate.value[wrong])
    allowed = np.asarray((_FEW_STEPS if DTYPES[dtype].bits > 8 else 1) * ulp(sizes, dtype))
    allowed = np.fmax(allowed, _SHARE_OF_TERMS * sizes)
    if estimate.error is None:  # an exact result has no terms
        return np.asarray(allowed)
    # The bound is the terms' size times an unknown count of roundings, so it only limits that size.
    bound = np.broadcast_to(estimate.error, wrong.shape)[wrong]
    terms = np.fmin(bound, _largest(estimate.value))
    if elementwise:
        # A formula such as 1 + erf(x) has a term of size 1 that the contract's need not have.
        terms = np.fmax(terms, 1)
    elif inputs:
        longest, largest = max(x.size for x in inputs), max(map(_largest, inputs))
        terms = np.fmax(terms, np.fmin(bound / longest, largest))
    step = min(float(finfo(dtype).eps), _COARSEST_STEP)
    return np.asarray(np.fmax(allowed, max(_SHARE_OF_TERMS, step) * terms))
