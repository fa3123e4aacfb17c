"""Rules for reductions that pick a maximum or a minimum, or its index."""

from functools import partial

import numpy as np

from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._model.causes import Cause
from opref.dtypes import DTYPES, Array, Kind, dtype_name, finfo, is_float

# A running maximum is wrongly started at 0, or at C's FLT_MIN, which is this.
_LARGEST_SEED = float(finfo("float32").tiny)
# A result below this, the least normal float16, may have become 0 by underflow instead.
_CLEAR_OF_ZERO = 2**-14

_SEED = Cause(
    "reduce-seed",
    "wrong only where a slice lies wholly on one side of 0: the running extreme starts too near 0",
)


def tie_index(wrong: Mismatches) -> Cause | None:
    """The wrong index holds the same value as the right one."""
    reduced = _reduced_input(wrong)
    if not reduced or DTYPES[wrong.dtype].kind is not Kind.SIGNED:
        return None
    x, axes = reduced
    if len(axes) != 1:
        return None
    rows = np.moveaxis(x, axes[0], -1)
    length = rows.shape[-1]
    indices = np.stack([wrong.got, wrong.expected], axis=1).astype(np.int64)
    if wrong.mask.size * length != rows.size or indices.min() < 0 or indices.max() >= length:
        return None
    found = np.take_along_axis(rows.reshape(-1, length)[wrong.mask.ravel()], indices, axis=1)
    if (found[:, 0] == found[:, 1]).all():
        return Cause("tie-index", "gives another index than the first among equal extremes")
    return None


def seed_of_selection(wrong: Mismatches) -> Cause | None:
    """An exact reduction gives about 0, and is right for just one of all 1s and all -1s."""
    context = wrong.context
    if not context.op.reduces or wrong.estimate.error is not None or wrong.dtype == "bool":
        return None
    if not (is_float(wrong.dtype) and _returned_a_seed(wrong)):
        return _other_seed(wrong)
    above, below = (context.with_inputs(partial(np.full_like, fill_value=x)) for x in (1, -1))
    return _SEED if context.passes(above) != context.passes(below) else None


def _other_seed(wrong: Mismatches) -> Cause | None:
    """Every wrong result is one number, and the right ones lie past it."""
    x, seed = wrong.context.evidence.inputs[0], wrong.got[0]
    if x is None or not (np.isfinite(seed) and (wrong.got == seed).all()):
        return None
    if not is_float(wrong.dtype) and not np.isin(wrong.expected, as_float64(x)).all():
        return None  # an index or a sum
    beyond = (wrong.expected * np.sign(seed) > abs(seed)).all()
    if not beyond or wrong.context.op.family != "reduction":
        return None
    if _stays_at(wrong, seed) and wrong.context.fine_on_ordinary_data():
        text = f"gives {seed:.6g} where a whole slice lies beyond that"
        return Cause("reduce-seed", f"{text}: the running extreme starts there, not at infinity")
    return None


def _stays_at(wrong: Mismatches, seed: float) -> bool:
    """Whether inputs that all lie far beyond `seed` give it too, which no rounding would."""
    context, record = wrong.context, DTYPES[wrong.dtype]
    far = 2 * seed if is_float(wrong.dtype) else record.limits[int(seed > 0)]
    evidence = context.attempt(context.with_inputs(partial(np.full_like, fill_value=far)))
    if not (evidence and evidence.outputs):
        return False
    return bool((as_float64(evidence.outputs[wrong.position]) == seed).all())


def seed_of_slices(wrong: Mismatches) -> Cause | None:
    """Only slices of one sign are wrong: others in the case are right, or they are once negated."""
    context, reduced = wrong.context, _reduced_input(wrong)
    if not reduced or not DTYPES[dtype_name(reduced[0].dtype)].has_negatives:
        return None
    if wrong.dtype == "bool":
        return None
    x, axes = reduced
    negative, positive = (as_float64(x) < 0).all(axes), (as_float64(x) > 0).all(axes)
    at_seed = _returned_a_seed(wrong)
    others_are_right = (
        at_seed
        and negative.size == wrong.mask.size
        and not wrong.mask.all()
        and any((side.ravel() == wrong.mask.ravel()).all() for side in (negative, positive))
        and (np.abs(wrong.expected) > _CLEAR_OF_ZERO).all()
    )
    one_sided = (
        wrong.gross
        and np.isfinite(as_float64(x)).any()
        and (negative.all() or (at_seed and positive.all()))
    )
    if others_are_right or (one_sided and context.passes(context.with_inputs(_negated))):
        return _SEED
    return None


def _returned_a_seed(wrong: Mismatches) -> bool:
    return bool((np.abs(wrong.got) <= _LARGEST_SEED).all())


def _reduced_input(wrong: Mismatches) -> tuple[Array, tuple[int, ...]] | None:
    """The first input, and the axes over which it is accumulated."""
    context = wrong.context
    x = context.evidence.inputs[0]
    axes = context.op.reduces(wrong.call).get(context.parts[0].name) if context.op.reduces else None
    return (x, axes) if axes and x is not None and x.size else None


def _negated(x: Array) -> Array:
    """Integers are complemented, since the least one has no negative."""
    return ~x if DTYPES[dtype_name(x.dtype)].kind is Kind.SIGNED else -x
