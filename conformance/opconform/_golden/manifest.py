"""manifest.json, which says what each .bin file beside it holds."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opconform._model.errors import UsageError
from opref import Operator
from opref.spec import Attrs, Call, Slots

FORMAT = 1
NAME = "manifest.json"


def write(folder: Path, seed: int, cases: list[dict[str, Any]]) -> None:
    record = {"format": FORMAT, "byte_order": "little", "seed": seed, "cases": cases}
    (folder / NAME).write_text(json.dumps(record, indent=1, allow_nan=False) + "\n")


def read(folder: Path) -> list[dict[str, Any]]:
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
    if record.get("format") != FORMAT:
        raise UsageError(f"{path}: has format {record.get('format')}; this release reads {FORMAT}")
    return cases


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
