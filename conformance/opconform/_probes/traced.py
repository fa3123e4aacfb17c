"""Probes for plain references, on data for which a derived bound stays narrow or a branch turns."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opconform._model.sources import Range, Values, from_slices, slices_shape
from opconform._model.tensor import Source
from opconform._probes.builder import ProbeBuilder, ProbeDraft, ProbeOperand
from opconform._probes.pool_sources import Cycle, Sprinkle, ValuePool
from opconform._probes.slices import folded_inputs
from opconform._probes.space.path import CallPath
from opref.dimensions import Sizes
from opref.dtypes import Array, Shape, is_float, round_to
from opref.spec import Sample

# Past a tile of each usual size. A causal mask may show all keys only to as many queries: `True`.
_LENGTHS = ((67, True), (131, False), (300, True), (1100, False))
_MOST_COST = 1 << 21
_SCALES = (0, 1e-4, 1e-2, 1000)
_HALVES = ValuePool(numbers=tuple(n / 2 for n in range(-21, 22, 2)))


@dataclass(frozen=True)
class RiseAndFall:
    """Integers whose running sum climbs far, and then cancels down to a small rest.

    A narrow accumulator loses digits at the top that float32 keeps in any order, and in a long
    slice one of float16 overflows. `label` makes each a kind of data that `--quick` keeps.
    """

    axes: tuple[int, ...]
    label: str

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        count, length = slices_shape(shape, self.axes)
        rising = rng.integers(100, 256, (count, (length - 1) // 2))
        rest = rng.integers(8, 32, (count, length - 2 * rising.shape[1]))
        rows = np.hstack([rising, -rng.permuted(rising, axis=1), rest])
        scale = 32 if dtype == "float16" and length > _LENGTHS[0][0] else 1
        return from_slices(rows * scale, shape, self.axes, dtype)


@dataclass(frozen=True)
class Sparse:
    """Zeros but for two elements or so in a row, so that a product has few terms to round."""

    label: str

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        share = min(2 / max(shape[-1:], default=1), 1 / 16) if all(shape) else 0
        values = np.where(rng.random(shape) < share, rng.uniform(-8, 8, shape), 0)
        values.flat[:1] = 3
        return round_to(values, dtype)


def example(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    arrays = getattr(builder.op, "example_inputs", None)  # a plain reference's, slow to import
    for signature in builder.signatures if arrays else ():
        assert arrays
        for draft in builder.of_sample(
            "example", Sample(tuple(x.shape for x in arrays)), signature
        ):
            changes = {i: {"source": Values(x), "fixed": True} for i, x in enumerate(arrays)}
            yield draft.changed("example", changes)


def magnitudes(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """All inputs small together, as an epsilon needs, or large; sparse ones; and ties."""
    op = builder.op
    for signature in builder.cover if op.derived or op.quantises else ():
        for draft in builder.call(signature, builder.shape):
            for scale in _SCALES:
                sources = {x.position: _scaled(x, scale) for x in _floats(draft)}
                yield draft.with_inputs(f"all-up-to-{scale:g}", sources)
            yield from _masked_together(draft)
            for x in _floats(draft) if op.accumulates else ():
                yield draft.with_inputs(f"{x.name}-sparse", {x.position: Sparse(x.name)})
            for x in _floats(draft) if op.quantises else ():
                yield draft.with_inputs(f"{x.name}-halves", _beside_ones(draft, x, Cycle(_HALVES)))


def sentinels(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Indices among which some, and then all, are a value that the function looks for."""
    op = builder.op
    if not op.sentinels:
        return
    for path, signature in itertools.product(builder.paths[:1], builder.cover):
        sizes = path.sizes(dict.fromkeys(path.dimensions, 13)) or path.small
        for draft in builder.along(path, sizes, signature):
            for x in (x for x in draft.data if x.name in op.sentinels):
                assert x.part
                valid = Range(0, path.limit(x.part, x.tensor.dtype, sizes) - 1)
                for word, share in (("some", 0.4), ("all", 1)):
                    source = Sprinkle(ValuePool(numbers=op.sentinels[x.name]), valid, share)
                    changes = {x.position: {"source": source, "fixed": True}}
                    yield draft.changed(f"{x.name}-{word}-ignored", changes)


def _masked_together(draft: ProbeDraft) -> Iterator[ProbeDraft]:
    """-inf in the same places of inputs of one shape, as in two empty states of an attention."""
    for shape in dict.fromkeys(x.tensor.shape for x in _floats(draft)):
        if len(alike := [x for x in _floats(draft) if x.tensor.shape == shape]) > 1:
            source = Sprinkle(ValuePool(numbers=(-math.inf,)), Range(), 0.7)
            name = f"{'-'.join(x.name for x in alike)}-minus-inf"
            yield draft.with_inputs(name, {x.position: source for x in alike})


def cancelling_sums(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Where the other inputs are equal, so are the weights, and their rounding is one factor."""
    for signature in builder.cover if builder.op.derived and builder.op.accumulates else ():
        for path in builder.paths[:1]:
            for sizes in _long_folds(path):
                for draft in builder.along(path, sizes, signature):
                    yield from _rising_and_falling(draft, _LENGTHS[0][0] if sizes else 2)


def _rising_and_falling(draft: ProbeDraft, shortest: int) -> Iterator[ProbeDraft]:
    folded = {position: axes for _, position, axes in folded_inputs(draft)}
    for x in (x for x in _floats(draft) if x.position in folded):
        length, axis = max((x.tensor.shape[axis], axis) for axis in folded[x.position])
        if length >= shortest:
            source = RiseAndFall((axis,), f"{x.name},{length},{x.tensor.dtype}")
            name = f"{x.name}-rise-and-fall,{draft.case.id}"
            yield draft.with_inputs(name, _beside_ones(draft, x, source))


def _long_folds(path: CallPath) -> Iterator[Sizes]:
    if not path.dimensions:
        yield {}
    others = [name for name in path.tiled if name not in path.folded]
    for name in path.folded:
        for length, is_square in _LENGTHS:
            square = path.sizes(dict.fromkeys([name, *others], length)) if is_square else None
            is_cheap = square and path.cost(square) <= _MOST_COST
            if sizes := (square if is_cheap else path.sizes({name: length})):
                yield sizes


def _floats(draft: ProbeDraft) -> list[ProbeOperand]:
    return [x for x in draft.data if is_float(x.tensor.dtype)]


def _scaled(x: ProbeOperand, scale: float) -> Range:
    is_positive = x.part and x.part.domain and x.part.domain[0] >= 0
    return Range(0 if is_positive else -scale, scale)


def _beside_ones(draft: ProbeDraft, x: ProbeOperand, source: Source) -> dict[int, Source]:
    ones: dict[int, Source] = {other.position: Range(1, 1) for other in _floats(draft)}
    return ones | {x.position: source}
