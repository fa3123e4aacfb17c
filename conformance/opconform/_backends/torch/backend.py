"""Calls PyTorch's own kernels."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from opconform._backends import blindness
from opconform._backends.base import Invocation, Rejected, Unsupported
from opconform._backends.spelling import entry_for, no_entry
from opconform._backends.torch import TABLE, prepare
from opconform._backends.torch.device import OnTorchDevice, first_sentence, inexpressible, place_of
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opref import Operator

# How PyTorch says that it lacks a dtype or a kernel, when not by NotImplementedError.
_LACKS = re.compile(r"not implemented for|(is|are) not supported|does not (have )?support")


class TorchBackend(OnTorchDevice):
    def lacks(self, op: Operator) -> str | None:
        return no_entry("PyTorch", TABLE, op.name)

    def admit(self, case: Case) -> None:
        entry_for("PyTorch", TABLE, case.op)
        if reason := inexpressible(case, self.device):
            raise Unsupported(reason)

    def run(self, call: Invocation) -> None:
        try:
            with self.tensors(call) as views:
                inputs = call.inputs.like(views[each] if each else None for each in call.inputs)
                outputs = call.outputs.like(views[each] for each in call.outputs)
                places = [place_of(output) for output in outputs]
                results = prepare(call.op, inputs, outputs, call.attrs)()
                _store(results, outputs, places)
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
