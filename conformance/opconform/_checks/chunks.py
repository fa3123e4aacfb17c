"""Judges a large case piece by piece."""

from collections.abc import Iterator, Sequence

import numpy as np

from opconform._checks.accuracy import Accuracy
from opconform._checks.grading import regraded_by_variants
from opconform._checks.pieces import pieces
from opconform._checks.sharpness import Sharpness
from opconform._checks.values import (
    ERRORS,
    value_finding,
    wrong_values,
)
from opconform._model.finding import Finding
from opconform._model.severity import GRADE, Severity, rank
from opref import Operator
from opref.dtypes import Array
from opref.spec import Call, Inputs, Outputs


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
        accuracy.add(op, *arrays, admitted=not findings, places=piece.places)
        if sharpness:
            sharpness.add(piece.estimates, piece.outputs)
        for finding in regraded_by_variants(findings, op, piece.call, piece.inputs, piece.outputs):
            if "index" in finding.detail:
                position = outputs.labels.index(finding.detail["output"])
                shape, index = piece.outputs[position].shape, finding.detail["index"]
                at = int(np.ravel_multi_index(index, shape)) if shape else 0
                finding.detail["index"] = list(piece.places[position].index(at))
            found[finding.detail["output"]].append(finding)
    for findings, got in zip(found.values(), outputs, strict=True):
        if findings:
            yield _joined(findings, got.size)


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
