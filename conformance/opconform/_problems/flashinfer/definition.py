"""Reads and checks a definition."""

import ast
import keyword
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from opconform._model.errors import hint
from opconform._problems.flashinfer.constraints import Constraints, read_constraints
from opconform._problems.flashinfer.document import JsonValue
from opconform._problems.sources import parsed
from opref.dtypes import DTYPES


@dataclass(frozen=True)
class DefinedTensor:
    """`shape` names axes, and is None for a Python number."""

    shape: tuple[str, ...] | None
    dtype: str
    optional: bool = False


@dataclass(frozen=True)
class Definition:
    """`axes` has each one's value, or None if it varies. `reference` is the source of `run`."""

    file: str
    name: str
    description: str
    axes: Mapping[str, int | None]
    inputs: Mapping[str, DefinedTensor]
    outputs: Mapping[str, DefinedTensor]
    constraints: Constraints
    reference: str

    @classmethod
    def read(cls, path: Path) -> Self:
        top = JsonValue.read(path)
        if "sources" in top.of(dict) and "axes" not in top.value:
            raise top.fault("this is a solution; its definition comes before it")
        axes = {name: _axis(entry) for name, entry in _named(top["axes"]).items()}
        inputs, outputs = (
            {name: _tensor(entry, axes) for name, entry in _named(top[part]).items()}
            for part in ("inputs", "outputs")
        )
        if all(each.shape is None for each in inputs.values()):
            raise top["inputs"].fault("there is no tensor")
        if not outputs:
            raise top["outputs"].fault("there is none")
        shapes = {name: each.shape or () for name, each in inputs.items()}
        definition = cls(
            str(path),
            top["name"].of(str),
            top.get("description", "").of(str),
            axes,
            inputs,
            outputs,
            read_constraints(top.get("constraints", []).elements(), axes, shapes),
            top["reference"].of(str).replace("\r\n", "\n"),
        )
        if definition.run is None:
            raise top["reference"].fault("it defines no function run")
        return definition

    @property
    def reference_file(self) -> str:
        """What messages call the reference, before a line of its source."""
        return f"{self.file}::reference"

    @property
    def tree(self) -> ast.Module:
        return parsed(self.reference, self.reference_file)

    @property
    def run(self) -> ast.FunctionDef | None:
        functions = (each for each in self.tree.body if isinstance(each, ast.FunctionDef))
        return next((each for each in functions if each.name == "run"), None)

    @property
    def shapes(self) -> dict[str, tuple[str, ...]]:
        """Of the inputs that are tensors."""
        return {name: x.shape for name, x in self.inputs.items() if x.shape is not None}


def _named(entries: JsonValue) -> dict[str, JsonValue]:
    for name, entry in (members := entries.members()).items():
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            raise entry.fault("its name must be one that a Python variable could have")
    return members


def _axis(entry: JsonValue) -> int | None:
    kind = entry["type"].of(str)
    if kind not in ("const", "var"):
        raise entry["type"].fault(f'must be "const" or "var", not "{kind:.40}"')
    if kind == "const" and entry["value"].of(int) < 1:
        raise entry["value"].fault("must be 1 or more")
    return entry["value"].of(int) if kind == "const" else None


def _tensor(entry: JsonValue, axes: Mapping[str, int | None]) -> DefinedTensor:
    if (dtype := entry["dtype"].of(str)) not in DTYPES:
        advice = hint(dtype, DTYPES) or f"; there are {', '.join(DTYPES)}"
        raise entry["dtype"].fault(f'the dtype "{dtype:.40}" is unknown{advice}')
    optional = entry.get("optional", False).of(bool)
    if entry["shape"].value is None:
        return DefinedTensor(None, dtype, optional)
    for axis in entry["shape"].elements():
        if axis.of(str) not in axes:
            raise axis.fault(f'"{axis.value:.40}" is not among the axes{hint(axis.value, axes)}')
    return DefinedTensor(tuple(entry["shape"].value), dtype, optional)
