"""Memory checks, which apply in every comparison mode."""

from collections.abc import Iterator, Sequence

import numpy as np

from opconform._buffers import POISONS, Buffer, poison_bits
from opconform._result import Finding
from opref._dtypes import Array, bits


def stray_writes(buffer: Buffer, changed: Array) -> Iterator[Finding]:
    """`changed` holds the byte positions outside the view that lost their poison."""
    size = buffer.storage.nbytes
    before, after = changed[changed < 0], changed[changed >= size]
    gaps = changed.size - before.size - after.size
    if after.size:
        yield Finding("out-of-bounds", f"wrote {after[-1] - size + 1} bytes past {buffer.label}")
    if before.size:
        yield Finding("out-of-bounds", f"wrote {-before[0]} bytes before {buffer.label}")
    if gaps:
        message = f"wrote {gaps} bytes in the storage of {buffer.label} that lie outside its view"
        yield Finding("out-of-view", message)


def modified_input(label: str, before: Array, after: Array) -> Iterator[Finding]:
    changed = bits(before) != bits(after)
    if changed.any():
        yield Finding("input-modified", f"changed {_extent(changed)} of {label}")


def unwritten(outputs: Sequence[Array]) -> Array:
    """A mask of the elements that kept their poison in each of the runs."""
    first, second = (
        bits(got) == poison_bits(poison, got.itemsize)
        for got, poison in zip(outputs, POISONS, strict=True)
    )
    return np.asarray(first & second)


def never_wrote(label: str, mask: Array) -> Finding:
    return Finding("unwritten", f"never wrote {_extent(mask)} of {label}")


def unsteady(label: str, differs: Array, *, repeatable: bool) -> Finding:
    """Two runs differed. If equal poison gives equal results, the poison leaked into them."""
    if repeatable:
        message = f"{_extent(differs)} of {label} depend on what memory held before the call"
        return Finding("dirty-read", f"{message}: old output, workspace or bytes outside an input")
    return Finding("nondeterministic", f"{_extent(differs)} of {label} differ from run to run")


def _extent(mask: Array) -> str:
    first = [int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask))]
    return f"{np.count_nonzero(mask)} of {mask.size} elements (first at {first})"
