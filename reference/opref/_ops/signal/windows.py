"""Windows that are sums of cosines."""

import math
from collections.abc import Iterator

import numpy as np

from opref._families.general import Declarer
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Signature,
    Spec,
    operator,
)

_ROUNDINGS = 64
_MOST_PROBED = 2**17 + 3


def _shapes(size: Spec, **_: object) -> list[Shape]:
    if size.value is None or size.size != 1 or size.value.item() < 0:
        raise Refused("size must hold one value, which is not negative")
    return [(int(size.value.item()),)]


def _calls(shape: Shape) -> Iterator[Sample]:
    if (size := math.prod(shape)) != 1:
        yield Sample(((),), values={"size": min(size, _MOST_PROBED)})


def _window(formula: str, *attrs: Attr) -> Declarer:
    dtypes = (*FLOATS, "float64")
    return operator(
        Input("size", "The window's length.", const=True),
        outputs=[Output("y")],
        signatures=[Signature(("int64",), (t,), {"dtype": t}, t == "float64") for t in dtypes],
        shapes=_shapes,
        arrange=_calls,
        family="signal",
        attrs=(
            Attr(
                "periodic", "bool", True, "It is one period, and not symmetric.", samples=(False,)
            ),
            *attrs,
            Attr("dtype", "dtype", "float32", "The dtype of y.", dtypes),
        ),
        formula=f"D = size if periodic, else size - 1\na = 2 * pi * i / D\ny[i] = {formula}",
        bound=(
            f"{_ROUNDINGS}u times the sum of the cosines' coefficients, absolutely: an angle of up "
            "to 4 * pi has four roundings, and its cosine errs by 4 ULP."
        ),
        constraints=("size holds one value, which is not negative.",),
        example=Example((4,)),
        unprobed={"view": "its one input is a number"},
        traits=(),
    )


def _cosines(size: Array, periodic: bool, *coefficients: float) -> Estimate:
    n = int(size.item())
    angle = 2 * np.pi * np.arange(n) / max(n if periodic else n - 1, 1)
    value = np.sum([c * np.cos(k * angle) for k, c in enumerate(coefficients)], axis=0)
    error = _ROUNDINGS * sum(map(abs, coefficients[1:])) + 2 * abs(coefficients[0])
    # PyTorch gives 1 for any window of one element, and ONNX follows the formula.
    return Estimate(value, error, signed_zero=False, unspecified=n == 1)


@_window("0.5 - 0.5 * cos(a)")
def hann_window(size: Array, *, periodic: bool, dtype: str) -> Estimate:
    """Make a Hann window. One of a single element is unspecified."""
    return _cosines(size, periodic, 0.5, -0.5)


@_window(
    "alpha - beta * cos(a)",
    Attr("alpha", "float", 0.54, "The constant.", samples=(25 / 46,)),
    Attr("beta", "float", 0.46, "The cosine's coefficient.", samples=(21 / 46,)),
)
def hamming_window(
    size: Array, *, periodic: bool, alpha: float, beta: float, dtype: str
) -> Estimate:
    """Make a Hamming window. One of a single element is unspecified.

    Before opset 29, ONNX's has alpha = 25 / 46 and beta = 21 / 46.
    """
    return _cosines(size, periodic, alpha, -beta)


@_window("0.42 - 0.5 * cos(a) + 0.08 * cos(2 * a)")
def blackman_window(size: Array, *, periodic: bool, dtype: str) -> Estimate:
    """Make a Blackman window. One of a single element is unspecified."""
    return _cosines(size, periodic, 0.42, -0.5, 0.08)
