"""What all pools share: their attributes, their shapes and their windows."""

from collections.abc import Mapping
from dataclasses import replace

from opref._families import windows
from opref._families.taps import Taps
from opref._families.windows import Axis, axes_of, counts, image_of, per_axis
from opref.declare import Attr, Call, Refused, Shape, Spec
from opref.dimensions import Layer, Sliding
from opref.spec import Attrs

# The 2-d forms, which share their kernels with the others, take each dimension furthest.
LARGEST = {1: 4099, 2: None, 3: None}
ANY_RANK = (2, 1, 3)

KERNEL_SIZE = Attr("kernel_size", "ints", None, "The window's lengths.", samples=((2,), (5,)))
CEIL_MODE = Attr(
    "ceil_mode",
    "bool",
    False,
    "Adds a last window that hangs past the padding, unless it would start after the image.",
)
OUTPUT_SIZE = Attr("output_size", "ints", None, "The result's lengths.", samples=((1,), (7,)))
REFUSALS = (windows.at_least("kernel_size", 1), *windows.STEPS)
CONSTRAINTS = (
    windows.LISTS,
    "There must be a window, and it must span more than the padding at either end.",
    windows.IMAGES,
)
ADAPTIVE_REFUSALS = (windows.at_least("output_size", 1),)
ADAPTIVE_CONSTRAINTS = ("output_size has one length, or one for each axis.", windows.IMAGES)
PLACES = "p = i * stride + k * dilation - padding, for k in range(kernel_size)"
ADAPTIVE_PLACES = (
    "n = the size of an axis of x\n"
    "p = each of range(floor(i * n / output_size), -floor(-(i + 1) * n / output_size))"
)


def attributes(rank: int) -> tuple[Attr, ...]:
    """The first three of every pool."""
    return KERNEL_SIZE, windows.stride(rank, ()), windows.padding(rank)


def pool_axes(rank: int, attrs: Attrs) -> list[Axis]:
    axes = axes_of(per_axis("kernel_size", attrs["kernel_size"], rank), {"stride": (), **attrs})
    for axis in axes:
        if (most := max(axis.before, axis.after)) >= axis.span:
            raise Refused(f"a padding of {most} would hold a whole window, which spans {axis.span}")
    return axes


def result_shape(x: Spec, ranks: Shape, attrs: Attrs) -> Shape:
    image = image_of("x", x, ranks)
    return *x.shape[:2], *counts(image, pool_axes(len(image), attrs), ceil_mode=attrs["ceil_mode"])


def taps_of(image: Shape, attrs: Attrs) -> list[Taps]:
    axes = pool_axes(len(image), attrs)
    lengths = counts(image, axes, ceil_mode=attrs["ceil_mode"])
    return list(map(Taps.sliding, axes, image, lengths))


def adaptive_shape(x: Spec, rank: int, output_size: Shape) -> Shape:
    image_of("x", x, (rank,))
    return *x.shape[:2], *per_axis("output_size", output_size, rank)


def adaptive_taps(image: Shape, output_size: Shape) -> list[Taps]:
    return list(map(Taps.adaptive, image, per_axis("output_size", output_size, len(image))))


def with_kernel_size(layer: Layer) -> Layer:
    return replace(layer, attrs={"kernel_size": layer.window, **layer.attrs})


def fit(layer: Layer) -> Layer:
    layer = with_kernel_size(layer)
    return windows.holding(layer, pool_axes(len(layer.image), layer.attrs))


def sliding(ranks: Shape, largest: int | None, **other: object) -> Sliding:
    """First a ResNet's pool, and then one with the `other` attributes that has a part window."""
    usual = {"kernel_size": (3,), "stride": (2,), "padding": (1,)}
    uneven = {"kernel_size": (2,), "dilation": (1,), "ceil_mode": True, **other}
    return Sliding("N C {image}", ranks, fit, usual, [uneven], largest)


def adaptive_sliding(rank: int, largest: int | None) -> Sliding:
    def fit_adaptive(layer: Layer) -> Layer:
        return replace(layer, attrs={"output_size": layer.window, **layer.attrs})

    usual, whole = {"output_size": (2, 3, 4)[-rank:]}, {"output_size": (1,)}
    return Sliding("N C {image}", (rank,), fit_adaptive, usual, [whole], largest)


def over_the_image(call: Call) -> Mapping[str, tuple[int, ...]]:
    """Results accumulate along the last axis as along any other, so the probes need only that."""
    x = call.inputs[0]
    assert x
    return {call.inputs.parts[0].name: (len(x.shape) - 1,)}
