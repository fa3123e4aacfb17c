"""Finds the dimensions of a call, and makes the same call with other sizes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opconform._data import plan
from opconform._data.declared_cases import domain_of
from opconform._data.dimensions import LEADING, dimension_sizes
from opconform._judge.diagnosis.context import FailureContext
from opconform._model.case import Case
from opconform._model.sources import Values
from opconform._model.tensor import Memory, Source
from opref import Refused
from opref.dimensions import Form, is_leading
from opref.dtypes import Shape
from opref.spec import Slots

# An input and one of its axes. For a constant input, such as a shape, one of its values.
_Place: TypeAlias = tuple[int, int]
Sizes: TypeAlias = tuple[int, ...]

_MOST_TIES_TRIED = 64
# Only the axes of so many inputs are varied, the largest ones, since each axis costs some controls.
_MOST_INPUTS = 16
_ROUND, _MOST_AT_ROUND_SIZES = 64, 2**15
# A control may have this many elements in a tensor, and this product of all its dimensions. Or a
# few times what the case has.
_MOST_ELEMENTS, _MOST_WORK, _MOST_GROWTH = 2**18, 2**23, 4


class Dimensions:
    """The sizes of a call that can be changed one by one.

    A shape pattern names them. Without one, they are the axes that must change together for the
    call to stay valid.
    """

    def __init__(self, context: FailureContext) -> None:
        self._context, self._case = context, context.case
        self._shapes = {i: tensor.shape for i, tensor in context.data.items()}
        self._constants = {
            i: tensor.source.array
            for i, tensor in enumerate(self._case.inputs)
            if tensor and context.parts[i].const and isinstance(tensor.source, Values)
        }
        self._form, self._named = self._measured()
        self._ties = [] if self._form else list(self._tied_axes())
        self.sizes: Sizes = (
            tuple(self._named[name] for name in self._form.dimensions)
            if self._form
            else tuple(self._shapes[tie[0][0]][tie[0][1]] for tie in self._ties)
        )

    def case(self, sizes: Sizes, data: Mapping[int, Source]) -> Case | None:
        """A dense call with these sizes and `data`. None if it is not valid, or too large."""
        if math.prod(sizes) > max(_MOST_WORK, _MOST_GROWTH * math.prod(self.sizes)):
            return None
        if self._form:
            changes = self._by_pattern(self._form, sizes)
        else:
            changes = self._by_ties(dict(zip(self._ties, sizes, strict=True)))
        for i in self._shapes:
            # Indices are drawn anew, since the old ones may not suit the new sizes.
            part = self._context.parts[i]
            source = domain_of(part) if part.holds or i not in data else data[i]
            changes[i] |= {"source": source, "fixed": False, "view": None, "memory": Memory.GUARDED}
        case = self._context.replanned(self._case.changed(changes | self._context.own_scalars))
        largest = max(_MOST_ELEMENTS, _MOST_GROWTH * max(t.size for t in self._case.tensors))
        if case is None or any(tensor.size > largest for tensor in case.tensors):
            return None
        return case.with_conditions(steered=False, earlier=None, twin=None, reused=False)

    def at_round_sizes(self) -> Case:
        """The case with whole vectors along each axis, as far as it has room for them."""
        sizes, case = self.sizes, self._case
        most = max(_MOST_AT_ROUND_SIZES, math.prod(sizes))
        for d in reversed(range(len(sizes))):
            rounded = changed(sizes, d, _ROUND)
            if math.prod(rounded) <= most and (larger := self.case(rounded, {})):
                sizes, case = rounded, larger
        return case

    def is_summed(self, case: Case, size: int) -> bool:
        """Whether the operator accumulates over some axis of `case` that has at least this size."""
        op = self._context.op
        axes = op.reduces(plan(case, op)) if op.reduces else {}
        inputs = zip(self._context.parts, case.inputs, strict=True)
        if any(max(tensor.shape, default=0) < size for tensor in case.outputs):
            return True
        return any(
            tensor.shape[axis] >= size
            for part, tensor in inputs
            if tensor
            for axis in axes.get(part.name, ())
        )

    def in_words(self, dimension: int, sizes: Sizes) -> str:
        """Such as "65,536 rows" or "K = 17"."""
        op, one = self._context.op, self.case(sizes, {})
        bigger = (changed(sizes, dimension, sizes[dimension] + n) for n in (1, 2, 64))
        other = next(filter(None, (self.case(each, {}) for each in bigger)), None)
        if one and other and (op.pattern or op.family == "matmul"):
            own, moved = (dimension_sizes(case, op) for case in (one, other))
            for name in (name for name, size in own.items() if moved.get(name) != size):
                return f"{own[name]:,} rows" if name == LEADING else f"{name} = {own[name]:,}"
        if one and other:
            shape, grown = one.tensors[0].shape, other.tensors[0].shape
            if shape[:-1] != grown[:-1] and len(shape) == len(grown):
                return f"{math.prod(shape[:-1]):,} rows"
        return f"a length of {sizes[dimension]:,}"

    def _measured(self) -> tuple[Form | None, dict[str, int]]:
        op, case = self._context.op, self._case
        if not op.pattern:
            return None, {}
        shapes: dict[str, Any] = {
            part.name: [t.shape for t in slot] if isinstance(slot, list) else slot and slot.shape
            for part, slot in zip(op.inputs, case.inputs.nested, strict=True)
        }
        try:
            sizes = op.pattern.measure(
                shapes, {a.name: a.default for a in op.attrs} | {**case.attrs}
            )
        except (Refused, TypeError):
            return None, {}
        return replace(op.pattern, leading=sum(map(is_leading, sizes))), sizes

    def _by_pattern(self, form: Form, sizes: Sizes) -> dict[int, dict[str, Any]]:
        sample = form.sample(self._named | dict(zip(form.dimensions, sizes, strict=True)))
        each = zip(self._case.inputs.nested, sample.shapes, strict=True)
        nested = [
            [shape] * len(slot) if isinstance(slot, list) and not isinstance(shape, list) else shape
            for slot, shape in each
        ]
        shapes: Sequence[Shape] = Slots(self._context.op.inputs, nested)
        return {i: {"shape": shapes[i]} for i in self._shapes}

    def _by_ties(self, sizes: Mapping[tuple[_Place, ...], int]) -> dict[int, dict[str, Any]]:
        shapes = {i: list(shape) for i, shape in self._shapes.items()}
        constants = {i: values.copy() for i, values in self._constants.items()}
        for tie, size in sizes.items():
            for i, axis in tie:
                if i in shapes:
                    shapes[i][axis] = size
                else:
                    np.put(constants[i], axis, size)
        changes: dict[int, dict[str, Any]] = {i: {"shape": tuple(s)} for i, s in shapes.items()}
        return changes | {i: {"source": Values(values)} for i, values in constants.items()}

    def _tied_axes(self) -> Iterator[tuple[_Place, ...]]:
        free = {(i, axis): n for i, shape in self._shapes.items() for axis, n in enumerate(shape)}
        values = {(i, k): n for i, x in self._constants.items() for k, n in enumerate(x.flat)}
        varied = sorted(self._shapes, key=lambda i: -math.prod(self._shapes[i]))[:_MOST_INPUTS]
        while first := next((place for place in free if place[0] in varied), None):
            size = free[first]
            others = [p for p, n in (free | values).items() if n == size and p[0] != first[0]]
            tie = next((t for t in self._candidates(first, others) if self._is_valid(t, size)), ())
            for place in tie or [first]:
                free.pop(place, None)
            if tie:
                yield tie

    def _candidates(self, first: _Place, others: Sequence[_Place]) -> Iterator[tuple[_Place, ...]]:
        def from_the_end(place: _Place) -> int | None:
            return len(self._shapes[place[0]]) - place[1] if place[0] in self._shapes else None

        lined_up = (first, *(p for p in others if from_the_end(p) == from_the_end(first)))
        if not self._context.op.elementwise:
            subsets = (itertools.combinations(others, n) for n in range(len(others) + 1))
            fewest_first = itertools.islice(itertools.chain(*subsets), _MOST_TIES_TRIED)
            yield from ((first, *subset) for subset in fewest_first)
        yield lined_up

    def _is_valid(self, tie: tuple[_Place, ...], size: int) -> bool:
        changes = self._by_ties({tie: 2 * size + 2})
        for i in self._shapes:
            changes[i] |= {"fixed": False, "view": None}
        return self._context.replanned(self._case.changed(changes)) is not None


def changed(sizes: Sizes, dimension: int, size: int) -> Sizes:
    return (*sizes[:dimension], size, *sizes[dimension + 1 :])
