"""The gradients of convolutions, by their input, their weight and their bias."""

from typing import Any

from opref._families.cube import lowered, stored
from opref._families.naming import named
from opref._families.plain import plain
from opref._families.windows import check_shape
from opref._operator import Operator
from opref._ops.convolution import _geometry as geometry
from opref._ops.convolution import convolutions
from opref.declare import FLOATS, Example, Gradient, Input, Output, Shape, Spec, signatures
from opref.dimensions import Sliding

_LARGEST = 129
_DOC = """Give the gradients of {forward} by its input, its weight and its bias.

A caller may ask for any of the three. The attributes are those of the forward call. A kernel may
multiply zeros that stand for padding or skip them, so a result is unspecified if such a zero may
meet a factor that is infinite or NaN. For an empty batch the last two are empty sums: zeros."""


def _gradient(forward: Operator, sliding: Sliding, sums: tuple[str, str]) -> Operator:
    transposed, rank = "transpose" in forward.name, sliding.ranks[0]

    def shapes(grad: Spec, x: Spec, weight: Spec, **attrs: Any) -> list[Shape]:
        (y,) = forward.shapes(x, weight, None, **attrs)
        check_shape("grad", grad, y)
        return [x.shape, weight.shape, y[1:2]]

    assert forward.example
    example = forward.example.inputs
    ones = example[0].repeat(2, -1) * 0 + 1 if transposed else example[0][..., 1:] * 0 + 1

    @plain(
        Input("grad", "The gradient by the forward result."),
        Input("x", "The forward input."),
        Input("weight", "The forward weight."),
        outputs=[
            Output("x_grad", "The gradient by x.", optional=True),
            Output("weight_grad", "The gradient by the weight.", optional=True),
            Output("bias_grad", "The gradient by the bias.", optional=True),
        ],
        signatures=signatures("T T T -> T T T", T=FLOATS),
        shapes=shapes,
        sliding=sliding,
        family="convolution",
        attrs=forward.attrs,
        formula=(
            f"p = i * stride + k * dilation - padding\n{sums[0]}\n{sums[1]}\n"
            "bias_grad = sum of grad for each channel"
        ),
        bound=convolutions.BOUND,
        constraints=("grad has the shape of the forward result.", *forward.constraints),
        refusals=forward.refusals,
        gradient=Gradient(forward.name, grad="grad", x="x"),
        example=Example((ones, *example), forward.example.attrs),
        reduces=lambda _: {"grad": (0, 1)},
    )
    @named(f"{forward.name}_grad", _DOC.format(forward=forward.name))
    def gradient(grad: Any, x: Any, weight: Any, **attrs: Any) -> tuple[Any, Any, Any]:
        columns = geometry.columns_of(x.shape, weight.shape, attrs, transposed=transposed)
        by_x = (geometry.forward if transposed else geometry.to_image)(columns, grad, weight)
        by_weight = geometry.to_weight(columns, *((grad, x) if transposed else (x, grad)))
        by_bias = lowered(grad).sum((0, *range(2, rank + 2)))
        return stored(by_x), stored(by_weight), stored(by_bias)

    return gradient


def _of_convolution(forward: Operator, rank: int) -> Operator:
    shapes = "N groups*M {result}, N groups*C {image}, groups*M C {window}"
    sliding = Sliding(shapes, (rank,), geometry.fit, geometry.USUAL, geometry.OTHERS, _LARGEST)
    sums = (
        "x_grad[p] = sum of grad[i] * weight[k] over every i, k and channel",
        "weight_grad[k] = sum of grad[i] * x[p] over every i and sample",
    )
    return _gradient(forward, sliding, sums)


def _of_transposed(forward: Operator, rank: int) -> Operator:
    shapes = "N groups*M {result}, N groups*C {image}, groups*C M {window}"
    others = convolutions.TRANSPOSED_OTHERS
    sliding = Sliding(shapes, (rank,), geometry.fit_transposed, geometry.USUAL, others, _LARGEST)
    sums = (
        "x_grad[i] = sum of grad[p] * weight[k] over every k and channel",
        "weight_grad[k] = sum of grad[p] * x[i] over every i and sample",
    )
    return _gradient(forward, sliding, sums)


conv1d_grad = _of_convolution(convolutions.conv1d, 1)
conv2d_grad = _of_convolution(convolutions.conv2d, 2)
conv3d_grad = _of_convolution(convolutions.conv3d, 3)
conv_transpose1d_grad = _of_transposed(convolutions.conv_transpose1d, 1)
conv_transpose2d_grad = _of_transposed(convolutions.conv_transpose2d, 2)
conv_transpose3d_grad = _of_transposed(convolutions.conv_transpose3d, 3)
