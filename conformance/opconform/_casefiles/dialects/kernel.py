"""The kernel dialect, with its legacy columns and the matrix shorthand's omissions."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from opconform._casefiles.cells import attributes, dtypes, entries, formats
from opconform._casefiles.cells.entries import Alignment, Entries, members
from opconform._casefiles.cells.formats import Blocks
from opconform._casefiles.cells.views import Placement
from opconform._casefiles.dialects import draft
from opconform._casefiles.dialects.draft import TensorDraft
from opconform._casefiles.dialects.signatures import Dtypes
from opconform._casefiles.row import Problem, Row, shown
from opconform._model.call import default_aliases
from opconform._model.case import Case
from opconform._model.errors import hint
from opref import Operator, Refused
from opref.spec import Call, Inputs, Slots

SHAPE_KEYWORD = re.compile(r"(ELEWISE|REDUCE)\s*(\(.*\))?", re.IGNORECASE | re.DOTALL)
# An attribute of this name stands for the output's shape, where CANN's kernel reads that instead.
_SHAPE = "dst_shape"
_BY_VALUE = "the shape of the input's value"


def read(row: Row, op: Operator) -> Case:
    attrs, contents = attributes.sort(row, op, attributes.given(row))
    slots, inputs = _inputs(row, op, contents)
    attrs = _from_formats(row, op, slots, inputs) | attrs
    keyword = SHAPE_KEYWORD.fullmatch(row.cells.get("output_shapes", ""))
    declared = () if keyword else row.parse("output_shapes", entries.shapes)
    if declared and isinstance(declared[0], tuple) and any(a.name == _SHAPE for a in op.attrs):
        attrs.setdefault(_SHAPE, declared[0])
    shared = len(row.parse("input_dtypes", entries.words)) == 1
    wanted = _output_dtypes(row, op, declared)
    omit = _omitted(op, declared)
    call = draft.plan(row, op, inputs, attrs, wanted, shared_dtype=shared, omit=omit)
    has_lists = any(part.many for part in op.inputs)
    flat = has_lists and len(slots.counts) > len(op.inputs) and not any(map(_is_group, declared))
    output_slots = _alignment(call.outputs, flat=flat)
    if spare := len(op.spare_outputs):
        output_slots = Alignment((*output_slots.counts, *[1] * spare), output_slots.order)
    outputs = _outputs(row, output_slots, declared)
    aliases = _aliases(row, op, call, slots, output_slots)
    tolerances = draft.tolerances(row, output_slots)
    return draft.finish(row, op, call, inputs, outputs, aliases, attrs, tolerances)


def _from_formats(
    row: Row, op: Operator, slots: Alignment, inputs: Inputs[TensorDraft | None]
) -> dict[str, str]:
    """The attributes that CANN's kernel lacks, since it goes by the format of a tensor."""
    if not (wanted := [attr for attr in op.attrs if attr.format_of]):
        return {}
    written = zip(inputs.labels, slots.spread(row, "input_formats", entries.words), strict=True)
    names: dict[str | None, str] = {label: (name or "").upper() for label, name in written}
    found = ((attr, names.get(attr.format_of, "")) for attr in wanted)
    return {attr.name: name for attr, name in found if name in attr.choices}


def _is_group(entry: Any) -> bool:
    return isinstance(entry, list)


def _omitted(op: Operator, declared: Entries) -> list[str]:
    """The optional outputs whose shape the row gives as None."""
    pairs = zip(op.outputs, declared, strict=False)
    return [part.name for part, shape in pairs if part.optional and shape is None]


def _alignment(tensors: Slots[Any, Any], *, flat: bool) -> Alignment:
    """Where the row writes each of these tensors.

    With `flat`, it writes lists interleaved, as MXNet does: one slot for each tensor.
    """
    if flat:
        return Alignment((1,) * len(tensors), range(len(tensors)))
    counts = tuple([length or 1 for length in tensors.lengths])  # an absent output keeps its slot
    starts = [0, *itertools.accumulate(counts)]
    return Alignment(counts, [starts[slot] + member for slot, member in tensors.places])


def _inputs(
    row: Row, op: Operator, contents: Mapping[str, Any]
) -> tuple[Alignment, Inputs[TensorDraft | None]]:
    written, gaps = _legacy(row, op, row.parse("input_shapes", entries.shapes))
    lists = any(part.many for part in op.inputs)
    flat = lists and len(written) > 1 and not any(map(_is_group, written)) and not gaps
    try:
        per_slot = list(written) if flat else _fill(row, op, written, contents)
        grouped = Slots.from_flat(op.inputs, written) if flat else _grouped(op, per_slot)
    except Refused as refused:
        raise Problem(str(refused), "input_shapes") from None
    slots = _alignment(grouped, flat=flat)
    if gaps:
        slots = Alignment(slots.counts, slots.order, gaps)
    shapes = slots.flatten(per_slot)
    if (absent := len(written) - len(per_slot)) > 0:  # inputs of CANN's that the contract lacks
        slots = Alignment((*slots.counts, *[1] * absent), slots.order, slots.gaps)
    needed = entries.needed(per_slot[: max(len(written), 1)])
    names = slots.spread(row, "input_dtypes", entries.words, needed=needed, strict=True)
    if needed and not any(names):
        raise Problem("the inputs' dtypes must be given", "input_dtypes")
    ranges = slots.spread(row, "input_data_ranges", entries.ranges)
    placements, paths = (
        _placements(row, "input", slots),
        draft.paths(_with_static_files(row), "manual_input_binaries", slots),
    )
    blocked = _formats(row, "input", slots, shapes)
    drafts: list[TensorDraft | None] = []
    for i, (slot, member) in enumerate(grouped.places):
        if shapes[i] is None:
            drafts.append(None)
            continue
        part = op.inputs[slot]
        value = contents.get(part.name)
        if part.many:
            value = attributes.member(part.name, value, member, grouped.lengths[slot])
        dtype = names[i] and dtypes.supported(names[i], "input_dtypes")
        blocks, shape = blocked[i]
        shape = None if shape is _BY_VALUE else shape
        drafts.append(
            TensorDraft(shape, dtype, ranges[i], placements[i], value, paths[i], blocks=blocks)
        )
    return slots, grouped.like(drafts)


def _with_static_files(row: Row) -> Row:
    """The legacy column has two lists: the files of the dynamic kernel, then of the static one."""
    column = "manual_input_binaries"
    if row.spelled.get(column) == "manual_input_data_binaries" and column in row.cells:
        lists = row.parse(column, entries.paths)
        if len(lists) == 2 and all(map(_is_group, lists)):
            row.cells = {**row.cells, column: repr(tuple(lists[1]))}
    return row


def _legacy(row: Row, op: Operator, written: Entries) -> tuple[Entries, tuple[int, ...]]:
    """Nest the lists that a legacy row writes flat, and restore the const inputs it leaves out."""
    if row.spelled.get("input_shapes") != "stc_inputs":
        return written, ()
    lengths = row.parse("input_as_list_distribution", entries.integers)
    if lengths and not any(map(_is_group, written)):
        if not all(isinstance(n, int) and 0 <= n <= len(written) for n in lengths):
            raise Problem("the lengths do not fit the inputs", "input_as_list_distribution")
        rest, nested = list(written), list[Any]()
        for n in lengths:
            nested += [rest[:n]] if n and rest else rest[:1]
            del rest[: max(n, 1)]
        written = (*nested, *rest)
    consts = row.parse("const_input_indexes", entries.integers)
    gaps = tuple(i for i in range(len(op.inputs)) if i in consts)
    if len(written) + len(gaps) > len(op.inputs):
        return written, ()
    restored = list(written)
    for gap in gaps:
        restored.insert(gap, _BY_VALUE)
    return tuple(restored), gaps


def _fill(row: Row, op: Operator, written: Entries, contents: Mapping[str, Any]) -> list[Any]:
    """One entry per declared input, supplying those that the row need not write."""
    if not written and row.cells.get("input_shapes", "").startswith(("(", "[")) and op.inputs:
        written = ((),)  # it cannot mean "no tensors" here
    if len(written) == len(op.inputs):
        return list(written)
    names = ", ".join(part.name for part in op.inputs)
    mismatch = f"{len(written)} shapes for the inputs ({names}) of {op.name}"
    if any(shape is not None for shape in written[len(op.inputs) :]):
        raise Problem(mismatch, "input_shapes")
    one = len(written) == 1 < len(op.inputs)
    filled = [] if one else list(written[: len(op.inputs)])
    for part in op.inputs[len(filled) :]:
        if part.optional and part.name not in contents:
            filled.append(None)
        elif part.const or (part.scalar and written):
            filled.append(_BY_VALUE if part.const else (1,))
        elif one or part.name in contents:
            filled.append(written[0] if one else _BY_VALUE)
        else:
            raise Problem(mismatch, "input_shapes")
    return filled


def _grouped(op: Operator, per_slot: Sequence[Any]) -> Inputs[Any]:
    nested = []
    for part, entry in zip(op.inputs, per_slot, strict=True):
        if _is_group(entry) and not part.many:
            raise Refused(f"input {part.name} is one tensor, not a list")
        nested.append(members(entry) if part.many else entry)
    return Slots(op.inputs, nested)


def _placements(row: Row, side: str, slots: Alignment) -> list[Placement | None]:
    columns = _VIEW_COLUMNS[side]
    if row.cells.keys().isdisjoint(columns):
        return [None] * len(slots.order)
    parsers = (entries.strides, entries.integers, entries.integers)
    spread = [slots.spread(row, c, p, strict=True) for c, p in zip(columns, parsers, strict=True)]
    return [
        None if (a, b, c) == (None,) * 3 else Placement(a, b, c, columns[0], columns[2])
        for a, b, c in zip(*spread, strict=True)
    ]


_VIEW_COLUMNS = {
    side: (f"{side}_strides", f"{side}_offsets", f"{side}_storage_sizes")
    for side in ("input", "output")
}


def _formats(
    row: Row, side: str, slots: Alignment, shapes: Sequence[Any]
) -> list[tuple[Blocks | None, Any]]:
    """Each tensor's blocks and logical shape, which for a blocked one is its original shape."""
    column = f"{side}_formats"
    found: list[tuple[Blocks | None, Any]] = [(None, shape) for shape in shapes]
    for i, name in enumerate(slots.spread(row, column, entries.words)):
        if name and shapes[i] is not None and not dtypes.is_label(name):
            original = _entry(row, f"{side}_ori_shapes", entries.strides, slots.order[i])
            origin = _entry(row, f"{side}_ori_formats", entries.words, slots.order[i])
            if blocks := formats.of_kernel_tensor(name, shapes[i], original, origin, column):
                found[i] = blocks, original
    return found


def _entry(row: Row, column: str, parser: entries.Parser, position: int) -> Any:
    """That of the tensor at `position`, or else the last."""
    flat = [each for entry in row.parse(column, parser) for each in members(entry)]
    return flat[min(position, len(flat) - 1)] if flat else None


def _output_dtypes(row: Row, op: Operator, declared: Entries) -> Dtypes:
    """The dtype that the row asks of each declared output, or None.

    A single entry is the first output's, and the signature then gives the others.
    """
    written = [members(entry or None)[0] for entry in row.parse("output_dtypes", entries.words)]
    count = len(op.outputs)
    if len(written) <= count + len(op.spare_outputs):
        written = written[:count]
    if len(written) > count and any(part.many for part in op.outputs):
        written = written[:count]  # flat, and so beginning with one of each list
    if len(written) > count or 1 < len(written) < min(count, len(declared) or count):
        raise Problem(
            f"{len(written)} entries for the {count} outputs of {op.name}", "output_dtypes"
        )
    absent = [i for i, shape in enumerate(declared) if shape is None]
    return tuple([
        dtypes.supported(name, "output_dtypes") if name and i not in absent else None
        for i, name in enumerate(written + [None] * (count - len(written)))
    ])  # fmt: skip


def _outputs(row: Row, slots: Alignment, declared: Entries) -> list[TensorDraft]:
    shapes = [None] * len(slots.order)
    if len(declared) == 1 and not _is_group(declared[0]):
        shapes[0] = declared[0]
    elif declared:
        shapes = slots.spread(row, "output_shapes", entries.shapes)
    columns = zip(
        _formats(row, "output", slots, shapes),
        _placements(row, "output", slots),
        draft.paths(row, "manual_golden_binaries", slots),
        strict=True,
    )
    return [
        TensorDraft(shape, placement=placement, path=path, blocks=blocks)
        for (blocks, shape), placement, path in columns
    ]


def _aliases(
    row: Row, op: Operator, call: Call, inputs: Alignment, outputs: Alignment
) -> dict[int, int]:
    column = "output_inplace_indexes"
    written = row.parse(column, entries.indexes_or_names) if column in row.cells else ()
    if not written:
        return default_aliases(call) if any(part.updates for part in op.outputs) else {}
    flat = [item for entry in written for item in members(entry)]
    if any(isinstance(item, str) for item in flat):
        return _named_aliases(op, call, flat)
    places = {position: i for i, position in enumerate(inputs.order)}
    aliases = {}
    for output, position in enumerate(outputs.order):
        if position < len(flat) and flat[position] is not None:
            if flat[position] not in places:
                raise Problem(f"there is no input {flat[position]}", column)
            aliases[output] = places[flat[position]]
    return aliases


def _named_aliases(op: Operator, call: Call, names: Sequence[Any]) -> dict[int, int]:
    """One input's name per declared output, which serves lists of any length."""
    targets = dict(zip((part.name for part in op.outputs), names, strict=False))
    inputs = {label: i for i, label in enumerate(call.inputs.labels)}
    aliases = {}
    outputs = zip(call.outputs.parts, call.outputs.labels, strict=True)
    for output, (part, label) in enumerate(outputs):
        if (name := targets.get(part.name)) is not None:
            if (target := f"{name}{label.removeprefix(part.name)}") not in inputs:
                advice = hint(str(name), (each.name for each in op.inputs))
                cause = f"{part.name} cannot replace an input {shown(name)}{advice}"
                raise Problem(cause, "output_inplace_indexes")
            aliases[output] = inputs[target]
    return aliases
