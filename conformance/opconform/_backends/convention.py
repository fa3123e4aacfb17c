"""How a user's function is called with a contract's own parameters, whatever its kind of array."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from opconform._backends.base import Invocation, Unsupported
from opconform._memory.buffers import Buffer

Parameters: TypeAlias = Mapping[str, inspect.Parameter]


def parameters_of(function: Callable[..., Any]) -> Parameters:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # a built-in that does not say
        return {}


def arguments(
    call: Invocation, parameters: Parameters, views: Mapping[Buffer, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The inputs in order, and as keywords the attributes, and `out` if the function takes it."""
    keywords = {name: _unshared(value) for name, value in _attributes(call, parameters).items()}
    if "out" in parameters:
        outputs = call.outputs.like(views[buffer] for buffer in call.outputs).nested
        keywords["out"] = tuple(outputs) if len(outputs) > 1 else outputs[0]
    inputs = call.inputs.like(views[buffer] if buffer else None for buffer in call.inputs)
    return list(inputs.nested), keywords


def _attributes(call: Invocation, parameters: Parameters) -> dict[str, Any]:
    """The attributes that the function takes. Any other must have its default."""
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(call.attrs)
    # CANN passes the length of a list as N, which a Python list knows itself.
    count = {"N"} if any(part.many for part in call.op.inputs) else set()
    if missing := call.changed_attrs() - parameters.keys() - count:
        raise Unsupported(f"the function {call.op.name} has no parameter {min(missing)}")
    return {name: value for name, value in call.attrs.items() if name in parameters}


def _unshared(value: Any) -> Any:
    """A copy of an attribute, so that the function cannot change what the reference reads."""
    return value if isinstance(value, int | float | str) else copy.deepcopy(value)


def advice(call: Invocation, parameters: Parameters) -> str:
    """Names the conventions that habit gets wrong, since such a call fails far from its cause."""
    lists = [part.name for part in call.op.inputs if part.many]
    if lists and any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
        return f" (the list {lists[0]} arrives as one argument, not spread over *args)"
    kinds = [p.kind for p in parameters.values() if p.name != "out" and p.name not in call.attrs]
    is_fixed = parameters and inspect.Parameter.VAR_POSITIONAL not in kinds
    if call.op.derived and is_fixed and len(kinds) < len(call.op.inputs):
        return f" (it is given {', '.join(part.name for part in call.op.inputs)}, in that order)"
    if "out" in parameters and len(call.op.outputs) > 1:
        return f" (out is the tuple of {', '.join(part.name for part in call.op.outputs)})"
    return ""
