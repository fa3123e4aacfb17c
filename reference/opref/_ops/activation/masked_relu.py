"""The rectifier that keeps one bit for each element, and the gradient that reads those bits."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from opref._families.elementwise import common_shape
from opref._families.general import Declarer, Details
from opref.declare import (
    FLOATS,
    Array,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    operator,
    signatures,
)

_DTYPES = (*FLOATS, "int8", "uint8", "int32")
_BYTE = 8  # elements of the mask


def _in_whole_bytes(
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    dtypes: Sequence[Signature],
    family: str,
    **details: Unpack[Details],
) -> Declarer:
    def shapes(*specs: Spec) -> list[Shape]:
        shape = common_shape({part.name: x for part, x in zip(inputs, specs, strict=True)})
        if not shape or shape[-1] % _BYTE:
            raise Refused(f"the last axis of {shape} must be a multiple of {_BYTE}")
        return [shape] * len(outputs)

    def arrange(shape: Shape) -> Iterator[Sample]:
        if shape:
            yield Sample(((*shape[:-1], shape[-1] + -shape[-1] % _BYTE),) * len(inputs))

    details["forms"] = (Form(", ".join(["... N"] * len(inputs)), f"N % {_BYTE} == 0"),)
    details["constraints"] = ("All have one shape, whose last axis is a multiple of 8.",)
    return operator(
        *inputs,
        outputs=outputs,
        signatures=dtypes,
        shapes=shapes,
        arrange=arrange,
        family=family,
        **details,
    )


@_in_whole_bytes(
    [Input("x")],
    [Output("y"), Output("mask", "A bit for each element.")],
    signatures("T -> T uint1", T=(*_DTYPES, "int64")),
    "activation",
    formula="y = 0 if x <= 0, else x\nmask = 1 if x > 0, else 0",
    boundaries={"x": (0,)},
    example=Example(([-2, -1, 0, 1, 2, 3, -3, 0.5],)),
)
def relu_v2(x: Array) -> tuple[Any, ...]:
    """Apply relu, and mark the positive elements for relu_grad_v2. NaN stays, and is not marked."""
    return np.where(x <= 0, 0, x), (x > 0).astype(np.uint8)


@_in_whole_bytes(
    [Input("gradients", "The incoming gradient."), Input("mask", "That output of relu_v2.")],
    [Output("backprops")],
    signatures("T uint1 -> T", T=_DTYPES),
    "gradient",
    formula="backprops = gradients if mask, else 0",
    example=Example(([1, 2, 3, 4, 5, 6, 7, 8], [0, 0, 0, 1, 1, 1, 0, 1])),
)
def relu_grad_v2(gradients: Array, mask: Array) -> Array:
    """Pass the gradient where the mask is set. Unlike relu_grad it selects, so NaN is stopped."""
    return np.where(mask != 0, gradients, 0)
