"""The attributes of ONNX's windowed operators, as the contracts have them, and back."""

from collections.abc import Sequence
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.windows import both_ends, for_each_axis
from opref.dtypes import Shape
from opref.spec import Attrs


def steps_of(image: Shape, window: Sequence[int], attrs: Attrs) -> dict[str, Any]:
    """`stride`, `dilation` and `padding`, with `auto_pad` worked out."""
    rank = len(image)
    strides, dilations = (attrs.get(name) or (1,) * rank for name in ("strides", "dilations"))
    fits = len(window) == len(strides) == len(dilations) == rank > 0 and min(strides) > 0
    need(fits, "its window and its steps do not fit its image")
    padding, way = attrs.get("pads") or (0,) * 2 * rank, attrs.get("auto_pad") or "NOTSET"
    if way != "NOTSET":
        each = zip(image, spans_of(window, dilations), strides, strict=True)
        totals = [max(span - 1 - (n - 1) % stride, 0) for n, span, stride in each]
        padding = split([0] * rank if way == "VALID" else totals, way)
    return {"stride": strides, "dilation": dilations, "padding": padding}


def spans_of(window: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(side - 1) * dilation + 1 for side, dilation in zip(window, dilations, strict=True)]


def split(totals: Sequence[int], way: str) -> list[int]:
    """The starts, then the ends. An odd one goes at the start, except under SAME_UPPER."""
    less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return less + more if way == "SAME_UPPER" else more + less


def node_steps(rank: int, attrs: Attrs) -> dict[str, Any]:
    """`strides`, `pads`, and those of `dilations` and `kernel_shape` that the contract has."""
    lists = {"kernel_shape": attrs.get("kernel_size"), "dilations": attrs.get("dilation")}
    lists["strides"] = attrs["stride"] or attrs["kernel_size"]
    found = {name: for_each_axis(values, rank) for name, values in lists.items() if values}
    return {**found, "pads": both_ends(attrs["padding"], rank)}
