"""The largest element of each window, and where it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.naming import named
from opref._families.taps import Taps, first_maxima, holds_places, sizes_of, window_maxima
from opref._operator import Operator
from opref._ops.pooling import _geometry as geometry
from opref._ops.pooling._numbering import NUMBERING, in_each_image, renumbered
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Output,
    Shape,
    Variant,
    operator,
    signatures,
)

_DTYPES = (*FLOATS, "int8", "uint8")
_Y = Output("y", "The maxima.")
_INDICES = Output("indices", "Where each maximum is, by default in its channel's flattened image.")
_EDGES = """A NaN in a window is its result, and a zero may have either sign. The padding never
wins. A dilated window that misses the image altogether has an unspecified result."""
_TIES = """Among equal maxima, and among NaNs, any index passes: kernels differ in which they
take. Called, the reference gives the first."""
_FOUND = "y[i] = max(x[p])\nindices[i] = any p with x[p] == y[i]"
_SKIPS_NAN = "A window that holds a NaN may give anything, as when a kernel only compares."


def attributes(rank: int) -> tuple[Attr, ...]:
    return *geometry.attributes(rank), windows.dilation(rank), geometry.CEIL_MODE


def maxima_of(x: Array, taps: Sequence[Taps], *, keeps_nan: bool = True) -> Estimate:
    y = window_maxima(x, taps)
    missed = sizes_of([each.inside for each in taps]) == 0
    return Estimate(y, signed_zero=False, unspecified=missed if keeps_nan else missed | (y != y))


def with_indices(
    x: Array, taps: Sequence[Taps], call: Call, *, keeps_nan: bool = True
) -> tuple[Estimate, Estimate]:
    y, places = maxima_of(x, taps, keeps_nan=keeps_nan), first_maxima(x, taps)
    numbering = call.attrs.get("numbering", "image")
    if call.observed and [got.shape for got in call.observed[1:]] == [places.shape]:
        got = in_each_image(call.observed[1], x.shape[2:], numbering)
        inside = holds_places(got, taps)
        planes = len(x) * x.shape[1], -1
        at = np.where(inside, got, 0).reshape(planes)
        there = np.take_along_axis(x.reshape(planes), at, 1).reshape(got.shape)
        places = np.where(inside & ((there == y.value) | (there != there)), got, places)
    return y, Estimate(renumbered(places, x.shape[2:], numbering), unspecified=y.unspecified)


def _example(rank: int, name: str, size: int) -> Example:
    x = np.reshape([1, 5, 2, -3, -4, -1], (*[1] * (rank + 1), 6))
    return Example((x,), {name: (*[1] * (rank - 1), size)})


def _max_pool(rank: int) -> Operator:
    def any_at_nan(x: Array, **attrs: Any) -> Estimate:
        return maxima_of(x, geometry.taps_of(x.shape[2:], attrs), keeps_nan=False)

    @operator(
        windows.X,
        outputs=[_Y],
        signatures=signatures("T -> T", T=_DTYPES),
        shapes=lambda x, **attrs: [geometry.result_shape(x, (rank,), attrs)],
        sliding=geometry.sliding((rank,), geometry.LARGEST[rank]),
        family="pooling",
        attrs=attributes(rank),
        formula=f"{geometry.PLACES}\ny[i] = max(x[p])",
        constraints=geometry.CONSTRAINTS,
        refusals=geometry.REFUSALS,
        variants=(Variant("any_at_nan", _SKIPS_NAN, any_at_nan),),
        example=_example(rank, "kernel_size", 2),
        reduces=geometry.over_the_image,
    )
    @named(
        f"max_pool{rank}d",
        f"Take the largest element of each window on {windows.AXES[rank]}.\n\n{_EDGES}",
    )
    def max_pool(x: Array, **attrs: Any) -> Estimate:
        return maxima_of(x, geometry.taps_of(x.shape[2:], attrs))

    return max_pool


def _indices_any_at_nan(x: Array, *, call: Call, **attrs: Any) -> tuple[Estimate, Estimate]:
    return with_indices(x, geometry.taps_of(x.shape[2:], attrs), call, keeps_nan=False)


@operator(
    windows.X,
    outputs=[_Y, _INDICES],
    signatures=signatures("T -> T int64", T=_DTYPES),
    shapes=lambda x, **attrs: [geometry.result_shape(x, geometry.ANY_RANK, attrs)] * 2,
    sliding=geometry.sliding(geometry.ANY_RANK, 4099),
    family="pooling",
    attrs=(*attributes(2), NUMBERING),
    formula=f"{geometry.PLACES}\n{_FOUND}",
    constraints=geometry.CONSTRAINTS,
    refusals=geometry.REFUSALS,
    variants=(Variant("any_at_nan", _SKIPS_NAN, _indices_any_at_nan),),
    example=_example(2, "kernel_size", 2),
    reduces=geometry.over_the_image,
    joint=True,
)
@named(
    "max_pool_with_indices",
    f"Find the largest element of each window on one to three axes.\n\n{_EDGES}\n\n{_TIES}",
)
def max_pool_with_indices(x: Array, *, call: Call, **attrs: Any) -> tuple[Estimate, Estimate]:
    return with_indices(x, geometry.taps_of(x.shape[2:], attrs), call)


def _adaptive(rank: int) -> Operator:
    @operator(
        windows.X,
        outputs=[_Y, _INDICES],
        signatures=signatures("T -> T I", I=("int64", "int32"), T=FLOATS),
        shapes=lambda x, *, output_size: [geometry.adaptive_shape(x, rank, output_size)] * 2,
        sliding=geometry.adaptive_sliding(rank, 4099),
        family="pooling",
        attrs=(geometry.OUTPUT_SIZE,),
        ignored=("indices_dtype",),
        formula=f"{geometry.ADAPTIVE_PLACES}\n{_FOUND}",
        constraints=geometry.ADAPTIVE_CONSTRAINTS,
        refusals=geometry.ADAPTIVE_REFUSALS,
        example=_example(rank, "output_size", 4),
        reduces=geometry.over_the_image,
        joint=True,
    )
    @named(
        f"adaptive_max_pool{rank}d",
        f"Find the maxima of a given number of windows on {windows.AXES[rank]}.\n\n"
        "Windows overlap where their number does not divide the length. A NaN in a window is its "
        f"result, and a zero may have either sign.\n\n{_TIES}",
    )
    def adaptive(x: Array, *, output_size: Shape, call: Call) -> tuple[Estimate, Estimate]:
        return with_indices(x, geometry.adaptive_taps(x.shape[2:], output_size), call)

    return adaptive


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive, (1, 2, 3))
