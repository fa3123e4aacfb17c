"""The contract as it applies to a backend whose profile declares variants, flushing or budgets."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform._checks.modes import ulp
from opconform._checks.values import errors
from opconform._model.profile.declared import Approximation, Choice, Profile
from opconform._model.profile.failures import Budget
from opref import Operator
from opref.bounds import Estimate, compute_type, margin
from opref.dtypes import Array, dtype_name, finfo, is_float
from opref.spec import Call, Inputs, Slots, Variant

# Results give errors to four digits, and budgets are copied from there.
_LAST_DIGIT = 1.0005


def within_budget(budget: Budget, estimate: Estimate, got: Array, where: Array) -> Array:
    """Whether the error of each element that `where` picks is within the budget.

    A wrong NaN or infinity is past every budget.
    """
    dtype = dtype_name(got.dtype)
    error, steps = errors(estimate, got, where)
    allowed = budget.absolute + budget.ulp * steps
    # Any error of a bool is the largest there is.
    measurable = is_float(dtype) or (dtype != "bool" and budget.absolute > 0)
    return np.asarray(np.isfinite(error) & (error <= allowed * _LAST_DIGIT) & measurable)


def under_profile(op: Operator, profile: Profile | None) -> Operator:
    """An operator whose reference has the profile built in, so that every check uses it."""
    if profile is None:
        return op
    entries: Sequence[Approximation | Choice] = (*profile.approximations, *profile.choices)
    if not profile.flushes and not any(each.scope.covers(op.name) for each in entries):
        return op

    def under(variant: str | None) -> Callable[..., Any]:
        return functools.partial(_function, profile, op, variant)

    variants = [replace(variant, function=under(variant.name)) for variant in op.variants]
    if any(choice.scope.covers(op.name) for choice in profile.choices):
        doc = "The contract itself, in place of the variant that the profile chooses."
        variants.append(Variant("none", doc, under(None)))
    return replace(op, function=under(""), variants=tuple(variants))


def _function(
    profile: Profile, op: Operator, variant: str | None, /, *slots: Any, call: Call, **_: Any
) -> Any:
    """Evaluate `op` under the profile. A `variant` of "" stands for the one that it chooses."""
    dtype = next(spec.dtype for spec in (*call.inputs, *call.outputs) if spec)
    if variant == "":
        chosen = (each.variant for each in profile.choices if each.scope.covers(op.name, dtype))
        variant = next(chosen, None)
    budgets = [each.budget for each in profile.approximations if each.scope.covers(op.name, dtype)]

    def evaluate(inputs: Sequence[Array | None]) -> list[Estimate]:
        pairs = zip(op.evaluate(call, inputs, variant), call.outputs, strict=True)
        return [_loosened(profile, estimate, spec.dtype, budgets) for estimate, spec in pairs]

    inputs: Inputs[Array | None] = Slots(op.inputs, slots)
    estimates = evaluate(inputs)
    for flushed in _flushed_inputs(profile, call, inputs):
        pairs = zip(estimates, evaluate(flushed), strict=True)
        estimates = [replace(one, others=(*one.others, other)) for one, other in pairs]
    results = call.outputs.like(estimates).nested
    return results if len(results) > 1 else results[0]


def _flushed_inputs(
    profile: Profile, call: Call, inputs: Sequence[Array | None]
) -> list[list[Array | None]]:
    """The inputs with subnormals read as zero: in all of them, and in each of a few alone."""
    zeroed = {}
    for i, (spec, x) in enumerate(zip(call.inputs, inputs, strict=True)):
        if spec and x is not None and spec.dtype in profile.flushes:
            small = (x != 0) & (np.abs(x) < float(finfo(spec.dtype).tiny))
            if small.any():
                zeroed[i] = np.where(small, np.copysign(0.0, x), x)
    ways = [zeroed] if zeroed else []
    if 1 < len(zeroed) <= 3:
        ways += [{i: x} for i, x in zeroed.items()]
    return [[way.get(i, x) for i, x in enumerate(inputs)] for way in ways]


def _loosened(profile: Profile, estimate: Estimate, dtype: str, budgets: list[Budget]) -> Estimate:
    if not is_float(dtype) or estimate.test:
        return estimate
    compute = compute_type(dtype)
    if estimate.error is not None and dtype_name(compute.dtype) in profile.flushes:
        # An intermediate that underflows loses all of itself, not just its last bit.
        estimate = replace(estimate, underflow=estimate.underflow / float(compute.eps))
    for budget in budgets:
        estimate = _approximated(estimate, dtype, budget)
    if dtype in profile.flushes:
        small = np.abs(estimate.value) - margin(estimate, dtype) < float(finfo(dtype).tiny)
        zeros = np.where(small & (estimate.value != 0), 0.0, estimate.value)
        flushed = Estimate(zeros, signed_zero=zeros == estimate.value)
        estimate = replace(estimate, others=(*estimate.others, flushed))
    return estimate


def _approximated(estimate: Estimate, dtype: str, budget: Budget) -> Estimate:
    value = estimate.value.astype(np.float64)
    steps = budget.ulp * ulp(value, dtype)
    # At zero the steps count as underflow, since an error would also excuse the wrong sign.
    error = np.where(value == 0, 0, steps) + budget.absolute
    error = error / margin(Estimate(np.zeros(()), 1.0, 0.0), dtype)
    underflow = np.where(value == 0, steps, 0) / margin(Estimate(np.zeros(()), 0.0, 1.0), dtype)
    if estimate.error is not None:
        error, underflow = error + estimate.error, underflow + estimate.underflow
    return replace(estimate, error=error, underflow=underflow)
