"""Makes a case of a node's call."""

from collections.abc import Callable

from opconform._mappings.onnx.operands import Operand
from opconform._mappings.onnx.translation import NodeCall
from opconform._model.call import StatedCall, default_aliases
from opconform._model.case import Case, Conditions, Origin
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor
from opref.dtypes import DTYPES, is_float
from opref.spec import Input

_MOST_FLOATS = 16  # an exponent, a bound, or a factor for each axis
_MOST_CODES = 4096


def matters(part: Input, operand: Operand) -> bool:
    """Whether a model's constant is more than weights, for which drawn values do as well."""
    made_by_the_record = operand.place is None
    if made_by_the_record or part.const or part.scalar or part.holds:
        return True
    if "_scale" in f"_{part.name}" or "zero" in part.name:
        return True
    if is_float(operand.dtype):
        return operand.size <= _MOST_FLOATS
    return not _are_codes(operand.dtype) or operand.size <= _MOST_CODES


def case_of(
    case_id: str, found: NodeCall, keeps: Callable[[Input, Operand], bool] | None = None
) -> Case:
    """The inputs that it `keeps`, by default all, have the node's values where those are known."""

    def tensor(part: Input, x: Operand | None) -> Tensor | None:
        if x is None:
            return None
        if x.known and (keeps is None or keeps(part, x)):
            return Tensor(x.shape, x.dtype, source=Values(x.value), fixed=True)
        usual = DTYPES[x.dtype].limits if _are_codes(x.dtype) else ()
        return Tensor(x.shape, x.dtype, source=Range(*part.domain or usual))

    inputs = found.inputs.like(map(tensor, found.inputs.parts, found.inputs))
    outputs = found.call.outputs.like(Tensor(y.shape, y.dtype) for y in found.call.outputs)
    call = StatedCall(found.op.name, inputs, outputs, found.call.attrs, default_aliases(found.call))
    origin, conditions = Origin(api=found.record.name), Conditions(variant=found.record.variant)
    return Case(case_id, call, origin, conditions)


def _are_codes(dtype: str) -> bool:
    return DTYPES[dtype].is_integer and DTYPES[dtype].bits <= 8
