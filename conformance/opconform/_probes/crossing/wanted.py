"""The combinations of conditions that must occur among an operator's probes."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from opconform._probes.crossing.data import EXACT_SUMS, kinds_of_data
from opconform._probes.crossing.factors import DATA, FLIPS, PATH, SIGNATURE, Aspect, Factor, Factors
from opconform._probes.space.covering import Levels
from opconform._probes.space.path import ROOMY, CallPath
from opconform._probes.space.paths import MAIN_PATHS
from opconform._probes.space.sizes import CLASSES, LIMITS, LONG
from opref import Operator
from opref.dimensions import is_leading
from opref.dtypes import DTYPES, is_float

_Condition: TypeAlias = tuple[Factor, Any]
_LONG = LONG[-1]
_PLAIN = {SIGNATURE: 0, DATA: None}
_STRIDED = ("transposed", "step", "pitched", "reversed")
_RARER = ("packed", "broadcast", *FLIPS)
_TILED = (1, 32, 67)
_MOST_IN_TRIPLES = 3  # operands
_MOST_PRODUCT = 17_000  # of two sizes that meet; the group `dimension` sets a limit against 1


def wanted(factors: Factors) -> Iterator[Levels]:
    """Those that take a row of their own come first, so that the rest can fill the rows up."""
    elementwise = factors.op.elementwise
    found = itertools.chain(() if elementwise else _triples(factors), _pairs(factors))
    return (_kept_apart(dict(conditions), dense=not elementwise) for conditions in found)


def _pairs(factors: Factors) -> Iterator[tuple[_Condition, ...]]:
    paths = factors.paths
    layouts: dict[str, dict[str, None]] = {}
    for name, listed in (item for each in factors.layouts for item in each.items()):
        layouts.setdefault(name, {}).update(dict.fromkeys(x for x in listed if x not in FLIPS))
    first_with: dict[str, CallPath] = {}
    for path in paths[:1] if factors.op.elementwise else paths:
        # All leading dimensions are alike, so the first stands for the others.
        names = (name for name in path.dimensions if name == "lead1" or not is_leading(name))
        first_with = dict.fromkeys(names, path) | first_with
    levels: dict[Factor, Iterable[Any]] = {
        PATH: range(len(paths)),
        **{(Aspect.LAYOUT, name): listed for name, listed in layouts.items()},
        SIGNATURE: range(1, len(factors.builder.cover)),
        DATA: kinds_of_data(factors.op),
        **{(Aspect.SETTING, name): range(len(x)) for name, x in factors.settings.items()},
    }
    others = [[(factor, level) for level in each] for factor, each in levels.items()]
    for one, other in itertools.combinations(others, 2):
        # Broadcasts are many, and a kernel does not choose among them by the dtype.
        few = factors.op.elementwise and one is others[0] and other[:1] == [(SIGNATURE, 1)]
        yield from itertools.product(one[:MAIN_PATHS] if few else one, other)
    for name, path in first_with.items():
        for conditions in filter(None, others):
            (aspect, _), _ = conditions[0]
            sizes = _sized(path, name, _classes_against(aspect, path, name))
            yield from itertools.product(conditions, sizes)
    each = [_sized(path, name, CLASSES) for name, path in first_with.items()]
    for one, other in itertools.combinations(each, 2):
        for a, b in itertools.product(one, other):
            if a[1] * b[1] <= _MOST_PRODUCT:
                yield a, b


def _is_dear(op: Operator) -> bool:
    """Attention has so many dimensions and attributes that it would get thousands of rows."""
    return op.family == "attention" and op.accumulates


def _classes_against(aspect: Aspect, path: CallPath, name: str) -> tuple[int, ...]:
    """A dimension that a launch may give an axis of its grid meets the dearer of two limits.

    That is none that is folded. For an elementwise operator it is the rows, when it cannot treat
    them as one line.
    """
    empty, *ordinary, limit = CLASSES
    elementwise = path.op.elementwise
    has_axis = name != path.dimensions[-1] if elementwise else name not in path.folded
    if has_axis and (aspect in (Aspect.PATH, Aspect.LAYOUT) or not elementwise):
        limit = LIMITS[1]
    if aspect is Aspect.PATH and not elementwise:
        return ()  # the group `dimension` takes each path through every class
    if _is_dear(path.op):
        return tuple(ordinary)
    # A tensor with no elements has no layout and no data.
    return (
        (*ordinary, limit) if aspect in (Aspect.LAYOUT, Aspect.DATA) else (empty, *ordinary, limit)
    )


def _triples(factors: Factors) -> Iterator[tuple[_Condition, ...]]:
    """Kernels that fold or multiply choose among many loops, by axes, sizes and strides."""
    narrow = [
        (SIGNATURE, number)
        for number, signature in enumerate(factors.builder.cover[:3])
        if is_float(dtype := (signature.inputs or signature.outputs)[0]) and DTYPES[dtype].bits < 32
    ]
    for number, path in enumerate(factors.paths[: 1 if _is_dear(factors.op) else MAIN_PATHS]):
        this: _Condition = PATH, number
        operands = list(factors.layouts[number].items())[:_MOST_IN_TRIPLES]
        laid = [((Aspect.LAYOUT, n), x) for n, listed in operands for x in listed if x in _STRIDED]
        first = [condition for condition in laid if condition[0] == laid[0][0]]
        for name in path.dimensions:
            yield from itertools.product([this], _sized(path, name, (1, _LONG)), laid)
        for name in path.folded[:1]:
            long, last = _sized(path, name, (_LONG,)), path.dimensions[-1]
            rarer = [
                ((Aspect.LAYOUT, n), x) for n, each in operands[:1] for x in each if x in _RARER
            ]
            yield from itertools.product([this], long, rarer)
            if name != last:  # a long column that stands alone
                yield from itertools.product([this], long, _sized(path, last, (1,)), first)
            for data, length in EXACT_SUMS.items():
                sizes, kinds = _sized(path, name, (length,)), [(DATA, data)]
                yield from itertools.product([this], sizes, narrow, kinds, [this, *first])
        for a, b in itertools.combinations(path.dimensions, 2):
            yield from itertools.product([this], _sized(path, a, _TILED), _sized(path, b, _TILED))


def _sized(path: CallPath, name: str, wanted: Iterable[int]) -> list[_Condition]:
    """The nearest sizes that the dimension can have, without those that would be dear to repeat."""
    found = filter(None, (path.sizes({name: size}, bare=True) for size in wanted))
    return list(
        dict.fromkeys(
            ((Aspect.SIZE, name), sizes[name]) for sizes in found if path.cost(sizes) <= ROOMY
        )
    )


def _kept_apart(levels: dict[Factor, Any], *, dense: bool) -> Levels:
    """Keeps a combination out of the rows in which it would count, and yet not be tested.

    A backend may lack a dtype, an attribute, negative strides or, unless `dense` is off, any
    strides. Special data may drown a fault, a dimension of 0 or 1 may leave it nothing to act on,
    and a kernel that ignores strides may be right by luck if two operands have the same. The main
    dtype on ordinary data gets all this care. The rest would cost several times as much with it.
    """
    layouts = [level for (aspect, _), level in levels.items() if aspect is Aspect.LAYOUT]
    sizes = {name: level for (aspect, name), level in levels.items() if aspect is Aspect.SIZE}
    apart: dict[str, Any] = {
        "shared": False,
        "empty": 0 in sizes.values(),
        "reversed": any(layout in ("reversed", *FLIPS) for layout in layouts),
        "alike": len(set(layouts)) < len(layouts),
        "attributes": any(aspect is Aspect.SETTING for aspect, _ in levels),
    }
    plain = _PLAIN
    if not (SIGNATURE in levels or DATA in levels or apart["attributes"]):
        apart["tiny"] = frozenset(item for item in sizes.items() if item[1] < 2)
        if layouts or dense:
            apart["strided"] = bool(layouts)
    elif max(sizes.values(), default=0) >= LIMITS[0]:
        # These rows are dear, so dtypes, attributes and data share a few.
        plain, apart = {}, {"alike": False, "empty": False, "shared": True}
    return {**plain, **levels, **{(Aspect.APART, n): x for n, x in apart.items()}}
