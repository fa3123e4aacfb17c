"""Measures an operator's accuracy, as entries for the profile's `approximate`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from opconform._expectations.drafting.entry import with_room
from opconform._expectations.drafting.failures import OperatorResults
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._model.profile.declared import SIXTEEN_BITS
from opconform._model.profile.failures import Budget
from opconform._model.survey import NEG_ZERO, SLIGHT, SMALL_RESULT, Group
from opref.dtypes import DTYPES, finfo, is_float

_FEW_STEPS = 4
_LARGEST_RELATIVE = 2e-4
# An error is relative if at small results it is at most so many times that at large ones, or steps.
_EVEN = 16


def budgets(op: OperatorResults) -> Iterator[dict[str, Any]]:
    """The entries, whose errors are taken out of the failures."""
    slight: dict[str, list[Group]] = defaultdict(list)
    for failure, group in op.groups():
        if group.symptom == SLIGHT and failure.result.dtype:
            slight[failure.result.dtype].append(group)
    found = {}
    for dtype, groups in slight.items():
        if budget := _measured(groups, dtype, elementwise=op.elementwise):
            found[dtype] = budget
    # A 16-bit result shows a float32 error only now and then, by rounding the other way.
    if single := found.get("float32"):
        for dtype in {str(result.dtype) for result in op.executed}.intersection(SIXTEEN_BITS):
            if all(_within(single, group) for group in slight.get(dtype, ())):
                found[dtype] = single
            elif own := found.get(dtype):
                found[dtype] = Budget(
                    0, max(own.absolute, single.absolute), max(own.relative, single.relative)
                )
    for dtype, budget in found.items():
        left = (group for failure, group in op.groups() if failure.result.dtype == dtype)
        op.drop([x for x in left if x.symptom == SLIGHT or (x.relative and _within(budget, x))])
    for budget in dict.fromkeys(found.values()):
        dtypes = sorted(dtype for dtype in found if found[dtype] == budget)
        sizes = {"relative": budget.relative, "absolute": budget.absolute}
        given = {key: size for key, size in sizes.items() if size}
        yield {"op": op.name, "dtype": one_or_all(dtypes), **given, "reason": "measured"}


def may_admit(budget: Budget, group: Group) -> bool:
    """Unless its worst error is far past the budget, which adds to a bound of unknown size."""
    if not group.relative:  # a NaN, an infinity, an integer or the sign of a zero
        return group.symptom == NEG_ZERO and budget.absolute > 0
    if not budget.absolute:
        return group.relative <= 2 * budget.relative
    of_small = budget.absolute + budget.relative * SMALL_RESULT
    small = group.absolute_of_small <= 2 * of_small
    return small and group.relative_of_large <= 2 * of_small / SMALL_RESULT


def _measured(groups: Sequence[Group], dtype: str, *, elementwise: bool) -> Budget | None:
    """None if the errors grow with terms that cancel, which no budget for a result can follow."""
    step = float(finfo(dtype if dtype in DTYPES and is_float(dtype) else "float32").eps)
    most = max(_LARGEST_RELATIVE, _FEW_STEPS * step)
    relative = max(group.relative for group in groups)
    of_large = max(group.relative_of_large for group in groups)
    if relative <= most and (relative <= _EVEN * max(of_large, step) or not elementwise):
        return Budget(relative=with_room(relative))
    if elementwise and of_large <= most:
        of_small = max(group.absolute_of_small for group in groups)
        return Budget(absolute=with_room(of_small), relative=with_room(of_large))
    return None


def _within(budget: Budget, group: Group) -> bool:
    """With some room left."""
    relative, absolute = budget.relative / 1.5, budget.absolute / 1.5
    small = group.relative <= relative or group.absolute_of_small <= absolute
    return small and group.relative_of_large <= relative
