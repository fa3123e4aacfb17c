"""Pools."""

from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator
from opconform._mappings.onnx.windows import node_steps, steps_of

_RANKS = (2, 1, 3)
_STORAGE_ORDERS = ("tensor", "tensor_by_columns")


def _windows(x: Operand, attrs: dict[str, Any]) -> dict[str, Any]:
    """Under `auto_pad`, the lengths are the same in either `ceil_mode`."""
    window = attrs["kernel_shape"] or ()
    ceil_mode = bool(attrs["ceil_mode"]) and attrs["auto_pad"] == "NOTSET"
    return {"kernel_size": window, **steps_of(x.shape[2:], window, attrs), "ceil_mode": ceil_mode}


def _node(x: Operand, out: Any, attrs: dict[str, Any], **more: Any) -> Arguments:
    steps = node_steps(x.ndim - 2, attrs)
    ends = zip(steps["pads"], steps["kernel_shape"] * 2, strict=True)
    need(all(pad < side for pad, side in ends), "pads by less than a window, however it is dilated")
    return Arguments([x], out, **steps, ceil_mode=attrs["ceil_mode"], **more)


def _max_call(x: Operand, *, out: Any, **attrs: Any) -> Arguments:
    need(not any(out[1:]), "it gives no indices")
    return Arguments([x], out[:1], **_windows(x, attrs))


def _indices_call(x: Operand, *, out: Any, storage_order: int, **attrs: Any) -> Arguments:
    need(any(out[1:]), "it gives indices too")
    return Arguments([x], out, **_windows(x, attrs), numbering=_STORAGE_ORDERS[bool(storage_order)])


def _indices_node(x: Operand, *, out: Any, numbering: str, **attrs: Any) -> Arguments:
    need(numbering != "image" or x.shape[:2] == (1, 1), "counts indices through the whole tensor")
    return _node(x, out, attrs, storage_order=numbering == _STORAGE_ORDERS[1])


def _mean_call(x: Operand, *, out: Any, count_include_pad: int, **attrs: Any) -> Arguments:
    return Arguments([x], out, **_windows(x, attrs), count_include_pad=bool(count_include_pad))


def _mean_node(x: Operand, *, out: Any, count_include_pad: bool, **attrs: Any) -> Arguments:
    need(not attrs["divisor_override"], "cannot set divisor_override")
    return _node(x, out, attrs, count_include_pad=count_include_pad)


def _whole(p: float) -> int:
    need(p == int(p), "takes only a whole p")
    return int(p)


def _global_call(x: Operand, *, out: Any) -> Arguments:
    return Arguments([x], out, output_size=1)


def _global_node(x: Operand, *, out: Any, output_size: Any) -> Arguments:
    need(set(output_size) == {1}, "pools only whole images")
    return Arguments([x], out[:1])


def _unpool_call(x: Operand, indices: Operand, shape: Any, *, out: Any, **attrs: Any) -> Arguments:
    window = attrs["kernel_shape"] or ()
    steps = steps_of(x.shape[2:], window, attrs)
    del steps["dilation"]
    size = shape and shape.value.tolist()[2:]
    return Arguments(
        [x, indices], out, kernel_size=window, **steps, output_size=size, numbering="tensor"
    )


def _unpool_node(
    x: Operand, indices: Operand, *, out: Any, numbering: str, **attrs: Any
) -> Arguments:
    is_alone = numbering == "image" and x.shape[:2] == (1, 1)
    need(numbering == "tensor" or is_alone, "counts indices through the whole tensor, by rows")
    shape = list(out[0].shape) if attrs["output_size"] else None
    return Arguments([x, indices, shape], out, **node_steps(x.ndim - 2, attrs))


OPERATORS = [
    *(
        OnnxOperator(
            "MaxPool",
            f"max_pool{n}d",
            variant="any_at_nan",
            to_call=_max_call,
            to_node=lambda x, *, out, **attrs: _node(x, out, attrs),
        )
        for n in _RANKS
    ),
    OnnxOperator(
        "MaxPool",
        "max_pool_with_indices",
        to_call=_indices_call,
        to_node=_indices_node,
        variant="any_at_nan",
    ),
    *(
        OnnxOperator("AveragePool", f"avg_pool{n}d", to_call=_mean_call, to_node=_mean_node)
        for n in _RANKS
    ),
    OnnxOperator(
        "LpPool",
        "lp_pool",
        to_call=lambda x, *, out, p, **attrs: Arguments([x], out, **_windows(x, attrs), p=p),
        to_node=lambda x, *, out, p, **attrs: _node(x, out, attrs, p=_whole(p)),
    ),
    *(
        OnnxOperator(
            name,
            f"adaptive_{kind}_pool{n}d",
            outputs=["y"],
            to_call=_global_call,
            to_node=_global_node,
        )
        for name, kind in (("GlobalAveragePool", "avg"), ("GlobalMaxPool", "max"))
        for n in _RANKS
    ),
    OnnxOperator(
        "GlobalLpPool",
        "global_lp_pool",
        attrs=["p"],
        to_node=lambda x, *, out, p: Arguments([x], out, p=_whole(p)),
    ),
    OnnxOperator("MaxUnpool", "max_unpool", to_call=_unpool_call, to_node=_unpool_node),
]
