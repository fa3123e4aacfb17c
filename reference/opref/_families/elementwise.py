"""Operators whose output elements each depend on one position of the inputs."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from opref._families.forms import elementwise_forms
from opref._families.general import Declarer, Details, operator, required_attrs
from opref.dtypes import FLOATS, INTEGERS, Shape
from opref.spec import Input, Output, Refused, Sample, Signature, Spec


def elementwise(
    *inputs: str | Input,
    outputs: Sequence[str | Output] = ("y",),
    dtypes: Sequence[str] = FLOATS,
    result: str | None = None,
    signatures: Sequence[Signature] = (),
    broadcast: bool = False,
    family: str = "elementwise",
    **details: Unpack[Details],
) -> Declarer:
    """Declare an elementwise operator.

    All tensors share one of `dtypes`, except that outputs have the dtype `result` if it is given.
    `signatures` adds other combinations. Inputs share a shape unless `broadcast` is set.
    """
    if any(map(callable, inputs)):
        raise TypeError('name the inputs, as in @elementwise("x")')
    ins = [Input(part) if isinstance(part, str) else part for part in inputs]
    outs = [Output(part) if isinstance(part, str) else part for part in outputs]
    alike = [Signature((dtype,) * len(ins), (result or dtype,) * len(outs)) for dtype in dtypes]
    spread = [part.name for part in ins if not part.scalar]

    def shapes(*specs: Spec | None, **_: Any) -> list[Shape]:
        named = {p.name: s for p, s in zip(ins, specs, strict=True) if s and not p.scalar}
        return [broadcast_shape(named) if broadcast else common_shape(named)] * len(outs)

    def arrange(shape: Shape) -> Iterator[Sample]:
        attrs = required_attrs(details.get("attrs", ()))
        full = [(1,) if part.scalar else shape for part in ins]
        yield Sample(tuple(full), attrs)
        for i, part in enumerate(ins):
            others: list[Shape | None] = [None] if part.optional else []
            if broadcast and not part.scalar and len(spread) > 1:
                others += _narrower(shape)
            for other in others:
                yield Sample((*full[:i], other, *full[i + 1 :]), attrs)
        if broadcast and len(spread) > 1 and len(shape) > 1:  # no input has the output's shape
            column, row = (*shape[:-1], 1), shape[-1:]
            crossed = [(1,) if p.scalar else column if p.name == spread[0] else row for p in ins]
            yield Sample(tuple(crossed), attrs)

    if len(spread) > 1:
        rule = "broadcast together as in numpy" if broadcast else "have one shape"
        details["constraints"] = (f"{', '.join(spread)} {rule}.", *details.get("constraints", ()))
    usual = required_attrs(details.get("attrs", ()))
    details.setdefault("forms", tuple(elementwise_forms(ins, usual, broadcast=broadcast)))
    return operator(
        *ins,
        outputs=outs,
        signatures=[*alike, *signatures],
        shapes=shapes,
        arrange=arrange,
        family=family,
        elementwise=True,
        **details,
    )


def binary(
    family: str,
    dtypes: Sequence[str],
    *,
    result: str | None = None,
    signatures: Sequence[Signature] = (),
    any_integer: bool = False,
    **details: Unpack[Details],
) -> Declarer:
    """Declare an operator on x1 and x2, which broadcast. `any_integer` adds optional dtypes."""
    if any_integer:
        signatures = [*signatures, *_other_integers(dtypes, result)]
    return elementwise(
        "x1",
        "x2",
        dtypes=dtypes,
        result=result,
        signatures=signatures,
        broadcast=True,
        family=family,
        **details,
    )


def _other_integers(dtypes: Sequence[str], result: str | None) -> list[Signature]:
    """An optional signature for each integer dtype that is not among `dtypes`, as ONNX has all."""
    others = (dtype for dtype in INTEGERS if dtype not in dtypes)
    return [Signature((each, each), (result or each,), optional=True) for each in others]


def common_shape(specs: dict[str, Spec]) -> Shape:
    """The shape that all of `specs` must have."""
    shapes = {spec.shape for spec in specs.values()}
    if len(shapes) > 1:
        raise Refused(f"the shapes must be equal, but {_listing(specs)}")
    return shapes.pop()


def broadcast_shape(specs: dict[str, Spec]) -> Shape:
    try:
        return np.broadcast_shapes(*(spec.shape for spec in specs.values()))
    except ValueError:
        raise Refused(f"the shapes must broadcast, but {_listing(specs)}") from None


def _listing(specs: dict[str, Spec]) -> str:
    return ", ".join(f"{name} is {spec.shape}" for name, spec in specs.items())


def _narrower(shape: Shape) -> list[Shape]:
    """Shapes that broadcast to `shape`: a scalar, a row, a column, every other axis."""
    alternate = tuple(1 if axis % 2 == 0 else size for axis, size in enumerate(shape))
    found = dict.fromkeys([(), shape[-1:], (*shape[:-1], 1)[: len(shape)], alternate])
    return [narrow for narrow in found if narrow != shape]
