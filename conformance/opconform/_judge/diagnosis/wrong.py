"""The wrong elements of a failing output, lined up with what went into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from opconform._judge.diagnosis.inquiry import Inquiry
from opref import Refused
from opref.bounds import Estimate, rejected
from opref.dtypes import Array, dtype_name, is_float, round_to
from opref.spec import Call


@dataclass(frozen=True)
class Wrong:
    """`mask` marks them in output `position`. `got`, `exact` and `expected` hold only those."""

    inquiry: Inquiry
    call: Call
    position: int
    mask: Array

    @classmethod
    def of(cls, inquiry: Inquiry) -> Self | None:
        evidence = inquiry.evidence
        if evidence.call is None:
            return None
        for i, (estimate, got) in enumerate(zip(evidence.estimates, evidence.outputs, strict=True)):
            mask = np.zeros(got.shape, bool) if estimate.test else rejected(estimate, got)
            if (unwritten := evidence.unwritten[i]) is not None:
                mask = mask | unwritten
            if mask.any():
                return cls(inquiry, evidence.call, i, np.asarray(mask))
        return None

    @property
    def output(self) -> Array:
        return self.inquiry.evidence.outputs[self.position]

    @property
    def estimate(self) -> Estimate:
        return self.inquiry.evidence.estimates[self.position]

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

    @property
    def gross(self) -> bool:
        """Some error is more than rounding explains, in any float type."""
        close = np.abs(self.got - self.expected) <= np.abs(self.expected) / 32
        return not (is_float(self.dtype) and close.all())

    @property
    def error_is_small(self) -> bool:
        """Next to the largest of the output's elements, that is."""
        largest = np.abs(self.estimate.value.astype(np.float64)).max()
        return bool(np.abs(self.got - self.expected).max() <= largest / 32)

    @cached_property
    def operands(self) -> dict[int, Array]:
        """For an elementwise operator, each input's value at each wrong element."""
        inquiry = self.inquiry
        if not inquiry.op.elementwise:
            return {}
        return {
            i: np.broadcast_to(x.flat[0] if part.scalar else x, self.mask.shape)[self.mask]
            for i, (part, x) in enumerate(zip(inquiry.parts, inquiry.evidence.inputs, strict=True))
            if x is not None
        }

    def at(self, feature: Callable[[Array], Array]) -> Array:
        """Which wrong elements of an elementwise operator have an input with the feature."""
        return np.asarray(np.any([feature(x) for x in self.operands.values()], axis=0))

    def only_at(self, feature: Callable[[Array], Array]) -> bool:
        """Whether inputs with the feature are to blame for all the wrong elements."""
        inquiry = self.inquiry
        if inquiry.op.elementwise:
            return bool(self.at(feature).all()) and inquiry.fine_on_ordinary_data()
        values = (inquiry.evidence.inputs[i] for i in inquiry.data)
        return (
            any(feature(x).any() for x in values if x is not None)
            and inquiry.fine_on_ordinary_data()
            and inquiry.passes(inquiry.fed(lambda x: np.where(feature(x), np.ones((), x.dtype), x)))
        )

    def stretch(self) -> str | None:
        """Where the wrong elements lie, if that is a telling place."""
        places, size = np.flatnonzero(self.mask), self.mask.size
        first, last = int(places[0]), int(places[-1])
        if places.size == size:
            return "wrong at this size" if size < 64 or not self.inquiry.op.elementwise else None
        # A few right elements at an end may be luck.
        if size - first <= 4 * places.size + 4 and first >= min(size // 4, 64):
            return f"wrong only in the last {_elements(size - first)}"
        if first < last < first + min(4 * places.size, size - min(size // 4, 64)):
            return f"wrong only in elements {first} to {last} of {size}"
        width = self.mask.shape[-1]
        if (tail := width - int((places % width).min())) < min(width, 64):
            return f"wrong only in the last {_elements(tail)} of each row"
        return None

    def admitted_by(self, estimates: Sequence[Estimate]) -> bool:
        pairs = zip(estimates, self.inquiry.evidence.outputs, strict=True)
        return not any(rejected(estimate, got).any() for estimate, got in pairs)

    def matches_default_attributes(self) -> bool:
        op, call = self.inquiry.op, self.call
        required = {a.name: call.attrs[a.name] for a in op.attrs if a.required}
        try:
            usual = op.plan(call.inputs, required)
        except Refused:
            return False
        return usual.outputs == call.outputs and self.admitted_by(
            op.evaluate(replace(call, attrs=usual.attrs), self.inquiry.evidence.inputs)
        )


def _elements(count: int) -> str:
    return "element" if count == 1 else f"{count} elements"
