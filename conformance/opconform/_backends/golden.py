"""`golden`: the rows' own golden plug-ins, so that the contracts judge those."""

import numpy as np

from opconform._backends import blindness
from opconform._backends.base import Ability, Invocation, Rejected, TakesEncoded, Unsupported
from opconform._data import plan
from opconform._memory.buffers import Buffer
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opconform._model.excerpts import excerpt
from opconform._model.user_code import UserCodeError
from opref.dtypes import Array, cast_to, is_float, round_to, widen
from opref.spec import Inputs


class GoldenBackend(TakesEncoded):
    abilities = Ability.ROWS_ONLY
    timed_part = "the golden, with whatever it converts"

    def __init__(self) -> None:
        self._case: Case | None = None
        self._last: tuple[list[bytes], list[Array]] | None = None

    def admit(self, case: Case) -> None:
        if case.origin.golden is None:
            raise Unsupported(f"no golden plug-in has {case.api or case.op}, or this is a probe")
        # A golden is told the row's shapes and attributes, so a diagnosis cannot vary those.
        first = self._case
        if first and first.origin.golden is case.origin.golden and _form(first) != _form(case):
            raise Unsupported("a golden runs only the call that its row states")
        self._case, self._last = case, None

    def run(self, call: Invocation) -> None:
        inputs = call.inputs.like(_values(buffer) if buffer else None for buffer in call.inputs)
        given = [x.tobytes() for x in inputs if x is not None]
        if self._last is None or self._last[0] != given:  # a case is run once for each poison
            self._last = given, self._results(call, inputs)
        for buffer, values in zip(call.outputs, self._last[1], strict=True):
            buffer.array[...] = buffer.tensor.encode(values)
        blindness.note(Blindness.RETURNED)

    def _results(self, call: Invocation, inputs: Inputs[Array | None]) -> list[Array]:
        case = self._case
        if case is None or case.origin.golden is None:
            raise Unsupported("the call comes from no row")
        try:
            results = case.origin.golden.results(case, inputs)
        except UserCodeError as error:
            if isinstance(error.__context__, ImportError):
                raise Unsupported(f"the golden needs {error.__context__.name}") from None
            raise Rejected(excerpt(error)) from None
        if all(x is None for x in results):
            raise Unsupported("the golden returns nothing to compare")
        if any(x is None for x in results):  # TTK leaves those uncompared too
            blindness.note(Blindness.OMITTED)
            own = call.op.evaluate(plan(case, call.op), inputs)
            results = [y.value if x is None else x for x, y in zip(results, own, strict=True)]
        return [_as_output(x, buffer) for x, buffer in zip(results, call.outputs, strict=True)]


def _form(case: Case) -> object:
    return [(tensor.shape, tensor.dtype) for tensor in case.tensors], repr(case.attrs)


def _values(buffer: Buffer) -> Array:
    return np.array(buffer.tensor.decode(buffer.array))


def _as_output(values: Array | None, buffer: Buffer) -> Array:
    """Rounded once, since TTK gives a golden wider inputs and keeps its result wide."""
    assert values is not None
    tensor = buffer.tensor
    if values.size != tensor.size:
        raise Rejected(f"the golden gives {values.shape} for {buffer.label}, not {tensor.shape}")
    with np.errstate(all="ignore"):
        if is_float(tensor.dtype):
            return round_to(widen(values).astype(np.float64), tensor.dtype).reshape(tensor.shape)
        return cast_to(values, tensor.dtype).reshape(tensor.shape)
