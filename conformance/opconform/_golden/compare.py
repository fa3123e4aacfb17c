"""Judges the raw outputs that came back, by the contract that `opconform run` applies."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opconform._checks.accuracy import Accuracy
from opconform._checks.grading import regraded_by_variants
from opconform._checks.sharpness import Sharpness
from opconform._checks.values import wrong_values
from opconform._data import choose, expect, sized
from opconform._data.unspecified import NO_EVIDENCE, all_unspecified
from opconform._golden import manifest
from opconform._model.call import StatedCall
from opconform._model.case import Case, Conditions, Origin, Tolerance
from opconform._model.errors import hint
from opconform._model.finding import Finding
from opconform._model.formats import Blocking
from opconform._model.result import Result, Status, result_of
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor
from opref import Operator
from opref.dtypes import DTYPES, Array, Shape
from opref.spec import Slots


class _BadFile(ValueError):
    pass


@dataclass(frozen=True)
class _Loaded:
    """A source of values that are read already, whatever their file is called."""

    values: Array

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        return self.values


def judge(
    entry: Mapping[str, Any], operators: Mapping[str, Operator], folder: Path, mode: str
) -> Result:
    """The verdict on one case of a manifest."""
    case_id, name, place = str(entry.get("id")), str(entry.get("op")), str(folder / manifest.NAME)
    if name not in operators:
        finding = Finding("unknown-op", f"no operator {name}{hint(name, operators)}")
        return Result(case_id, name, Status.UNKNOWN_OP, place, None, (finding,))
    op = operators[name]
    try:
        case = _case(entry, op, folder)
        op = case.conditions.reading_of(op)
        drawn = choose(case, op, 0)
        call, inputs = drawn.call, drawn.inputs
        paths = [_path(folder, output["file"]) for output in entry["outputs"]]
        due = sized(case, drawn).outputs if op.data_dependent else call.outputs
        if [each.shape for each in due] != [output.shape for output in case.outputs]:
            raise ValueError("its output shapes contradict the operator's shape rule")
    except (KeyError, TypeError, ValueError) as error:
        cause = str(error) if isinstance(error, _BadFile) else f"the entry is damaged: {error}"
        return Result(case_id, name, Status.INVALID, place, None, (Finding("invalid", cause),))
    try:
        outputs = case.outputs.like(map(_read, paths, case.outputs))
    except _BadFile as error:
        return result_of(case, Status.FAIL, Finding("output-file", str(error)))
    estimates = expect(case, op, call, inputs, outputs)
    findings = list(wrong_values(op, inputs, estimates, outputs, mode, case.conditions.tolerances))
    findings = regraded_by_variants(findings, op, call, inputs, outputs)
    if not findings and op.derived and mode == "bound":
        sharpness = Sharpness()
        sharpness.add(estimates, outputs)
        if sharpness.doubt:
            return result_of(case, Status.INCONCLUSIVE, sharpness.doubt)
    if not findings and all_unspecified(case, op, estimates):
        return result_of(case, Status.SKIPPED, NO_EVIDENCE)
    accuracy = Accuracy.for_case(case, op, mode)
    accuracy.add(op, inputs, estimates, outputs, admitted=accuracy.by_bound and not findings)
    status = Status.FAIL if findings else Status.PASS
    return result_of(case, status, *findings, **accuracy.result_fields)


def _case(entry: Mapping[str, Any], op: Operator, folder: Path) -> Case:
    inputs = [stored and _input(stored, folder) for stored in entry["inputs"]]
    outputs = entry["outputs"]
    call = StatedCall(
        op.name,
        Slots.from_flat(op.inputs, inputs, entry.get("input_lengths")),
        Slots.from_flat(op.outputs, map(_tensor, outputs), entry.get("output_lengths")),
        manifest.decode_attrs(op, entry["attrs"]),
    )
    conditions = Conditions(
        variant=entry.get("variant"),
        cube_math=entry.get("cube_math_type"),
        tolerances=tuple(Tolerance(**stored["tolerance"]) for stored in outputs),
        goldens={
            i: _Loaded(_read(_path(folder, stored["golden"]), _tensor(stored)))
            for i, stored in enumerate(outputs)
            if stored["golden_is_given"]
        },
    )
    return Case(str(entry["id"]), call, Origin(str(folder / manifest.NAME)), conditions)


def _tensor(stored: Mapping[str, Any]) -> Tensor:
    format, blocking = stored.get("format", PLAIN), Blocking(**stored.get("blocking", {}))
    return Tensor(tuple(stored["shape"]), stored["dtype"], format=format, blocking=blocking)


def _input(stored: Mapping[str, Any], folder: Path) -> Tensor:
    path, tensor = _path(folder, stored["file"]), _tensor(stored)
    values = _read(path, tensor)
    if hashlib.sha256(tensor.encode(values).tobytes()).hexdigest() != stored["sha256"]:
        raise _BadFile(f"{path} has changed since gen-data wrote it")
    return replace(tensor, source=_Loaded(values), fixed=True)


def _path(folder: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise _BadFile(f"{name} lies outside the manifest's folder")
    return folder / name


def _read(path: Path, tensor: Tensor) -> Array:
    stored = tensor.stored
    try:
        if (size := path.stat().st_size) != (due := tensor.nbytes):
            raise _BadFile(f"{path} has {size} bytes; {tensor.dtype} {tensor.shape} takes {due}")
        return tensor.decode(np.fromfile(path, DTYPES[stored.dtype].numpy).reshape(stored.shape))
    except OSError as error:
        raise _BadFile(f"{path}: {error.strerror}") from None
