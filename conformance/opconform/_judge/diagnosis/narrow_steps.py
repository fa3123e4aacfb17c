"""Rules for kernels that are right in float32, and compute or add in their tensors' 16 bits."""

from collections.abc import Iterator

import numpy as np

from opconform._checks.modes import ulp
from opconform._checks.own_dtype import can_narrow, narrow_readings
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.data import Cancelling
from opconform._judge.diagnosis.dimensions import Dimensions, changed
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.severity import Severity, worst_of
from opconform._model.sources import Range
from opconform._model.tensor import Source
from opref.bounds import Estimate, margin, rejected
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, is_float

NARROW = ("float16", "bfloat16")

_LARGEST_EXACT_TERM = 256  # bfloat16 holds every whole number up to this, and stops counting there
# A control keeps only so many terms at the start and at the end of each axis.
_KEPT_FIRST, _KEPT_LAST = 2, 4
_SHORT_SUM = 8  # it would leave a sum of no more terms almost as it is
_LONG_SUM = 8192
_FEW = (2, 3, 8)  # the other dimensions beside a long sum get the first of these that is valid
_STEPS_OF_A_FORMULA = 8  # the error of a few steps, in ULPs of their terms

_FEWEST_ERRORS, _ALIKE = 32, 0.85  # for a correlation, and one that rounding does not reach

_ACCUMULATOR = "the accumulator is narrower than float32"


def narrow_arithmetic(wrong: Mismatches) -> Cause | None:
    """Right in float32. Long sums then tell a narrow accumulator from narrow steps around it."""
    context = wrong.context
    narrow = {tensor.dtype for tensor in context.data.values()}.intersection(NARROW)
    if not (narrow and is_float(wrong.dtype) and np.isfinite(wrong.got).all()):
        return None
    dtype, wide = min(narrow), context.in_dtype("float32", narrow)
    evidence = context.attempt(wide) if wide else None
    if context.is_wrong(evidence):
        return None
    if found := narrow_accumulator(context):
        return found
    observed = Cause(None, f"wrong in {dtype}, and right in float32") if evidence else None
    sums = context.op.reduces is None or any(context.op.reduces(wrong.call).values())
    if context.op.accumulates and sums and not any(_long_sums(context)):
        return observed  # nothing has cleared the accumulator
    is_slight = worst_of(context.evidence.findings) is Severity.ACCURACY
    is_close = evidence is not None and (is_slight or _few_steps_off(wrong, dtype))
    if not (is_close or _within_narrow_steps(context, dtype)) or _is_systematic(wrong):
        return observed
    how = "wrong" if wrong.gross else "slightly off"
    right = "and right in float32" if evidence else "as rounding each step to it would be"
    advice = "it computes in that dtype, where it should compute in float32 and round once"
    return Cause("own-dtype", f"{how} in {dtype}, {right}: {advice}")


def _is_systematic(wrong: Mismatches) -> bool:
    """Whether errors outlast a jitter of the inputs, as those of a wrong factor do."""
    context = wrong.context
    usual = context.about(context.with_ordinary_data(Dimensions(context).at_round_sizes()))
    moved = usual.about(usual.with_inputs(_jittered)) if usual and usual.evidence.inputs else None
    if not (usual and moved and moved.evidence.estimates):
        return False
    one, other = (
        np.ravel(as_float64(each.outputs[wrong.position]) - each.estimates[wrong.position].value)
        for each in (usual.evidence, moved.evidence)
    )
    return one.size >= _FEWEST_ERRORS and bool(one @ other > _ALIKE * max(one @ one, other @ other))


def _jittered(x: Array) -> Array:
    if not is_float(dtype := dtype_name(x.dtype)):
        return x
    steps = np.random.default_rng(0).choice((-3, -2, 2, 3), x.shape)
    return np.asarray(as_float64(x) + steps * ulp(as_float64(x), dtype))


def narrow_accumulator(context: FailureContext) -> Cause | None:
    narrow = {tensor.dtype for tensor in context.data.values()}.intersection(NARROW)
    if narrow and context.op.accumulates and _long_sums_fail(context, min(narrow)):
        text = f"long sums are far off in {min(narrow)}, and right in float32"
        return Cause("narrow-acc", f"{text}: {_ACCUMULATOR}")
    return None


def _within_narrow_steps(context: FailureContext, dtype: str) -> bool:
    """Whether a kernel that rounds each step to `dtype`, and adds in float32, may give this."""
    evidence = context.evidence
    if not (evidence.call and can_narrow(context.op, evidence.call, dtype)):
        return False
    readings = narrow_readings(
        context.op, evidence.call, evidence.inputs, None, dtype, flushes=False
    )
    return any(
        not any(_is_beyond(each, got) for each, got in zip(reading, evidence.outputs, strict=True))
        for reading in readings
    )


def _is_beyond(estimate: Estimate, got: Array) -> bool:
    """The sign of a zero does not count."""
    return bool((rejected(estimate, got) & (as_float64(got) != estimate.value)).any())


def _few_steps_off(wrong: Mismatches, dtype: str) -> bool:
    """For a formula other than the contract's, or one whose bound cannot be narrowed."""
    if wrong.estimate.error is None:
        return False
    sizes = np.abs(as_float64(wrong.estimate.value))
    largest = sizes.max(where=np.isfinite(sizes), initial=0)
    terms = np.maximum(np.abs(wrong.exact), 1) if wrong.operands else largest
    return bool((np.abs(wrong.got - wrong.exact) <= _STEPS_OF_A_FORMULA * ulp(terms, dtype)).all())


def _long_sums_fail(context: FailureContext, dtype: str) -> bool:
    """Whether a long sum errs more than narrow steps around it would, and is right in float32."""
    for control in _long_sums(context):
        failing = context.about(control)
        wrong = failing and Mismatches.of(failing)
        if not (failing and wrong and np.isfinite(wrong.got).all()):
            continue
        if _within_narrow_steps(failing, dtype) or _slightly_off(wrong, dtype):
            continue
        if not failing.fails(failing.in_dtype("float32", [dtype])):
            return True
    return False


def _slightly_off(wrong: Mismatches, dtype: str) -> bool:
    """For a bound that cannot be narrowed: whether each error is a step or two of the result."""
    if can_narrow(wrong.context.op, wrong.call, dtype):
        return False
    allowed = 2 * ulp(wrong.exact, dtype) + margin(wrong.estimate, wrong.dtype, wrong.mask)
    return bool((np.abs(wrong.got - wrong.exact) <= allowed).all())


def _long_sums(context: FailureContext) -> Iterator[Case]:
    """Each dimension long in turn: with terms of one sign, and with whole ones that cancel."""
    dimensions = Dimensions(context)
    small = dimensions.sizes
    for d, size in enumerate(small):
        shorter = (changed(small, d, n) for n in _FEW if n < size)
        small = next((each for each in shorter if dimensions.case(each, {})), small)
    first, *others = context.data
    positive: dict[int, Source] = dict.fromkeys(context.data, Range(0.75, 1.25))
    cancelling: dict[int, Source] = {first: Cancelling(), **dict.fromkeys(others, Range(1, 1))}
    for d in reversed(range(len(small))):
        for data in (positive, cancelling):
            case = dimensions.case(changed(small, d, _LONG_SUM), data)
            if case and dimensions.is_summed(case, _LONG_SUM):
                yield case


def whole_sums(wrong: Mismatches) -> Cause | None:
    """Sums of whole numbers, which float32 gets right, are wrong unless they have few terms."""
    context = wrong.context
    if not context.op.accumulates or not np.isfinite(wrong.got).all() or wrong.dtype == "bool":
        return None
    inputs = [np.asarray(context.evidence.inputs[i]).astype(np.float64) for i in context.data]
    whole = all(((x == np.trunc(x)) & (np.abs(x) <= _LARGEST_EXACT_TERM)).all() for x in inputs)
    if not (whole and inputs[0].size > _SHORT_SUM) or Trait.EXPONENTIAL in wrong.traits:
        return None
    if not is_float(wrong.dtype) or wrong.dtype in NARROW:
        return None
    # Thinned inputs are all equal, so the terms of a difference would vanish.
    plain_sum = context.op.family == "matmul" or len(context.data) == 1
    if plain_sum and context.all_pass(map(context.with_inputs, (_thinned, _signed))):
        text = "right while the sums are short and small, and too far off when they are not"
        return Cause("narrow-acc", f"{text}: {_ACCUMULATOR}")
    return None


def lacks_only_precision(context: FailureContext | None) -> bool:
    """Whether 16-bit sums are right in float32, and with a few terms at the ends of each axis."""
    if context is None or not (context.op.accumulates and _has_only_wrong_values(context)):
        return False
    in_float32 = context.in_dtype("float32", NARROW)
    return bool(in_float32) and not context.fails(in_float32) and _right_with_few_terms(context)


def _has_only_wrong_values(context: FailureContext) -> bool:
    kinds = {finding.kind for finding in context.evidence.findings}
    return bool(context.evidence.inputs) and kinds <= {"value", "bias", "warning"}


def _right_with_few_terms(context: FailureContext) -> bool:
    for evidence in (context.attempt(context.with_inputs(each)) for each in (_thinned, _signed)):
        inexact = (
            evidence and evidence.findings and worst_of(evidence.findings) is Severity.ACCURACY
        )
        if not (inexact or context.is_right(evidence)):
            return False
    return True


def narrow_with_views(context: FailureContext) -> Cause | None:
    """For a case that is right when dense: its views change the arithmetic, not addresses."""
    narrow = {tensor.dtype for tensor in context.tensors.values()}.intersection(NARROW)
    if not (context.op.accumulates and _has_only_wrong_values(context) and narrow):
        return None
    if not context.passes(context.in_dtype("float32", narrow)):
        return None
    text = f"wrong only with these views, and only in {min(narrow)}"
    if _right_with_few_terms(context) and not _within_narrow_steps(context, min(narrow)):
        return Cause("narrow-acc", f"{text}; right while the sums are short: {_ACCUMULATOR}")
    return Cause(None, f"{text}: it is right when dense, and in float32")


def _thinned(x: Array) -> Array:
    """Ones at the ends of each axis, and zeros between.

    Even a narrow accumulator sums them exactly, while a kernel that drops a tail still fails.
    """
    ends = np.ones(x.shape, bool)
    for axis in range(x.ndim):
        np.moveaxis(ends, axis, 0)[_KEPT_FIRST:-_KEPT_LAST] = False
    return ends.astype(x.dtype)


def _signed(x: Array) -> Array:
    """`_thinned` with mixed signs, since equal rows would hide a kernel that mixes rows up."""
    if not is_float(dtype_name(x.dtype)):
        return _thinned(x)
    signs = np.array(np.random.default_rng(0).choice((-1, 1), x.shape))
    np.put(signs, range(min(x.size, 2)), (1, -1))  # so that even two elements differ
    return np.asarray(as_float64(_thinned(x)) * signs + 0.0)
