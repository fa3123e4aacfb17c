"""Probes of shapes: sizes beside the multiples that kernels split by, no elements, ranks, axes."""

from collections.abc import Iterator

from opconform._model.layouts import lay_out
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opref.spec import MAX_RANK, Signature

# Vectors and unrolled loops; tiles; and tiles times the 8, 40 or 48 cores of a chip. The
# `repeat` probes go on to 131,075.
_SMALL = (2, 4, 8, 16, 32, 48, 64, 128, 256, 512, 1024)
_LARGE = (2048, 4096, 8192, 10_240, 16_384, 12_288, 32_768)
_FEW = (7, 255, 4097)
_TILED = ((33, 65), (63, 129), (129, 31), (64, 64), (257, 127))
_CUBE = (9, 9, 9)  # where no shape gives away that a kernel took the wrong axis
_EMPTY = ((0,), (10, 0), (0, 10), (2, 0, 3))
_EXTENTS = (2, 3, 2, 1, 2, 3, 2, 5)


def sizes(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.cover:
        for length in _lengths(builder, signature):
            yield from builder.line(signature, length)
            if (
                not builder.op.elementwise
                and signature is builder.main
                and length % 2
                and length < 5000
            ):
                yield from builder.call(signature, (length, 3), length // 2)
        if not builder.op.elementwise and signature in builder.deep:
            for shape in _TILED:
                yield from builder.calls(signature, shape, 3 if signature is builder.main else 1)


def _lengths(builder: ProbeBuilder, signature: Signature) -> list[int]:
    if signature is builder.main:
        # Outside the elementwise family, an element costs the reference several times as much.
        large = _LARGE if builder.op.elementwise else _LARGE[::2]
        beside = {n + step for n in (*_SMALL, *large) for step in (-1, 1)}
        return sorted(beside | {2, 64, 1024, 4096})
    if signature in builder.deep:
        return sorted({*_FEW, 1, 15, 17, 31, 33, 63, 129, 1023, 8191, 32_769})
    return list(_FEW)


def empty(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for shape in _EMPTY:
        yield from builder.calls(builder.main, shape, 2 if builder.op.elementwise else 12)
    for signature in builder.cover[1:]:
        yield from builder.line(signature, 0)
    for path in builder.paths[:1] if builder.fitting else ():
        for sizes in filter(None, (path.sizes({name: 0}) for name in path.dimensions)):
            yield from builder.along(path, sizes, builder.main)


def ranks(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for rank in range(MAX_RANK + 1):
        shape = _EXTENTS[MAX_RANK - rank :]
        yield from builder.calls(builder.main, shape, 2 if builder.op.elementwise else 64)
        for draft in builder.call(builder.required[rank % len(builder.required)], shape, rank):
            yield _mixed(draft)  # whose axes cannot be merged into fewer


def axes(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Every call that the declaration lists, on axes long enough for vectors."""
    if len(builder.samples(_CUBE)) > 1 or builder.fitting:
        yield from builder.calls(builder.main, _CUBE)
    for shape in ((18, 35), (3, 17, 37)):
        if len(builder.samples(shape)) > 1:
            yield from builder.calls(builder.main, shape)
            yield from map(_mixed, builder.calls(builder.deep[-1], shape, 4))
    for signature in builder.cover[1:]:
        if len(builder.samples((18, 35))) > 1:
            yield from builder.calls(signature, (18, 35), 3)


def _mixed(draft: ProbeDraft) -> ProbeDraft:
    return draft.viewed(
        f"{draft.case.id}-mixed",
        lambda x: lay_out("mixed", x.tensor.shape, x.position, written=x.written),
    )
