"""Conversion between a plain tensor and one of CANN's blocked formats."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opref.declare import (
    FLOATS,
    INTEGERS,
    Array,
    Attr,
    Call,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)
from opref.dtypes import DTYPES

_ROWS = 16  # of a fractal
_NZ = ("FRACTAL_NZ", *(f"FRACTAL_NZ_C0_{block}" for block in (2, 4, 16, 32)))
_IMAGES, _VOLUMES = ("NCHW", "NHWC", "HWCN"), ("NCDHW", "NDHWC", "DHWCN")
_PLAIN_FORMS = {
    **dict.fromkeys(_NZ, ("ND",)),
    "NC1HWC0": _IMAGES,
    "FRACTAL_Z": _IMAGES,
    "NDC1HWC0": _VOLUMES,
    "FRACTAL_Z_3D": _VOLUMES,
}


def _layout(
    shape: Shape, plain: str, blocked: str, block: int, groups: int, places: Any
) -> tuple[Shape, tuple[Any, ...]]:
    """The stored shape, and the stored index of the element that has the index `places`."""
    if plain == "ND":
        *lead, m, n = shape if len(shape) > 1 else (1, *shape)
        *at, i, j = places if len(shape) > 1 else (0, *places)
        stored = (*lead, -(-n // block), -(-m // _ROWS), _ROWS, block)
        return stored, (*at, j // block, i // _ROWS, i % _ROWS, j % block)
    size = {"D": 1, **dict(zip(plain, shape, strict=True))}
    place = {"D": 0, **dict(zip(plain, places, strict=True))}
    if not blocked.startswith("FRACTAL"):
        size |= {"C1": -(-size["C"] // block), "C0": block}
        place |= {"C1": place["C"] // block, "C0": place["C"] % block}
        names = ["N", *(["D"] if "D" in plain else []), "C1", "H", "W", "C0"]
        return tuple(size[name] for name in names), tuple(place[name] for name in names)
    filters = size["N"] // groups
    whole = math.lcm(_ROWS // math.gcd(filters, _ROWS), block // math.gcd(size["C"], block))
    bundled = min(whole, groups)
    bundle, n = divmod(place["N"], max(bundled * filters, 1))
    c, blocks = n // max(filters, 1) * size["C"] + place["C"], -(-bundled * size["C"] // block)
    count, first = -(-groups // bundled), bundle
    for length, index in (
        (size["D"], place["D"]),
        (blocks, c // block),
        (size["H"], place["H"]),
        (size["W"], place["W"]),
    ):
        count, first = count * length, first * length + index
    stored = count, -(-bundled * filters // _ROWS), _ROWS, block
    return stored, (first, n // _ROWS, n % _ROWS, c % block)


def _stored_shape(shape: Shape, plain: str, blocked: str, block: int, groups: int) -> Shape:
    if len(shape) != len(plain) if plain != "ND" else not 1 <= len(shape) <= 6:
        raise Refused(f"a tensor in {plain} cannot have the shape {shape}")
    if groups > 1 and (not blocked.startswith("FRACTAL_Z") or shape[plain.index("N")] % groups):
        raise Refused("the attribute groups needs a FRACTAL_Z format, and must divide N")
    if block < 1 or ("_C0_" in blocked and not blocked.endswith(f"_{block}")):
        raise Refused(f"{blocked} cannot have blocks of {block}")
    return _layout(shape, plain, blocked, block, groups, (0,) * len(shape))[0]


def _shapes(
    src: Spec, *, src_format: str, dst_format: str, groups: int, dst_shape: Shape | None, **_: Any
) -> list[Shape]:
    if dst_shape is not None and min(dst_shape, default=-1) < 0:
        raise Refused(f"the attribute dst_shape cannot be {dst_shape}")
    if src_format in _PLAIN_FORMS:
        if dst_shape is None or not src.shape:
            raise Refused("a blocked tensor has axes, and needs the attribute dst_shape")
        given, due = (
            src.shape,
            _stored_shape(dst_shape, dst_format, src_format, src.shape[-1], groups),
        )
    else:
        usual = int(dst_format.partition("_C0_")[2] or max(_ROWS, 256 // DTYPES[src.dtype].bits))
        due = _stored_shape(src.shape, src_format, dst_format, (dst_shape or [usual])[-1], groups)
        given = dst_shape or due
    if given not in (due, (1, *due)):
        raise Refused(f"with this attribute dst_shape the blocked tensor is {due}, not {given}")
    return [dst_shape or due]


def _arrange(shape: Shape) -> Iterator[Sample]:
    for blocked, plains in _PLAIN_FORMS.items():
        for plain in plains if "_C0_" not in blocked else ():
            if len(shape) == len(plain) if plain != "ND" else 2 <= len(shape) <= 6:
                yield Sample((shape,), {"src_format": plain, "dst_format": blocked})
                back = {"src_format": blocked, "dst_format": plain, "dst_shape": shape}
                yield Sample((_stored_shape(shape, plain, blocked, _ROWS, 1),), back)


def _is_unknown(attrs: Any) -> bool:
    src, dst = attrs["src_format"], attrs["dst_format"]
    return src not in _PLAIN_FORMS.get(dst, ()) and dst not in _PLAIN_FORMS.get(src, ())


@operator(
    Input("src", "The tensor as it is stored, with any padding."),
    outputs=[Output("dst", "Likewise.")],
    signatures=signatures(
        "T -> T",
        T=(*FLOATS, *INTEGERS, "bool", "float8_e4m3fn", "hifloat8", "float4_e2m1", "float4_e1m2"),
    ),
    shapes=_shapes,
    arrange=_arrange,
    attrs=(
        Attr("src_format", "str", None, "Such as ND, NCHW or FRACTAL_NZ.", samples=("ND",)),
        Attr("dst_format", "str", None, "One of the two is blocked.", samples=("FRACTAL_NZ",)),
        Attr("src_subformat", "int", 0, "Reserved.", (0,)),
        Attr("dst_subformat", "int", 0, "Reserved.", (0,)),
        Attr("groups", "int", 1, "Those of a convolution's weight."),
        Attr("dst_shape", "ints", None, "A row gives it as its output's shape.", optional=True),
    ),
    refusals=(
        Refusal("two formats that do not go together", _is_unknown, {"dst_format": "NCDHW"}),
        Refusal("groups < 1", lambda a: a["groups"] < 1, {"groups": 0}),
    ),
    family="indexing",
    formula="dst = the elements of src in the other format, with zeros as padding",
    bound="Exact. The padding of src may hold anything, and must not reach dst.",
    constraints=(
        "ND goes with FRACTAL_NZ, and with the forms that name their block, as FRACTAL_NZ_C0_16.",
        "NCHW, NHWC and HWCN go with NC1HWC0 and FRACTAL_Z.",
        "NCDHW, NDHWC and DHWCN go with NDC1HWC0 and FRACTAL_Z_3D.",
        "Leaving a blocked format needs dst_shape. Entering one, its last length sets the block.",
    ),
    example=Example(
        ([[[[1, 2]], [[3, 4]], [[5, 6]]]],),
        {"src_format": "NCHW", "dst_format": "NC1HWC0", "dst_shape": (1, 2, 1, 2, 2)},
    ),
)
def trans_data(src: Array, *, call: Call, src_format: str, dst_format: str, **attrs: Any) -> Array:
    """Rearrange a tensor into one of CANN's blocked formats, or back."""
    shape, groups = call.outputs[0].shape, attrs["groups"]
    if src_format in _PLAIN_FORMS:
        places = np.indices(shape, sparse=True)
        stored, at = _layout(shape, dst_format, src_format, src.shape[-1], groups, places)
        return np.asarray(src.reshape(stored)[at])
    places = np.indices(src.shape, sparse=True)
    stored, at = _layout(src.shape, src_format, dst_format, shape[-1], groups, places)
    dst = np.zeros(stored, src.dtype)
    dst[at] = src
    return dst.reshape(shape)
