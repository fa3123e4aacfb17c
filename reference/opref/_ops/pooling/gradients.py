"""The gradients of pools on two axes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.linear_maps import sums, values_of
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._families.taps import Taps, first_maxima, holds_places, most_terms, sums_at
from opref._families.windows import IMAGES, at_least, check_shape, image_of
from opref._ops.pooling import _geometry as geometry
from opref._ops.pooling import _means, maxima
from opref._ops.pooling._means import Means
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.dimensions import Layer, Sliding

_GRAD = Input("grad", "The gradient by the forward result.")
_X = Input("x", "The forward input. Only its shape is used.")
_INDICES = Input("indices", "Where each maximum was, in its channel's image.", distinct=True)
_X_GRAD = Output("x_grad", "The gradient by x.")
_LIKE_THE_RESULT = "grad has the shape of the forward result."
_ROUTED = "x_grad[j] = sum of grad[i] over every i with indices[i] == j"


def _sliding(shapes: str) -> Sliding:
    same = {"kernel_size": (3,), "stride": (1,), "padding": (1,)}
    uneven, dilated = {"kernel_size": (2,), "ceil_mode": True}, {"dilation": (2,), "stride": (2,)}
    return Sliding(shapes, (2,), geometry.fit, same, [uneven, dilated], largest=1025)


def _shapes(grad: Spec, x: Spec, indices: Spec | None = None, **attrs: Any) -> list[Shape]:
    for name, spec in (("grad", grad), ("indices", indices)):
        check_shape(name, spec, geometry.result_shape(x, (2,), attrs))
    return [x.shape]


def routed(grad: Any, places: Array, taps: Sequence[Taps]) -> Any:
    """Adds each gradient to its place, which must be in its own window."""
    image = tuple(each.length for each in taps)
    valid = holds_places(places, taps)
    terms = most_terms([each.inverted() for each in taps])
    found = sums(lambda g: sums_at(g, np.where(valid, places, 0), image), grad, terms)
    return unspecified(found, ~valid.all((2, 3), keepdims=True))


def _with_maxima(taps_of: Callable[[Call, Shape], Sequence[Taps]]) -> Callable[..., list[Any]]:
    @np.errstate(all="ignore")
    def prepare(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
        grad, x, _ = inputs
        places = first_maxima(x.astype(np.float64), taps_of(call, x.shape[2:]))
        return [grad, x, np.maximum(places, 0)]

    return prepare


@plain(
    _GRAD,
    _X,
    _INDICES,
    outputs=[_X_GRAD],
    signatures=signatures("T T int64 -> T", T=FLOATS),
    shapes=_shapes,
    sliding=_sliding("N C {result}, N C {image}, N C {result}"),
    family="pooling",
    attrs=maxima.attributes(2),
    formula=_ROUTED,
    constraints=(_LIKE_THE_RESULT, *geometry.CONSTRAINTS),
    refusals=geometry.REFUSALS,
    gradient=Gradient("max_pool_with_indices", grad="grad", x="x"),
    example=Example(
        ([[[[1, 10, 100]]]], [[[[1, 5, 2, 3]]]], [[[[1, 1, 3]]]]),
        {"kernel_size": (1, 2), "stride": (1,)},
    ),
    prepare=_with_maxima(lambda call, image: geometry.taps_of(image, call.attrs)),
)
def max_pool2d_grad(grad: Any, x: Any, indices: Any, **attrs: Any) -> Any:
    """Give the gradient of each window to the element that was its maximum.

    A channel's result is unspecified if one of its indices lies outside of its own window.
    """
    return routed(grad, values_of(indices), geometry.taps_of(x.shape[2:], attrs))


@plain(
    _GRAD,
    _X,
    outputs=[_X_GRAD],
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_shapes,
    sliding=_sliding("N C {result}, N C {image}"),
    family="pooling",
    attrs=_means.attributes(2),
    formula=(
        f"{geometry.PLACES}\n{_means.DIVISOR}\n"
        "x_grad[p] = sum of grad[i] / divisor over every i and k"
    ),
    constraints=(_LIKE_THE_RESULT, *geometry.CONSTRAINTS),
    refusals=_means.REFUSALS,
    gradient=Gradient("avg_pool2d", grad="grad", x="x"),
    example=Example(([[[[2, 20]]]], [[[[0, 0, 0]]]]), {"kernel_size": (1, 2), "stride": (1,)}),
)
def avg_pool2d_grad(grad: Any, x: Any, **attrs: Any) -> Any:
    """Share the gradient of each window among its elements, by the divisor of avg_pool2d."""
    return Means.sliding(x.shape[2:], attrs).gradient(grad)


def _adaptive_shapes(grad: Spec, x: Spec, indices: Spec) -> list[Shape]:
    image_of("x", x, (2,))
    check_shape("grad", grad, (*x.shape[:2], *image_of("grad", grad, (2,))))
    check_shape("indices", indices, grad.shape)
    return [x.shape]


@plain(
    _GRAD,
    _X,
    _INDICES,
    outputs=[_X_GRAD],
    signatures=signatures("T T int64 -> T", T=FLOATS),
    shapes=_adaptive_shapes,
    sliding=Sliding(
        "N C {window}, N C {image}, N C {window}", (2,), lambda layer: layer, largest=257
    ),
    family="pooling",
    formula=_ROUTED,
    constraints=("grad and indices have one shape, with the batch and channels of x.", IMAGES),
    gradient=Gradient("adaptive_max_pool2d", grad="grad", x="x"),
    example=Example(([[[[1, 10]]]], [[[[1, 5, 2]]]], [[[[1, 1]]]])),
    prepare=_with_maxima(
        lambda call, image: geometry.adaptive_taps(image, call.inputs.nested[0].shape[2:])
    ),
)
def adaptive_max_pool2d_grad(grad: Any, x: Any, indices: Any) -> Any:
    """Give the gradient of each adaptive window to the element that was its maximum.

    A channel's result is unspecified if one of its indices lies outside of its own window.
    """
    return routed(grad, values_of(indices), geometry.adaptive_taps(x.shape[2:], grad.shape[2:]))


def _spread_shapes(input_grad: Spec, *, orig_input_shape: Shape) -> list[Shape]:
    image_of("input_grad", input_grad, (2,))
    lead = input_grad.shape[:2]
    if len(orig_input_shape) < 2 or orig_input_shape[:-2] not in ((), lead):
        raise Refused(f"orig_input_shape is {orig_input_shape}, but must be 2 lengths after {lead}")
    return [(*lead, *orig_input_shape[-2:])]


def _with_shape(layer: Layer) -> Layer:
    return replace(layer, attrs={"orig_input_shape": layer.image})


@plain(
    Input("input_grad", "The gradient by the forward result."),
    outputs=[Output("output_grad", "The gradient by the forward input.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_spread_shapes,
    sliding=Sliding("N C {window}", (2,), _with_shape, {"orig_input_shape": (7, 10)}, largest=257),
    family="pooling",
    attrs=(
        Attr(
            "orig_input_shape",
            "ints",
            None,
            "The shape of the forward input, or its last two lengths.",
            samples=((1, 1), (16, 33)),
        ),
    ),
    formula=(
        "n = one of orig_input_shape, m = its size in input_grad\n"
        "p = each of range(floor(i * n / m), -floor(-(i + 1) * n / m))\n"
        "output_grad[p] = sum of input_grad[i] / (the number of its p) over every i"
    ),
    constraints=(IMAGES,),
    refusals=(at_least("orig_input_shape", 1),),
    gradient=Gradient("adaptive_avg_pool2d", grad="input_grad"),
    example=Example(([[[[2, 20]]]],), {"orig_input_shape": (1, 3)}),
    reduces=geometry.over_the_image,
)
def adaptive_avg_pool2d_grad(input_grad: Any, *, orig_input_shape: Shape) -> Any:
    """Share the gradient of each adaptive window equally among its elements."""
    return Means.adaptive(orig_input_shape[-2:], input_grad.shape[2:]).gradient(input_grad)
