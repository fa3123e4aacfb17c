"""The steps of a graph, other than control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opnative._call.arrays import scalar_like
from opnative._call.binding import Binding, Layout, Shaped
from opnative._graph.nodes import Step
from opnative.abi._info import Array


def assume_dtypes(inputs: Sequence[Shaped | None]) -> None:
    """A variable of no declared dtype takes that of the tensors beside it, or float32."""
    present = [x for x in inputs if x is not None]
    dtypes = [x.dtype for x in present if x.dtype is not None and x.dtype != bool]
    for x in present:
        if x.free and x.dtype is None:
            x.dtype = dtypes[0] if dtypes else np.dtype(np.float32)


def assume_shapes(inputs: Sequence[Shaped | None]) -> None:
    for x in inputs:
        if x is not None and x.shape is None:
            x.shape = x.fallback


class Constant(Step):
    def __init__(self, value: Array) -> None:
        self.value = value.copy()

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        return [self.value.copy()]

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        return [Shaped.of(self.value)]


class OpCall(Step):
    """An operator of a library."""

    def __init__(self, binding: Binding, layout: Layout) -> None:
        self.binding, self.layout = binding, layout
        self.outputs, self.params = layout.outputs, layout.params

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        run = self.binding.run_reference if reference else self.binding.run
        return run(inputs, self.layout)

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        slots = self.layout.inputs
        assume_dtypes([x for x, slot in zip(inputs, slots, strict=True) if not slot.const])
        if not all(x is None or x.known for x in inputs):
            self.binding.complete(inputs, self.layout)
            assume_shapes(inputs)
        if all(x is None or x.known for x in inputs):
            return self.binding.infer(inputs, self.layout)
        return [Shaped() for _ in self.outputs]


class ScalarCall(OpCall):
    """A binary operator with a Python number on one side, which takes the other side's dtype."""

    def __init__(self, binding: Binding, layout: Layout, scalar: float, on_left: bool) -> None:
        super().__init__(binding, layout)
        self.scalar, self.on_left = scalar, on_left
        self.params = {"scalar": scalar}

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        pair = [inputs[0], scalar_like(self.scalar, inputs[0].dtype)]
        return super().run(pair[::-1] if self.on_left else pair, reference)

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        assume_dtypes(inputs)
        assume_shapes(inputs)
        if not inputs[0].known:
            return [Shaped()]
        pair = [inputs[0], Shaped.of(scalar_like(self.scalar, inputs[0].dtype))]
        return super().infer(pair[::-1] if self.on_left else pair)
