"""Where windows lie on an image, and the attributes that say so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opref.dimensions import Layer
from opref.dtypes import Shape
from opref.spec import Attr, Attrs, Input, Refusal, Refused, Spec

LISTS = "A list has one value for all axes, or one for each. padding may have two for each."
IMAGES = "Only the batch may be empty."
AXES = {1: "one axis", 2: "two axes", 3: "three axes"}
X = Input("x", "The images: the batch, the channels, and then their axes.")


@dataclass(frozen=True)
class Axis:
    """The windows along one axis of an image, which has padding `before` and `after` it."""

    window: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.window - 1) + 1

    def count(self, length: int, *, ceil_mode: bool = False) -> int:
        """How many windows there are. One that `ceil_mode` adds must start before the padding."""
        room = length + self.before + self.after - self.span
        if not ceil_mode:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < length + self.before)

    def covered(self, count: int) -> int:
        """The shortest image that has so many windows."""
        return (count - 1) * self.stride + self.span - self.before - self.after


def per_axis(name: str, values: Sequence[int], rank: int, *, ends: int = 1) -> Shape:
    """A list with a value for each axis, or with `ends=2` for each end of each."""
    lengths = sorted({1, rank, ends * rank})
    if len(values) not in lengths:
        allowed = " or ".join(map(str, lengths))
        raise Refused(f"{name} has {len(values)} values, but for {rank} axes it takes {allowed}")
    return tuple(values) * (ends * rank // len(values))


def axes_of(window: Shape, attrs: Attrs) -> list[Axis]:
    """From the attributes that are there. An empty `stride` is the window, as a pool has it."""
    rank = len(window)
    strides = per_axis("stride", attrs.get("stride", (1,)) or window, rank)
    dilations = per_axis("dilation", attrs.get("dilation", (1,)), rank)
    padding = per_axis("padding", attrs.get("padding", (0,)), rank, ends=2)
    each = zip(window, strides, dilations, padding[:rank], padding[rank:], strict=True)
    return [Axis(*numbers) for numbers in each]


def counts(image: Shape, axes: Sequence[Axis], *, ceil_mode: bool = False) -> Shape:
    found = tuple(axis.count(n, ceil_mode=ceil_mode) for n, axis in zip(image, axes, strict=True))
    if min(found) < 1:
        spans = tuple(axis.span for axis in axes)
        raise Refused(f"a window spans {spans}, which is more than the image {image} with padding")
    return found


def image_of(name: str, x: Spec, ranks: Sequence[int]) -> Shape:
    """The lengths after the batch and the channels."""
    if len(x.shape) - 2 not in ranks:
        allowed = " or ".join(str(rank + 2) for rank in sorted(ranks))
        raise Refused(f"{name} is {x.shape}, but must have rank {allowed}")
    if 0 in x.shape[1:]:
        raise Refused(f"{name} is {x.shape}, but only its batch may be empty")
    return x.shape[2:]


def check_shape(name: str, x: Spec | None, shape: Shape) -> None:
    if x is not None and x.shape != shape:
        raise Refused(f"{name} is {x.shape}, but must be {shape}")


def holding(layer: Layer, axes: Sequence[Axis]) -> Layer:
    """The layer with an image that has room for a window, and with its count of windows."""
    image = tuple(max(n, axis.covered(1)) for n, axis in zip(layer.image, axes, strict=True))
    result = counts(image, axes, ceil_mode=layer.attrs.get("ceil_mode", False))
    return replace(layer, image=image, result=result)


def stride(rank: int, default: Shape = (1,)) -> Attr:
    doc = "The step from one window to the next."
    if not default:
        doc += " By default it is kernel_size."
    samples = ((2,), (1,), (3,), (2, 3, 1)[-rank:])
    return Attr("stride", "ints", default, doc, samples=samples)


def padding(rank: int) -> Attr:
    doc = "How much lies around the image. With two values for each axis, all the starts are first."
    uneven = ((0,) * rank + (1,) * rank, (1, 2, 0)[-rank:] + (0, 1, 2)[-rank:])
    return Attr("padding", "ints", (0,), doc, samples=((1,), (2,), (1, 0, 2)[-rank:], *uneven))


def dilation(rank: int) -> Attr:
    doc = "The step from one element of a window to the next."
    return Attr("dilation", "ints", (1,), doc, samples=((2,), (2, 1, 3)[-rank:]))


def at_least(name: str, least: int) -> Refusal:
    """For a list of integers."""
    return Refusal(
        f"{name} < {least}",
        lambda attrs: min(attrs[name], default=least) < least,
        {name: least - 1},
    )


STEPS = (at_least("stride", 1), at_least("padding", 0), at_least("dilation", 1))
