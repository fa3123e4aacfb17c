"""Operators that reshape, cut, pad, mask or reorder a tensor, or make one."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import py_params as py
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import integers, number
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_PAD_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _spellings(op: str, function: TorchFunction | None = None, *names: str) -> Spellings:
    if function is None:
        return Spellings(op, not_in=NEITHER, other_names=names)
    return Spellings(op, function, not_in=[Vendor.ACLNN], other_names=names)


def _reshape(torch: Torch, x: TorchTensor, _: Any, *, out: TorchTensor, **__: Any) -> Prepared:
    return lambda: out.copy_(x.reshape(out.shape))


def _slice(
    torch: Torch, x: TorchTensor, offsets: TorchTensor, _: Any, *, out: TorchTensor
) -> Prepared:
    for axis, start in enumerate(integers(offsets)):
        x = x.narrow(axis, start, out.shape[axis])
    return partial(out.copy_, x)


def _strided_slice(
    torch: Torch, x: TorchTensor, begin: Any, end: Any, axes: Any, strides: Any, *, out: TorchTensor
) -> Prepared:
    starts = integers(begin)
    along = range(len(starts)) if axes is None else integers(axes)
    steps = [1] * len(starts) if strides is None else integers(strides)
    need(min(steps, default=1) > 0, "has no negative steps")
    for arguments in zip(along, starts, integers(end), steps, strict=True):
        x = torch.ops.aten.slice(x, *arguments)
    return partial(out.copy_, x)


def _pieces(torch: Torch, x: TorchTensor, dim: TorchTensor, out: list[TorchTensor]) -> Prepared:
    axis = number(dim)
    sizes = [piece.shape[axis] for piece in out]

    def call() -> tuple[TorchTensor, ...]:
        torch.split_with_sizes_copy(x, sizes, axis, out=out)
        return tuple(out)

    return call


def _pad(
    torch: Torch, x: TorchTensor, paddings: Any, fill: Any, *, mode: str, paddings_contiguous: bool
) -> Prepared:
    paddings = paddings.cpu()
    pairs = paddings.reshape(x.ndim, 2) if paddings_contiguous else paddings.reshape(2, x.ndim).T
    amounts = integers(pairs.flip(0))  # from the last axis on
    if mode == "constant":
        need((pairs.clamp(max=0).sum(1) + torch.tensor(x.shape) >= 0).all(), "crops only x itself")
        if x.is_floating_point():
            return partial(torch.nn.functional.pad, x, amounts, mode, number(fill))
        return partial(torch.constant_pad_nd, x, amounts, number(fill))  # which keeps 64 bits
    padded = max([1, x.ndim - 2, *(i // 2 + 1 for i, n in enumerate(amounts) if n)])
    need(padded <= min(x.ndim - 1, 3), "repeats elements along up to three axes, after one or two")
    need(x.numel(), "repeats the elements of no empty tensor")
    amounts = amounts[: 2 * padded]
    for i, amount in enumerate(amounts):
        size = x.shape[-1 - i // 2]
        need(mode != "reflect" or amount < size, "reflects only once")
        need(mode != "wrap" or amount <= size + min(amounts[i ^ 1], 0), "wraps only once")
    return partial(torch.nn.functional.pad, x, amounts, _PAD_MODES[mode])


def _triangle(
    name: str, torch: Torch, x: TorchTensor, *, out: TorchTensor, diagonal: int
) -> Prepared:
    """The defect that this declines corrupts the heap, and so the results of later cases."""
    for axis in range(out.ndim - 3):
        step = out.stride(-3) * math.prod(out.shape[axis + 1 : -2])
        fits = out.shape[axis] == 1 or out.stride(axis) == step
        need(fits, "writes outside an output whose matrices are not evenly spaced")
    return partial(getattr(torch, name), x, diagonal, out=out)


def _masked_fill(torch: Torch, x: TorchTensor, mask: TorchTensor, value: TorchTensor) -> Prepared:
    return partial(torch.masked_fill, x, mask, value[(0,) * value.ndim])


def _roll(torch: Torch, x: TorchTensor, *, shifts: Sequence[int], dims: Sequence[int]) -> Prepared:
    return partial(torch.roll, x, shifts, dims)


def _shuffle(
    name: str, torch: Torch, x: TorchTensor, *, block_size: int, mode: str, data_format: str
) -> Prepared:
    need((mode, data_format) == ("CRD", "NCHW"), "has only the mode CRD, and the format NCHW")
    need(x.numel(), "gives no empty image another shape")
    return partial(getattr(torch, name), x, block_size)


def _arange(torch: Torch, *numbers: TorchTensor, out: TorchTensor) -> Prepared:
    start, limit, delta = map(number, numbers)
    need((limit - start) * delta >= 0, "refuses a step that leads away from the limit")
    return partial(torch.arange, start, limit, delta, out=out)


def _eye(torch: Torch, x: TorchTensor, *, out: TorchTensor, dtype: str) -> Prepared:
    return partial(torch.eye, *x.shape, out=out)


# PyTorch's reshapes, slices and broadcasts are views, so the kernel at work is the copy.
SPELLINGS = [
    _spellings(
        "reshape",
        TorchFunction(
            "torch.reshape",
            rows=False,
            respell=_reshape,
            respell_as={
                "reshape": lambda torch, x, _, *, out, **__: partial(torch.reshape, x, out.shape)
            },
        ),
        *("flatten", "squeeze", "unsqueeze"),
    ),
    _spellings(
        "expand",
        TorchFunction(
            "torch.broadcast_to",
            [py.tensor("x"), py.keyword("size", "shape")],
            method=Method.PLAIN,
            respell=lambda torch, x, _, *, out: partial(out.copy_, x.expand(out.shape)),
            respell_as={
                "broadcast_to": lambda torch, x, _, *, out: partial(
                    torch.broadcast_to, x, out.shape
                )
            },
        ),
    ),
    _spellings(
        "tile",
        TorchFunction(
            "torch.tile",
            [py.tensor("x"), py.keyword("dims", "multiples")],
            method=Method.PLAIN,
            respell=lambda torch, x, multiples: partial(torch.tile, x, integers(multiples)),
        ),
        "repeat",
    ),
    _spellings("slice", TorchFunction("torch.narrow", borrowed=True, respell=_slice), "narrow"),
    _spellings(
        "strided_slice_v3",
        TorchFunction("aten.slice.Tensor", borrowed=True, respell=_strided_slice),
    ),
    _spellings(
        "split",
        TorchFunction(
            "torch.split_with_sizes_copy",
            borrowed=True,
            respell=lambda torch, dim, x, *, out, num_split: _pieces(torch, x, dim, out),
        ),
        "chunk",
    ),
    _spellings(
        "split_v",
        TorchFunction(
            "torch.split_with_sizes_copy",
            aliases=["torch.split_with_sizes", "torch.split"],
            rows=False,
            respell=lambda torch, x, _, dim, *, out, num_split: _pieces(torch, x, dim, out),
        ),
    ),
    _spellings(
        "pad",
        TorchFunction(
            "torch.nn.functional.pad", aten=["pad", "constant_pad_nd"], rows=False, respell=_pad
        ),
    ),
    _spellings("tril", TorchFunction("torch.tril", respell=partial(_triangle, "tril"))),
    _spellings("triu", TorchFunction("torch.triu", respell=partial(_triangle, "triu"))),
    _spellings(
        "masked_fill",
        TorchFunction(
            "torch.masked_fill",
            [py.tensor("x"), py.tensor("mask"), py.keyword("value")],
            respell=_masked_fill,
        ),
    ),
    _spellings(
        "flip",
        TorchFunction(
            "torch.flip",
            [py.tensor("x"), py.keyword("dims")],
            method=Method.PLAIN,
            respell=lambda torch, x, dims: partial(torch.flip, x, integers(dims)),
        ),
        "reverse_v2",
    ),
    _spellings("roll", TorchFunction("torch.roll", method=Method.PLAIN, respell=_roll)),
    _spellings("reverse_sequence"),
    _spellings(
        "depth_to_space",
        TorchFunction(
            "torch.pixel_shuffle", rows=False, respell=partial(_shuffle, "pixel_shuffle")
        ),
    ),
    _spellings(
        "space_to_depth",
        TorchFunction(
            "torch.pixel_unshuffle", rows=False, respell=partial(_shuffle, "pixel_unshuffle")
        ),
    ),
    _spellings(
        "fill",
        TorchFunction(
            "torch.full",
            rows=False,
            respell=lambda torch, dims, value, *, out: partial(
                torch.full, integers(dims), number(value), dtype=out.dtype, out=out
            ),
        ),
    ),
    _spellings("range", TorchFunction("torch.arange", rows=False, respell=_arange)),
    _spellings("eye_like", TorchFunction("torch.eye", borrowed=True, respell=_eye)),
    _spellings("one_hot"),
    _spellings("shape"),
    _spellings("size", None, "numel"),
    _spellings(
        "bitcast",
        TorchFunction(
            "aten.view.dtype",
            borrowed=True,
            respell=lambda torch, x, *, out, type: partial(out.copy_, x.view(out.dtype)),
        ),
    ),
]
