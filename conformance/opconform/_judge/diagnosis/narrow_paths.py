"""Models of kernels that pass values through a narrower type than their tensors have."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import NARROW
from opconform._model.causes import Cause
from opref.dtypes import DTYPES, Array, Kind, bits, dtype_name, finfo, is_float, round_to

# The types that a kernel may pass values through, the coarsest first.
PATH_DTYPES = sorted(
    (name for name, record in DTYPES.items() if is_float(name) and record.bits >= 16),
    key=lambda name: -float(finfo(name).eps),
)
_STEPS_IN_PATH = 4  # the error of a short computation in such a type, in its ULPs
_FEWEST_FOR_A_PATH = 4  # fewer results could fit that type by chance

_MOST_CUT_ALONE = 3
_TF32_DROPPED = 13  # of float32's bits
INTEGER_WIDTHS = (8, 16, 32)


def through_float32(wrong: Mismatches) -> Cause | None:
    """float64 results are just what the kernel gives in float32, also on ordinary data."""
    context = wrong.context
    if wrong.dtype != "float64" or not (narrow := context.in_dtype("float32", ["float64"])):
        return None
    if (round_to(wrong.got, "float32") != wrong.got)[~np.isnan(wrong.got)].any():
        return None
    evidence = context.attempt(narrow)
    if not (evidence and evidence.outputs):
        return None
    if not np.array_equal(evidence.outputs[wrong.position], wrong.output, equal_nan=True):
        return None
    usual = context.about(context.with_ordinary_data())
    there = usual and Mismatches.of(usual)
    inexact = there and not there.gross and (there.got != there.expected).any()
    if there and inexact and (round_to(there.got, "float32") == there.got).all():
        return Cause("narrow-path", "the results are as if computed in float32")
    return None


def narrow_path(wrong: Mismatches) -> Cause | None:
    """The results are what the reference gives for inputs or outputs cut to a narrower float."""
    if not np.isfinite(wrong.got).any() and wrong.context.fine_on_ordinary_data():
        return None
    for name, cut in _narrower_types(wrong):
        if _fits(wrong, name, cut) and _fits_ordinary_data(wrong, name, cut):
            if (
                name in DTYPES
                and wrong.estimate.error is None
                and is_float(wrong.dtype)
                and is_narrower(wrong.dtype, name)
            ):
                return Cause("double-round", f"the results are rounded twice, first to {name}")
            return Cause("narrow-path", f"the results are as if computed in {name}")
    return None


def _fits(wrong: Mismatches, narrow: str, cut: Callable[[Array], Array]) -> bool:
    """With all the inputs cut, or just one, as when weights are packed."""
    context = wrong.context

    def narrowed(positions: Collection[int]) -> list[Array | None]:
        inputs = enumerate(context.evidence.inputs)
        return [cut(x) if x is not None and i in positions else x for i, x in inputs]

    modelled = context.op.evaluate(wrong.call, narrowed(context.data))[wrong.position]
    held = _held_by(wrong, narrow, modelled.value[wrong.mask])
    if held and (_are_varied(wrong) or _holds_other_integers(wrong, narrow)):
        return True
    alone = [[i] for i in context.data] if 1 < len(context.data) <= _MOST_CUT_ALONE else []
    each = map(narrowed, [list(context.data), *alone])
    # Many faults give zeros, and so does any narrow type that underflows.
    telling = wrong.got.any() or not is_float(wrong.dtype)
    return bool(telling) and any(map(wrong.reproduced_by, each))


def _are_varied(wrong: Mismatches) -> bool:
    return np.unique(np.abs(wrong.got)).size >= _FEWEST_FOR_A_PATH


def _holds_other_integers(wrong: Mismatches, narrow: str) -> bool:
    """Extreme integers are few, so a control has many others of about their size."""
    if is_float(wrong.dtype) or not wrong.operands:
        return False
    rng = np.random.default_rng(0)
    operands = {i: np.resize(wrong.operands[i], WIDEST_VECTOR) for i in wrong.context.data}
    nearby = {i: x - (x * rng.random(x.size) / 4).astype(x.dtype) for i, x in operands.items()}
    other = wrong.context.about(wrong.context.as_vector(nearby))
    there = other and Mismatches.of(other)
    return bool(there and _are_varied(there) and _held_by(there, narrow, there.exact))


def _fits_ordinary_data(wrong: Mismatches, narrow: str, cut: Callable[[Array], Array]) -> bool:
    """A few elements fit a type by chance. If it has too few digits, it spoils any data."""
    context = wrong.context
    dtypes = [tensor.dtype for tensor in context.data.values()]
    eps = finfo(narrow if narrow in DTYPES else "float16").eps
    if wrong.estimate.error is None or not any(is_float(d) and finfo(d).eps < eps for d in dtypes):
        return True
    usual = context.about(context.with_ordinary_data())
    there = usual and Mismatches.of(usual)
    return bool(there and _fits(there, narrow, cut))


def _narrower_types(wrong: Mismatches) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    dtypes = {wrong.dtype, *(tensor.dtype for tensor in wrong.context.data.values())}
    for narrow in PATH_DTYPES:
        if narrow != wrong.dtype and any(is_narrower(narrow, dtype) for dtype in dtypes):
            yield narrow, partial(_through, narrow=narrow)
    inputs = {tensor.dtype for tensor in wrong.context.data.values()}
    if len(inputs) == 1 and DTYPES[dtype := min(inputs)].kind in (Kind.SIGNED, Kind.UNSIGNED):
        widths = (width for width in reversed(INTEGER_WIDTHS) if width < DTYPES[dtype].bits)
        for name in (f"int{width}" for width in widths):
            yield f"{name}, which wraps", partial(_wrapped, narrow=name)
    if dtypes == {"float32"}:
        for half_step in (1 << _TF32_DROPPED - 1, 0):
            yield "TF32, with 10 bits of mantissa", partial(_as_tf32, half_step=half_step)


def _held_by(wrong: Mismatches, narrow: str, modelled: Array) -> bool:
    """Whether every result is a value of a type that is narrower than the output, and is near.

    `modelled` are the exact results for inputs that are cut to that type.
    """
    got = wrong.output[wrong.mask]
    if narrow not in DTYPES or not is_narrower(narrow, wrong.dtype) or wrong.dtype == "bool":
        return False
    own = {tensor.dtype for tensor in wrong.context.data.values()}.intersection(NARROW)
    if own and (own != {narrow} or wrong.estimate.error is None):
        return False  # the inputs' own dtype explains as much
    error = np.abs(wrong.got - wrong.exact) / np.abs(wrong.exact)
    near = (error <= _STEPS_IN_PATH * float(finfo(narrow).eps)) & (_through(got, narrow) == got)
    if not is_float(wrong.dtype):  # a float past the largest integer converts to either end
        ends = DTYPES[wrong.dtype].limits
        near |= (as_float64(round_to(wrong.exact, narrow)) >= ends[1] + 1) & np.isin(got, ends)
    near |= _through(round_to(modelled, wrong.dtype), narrow) == got
    # Results that are nearly round numbers are held by any type.
    loses_bits = not is_float(wrong.dtype) or np.median(error) > float(finfo(narrow).eps) / 64
    return bool(loses_bits and near.all())


def _wrapped(x: Array, narrow: str) -> Array:
    return x.astype(narrow).astype(x.dtype)


def _as_tf32(x: Array, half_step: int) -> Array:
    kept = (bits(x) + np.uint32(half_step)) >> _TF32_DROPPED << _TF32_DROPPED
    return np.asarray(kept).view(x.dtype)


def is_narrower(float_dtype: str, other: str) -> bool:
    if is_float(other):
        return DTYPES[float_dtype].bits < DTYPES[other].bits
    return DTYPES[float_dtype].bits <= DTYPES[other].bits  # some of its bits go to the exponent


def _through(x: Array, narrow: str) -> Array:
    """Rounded to `narrow`, and converted back."""
    return round_to(round_to(x, narrow).astype(np.float64), dtype_name(x.dtype))
