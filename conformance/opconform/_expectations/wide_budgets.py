"""Finds the budgets that are so wide that a kernel may return zeros."""

import numpy as np

from opconform._checks.profiled import within_budget
from opconform._data import draw
from opconform._data.declared_cases import sample_case
from opconform._model.profile.failures import Budget
from opconform._model.profile.scope import Scope
from opref import Operator
from opref.dtypes import DTYPES, finfo, is_float, round_to
from opref.spec import Signature

_SHAPE = (9, 29)


def steps_to_zero(dtype: str) -> float:
    """How many ULPs a power of two is from zero. Any other normal number is under twice as far."""
    return 1 / float(finfo(dtype).eps)


def admitting_zero(budget: Budget, op: Operator, scope: Scope) -> list[str]:
    """The dtypes of the outputs of `op` that may be zero where they should not."""
    found: dict[str, None] = {}
    for signature in op.signatures:
        if scope.covers(op.name, (*signature.inputs, *signature.outputs)[0]):
            floats = filter(is_float, signature.outputs)
            found |= dict.fromkeys(d for d in floats if budget.ulp >= steps_to_zero(d))
            if budget.absolute or budget.relative:
                found |= dict.fromkeys(_on_ordinary_data(budget, op, signature))
    return list(found)


def _on_ordinary_data(budget: Budget, op: Operator, signature: Signature) -> list[str]:
    """The dtypes of the outputs in which the budget admits zero for most of the results.

    An absolute budget always admits it for the smallest ones, so those alone do not count.
    """
    try:
        case = sample_case(op, op.name, next(iter(op.arrange(_SHAPE))), signature)
        call, inputs = draw(case, op, 0)
        estimates = op.evaluate(call, inputs)
    except Exception:  # a plug-in's mistake, which its cases report
        return []
    found = []
    for estimate, spec in zip(estimates, call.outputs, strict=True):
        nonzero = np.asarray(round_to(estimate.value, spec.dtype) != 0)
        with np.errstate(all="ignore"):
            admitted = within_budget(
                budget, estimate, np.zeros(estimate.value.shape, DTYPES[spec.dtype].numpy), nonzero
            )
        if 2 * np.count_nonzero(admitted) > admitted.size:
            found.append(spec.dtype)
    return found
