"""Probes of what the inputs hold: special values, crossed between operands, and sweeps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from math import inf, nan

from opconform._data.declared_cases import domain_of
from opconform._model.layouts import lay_out
from opconform._model.sources import Range
from opconform._model.tensor import Source
from opconform._probes.builder import ProbeBuilder, ProbeDraft, ProbeOperand
from opconform._probes.pool_sources import BitPatterns, Cycle, Noise, Sprinkle, ValuePool
from opconform._probes.pools import ALL_KINDS, kinds_of, pool
from opconform._probes.signatures import rare
from opref.dtypes import DTYPES, is_float
from opref.spec import Signature

_MOST_CROSSED = 4099
# Whole vectors of any width up to 256, and three elements more.
_BODY_AND_TAIL = 259
_SPECIAL = (nan, inf, -inf, -0.0, 0.0)
_CHUNK = 2**20


def sprinkled(draft: ProbeDraft, name: str, values: ValuePool, share: float = 0.5) -> ProbeDraft:
    """Ordinary data with `values` strewn over it, thinly where outputs mix many inputs."""
    if draft.op.accumulates:
        share /= 50
    return draft.with_inputs(
        name, {x.position: Sprinkle(values, _ordinary(x), share) for x in draft.data}
    )


def every_signature(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.signatures:
        for draft in builder.call(signature, builder.shape):
            if signature in builder.cover:
                yield draft.named("ordinary")
            else:  # such a signature gets little else
                yield sprinkled(draft, "edges", ValuePool(ALL_KINDS), 0.8)
            if scalars := _inexact_scalars(draft):
                yield draft.with_inputs("inexact-scalars", scalars)
    for signature in rare(builder.op):
        if signature in builder.signatures and signature not in builder.cover:
            yield from _few_more(builder, signature)


def _few_more(builder: ProbeBuilder, signature: Signature) -> Iterator[ProbeDraft]:
    """For a dtype that has kernels of its own. `--dtype` gives it all the probes."""
    for draft in builder.call(signature, builder.shape):
        yield draft.named("ordinary")
        if not any(x.tensor.is_encoded for x in draft.operands):
            yield draft.viewed("step", lambda x: lay_out("step", x.tensor.shape))
    for draft in builder.line(signature, _BODY_AND_TAIL):  # an odd count ends in half a byte
        yield draft.with_inputs("random-bits", {x.position: Noise() for x in draft.data})


def crossed(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.cover:
        for draft in builder.call(signature, builder.shape):
            for kind in kinds_of(x.tensor.dtype for x in draft.data):
                yield from _cross(builder, draft, kind)
            yield draft.with_inputs("random-bits", {x.position: Noise() for x in draft.data})
            if any(is_float(x.tensor.dtype) for x in draft.data):
                for top in (12, 110):
                    wide = {x.position: Range(-top, top) for x in draft.data}
                    yield draft.with_inputs(f"up-to-{top}", wide)
            if signature in builder.deep:
                yield from _scalars(draft)
    for i, special in enumerate(builder.op.specials):
        calls = (d for s in builder.signatures for d in builder.line(s, 67, special.attrs))
        for draft in itertools.islice(calls, 1):
            given = zip(draft.case.inputs, special.inputs, strict=False)
            pinned = {j: Cycle(ValuePool(numbers=(x,))) for j, (t, x) in enumerate(given) if t}
            yield draft.with_inputs(f"pinned{i}", pinned)


def in_the_tail(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Special values in the elements that are left over after the last whole vector.

    Each probe repeats three combinations, so that all three are in the vectors and in the tail.
    """
    if not builder.op.elementwise:
        return
    for signature in builder.cover:
        for draft in builder.line(signature, _BODY_AND_TAIL):
            floats = [x for x in draft.data if is_float(x.tensor.dtype)]
            rows = _combinations(len(floats), fully=signature is builder.main)
            for start in range(0, len(rows), 3):
                columns = zip(floats, zip(*rows[start : start + 3], strict=True), strict=True)
                sources = {x.position: Cycle(ValuePool(numbers=column)) for x, column in columns}
                yield draft.with_inputs(f"special{start // 3}", sources)


def sweeps(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Every value of a narrow input that alone decides the branch taken."""
    unary = builder.op.elementwise and len(builder.op.inputs) == 1
    for signature in builder.signatures if unary else builder.cover:
        for position in _swept(builder):
            dtype = signature.inputs[position]
            width = DTYPES[dtype].bits
            if dtype != "bool" and width <= (16 if is_float(dtype) else 8):
                for draft in builder.line(signature, 2**width):
                    yield draft.with_inputs(
                        f"all-{builder.op.inputs[position].name}", {position: BitPatterns()}
                    )


def all_float32(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    if not builder.op.elementwise or len(builder.op.inputs) != 1:
        return
    for signature in builder.signatures:
        if signature.inputs == ("float32",):
            for draft in builder.line(signature, _CHUNK):
                for first in range(0, 2**32, _CHUNK):
                    yield draft.with_inputs(f"from-{first:08x}", {0: BitPatterns(first)})


def bias(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in filter(_narrows, builder.cover):
        shape = (4099,) if builder.op.elementwise else (521, 19)
        for draft in builder.call(signature, shape if builder.samples(shape) else builder.shape):
            yield draft.named("mean-error").under(unbiased=True)


def _narrows(signature: Signature) -> bool:
    return any(is_float(dtype) and DTYPES[dtype].bits < 32 for dtype in signature.outputs)


def _ordinary(operand: ProbeOperand) -> Source:
    assert operand.part
    return domain_of(operand.part)


def _cross(builder: ProbeBuilder, draft: ProbeDraft, kind: str) -> Iterator[ProbeDraft]:
    """Every combination of the kind's values, or random ones if they are too many."""
    values = ValuePool((kind,))
    if not builder.op.elementwise:
        yield sprinkled(draft, kind, values)
        return
    counts = [pool(kind, x.tensor.dtype).size for x in draft.data]
    total = math.prod(counts)
    for line in builder.line(draft.signature, min(max(total, 131), _MOST_CROSSED)):
        if total > _MOST_CROSSED:
            yield sprinkled(line, kind, values, 0.8)
        else:
            holds = (math.prod(counts[:i]) for i in range(len(counts)))
            cycles = {x.position: Cycle(values, n) for x, n in zip(line.data, holds, strict=True)}
            yield line.with_inputs(kind, cycles)


def _scalars(draft: ProbeDraft) -> Iterator[ProbeDraft]:
    base = sprinkled(draft, "", ValuePool(("special",)))
    for x in draft.operands:
        if x.part and x.part.scalar:
            for value in (*_SPECIAL, 1.0, -1.0) if is_float(x.tensor.dtype) else (0, 1):
                yield base.with_inputs(
                    f"{x.name}={value:g}", {x.position: Cycle(ValuePool(numbers=(value,)))}
                )


def _inexact_scalars(draft: ProbeDraft) -> dict[int, Source]:
    """Sources for the scalar inputs, with values that no narrower float holds.

    A scalar that is drawn from a range is mostly one of its ends, which are round numbers.
    """
    sources: dict[int, Source] = {}
    for x in draft.operands:
        if x.part and x.part.scalar and is_float(x.tensor.dtype):
            domain = domain_of(x.part)
            value = domain.low + (domain.high - domain.low) * (0.3 + x.position % 7 / 10) * 0.97
            sources[x.position] = Cycle(ValuePool(numbers=(value,)))
    return sources


def _combinations(count: int, *, fully: bool) -> list[Sequence[float]]:
    if fully and count == 2:
        return list(itertools.product((*_SPECIAL, 0.5), repeat=2))
    return [[x if j == i else 0.5 for j in range(count)] for i in range(count) for x in _SPECIAL]


def _swept(builder: ProbeBuilder) -> list[int]:
    op = builder.op
    if not op.elementwise or any(part.many for part in op.inputs):
        return []
    spread = [part.name for part in op.inputs if not part.scalar]
    gates = {op.gradient.x or op.gradient.y} if op.gradient else set(op.boundaries)
    return [i for i, p in enumerate(op.inputs) if p.name in (spread if len(spread) == 1 else gates)]
