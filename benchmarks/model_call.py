"""The tensors and the two calls of a row with a real model's shapes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

import peer
from model_rows import ModelRow
from opnative.abi import NativeLibrary, NativePlan, TensorSpec
from opref.dtypes import DTYPES, Array, dtype_name
from timing import Timed


class ModelCall:
    def __init__(self, row: ModelRow, library: NativeLibrary) -> None:
        self._row, self._library, self._info = row, library, library.operators[row.op]
        torch.manual_seed(0)
        drawn = row.inputs()
        self.peer: Timed = partial(row.peer, *drawn)
        self._expected = _listed(self.peer())
        self._inputs = [None if tensor is None else _as_array(tensor) for tensor in drawn]
        self._inputs += [None] * (len(self._info.inputs) - len(drawn))
        specs = library.infer(self._info, self._inputs, len(self._info.outputs), row.attrs)
        models = [*self._expected, *[None] * len(specs)]
        self._outputs = list(map(_output, specs, models))

    def plan(self) -> NativePlan:
        outputs = list(map(_as_array, self._outputs))
        return self._library.plan(self._info, self._inputs, outputs, self._row.attrs)

    def disagreement(self, native: Timed) -> str | None:
        native()
        pairs = zip(self._outputs, self._expected, strict=False)
        for position, (mine, theirs) in enumerate(pairs):
            if mine.numel() != theirs.numel():
                return f"output {position} has {mine.numel()} elements, not {theirs.numel()}"
            dtypes = self._row.dtype, str(mine.dtype).removeprefix("torch.")
            tolerance = max(peer.TOLERANCES.get(dtype, peer.TOLERANCE) for dtype in dtypes)
            if fault := peer.differing(peer.sample(mine), peer.sample(theirs), tolerance):
                return f"{fault} of output {position} differs"
        return None

    @property
    def bytes(self) -> int:
        return sum(x.nbytes for x in (*self._inputs, *self._outputs) if x is not None)


def _listed(returned: Any) -> list[torch.Tensor]:
    return [returned] if isinstance(returned, torch.Tensor) else list(returned)


def _as_array(tensor: torch.Tensor) -> Array:
    raw = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy()
    return raw.view(np.dtype(DTYPES[str(tensor.dtype).removeprefix("torch.")].numpy))


def _output(spec: TensorSpec, model: torch.Tensor | None) -> torch.Tensor:
    dtype = getattr(torch, dtype_name(spec.dtype))
    if model is not None and model.shape == spec.shape:
        return torch.zeros_like(model, dtype=dtype)
    return torch.zeros(spec.shape, dtype=dtype)
