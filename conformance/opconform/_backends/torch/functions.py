"""`torchfn:FILE.py[:DEVICE]`: Python functions that take and return PyTorch's tensors."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from opconform._backends.base import (
    Faulted,
    Inapplicable,
    Invocation,
    ManyKernels,
    OmitsOutputs,
    Rejected,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.convention import advice
from opconform._backends.kernels import UserFunction, UserFunctions
from opconform._backends.returned import store
from opconform._backends.stopwatch import Stopwatch
from opconform._backends.torch.aten import aten_spellings, namesake
from opconform._backends.torch.binding import follows_contract, nearest_name
from opconform._backends.torch.callables import TorchCallable, always_compiling
from opconform._backends.torch.clocks import covered
from opconform._backends.torch.device import (
    NO_FLOAT64,
    OnTorchDevice,
    check_room,
    first_sentence,
    inexpressible,
    place_of,
)
from opconform._backends.torch.kernel_calls import KernelCall, TorchKernel
from opconform._mappings.registry import registry
from opconform._memory.buffers import Buffer
from opconform._model.case import Case
from opconform._model.settings import backend_parts
from opref import Operator

# How PyTorch says that it has no kernel for a dtype or a device.
_NO_KERNEL = re.compile(rf"not implemented for|Could not run '|{NO_FLOAT64}")


class TorchFunctionsBackend(OnTorchDevice, ManyKernels, OmitsOutputs, TakesEncoded):
    def __init__(self, source: str | UserFunctions, device: str = "cpu") -> None:
        if isinstance(source, str):
            _, source, named = backend_parts(f"torchfn:{source}")
            device = named or device
        super().__init__(device)  # first, since a file may make tensors on the current device
        self._functions = UserFunctions.in_file(source) if isinstance(source, str) else source
        self._kernels: dict[str, list[TorchKernel]] = {}
        self._turn = 0
        self.timed_part = covered("the Python function", self.device)

    @classmethod
    def of(cls, functions: Mapping[str, UserFunction], device: str = "cpu") -> Self:
        """From functions in memory, by the names of their operators or of ATen's."""
        return cls(UserFunctions.in_memory(functions), str(device))

    def lacks(self, op: Operator) -> str | None:
        if self._kernels_for(op):
            return None
        if self._functions.get(op.name) is not None:
            return (
                f"PyTorch's {op.name} is the contract {namesake(op)}; a function for this one "
                f"calls its input {op.inputs[0].name}"
            )
        names = dict.fromkeys([op.name, *(each.name for each in aten_spellings(op))])
        others = [name for name in names if self._functions.get(name) is None]
        return self._functions.missing(" or ".join(others))

    def admit(self, case: Case) -> None:
        if reason := inexpressible(case, self.device):
            raise Inapplicable(reason)

    def omitted_outputs(self, case: Case, op: Operator) -> set[str]:
        """Those that none of the operator's functions returns."""
        omitted = [kernel.omits(op) for kernel in self._kernels_for(op)]
        return set.intersection(*omitted) if omitted else set()

    def each_kernel(self, op: Operator) -> Iterator[str]:
        kernels = self._kernels_for(op)
        self._turn = 0
        for self._turn, kernel in enumerate(kernels if len(kernels) > 1 else ()):
            yield kernel.name

    def run(self, call: Invocation) -> None:
        with self._prepared(call) as (kernel, prepared, views):
            returned = self._result(kernel, prepared, call, views)
        if prepared.writes:
            return
        try:
            results = self._checked(returned, views)
            if results is not None and (omitted := kernel.omits(call.op)):  # which come last
                given = results if isinstance(results, list | tuple) else [results]
                results = (*given, *[None] * len(omitted))
            store(call, results)
        except Rejected as error:
            _excuse(prepared, call)
            raise Rejected(f"{error}{advice(call, kernel.callable.parameters)}") from None

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with self._prepared(call) as (kernel, prepared, views):
            timed = replace(prepared, run=self._stopwatch(prepared.run, call, views))
            yield partial(self._result, kernel, timed, call, views)

    @contextlib.contextmanager
    def _prepared(
        self, call: Invocation
    ) -> Iterator[tuple[TorchKernel, KernelCall, dict[Buffer, torch.Tensor]]]:
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        kernel = self._kernels_for(call.op)[self._turn]
        try:
            with self.tensors(call) as views:
                inputs = [views[buffer] for buffer in call.inputs if buffer]
                yield kernel, kernel.prepare(self._placed(kernel, inputs), call, views), views
        except RuntimeError as error:  # the function's own are dealt with, so it is the device's
            raise Faulted(first_sentence(error)) from None

    def _placed(self, kernel: TorchKernel, inputs: Sequence[torch.Tensor]) -> UserFunction:
        try:
            return kernel.callable.on(self.device, inputs)
        except Exception as error:
            note = " (while the module was copied to the case's device and dtype)"
            raise self._functions.answer(error, kernel.name, note) from None

    def _result(
        self,
        kernel: TorchKernel,
        prepared: KernelCall,
        call: Invocation,
        views: Mapping[Buffer, torch.Tensor],
    ) -> Any:
        places = {buffer: place_of(views[buffer]) for buffer in call.outputs}
        try:
            with always_compiling(), np.errstate(all="ignore"):  # Triton's interpreter uses numpy
                returned = prepared.run()
        except Unsupported:
            raise
        except BaseException as error:
            check_room(error)
            note = advice(call, kernel.callable.parameters)
            answer = self._functions.answer(error, call.op.name, note)
            if isinstance(error, RuntimeError | TypeError) and _NO_KERNEL.search(str(answer)):
                raise Unsupported(first_sentence(error)) from None
            if isinstance(answer, Rejected):
                _excuse(prepared, call)
            raise answer from None
        for buffer, place in places.items() if prepared.writes else ():
            if place_of(views[buffer]) != place:
                _excuse(prepared, call)
                raise Rejected(f"the function resized or moved {buffer.label}")
        return returned

    def _checked(self, returned: Any, views: Mapping[Buffer, torch.Tensor]) -> Any:
        """The results, if they are tensors on the device. State that is returned is its array."""
        if isinstance(returned, list | tuple):
            items = [self._checked(item, views) for item in returned]
            return items if isinstance(returned, list) else tuple(items)
        if returned is None:
            return None
        if not isinstance(returned, torch.Tensor):
            raise Rejected(f"a result is of the type {type(returned).__name__}, and no tensor")
        device = next(iter(views.values())).device
        if returned.device != device:
            raise Rejected(f"a result is on {returned.device}, and the inputs on {device}")
        for buffer, view in views.items():
            if returned is view and (view.shape, view.stride()) == _geometry(buffer):
                return buffer.array
        return returned

    def _kernels_for(self, op: Operator) -> list[TorchKernel]:
        if op.name not in self._kernels:
            self._kernels[op.name] = list(self._find(op))
        return self._kernels[op.name]

    def _find(self, op: Operator) -> Iterator[TorchKernel]:
        """The function with the contract's name, and those with the names of its ATen operators."""
        spellings = aten_spellings(op)
        for name in dict.fromkeys([op.name, *(each.name for each in spellings)]):
            if (function := self._functions.get(name)) is None:
                continue
            found = TorchCallable(function)
            if name != op.name:
                if not _is_another_contracts(name, found):
                    yield TorchKernel(name, found, [s for s in spellings if s.name == name])
            elif namesake(op) and op.inputs[0].name not in found.parameters:
                continue
            elif follows_contract(found, op, spellings):
                yield TorchKernel(name, found)
            else:
                meant = nearest_name(found, op, spellings)
                yield TorchKernel(name, found, [s for s in spellings if s.name == meant])


def _is_another_contracts(name: str, found: TorchCallable) -> bool:
    """`add(x1, x2)` is only the contract `add`, where ATen's `add` also adds a number."""
    owner = registry().operators.get(name)
    if owner and namesake(owner):
        return owner.inputs[0].name in found.parameters
    return owner is not None and follows_contract(found, owner, aten_spellings(owner))


def _excuse(prepared: KernelCall, call: Invocation) -> None:
    """Raise `Unsupported` if the function failed on a call that is not one of ATen's."""
    if reason := prepared.beyond_aten(call.outputs):
        raise Unsupported(reason) from None


def _geometry(buffer: Buffer) -> tuple[tuple[int, ...], tuple[int, ...]]:
    array = buffer.array
    return array.shape, tuple(stride // array.itemsize for stride in array.strides)
