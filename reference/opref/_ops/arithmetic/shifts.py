"""Shifts of the bits of an integer."""

import numpy as np

from opref._families.general import Declarer
from opref.declare import INTEGERS, Array, Example, Input, Special, Variant, elementwise


def _shift(formula: str, *specials: Special, variants: tuple[Variant, ...] = ()) -> Declarer:
    return elementwise(
        Input("x", domain=(-100, 100)),
        Input("y", "By how many bits.", domain=(0, 9)),
        outputs=("z",),
        dtypes=INTEGERS,
        broadcast=True,
        family="logical",
        formula=f"n is the width of x in bits\nk = y if 0 <= y < n, else n\nz = {formula}",
        boundaries={"y": (0, 8, 16, 32, 64)},
        specials=specials,
        variants=variants,
        example=Example(([12, -7, 1], [2, 1, 0])),
    )


def _counts(y: Array) -> tuple[Array, Array]:
    """Counts that C defines, and where y is one."""
    within = (y >= 0) & (y < 8 * y.itemsize)
    return np.where(within, y, y.dtype.type(0)), within


@_shift("x * 2**k modulo 2**n", Special((-3, 2), -12), Special((1, 100), 0), Special((1, -1), 0))
def left_shift(x: Array, y: Array) -> Array:
    """Shift the bits of x towards the most significant, and drop those that leave.

    A count that is negative, or the width or more, shifts every bit out, as ONNX, PyTorch and
    numpy define. A processor's own instruction may take it modulo the width, and then fails.
    """
    count, within = _counts(y)
    return np.where(within, x << count, x.dtype.type(0))


def _clamped(x: Array, y: Array) -> Array:
    shifted: Array = x >> np.clip(y, 0, 8 * y.itemsize - 1)
    return shifted


_CLAMPED = "A count is clamped to 0 ... n - 1, as in CANN and TensorFlow."


@_shift(
    "floor(x / 2**k)",
    *(Special((-7, 1), -4), Special((-7, 100), -1), Special((7, -1), 0)),
    variants=(Variant("clamped", _CLAMPED, _clamped),),
)
def right_shift(x: Array, y: Array) -> Array:
    """Shift the bits of x towards the least significant. A signed integer keeps its sign.

    A count that is negative, or the width or more, shifts every bit out, as ONNX, PyTorch and
    numpy define. That leaves -1 of a negative x, and 0 of any other.
    """
    count, within = _counts(y)
    return np.where(within, x >> count, -(x < 0).astype(x.dtype))
