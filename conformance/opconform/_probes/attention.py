"""Probes of attention and of caches: windows that cross tiles, masks, and pages far apart."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from opconform._model.layouts import dense_strides, view_of
from opconform._model.sources import Range
from opconform._model.tensor import Memory
from opconform._probes.attributes import named_settings, under_setting
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.pool_sources import Cycle, ValuePool
from opconform._probes.space.path import CallPath
from opconform._probes.space.settings import free_settings
from opref.dimensions import Sizes
from opref.dtypes import Array, Shape, finfo, round_to
from opref.spec import Attrs

_FAMILY, _WITH_CACHES = "attention", ("attention", "recurrence")
# Of queries and of keys: past two tiles of 64 or of 128, on either side and on both.
_LENGTHS = ((131, 300), (300, 131), (200, 200))
_MASKED_LENGTHS = (19, 300)
_SPLIT = 1100  # keys, in parts of up to 512
_WIDTH, _REAL_WIDTH = 8, 64
_KINDS = ("empty-rows", "one-key", "scattered", "left-padding", "right-padding")
_FAR = Cycle(ValuePool(numbers=(200, -200)))  # past the range of exp in float32


@dataclass(frozen=True)
class Mask:
    """Keeps some keys along the last axis. A float is 0 for those, and else -inf or `lowest`."""

    kind: str
    lowest: bool = False

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        rows, keys = int(np.prod(shape[:-1])), shape[-1] if shape else 1
        row, key = np.indices((rows, keys), sparse=True)
        edge = rng.integers(0, keys, (rows, 1))
        kept = {
            "one-key": key == edge,
            "left-padding": key >= edge,
            "right-padding": key <= edge,
        }.get(self.kind, rng.random((rows, keys)) < 0.6)
        if self.kind == "empty-rows":
            kept &= row % 3 != 1
        if dtype == "bool":
            return np.asarray(kept).reshape(shape)
        hidden = float(finfo(dtype).min) if self.lowest else -np.inf
        return round_to(np.where(kept, 0, hidden), dtype).reshape(shape)


def windows(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """A kernel skips the tiles that a window hides, and masks only those on its edges."""
    for path in builder.paths[:1] if builder.op.family == _FAMILY else ():
        for lengths in _LENGTHS:
            sizes = _with_lengths(path, lengths)
            for setting in _settings(builder):
                yield from under_setting(builder, path, sizes, setting)
        sizes = _with_lengths(path, _LENGTHS[-1], _REAL_WIDTH)
        for attr, values in free_settings(builder.op, path.form).items():
            yield from under_setting(builder, path, sizes, {attr: values[0]})


def masks(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for path in builder.paths:
        if (position := _place_of_mask(path)) is not None:
            yield from _kinds_of_mask(builder, path)
            yield from _broadcast_masks(builder, path, position)
            return


def masks_at(builder: ProbeBuilder, path: CallPath, sizes: Sizes) -> Iterator[ProbeDraft]:
    """Rows with some keys and with none, in each dtype of mask and under each attribute."""
    if _place_of_mask(path) is None:
        return
    for signature in builder.required:
        yield from _masked(builder.along(path, sizes, signature), _KINDS[0])
    for attr, values in free_settings(builder.op, path.form).items():
        yield from _masked(under_setting(builder, path, sizes, {attr: values[0]}), _KINDS[0])


def sinks(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """There are too few of them for strewn values to land on. One may outweigh every key."""
    for path in builder.paths if builder.op.family == _FAMILY else ():
        for signature in builder.required[:3]:
            for draft in builder.along(path, path.small, signature):
                for x in (x for x in draft.data if x.name == "sinks"):
                    yield draft.with_inputs(f"{draft.case.id},sinks=far", {x.position: _FAR})


def low_scores(draft: ProbeDraft) -> Iterator[ProbeDraft]:
    """All are far below the score of 0 that the zeros have with which a kernel pads a tile."""
    if draft.op.family == _FAMILY and draft.op.accumulates and draft.data[0].name == "q":
        q, k = draft.data[:2]
        sources = {q.position: Range(2, 4), k.position: Range(-4, -2)}
        yield draft.with_inputs(f"{draft.case.id},scores=low", sources)


def split_keys(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """A window may hide whole parts of a long sequence, and a sink or a mask still counts once."""
    for path in builder.paths[1:] if builder.op.family == _FAMILY else ():
        batch = {name: 3 for name in path.dimensions[:1] if path.role(name) == "batch"}
        for name in path.folded[-1:]:
            for attr, values in free_settings(builder.op, path.form).items():
                sizes = path.sizes(batch | {name: _SPLIT})
                yield from under_setting(builder, path, sizes, {attr: values[0]})


def split_keys_at(builder: ProbeBuilder, path: CallPath, wanted: Sizes) -> Iterator[ProbeDraft]:
    """As `split_keys`, at these widths. Pages keep their size, and there are more of them."""
    if builder.op.family != _FAMILY or path is builder.paths[0] or not path.folded:
        return
    keys = path.folded[-1]
    fixed = {name: n for name, n in wanted.items() if name not in _picked(path)}
    fixed |= {name: 3 for name in path.dimensions[:1] if path.role(name) == "batch"}
    if pages := _counts_of(path, keys):
        fixed[pages[0]] = -(-_SPLIT // wanted[keys])
    else:
        fixed[keys] = _SPLIT
    # Not `path.sizes`, which would find it too dear: it multiplies the widths of keys and values.
    sizes = path.form.solve(fixed, near=wanted)
    for attr, values in free_settings(builder.op, path.form).items():
        yield from under_setting(builder, path, sizes, {attr: values[0]})


def far_pages(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """A cache is the one tensor that passes 2**31 elements in everyday use."""
    for path in builder.paths[:1] if builder.op.family in _WITH_CACHES else ():
        sizes = path.sizes(dict.fromkeys(_picked(path), 9)) or path.small
        yield from _far_apart(builder, path, sizes)


def far_pages_at(builder: ProbeBuilder, path: CallPath, wanted: Sizes) -> Iterator[ProbeDraft]:
    """As `far_pages`, at these widths. A power of two of them keeps each page aligned."""
    if builder.op.family not in _WITH_CACHES or path is not builder.paths[0]:
        return
    if sizes := path.sizes({**wanted, **dict.fromkeys(_picked(path), 8)}):
        for draft in _far_apart(builder, path, sizes):
            yield draft.named(f"{path.label(sizes)},{draft.case.id}")


def _far_apart(builder: ProbeBuilder, path: CallPath, sizes: Sizes) -> Iterator[ProbeDraft]:
    for draft in builder.along(path, sizes, builder.deep[-1]):
        for x in draft.operands:
            if len(shape := x.tensor.shape) > 2 and _has_pages(path, x.position):
                # The later half of the pages wraps, to places that are within the mapping.
                stride = 2**32 // shape[0]
                view = view_of(shape, (stride, *dense_strides(shape)[1:]), 2**31)
                changes = {x.position: {"view": view, "memory": Memory.SPARSE}}
                yield draft.changed(f"{x.name}-past-2e31", changes)


def _settings(builder: ProbeBuilder) -> Iterator[Attrs]:
    """Each of them, and each word such as an alignment with each number."""
    each = list(named_settings(builder.op).values())
    words, numbers = (
        [one for one in each if len(one) == 1 and all(type(x) in kinds for x in one.values())]
        for kinds in ((str,), (int, float))
    )
    yield from each
    yield from ({**word, **number} for word, number in itertools.product(words, numbers))


def _picked(path: CallPath) -> list[str]:
    """For each input of indices, the first dimension that they pick from."""
    kinds = (part.holds for part in path.op.inputs if part.holds and part.holds.picks)
    return [name for kind in kinds for name in path.form.dimensions_in(kind.limit)[:1]]


def _counts_of(path: CallPath, name: str) -> list[str]:
    """The dimensions that bound a length together with this one, as pages do with their size."""
    limits = (path.form.dimensions_in(part.holds.limit) for part in path.op.inputs if part.holds)
    return [other for names in limits if name in names for other in names if other != name]


def _axes_of(path: CallPath, name: str) -> set[tuple[int, int]]:
    """The inputs' axes that grow with a dimension, each with its position and from the end."""
    usual, grown = path.sample(path.small), path.sample({**path.small, name: path.small[name] + 1})
    assert usual is not None
    assert grown is not None
    return {
        (position, axis)
        for position, (old, new) in enumerate(zip(usual.shapes, grown.shapes, strict=True))
        if old and new
        for axis in range(-len(old), 0)
        if old[axis] != new[axis]
    }


def _has_pages(path: CallPath, position: int) -> bool:
    return any(at == position for name in _picked(path) for at, _ in _axes_of(path, name))


def _with_lengths(path: CallPath, lengths: tuple[int, int], width: int = _WIDTH) -> Sizes | None:
    """None unless two dimensions count tokens: those that are no width, and no page's number."""
    tokens = [
        name
        for name in path.tiled
        if name not in _picked(path)
        if any(axis != -1 for _, axis in _axes_of(path, name))
    ]
    if len(tokens) < 2:
        return None
    wanted = {name: 2 if path.role(name) == "group" else 1 for name in path.dimensions}
    wanted |= {name: width for name in path.tiled if name not in tokens}
    return path.sizes(wanted | dict(zip(tokens, lengths, strict=False)))


def _place_of_mask(path: CallPath) -> int | None:
    names = [part.name for part in path.op.inputs]
    if path.op.family != _FAMILY or "mask" not in names:
        return None
    sample, position = path.sample(path.small), names.index("mask")
    return position if sample and sample.shapes[position] is not None else None


def _masked(drafts: Iterator[ProbeDraft], kind: str) -> Iterator[ProbeDraft]:
    for draft in drafts:
        for x in (x for x in draft.data if x.name == "mask"):
            for lowest in (False, True)[: 1 if x.tensor.dtype == "bool" else 2]:
                name = f"{draft.case.id},mask={kind}{'-lowest' if lowest else ''}"
                yield draft.with_inputs(name, {x.position: Mask(kind, lowest)})


def _kinds_of_mask(builder: ProbeBuilder, path: CallPath) -> Iterator[ProbeDraft]:
    long = _with_lengths(path, _MASKED_LENGTHS) or path.small
    for signature in builder.signatures:
        yield from _masked(builder.along(path, path.small, signature), _KINDS[0])
    for signature, kind in itertools.product(builder.required, _KINDS):
        yield from _masked(builder.along(path, long, signature), kind)
    for setting in named_settings(builder.op).values():
        yield from _masked(under_setting(builder, path, path.small, setting), _KINDS[0])


def _broadcast_masks(builder: ProbeBuilder, path: CallPath, position: int) -> Iterator[ProbeDraft]:
    sample = path.sample(path.small)
    assert sample is not None
    whole = sample.shapes[position]
    assert isinstance(whole, tuple)
    shapes = [whole[first:] for first in range(1, len(whole) + 1)]
    shapes += itertools.product(*((n, 1) for n in whole))
    for shape, signature in itertools.product(shapes, (builder.main, builder.required[-1])):
        given = (*sample.shapes[:position], shape, *sample.shapes[position + 1 :])
        name = f"mask={'x'.join(map(str, shape)) or 'scalar'}"
        yield from builder.of_sample(name, replace(sample, shapes=given), signature)
