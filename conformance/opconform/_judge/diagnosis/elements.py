"""Applies the rules that look at the wrong elements themselves, in their order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opconform._judge.diagnosis import boundaries, extremes, overflow, precision, special_values
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches, as_float64
from opconform._judge.diagnosis.vector_tail import body_and_tail
from opconform._model.causes import Cause
from opconform._model.finding import Finding

# The first rule that names a class wins, so a rule goes before those whose evidence it would also
# produce. Rules that match particular values come first, and those that only weigh the size of the
# errors come last.
_RULES = (
    # A maximum that starts at 0 returns zeros, which would pass for a flush or a lost infinity.
    extremes.tie_index,
    extremes.seed_of_selection,
    extremes.seed_of_slices,
    special_values.nonfinite,
    special_values.signed_zero,  # before `boundary`, since 0 is often one
    precision.half_tie,
    boundaries.boundary,  # it reruns its evidence, so it outranks a subnormal in another operand
    special_values.subnormal,  # before `truncation`, since a flush also errs toward zero
    precision.truncation,
    boundaries.division_sign,
    precision.cancellation,
    precision.variance,
    precision.narrow_path,
    overflow.intermediate_overflow,
    precision.narrow_accumulator,
    precision.narrow_steps,  # a remark without a class, which fits most small errors
)


def causes(context: FailureContext) -> Iterator[Cause]:
    """The class that the wrong elements show or, failing that, remarks about them."""
    wrong = _arithmetic_mismatches(context)
    if wrong is None:
        if any(f.kind == "bias" and f.detail["mean"] < 0 for f in context.evidence.findings):
            yield replace(precision.TRUNCATES, elements={})
        return
    if split := body_and_tail(wrong):
        yield split
    remarks = []
    for found in by_rule(wrong):
        if found.defect:
            yield found
            return
        remarks.append(found)
    yield from _several(wrong) or remarks
    partly_wrong = wrong.mask.size > WIDEST_VECTOR and not wrong.mask.all()
    if not split and partly_wrong and (place := wrong.location()):
        yield Cause(None, place)


def by_rule(wrong: Mismatches) -> Iterator[Cause]:
    """Each cause that holds for all of these elements, the surest first."""
    for rule in _RULES:
        if cause := rule(wrong):
            yield replace(cause, elements={wrong.position: wrong.mask})


def variants(context: FailureContext) -> Iterator[Finding]:
    """A finding for each variant of the contract under which the outputs are right."""
    if wrong := _arithmetic_mismatches(context):
        for variant in context.op.variants:
            estimates = context.op.evaluate(wrong.call, context.evidence.inputs, variant.name)
            if wrong.admitted_by(estimates):
                message = f"matches the variant {variant.name}: {variant.doc}"
                yield Finding("variant", message, {"variant": variant.name})


def _arithmetic_mismatches(context: FailureContext) -> Mismatches | None:
    """None if the values come from poison or from a race, and say nothing about the arithmetic."""
    sound = not context.shows("dirty-read", "nondeterministic", "unwritten")
    return Mismatches.of(context) if sound and context.shows("value") else None


def _several(wrong: Mismatches) -> list[Cause]:
    """Apply the rules to the NaNs, the zeros, the infinities and the rest separately.

    One slip, such as multiplying by a mask, often goes wrong at several of these at once.
    """
    if not wrong.operands or not wrong.context.fine_on_ordinary_data():
        return []
    features = [
        wrong.at(lambda x: np.isnan(as_float64(x))) & ~np.isnan(wrong.got),
        (wrong.got == 0) & (wrong.expected == 0),
        wrong.at(lambda x: ~np.isfinite(as_float64(x))),
    ]
    kinds = np.select(features, range(len(features)), len(features))
    found = []
    for kind in np.unique(kinds):
        mask = np.zeros_like(wrong.mask)
        mask[wrong.mask] = kinds == kind
        part = replace(wrong, mask=mask)
        if cause := next((c for c in by_rule(part) if c.defect), None):
            share = f"{part.got.size} of the wrong elements"
            message = f"{share}: {cause.message.replace(' only', '', 1)}"
            found.append(replace(cause, message=message))
    return found if len(found) > 1 else []
