"""Models of kernels that round in another way: at ties, toward zero, twice, or an attribute."""

from dataclasses import replace

import numpy as np

from opconform._checks.bias import lean
from opconform._checks.modes import ulp
from opconform._judge.diagnosis.dimensions import Dimensions
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_paths import PATH_DTYPES, is_narrower
from opconform._judge.diagnosis.narrow_steps import NARROW
from opconform._model.causes import Cause
from opref.dtypes import bits, is_float, round_to

TRUNCATES = Cause("truncate", "always errs toward zero: it drops bits where it should round")

# Truncation is told by a lean. It makes the average result half a step too small, and rounding
# leaves it even, so the limit is midway. With fewer elements than this, a lean may be chance.
_TRUNCATING_LEAN = -0.25
_FEWEST_FOR_A_LEAN = 12
_ONE_STEP = 1.01  # in ULPs, with room for the reference's own rounding
_BESIDE_A_TIE = 1e-9  # relative


def half_tie(wrong: Mismatches) -> Cause | None:
    """Each exact result is midway between two values, and all go up or all go away from zero."""
    away = (np.abs(wrong.got) > np.abs(wrong.expected)).all() or (wrong.got > wrong.expected).all()
    middle = (wrong.got + wrong.expected) / 2
    tied = middle == wrong.exact
    if len(wrong.operands) == 1:  # the operator itself rounds
        tied |= wrong.at(lambda x: x.astype(np.float64) == middle)
    if away and (tied & np.isfinite(middle)).all() and _rounds_elsewhere(wrong):
        return Cause("half-tie", "wrong only at ties, which must round to even")
    return None


def _rounds_elsewhere(wrong: Mismatches) -> bool:
    """A few inputs may lie midway by chance. Beside a real tie, the wrong result is right."""
    if len(wrong.operands) != 1 or ((wrong.got + wrong.expected) / 2 == wrong.exact).all():
        return True
    context, sides = wrong.context, []
    for factor in (1 - _BESIDE_A_TIE, 1 + _BESIDE_A_TIE):
        beside = [x if x is None else as_float64(x) * factor for x in context.evidence.inputs]
        results = context.op.evaluate(wrong.call, beside)[wrong.position].value[wrong.mask]
        sides.append(np.isclose(results, wrong.got, 1e-2, 0))
    return bool(np.any(sides, axis=0).all())


def truncation(wrong: Mismatches) -> Cause | None:
    """Every error is under one step, and toward zero. Few values need a control to show a lean."""
    context = wrong.context
    if not _falls_short(wrong):
        return None
    # An estimate from a table may fall short too, and then does so in float32 as well.
    if wrong.estimate.error is not None and context.fails(context.in_dtype("float32", NARROW)):
        return None
    if _leans(wrong):
        return TRUNCATES
    more = context.about(context.with_ordinary_data(Dimensions(context).at_round_sizes()))
    there = more and Mismatches.of(more)
    return TRUNCATES if there and _falls_short(there) and _leans(there) else None


def truncation_to_integers(wrong: Mismatches) -> Cause | None:
    """Floats are quantised one step short, about half of the time, however small they are."""
    context = wrong.context
    if is_float(wrong.dtype) or not any(is_float(t.dtype) for t in context.data.values()):
        return None
    if not _is_one_short(wrong):
        return None
    more = context.about(context.with_ordinary_data(Dimensions(context).at_round_sizes()))
    there = more and Mismatches.of_any_severity(more)
    if not (there and there.position == wrong.position and _is_one_short(there)):
        return None
    # A scale that is slightly too small spares the small results.
    sizes = np.abs(as_float64(there.estimate.value))
    small = there.mask[(sizes >= 1) & (sizes <= sizes.max() / 4)]
    is_half = small.size >= _FEWEST_FOR_A_LEAN and 1 / 3 < small.mean() < 2 / 3
    return TRUNCATES if is_half else None


def _is_one_short(wrong: Mismatches) -> bool:
    return bool((wrong.got == wrong.expected - np.sign(wrong.expected)).all())


def _falls_short(wrong: Mismatches) -> bool:
    if not is_float(wrong.dtype):
        return False
    short = np.abs(wrong.exact) - np.abs(wrong.got)
    return bool(((short > 0) & (short < _ONE_STEP * ulp(wrong.exact, wrong.dtype))).all())


def _leans(wrong: Mismatches) -> bool:
    enough = wrong.got.size >= _FEWEST_FOR_A_LEAN
    return enough and lean(wrong.estimate, wrong.output)[0] < _TRUNCATING_LEAN


def double_rounding(wrong: Mismatches) -> Cause | None:
    """Each result is the exact one, rounded to a wider type and then to its own."""
    if not is_float(wrong.dtype) or wrong.estimate.error is not None:
        return None
    exact, got = wrong.estimate.value, wrong.output
    judged = wrong.mask | (bits(got) == bits(round_to(exact, wrong.dtype)))
    for wider in reversed(PATH_DTYPES):
        twice = round_to(as_float64(round_to(exact, wider)), wrong.dtype)
        if is_narrower(wrong.dtype, wider) and (bits(twice) == bits(got))[judged].all():
            return Cause("double-round", f"the results are rounded twice, first to {wider}")
    return None


def rounded_attribute(wrong: Mismatches) -> Cause | None:
    """The results are right for a float attribute as the tensors' 16-bit dtype has it."""
    context, call, inputs = wrong.context, wrong.call, wrong.context.evidence.inputs
    floats = {name: x for name, x in call.attrs.items() if isinstance(x, float)}
    for dtype in {tensor.dtype for tensor in context.data.values()}.intersection(NARROW):
        for name, value in floats.items():
            kept = float(as_float64(round_to(value, dtype)))
            rounded = replace(call, attrs={**call.attrs, name: kept})
            fits = kept != value and wrong.reproduced_by(inputs, rounded)
            # A rate that rounds to 1 drops a term, as another formula may do in any dtype.
            if fits and not context.fails(context.in_dtype("float32", [dtype])):
                text = f"the results are those for {name}={kept:.6g}, as {dtype} has it"
                return Cause("attr-round", text)
    return None
