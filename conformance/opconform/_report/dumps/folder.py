"""Writes one dump. Inputs and golden values are made again here, so a crash has them too."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from opconform._checks.modes import compare
from opconform._checks.profiled import under_profile
from opconform._data import choose, expect, rng_for, sized, unprepared
from opconform._model.case import Case, Tolerance
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._model.tensor import Tensor
from opconform._suite.catalogue import catalogue
from opref.bounds import Estimate, limits
from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    dtype_name,
    finfo,
    is_float,
    round_to,
)

FORMAT = 1


def size_of(case: Case) -> int:
    """The most bytes in the arrays of its dump."""
    inputs = sum(t.size * DTYPES[t.dtype].size_of(1) for t in case.inputs if t)
    return inputs + sum(t.size * (4 * DTYPES[t.dtype].size_of(1) + 1) for t in case.outputs)


def write_dump(
    parent: Path,
    case: Case,
    result: Result,
    outputs: Sequence[Array],
    settings: Settings,
    rerun: str,
) -> None:
    folder = parent / _folder_name(case.id)
    folder.mkdir(exist_ok=True)
    # Or an earlier run's output would pass for this one's.
    for old in folder.glob("*put[0-9]*.npy"):
        old.unlink()
    record: dict[str, Any] = {
        "format": FORMAT,
        "id": case.id,
        "op": case.op,
        "status": result.status,
        "severity": result.severity,
        "backend": settings.backend,
        "seed": settings.seed,
        "rerun": rerun,
        "findings": [f"{f.kind}: {f.message}" for f in result.findings if f.kind != "row"],
        "inputs": [],
        "outputs": [],
    }
    try:
        for side, entry, arrays in _tensors(case, outputs, settings, record):
            stem = f"{side[:-1]}{len(record[side])}"
            entry["files"] = {role: f"{stem}.{role}.npy" for role in arrays}
            for role, values in arrays.items():
                save_array(folder / entry["files"][role], values)
            record[side].append(entry)
    except OSError:
        raise
    except Exception as error:  # a plug-in's; the verdict stands, and so does what was saved
        record["findings"].append(f"the dump is incomplete: {type(error).__name__}: {error}")
    (folder / "case.json").write_text(json.dumps(record, indent=1) + "\n")
    (folder / "show.py").write_bytes(resources.files(__package__).joinpath("show.py").read_bytes())
    for finding in result.findings:
        if finding.kind == "row":
            (folder / "case.csv").write_text(finding.message, encoding="utf-8")


def _folder_name(case_id: str) -> str:
    """The digest tells apart ids that differ only in what a file name cannot hold."""
    digest = hashlib.blake2b(case_id.encode(errors="replace"), digest_size=4).hexdigest()
    return f"{re.sub('[^A-Za-z0-9_]+', '-', case_id).strip('-')[:100] or 'case'}-{digest}"


def _tensors(
    case: Case, outputs: Sequence[Array], settings: Settings, record: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any], Mapping[str, Array]]]:
    case, op = catalogue(settings.plugin, settings.golden_role).resolve(case, settings)
    op = under_profile(op, case.options.profile)
    call, inputs = None, None
    if not case.conditions.refusal:
        drawn = choose(case, op, settings.seed)
        case, call, inputs = sized(case, drawn), drawn.call, drawn.inputs
    inputs = inputs or unprepared(case, rng_for(case.id, 0))
    record["attributes"] = {k: repr(v) for k, v in (call.attrs if call else case.attrs).items()}
    record["elementwise"] = op.elementwise
    for name, tensor, x in zip(case.inputs.labels, case.inputs, inputs, strict=True):
        yield "inputs", _entry(name, tensor), {} if x is None else {"values": x}
    if call is None:  # an invalid call has no right output
        return
    estimates = expect(case, op, call, inputs, outputs or None)
    for i, name in enumerate(case.outputs.labels):
        arrays = _golden(estimates[i], case.outputs[i].dtype, settings.compare)
        if outputs:
            tolerance = case.conditions.tolerances[i] if case.conditions.tolerances else Tolerance()
            arrays["got"] = outputs[i]
            if not estimates[i].test:
                found = compare(settings.compare, estimates[i], outputs[i], tolerance)
                arrays["wrong"] = np.broadcast_to(found.wrong if found else False, outputs[i].shape)
        yield "outputs", _entry(name, case.outputs[i]) | {"is_input": case.aliases.get(i)}, arrays


def _golden(estimate: Estimate, dtype: str, mode: str) -> dict[str, Array]:
    arrays = {"golden": round_to(estimate.value, dtype)}
    if mode == "bound" and (estimate.span or (is_float(dtype) and estimate.error is not None)):
        low, high = limits(estimate, dtype) if is_float(dtype) else [estimate.value] * 2
        if estimate.span:
            low, high = _spanning(low, high, estimate.span, dtype)
        if DTYPES[dtype].overflows_to_nan:
            info = finfo(dtype)
            low, high = np.maximum(low, float(info.min)), np.minimum(high, float(info.max))
        arrays |= {"low": round_to(low, dtype), "high": round_to(high, dtype)}
    return arrays


def _spanning(low: Array, high: Array, span: tuple[Array, Array], dtype: str) -> list[Array]:
    """The limits, widened to hold the span."""
    is_range, ends = span[0] < span[1], list(span)
    if not is_float(dtype):  # the whole numbers in it that the dtype has
        least, most = (0, 1) if dtype == "bool" else _integer_range(dtype)
        whole = np.nan_to_num(np.clip([np.ceil(span[0]), np.floor(span[1])], least, most))
        ends = list(whole.astype(low.dtype))
    return [
        np.where(is_range, np.fmin(low, ends[0]), low),
        np.where(is_range, np.fmax(high, ends[1]), high),
    ]


def _integer_range(dtype: str) -> tuple[int, int]:
    """As far as float64 holds it exactly."""
    least, greatest = DTYPES[dtype].limits
    return max(least, -(2**53)), min(greatest, 2**53)


def _entry(name: str, tensor: Tensor | None) -> dict[str, Any]:
    if tensor is None:
        return {"name": name}
    view = tensor.view and vars(tensor.view)
    return {"name": name, "dtype": tensor.dtype, "shape": tensor.shape, "view": view}


def save_array(path: Path, values: Array) -> None:
    """A dtype that numpy alone cannot load is saved as its bits, which show.py can read.

    For that, one of a byte or less also gets a table of the value of each bit pattern.
    """
    values = np.asarray(values)
    dtype = DTYPES[dtype_name(values.dtype)]
    np.save(path, values if dtype.in_numpy else bits(values))
    if not dtype.in_numpy and dtype.bits <= 8:
        every = np.arange(256, dtype=np.uint8).view(dtype.numpy)
        np.save(path.with_name(f"{dtype.name}.npy"), round_to(every, "float32"))
