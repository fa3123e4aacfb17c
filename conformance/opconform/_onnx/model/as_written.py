"""Keeps a node in its own opset and with its own attributes, for a runtime to be judged on."""

from collections.abc import Sequence

from onnx import NodeProto

from opconform._mappings.onnx.operands import Node, Operand
from opconform._mappings.onnx.translation import NodeCall
from opconform._model.case import Case
from opconform._model.sources import Values
from opconform._model.tensor import Tensor
from opconform._model.written_node import WrittenNode, WrittenTensor
from opconform._onnx.writing import model_of


class _Rearranged(Exception):
    """The call's tensor is not the node's in another shape."""


def as_written(
    proto: NodeProto, opset: int, node: Node, found: NodeCall, case: Case
) -> WrittenNode | None:
    """None if the record does more than reshape a tensor whose values the case draws."""
    inputs = {x.place: x for x in node.inputs if x}
    ordered = [inputs.get(place) for place in range(len(proto.input))]
    outputs = node.outputs[: len(proto.output)]
    labels = case.inputs.labels
    drawn = [x and not x.fixed for x in case.inputs]
    try:
        given = [_input(x, found.inputs, labels, drawn) if x else None for x in ordered]
        made = [_output(y, found.outputs, case.outputs.labels) if y else None for y in outputs]
    except _Rearranged:
        return None
    model = model_of(proto, opset, node.opset or opset, ordered, outputs)
    return WrittenNode(model, case.call, tuple(given), tuple(made))


def _input(
    x: Operand, views: Sequence[Operand | None], labels: Sequence[str], drawn: Sequence[object]
) -> WrittenTensor:
    uses = [(i, view) for i, view in enumerate(views) if view and view.place == x.place]
    if len(uses) == 1 and not uses[0][1].rearranged:
        return WrittenTensor(Tensor(x.shape, x.dtype), labels[uses[0][0]])
    if any(drawn[i] for i, _ in uses):
        raise _Rearranged
    if not x.known and x.dtype == "int64" and not uses:  # a shape, which the call has from a result
        raise _Rearranged
    return WrittenTensor(Tensor(x.shape, x.dtype, source=Values(x.array if x.known else 0)))


def _output(y: Operand, views: Sequence[Operand | None], labels: Sequence[str]) -> WrittenTensor:
    uses = [(i, view) for i, view in enumerate(views) if view and view.place == y.place]
    if len(uses) > 1 or any(view.rearranged for _, view in uses):
        raise _Rearranged
    return WrittenTensor(Tensor(y.shape, y.dtype), labels[uses[0][0]] if uses else None)
