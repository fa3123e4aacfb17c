"""Gives ONNX Runtime the guarded buffers themselves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opconform._backends import blindness
from opconform._backends.base import Invocation, Unsupported
from opconform._mappings.onnx.operands import DISCARDED, Node, Operand
from opconform._memory.buffers import Buffer
from opconform._model.call_facts import Blindness
from opconform._model.storage import PLAIN, encode
from opconform._model.written_node import WrittenNode, WrittenTensor
from opconform._onnx.dtypes import code_of
from opconform._onnx.writing import input_name, output_name
from opref.dtypes import DTYPES, Array


class BoundBuffers:
    """The operands of one call. Only those that a record rearranges are copied.

    Attributes:
        inputs: Nested, as a record takes them.
        outputs: Likewise.
    """

    def __init__(self, call: Invocation) -> None:
        # The buffer behind each array of values that are packed there, by the array's address.
        self._packed: dict[int, Buffer] = {}
        self._copies: list[Array] = []
        self._afterwards: list[Callable[[], object]] = []
        inputs = call.inputs.like(
            self._operand(buffer, label, copy=buffer in call.outputs) if buffer else None
            for buffer, label in zip(call.inputs, call.inputs.labels, strict=True)
        )
        self._results = call.outputs.like(map(self._operand, call.outputs, call.outputs.labels))
        self._given = inputs
        self.inputs, self.outputs = inputs.nested, self._results.nested

    def _operand(self, buffer: Buffer, label: str, copy: bool = False) -> Operand:
        """ONNX has no operator that works in place, so it reads state from a `copy`."""
        if not buffer.tensor.is_encoded:
            return Operand(buffer.array.copy() if copy else buffer.array, name=label)
        values = buffer.tensor.decode(buffer.array)
        self._copies.append(values)
        if not copy:
            self._packed[values.ctypes.data] = buffer
        return Operand(values, name=label)

    def node_as_written(self, name: str, written: WrittenNode) -> Node:
        def operand(each: WrittenTensor, side: Sequence[Operand | None]) -> Operand:
            own = each.tensor
            if found := next((x for x in side if x and x.name == each.label), None):
                # An output whose shape follows from the data has another one than in the model.
                return found.reshape(*own.shape) if found.size == own.size else found
            if own.source is None:
                return DISCARDED
            return Operand(own.source.draw(own.shape, own.dtype, np.random.default_rng(0)))

        inputs = [operand(x, self._given) if x else None for x in written.inputs]
        outputs = [operand(y, self._results) if y else None for y in written.outputs]
        return Node(name, inputs, outputs)

    def bind(self, session: Any, node: Node) -> Any:
        bound = session.io_binding()
        for place, x in enumerate(node.inputs):
            if x is not None:
                address = self._input_address(x)
                bound.bind_input(input_name(place), "cpu", 0, code_of(x.dtype), x.shape, address)
        for place, y in enumerate(node.outputs):
            if y is DISCARDED:
                bound.bind_output(output_name(place))
            elif y is not None:
                address = self._output_address(y)
                bound.bind_output(output_name(place), "cpu", 0, code_of(y.dtype), y.shape, address)
        return bound

    def finish(self) -> None:
        for step in self._afterwards:
            step()

    def _in_place(self, operand: Operand) -> int | None:
        array = operand.array
        if not array.flags.c_contiguous:
            return None
        if DTYPES[operand.dtype].bits >= 8:
            return array.ctypes.data
        buffer = self._packed.get(array.ctypes.data)
        return buffer.array.ctypes.data if buffer and buffer.tensor.size == array.size else None

    def _input_address(self, operand: Operand) -> int:
        if (address := self._in_place(operand)) is not None:
            return address
        blindness.note(Blindness.COPIED)
        self._copies.append(encode(operand.array.copy(), operand.dtype, PLAIN))
        return self._copies[-1].ctypes.data

    def _output_address(self, operand: Operand) -> int:
        if operand.size and not any(
            np.may_share_memory(operand.array, y.array) for y in self._results
        ):
            raise ValueError(f"the record's view of {operand.name} is a copy")
        if (address := self._in_place(operand)) is not None:
            return address
        if DTYPES[operand.dtype].bits < 8:
            raise Unsupported(f"ONNX packs {operand.name} in another order")
        blindness.note(Blindness.COPIED)
        dense = operand.array.copy()  # with the poison, so that what is not written still shows
        self._afterwards.append(partial(np.copyto, operand.array, dense))
        return dense.ctypes.data
