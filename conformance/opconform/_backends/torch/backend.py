"""Calls PyTorch's own kernels."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from opconform._backends import blindness
from opconform._backends.base import Invocation, Rejected, Unsupported
from opconform._backends.spelling import entry_for, no_entry
from opconform._backends.stopwatch import Stopwatch
from opconform._backends.torch import TABLE, prepare
from opconform._backends.torch.clocks import covered
from opconform._backends.torch.device import (
    NO_FLOAT64,
    OnTorchDevice,
    first_sentence,
    inexpressible,
    place_of,
)
from opconform._mappings.first_release import name_clash
from opconform._mappings.pytorch import Prepared
from opconform._memory.buffers import Buffer
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opref import Operator

# How PyTorch says that it lacks a dtype or a kernel, when not by NotImplementedError.
_LACKS = re.compile(
    rf"not implemented for|(is|are) not supported|does not (have )?support|{NO_FLOAT64}"
)


class TorchBackend(OnTorchDevice):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.timed_part = covered("PyTorch's call", self.device)

    def lacks(self, op: Operator) -> str | None:
        return no_entry("PyTorch", TABLE, op.name) or name_clash(op)

    def admit(self, case: Case) -> None:
        entry_for("PyTorch", TABLE, case.op)
        if reason := inexpressible(case, self.device):
            raise Unsupported(reason)

    def run(self, call: Invocation) -> None:
        with _translating_errors(), self.tensors(call) as views:
            outputs = [views[each] for each in call.outputs]
            places = [place_of(output) for output in outputs]
            _store(_prepared(call, views)(), outputs, places)

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with _translating_errors(), self.tensors(call) as views:
            yield self._stopwatch(_prepared(call, views), call, views)


def _prepared(call: Invocation, views: Mapping[Buffer, torch.Tensor]) -> Prepared:
    inputs = call.inputs.like(views[each] if each else None for each in call.inputs)
    outputs = call.outputs.like(views[each] for each in call.outputs)
    return prepare(call.op, inputs, outputs, call.attrs)


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        lacking = isinstance(error, NotImplementedError) or _LACKS.search(str(error))
        raise (Unsupported if lacking else Rejected)(first_sentence(error)) from None


def _store(results: Any, outputs: Sequence[torch.Tensor], places: list[Any]) -> None:
    """Copy results that PyTorch allocated itself, converting and broadcasting nothing."""
    results = results if isinstance(results, tuple | list) else (results,)
    if len(results) != len(outputs):
        raise Unsupported(f"PyTorch gives {len(results)} results, not {len(outputs)}")
    for result, output, place in zip(results, outputs, places, strict=True):
        if place_of(output) != place:
            raise Rejected(f"PyTorch resized out from {place[1]} to {tuple(output.shape)}")
        if result is output or result.data_ptr() == output.data_ptr() != 0:
            continue
        if result.dtype != output.dtype:
            raise Unsupported(f"PyTorch gives {result.dtype} where {output.dtype} is asked for")
        if output.numel() and result.shape != output.shape:
            raise Rejected(f"PyTorch returned the shape {tuple(result.shape)}, not {place[1]}")
        if output.numel():
            output.copy_(result)
            blindness.note(Blindness.RETURNED)
