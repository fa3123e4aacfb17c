"""Probes of the edges of structured inputs: duplicates, empty segments, the last position."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from opconform._data import rng_for
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.space.path import CallPath
from opconform._probes.space.sizes import LIMITS
from opref.dimensions import Sizes
from opref.spec import Signature

_SEVERAL = 7  # enough segments for a first, a last and some between
_LIMITS = (67, 300, LIMITS[-1])
_DEAR = 1 << 20
_EDGES_WHEN_DEAR = 3  # which include the highest values


def edges(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for position, part in enumerate(builder.op.inputs):
        if not part.holds:
            continue
        by_dtype = {s.inputs[position]: s for s in reversed(builder.signatures)}
        signatures = [builder.main, *(s for s in by_dtype.values() if s is not builder.main)]
        for path in builder.paths:
            for turn, sizes in enumerate(_sizes(path, part.holds.limit)):
                for signature in signatures if turn == 1 else signatures[:1]:
                    yield from each_edge(builder, path, sizes, signature, position)


def _sizes(path: CallPath, limit: str) -> list[Sizes]:
    """Small; then with more of everything; then with the limit past that of narrow indices."""
    more = {name: _SEVERAL + i for i, name in enumerate(path.dimensions) if not path.role(name)}
    found = [path.small, path.sizes(more) or path.small]
    for name in path.form.dimensions_in(limit)[:1]:
        few = {other: _SEVERAL for other in more if other != name}
        found.append(path.sizes({**few, name: _LIMITS[0]}) or path.small)
        found += filter(None, (path.sizes({name: n}) or path.largest(name) for n in _LIMITS[1:]))
    return found


def each_edge(
    builder: ProbeBuilder, path: CallPath, sizes: Sizes, signature: Signature, position: int
) -> Iterator[ProbeDraft]:
    part, sample, label = builder.op.inputs[position], path.sample(sizes), path.label(sizes)
    assert part.holds
    if sample is None or not isinstance(shape := sample.shapes[position], tuple) or 0 in shape:
        return
    if path.case(sizes, signature) is None:  # the dtype may be too narrow for these sizes
        return
    limit = path.limit(part, signature.inputs[position], sizes)
    most = _EDGES_WHEN_DEAR if path.cost(sizes) > _DEAR else None
    for edge, values in itertools.islice(part.holds.edges(shape, limit, rng_for(label, 0)), most):
        given = replace(sample, values={**sample.values, part.name: values})
        yield from builder.of_sample(f"{label},{part.name}={edge}", given, signature)
