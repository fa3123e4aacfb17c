"""What x86 does to a sum of 8-bit products, if it lacks an instruction that adds in 32 bits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opref.declare import Array, Call, Variant

_MOST_AT_ONCE = 2**17
_LOW, _HIGH = -(2**15), 2**15 - 1


def saturating_pairs(function: Callable[..., Any], more: str = "") -> Variant:
    doc = (
        "Products of the codes as they are stored are added two by two in 16 bits, and saturate, "
        "as on x86 without VNNI. If both factors are int8, the first is raised by 128 for this. "
        f"Two of uint8 lose nothing. {more}"
    )
    return Variant("saturating_pairs", doc.strip(), function, defect=True)


def pair_errors(a: Array, b: Array, call: Call, names: tuple[str, str]) -> Array | None:
    """What `saturating_pairs` adds to a @ b, or None if their dtypes lose nothing.

    They are stacks of matrices, made of the inputs that have these `names`.
    """
    given = zip(call.inputs.labels, call.inputs, strict=True)
    dtypes = {spec.dtype for name, spec in given if spec and name in names}
    if dtypes not in ({"int8"}, {"int8", "uint8"}):
        return None
    a, b = a.astype(np.int32) + (0 if "uint8" in dtypes else 128), b.astype(np.int32)
    left, right = a[..., None], b[..., None, :, :]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    errors = np.zeros((*stack, a.shape[-2], b.shape[-1]), np.int64)
    paired = a.shape[-1] // 2 * 2  # a product on its own fits
    step = 2 * math.ceil(_MOST_AT_ONCE / max(errors.size, 1))
    for start in range(0, paired, step):
        even, odd = (slice(start + i, min(start + step, paired), 2) for i in (0, 1))
        pairs = left[..., even, :] * right[..., even, :] + left[..., odd, :] * right[..., odd, :]
        errors += (np.clip(pairs, _LOW, _HIGH) - pairs).sum(-2)
    return errors
