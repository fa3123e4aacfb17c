"""Probes of shapes: sizes beside the multiples that kernels split by, no elements, ranks, axes."""

from collections.abc import Iterator

from opconform._model.layouts import lay_out
from opconform._probes.builder import Draft, Kit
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


def sizes(kit: Kit) -> Iterator[Draft]:
    for signature in kit.cover:
        for length in _lengths(kit, signature):
            yield from kit.line(signature, length)
            if not kit.op.elementwise and signature is kit.main and length % 2 and length < 5000:
                yield from kit.call(signature, (length, 3), length // 2)
        if not kit.op.elementwise and signature in kit.deep:
            for shape in _TILED:
                yield from kit.calls(signature, shape, 3 if signature is kit.main else 1)


def _lengths(kit: Kit, signature: Signature) -> list[int]:
    if signature is kit.main:
        # Outside the elementwise family, an element costs the reference several times as much.
        large = _LARGE if kit.op.elementwise else _LARGE[::2]
        beside = {n + step for n in (*_SMALL, *large) for step in (-1, 1)}
        return sorted(beside | {2, 64, 1024, 4096})
    if signature in kit.deep:
        return sorted({*_FEW, 1, 15, 17, 31, 33, 63, 129, 1023, 8191, 32_769})
    return list(_FEW)


def empty(kit: Kit) -> Iterator[Draft]:
    for shape in _EMPTY:
        yield from kit.calls(kit.main, shape, 2 if kit.op.elementwise else 12)
    for signature in kit.cover[1:]:
        yield from kit.line(signature, 0)


def ranks(kit: Kit) -> Iterator[Draft]:
    for rank in range(MAX_RANK + 1):
        shape = _EXTENTS[MAX_RANK - rank :]
        yield from kit.calls(kit.main, shape, 2 if kit.op.elementwise else 64)
        for draft in kit.call(kit.cover[rank % len(kit.cover)], shape, rank):
            yield _mixed(draft)  # whose axes cannot be merged into fewer


def axes(kit: Kit) -> Iterator[Draft]:
    """Every call that the declaration lists, on axes long enough for vectors."""
    if len(kit.samples(_CUBE)) > 1:
        yield from kit.calls(kit.main, _CUBE)
    for shape in ((18, 35), (3, 17, 37)):
        if len(kit.samples(shape)) > 1:
            yield from kit.calls(kit.main, shape)
            yield from map(_mixed, kit.calls(kit.deep[-1], shape, 4))
    for signature in kit.cover[1:]:
        if len(kit.samples((18, 35))) > 1:
            yield from kit.calls(signature, (18, 35), 3)


def _mixed(draft: Draft) -> Draft:
    return draft.viewed(
        f"{draft.case.id}-mixed",
        lambda x: lay_out("mixed", x.tensor.shape, x.position, written=x.written),
    )
