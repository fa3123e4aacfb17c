"""The layouts and the sizes by which a known failure picks its cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opconform._data.dimensions import dimension_sizes
from opconform._model.call_facts import CallFacts, LayoutTrait, facts_of
from opconform._model.case import Case
from opconform._model.result import Result
from opref import Operator

ELEMENTS = "elements"

_GAPS = (LayoutTrait.STEP, LayoutTrait.PITCHED)
_LAYOUT_TRAITS = {
    "non-contiguous": (*_GAPS, LayoutTrait.TRANSPOSED, LayoutTrait.REVERSED, LayoutTrait.BROADCAST),
    "step": _GAPS,
    "negative-stride": (LayoutTrait.REVERSED,),
}


@dataclass(frozen=True)
class Layouts:
    """Some of `lacks.LAYOUTS`, which a case must have among its `side` or else anywhere."""

    names: tuple[str, ...] = ()
    side: str = ""

    def found_in(self, item: Case | Result) -> bool:
        if not self.names:
            return True
        facts = facts_of(item) if isinstance(item, Case) else item.call
        wanted = {trait for name in self.names for trait in _LAYOUT_TRAITS.get(name, (name,))}
        return facts is not None and not wanted.isdisjoint(self._traits(facts))

    def _traits(self, facts: CallFacts) -> tuple[LayoutTrait, ...]:
        sides = {"inputs": facts.layouts, "outputs": facts.output_layouts}
        return sides.get(self.side, (*facts.layouts, *facts.output_layouts))


@dataclass(frozen=True)
class Size:
    """A condition on a named dimension, or on the `ELEMENTS` of the largest tensor.

    Attributes:
        tile: If set, the size is no multiple of it.
        operators: Their declarations name a case's dimensions.
    """

    name: str
    least: int = 0
    tile: int = 0
    operators: Mapping[str, Operator] = field(default_factory=dict, compare=False)
    # A result gets its dimensions only after it is judged, so the answer for its case is kept.
    _met: set[str] = field(default_factory=set, compare=False)

    def found_in(self, item: Case | Result) -> bool:
        if isinstance(item, Result):
            return item.id in self._met or self.holds(sizes_of(item))
        op = self.operators.get(item.op)
        sizes = {ELEMENTS: max(tensor.size for tensor in item.tensors)}
        if found := self.holds({**(dimension_sizes(item, op) if op else {}), **sizes}):
            self._met.add(item.id)
        return found

    def holds(self, sizes: Mapping[str, int]) -> bool:
        size = sizes.get(self.name)
        return size is not None and size >= self.least and (not self.tile or size % self.tile > 0)


def sizes_of(result: Result) -> dict[str, int]:
    sizes = dict(result.call.dimensions) if result.call else {}
    return sizes if result.elements is None else sizes | {ELEMENTS: result.elements}
