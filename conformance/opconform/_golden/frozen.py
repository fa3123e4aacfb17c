"""Frozen vectors: stored inputs, results and error bounds, which expose any drift of a contract."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opconform._data import draw
from opconform._data.declared_cases import attribute_settings, boundary_points, sample_case
from opconform._golden.manifest import decode_attrs, encode_attrs, encode_lengths
from opconform._model.case import Case
from opref import Operator, Refused
from opref.bounds import Estimate, margin
from opref.dtypes import (
    DTYPES,
    Array,
    bits,
    components,
    dtype_name,
    holds_complex,
    is_float,
    round_to,
    widen,
)
from opref.spec import Call, Inputs, Slots, Spec

FORMAT = 1
# An operator gets the first that it takes. The last two are those of boxes and vectors.
_SHAPES = ((2, 8), (2, 2, 8), (2, 2, 2, 8), (2, 2, 2, 2, 8), (2, 8, 4), (8,))
_SPECIALS = (np.nan, np.inf, -np.inf, -0.0, 0.0)


def freeze(op: Operator, path: Path) -> None:
    """Record what the reference computes today, one vector a line."""
    lines = []
    for case in _cases(op):
        call, inputs = draw(case, op, 0)
        inputs = _with_edges(op, call, inputs)
        vector = {
            "attrs": encode_attrs(call.attrs if op.random else case.attrs),
            **encode_lengths(call),
            "inputs": [None if values is None else _pack(values) for values in inputs],
            "outputs": [
                {**_pack(round_to(estimate.value, spec.dtype)), **_slack(estimate, spec.dtype)}
                for estimate, spec in zip(op.evaluate(call, inputs), call.outputs, strict=True)
            ],
        }
        lines.append(json.dumps(vector, separators=(",", ":")))
    head = f'{{"format":{FORMAT},"op":"{op.name}","vectors":[\n'
    path.write_text(head + ",\n".join(lines) + "\n]}\n")


def drift(op: Operator, path: Path) -> Iterator[str]:
    """Each way in which the reference departs from the vectors in `path`."""
    for line, vector in enumerate(json.loads(path.read_text())["vectors"], start=2):
        inputs = [stored and _unpack(stored) for stored in vector["inputs"]]
        stored_outputs = map(_unpack, vector["outputs"])
        frozen = Slots.from_flat(op.outputs, stored_outputs, vector.get("output_lengths"))
        specs = [None if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in inputs]
        names = [part.name for part in frozen.parts]
        dtypes = dict(zip(names, (dtype_name(x.dtype) for x in frozen), strict=True))
        call = op.plan(
            Slots.from_flat(op.inputs, specs, vector.get("input_lengths")),
            decode_attrs(op, vector["attrs"]),
            [dtypes.get(part.name) for part in op.outputs],
        )
        if op.random:  # numpy does not promise to keep its streams
            call = dataclasses.replace(call, observed=tuple(frozen))
        for i, estimate in enumerate(op.evaluate(call, inputs)):
            dtype, place = call.outputs[i].dtype, f"{path.name}:{line}: {names[i]}"
            golden = round_to(estimate.value, dtype)
            if not _same(golden, frozen[i], margin(estimate, dtype)):
                yield f"{place} was {frozen[i]}, and is {golden}"
            # A bound derived for float64 is a few steps of the float64 that it is computed in, so
            # it moves with the platform. The other dtypes' vectors pin the same derivation.
            is_derived = op.derived or op.bound.startswith("It is derived")
            rtol = 0.2 if is_derived and dtype == "float64" else 1e-4
            for name, now in _slack(estimate, dtype).items():
                then = vector["outputs"][i][name]
                if not np.isclose(float(now), float(then), rtol=rtol, atol=0):
                    yield f"{place}: {name} was {then}, and is {now}"


def _cases(op: Operator) -> Iterator[Case]:
    """Each dtype of the main input, a few arrangements and each attribute setting, once."""
    samples = next(filter(None, (list(op.arrange(shape)) for shape in _SHAPES)))
    by_dtype = {((s.inputs or s.outputs)[0], s.optional): s for s in reversed(op.signatures)}
    main = op.signatures[0]
    wanted: list[tuple[Any, Any, Any]] = [
        *((samples[0], s, {}) for s in by_dtype.values() if not s.optional),
        *((sample, main, {}) for sample in samples[1:4]),
        *((samples[0], main, attrs) for attrs in attribute_settings(op)),
        # Last, since a vector's number seeds its data.
        *((samples[0], s, {}) for s in by_dtype.values() if s.optional),
    ]
    for number, (sample, signature, attrs) in enumerate(wanted):
        try:
            case = sample_case(op, f"{op.name}/{number}", sample, signature, attrs)
        except Refused:  # one attribute's sample need not suit the others' values
            continue
        if max(tensor.size for tensor in case.tensors) <= 256 or number == 0:
            yield case


def _with_edges(op: Operator, call: Call, inputs: Inputs[Array | None]) -> Inputs[Array | None]:
    """Put boundaries, and special values in the main input, into the first elements."""
    edited = list(inputs)
    for i, part in enumerate(inputs.parts):
        values = inputs[i]
        if values is None or not is_float(dtype := dtype_name(values.dtype)):
            continue
        edges = [*boundary_points(op, part.name, call.attrs), *(_SPECIALS if i == 0 else ())]
        flat = values.flatten()
        edges = edges[: flat.size // 2]
        flat[: len(edges)] = round_to(edges, dtype)
        edited[i] = flat.reshape(values.shape)
    return inputs.like(edited)


def _slack(estimate: Estimate, dtype: str) -> dict[str, Any]:
    unspecified = np.broadcast_to(estimate.unspecified, estimate.value.shape)
    total = margin(estimate, dtype)[~unspecified].sum()
    return {"total_margin": f"{total:.5e}", "unspecified": int(unspecified.sum())}


def _same(now: Array, frozen: Array, allowed: Array) -> bool:
    if now.shape != frozen.shape:
        return False
    if holds_complex(now):
        return _same(components(now), components(frozen), allowed[..., None])
    if not is_float(dtype_name(now.dtype)):
        return np.array_equal(now, frozen)
    # The last bits of a float64 result depend on the platform's maths library and BLAS.
    rtol, atol = (1e-13, np.nan_to_num(allowed, posinf=0)) if now.dtype == np.float64 else (0, 0)
    close = np.isclose(widen(now), widen(frozen), rtol, atol, equal_nan=True)
    return bool(np.all(close & ((widen(now) != 0) | (bits(now) == bits(frozen)))))


def _pack(values: Array) -> dict[str, Any]:
    return {"dtype": dtype_name(values.dtype), "shape": values.shape, "hex": values.tobytes().hex()}


def _unpack(stored: Mapping[str, Any]) -> Array:
    data = bytes.fromhex(stored["hex"])
    return np.frombuffer(data, DTYPES[stored["dtype"]].numpy).reshape(stored["shape"])
