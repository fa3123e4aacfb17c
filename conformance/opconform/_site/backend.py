"""A backend without the C ABI as the subject of a site: its operators, and its Python functions."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from opconform._backends import load_backend
from opconform._backends.kernels import UserFunctions
from opconform._mappings.names import other_names
from opconform._mappings.spellings import Vendor
from opconform._model.errors import UsageError
from opconform._model.settings import backend_parts
from opref import Operator

_OF_FUNCTIONS = ("py", "torchfn")


@dataclass(frozen=True)
class PythonFunction:
    """A user's function. `name` starts with that of its module."""

    name: str
    parameters: list[str]
    doc: str


@dataclass(frozen=True)
class DocumentedBackend:
    """`functions` has each operator that the backend can run, with its function if it has one."""

    name: str
    functions: Mapping[str, PythonFunction | None]

    @classmethod
    def load(cls, spec: str, contracts: Mapping[str, Operator]) -> Self:
        backend = load_backend(spec)
        try:
            present = [name for name, op in contracts.items() if backend.lacks(op) is None]
        finally:
            backend.close()
        if not present:
            raise UsageError(f"{spec} has none of the operators; `opconform ops` lists them")
        kind, file, _ = backend_parts(spec)
        if kind not in _OF_FUNCTIONS:
            return cls(kind, dict.fromkeys(present))
        return cls(Path(file).name, {op: _function(Path(file), op, kind) for op in present})


def relative_to(folder: Path, spec: str) -> str:
    """`spec` with the whole path of its file, if it names one in `folder`."""
    kind, file, device = backend_parts(spec)
    if not (file and Path(folder, file).is_file()):
        return spec
    return ":".join(filter(None, (kind, str(Path(folder, file).absolute()), device)))


def _function(file: Path, op: str, kind: str) -> PythonFunction | None:
    functions = UserFunctions.in_file(str(file))
    in_pytorch = other_names(op).get(Vendor.PYTORCH, []) if kind == "torchfn" else []
    for name in (op, *(each.rpartition(".")[2] for each in in_pytorch)):
        if (function := functions.get(name)) is not None:
            return PythonFunction(f"{file.stem}.{name}", _parameters(function), _own_doc(function))
    return None


def _parameters(function: object) -> list[str]:
    try:
        signature = inspect.signature(function)  # type: ignore[arg-type]
    except (TypeError, ValueError):  # a built-in that does not say
        return ["..."]
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(plain))[1:-1].split(", ")


def _own_doc(function: object) -> str:
    """That of a ufunc, a partial or a module would be about something else."""
    return inspect.getdoc(function) or "" if inspect.isfunction(function) else ""
