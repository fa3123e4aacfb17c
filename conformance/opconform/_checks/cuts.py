"""Cuts a large reduction or product along the axes that its results keep."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from opref import Operator, Refused
from opref.dtypes import DTYPES, Shape
from opref.spec import Call, Spec

Box: TypeAlias = tuple[slice, ...]

# Elsewhere a result may depend on its own position, as under a causal mask.
FAMILIES = (
    "reduction",
    "matmul",
    "normalisation",
    "convolution",
    "pooling",
    "quantisation",
)
# What the reference and the comparison take for each element of a piece, under a stated bound
# and under a derived one.
_STATED_BYTES, _DERIVED_BYTES = 160, 240
_LEAST_PIECE = 1 << 15
_MOST_GUESSES = 256
# Inputs that `prepare` makes valid, since an operator without a pattern cannot say what they hold.
_ROW_NUMBERS = ("group_idx", "group_index", "group_list", "indices")


@dataclass(frozen=True)
class Cut:
    """One dimension of a call, and its axis in each tensor that has it.

    Tensors are counted through the inputs and then the outputs. Every output has it.
    """

    size: int
    axes: Mapping[int, int]
    step: int


@dataclass(frozen=True)
class Cutting:
    """`cuts` may be none, if the reference streams the inputs and the outputs are small."""

    cuts: Sequence[Cut]
    working_bytes: int

    def ranges(self) -> Iterator[tuple[slice, ...]]:
        """For each piece, its part of each cut."""
        parts = (
            [slice(i, min(i + cut.step, cut.size)) for i in range(0, cut.size, cut.step)]
            for cut in self.cuts
        )
        return itertools.product(*parts)

    def box(self, position: int, shape: Shape, ranges: Sequence[slice]) -> Box:
        """Where a piece lies in the tensor at `position`."""
        box = [slice(0, size) for size in shape]
        for cut, part in zip(self.cuts, ranges, strict=True):
            if position in cut.axes:
                box[cut.axes[position]] = part
        return tuple(box)


def cutting_of(op: Operator, call: Call, refuted: Sequence[Cut] = ()) -> Cutting | None:
    """Pieces that take about as much memory as the tensors do, as far as they can be had."""
    if op.family not in FAMILIES or op.random or op.data_dependent or op.elementwise:
        return None
    specs = [*call.inputs, *call.outputs]
    # Offsets and indices count from the start of the whole.
    if any(part.many or part.holds for part in op.inputs) or not all(x.size for x in specs if x):
        return None
    each = _DERIVED_BYTES if op.derived else _STATED_BYTES
    budget = max(sum(DTYPES[x.dtype].size_of(x.size) for x in specs if x) // each, _LEAST_PIECE)
    held = range(len(call.inputs) if op.streams else 0, len(specs))
    cuts = [cut for cut in _dimensions(op, call) if all(cut.axes != x.axes for x in refuted)]

    def elements(cuts: Sequence[Cut], positions: Sequence[int]) -> float:
        shares = (math.prod(c.step / c.size for c in cuts if i in c.axes) for i in positions)
        return sum(x.size * s for i, s in zip(positions, shares, strict=True) if (x := specs[i]))

    def work(cuts: Sequence[Cut]) -> float:
        """An input that a cut passes by is read again for each piece."""
        count = math.prod(cut.size / cut.step for cut in cuts)
        return round(math.log(count * elements(cuts, range(len(specs)))), 6)

    while (load := elements(cuts, held)) > budget:
        halved = [
            [replace(each, step=-(-cut.step // 2)) if each is cut else each for each in cuts]
            for cut in cuts
        ]
        if not (lighter := [each for each in halved if elements(each, held) < 0.9 * load]):
            break
        cuts = min(lighter, key=work)
    cuts = [cut for cut in cuts if cut.step < cut.size]
    return Cutting(cuts, int(max(load, _LEAST_PIECE) * each)) if cuts or op.streams else None


def whole_bytes(call: Call) -> int:
    return sum(x.size for x in (*call.inputs, *call.outputs) if x) * _STATED_BYTES


def _dimensions(op: Operator, call: Call) -> Iterator[Cut]:
    """Those that the shape rule carries from the inputs to every output, outermost first."""
    reduced = op.reduces(call) if op.reduces else {}
    free = [
        [] if x is None or part.const or part.scalar else list(enumerate(x.shape))
        for part, x in zip(call.inputs.parts, call.inputs, strict=True)
    ]
    for axis, size in list(enumerate(call.outputs[0].shape))[_open_axes(op, call)]:
        options = [
            [None, *(i for i, n in axes if n == size > 1 and i not in reduced.get(label, ()))]
            for label, axes in zip(call.inputs.labels, free, strict=True)
        ]
        for guess in itertools.islice(itertools.product(*options), 1, _MOST_GUESSES):
            axes = {i: each for i, each in enumerate(guess) if each is not None}
            if (found := _following(op, call, axes, size)) and found[0] == axis:
                yield Cut(size, axes | dict(enumerate(found, len(call.inputs))), size)
                break


def _open_axes(op: Operator, call: Call) -> slice:
    """The axes of the first output along which no result depends on its own position."""
    # Windows overlap, so images are cut only between samples, and between leading channels.
    if op.family in ("convolution", "pooling"):
        return slice(1 if call.attrs.get("data_format") in ("NHWC", "NDHWC") else 2)
    # Groups of rows, and places in a cache, count from the start of the whole.
    pairs = zip(call.inputs.parts, call.inputs, strict=True)
    if any(x and part.name in _ROW_NUMBERS for part, x in pairs):
        return slice(-1, None)
    return slice(None)


def _following(op: Operator, call: Call, axes: Mapping[int, int], size: int) -> list[int] | None:
    """The axis of each output that grows with these axes of the inputs, if just one does."""
    longer = 2 * size + 1  # which shares no factor with `size`, so no groups or blocks fit both

    def grown(spec: Spec, axis: int) -> Spec:
        return replace(spec, shape=(*spec.shape[:axis], longer, *spec.shape[axis + 1 :]))

    inputs = (grown(x, axes[i]) if x and i in axes else x for i, x in enumerate(call.inputs))
    with contextlib.suppress(Refused):
        shapes = op.shapes(*call.inputs.like(inputs).nested, **call.attrs)
        found = [
            next((i for i, n in enumerate(x.shape) if n == size and grown(x, i).shape == new), -1)
            for x, new in zip(call.outputs.nested, shapes, strict=True)
            if x
        ]
        return found if min(found) >= 0 else None
    return None
