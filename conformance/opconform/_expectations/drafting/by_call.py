"""Describes the failures that go with a layout or a size: most such cases fail, and few others."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opconform._expectations.call_features import ELEMENTS, Layouts, Size, sizes_of
from opconform._expectations.drafting.entry import Entry, class_of
from opconform._expectations.drafting.failures import VALUE, OpenFailure, OperatorResults
from opconform._expectations.drafting.lacks import LAYOUTS
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._model.result import Result

Fails = Callable[[OpenFailure], object]

_FEWEST_CASES = 3
_MOST = 0.7
_CONTRAST = 3
_TILES = (2, 4, 8, 16, 32, 64, 128, 256)
_OF_LAYOUT = frozenset({"strided-in", "strided-out", "mixed-layout", "stride-0", "neg-stride"})
_ALL_LAYOUTS = [*LAYOUTS, Layouts(("misaligned",))]


def by_layout(op: OperatorResults, kinds: frozenset[str], fails: Fails) -> Iterator[Entry]:
    failing = {id(failure.result) for failure in op.failures if fails(failure)}
    # An empty or a tiny tensor lies the same way in any layout.
    rest = [r for r in op.executed if id(r) in failing or (r.elements or 0) > _FEWEST_CASES]
    plain = [r for r in rest if not any(layout.found_in(r) for layout in _ALL_LAYOUTS)]
    controlled = any(class_of(each.result) in _OF_LAYOUT for each in op.failures if fails(each))
    if len(failing) < _FEWEST_CASES or not (plain or controlled):
        return
    usual = sum(id(result) in failing for result in plain) / max(1, len(plain))
    chosen: dict[str, list[str]] = defaultdict(list)
    for layout in _ALL_LAYOUTS:
        fail = [id(result) in failing for result in rest if layout.found_in(result)]
        least = _FEWEST_CASES if not chosen else 1
        most = _MOST if layout.names == ("non-contiguous",) else 1 / 2
        if sum(fail) >= least and sum(fail) / len(fail) >= max(most, _CONTRAST * usual):
            chosen[layout.side] += layout.names
            rest = [result for result in rest if not layout.found_in(result)]
    for side, names in chosen.items():
        keys = {"layout": one_or_all(names), "tensors": side}
        yield from _taking(op, kinds, fails, Layouts(tuple(names), side).found_in, keys)


def by_size(op: OperatorResults, kinds: frozenset[str], fails: Fails) -> Iterator[Entry]:
    failing = {id(failure.result) for failure in op.failures if fails(failure)}
    # A case that has only milder errors of the same kind says nothing against the defect.
    unclear = {id(each.result) for each in op.failures if kinds == VALUE and each.groups} - failing
    results = [result for result in op.executed if id(result) not in unclear]
    seen = [(sizes_of(result), id(result) in failing) for result in results if result.elements]
    best, most = None, 0.0
    for size in _candidates(seen) if len(failing) >= _FEWEST_CASES else ():
        within = [fail for sizes, fail in seen if size.holds(sizes)]
        without = [fail for sizes, fail in seen if not size.holds(sizes) and size.name in sizes]
        if sum(within) < _FEWEST_CASES or len(without) < 2:
            continue
        share, usual = sum(within) / len(within), sum(without) / len(without)
        merit = sum(within) - (len(within) - sum(within)) / 2
        if size.name == ELEMENTS:  # it often fits by chance, as a product of the dimensions
            merit *= 0.9
        if share >= max(_MOST, _CONTRAST * usual) and merit >= most:
            best, most = size, merit
    if best:
        given = {"of": best.name != ELEMENTS and best.name, "at_least": best.least}
        given["no_multiple_of"] = best.tile
        keys = {"size": {key: value for key, value in given.items() if value}}
        yield from _taking(op, kinds, fails, best.found_in, keys)


def _candidates(seen: Sequence[tuple[dict[str, int], bool]]) -> Iterator[Size]:
    """The broader come later and win a tie, since other runs try other sizes."""
    for name in sorted({name for sizes, fail in seen if fail for name in sizes}):
        passing = {sizes[name] for sizes, fail in seen if not fail and name in sizes}
        failing = {sizes[name] for sizes, fail in seen if fail and name in sizes}
        limits = {max((n for n in passing if n < size), default=0) + 1 for size in failing}
        yield from (Size(name, least) for least in sorted(limits - {1}))
        for tile in _TILES:
            yield from (Size(name, tile + 1, tile), Size(name, tile=tile))


def _taking(
    op: OperatorResults,
    kinds: frozenset[str],
    fails: Fails,
    picks: Callable[[Result], bool],
    keys: dict[str, Any],
) -> Iterator[Entry]:
    named = [failure for failure in op.failures if picks(failure.result)]
    if members := [(each, each.groups if kinds == VALUE else ()) for each in named if fails(each)]:
        yield Entry.of(op, members, kinds, keys)
    for failure in named:
        failure.kinds -= kinds
        failure.groups = [] if "value" in kinds else failure.groups
