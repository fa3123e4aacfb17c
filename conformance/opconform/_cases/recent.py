"""Reads a kernel row by adapting a recent case, since long files vary little but names and shapes.

This is only a short cut. Whatever is out of the ordinary goes to `kernel.read`, which also words
every warning and error.
"""

import contextlib
import dataclasses
import re
from dataclasses import dataclass

from opconform._case import Case, Tensor, spec_of
from opconform._cases import dtypes, entries, kernel, views
from opconform._cases.entries import Entries
from opconform._cases.row import Problem, Row
from opconform._layouts import lay_out
from opref import Operator
from opref._attrs import Attrs
from opref._dtypes import Shape
from opref._parts import MAX_RANK, Spec

_KEPT = 1024
_SHAPES = ("input_shapes", "output_shapes", "input_ori_shapes", "output_ori_shapes")
_BLANK = dict.fromkeys(("testcase_name", *_SHAPES))


@dataclass(frozen=True)
class _Model:
    """A case with what it takes to give it other shapes. Without `layouts` it cannot have any."""

    case: Case
    texts: tuple[str | None, ...]
    written: Entries
    attrs: Attrs
    layouts: list[str] | None


class Recent:
    def __init__(self) -> None:
        self._models: dict[tuple[object, ...], _Model] = {}

    def read(self, row: Row, op: Operator) -> Case:
        rest = {**row.cells, **_BLANK}
        key = (row.file, *row.warnings, *rest, *rest.values())
        texts = tuple(map(row.cells.get, _SHAPES))
        if model := self._models.get(key):
            if texts == model.texts:
                return dataclasses.replace(model.case, id=row.id, line=row.line)
            with contextlib.suppress(Exception):  # the long way round will meet it again
                if model.layouts is not None and (case := _adapt(row, op, model, model.layouts)):
                    return case
        case = kernel.read(row, op)
        if len(self._models) >= _KEPT:
            self._models.clear()
        layouts = _layouts(row, op, case)
        attrs = {a.name: a.coerce(case.attrs.get(a.name, a.default)) for a in op.attrs}
        written = row.parse("input_shapes", entries.shapes)
        self._models[key] = _Model(case, texts, written, attrs, layouts)
        return case


def _layouts(row: Row, op: Operator, case: Case) -> list[str] | None:
    formats = row.cells.get("input_formats", "") + "," + row.cells.get("output_formats", "")
    if (
        case.warnings
        or case.aliases
        or case.goldens
        or any(part.many for part in op.inputs)
        or any(column.endswith(("_strides", "_offsets", "_sizes")) for column in row.cells)
        or not all(name == "None" or dtypes.is_label(name) for name in re.findall(r"\w+", formats))
        or row.spelled.get("input_shapes") != "input_shapes"
        or _output_count(row) not in (0, len(case.outputs))
    ):
        return None
    return views.layouts(row, list(map(bool, (*case.inputs, *case.outputs))), len(case.inputs))


def _output_count(row: Row) -> int:
    """-1 unless the outputs' shapes are plain, for otherwise their dtypes were read differently."""
    try:
        declared = row.parse("output_shapes", entries.shapes)
    except Problem:  # a keyword
        return -1
    return -1 if None in declared else len(declared)


def _adapt(row: Row, op: Operator, model: _Model, layouts: list[str]) -> Case | None:
    old, written = model.case, row.parse("input_shapes", entries.shapes)
    if list(map(type, written)) != list(map(type, model.written)) or not written:
        return None
    one = len(written) == 1 < len(op.inputs)
    inputs: list[Tensor | None] = []
    specs: list[Spec | None] = []
    for i, (part, tensor) in enumerate(zip(op.inputs, old.inputs, strict=True)):
        stated = not (part.scalar or part.const) if one else i < len(written)
        if tensor and stated and (shape := written[0 if one else i]) != tensor.shape:
            if tensor.fixed or part.scalar or len(shape) > MAX_RANK:
                return None
            tensor = _shaped(tensor, shape, layouts[i], i, written=False)
        inputs.append(tensor)
        value = tensor.source.array if tensor and part.const else None  # type: ignore[union-attr]
        specs.append(spec_of(tensor, value))
    shapes = tuple(op.shapes(*specs, **model.attrs))
    if row.parse("output_shapes", entries.shapes) != (shapes if model.texts[1] else ()):
        return None
    outputs = [
        _shaped(tensor, shape, layouts[i], i, written=True)
        for i, (tensor, shape) in enumerate(zip(old.outputs, shapes, strict=True), len(inputs))
    ]
    return Case(
        row.id, old.op, tuple(inputs), tuple(outputs), old.attrs,
        tolerances=old.tolerances, file=row.file, line=row.line,
    )  # fmt: skip


def _shaped(tensor: Tensor, shape: Shape, layout: str, position: int, *, written: bool) -> Tensor:
    view = None if layout == "dense" else lay_out(layout, shape, position, written=written)
    return Tensor(shape, tensor.dtype, view, tensor.source)
