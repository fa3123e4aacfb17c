"""`py:FILE.py`: one Python function per operator, named after it."""

import copy
import inspect
from pathlib import Path
from typing import Any

import numpy as np

from opconform._backends.base import (
    Ability,
    Invocation,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.raised import is_skip, status_of
from opconform._backends.returned import store
from opconform._model.excerpts import excerpt
from opconform._model.user_code import import_file, located
from opref import Operator


class PythonBackend(TakesEncoded):
    abilities = Ability.HOST_MEMORY

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        if not self._path.is_file():
            raise FileNotFoundError("no such file")
        self._module = import_file(self._path, by_own_name=True)

    def lacks(self, op: Operator) -> str | None:
        if callable(getattr(self._module, op.name, None)):
            return None
        return f"{self._path.name} has no function {op.name}"

    def run(self, call: Invocation) -> None:
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        function = getattr(self._module, call.op.name)
        parameters = _parameters(function)
        keywords = {name: _unshared(value) for name, value in _keywords(call, parameters).items()}
        # Views of its own, since the function may change an array's shape, dtype or flags.
        views = {buffer: buffer.array.view() for buffer in (*call.inputs, *call.outputs) if buffer}
        if "out" in parameters:
            outputs = call.outputs.like(views[buffer] for buffer in call.outputs).nested
            keywords["out"] = tuple(outputs) if len(outputs) > 1 else outputs[0]
        arrays = call.inputs.like(views[buffer] if buffer else None for buffer in call.inputs)
        try:
            with np.errstate(all="ignore"):
                returned = function(*arrays.nested, **keywords)
        except BaseException as error:
            if isinstance(error, NotImplementedError) or is_skip(error):
                reason = excerpt(error) or f"{call.op.name} does not implement this"
                raise Unsupported(reason) from None
            message = located(error, self._path) + _advice(call, parameters)
            raise Rejected(message, status_of(error)) from None
        if "out" not in parameters:
            try:
                store(call, returned)
            except Rejected as error:
                raise Rejected(f"{error}{_advice(call, parameters)}") from None


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # a built-in that does not say
        return {}


def _keywords(call: Invocation, parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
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


def _advice(call: Invocation, parameters: dict[str, inspect.Parameter]) -> str:
    """Names the conventions that habit gets wrong, since such a call fails far from its cause."""
    lists = [part.name for part in call.op.inputs if part.many]
    if lists and any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
        return f" (the list {lists[0]} arrives as one argument, not spread over *args)"
    if "out" in parameters and len(call.op.outputs) > 1:
        return f" (out is the tuple of {', '.join(part.name for part in call.op.outputs)})"
    return ""
