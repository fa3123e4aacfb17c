"""Applies the rules that look at the wrong elements themselves, in their order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opconform._judge.diagnosis import (
    attributes,
    boundaries,
    extremes,
    integers,
    narrow_paths,
    narrow_steps,
    overflow,
    precision,
    rounding,
    slice_overflow,
    special_values,
)
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.observations import has_another_formula, observed
from opconform._judge.diagnosis.vector_tail import body_and_tail
from opconform._model.causes import Cause
from opconform._model.finding import Finding

_OF_LARGE_VALUES = ("variance", "mid-overflow", "exp-overflow")

# The first rule that names a class wins, so a rule goes before those whose evidence it would also
# produce. Rules that match particular values come first, and those that only weigh the size of the
# errors come last.
_RULES = (
    narrow_paths.through_float32,
    # A maximum that starts at 0 returns zeros, which would pass for a flush or a lost infinity.
    extremes.tie_index,
    extremes.seed_of_selection,
    extremes.seed_of_slices,
    overflow.at_infinity,  # before `nonfinite`, since infinity is only the last of the large inputs
    slice_overflow.at_infinity,
    special_values.nonfinite,
    special_values.signed_zero,  # before `boundary`, since 0 is often one
    rounding.double_rounding,
    rounding.half_tie,
    boundaries.boundary,  # it reruns its evidence, so it outranks a subnormal in another operand
    special_values.subnormal,  # before `truncation`, since a flush also errs toward zero
    rounding.truncation,
    rounding.truncation_to_integers,
    boundaries.division_sign,
    integers.narrow_integer,
    rounding.rounded_attribute,
    narrow_paths.narrow_path,
    overflow.clamped_tail,
    precision.cancellation,
    precision.variance,
    overflow.from_some_size_on,
    slice_overflow.from_some_size_on,
    overflow.of_integers,
    narrow_steps.whole_sums,
    narrow_steps.narrow_arithmetic,
)


def causes(context: FailureContext) -> Iterator[Cause]:
    """The class of the gravest wrong elements or, failing that, remarks about them.

    Only after such a class come those of the milder elements, so that none of them is taken for
    the cause of the failure's severity.
    """
    parts = _arithmetic_mismatches(context)
    if not parts:
        if any(f.kind == "bias" and f.detail["mean"] < 0 for f in context.evidence.findings):
            yield replace(rounding.TRUNCATES, elements={})
        elif of_call := attributes.cause(context):
            yield of_call
        return
    gravest, *milder = parts
    split = body_and_tail(gravest)
    found = [*filter(None, [split]), *_explained(gravest)]
    if not any(cause.defect for cause in found):
        found = [*filter(None, [attributes.cause(context) or _last_resort(gravest)]), *found]
    if not any(cause.defect for cause in found):
        yield from found or observed(gravest)
        return
    named = [cause for cause in found if cause.defect]
    yield from named
    # In a reduction, milder elements are mostly the same defect's.
    milder = milder if gravest.operands else []
    for cause in (cause for part in milder for cause in _explained(part) if cause.defect):
        yield _of_some(cause)


def _explained(wrong: Mismatches) -> list[Cause]:
    """One class for all the elements, or one for each kind of them, or remarks."""
    remarks = []
    for found in by_rule(wrong):
        # Another formula also overflows in other places, and that is not what to mend.
        if found.defect in _OF_LARGE_VALUES and has_another_formula(wrong.context):
            return []
        if found.defect:
            return [found]
        remarks.append(found)
        if found.final:
            break
    # Where the formula is another one, the range of one of several inputs is a matter of chance.
    if remarks and len(wrong.operands) > 1 and has_another_formula(wrong.context):
        remarks = []
    return _several(wrong) or remarks[:1]


def _last_resort(wrong: Mismatches) -> Cause | None:
    """An approximation, or a cause that shows more plainly in float32 than in a 16-bit dtype."""
    context = wrong.context
    found = precision.approximation(wrong)
    if not found and wrong.dtype in narrow_steps.NARROW and wrong.operands and wrong.error_is_small:
        wide = context.about(context.in_dtype("float32", [wrong.dtype]))
        there = wide and Mismatches.of(wide)
        if there and there.position == wrong.position and there.mask[wrong.mask].all():
            same = replace(there, mask=wrong.mask)
            found = precision.cancellation(same) or precision.approximation(same)
    return found and replace(found, elements={wrong.position: wrong.mask})


def by_rule(wrong: Mismatches) -> Iterator[Cause]:
    """Each cause that holds for all of these elements, the surest first."""
    for rule in _RULES:
        if cause := rule(wrong):
            yield replace(cause, elements={wrong.position: wrong.mask})


def variants(context: FailureContext) -> Iterator[Finding]:
    """A finding for each variant of the contract under which the outputs are right."""
    for wrong in _arithmetic_mismatches(context)[:1]:
        for variant in context.op.variants:
            estimates = context.op.evaluate(wrong.call, context.evidence.inputs, variant.name)
            if wrong.admitted_by(estimates):
                message = f"matches the variant {variant.name}: {variant.doc}"
                yield Finding("variant", message, {"variant": variant.name})


def _arithmetic_mismatches(context: FailureContext) -> list[Mismatches]:
    """None if the values come from poison or from a race, and say nothing about the arithmetic."""
    sound = not context.shows("dirty-read", "nondeterministic", "unwritten")
    return Mismatches.by_severity(context) if sound and context.shows("value") else []


def _several(wrong: Mismatches) -> list[Cause]:
    """Apply the rules to the NaNs, the zeros, the infinities and the rest separately.

    One slip, such as multiplying by a mask, often goes wrong at several of these at once.
    """
    if not wrong.operands:
        return []
    features = [
        wrong.at(lambda x: np.isnan(as_float64(x))) & ~np.isnan(wrong.got),
        (wrong.got == 0) & (wrong.expected == 0),
        wrong.at(lambda x: ~np.isfinite(as_float64(x))),
    ]
    kinds = np.select(features, range(len(features)), len(features))
    if np.unique(kinds).size == 1:
        return []
    # The largest part first, since its cause stands for the failure.
    parts = sorted((wrong.among(kinds == k) for k in np.unique(kinds)), key=lambda p: -p.got.size)
    found = [next((c for c in by_rule(part) if c.defect or c.final), None) for part in parts]
    named = [_of_some(cause) for cause in found if cause and cause.defect]
    return named if found[0] and found[0].defect else []


def _of_some(cause: Cause) -> Cause:
    count = sum(np.count_nonzero(mask) for mask in (cause.elements or {}).values())
    message = f"{count} of the wrong elements: {cause.message.replace(' only', '', 1)}"
    return replace(cause, message=message)
