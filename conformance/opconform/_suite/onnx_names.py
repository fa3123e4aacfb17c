"""What `--op` and `--dim` mean beside a model, or on ONNX Runtime."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from opconform._mappings.onnx.translation import records
from opconform._model.case import Case
from opconform._model.errors import UsageError, hint
from opconform._onnx.model import is_model, read_model, sizes_named
from opconform._onnx.model.contents import ModelContents


def contracts_for(names: Sequence[str], paths: Sequence[Path], dims: Sequence[str]) -> list[str]:
    """With each of ONNX's names replaced by its contracts: those in the models, if any."""
    groups = [group for contents in _models(paths, dims) for group in contents.groups]
    found = []
    for name in names:
        called = [group for group in groups if _is_called(group.operator, name)]
        used = [group.outcome.op for group in called if isinstance(group.outcome, Case)]
        for group in called if not used and all(map(is_model, paths)) else ():
            if isinstance(group.outcome, tuple):
                cause = f"no {group.operator} node can be judged: {group.outcome[1]}"
                raise UsageError(f"--op {name}: {cause}")
        every = [each.op for each in records() if _is_called(each.name, name) and each.runs]
        found += used or every or [name]
    return list(dict.fromkeys(found))


def check_dims(paths: Sequence[Path], dims: Sequence[str]) -> None:
    models = _models(paths, dims)
    known = [name for contents in models for name in contents.dimensions]
    for name in sizes_named(dims):
        if not any(map(is_model, paths)):
            raise UsageError(f"--dim {name}: it is for an .onnx file, and none is named")
        if name not in known and models and not any(contents.fault for contents in models):
            advice = hint(name, known) or f"; there are {', '.join(known) or 'none':.300}"
            raise UsageError(f"--dim {name}: no such open dimension{advice}")


def _is_called(operator: str, name: str) -> bool:
    return name in (operator, operator.rpartition(".")[2])


def _models(paths: Sequence[Path], dims: Sequence[str]) -> list[ModelContents]:
    found = []
    for path in filter(is_model, paths):
        with contextlib.suppress(OSError):  # reading its cases says so
            found.append(read_model(path, sizes_named(dims)))
    return found
