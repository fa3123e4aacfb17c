"""Libraries that export the opconform C ABI: the bundled one, or a vendor's."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from opconform._backends.base import Ability, Invocation, ManyKernels, Rejected, Unsupported
from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._memory.buffers import Buffer
from opnative import NativeError
from opnative.abi import ERR_NO_KERNEL, NativeLibrary, NativePlan, OpFlag, OpInfo, bundled_path
from opref import Operator, operators
from opref.dtypes import Array


class NativeBackend(ManyKernels):
    abilities = Ability.HOST_MEMORY | Ability.STATUS_CODES
    timed_part = "opc_run and one call through ctypes, without opc_plan"

    def __init__(self, path: str | None = None) -> None:
        self._library = NativeLibrary(Path(path) if path else bundled_path())
        self._is_bundled = not path
        self._kernels: dict[str, list[OpInfo]] = {}
        for info in self._library.operators.values():
            self._kernels.setdefault(info.contract, []).append(info)
        self._by_contract = {contract: infos[0] for contract, infos in self._kernels.items()}
        # Describing a call in C's structures takes longer than most calls do, and a case makes its
        # call several times. So the last description is kept, with all that went into it.
        self._described: tuple[object, Any] = None, None

    def describe(self) -> str:
        return self._library.runtime_info() or ""

    def lacks(self, op: Operator) -> str | None:
        if op.name in self._by_contract:
            return None
        if self._is_bundled and op.name in operators():
            return f"no kernel is bundled for {op.name}"  # expectations/cpu.toml has these words
        return f"the library has no {op.name}"

    def each_kernel(self, op: Operator) -> Iterator[str]:
        kernels = self._kernels.get(op.name, [])
        for info in kernels if len(kernels) > 1 else ():
            self._by_contract[op.name] = info
            yield info.name

    def run(self, call: Invocation) -> None:
        with self._planned(call) as (plan, workspace):
            plan.run(workspace)

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with self._planned(call) as (plan, workspace):
            yield partial(seconds_of, plan.bound(workspace))

    @contextlib.contextmanager
    def _planned(self, call: Invocation) -> Iterator[tuple[NativePlan, Array | None]]:
        """The plan and its workspace. The library's errors become the harness's."""
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        try:
            with self._plan(self._by_contract[call.op.name], call) as plan:
                size = plan.workspace_size
                yield plan, call.workspace(size).array if size else None
        except NativeError as error:
            if error.status == ERR_NO_KERNEL:
                raise Unsupported(str(error)) from None
            raise Rejected(str(error), error.status) from None

    def _plan(self, info: OpInfo, call: Invocation) -> NativePlan:
        """The library plans each call anew."""
        key = info.index, call.op, repr(call.attrs), _serials(call.inputs), _serials(call.outputs)
        if key == self._described[0]:
            return NativePlan(self._library, self._described[1])
        if OpFlag.ELEMENTWISE not in info.flags and call.op.elementwise and call.in_place:
            raise Unsupported(f"the library's {info.name} cannot write its output over an input")
        if omitted := call.outputs.omitted:
            raise Unsupported(f"the C ABI cannot leave out the output {omitted[0]}")
        if not (call.inputs.is_even and call.outputs.is_even):
            raise Unsupported("the C ABI takes lists of one length only")
        inputs = [buffer.array if buffer else None for buffer in call.inputs]
        outputs = [buffer.array for buffer in call.outputs]
        given = {name: value for name, value in call.attrs.items() if value is not None}
        attrs = {attr.name: given[attr.name] for attr in info.attrs if attr.name in given}
        if len(attrs) < len(given) and (missing := call.changed_attrs() - attrs.keys()):
            raise Unsupported(f"the library's {info.name} has no attribute {min(missing)}")
        plan = self._library.plan(info, inputs, outputs, attrs)
        if self._is_bundled:  # another library may write to the shapes, which are not const
            self._described = key, plan.call
        return plan


def _serials(buffers: Sequence[Buffer | None]) -> list[int | None]:
    return [buffer.serial if buffer else None for buffer in buffers]
