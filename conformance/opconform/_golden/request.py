"""The case that gen-data's command line asks for."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from opconform._casefiles.cells import dtypes, entries
from opconform._casefiles.dialects.signatures import main_input
from opconform._casefiles.row import Problem
from opconform._data.declared_cases import sample_case
from opconform._model.case import Case
from opconform._model.dtype_names import NAMES
from opconform._model.errors import UsageError
from opconform._suite.catalogue import Catalogue
from opref import Operator, Refused
from opref.dtypes import Shape
from opref.spec import Attrs, Inputs, Sample, Signature, Slots

T = TypeVar("T")


def requested_case(
    known: Catalogue,
    name: str,
    shape: str | None,
    dtype: str | None,
    attrs: str,
    ranges: str,
) -> Case:
    op = _operator(known, name)
    if shape is None:
        raise UsageError(
            f"give {name} a --shape, such as 33,65, or write --op {name} for its probes"
        )
    shapes = _parse("--shape", entries.shapes, shape) or ((),)
    sample = next(iter(op.arrange(shapes[0])), None) if len(shapes) == 1 else None
    if sample is None:
        raise UsageError(f"--shape: {name} cannot take {shape}; a case row can give each input's")
    sample = _with_given(op, sample, _parse("--attrs", entries.attributes, attrs))
    case = _first_valid(op, sample, _signatures(op, dtype))
    sources = _parse("--range", entries.ranges, ranges) if ranges else ()
    if len(sources) not in (0, 1, len(case.inputs)):
        raise UsageError(f"--range: give one range, or one for each of {len(case.inputs)} inputs")
    inputs = [
        dataclasses.replace(tensor, source=sources[i % len(sources)] or tensor.source)
        if sources and tensor and not tensor.fixed
        else tensor
        for i, tensor in enumerate(case.inputs)
    ]
    return case.with_call(inputs=case.inputs.like(inputs))


def _operator(known: Catalogue, name: str) -> Operator:
    found = known.named(name)
    if not found:
        raise UsageError(f"{name}: no such operator or file{known.hint(name)}")
    if len(found) > 1:
        raise UsageError(f"{name} stands for several operators: choose {' or '.join(found)}")
    return known.operators[found[0]]


def _parse(option: str, parser: Callable[[str], T], text: str) -> T:
    try:
        return parser(text)
    except Problem as problem:
        raise UsageError(f"{option}: {problem.cause}") from None


def _with_given(op: Operator, sample: Sample, given: Attrs) -> Sample:
    """As in a row, a key that names an input gives that input's value."""
    values = {part.name: given[part.name] for part in op.inputs if part.name in given}
    sampled: Inputs[Shape | None] = Slots.of(op.inputs, sample.shapes)
    shapes = [
        np.shape(values[part.name]) or (shape and (1,)) if part.name in values else shape
        for part, shape in zip(sampled.parts, sampled, strict=True)
    ]
    attrs = {key: value for key, value in given.items() if key not in values}
    for attr in op.attrs:
        if attr.kind == "dtype" and isinstance(name := attrs.get(attr.name), str):
            attrs[attr.name] = NAMES.get(name, name)
    return Sample(sampled.like(shapes), {**sample.attrs, **attrs}, {**sample.values, **values})


def _signatures(op: Operator, dtype: str | None) -> list[Signature]:
    if dtype is None:
        return list(op.signatures)
    wanted, main = _parse("--dtype", lambda text: dtypes.canonical(text, ""), dtype), main_input(op)
    if found := [signature for signature in op.signatures if signature.inputs[main] == wanted]:
        return sorted(found, key=lambda signature: -signature.inputs.count(wanted))
    known = ", ".join(dict.fromkeys(signature.inputs[main] for signature in op.signatures))
    raise UsageError(f"--dtype: {op.name} takes {known}, not {wanted}")


def _first_valid(op: Operator, sample: Sample, signatures: list[Signature]) -> Case:
    """Attributes such as cast's dst_type choose among signatures, so each is tried."""
    errors = []
    for signature in signatures:
        try:
            return sample_case(op, op.name, sample, signature, sample.attrs)
        except (Refused, ValueError, TypeError, OverflowError) as error:
            errors.append(error)
    raise UsageError(f"--attrs: {errors[0]}")
