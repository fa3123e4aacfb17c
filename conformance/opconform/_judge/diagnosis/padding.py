"""Finds a kernel that lets the padding of a partial tile into a sum, a count or a maximum."""

import itertools
from collections.abc import Callable

import numpy as np

from opconform._data import plan
from opconform._judge.diagnosis.dimensions import Sizes, changed
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import NARROW
from opconform._judge.diagnosis.trials import Trials
from opconform._model.case import Case
from opref.bounds import Estimate, rejected
from opref.dtypes import Array, Shape, is_float

_TILES = [2**n for n in range(2, 13)]
_FILLS = (0, 1)
_SAME_ERRORS = 2e-3  # relative to the largest of them


def modelled(trials: Trials, sizes: Sizes, d: int) -> str | None:
    """How dimension `d` must be padded for the reference to give the kernel's output, if at all."""
    if not (wrong := _wrong_sums(trials, sizes)):
        return None
    lengths = sorted({-(-sizes[d] // tile) * tile for tile in _TILES} - {sizes[d]})
    padded = {n: case for n in lengths if (case := trials.case(changed(sizes, d, n)))}
    for fill, (length, case) in itertools.product(_FILLS, padded.items()):
        if _reproduced(wrong, case, fill):
            return f"the results are as if padding of {fill} up to {length:,} were counted"
    return None


def inferred(trials: Trials, sizes: Sizes, d: int) -> str | None:
    """A tile that is skipped or repeated gives other errors once the inputs change places."""
    length = max(*sizes, 2) * 2
    longer = trials.case(changed(sizes, d, length))
    if not (longer and trials.dimensions.is_summed(longer, length)):
        return None
    wrong = _wrong_sums(trials, sizes)
    if wrong and wrong.dtype in NARROW:  # its rounding would blur the errors
        wide = wrong.context.about(wrong.context.in_dtype("float32", NARROW))
        wrong = Mismatches.of(wide) if wide else None
    # Small integers err alike by chance.
    if wrong and is_float(wrong.dtype) and all(_errs_alike(wrong, f) for f in (np.flip, _rolled)):
        return "the errors do not depend on what the last tile holds, so its padding is counted"
    return None


def _wrong_sums(trials: Trials, sizes: Sizes) -> Mismatches | None:
    failing = trials.about(sizes) if trials.context.op.accumulates else None
    return Mismatches.of(failing) if failing and not failing.shows("unwritten") else None


def _rolled(x: Array) -> Array:
    return np.roll(x, 1, tuple(range(x.ndim))) if x.ndim else x


def _reproduced(wrong: Mismatches, longer: Case, fill: int) -> bool:
    """Whether the reference gives the kernel's output for inputs that are padded like `longer`."""
    context = wrong.context
    call, inputs = plan(longer, context.op), list(context.evidence.inputs)
    for i, (x, spec) in enumerate(zip(inputs, call.inputs, strict=True)):
        if x is not None and spec:  # a constant input may hold the new length
            inputs[i] = _padded(x, spec.shape, fill) if spec.value is None else spec.value
    estimate = _cropped(context.op.evaluate(call, inputs)[wrong.position], wrong.output.shape)
    # A longer sum also has a wider bound, which may admit the output all by itself.
    gap = np.abs(wrong.got - as_float64(estimate.value[wrong.mask]))
    no_nearer = np.isinf(wrong.got) | (gap > np.abs(wrong.got - wrong.exact) / 2)
    return not (rejected(estimate, wrong.output).any() or no_nearer.mean() > 1 / 2)


def _errs_alike(wrong: Mismatches, move: Callable[[Array], Array]) -> bool:
    turned = wrong.context.about(wrong.context.with_inputs(move))
    other = turned and Mismatches.of(turned)
    if not other or other.position != wrong.position:
        return False
    one, two = (np.sort(as_float64(w.output) - w.estimate.value, axis=None) for w in (wrong, other))
    # Results that are missing, such as zeros, would be as far off in any order.
    has_results = wrong.got.all() and np.unique(wrong.got).size > min(wrong.got.size - 1, 1)
    return bool(has_results and np.abs(one - two).max() <= _SAME_ERRORS * np.abs(one).max())


def _padded(x: Array, shape: Shape, fill: int) -> Array:
    padded = np.full(shape, fill, x.dtype)
    padded[tuple(map(slice, x.shape))] = x
    return padded


def _cropped(estimate: Estimate, shape: Shape) -> Estimate:
    def crop(x: Array | float) -> Array:
        return np.asarray(np.broadcast_to(x, estimate.value.shape)[tuple(map(slice, shape))])

    error = None if estimate.error is None else crop(estimate.error)
    return Estimate(crop(estimate.value), error, crop(estimate.underflow), signed_zero=False)
