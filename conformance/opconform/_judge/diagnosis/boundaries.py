"""Rules for kernels that take the wrong branch: at a threshold, or in rounding a quotient."""

import numpy as np

from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._model.case import Case
from opconform._model.causes import Cause
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, is_float, round_to

# A wrong remainder differs by the divisor only to within its own rounding. This relative tolerance
# is two steps of bfloat16, the coarsest type that is divided.
_DIVISOR_TOLERANCE = 2**-6
_FAR_CLOSER = 8


def boundary(wrong: Mismatches) -> Cause | None:
    """Wrong where an input equals a declared boundary, and right at both of its neighbours."""
    context = wrong.context
    on_exact, on_rounded = (np.zeros(wrong.got.shape, bool) for _ in range(2))
    for i, x in wrong.operands.items():
        points = as_float64(round_to(context.boundaries(i), "float32"))
        on_exact |= np.isin(as_float64(x), points)
        on_rounded |= np.isin(as_float64(x), as_float64(round_to(points, dtype_name(x.dtype))))
    values = [as_float64(x) for x in wrong.operands.values()]
    if len(values) > 1 and not context.op.boundaries:  # one input is the other's threshold
        on_exact |= np.any([values[0] == x for x in values[1:]], axis=0)
    if not (on_exact | on_rounded).all() or not wrong.gross:
        return None
    # Ordinary integers have ties of their own.
    of_integers = not any(is_float(tensor.dtype) for tensor in context.data.values())
    if not (of_integers or context.fine_on_ordinary_data()):
        return None
    if (context.op.boundaries or of_integers) and not context.all_pass(
        _nudged(wrong, to) for to in (-1, 1)
    ):
        return None
    if on_exact.all() and context.op.boundaries and not _as_beside(wrong):
        return Cause(
            None, "wrong only exactly on a boundary, and unlike either side of it", final=True
        )
    if on_exact.all():
        return Cause("boundary", "wrong only exactly on a boundary: < and <= are mixed up")
    if on_exact.any():
        return None
    text = "wrong only where an input equals a boundary that is rounded to its dtype"
    return Cause("attr-round", f"{text}; the contract compares in float32")


def division_sign(wrong: Mismatches) -> Cause | None:
    """For operands of mixed sign, a quotient is off by one, or a remainder by the divisor."""
    if len(wrong.operands) != 2:
        return None
    a, b = map(as_float64, wrong.operands.values())
    gap = np.abs(wrong.got - wrong.expected)
    mixed = (a < 0) != (b < 0)
    one_step = (gap == 1).all() or np.allclose(gap, np.abs(b), rtol=_DIVISOR_TOLERANCE, atol=0)
    both_ways = np.floor(a / b) + np.trunc(a / b) == wrong.got + wrong.expected
    is_quotient = not is_float(wrong.dtype) and both_ways.all()
    if mixed.all() and one_step and (is_quotient or Trait.ROUNDED_QUOTIENT in wrong.traits):
        text = "off by one step, and only for operands of mixed sign"
        return Cause("div-sign", f"{text}: flooring and truncating are mixed up")
    return None


def _as_beside(wrong: Mismatches) -> bool:
    """Whether each result is about that of a neighbour, as it is from the wrong branch."""
    close, jump = np.isnan(wrong.got), np.nan_to_num(np.abs(wrong.got - wrong.exact), nan=np.inf)
    for direction in (-1, 1):
        evidence = wrong.context.attempt(_nudged(wrong, direction))
        if evidence and evidence.outputs:
            beside = as_float64(evidence.outputs[wrong.position][wrong.mask])
            close |= (wrong.got == beside) | (np.abs(wrong.got - beside) <= jump / _FAR_CLOSER)
    return bool(close.all())


def _nudged(wrong: Mismatches, direction: int) -> Case:
    """The case with the inputs of the wrong elements moved to their neighbours."""

    context = wrong.context
    first = context.evidence.inputs[next(iter(context.data))]

    def nudge(x: Array) -> Array:
        if x.shape != wrong.mask.shape or not (context.op.boundaries or x is first):
            return x
        if not is_float(dtype_name(x.dtype)):
            return np.where(wrong.mask, x.astype(np.int64) + direction, x)
        toward = np.where(np.isinf(x), 0, direction * np.inf).astype(x.dtype)
        return np.where(wrong.mask, np.nextafter(x, toward), x)

    return context.with_inputs(nudge)
