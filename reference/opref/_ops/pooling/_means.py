"""The means of windows, and their gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from opref._families import windows
from opref._families.linear_maps import sums
from opref._families.marks import unspecified
from opref._families.taps import Taps, most_terms, sizes_of, window_sums
from opref._ops.pooling import _geometry as geometry
from opref.declare import Array, Attr, Refusal, Shape
from opref.spec import Attrs

DIVISOR = "divisor = divisor_override if divisor_override > 0, else the number of those p"
REFUSALS = (
    *geometry.REFUSALS,
    Refusal("divisor_override < 0", lambda a: a["divisor_override"] < 0, {"divisor_override": -1}),
)


def attributes(rank: int) -> tuple[Attr, ...]:
    return (
        *geometry.attributes(rank),
        geometry.CEIL_MODE,
        Attr("count_include_pad", "bool", True, "Whether the padding counts in the divisor."),
        Attr("divisor_override", "int", 0, "The divisor of every window, unless 0.", samples=(5,)),
        windows.dilation(rank),
    )


@dataclass(frozen=True)
class Means:
    taps: Sequence[Taps]
    divisors: Array | int

    @classmethod
    def sliding(cls, image: Shape, attrs: Attrs) -> Self:
        taps = geometry.taps_of(image, attrs)
        if attrs["divisor_override"]:
            return cls(taps, attrs["divisor_override"])
        pairs = zip(taps, geometry.pool_axes(len(image), attrs), strict=True)
        padded = [each.at < each.length + axis.after for each, axis in pairs]
        counted = padded if attrs["count_include_pad"] else [each.inside for each in taps]
        return cls(taps, sizes_of(counted))

    @classmethod
    def adaptive(cls, image: Shape, output_size: Shape) -> Self:
        taps = geometry.adaptive_taps(image, output_size)
        return cls(taps, sizes_of([each.inside for each in taps]))

    def of(self, x: Any) -> Any:
        divisors = np.maximum(self.divisors, 1)
        terms = most_terms(self.taps)
        y = sums(lambda a: window_sums(a, self.taps) / divisors, x, terms, weighted=True)
        return unspecified(y, self.divisors == 0)

    def gradient(self, grad: Any) -> Any:
        readers, divisors = [each.inverted() for each in self.taps], np.maximum(self.divisors, 1)
        return sums(
            lambda g: window_sums(g / divisors, readers), grad, most_terms(readers), weighted=True
        )
