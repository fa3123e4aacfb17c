"""Chooses a probe's data by what the reference makes of it, so that the data hides no fault."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from opconform._data import blind_spots
from opconform._data.blind_spots import BlindSpot, Fault
from opconform._data.declared_cases import domain_of
from opconform._data.recipes import recipes
from opconform._data.sample import Drawn, as_stored, plan, rng_for, sample
from opconform._data.unspecified import any_unspecified, specified
from opconform._model.case import Case
from opref import Operator
from opref.dtypes import round_to, widen
from opref.spec import Input

_Axes = Mapping[str, tuple[int, ...]]  # by input, those that its slices lie along

_MOST_DRAWS = 24  # of one recipe
_BRIEF_RECIPES = 3
# Past this, the bound on a sum of uniform terms is wider than a term, so exact sums come first.
_LONG_SLICE = 2048
_BEYOND_LUCK = 32  # with so many elements in each tensor, equal results are no accident
# Some faults cannot all show at once, as in the one bool that reduce_all gives.
_WEIGHTS = {
    Fault.ZEROS: 64,
    Fault.FIRST_ROW_SWAPPED: 8,
    Fault.LAST_ROWS_SWAPPED: 4,
    Fault.LAST_ROW_ZERO: 1,
    Fault.LAST_TERM_DROPPED: 1,
}


def steer(case: Case, op: Operator, rng: np.random.Generator) -> Drawn:
    """Draw a probe's data so that a gross fault cannot pass on it.

    Inputs whose result is unspecified are always replaced. If the probe is not about particular
    values, its data is also drawn again, and then by other recipes, until it has no blind spot or
    as few as can be had.
    """
    data = _ordinary_inputs(case)
    if data and (case.conditions.briefly or op.derived):  # a plain reference may loop in Python
        return _steer_briefly(case, op, data, rng)
    best = drawn = specified(case, op, sample(case, op, rng), rng)
    if not data:
        return drawn
    least = float("inf")
    for recipe in _variations(case, op, op.reduces(drawn.call) if op.reduces else {}, data):
        always: set[BlindSpot] | None = None
        for turn in range(_MOST_DRAWS):
            if turn or recipe is not case:
                drawn = specified(case, op, sample(recipe, op, rng), rng)
            trial = _Trial(case, drawn, data)
            drawn, spots = trial.drawn, trial.spots
            if trial.cost < least:
                best, least = drawn, trial.cost
            if not least:
                return best
            always = spots if always is None else always & spots
            if always and turn + 1 >= _patience(case, drawn, uniform=recipe is case):
                break
    return best


def _steer_briefly(
    case: Case, op: Operator, data: dict[int, Input], rng: np.random.Generator
) -> Drawn:
    """One draw for each of the likeliest recipes, until one hides no gross fault."""
    axes = op.reduces(plan(case, op)) if op.reduces else {}
    choices = _variations(case, op, axes, data)
    if _longest_slice(case, axes) > _LONG_SLICE:
        uniform, peaks, marks = itertools.islice(choices, 3)
        choices = itertools.chain([marks, peaks, uniform], choices)
    if case.outputs[0].dtype != "bool":  # the later recipes are for predicates
        choices = itertools.islice(choices, _BRIEF_RECIPES)
    tried = []
    for recipe in choices:
        trial = _Trial(case, specified(case, op, sample(recipe, op, rng), rng), data)
        if not trial.least_cost and not trial.cost:
            return trial.drawn
        tried.append(trial)
    likeliest = min(tried, key=lambda each: each.least_cost)
    rivals = [each for each in tried if each.least_cost <= likeliest.cost]
    return min(rivals, key=lambda each: each.cost).drawn


def _longest_slice(case: Case, axes: _Axes) -> int:
    pairs = zip(case.inputs.labels, case.inputs, strict=True)
    return max(math.prod(t.shape[axis] for axis in axes.get(x, ())) for x, t in pairs if t)


def _cost(drawn: Drawn, spots: set[BlindSpot]) -> int:
    return sum(_WEIGHTS[fault] for _, fault, _ in spots) + any_unspecified(drawn)


def specified_twin(case: Case, drawn: Drawn, seed: int) -> Drawn | None:
    """The same call on similar data with no unspecified input, or None if none is found."""
    if case.origin.plugin:  # its golden values belong to the inputs that it was given
        return None
    op, rng = drawn.op, rng_for(case.id, seed)
    twin = specified(case, op, drawn, rng)
    if any_unspecified(twin):
        pairs = enumerate(zip(case.inputs.parts, case.inputs, strict=True))
        free = {i: part for i, (part, tensor) in pairs if tensor and not part.const}
        changes = {i: {"source": domain_of(part), "fixed": False} for i, part in free.items()}
        twin = steer(case.changed(changes), op, rng)
    return None if any_unspecified(twin) else twin


def _patience(case: Case, drawn: Drawn, *, uniform: bool) -> int:
    """After how many draws that share a blind spot a recipe is given up."""
    if all(tensor.size <= 3 for tensor in case.tensors):  # it takes luck, and draws cost little
        return _MOST_DRAWS
    results = drawn.estimates[0].value
    sizes = [t.size for t in (*case.inputs, case.outputs[0]) if t and not t.fixed]
    if min(sizes) >= _BEYOND_LUCK and (results.ravel() == results.flat[:1]).all():
        return 1
    repeats = any(t and t.view and 0 in t.view.strides for t in case.inputs)  # rows may be equal
    return 2 if uniform or repeats else 6


def _ordinary_inputs(case: Case) -> dict[int, Input]:
    """The inputs that hold data, unless the case is about particular values."""
    pairs = zip(case.inputs.parts, case.inputs, strict=True)
    free = {i: (part, t) for i, (part, t) in enumerate(pairs) if t and not t.fixed}
    if case.conditions.unbiased or any(t.source != domain_of(part) for part, t in free.values()):
        return {}
    return {i: part for i, (part, t) in free.items() if t.size and not part.scalar}


def _variations(case: Case, op: Operator, axes: _Axes, data: dict[int, Input]) -> Iterator[Case]:
    yield case
    # Any other operator that ordinary data cannot vary is constant by its attributes or its shape.
    predicate = op.elementwise and len(op.inputs) == 1 and not op.attrs
    each = (recipes(p.domain, axes.get(p.name, ()), predicate=predicate) for p in data.values())
    for sources in zip(*each, strict=True):
        yield case.changed({i: {"source": x} for i, x in zip(data, sources, strict=True)})


class _Trial:
    """A draw, mended if it can be, and the faults that it would hide.

    Whether it hides a dropped last term takes another evaluation of the reference. So that is
    asked only with `spots` and `cost`, and `least_cost` holds whatever the answer is.
    """

    def __init__(self, case: Case, drawn: Drawn, data: dict[int, Input]) -> None:
        op, spots = drawn.op, blind_spots.in_outputs(drawn)
        if spots and op.elementwise and (mended := _with_telling_ends(case, op, drawn, data)):
            drawn, spots = mended, blind_spots.in_outputs(mended)
        self.drawn, self._terms, self._in_outputs = drawn, _folded_input(case, op, data), spots
        if self._terms is not None:  # the zero may be the last term's doing, as in reduce_all
            spots = {spot for spot in spots if spot[1] is not Fault.LAST_ROW_ZERO}
        self._fewest, self.least_cost = spots, _cost(drawn, spots)

    @cached_property
    def spots(self) -> set[BlindSpot]:
        drawn, terms = self.drawn, self._terms
        if terms is not None and blind_spots.hides_last_term(drawn.op, drawn, terms):
            return self._in_outputs | {(0, Fault.LAST_TERM_DROPPED, 0)}
        return self._fewest

    @property
    def cost(self) -> int:
        return self.least_cost + sum(_WEIGHTS[fault] for _, fault, _ in self.spots - self._fewest)


def _folded_input(case: Case, op: Operator, data: dict[int, Input]) -> int | None:
    """The position of the input whose last element a kernel might leave out of a result."""
    # Offsets and the like are no terms, and would not be valid with another last element.
    position = min((i for i, part in data.items() if not part.holds), default=None)
    if position is None or not op.accumulates:
        return None
    first = case.inputs[position]
    assert first
    return position if first.size > 1 and not first.view and case.outputs[0].size else None


def _with_telling_ends(
    case: Case, op: Operator, drawn: Drawn, data: dict[int, Input]
) -> Drawn | None:
    """A line with its elements reordered, so that it starts and ends with two unequal results.

    By chance, a line of bools would do so once in 16 draws at best.
    """
    output = case.outputs[0]
    arrays = {i: x for i in data if (x := drawn.inputs[i]) is not None and x.size > 1}
    if output.size < 2 or output.size not in output.shape:
        return None
    if any(x.size != output.size for x in arrays.values()):
        return None
    results = widen(round_to(drawn.estimates[0].value, output.dtype)).ravel()
    last = int(np.argmax(results != 0))
    first = int(np.argmax(results != results[last]))
    order = np.arange(output.size)
    order[[0, -2, 1, -1]] = first, first, last, last
    inputs = list(drawn.inputs)
    for i, x in arrays.items():
        inputs[i] = as_stored(case.inputs[i], x.ravel()[order].reshape(x.shape))
    return Drawn(op, drawn.call, case.inputs.like(inputs))
