"""`mxnet:FILE.so`: the operators of libmxnet.so, through its C API."""

import re
from typing import Any

from opconform._backends.base import Backend, Invocation, Rejected, Unsupported
from opconform._backends.mxnet.table import TABLE, Op
from opconform._backends.spelling import spell
from opnative import NativeError
from opnative._mxnet import DTYPES, MXNetLibrary

# How MXNet says that it lacks a dtype or a rank.
_LACKS = re.compile(
    r"Unknown type enum|only supports?|not supported|too large|Too many reduction axes", re.I
)


class MXNetBackend(Backend):
    def __init__(self, path: str) -> None:
        self._library = MXNetLibrary(path)

    def describe(self) -> str:
        return f"MXNet {self._library.version()}"

    def run(self, call: Invocation) -> None:
        inputs = [buffer.array if buffer else None for buffer in call.inputs]
        outputs = [buffer.array for buffer in call.outputs]
        steps = spell("MXNet", TABLE, call.op, inputs, outputs, call.attrs)
        for array in (*inputs, *outputs):
            if array is not None and array.dtype not in DTYPES:
                raise Unsupported(f"MXNet has no {array.dtype}")
            if array is not None and not array.flags.c_contiguous:
                raise Unsupported("MXNet has no strides")
        try:
            if call.op.random:
                self._library.check("MXRandomSeed", call.attrs["seed"] % 2**31)
            for step in steps if isinstance(steps, list) else [steps]:
                self._invoke(step)
        except NativeError as error:
            message = "MXNet: " + " ".join(str(error).split())[:300]
            raise (Unsupported if _LACKS.search(message) else Rejected)(message) from None

    def _invoke(self, step: Op) -> Any:
        inputs = [self._invoke(x) if isinstance(x, Op) else x for x in step.inputs]
        return self._library.invoke(step.name, inputs, step.params, step.out)[0]
