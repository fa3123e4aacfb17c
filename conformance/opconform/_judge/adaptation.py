"""The contract as one case and one backend can be held to it."""

from dataclasses import replace

from opconform._backends import blindness
from opconform._backends.base import Backend, OmitsOutputs
from opconform._backends.host_code import HasHostCode
from opconform._checks.changed_scalars import with_changed_scalars
from opconform._model.call_facts import Blindness
from opconform._model.case import Case
from opref import Operator
from opref.spec import Outputs, Slots


def adapted(case: Case, op: Operator, backend: Backend) -> tuple[Case, Operator]:
    """In the variant that the case asks for, and without the outputs that the backend lacks."""
    op = case.conditions.reading_of(op)
    if isinstance(backend, HasHostCode) and not case.origin.plugin:
        op = with_changed_scalars(op, backend.scalar_readings(case))
    if case.conditions.variant and (profile := case.options.profile):
        choices = tuple(each for each in profile.choices if each.or_contract)
        case = case.with_options(profile=replace(profile, choices=choices))
    lacking = backend.omitted_outputs(case, op) if isinstance(backend, OmitsOutputs) else ()
    if case.conditions.goldens or case.conditions.tolerances or case.aliases:
        return case, op  # which go by an output's position
    parts = tuple(replace(p, optional=True) if p.name in lacking else p for p in op.outputs)
    pairs = zip(parts, case.outputs.nested, strict=True)
    nested = [None if part.name in lacking else slot for part, slot in pairs]
    if nested == list(case.outputs.nested) or not any(nested):
        return case, op
    blindness.note(Blindness.OMITTED)
    outputs: Outputs[object] = Slots(parts, nested)
    return case.with_call(outputs=outputs), replace(op, outputs=parts)
