"""The forms of call that an operator has: those that it declares, or those that `arrange` gives."""

import bisect
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

from opconform._probes.space.path import CallPath
from opref import Operator
from opref.dimensions import Form, Sizes
from opref.dtypes import Shape
from opref.spec import MAX_RANK, Sample

MAIN_PATHS = 4  # the first so many get the dearer probes too
_RANKS = (2, 3, 4, 1, *range(5, MAX_RANK + 1))  # the most telling first
_MOST_RANKS = 2
_MOST_ARRANGED = 4  # calls of one shape


@functools.lru_cache(32)
def paths_of(op: Operator) -> tuple[CallPath, ...]:
    """Those for which a valid call was found. The first is the plainest."""
    found = _declared(op) if op.forms else _arranged(op)
    return tuple(path for path in found if path.least is not None)


def nearest_calls(op: Operator, shape: Shape) -> tuple[Shape, list[Sample]] | None:
    """A shape like this one that the first input can have at a fair cost, and its calls."""
    ranks = sorted(range(MAX_RANK + 1), key=lambda rank: (abs(rank - len(shape)), -rank))
    path = next(filter(None, (_of_rank(op, rank) for rank in ranks)), None)
    if path is None or (sizes := path.near(_wanted(path, shape))) is None:
        return None
    fitted = _main_shape(path, sizes)
    if op.pattern:
        forms = (replace(form, leading=path.form.leading) for form in op.forms)
        return fitted, [f.sample(each) for f in forms if (each := _completed(f, sizes)) is not None]
    return fitted, list(op.arrange(fitted))


def _completed(form: Form, sizes: Sizes) -> Sizes | None:
    """With the dimensions that a later form has and the first lacks."""
    if set(form.dimensions) <= sizes.keys():
        return sizes
    return form.solve({n: sizes[n] for n in (*form.dimensions, *form.given) if n in sizes})


def _wanted(path: CallPath, shape: Shape) -> Sizes:
    """The sizes that give the main shape these lengths, from the last. Fixed axes are skipped."""
    drivers = _drivers(path)
    if len(drivers) == len(shape):  # it may be that very shape
        pairs = [(axis, length) for axis, length in enumerate(shape) if drivers[axis]]
    else:
        free = [axis for axis, name in enumerate(drivers) if name]
        pairs = list(zip(free[::-1], shape[::-1], strict=False))
    wanted: dict[str, int] = {}
    for axis, length in pairs:
        name = drivers[axis]
        if name and name not in wanted:
            wanted[name] = _size_for(path, name, axis, length)
    return wanted


def _size_for(path: CallPath, name: str, axis: int, length: int) -> int:
    def reached(size: int) -> int:
        return _main_shape(path, {**path.small, name: size})[axis]

    return bisect.bisect_left(range(length), length, key=reached)


@functools.lru_cache(32 * MAX_RANK)
def _drivers(path: CallPath) -> list[str | None]:
    """For each axis of the main shape, a dimension that lengthens it."""
    usual = _main_shape(path, path.small)
    found: list[str | None] = [None] * len(usual)
    for name in path.dimensions:
        if path.least and path.sizes({name: path.least[name] + 1}, bare=True):
            grown = _main_shape(path, {**path.small, name: path.small[name] + 1})
            found = [name if a > b else old for a, b, old in zip(grown, usual, found, strict=True)]
    return found


def _main_shape(path: CallPath, sizes: Sizes) -> Shape:
    if not path.op.pattern:
        return tuple(sizes[name] for name in path.dimensions)
    return _first_shape(path.form, sizes)


def _first_shape(form: Form, sizes: Sizes) -> Shape:
    first = form.sample(sizes).shapes[0]
    return first[0] if isinstance(first, list) else first or ()


def _declared(op: Operator) -> Iterator[CallPath]:
    first = op.forms[0]
    other_ranks = [replace(first, leading=n) for n in (0, 2)] if first.is_open else []
    for form in (*op.forms, *other_ranks):
        yield CallPath(op, form, form.sample, trusted=op.pattern is None)


def _arranged(op: Operator) -> Iterator[CallPath]:
    for first in itertools.islice(filter(None, (_of_rank(op, n) for n in _RANKS)), _MOST_RANKS):
        yield first
        count = len(list(op.arrange(tuple(first.small[name] for name in first.dimensions))))
        for turn in range(1, count, -(-count // _MOST_ARRANGED)):
            yield _arranged_path(op, len(first.dimensions), turn)


@functools.lru_cache(32 * MAX_RANK)
def _of_rank(op: Operator, rank: int) -> CallPath | None:
    """The plainest path whose main shape has this rank."""
    if op.pattern:
        first = op.forms[0]
        ones = dict.fromkeys((*first.dimensions, *first.given), 1)
        leading = rank - len(_first_shape(replace(first, leading=0), ones))
        if leading < 0 or (leading and not first.is_open):
            return None
        form = replace(first, leading=leading)
        path = CallPath(op, form, form.sample, trusted=False)
    else:
        path = _arranged_path(op, rank, 0)
    return None if path.least is None else path


def _arranged_path(op: Operator, rank: int, turn: int) -> CallPath:
    """Its dimensions are the axes of the shape that `arrange` gets."""
    names = [f"axis{i}" for i in range(rank)]

    def sample(sizes: Sizes) -> Sample | None:
        calls = op.arrange(tuple(sizes[name] for name in names))
        return next(itertools.islice(calls, turn, None), None)

    form = Form(" ".join(names), name=f"call{turn}" if turn else "")
    return CallPath(op, form, sample, trusted=False)
