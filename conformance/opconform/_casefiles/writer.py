"""A case as a kernel-dialect row that reads back to the same case."""

import csv
import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opconform._casefiles import limits
from opconform._casefiles.cells import attributes
from opconform._casefiles.cells.grammar import evaluate
from opconform._model.case import Case
from opconform._model.file_source import File
from opconform._model.sources import Range, Values
from opconform._model.tensor import Source, Tensor, View
from opref import Operator
from opref.dtypes import (
    Array,
    bits,
    is_complex,
    is_float,
    widen,
)
from opref.spec import Slots


def format_case(case: Case, operator: Operator) -> str:
    """A header and one row. Inputs with explicit values read back as `fixed`.

    Raises ValueError for a source other than `Range`, `Values` and a plain `File`, and for values
    that do not fit in a cell.
    """
    inputs, outputs = case.inputs, case.outputs
    sources = [tensor.source if tensor else None for tensor in inputs]
    goldens = [case.conditions.goldens.get(i) for i in range(len(outputs))]
    if not all(isinstance(source, Range | Values | File | None) for source in sources):
        raise ValueError("only ranges, explicit values and files can be written to a row")
    ranges = [(s.low, s.high, *s.extras) if isinstance(s, Range) else None for s in sources]
    updates = case.aliases or any(part.updates for part in operator.outputs)
    # Written flat, lists are interleaved, which tells them apart only if they have one length.
    nested = not (inputs.is_even and outputs.is_even)
    ins, outs = _Side(inputs, nested), _Side(outputs, nested)
    shared = [ins.position(case.aliases.get(i)) for i in range(len(outputs))]
    tolerances = case.conditions.tolerances
    cells = {
        "testcase_name": case.id,
        "op_name": case.op,
        "input_shapes": ins.each(lambda tensor: tensor.shape),
        "input_dtypes": ins.each(lambda tensor: tensor.dtype),
        "output_shapes": outs.each(lambda tensor: tensor.shape),
        "output_dtypes": outs.each(lambda tensor: tensor.dtype),
        "attributes": _attributes({**case.attrs, **_contents(case)}),
        "input_data_ranges": ins.sparse(ranges),
        **ins.views("input"),
        **outs.views("output"),
        "output_inplace_indexes": updates and outs.cell(shared),
        "manual_input_binaries": ins.sparse(
            _path(s) if isinstance(s, File) else None for s in sources
        ),
        "manual_golden_binaries": outs.sparse(golden and _path(golden) for golden in goldens),
        "precision_tolerances": tolerances and outs.cell((t.rtol, t.ptol) for t in tolerances),
        "absolute_precision": outs.sparse(t.atol for t in tolerances),
    }
    filled = {column: cell for column, cell in cells.items() if cell}
    if max(len(str(cell)) for cell in filled.values()) > limits.CELL_CHARS:
        raise ValueError(f"the values do not fit in a cell of {limits.CELL_CHARS:,} characters")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([filled, filled.values()])
    return text.getvalue()


@dataclass(frozen=True)
class _Side:
    """Writes the cells that have an entry for each input, or for each output."""

    tensors: Slots[Any, Tensor | None]
    nested: bool

    def cell(self, items: Iterable[Any]) -> str:
        entries = self.tensors.like(items)
        if not self.nested:
            return _text(entries)
        # A group of nothing but None would read as one tensor's strides.
        return _text([None if _is_blank(slot) else slot for slot in entries.nested])

    def each(self, field: Callable[[Tensor], Any]) -> str:
        return self.cell(tensor and field(tensor) for tensor in self.tensors)

    def sparse(self, items: Iterable[Any]) -> str:
        listed = list(items)
        return self.cell(listed) if any(item is not None for item in listed) else ""

    def views(self, side: str) -> dict[str, str]:
        views: list[View | None] = [tensor.view if tensor else None for tensor in self.tensors]
        return {
            f"{side}_strides": self.sparse(view and view.strides for view in views),
            f"{side}_offsets": self.sparse(view and view.offset for view in views),
            f"{side}_storage_sizes": self.sparse(view and view.storage for view in views),
        }

    def position(self, tensor: int | None) -> int | None:
        """Where a tensor stands among those that a cell has."""
        places = self.tensors.places
        return (
            sorted(places).index(places[tensor]) if self.nested and tensor is not None else tensor
        )


def _is_blank(slot: Any) -> bool:
    return isinstance(slot, list) and all(item is None for item in slot)


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = widen(np.asarray(value)).tolist()
    if isinstance(value, list | tuple):
        return f"({','.join(map(_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    return repr(value)


def _attributes(attrs: dict[str, Any]) -> str:
    pairs = ",".join(f"{name!r}:{_text(value)}" for name, value in attrs.items())
    return pairs and f"{{{pairs}}}"


def _path(source: Source) -> str:
    if not isinstance(source, File) or source.view:
        raise ValueError("only a file that holds just the tensor can be named in a row")
    return str(source.path)


def _contents(case: Case) -> dict[str, Any]:
    found = {}
    for part, slot in zip(case.inputs.parameters, case.inputs.nested, strict=True):
        values = list(map(_values, slot if part.many else [slot]))
        if any(value is not None for value in values):
            found[part.name] = values if part.many else values[0]
    return found


def _values(tensor: Tensor | None) -> Any:
    """A tensor's explicit values, as short decimals if those give the same bits again.

    They do unless a NaN has a payload.
    """
    if tensor is None or not isinstance(tensor.source, Values):
        return None
    array = tensor.source.draw(tensor.source.array.shape, tensor.dtype)
    if not (is_float(tensor.dtype) or is_complex(tensor.dtype)) or array.size == 0:
        return array if array.size else ()
    for written in (_shortest(array), widen(array)):
        if is_complex(tensor.dtype) and not np.isfinite(written).all():  # it has no literal
            break
        if array.size > limits.ITEMS // 2 or len(text := _text(written)) > limits.CELL_CHARS:
            break
        read = evaluate(text, signed_zero=True, complex_numbers=True)
        again = attributes.as_values("", read, tensor.dtype).array
        if np.array_equal(bits(again), bits(array)):
            return written
    return "hex:" + tensor.source.draw(tensor.shape, tensor.dtype).tobytes().hex()


def _shortest(array: Array) -> Array:
    if array.dtype.kind != "f" or array.size > limits.ITEMS:
        return widen(array)
    return np.array([float(str(x)) for x in array.flat]).reshape(array.shape)
