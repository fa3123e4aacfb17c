"""Reading the bits of one dtype as another."""

import numpy as np

from opref.declare import Array, Attr, Call, Estimate, Example, Signature, elementwise, round_to
from opref.dtypes import DTYPES, widen

_ALIKE = (
    ("float32", "int32", "uint32"),
    ("float16", "bfloat16", "int16", "uint16"),
    ("float64", "int64", "uint64"),
    ("int8", "uint8"),
)
_PAIRS = [(a, b) for group in _ALIKE for a in group for b in group if a != b]


@elementwise(
    "x",
    dtypes=(),
    signatures=[Signature((a,), (b,), {"type": b}) for a, b in (*_PAIRS, ("bool", "uint8"))],
    attrs=(Attr("type", "dtype", None, "The dtype of y.", samples=("int32",)),),
    family="unary",
    formula="y = the value in type with the bits of x",
    bound="Exact. Where x is NaN the result is unspecified, since a copy may change its payload.",
    constraints=("type is another dtype of the width of x.",),
    example=Example(([1.0, -2.0, 0.0],), {"type": "int32"}),
)
def bitcast(x: Array, *, type: str, call: Call) -> Estimate:
    """Read the bits of x as another dtype, without converting its value."""
    assert call.inputs[0]
    stored = round_to(x, call.inputs[0].dtype)
    return Estimate(widen(stored.view(DTYPES[type].numpy)), unspecified=np.asarray(x != x))
