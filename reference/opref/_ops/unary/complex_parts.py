"""Complex numbers, taken apart and put together."""

import contextlib
from collections.abc import Sequence

import numpy as np

from opref._families.elementwise import elementwise
from opref._families.general import Declarer
from opref._ops import _complex
from opref.bounds._precision import double_precision
from opref.declare import Array, Call, Estimate, Example, Input, Signature
from opref.dtypes import COMPLEXES, DTYPES

_PARTS = {dtype: DTYPES[dtype].component.name for dtype in COMPLEXES}
_WHERE = "where p is the real part of x and q is the imaginary part"
_TO_PARTS = [Signature((dtype,), (part,)) for dtype, part in _PARTS.items()]


def _of_complex(formula: str, signatures: Sequence[Signature], bound: str = "") -> Declarer:
    return elementwise(
        "x",
        dtypes=(),
        signatures=signatures,
        family="unary",
        formula=formula,
        bound=bound,
        ignored=("Tout",),
        example=Example(([3 + 4j, -1 + 0j, 1 - 1j],)),
    )


@_of_complex(
    "y = the real part of x",
    [*_TO_PARTS, *(Signature((dtype,), (dtype,)) for dtype in ("float32", "float16"))],
)
def real(x: Array) -> Array:
    """Take the real part of x. A real number is its own."""
    return x.real


@_of_complex("y = the imaginary part of x", _TO_PARTS)
def imag(x: Array) -> Array:
    """Take the imaginary part of x."""
    return x.imag


@_of_complex(f"y = p - i * q, {_WHERE}", [Signature((dtype,), (dtype,)) for dtype in COMPLEXES])
def conj(x: Array) -> Array:
    """Negate the imaginary part of x, even if it is zero."""
    return np.asarray(np.conj(x))


@_of_complex(
    f"y = atan2(q, p), {_WHERE}",
    _TO_PARTS,
    "12u relatively: OpenCL allows atan2 6 ULP in float32, and one ULP is up to 2u.",
)
def angle(x: Array, *, call: Call) -> Estimate:
    """Give the argument of x, in radians from -pi to pi.

    On the negative real axis the sign of a zero chooses between the ends.
    """
    with double_precision() if call.outputs[0].dtype == "float64" else contextlib.nullcontext():
        return _complex.argument(x)


@elementwise(
    Input("real", "The real parts."),
    Input("imag", "The imaginary parts."),
    dtypes=(),
    signatures=[Signature((part, part), (dtype,)) for dtype, part in _PARTS.items()],
    broadcast=True,
    family="arithmetic",
    formula="y = real + i * imag, where i is the imaginary unit",
    ignored=("Tout",),
    example=Example(([3, -1, 1], [4, 0, -1])),
)
def complex_(real: Array, imag: Array) -> Array:
    """Make complex numbers of two parts. An infinity or a NaN stays in its own part."""
    return _complex.from_parts(real, imag)
