"""Causes that show in which elements are wrong."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opconform._judge.diagnosis import precision
from opconform._judge.diagnosis.inquiry import Inquiry
from opconform._judge.diagnosis.wrong import Wrong
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.finding import Finding
from opref.dtypes import Array, bits, dtype_name, finfo, is_float, round_to

_LONGEST_TAIL = 255
_DIVIDES = re.compile(r"(floor|trunc)\(.*/|mod\(")


def causes(inquiry: Inquiry) -> Iterator[Cause]:
    wrong = _judged(inquiry)
    if wrong is None:
        if any(f.kind == "bias" and f.detail["mean"] < 0 for f in inquiry.evidence.findings):
            yield replace(precision.TRUNCATES, elements={})
        return
    if split := _body_and_tail(wrong):
        yield split
    remarks = []
    for found in by_rule(wrong):
        if found.defect:
            yield found
            return
        remarks.append(found)
    yield from _several(wrong) or remarks
    if not split and wrong.mask.size > 64 and not wrong.mask.all() and (place := wrong.stretch()):
        yield Cause(None, place)


def by_rule(wrong: Wrong) -> Iterator[Cause]:
    """What holds for all of these elements, the surest first."""
    for rule in _RULES:
        if cause := rule(wrong):
            yield replace(cause, elements={wrong.position: wrong.mask})


def _several(wrong: Wrong) -> list[Cause]:
    """One slip, such as multiplying by a mask, often goes wrong in several ways at once."""
    if not wrong.operands or not wrong.inquiry.fine_on_ordinary_data():
        return []
    features = [
        wrong.at(lambda x: np.isnan(_wide(x))) & ~np.isnan(wrong.got),
        (wrong.got == 0) & (wrong.expected == 0),
        wrong.at(lambda x: ~np.isfinite(_wide(x))),
    ]
    kinds = np.select(features, range(len(features)), len(features))
    found = []
    for kind in np.unique(kinds):
        mask = np.zeros_like(wrong.mask)
        mask[wrong.mask] = kinds == kind
        part = replace(wrong, mask=mask)
        if cause := next((c for c in by_rule(part) if c.defect), None):
            share = f"{part.got.size} of the wrong elements"
            message = f"{share}: {cause.message.replace(' only', '', 1)}"
            found.append(replace(cause, message=message))
    return found if len(found) > 1 else []


def variants(inquiry: Inquiry) -> Iterator[Finding]:
    if wrong := _judged(inquiry):
        for variant in inquiry.op.variants:
            estimates = inquiry.op.evaluate(wrong.call, inquiry.evidence.inputs, variant.name)
            if wrong.admitted_by(estimates):
                message = f"matches the variant {variant.name}: {variant.doc}"
                yield Finding("variant", message, {"variant": variant.name})


def _judged(inquiry: Inquiry) -> Wrong | None:
    """Values that come from poison or from a race say nothing about the arithmetic."""
    sound = not inquiry.shows("dirty-read", "nondeterministic", "unwritten")
    return Wrong.of(inquiry) if sound and inquiry.shows("value") else None


def _body_and_tail(wrong: Wrong) -> Cause | None:
    """Equal inputs are right on one side of a point near the end, and wrong on the other."""
    inquiry, size = wrong.inquiry, wrong.mask.size
    if not inquiry.op.elementwise:
        return None
    keys = np.zeros(size, np.uint64)
    for i in inquiry.data:
        values = np.broadcast_to(np.asarray(inquiry.evidence.inputs[i]), wrong.mask.shape)
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + bits(values).ravel()
    bad = wrong.mask.ravel()
    right = np.flatnonzero(~bad & np.isin(keys, keys[bad]))
    failed = np.flatnonzero(bad & np.isin(keys, keys[right]))
    if not right.size:
        return None
    for tail, body, verdicts in ((failed, right, "wrong, right"), (right, failed, "right, wrong")):
        if body[-1] < tail[0] and size - tail[0] <= min(_LONGEST_TAIL, size // 2):
            if wrong.gross and not inquiry.fine_on_ordinary_data():
                return None
            text = "the same inputs are {} in the last {} elements and {} before them"
            there, before = verdicts.split(", ")
            # Where the tail starts is known only to lie after `body` and no later than `tail`.
            places = np.arange(size).reshape(wrong.mask.shape)
            start = max(body[-1] + 1, size - _LONGEST_TAIL)
            side = places >= start if tail is failed else places < tail[0]
            message = text.format(there, size - tail[0], before)
            return Cause("body-tail", message, {wrong.position: wrong.mask & side})
    return None


def _wide(x: Array) -> Array:
    return x.astype(np.float64)


def _nonfinite(wrong: Wrong) -> Cause | None:
    made_nan = np.isnan(wrong.got)
    if wrong.only_at(lambda x: np.isnan(_wide(x))):
        if made_nan.any():
            return Cause(None, "wrong only at NaN inputs, which must not reach the result there")
        return Cause("nan-lost", "wrong only at NaN inputs, which are taken for ordinary numbers")
    if made_nan.all() and wrong.only_at(lambda x: ~np.isfinite(_wide(x))):
        return Cause("inf-to-nan", "gives NaN for an infinite input, as inf * 0 or inf - inf does")
    if wrong.only_at(lambda x: np.isinf(_wide(x))):
        return Cause("inf-to-nan" if made_nan.any() else None, "wrong only at infinite inputs")
    return None


def _zero(wrong: Wrong) -> Cause | None:
    if ((wrong.got == 0) & (wrong.expected == 0)).all():
        return Cause("neg-zero", "wrong only in the sign of zero")
    inquiry = wrong.inquiry
    at_minus_zero = wrong.only_at(lambda x: (_wide(x) == 0) & np.signbit(_wide(x)))
    if at_minus_zero and inquiry.passes(inquiry.fed(lambda x: np.where(x == 0, np.abs(x), x))):
        return Cause("neg-zero", "wrong only where an input is -0")
    return None


def is_subnormal(x: Array) -> Array:
    dtype = dtype_name(x.dtype)
    tiny = float(finfo(dtype).tiny) if is_float(dtype) else 0
    return np.asarray((_wide(x) != 0) & (np.abs(_wide(x)) < tiny))


def _subnormal(wrong: Wrong) -> Cause | None:
    flushed = (wrong.got == 0) & is_subnormal(round_to(wrong.exact, wrong.dtype))
    if wrong.operands:
        blamed = (flushed | wrong.at(is_subnormal)).all() and wrong.inquiry.fine_on_ordinary_data()
        if blamed and len(wrong.operands) == 1 and wrong.at(is_subnormal).all():
            blamed = not wrong.inquiry.fails(wrong.inquiry.fed(_small_but_normal))
    else:  # a flush loses a value whole, while a sum of subnormals may just be inaccurate
        blamed = flushed.all() or (wrong.gross and wrong.only_at(is_subnormal))
    return Cause("subnormal", "wrong only at subnormal inputs or results") if blamed else None


def _small_but_normal(x: Array) -> Array:
    return np.copysign(1024 * float(finfo(dtype_name(x.dtype)).tiny), _wide(x))


def _boundary(wrong: Wrong) -> Cause | None:
    inquiry = wrong.inquiry
    on, beside = (np.zeros(wrong.got.shape, bool) for _ in range(2))
    for i, x in wrong.operands.items():
        points = _wide(round_to(inquiry.boundaries(i), "float32"))
        on |= np.isin(_wide(x), points)
        beside |= np.isin(_wide(x), _wide(round_to(points, dtype_name(x.dtype))))
    values = list(wrong.operands.values())
    if len(values) > 1 and not inquiry.op.boundaries:  # one input is the other's threshold
        on |= np.any([_wide(values[0]) == _wide(x) for x in values[1:]], axis=0)
    if not (on | beside).all() or not wrong.gross or not inquiry.fine_on_ordinary_data():
        return None
    if inquiry.op.boundaries and not inquiry.all_pass(_nudged(wrong, to) for to in (-1, 1)):
        return None
    if on.all():
        return Cause("boundary", "wrong only exactly on a boundary: < and <= are mixed up")
    text = "wrong only where an input equals a boundary that is rounded to its dtype"
    return None if on.any() else Cause("attr-round", f"{text}; the contract compares in float32")


def _nudged(wrong: Wrong, direction: int) -> Case:
    """The case with the inputs of the wrong elements moved to their neighbours."""

    def nudge(x: Array) -> Array:
        if x.shape != wrong.mask.shape:
            return x
        if x.dtype.kind in "iub":
            return np.where(wrong.mask, x.astype(np.int64) + direction, x)
        toward = np.where(np.isinf(x), 0, direction * np.inf).astype(x.dtype)
        return np.where(wrong.mask, np.nextafter(x, toward), x)

    return wrong.inquiry.fed(nudge)


def _division(wrong: Wrong) -> Cause | None:
    if len(wrong.operands) != 2 or not _DIVIDES.search(wrong.inquiry.op.formula):
        return None
    a, b = map(_wide, wrong.operands.values())
    gap = np.abs(wrong.got - wrong.expected)
    mixed = (a < 0) != (b < 0)
    # The quotient is one off, or the remainder one divisor.
    one_step = (gap == 1).all() or np.allclose(gap, np.abs(b), 2**-6, 0)
    if mixed.all() and one_step:
        text = "off by one step, and only for operands of mixed sign"
        return Cause("div-sign", f"{text}: flooring and truncating are mixed up")
    return None


def _folded(wrong: Wrong) -> tuple[Array, tuple[int, ...]] | None:
    """The first input, and the axes over which it is accumulated."""
    inquiry = wrong.inquiry
    x = inquiry.evidence.inputs[0]
    axes = inquiry.op.reduces(wrong.call).get(inquiry.parts[0].name) if inquiry.op.reduces else None
    return (x, axes) if axes and x is not None and x.size else None


def _tie(wrong: Wrong) -> Cause | None:
    folded = _folded(wrong)
    if not folded or wrong.output.dtype.kind != "i" or len(folded[1]) != 1:
        return None
    rows = np.moveaxis(folded[0], folded[1][0], -1)
    length = rows.shape[-1]
    indices = np.stack([wrong.got, wrong.expected], axis=1).astype(np.int64)
    if wrong.mask.size * length != rows.size or indices.min() < 0 or indices.max() >= length:
        return None
    found = np.take_along_axis(rows.reshape(-1, length)[wrong.mask.ravel()], indices, axis=1)
    if (found[:, 0] == found[:, 1]).all():
        return Cause("tie-index", "gives another index than the first among equal extremes")
    return None


_SEED = Cause(
    "reduce-seed",
    "wrong only where a slice lies wholly on one side of 0: the running extreme starts too near 0",
)


def _seed_returned(wrong: Wrong) -> Cause | None:
    """A selection gives about 0, and does so for data on one side of 0 but not on the other."""
    inquiry = wrong.inquiry
    selects = inquiry.op.reduces and wrong.estimate.error is None and is_float(wrong.dtype)
    if not selects or not (np.abs(wrong.got) <= np.finfo(np.float32).tiny).all():
        return None
    above, below = (inquiry.fed(partial(np.full_like, fill_value=side)) for side in (1, -1))
    return _SEED if inquiry.passes(above) != inquiry.passes(below) else None


def _seed(wrong: Wrong) -> Cause | None:
    folded = _folded(wrong)
    if not folded or folded[0].dtype.kind in "ub":
        return None
    x, axes = folded
    negative, positive = (_wide(x) < 0).all(axes), (_wide(x) > 0).all(axes)
    at_zero = (np.abs(wrong.got) <= np.finfo(np.float32).tiny).all()
    # Either other slices of this case are right, or the case is right once mirrored.
    selective = (
        at_zero
        and negative.size == wrong.mask.size
        and not wrong.mask.all()
        and (negative | positive).ravel()[wrong.mask.ravel()].all()
        and (np.abs(wrong.expected) > 2**-14).all()
    )
    one_sided = wrong.gross and (negative.all() or (at_zero and positive.all()))
    if selective or (one_sided and wrong.inquiry.passes(wrong.inquiry.fed(_mirrored))):
        return _SEED
    return None


def _mirrored(x: Array) -> Array:
    return ~x if x.dtype.kind == "i" else -x


_RULES = (
    _tie,
    _seed_returned,
    _seed,
    _nonfinite,
    _zero,
    precision.half_tie,
    _boundary,  # which reruns its evidence, so it outranks a subnormal in another operand
    _subnormal,
    precision.truncation,
    _division,
    precision.cancellation,
    precision.variance,
    precision.narrow_path,
    precision.overflow,
    precision.narrow_accumulator,
    precision.narrow_steps,
)
