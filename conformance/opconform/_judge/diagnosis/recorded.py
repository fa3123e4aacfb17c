"""Diagnoses a kernel that cannot be called again. The other cases that it ran are the controls."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from opconform._judge.diagnosis import Diagnosis, diagnose_in
from opconform._judge.diagnosis.context import Attempt, FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.overflow import (
    INTERMEDIATE,
    LARGE,
    exponential,
    is_lost,
    largest_in,
)
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.layouts import is_contiguous
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.tensor import first_dtypes
from opref import Operator
from opref.dtypes import Array, dtype_name, finfo, is_float

_LEAST_ORDINARY = 1 / 16
# exp overflows float16 from here on, and ordinary data of any operator stays below it.
_LEAST_OVERFLOW = 11


class _RecordedContext(FailureContext):
    passed_plainly = False

    def fine_on_ordinary_data(self) -> bool:
        """No ordinary element is wrong, and some were right, here or in a plain case."""
        wrong = Mismatches.of_any_severity(self)
        if not (wrong and self.op.elementwise):
            return False
        ordinary = np.ones(wrong.mask.shape, bool)
        for i in self.data:
            ordinary &= _is_ordinary(np.asarray(self.evidence.inputs[i]))
        return not ordinary[wrong.mask].any() and (self.passed_plainly or bool(ordinary.any()))


def _is_ordinary(x: Array) -> Array:
    sizes = np.abs(as_float64(x))
    return np.asarray((sizes >= _LEAST_ORDINARY) & (sizes < LARGE))


class Recordings:
    """First show it every case, by `passed` or `learn`. Then `diagnose` the failures."""

    def __init__(self) -> None:
        self._passed_plainly: set[Hashable] = set()
        # The least size of inputs at which finite results came out as infinity, NaN or zero.
        self._lost_from: dict[Hashable, float] = defaultdict(lambda: math.inf)

    def passed(self, case: Case) -> None:
        if case.id.startswith(PREFIX) and locate(case.id)[1] in ("dtype", "size"):
            self._passed_plainly.add(_kernel_of(case))

    def learn(self, case: Case, op: Operator, evidence: Evidence, attempt: Attempt) -> Diagnosis:
        if any(x.view and not is_contiguous(x.shape, x.view) for x in case.tensors):
            return Diagnosis([])  # its layout may be to blame
        context = FailureContext(case, op, evidence, attempt)
        with np.errstate(all="ignore"):
            if (wrong := Mismatches.of(context)) and (size := _lost_at(wrong)) is not None:
                key = _call_of(case)
                self._lost_from[key] = min(self._lost_from[key], size)
        return Diagnosis([])

    def diagnose(
        self,
        placed: Callable[[FailureContext], Cause | None],
        case: Case,
        op: Operator,
        evidence: Evidence,
        attempt: Attempt,
    ) -> Diagnosis:
        """`placed` is a rule that sees the kernel's whole memory, and goes first."""
        context = _RecordedContext(case, op, evidence, attempt)
        context.passed_plainly = _kernel_of(case) in self._passed_plainly
        with np.errstate(all="ignore"):
            cause = placed(context) or self._overflow(context)
        if cause:
            return Diagnosis([cause.finding()], partial(list, [cause]))
        return diagnose_in(context)

    def _overflow(self, context: _RecordedContext) -> Cause | None:
        if not (wrong := Mismatches.of(context)) or (size := _lost_at(wrong)) is None:
            return None
        limit = self._lost_from[_call_of(context.case)]
        least = LARGE if context.op.elementwise else _LEAST_OVERFLOW
        is_fine = context.passed_plainly or context.fine_on_ordinary_data()
        if not (least <= limit <= size and is_fine):
            return None
        observed = f"wrong from a size of {limit:.3g} on, among the inputs that were sent"
        dtypes = [x.dtype for x in context.data.values() if is_float(x.dtype)]
        narrowest = min(float(finfo(dtype).max) for dtype in (*dtypes, "float32"))
        found = exponential(wrong, limit, observed)
        if not found and limit >= narrowest ** (1 / 3) and not _may_be_exponential(wrong):
            found = Cause("mid-overflow", f"{observed}: {INTERMEDIATE}")
        elements = {wrong.position: wrong.mask}
        return found and Cause(found.defect, found.message, elements)


def _may_be_exponential(wrong: Mismatches) -> bool:
    """Without moderate inputs that fail, a huge one does not tell which step overflowed."""
    return exponential(wrong, LARGE, "") is not None


def _lost_at(wrong: Mismatches) -> float | None:
    """The size of the inputs, if nothing is wrong but that results are lost."""
    context, evidence = wrong.context, wrong.context.evidence
    if any(finding.kind not in ("value", "warning") for finding in evidence.findings):
        return None
    lost = is_lost(wrong.got, wrong.exact) & (wrong.expected != wrong.got)
    if not (is_float(wrong.dtype) and lost.any()):
        return None
    if not wrong.operands:
        data = [np.asarray(evidence.inputs[i]) for i in context.data]
        is_finite = all(np.isfinite(as_float64(x)).all() for x in data)
        return max(map(largest_in, data), default=0) if is_finite else None
    floats = [x for x in wrong.operands.values() if is_float(dtype_name(x.dtype))]
    sizes = np.abs([as_float64(x) for x in floats]).max(axis=0, initial=0)
    # Results that are flushed, or lost at infinite inputs only, have other causes.
    normal = np.abs(wrong.exact) >= float(finfo(wrong.dtype).tiny)
    finite = sizes[lost & np.isfinite(sizes) & (normal | (wrong.got != 0))] if floats else sizes[:0]
    return float(finite.min()) if finite.size else None


def _kernel_of(case: Case) -> Hashable:
    return case.op, *first_dtypes(case.inputs)[:1]


def _call_of(case: Case) -> Hashable:
    """Attributes may move an elementwise operator's limit."""
    floats = sorted((name, x) for name, x in case.attrs.items() if isinstance(x, float))
    return _kernel_of(case), repr(floats)
