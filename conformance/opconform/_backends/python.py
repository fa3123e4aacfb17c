"""`py:FILE.py`: one Python function per operator, named after it."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from opconform._backends.base import Ability, Backend, Invocation, Rejected, Unsupported
from opconform._modules import import_file, located
from opref import Operator
from opref._parts import Output
from opref._slots import group


class PythonBackend(Backend):
    abilities = Ability.HOST_MEMORY

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        if not self._path.is_file():
            raise FileNotFoundError("no such file")
        self._module = import_file(self._path)

    def lacks(self, op: Operator) -> str | None:
        if callable(getattr(self._module, op.name, None)):
            return None
        return f"{self._path.name} has no function {op.name}"

    def run(self, call: Invocation) -> None:
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        function = getattr(self._module, call.op.name)
        parameters = _parameters(function)
        keywords = _keywords(call, parameters)
        if "out" in parameters:
            outputs = group(call.op.outputs, [buffer.array for buffer in call.outputs])
            keywords["out"] = tuple(outputs) if len(outputs) > 1 else outputs[0]
        arrays = [buffer.array if buffer else None for buffer in call.inputs]
        try:
            with np.errstate(all="ignore"):
                returned = function(*group(call.op.inputs, arrays), **keywords)
        except NotImplementedError as error:
            raise Unsupported(str(error) or f"{call.op.name} does not implement this") from None
        except (Exception, SystemExit) as error:
            message = located(error, self._path) + _advice(call, parameters)
            raise Rejected(message, getattr(error, "status", None)) from None
        if "out" not in parameters:
            try:
                _store(call, returned)
            except Rejected as error:
                raise Rejected(f"{error}{_advice(call, parameters)}") from None


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # a built-in that does not say
        return {}


def _keywords(call: Invocation, parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """A function may leave out the attributes that it supports at their defaults only."""
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(call.attrs)
    # CANN passes the length of a list as N, which a Python list knows itself.
    count = {"N"} if any(part.many for part in call.op.inputs) else set()
    if missing := call.changed_attrs() - parameters.keys() - count:
        raise Unsupported(f"the function {call.op.name} has no parameter {min(missing)}")
    return {name: value for name, value in call.attrs.items() if name in parameters}


def _advice(call: Invocation, parameters: dict[str, inspect.Parameter]) -> str:
    """Names the conventions that habit gets wrong, since such a call fails far from its cause."""
    lists = [part.name for part in call.op.inputs if part.many]
    if lists and any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
        return f" (the list {lists[0]} arrives as one argument, not spread over *args)"
    if "out" in parameters and len(call.op.outputs) > 1:
        return f" (out is the tuple of {', '.join(part.name for part in call.op.outputs)})"
    return ""


def _due(call: Invocation, returned: Any) -> list[tuple[Output, Any]]:
    """The outputs that the function returns. State that it updates in place may be left out."""
    every = list(zip(call.op.outputs, group(call.op.outputs, call.outputs), strict=True))
    fresh = [
        (part, slot)
        for part, slot in every
        if not part.updates or any(b not in call.inputs for b in (slot if part.many else [slot]))
    ]
    return every if len(_slots(returned, every)) == len(every) else fresh


def _slots(returned: Any, due: list[tuple[Output, Any]]) -> list[Any]:
    """One item for each output. A sequence of arrays is one item where a list is due first."""
    if not isinstance(returned, list | tuple):
        return [] if returned is None else [returned]
    if due and due[0][0].many:
        return list(returned) if returned and isinstance(returned[0], list | tuple) else [returned]
    return list(returned) if isinstance(returned, tuple) or len(due) > 1 else [returned]


def _store(call: Invocation, returned: Any) -> None:
    """Copy the results into the guarded outputs, converting and broadcasting nothing."""
    outputs = _due(call, returned)
    slots = _slots(returned, outputs)
    if len(slots) != len(outputs):
        names = ", ".join(part.name for part in call.op.outputs)
        raise Rejected(f"the function must return {names}, or take `out` and fill it")
    copies = []  # a result may be a view of an input that an earlier output replaces
    for (part, wanted), slot in zip(outputs, slots, strict=True):
        if part.many and (not isinstance(slot, list | tuple) or len(slot) != len(wanted)):
            raise Rejected(f"{part.name} must be a list of {len(wanted)} arrays")
        for value, buffer in zip(slot, wanted, strict=True) if part.many else [(slot, wanted)]:
            array, due = np.asarray(value).copy(), buffer.array
            if (array.dtype, array.shape) != (due.dtype, due.shape):
                raise Rejected(
                    f"{part.name} is {array.dtype} {array.shape}, not {due.dtype} {due.shape}"
                )
            copies.append((due, array))
    for due, array in copies:
        due[...] = array
