"""Between declared parameters and the flat, interleaved order of the C ABI."""

from collections.abc import Sequence
from typing import Any, TypeVar

from opref.spec import Input, Output, Refused

Part = TypeVar("Part", Input, Output)


def list_length(parts: Sequence[Part], flat_count: int) -> int:
    """The length of the lists when `flat_count` tensors are given; 1 if there are no lists."""
    lists = sum(part.many for part in parts)
    spare = flat_count - (len(parts) - lists)
    if not lists and not spare:
        return 1
    if not lists or spare < lists or spare % lists:
        names = ", ".join(part.name + "[]" * part.many for part in parts)
        raise Refused(f"{flat_count} tensors do not fit the parameters ({names})")
    return spare // lists


def order(parts: Sequence[Part], length: int) -> list[tuple[int, int]]:
    """(parameter, list member) for each flat position."""
    lists = [i for i, part in enumerate(parts) if part.many]
    flat: list[tuple[int, int]] = []
    for i, part in enumerate(parts):
        if not part.many:
            flat.append((i, 0))
        elif i == lists[0]:
            flat += [(j, member) for member in range(length) for j in lists]
    return flat


def expand(parts: Sequence[Part], flat_count: int) -> list[tuple[Part, str]]:
    """The parameter and a label, such as ``grads[1]``, for each flat position."""
    return [
        (parts[i], f"{parts[i].name}[{member}]" if parts[i].many else parts[i].name)
        for i, member in order(parts, list_length(parts, flat_count))
    ]


def group(parts: Sequence[Part], flat: Sequence[Any]) -> list[Any]:
    """One item per parameter: a list for those that take many."""
    slots: list[Any] = [[] for _ in parts]
    for (i, _), item in zip(order(parts, list_length(parts, len(flat))), flat, strict=True):
        slots[i].append(item)
    return [slot if part.many else slot[0] for part, slot in zip(parts, slots, strict=True)]


def flatten(parts: Sequence[Part], slots: Sequence[Any]) -> list[Any]:
    """The inverse of `group`."""
    lengths = {p.name: len(slot) for p, slot in zip(parts, slots, strict=True) if p.many}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {count}" for name, count in lengths.items())
        raise Refused(f"the lists must have one length, but {counts}")
    length = next(iter(lengths.values()), 1)
    return [slots[i][member] if parts[i].many else slots[i] for i, member in order(parts, length)]
