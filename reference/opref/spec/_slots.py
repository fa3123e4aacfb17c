"""The tensors on one side of a call, grouped by the parameter that takes them."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Generic, Self, TypeAlias, TypeVar

from opref.spec._grouping import Grouping, even_lengths, grouping
from opref.spec._parts import Input, Output
from opref.spec._refused import Refused

Part = TypeVar("Part", Input, Output)
Item = TypeVar("Item", covariant=True)
Other = TypeVar("Other")


class Slots(tuple[Item, ...], Generic[Part, Item]):
    """One item for each tensor: its spec, say, or its values. Each list has a length of its own.

    `nested` has the items as a function takes them. The tuple itself has every tensor's, for work
    that treats all tensors alike. In it lists take turns, so ``a[], b[], c`` gives
    ``a[0], b[0], a[1], b[1], c``. An absent input is None there, and an absent output is left out.
    """

    _grouping: Grouping

    def __new__(cls, parameters: Sequence[Part], nested: Sequence[Any]) -> Self:
        """`nested` has one entry for each parameter: a list for those that take many."""
        lengths = tuple([_length(p, slot) for p, slot in zip(parameters, nested, strict=True)])
        shared = grouping(parameters, lengths)
        if shared.is_flat:
            return _made(cls, shared, nested)
        items = [
            nested[i][member] if parameters[i].many else nested[i] for i, member in shared.places
        ]
        return _made(cls, shared, items)

    @classmethod
    def from_flat(
        cls, parameters: Sequence[Part], flat: Iterable[Item], lengths: Sequence[int] | None = None
    ) -> Self:
        """From the tuple's own order. Without `lengths`, all lists have one, as in the C ABI."""
        items = tuple(flat)
        if lengths is None:
            lengths = even_lengths(parameters, len(items))
        elif len(lengths) != len(parameters) or sum(lengths) != len(items) or min(lengths) < 0:
            raise Refused(f"{len(items)} tensors do not fit the lengths {list(lengths)}")
        return _made(cls, grouping(parameters, tuple(lengths)), items)

    @classmethod
    def of(cls, parameters: Sequence[Part], given: Sequence[Any]) -> Self:
        """From whichever form a caller used: slots, nested lists, or a flat sequence."""
        if isinstance(given, cls):
            return given
        if len(given) == len(parameters) and any(
            part.many and _is_nested(slot) for part, slot in zip(parameters, given, strict=True)
        ):
            return cls(parameters, given)
        return cls.from_flat(parameters, given)

    def like(self, items: Iterable[Other]) -> "Slots[Part, Other]":
        """Other items for the same tensors."""
        made: Slots[Part, Other] = _made(Slots, self._grouping, items)
        if len(made) != len(self):
            raise ValueError(f"{len(made)} items for {len(self)} tensors")
        return made

    @property
    def nested(self) -> list[Any]:
        """One entry for each parameter: an item, a list of items, or None for an absent output."""
        if self._grouping.is_flat:
            return list(self)
        lists: list[list[Item]] = [[] for _ in self.parameters]
        for (i, _), item in zip(self.places, self, strict=True):
            lists[i].append(item)
        return [
            None if not members else members if part.many else members[0]
            for part, members in zip(self.parameters, lists, strict=True)
        ]

    @property
    def parameters(self) -> Sequence[Part]:
        """The declared inputs, or the declared outputs."""
        return self._grouping.parameters

    @property
    def lengths(self) -> tuple[int, ...]:
        """How many tensors each parameter has in this call."""
        return self._grouping.lengths

    @property
    def places(self) -> Sequence[tuple[int, int]]:
        """For each tensor, the number of its parameter and its own number in that list."""
        return self._grouping.places

    @property
    def parts(self) -> list[Part]:
        """For each tensor, its parameter."""
        return list(self._grouping.parts)

    @property
    def labels(self) -> list[str]:
        """For each tensor, a name such as ``x`` or ``grads[1]``."""
        return list(self._grouping.labels)

    @property
    def omitted(self) -> list[str]:
        """The names of the outputs that this call does without."""
        return list(self._grouping.omitted)

    @property
    def is_even(self) -> bool:
        """Whether the count alone tells the grouping: lists of one length, and nothing omitted."""
        return self._grouping.is_even

    def __reduce__(self) -> tuple[Any, ...]:
        return _made, (Slots, self._grouping, tuple(self))


Inputs: TypeAlias = Slots[Input, Other]
Outputs: TypeAlias = Slots[Output, Other]
_S = TypeVar("_S", bound=Slots[Any, Any])


def _made(cls: type[_S], shared: Grouping, items: Iterable[Any]) -> _S:
    slots = tuple.__new__(cls, items)
    slots._grouping = shared
    return slots


def _length(part: Input | Output, slot: Any) -> int:
    if slot is None and isinstance(part, Output) and part.optional:
        return 0
    return len(slot) if part.many else 1


def _is_nested(slot: Any) -> bool:
    """A list of numbers is a shape, and so one tensor's."""
    return isinstance(slot, list) and not all(isinstance(x, numbers.Integral) for x in slot)
