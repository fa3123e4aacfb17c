"""Recurrent layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator

_STATES = (0, 5, 6)  # the inputs whose first two axes `layout` swaps


def _layer_call(
    usual: Sequence[str],
    *inputs: Operand | None,
    out: list[Operand | None],
    direction: str,
    activations: Sequence[str] | None,
    layout: int,
    hidden_size: int | None,
    clip: float | None,
    **flags: Any,
) -> Arguments:
    """`usual` has the functions of one direction. With none, the contract has a choice of one."""
    both = direction == "bidirectional"
    named = [name.lower() for name in activations or ()]
    if usual:
        need(named in ([], list(usual) * (1 + both)), f"it takes the activations {list(usual)}")
    else:
        need(len(set(named)) == 1, "it takes one activation for both directions")
        flags["activation"] = named[0]
    if layout:
        swapped = (x.transpose(1, 0, 2) if x and i in _STATES else x for i, x in enumerate(inputs))
        inputs = tuple(swapped)
        out = [
            y and (y.transpose(1, 0, 2) if y.ndim == 3 else y.transpose(1, 2, 0, 3)) for y in out
        ]
    reverse = direction == "reverse"
    return Arguments(inputs, out, bidirectional=both, reverse=reverse, clip=clip, **flags)


def _layer_node(
    *inputs: Any,
    out: list[Operand | None],
    bidirectional: bool,
    reverse: bool,
    clip: float,
    activation: str = "",
    **flags: Any,
) -> Arguments:
    return Arguments(
        inputs,
        out,
        direction="bidirectional" if bidirectional else "reverse" if reverse else "forward",
        activations=(activation.title(),) * (1 + bidirectional) if activation else None,
        hidden_size=inputs[2].shape[-1],
        clip=clip or None,
        **flags,
    )


def _layer(name: str, *usual: str) -> OnnxOperator:
    to_call = partial(_layer_call, usual)
    return OnnxOperator(name, f"{name.lower()}_layer", to_call=to_call, to_node=_layer_node)


OPERATORS = [
    _layer("RNN"),
    _layer("GRU", "sigmoid", "tanh"),
    _layer("LSTM", "sigmoid", "tanh", "tanh"),
]
