"""Which tensors of a call belong to which parameter."""

from collections.abc import Sequence
from typing import Any

from opref.spec._parts import Input, Output
from opref.spec._refused import Refused

_MOST_KEPT = 4096


class Grouping:
    """It follows from the parameters and their lengths, so that many calls share one.

    Attributes:
        places: For each tensor, the number of its parameter and its own number in that list.
    """

    def __init__(self, parameters: Sequence[Any], lengths: tuple[int, ...]) -> None:
        self.parameters, self.lengths = parameters, lengths
        self.places = _taking_turns(parameters, lengths)
        self.parts = [parameters[i] for i, _ in self.places]
        self.labels = [
            f"{part.name}[{member}]" if part.many else part.name
            for part, (_, member) in zip(self.parts, self.places, strict=True)
        ]
        self.omitted = [part.name for part, n in zip(parameters, lengths, strict=True) if not n]
        of_lists = {n for part, n in zip(parameters, lengths, strict=True) if part.many}
        self.is_even = len(of_lists) <= 1 and not self.omitted
        self.is_flat = not of_lists and not self.omitted


_kept: dict[tuple[int, tuple[int, ...]], Grouping] = {}


def grouping(parameters: Sequence[Input | Output], lengths: tuple[int, ...]) -> Grouping:
    """Raises `Refused` for lengths that the parameters forbid."""
    # By identity, since hashing every field would cost more than it saves. An entry keeps its
    # parameters alive, so no other object can take their id.
    parameters = tuple(parameters)
    key = id(parameters), lengths
    if (found := _kept.get(key)) is None:
        _check_lengths(parameters, lengths)
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        found = _kept[key] = Grouping(parameters, lengths)
    return found


def _check_lengths(parameters: Sequence[Input | Output], lengths: Sequence[int]) -> None:
    tied: dict[str, dict[str, int]] = {}
    for part, length in zip(parameters, lengths, strict=True):
        if part.many and isinstance(part, Input):
            tied.setdefault(part.length, {})[part.name] = length
    for lists in tied.values():
        if len(set(lists.values())) > 1:
            counts = ", ".join(f"{name} has {count}" for name, count in lists.items())
            raise Refused(f"the lists must have one length, but {counts}")
        if not all(lists.values()):
            raise Refused(f"the list {next(iter(lists))} is empty")


def even_lengths(parameters: Sequence[Input | Output], count: int) -> tuple[int, ...]:
    """The lengths for `count` tensors, if all lists have one."""
    lists = sum(part.many for part in parameters)
    spare = count - (len(parameters) - lists)
    if spare < lists or (spare % lists if lists else spare):
        names = ", ".join(f"{part.name}[]" if part.many else part.name for part in parameters)
        raise Refused(f"{count} tensors do not fit the parameters ({names})")
    return tuple([spare // lists if part.many else 1 for part in parameters])


def _taking_turns(
    parameters: Sequence[Input | Output], lengths: tuple[int, ...]
) -> Sequence[tuple[int, int]]:
    """All lists stand where the first of them is declared."""
    lists = [i for i, part in enumerate(parameters) if part.many]
    places: list[tuple[int, int]] = []
    for i, part in enumerate(parameters):
        if not part.many and lengths[i]:
            places.append((i, 0))
        elif part.many and i == lists[0]:
            turns = range(max(lengths[j] for j in lists))
            places += [(j, member) for member in turns for j in lists if member < lengths[j]]
    return tuple(places)
