"""Judges a large elementwise case piece by piece, so that the float64 reference stays small."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from opconform._case import Case
from opconform._checks.accuracy import Accuracy
from opconform._checks.values import excusing, value_finding, wrong_values
from opconform._result import Finding
from opref import Operator
from opref._dtypes import Array, dtype_name
from opref._parts import Call, Spec

CHUNK = 1 << 15  # a few float64 arrays of this size fit in the L2 cache
_SMALLEST = 1 << 19


def is_chunked(case: Case, op: Operator | None, compare: str) -> bool:
    """TTK's rules are about whole tensors, and so are a test of fit and a test of bias."""
    if case.outputs[0].size <= _SMALLEST or op is None or compare != "bound":
        return False
    return op.elementwise and not (op.random or case.goldens or case.conditions.unbiased)


def wrong_chunks(
    op: Operator,
    call: Call,
    inputs: Sequence[Array | None],
    outputs: Sequence[Array],
    excused: Sequence[Array | None],
    accuracy: Accuracy,
) -> Iterator[Finding]:
    """What `wrong_values` would find in the whole. `excused` masks elements of each output."""
    shape = outputs[0].shape
    total = math.prod(shape)
    worst: dict[str, Finding] = {}
    counts: dict[str, int] = {}
    for start in range(0, total, CHUNK):
        part = slice(start, min(start + CHUNK, total))
        ins = [
            x if x is None or declared.scalar else _piece(x, shape, part)
            for x, declared in zip(inputs, op.inputs, strict=True)
        ]
        outs = [_piece(got, shape, part) for got in outputs]
        specs = tuple(None if x is None else _spec(x) for x in ins)
        estimates = op.evaluate(Call(specs, tuple(map(_spec, outs)), call.attrs), ins)
        masks = [None if mask is None else _piece(mask, shape, part) for mask in excused]
        estimates = excusing(estimates, masks)
        findings = list(wrong_values(op, ins, estimates, outs))
        accuracy.add(op, ins, estimates, outs, admitted=not findings)
        for finding in findings:
            detail, label = finding.detail, finding.detail["output"]
            counts[label] = counts.get(label, 0) + detail["wrong"]
            detail["index"] = [int(i) for i in np.unravel_index(start + detail["index"][0], shape)]
            if label not in worst or detail["excess"] > worst[label].detail["excess"]:
                worst[label] = finding
    for label, finding in worst.items():
        yield value_finding(finding.detail | {"wrong": counts[label], "total": total})


def _piece(values: Array, shape: tuple[int, ...], part: slice) -> Array:
    if values.shape == shape and values.flags.c_contiguous:
        return values.reshape(-1)[part]
    return np.asarray(np.broadcast_to(values, shape).flat[part])


def _spec(values: Array) -> Spec:
    return Spec(values.shape, dtype_name(values.dtype))
