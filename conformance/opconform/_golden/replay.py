"""A backend that repeats what a kernel did elsewhere, so that it is judged as any other is."""

from abc import abstractmethod
from collections.abc import Sequence

from opconform._backends import blindness
from opconform._backends.base import Invocation, Rejected, TakesEncoded, Unsupported
from opconform._golden.stored import Loaded
from opconform._memory.buffers import Buffer
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Status
from opconform._model.tensor import Tensor
from opref.dtypes import Array


class NoOutputs(Exception):
    """The files hold nothing to judge, and that is the verdict."""

    def __init__(self, status: Status, *findings: Finding) -> None:
        self.status, self.findings = status, findings


class Replay(TakesEncoded):
    """It knows the answer to one call. The harness also makes others.

    Attributes:
        refusal: What the kernel answered, unless it ran.
        lacked_data: The case's results are all unspecified, so other data was asked for.
    """

    def __init__(self, case: Case) -> None:
        self._case, self._is_answered = case, False
        self.refusal: Rejected | Unsupported | None = None
        self.lacked_data = False

    @abstractmethod
    def write(self, call: Invocation) -> None: ...

    def run(self, call: Invocation) -> None:
        is_own = all(map(_holds, call.inputs, self._case.inputs))
        self._is_answered |= is_own
        # Before the case come plain calls, which ask whether its optional dtypes are taken at all.
        if self.refusal and (self._is_answered or isinstance(self.refusal, Unsupported)):
            raise self.refusal
        if is_own:
            self.write(call)
        elif self._is_answered:
            self.lacked_data = True
            raise Unsupported("the kernel was not given other data")


def _holds(buffer: Buffer | None, tensor: Tensor | None) -> bool:
    if not (buffer and tensor):
        return not (buffer or tensor)
    return (
        isinstance(tensor.source, Loaded)
        and buffer.tensor is tensor
        and _same(buffer, tensor.source)
    )


def _same(buffer: Buffer, source: Loaded) -> bool:
    return buffer.tensor.decode(buffer.array).tobytes() == source.values.tobytes()


class ValuesReplay(Replay):
    """For dense output files, which have nothing around them."""

    def __init__(self, case: Case, outputs: Sequence[Array]) -> None:
        super().__init__(case)
        self._outputs = outputs

    def write(self, call: Invocation) -> None:
        blindness.note(Blindness.COPIED)
        blindness.note(Blindness.RETURNED)
        for buffer, values in zip(call.outputs, self._outputs, strict=True):
            buffer.array[...] = buffer.tensor.encode(values)
