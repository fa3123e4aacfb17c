"""Finds out, by trial, which inputs a plain reference takes: indices, masks, positive numbers."""

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opref._propagation.running import TracedRun, place_of
from opref._propagation.trace import Untraceable
from opref.derived._sketch import Sketch
from opref.dimensions import Sizes, is_leading
from opref.dtypes import DTYPES, Array, is_float
from opref.spec import Indices, Input

_MOST_GUESSED = 3  # inputs that turn out not to be floats
_PAST_ANY_TABLE = 1 << 24
_POSITIONS = (0, 1000)  # what a wide integer that is no index usually holds
# For an input of a logarithm or a root, and for a probability.
_NARROWER_DOMAINS = ((0.125, 2), (0.0625, 0.9375))
_WANTS_NO_FLOAT = re.compile(r"(?i)ind(ex|ices)|long|\bint|bool|mask|condition|bitwise|invert")


def with_valid_inputs(sketch: Sketch) -> tuple[Sketch, Sizes]:
    """The sketch with what its inputs must hold, and sizes at which the function runs."""
    first: Exception | None = None
    for sizes in sketch.trial_sizes():
        candidates = [_from_example(sketch, sizes)]
        for turn, candidate in enumerate(candidates):
            try:
                candidate.run(candidate.data(sizes))
            except NameError:
                raise
            except Exception as error:
                first = first or error
                if not turn and _WANTS_NO_FLOAT.search(str(error)):
                    candidates += _with_integers(candidate, str(error))
            else:
                return _without_nan(_with_limits(candidate, sizes), sizes), sizes
    assert first
    if isinstance(first, Untraceable):
        raise first
    hint = "" if sketch.formula.arrays == "torch" else ' If it takes tensors, add arrays="torch".'
    raise ValueError(
        f"{place_of(first, sketch.formula.function)}{sketch.name} fails on the shapes "
        f"{sketch.form.shapes!r}, with {type(first).__name__}: {first}"
        + (
            "." + hint
            if isinstance(first, TypeError | AttributeError | Untraceable) and hint
            else ""
        )
    ) from first


def _changed(sketch: Sketch, position: int, dtype: str | None, **fields: object) -> Sketch:
    inputs, dtypes = list(sketch.inputs), list(sketch.input_dtypes)
    inputs[position], dtypes[position] = replace(inputs[position], **fields), dtype  # type: ignore[arg-type]
    return replace(sketch, inputs=tuple(inputs), input_dtypes=tuple(dtypes))


def _wide_integers(sketch: Sketch) -> list[int]:
    return [
        i
        for i, dtype in enumerate(sketch.input_dtypes)
        if dtype and DTYPES[dtype].is_integer and DTYPES[dtype].bits > 8
        if not (sketch.inputs[i].holds or sketch.inputs[i].domain not in (None, (0, 0)))
    ]


def _from_example(sketch: Sketch, sizes: Sizes) -> Sketch:
    """Zero is the one integer that is a valid index of anything."""
    integers = _wide_integers(sketch)
    for i in integers:
        sketch = _changed(sketch, i, sketch.input_dtypes[i], domain=(0, 0))
    if sketch.example and not sketch.form.dimensions:
        return replace(sketch, pinned={i: sketch.example[i] for i in integers})
    return sketch


def _with_integers(sketch: Sketch, message: str) -> Iterator[Sketch]:
    free = [i for i in range(len(sketch.inputs)) if i not in sketch.described][::-1]
    wants_indices = re.search(r"(?i)ind(ex|ices)|long", message)
    kinds = ("int64", "bool") if wants_indices else ("bool", "int64")
    for count in range(1, _MOST_GUESSED + 1):
        for chosen in itertools.combinations(free, count):
            for dtypes in itertools.product(kinds, repeat=count):
                guess = sketch
                for i, dtype in zip(chosen, dtypes, strict=True):
                    guess = _changed(guess, i, dtype, domain=(0, 0) if dtype == "int64" else None)
                yield guess


def _with_limits(sketch: Sketch, sizes: Sizes) -> Sketch:
    """An integer input holds indices if the function refuses large values of it."""
    data = sketch.data(sizes)
    if not (integers := _wide_integers(sketch)):
        return sketch
    if sketch.run(data).trace.reads_integers:
        if sketch.pinned:
            return sketch
        names = " or ".join(sketch.inputs[i].name for i in integers)
        raise ValueError(
            f"{sketch.name} uses {names} as a length, an offset or a position. Say what it holds, "
            f'as in inputs={{"{sketch.inputs[integers[0]].name}": Lengths(most="N")}}'
        )
    for i in integers:
        limit, dtype = _limit(sketch, data, i), sketch.input_dtypes[i]
        if limit is not None:
            sketch = _changed(
                sketch, i, dtype, holds=Indices(_named(sketch, sizes, limit)), domain=None
            )
        elif sketch.example and sketch.example[i].size:
            sketch = _changed(
                sketch,
                i,
                dtype,
                domain=(int(sketch.example[i].min()), int(sketch.example[i].max())),
            )
        else:
            sketch = _changed(sketch, i, dtype, domain=_POSITIONS)
    return replace(sketch, pinned={})


def _limit(sketch: Sketch, data: list[Array], position: int) -> int | None:
    def is_refused(value: int) -> bool:
        full = np.full_like(data[position], value)
        return not sketch.tried([*data[:position], full, *data[position + 1 :]])

    most = min(_PAST_ANY_TABLE, int(np.iinfo(data[position].dtype).max))
    if not is_refused(most):
        return None
    high = next(2**n for n in itertools.count() if 2**n >= most or is_refused(2**n))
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
        return run is not None and not _has_nan(run)

    def is_free(part: Input, dtype: str | None) -> bool:
        return part.domain is None and is_float(dtype or "float32")

    free = [
        i
        for i, pair in enumerate(zip(sketch.inputs, sketch.input_dtypes, strict=True))
        if is_free(*pair)
    ]
    for domain in _NARROWER_DOMAINS if not is_sound(sketch) else ():
        narrowed = sketch
        for i in free:
            narrowed = _changed(narrowed, i, sketch.input_dtypes[i], domain=domain)
        if is_sound(narrowed):
            for i in free:
                wider = _changed(narrowed, i, sketch.input_dtypes[i], domain=None)
                narrowed = wider if is_sound(wider) else narrowed
            return narrowed
    return sketch


def _has_nan(run: TracedRun) -> bool:
    return any(np.isnan(x.read().value).any() for x in run.results)
