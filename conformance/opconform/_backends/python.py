"""`py:FILE.py`: one Python function per operator, named after it."""

import contextlib
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from opconform._backends.base import (
    Ability,
    Invocation,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.convention import Parameters, advice, arguments, parameters_of
from opconform._backends.kernels import UserFunction, UserFunctions
from opconform._backends.returned import store
from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._backends.unpacked import PACKED, is_packed, packed_specs, repack, unpacked
from opconform._model.case import Case
from opconform._model.storage import PLAIN
from opref import Operator

_FOR_TENSORS = ' (if it takes PyTorch\'s tensors, use arrays="torch" or --backend torchfn:)'


class PythonBackend(TakesEncoded):
    abilities = Ability.HOST_MEMORY
    timed_part = "the Python function, with whatever it allocates"

    def __init__(self, source: str | UserFunctions) -> None:
        self._functions = UserFunctions.in_file(source) if isinstance(source, str) else source

    @classmethod
    def of(cls, functions: Mapping[str, UserFunction]) -> Self:
        """From functions in memory, by the names of their operators."""
        return cls(UserFunctions.in_memory(functions))

    def lacks(self, op: Operator) -> str | None:
        return self._functions.missing(op.name) if self._functions.get(op.name) is None else None

    def admit(self, case: Case) -> None:
        """A file may be older than a contract, and have a helper of its name."""
        if case.options.unasked:
            inputs = [part.name for part in case.inputs.parameters if not part.optional]
            if self._functions.may_be_helper(case.op, inputs):
                raise Unsupported(
                    f"{case.op} is taken for a helper; if it is a kernel, add --op {case.op}, "
                    f"or define it as {case.op}({', '.join([*inputs, '...'])})"
                )

    def run(self, call: Invocation) -> None:
        returned, parameters = self._call(call, operator.call)
        if "out" not in parameters:
            try:
                store(call, returned)
            except Rejected as error:
                raise Rejected(f"{error}{advice(call, parameters)}") from None

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        yield lambda: self._call(call, seconds_of)[0]

    def _call(self, call: Invocation, make: Callable[[Any], Any]) -> tuple[Any, Parameters]:
        """What `make` gives for the function with its arguments bound, and its parameters."""
        function = self._functions.get(call.op.name)
        if function is None:
            raise Unsupported(self._functions.missing(call.op.name))
        parameters = parameters_of(function)
        # Views of its own, since the function may change an array's shape, dtype or flags.
        views = {buffer: buffer.array.view() for buffer in (*call.inputs, *call.outputs) if buffer}
        takes_bytes = PACKED in parameters and PACKED not in call.attrs
        if not takes_bytes and any(buffer.tensor.format != PLAIN for buffer in views):
            raise Unsupported(f"a blocked tensor needs a function with the parameter {PACKED}")
        copies = {} if takes_bytes else {b: unpacked(b) for b in views if is_packed(b)}
        views |= {buffer: copy.view() for buffer, copy in copies.items()}
        inputs, keywords = arguments(call, parameters, views)
        if takes_bytes:
            keywords[PACKED] = packed_specs(call)
        try:
            with np.errstate(all="ignore"):
                result = make(partial(function, *inputs, **keywords))
        except BaseException as error:
            hint = _FOR_TENSORS if _wants_tensors(error) else advice(call, parameters)
            raise self._functions.answer(error, call.op.name, hint) from None
        repack(copies.items())
        return result, parameters


def _wants_tensors(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        return isinstance(error.obj, np.ndarray) and hasattr(tensor, error.name or "")
    return isinstance(error, TypeError) and "Tensor" in str(error) and "ndarray" in str(error)
