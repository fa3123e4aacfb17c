"""CANN's kernels for the gradients of conv3d and its transpose, which are told y's shape."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.cube import ENABLE_HF32
from opref._families.plain import plain
from opref._families.windows import check_shape
from opref._ops.convolution import _cann as cann
from opref._ops.convolution import _geometry as geometry
from opref._ops.convolution._cann import Spelling
from opref._ops.convolution.convolutions import BOUND
from opref._ops.quantisation._packed_scales import within_range
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.spec import Attrs

_SIZES = ("int32", "int64")
_INPUT_SIZE = Input("input_size", "The shape of y.", const=True)
_GRAD = Input("out_backprop", "The gradient by the forward result.")
_IMAGE, _FILTER = "N groups*C {image}", "groups*M C {window}"
_RESULT = "N groups*M {result}"
_ATTRS = cann.attributes(3, backward=True)
_PLAINEST = {"strides": (1,) * 5, "pads": (0,) * 6, "data_format": "NCDHW"}
_FORWARD = "A forward convolution of these attributes must lead from the one image to the other."

_backward = partial(
    plain, family="convolution", constraints=(_FORWARD, *cann.CONSTRAINTS), refusals=cann.REFUSALS
)


def _row(*values: int) -> Any:
    return np.reshape(values, (1, 1, 1, 1, -1))


def _told(name: str, size: Spec) -> Spec:
    assert size.value is not None
    if size.shape != (5,) or size.value.min() < 0:
        raise Refused(f"{name} must hold five lengths")
    return Spec(tuple(size.value.tolist()), size.dtype)


def _check_layer(x: Spec, filters: Spec, name: str, result: Spec, attrs: Attrs) -> None:
    spelling = Spelling(attrs)
    shape = spelling.result_shape(x, filters, None)
    check_shape(name, result, cann.placed(shape, spelling.image_axes))


def _to_image(grad: Any, filters: Any, shape: Shape, attrs: Attrs) -> Any:
    """With the channels first."""
    spelling = Spelling(attrs)
    grad, filters = spelling.operands(grad, filters)
    image = tuple(shape[axis] for axis in spelling.image_axes)
    steps = spelling.steps(image[2:], filters.shape[2:])
    return geometry.to_image(geometry.columns_of(image, filters.shape, steps), grad, filters)


def _channels(name: str, call: Call) -> dict[str, tuple[int, ...]]:
    spelling = Spelling(call.attrs)
    return {name: (spelling.image_axes[1],), "filter": (spelling.filter_axes[0],)}


def _input_shapes(size: Spec, filters: Spec, grad: Spec, **attrs: Any) -> list[Shape]:
    x = _told("input_size", size)
    _check_layer(x, filters, "out_backprop", grad, attrs)
    return [x.shape]


@_backward(
    _INPUT_SIZE,
    Input("filter", "The forward filters."),
    _GRAD,
    outputs=[Output("y", "The gradient by the forward input.")],
    signatures=signatures("I T T -> T", I=_SIZES, T=FLOATS),
    shapes=_input_shapes,
    sliding=cann.sliding(f"{_IMAGE}, {_FILTER}, {_RESULT}", 3, sizes=("input_size", 0)),
    attrs=(*_ATTRS, ENABLE_HF32),
    formula=f"{cann.PLACE}y[p] = sum of out_backprop[i] * filter[k] over every i, k and channel",
    bound=BOUND,
    example=Example(([1, 1, 1, 1, 4], _row(1, 10), _row(1, 2, 3)), _PLAINEST),
    reduces=lambda call: _channels("out_backprop", call),
)
def conv3d_backprop_input_v2(_: Any, filters: Any, grad: Any, *, call: Call, **attrs: Any) -> Any:
    """Give the gradient of conv3dv2 by its input: the first result of conv3d_grad."""
    return Spelling(attrs).restored(_to_image(grad, filters, call.outputs[0].shape, attrs))


def _filter_shapes(x: Spec, size: Spec, grad: Spec, **attrs: Any) -> list[Shape]:
    filters = _told("filter_size", size)
    _check_layer(x, filters, "out_backprop", grad, attrs)
    return [filters.shape]


@_backward(
    Input("x", "The forward input."),
    Input("filter_size", "The shape of y.", const=True),
    _GRAD,
    outputs=[Output("y", "The gradient by the filters.")],
    signatures=signatures("T I T -> float32", I=_SIZES, T=FLOATS),
    shapes=_filter_shapes,
    sliding=cann.sliding(f"{_IMAGE}, {_FILTER}, {_RESULT}", 3, sizes=("filter_size", 1)),
    attrs=(*_ATTRS, ENABLE_HF32),
    formula=f"{cann.PLACE}y[k] = sum of out_backprop[i] * x[p] over every i and sample",
    bound=BOUND,
    example=Example((_row(1, 2, 3, 4), [1, 1, 1, 1, 2], _row(1, 1, 1)), _PLAINEST),
    reduces=lambda _: {"x": (0,), "out_backprop": (0,)},
)
def conv3d_backprop_filter_v2(x: Any, _: Any, grad: Any, *, call: Call, **attrs: Any) -> Any:
    """Give the gradient of conv3dv2 by its filters, in float32: the second result of conv3d_grad.

    No elements, as in an empty batch, give zeros.
    """
    spelling = Spelling(attrs)
    x, grad = (spelling.operand(each, spelling.image_axes) for each in (x, grad))
    filters = spelling.filter("y", call.outputs[0]).shape
    columns = geometry.columns_of(x.shape, filters, spelling.steps(x.shape[2:], filters[2:]))
    return geometry.to_weight(columns, x, grad).transpose(cann.inverse(spelling.filter_axes))


def _transposed_shapes(size: Spec, x: Spec, filters: Spec, *more: Any, **attrs: Any) -> list[Shape]:
    spelling, y = Spelling(attrs), _told("input_size", size)
    extra = spelling.per_axis("output_padding", 0)
    if not any(y.shape):
        first, kernel = spelling.image("x", x), spelling.filter("filter", filters)
        steps = spelling.steps(first.shape[2:], kernel.shape[2:]) | {"output_padding": extra}
        shape = geometry.transposed_shape(first, kernel, None, (3,), steps)
        y = replace(y, shape=cann.placed(shape, spelling.image_axes))
    _check_layer(y, filters, "x", x, attrs)
    check_shape("bias", more[0], spelling.image("input_size", y).shape[1:2])
    return [y.shape]


@_backward(
    replace(_INPUT_SIZE, doc="The shape of y, or zeros if output_padding is to settle it."),
    Input("x", "The images."),
    Input("filter", "Those of a forward convolution from y to x."),
    Input("bias", "One number for each channel of y.", optional=True),
    Input("offset_w", "Quantisation offsets, which are not read.", optional=True),
    outputs=[Output("y", "The larger images.")],
    signatures=(
        *signatures("I T T float32 int8 -> T", I=_SIZES, T=FLOATS),
        *signatures("I float16 float16 float16 int8 -> float16", I=_SIZES),
        *(
            replace(each, optional=True)
            for each in signatures(
                "I Q Q float32 int8 -> Q", I=_SIZES, Q=("hifloat8", "float8_e4m3fn")
            )
        ),
    ),
    shapes=_transposed_shapes,
    sliding=cann.sliding(
        f"{_IMAGE}, {_RESULT}, {_FILTER}, groups*C, None", 3, filters=2, sizes=("input_size", 0)
    ),
    attrs=(
        *_ATTRS,
        Attr("output_padding", "ints", (0,) * 5, "Lengthens a result that input_size leaves open."),
        Attr("offset_x", "int", 0, "Reserved.", (0,)),
        ENABLE_HF32,
    ),
    formula=f"{cann.PLACE}y[p] = bias + sum of x[i] * filter[k] over every i, k and channel",
    bound=f"{BOUND} An 8-bit float result past its dtype's range is unspecified.",
    example=Example(([1, 1, 1, 1, 4], _row(1, 2, 3), _row(1, 10)), _PLAINEST),
    reduces=lambda call: _channels("x", call),
)
def conv3d_transpose_v2(_: Any, x: Any, filters: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Spread an image of three axes through filters, in CANN's spelling of conv_transpose3d."""
    y, bias = _to_image(x, filters, call.outputs[0].shape, attrs), more[0]
    y = y if bias is None else y + geometry.per_channel(bias, y)
    return Spelling(attrs).restored(within_range(y, call.outputs[0].dtype))
