"""Drafts an operator's known failures, each by the narrowest thing that its cases share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from opconform._expectations.drafting import by_cases
from opconform._expectations.drafting.by_call import by_layout, by_size
from opconform._expectations.drafting.entry import Entry, class_of, with_room
from opconform._expectations.drafting.failures import VALUE, OpenFailure, OperatorResults
from opconform._expectations.drafting.intervals import deciding_input, sole_input
from opconform._expectations.drafting.lacks import message_pattern
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._expectations.drafting.traits import is_cured
from opconform._model.profile.symptoms import NUMBER, RETURNED
from opconform._model.severity import Severity
from opconform._model.survey import FLAT, NAN_LOST, SLIGHT, Group

_FEWEST_CASES = 3
_MOST = 0.7
# An error up to this share of the terms may come from rounding.
_ROUGH = 1 / 16
# Few extreme values are tried, so other data may err much more.
_ROOM_AT_EDGES = 4
_OF_SIZE = frozenset({"last-tile", "body-tail", "padding", "size-limit", "narrow-index"})


def gross_defects(op: OperatorResults, traits: Collection[str]) -> Iterator[Entry]:
    """For elements that are grossly wrong on ordinary data, and that none of `traits` admits.

    Such a defect also gives small errors and zeros of the wrong sign by chance. So it is taken out
    of the failures before those are made into a profile.
    """

    def gross(failure: OpenFailure) -> list[Group]:
        wrong = (group for group in failure.groups if group.severity == Severity.WRONG)
        return [group for group in wrong if not is_cured(group, traits)]

    yield from by_layout(op, VALUE, gross)
    yield from _by_tail(op, gross)
    yield from _by_input(op, lambda group: not is_cured(group, traits))
    yield from by_layout(op, VALUE, gross)
    yield from by_size(op, VALUE, gross)
    yield from _by_share(op, gross)
    yield from _whole(op, [failure for failure in op.failures if gross(failure)])


def other_defects(op: OperatorResults) -> Iterator[Entry]:
    """For all that is left."""
    yield from _by_share(op, lambda failure: [x for x in failure.groups if x.symptom == SLIGHT])
    yield from _taking(op, _picked(op, lambda x: x.symptom == NAN_LOST), {"cause": NAN_LOST})
    yield from _at_edges(op)
    yield from _whole(op, [failure for failure in op.failures if failure.groups])
    for kinds in sorted({failure.kinds for failure in op.failures if failure.kinds}, key=sorted):
        yield from _of_findings(op, kinds)


def _of_findings(op: OperatorResults, kinds: frozenset[str]) -> Iterator[Entry]:
    """For the failures with just these kinds of findings, besides any surveyed elements."""
    yield from by_layout(op, kinds, lambda failure: failure.kinds == kinds)
    worded = {each: _refusal(each) for each in op.failures if each.kinds == kinds == {"rejected"}}
    if members := [(failure, ()) for failure, pattern in worded.items() if pattern]:
        patterns = sorted(set(filter(None, worded.values())))
        yield Entry.of(op, members, kinds, {"message": one_or_all(patterns)})
        for failure, _ in members:
            failure.kinds = frozenset()
    yield from by_size(op, kinds, lambda failure: failure.kinds == kinds)
    if members := [(failure, ()) for failure in op.failures if failure.kinds == kinds]:
        yield from by_cases.described(op, members, kinds)


def _refusal(failure: OpenFailure) -> str | None:
    """A pattern for its words, unless they give only a status, as any other refusal's would."""
    found = next((f for f in failure.result.findings if f.kind == "rejected"), None)
    worded = found and failure.result.call and found.detail.get("status") is None
    return message_pattern(found.message) if found and worded else None


def _by_tail(op: OperatorResults, gross: Callable[[OpenFailure], list[Group]]) -> Iterator[Entry]:
    """The elements past the last whole tile, if several cases are wrong just there."""
    tiles: dict[str, list[int]] = defaultdict(list)
    for failure in op.failures:
        groups = gross(failure)
        for axis in {axis for group in groups for axis in group.confined}:
            if all(axis in group.tiles for group in groups):
                tiles[axis].append(max(group.tiles[axis] for group in groups))
    if not tiles or len(seen := max(tiles.values(), key=len)) < _FEWEST_CASES:
        return
    axis, tile = max(sorted(tiles), key=lambda name: len(tiles[name])), max(seen)

    keys = {"tail": {"tile": tile} | ({} if axis == FLAT else {"axis": int(axis)})}

    def within(group: Group) -> bool:
        return group.tiles.get(axis, tile + 1) <= tile

    tailed = (failure for failure in op.failures if all(map(within, gross(failure))))
    yield from _taking(op, [x for failure in tailed for x in failure.groups if within(x)], keys)


def _by_input(op: OperatorResults, uncured: Callable[[Group], bool]) -> Iterator[Entry]:
    """One entry for a defect that begins at ordinary values and goes on to extreme ones."""
    found: list[tuple[list[str], list[Group], dict[str, list[Any]]]] = []
    for symptom in RETURNED:
        groups = [x for _, x in op.groups() if x.symptom == symptom and uncured(x)]
        gross = [group for group in groups if group.severity == Severity.WRONG]
        for candidates in (groups, gross) if gross else ():
            if inputs := _input(op, candidates):
                found.append(([symptom], candidates, inputs))
                break
    together = [group for _, groups, _ in found for group in groups]
    inputs = _input(op, together) if len(found) > 1 else None
    if repr(inputs) in [repr(each[2]) for each in found]:  # as text, since NaN may be among them
        found = [([each[0][0] for each in found], together, inputs or {})]
    for symptoms, groups, inputs in found:
        keys = {"dtype": _dtypes(op, groups), "got": one_or_all(symptoms), "inputs": inputs}
        yield from _taking(op, groups, keys)


def _at_edges(op: OperatorResults) -> Iterator[Entry]:
    """What a sum of extreme values returns varies with the data, so it is left open."""
    for returned in [[each] for each in RETURNED] if op.elementwise else [list(RETURNED)]:
        groups = [
            x for _, x in op.groups() if x.symptom in returned and x.severity != Severity.WRONG
        ]
        keys: dict[str, Any] = {
            "dtype": _dtypes(op, groups),
            "severity": one_or_all(sorted({x.severity for x in groups})),
            "inputs": _input(op, groups),
        }
        if op.elementwise and groups:
            keys["got"] = returned[0]
            if all(map(_is_rough, groups)):
                keys["max_share"] = with_room(max(x.share or 0 for x in groups), _ROOM_AT_EDGES)
            else:
                keys["inputs"] = keys["inputs"] or sole_input(groups)
        yield from _taking(op, groups, keys)


def _by_share(op: OperatorResults, picked: Callable[[OpenFailure], list[Group]]) -> Iterator[Entry]:
    """For errors that look like rounding, which may show in any case on other data."""
    by_dtype: dict[str | None, list[OpenFailure]] = defaultdict(list)
    for failure in filter(picked, op.failures):
        by_dtype[failure.result.dtype].append(failure)
    by_limit: dict[float, list[tuple[str | None, list[Group]]]] = defaultdict(list)
    for dtype, failures in by_dtype.items():
        rough = [failure for failure in failures if all(map(_is_rough, picked(failure)))]
        classes = Counter(class_of(failure.result) in _OF_SIZE for failure in rough)
        slight = all(x.symptom == SLIGHT for failure in failures for x in picked(failure))
        if rough and (slight or classes[False] >= _MOST * len(failures)):
            groups = [group for failure in rough for group in picked(failure)]
            limit = with_room(max(group.share or 0 for group in groups))
            # The same defect has milder severities at small results and at extreme inputs.
            groups += [
                group
                for failure, group in op.groups()
                if failure.result.dtype == dtype and group.symptom in (SLIGHT, NUMBER)
                if group.severity != Severity.WRONG
                if group.share is not None and 2 * group.share <= limit
            ]
            by_limit[limit].append((dtype, groups))
    for limit, found in by_limit.items():
        keys = {
            "dtype": one_or_all(sorted(dtype for dtype, _ in found if dtype)),
            "max_share": limit,
        }
        yield from _taking(op, [group for _, groups in found for group in groups], keys)


def _is_rough(group: Group) -> bool:
    return group.symptom in (SLIGHT, NUMBER) and 0 < (group.share or 0) <= _ROUGH


def _whole(op: OperatorResults, failures: Sequence[OpenFailure]) -> Iterator[Entry]:
    if failures:
        yield from by_cases.described(op, [(f, f.groups) for f in failures], VALUE)
    for failure in failures:
        failure.groups = []


def _input(op: OperatorResults, groups: Sequence[Group]) -> dict[str, list[Any]] | None:
    return deciding_input(groups, elementwise=op.elementwise)


def _dtypes(op: OperatorResults, groups: Sequence[Group]) -> Any:
    """The value for the key `dtype`: those of the cases that have these groups."""
    wanted = set(map(id, groups))
    seen = {failure.result.dtype for failure, group in op.groups() if id(group) in wanted}
    return None if None in seen else one_or_all(sorted(map(str, seen)))


def _picked(op: OperatorResults, wanted: Callable[[Group], bool]) -> list[Group]:
    return [group for _, group in op.groups() if wanted(group)]


def _taking(op: OperatorResults, groups: Iterable[Group], keys: dict[str, Any]) -> Iterator[Entry]:
    """An entry for these groups, if there are any. They are taken out of the failures."""
    taken = {id(group): group for group in groups}
    members = [(each, [x for x in each.groups if id(x) in taken]) for each in op.failures]
    if taken:
        yield Entry.of(op, [member for member in members if member[1]], VALUE, keys)
        op.drop(taken.values())
