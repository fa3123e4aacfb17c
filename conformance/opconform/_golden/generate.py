"""Writes seeded inputs and goldens as raw files."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opconform._data import choose, expect, sized
from opconform._golden import manifest
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.tensor import Tensor
from opref import Operator
from opref.dtypes import Array, round_to

_FIELD = re.compile(r"\{(\w*)\}")


@dataclass(frozen=True)
class Names:
    """File name templates, with the fields {index}, {name}, {op} and {dtype}."""

    input: str
    golden: str
    output: str


def generate(
    cases: Sequence[Case], operators: Mapping[str, Operator], folder: Path, seed: int, names: Names
) -> list[Path]:
    """Write the cases' files: one case into `folder` itself, several into a subfolder each.

    Returns the files that already lie where a kernel's outputs are expected.
    """
    entries = []
    try:
        for case in cases:
            prefix = f"{_folder_name(case.id)}/" if len(cases) > 1 else ""
            entry, files = _entry(
                case, case.conditions.reading_of(operators[case.op]), seed, names, prefix
            )
            (folder / prefix).mkdir(parents=True, exist_ok=True)
            for name, values in files.items():
                (folder / name).write_bytes(values.tobytes())
            entries.append(entry)
        (folder / manifest.NAME).write_text(manifest.text(seed, entries))
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    outputs = (folder / output["file"] for entry in entries for output in entry["outputs"])
    return [path for path in outputs if path.exists()]


def _folder_name(case_id: str) -> str:
    """A name for any file system. The hash keeps apart ids that differ in what is replaced."""
    digest = hashlib.sha256(case_id.encode(errors="replace")).hexdigest()[:8]
    return f"{_plain(case_id)[:80]}-{digest}".lstrip("-")


def _entry(
    case: Case, op: Operator, seed: int, names: Names, prefix: str
) -> tuple[dict[str, Any], dict[str, Array]]:
    drawn = choose(case, op, seed)
    case, call, inputs = sized(case, drawn), drawn.call, drawn.inputs
    files: dict[str, Array] = {}
    taken = {prefix + manifest.NAME}

    def file(template: str, index: int, label: str, tensor: Tensor) -> str:
        fields = {"index": str(index), "name": label, "op": op.name, "dtype": tensor.dtype}
        name = prefix + _fill(template, fields)
        if name in taken:
            raise UsageError(f"two files would be called {name}; put {{index}} in {template!r}")
        taken.add(name)
        return name

    entry = manifest.entry_of(case, call)
    for i, label in enumerate(inputs.labels):
        if (tensor := case.inputs[i]) and (values := inputs[i]) is not None:
            name = file(names.input, i, label, tensor)
            files[name] = values = tensor.encode(values)
            digest = hashlib.sha256(values.tobytes()).hexdigest()
            entry["inputs"][i] |= {"file": name, "sha256": digest}
    estimates = expect(case, op, call, inputs, None)
    for i, label in enumerate(case.outputs.labels):
        output = case.outputs[i]
        name = file(names.golden, i, label, output)
        files[name] = output.encode(round_to(estimates[i].value, output.dtype))
        entry["outputs"][i] |= {"golden": name, "file": file(names.output, i, label, output)}
    return entry, files


def _fill(template: str, fields: Mapping[str, str]) -> str:
    if unknown := set(_FIELD.findall(template)) - fields.keys():
        known = ", ".join(f"{{{field}}}" for field in fields)
        raise UsageError(f"{template!r} has no field {{{min(unknown)}}}; there are {known}")
    name = _FIELD.sub(lambda match: _plain(fields[match[1]]), template)
    if Path(name).name != name or not name:
        raise UsageError(f"{template!r} must be a file name, without a folder")
    return name


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")
