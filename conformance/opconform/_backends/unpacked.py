"""Gives a function that works on arrays the 4-bit tensors as arrays, one element for each value."""

from collections.abc import Iterable

from opconform._backends import blindness
from opconform._backends.base import Invocation
from opconform._memory.buffers import Buffer
from opconform._model.call_facts import Blindness
from opref.dtypes import DTYPES, Array, pack, unpack
from opref.spec import Spec

# A function with this parameter works on packed and blocked tensors as they are stored.
PACKED = "packed"


def is_packed(buffer: Buffer) -> bool:
    return DTYPES[buffer.tensor.dtype].bits < 8


def packed_specs(call: Invocation) -> dict[str, Spec]:
    """What each packed or blocked tensor stands for, by its name."""
    return {
        label: Spec(buffer.tensor.shape, buffer.tensor.dtype)
        for tensors in (call.inputs, call.outputs)
        for label, buffer in zip(tensors.labels, tensors, strict=True)
        if buffer and buffer.tensor.is_encoded
    }


def unpacked(buffer: Buffer) -> Array:
    """A copy. That of an output holds its poison, so what is never written still shows."""
    return unpack(buffer.array, buffer.tensor.stored_shape, buffer.tensor.dtype)


def repack(copies: Iterable[tuple[Buffer, Array]]) -> None:
    """Inputs too, so that a change to one shows."""
    for buffer, values in copies:
        blindness.note(Blindness.RETURNED)
        buffer.array[...] = pack(values)
