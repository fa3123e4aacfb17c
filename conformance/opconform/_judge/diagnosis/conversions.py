"""Models of kernels that convert badly: through a narrower type, or with another rounding."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opconform._checks.bias import lean
from opconform._checks.modes import ulp
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.dimensions import Dimensions
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import NARROW
from opconform._model.causes import Cause
from opref.dtypes import DTYPES, Array, Kind, bits, dtype_name, finfo, is_float, round_to

TRUNCATES = Cause("truncate", "always errs toward zero: it drops bits where it should round")

# Truncation is told by a lean. It makes the average result half a step too small, and rounding
# leaves it even, so the limit is midway. With fewer elements than this, a lean may be chance.
_TRUNCATING_LEAN = -0.25
_FEWEST_FOR_A_LEAN = 12
_ONE_STEP = 1.01  # in ULPs, with room for the reference's own rounding

# The types that a kernel may pass values through, the coarsest first.
_PATH_DTYPES = sorted(
    (name for name, record in DTYPES.items() if is_float(name) and record.bits >= 16),
    key=lambda name: -float(finfo(name).eps),
)
_STEPS_IN_PATH = 4  # the error of a short computation in such a type, in its ULPs
_FEWEST_FOR_A_PATH = 4  # fewer results could fit that type by chance

_MOST_CUT_ALONE = 3
_BESIDE_A_TIE = 1e-9  # relative
_TF32_DROPPED = 13  # of float32's bits
_INTEGER_WIDTHS = (8, 16, 32)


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
    if not _falls_short(wrong):
        return None
    if _leans(wrong):
        return TRUNCATES
    context = wrong.context
    more = context.about(context.with_ordinary_data(Dimensions(context).at_round_sizes()))
    there = more and Mismatches.of(more)
    return TRUNCATES if there and _falls_short(there) and _leans(there) else None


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
    for wider in reversed(_PATH_DTYPES):
        twice = round_to(as_float64(round_to(exact, wider)), wrong.dtype)
        if _is_narrower(wrong.dtype, wider) and (bits(twice) == bits(got))[judged].all():
            return Cause("double-round", f"the results are rounded twice, first to {wider}")
    return None


def of_indices(context: FailureContext) -> Cause | None:
    """An index that is kept in too few bits. Its model is surer than any control of sizes."""
    wrong = Mismatches.of(context) if not context.shows("unwritten", "nondeterministic") else None
    found = wrong and (narrow_integer(wrong) or _narrow_indices(wrong))
    if not (wrong and found and found.defect in ("narrow-index", "narrow-acc")):
        return None
    return replace(found, elements={wrong.position: wrong.mask})


def narrow_integer(wrong: Mismatches) -> Cause | None:
    """Each integer result is the right one as a narrower type keeps it."""
    if DTYPES[wrong.dtype].kind not in (Kind.SIGNED, Kind.UNSIGNED):
        return None
    context = wrong.context
    exact, got = round_to(wrong.estimate.value, wrong.dtype), wrong.output
    is_index = _picks(wrong)
    for name, kept in _narrowed(exact, with_floats=is_index):
        if (kept == got)[wrong.mask | (exact == got)].all():
            if is_index:
                return Cause("narrow-index", f"the results are the right ones, cut to {name}")
            defect = "narrow-acc" if context.op.accumulates else "narrow-path"
            return Cause(defect, f"the results are as if computed in {name}")
    lost = (exact - got)[wrong.mask].astype(np.int64)
    if context.op.accumulates and not is_index and _lacks_carries(wrong, lost):
        return Cause("narrow-acc", "the sums lack multiples of 256: partial sums wrap around")
    if _saturates(wrong):
        return Cause("saturation", f"results past the range of {wrong.dtype} stop at its ends")
    return None


def _lacks_carries(wrong: Mismatches, lost: Array) -> bool:
    """A skipped tile of equal terms also loses a round number, so the terms must differ."""
    terms = np.asarray(wrong.context.evidence.inputs[0])
    return bool((lost % 256 == 0).all() and (terms != terms.flat[0]).any())


def _picks(wrong: Mismatches) -> bool:
    """Whether the output is an index, which stays the same when the data is doubled."""
    context, evidence = wrong.context, wrong.context.evidence
    if not context.op.accumulates:
        return False
    signs = [
        np.sign(x) if i in context.data and x is not None and x.dtype != bool else x
        for i, x in enumerate(evidence.inputs)
    ]
    doubled = [
        x * 2 if i in context.data and x is not None and x.dtype != bool else x
        for i, x in enumerate(signs)
    ]
    one, two = (
        context.op.evaluate(wrong.call, each)[wrong.position].value for each in (signs, doubled)
    )
    return bool(np.array_equal(one, two)) and all(t.dtype != "bool" for t in context.data.values())


def _narrowed(exact: Array, *, with_floats: bool) -> Iterator[tuple[str, Array]]:
    for width in _INTEGER_WIDTHS:
        for name in (f"int{width}", f"uint{width}"):
            yield name, exact.astype(name).astype(exact.dtype)
    for name in _PATH_DTYPES if with_floats else ():
        yield name, as_float64(round_to(exact, name))


def _saturates(wrong: Mismatches) -> bool:
    """Whether each result is a lone operand, or a sum, difference or product, held in range."""
    least, most = DTYPES[wrong.dtype].limits
    operands = [as_float64(x) for x in wrong.operands.values()]
    if len(operands) == 2:
        operands = [join(*operands) for join in (np.add, np.subtract, np.multiply)]
    elif len(operands) != 1:
        return False
    beyond = (x for x in operands if ((x < least) | (x > most)).all() and np.isfinite(x).all())
    is_held = any((np.clip(x, least, most) == wrong.got).all() for x in beyond)
    # A choice among the operands has nothing to saturate.
    return is_held and not wrong.at(lambda x: as_float64(x) == wrong.exact).all()


def _narrow_indices(wrong: Mismatches) -> Cause | None:
    """The results are right for index inputs that are cut to a narrower type."""
    context, inputs = wrong.context, wrong.context.evidence.inputs
    for i in (i for i in context.data if context.parts[i].holds):
        indices = np.asarray(inputs[i])
        for name, kept in (
            () if is_float(dtype_name(indices.dtype)) else _narrowed(indices, with_floats=True)
        ):
            cut = [kept.astype(indices.dtype) if k == i else x for k, x in enumerate(inputs)]
            if (kept != indices).any() and wrong.reproduced_by(cut):
                return Cause(
                    "narrow-index", f"the results are as if {context.label(i)} were {name}"
                )
    return None


def rounded_attribute(wrong: Mismatches) -> Cause | None:
    """The results are right for the float attributes as the tensors' 16-bit dtype has them."""
    call, inputs = wrong.call, wrong.context.evidence.inputs
    for dtype in {t.dtype for t in wrong.context.data.values()} & {"float16", "bfloat16"}:
        for name, value in call.attrs.items():
            kept = float(as_float64(round_to(value, dtype))) if isinstance(value, float) else value
            if kept != value and wrong.reproduced_by(
                inputs, replace(call, attrs={**call.attrs, name: kept})
            ):
                return Cause(
                    "attr-round",
                    f"the results are those for {name}={kept:.6g}, as {dtype} has it",
                )
    return None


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
                and _is_narrower(wrong.dtype, name)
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
    if _held_by(wrong, narrow, modelled.value[wrong.mask]):
        return True
    alone = [[i] for i in context.data] if 1 < len(context.data) <= _MOST_CUT_ALONE else []
    each = map(narrowed, [list(context.data), *alone])
    # Many faults give zeros, and so does any narrow type that underflows.
    telling = wrong.got.any() or not is_float(wrong.dtype)
    return bool(telling) and any(map(wrong.reproduced_by, each))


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
    for narrow in _PATH_DTYPES:
        if narrow not in dtypes and any(_is_narrower(narrow, dtype) for dtype in dtypes):
            yield narrow, partial(_through, narrow=narrow)
    inputs = {tensor.dtype for tensor in wrong.context.data.values()}
    if len(inputs) == 1 and DTYPES[dtype := min(inputs)].kind in (Kind.SIGNED, Kind.UNSIGNED):
        widths = (width for width in reversed(_INTEGER_WIDTHS) if width < DTYPES[dtype].bits)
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
    if narrow not in DTYPES or not _is_narrower(narrow, wrong.dtype) or wrong.dtype == "bool":
        return False
    if any(tensor.dtype in NARROW for tensor in wrong.context.data.values()):
        return False  # the inputs' own dtype explains as much
    error = np.abs(wrong.got - wrong.exact) / np.abs(wrong.exact)
    near = (error <= _STEPS_IN_PATH * float(finfo(narrow).eps)) & (_through(got, narrow) == got)
    if not is_float(wrong.dtype):  # a float past the largest integer converts to anything
        near |= as_float64(round_to(wrong.exact, narrow)) >= DTYPES[wrong.dtype].limits[1] + 1
    near |= _through(round_to(modelled, wrong.dtype), narrow) == got
    # Results that are nearly round numbers are held by any type.
    loses_bits = not is_float(wrong.dtype) or np.median(error) > float(finfo(narrow).eps) / 64
    return bool(
        loses_bits and np.unique(np.abs(wrong.got)).size >= _FEWEST_FOR_A_PATH and near.all()
    )


def _wrapped(x: Array, narrow: str) -> Array:
    return x.astype(narrow).astype(x.dtype)


def _as_tf32(x: Array, half_step: int) -> Array:
    return np.asarray((bits(x) + np.uint32(half_step)) >> _TF32_DROPPED << _TF32_DROPPED).view(
        x.dtype
    )


def _is_narrower(float_dtype: str, other: str) -> bool:
    if is_float(other):
        return DTYPES[float_dtype].bits < DTYPES[other].bits
    return DTYPES[float_dtype].bits <= DTYPES[other].bits  # some of its bits go to the exponent


def _through(x: Array, narrow: str) -> Array:
    """Rounded to `narrow`, and converted back."""
    return round_to(round_to(x, narrow).astype(np.float64), dtype_name(x.dtype))
