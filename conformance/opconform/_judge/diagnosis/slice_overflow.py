"""For an operator that is not elementwise: the size of inputs from which its results are lost."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import narrow_accumulator
from opconform._judge.diagnosis.overflow import (
    INTERMEDIATE,
    LARGE,
    MODERATE,
    exponential,
    is_lost,
    largest_in,
    scaled,
)
from opconform._model.case import Case
from opconform._model.causes import Cause
from opref.bounds import rejected
from opref.dtypes import Array, dtype_name, finfo, is_float

_BISECTIONS = 12
_FLOAT32_END = float(finfo("float32").max)


def from_some_size_on(wrong: Mismatches) -> Cause | None:
    """Results are lost, and are there once the inputs are scaled down."""
    context = wrong.context
    lost = wrong.among(is_lost(wrong.got, wrong.expected) | np.isnan(wrong.got))
    largest = max((largest_in(context.evidence.inputs[i]) for i in context.data), default=0)
    if wrong.operands or not (is_float(wrong.dtype) and lost.got.size) or largest < LARGE:
        return None
    if wrong.estimate.error is None:  # it only moves or picks values, and has no intermediate
        return None
    if _loses(lost, scaled(context, 1 / largest)) is not False:
        return None
    limit = _bisected(lambda size: bool(_loses(lost, scaled(context, size / largest))), 1, largest)
    if limit < LARGE or _is_already_far_off(lost, scaled(context, limit / largest / 2)):
        return None
    text = f"wrong once inputs reach a size of {limit:.3g}"
    return exponential(wrong, limit, text) or _intermediate(lost, limit, text) or Cause(None, text)


def _is_already_far_off(lost: Mismatches, smaller: Case) -> bool:
    """An overflow sets in at once. A result that is wrong anyway may also grow into 0 or inf."""
    failing = lost.context.about(smaller)
    if not (failing and failing.evidence.estimates):
        return False
    there = replace(lost, context=failing)
    is_wrong = rejected(there.estimate, there.output)[lost.mask]
    return bool((is_wrong & there.far_off).mean() > 1 / 2)


def _intermediate(lost: Mismatches, limit: float, text: str) -> Cause | None:
    context = lost.context
    dtypes = {tensor.dtype for tensor in context.data.values() if is_float(tensor.dtype)}
    end = min(_FLOAT32_END, *(float(finfo(dtype).max) for dtype in dtypes))
    terms = max(tensor.size for tensor in context.data.values())
    if 3 * math.log(limit) + math.log(terms) < math.log(end):  # no sum of cubes gets there
        return None
    if "float16" not in dtypes:
        return Cause("mid-overflow", f"{text}: {INTERMEDIATE}")
    if _loses(lost, context.in_dtype("float32", ["float16"])):
        return None
    advice = "keep intermediates in float32"
    return narrow_accumulator(context) or Cause("mid-overflow", f"{text}: {INTERMEDIATE}; {advice}")


def at_infinity(wrong: Mismatches) -> Cause | None:
    """An infinite input is not to blame if a large one fails too."""
    context = wrong.context
    if wrong.operands or not np.isnan(wrong.got).all() or not _has_infinities(context):
        return None
    finite = context.about(context.with_inputs(_moderate_for_infinite))
    there = finite and Mismatches.of(finite)
    found = there and from_some_size_on(there)
    return found if found and found.defect else None


def _has_infinities(context: FailureContext) -> bool:
    inputs = (np.asarray(context.evidence.inputs[i]) for i in context.data)
    return any(np.isinf(as_float64(x)).any() for x in inputs)


def _moderate_for_infinite(x: Array) -> Array:
    if not is_float(dtype_name(x.dtype)):
        return x
    return np.nan_to_num(as_float64(x), nan=1, posinf=MODERATE, neginf=-MODERATE)


def _loses(lost: Mismatches, control: Case | None) -> bool | None:
    """Whether a control loses any of these results too. None if it cannot be run."""
    evidence = lost.context.attempt(control) if control else None
    if not (evidence and evidence.estimates):
        return None
    estimate, output = evidence.estimates[lost.position], evidence.outputs[lost.position]
    got, exact = as_float64(output), as_float64(estimate.value)
    # Scaling down may make a result so small that any kernel loses it.
    vanishes = (got == 0) & (np.abs(exact) < float(finfo(lost.dtype).tiny))
    again = (is_lost(got, exact) | np.isnan(got)) & ~vanishes & rejected(estimate, output)
    return bool(again[lost.mask].any())


def _bisected(fails: Callable[[float], bool], right: float, wrong: float) -> float:
    for _ in range(_BISECTIONS):
        middle = math.sqrt(right) * math.sqrt(wrong)
        right, wrong = (right, middle) if fails(middle) else (middle, wrong)
        if wrong < right * 1.002:
            break
    return wrong
