"""Calls a backend on guarded, poisoned buffers and notes what it did to them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opconform._backends import float_modes
from opconform._backends.base import Backend, Invocation, Rejected, Unsupported
from opconform._checks import memory
from opconform._judge import padding
from opconform._memory.buffers import Buffer
from opconform._memory.poison import NAN
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array
from opref.spec import Attrs, Outputs

# A larger size is garbage, and must not pass for a case that is too large for the machine.
_MOST_FIXED_WORKSPACE, _MOST_WORKSPACE_PER_BYTE = 4 << 30, 1024


@dataclass(frozen=True)
class CallOutcome:
    """One run. Memory is checked whatever the backend answers, so a `refusal` has findings too."""

    poison: int
    outputs: Outputs[Array]
    findings: list[Finding]
    refusal: Rejected | Unsupported | None = None


class GuardedCall:
    """The buffers of one case, which can be run on any number of times."""

    def __init__(
        self, case: Case, op: Operator, attrs: Attrs, values: Sequence[Array | None]
    ) -> None:
        self._case, self._op = case, op
        labels, profile = case.inputs.labels, case.options.profile
        readable = functools.partial(profile.readable_after, case.op) if profile else None
        self._inputs = case.inputs.like(
            Buffer(tensor, f"input {labels[i]}", i, readable) if tensor else None
            for i, tensor in enumerate(case.inputs)
        )
        outputs = []
        for position, label in enumerate(case.outputs.labels):
            shared = self._inputs[case.aliases[position]] if position in case.aliases else None
            buffer = shared or Buffer(case.outputs[position], "", len(labels) + position, readable)
            buffer.label = f"output {label}"
            outputs.append(buffer)
        self.outputs = case.outputs.like(outputs)
        self.load(attrs, values)

    def load(self, attrs: Attrs, values: Sequence[Array | None]) -> None:
        """Give later runs these inputs, at the same addresses."""
        self._attrs, self._values = attrs, values
        given = {buffer: x for buffer, x in zip(self._inputs, values, strict=True) if buffer}
        self._contents = given | {buffer: None for buffer in self.outputs if buffer not in given}
        self._first: dict[Buffer, Array] = {}

    def run(self, backend: Backend, poison: int, *, toward_zero: bool = False) -> CallOutcome:
        contents = dict(self._contents)

        def workspace(size: int) -> Buffer:
            buffer = self._workspace(size, poison)
            contents[buffer] = None
            return buffer

        case, written = self._case, set(self.outputs)
        for buffer, values in contents.items():
            fixed = None if values is None else case.conditions.around_inputs
            buffer.reset(fixed or poison, values)
        findings, refusal = _call(backend, self._invocation(workspace), toward_zero)
        outputs = {}
        for buffer, before in contents.items():
            if buffer.tensor.format != PLAIN and not refusal:
                findings += padding.spoiled(buffer, self._computed_padding(buffer))
            after, strays = buffer.take(self._first.get(buffer) if buffer in written else before)
            if strays.size:
                findings += memory.stray_writes(buffer, strays, self._padding_after(buffer))
            if buffer in written:
                outputs[buffer] = after
            # An invalid call is refused before any work, so state that it would update is intact.
            kept = buffer not in written or (refusal and case.conditions.refusal)
            if kept and before is not None and after is not before:
                findings += memory.modified_input(buffer.label, before, after)
        self._first = self._first or outputs
        return CallOutcome(
            poison, self.outputs.like(outputs[buffer] for buffer in self.outputs), findings, refusal
        )

    def with_dirty_padding(self, backend: Backend, byte: int) -> list[Array] | None:
        """The outputs when `byte` fills the inputs' padding, or None if the call is refused."""
        call, _ = self.repeatable()
        for buffer in filter(None, self._inputs):
            if buffer.tensor.has_padding:
                buffer.tensor.fill_padding(buffer.array, byte)
        _, refusal = _call(backend, call, toward_zero=False)
        return None if refusal else [buffer.take()[0] for buffer in self.outputs]

    def _padding_after(self, buffer: Buffer) -> int:
        """A workspace has none: whoever asks for one can count its own padding in."""
        if (profile := self._case.options.profile) and buffer in self._contents:
            return profile.padding_after(self._case.op, buffer.storage.nbytes)
        return 0

    def repeatable(self) -> tuple[Invocation, Callable[[], None]]:
        """A call that nothing checks, and a function that restores the inputs it overwrites."""
        for buffer, values in self._contents.items():
            buffer.reset(NAN, values)
        call = self._invocation(functools.cache(lambda size: self._workspace(size, NAN)))
        saved = [(buffer.array, buffer.array.copy()) for buffer in call.overwritten]

        def restore() -> None:
            for array, values in saved:
                array[...] = values

        return call, restore

    def _computed_padding(self, buffer: Buffer) -> Estimate | None:
        if buffer not in self.outputs or not buffer.tensor.has_padding:
            return None
        results = padding.results_of_zeros(self._case, self._op, self._attrs, self._values)
        return results[list(self.outputs).index(buffer)] if results else None

    def _invocation(self, workspace: Callable[[int], Buffer]) -> Invocation:
        case = self._case
        return Invocation(
            self._op, self._inputs, self.outputs, self._attrs, workspace, case.api, case.api_row
        )

    def _workspace(self, size: int, poison: int) -> Buffer:
        tensors = sum(buffer.storage.nbytes for buffer in self._contents)
        if not 0 <= size <= _MOST_FIXED_WORKSPACE + _MOST_WORKSPACE_PER_BYTE * tensors:
            raise Rejected(f"it asks for a workspace of {size:,} bytes, for tensors of {tensors:,}")
        buffer = Buffer(Tensor((size,), "uint8"), "the workspace")
        buffer.reset(poison)
        return buffer


def _call(
    backend: Backend, call: Invocation, toward_zero: bool
) -> tuple[list[Finding], Rejected | Unsupported | None]:
    """The reference and later cases must not inherit floating-point modes from a kernel."""
    if toward_zero:
        float_modes.round_toward_zero()
    before, refusal = float_modes.unusual(), None
    try:
        backend.run(call)
    except (Rejected, Unsupported) as answer:
        refusal = answer.with_traceback(None)  # its frames would keep the buffers alive
    finally:
        after = float_modes.unusual()
        if before or after:
            float_modes.restore()
    if after == before:
        return [], refusal
    change = f"from {before or 'the defaults'} to {after or 'the defaults'}"
    return [
        Finding("fp-env", f"the call changed its caller's floating-point modes {change}")
    ], refusal
