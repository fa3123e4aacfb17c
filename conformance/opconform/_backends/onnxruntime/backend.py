"""Makes each call as every ONNX operator that has a record for its contract."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import onnxruntime

import opref
from opconform._backends.base import (
    Ability,
    Invocation,
    ManyKernels,
    OmitsOutputs,
    TakesEncoded,
    Unsupported,
)
from opconform._backends.onnxruntime.binding import BoundBuffers
from opconform._backends.onnxruntime.sessions import Sessions, answer
from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._mappings.conversions import Inexpressible, need
from opconform._mappings.onnx.operands import Node
from opconform._mappings.onnx.record import OnnxOperator
from opconform._mappings.onnx.translation import node_of, records
from opconform._model.case import Case
from opconform._model.layouts import is_contiguous
from opconform._model.storage import PLAIN
from opconform._model.written_node import WrittenNode
from opref import Operator

_NO_OPERATOR = "ONNX has no single operator for this one"


class OnnxRuntimeBackend(TakesEncoded, ManyKernels, OmitsOutputs):
    abilities = Ability.HOST_MEMORY
    _case: Case  # the one last admitted, whose calls follow
    timed_part = "the run of a session of one node, with its tensors already bound"

    def __init__(self) -> None:
        self._sessions = Sessions()
        self._records: dict[str, list[OnnxOperator]] = {}
        for record in records():
            self._records.setdefault(record.op, []).append(record)
        self._chosen: str | None = None

    def describe(self) -> str:
        return f"ONNX Runtime {onnxruntime.__version__}, on one CPU thread"

    def lacks(self, op: Operator) -> str | None:
        if op.name not in self._records:
            return _NO_OPERATOR
        bundled = opref.operators()[op.name]
        same = [part.name for part in bundled.inputs] == [part.name for part in op.inputs]
        return None if same else "ONNX is mapped to another operator of this name"

    def each_kernel(self, op: Operator) -> Iterator[str]:
        names = dict.fromkeys(record.name for record in self._records.get(op.name, ()))
        try:
            for self._chosen in names if len(names) > 1 else ():
                yield self._chosen
        finally:
            self._chosen = None

    def omitted_outputs(self, case: Case, op: Operator) -> Collection[str]:
        attrs = {attr.name: case.attrs.get(attr.name, attr.default) for attr in op.attrs}
        # A node's outputs may turn on a mode, for each of which there is a record.
        usable = [each for each in self._fitting(case) if each.given.items() <= attrs.items()]
        given = {name for each in usable for name in each.output_names(op)}
        if written := _written(case, op):
            given = {y.label.partition("[")[0] for y in written.outputs if y and y.label}
        return [part.name for part in op.outputs if given and part.name not in given]

    def admit(self, case: Case) -> None:
        self._case = case
        if not self._candidates():
            raise Unsupported(_NO_OPERATOR)
        for tensor in case.tensors:
            if tensor.format != PLAIN:
                raise Unsupported(f"ONNX has no format {tensor.format}")
            # Making it dense would test numpy's strides.
            if tensor.view and tensor.size and not is_contiguous(tensor.shape, tensor.view):
                raise Unsupported("ONNX has no strides")
        if any(not case.outputs.parts[position].updates for position in case.aliases):
            raise Unsupported("ONNX has no operators that work in place")

    def run(self, call: Invocation) -> None:
        with self._prepared(call) as run:
            run()

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with self._prepared(call) as run:
            yield partial(seconds_of, run)

    @contextlib.contextmanager
    def _prepared(self, call: Invocation) -> Iterator[Callable[[], None]]:
        binding = BoundBuffers(call)
        if written := _written(self._case, call.op):
            node = binding.node_as_written(str(call.api), written)
            session = self._sessions.get(node, written.model)
        else:
            node, session = self._respelled(call, binding)
        bound = binding.bind(session, node)

        def run() -> None:
            try:
                session.run_with_iobinding(bound)
            except Exception as error:
                raise answer(error, node) from None

        yield run
        binding.finish()

    def _respelled(self, call: Invocation, binding: BoundBuffers) -> tuple[Node, Any]:
        reasons = []
        for record in self._candidates():
            try:
                node = _node(record, call, binding)
                return node, self._sessions.get(node)
            except Inexpressible as lack:
                reasons.append(Unsupported(f"ONNX's {record.name} {lack}"))
            except Unsupported as lack:
                reasons.append(lack)
        raise reasons[0]

    def _candidates(self) -> Sequence[OnnxOperator]:
        return [each for each in self._fitting(self._case) if self._chosen in (None, each.name)]

    def _fitting(self, case: Case) -> Sequence[OnnxOperator]:
        """A case that was made of a node runs as that node's operator."""
        every, wanted = self._records.get(case.op, []), (case.api, case.conditions.variant)
        named = [each for each in every if (each.name, each.variant) == wanted]
        return named or [each for each in every if each.runs]


def _written(case: Case, op: Operator) -> WrittenNode | None:
    """A session of a random node would not draw from the case's seed."""
    node = case.origin.node
    return node if node and node.makes(case.call) and not op.random else None


def _node(record: OnnxOperator, call: Invocation, binding: BoundBuffers) -> Node:
    inputs, outputs = binding.inputs, binding.outputs
    node = node_of(record, call.op, inputs, outputs, call.attrs, call.changed_attrs())
    written = {operand.name for operand in node.outputs if operand}
    for label in call.outputs.labels:
        need(label in written, f"has no output {label}")
    return node
