"""`py:FILE.py`: one Python function per operator, named after it."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from opconform._backends.base import Ability, Backend, Invocation, Rejected, Unsupported
from opconform._modules import import_file, located
from opref._slots import group


class PythonBackend(Backend):
    abilities = Ability.HOST_MEMORY

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        if not self._path.is_file():
            raise FileNotFoundError("no such file")
        self._module = import_file(self._path)

    def run(self, call: Invocation) -> None:
        function = getattr(self._module, call.op.name, None)
        if not callable(function):
            raise Unsupported(f"{self._path.name} has no function {call.op.name}")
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
        except Exception as error:
            raise Rejected(located(error, self._path), getattr(error, "status", None)) from None
        if "out" not in parameters:
            _store(call, returned)


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # a built-in that does not say
        return {}


def _keywords(call: Invocation, parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """A function may leave out the attributes that it supports at their defaults only."""
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(call.attrs)
    if missing := call.changed_attrs() - parameters.keys():
        raise Unsupported(f"the function {call.op.name} has no parameter {min(missing)}")
    return {name: value for name, value in call.attrs.items() if name in parameters}


def _store(call: Invocation, returned: Any) -> None:
    """Copy the results into the guarded outputs, converting and broadcasting nothing."""
    parts = call.op.outputs
    nested = isinstance(returned, tuple) or (isinstance(returned, list) and len(parts) > 1)
    slots = list(returned) if nested and (len(parts) > 1 or not parts[0].many) else [returned]
    if returned is None or len(slots) != len(parts):
        names = ", ".join(part.name for part in parts)
        raise Rejected(f"the function must return {names}, or take `out` and fill it")
    copies = []  # a result may be a view of an input that an earlier output replaces
    for part, slot, wanted in zip(parts, slots, group(parts, call.outputs), strict=True):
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
