"""Makes cases from an operator's declaration, with no row written."""

from collections.abc import Collection, Iterator

import numpy as np

from opconform._model.call import StatedCall, default_aliases
from opconform._model.case import Case
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor, spec_of
from opref import Operator
from opref.dtypes import DTYPES, Shape
from opref.spec import Attrs, Indices, Input, Inputs, Sample, Signature, Slots

DEFAULT_DOMAIN = (-2, 2)


def sample_case(
    op: Operator,
    case_id: str,
    sample: Sample,
    signature: Signature,
    attrs: Attrs | None = None,
    omit: Collection[str] = (),
) -> Case:
    """A dense case with data from each input's domain. Raises `Refused` if it is not valid."""
    dtypes = {part.name: dtype for part, dtype in zip(op.inputs, signature.inputs, strict=True)}
    inputs: list[Tensor | None] = []
    specs = []
    shapes: Inputs[Shape | None] = Slots.of(op.inputs, sample.shapes)
    for part, shape in zip(shapes.parts, shapes, strict=True):
        dtype, tensor, value = dtypes[part.name], None, None
        if shape is not None and part.name in sample.values:
            value = np.asarray(sample.values[part.name], DTYPES[dtype].numpy).reshape(shape)
            tensor = Tensor(shape, dtype, source=Values(tuple(value.ravel().tolist())), fixed=True)
        elif shape is not None:
            tensor = Tensor(shape, dtype, source=domain_of(part))
        inputs.append(tensor)
        specs.append(spec_of(tensor, value))
    given = {**sample.attrs, **signature.attrs, **(attrs or {})}
    call = op.plan(shapes.like(specs), given, signature.outputs, omit)
    outputs = call.outputs.like(Tensor(spec.shape, spec.dtype) for spec in call.outputs)
    return Case(
        case_id, StatedCall(op.name, shapes.like(inputs), outputs, given, default_aliases(call))
    )


def domain_of(part: Input) -> Range:
    return Range(*(part.domain or DEFAULT_DOMAIN))


def must_differ(part: Input) -> bool:
    """Whether an input may be invalid if a view repeats its elements."""
    repeatable = isinstance(part.holds, Indices) and not part.holds.distinct
    return part.distinct or (part.holds is not None and not repeatable)


def attribute_settings(op: Operator) -> Iterator[Attrs]:
    """Each attribute in turn at each value that its declaration calls worth testing."""
    for attr in op.attrs:
        values = (*attr.samples, *attr.choices, *((False, True) if attr.kind == "bool" else ()))
        yield from ({attr.name: v} for v in {repr(v): v for v in values}.values())


def boundary_points(op: Operator, name: str, attrs: Attrs) -> list[float]:
    """Where the formula switches branch in the input `name`, given every attribute."""
    return [
        float(
            point(attrs) if callable(point) else attrs[point] if isinstance(point, str) else point
        )
        for point in op.boundaries.get(name, ())
    ]


def case_boundaries(op: Operator, name: str, given: Attrs) -> list[float]:
    """`boundary_points` for a case's attributes, which may leave out those with defaults."""
    attrs = {a.name: a.coerce(given.get(a.name, a.default)) for a in op.attrs}
    try:
        return boundary_points(op, name, attrs)
    except ArithmeticError:  # a slope of 0, say, leaves no such point
        return []
