"""Gives the right value to each wrong element that a known failure describes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opconform._backends.base import Backend
from opconform._checks.modes import compare
from opconform._checks.profiled import within_budget
from opconform._checks.values import Wording
from opconform._judge.diagnosis.attribution import attributed_to
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.poison import POISONS
from opconform._model.case import Tolerance
from opconform._model.causes import Cause
from opconform._model.profile.excuse import Excuse
from opref.bounds import margin, rejected
from opref.dtypes import Array, bits, dtype_name, round_to


@dataclass
class Tally:
    """What the entries have described so far.

    Attributes:
        used: For each entry, how many findings of each kind, or how many elements under `value`.
        shown: The causes that occur in the case.
        heads: For each output, the first line of its `value` finding as it was.
    """

    used: dict[Excuse, Counter[str]] = field(default_factory=dict)
    shown: set[str] = field(default_factory=set)
    heads: dict[str, str] = field(default_factory=dict)

    def add(self, excuse: Excuse, kind: str, count: int = 1) -> None:
        if count:
            self.used.setdefault(excuse, Counter())[kind] += count


@dataclass
class Mender:
    """Writes the right values into `outputs`, which are whole and dense.

    Attributes:
        owners: The entries that describe the `unsteady` elements.
        count: How many elements have been mended.
    """

    mode: str
    excuses: Sequence[Excuse]
    tally: Tally
    outputs: list[Array]
    owners: set[Excuse] = field(default_factory=set)
    unsteady: Sequence[Array] = ()
    count: int = 0

    def mend(self, context: FailureContext, proved: Sequence[Cause], part: slice) -> bool:
        """`context` holds the elements at `part`. Returns whether a wrong one is left there."""
        evidence, left = context.evidence, False
        assert evidence.call
        for position, label in enumerate(context.case.outputs.labels):
            if label not in self.tally.heads:
                continue
            estimate = evidence.estimates[position]
            got = self.outputs[position].reshape(-1)[part].reshape(estimate.value.shape)
            with np.errstate(all="ignore"):
                mask, allowed = self._suspects(context, position, got)
                shape = self.outputs[position].shape
                wording = Wording(self.tally.heads[label], label, shape, part.start, allowed)
                for excuse in self.excuses:
                    if mask.any():
                        wrong = Mismatches(context, evidence.call, position, mask)
                        found = self._described(excuse, wrong, proved, wording, part)
                        right = round_to(estimate.value[found], wrong.dtype)
                        self.count += int(np.count_nonzero(bits(got[found]) != bits(right)))
                        self.tally.add(excuse, "value", right.size)
                        got[found] = right
                        mask = np.asarray(mask & ~found)
            left |= bool(mask.any())
        return left

    def _suspects(
        self, context: FailureContext, position: int, got: Array
    ) -> tuple[Array, Array | float]:
        """The wrong elements, and the error that each may have."""
        estimate, tolerances = (
            context.evidence.estimates[position],
            context.case.conditions.tolerances,
        )
        tolerance = tolerances[position] if tolerances else Tolerance()
        if mismatch := compare(self.mode, estimate, got, tolerance):
            return np.asarray(mismatch.wrong), mismatch.allowed
        return rejected(estimate, got), margin(estimate, dtype_name(got.dtype))

    def _described(
        self,
        excuse: Excuse,
        wrong: Mismatches,
        proved: Sequence[Cause],
        wording: Wording,
        part: slice,
    ) -> Array:
        """A mask over the output."""
        fits = np.ones(wrong.got.shape, bool)
        if excuse.causes:
            each = {defect: attributed_to(defect, wrong, proved) for defect in excuse.causes}
            self.tally.shown |= {defect for defect, found in each.items() if found.any()}
            fits = np.any(list(each.values()), axis=0)
        if excuse.budget:
            fits &= within_budget(excuse.budget, wrong.estimate, wrong.output, wrong.mask)
        found = np.zeros(wrong.mask.shape, bool)
        found[wrong.mask] = fits
        if excuse.messages:
            inputs = wrong.context.evidence.inputs
            texts = wording.messages(wrong.context.op, inputs, wrong.estimate, wrong.output, found)
            found[found.copy()] = [text in excuse.messages for text in texts]
        if excuse in self.owners:
            unsteady = self.unsteady[wrong.position].reshape(-1)[part]
            found |= wrong.mask & unsteady.reshape(found.shape)
        return found


def unsteady(guarded: GuardedCall, backend: Backend) -> list[Array]:
    """For each output, a mask of the elements that differ between calls."""
    first = guarded.run(backend, POISONS[0]).outputs
    masks = [np.zeros(got.shape, bool) for got in first]
    for poison in POISONS * 2:
        for mask, one, other in zip(
            masks, first, guarded.run(backend, poison).outputs, strict=True
        ):
            mask |= bits(one) != bits(other)
    # A race that does not show again may have hit any element.
    return masks if any(mask.any() for mask in masks) else [np.asarray(~mask) for mask in masks]
