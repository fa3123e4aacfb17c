"""Pools."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opconform._mappings.windows import even_padding, for_each_axis

_RANKS = (1, 2, 3)


def _windows(x: TorchTensor, attrs: dict[str, Any]) -> list[list[int]]:
    """The window, the stride and the padding, with which every pool's arguments begin."""
    rank = x.ndim - 2
    window, padding = (
        for_each_axis(attrs["kernel_size"], rank),
        even_padding(attrs["padding"], rank),
    )
    fits = all(2 * pad <= side for pad, side in zip(padding, window, strict=True))
    need(fits, "pads by at most half a window")
    return [window, for_each_axis(attrs["stride"], rank) or window, padding]


def _of_maxima(x: TorchTensor, attrs: dict[str, Any]) -> list[Any]:
    return [*_windows(x, attrs), for_each_axis(attrs["dilation"], x.ndim - 2), attrs["ceil_mode"]]


def _of_means(x: TorchTensor, attrs: dict[str, Any]) -> list[Any]:
    need(set(attrs["dilation"]) == {1}, "averages no dilated windows")
    windows = _windows(x, attrs)
    arguments = [*windows, attrs["ceil_mode"], attrs["count_include_pad"]]
    if x.ndim == 3:
        need(not attrs["divisor_override"], "has no divisor_override for one axis")
        return arguments
    fits = all(side <= n for side, n in zip(windows[0], x.shape[2:], strict=True))
    need(fits or x.ndim == 4, "averages no window of three axes that is larger than the image")
    return [*arguments, attrs["divisor_override"] or None]


def _max_pool(suffix: str, torch: Torch, x: TorchTensor, **attrs: Any) -> Prepared:
    need(attrs.get("numbering", "image") == "image", "counts indices within each image")
    function = getattr(torch.ops.aten, f"max_pool{x.ndim - 2}d{suffix}")
    return partial(function, x, *_of_maxima(x, attrs))


def _avg_pool(torch: Torch, x: TorchTensor, *, out: TorchTensor, **attrs: Any) -> Prepared:
    return partial(getattr(torch.ops.aten, f"avg_pool{x.ndim - 2}d"), x, *_of_means(x, attrs))


def _adaptive(name: str, torch: Torch, x: TorchTensor, *, output_size: Any) -> Prepared:
    return partial(getattr(torch.ops.aten, name), x, for_each_axis(output_size, int(name[-2])))


def _max_backward(
    torch: Torch, grad: TorchTensor, x: TorchTensor, indices: TorchTensor, **attrs: Any
) -> Prepared:
    function = torch.ops.aten.max_pool2d_with_indices_backward
    return partial(function, grad, x, *_of_maxima(x, attrs), indices)


def _avg_backward(torch: Torch, grad: TorchTensor, x: TorchTensor, **attrs: Any) -> Prepared:
    function = torch.ops.aten.avg_pool2d_backward
    return partial(function, grad, x, *_of_means(x, attrs))


def _adaptive_backward(
    torch: Torch, grad: TorchTensor, *, out: TorchTensor, orig_input_shape: Any
) -> Prepared:
    """It takes the forward input for its shape, which the output has too."""
    return partial(torch.ops.aten._adaptive_avg_pool2d_backward, grad, out)


def _unpool(torch: Torch, x: TorchTensor, indices: TorchTensor, **attrs: Any) -> Prepared:
    need(attrs["numbering"] == "image", "counts indices within each image")
    need(x.ndim in (4, 5), "has kernels for two and three axes")
    size = list(attrs["out"].shape[2:])
    if x.ndim == 4:
        return partial(torch.ops.aten.max_unpool2d, x, indices, size)
    stride = for_each_axis(attrs["stride"] or attrs["kernel_size"], 3)
    padding = even_padding(attrs["padding"], 3)
    return partial(torch.ops.aten.max_unpool3d, x, indices, size, stride, padding)


def _by_aten(op: str, name: str, **fields: Any) -> Spellings:
    return Spellings(op, TorchFunction(f"aten.{name}", **fields), not_in=[Vendor.ACLNN])


def _spellings(op: str, respell: Callable[..., Prepared], *, rows: bool = True) -> Spellings:
    function = TorchFunction(f"torch.nn.functional.{op}", rows=rows, respell=respell)
    return Spellings(op, function, not_in=[Vendor.ACLNN])


_ADAPTIVE = [f"adaptive_{kind}_pool{rank}d" for kind in ("avg", "max") for rank in _RANKS]
# Their aclnn and PyTorch functions take other attributes, or the layout from the tensor.
_OF_CANN = """
adaptive_avg_pool3d_grad avg_pool avg_pool3_d avg_pool3_d_grad avg_pool_grad avg_pool_v2_grad
max_pool3_d max_pool_grad max_pool_grad_with_argmax max_pool_grad_with_argmax_v3 max_pool_v2
max_pool_v3 max_pool_with_argmax max_pool_with_argmax_v3
"""

SPELLINGS = [
    *(_spellings(f"max_pool{rank}d", partial(_max_pool, "")) for rank in _RANKS),
    *(_spellings(f"avg_pool{rank}d", _avg_pool) for rank in _RANKS),
    # The maxima come with their indices, which PyTorch's function gives only if asked.
    *(_spellings(op, partial(_adaptive, op), rows="avg" in op) for op in _ADAPTIVE),
    Spellings(
        "max_pool_with_indices",
        TorchFunction(
            "torch.nn.functional.max_pool2d_with_indices",
            aliases=[f"torch.nn.functional.max_pool{rank}d_with_indices" for rank in (1, 3)],
            respell=partial(_max_pool, "_with_indices"),
        ),
        not_in=[Vendor.ACLNN],
    ),
    _by_aten("max_pool2d_grad", "max_pool2d_with_indices_backward.default", respell=_max_backward),
    _by_aten("avg_pool2d_grad", "avg_pool2d_backward.default", respell=_avg_backward),
    _by_aten("adaptive_max_pool2d_grad", "adaptive_max_pool2d_backward.default", out=None),
    _by_aten(
        "adaptive_avg_pool2d_grad",
        "_adaptive_avg_pool2d_backward.default",
        respell=_adaptive_backward,
    ),
    _by_aten(
        "max_unpool", "max_unpool2d.default", aten=["max_unpool2d", "max_unpool3d"], respell=_unpool
    ),
    *(Spellings(op, not_in=NEITHER) for op in ("lp_pool", "global_lp_pool", *_OF_CANN.split())),
]
