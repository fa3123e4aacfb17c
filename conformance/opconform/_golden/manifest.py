"""manifest.json, which says what each file beside it holds."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opconform._model.case import Case, Tolerance
from opconform._model.errors import UsageError
from opconform._model.formats import USUAL
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor
from opref import Operator
from opref.spec import Attrs, Call, Slots

# A dense file for each tensor, or a memory image for each call.
FORMAT, OF_IMAGES = 1, 2
NAME = "manifest.json"


def text(seed: int, cases: list[dict[str, Any]], about: Mapping[str, Any] | None = None) -> str:
    """A manifest of images has more fields, `about` what was selected."""
    head = {"format": FORMAT if about is None else OF_IMAGES, "byte_order": "little", "seed": seed}
    return json.dumps({**head, **(about or {}), "cases": cases}, indent=1, allow_nan=False) + "\n"


def entry_of(case: Case, call: Call) -> dict[str, Any]:
    """All of a case's entry but its files."""
    tolerances = case.conditions.tolerances
    inputs = zip(case.inputs.labels, case.inputs, strict=True)
    entry: dict[str, Any] = {
        "id": case.id,
        "op": case.op,
        "attrs": encode_attrs(call.attrs),
        **encode_lengths(call),
        "inputs": [tensor and _described(label, tensor) for label, tensor in inputs],
        "outputs": [
            {
                **_described(label, case.outputs[i]),
                "shares_input": case.aliases.get(i),
                "golden_is_given": i in case.conditions.goldens,
                "tolerance": _tolerance(tolerances[i]) if tolerances else {},
            }
            for i, label in enumerate(case.outputs.labels)
        ],
    }
    if case.conditions.variant:
        entry["variant"] = case.conditions.variant
    if case.conditions.cube_math is not None:
        entry["cube_math_type"] = case.conditions.cube_math
    return entry


def _described(label: str, tensor: Tensor) -> dict[str, Any]:
    described = {"name": label, "dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.format != PLAIN:
        unusual = {} if tensor.blocking == USUAL else {"blocking": vars(tensor.blocking)}
        return {**described, "format": tensor.format, **unusual}
    return {**described, "view": vars(tensor.view)} if tensor.view else described


def _tolerance(tolerance: Tolerance) -> dict[str, float | None]:
    return {"rtol": tolerance.rtol, "ptol": tolerance.ptol, "atol": tolerance.atol}


def read(folder: Path) -> list[dict[str, Any]]:
    return list(read_whole(folder)["cases"])


def read_whole(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; gen-data writes it") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}:{error.colno}: {error.msg}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}: not JSON text") from None
    cases = record.get("cases") if isinstance(record, dict) else None
    if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        raise UsageError(f"{path}: not a manifest from gen-data")
    if (found := record.get("format")) not in (FORMAT, OF_IMAGES):
        raise UsageError(f"{path}: has format {found}; this release reads {FORMAT} and {OF_IMAGES}")
    return dict(record)


def encode_lengths(call: Call) -> dict[str, Any]:
    """The keys that record how stored tensors are grouped, where their count does not tell."""
    sides: dict[str, Slots[Any, Any]] = {
        "input_lengths": call.inputs,
        "output_lengths": call.outputs,
    }
    return {key: slots.lengths for key, slots in sides.items() if not slots.is_even}


def encode_attrs(attrs: Attrs) -> dict[str, Any]:
    """Attributes as JSON, which has no infinity or NaN: those become "inf", "-inf" and "nan"."""

    def encode(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    return {name: encode(value) for name, value in attrs.items()}


def decode_attrs(op: Operator, stored: Mapping[str, Any]) -> dict[str, Any]:
    attrs = dict(stored)
    for attr in op.attrs:
        if attrs.get(attr.name) is not None and attr.kind == "float":
            attrs[attr.name] = float(attrs[attr.name])
        elif attrs.get(attr.name) is not None and attr.kind == "floats":
            attrs[attr.name] = [float(item) for item in attrs[attr.name]]
    return attrs
