"""Makes a case again from its entry in a manifest, and from the files that the entry names."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opconform._golden import manifest
from opconform._model.call import StatedCall
from opconform._model.case import Case, Conditions, Origin, Tolerance
from opconform._model.formats import Blocking
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor, View
from opref import Operator
from opref.dtypes import DTYPES, Array, Shape
from opref.spec import Slots


class BadFile(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Loaded:
    """A source of values that are read already, whatever their file is called."""

    values: Array

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array:
        return self.values


def tensor_of(stored: Mapping[str, Any]) -> Tensor:
    """With its view only if it lay in an image. A file of its own is dense."""
    format, blocking = stored.get("format", PLAIN), Blocking(**stored.get("blocking", {}))
    view = stored.get("view") if "start" in stored else None
    view = view and View(tuple(view["strides"]), view["offset"], view["storage"])
    return Tensor(tuple(stored["shape"]), stored["dtype"], view, format=format, blocking=blocking)


def case_of(
    entry: Mapping[str, Any], op: Operator, folder: Path, values: Sequence[Array | None]
) -> Case:
    """`values` has those of each input."""
    inputs = [
        None if x is None else replace(tensor_of(stored), source=Loaded(x), fixed=True)
        for stored, x in zip(entry["inputs"], values, strict=True)
    ]
    outputs, in_an_image = entry["outputs"], "result" in entry
    shared = {i: stored["shares_input"] for i, stored in enumerate(outputs) if in_an_image}
    call = StatedCall(
        op.name,
        Slots.from_flat(op.inputs, inputs, entry.get("input_lengths")),
        Slots.from_flat(op.outputs, map(tensor_of, outputs), entry.get("output_lengths")),
        manifest.decode_attrs(op, entry["attrs"]),
        {i: position for i, position in shared.items() if position is not None},
    )
    conditions = Conditions(
        variant=entry.get("variant"),
        cube_math=entry.get("cube_math_type"),
        tolerances=tuple(Tolerance(**stored["tolerance"]) for stored in outputs),
        goldens={
            i: Loaded(read_dense(path_in(folder, stored["golden"]), tensor_of(stored)))
            for i, stored in enumerate(outputs)
            if stored["golden_is_given"]
        },
        unbiased=bool(entry.get("unbiased")),
    )
    origin = Origin(*entry.get("row", ())) if in_an_image else Origin(str(folder / manifest.NAME))
    return Case(str(entry["id"]), call, origin, conditions)


def path_in(folder: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise BadFile(f"{name} lies outside the manifest's folder")
    return folder / name


def checked_bytes(path: Path, sha256: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise BadFile(f"{path} has changed since gen-data wrote it")
    return content


def read_input(stored: Mapping[str, Any], folder: Path) -> Array:
    values = read_dense(path := path_in(folder, stored["file"]), tensor_of(stored))
    checked_bytes(path, stored["sha256"])
    return values


def read_dense(path: Path, tensor: Tensor) -> Array:
    tensor = replace(tensor, view=None)
    stored = tensor.stored
    try:
        if (size := path.stat().st_size) != (due := tensor.nbytes):
            raise BadFile(f"{path} has {size} bytes; {tensor.dtype} {tensor.shape} takes {due}")
        return tensor.decode(np.fromfile(path, DTYPES[stored.dtype].numpy).reshape(stored.shape))
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}") from None
