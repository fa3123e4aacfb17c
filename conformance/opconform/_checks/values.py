"""Judges output values, and describes the worst element of a wrong output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform._case import Tolerance
from opconform._checks.modes import Mismatch, compare, distance, ulp
from opconform._result import Finding
from opref import Operator
from opref._dtypes import Array, dtype_name, is_float, round_to
from opref._estimate import Estimate
from opref._slots import expand


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SelfJudging(Operator):
    """An operator that brings its own comparison. `judge` takes what `wrong_values` does."""

    judge: Callable[..., Iterator[Finding]]


def wrong_values(
    op: Operator,
    inputs: Sequence[Array | None],
    estimates: Sequence[Estimate],
    outputs: Sequence[Array],
    mode: str = "bound",
    tolerances: Sequence[Tolerance] = (),
) -> Iterator[Finding]:
    if isinstance(op, SelfJudging):
        yield from op.judge(inputs, estimates, outputs, mode, tolerances)
        return
    for position, (_, label) in enumerate(expand(op.outputs, len(outputs))):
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


def show(value: Any) -> str:
    """An element, in the fewest digits that tell it from its neighbours."""
    dtype = dtype_name(value.dtype)
    if dtype == "bool":  # a byte other than 0 or 1 would print as True
        byte = int(value.view(np.uint8))
        return str(bool(byte)) if byte < 2 else f"byte {byte}"
    return str(np.float32(value) if is_float(dtype) and value.itemsize < 4 else value)


def _describe(
    op: Operator,
    inputs: Sequence[Array | None],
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
    worst = np.unravel_index(np.argmax(np.where(mismatch.wrong, excess, -1)), got.shape)
    at: tuple[Any, ...] = (*worst, ...)  # a 0-d array, whose bytes survive
    detail: dict[str, Any] = {
        "output": label,
        "wrong": count,
        "total": got.size,
        "index": [int(i) for i in worst],
        "inputs": _inputs_at(op, inputs, label, got.shape, worst),
        "expected": show(golden[at]),
        "got": show(got[at]),
        "allowed": f"{allowed[worst]:.3g}",
        "excess": min(float(excess[worst]), 1e300),
    }
    return value_finding(detail, mismatch.rule)


def value_finding(detail: dict[str, Any], rule: str = "") -> Finding:
    rule = rule and f" ({rule})"
    given = ", ".join(f"{name}={value}" for name, value in detail["inputs"].items())
    message = (
        f"{detail['wrong']} of {detail['total']} elements of {detail['output']} are wrong{rule}\n"
        f"worst at {detail['index']}{given and ': ' + given}\n"
        f"expected {detail['expected']}, got {detail['got']}, allowed error {detail['allowed']}"
    )
    return Finding("value", message, detail)


def _inputs_at(
    op: Operator,
    inputs: Sequence[Array | None],
    output: str,
    shape: tuple[int, ...],
    index: tuple[Any, ...],
) -> dict[str, str]:
    """The input elements that line up with one output element."""
    member = output.partition("[")[2]
    found = {}
    for (part, label), values in zip(expand(op.inputs, len(inputs)), inputs, strict=True):
        if (
            values is None
            or part.const
            or (member and part.many and not label.endswith(f"[{member}"))
        ):
            continue
        if part.scalar:
            found[label] = show(values.flat[0])
        elif values.shape == shape or (op.elementwise and _broadcasts(values.shape, shape)):
            found[label] = show(np.broadcast_to(values, shape)[index])
    return found


def _broadcasts(narrow: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    pairs = zip(narrow[::-1], shape[::-1], strict=False)
    return len(narrow) <= len(shape) and all(n in (1, full) for n, full in pairs)
