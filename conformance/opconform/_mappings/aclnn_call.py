"""Follows an aclnn function's record from a contract's call to the function's arguments."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CParam, CType
from opconform._mappings.conversions import Inexpressible, LibraryLacks
from opconform._model.defaults import defaults
from opref import Operator
from opref.dtypes import Array, Shape, is_float, widen
from opref.spec import Call, Slots

# Each with the position of its parameter.
_Dtypes: TypeAlias = frozenset[tuple[int, str]]


class Tensors(NamedTuple):
    """A tensor argument, as flat positions among a call's inputs or outputs; none for NULL."""

    side: Literal["inputs", "outputs"]
    positions: tuple[int, ...]


def arguments(
    api: AclnnFunction, op: Operator, call: Call, inputs: Sequence[Array | None]
) -> list[Any]:
    """What to pass for each of `api.params`, or `Inexpressible` if `api` cannot make the call.

    That is `Tensors` for a tensor or a list, a dtype's name for an aclDataType, None for NULL, and
    otherwise a Python value. A tensor that is updated in place is given as the input.

    The call may be invalid. It is then expressible only if the function must refuse it as well.
    """
    places: dict[str, list[int]] = {part.name: [] for part in op.inputs}
    for position, part in enumerate(call.inputs.parts):
        if part.many or inputs[position] is not None:
            places[part.name].append(position)
    arrays = {name: x for name, at in places.items() for i in at if (x := inputs[i]) is not None}
    shape = call.inputs[0].shape if call.inputs[0] else ()
    _check_grouping(api, call)
    _check_dtypes(api, op, call)
    _check_omissions(api, op, call, arrays, shape)
    found: list[Any] = []
    for param in api.params:
        if param.is_tensor and param.target:
            found.append(Tensors("inputs", tuple(places[param.target])))
        elif param.output is not None:
            at = tuple(i for i, (slot, _) in enumerate(call.outputs.places) if slot == param.output)
            found.append(Tensors("outputs", at) if param.is_tensor else call.outputs[at[0]].dtype)
        elif param.target is None:
            found.append(param.fixed)
        else:
            is_input = param.target in places
            value = _by_value(op, param, arrays, shape) if is_input else _attribute(param, call)
            found.append(None if value is None else _converted(param, value, shape))
    return found


def _check_grouping(api: AclnnFunction, call: Call) -> None:
    given = {part.name for part, spec in zip(call.inputs.parts, call.inputs, strict=True) if spec}
    # A tensor that is updated cannot be passed as an input alone.
    required = {p.output for p in api.params if not p.optional or p.target in given}
    outputs = enumerate(call.outputs.parameters)
    needed = [part.name for i, part in outputs if i in required or part.only_with in given]
    if omitted := [name for name in call.outputs.omitted if name in needed]:
        raise Inexpressible(f"{api.name} is not known to do without the output {omitted[0]}")
    if not call.inputs.is_even:
        raise Inexpressible(f"{api.name} is not known to take lists of different lengths")


def _check_dtypes(api: AclnnFunction, op: Operator, call: Call) -> None:
    if api.floats_only and call.inputs[0] and not is_float(call.inputs[0].dtype):
        raise Inexpressible(f"{api.name} is {op.name} for floats only")
    dtypes = _dtypes(call.inputs), _dtypes(call.outputs)
    if not api.strict_dtypes and not _is_declared(op, *dtypes):
        raise Inexpressible(f"{api.name} may convert dtypes that {op.name} refuses")


@functools.lru_cache(4096)
def _is_declared(op: Operator, inputs: _Dtypes, outputs: _Dtypes) -> bool:
    return any(
        all(each.inputs[i] == dtype for i, dtype in inputs)
        and all(each.outputs[i] == dtype for i, dtype in outputs)
        for each in op.signatures
    )


def _dtypes(side: Slots[Any, Any]) -> _Dtypes:
    return frozenset((i, x.dtype) for (i, _), x in zip(side.places, side, strict=True) if x)


def _check_omissions(
    api: AclnnFunction, op: Operator, call: Call, arrays: Mapping[str, Array], shape: Shape
) -> None:
    """Whatever the function lacks must be absent from the call, or make no difference."""
    implied = api.implied
    passed = {param.target for param in api.params if param.target}.union(api.irrelevant, implied)
    # A plug-in may have replaced the contract for which the record was written.
    if unknown := passed.difference((part.name for part in op.inputs), call.attrs):
        raise Inexpressible(f"{api.name} is mapped to another {op.name}, with a {min(unknown)}")
    if extra := arrays.keys() - passed:
        raise Inexpressible(f"{api.name} has no parameter for the input {min(extra)}")
    if absent := {*api.nullable, *implied} - arrays.keys():
        raise Inexpressible(f"{api.name} does not need {min(absent)}")
    for attr in op.attrs:
        if attr.name not in passed and call.attrs[attr.name] != defaults(op)[attr.name]:
            raise Inexpressible(f"{api.name} cannot set {attr.name}")
    if api.all_axes and arrays[api.all_axes].size != len(shape):
        raise Inexpressible(f"{api.name} reduces every axis")
    for name, like in api.fillers.items():
        if like in arrays and arrays[name].shape != arrays[like].shape:
            raise Inexpressible(f"{api.name} has no {name}, so it cannot differ from {like}")


def _converted(param: CParam, value: Any, shape: Shape) -> Any:
    try:
        return param.conversion.to_function(value, shape)
    except LibraryLacks as lack:
        raise Inexpressible(f"aclnn {lack}") from None


def _attribute(param: CParam, call: Call) -> Any:
    value = call.attrs[str(param.target)]
    if value is None and not (param.optional and param.type.is_pointer):
        raise Inexpressible(f"{param.name} needs a value, and the call leaves out {param.target}")
    return value


def _by_value(op: Operator, param: CParam, arrays: Mapping[str, Array], shape: Shape) -> Any:
    """An input of the contract that the function takes as a number or a list of them."""
    part = next(part for part in op.inputs if part.name == param.target)
    if (array := arrays.get(part.name)) is None:
        if part.optional:
            return 0  # the only optional input that aclnn takes by value is threshold_v2's
        if not param.type.is_pointer:
            raise Inexpressible(f"{param.name} is passed by value, so it cannot be NULL")
        return None
    if param.type is CType.INT_ARRAY:
        return tuple(array.ravel().tolist())
    if param.type is CType.SCALAR_LIST:
        if array.ndim != 1:
            raise Inexpressible(f"{param.name} is a list, not a tensor of shape {array.shape}")
        return widen(array).tolist()
    # Even one element can broadcast the result to a higher rank.
    most_axes = max(len(shape), 1) if part.const else len(shape)
    is_number = array.size > 0 if part.scalar else array.size == 1 and array.ndim <= most_axes
    if not is_number:
        raise Inexpressible(f"{param.name} is one number, not a tensor of shape {array.shape}")
    return widen(array[(slice(1),) * array.ndim + (...,)]).item()
