"""How a backend legitimately differs from the contract, and the contract as it then applies."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform._case import Case
from opconform._checks.modes import ulp
from opconform._expectations.excuse import Budget, Excuse
from opconform._expectations.lacks import Lack
from opconform._expectations.scope import Scope
from opconform._result import Finding, Result, Status, result_of
from opref import Operator, _slots
from opref._dtypes import Array, dtype_name, finfo, is_float
from opref._estimate import Estimate, compute_type, margin
from opref._parts import Call, Variant

# The detail of an `unsupported` finding that the profile accounts for.
DECLARED = {"declared": "profile"}


@dataclass(frozen=True)
class Approximation:
    """An error that is allowed on top of the derived bound."""

    scope: Scope
    budget: Budget

    def __str__(self) -> str:
        return f"{self.scope} approximate by {self.budget}"


@dataclass(frozen=True)
class Choice:
    scope: Scope
    variant: str


@dataclass(frozen=True)
class Profile:
    """`lacks` holds only what applies to the chip of this run and, in a case, to that case.

    Attributes:
        known: In a case, how the known failures that apply to it say that it may fail.
    """

    lacks: tuple[Lack, ...] = ()
    refuses_empty: Scope | None = None
    flushes: tuple[str, ...] = ()
    approximations: tuple[Approximation, ...] = ()
    choices: tuple[Choice, ...] = ()
    known: tuple[Excuse, ...] = ()

    def traits(self) -> list[str]:
        """In words, for the head of a report."""
        found = list(map(str, self.lacks))
        if self.refuses_empty:
            found.append(f"refuses empty tensors{_within(self.refuses_empty)}")
        if self.flushes:
            found.append(f"flushes subnormals of {', '.join(self.flushes)}")
        found += map(str, self.approximations)
        return found + [f"variant {choice.variant} of {choice.scope}" for choice in self.choices]

    def declares_operator(self, op_name: str) -> bool:
        """Whether the backend is said to lack the whole operator."""
        return any(lack.whole and lack.scope.covers(op_name) for lack in self.lacks)

    def admit(self, case: Case, op: Operator | None, known: tuple[Excuse, ...]) -> Case | Result:
        """The case with what a worker must know of the profile, or an `unsupported` result."""
        needed = tuple(lack for lack in self.lacks if lack.needed_by(case, op))
        for lack in needed:
            if not lack.messages:
                lacked = "no kernel for this operator" if lack.whole else lack
                finding = Finding("unsupported", f"the profile has {lacked}", dict(DECLARED))
                return result_of(case, Status.UNSUPPORTED, finding)
        dtype = case.tensors[0].dtype
        if any(each.scope.covers(case.op, dtype) for each in self.approximations):
            # An approximation may lean to one side.
            case = replace(case, conditions=replace(case.conditions, unbiased=False))
        return replace(case, profile=replace(self, lacks=needed, known=known))

    def foresees(self, case: Case, reason: str) -> bool:
        """In a worker: whether the backend was expected to decline the case in these words."""
        worded = any(lack.messages and reason in lack.messages for lack in self.lacks)
        return worded or self._may_refuse(case)

    def excuses(self, case: Case, findings: Collection[Finding]) -> bool:
        """Whether all that went wrong is the declared refusal of an empty tensor."""
        return {finding.kind for finding in findings} == {"rejected"} and self._may_refuse(case)

    def _may_refuse(self, case: Case) -> bool:
        return (
            self.refuses_empty is not None
            and self.refuses_empty.covers(case.op)
            and any(not tensor.size and not tensor.fixed for tensor in case.tensors)
        )

    def applied_to(self, op: Operator) -> Operator:
        """An operator whose reference has the profile built in, so that every check uses it."""
        entries: Sequence[Approximation | Choice] = (*self.approximations, *self.choices)
        if not self.flushes and not any(each.scope.covers(op.name) for each in entries):
            return op
        under = functools.partial(functools.partial, self._function, op)
        variants = [replace(variant, function=under(variant.name)) for variant in op.variants]
        if any(choice.scope.covers(op.name) for choice in self.choices):
            doc = "The contract itself, in place of the variant that the profile chooses."
            variants.append(Variant("none", doc, under(None)))
        return replace(op, function=under(""), variants=tuple(variants))

    def _function(
        self, op: Operator, variant: str | None, /, *slots: Any, call: Call, **_: Any
    ) -> Any:
        """A `variant` of "" stands for the profile's choice."""
        dtype = next(spec.dtype for spec in (*call.inputs, *call.outputs) if spec)
        if variant == "":
            chosen = (each.variant for each in self.choices if each.scope.covers(op.name, dtype))
            variant = next(chosen, None)
        budgets = [each.budget for each in self.approximations if each.scope.covers(op.name, dtype)]

        def evaluate(inputs: Sequence[Array | None]) -> list[Estimate]:
            pairs = zip(op.evaluate(call, inputs, variant), call.outputs, strict=True)
            return [self._loosened(estimate, spec.dtype, budgets) for estimate, spec in pairs]

        inputs = _slots.flatten(op.inputs, slots)
        estimates = evaluate(inputs)
        for flushed in self._flushed_inputs(call, inputs):
            pairs = zip(estimates, evaluate(flushed), strict=True)
            estimates = [replace(one, others=(*one.others, other)) for one, other in pairs]
        results = _slots.group(op.outputs, estimates)
        return results if len(results) > 1 else results[0]

    def _flushed_inputs(
        self, call: Call, inputs: Sequence[Array | None]
    ) -> list[list[Array | None]]:
        """The inputs with subnormals read as zero: in all of them, and in each of a few alone."""
        zeroed = {}
        for i, (spec, x) in enumerate(zip(call.inputs, inputs, strict=True)):
            if spec and x is not None and spec.dtype in self.flushes:
                small = (x != 0) & (np.abs(x) < float(finfo(spec.dtype).tiny))
                if small.any():
                    zeroed[i] = np.where(small, np.copysign(0.0, x), x)
        ways = [zeroed] if zeroed else []
        if 1 < len(zeroed) <= 3:
            ways += [{i: x} for i, x in zeroed.items()]
        return [[way.get(i, x) for i, x in enumerate(inputs)] for way in ways]

    def _loosened(self, estimate: Estimate, dtype: str, budgets: list[Budget]) -> Estimate:
        if not is_float(dtype) or estimate.test:
            return estimate
        compute = compute_type(dtype)
        if estimate.error is not None and dtype_name(compute.dtype) in self.flushes:
            # An intermediate that underflows loses all of itself, not just its last bit.
            estimate = replace(estimate, underflow=estimate.underflow / float(compute.eps))
        for budget in budgets:
            estimate = _approximated(estimate, dtype, budget)
        if dtype in self.flushes:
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


def _within(scope: Scope) -> str:
    return f" in {scope}" if scope.ops else ""
