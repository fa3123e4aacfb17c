"""What version 2 of the C ABI adds to a call: formats, lengths, a device and a stream."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from opnative.abi import _cstructs as c
from opnative.abi._info import StoredTensor


def pack_context(
    inputs: Sequence[object],
    outputs: Sequence[object],
    input_lengths: Sequence[int] | None,
    output_lengths: Sequence[int] | None,
) -> c.CContext | None:
    """None if the call means the same without one."""
    context = empty_context()
    context.input_lengths, context.output_lengths = map(_lengths, (input_lengths, output_lengths))
    context.input_layouts, context.output_layouts = map(_layouts, (inputs, outputs))
    return None if bytes(context) == bytes(empty_context()) else context


def empty_context() -> c.CContext:
    return c.CContext(ctypes.sizeof(c.CContext))


def _lengths(lengths: Sequence[int] | None) -> Any:
    return None if lengths is None else (ctypes.c_int32 * len(lengths))(*lengths)


def _layouts(tensors: Sequence[object]) -> Any:
    layouts: list[Any] = [_layout(x) if isinstance(x, StoredTensor) else None for x in tensors]
    return (ctypes.POINTER(c.CLayout) * len(layouts))(*layouts) if any(layouts) else None


def _layout(tensor: StoredTensor) -> Any:
    if tensor.format == "ND":
        return None
    if tensor.format not in c.FORMATS:
        raise ValueError(
            f"the C ABI has no format {tensor.format!r}; it has {', '.join(c.FORMATS)}"
        )
    shape = tensor.storage_shape
    sizes = (ctypes.c_int64 * len(shape))(*shape) if shape else None
    layout = c.CLayout(ctypes.sizeof(c.CLayout), c.FORMATS[tensor.format], len(shape), sizes)
    return ctypes.pointer(layout)
