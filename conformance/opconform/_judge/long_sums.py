"""Other data for a row whose sums are so long that any result would pass on its own.

The bound admits every order of additions, so on signed data it outgrows the result from about
100,000 terms on. Probes choose their data to avoid that, but a row states its own.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from opconform._data import plan
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import EXCUSED, FAULTS, Result, Status
from opconform._model.sources import Range
from opref import Operator
from opref.dtypes import DTYPES, Array, Shape, is_float

PROVES_LITTLE = Finding("warning", "its sums are so long that all zeros would pass too")
_ON_OTHER_DATA = Finding("warning", "judged on other data, since zeros pass on the row's own")

_LONG = 2048
_EXACT_TERMS = 1 << 22  # with room to spare below 2**24
_BLOCK = 1 << 15


@dataclass(frozen=True)
class Units:
    """-1 and 1 in this share of the elements, and 0 elsewhere. Their sums are exact."""

    share: float

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        values = np.empty(math.prod(shape), DTYPES[dtype].numpy)
        for start in range(0, values.size, _BLOCK):
            samples = rng.uniform(-1, 1, min(_BLOCK, values.size - start))
            values[start : start + _BLOCK] = np.where(
                abs(samples) < self.share, np.sign(samples), 0
            )
        return values.reshape(shape)


def has_long_sums(case: Case, op: Operator) -> bool:
    """Of a row under a stated bound. A derived one makes such a case inconclusive."""
    if case.conditions.steered or case.conditions.goldens or case.origin.plugin or op.derived:
        return False
    return op.reduces is not None and _longest(case, op) > _LONG


def judged_tellingly(case: Case, op: Operator, judge: Callable[[Case], Result]) -> Result:
    """The row's result, unless that proves little and the same call fails on other data."""
    own = judge(case)
    for twin in _with_telling_data(case, op) if PROVES_LITTLE in own.findings else ():
        other = judge(twin)
        if other.status in FAULTS | EXCUSED:
            return replace(other, findings=(*other.findings, _ON_OTHER_DATA))
        if other.status is Status.PASS and PROVES_LITTLE not in other.findings:
            return replace(own, findings=tuple(x for x in own.findings if x != PROVES_LITTLE))
    return own


def _with_telling_data(case: Case, op: Operator) -> Iterator[Case]:
    """The same call on sums that are exact, and then on terms that do not cancel."""
    free = [
        i
        for i, (part, tensor) in enumerate(zip(case.inputs.parts, case.inputs, strict=True))
        if tensor and is_float(tensor.dtype) and DTYPES[tensor.dtype].bits > 8
        if not (tensor.fixed or part.domain or part.holds or part.scalar)
    ]
    for source in (Units(min(_EXACT_TERMS / _longest(case, op), 1)), Range(0.5, 1)) if free else ():
        # A dump draws the row's own data again.
        yield case.changed({i: {"source": source} for i in free}).with_options(keep_outputs=False)


def _longest(case: Case, op: Operator) -> int:
    if op.reduces is None or max(tensor.size for tensor in case.tensors) <= _LONG:
        return 0
    axes = op.reduces(plan(case, op))
    pairs = zip(case.inputs.labels, case.inputs, strict=True)
    return max(math.prod(t.shape[axis] for axis in axes.get(x, ())) for x, t in pairs if t)
