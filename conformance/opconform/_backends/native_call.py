"""A call in the terms of the C ABI, or why a library of that ABI cannot be given it."""

from collections.abc import Sequence
from typing import Any

from opconform._backends.base import Invocation, Unsupported
from opconform._memory.buffers import Buffer
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor
from opnative.abi import OpFlag, OpInfo, StoredTensor, TensorFlag, TensorInfo
from opref.dtypes import DTYPES, Array
from opref.spec import Slots

_SECOND_VERSION = "which takes version 2 of the C ABI"


def arguments_of(call: Invocation, info: OpInfo, version: int) -> dict[str, Any]:
    """The keywords of `NativeLibrary.plan`. Raises `Unsupported`."""
    if OpFlag.ELEMENTWISE not in info.flags and call.op.elementwise and call.in_place:
        raise Unsupported(f"the library's {info.name} cannot write its output over an input")
    given = {name: value for name, value in call.attrs.items() if value is not None}
    attrs = {attr.name: given[attr.name] for attr in info.attrs if attr.name in given}
    if len(attrs) < len(given) and (missing := call.changed_attrs() - attrs.keys()):
        raise Unsupported(f"the library's {info.name} has no attribute {min(missing)}")
    arguments: dict[str, Any] = {"attrs": attrs}
    sides = ("input", call.inputs, info.inputs), ("output", call.outputs, info.outputs)
    for side, buffers, described in sides:
        for buffer in filter(None, buffers):
            _check_describable(buffer.tensor)
        tensors = [_tensor(buffer) if buffer else None for buffer in buffers]
        if not buffers.is_even or any(isinstance(x, StoredTensor) for x in tensors):
            if lack := _lack(buffers, described if version > 1 else None):
                raise Unsupported(f"the library's {info.name} {lack}")
            tensors, arguments[f"{side}_lengths"] = _with_omitted(buffers, tensors)
        arguments[f"{side}s"] = tensors
    return arguments


def _check_describable(tensor: Tensor) -> None:
    if DTYPES[tensor.dtype].dlpack is None:
        raise Unsupported(f"the C ABI has no dtype {tensor.dtype}")
    if tensor.format == "FRACTAL_Z_3D":
        raise Unsupported(f"the C ABI has no format {tensor.format}")
    if tensor.blocking.axes or tensor.blocking.groups > 1:
        raise Unsupported(f"the C ABI's {tensor.format} has no groups, and its channels come first")


def _tensor(buffer: Buffer) -> Array | StoredTensor:
    tensor = buffer.tensor
    if not tensor.is_encoded:
        return buffer.array
    blocks = tensor.stored_shape if _is_blocked(buffer) else ()
    dtype = DTYPES[tensor.dtype].numpy
    return StoredTensor(tensor.shape, dtype, buffer.array, tensor.format, blocks)


def _is_blocked(buffer: Buffer | None) -> bool:
    return buffer is not None and buffer.tensor.format != PLAIN


def _lack(buffers: Slots[Any, Buffer | None], described: Sequence[TensorInfo] | None) -> str | None:
    """What the call needs of version 2 and the description does not offer. None is version 1."""
    lists = {n for part, n in zip(buffers.parameters, buffers.lengths, strict=True) if part.many}
    flags = [tensor.flags for tensor in described or ()]
    flags += [TensorFlag(0)] * (len(buffers.parameters) - len(flags))
    because = "" if described else f", {_SECOND_VERSION}"
    for part, length, own in zip(buffers.parameters, buffers.lengths, flags, strict=False):
        if not length and TensorFlag.OPTIONAL not in own:
            return f"cannot leave out the output {part.name}{because}"
    if len(lists - {0}) > 1 and not any(TensorFlag.OWN_LENGTH in own for own in flags):
        return f"takes lists of one length only{'' if described else ', as version 1 does'}"
    for (i, _), buffer in zip(buffers.places, buffers, strict=True):
        if buffer and _is_blocked(buffer) and TensorFlag.BLOCKED not in flags[i]:
            return f"has no {buffer.tensor.format} for {buffers.parameters[i].name}{because}"
        if buffer and buffer.tensor.is_encoded and not described:
            return f"cannot be given {buffer.tensor.dtype}{because}"
    return None


def _with_omitted(
    buffers: Slots[Any, Any], tensors: list[Any]
) -> tuple[list[Any], list[int] | None]:
    """With None for an omitted tensor; and the lengths, if needed. An omitted list is empty."""
    pairs = list(zip(buffers.parameters, buffers.lengths, strict=True))
    lengths = [length if part.many else 1 for part, length in pairs]
    by_place = dict(zip(buffers.places, tensors, strict=True))
    whole = Slots.from_flat(buffers.parameters, range(sum(lengths)), lengths)
    is_even = len({length for part, length in pairs if part.many}) < 2 and all(lengths)
    return [by_place.get(place) for place in whole.places], None if is_even else lengths
