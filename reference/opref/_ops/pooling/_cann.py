"""Reads the attributes of CANN's pools, most of which are TensorFlow's, as those of the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from opref._families import windows
from opref._families.taps import Taps
from opref._families.windows import at_least, check_shape, per_axis
from opref._ops.pooling import _geometry as geometry
from opref._ops.pooling._layout import FORMATS, ImageAxes
from opref._ops.pooling._means import Means
from opref.declare import Array, Attr, Refused, Sample, Shape, Spec
from opref.dimensions import Form, Layer, Sliding
from opref.spec import Attrs

KSIZE = Attr("ksize", "ints", None, "The window's lengths.", samples=((2,), (5,)))
STRIDES = Attr(
    "strides", "ints", None, "The step from one window to the next.", samples=((2,), (1,), (3,))
)
DILATION = "The step from one element of a window to the next."
GLOBAL = Attr("global_pooling", "bool", False, "The one window is the whole image.")
DIVISOR = Attr("divisor_override", "int", 0, "The divisor of every window, unless 0.", samples=(5,))
PLACES = (
    "n = the padding before the first element\n"
    "p = i * strides + k{dilation} - n, for k in range(ksize)"
)
REFUSALS = (at_least("ksize", 1), at_least("strides", 1))
CONSTRAINTS = (
    "ksize and strides have one value, one for each axis of an image, or one for each of a batch "
    "of them, in the order of data_format. Then those of the batch and the channels are 1.",
    *geometry.CONSTRAINTS[1:],
)
_IMAGE = (4, 17, 35)
IGNORED = ("dynamic_shape",)
_MODES = (
    "VALID pads nothing. SAME pads so that a window starts at each step within the image, with an "
    "odd element at the end."
)


def padding(name: str = "padding", default: str | None = None, *, given: bool = False) -> Attr:
    """With `given`, the attribute `pads` may state the padding."""
    doc = f"{_MODES} CALCULATED heeds pads and ceil_mode." if given else _MODES
    choices = ("SAME", "VALID", *["CALCULATED"] * given)
    return Attr(name, "str", default, doc, choices=choices, samples=choices[:1])


def pads(rank: int, default: Shape | None = None, *, uneven: bool = True) -> Attr:
    doc = "The padding of each axis. With two values for each, they are its start and its end."
    samples = ((1,), (1, 0, 2)[-rank:], *[(1, 0, 0, 2, 0, 1)[: 2 * rank]] * uneven)
    return Attr("pads", "ints", default, doc, samples=samples)


def _spatial(name: str, values: Sequence[int], rank: int, layout: ImageAxes) -> Shape:
    if len(values) != rank + 2:
        return per_axis(name, values, rank)
    usual = layout.spec(Spec(tuple(values), "")).shape
    if usual[:2] != (1, 1) and name != "dilation":
        raise Refused(f"{name} is {tuple(values)}, but must be 1 for the batch and the channels")
    return usual[2:]


def _usual_attrs(image: Shape, layout: ImageAxes, attrs: Attrs) -> dict[str, Any]:
    rank, mode = len(image), attrs.get("padding_mode", attrs.get("padding", "CALCULATED"))
    window, stride, dilation = (
        _spatial(name, attrs.get(name, (1,)), rank, layout)
        for name in ("ksize", "strides", "dilation")
    )
    around, ceil_mode = (0,) * rank, False
    if attrs.get("global_pooling"):
        window = image
    elif mode == "SAME":
        each = zip(image, window, stride, dilation, strict=True)
        needs = [max((n - 1) // s * s + d * (k - 1) + 1 - n, 0) for n, k, s, d in each]
        around = (*(need // 2 for need in needs), *(need - need // 2 for need in needs))
    elif mode == "CALCULATED":
        around, ceil_mode = attrs.get("pads", (0,)), bool(attrs.get("ceil_mode"))
        paired = len(around) == 2 * rank
        around = (*around[::2], *around[1::2]) if paired else per_axis("pads", around, rank)
    return {
        "kernel_size": window,
        "stride": stride,
        "padding": around,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
        "count_include_pad": attrs.get("count_include_pad", not attrs.get("exclusive", True)),
        "divisor_override": attrs.get("divisor_override", 0),
    }


def _trimmed(taps: Sequence[Taps]) -> list[Taps]:
    """Under SAME a window may be far longer than the image, and most of its taps never in it."""
    kept = [each.inside.any(1) for each in taps]
    return [
        replace(each, at=each.at[own]) if own.any() else each
        for each, own in zip(taps, kept, strict=True)
    ]


@dataclass(frozen=True)
class Pool:
    """One call. `shape` is that of the forward input in the usual order, and `attrs` are usual."""

    layout: ImageAxes
    shape: Shape
    attrs: Attrs

    @classmethod
    def of(cls, stored: Shape, attrs: Attrs) -> Self:
        rank = len(attrs["data_format"]) - 2
        layout = ImageAxes.of(stored, rank, attrs["data_format"], needs_batch=True)
        x = layout.spec(Spec(stored, ""))
        return cls(layout, x.shape, _usual_attrs(windows.image_of("x", x, (rank,)), layout, attrs))

    @property
    def result(self) -> Shape:
        """The shape of the forward result, as it is stored."""
        ranks = (len(self.shape) - 2,)
        return self.layout.stored(geometry.result_shape(Spec(self.shape, ""), ranks, self.attrs))

    @property
    def taps(self) -> list[Taps]:
        return _trimmed(geometry.taps_of(self.shape[2:], self.attrs))

    @property
    def means(self) -> Means:
        return replace(Means.sliding(self.shape[2:], self.attrs), taps=self.taps)

    def places(self, argmax: Array, attrs: Attrs) -> Array:
        """In the usual order, each in its own image. One of another image is out of range."""
        starts, step = self._numbering(attrs)
        places, rest = np.divmod(self.layout.usual(argmax).astype(np.int64) - starts, step)
        return np.where(rest == 0, places, -1)

    def argmax(self, places: Array, attrs: Attrs) -> Array:
        """The inverse, still in the usual order."""
        starts, step = self._numbering(attrs)
        return np.asarray(starts + places * step)

    def _numbering(self, attrs: Attrs) -> tuple[Array | int, int]:
        """The index of each image's first element, and the step from one element to the next."""
        if "include_batch_in_index" not in attrs:  # as in PyTorch
            return 0, 1
        channels, size = self.shape[1], math.prod(self.shape[2:])
        sample, channel = np.indices(self.shape[:2], sparse=True)
        before = sample * channels * size * attrs["include_batch_in_index"]
        between, step = (1, channels) if self.layout.channels_last else (size, 1)
        return (before + channel * between)[..., None, None], step

    def check_results(self, **specs: Spec) -> None:
        for name, spec in specs.items():
            check_shape(name, spec, self.result)


def result_shapes(x: Spec, **attrs: Any) -> list[Shape]:
    return [Pool.of(x.shape, attrs).result]


def over_the_image(call: Any) -> dict[str, tuple[int, ...]]:
    """As `geometry.over_the_image`, wherever the channels are."""
    return {"x": (call.attrs["data_format"].index("W"),)}


@dataclass(frozen=True)
class CannSliding(Sliding):
    """Makes its calls in either data_format, with lists of the lengths that CANN's kernels take.

    Attributes:
        whole_lists: ksize and strides have a value for the batch and the channels too.
        const: The const inputs, which are the shape of the forward input or else attributes.
    """

    whole_lists: bool = True
    const: tuple[str, ...] = ()

    def sample(self, layer: Layer) -> Sample:
        layer = self.fit(layer)
        attrs = self.spelt_out(layer.attrs)
        layout = ImageAxes(attrs["data_format"].endswith("C"))
        plain = Sliding(self.shapes, self.ranks, lambda fitted: fitted).sample(layer)
        shapes = [layout.stored(s) if s and len(s) > 1 else s for s in plain.shapes]  # type: ignore[arg-type]
        attrs["orig_input_shape"] = layout.stored((layer.batch, layer.channels, *layer.image))
        values = {name: attrs.pop(name) for name in self.const}
        attrs.pop("orig_input_shape", None)
        return Sample(tuple(shapes), attrs, values)

    def forms(self) -> Iterator[Form]:
        if "orig_input_shape" in self.const:  # whose values cannot follow a form's dimensions
            call = self.sample(Layer(_IMAGE[-self.ranks[0] :], (3,), self.usual))
            text = ", ".join(" ".join(map(str, shape or ())) for shape in call.shapes)
            yield Form(text, attrs=call.attrs, values=call.values)
            return
        for form in super().forms():
            attrs = self.spelt_out(self.usual)
            values = {name: attrs.pop(name) for name in self.const}
            yield replace(form, attrs=attrs, values=values)

    def spelt_out(self, attrs: Attrs) -> dict[str, Any]:
        found, rank = dict(attrs), self.ranks[0]
        layout = ImageAxes(attrs["data_format"].endswith("C"))
        for name in {"ksize", "strides", "dilation"}.intersection(attrs):
            each = _spatial(name, attrs[name], rank, layout)
            found[name] = layout.stored((1, 1, *each)) if self.whole_lists else each
        if len(attrs.get("pads", ())) in (1, rank):
            each = per_axis("pads", attrs["pads"], rank)
            found["pads"] = tuple(n for n in each for _ in range(1 + self.whole_lists))
        return found


def _fit(required: Attrs, layer: Layer) -> Layer:
    half = tuple(-(-side // 2) for side in layer.window)  # for steps that are no attribute
    attrs = {"ksize": layer.window, "strides": half, **required, **layer.attrs}
    layout = ImageAxes(attrs["data_format"].endswith("C"))
    usual = _usual_attrs(layer.image, layout, attrs)
    fitted = windows.holding(
        replace(layer, attrs=usual), geometry.pool_axes(len(layer.image), usual)
    )
    return replace(fitted, attrs=attrs)


def sliding(shapes: str, default: str, same: Attrs, *others: Attrs, **fields: Any) -> CannSliding:
    """`default` is the data_format's, and `same` makes the result as large as the image."""
    rank = len(default) - 2
    first, last = FORMATS[rank]
    usual = {"ksize": (3,), "strides": (1,), "data_format": first, **same}
    required = {"data_format": default, **same} | ({"pads": (0,)} if "pads" in same else {})
    if "strides" not in fields.get("const", ()):
        required["strides"] = (1,)
    further = [{"strides": (2,), "data_format": last}, *others]
    return CannSliding(shapes, (rank,), partial(_fit, required), usual, further, 1025, **fields)
