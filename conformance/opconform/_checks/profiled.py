"""The contract as it applies to a backend whose profile declares how it differs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform._checks.flushed_inputs import flushed_readings
from opconform._checks.modes import ulp
from opconform._checks.own_dtype import can_narrow, narrow_readings
from opconform._checks.saturation import or_saturated, saturated_inputs
from opconform._checks.values import errors
from opconform._model.profile.declared import Approximation, Choice, Profile
from opconform._model.profile.failures import Budget
from opref import Operator
from opref.bounds import Estimate, compute_type, computing_in, margin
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
    if budget.relative:
        allowed = allowed + budget.relative * np.abs(estimate.value[where])
    # Any error of a bool is the largest there is.
    measurable = is_float(dtype) or (dtype != "bool" and budget.absolute > 0)
    return np.asarray(np.isfinite(error) & (error <= allowed * _LAST_DIGIT) & measurable)


def under_profile(op: Operator, profile: Profile | None) -> Operator:
    """An operator whose reference has the profile built in, so that every check uses it."""
    if profile is None:
        return op
    entries: Sequence[Approximation | Choice] = (*profile.approximations, *profile.choices)
    scopes = [
        profile.own_dtype,
        profile.own_sums,
        profile.saturates,
        *(each.scope for each in entries),
    ]
    if not profile.flushes and not any(scope and scope.covers(op.name) for scope in scopes):
        return op

    def under(variant: str | None) -> Callable[..., Any]:
        return functools.partial(_function, profile, op, variant)

    variants = [replace(variant, function=under(variant.name)) for variant in op.variants]
    if any(each.scope.covers(op.name) and not each.or_contract for each in profile.choices):
        doc = "The contract itself, in place of the variant that the profile chooses."
        variants.append(Variant("none", doc, under(None)))
    return replace(op, function=under(""), variants=tuple(variants))


def _function(
    profile: Profile, op: Operator, variant: str | None, /, *slots: Any, call: Call, **_: Any
) -> Any:
    """Evaluate `op` under the profile. A `variant` of "" stands for the one that it chooses."""
    dtype = next(spec.dtype for spec in (*call.inputs, *call.outputs) if spec)
    variants = profile.variants_of(op.name, dtype) if variant == "" else [variant]
    budgets = [each.budget for each in profile.approximations if each.scope.covers(op.name, dtype)]

    def evaluate(inputs: Sequence[Array | None]) -> list[Estimate]:
        first, *others = (
            [
                _loosened(profile, op, estimate, spec.dtype, budgets)
                for estimate, spec in zip(reading, call.outputs, strict=True)
            ]
            for name in variants
            for reading in _readings(profile, op, call, inputs, name)
        )
        return _with_others(first, others)

    inputs: Inputs[Array | None] = Slots(op.inputs, slots)
    usual = evaluate(inputs)
    flushed = list(flushed_readings(op, call, inputs, profile.flushes, evaluate, usual))
    estimates = _with_others(usual, flushed)
    if (scope := profile.saturates) and scope.covers(op.name):
        if read := saturated_inputs(call, inputs, scope.dtypes):
            estimates = _with_others(estimates, [evaluate(read)])
        estimates = [
            or_saturated(estimate, spec.dtype) if spec.dtype in scope.dtypes else estimate
            for estimate, spec in zip(estimates, call.outputs, strict=True)
        ]
    results = call.outputs.like(estimates).nested
    return results if len(results) > 1 else results[0]


def _with_others(first: list[Estimate], others: Sequence[list[Estimate]]) -> list[Estimate]:
    each = zip(first, *others, strict=True)
    return [replace(one, others=(*one.others, *more)) for one, *more in each]


def _readings(
    profile: Profile, op: Operator, call: Call, inputs: Sequence[Array | None], variant: str | None
) -> list[list[Estimate]]:
    """The outputs in each precision that the backend may use. Failures quote the first."""
    dtypes = [spec.dtype for spec in (*call.inputs, *call.outputs) if spec]
    flushes = ("float64" if "float64" in dtypes else "float32") in profile.flushes
    with computing_in("float32", flushes=flushes):
        usual = op.evaluate(call, inputs, variant)
    usual = [
        _with_flushed_steps(profile, estimate, spec.dtype)
        for estimate, spec in zip(usual, call.outputs, strict=True)
    ]
    narrow = profile.narrow_dtype(op.name, dtypes)
    if not (narrow and can_narrow(op, call, narrow)):
        return [usual]
    # bfloat16 has the range of float32, whose units do its arithmetic.
    flushes = narrow in profile.flushes or (flushes and narrow == "bfloat16")
    sums = profile.sums_narrowly(op.name)
    return [*narrow_readings(op, call, inputs, variant, narrow, flushes=flushes, sums=sums), usual]


def _with_flushed_steps(profile: Profile, estimate: Estimate, dtype: str) -> Estimate:
    """An intermediate that underflows loses all of itself, not just its last bit."""
    compute = compute_type(dtype)
    if estimate.error is None or dtype_name(compute.dtype) not in profile.flushes:
        return estimate
    return replace(estimate, underflow=estimate.underflow / float(compute.eps))


def _loosened(
    profile: Profile, op: Operator, estimate: Estimate, dtype: str, budgets: list[Budget]
) -> Estimate:
    if not is_float(dtype) or estimate.test:
        return estimate
    if op.derived:  # its others are the branches that a kernel may take
        branches = (_loosened(profile, op, other, dtype, budgets) for other in estimate.others)
        estimate = replace(estimate, others=tuple(branches))
    for budget in budgets:
        estimate = _approximated(estimate, dtype, budget)
    if dtype in profile.flushes:
        normal = float(finfo(dtype).tiny)
        small = np.abs(estimate.value) - margin(estimate, dtype) < normal
        if estimate.span:
            small |= (estimate.span[0] < normal) & (estimate.span[1] > -normal)
        zeros = np.where(small & (estimate.value != 0), 0.0, estimate.value)
        flushed = Estimate(zeros, signed_zero=zeros == estimate.value)
        estimate = replace(estimate, others=(*estimate.others, flushed))
    return estimate


def _approximated(estimate: Estimate, dtype: str, budget: Budget) -> Estimate:
    value = estimate.value.astype(np.float64)
    steps = budget.ulp * ulp(value, dtype) + budget.relative * np.abs(value)
    # At zero the steps count as underflow, since an error would also excuse the wrong sign.
    error = np.where(value == 0, 0, steps) + budget.absolute
    error = error / margin(Estimate(np.zeros(()), 1.0, 0.0), dtype)
    underflow = np.where(value == 0, steps, 0) / margin(Estimate(np.zeros(()), 0.0, 1.0), dtype)
    if estimate.error is not None:
        error, underflow = error + estimate.error, underflow + estimate.underflow
    span = estimate.span and (
        _moved(estimate.span[0], -1, dtype, budget),
        _moved(estimate.span[1], 1, dtype, budget),
    )
    return replace(estimate, error=error, underflow=underflow, span=span)


def _moved(end: Array, sign: int, dtype: str, budget: Budget) -> Array:
    reach = budget.ulp * ulp(end, dtype) + budget.absolute
    if budget.relative:
        reach = reach + budget.relative * np.abs(end)
    return np.asarray(end + sign * reach)
