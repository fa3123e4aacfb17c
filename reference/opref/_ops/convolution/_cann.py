"""How CANN's convolution kernels spell a layer, and its translation to that of conv2d."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from opref._families import windows
from opref._families.cube import lowered
from opref._families.windows import axes_of
from opref._ops.convolution import _geometry as geometry
from opref.declare import Attr, Form, Refusal, Refused, Sample, Shape, Spec
from opref.dimensions import Layer, Sizes, Sliding
from opref.spec import Attrs

CONSTRAINTS = (
    "With the channels first, the filter is (groups * M, C, ...) for an image of groups * C "
    "channels. With the channels last, it is (..., C, groups * M).",
    "strides and dilations have a value for each axis of x, which is 1 for the batch and the "
    "channels. pads has the start and the end of one axis after another.",
    windows.IMAGES,
)
REFUSALS = (
    *(windows.at_least(name, least) for name, least in (("strides", 1), ("dilations", 1))),
    windows.at_least("pads", 0),
    Refusal("groups < 1", lambda attrs: attrs["groups"] < 1, {"groups": 0}),
)
PLACE = "p = i * strides + k * dilations - pads\n"
OFFSET_X = Attr("offset_x", "int", 0, "The value of the padding.", samples=(3,))
PAD_MODE = Attr(
    "pad_mode",
    "str",
    "SPECIFIC",
    "SPECIFIC reads pads, and VALID has none. The others keep one result for each stride, with an "
    "odd element of padding at the end, or for SAME_LOWER at the start.",
    ("SPECIFIC", "VALID", "SAME", "SAME_UPPER", "SAME_LOWER"),
)
_FORMATS = {2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_LONGEST = 1025


def attributes(rank: int, *, backward: bool = False) -> tuple[Attr, ...]:
    """The probes' lists are for the channels first, and `Spelled` moves them."""

    def steps(*each: int) -> Shape:
        return (1, 1, *each[-rank:])

    ones, pads = steps(1, 1, 1), ((1,) * 2 * rank, (1, 0, 2, 1, 0, 2)[-2 * rank :])
    return (
        Attr(
            "strides",
            "ints",
            None,
            "The step from one window to the next.",
            samples=(ones, steps(2, 2, 2), steps(2, 3, 1)),
        ),
        Attr(
            "pads",
            "ints",
            None if backward else (0,) * 2 * rank,
            "How much lies around the image.",
            samples=pads,
        ),
        Attr(
            "dilations",
            "ints",
            ones,
            "The step from one element of a window to the next.",
            samples=(steps(2, 2, 2), steps(2, 1, 3)),
        ),
        geometry.GROUPS,
        Attr("data_format", "str", _FORMATS[rank][backward], "The order of axes.", _FORMATS[rank]),
    )


@dataclass(frozen=True)
class Spelling:
    """A call's attributes, with the orders of axes that they imply."""

    attrs: Attrs

    @property
    def rank(self) -> int:
        return len(self.attrs["data_format"]) - 2

    @property
    def image_axes(self) -> Shape:
        """For each axis of conv2d's image, where the call has it."""
        last = self.rank + 1
        return (0, last, *range(1, last)) if self._is_last else tuple(range(last + 1))

    @property
    def filter_axes(self) -> Shape:
        last = self.rank + 1
        return (last, last - 1, *range(self.rank)) if self._is_last else tuple(range(last + 1))

    def image(self, name: str, x: Spec) -> Spec:
        return self._reordered(name, x, self.image_axes)

    def filter(self, name: str, x: Spec) -> Spec:
        return self._reordered(name, x, self.filter_axes)

    def operands(self, image: Any, filters: Any) -> tuple[Any, Any]:
        return self.operand(image, self.image_axes), self.operand(filters, self.filter_axes)

    def operand(self, x: Any, axes: Shape) -> Any:
        return lowered(x, hf32=self.attrs.get("enable_hf32", False)).transpose(axes)

    def steps(self, image: Shape, window: Shape) -> dict[str, Any]:
        """The attributes of conv2d, for an image and a window of these lengths."""
        found = {"stride": self.per_axis("strides"), "dilation": self.per_axis("dilations")}
        pads, mode = self.attrs["pads"], self.attrs.get("pad_mode", "SPECIFIC")
        if len(pads) != 2 * self.rank:
            raise Refused(f"pads has {len(pads)} values, but takes {2 * self.rank}")
        padding = (*pads[::2], *pads[1::2]) if mode == "SPECIFIC" else (0,)
        if mode.startswith("SAME"):
            pairs = zip(axes_of(window, found), image, strict=True)
            totals = [max(axis.covered(math.ceil(n / axis.stride)) - n, 0) for axis, n in pairs]
            starts = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
            padding = (*starts, *(n - start for n, start in zip(totals, starts, strict=True)))
        return {**found, "padding": padding, "groups": self.attrs["groups"]}

    def per_axis(self, name: str, neutral: int = 1) -> Shape:
        values = self.attrs[name]
        if len(values) != self.rank + 2:
            raise Refused(f"{name} has {len(values)} values, but takes {self.rank + 2}")
        batch, channels, *rest = (values[axis] for axis in self.image_axes)
        if (batch, channels) != (neutral, neutral):
            raise Refused(f"{name} is {values}, but must be {neutral} for the batch and channels")
        return tuple(rest)

    def result_shape(self, x: Spec, filters: Spec, bias: Spec | None) -> Shape:
        """Of a forward convolution, with the channels first."""
        x, filters = self.image("x", x), self.filter("filter", filters)
        steps = self.steps(x.shape[2:], filters.shape[2:])
        return geometry.result_shape(x, filters, bias, (self.rank,), steps)

    def correlated(self, x: Any, filters: Any) -> Any:
        """The sums of a forward convolution, with the channels first. Integers stay exact."""
        x, filters = self.operands(x, filters)
        if x.dtype.kind == "i":
            x, filters = x.astype(np.int64), filters.astype(np.int64)
        steps = self.steps(x.shape[2:], filters.shape[2:])
        if fill := self.attrs["offset_x"]:
            ends = [(axis.before, axis.after) for axis in axes_of(filters.shape[2:], steps)]
            x, steps["padding"] = np.pad(x, [(0, 0), (0, 0), *ends], constant_values=fill), (0,)
        return geometry.forward(geometry.columns_of(x.shape, filters.shape, steps), x, filters)

    def restored(self, y: Any) -> Any:
        """An image with the channels first, in the call's order."""
        return y.transpose(inverse(self.image_axes))

    @property
    def _is_last(self) -> bool:
        return bool(self.attrs["data_format"].endswith("C"))

    def _reordered(self, name: str, x: Spec, axes: Shape) -> Spec:
        if len(x.shape) != len(axes):
            raise Refused(f"{name} is {x.shape}, but must have rank {len(axes)}")
        return Spec(tuple(x.shape[axis] for axis in axes), x.dtype)


def inverse(axes: Shape) -> Shape:
    return tuple(map(axes.index, range(len(axes))))


def placed(shape: Shape, axes: Shape) -> Shape:
    """A shape of conv2d's, in the call's order."""
    return tuple(shape[axis] for axis in inverse(axes))


@dataclass(frozen=True, kw_only=True)
class _Told(Form):
    """A form whose const `input` holds the shape that the form `whole` has in its place."""

    whole: Form
    input: tuple[str, int]

    def sample(self, sizes: Sizes) -> Sample:
        name, position = self.input
        return replace(
            super().sample(sizes), values={name: self.whole.sample(sizes).shapes[position]}
        )


@dataclass(frozen=True)
class Spelled(Sliding):
    """Makes a layer with the channels first, and then moves them if data_format says so.

    Attributes:
        filters: The position of the input that is a filter.
        sizes: For a const input that holds a shape, its name and its place in `shapes`.
    """

    filters: int = 1
    sizes: tuple[str, int] | None = None

    def sample(self, layer: Layer) -> Sample:
        attrs = self.fit(layer).attrs
        first, spelling = super().sample(layer), Spelling(attrs)
        shapes = list(first.shapes)
        for i, shape in enumerate(shapes):
            if isinstance(shape, tuple) and len(shape) > 2:
                axes = spelling.filter_axes if i == self.filters else spelling.image_axes
                shapes[i] = placed(shape, axes)
        values: dict[str, Any] = {}
        if self.sizes:
            name, position = self.sizes
            values[name], shapes[position] = shapes[position], (spelling.rank + 2,)
        lists = attrs.keys() & {"strides", "dilations", "output_padding"}
        moved = {name: placed(attrs[name], spelling.image_axes) for name in lists}
        return Sample(tuple(shapes), {**attrs, **moved}, values)

    def forms(self) -> Iterator[Form]:
        for form in super().forms():
            if self.sizes is None:
                yield form
                continue
            entries = form.shapes.split(", ")
            entries[self.sizes[1]] = str(self.ranks[0] + 2)
            own = {field.name: getattr(form, field.name) for field in fields(form)}
            own["shapes"] = ", ".join(entries)
            yield _Told(**own, whole=form, input=self.sizes)


def sliding(shapes: str, rank: int, **more: Any) -> Spelled:
    def defaults(attrs: Mapping[str, Any]) -> dict[str, Any]:
        ones = (1,) * (rank + 2)
        return {"strides": ones, "pads": (0,) * 2 * rank, "data_format": _FORMATS[rank][0], **attrs}

    def fit(layer: Layer) -> Layer:
        attrs = defaults(layer.attrs)
        first = {"dilations": (1,) * (rank + 2), "groups": 1, **attrs}
        spelling = Spelling(first | {"data_format": _FORMATS[rank][0]})
        steps = spelling.steps(layer.image, layer.window)
        return replace(windows.holding(layer, axes_of(layer.window, steps)), attrs=attrs)

    usual, doubled = defaults({"pads": (1,) * 2 * rank}), (1, 1, *[2] * rank)
    others = (
        {"strides": doubled, "dilations": doubled, "data_format": _FORMATS[rank][1]},
        {**usual, "groups": 1},
    )
    return Spelled(shapes, (rank,), fit, usual, others, _LONGEST, **more)
