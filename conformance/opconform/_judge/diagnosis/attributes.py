"""Causes that lie in an attribute, in how an axis is spelt, or in an absent input."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opconform._judge.diagnosis.caches import right_at_new_sizes
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.dimensions import Dimensions
from opconform._judge.diagnosis.mismatches import Mismatches
from opconform._judge.diagnosis.shape import main_shape
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.sources import Values
from opref.spec import Attr

_FAR_OFF, _FAR_OFF_IN_16_BITS = 1e-3, 2e-2  # next to the largest result
_LEAST_DECAY = 0.9
_MARKED = 0.5  # an epsilon of this size matters on any data


def cause(context: FailureContext) -> Cause | None:
    """This is tried late, since another attribute also steers a kernel around unrelated bugs."""
    if context.shows("nondeterministic", "fp-env"):
        return None
    selectors = {name for signature in context.op.signatures for name in signature.attrs}
    attrs = (attr for attr in context.op.attrs if attr.name not in selectors)
    found = (_attribute(context, attr) for attr in attrs)
    return next(filter(None, found), None) or _negative_axis(context) or _absent_input(context)


def _attribute(context: FailureContext, attr: Attr) -> Cause | None:
    case = context.case
    usual = next(iter(attr.samples), None) if attr.required else attr.default
    value = case.attrs.get(attr.name, usual)
    neutral = _neutral_values(attr) if isinstance(value, float) else ()
    for other in dict.fromkeys(x for x in (usual, *neutral) if not isinstance(x, list)):
        if (other is None and attr.required) or attr.coerce(other) == attr.coerce(value):
            continue
        control = context.replanned(_with(case, attr.name, other))
        if context.passes(control) and _is_to_blame(context, attr.name, other):
            return Cause("attr-path", f"right with {attr.name}={other}, wrong with {value}")
    return None


def _neutral_values(attr: Attr) -> tuple[float, ...]:
    """A factor of 0, or a rate of decay of 1, would cure any defect of the term that it drops."""
    if isinstance(attr.default, float) and _LEAST_DECAY <= attr.default < 1:
        return ()
    return (0.0,) if _is_epsilon(attr.name) else (1.0,)


def _with(case: Case, name: str, value: Any) -> Case:
    return case.with_call(attrs={**case.attrs, name: value})


def _is_to_blame(context: FailureContext, name: str, harmless: Any) -> bool:
    """Whether the attribute makes plain calls grossly wrong, which are right without it.

    Otherwise it may only bring out an inaccuracy, or move a dimension into a faulty place.
    """
    if context.op.elementwise and right_at_new_sizes(context):  # a stale plan, or a size
        return False
    plain = context.with_ordinary_data(Dimensions(context).at_round_sizes())
    if not context.passes(context.replanned(_with(plain, name, harmless))):
        return False
    marked = [_with(plain, name, _MARKED)] if _is_epsilon(name) else []
    for failing in filter(None, map(context.about, [plain, *marked])):
        wrong = Mismatches.of(failing)
        if not wrong or wrong.matches_default_attributes() or _is_far_off(wrong):
            return True
    return False


def _is_epsilon(name: str) -> bool:
    return "eps" in name.lower()


def _is_far_off(wrong: Mismatches) -> bool:
    """Further than rounding or an approximation would be."""
    share = _FAR_OFF_IN_16_BITS if wrong.output.dtype.itemsize < 4 else _FAR_OFF
    largest = np.abs(wrong.estimate.value.astype(np.float64)).max()
    return not (np.abs(wrong.got - wrong.exact) < share * largest).all()


def _negative_axis(context: FailureContext) -> Cause | None:
    for name, control in _counted_from_the_start(context):
        if context.passes_with_same_results(control):
            return Cause(
                "attr-path", f"right when {name} counts from the start, wrong when it is negative"
            )
    return None


def _counted_from_the_start(context: FailureContext) -> Iterator[tuple[str, Case]]:
    case, rank = context.case, len(main_shape(context))
    for name, value in case.attrs.items():
        numbers = np.asarray(value) if isinstance(value, int | list | tuple) else np.zeros(())
        if numbers.dtype.kind == "i" and (numbers < 0).any():
            yield name, _with(case, name, np.where(numbers < 0, numbers + rank, numbers).tolist())
    for i, (part, tensor) in enumerate(zip(context.parts, case.inputs, strict=True)):
        if part.const and tensor and isinstance(tensor.source, Values):
            numbers = tensor.source.array
            if (numbers < 0).any():
                source = Values(np.where(numbers < 0, numbers + rank, numbers))
                yield part.name, case.changed({i: {"source": source}})


def _absent_input(context: FailureContext) -> Cause | None:
    case = context.case
    for i in (i for i, tensor in enumerate(case.inputs) if tensor is None):
        full = (c for c in context.reshaped(main_shape(context)) if c.inputs[i])
        controls = [c for c in full if c.attrs == case.attrs and _keeps_shapes(case, c)][:1]
        if context.all_pass(controls) and not context.fine_on_ordinary_data():
            return Cause("attr-path", f"right with {context.label(i)}, wrong when it is omitted")
    return None


def _keeps_shapes(case: Case, control: Case) -> bool:
    pairs = zip(case.inputs, control.inputs, strict=False)
    return all(a.shape == b.shape for a, b in pairs if a and b)
