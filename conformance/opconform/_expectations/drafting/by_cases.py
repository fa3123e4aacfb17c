"""Describes failures that no symptom sets apart: by their cause, or else by their ids."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from opconform._expectations.drafting.entry import Entry, Member, with_room
from opconform._expectations.drafting.failures import OperatorResults
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._expectations.known import kinds_of
from opconform._expectations.wide_budgets import steps_to_zero
from opconform._judge.known_failures.verdict import COMPLETE, TAKEN
from opconform._model.causes import OF_MEMORY
from opconform._model.profile.failures import CRASH_KINDS
from opconform._model.profile.patterns import PatternFinder, Patterns, literal
from opconform._model.result import Result
from opref.dtypes import DTYPES, is_float

# An absolute budget must stay well below ordinary results.
_LARGEST_ABSOLUTE = 2.0**-10
# A case of so few elements may pass by luck.
_TINY = 16
_FEW_PATTERNS = 4
_WIDESPREAD = 1 / 4


def described(
    op: OperatorResults, members: Sequence[Member], kinds: Collection[str]
) -> Iterator[Entry]:
    """Entries for failures that have the same kinds of findings."""
    results = [failure.result for failure, _ in members]
    patterns = _patterns(op, members)
    if len(patterns) > _FEW_PATTERNS and (keys := _without_ids(op, results, kinds)) is not None:
        yield Entry.of(op, members, kinds, keys)
        return
    by_budget: dict[tuple[str, str | None], list[Member]] = defaultdict(list)
    for failure, groups in members:
        key = _budget(failure.result) if not groups and set(kinds) <= {"value", "bias"} else ""
        by_budget[key, failure.result.dtype if key else None].append((failure, groups))
    for (key, dtype), alike in by_budget.items():
        largest = max(_largest(failure.result, key) for failure, _ in alike)
        patterns = _patterns(op, alike) if len(by_budget) > 1 else patterns
        keys = {"dtype": dtype, key: with_room(largest), "cases": one_or_all(patterns)}
        named, ids = Patterns(patterns), {failure.result.id for failure, _ in alike}
        exact = all(r.id in ids for r in op.results if r.called and r.id in named)
        entry = Entry.of(op, alike, kinds, keys, exact=exact)
        if entry.examples == ():  # with no case that must fail, it may name only these
            keys["cases"] = one_or_all([literal(name) for name in sorted(ids)])
            entry = Entry.of(op, alike, kinds, keys)
        yield entry


def _without_ids(
    op: OperatorResults, results: Sequence[Result], kinds: Collection[str]
) -> dict[str, Any] | None:
    """A cause serves only if each failure has it: one that lacks it now might lack it again."""
    causes = [_causes(result) for result in results]
    found = {defect for each in causes for defect in each}
    steady = {"nondeterministic", "timeout"}.isdisjoint(kinds)
    if all(causes) and steady and found.difference(OF_MEMORY):
        return {"cause": one_or_all(sorted(found))}
    # Wrong values in the same cases still fail.
    if {"value", "rejected", *CRASH_KINDS}.isdisjoint(kinds):
        return {} if len(results) >= _WIDESPREAD * len(op.executed) else None
    return None


def _patterns(op: OperatorResults, members: Sequence[Member]) -> list[str]:
    """They match no other case that was run, unless it may have passed by luck."""
    wanted = {failure.result.id for failure, _ in members}
    by_luck = any(groups and 0 < (f.result.elements or 0) <= _TINY for f, groups in members)
    others = {
        result.id
        for result in op.results
        if result.called and not (by_luck and (result.elements or 0) <= _TINY and not result.file)
    }
    return PatternFinder(wanted | others).describe(wanted)


def _causes(result: Result) -> tuple[str, ...]:
    """The classes that account for all of a failure, or none."""
    findings = [f for f in result.findings if f.kind == "cause" and f.detail.get("class")]
    # Only a failure with wrong elements can have some that its causes leave out.
    if all(f.detail.get(COMPLETE, "value" not in kinds_of(result)) for f in findings):
        return tuple(dict.fromkeys(finding.detail["class"] for finding in findings))
    return ()


def _budget(result: Result) -> str:
    """For a failure with no survey: `max_ulp` or `max_abs`, if that key can bound its errors."""
    dtype = result.dtype or ""
    if dtype in DTYPES and is_float(dtype) and not any(TAKEN in f.detail for f in result.findings):
        for key, most in (("max_ulp", steps_to_zero(dtype)), ("max_abs", _LARGEST_ABSOLUTE)):
            if 0 < (error := _largest(result, key)) < most and with_room(error) < most:
                return key
    return ""


def _largest(result: Result, key: str) -> float:
    """The largest error under `key`. Infinite if one cannot be measured, or was not recorded."""
    sizes = [f.detail.get(key) for f in result.findings if f.kind == "value" and key]
    return max((math.inf if size is None else size for size in sizes), default=0.0)
