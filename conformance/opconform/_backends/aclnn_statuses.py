"""What aclnn's status codes say of a call, and where CANN lays none down."""

import re

from opconform._backends.aclnn_arguments import input_specs
from opconform._backends.base import Invocation, Rejected
from opconform._backends.host_code import Refuser
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.aclnn_host import ANY_RANK, NULL_IS_INNER, out_of_place
from opref import Refused
from opref.spec import MAX_RANK, Spec

_NULL, _INVALID = 161001, 161002
_SHAPES_FAILED, _TILING_FAILED, _INNER_STEP_FAILED = 561001, 561002, 561103
# Many functions leave their checks to the steps that plan the kernel.
_WHILE_PLANNING = (_SHAPES_FAILED, _TILING_FAILED, _INNER_STEP_FAILED)
_FOR_A_DTYPE = (_INVALID, _TILING_FAILED, _INNER_STEP_FAILED)
_FIRST_PHASE = re.compile(r"(aclnn\w+)GetWorkspaceSize")
_BLAMES_DTYPE = re.compile(r"not implemented for DT_|dtype support list")


def refuser(refusal: Rejected) -> Refuser | None:
    """Dtypes are checked in the first phase, whose name starts the message."""
    first_phase = _FIRST_PHASE.match(text := str(refusal))
    if not first_phase or refusal.status not in _FOR_A_DTYPE:
        return None
    return Refuser(first_phase[1], bool(_BLAMES_DTYPE.search(text)))


def unchecked(api: AclnnFunction, call: Invocation, status: int) -> str | None:
    """What is wrong with an invalid call, if CANN does not promise the contract's status for it.

    `status` is what the function answered, with 0 for taking the call.
    """
    function = out_of_place(api.name)
    if function in ANY_RANK and status != _INVALID and _is_too_deep(call):
        return f"a rank above {MAX_RANK}"
    if status not in _WHILE_PLANNING:
        return None
    try:
        planned = call.op.plan(input_specs(call), call.attrs).outputs
    except Refused as refusal:
        if refusal.status == _NULL:
            return "a null pointer" if function in NULL_IS_INNER else None
        return None if api.strict_dtypes else "a call that is refused while it is planned"
    given = tuple(Spec(out.tensor.shape, out.tensor.dtype) for out in call.outputs)
    return "a wrong output" if planned != given else None


def _is_too_deep(call: Invocation) -> bool:
    return any(x and len(x.tensor.shape) > MAX_RANK for x in call.inputs)
