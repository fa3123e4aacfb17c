"""One function of a user's, called with the parameters of a contract or with those of ATen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from opconform._backends.base import Invocation, Unsupported
from opconform._backends.convention import arguments
from opconform._backends.kernels import UserFunction
from opconform._backends.torch import numbers
from opconform._backends.torch.aten import AtenCall, AtenSpelling
from opconform._backends.torch.binding import bound, passed
from opconform._backends.torch.callables import TorchCallable, operator_name
from opconform._backends.torch.device import first_sentence
from opconform._backends.unpacked import PACKED, packed_specs
from opconform._memory.buffers import Buffer
from opref import Operator


@dataclass(frozen=True)
class KernelCall:
    """A call with nothing left to work out.

    Attributes:
        writes: The function fills the outputs itself.
        aten: The call as the function gets it, if it has ATen's parameters.
        by_numbers: It gets numbers in place of some of that call's tensors.
    """

    run: Callable[[], Any]
    writes: bool
    aten: AtenCall | None = None
    by_numbers: bool = False

    def beyond_aten(self, outputs: Sequence[Buffer]) -> str | None:
        """Why a function with ATen's parameters is not to blame for failing on this call, if so.

        ATen has rules of its own for values, dtypes and shapes. Its CPU kernel is asked for them.
        """
        if self.aten is None:
            return None
        name = f"aten.{operator_name(self.aten.overload)}"
        try:
            results = _on_cpu(self.aten, self.by_numbers)
        except (RuntimeError, IndexError, TypeError, ValueError, OverflowError) as error:
            return f"{name} refuses this call too ({first_sentence(error)})"
        results = results if isinstance(results, tuple) else (results,)
        if len(results) != len(outputs):
            return f"{name} has {len(results)} outputs, where the contract has {len(outputs)}"
        for result, output in zip(results, outputs, strict=True):
            if result.dtype != (dtype := getattr(torch, output.array.dtype.name)):
                return f"{name} gives {result.dtype} where {dtype} is asked for"
            if result.shape != output.array.shape:
                return f"{name} gives a result of another shape than the contract's"
        return None


@dataclass(frozen=True)
class TorchKernel:
    """A function as one operator's kernel. Without `spellings` it follows the contract."""

    name: str
    callable: TorchCallable
    spellings: Sequence[AtenSpelling] = ()
    # By the first tensor's dtype, since a function may lack the dtype of an earlier case.
    _wants_numbers: dict[torch.dtype, bool | None] = field(default_factory=dict)

    def omits(self, op: Operator) -> set[str]:
        """The optional outputs that the function does not return."""
        return self.spellings[0].omits(op) if self.spellings else set()

    def prepare(
        self, function: UserFunction, call: Invocation, views: Mapping[Buffer, torch.Tensor]
    ) -> KernelCall:
        """`function` is the callable as it runs on this case. Raises `Unsupported`."""
        parameters = self.callable.parameters
        takes_bytes = PACKED in parameters and PACKED not in call.attrs and not self.spellings
        if not takes_bytes and packed_specs(call):
            raise Unsupported(
                f"a packed or blocked tensor needs a function with a parameter {PACKED}"
            )
        if not self.spellings:
            values, keywords = arguments(call, parameters, views)
            if takes_bytes:
                keywords[PACKED] = packed_specs(call)
            return KernelCall(partial(function, *values, **keywords), "out" in parameters)
        reasons = []
        for spelling in self.spellings:
            try:
                return self._as_aten(function, spelling.call(call, views))
            except Unsupported as reason:
                reasons.append(str(reason))
        raise Unsupported(reasons[0])

    def _as_aten(self, function: UserFunction, aten: AtenCall) -> KernelCall:
        parameters = self.callable.parameters
        values, keywords = bound(aten, parameters)
        run: Callable[[], Any] = partial(function, *values, **keywords)
        by_numbers = False
        if either := numbers.either_way(aten):
            dtype = aten.arguments[0].value.dtype
            if dtype not in self._wants_numbers:
                self._wants_numbers[dtype] = numbers.wants_numbers(function, parameters, aten)
            given = next(each.value for each in aten.arguments if each.name == either[0])
            if self._wants_numbers[dtype] and isinstance(given, torch.Tensor):
                run, by_numbers = partial(numbers.with_numbers, function, parameters, aten), True
            elif self._wants_numbers[dtype] is False and not isinstance(given, torch.Tensor):
                raise Unsupported(f"the function takes {either[0]} as a tensor, not as a number")
        # Views of their own, since the function may change a tensor's shape.
        kept = [
            replace(each, value=_mapped(torch.Tensor.detach, each.value))
            for each in passed(aten, parameters)
        ]
        writes = bool(aten.outs_among(parameters))
        out = _mapped(torch.Tensor.detach, aten.out)
        return KernelCall(run, writes, AtenCall(aten.overload, kept, out), by_numbers)


def _on_cpu(aten: AtenCall, by_numbers: bool) -> Any:
    """The result of ATen's own kernel."""
    moved = [replace(each, value=_mapped(torch.Tensor.cpu, each.value)) for each in aten.arguments]
    if by_numbers:
        there = replace(aten, arguments=moved, out=aten.out.cpu())
        return numbers.with_numbers(aten.overload.overloadpacket, {}, there)
    values = [each.value for each in moved if not each.keyword_only]
    return aten.overload(*values, **{each.name: each.value for each in moved if each.keyword_only})


def _mapped(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """A generator is dropped, since it belongs to a device."""
    if isinstance(value, list | tuple):
        return [_mapped(change, each) for each in value]
    if isinstance(value, torch.Generator):
        return None
    return change(value) if isinstance(value, torch.Tensor) else value
