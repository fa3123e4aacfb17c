"""What a row says without its operator's help: all that there is for an unknown name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, TypeAlias

from opconform._casefiles.cells import attributes, dtypes, entries
from opconform._casefiles.cells.entries import Alignment, Entries, members, needed
from opconform._casefiles.dialects.kernel import SHAPE_KEYWORD
from opconform._casefiles.row import Problem, Row
from opconform._mappings.aclnn import pascal_case
from opref.dtypes import Shape
from opref.spec import Spec

Dialect: TypeAlias = Literal["kernel", "aclnn", "e2e"]
Slot: TypeAlias = Spec | list[Spec | None] | None


@dataclass(frozen=True)
class Outline:
    """A parsed row. Dtypes are canonical, though perhaps unsupported, and "" where not given.

    Attributes:
        name: The operator or function that the row names.
        output_slots: For aclnn and e2e, where the outputs stand among all the tensors.
        row: For any other column.
        updated_slots: Those of `output_slots` that are among the inputs too.
        soc: The chip that the run names.
    """

    dialect: Dialect
    name: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attrs: Mapping[str, Any]
    output_slots: tuple[int, ...]
    row: Row
    updated_slots: tuple[int, ...] = ()
    soc: str | None = None


def spelled_as(name: str, known: Collection[str]) -> str | None:
    """`name`, or the one that it is in a graph's spelling: ReluGrad is relu_grad."""
    if name in known:
        return name
    if not name[:1].isupper():
        return None
    folded = name.lower()
    alike = [each for each in known if each.replace("_", "") == folded]
    return min(alike, key=lambda each: pascal_case(each) != name, default=None)


def outline(row: Row, dialect: Dialect, name: str) -> Outline:
    attrs = attributes.given(row)
    row.parse("input_data_ranges", entries.ranges)
    row.parse("precision_tolerances", entries.tolerance_pairs)
    row.parse("absolute_precision", entries.tolerances)
    if dialect == "kernel":
        shapes = row.parse("input_shapes", entries.shapes)
        inputs = _slots(row, shapes, "input_dtypes")
        outputs = _slots(row, _output_shapes(row, shapes, attrs), "output_dtypes")
        return Outline(dialect, name, inputs, outputs, attrs, (), row)
    slots = _slots(row, row.parse("tensor_view_shapes", entries.shapes), "tensor_dtypes")
    updated: tuple[int, ...] = ()
    written = output_slots(row, len(slots))
    if dialect == "aclnn" and slots:
        first = (0,) if name.startswith("aclnnInplace") else ()
        updated = output_slots(row, len(slots), "output_inplace_indexes") or first
        written = tuple(sorted({*written, *updated})) or (len(slots) - 1,)
    inputs = tuple(slot for i, slot in enumerate(slots) if i not in written or i in updated)
    outputs = tuple(slots[i] for i in written)
    return Outline(dialect, name, inputs, outputs, attrs, written, row, updated)


def output_slots(row: Row, count: int, column: str = "output_tensor_indexes") -> tuple[int, ...]:
    indexes = row.parse(column, entries.integers)
    if not all(isinstance(i, int) and -count <= i < count for i in indexes):
        raise Problem(f"an index is not one of the {count} tensors", column)
    return tuple(sorted({i % count for i in indexes}))


def _slots(row: Row, shapes: Entries, column: str) -> tuple[Slot, ...]:
    spread = Alignment.as_written(shapes).spread(row, column, entries.words, needed=needed(shapes))
    names = iter(spread)

    def spec(shape: Shape | None) -> Spec | None:
        name = next(names)
        return (
            None if shape is None else Spec(shape, dtypes.canonical(name, column) if name else "")
        )

    return tuple(list(map(spec, slot)) if isinstance(slot, list) else spec(slot) for slot in shapes)


def _output_shapes(row: Row, inputs: Entries, attrs: Mapping[str, Any]) -> Entries:
    keyword = SHAPE_KEYWORD.fullmatch(row.cells.get("output_shapes", ""))
    if not keyword:
        return row.parse("output_shapes", entries.shapes)
    shapes = [shape for slot in inputs for shape in members(slot)]
    reduce = keyword[1].upper() == "REDUCE"
    try:
        given = entries.keyword_arguments(keyword[2] or "")
        padded = [*given, None, None, None]
        axes, count, relations = padded[:3] if reduce else [(), *padded[:2]]
        axes = attrs.get("axes", attrs.get("axis", ())) if axes is None else axes
        sources = (relations or (None,) * min(count or 1, 64))[:64]
        return tuple(
            _widest(shapes if used is None else [shapes[i] for i in _tuple(used)], _tuple(axes))
            for used in sources
        )
    except (Problem, TypeError, IndexError, KeyError):
        raise Problem(f"{keyword[1]} does not fit the inputs", "output_shapes") from None


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _widest(shapes: Sequence[Shape], reduced: Sequence[int]) -> Shape:
    sizes = [max(axis) for axis in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=0)]
    sizes.reverse()
    for axis in reduced:
        sizes[axis] = 1
    return tuple(sizes)
