"""The wrong elements of a failing output, lined up with what went into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from opconform._checks.grading import element_ranks
from opconform._checks.symptoms import as_reals
from opconform._judge.diagnosis.context import ROUNDING_ERROR, FailureContext
from opconform._judge.diagnosis.traits import traits_of
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.severity import Severity, rank
from opref import Operator, Refused
from opref.bounds import Estimate, rejected
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, holds_complex, is_float, round_to, widen
from opref.spec import Call

# In elements: 512 bits of bytes. A position says something only in a longer run than this.
WIDEST_VECTOR = 64
# A run of elements counts as wrong if one in so many is, since the others may be right by luck.
_SPARSEST_RUN = 4
# Beyond most ordinary data, and short of where a square, or an exponential, overflows float16.
_OUTLIER, _SMALL_OUTLIER = 100, 5.5


def as_float64(x: Array) -> Array:
    return x.astype(np.float64)


def ranks_in(op: Operator, evidence: Evidence, position: int) -> Array:
    """For each element of an output, the `rank` of its severity. It is greatest if it is right."""
    estimate, got, inputs = (
        evidence.estimates[position],
        evidence.outputs[position],
        evidence.inputs,
    )
    ranks = np.full(got.shape, rank(None))
    if not estimate.test and (wrong := np.asarray(rejected(estimate, got))).any():
        operands = None
        if op.elementwise:
            given = zip(inputs.parts, inputs, strict=True)
            used = (x.flat[0] if p.scalar else x for p, x in given if x is not None and not p.const)
            operands = [np.broadcast_to(x, got.shape) for x in used]
        ranks[wrong] = element_ranks(inputs, operands, estimate, got, wrong)
    if evidence.unwritten and (unwritten := evidence.unwritten[position]) is not None:
        ranks[unwritten] = rank(Severity.MEMORY)
    return ranks


@dataclass(frozen=True)
class Mismatches:
    """The elements that `mask` marks in the output at `position`.

    `got`, `exact` (the reference's value) and `expected` (that value, rounded to the output's
    dtype) are float64 vectors with one entry for each of them.
    """

    context: FailureContext
    call: Call
    position: int
    mask: Array

    @classmethod
    def of(cls, context: FailureContext) -> Self | None:
        """The gravest wrong elements, which give the failure its severity."""
        return next(iter(cls.by_severity(context)), None)

    @classmethod
    def of_any_severity(cls, context: FailureContext) -> Self | None:
        """All the wrong elements of the output that has the gravest."""
        parts = cls.by_severity(context)
        return replace(parts[0], mask=np.any([p.mask for p in parts], axis=0)) if parts else None

    @classmethod
    def by_severity(cls, context: FailureContext) -> list[Self]:
        """Those of the first output that has the gravest, and then its milder ones."""
        evidence = context.evidence
        if evidence.call is None or not evidence.outputs:
            return []
        if any(map(holds_complex, evidence.outputs)):  # the rules reason about real numbers
            return []
        each = [ranks_in(context.op, evidence, i) for i in range(len(evidence.outputs))]
        position = int(np.argmin([ranks.min(initial=rank(None)) for ranks in each]))
        masks = (np.asarray(each[position] == rank(severity)) for severity in Severity)
        return [cls(context, evidence.call, position, mask) for mask in masks if mask.any()]

    def among(self, picked: Array) -> Self:
        """Those that `picked` marks, which has an entry for each of these."""
        mask = np.zeros_like(self.mask)
        mask[self.mask] = picked
        return replace(self, mask=mask)

    @property
    def output(self) -> Array:
        return self.context.evidence.outputs[self.position]

    @property
    def estimate(self) -> Estimate:
        return self.context.evidence.estimates[self.position]

    @property
    def dtype(self) -> str:
        return dtype_name(self.output.dtype)

    @cached_property
    def got(self) -> Array:
        return as_reals(self.output[self.mask])

    @cached_property
    def exact(self) -> Array:
        return as_reals(self.estimate.value[self.mask])

    @cached_property
    def expected(self) -> Array:
        return as_reals(round_to(self.estimate.value[self.mask], self.dtype))

    @property
    def only_in_zero_signs(self) -> Array:
        """Which of them differ in nothing else. In a complex number, one zero part is enough."""
        if not holds_complex(self.output):
            return np.asarray((self.got == 0) & (self.expected == 0))
        expected = round_to(self.estimate.value[self.mask], self.dtype)
        return np.asarray(widen(self.output[self.mask]) == widen(expected))

    @cached_property
    def traits(self) -> frozenset[Trait]:
        """The operator's. Finding them may evaluate the reference, so a rule asks last."""
        return traits_of(self.context.op, self.call, self.context.evidence.inputs)

    @property
    def far_off(self) -> Array:
        """Which errors are more than rounding explains."""
        close = np.abs(self.got - self.expected) <= np.abs(self.expected) * ROUNDING_ERROR
        return np.asarray(~(close & is_float(self.dtype)))

    @property
    def gross(self) -> bool:
        return bool(self.far_off.any())

    @property
    def error_is_small(self) -> bool:
        """Whether every error is small next to the largest element of the output."""
        largest = np.abs(self.estimate.value.astype(np.float64)).max()
        return bool(np.abs(self.got - self.expected).max() <= largest * ROUNDING_ERROR)

    @cached_property
    def operands(self) -> dict[int, Array]:
        """For an elementwise operator, each input's value at each wrong element."""
        context = self.context
        if not context.op.elementwise:
            return {}
        return {
            i: np.broadcast_to(x.flat[0] if part.scalar else x, self.mask.shape)[self.mask]
            for i, (part, x) in enumerate(zip(context.parts, context.evidence.inputs, strict=True))
            if x is not None
        }

    def at(self, feature: Callable[[Array], Array]) -> Array:
        """Which wrong elements of an elementwise operator have an input with the feature."""
        return np.asarray(np.any([feature(x) for x in self.operands.values()], axis=0))

    def only_at(self, feature: Callable[[Array], Array]) -> bool:
        """Whether inputs with the feature are to blame for all the wrong elements."""
        context = self.context
        if context.op.elementwise:
            return bool(self.at(feature).all()) and context.fine_on_ordinary_data()
        values = [x for i in context.data if (x := context.evidence.inputs[i]) is not None]
        if not (any(feature(x).any() for x in values) and context.fine_on_ordinary_data()):
            return False
        # A kernel that overlooks those places, whatever they hold, fails on an outlier too.
        outlier = _SMALL_OUTLIER if Trait.EXPONENTIAL in self.traits else _OUTLIER
        return context.all_pass(
            context.with_inputs(partial(_replaced, feature, by)) for by in (1, outlier, -outlier)
        )

    def all_wrong_in(self, control: Case) -> bool:
        """Whether a control of the same shape has each of these elements wrong too."""
        evidence = self.context.attempt(control)
        if not (evidence and evidence.estimates):
            return False
        wrong = rejected(evidence.estimates[self.position], evidence.outputs[self.position])
        return bool(wrong[self.mask].all())

    def location(self) -> str | None:
        """Where the wrong elements lie, in words, if they lie together."""
        places, size = np.flatnonzero(self.mask), self.mask.size
        first, last = int(places[0]), int(places[-1])
        if places.size == size:
            one_path = size < WIDEST_VECTOR or not self.context.op.elementwise
            return "wrong at this size" if one_path else None
        # Fewer right elements may be luck: a quarter of the output, or one vector.
        fewest_right = min(size // 4, WIDEST_VECTOR)
        if size - first <= _SPARSEST_RUN * (places.size + 1) and first >= fewest_right:
            return f"wrong only in the last {_elements(size - first)}"
        if first < last < first + min(_SPARSEST_RUN * places.size, size - fewest_right):
            return f"wrong only in elements {first} to {last} of {size}"
        width = self.mask.shape[-1]
        tail = width - int((places % width).min())
        if places.size >= _SPARSEST_RUN and tail < min(width / 2 + 1, WIDEST_VECTOR):
            return f"wrong only in the last {_elements(tail)} of each row"
        return None

    def admitted_by(self, estimates: Sequence[Estimate]) -> bool:
        """Whether all the outputs would be right if these were expected."""
        pairs = zip(estimates, self.context.evidence.outputs, strict=True)
        return not any(rejected(estimate, got).any() for estimate, got in pairs)

    def reproduced_by(self, inputs: Sequence[Array | None], call: Call | None = None) -> bool:
        """Whether the kernel's output is right for these other inputs, or this other call.

        That is a model of the fault. It must give these elements and spoil none that is right.
        """
        estimate = self.context.op.evaluate(call or self.call, inputs)[self.position]
        if np.broadcast_to(estimate.unspecified, self.mask.shape)[self.mask].any():
            return False  # as when an index is out of range: any result would fit
        judged = self.mask | ~rejected(self.estimate, self.output)
        return not (rejected(estimate, self.output) & judged).any()

    def matches_default_attributes(self) -> bool:
        op, call = self.context.op, self.call
        required = {a.name: call.attrs[a.name] for a in op.attrs if a.required}
        try:
            usual = op.plan(call.inputs, required)
        except Refused:
            return False
        return usual.outputs == call.outputs and self.admitted_by(
            op.evaluate(replace(call, attrs=usual.attrs), self.context.evidence.inputs)
        )


def _replaced(feature: Callable[[Array], Array], by: float, x: Array) -> Array:
    return np.where(feature(x), np.array(by).astype(x.dtype), x)


def _elements(count: int) -> str:
    return "element" if count == 1 else f"{count} elements"
