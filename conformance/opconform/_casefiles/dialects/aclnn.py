"""Rows that call a function by its own parameters, which its record maps to a contract.

These are the aclnn rows, and PyTorch's once `pytorch` has chosen the parameters that a row gives.
"""

import dataclasses
import zlib
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from opconform._casefiles.cells import attributes, dtypes, entries, formats
from opconform._casefiles.cells.entries import Alignment, members, needed
from opconform._casefiles.cells.views import Placement
from opconform._casefiles.dialects import draft
from opconform._casefiles.dialects.draft import TensorDraft
from opconform._casefiles.dialects.outline import Outline, output_slots
from opconform._casefiles.row import Problem, Row, shown
from opconform._mappings.c_params import CUBE_MATH_TYPE, may_be_null
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.records import ForeignFunction, Param, Role
from opconform._model.call import default_aliases
from opconform._model.case import ApiRow, Case
from opconform._model.dtype_names import NUMBERED
from opconform._model.result import Status
from opconform._model.sources import Range
from opref import Operator, Refused
from opref.dtypes import Shape, is_complex, widen
from opref.spec import Inputs, Slots, Spec

# Shared code names the kernel dialect's columns.
_COLUMNS = {
    "input_shapes": "tensor_view_shapes",
    "output_shapes": "tensor_view_shapes",
    "input_dtypes": "tensor_dtypes",
    "output_dtypes": "tensor_dtypes",
    "manual_input_binaries": "manual_tensor_binaries",
}
_DRAWS = 16  # of random scalars, since some pairs are refused: a lower bound above an upper one


def read(row: Row, apis: Sequence[ForeignFunction], operators: Mapping[str, Operator]) -> Case:
    """The case by the first of `apis` whose contract can express the row."""
    row.spelled = {**row.spelled, **_COLUMNS}
    problems, warnings = [], row.warnings
    for api in apis:
        row.warnings = list(warnings)
        try:
            return _read(row, api, operators[api.op])
        except Problem as problem:
            problems.append(problem)
            # A function's own refusal of its attributes holds for every contract that it runs.
            if problem.status != Status.UNSUPPORTED and problem.column == "attributes":
                raise
    raise min(problems, key=lambda problem: problem.status == Status.UNSUPPORTED)


def positional(outline: Outline, op: Operator, scalars: Collection[str]) -> ForeignFunction:
    """The mapping for a function that takes the operator's inputs in order."""
    params = [
        Param(p.name, Role.TENSOR_LIST if p.many else Role.TENSOR, target=p.name) for p in op.inputs
    ]
    for output, slot in enumerate(outline.output_slots[: len(op.outputs)]):
        if slot in outline.updated_slots:
            params[slot] = dataclasses.replace(params[slot], output=output)
        else:
            params.insert(slot, Param(f"output {output}", Role.TENSOR, output=output))
    roles = dict.fromkeys(scalars, Role.SCALAR)
    others = outline.attrs.keys() - scalars
    roles |= {attr.name: Role.VALUE for attr in op.attrs if attr.name in others}
    params += [Param(name, roles[name], target=name, optional=may_be_null(name)) for name in roles]
    return ForeignFunction(outline.name, params, op=op.name)


def _given(row: Row, api: ForeignFunction, op: Operator) -> dict[str, Any]:
    """The row's values by their C names. Some rows write the kernel's name for a scalar."""
    given = attributes.given(row)
    names = [param.name for param in api.params]
    for param in api.params:
        if param.role is Role.SCALAR and param.target in given.keys() - names:
            given.setdefault(param.name, given.pop(param.target))
        if param.default is not None and given.get(param.name) is None:
            given[param.name] = param.default
    for key in given:
        if key not in names and key not in op.ignored:
            attributes.unknown(row, api.name, key, [name for name in names if name not in given])
    return given


def _read(row: Row, api: ForeignFunction, op: Operator) -> Case:
    given = _given(row, api, op)
    tensors = _tensors(row, api, given)
    outputs = [TensorDraft() for _ in op.outputs]
    written = [p for p in api.params if p.is_tensor and p.output is not None]
    slots = Alignment.as_written(written)
    for param, path in zip(written, draft.paths(row, "manual_golden_binaries", slots), strict=True):
        tensor = members(tensors[param.name])[0] or TensorDraft()
        assert param.output is not None
        outputs[param.output] = TensorDraft(
            tensor.shape, tensor.dtype, None, tensor.placement, path=path, blocks=tensor.blocks
        )
    _heed_dtypes(api, given, outputs)
    random = any(p.role is Role.SCALAR and p.name not in given for p in api.params)
    for attempt in range(_DRAWS if random else 1):
        inputs, attrs = _bind(row, api, op, tensors, given | _scalars(row, api, given, attempt))
        try:
            call = draft.plan(row, op, inputs, attrs, tuple(output.dtype for output in outputs))
            break
        except Problem as problem:
            if problem.column.endswith("_dtypes"):  # aclnn converts where a kernel cannot
                problem.status = Status.UNSUPPORTED
            elif _needs_broadcast(api, problem, inputs):
                cause = f"{api.name} may broadcast, but {op.name} does not: {problem.cause}"
                raise Problem(cause, problem.column, Status.UNSUPPORTED) from None
            if problem.column != "attributes" or not random or attempt == _DRAWS - 1:
                raise
    outputs = [x for x, count in zip(outputs, call.outputs.lengths, strict=True) if count]
    if len(call.outputs) != len(outputs):
        raise Problem("a list of outputs cannot be mapped", "api_name", Status.UNSUPPORTED)
    tolerances = draft.tolerances(row, Alignment.as_written(outputs))
    aliases = default_aliases(call) or _updated(api, op)
    case = draft.finish(row, op, call, inputs, outputs, aliases, attrs, tolerances)
    if not api.name.startswith("aclnn"):
        return case
    free = (p for p in api.params if not p.is_tensor and p.target is None and p.output is None)
    unmapped = {p.name: given[p.name] for p in free if given.get(p.name) is not None}
    if any(param.name == CUBE_MATH_TYPE and param.also for param in api.params):
        mode = unmapped[CUBE_MATH_TYPE] = int(unmapped.get(CUBE_MATH_TYPE, 0))
        case = case.with_conditions(cube_math=mode)
    api_row = ApiRow(
        _output_positions(api),
        tuple(i for i, tensor in enumerate(tensors.values()) if tensor is None),
        tuple(row.parse("scalar_dtypes", entries.words)),
        unmapped,
        _labels(row),
    )
    return case.with_origin(api_row=api_row)


def _labels(row: Row) -> tuple[str, ...]:
    slots = Alignment.as_written(row.parse("tensor_view_shapes", entries.shapes))
    labels = iter(slots.spread(row, "tensor_formats", entries.words))
    groups = ([next(labels) for _ in range(count)] for count in slots.counts)
    return tuple(str(next(iter(group), None) or "ND").strip().upper() for group in groups)


def _needs_broadcast(
    api: ForeignFunction, problem: Problem, inputs: Sequence[TensorDraft | None]
) -> bool:
    if api.strict_dtypes or not problem.cause.startswith("the shapes must be equal"):
        return False
    shapes = [each.shape[::-1] for each in inputs if each and each.shape]
    return all(len(set(sizes) - {1}) <= 1 for sizes in zip_longest(*shapes, fillvalue=1))


def _updated(api: ForeignFunction, op: Operator) -> dict[int, int]:
    """The input that each output of an aclnnInplace function replaces."""
    inputs = [part.name for part in op.inputs]
    return {
        param.output: inputs.index(param.target)
        for param in api.params
        if param.is_tensor and param.target and param.output is not None
    }


def _output_positions(api: ForeignFunction) -> tuple[int, ...]:
    tensors = (param for param in api.params if param.is_tensor)
    return tuple(i for i, param in enumerate(tensors) if param.output is not None)


def _tensors(row: Row, api: ForeignFunction, given: Mapping[str, Any]) -> dict[str, Any]:
    """A draft, a list of them or None for each tensor parameter."""
    params = [param for param in api.params if param.is_tensor]
    written = row.parse("tensor_view_shapes", entries.shapes)
    if len(written) != len(params):
        names = ", ".join(param.name for param in params)
        raise Problem(f"{len(written)} shapes for the tensors ({names})", "tensor_view_shapes")
    outputs = _output_positions(api)
    present = tuple(i for i in outputs if written[i] is not None)
    if output_slots(row, len(params)) not in ((), outputs, present):
        row.warn("output_tensor_indexes", f"the outputs of {api.name} are {outputs}")
    slots = Alignment.as_written(written)
    drafts = iter(_drafts(row, slots, slots.flatten(written), needed(written)))
    tensors = {}
    for param, count in zip(params, slots.counts, strict=True):
        group = [next(drafts) for _ in range(count)]
        many = param.role is Role.TENSOR_LIST
        if count > 1 and not many:
            raise Problem(f"{param.name} is one tensor, not a list", "tensor_view_shapes")
        for member, each in enumerate(group):
            if each and param.name in given:
                value = given[param.name]
                each.contents = (
                    attributes.member(param.name, value, member, count) if many else value
                )
        tensors[param.name] = group if many else group[0]
    return tensors


def _drafts(
    row: Row, slots: Alignment, shapes: list[Shape | None], needed: int
) -> list[TensorDraft | None]:
    names = slots.spread(row, "tensor_dtypes", entries.words, needed=needed, strict=True)
    if needed and not any(names):
        raise Problem("the tensors' dtypes must be given", "tensor_dtypes")
    labels = slots.spread(row, "tensor_formats", entries.words)
    ranges = slots.spread(row, "input_data_ranges", entries.ranges)
    paths = draft.paths(row, "manual_tensor_binaries", slots)
    storages, strides, offsets = (
        slots.spread(row, column, parser, needed=needed, strict=True)
        for column, parser in (
            ("tensor_storage_shapes", entries.shapes),
            ("tensor_view_strides", entries.shapes),
            ("tensor_view_offsets", entries.integers),
        )
    )
    drafts: list[TensorDraft | None] = []
    for i, shape in enumerate(shapes):
        if shape is None:
            drafts.append(None)
            continue
        blocks = formats.of_view(labels[i] or "ND", shape, storages[i])
        dtype = names[i] and dtypes.supported(names[i], "tensor_dtypes")
        placement = Placement.within(shape, None if blocks else storages[i], strides[i], offsets[i])
        if blocks and placement:
            cause = f"opconform has no views of a tensor in {blocks.format}"
            raise Problem(cause, "tensor_view_strides", Status.UNSUPPORTED)
        drafts.append(
            TensorDraft(
                shape,
                dtype,
                ranges[i],
                placement,
                None,
                paths[i],
                whole_storage=True,
                blocks=blocks,
            )
        )
    return drafts


def _scalars(
    row: Row, api: ForeignFunction, given: Mapping[str, Any], attempt: int
) -> dict[str, Any]:
    """Each aclScalar as its dtype holds it: drawn, unless the attributes name it."""
    params = [param for param in api.params if param.role is Role.SCALAR]
    slots = Alignment.as_written(params)
    names = slots.spread(row, "scalar_dtypes", entries.words)
    ranges = slots.spread(row, "scalar_data_ranges", entries.ranges)
    values = {}
    for i, (param, name, span) in enumerate(zip(params, names, ranges, strict=True)):
        dtype = dtypes.supported(name or "float32", "scalar_dtypes")
        if is_complex(dtype):
            raise Problem("no contract takes a complex scalar", "scalar_dtypes", Status.UNSUPPORTED)
        if param.name not in given and (name or not param.optional):
            seed = zlib.crc32(row.id.encode(errors="replace"))
            array = (span or Range()).draw((), dtype, np.random.default_rng([seed, i, attempt]))
        elif given.get(param.name) is None or dtype in ("float32", "float64"):
            continue  # the contract itself rounds to float32
        else:
            array = attributes.as_values(param.name, given[param.name], dtype).array
        if array.size != 1:
            raise Problem(f"{param.name} must be one number", "attributes")
        values[param.name] = widen(array).item()
    return values


def _heed_dtypes(
    api: ForeignFunction, values: Mapping[str, Any], outputs: Sequence[TensorDraft]
) -> None:
    """An aclDataType parameter must be the dtype of its output."""
    for param in api.params:
        value = values.get(param.name)
        if param.role is Role.DTYPE and param.output is not None and value is not None:
            value = param.conversion.to_contract(value, ())
            name = NUMBERED.get(value, value) if isinstance(value, int) else value
            dtype, output = dtypes.supported(str(name), "attributes"), outputs[param.output]
            if output.dtype not in (None, dtype):
                cause = f"{api.op} cannot convert to {dtype} on the way to its output"
                raise Problem(cause, "attributes", Status.UNSUPPORTED)
            output.dtype = dtype


def _check_fixed(api: ForeignFunction, values: Mapping[str, Any]) -> None:
    for param in api.params:
        value, wanted = values.get(param.name), param.fixed
        if None not in (value, wanted) and value not in (wanted, *param.also):
            allowed = " or ".join(map(str, (wanted, *param.also)))
            cause = f"{api.name} is {api.op} only if {param.name} is {allowed}, not {shown(value)}"
            raise Problem(cause, "attributes", Status.UNSUPPORTED)


def _implied(
    api: ForeignFunction, tensors: Mapping[str, Any], values: Mapping[str, Any]
) -> dict[str, Any]:
    """The attributes that follow from the rest of the row, if it is a call of this contract."""
    specs = {}
    for param in api.params:
        if param.role is not Role.TENSOR or not (tensor := tensors[param.name]):
            continue
        if param.target:
            specs[param.target] = Spec(tensor.shape, tensor.dtype)
        elif param.output is None:
            cause = f"{api.name} is {api.op} only without {param.name}"
            raise Problem(cause, "tensor_view_shapes", Status.UNSUPPORTED)
    try:
        return dict(api.implies(values, specs)) if api.implies else {}
    except Inexpressible as error:
        cause = f"{api.name} is {api.op} only {error}"
        raise Problem(cause, "tensor_view_shapes", Status.UNSUPPORTED) from None


def _bind(
    row: Row,
    api: ForeignFunction,
    op: Operator,
    tensors: Mapping[str, Any],
    values: Mapping[str, Any],
) -> tuple[Inputs[TensorDraft | None], dict[str, Any]]:
    """The contract's inputs and its attributes."""
    _check_fixed(api, values)
    inputs = {p.target: tensors[p.name] for p in api.params if p.is_tensor and p.target}
    main = members(inputs.get(op.inputs[0].name) if op.inputs else None)[0] or TensorDraft()
    if api.floats_only and "float" not in (main.dtype or ""):
        raise Problem(f"{api.name} is {op.name} for floats", "tensor_dtypes", Status.UNSUPPORTED)
    shape, converted = main.shape or (), _implied(api, tensors, values)
    for param in api.params:
        if param.is_tensor or param.target is None:
            continue
        if values.get(param.name) is None and not param.optional:
            status = Status.UNSUPPORTED if param.name in values else Status.INVALID
            raise Problem(f"{api.name} needs a value for {param.name}", "attributes", status)
        try:
            converted[param.target] = param.conversion.to_contract(values.get(param.name), shape)
        except Inexpressible as error:
            raise Problem(str(error), "attributes") from None
    attrs, contents = attributes.sort(row, op, converted)
    if api.all_axes:
        contents[api.all_axes] = tuple(range(len(shape)))
    for name, like in api.fillers.items():
        if model := inputs[like]:
            inputs[name] = TensorDraft(model.shape, model.dtype)
    inputs |= {name: TensorDraft(contents=value) for name, value in contents.items()}
    try:
        return Slots(op.inputs, [inputs.get(part.name) for part in op.inputs]), attrs
    except Refused as refused:
        raise Problem(str(refused), "tensor_view_shapes") from None
