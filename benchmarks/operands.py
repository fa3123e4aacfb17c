"""Memory for one timed call. Drawing or mapping it afresh would take longer than the timing."""

from __future__ import annotations

import functools
import math

import numpy as np

from cases import Row
from opconform import _data
from opconform._model.tensor import Tensor
from opnative.abi import NativeLibrary, NativePlan
from opref.dtypes import DTYPES, Array

# A prime, so that the rows of a matrix differ.
DRAWN = 65_537
ALIGNMENT = 64  # as in PyTorch's own allocator


@functools.cache
def memory(position: int, size: int) -> Array:
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:size]


def _array(position: int, tensor: Tensor) -> Array:
    dtype = np.dtype(DTYPES[tensor.dtype].numpy)
    return memory(position, tensor.size * dtype.itemsize).view(dtype).reshape(tensor.shape)


class Operands:
    """The flat inputs and outputs of a row. An updated state shares its input's memory."""

    def __init__(self, row: Row) -> None:
        self.op, self.case = row.op, row.case()
        self.call = _data.plan(self.case, row.op)
        self._dense = [t and _array(i, t) for i, t in enumerate(self.case.inputs)]
        self.inputs = list(self._dense)
        if row.variation.transposed and (first := self.inputs[0]) is not None:
            self.inputs[0] = first.reshape(first.shape[::-1]).T
        self.aliases = dict(self.case.aliases)
        if self.op.family == "optimizer":  # PyTorch updates the weights in place too
            results = self.case.outputs.like(range(len(self.case.outputs))).nested[0]
            weights = self.case.inputs.like(range(len(self.inputs))).nested[0]
            self.aliases |= zip(np.ravel(results).tolist(), np.ravel(weights).tolist(), strict=True)
        self.outputs = [
            _array(self.aliases.get(i, len(self.inputs) + i), tensor)
            for i, tensor in enumerate(self.case.outputs)
        ]
        self.fill()

    def fill(self) -> None:
        """Gives the inputs their values, the same each time."""
        rng = np.random.default_rng(0)
        for tensor, array in zip(self.case.inputs, self._dense, strict=True):
            if tensor is None or array is None or tensor.source is None:
                continue
            shape = tensor.shape if tensor.size <= DRAWN else (DRAWN,)
            values, flat = tensor.source.draw(shape, tensor.dtype, rng).ravel(), array.reshape(-1)
            if self.op.name == "reduce_prod":  # a long product of other values would underflow
                values = values if tensor.fixed else np.where(values < 0, -1, 1)
            whole = tensor.size - tensor.size % math.prod(shape)
            flat[:whole].reshape(-1, values.size)[...] = values
            flat[whole:] = values[: tensor.size - whole]
        if self.op.inputs[-1].name == "rescale_grad" and self.inputs[-1] is not None:
            self.inputs[-1][...] = 1  # PyTorch's fused AdamW would write a rescaled gradient back
        if self.op.prepare:
            prepared = self.op.prepare(self.call, list(self.inputs), rng)
            for array, values in zip(self.inputs, prepared, strict=True):
                if array is not None and values is not array:
                    array[...] = values

    def plan(self, library: NativeLibrary) -> NativePlan:
        info = next(info for info in library.operators.values() if info.contract == self.op.name)
        given = self.call.attrs
        attrs = {attr.name: given[attr.name] for attr in info.attrs if attr.name in given}
        return library.plan(info, self.inputs, self.outputs, attrs)

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in (*self.inputs, *self.outputs) if array is not None)
