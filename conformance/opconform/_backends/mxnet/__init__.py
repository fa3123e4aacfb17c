"""`mxnet:FILE.so`: the operators of libmxnet.so, through its C API."""

import contextlib
import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opconform._backends import blindness
from opconform._backends.base import Backend, Invocation, Rejected, Unsupported
from opconform._backends.spelling import ByParams, entry_for, no_entry, spell
from opconform._backends.stopwatch import Stopwatch
from opconform._mappings.mxnet import MXNetCall, MXNetOperator, MXNetRespelling
from opconform._mappings.registry import registry
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opconform._model.tensor import Tensor
from opnative import NativeError
from opnative.mxnet import MXNetLibrary
from opref import Operator
from opref.dtypes import DTYPES

# How MXNet says that it lacks a dtype or a rank.
_LACKS = re.compile(
    r"Unknown type enum|only support|(does not|do not|doesn't) support|valid values are"
    r"|Too many (reduction axes|broadcast dimensions)|MAX_DIM|at most \d dimensions",
    re.IGNORECASE,
)


def _entry(record: MXNetOperator) -> MXNetRespelling:
    def call(tensors: list[Any], keywords: dict[str, Any], out: Any) -> MXNetCall:
        return MXNetCall(record.name, *tensors, out=out, **keywords)

    if record.respell:
        return partial(record.respell, record.name)
    return ByParams(record, registry().operators[record.op], call)


TABLE = {record.op: _entry(record) for record in registry().mxnet}


class MXNetBackend(Backend):
    timed_part = "each operator of the call, from its dispatch until MXNet's engine is idle"

    def __init__(self, path: str) -> None:
        self._library = MXNetLibrary(path)

    def describe(self) -> str:
        return f"MXNet {self._library.version()}"

    def lacks(self, op: Operator) -> str | None:
        return no_entry("MXNet", TABLE, op.name)

    def admit(self, case: Case) -> None:
        entry_for("MXNet", TABLE, case.op)
        for tensor in case.tensors:
            if DTYPES[tensor.dtype].mxnet is None:
                raise Unsupported(f"MXNet has no {tensor.dtype}")
            if not _is_dense(tensor):  # making it so would test numpy's strides
                raise Unsupported("MXNet has no strides")

    def run(self, call: Invocation) -> None:
        with self._steps(call) as steps:
            blindness.note(Blindness.COPIED)  # see `MXNetLibrary.invoke`
            for step in steps:
                self._invoke(step)

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        stopwatches = []

        def prepared(step: MXNetCall) -> Any:
            """Makes the step too, since later ones need its result."""
            inputs = [prepared(x) if isinstance(x, MXNetCall) else x for x in step.inputs]
            written = [*(buffer.array for buffer in call.overwritten), *(step.out or ())]
            renewed = [x for x in inputs if any(np.may_share_memory(x, y) for y in written)]
            repeating = self._library.repeating(step.name, inputs, step.params, step.out, renewed)
            stopwatches.append(stack.enter_context(repeating))
            return self._library.invoke(step.name, inputs, step.params, step.out)[0]

        with self._steps(call) as steps, contextlib.ExitStack() as stack:
            for step in steps:
                prepared(step)
            yield lambda: sum(once() for once in stopwatches)

    @contextlib.contextmanager
    def _steps(self, call: Invocation) -> Iterator[list[MXNetCall]]:
        """The operators that make the call. MXNet's errors become the harness's."""
        if not call.inputs.is_even:
            raise Unsupported("MXNet takes lists of one length")
        if absent := [name for name, value in call.attrs.items() if value is None]:
            raise Unsupported(f"MXNet is not known to do without {absent[0]}")
        inputs = call.inputs.like(buffer.array if buffer else None for buffer in call.inputs)
        outputs = call.outputs.like(buffer.array for buffer in call.outputs)
        steps = spell("MXNet", TABLE, call.op, inputs, outputs, call.attrs)
        try:
            if call.op.random:
                self._library.check("MXRandomSeed", call.attrs["seed"] % 2**31)
            yield steps if isinstance(steps, list) else [steps]
        except NativeError as error:
            message = "MXNet: " + " ".join(str(error).split())
            raise (Unsupported if _LACKS.search(message) else Rejected)(message[:300]) from None

    def _invoke(self, step: MXNetCall) -> Any:
        inputs = [self._invoke(x) if isinstance(x, MXNetCall) else x for x in step.inputs]
        return self._library.invoke(step.name, inputs, step.params, step.out)[0]


def _is_dense(tensor: Tensor) -> bool:
    if tensor.view is None or not tensor.size:
        return True
    axes = enumerate(zip(tensor.shape, tensor.view.strides, strict=True))
    return all(n == 1 or stride == math.prod(tensor.shape[i + 1 :]) for i, (n, stride) in axes)
