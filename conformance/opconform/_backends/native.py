"""Libraries that export the opconform C ABI: the bundled one, or a vendor's."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from opconform._backends.base import (
    Ability,
    Faulted,
    Invocation,
    ManyKernels,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.native_call import arguments_of
from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._mappings.first_release import name_clash
from opconform._memory.buffers import Buffer
from opnative import NativeError
from opnative.abi import (
    ERR_NO_KERNEL,
    NativeLibrary,
    NativePlan,
    NativeStream,
    OpInfo,
    bundled_path,
)
from opref import Operator, operators


class NativeBackend(ManyKernels, TakesEncoded):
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
        self._described: tuple[object, Any, Any] = None, None, None
        self._device_id = 0
        if device := self._library.device:
            self.abilities, self.device_count = Ability.STATUS_CODES, device.count()
            self.timed_part = "opc_run2 and the wait for its stream, without opc_plan2 and copies"
            if self.device_count < 1:
                raise RuntimeError(f"{path} finds no device")

    def use_device(self, device: int) -> None:
        self._device_id = device

    def describe(self) -> str:
        return self._library.runtime_info() or ""

    def lacks(self, op: Operator) -> str | None:
        if op.name in self._by_contract:
            return name_clash(op) if self._is_bundled else None
        if self._is_bundled and op.name in operators():
            return f"no kernel is bundled for {op.name}"  # expectations/cpu.toml has these words
        return f"the library has no {op.name}"

    def each_kernel(self, op: Operator) -> Iterator[str]:
        kernels = self._kernels.get(op.name, [])
        for info in kernels if len(kernels) > 1 else ():
            self._by_contract[op.name] = info
            yield info.name

    def run(self, call: Invocation) -> None:
        with self._planned(call) as (work, _):
            work()

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with self._planned(call) as (work, stream):

            def one_call() -> float:
                if stream:
                    for buffer in call.overwritten:
                        stream.upload(buffer.raw)
                return seconds_of(work)

            yield one_call

    @contextlib.contextmanager
    def _planned(
        self, call: Invocation
    ) -> Iterator[tuple[Callable[[], None], NativeStream | None]]:
        """What makes the call and waits for it. The library's errors become the harness's."""
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        info = self._by_contract[call.op.name]
        try:
            with self._stream(call) as stream, self._plan(info, call, stream) as plan:
                workspace = call.workspace(plan.workspace_size) if plan.workspace_size else None
                if stream and workspace:
                    stream.upload(workspace.raw)
                work = plan.bound(workspace.array if workspace else None)
                yield partial(_awaited, work, stream) if stream else work, stream
        except NativeError as error:
            if error.status == ERR_NO_KERNEL:
                raise Unsupported(str(error)) from None
            raise Rejected(str(error), error.status) from None

    @contextlib.contextmanager
    def _stream(self, call: Invocation) -> Iterator[NativeStream | None]:
        """Guards and gaps travel too, so that a stray store on the device comes back."""
        if not self._library.device:
            yield None
            return
        with self._library.device.stream(self._device_id) as stream:
            for buffer in dict.fromkeys([*call.inputs, *call.outputs]):
                if buffer:
                    stream.upload(buffer.raw)
            try:
                yield stream
            except Exception:
                with contextlib.suppress(NativeError):  # the first error is the one to tell
                    stream.download()
                raise
            stream.download()

    def _plan(self, info: OpInfo, call: Invocation, stream: NativeStream | None) -> NativePlan:
        """The library plans each call anew."""
        key = info.index, call.op, repr(call.attrs), _serials(call.inputs), _serials(call.outputs)
        if key == self._described[0]:
            return NativePlan(self._library, self._described[1], (), self._described[2])
        arguments = arguments_of(call, info, self._library.abi_version)
        plan = self._library.plan(info, **arguments, stream=stream)
        if self._is_bundled:  # another library may write to the shapes, which are not const
            self._described = key, plan.call, plan.context
        return plan


def _awaited(work: Callable[[], None], stream: NativeStream) -> None:
    """Some work may be queued even if the call fails, and its memory must outlast it."""
    try:
        work()
    finally:
        try:
            stream.synchronize()
        except NativeError as error:
            raise Faulted(str(error), error.status) from None


def _serials(buffers: Sequence[Buffer | None]) -> list[int | None]:
    return [buffer.serial if buffer else None for buffer in buffers]
