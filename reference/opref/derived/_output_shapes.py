"""Finds a formula for the outputs' shapes, so that planning a large call need not make it."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opref.dimensions import Form, Sizes, is_leading
from opref.dimensions._rule import ShapeRule
from opref.dtypes import Array, Shape
from opref.spec import Attrs, Refused, Spec

_LEAST = (1, 2, 9)  # a function may squeeze shorter dimensions, or refuse them as a top-k does
_LONG = 300  # past where most shapes stop growing, if they do
_DIVISORS = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Fit:
    """For each output an expression for each axis, which hold for sizes from `least` up."""

    axes: list[tuple[str, ...]]
    least: int

    def at(self, form: Form, sizes: Sizes) -> list[Shape]:
        return [tuple(form.evaluate(axis, sizes) for axis in axes) for axes in self.axes]


class FittedRule(ShapeRule):
    """Runs the function on a few small shapes, and extends what those show to the others."""

    @cached_property
    def _fitted(self) -> dict[str, Fit | None]:
        return {}

    def _by_running(self, specs: Sequence[Any], attrs: Attrs, sizes: Sizes) -> list[Any]:
        form = replace(self._whole, leading=sum(map(is_leading, sizes)))
        run = super()._by_running
        if not form.dimensions:
            return run(specs, attrs, sizes)

        def shapes_at(trial: Sizes) -> list[Shape]:
            pairs: Any = zip(specs, form.sample(trial).shapes, strict=True)
            return run([spec and Spec(shape, spec.dtype) for spec, shape in pairs], attrs, trial)

        given = {name: sizes[name] for name in form.given}
        key = repr((form.leading, [spec is None for spec in specs], attrs))
        if key not in self._fitted:
            self._fitted[key] = fit(form, given, shapes_at)
        if found := self._fitted[key]:
            if all(sizes[name] >= found.least for name in form.dimensions):
                return found.at(form, sizes)
            # The function may treat a shorter dimension apart, or refuse it, so those are tried.
            small = form.solve(given, near={name: min(n, found.least) for name, n in sizes.items()})
            with contextlib.suppress(Refused):
                if small and shapes_at(small) == found.at(form, small):
                    return found.at(form, sizes)
        return run(specs, attrs, sizes)


def fit(form: Form, given: Sizes, shapes_at: Callable[[Sizes], list[Shape]]) -> Fit | None:
    """None if the function refuses some sizes for no clear reason, or no simple formula fits."""
    for least in _LEAST:
        with contextlib.suppress(Refused):
            if found := _fit_from(least, form, given, shapes_at):
                return found
    return None


def _fit_from(
    least: int, form: Form, given: Sizes, shapes_at: Callable[[Sizes], list[Shape]]
) -> Fit | None:
    trials = list(_trials(form, given, least))
    found = [shapes_at(sizes) for sizes in trials]
    for name in (name for name in form.dimensions if name not in form.largest):
        if sizes := form.solve(
            given, at_least={name: _LONG}, near=dict.fromkeys(form.dimensions, least)
        ):
            with contextlib.suppress(Refused):
                found.append(shapes_at(sizes))
                trials.append(sizes)
    if len({tuple(map(len, shapes)) for shapes in found}) != 1:
        return None
    columns = {name: np.array([sizes[name] for sizes in trials]) for name in form.dimensions}
    formulas = [
        tuple(_formula(columns, lengths) for lengths in np.array(shapes, int).T)
        for shapes in zip(*found, strict=True)
    ]
    return Fit(formulas, least) if all(map(all, formulas)) else None


def _trials(form: Form, given: Sizes, least: int) -> Iterator[Sizes]:
    """Each dimension in turn takes several lengths, which leave every small remainder."""
    if sizes := form.solve(given, near=dict.fromkeys(form.dimensions, least)):
        yield sizes
    rng = np.random.default_rng(0)
    for name, length in itertools.product(form.dimensions, (least, *range(11, 16))):
        near = {other: least + int(rng.integers(3)) for other in form.dimensions}
        if sizes := form.solve(given, near=near | {name: length}):
            yield sizes


def _formula(columns: dict[str, Array], lengths: Array) -> str:
    """An expression such as ``(H-R+2)//2`` that gives these lengths, or nothing."""
    if (lengths == lengths[0]).all():
        return str(lengths[0])
    for divisor, (text, values) in itertools.product(_DIVISORS, list(_terms(columns))):
        rest = divisor * lengths - values
        low, high = int(rest.max()), int(rest.min()) + divisor - 1
        if low == high or not rest.any():
            text += f"{low:+}" if low else ""
            return text if divisor == 1 else f"({text})//{divisor}"
    return ""


def _terms(columns: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    for count in (1, 2, 3, 4):
        for names in itertools.combinations_with_replacement(columns, count):
            product = np.prod([columns[name] for name in names], 0)
            for factor in (1, 2, 3, 4) if count < 3 else (1,):
                yield "*".join([str(factor), *names] if factor > 1 else names), factor * product
    for (a, first), (b, second) in itertools.permutations(columns.items(), 2):
        for times, other in itertools.product((1, 2), (1, -1, 2, -2)):
            yield f"{times}*{a}{other:+}*{b}", times * first + other * second
