"""Probes for operators that accumulate: each slice that is folded holds one telling pattern."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opconform._data import plan
from opconform._model.sources import Range, from_slices, slices_shape
from opconform._model.tensor import Source
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.space.sizes import LONG
from opref.declare import Trait
from opref.dtypes import (
    DTYPES,
    Array,
    Kind,
    Shape,
    finfo,
    is_complex,
    is_float,
)
from opref.spec import Signature

_ANY = ("negative", "positive", "ties", "constant", "lowest", "highest")
_FLOAT = (
    *("one-nan", "one-inf", "one-minus-inf", "leading-minus-inf", "zeros"),
    *("far-below-0", "far-above-0", "near-max", "large-mean", "subnormal"),
)
_ONE = {"one-nan": math.nan, "one-inf": math.inf, "one-minus-inf": -math.inf, "one-peak": 200}
# From and to. Either order of tiles meets a rise of under 0.1% in each 128 of 4,099 scores.
_RAMPS = {"slow-rise": (0, 0.02), "slow-fall": (0.02, 0)}
_INTERVALS = {
    "negative": (-9, -1),
    "positive": (1, 9),
    "far-below-0": (-10_010, -10_000),
    "far-above-0": (90, 110),
}


@dataclass(frozen=True)
class Slices:
    """Fills every slice over `axes` with the pattern."""

    pattern: str
    axes: tuple[int, ...]

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        if 0 in shape:  # as the state of a window of 1 is
            return np.empty(shape, DTYPES[dtype].numpy)
        rows = _rows(self.pattern, slices_shape(shape, self.axes), dtype, rng)
        if DTYPES[dtype].kind is Kind.UNSIGNED and rows.dtype != DTYPES[dtype].numpy:
            rows = np.abs(rows)
        return from_slices(rows, shape, self.axes, dtype)


def patterns(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.cover:
        for length in (4, 131, 521) if signature is builder.main else (131,):
            for draft, where, inputs in _folds(
                builder, signature, 9, length, both=signature is builder.main and length == 131
            ):
                for name, position, axes in inputs:
                    floats = _holds_floats(draft, position)
                    for pattern in _ANY + _FLOAT * floats:
                        sources = {position: Slices(pattern, axes)}
                        yield draft.with_inputs(f"{name}-{pattern}-{where}", sources)


def late_maxima(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Any shift cancels in a softmax, so a wrong maximum shows only far below the right one."""
    if Trait.EXPONENTIAL not in (builder.op.traits or ()):
        return
    for draft, where, inputs in _folds(builder, builder.main, 9, LONG[-1], both=False):
        for name, position, axes in inputs:
            for pattern in ("one-peak", "leading-minus-inf"):
                sources = {position: Slices(pattern, axes)}
                yield draft.with_inputs(f"{name}-{pattern}-{where}", sources)


def creeping_maxima(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """An online softmax rescales by nearly 1 in each tile here, and all those factors count."""
    if Trait.EXPONENTIAL not in (builder.op.traits or ()) and builder.op.family != "attention":
        return
    for draft, where, inputs in _folds(builder, builder.main, 2, LONG[-1], both=False):
        others: dict[int, Source] = {x.position: Range(1, 1) for x in draft.data}
        for name, position, axes in inputs:
            shape = next(x.tensor.shape for x in draft.data if x.position == position)
            if any(shape[axis] >= LONG[-1] for axis in axes):
                for pattern in _RAMPS:
                    sources = others | {position: Slices(pattern, axes)}
                    yield draft.with_inputs(f"{name}-{pattern}-{where}", sources)


def exact_sums(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Small integers, which float32 adds exactly in any order and 16-bit types do not."""
    for signature in builder.cover:
        for length in (18, 600, 4098) if signature in builder.cover[:3] else (600,):
            for draft, where, inputs in _folds(builder, signature, 3, length, both=True):
                for name, position, axes in inputs:
                    if not _holds_floats(draft, position):
                        continue
                    others: dict[int, Source] = {x.position: Range(1, 1) for x in draft.data}
                    for pattern in ("ones", "cancelling"):
                        sources = others | {position: Slices(pattern, axes)}
                        yield draft.with_inputs(f"{name}-{pattern}-{where}", sources)


def _folds(
    builder: ProbeBuilder, signature: Signature, count: int, length: int, *, both: bool
) -> Iterator[tuple[ProbeDraft, str, list[tuple[str, int, tuple[int, ...]]]]]:
    """A call that folds rows of `length`, and one that folds columns, with the inputs folded."""
    if not builder.op.accumulates:
        return
    if builder.fitting:
        yield from _named_folds(builder, signature, length)
        return
    for shape, axis in [((count, length), 1), ((length, count), 0)][: 1 + both]:
        chosen = None
        for draft in builder.calls(signature, shape):
            inputs = folded_inputs(draft)
            if inputs and inputs[0][2] == (axis,):
                chosen = draft, inputs
                break
            if inputs and axis == 1:  # it may fold nothing less than the whole tensor
                chosen = chosen or (draft, inputs)
        if chosen:
            yield chosen[0], f"{'rows' if axis else 'columns'}-of-{length}", chosen[1]


def _named_folds(
    builder: ProbeBuilder, signature: Signature, length: int
) -> Iterator[tuple[ProbeDraft, str, list[tuple[str, int, tuple[int, ...]]]]]:
    """A call for each dimension that is folded. A window counts only if nothing else is."""
    for path in builder.paths[:1]:
        if not path.dimensions and length in (131, 600):  # its shapes are fixed, so once will do
            for draft in builder.along(path, {}, signature):
                yield draft, "fixed", folded_inputs(draft)
        for name in [n for n in path.folded if path.role(n) != "window"] or path.folded:
            if sizes := path.sizes({name: length}) or path.largest(name):
                for draft in builder.along(path, sizes, signature):
                    yield draft, f"{name}-of-{sizes[name]}", folded_inputs(draft)


def folded_inputs(draft: ProbeDraft) -> list[tuple[str, int, tuple[int, ...]]]:
    op, case = draft.op, draft.case
    if op.reduces:
        axes = op.reduces(plan(case, op))
    else:  # a product folds the axis of its first operand that the output lacks
        first = draft.data[0]
        axis = int(first.tensor.shape[0] == case.outputs[0].shape[0])
        axes = {case.inputs.labels[first.position]: (axis,)}
    labels = case.inputs.labels
    labelled = ((x, labels[x.position]) for x in draft.data)
    return [(x.name, x.position, tuple(axes[label])) for x, label in labelled if axes.get(label)]


def _holds_floats(draft: ProbeDraft, position: int) -> bool:
    tensor = draft.case.inputs[position]
    return tensor is not None and is_float(tensor.dtype)


def _rows(pattern: str, shape: tuple[int, int], dtype: str, rng: np.random.Generator) -> Array:
    count, length = shape
    rows = rng.uniform(*_INTERVALS.get(pattern, (-2, 2)), shape)
    # The tail first, so that an operator which makes one slice of everything meets it.
    places = np.resize([length - 1, 0, length // 2, 1, length - 2, length // 3], count) % length
    if pattern in _ONE:
        rows[np.arange(count), places] = _ONE[pattern]
    elif pattern in _RAMPS:
        rows[:] = np.linspace(*_RAMPS[pattern], length)
    elif pattern == "leading-minus-inf":
        rows[np.arange(length) < np.maximum(places, 1)[:, None]] = -math.inf
    elif pattern == "ties":  # two equal peaks and two equal troughs, near or far apart
        for row in rows:
            row[rng.choice(length, min(length, 4), replace=False)] = (7, 7, -7, -7)[:length]
    elif pattern == "few-values":  # ties everywhere, and sums that are exact
        rows = np.rint(1.5 * rows)
    elif pattern == "cancelling":
        half = rng.integers(1, 256, (count, length // 2))
        rows[:] = rng.permuted(np.hstack([half, -half, np.zeros((count, length % 2))]), axis=1)
    elif pattern in ("lowest", "highest"):
        return _limits(pattern == "lowest", shape, dtype)
    elif pattern not in _INTERVALS:
        return np.broadcast_to(_level(pattern, rows, dtype), shape)
    return rows


def _level(pattern: str, noise: Array, dtype: str) -> Array:
    """Slices whose elements are alike. `noise` is uniform in [-2, 2]."""
    match pattern:
        case "ones":
            return np.ones(())
        case "constant":
            return 50 * noise[:, :1]
        case "zeros":  # all negative, all positive, or of both signs
            return np.asarray(np.copysign(0.0, noise + np.resize([-3, 3, 0], len(noise))[:, None]))
        case "near-max":
            return float(finfo(dtype).max) * (0.8 + noise / 20)
        case "large-mean":  # as large as leaves the spread a few bits
            return min(40_000, 0.25 / float(finfo(dtype).eps)) + noise
    return float(finfo(dtype).tiny) * noise / 4


def _limits(lowest: bool, shape: Shape, dtype: str) -> Array:
    """Slices of nothing but the value that a maximum or a minimum should start from."""
    if is_float(dtype) or is_complex(dtype):
        return np.full(shape, -math.inf if lowest else math.inf)
    if dtype == "bool":
        rows = np.full(shape, not lowest)
        rows[1::2, -1] = lowest  # and one element that decides otherwise
        return rows
    return np.full(shape, DTYPES[dtype].limits[0 if lowest else 1], DTYPES[dtype].numpy)
