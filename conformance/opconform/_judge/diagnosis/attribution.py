"""Which of a failure's wrong elements a cause accounts for. A case can meet several defects."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from opconform._judge.diagnosis import elements, special_values
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.evidence import Evidence
from opconform._model.causes import OF_MEMORY, Cause
from opref.dtypes import Array


def _from_input(wrong: Mismatches, feature: Callable[[Array], Array]) -> Array:
    """Which wrong elements have an input with the feature or, in a reduction, a result too."""
    if wrong.operands:
        return wrong.at(lambda x: feature(x.astype(np.float64)))
    inputs = (x for x in wrong.context.evidence.inputs if x is not None)
    return np.asarray(
        feature(wrong.expected) & any(feature(x.astype(np.float64)).any() for x in inputs)
    )


# The classes that a single element shows, with no control.
_EVIDENT: Mapping[str, Callable[[Mismatches], Array]] = {
    "neg-zero": lambda wrong: wrong.only_in_zero_signs,
    "nan-lost": lambda wrong: ~np.isnan(wrong.got) & _from_input(wrong, np.isnan),
    "inf-to-nan": lambda wrong: np.isnan(wrong.got) & _from_input(wrong, np.isinf),
    "subnormal": special_values.flushed_results,
}


def attributed_to(defect: str, wrong: Mismatches, proved: Sequence[Cause]) -> Array:
    """For each element of `wrong`: whether it shows the defect, or a diagnosis traced it there."""
    found = _EVIDENT[defect](wrong) if defect in _EVIDENT else np.zeros(wrong.got.shape, bool)
    for cause in proved:
        if cause.defect == defect and cause.elements is None:
            return np.ones(wrong.got.shape, bool)
        if cause.defect == defect and cause.elements and wrong.position in cause.elements:
            found = found | cause.elements[wrong.position][wrong.mask]
    return found


def valid_for_original(
    causes: Sequence[Cause], plainer: FailureContext, original: FailureContext
) -> Iterator[Cause]:
    """Those of the causes found in `plainer` that hold for the case from which it was made.

    A control that still fails may have lost a second defect together with its views.
    """
    named = [cause for cause in causes if cause.defect and cause.defect not in OF_MEMORY]
    if plainer.evidence is original.evidence:
        yield from named
        return
    if _no_worse(original.evidence, plainer.evidence):
        yield from (cause for cause in named if cause.elements is None)
    if any(cause.elements is not None for cause in named):
        yield from (cause for cause in elements.causes(original) if cause.defect)


def _no_worse(one: Evidence, other: Evidence) -> bool:
    """Whether `one` has no kind of finding that `other` lacks, and no more wrong elements."""

    def kinds(evidence: Evidence) -> set[str]:
        return {finding.kind for finding in evidence.findings}

    def count(evidence: Evidence) -> int:
        return sum(finding.detail.get("wrong", 0) for finding in evidence.findings)

    return kinds(one) <= kinds(other) and count(one) <= count(other)
