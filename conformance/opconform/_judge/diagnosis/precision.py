"""Rules for formulas that lose precision in any dtype, told apart by how their errors behave."""

import numpy as np

from opconform._checks.modes import ulp
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import NARROW
from opconform._model.case import Case
from opconform._model.causes import Cause
from opref.bounds import compute_type
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, finfo, is_float, round_to

# Subtracting nearly equal terms leaves a few ULPs of the terms, however small the result is.
_STEPS_OF_TERMS = 4
_LARGEST_TERM = 100  # of a larger input, a few ULPs would cover almost any error
_LARGEST_NEAR_ONE = 2
_SMALL_RESULT = 0.5  # terms of about 1 have lost at least one bit in it
_STEPS_PAST_ROUNDING = 32  # in ULPs of the result: twice what any elementary function is allowed
_SHRINK = 256  # a control divides the inputs by this, which costs a cancelling kernel 8 more bits

# With a mean of so many standard deviations, the mean of squares loses 6 bits of the variance.
_LARGE_MEAN = 8

_NEIGHBOURS = 256
_NEIGHBOURHOOD = 2.0**-12  # relative: many steps of float32, and little to any polynomial
_SMALL_INPUTS = (2e-5, 6e-5)  # hundreds of steps of 1 in float32
_STEADY = 4  # a mean of so many standard deviations
_COARSEST = 0.02  # a larger error is another function, and no approximation


def cancellation(wrong: Mismatches) -> Cause | None:
    """Small results have an error that is tiny next to the terms, but not next to themselves."""
    if not wrong.operands or wrong.estimate.error is None or not is_float(wrong.dtype):
        return None
    if not np.isfinite(wrong.got).all():
        return None
    eps = float(compute_type(wrong.dtype).eps)
    error, size = np.abs(wrong.got - wrong.exact), np.abs(wrong.exact)
    error -= ulp(wrong.exact, wrong.dtype) / 2
    terms = _terms(wrong)
    if not ((error <= _STEPS_OF_TERMS * eps * terms) & (size < _SMALL_RESULT * terms)).all():
        return None
    if not ((error > _STEPS_PAST_ROUNDING * eps * size).any() or _worse_nearer_zero(wrong, eps)):
        return None
    is_far_out = wrong.at(lambda x: np.abs(as_float64(x)) > _LARGEST_NEAR_ONE).any()
    if len(wrong.operands) == 1 and is_far_out and not _is_a_tail(wrong):
        return None  # such as a sine near a multiple of a pi that is too short
    # A wrong factor or a coarse polynomial errs as little here, and more where results are larger.
    usual = wrong.context.about(wrong.context.with_ordinary_data(_long(wrong)))
    if usual and (there := Mismatches.of(usual)):
        error = np.abs(there.got - there.exact) - ulp(there.exact, there.dtype) / 2
        if np.median(error / _terms(there)) > _STEPS_OF_TERMS * eps:
            return None
    if offset := _offset_near_zero(wrong):
        text = f"errs by a steady {offset:.2g} near 0, where results are smaller"
        return Cause("approximation", f"{text}: a polynomial or a constant is too coarse")
    text = "small results err by the last bit of much larger terms"
    return Cause("cancel", f"{text}: nearly equal terms are subtracted, as in exp(x) - 1")


def _offset_near_zero(wrong: Mismatches) -> float | None:
    """The error at small inputs, if it is steady. That of a cancellation comes and goes."""
    context = wrong.context
    if len(wrong.operands) != 1 or not wrong.at(lambda x: np.abs(as_float64(x)) < 1).all():
        return None
    ((i, x),) = wrong.operands.items()
    small = np.copysign(np.linspace(*_SMALL_INPUTS, _NEIGHBOURS), float(x[0]))
    near = context.about(context.as_vector({i: round_to(small, dtype_name(x.dtype))}))
    if near and wrong.dtype in NARROW:
        near = near.about(near.in_dtype("float32", NARROW))
    if near is None or not near.evidence.estimates:
        return None
    got, estimate = near.evidence.outputs[wrong.position], near.evidence.estimates[wrong.position]
    errors = as_float64(got) - estimate.value
    return float(errors.mean()) if abs(errors.mean()) > _STEADY * errors.std() else None


def _is_a_tail(wrong: Mismatches) -> bool:
    """Whether results vanish as 1 - erf(x) does, in steps, and not along a smooth wrong curve."""
    return Trait.EXPONENTIAL in wrong.traits and not (wrong.got.all() and approximation(wrong))


def _long(wrong: Mismatches) -> Case:
    return wrong.context.as_vector(
        {i: np.resize(wrong.operands[i], _NEIGHBOURS) for i in wrong.context.data}
    )


def _terms(wrong: Mismatches) -> Array:
    """The size of a formula's terms: at least 1, and with two inputs perhaps their product."""
    sizes = [np.maximum(np.abs(as_float64(x)), 1) for x in wrong.operands.values()]
    if len(wrong.context.data) == 1:
        # An attribute may scale them, as in cap * tanh(x / cap).
        factor = max((abs(x) for x in wrong.call.attrs.values() if isinstance(x, float)), default=1)
        return np.asarray(np.minimum(np.max(sizes, axis=0, initial=factor), _LARGEST_TERM))
    return np.asarray(np.sort(sizes, axis=0)[-2:].prod(axis=0))


def _worse_nearer_zero(wrong: Mismatches, eps: float) -> bool:
    """Whether smaller inputs keep the absolute error, which tells a mild case from rounding."""
    context = wrong.context
    evidence = context.attempt(context.with_inputs(lambda x: as_float64(x) / _SHRINK))
    if not (evidence and evidence.findings and evidence.outputs):
        return False
    exact = evidence.estimates[wrong.position].value
    error = np.abs(evidence.outputs[wrong.position].astype(np.float64) - exact)
    return bool((error - ulp(exact, wrong.dtype) > _SHRINK * eps * np.abs(exact)).any())


def variance(wrong: Mismatches) -> Cause | None:
    """The result does not depend on each slice's large mean, and is right once that is removed."""
    context, x = wrong.context, wrong.context.evidence.inputs[0]
    op = context.op
    if not op.reduces or x is None or not is_float(dtype_name(x.dtype)):
        return None
    if not (axes := op.reduces(wrong.call).get(context.parts[0].name)):
        return None
    mean, spread = (f(as_float64(x), axes, keepdims=True) for f in (np.mean, np.std))
    if not (np.abs(mean) > _LARGE_MEAN * spread).any():
        return None
    # Removing the mean also cures a softmax that overflows, and makes an RMS norm another call.
    shifted = op.evaluate(wrong.call, [as_float64(x) - mean, *context.evidence.inputs[1:]])
    same = np.isclose(shifted[wrong.position].value, wrong.estimate.value, 1e-3, 1e-6)
    if Trait.EXPONENTIAL in wrong.traits or not same.all():
        return None
    centred = context.with_inputs(lambda v: as_float64(v) - mean if v is x else v)
    if context.passes(centred):
        text = "wrong only where the mean is large next to the spread"
        return Cause("variance", f"{text}, as the mean of squares less the squared mean is")
    return None


def approximation(wrong: Mismatches) -> Cause | None:
    """Neighbouring inputs err alike, or by far more than rounding in the dtype explains."""
    context = wrong.context
    if not wrong.operands or len(context.data) > 2 or wrong.estimate.error is None:
        return None
    error = np.abs(wrong.got - wrong.exact)
    scaled = error / np.maximum(np.abs(wrong.exact), 1)
    if wrong.dtype not in ("float32", "float64") or not (scaled <= _COARSEST).all():
        return None
    around = _neighbourhood(wrong, int(np.argmax(scaled)))
    if around is None or not _is_so_in_general(wrong):
        return None
    got, errors = around
    is_smooth = np.abs(errors.mean()) > _STEADY * errors.std() and np.unique(got).size > 1
    in_float32_steps = scaled.max() / float(finfo("float32").eps)
    # An estimate from a table errs in steps, but these are not those of a 16-bit float.
    is_coarse = len(context.data) == 1 and in_float32_steps > 4 * _STEPS_PAST_ROUNDING
    if is_smooth or (is_coarse and all((round_to(got, name) != got).any() for name in NARROW)):
        text = f"errs by up to {error.max():.2g}, which is no rounding"
        return Cause("approximation", f"{text}: a polynomial, a table or a constant is too coarse")
    is_noise = np.abs(errors.mean()) < errors.std()
    if wrong.dtype == "float64" and is_noise and 1 / 64 < in_float32_steps <= _STEPS_PAST_ROUNDING:
        return Cause("narrow-path", "float64 results have the rounding errors of float32")
    return None


def _neighbourhood(wrong: Mismatches, element: int) -> tuple[Array, Array] | None:
    """The results for inputs around those of one wrong element, and their errors."""
    context = wrong.context
    spread = 1 + _NEIGHBOURHOOD * np.linspace(-1, 1, _NEIGHBOURS)
    dtypes = {i: tensor.dtype for i, tensor in context.data.items()}
    if not all(map(is_float, dtypes.values())):
        return None
    inputs = {i: round_to(float(wrong.operands[i][element]) * spread, d) for i, d in dtypes.items()}
    near = context.about(context.as_vector(inputs))
    if near is None or not near.evidence.estimates:
        return None
    got = as_float64(near.evidence.outputs[wrong.position])
    return got, got - near.evidence.estimates[wrong.position].value


def _is_so_in_general(wrong: Mismatches) -> bool:
    """Whether these small errors are not the fringe of gross ones, or of an attribute's."""
    context = wrong.context
    required = {a.name: context.case.attrs[a.name] for a in context.op.attrs if a.required}
    by_default = context.with_inputs(lambda x: x).with_call(attrs=required)
    if any(isinstance(x, float) for x in context.case.attrs.values()) and context.passes(
        by_default
    ):
        return False
    usual = context.about(context.with_ordinary_data(_long(wrong)))
    there = usual and Mismatches.of(usual)
    if not there:
        return True
    return bool(
        (np.abs(there.got - there.exact) <= _COARSEST * np.maximum(np.abs(there.exact), 1)).all()
    )
