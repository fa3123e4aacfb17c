"""Operators that make a tensor from a few numbers, or from the shape or the bits of another."""

from dataclasses import replace

import numpy as np

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand, constant
from opconform._mappings.onnx.operators import rearranging
from opconform._mappings.onnx.record import OnnxOperator
from opref.dtypes import Array

_Out = list[Operand]


def _fill_call(_: Operand, *, out: _Out, value: Array | None) -> Arguments:
    return Arguments([list(out[0].shape), np.float32(0) if value is None else value], out)


def _fill_node(dims: Operand, value: Operand, *, out: _Out) -> Arguments:
    return Arguments([dims.value.ravel().tolist()], out, value=value.value.ravel()[:1])


def _range_node(*numbers: Operand, out: _Out) -> Arguments:
    return Arguments([each[(0,) * each.ndim] for each in numbers], out)


def _eye_call(x: Operand, *, out: _Out, k: int, dtype: str | None) -> Arguments:
    return Arguments([x], out, k=k, dtype=dtype or x.dtype)


def _one_hot_call(x: Operand, _: Operand, values: Operand, *, out: _Out, axis: int) -> Arguments:
    """ONNX also takes classes that are floats, and truncates them."""
    classes = x if x.dtype == "int32" else x.astype("int64")
    inputs = [classes, out[0].shape[axis], values[1], values[0]]
    return Arguments(inputs, out, axis=axis, negative_index_support=True)


def _one_hot_node(
    x: Operand,
    depth: Operand,
    on_value: Operand,
    off_value: Operand,
    *,
    out: _Out,
    axis: int,
    negative_index_support: bool,
) -> Arguments:
    need(negative_index_support or (x.value >= 0).all(), "counts a negative class from the end")
    need(x.ndim, "takes no scalar")
    need(depth.value.all(), "needs one class or more")
    values = constant([off_value.value.flat[0], on_value.value.flat[0]], on_value.dtype)
    return Arguments([x, depth[(0,) * depth.ndim], values], out, axis=axis)


def _cast_like(cast: OnnxOperator) -> OnnxOperator:
    """As a record of Cast, with a second input in the place of `to`."""

    def to_call(x: Operand, _: Operand, *, out: _Out, saturate: int, round_mode: str) -> Arguments:
        assert cast.to_call
        return cast.to_call(x, out=out, saturate=saturate, round_mode=round_mode)

    def to_node(x: Operand, *, out: _Out, dst_type: str) -> Arguments:
        assert cast.to_node
        attrs = cast.to_node(x, out=out, dst_type=dst_type).attrs
        return Arguments([x, constant([1], attrs.pop("to"))], out, **attrs)

    return replace(
        cast, name="CastLike", irrelevant=(), to_call=to_call, to_node=to_node, runs=False
    )


OPERATORS = [
    OnnxOperator("ConstantOfShape", "fill", to_call=_fill_call, to_node=_fill_node),
    OnnxOperator("Range", "range", to_node=_range_node),
    OnnxOperator("EyeLike", "eye_like", attrs=["k", "dtype"], to_call=_eye_call),
    OnnxOperator("OneHot", "one_hot", to_call=_one_hot_call, to_node=_one_hot_node),
    OnnxOperator("Shape", "shape", attrs=["start", "end"]),
    OnnxOperator("Size", "size"),
    OnnxOperator("BitCast", "bitcast", renamed={"to": "type"}),
    *(_cast_like(record) for record in rearranging.OPERATORS if record.name == "Cast"),
]
