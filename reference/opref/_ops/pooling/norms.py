"""The norm of each window."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.linear_maps import sums
from opref._families.plain import plain
from opref._families.taps import Taps, most_terms, window_sums
from opref._ops.pooling import _geometry as geometry
from opref.declare import FLOATS, Attr, Example, Input, Output, Refusal, Shape, Spec, signatures
from opref.dimensions import Sliding

_X = Input("x", "The images: the batch, the channels, and then one to three axes.")
_P = Attr("p", "float", 2.0, "The order of the norm.", samples=(1.0, 3.0))
_ORDER = Refusal(
    "a p that is not positive and finite", lambda a: not 0 < a["p"] < math.inf, {"p": 0}
)


def _norms(x: Any, taps: Sequence[Taps], p: float) -> Any:
    total = sums(lambda powers: window_sums(powers, taps), np.abs(x) ** p, most_terms(taps))
    return total ** (1 / p)


@plain(
    _X,
    outputs=[Output("y", "The norms.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=lambda x, **attrs: [geometry.result_shape(x, geometry.ANY_RANK, attrs)],
    sliding=geometry.sliding(geometry.ANY_RANK, 257, p=3.0),
    family="pooling",
    attrs=(*geometry.attributes(2), geometry.CEIL_MODE, windows.dilation(2), _P),
    formula=(
        "q = i * stride + k * dilation - padding, for k in range(kernel_size)\n"
        "y[i] = sum(abs(x[q]) ** p) ** (1 / p)"
    ),
    constraints=geometry.CONSTRAINTS,
    refusals=(*geometry.REFUSALS, _ORDER),
    example=Example(([[[3, -4, 5, 12]]],), {"kernel_size": (2,)}),
    reduces=geometry.over_the_image,
)
def lp_pool(x: Any, *, p: float, **attrs: Any) -> Any:
    """Take the norm of each window on one to three axes.

    The padding adds nothing. PyTorch's functions of this name take no magnitudes, and so agree
    only for an even order.
    """
    return _norms(x, geometry.taps_of(x.shape[2:], attrs), p)


def _global_shapes(x: Spec, *, p: float) -> list[Shape]:
    return [(*x.shape[:2], *(1 for _ in windows.image_of("x", x, geometry.ANY_RANK)))]


@plain(
    _X,
    outputs=[Output("y", "The norms, with axes of length 1.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_global_shapes,
    sliding=Sliding("N C {image}", geometry.ANY_RANK, lambda layer: layer, largest=1025),
    family="pooling",
    attrs=(_P,),
    formula="y = sum(abs(x) ** p) ** (1 / p) for each sample and channel",
    constraints=(windows.IMAGES,),
    refusals=(_ORDER,),
    example=Example(([[[3, -4], [5, 12]]],)),
    reduces=geometry.over_the_image,
)
def global_lp_pool(x: Any, *, p: float) -> Any:
    """Take the norm of each channel's whole image."""
    return _norms(x, geometry.adaptive_taps(x.shape[2:], (1,)), p)
