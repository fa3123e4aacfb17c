"""Holds the values and strides that a row gives an input against what it is declared to hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opconform._casefiles.cells.views import Placement, overlaps
from opconform._casefiles.row import Problem
from opconform._data.sample import as_stored
from opconform._model.file_source import File
from opconform._model.sources import Values
from opconform._model.tensor import Tensor
from opref import Operator
from opref.spec import Call, Contents

_MOST_READ = 1 << 24  # elements; reading a row must stay cheap, whatever shapes it states


def check(
    op: Operator,
    call: Call,
    tensors: Sequence[Tensor | None],
    placements: Sequence[Placement | None],
) -> None:
    """Only a pattern gives the limits. Any other operator rules on its values itself."""
    if op.pattern is None or not any(part.holds for part in op.inputs):
        return
    shapes = call.inputs.like(spec and spec.shape for spec in call.inputs).nested
    named = {part.name: shape for part, shape in zip(op.inputs, shapes, strict=True)}
    sizes = op.pattern.measure(named, call.attrs)
    for part, tensor, placement in zip(call.inputs.parts, tensors, placements, strict=True):
        if not (part.holds and tensor and tensor.size):
            continue
        if part.unread and tensor.fixed:  # only the reference knows which of its values count
            continue
        kind, limit = part.holds, op.pattern.evaluate(part.holds.limit, sizes)
        start = f"input {part.name} holds {type(kind).__name__}"
        if fault := _given_fault(
            kind, replace(tensor, view=None), limit, op.sentinels.get(part.name)
        ):
            column = "manual_input_binaries" if isinstance(tensor.source, File) else "attributes"
            raise Problem(f"{start}, but {fault}", column)
        if placement and tensor.view and _view_breaks(kind, tensor, limit):
            cause = f"{start}, which the overlapping strides {tensor.view.strides} cannot keep"
            raise Problem(cause, placement.strides_column)


def _given_fault(
    kind: Contents, tensor: Tensor, limit: int, sentinels: Sequence[int] | None = None
) -> str | None:
    source = tensor.source
    if not isinstance(source, Values | File) or max(tensor.size, tensor.storage) > _MOST_READ:
        return None
    values = as_stored(tensor, source.draw(tensor.shape, tensor.dtype))
    assert values is not None
    if sentinels:  # which stand for no position
        values = values[~np.isin(values, sentinels)]
    return kind.fault(np.atleast_1d(values), limit) if values.size else None


def _view_breaks(kind: Contents, tensor: Tensor, limit: int) -> bool:
    assert tensor.view
    if not (tied := kind.tied_axes(len(tensor.shape))) or not overlaps(tensor.shape, tensor.view):
        return False
    if tensor.fixed:
        return _given_fault(kind, tensor, limit) is not None
    # Drawn values stay valid if all that is repeated is whole lists of them.
    axes = enumerate(zip(tensor.shape, tensor.view.strides, strict=True))
    stored = tuple(n if stride or i >= len(tensor.shape) - tied else 1 for i, (n, stride) in axes)
    return overlaps(stored, tensor.view)
