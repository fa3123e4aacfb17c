"""Judges output values, and describes the worst element of a wrong output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform._checks.grading import grade
from opconform._checks.modes import Mismatch, compare, distance, ulp
from opconform._checks.place import Place
from opconform._model.case import Tolerance
from opconform._model.finding import Finding
from opconform._model.severity import GRADE
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    dtype_name,
    is_complex,
    is_float,
    round_to,
    widen,
)
from opref.spec import Inputs, Outputs

# In the detail of a `value` finding: the largest error of a wrong element, if all have one.
ERRORS = ("max_ulp", "max_abs")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SelfJudging(Operator):
    """An operator that brings its own comparison. `judge` takes what `wrong_values` does."""

    judge: Callable[..., Iterator[Finding]]


def wrong_values(
    op: Operator,
    inputs: Inputs[Array | None],
    estimates: Sequence[Estimate],
    outputs: Outputs[Array],
    mode: str = "bound",
    tolerances: Sequence[Tolerance] = (),
) -> Iterator[Finding]:
    if isinstance(op, SelfJudging):
        yield from op.judge(inputs, estimates, outputs, mode, tolerances)
        return
    for position, label in enumerate(outputs.labels):
        estimate, got = estimates[position], outputs[position]
        if estimate.test:
            if complaint := estimate.test(got):
                yield Finding("distribution", f"{label}: {complaint}", {"output": label})
            continue
        tolerance = tolerances[position] if tolerances else Tolerance()
        if mismatch := compare(mode, estimate, got, tolerance):
            yield _describe(op, inputs, label, estimate, got, mismatch)


def excusing(estimates: Sequence[Estimate], masks: Sequence[Array | None]) -> list[Estimate]:
    return [
        estimate if mask is None else replace(estimate, unspecified=mask | estimate.unspecified)
        for estimate, mask in zip(estimates, masks, strict=True)
    ]


@np.errstate(invalid="ignore")  # a kernel may return a signalling NaN
def show(value: Any) -> str:
    """An element, in the fewest digits that tell it from its neighbours."""
    dtype = dtype_name(value.dtype)
    if dtype == "bool":  # a byte other than 0 or 1 would print as True
        byte = int(value.view(np.uint8))
        return str(bool(byte)) if byte < 2 else f"byte {byte}"
    return str(np.float32(widen(value)) if is_float(dtype) and DTYPES[dtype].bits < 32 else value)


def _describe(
    op: Operator,
    inputs: Inputs[Array | None],
    label: str,
    estimate: Estimate,
    got: Array,
    mismatch: Mismatch,
) -> Finding:
    count = int(np.count_nonzero(mismatch.wrong))
    if not count:
        return Finding("value", f"{label}: {mismatch.rule}", {"output": label})
    dtype = dtype_name(got.dtype)
    golden = round_to(estimate.value, dtype)
    allowed = np.broadcast_to(mismatch.allowed, got.shape)
    with np.errstate(all="ignore"):
        unit = allowed + (ulp(estimate.value.astype(np.float64), dtype) if is_float(dtype) else 1)
        excess = np.nan_to_num(distance(got, golden) / unit, nan=np.inf)
    lined_up = lined_up_inputs(op, inputs, label, got.shape)
    operands = list(lined_up.values()) if op.elementwise else None
    severity, gravest = grade(inputs, operands, estimate, got, mismatch.wrong)
    worst = np.unravel_index(_most_telling(gravest, np.asarray(excess), operands), got.shape)
    at: tuple[Any, ...] = (*worst, ...)  # a 0-d array, whose bytes survive
    detail: dict[str, Any] = {
        "output": label,
        "wrong": count,
        "total": got.size,
        "index": [int(i) for i in worst],
        "inputs": {name: show(x[at]) for name, x in lined_up.items()},
        "expected": show(golden[at]),
        "got": show(got[at]),
        "allowed": f"{allowed[worst]:.3g}",
        "excess": min(float(excess[worst]), 1e300),
        GRADE: severity.value,
    }
    with np.errstate(all="ignore"):
        error, steps = errors(estimate, got, mismatch.wrong)
        for key, sizes in zip(ERRORS, (error / steps, error), strict=True):
            largest = float(sizes.max())
            detail[key] = float(f"{largest:.4g}") if largest < 1e300 else None
    return value_finding(detail, mismatch.rule)


def _most_telling(places: Array, excess: Array, operands: Sequence[Array] | None) -> int:
    """Of these flat places, the one with the largest error. Among NaNs, the plainest input."""
    errors = excess.flat[places]
    places = places[errors == errors.max()]
    if not operands or errors.max() < np.finfo(np.float64).max:
        return int(places[0])
    with np.errstate(all="ignore"):
        sizes = [np.abs(widen(x.flat[places]) + 0.0) for x in operands]
        oddness = np.nan_to_num(np.abs(np.log(sizes)), nan=np.inf, posinf=np.inf).sum(axis=0)
    return int(places[np.argmin(oddness)])


def errors(estimate: Estimate, got: Array, where: Array) -> tuple[Array, Array]:
    """How far each element that `where` picks is from the rounded result, and the ULP there."""
    dtype, got = dtype_name(got.dtype), got[where]
    golden = round_to(estimate.value[where], dtype)
    if is_float(dtype):
        return distance(got, golden), ulp(widen(golden), dtype)
    if is_complex(dtype):
        return distance(got, golden), ulp(np.abs(widen(golden)), DTYPES[dtype].component.name)
    got, golden = widen(got), widen(golden)
    # float64 cannot tell large integers apart, and an integer has no ULP.
    gap = np.maximum(got, golden).astype(np.uint64) - np.minimum(got, golden).astype(np.uint64)
    return gap.astype(np.float64), np.zeros(gap.shape)


@dataclass(frozen=True)
class Wording:
    """The message of a `value` finding as it would read if another element were the worst.

    Attributes:
        head: Its first line.
        place: That of the arrays in the whole output.
    """

    head: str
    label: str
    place: Place
    allowed: Array | float

    def messages(
        self,
        op: Operator,
        inputs: Inputs[Array | None],
        estimate: Estimate,
        got: Array,
        where: Array,
    ) -> Iterator[str]:
        lined_up = lined_up_inputs(op, inputs, self.label, got.shape)
        given = {name: _shown(x[where]) for name, x in lined_up.items()}
        expected = _shown(round_to(estimate.value[where], dtype_name(got.dtype)))
        allowed = np.broadcast_to(self.allowed, got.shape)[where].tolist()
        places, shape = self.place.in_whole(np.flatnonzero(where)), self.place.shape
        indices = np.transpose(np.unravel_index(places, shape or (1,)))[:, : len(shape)]
        for i, (index, text) in enumerate(zip(indices.tolist(), _shown(got[where]), strict=True)):
            at = {name: texts[i] for name, texts in given.items()}
            yield _message(self.head, index, at, expected[i], text, f"{allowed[i]:.3g}")


def _shown(values: Array) -> list[str]:
    _, firsts, inverse = np.unique(bits(values), return_index=True, return_inverse=True)
    texts = [show(values[i, ...]) for i in firsts.tolist()]
    return [texts[i] for i in inverse.tolist()]


def value_finding(detail: dict[str, Any], rule: str = "") -> Finding:
    rule = rule and f" ({rule})"
    head = f"{detail['wrong']} of {detail['total']} elements of {detail['output']} are wrong{rule}"
    worst = (detail[key] for key in ("index", "inputs", "expected", "got", "allowed"))
    return Finding("value", _message(head, *worst), detail)


def _message(
    head: str, index: list[int], inputs: dict[str, str], expected: str, got: str, allowed: str
) -> str:
    given = ", ".join(f"{name}={value}" for name, value in inputs.items())
    return (
        f"{head}\nworst at {index}{given and ': ' + given}\n"
        f"expected {expected}, got {got}, allowed error {allowed}"
    )


def lined_up_inputs(
    op: Operator, inputs: Inputs[Array | None], output: str, shape: tuple[int, ...]
) -> dict[str, Array]:
    """The inputs that have an element for each of one output's, in that output's shape."""
    member = output.partition("[")[2]
    found = {}
    for part, label, values in zip(inputs.parts, inputs.labels, inputs, strict=True):
        if (
            values is None
            or part.const
            or (member and part.many and not label.endswith(f"[{member}"))
        ):
            continue
        if part.scalar:
            found[label] = np.broadcast_to(values.flat[0], shape)
        elif values.shape == shape or (op.elementwise and broadcasts(values.shape, shape)):
            found[label] = np.broadcast_to(values, shape)
    return found


def broadcasts(narrow: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    pairs = zip(narrow[::-1], shape[::-1], strict=False)
    return len(narrow) <= len(shape) and all(n in (1, full) for n, full in pairs)
