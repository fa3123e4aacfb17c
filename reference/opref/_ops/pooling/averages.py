"""The mean of each window."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.naming import named
from opref._families.plain import plain
from opref._operator import Operator
from opref._ops.pooling import _geometry as geometry
from opref._ops.pooling import _means
from opref._ops.pooling._layout import UNBATCHED, ImageAxes
from opref._ops.pooling._means import Means
from opref.declare import FLOATS, Attr, Example, Output, Shape, Spec, signatures

_Y = Output("y", "The means.")
_DIVISOR = """The divisor counts the elements of a window that lie in the image, and with
count_include_pad those in the padding. What ceil_mode lets hang past the padding never counts.
A result whose divisor is 0 is unspecified. ONNX leaves the padding out by default."""
_DATA_FORMAT = Attr(
    "data_format",
    "str",
    "NCDHW",
    "Where the shapes have the channels. CANN's default is the other.",
    choices=("NCDHW", "NDHWC"),
)


def _example(rank: int, name: str, size: int, **attrs: Any) -> Example:
    x = np.reshape([1, 2, 3, 4, 8], (*[1] * (rank + 1), 5))
    return Example((x,), {name: (*[1] * (rank - 1), size), **attrs})


def _avg_pool(rank: int) -> Operator:
    @plain(
        windows.X,
        outputs=[_Y],
        signatures=signatures("T -> T", T=FLOATS),
        shapes=lambda x, **attrs: [geometry.result_shape(x, (rank,), attrs)],
        sliding=geometry.sliding((rank,), geometry.LARGEST[rank], count_include_pad=False),
        family="pooling",
        attrs=_means.attributes(rank),
        formula=f"{geometry.PLACES}\n{_means.DIVISOR}\ny[i] = sum(x[p]) / divisor",
        constraints=geometry.CONSTRAINTS,
        refusals=_means.REFUSALS,
        example=_example(rank, "kernel_size", 2, ceil_mode=True),
        reduces=geometry.over_the_image,
    )
    @named(f"avg_pool{rank}d", f"Average each window on {windows.AXES[rank]}.\n\n{_DIVISOR}")
    def avg_pool(x: Any, **attrs: Any) -> Any:
        return Means.sliding(x.shape[2:], attrs).of(x)

    return avg_pool


def _adaptive(rank: int, more: Sequence[Attr] = ()) -> Operator:
    def shapes(x: Spec, *, output_size: Shape, data_format: str = "") -> list[Shape]:
        layout = ImageAxes.of(x.shape, rank, data_format)
        return [layout.stored(geometry.adaptive_shape(layout.spec(x), rank, output_size))]

    @plain(
        windows.X,
        outputs=[_Y],
        signatures=signatures("T -> T", T=FLOATS),
        shapes=shapes,
        sliding=geometry.adaptive_sliding(rank, geometry.LARGEST[rank]),
        family="pooling",
        attrs=(geometry.OUTPUT_SIZE, *more),
        formula=f"{geometry.ADAPTIVE_PLACES}\ny[i] = mean of x[p]",
        constraints=(*geometry.ADAPTIVE_CONSTRAINTS, UNBATCHED),
        refusals=geometry.ADAPTIVE_REFUSALS,
        example=_example(rank, "output_size", 2),
        reduces=geometry.over_the_image,
    )
    @named(
        f"adaptive_avg_pool{rank}d",
        f"Average a given number of windows on {windows.AXES[rank]}.\n\n"
        "Windows overlap where their number does not divide the length. With an output_size of "
        "1, it is the global average.",
    )
    def adaptive(x: Any, *, output_size: Shape, data_format: str = "") -> Any:
        layout = ImageAxes.of(x.shape, rank, data_format)
        x = layout.usual(x)
        return layout.restored(Means.adaptive(x.shape[2:], output_size).of(x))

    return adaptive


avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d = map(_adaptive, (1, 2))
adaptive_avg_pool3d = _adaptive(3, [_DATA_FORMAT])
