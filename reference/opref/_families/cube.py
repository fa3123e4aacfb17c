"""The roundings that CANN's matrix unit may make. Each also takes None and ordinary arrays.

The imports are late, since listing the operators does not need them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.marks import may_round
from opref.bounds._cube_math import cube_math_type
from opref.spec import Attr

ANY_LOWER, FLOAT16, HF32, FLOAT32_SUMS = 1, 2, 3, 4
ENABLE_HF32 = Attr(
    "enable_hf32",
    "bool",
    False,
    "float32 operands may be cut to 10 fraction bits first.",
    samples=(True,),
)


def is_lowered() -> bool:
    return cube_math_type() in (ANY_LOWER, FLOAT16, HF32)


def lowered(x: Any, *, hf32: bool = False) -> Any:
    """An operand of a float32 call, as `hf32` or else the call's cubeMathType lets it be."""
    return _cut(x, HF32 if hf32 else cube_math_type(), "float32")


def stored(y: Any) -> Any:
    """The result of lowered operands. A kernel that was given float16 may return float16."""
    return _cut(y, FLOAT16, "float32") if cube_math_type() in (ANY_LOWER, FLOAT16) else y


def has_own_steps() -> bool:
    return cube_math_type() not in (None, FLOAT32_SUMS)


def own_step(x: Any) -> Any:
    """A result that aclnn may get from a kernel of its own, and so in the tensors' dtype."""
    return may_round(x) if has_own_steps() else x


def shortened(x: Any) -> Any:
    """A float32 scale, of which the matrix unit may read only 10 fraction bits."""
    return _cut(x, HF32, None)


def _cut(x: Any, mode: int | None, in_calls_of: str | None) -> Any:
    if mode not in (ANY_LOWER, FLOAT16, HF32) or isinstance(x, np.ndarray | np.generic | None):
        return x
    from opref._propagation.rules.casts import narrowed
    from opref._propagation.trace import current, precision_named

    if in_calls_of not in (None, current().dtype):
        return x
    short, half = precision_named("hf32"), precision_named("float16")
    # Which of the two the first mode means depends on the chip.
    precision = {ANY_LOWER: replace(half, u=short.u), FLOAT16: half, HF32: short}[mode]
    return x.of(narrowed(x.read(), precision, 1), x.name)
