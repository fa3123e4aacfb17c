"""Norms without parameters, and the hard maximum."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.forms import folding
from opref._families.plain import plain
from opref._operator import Operator
from opref._ops.normalisation import _channels as channels
from opref._ops.reduction.statistics import order_attr, p_norm, refusal_of_order
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    Sample,
    Shape,
    Spec,
    Variant,
    normalisation,
    signatures,
)


@normalisation(
    "x",
    attrs=(
        order_attr("p"),
        Attr("epsilon", "float", 0.0, "The least divisor.", samples=(1e-12, 3.0), aliases=("eps",)),
    ),
    formula=(
        "d = max(sum(abs(x) ** p) ** (1 / p), epsilon) over axes\ny = 0 if d == 0, else x / d"
    ),
    bound=DERIVED,
    refusals=(refusal_of_order("p"),),
    example=Example(([[3, 4], [0, 0]],)),
    sums_apart=True,
    traits=(),
)
@derived_bound
def lp_normalize(x: Any, axes: Axes, *, p: float, epsilon: float) -> Any:
    """Divide each slice by its vector_norm. PyTorch's default of epsilon is 1e-12."""
    divisor = np.maximum(p_norm(x, axes, p), epsilon)
    return x / divisor if epsilon > 0 else np.where(divisor == 0, 0.0, x / divisor)


@derived_bound
def _standardised(x: Any, axes: Axes, epsilon: float) -> Any:
    return (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + epsilon)


@normalisation(
    "x",
    attrs=(Attr("epsilon", "float", 1e-9, "Added after the square root.", samples=(0.1,)),),
    formula="d = x - avg(x)\ny = d / (sqrt(avg(d * d)) + epsilon) over axes",
    bound=DERIVED,
    variants=(
        Variant(
            "without_epsilon",
            "Nothing is added, so that a constant slice gives NaN, as in ONNX Runtime.",
            lambda x, axes, epsilon: _standardised(x, axes, 0.0),
        ),
    ),
    example=Example(([[1, 3], [40000, 40004]],)),
    sums_apart=True,
    traits=(),
)
def mean_variance_normalize(x: Any, axes: Axes, *, epsilon: float) -> Any:
    """Take each slice's mean from it, and divide it by its standard deviation."""
    return _standardised(x, axes, epsilon)


def _across_images(op: Operator) -> Operator:
    axes, *others = op.attrs
    return replace(op, attrs=(*others, replace(axes, default=(0, 2, 3))))


@_across_images
@normalisation(
    "x",
    dtypes=FLOATS[:2],
    attrs=(Attr("eps", "float", 1e-9, "Added after the square root.", samples=(0.1,)),),
    formula="d = x - avg(x)\ny = d / (sqrt(avg(d * d)) + eps) over axes",
    bound=DERIVED,
    example=Example(([[1, 3], [40000, 40004]],), {"axes": (1,)}),
    sums_apart=True,
    traits=(),
)
def mvnv2(x: Any, axes: Axes, *, eps: float) -> Any:
    """Apply mean_variance_normalize, by default to each channel of a batch of images."""
    return _standardised(x, axes, eps)


@normalisation(
    "x",
    dtypes=(*FLOATS, "float64"),
    formula="y = 1 for the first element with x == max(x) over axes, else 0",
    bound="Exact. A slice that holds NaN is unspecified.",
    example=Example(([[1, 5, 5], [4, 2, 2]],)),
)
def hardmax(x: Array, axes: Axes) -> Estimate:
    """Mark the first largest element of each slice with 1, and the others with 0."""
    ends = range(x.ndim - len(axes), x.ndim)
    moved = np.moveaxis(x, axes, ends)
    rows = moved.reshape(*moved.shape[: ends.start], math.prod(moved.shape[ends.start :]))
    first = np.arange(rows.shape[-1]) == rows.argmax(-1, keepdims=True)
    y = np.moveaxis(first.reshape(moved.shape), ends, axes).astype(x.dtype)
    return Estimate(y, unspecified=np.asarray(np.isnan(x).any(axes, keepdims=True)))


def _image_shapes(x: Spec, **_: Any) -> list[Shape]:
    channels.channel_count(x, "NCHW")
    return [x.shape]


def _responses(x: Any, before: int, *, size: int, alpha: float, beta: float, bias: float) -> Any:
    """A window has so many channels `before` its own."""
    reach = x.shape[1] - 1  # no window sees further
    margins = min(before, reach), min(size - 1 - before, reach)
    padded = np.pad(x * x, [(0, 0), margins, *[(0, 0)] * (x.ndim - 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, sum(margins) + 1, 1)
    return x / (bias + alpha / size * windows.sum(-1)) ** beta


@plain(
    Input("x", domain=(-30, 30)),
    outputs=[Output("y")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_image_shapes,
    arrange=lambda shape: [Sample((shape,), {"size": 5})] if len(shape) > 3 else [],
    forms=(folding("M C 1 W", attrs={"size": 5}), folding("M C", "matrix", attrs={"size": 3})),
    family="normalisation",
    attrs=(
        Attr("size", "int", None, "How many channels a window has.", samples=(3, 1, 4)),
        Attr("alpha", "float", 1e-4, "The weight of the mean square.", samples=(0.02,)),
        Attr("beta", "float", 0.75, "The exponent.", samples=(0.5, 1.0)),
        Attr(
            "bias", "float", 1.0, "Added to the weighted squares.", samples=(2.0,), aliases=("k",)
        ),
    ),
    formula=(
        "For channel i: s = sum(x[j] ** 2) over j with -floor((size - 1) / 2) <= j - i <= size / 2"
        "\ny = x / (bias + alpha * s / size) ** beta"
    ),
    constraints=("x has rank 2 or more, with its channels on axis 1.",),
    refusals=(Refusal("size < 1", lambda a: a["size"] < 1, {"size": 0}),),
    variants=(
        Variant(
            "earlier_window",
            "A window of even size has its extra channel before the centre, as in PyTorch.",
            lambda x, **attrs: _responses(x, attrs["size"] // 2, **attrs),
        ),
    ),
    example=Example(([[1, 2, 3]],), {"size": 3, "alpha": 3.0, "beta": 1.0}),
    traits=(),
)
def lrn(x: Any, **attrs: Any) -> Any:
    """Divide each element by a power of the squares in the channels around it, as AlexNet does."""
    return _responses(x, (attrs["size"] - 1) // 2, **attrs)
