"""Sorts wrong elements into the groups of a survey, and measures each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from opconform._checks.modes import ulp
from opconform._checks.symptoms import WrongElements, as_reals, parameter_of
from opconform._checks.values import show
from opconform._model.profile.symptoms import NUMBER
from opconform._model.severity import Severity, rank
from opconform._model.survey import (
    FLAT,
    NAN_LOST,
    NEG_ZERO,
    SLIGHT,
    SMALL_RESULT,
    Group,
    InputValues,
    SeenSizes,
)
from opref.dtypes import Array, cast_to, dtype_name, is_float, round_to

Traits = tuple[str, ...]

_SEVERITIES = tuple(Severity)
_LARGEST_TILE = 512
_AXES = (None, -1, -2, -3)
_FEW_STEPS, _SLIGHT_SHARE = 4, 1e-4


def groups(wrong: WrongElements, among: Array, cures: Mapping[Traits, Array]) -> Iterator[Group]:
    """Of the elements that `among` picks. `cures` has those that each set of traits admits."""
    cured = np.zeros(among.shape, np.int64)
    for bit, admitted in enumerate(cures.values()):
        cured |= admitted.astype(np.int64) << bit
    for symptom, shown in _symptoms(wrong):
        for grade in np.unique(wrong.ranks[shown & among]).tolist():
            graded = shown & among & (wrong.ranks == grade)
            for bits in np.unique(cured[graded]).tolist():
                traits = [list(each) for bit, each in enumerate(cures) if bits >> bit & 1]
                picked = graded & (cured == bits)
                group = Group(symptom, _SEVERITIES[grade].value, int(picked.sum()), cures=traits)
                yield _measured(group, wrong, picked)


def _symptoms(wrong: WrongElements) -> Iterator[tuple[str, Array]]:
    """Each element has the first that fits."""
    dtype, value = dtype_name(wrong.output.dtype), wrong.estimate.value[wrong.mask]
    found = {NEG_ZERO: wrong.ranks == rank(Severity.CONVENTION)}
    if is_float(dtype):
        sizes, error = np.abs(value), np.abs(cast_to(wrong.output[wrong.mask], "float64") - value)
        # At a huge input such an error has the severity `edge`, but a budget bounds it as well.
        close = error <= np.fmax(_FEW_STEPS * ulp(sizes, dtype), _SLIGHT_SHARE * sizes)
        found[SLIGHT] = np.isfinite(error) & (close | (wrong.ranks == rank(Severity.ACCURACY)))
        given = np.any([np.isnan(x[wrong.mask]) for x in wrong.operands.values()], axis=0)
        found[NAN_LOST] = np.isnan(value) & given
    left = np.ones(value.shape, bool)
    for symptom, shown in (found | wrong.returned).items():
        yield symptom, left & shown
        left = left & ~shown


def _measured(group: Group, wrong: WrongElements, picked: Array) -> Group:
    share = float(wrong.shares[picked].max())
    tiles, confined = _remainders(wrong, picked)
    group = replace(
        group,
        example=_example(wrong, picked),
        share=_short(share) if np.isfinite(share) else None,
        tiles=tiles,
        confined=confined,
    )
    if group.symptom == SLIGHT:
        return _with_errors(group, wrong, picked)
    if group.symptom == NEG_ZERO:
        return group
    is_finite = (
        group.symptom == NUMBER and np.isfinite(wrong.estimate.value[wrong.mask][picked]).all()
    )
    if is_finite and is_float(dtype_name(wrong.output.dtype)):
        group = _with_errors(group, wrong, picked)
    where, alike = np.zeros(wrong.mask.shape, bool), np.array(wrong.mask)
    where[wrong.mask] = picked
    alike[wrong.mask] = wrong.returned.get(group.symptom, True)
    inputs = [_values(label, x, where, ~alike) for label, x in wrong.operands.items()]
    return replace(group, inputs=inputs, right=int(np.count_nonzero(~wrong.mask)))


def _with_errors(group: Group, wrong: WrongElements, picked: Array) -> Group:
    """A budget applies before the result is rounded, so half a step is not part of the error."""
    got = as_reals(wrong.output[wrong.mask][picked])
    value = as_reals(wrong.estimate.value[wrong.mask][picked])
    # Just below a power of two, the steps are half as long.
    step = ulp(np.nextafter(got, value), dtype_name(wrong.output.dtype))
    error = np.fmax(np.abs(got - value) - step / 2, np.abs(value) * 2.0**-53)
    relative, small = np.fmin(error / np.abs(value), 1e30), np.abs(value) < SMALL_RESULT
    return replace(
        group,
        relative=_short(relative.max()),
        relative_of_large=_short(relative[~small].max(initial=0)),
        absolute_of_small=_short(error[small].max(initial=0)),
    )


def _remainders(wrong: WrongElements, picked: Array) -> tuple[dict[str, int], list[str]]:
    tiles, confined = {}, []
    for axis in _AXES[: len(wrong.place.shape) + 1]:
        indices, length = wrong.along(axis)
        needed = length - int(indices[picked].min())
        powers = (1 << n for n in range(1, _LARGEST_TILE.bit_length()))
        if tile := next((size for size in powers if length % size >= needed), None):
            name = FLAT if axis is None else str(axis)
            tiles[name] = tile
            room = np.prod(wrong.place.shape) // length * (length % tile)
            if length > tile and 2 * np.count_nonzero(picked) > room:
                confined.append(name)
    return tiles, confined


def _values(label: str, x: Array, where: Array, right: Array) -> InputValues:
    at, stretches, inside = x[where], [], 0
    for sign in (-1, 1):
        sizes = sign * at[np.isfinite(at) & (sign * at > 0)]
        if not sizes.size:
            continue
        fine = sign * x[right & np.isfinite(x) & (sign * x > 0)]
        # One defect may hit both the smallest and the largest values.
        for part in filter(len, (sizes[sizes < 1], sizes[sizes >= 1])):
            low, high = float(part.min()), float(part.max())
            below = float(fine[fine < low].max(initial=0)) or None
            above = float(fine[fine > high].min()) if (fine > high).any() else None
            stretches.append(SeenSizes(sign, low, high, below, above))
            inside += int(np.count_nonzero((low <= sign * x) & (sign * x <= high)))
    points = np.unique(at[(at == 0) | ~np.isfinite(at)] + 0.0)
    inside += int(np.count_nonzero(np.isin(x, points) | (np.isnan(x) & np.isnan(points).any())))
    return InputValues(parameter_of(label), inside, stretches, [str(p) for p in points.tolist()])


def _example(wrong: WrongElements, picked: Array) -> str:
    """The element with the plainest inputs."""
    places = np.flatnonzero(wrong.mask)[picked]
    operands = wrong.operands if wrong.op.elementwise else {}
    oddness = sum(np.abs(np.log(np.abs(x.flat[places]))) for x in operands.values())
    place = places[np.argmin(np.nan_to_num(oddness, nan=np.inf))]
    expected = round_to(wrong.estimate.value.flat[place], dtype_name(wrong.output.dtype))
    given = [f"{label}={x.flat[place]:.7g}" for label, x in operands.items()]
    return ", ".join(
        [*given, f"expected {show(expected)}", f"got {show(wrong.output.flat[place])}"]
    )


def _short(number: float) -> float:
    return float(f"{number:.3g}")
