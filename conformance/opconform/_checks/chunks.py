"""Judges a large elementwise case piece by piece, so that the float64 reference stays small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opconform._checks.accuracy import Accuracy
from opconform._checks.grading import regraded_by_variants
from opconform._checks.sharpness import Sharpness
from opconform._checks.values import (
    ERRORS,
    broadcasts,
    excusing,
    value_finding,
    wrong_values,
)
from opconform._data import plan, rng_for, unprepared
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.severity import GRADE, Severity, rank
from opconform._model.sources import Values
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array, dtype_name, is_float
from opref.spec import Call, Inputs, Outputs, Spec

CHUNK = 1 << 15  # a few float64 arrays of this size fit in the L2 cache
_SMALLEST = 1 << 19


@dataclass(frozen=True)
class Piece:
    """The elements at `part` of the flattened tensors, as a call of their own."""

    part: slice
    call: Call
    inputs: Inputs[Array | None]
    outputs: Outputs[Array]
    estimates: Sequence[Estimate]


def is_chunked(case: Case, op: Operator | None, compare: str) -> bool:
    """Whether the case is large and can be judged piece by piece.

    It cannot under TTK's rules, a test of fit or a test of bias, which are about whole tensors.
    """
    if case.outputs[0].size <= _SMALLEST or op is None or compare != "bound":
        return False
    conditions = case.conditions
    standards = any(each.standard for each in conditions.tolerances)
    own_rule = case.origin.plugin or conditions.goldens or standards or op.derived or op.joint
    if not op.elementwise or op.random or own_rule or conditions.unbiased or conditions.float_modes:
        return False
    # The members of a list may each have a shape of their own.
    shape = case.outputs[0].shape
    alike = all(output.shape == shape for output in case.outputs) and all(
        tensor is None or part.scalar or (not part.const and broadcasts(tensor.shape, shape))
        for part, tensor in zip(case.inputs.parts, case.inputs, strict=True)
    )
    return alike and not _counts_elements(case, op)


def _counts_elements(case: Case, op: Operator) -> bool:
    """Whether a result depends on the tensors' size, as the gradient of a mean does."""

    def first_results(size: int) -> list[bytes]:
        changes = {
            i: {"shape": (size,), "view": None, "source": Values(_value(i, tensor.dtype))}
            for i, tensor in enumerate((*case.inputs, *case.outputs))
            if tensor
        }
        small = case.changed(changes)
        inputs = unprepared(small, rng_for(case.id, 0))
        return [each.value[:1].tobytes() for each in op.evaluate(plan(small, op), inputs)]

    try:
        return first_results(1) != first_results(2)
    except Exception:  # judging the whole is always right, and reports a plug-in's mistake
        return True


def _value(position: int, dtype: str) -> float:
    return 1 / (position + 2) if is_float(dtype) else position + 1


def pieces(
    op: Operator,
    call: Call,
    inputs: Inputs[Array | None],
    outputs: Outputs[Array],
    excused: Sequence[Array | None],
) -> Iterator[Piece]:
    """Cut the call into pieces. For each output, `excused` masks the elements not to judge."""
    shape, total = outputs[0].shape, outputs[0].size
    for start in range(0, total, CHUNK):
        part = slice(start, min(start + CHUNK, total))
        ins = inputs.like(
            x if x is None or parameter.scalar else _piece(x, shape, part)
            for x, parameter in zip(inputs, inputs.parts, strict=True)
        )
        outs = outputs.like(_piece(got, shape, part) for got in outputs)
        specs = ins.like(None if x is None else _spec(x) for x in ins)
        own = Call(specs, outs.like(map(_spec, outs)), call.attrs)
        masks = [None if mask is None else _piece(mask, shape, part) for mask in excused]
        yield Piece(part, own, ins, outs, excusing(op.evaluate(own, ins), masks))


def wrong_chunks(
    op: Operator,
    call: Call,
    inputs: Inputs[Array | None],
    outputs: Outputs[Array],
    excused: Sequence[Array | None],
    accuracy: Accuracy,
    sharpness: Sharpness | None = None,
) -> Iterator[Finding]:
    """What `wrong_values` would find in the whole."""
    found: dict[str, list[Finding]] = {label: [] for label in outputs.labels}
    for piece in pieces(op, call, inputs, outputs, excused):
        findings = list(wrong_values(op, piece.inputs, piece.estimates, piece.outputs))
        arrays = piece.inputs, piece.estimates, piece.outputs
        within = outputs[0].shape, piece.part.start
        accuracy.add(op, *arrays, admitted=not findings, within=within)
        if sharpness:
            sharpness.add(piece.estimates, piece.outputs)
        for finding in regraded_by_variants(findings, op, piece.call, piece.inputs, piece.outputs):
            if "index" in finding.detail:
                at = piece.part.start + finding.detail["index"][0]
                finding.detail["index"] = [int(i) for i in np.unravel_index(at, outputs[0].shape)]
            found[finding.detail["output"]].append(finding)
    for findings in filter(None, found.values()):
        yield _joined(findings, outputs[0].size)


def _joined(findings: Sequence[Finding], total: int) -> Finding:
    if findings[0].kind != "value":  # an estimate's own test, which names no element
        return findings[0]
    details = [finding.detail for finding in findings]
    gravest = min(details, key=lambda detail: (rank(Severity(detail[GRADE])), -detail["excess"]))
    joined = gravest | {"total": total, "wrong": sum(detail["wrong"] for detail in details)}
    for key in ERRORS:
        sizes = [detail[key] for detail in details]
        joined[key] = None if None in sizes else max(sizes)
    return value_finding(joined)


def _piece(values: Array, shape: tuple[int, ...], part: slice) -> Array:
    if values.shape == shape and values.flags.c_contiguous:
        return values.reshape(-1)[part]
    return np.asarray(np.broadcast_to(values, shape).flat[part])


def _spec(values: Array) -> Spec:
    return Spec(values.shape, dtype_name(values.dtype))
