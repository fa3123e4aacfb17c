"""What can be said of a failure that has no class."""

import math

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.dimensions import Dimensions
from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches
from opconform._judge.diagnosis.overflow import is_lost
from opconform._model.causes import Cause

_FEWEST_FOR_A_FACTOR = 8
_SAME_FACTOR = 0.05  # as a share of how far it is from 1


def observed(wrong: Mismatches) -> list[Cause]:
    text = _common_factor(wrong) or _in_plain_calls(wrong) or _place(wrong)
    return [Cause(None, text)] if text else []


def _common_factor(wrong: Mismatches) -> str | None:
    ratios = wrong.got / wrong.exact
    if ratios.size < _FEWEST_FOR_A_FACTOR or not np.isfinite(ratios).all():
        return None
    factor = float(np.median(ratios))
    if np.abs(ratios - factor).max() >= _SAME_FACTOR * abs(factor - 1):
        return None
    if not factor:
        return "each wrong result is 0"
    digits = max(4, 2 - math.floor(math.log10(abs(factor - 1))))  # two more than those of 1
    return f"each wrong result is {factor:.{digits}g} times the right one"


def has_another_formula(context: FailureContext) -> bool:
    """Whether many results are other numbers on ordinary, dense data at round sizes.

    Results that are lost do not count, since an exponential overflows float16 on such data.
    """
    there = _far_off_when_plain(context)
    return there is not None and _are_many(there.among(~is_lost(there.got, there.exact)))


def _far_off_when_plain(context: FailureContext) -> Mismatches | None:
    plain = context.about(context.with_ordinary_data(Dimensions(context).at_round_sizes()))
    there = Mismatches.of_any_severity(plain) if plain else None
    return there and there.among(there.far_off)


def _are_many(wrong: Mismatches) -> bool:
    return bool(wrong.mask.mean() > 1 / 4)


def _in_plain_calls(wrong: Mismatches) -> str | None:
    there = _far_off_when_plain(wrong.context)
    if not (there and _are_many(there)):
        return None
    text = "also wrong on ordinary, dense data at round sizes, so check the formula itself"
    return ": ".join(filter(None, (text, _common_factor(there))))


def _place(wrong: Mismatches) -> str | None:
    return wrong.location() if wrong.mask.size > WIDEST_VECTOR and not wrong.mask.all() else None
