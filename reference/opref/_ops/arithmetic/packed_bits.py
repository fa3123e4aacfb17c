"""Operators that count bits, or keep one for each element."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from opref._families.unary import unary
from opref._ops.indexing._moving import result_shape
from opref.declare import (
    FLOATS,
    SIGNED,
    Array,
    Attr,
    Call,
    Estimate,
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
from opref.dtypes import INTEGERS, round_to, widen

_SHORTS = ("int16", "uint16")


def bytes_for(bits: int) -> int:
    return -(-bits // 8)


def check_mask(mask: Spec, needed: int) -> None:
    if mask.size < needed:
        raise Refused(f"mask holds {mask.size} elements, but {needed} are needed")


def bits_of(mask: Array, shape: Shape) -> Array:
    """The first bits of `mask` as bools, from the lowest of each byte up."""
    return np.unpackbits(mask, count=math.prod(shape), bitorder="little").view(bool).reshape(shape)


@unary(
    "the sum of the bits of x",
    dtypes=_SHORTS,
    result="uint8",
    signatures=[Signature((t,), ("uint8",), optional=True) for t in INTEGERS if t not in _SHORTS],
    domain=(-32768, 32767),
    shown=(0, 1, 7, -1),
    family="logical",
)
def population_count(x: Array) -> Array:
    """Count the bits that are set in each element. A negative one is in two's complement."""
    return np.asarray(np.bitwise_count(x.astype(f"u{x.itemsize}")))


def _packed_shapes(x: Spec, *, size: int) -> list[Shape]:
    if len(x.shape) != 1:
        raise Refused(f"x must be a vector, but is {x.shape}")
    if size < 1 or bytes_for(x.size) % size:
        raise Refused(f"size is {size}, but must be positive and divide {bytes_for(x.size)} bytes")
    return [(size, bytes_for(x.size) // size)]


def _packed_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 1:
        for size in (1, 2, 3):
            if bytes_for(shape[0]) % size == 0:
                yield Sample((shape,), {"size": size})


@operator(
    Input("x", "A vector."),
    outputs=(Output("y", "The bytes, in size rows."),),
    signatures=signatures("T -> uint8", T=("float32", "float16")),
    shapes=_packed_shapes,
    arrange=_packed_calls,
    forms=(Form("N", attrs={"size": 1}), Form("24*N", name="rows", attrs={"size": 3})),
    family="logical",
    attrs=(Attr("size", "int", None, "The number of rows of y.", samples=(1,)),),
    formula="element i of y = sum((x[8 * i + j] < 0) * 2 ** (7 - j)) over j from 0 to 7",
    bound="Exact. A byte that has the bit of a NaN is unspecified.",
    constraints=("x has rank 1, and size divides the number of bytes.",),
    boundaries={"x": (0,)},
    example=Example(([-1, 2, 0, 4, 5, 6, 7, -8, 9],), {"size": 1}),
)
def sign_bits_pack(x: Array, *, size: int) -> Estimate:
    """Keep one bit for each element, which is set if it is negative, as 1-bit Adam does.

    The first element has the highest bit of its byte. -0 is not negative. The bits that are left
    over in the last byte are set.
    """
    packed, unknown = ~np.packbits(~(x < 0)), np.packbits(np.isnan(x)) != 0
    return Estimate(packed.reshape(size, -1), unspecified=unknown.reshape(size, -1))


def _unpacked_shapes(mask: Spec, *, output_shape: Sequence[int]) -> list[Shape]:
    shape = result_shape(output_shape)
    check_mask(mask, bytes_for(math.prod(shape)))
    return [shape]


def _unpacked_calls(shape: Shape) -> Iterator[Sample]:
    needed = bytes_for(math.prod(shape))
    for spare in (0, 5):
        yield Sample(((needed + spare,),), {"output_shape": shape})


@operator(
    Input("mask", "A bit for each element of out.", domain=(0, 255)),
    outputs=(Output("out"),),
    signatures=signatures("uint8 -> T", T=(*FLOATS, "float64", *SIGNED, "uint8", "bool")),
    shapes=_unpacked_shapes,
    arrange=_unpacked_calls,
    family="logical",
    attrs=(Attr("output_shape", "ints", None, "The shape of out."),),
    formula="element 8 * i + j of out = bit j of mask[i]",
    bound="Exact.",
    constraints=("mask has enough bits. It may have more.",),
    ignored=("mask_aliases_out",),
    example=Example(([5],), {"output_shape": (2, 2)}),
)
def bernoulli_mask(mask: Array, *, output_shape: Shape, call: Call) -> Array:
    """Turn each bit of a mask into 0 or 1, from the lowest bit of each byte up.

    It draws nothing: it is the last step of CANN's Bernoulli sampler. The result is float32, unless
    another dtype is asked for.
    """
    return widen(round_to(bits_of(mask, output_shape), call.outputs[0].dtype))
