"""The flat, interleaved order in which the C ABI takes an operator's tensors."""

from __future__ import annotations

from collections.abc import Sequence

from opnative._call.binding import Slot
from opnative.abi._info import OpInfo, TensorInfo


def list_length(info: OpInfo, count: int) -> int:
    """The length of the lists in a call with `count` inputs; 1 if the operator has none."""
    lists = sum(tensor.is_list for tensor in info.inputs)
    if not lists:
        return 1
    length, spare = divmod(count - (len(info.inputs) - lists), lists)
    if spare or length < 0:
        names = ", ".join(f"{t.name}[]" if t.is_list else t.name for t in info.inputs)
        raise TypeError(f"{info.name}: {count} inputs do not fit ({names})")
    return length


def expand(tensors: Sequence[TensorInfo], length: int) -> list[tuple[TensorInfo, int]]:
    """The description and the place in its list of each tensor."""
    lists = [tensor for tensor in tensors if tensor.is_list]
    flat: list[tuple[TensorInfo, int]] = []
    for tensor in tensors:
        if not tensor.is_list:
            flat.append((tensor, 0))
        elif tensor is lists[0]:
            flat += [(each, member) for member in range(length) for each in lists]
    return flat


class Flat:
    """The tensors of a call whose lists have a given length.

    `updates` holds, for each output, the position of the input that it overwrites, or None.
    `returned` holds the positions of the outputs that a caller sees.
    """

    def __init__(self, info: OpInfo, length: int) -> None:
        inputs, outputs = expand(info.inputs, length), expand(info.outputs, length)
        several = sum(tensor.is_list for tensor in info.inputs) > 1
        self.slots = [
            Slot(_label(tensor, member, several), tensor.optional, tensor.const)
            for tensor, member in inputs
        ]
        positions = {(tensor.name, member): i for i, (tensor, member) in enumerate(inputs)}
        self.updates = [positions.get((t.updates or "", member)) for t, member in outputs]
        self.fresh = [i for i, source in enumerate(self.updates) if source is None]
        self.returned = self.fresh or list(range(len(outputs)))


def _label(tensor: TensorInfo, member: int, several: bool) -> str:
    if not tensor.is_list:
        return tensor.name
    return f"{tensor.name}_{member}" if several else f"arg{member}"
