"""Makes a case of a node's call."""

from collections.abc import Container

from opconform._mappings.onnx.operands import Operand
from opconform._mappings.onnx.translation import NodeCall
from opconform._model.call import StatedCall, default_aliases
from opconform._model.case import Case, Conditions, Origin
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor
from opref.spec import Input


def case_of(case_id: str, found: NodeCall, kept: Container[str] | None = None) -> Case:
    """The inputs that are `kept`, by default all, have the node's values where those are known."""

    def tensor(part: Input, operand: Operand | None) -> Tensor | None:
        if operand is None:
            return None
        if operand.known and (kept is None or part.name in kept):
            return Tensor(operand.shape, operand.dtype, source=Values(operand.value), fixed=True)
        return Tensor(operand.shape, operand.dtype, source=Range(*part.domain or ()))

    inputs = found.inputs.like(map(tensor, found.inputs.parts, found.inputs))
    outputs = found.call.outputs.like(Tensor(y.shape, y.dtype) for y in found.call.outputs)
    call = StatedCall(found.op.name, inputs, outputs, found.call.attrs, default_aliases(found.call))
    return Case(
        case_id, call, Origin(api=found.record.name), Conditions(variant=found.record.variant)
    )
