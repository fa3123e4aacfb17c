"""Rows that name a PyTorch function. They become cases of its contract, for any backend."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opconform._casefiles.cells import attributes, entries
from opconform._casefiles.dialects import aclnn
from opconform._casefiles.dialects.outline import output_slots
from opconform._casefiles.row import Problem, Row, shown
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.records import Param, Role
from opconform._mappings.registry import registry
from opconform._model.case import Case
from opconform._model.result import Status
from opref import Operator

_ON_IMAGES = re.compile(r"(?:conv|conv_transpose|pool)(?P<axes>[123])d(?:_with_indices)?$")


@functools.cache
def functions() -> Mapping[str, Sequence[TorchFunction]]:
    """The records, under every name by which a row can call them."""
    found = defaultdict(list)
    for record in registry().pytorch:
        for name in record.row_names():
            found[name].append(record)
    return dict(found)


def read(row: Row, name: str, operators: Mapping[str, Operator]) -> Case:
    """The case by the first of the function's records that fits the row."""
    given = {key: value for key, value in attributes.given(row).items() if value is not None}
    in_place = name.endswith("_") or bool(given.pop("inplace", False))
    shapes = row.parse("tensor_view_shapes", entries.shapes)
    count = len(shapes)
    _check_image(name, next(iter(shapes), None))
    outs = () if in_place else output_slots(row, count)
    calls, lacks = [], []
    for function in functions()[name]:
        try:
            params = _tensors(function, operators[function.op], count, outs)
            params += _keywords(row, function, given)
        except Problem as problem:
            lacks.append(problem)
        else:
            calls.append(replace(function, name=name, params=params))
    if not calls:
        lack = min(lacks, key=lambda problem: problem.column != "attributes")
        raise Problem(f"{name} {lack.cause}", lack.column, Status.UNSUPPORTED)
    if in_place:
        row.cells = {key: text for key, text in row.cells.items() if key != "output_tensor_indexes"}
    case = aclnn.read(row, calls, operators)
    if not in_place:
        return case
    first = next(call for call in calls if call.op == case.op).params[0]
    names = [part.name for part in case.inputs.parts]
    return _over_input(case, name, names.index(str(first.target)))


def _check_image(name: str, shape: Any) -> None:
    """A contract may take any number of axes, where PyTorch's name fixes it."""
    if not (match := _ON_IMAGES.search(name)) or not isinstance(shape, tuple):
        return
    if len(shape) == (rank := int(match["axes"]) + 2) - 1:
        cause = f"{name} has a contract only with a batch axis: write {(1, *shape)}"
        raise Problem(cause, "tensor_view_shapes", Status.UNSUPPORTED)
    if len(shape) != rank:
        raise Problem(f"{name} takes images of rank {rank}, not {shape}", "tensor_view_shapes")


def _tensors(function: TorchFunction, op: Operator, count: int, outs: Sequence[int]) -> list[Param]:
    """The parameters for the row's `count` tensors, of which those at `outs` are written to."""
    tensors = [param for param in function.params if param.is_tensor]
    needed = sum(not param.optional for param in tensors)
    if len(outs) > 1 or not needed <= count - len(outs) <= len(tensors):
        names = ", ".join(f"{p.target}?" if p.optional else str(p.target) for p in tensors)
        raise Problem(f"is {op.name} for the tensors ({names})", "tensor_view_shapes")
    # A plug-in that replaces the contract may call its inputs something else.
    pairs = zip(registry().operators[op.name].inputs, op.inputs, strict=False)
    renamed: dict[str | None, str] = {bundled.name: part.name for bundled, part in pairs}
    params = [replace(p, target=renamed.get(p.target)) for p in tensors[: count - len(outs)]]
    for slot in outs:
        params.insert(slot, Param("out", Role.TENSOR, output=0))
    return params


def _keywords(row: Row, function: TorchFunction, given: Mapping[str, Any]) -> list[Param]:
    """An unknown keyword is not dropped, as in a kernel row: it changes what PyTorch computes."""
    keywords = {param.name: param for param in function.params if not param.is_tensor}
    for key, param in keywords.items():
        if param.fixed is not None and given.get(key, param.default) != param.fixed:
            raise Problem(f"is {function.op} only if {key} is {param.fixed!r}", "attributes")
    if extra := given.keys() - keywords:
        raise Problem(f"is {function.op} only without {shown(min(extra))}", "attributes")
    for key, param in keywords.items():
        if given.get(key, param.default) is None and not param.optional:
            raise Problem(f"is {function.op} only if {key} is given", "attributes")
    without_effect = attributes.given(row).keys() - keywords  # `inplace`, and those set to None
    return [*keywords.values(), *(Param(key, Role.VALUE) for key in without_effect)]


def _over_input(case: Case, name: str, position: int) -> Case:
    first, output = case.inputs[position], case.outputs[0]
    if first is None or (first.shape, first.dtype) != (output.shape, output.dtype):
        cause = f"{name} cannot replace its first tensor by {output.dtype} {output.shape}"
        raise Problem(cause, "tensor_view_shapes", Status.UNSUPPORTED)
    return case.with_call(aliases={0: position}).changed({})
