"""Convolutions."""

import math
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator
from opconform._mappings.onnx.windows import node_steps, spans_of, split, steps_of
from opconform._mappings.windows import for_each_axis


def _call(weight_at: int, *inputs: Any, out: Any, **attrs: Any) -> Arguments:
    steps = steps_of(inputs[0].shape[2:], inputs[weight_at].shape[2:], attrs)
    return Arguments(inputs, out, **steps, groups=attrs["group"])


def _node(*inputs: Any, out: Any, **attrs: Any) -> Arguments:
    rank = inputs[0].ndim - 2
    extra = attrs.get("output_padding") and for_each_axis(attrs["output_padding"], rank)
    steps = node_steps(rank, attrs) | ({"output_padding": extra} if extra else {})
    return Arguments(inputs, out, **steps, group=attrs["groups"])


def _transposed_call(x: Operand, weight: Operand, *bias: Any, out: Any, **attrs: Any) -> Arguments:
    image, window, way = x.shape[2:], weight.shape[2:], attrs["auto_pad"]
    steps = steps_of(image, window, attrs)
    extra, strides = attrs["output_padding"] or (0,) * len(image), steps["stride"]
    wanted = attrs["output_shape"] and attrs["output_shape"][-len(image) :]
    if not wanted and way.startswith("SAME"):
        wanted = [n * stride for n, stride in zip(image, strides, strict=True)]
    if wanted:
        need(len(wanted) == len(extra) == len(image), "its lengths do not fit its image")
        each = zip(image, strides, spans_of(window, steps["dilation"]), extra, wanted, strict=True)
        totals = [(n - 1) * stride + span + more - size for n, stride, span, more, size in each]
        # A result that is longer than the windows reach grows at its end.
        extra = [more - min(total, 0) for more, total in zip(extra, totals, strict=True)]
        steps["padding"] = split([max(total, 0) for total in totals], way)
    return Arguments([x, weight, *bias], out, **steps, output_padding=extra, groups=attrs["group"])


def _deformable_node(
    x: Operand, weight: Operand, offset: Operand, *rest: Any, **attrs: Any
) -> Arguments:
    node = _node(x, weight, offset, *rest, **attrs)
    node.attrs["offset_group"] = offset.shape[1] // (2 * math.prod(weight.shape[2:]))
    return node


def _col2im_call(
    x: Operand, image: Operand, window: Operand, *, out: Any, **attrs: Any
) -> Arguments:
    lengths, sides = image.value.tolist(), window.value.tolist()
    steps = steps_of(lengths, sides, attrs)
    return Arguments([x], out, output_size=lengths, kernel_size=sides, **steps)


def _col2im_node(x: Operand, *, out: Any, output_size: Any, **attrs: Any) -> Arguments:
    steps = node_steps(len(output_size), attrs)
    return Arguments([x, list(output_size), steps.pop("kernel_shape")], out, **steps)


_USUAL, _QUANTISED = partial(_call, 1), partial(_call, 3)  # by the place of the weight

OPERATORS = [
    *(OnnxOperator("Conv", f"conv{n}d", to_call=_USUAL, to_node=_node) for n in (2, 1, 3)),
    *(
        OnnxOperator(
            "ConvTranspose", f"conv_transpose{n}d", to_call=_transposed_call, to_node=_node
        )
        for n in (2, 1, 3)
    ),
    OnnxOperator("ConvInteger", "conv_integer", to_call=_USUAL, to_node=_node),
    OnnxOperator("QLinearConv", "qlinear_conv", to_call=_QUANTISED, to_node=_node),
    OnnxOperator("DeformConv", "deform_conv2d", to_call=_USUAL, to_node=_deformable_node),
    OnnxOperator("Col2Im", "col2im", to_call=_col2im_call, to_node=_col2im_node),
]
