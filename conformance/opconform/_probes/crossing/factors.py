"""The factors of an operator's covering array, which levels can meet, and the probe of a row."""

import itertools
import math
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from typing import Any, TypeAlias

from opconform._model.layouts import is_contiguous
from opconform._probes.attributes import setting_words
from opconform._probes.builder import ProbeBuilder, ProbeDraft, ProbeOperand
from opconform._probes.crossing.data import filled
from opconform._probes.layouts import MODEL_ORDERS, operand_view, some_operands
from opconform._probes.space.covering import Levels
from opconform._probes.space.path import CallPath
from opconform._probes.space.settings import free_settings
from opconform._probes.space.sizes import LIMITS
from opref.dimensions import Sizes
from opref.spec import Attrs

LAYOUTS = ("transposed", "step", "pitched", "packed", "misaligned", "broadcast", "reversed")
FLIPS = ("flipped-first", "flipped-second", "flipped-last")  # one axis, reversed on its own
_ROOM = 1 << 12  # sizes may meet in a row while their product stays below this


class Aspect(Enum):
    """A factor is one of these and a name. Where a row leaves one out, it has the plain level."""

    PATH = auto()  # its level is the number of a path
    SIGNATURE = auto()  # the number of one in the builder's cover
    DATA = auto()
    SIZE = auto()  # of the named dimension
    LAYOUT = auto()  # of the named operand
    SETTING = auto()  # the number of one of the named attribute's
    APART = auto()  # changes no probe, and keeps combinations that differ in it in separate rows

    __hash__ = object.__hash__  # an enum's own is written in Python, and these are hashed often


Factor: TypeAlias = tuple[Aspect, str]
PATH, SIGNATURE, DATA = ((aspect, "") for aspect in (Aspect.PATH, Aspect.SIGNATURE, Aspect.DATA))
_ALIKE = Aspect.APART, "alike"
_ABSENT = object()  # the level of a factor that the row's path does not have


class Factors:
    """One operator's factors.

    Attributes:
        layouts: For each path, and each of its operands, the layouts that make a difference.
        settings: Each attribute's values, other than its default and those that a form fixes.
    """

    def __init__(self, builder: ProbeBuilder) -> None:
        self.builder, self.op, self.paths = builder, builder.op, builder.paths
        self.layouts = [self._layouts(path) for path in self.paths]
        self.settings = free_settings(self.op, self.paths[0].form)
        self._own = [self._factors_of(number) for number in range(len(self.paths))]
        self._plain_rank = max(len(self.paths[0].dimensions), 2)
        self._turns = itertools.count()
        self._accepted: dict[Hashable, bool] = {}

    def start(self, levels: Levels) -> Levels | None:
        """The paths take turns, unless the combination names one."""
        count, turn = len(self.paths), next(self._turns)
        numbers = [levels[PATH]] if PATH in levels else [(turn + i) % count for i in range(count)]
        for number in numbers:
            own = self._own[number]
            absent: dict[Hashable, Any] = dict.fromkeys(set().union(*self._own) - own, _ABSENT)
            row = {**absent, **levels, PATH: number}
            if absent.keys().isdisjoint(levels) and self._can_occur(row, levels):
                return row
        return None

    def may_join(self, row: Levels, levels: Levels) -> bool:
        joined = {**row, **levels}
        layouts = list(chosen(joined, Aspect.LAYOUT).values())
        # With one layout for both, a wrong read and a wrong write may undo each other.
        if len(layouts) == 2 and layouts[0] == layouts[1] and not row[_ALIKE]:
            return False
        if _product(joined) > max(_ROOM, _product(row), _product(levels)):
            return False
        return self._can_occur(joined, levels)

    def is_degenerate(self, row: Levels) -> bool:
        """Whether a dimension that could be longer is 0 or 1, by choice or to make room."""
        path, sizes = self.paths[row[PATH]], self._sizes(row)
        return sizes is None or any(sizes[n] < min(path.small[n], 2) for n in path.dimensions)

    def drafts(self, row: Levels) -> Iterator[ProbeDraft]:
        path, attrs, sizes = self.paths[row[PATH]], self._attrs(row), self._sizes(row)
        signature = self.builder.cover[row.get(SIGNATURE) or 0]
        for draft in self.builder.along(path, sizes, signature, attrs) if sizes is not None else ():
            layouts, words, changes = chosen(row, Aspect.LAYOUT), [draft.case.id], {}
            for x in draft.operands:
                if x.name in layouts and (view := operand_view(layouts[x.name], x)):
                    changes[x.position] = {"view": view}
                    words.append(f"{x.name}={layouts[x.name]}")
            words += setting_words(attrs)
            laid = draft.changed(",".join(words), changes)
            if done := filled(laid, row[DATA]) if row.get(DATA) else laid:
                yield done

    def _can_occur(self, row: Levels, added: Levels) -> bool:
        number = row[PATH]
        for name, layout in chosen(added, Aspect.LAYOUT).items():
            if layout not in self.layouts[number][name]:
                return False
        path, settings = self.paths[number], chosen(row, Aspect.SETTING)
        at_limit = any(size >= LIMITS[0] for size in chosen(row, Aspect.SIZE).values())
        if at_limit and len(path.dimensions) > self._plain_rank and PATH not in added:
            return False  # each further dimension would double the cost
        lone = all(row.get((Aspect.SIZE, name)) == 1 for name in path.dimensions)
        if lone and path.dimensions and chosen(row, Aspect.LAYOUT):
            return False  # one element has no layout
        # A family's forms take any sizes, so only the attributes can be at fault.
        sizes = {} if path.trusted and not path.form.where else chosen(row, Aspect.SIZE)
        if not (sizes or settings):
            return True
        key = number, row.get(SIGNATURE), frozenset(sizes.items()), frozenset(settings.items())
        if key not in self._accepted:
            attrs = self._attrs(row)
            found = path.sizes(sizes, attrs, exactly=True)
            signature = self.builder.cover[row.get(SIGNATURE) or 0]
            self._accepted[key] = found is not None and (
                not attrs or path.case(found, signature, attrs) is not None
            )
        return self._accepted[key]

    def _sizes(self, row: Levels) -> Sizes | None:
        return self.paths[row[PATH]].sizes(chosen(row, Aspect.SIZE), self._attrs(row), exactly=True)

    def _attrs(self, row: Levels) -> Attrs:
        numbers = chosen(row, Aspect.SETTING)
        return {name: x[numbers[name]] for name, x in self.settings.items() if name in numbers}

    def _factors_of(self, number: int) -> set[Factor]:
        path = self.paths[number]
        return {
            *((Aspect.SIZE, name) for name in path.dimensions),
            *((Aspect.LAYOUT, name) for name in self.layouts[number]),
        }

    def _layouts(self, path: CallPath) -> dict[str, list[str]]:
        operands: list[ProbeOperand] = []
        for draft in self.builder.along(path, path.small, self.builder.main):
            operands = some_operands(draft)
        every = (*LAYOUTS, *MODEL_ORDERS, *FLIPS)
        found = {x.name: [name for name in every if _acts_on(name, x)] for x in operands}
        return {name: layouts for name, layouts in found.items() if layouts}


def _acts_on(layout: str, x: ProbeOperand) -> bool:
    view = operand_view(layout, x)
    if view is None:
        return False
    return layout == "misaligned" or not is_contiguous(x.tensor.shape, view)


def chosen(levels: Levels, aspect: Aspect) -> dict[str, Any]:
    """By name, the levels of one aspect's factors, other than plain ones."""
    return {
        name: level
        for (own, name), level in levels.items()
        if own is aspect and level is not _ABSENT and level is not None
    }


def _product(levels: Levels) -> float:
    """Against sizes of 2, which the dimensions that are left out have at least."""
    return math.prod(max(size / 2, 1) for size in chosen(levels, Aspect.SIZE).values()) * 4
