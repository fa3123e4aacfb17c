"""Finds out, by trial, which inputs a plain reference takes: indices, masks, positive numbers."""

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opref._propagation.running import place_of
from opref._propagation.trace import Untraceable
from opref.derived._sketch import Sketch
from opref.dimensions import Sizes, is_leading
from opref.dtypes import DTYPES, Array, is_float
from opref.spec import Indices

_MOST_GUESSED = 3  # inputs that turn out not to be floats
_PAST_ANY_TABLE = 1 << 24
_ZEROS = (0, 0)  # zero is a valid index of anything
_POSITIONS = (0, 1000)  # what a wide integer that is no index usually holds
# For an input of a logarithm or a root, and for a probability.
_NARROWER_DOMAINS = ((0.125, 2), (0.0625, 0.9375))
_WANTS_INDICES = re.compile(r"(?i)ind(ex|ices)|long")
_WANTS_MASKS = re.compile(r"(?i)\bint|bool|mask|condition|bitwise|invert")


def with_valid_inputs(sketch: Sketch) -> tuple[Sketch, Sizes]:
    """The sketch with what its inputs must hold, and sizes at which the function runs."""
    errors: list[Exception] = []
    for sizes in sketch.trial_sizes():
        candidates = [_with_safe_integers(sketch)]
        for turn, candidate in enumerate(candidates):
            try:
                candidate.run(candidate.data(sizes))
            except NameError:
                raise
            except Exception as error:
                errors.append(error)
                candidates += () if turn else _guesses(candidate, error)
            else:
                _check_independent(candidate, sizes)
                return _without_nan(_with_limits(candidate, sizes), sizes), sizes
    raise _explained(sketch, errors)


def _check_independent(sketch: Sketch, sizes: Sizes) -> None:
    """Raises if it runs only where two dimensions are equal, since most probes would be lost."""
    form = sketch.trial_form

    def runs_with_twice(*names: str) -> bool | None:
        grown = form.solve({**sizes, **{name: 2 * sizes[name] for name in names}})
        return None if grown is None else sketch.tried(sketch.data(grown)) is not None

    for a, b in itertools.combinations(form.dimensions, 2):
        if sizes[a] != sizes[b] or runs_with_twice(a) is not False:
            continue
        if runs_with_twice(b) is False and runs_with_twice(a, b):
            place = place_of(None, sketch.formula.function)
            advice = f"correct shapes={form.shapes!r}, or say so in where="
            raise ValueError(f"{place}{sketch.name} runs only where {a} == {b}: {advice}")


def _explained(sketch: Sketch, errors: list[Exception]) -> Exception:
    """A missing rule may only show once the indices have been guessed."""
    first = next((error for error in errors if "has no rule" in str(error)), errors[0])
    if isinstance(first, Untraceable):
        return first
    place, cause = place_of(first, sketch.formula.function), f"{type(first).__name__}: {first}"
    cause = cause.replace("TracedArray", "the array that carries the bound")
    if sketch.formula.arrays == "numpy" and re.search(r"(?i)tensor|no attribute|np\.nd", cause):
        cause += '. If it takes tensors, add arrays="torch"'
    return ValueError(
        f"{place}{sketch.name} fails on the shapes {sketch.form.shapes!r}, with {cause}"
    )


def _unknown_integers(sketch: Sketch) -> list[int]:
    return [
        i
        for i, (part, dtype) in enumerate(zip(sketch.inputs, sketch.input_dtypes, strict=True))
        if dtype and DTYPES[dtype].is_integer and DTYPES[dtype].bits > 8
        if not part.holds and part.domain in (None, _ZEROS)
    ]


def _with_safe_integers(sketch: Sketch) -> Sketch:
    integers = _unknown_integers(sketch)
    for i in integers:
        sketch = sketch.with_input(i, domain=_ZEROS)
    if sketch.example and not sketch.form.dimensions:
        return replace(sketch, pinned={i: sketch.example[i] for i in integers})
    return sketch


def _guesses(sketch: Sketch, error: Exception) -> Iterator[Sketch]:
    """With some inputs as indices or masks, if the error may be about that."""
    if isinstance(error, Untraceable):  # integers need no rule, so they would only hide its lack
        return
    complaint = str(error)
    wants_indices = _WANTS_INDICES.search(complaint)
    if sketch.example or not (wants_indices or _WANTS_MASKS.search(complaint)):
        return
    kinds = ("int64", "bool") if wants_indices else ("bool", "int64")
    free = [i for i in range(len(sketch.inputs)) if i not in sketch.described][::-1]
    for count in range(1, _MOST_GUESSED + 1):
        for chosen in itertools.combinations(free, count):
            for dtypes in itertools.product(kinds, repeat=count):
                guess = sketch
                for i, dtype in zip(chosen, dtypes, strict=True):
                    guess = guess.with_input(i, dtype)
                yield _with_safe_integers(guess)


def _with_limits(sketch: Sketch, sizes: Sizes) -> Sketch:
    """An integer input holds indices if the function refuses large values of it."""
    if not (integers := _unknown_integers(sketch)):
        return sketch
    if sketch.run(data := sketch.data(sizes)).trace.reads_integers:
        if sketch.pinned:
            return sketch
        names = [sketch.inputs[i].name for i in integers]
        raise ValueError(
            f"{sketch.name} uses {' or '.join(names)} as a length, an offset or a position. "
            f'Say what it holds, as in inputs={{"{names[0]}": Lengths(most="N")}}'
        )
    for i in integers:
        as_mask = sketch.with_input(i, "bool", domain=None)
        if (limit := _limit(sketch, data, i)) is not None:
            sketch = sketch.with_input(i, holds=Indices(_named(sketch, sizes, limit)), domain=None)
        elif sketch.example and (given := sketch.example[i]).size:
            sketch = sketch.with_input(i, domain=(int(given.min()), int(given.max())))
        elif i not in sketch.described and as_mask.tried(as_mask.data(sizes)):
            sketch = as_mask
        else:
            sketch = sketch.with_input(i, domain=_POSITIONS)
    return replace(sketch, pinned={})


def _limit(sketch: Sketch, data: list[Array], position: int) -> int | None:
    def is_refused(value: int) -> bool:
        full = np.full_like(data[position], value)
        return not sketch.tried([*data[:position], full, *data[position + 1 :]])

    most = min(_PAST_ANY_TABLE, int(np.iinfo(data[position].dtype).max))
    if not is_refused(most):
        return None
    high = min(next(2**n for n in itertools.count() if 2**n >= most or is_refused(2**n)), most)
    return max(bisect.bisect_left(range(high), True, high // 2, key=is_refused), 1)


def _named(sketch: Sketch, sizes: Sizes, limit: int) -> str:
    """The dimension that a limit is the size of, or else the number."""
    names = [name for name in sketch.form.dimensions if not is_leading(name)]
    products = [f"{a}*{b}" for a, b in itertools.combinations(names, 2)]
    equal = (text for text in (*names, *products) if sketch.form.evaluate(text, sizes) == limit)
    return next(equal, str(limit))


def _without_nan(sketch: Sketch, sizes: Sizes) -> Sketch:
    """Ordinary data should give numbers. The probes of special values go beyond it all the same."""

    def is_sound(candidate: Sketch) -> bool:
        run = candidate.tried(candidate.data(sizes))
        return run is not None and not any(np.isnan(x.read().value).any() for x in run.results)

    pairs = zip(sketch.inputs, sketch.dtypes_with("float32"), strict=True)
    free = [i for i, (part, dtype) in enumerate(pairs) if is_float(dtype) and not part.domain]
    for domain in () if is_sound(sketch) else _NARROWER_DOMAINS:
        narrowed = sketch
        for i in free:
            narrowed = narrowed.with_input(i, domain=domain)
        if is_sound(narrowed):
            for i in free:
                wider = narrowed.with_input(i, domain=None)
                narrowed = wider if is_sound(wider) else narrowed
            return narrowed
    return sketch
