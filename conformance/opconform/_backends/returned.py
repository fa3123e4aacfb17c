"""Puts what a Python function returned into the guarded outputs."""

import sys
from typing import Any

import numpy as np

from opconform._backends import blindness
from opconform._backends.base import Invocation, Rejected, Unsupported
from opconform._backends.unpacked import is_packed, unpacked
from opconform._model.call_facts import Blindness
from opconform._model.dtype_names import NAMES
from opconform._model.excerpts import excerpt
from opref.dtypes import DTYPES, Array, dtype_name, pack
from opref.spec import Output


def _due(call: Invocation, returned: Any) -> list[tuple[Output, Any]]:
    """The outputs that the function returns. State that it updates in place may be left out."""
    every = list(zip(call.op.outputs, call.outputs.nested, strict=True))
    fresh = [
        (part, slot)
        for part, slot in every
        if not part.updates
        or slot is None
        or any(b not in call.inputs for b in (slot if part.many else [slot]))
    ]
    return every if len(_slots(returned, every)) == len(every) else fresh


def _slots(returned: Any, due: list[tuple[Output, Any]]) -> list[Any]:
    """One item for each output. A sequence of arrays is one item where a list is due first."""
    if not isinstance(returned, list | tuple):
        return [] if returned is None else [returned]
    if due and due[0][0].many:
        return list(returned) if returned and isinstance(returned[0], list | tuple) else [returned]
    return list(returned) if isinstance(returned, tuple) or len(due) > 1 else [returned]


def store(call: Invocation, returned: Any) -> None:
    """Copy the results into the guarded outputs, converting and broadcasting nothing."""
    outputs = _due(call, returned)
    slots = _slots(returned, outputs)
    if len(slots) != len(outputs):
        names = ", ".join(part.name for part in call.op.outputs)
        raise Rejected(f"the function must return {names}, or take `out` and fill it")
    copies = []  # a result may be a view of an input that an earlier output replaces
    for (part, wanted), slot in zip(outputs, slots, strict=True):
        if wanted is None:  # the caller does without it, whatever the function gives
            continue
        if part.many and (not isinstance(slot, list | tuple) or len(slot) != len(wanted)):
            raise Rejected(f"{part.name} must be a list of {len(wanted)} arrays")
        for value, buffer in zip(slot, wanted, strict=True) if part.many else [(slot, wanted)]:
            array, due = _array(value, part.name), buffer.array
            if is_packed(buffer):
                array = _packed(array, unpacked(buffer), part.name)
            if array.dtype != due.dtype and _is_also_allowed(call, part, array):
                raise Unsupported(
                    f"the function returns {part.name} as {array.dtype}, which the contract "
                    f"allows too; only `out` would tell it that {due.dtype} is wanted"
                )
            if (array.dtype, array.shape) != (due.dtype, due.shape):
                raise Rejected(
                    f"{part.name} is {array.dtype} {array.shape}, not {due.dtype} {due.shape}"
                )
            copies.append((due, array))
            # State that was updated in place may be returned too.
            if due.size and not (isinstance(value, np.ndarray) and np.may_share_memory(value, due)):
                blindness.note(Blindness.RETURNED)
    for due, array in copies:
        due[...] = array


def _is_also_allowed(call: Invocation, part: Output, array: Array) -> bool:
    """Whether a call with the same arguments has that dtype, as a loss of 16-bit logits may."""
    given = (slot[:1] if isinstance(slot, list | tuple) else [slot] for slot in call.inputs.nested)
    dtypes = {i: x.tensor.dtype for i, slot in enumerate(given) for x in slot if x}
    place = call.op.outputs.index(part)
    return any(
        DTYPES[signature.outputs[place]].numpy == array.dtype
        and all(signature.inputs[i] == dtype for i, dtype in dtypes.items())
        and all(call.attrs.get(name) == value for name, value in signature.attrs.items())
        for signature in call.op.signatures
        if not signature.optional
    )


def _packed(array: Array, due: Array, name: str) -> Array:
    """The bytes of a packed result, which may come as values or as bytes already."""
    if (array.dtype, array.shape) == (due.dtype, due.shape):
        return pack(array)
    if array.dtype == np.uint8 and array.size == (
        size := DTYPES[dtype_name(due.dtype)].size_of(due.size)
    ):
        return array.reshape(size)
    raise Rejected(
        f"{name} is {array.dtype} {array.shape}, not {due.dtype} {due.shape} or its bytes"
    )


def _array(value: Any, name: str) -> Array:
    """A copy of the values. Converting runs the object's own code, which may fail in any way."""
    try:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            return _from_torch(value, torch).copy()
        array = np.asarray(value).copy()
        record = DTYPES.get(array.dtype.name)  # en_dtypes has types for those that numpy lacks
        return array.view(record.numpy) if record and record.table else array
    except BaseException as error:
        cause = f"{type(error).__name__}: {excerpt(error)}"
        raise Rejected(f"{name} is a {type(value).__name__} that is no array: {cause}") from None


def _from_torch(tensor: Any, torch: Any) -> Array:
    """A tensor as an array, even if it requires grad, lies on a device or is bfloat16."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.dtype == getattr(torch, "float4_e2m1fn_x2", None):
        return np.asarray(tensor.view(torch.uint8))
    dtype = DTYPES.get(NAMES.get(str(tensor.dtype).removeprefix("torch."), ""))
    if dtype is None or dtype.in_numpy:
        return np.asarray(tensor)
    return np.asarray(tensor.view(getattr(torch, f"int{dtype.bits}"))).view(dtype.numpy)
