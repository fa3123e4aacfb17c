"""Dropout with a mask that was drawn before."""

import math
from typing import Any

import numpy as np

from opref._ops.arithmetic.packed_bits import bits_of, bytes_for, check_mask
from opref._ops.indexing._moving import first
from opref.bounds._sums import overflows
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
    Sample,
    Shape,
    Spec,
    Variant,
    operator,
    signatures,
)

_KEEP = "The share of the elements that masks keep."
_BOUND = """\
6u relatively, for a reciprocal and a product. A zero may have either sign. The result is \
unspecified if keep_prob lies outside [0, 1], or if its reciprocal overflows float32."""


def _aligned(count: int) -> int:
    """CANN draws masks for whole groups of 128 elements."""
    return -(-count // 128) * 128


def _scaled(x: Array, kept: Array, keep_prob: Any) -> Estimate:
    value = np.where(kept, x / keep_prob, 0)
    lost = ~np.asarray((keep_prob >= 0) & (keep_prob <= 1)) | overflows(np.divide(1, keep_prob))
    return Estimate(value, 6 * np.abs(value), 2 * kept, signed_zero=False, unspecified=lost)


def _dropped(x: Array, kept: Array, keep_prob: Any) -> Array | Estimate:
    if keep_prob == 0:
        return np.zeros_like(x)
    return x if keep_prob == 1 else _scaled(x, kept, keep_prob)


def _bit_shapes(x: Spec, mask: Spec, keep_prob: Spec) -> list[Shape]:
    check_mask(mask, bytes_for(x.size))
    return [x.shape]


@operator(
    Input("x"),
    Input("mask", "A bit for each element of x, which is set to keep it.", domain=(0, 255)),
    Input("keep_prob", _KEEP, scalar=True, domain=(0.1, 0.9)),
    outputs=(Output("y"),),
    signatures=signatures("T uint8 T -> T", T=FLOATS),
    shapes=_bit_shapes,
    arrange=lambda shape: [Sample((shape, (_aligned(math.prod(shape)) // 8,), (1,)))],
    forms=(Form("M N, (M*N+127)//128*16, 1"),),
    family="random",
    formula="k = 8 * i + j\ny[k] = x[k] / keep_prob if bit j of mask[i], else 0",
    bound=_BOUND,
    constraints=("mask has enough bits. It may have more.",),
    variants=(
        Variant(
            "always_masks",
            "The formula also holds where keep_prob is 0 or 1, as in CANN's golden before the 950.",
            lambda x, mask, keep_prob: _scaled(x, bits_of(mask, x.shape), first(keep_prob)),
        ),
    ),
    example=Example(([1, 2, 3, 4], [5], 0.5)),
    traits=(),
)
def drop_out_do_mask(x: Array, mask: Array, keep_prob: Array) -> Array | Estimate:
    """Zero the elements whose bits are clear, and scale the others up.

    It selects, so a NaN that is dropped leaves no trace. If keep_prob is 1 the result is x, and if
    it is 0 the result is 0, whatever the mask holds.
    """
    return _dropped(x, bits_of(mask, x.shape), first(keep_prob))


def _byte_shapes(x: Spec, mask: Spec, **_: float) -> list[Shape]:
    check_mask(mask, x.size)
    return [x.shape]


@operator(
    Input("x"),
    Input("mask", "An element for each of x, row by row, which is 0 to drop it.", domain=(0, 1)),
    outputs=(Output("y"),),
    signatures=signatures("T M -> T", M=("uint8", "bool"), T=FLOATS),
    shapes=_byte_shapes,
    arrange=lambda shape: [Sample((shape, (_aligned(math.prod(shape)),)), {"keep_prob": 0.7})],
    forms=(Form("M N, (M*N+127)//128*128", attrs={"keep_prob": 0.7}),),
    family="random",
    attrs=(Attr("keep_prob", "float", None, _KEEP, samples=(0.7, 0.5, 1.0, 0.0)),),
    formula="y[i] = x[i] / keep_prob if mask[i] != 0, else 0",
    bound=_BOUND,
    constraints=("mask has enough elements. It may have more.",),
    refusals=(
        Refusal(
            "a keep_prob outside [0, 1]", lambda a: not 0 <= a["keep_prob"] <= 1, {"keep_prob": 2.0}
        ),
    ),
    example=Example(([1, 2, 3, 4], [1, 0, 1, 0]), {"keep_prob": 0.5}),
    traits=(),
)
def drop_out_do_mask_v3_d(x: Array, mask: Array, *, keep_prob: float) -> Array | Estimate:
    """Do what drop_out_do_mask does, with a byte of the mask for each element."""
    return _dropped(x, mask.ravel()[: x.size].reshape(x.shape) != 0, keep_prob)
