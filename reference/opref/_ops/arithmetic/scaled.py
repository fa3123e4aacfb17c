"""Elementwise operators with a factor built in."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.elementwise import common_shape
from opref._families.plain import plain
from opref._ops._axes import check_count
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    elementwise,
    signatures,
)

_LARGEST_HALF = 65504
_PRODUCT, _SUM, _MAXIMUM = range(3)


@elementwise(
    Input("x", "The pixels.", domain=(0, 65535)),
    dtypes=("uint16",),
    result="float16",
    family="arithmetic",
    attrs=(Attr("pixel", "int", 65535, "The white level.", samples=(1, 1023, 4096, 10**9)),),
    formula=f"y = min(x / pixel, {_LARGEST_HALF})",
    bound=(
        "7u relatively: 5u for the division, and one rounding each for pixel and for a product "
        "with its reciprocal. If pixel is a power of two, the result is correctly rounded."
    ),
    refusals=(Refusal("pixel < 1", lambda a: a["pixel"] < 1, {"pixel": 0}),),
    example=Example(([0, 512, 1023],), {"pixel": 1023}),
)
def ada_cast(x: Array, *, pixel: int) -> Array | Estimate:
    """Scale the pixels of a raw image so that white is 1. The result saturates in float16."""
    value = np.asarray(np.minimum(x / float(pixel), _LARGEST_HALF))
    return value if pixel.bit_count() == 1 else Estimate(value, 7 * value, underflow=0)


@elementwise(
    "x",
    Input("mask", "Usually 0 or 1, though any value is multiplied."),
    dtypes=(),
    signatures=signatures("T M -> T", M=("float32", "float16", "int8", "uint8"), T=FLOATS),
    family="arithmetic",
    attrs=(Attr("value", "float", None, "The factor.", samples=(2.0, 1.1, -0.3, 0.0)),),
    formula="y = x * mask * value",
    bound=DERIVED,
    example=Example(([1, 2, 3], [1, 0, 1]), {"value": 2.0}),
    traits=(),
)
@derived_bound
def masked_scale(x: Any, mask: Any, *, value: float) -> Any:
    """Multiply x by a mask and by a scalar, as the gradient of dropout does.

    It multiplies and does not select, so a NaN or an infinity that is masked gives NaN.
    """
    return x * mask * value


@elementwise(
    "x",
    family="arithmetic",
    attrs=(
        Attr("power", "float", 1.0, "The exponent.", samples=(2.0, 3.0, 0.5, -1.5, 0.0)),
        Attr("scale", "float", 1.0, "The factor of x.", samples=(0.7, -2.0)),
        Attr("shift", "float", 0.0, "What is added to that.", samples=(2.5,)),
    ),
    formula="y = (scale * x + shift) ** power",
    bound=DERIVED,
    ignored=("dynamic_shape",),
    example=Example(([0, 1, 2],), {"power": 2.0, "scale": 3.0, "shift": 1.0}),
    traits=(),
)
@derived_bound
def power(x: Any, *, power: float, scale: float, shift: float) -> Any:
    """Scale and shift x, and raise that to a power, as Caffe's layer does. The edges are pow's."""
    return np.power(scale * x + shift, power)


def _eltwise_shapes(x: list[Spec], *, N: int, mode: int, coeff: Sequence[float]) -> list[Shape]:
    check_count(N, 1, x)
    if mode == _SUM and len(coeff) not in (0, len(x)):
        raise Refused(f"coeff holds {len(coeff)} values, but there are {len(x)} tensors")
    return [common_shape({f"x[{i}]": member for i, member in enumerate(x)})]


def _eltwise_calls(shape: Shape) -> Iterator[Sample]:
    yield Sample((shape,) * 3, {"N": 3, "coeff": (0.5, -1.0, 1.7)})
    for mode in (_PRODUCT, _MAXIMUM, _SUM):
        yield Sample((shape,) * 3, {"mode": mode})
    yield Sample((shape,), {"coeff": (-2.0,)})


@plain(
    Input("x", "The tensors.", many=True),
    outputs=(Output("y"),),
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_eltwise_shapes,
    arrange=_eltwise_calls,
    forms=(
        Form("[... K, ... K, ... K]", name="sum", attrs={"coeff": (0.5, -1.0, 1.7)}),
        Form("[... K, ... K]", name="maximum", attrs={"mode": _MAXIMUM}),
    ),
    family="arithmetic",
    attrs=(
        Attr("N", "int", 1, "The number of tensors. Left at 1, they are counted."),
        Attr("mode", "int", _SUM, "0 multiplies, 1 adds, and 2 takes the largest.", (0, 1, 2)),
        Attr("coeff", "floats", (), "In a sum, a factor for each tensor; 1 if there are none."),
    ),
    formula=(
        "y = product(x[i]) if mode == 0\n"
        "y = sum(coeff[i] * x[i]) if mode == 1\n"
        "y = max(x[i]) if mode == 2"
    ),
    constraints=("The tensors have one shape. In a sum, coeff is empty or has a value for each.",),
    example=Example(([[1, 20], [10, 2]],), {"coeff": (1.0, -1.0)}),
)
def eltwise(x: list[Any], *, mode: int, coeff: Sequence[float], **_: int) -> Any:
    """Combine a list of tensors, element by element, as Caffe's layer does."""
    if mode == _SUM and coeff:
        x = [factor * member for factor, member in zip(coeff, x, strict=True)]
    members = np.stack(x)
    return (
        members.sum(0) if mode == _SUM else members.max(0) if mode == _MAXIMUM else members.prod(0)
    )
