"""Where in the source each pixel of a resized image lies."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from opref.declare import Array, Refused, Shape
from opref.dtypes import round_to
from opref.spec import Attrs

CROP = "tf_crop_and_resize"
CONVENTIONS = (
    *("half_pixel", "asymmetric", "align_corners"),
    *("pytorch_half_pixel", "half_pixel_symmetric", CROP),
)
_ROUNDINGS = 4  # of the scale, its reciprocal, the product and the last sum
_MOST_EXACT = 2**21  # pixels, whose halves and quarters float32 holds


@dataclass(frozen=True)
class ResizedAxis:
    """One axis, which goes from `length` to `count` pixels. `roi` is the part that a crop keeps."""

    axis: int
    length: int
    count: int
    scale: Fraction
    roi: tuple[float, float]

    def coordinates(self, convention: str, roundoff: float) -> tuple[Array, Array]:
        """That of each result, and how far a kernel's may be from it."""
        i: Array = np.arange(self.count, dtype=np.longdouble)
        last, steps = self.length - 1, max(self.count - 1, 1)
        if convention == CROP:
            start, end = map(np.longdouble, self.roi)
            share = i / steps if self.count > 1 else i + 0.5
            terms: Array = abs(start) * last + 2 * share * (abs(start) + abs(end)) * last
            return (start + share * (end - start)) * last, _ROUNDINGS * roundoff * terms
        if convention == "pytorch_half_pixel" and self.count == 1:
            return i, i
        step = Fraction(last, steps) if convention == "align_corners" else 1 / self.scale
        half = 0.5 * ("half_pixel" in convention)
        # Multiplied first, so that a coordinate which is a whole or a half comes out as one.
        terms = (i + half) * step.numerator / step.denominator
        centres: Array = terms - half
        is_exact = _is_power_of_two(step)
        if convention == "half_pixel_symmetric" and (rest := self.length - self.count * step):
            centres = centres + np.longdouble(rest.numerator) / rest.denominator / 2
            terms, is_exact = terms + self.length, False
        is_exact = is_exact and max(self.length, self.count) < _MOST_EXACT
        return centres, (0 if is_exact else _ROUNDINGS * roundoff) * (terms + half)


def resized_axes(shape: Shape, attrs: Attrs) -> list[ResizedAxis]:
    sizes, scales, roi = attrs["sizes"], attrs["scales"], attrs["roi"] or (0.0, 1.0)
    if bool(sizes) == bool(scales):
        raise Refused("resize needs either sizes or scales")
    axes = _axes(len(shape), len(sizes or scales), attrs["axes"])
    lengths = [shape[axis] for axis in axes]
    if 0 in lengths:
        raise Refused(f"x is {shape}, but an empty axis cannot be resized")
    if len(roi) not in (2, 2 * len(axes)):
        raise Refused(f"roi has {len(roi)} values, but takes 2 or {2 * len(axes)}")
    if scales:
        ratios = list(map(Fraction, scales))
        products = round_to(np.multiply(lengths, scales), "float32")
        if not products.max() < 2**62:
            raise Refused(f"the scales {scales} are too large")
        counts = list(map(int, products))
    else:
        ratios = list(map(Fraction, sizes, lengths))
        if choose := {"not_larger": min, "not_smaller": max}.get(attrs["keep_aspect_ratio_policy"]):
            ratios = [choose(ratios)] * len(axes)
        counts = [math.floor(r * n + Fraction(1, 2)) for r, n in zip(ratios, lengths, strict=True)]
    if 0 in counts:
        raise Refused(f"the lengths {tuple(lengths)} would become {tuple(counts)}, which is empty")
    ends = zip(roi[: len(roi) // 2], roi[len(roi) // 2 :], strict=True)
    parts = list(ends) * (2 * len(axes) // len(roi))
    return list(map(ResizedAxis, axes, lengths, counts, ratios, parts))


def _axes(rank: int, count: int, listed: Shape) -> list[int]:
    if count > rank or len(listed) not in (0, count):
        raise Refused(f"{count} lengths do not fit x, of rank {rank}, and the axes {listed}")
    axes = [axis % rank for axis in listed or range(-count, 0) if -rank <= axis < rank]
    if len(set(axes)) < count:
        raise Refused(f"the axes {listed} must be different ones of a tensor of rank {rank}")
    return axes


def _is_power_of_two(ratio: Fraction) -> bool:
    """Then it and its reciprocal are exact, and so is a kernel that multiplies or divides."""
    return (ratio.numerator * ratio.denominator).bit_count() <= 1
