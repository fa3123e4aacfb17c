"""`py:FILE.py`: one Python function per operator, named after it."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from opconform._backends.base import (
    Ability,
    Invocation,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.kernels import UserFunction, UserFunctions
from opconform._backends.returned import store
from opref import Operator


class PythonBackend(TakesEncoded):
    abilities = Ability.HOST_MEMORY

    def __init__(self, source: str | UserFunctions) -> None:
        self._functions = UserFunctions.in_file(source) if isinstance(source, str) else source

    @classmethod
    def of(cls, functions: Mapping[str, UserFunction]) -> Self:
        """From functions in memory, by the names of their operators."""
        return cls(UserFunctions.in_memory(functions))

    def lacks(self, op: Operator) -> str | None:
        return self._functions.missing(op.name) if self._functions.get(op.name) is None else None

    def run(self, call: Invocation) -> None:
        function = self._functions.get(call.op.name)
        if function is None:
            raise Unsupported(self._functions.missing(call.op.name))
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
            raise self._functions.answer(error, call.op.name, _advice(call, parameters)) from None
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
