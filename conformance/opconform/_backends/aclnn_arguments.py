"""Turns an invocation into an aclnn function's arguments, by its record or by the header alone."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opconform._backends.base import Invocation
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.aclnn_call import Tensors, arguments
from opconform._mappings.c_params import CType, may_be_null
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.registry import aclnn_functions
from opconform._memory.buffers import Buffer
from opconform._model.case import ApiRow
from opconform._model.dtype_names import NAMES
from opconform._model.errors import hint
from opconform._model.layouts import dense_strides
from opnative.aclnn import AclFunction, AclMemory, AclParameter, AclTensor, Unavailable
from opref.dtypes import DTYPES, Array, cast_to, round_to
from opref.spec import Call, Spec

_TENSOR_TYPES = (CType.TENSOR, CType.TENSOR_LIST)


@functools.cache
def candidates(op: str, named: str | None) -> tuple[AclnnFunction, ...]:
    """The known ways to run `op`. A row that names an aclnn function gets no other."""
    records = [api for api in aclnn_functions() if api.op == op]
    if named and named.startswith("aclnn"):
        return tuple(api for api in records if api.name == named)
    return tuple(api for api in records if not (api.only_if_named or api.other_kernel))


def check_signature(api: AclnnFunction, function: AclFunction) -> None:
    """A parameter may be renamed, but not retyped, nor take a name that belongs elsewhere."""
    listed = tuple(AclParameter(param.type, param.name) for param in api.params)
    if listed == function.parameters:
        return
    names: set[str | None] = {param.name for param in api.params}
    if not api.assumed:  # or nobody has compared the header's x and y with the contract's
        names.update(param.target for param in api.params)
    if len(listed) != len(function.parameters) or any(
        found.type != param.type or found.name in names - {param.name, param.target}
        for param, found in zip(api.params, function.parameters, strict=True)
    ):
        raise Unavailable(
            f"{function.header} declares {function}, which was not called: "
            f"{api.op} is known to run as ({', '.join(map(str, listed))})"
        )


def by_record(api: AclnnFunction, call: Invocation) -> list[Any]:
    outputs = call.outputs.like(
        Spec(buffer.tensor.shape, buffer.tensor.dtype) for buffer in call.outputs
    )
    inputs = [buffer.array if buffer else None for buffer in call.inputs]
    values = arguments(
        api, call.op, Call(call.inputs.like(input_specs(call)), outputs, call.attrs), inputs
    )
    dtypes = _scalar_dtypes(call.api_row)
    for i, (param, value) in enumerate(zip(api.params, values, strict=True)):
        if isinstance(value, Tensors):
            buffers = call.inputs if value.side == "inputs" else call.outputs
            tensors = [_tensor(buffers[position]) for position in value.positions]
            values[i] = tensors if param.type is CType.TENSOR_LIST else next(iter(tensors), None)
        elif param.type is CType.SCALAR:
            values[i] = _scalar(value, next(dtypes))
        elif param.type is CType.SCALAR_LIST:
            values[i] = _scalars(value, next(dtypes))
        elif call.api_row:
            values[i] = call.api_row.unmapped.get(param.name, value)
    return values


def by_header(function: AclFunction, call: Invocation, row: ApiRow) -> list[Any]:
    """For a function with no record: tensors in the row's order, the rest by their C names."""
    slots = _slots(function, call, row)
    values: list[Any] = []
    dtypes = _scalar_dtypes(row)
    for parameter in function.parameters:
        if parameter.type not in _TENSOR_TYPES:
            values.append(_attribute(function, parameter, call, dtypes))
        elif isinstance(slot := slots.pop(0), list):
            values.append(list(map(_tensor, slot)))
        else:
            values.append(_tensor(slot))
    return values


def _slots(function: AclFunction, call: Invocation, row: ApiRow) -> list[Any]:
    """A buffer, a list of them or None for each tensor parameter."""
    slots: list[Any] = list(call.inputs.nested)
    outputs = zip(row.outputs, call.op.outputs, call.outputs.nested, strict=True)
    fresh = {position: slot for position, part, slot in outputs if not part.updates}
    for position, slot in fresh.items():
        slots.insert(position, None if position in row.absent else slot)
    declared = [p for p in function.parameters if p.type in _TENSOR_TYPES]
    if len(slots) != len(declared) or any(
        slot is not None and isinstance(slot, list) != (p.type == CType.TENSOR_LIST)
        for slot, p in zip(slots, declared, strict=True)
    ):
        raise Inexpressible(f"the row's tensors do not fit {function} in {function.header}")
    for i, parameter in enumerate(declared):
        if parameter.name.endswith("Ref") and (i in fresh or i not in row.outputs):
            raise Inexpressible(f"{parameter.name} is updated: add {i} to output_inplace_indexes")
    return slots


def memory_of(buffer: Buffer) -> AclMemory:
    return AclMemory(buffer.raw, buffer.start)


def input_specs(call: Invocation) -> tuple[Spec | None, ...]:
    return tuple(Spec(x.tensor.shape, x.tensor.dtype, x.array) if x else None for x in call.inputs)


def _tensor(buffer: Buffer | None) -> AclTensor | None:
    if buffer is None:
        return None
    shape, view = buffer.tensor.shape, buffer.tensor.view if buffer.tensor.size else None
    strides, storage = (view.strides, (view.storage,)) if view else (dense_strides(shape), shape)
    return AclTensor(memory_of(buffer), buffer.tensor.dtype, shape, strides, buffer.offset, storage)


def _attribute(
    function: AclFunction, parameter: AclParameter, call: Invocation, dtypes: Iterator[Any]
) -> Any:
    value = call.attrs.get(parameter.name)
    if value is None and not (may_be_null(parameter.name) and "*" in parameter.type):
        raise Inexpressible(f"{function.name} needs {parameter.name} among the row's attributes")
    if parameter.type == CType.SCALAR:
        return _scalar(value, next(dtypes))
    if parameter.type == CType.SCALAR_LIST:
        return _scalars(value, next(dtypes))
    if parameter.type == CType.DTYPE and isinstance(value, str):
        return _dtype(value)
    return value


def _scalar_dtypes(row: ApiRow | None) -> Iterator[Any]:
    """One for each scalar parameter, or None. A single entry stands for all."""
    given = row.scalar_dtypes if row else ()
    return itertools.chain(given, itertools.repeat(given[0] if len(given) == 1 else None))


def _scalars(values: Any, dtypes: Any) -> list[Array | None] | None:
    each = dtypes if isinstance(dtypes, list | tuple) else itertools.repeat(dtypes)
    return None if values is None else list(map(_scalar, np.ravel(values).tolist(), each))


def _scalar(value: Any, dtype: Any) -> Array | None:
    """Without a dtype, a float is a float32 if that holds it, as the contract's attributes are."""
    if value is None:
        return None
    if not isinstance(value, int | float):
        raise Inexpressible(f"an aclScalar cannot hold {value!r:.60}")
    if dtype:
        return np.asarray(cast_to(value, _dtype(dtype)))
    single = np.asarray(round_to(value, "float32"))
    exact = isinstance(value, float) and (single.item() == value or math.isnan(value))
    return single if exact else np.asarray(value)


def _dtype(name: Any) -> str:
    """The dtype that a row means by `name`."""
    text = str(name)
    dtype = NAMES.get(text) or NAMES.get(text.strip().lower())
    if dtype is None:
        raise Inexpressible(f"unknown dtype {text!r:.60}{hint(text, NAMES)}")
    if dtype not in DTYPES:
        raise Inexpressible(f"opconform has no dtype {dtype}")
    return dtype
