"""Probes of shapes: sizes beside the multiples that kernels split by, no elements, ranks, axes."""

from collections.abc import Iterator

from opconform._layouts import lay_out
from opconform._probes.kit import Draft, Kit
from opref._parts import MAX_RANK

# Vectors and unrolled loops; tiles; and tiles times the 8, 40 or 48 cores of a chip.
_SMALL = (2, 4, 8, 16, 32, 48, 64, 128, 256, 512, 1024)
_LARGE = (2048, 4096, 8192, 10_240, 12_288, 16_384, 32_768, 65_536)
_FEW = (1, 7, 65, 255, 4097)
_TILED = ((33, 65), (63, 129), (129, 31), (64, 64), (257, 127))
_EMPTY = ((0,), (10, 0), (0, 10), (2, 0, 3))
_EXTENTS = (2, 3, 2, 1, 2, 3, 2, 5)


def sizes(kit: Kit) -> Iterator[Draft]:
    for signature in kit.cover:
        lengths = list(_FEW)
        if signature in kit.deep:
            lengths += [n + step for n in _SMALL for step in (-1, 0, 1)]
            # The large ones cost the most, so the second signature gets one side of each.
            steps = (-1, 1) if signature is kit.main else (1,)
            lengths += [n + step for n in _LARGE for step in steps]
        for length in sorted(set(lengths)):
            yield from kit.line(signature, length)
            if not kit.op.elementwise and length % 2 and length < 5000:
                yield from kit.call(signature, (length, 3), length // 2)
        if not kit.op.elementwise and signature in kit.deep:
            for shape in _TILED:
                yield from kit.calls(signature, shape, 4)


def empty(kit: Kit) -> Iterator[Draft]:
    for shape in _EMPTY:
        yield from kit.calls(kit.main, shape, 2 if kit.op.elementwise else 12)
    for signature in kit.cover[1:]:
        yield from kit.line(signature, 0)


def ranks(kit: Kit) -> Iterator[Draft]:
    for rank in range(MAX_RANK + 1):
        shape = _EXTENTS[MAX_RANK - rank :]
        yield from kit.calls(kit.main, shape, 3 if kit.op.elementwise else 64)
        for draft in kit.call(kit.cover[rank % len(kit.cover)], shape, rank):
            yield _mixed(draft)  # whose axes cannot be merged into fewer


def axes(kit: Kit) -> Iterator[Draft]:
    """Every call that the declaration lists, on axes long enough for vectors."""
    for shape in ((18, 35), (3, 17, 37)):
        if len(kit.samples(shape)) > 1:
            yield from kit.calls(kit.main, shape)
            yield from map(_mixed, kit.calls(kit.deep[-1], shape, 8))
    for signature in kit.cover[1:]:
        if len(kit.samples((18, 35))) > 1:
            yield from kit.calls(signature, (18, 35), 4)


def _mixed(draft: Draft) -> Draft:
    return draft.viewed(
        f"{draft.case.id}-mixed",
        lambda x: lay_out("mixed", x.tensor.shape, x.position, written=x.written),
    )
