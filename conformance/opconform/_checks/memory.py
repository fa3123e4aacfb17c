"""Memory checks, which apply in every comparison mode."""

from collections.abc import Iterable, Iterator

import numpy as np

from opconform._memory.buffers import Buffer
from opconform._model.finding import Finding
from opref.dtypes import Array, bits


def stray_writes(buffer: Buffer, changed: Array, padding: int = 0) -> Iterator[Finding]:
    """Findings for the bytes outside the view, at `changed`, that lost their poison.

    The `padding` bytes after the storage are the kernel's to spoil.
    """
    size = buffer.storage.nbytes
    before, after = changed[changed < 0], changed[changed >= size]
    gaps = changed.size - before.size - after.size
    label = buffer.label
    if after.size and after[-1] >= size + padding:
        message = f"wrote {after[-1] - size + 1} bytes past {label}"
        message += f", whose padding has {padding}" if padding else ""
        yield Finding("out-of-bounds", message, {"where": f"past {label}"})
    if before.size:
        message = f"wrote {-before[0]} bytes before {label}"
        yield Finding("out-of-bounds", message, {"where": f"before {label}"})
    if gaps:
        message = f"wrote {gaps} bytes in the storage of {label} that lie outside its view"
        yield Finding("out-of-view", message, {"where": label})


def modified_input(label: str, before: Array, after: Array) -> Iterator[Finding]:
    changed = bits(before) != bits(after)
    if changed.any():
        yield Finding("input-modified", f"changed {_extent(changed)} of {label}", {"where": label})


def distinct(findings: Iterable[Finding], beside: Iterable[Finding] = ()) -> list[Finding]:
    """The first finding of each kind in each place. One poison may hide what another shows."""
    found: dict[tuple[str, object], Finding | None] = dict.fromkeys(map(_subject, beside))
    for finding in findings:
        found.setdefault(_subject(finding), finding)
    return list(filter(None, found.values()))


def _subject(finding: Finding) -> tuple[str, object]:
    return finding.kind, finding.detail.get("where")


def never_wrote(label: str, mask: Array) -> Finding:
    return Finding("unwritten", f"never wrote {_extent(mask)} of {label}")


def unsteady(label: str, differs: Array, *, repeatable: bool) -> Finding:
    """The finding for an output that differed between runs.

    It is `repeatable` if equal poison always gave equal results: then the poison leaked into them.
    """
    if repeatable:
        message = f"{_extent(differs)} of {label} depend on what memory held before the call"
        return Finding("dirty-read", f"{message}: old output, workspace or bytes outside an input")
    return Finding("nondeterministic", f"{_extent(differs)} of {label} differ from run to run")


def _extent(mask: Array) -> str:
    first = [int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask))]
    return f"{np.count_nonzero(mask)} of {mask.size} elements (first at {first})"
