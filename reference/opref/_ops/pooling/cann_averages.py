"""CANN's spellings of the mean of each window, and of its gradient."""

from dataclasses import replace
from typing import Any

from opref._families.naming import named
from opref._families.plain import plain
from opref._families.windows import IMAGES, at_least, check_shape, image_of
from opref._operator import Operator
from opref._ops.indexing._moving import listed, result_shape
from opref._ops.pooling import _cann as cann
from opref._ops.pooling._cann import Pool
from opref._ops.pooling._geometry import CEIL_MODE
from opref._ops.pooling._layout import UNBATCHED, ImageAxes, data_format
from opref._ops.pooling._means import Means
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Shape,
    Spec,
    signatures,
)
from opref.spec import Attrs

_X = Input("x", "The images.")
_SHAPE = Input("orig_input_shape", "The shape of the forward input.", const=True)
_PLACES = cann.PLACES.format(dilation="")
_DIVISOR = "d = divisor_override if divisor_override > 0, else the number of those p"
_INSIDE = "d = the number of those p with an element"
_COUNT_PAD = Attr("count_include_pad", "bool", True, "Whether the padding counts in the divisor.")
_TWO_AXES = (cann.KSIZE, cann.STRIDES, cann.padding(), data_format("NHWC"))
_THREE_AXES = (
    cann.KSIZE,
    cann.STRIDES,
    cann.pads(3),
    CEIL_MODE,
    _COUNT_PAD,
    cann.DIVISOR,
    data_format("NDHWC"),
)
_EXPLICIT = (
    *cann.REFUSALS,
    at_least("pads", 0),
    Refusal("divisor_override < 0", lambda a: a["divisor_override"] < 0, {"divisor_override": -1}),
)
_ROW = {"ksize": (1, 2), "strides": (1,), "data_format": "NCHW"}
_VOLUME = {"ksize": (1, 1, 2), "strides": (1,), "pads": (0,), "data_format": "NCDHW"}


def _averaged(x: Any, attrs: Attrs) -> Any:
    pool = Pool.of(x.shape, attrs)
    return pool.layout.restored(pool.means.of(pool.layout.usual(x)))


@plain(
    _X,
    outputs=[Output("y", "The means.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=cann.result_shapes,
    sliding=cann.sliding("N C {image}", "NHWC", {"padding": "SAME"}, {"padding": "VALID"}),
    family="pooling",
    attrs=_TWO_AXES,
    formula=f"{_PLACES}\n{_INSIDE}\ny[i] = sum(x[p]) / d",
    constraints=cann.CONSTRAINTS,
    refusals=cann.REFUSALS,
    ignored=cann.IGNORED,
    example=Example(([[[[1, 2, 4]]]],), {**_ROW, "padding": "SAME"}),
    reduces=cann.over_the_image,
)
def avg_pool(x: Any, **attrs: Any) -> Any:
    """Do as avg_pool2d does, with TensorFlow's attributes. The padding never counts."""
    return _averaged(x, attrs)


@plain(
    _X,
    outputs=[Output("y", "The means.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=cann.result_shapes,
    sliding=cann.sliding(
        "N C {image}",
        "NDHWC",
        {"pads": (1,)},
        {"strides": (2,), "ceil_mode": True},
        whole_lists=False,
    ),
    family="pooling",
    attrs=_THREE_AXES,
    formula=f"{_PLACES}\n{_DIVISOR}\ny[i] = sum(x[p]) / d",
    constraints=cann.CONSTRAINTS,
    refusals=_EXPLICIT,
    ignored=(*cann.IGNORED, "padding"),
    example=Example(([[[[[1, 2, 4]]]]],), _VOLUME),
    reduces=cann.over_the_image,
)
def avg_pool3_d(x: Any, **attrs: Any) -> Any:
    """Do as avg_pool3d does, with CANN's attributes."""
    return _averaged(x, attrs)


def _gradient_shapes(orig_input_shape: Spec, grad: Spec, **attrs: Any) -> list[Shape]:
    shape = result_shape(listed(orig_input_shape))
    check_shape("the gradient", grad, Pool.of(shape, attrs).result)
    return [shape]


def _gradient(
    name: str, doc: str, grad: str, result: str, divisor: str, *others: Attrs, **fields: Any
) -> Operator:
    default = next(attr.default for attr in fields["attrs"] if attr.name == "data_format")
    rank = len(default) - 2
    shapes = f"{rank + 2}, N C {{result}}"

    @plain(
        _SHAPE,
        Input(grad, "The gradient by the forward result."),
        outputs=[Output(result, "The gradient by the forward input.")],
        signatures=signatures("int32 T -> T", T=FLOATS),
        shapes=_gradient_shapes,
        sliding=cann.sliding(shapes, default, *others, whole_lists=rank == 2, const=(_SHAPE.name,)),
        family="pooling",
        formula=f"{_PLACES}\n{divisor}\n{result}[p] = sum of {grad}[i] / d over every i and k",
        constraints=(f"{grad} has the shape of the forward result.", *cann.CONSTRAINTS),
        ignored=cann.IGNORED,
        **fields,
    )
    @named(name, doc)
    def gradient(orig_input_shape: Array, grad: Any, **attrs: Any) -> Any:
        pool = Pool.of(tuple(listed(orig_input_shape)), attrs)
        return pool.layout.restored(pool.means.gradient(pool.layout.usual(grad)))

    return gradient


avg_pool_grad = _gradient(
    "avg_pool_grad",
    "Share the gradient of each window of avg_pool among its elements.",
    "input_grad",
    "out_grad",
    _INSIDE,
    {"padding": "SAME"},
    {"padding": "VALID"},
    attrs=_TWO_AXES,
    refusals=cann.REFUSALS,
    example=Example(([1, 1, 1, 3], [[[[2, 20]]]]), {**_ROW, "padding": "VALID"}),
)
avg_pool_v2_grad = _gradient(
    "avg_pool_v2_grad",
    "Do as avg_pool2d_grad does, with CANN's attributes.",
    "input_grad",
    "out_grad",
    _DIVISOR,
    {"pads": (1,)},
    {"padding_mode": "SAME", "strides": (2,), "exclusive": False},
    attrs=(
        cann.KSIZE,
        cann.STRIDES,
        cann.padding("padding_mode", "CALCULATED", given=True),
        cann.pads(2, (0, 0, 0, 0)),
        data_format("NCHW"),
        cann.GLOBAL,
        CEIL_MODE,
        Attr("exclusive", "bool", True, "Whether the divisor leaves the padding out."),
        cann.DIVISOR,
    ),
    refusals=_EXPLICIT,
    example=Example(([1, 1, 1, 3], [[[[2, 20]]]]), _ROW),
)
avg_pool3_d_grad = _gradient(
    "avg_pool3_d_grad",
    "Share the gradient of each window of avg_pool3_d among its elements.",
    "grads",
    "output",
    _DIVISOR,
    {"pads": (1,)},
    {"strides": (2,), "ceil_mode": True},
    attrs=_THREE_AXES,
    refusals=_EXPLICIT,
    example=Example(([1, 1, 1, 1, 3], [[[[[2, 20]]]]]), _VOLUME),
)


def _adaptive_shapes(y_grad: Spec, x: Spec, *, data_format: str) -> list[Shape]:
    layout = ImageAxes.of(x.shape, 3, data_format)
    if len(y_grad.shape) != len(x.shape):
        raise Refused(f"y_grad is {y_grad.shape}, but must have the rank of x {x.shape}")
    grad, images = layout.spec(y_grad), layout.spec(x)
    image_of("x", images, (3,))
    check_shape(
        "y_grad", y_grad, layout.stored((*images.shape[:2], *image_of("y_grad", grad, (3,))))
    )
    return [x.shape]


@plain(
    Input("y_grad", "The gradient by the forward result."),
    Input("x", "The forward input. Only its shape is used."),
    outputs=[Output("x_grad", "The gradient by x.")],
    signatures=signatures("T T -> T", T=FLOATS),
    shapes=_adaptive_shapes,
    sliding=cann.CannSliding(
        "N C {window}, N C {image}",
        (3,),
        lambda layer: replace(layer, attrs={"data_format": "NDHWC", **layer.attrs}),
        {"data_format": "NCDHW"},
        [{"data_format": "NDHWC"}],
    ),
    family="pooling",
    attrs=(data_format("NDHWC"),),
    formula=(
        "n = the size of an axis of x, m = its size in y_grad\n"
        "p = each of range(floor(i * n / m), -floor(-(i + 1) * n / m))\n"
        "x_grad[p] = sum of y_grad[i] / (the number of its p) over every i"
    ),
    constraints=("y_grad has the batch and the channels of x.", IMAGES, UNBATCHED),
    ignored=cann.IGNORED,
    example=Example(([[[[[2, 20]]]]], [[[[[0, 0, 0]]]]]), {"data_format": "NCDHW"}),
)
def adaptive_avg_pool3d_grad(y_grad: Any, x: Any, *, data_format: str) -> Any:
    """Share the gradient of each adaptive window on three axes equally among its elements."""
    layout = ImageAxes.of(x.shape, 3, data_format)
    grad, image = layout.usual(y_grad), layout.spec(Spec(x.shape, "")).shape[2:]
    return layout.restored(Means.adaptive(image, grad.shape[2:]).gradient(grad))
