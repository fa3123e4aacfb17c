"""The wrong elements of a failing output, lined up with what went into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.traits import traits_of
from opref import Refused
from opref.bounds import Estimate, rejected
from opref.declare import Trait
from opref.dtypes import Array, dtype_name, is_float, round_to
from opref.spec import Call

# In elements: 512 bits of bytes. A position says something only in a longer run than this.
WIDEST_VECTOR = 64
# A relative error of four steps of bfloat16. Rounding does not explain a larger one.
_ROUNDING_ERROR = 1 / 32
# A run of elements counts as wrong if one in so many is, since the others may be right by luck.
_SPARSEST_RUN = 4


def as_float64(x: Array) -> Array:
    return x.astype(np.float64)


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
        """Those of the first output that has any."""
        evidence = context.evidence
        if evidence.call is None:
            return None
        for i, (estimate, got) in enumerate(zip(evidence.estimates, evidence.outputs, strict=True)):
            mask = np.zeros(got.shape, bool) if estimate.test else rejected(estimate, got)
            if (unwritten := evidence.unwritten[i]) is not None:
                mask = mask | unwritten
            if mask.any():
                return cls(context, evidence.call, i, np.asarray(mask))
        return None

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
        return self.output[self.mask].astype(np.float64)

    @cached_property
    def exact(self) -> Array:
        return self.estimate.value[self.mask].astype(np.float64)

    @cached_property
    def expected(self) -> Array:
        return round_to(self.estimate.value[self.mask], self.dtype).astype(np.float64)

    @cached_property
    def traits(self) -> frozenset[Trait]:
        """The operator's. Finding them may evaluate the reference, so a rule asks last."""
        return traits_of(self.context.op, self.call, self.context.evidence.inputs)

    @property
    def gross(self) -> bool:
        """Whether some error is more than rounding explains."""
        close = np.abs(self.got - self.expected) <= np.abs(self.expected) * _ROUNDING_ERROR
        return not (is_float(self.dtype) and close.all())

    @property
    def error_is_small(self) -> bool:
        """Whether every error is small next to the largest element of the output."""
        largest = np.abs(self.estimate.value.astype(np.float64)).max()
        return bool(np.abs(self.got - self.expected).max() <= largest * _ROUNDING_ERROR)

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
        values = (context.evidence.inputs[i] for i in context.data)
        return (
            any(feature(x).any() for x in values if x is not None)
            and context.fine_on_ordinary_data()
            and context.passes(
                context.with_inputs(lambda x: np.where(feature(x), np.ones((), x.dtype), x))
            )
        )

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
        if (tail := width - int((places % width).min())) < min(width, WIDEST_VECTOR):
            return f"wrong only in the last {_elements(tail)} of each row"
        return None

    def admitted_by(self, estimates: Sequence[Estimate]) -> bool:
        """Whether all the outputs would be right if these were expected."""
        pairs = zip(estimates, self.context.evidence.outputs, strict=True)
        return not any(rejected(estimate, got).any() for estimate, got in pairs)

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


def _elements(count: int) -> str:
    return "element" if count == 1 else f"{count} elements"
