"""Gives the right value to each wrong element that a known failure describes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opconform._backends.base import Backend
from opconform._checks.modes import allowed_error, compare
from opconform._checks.place import Place
from opconform._checks.profiled import within_budget
from opconform._checks.symptoms import WrongElements
from opconform._checks.values import Wording
from opconform._judge.diagnosis.attribution import attributed_to
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.poison import POISONS
from opconform._model.case import Tolerance
from opconform._model.causes import Cause
from opconform._model.profile.failures import FailureDescription
from opconform._model.profile.patterns import Patterns
from opref.bounds import rejected
from opref.dtypes import Array, bits, round_to

_SAMPLE = 32


@dataclass
class Matches:
    """What the entries have described so far.

    Attributes:
        used: For each entry, how many findings of each kind, or how many elements under `value`.
        shown: The causes that occur in the case.
        first_lines: For each output, the first line of its `value` finding as it was.
    """

    used: dict[FailureDescription, Counter[str]] = field(default_factory=dict)
    shown: set[str] = field(default_factory=set)
    first_lines: dict[str, str] = field(default_factory=dict)

    def add(self, description: FailureDescription, kind: str, count: int = 1) -> None:
        if count:
            self.used.setdefault(description, Counter())[kind] += count


@dataclass
class OutputCorrector:
    """Writes the right values into `outputs`, which are whole and dense.

    Attributes:
        owners: The entries that describe a race or a read of old memory.
        unsteady: For each output, the elements that differ between calls. They go to `owners`.
        of_control: Only a diagnosis reads the outcome, so it may miss some elements to save time.
        count: How many elements have been corrected.
    """

    mode: str
    descriptions: Sequence[FailureDescription]
    matches: Matches
    outputs: list[Array]
    owners: set[FailureDescription] = field(default_factory=set)
    unsteady: Sequence[Array] = ()
    of_control: bool = False
    count: int = 0

    def correct(
        self, context: FailureContext, proved: Sequence[Cause], places: Sequence[Place]
    ) -> bool:
        """Correct the elements at `places`, which `context` holds. True if a wrong one is left."""
        evidence, left = context.evidence, False
        assert evidence.call
        for position, label in enumerate(context.case.outputs.labels):
            if label not in self.matches.first_lines:
                continue
            estimate, place = evidence.estimates[position], places[position]
            got = place.of(self.outputs[position]).reshape(estimate.value.shape)
            with np.errstate(all="ignore"):
                mask, allowed = self._wrong_elements(context, position, got)
                wording = Wording(self.matches.first_lines[label], label, place, allowed)
                seen = WrongElements(
                    context.op,
                    evidence.call,
                    evidence.inputs,
                    position,
                    estimate,
                    got.copy(),
                    mask,
                    place,
                )
                for description in self.descriptions:
                    if mask.any():
                        wrong = Mismatches(context, evidence.call, position, mask)
                        found = self._described(description, wrong, seen, proved, wording)
                        right = round_to(estimate.value[found], wrong.dtype)
                        self.count += int(np.count_nonzero(bits(got[found]) != bits(right)))
                        self.matches.add(description, "value", right.size)
                        got[found] = right
                        mask = np.asarray(mask & ~found)
            left |= bool(mask.any())
        return left

    def _wrong_elements(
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
        return rejected(estimate, got), allowed_error(estimate, got)

    def _described(
        self,
        description: FailureDescription,
        wrong: Mismatches,
        seen: WrongElements,
        proved: Sequence[Cause],
        wording: Wording,
    ) -> Array:
        """A mask over the output, of the wrong elements that `description` covers.

        `seen` also has those that other entries took, since they are graded together.
        """
        fits = np.ones(wrong.got.shape, bool)
        if description.causes:
            each = {defect: attributed_to(defect, wrong, proved) for defect in description.causes}
            self.matches.shown |= {defect for defect, found in each.items() if found.any()}
            fits = np.any(list(each.values()), axis=0)
        if description.budget:
            fits &= within_budget(description.budget, wrong.estimate, wrong.output, wrong.mask)
        if description.symptoms:
            fits &= seen.showing(description.symptoms)[wrong.mask[seen.mask]]
        found = np.zeros(wrong.mask.shape, bool)
        found[wrong.mask] = fits
        if description.messages and not description.messages.match_all_from(wording.head):
            found = self._worded(description.messages, wrong, wording, found)
        if description in self.owners:
            unsteady = seen.place.of(self.unsteady[wrong.position])
            found |= wrong.mask & unsteady.reshape(found.shape)
        return found

    def _worded(
        self, patterns: Patterns, wrong: Mismatches, wording: Wording, among: Array
    ) -> Array:
        """Those of the elements `among` whose message matches. Each one costs a line of text."""

        def matching(where: Array) -> Array:
            op, inputs = wrong.context.op, wrong.context.evidence.inputs
            texts = wording.messages(op, inputs, wrong.estimate, wrong.output, where)
            found = np.zeros(where.shape, bool)
            found[where] = [text in patterns for text in texts]
            return found

        places = np.flatnonzero(among)
        if self.of_control and places.size > _SAMPLE:
            sample = np.zeros(among.shape, bool)
            sample.flat[places[:: places.size // _SAMPLE]] = True
            if not matching(sample).any():
                return np.zeros(among.shape, bool)
        return matching(among)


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
